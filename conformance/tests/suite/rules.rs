//! `docs/rules.md` is generated from `rules.txt` and the cases. `UPDATE_DOCS=1` rewrites it.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;

use libtest_mimic::Trial;
use urma_conformance::{Case, Tier, cases};

use crate::trial;

/// Headings, and lines of `id | tag | statement`, then `| reason` if no case can observe it.
const TABLE: &str = include_str!("../../rules.txt");

const INTRODUCTION: &str = "\
# The rules of URMA

<!-- Generated from conformance/rules.txt and the cases. To rewrite it:
     UPDATE_DOCS=1 cargo test -p urma-conformance rules:: -->

These are the rules that the code and the [conformance suite](conformance.md) cite. They were read
from openEuler's UMDK (commit 00cc16f1) and kernel. None was observed on hardware.

| Tag | Source |
|---|---|
| doc | Upstream's guides or headers say so |
| lib | liburma's front end enforces it |
| drv | The udma driver or the kernel does it |
| open | Upstream is silent or contradicts itself. The pick is this project's choice |

A row names up to two cases, and `urma conformance --list POST-5` lists all of a rule's. Cases of the
pick tier are marked †. The suite calls the Rust traits, so it cannot see what only a C caller can,
such as NULL pointers and errno. Where udma is only stricter or coarser than the model, the cases
accept both.
";

struct Rule {
    id: &'static str,
    tag: &'static str,
    statement: &'static str,
    unobservable: Option<&'static str>,
}

impl Rule {
    fn parse(line: &'static str) -> Self {
        let mut fields = line.split(" | ");
        let mut field = || {
            fields
                .next()
                .unwrap_or_else(|| panic!("too few fields: {line}"))
        };
        Self {
            id: field(),
            tag: field(),
            statement: field(),
            unobservable: fields.next(),
        }
    }

    /// Those that are about the fewest other rules come first.
    fn cases(&self) -> Vec<&'static Case> {
        let cites = |case: &&Case| case.rules().any(|rule| rule == self.id);
        let mut cases: Vec<_> = cases().iter().filter(cites).collect();
        cases.sort_by_key(|case| case.rules().count());
        cases
    }

    fn evidence(&self) -> String {
        if let Some(reason) = self.unobservable {
            return format!("No case. {reason}");
        }
        let cases = self.cases();
        let name = |case: &&Case| {
            let mark = if case.tier() == Tier::Pick { "†" } else { "" };
            format!("`{}`{mark}", case.name())
        };
        let named = cases
            .iter()
            .take(2)
            .map(name)
            .collect::<Vec<_>>()
            .join(", ");
        match cases.len() {
            ..=2 => named,
            count => format!("{named} and {} more", count - 2),
        }
    }
}

fn rules() -> Vec<Rule> {
    TABLE
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(Rule::parse)
        .collect()
}

fn page() -> String {
    let (rules, mut page) = (rules(), INTRODUCTION.to_owned());
    let picks = cases()
        .iter()
        .filter(|case| case.tier() == Tier::Pick)
        .count();
    let observed = rules
        .iter()
        .filter(|rule| rule.unobservable.is_none())
        .count();
    let (portable, all) = (cases().len() - picks, rules.len());
    writeln!(
        page,
        "\n{portable} portable cases and {picks} picks observe {observed} of the {all} rules."
    )
    .unwrap();
    for line in TABLE.lines() {
        if let Some(heading) = line.strip_prefix("# ") {
            writeln!(
                page,
                "\n## {heading}\n\n| Rule | Tag | Statement | Cases |\n|---|---|---|---|"
            )
        } else {
            let rule = Rule::parse(line);
            writeln!(
                page,
                "| {} | {} | {} | {} |",
                rule.id,
                rule.tag,
                rule.statement,
                rule.evidence()
            )
        }
        .unwrap();
    }
    page
}

pub(crate) fn trials() -> Vec<Trial> {
    vec![
        trial("rules::each_has_a_case_or_a_reason", || {
            let rules = rules();
            let ids: HashSet<_> = rules.iter().map(|rule| rule.id).collect();
            assert_eq!(ids.len(), rules.len(), "an id stands twice");
            for rule in rules {
                assert!(
                    ["doc", "lib", "drv", "open"].contains(&rule.tag),
                    "{}",
                    rule.id
                );
                assert_eq!(
                    rule.cases().is_empty(),
                    rule.unobservable.is_some(),
                    "{}",
                    rule.id
                );
            }
        }),
        trial(
            "rules::each_case_has_its_own_name_and_cites_known_rules",
            || {
                let known: HashSet<_> = rules().iter().map(|rule| rule.id).collect();
                let mut names = HashSet::new();
                for case in cases() {
                    assert!(names.insert(case.name()), "two cases are named {case:?}");
                    assert!(case.rules().count() > 0, "{case:?} cites no rule");
                    assert!(case.rules().all(|rule| known.contains(rule)), "{case:?}");
                }
            },
        ),
        trial("rules::c_tests_that_stand_in_for_cases_exist", || {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/c_programs/c");
            let sources: String = (folder.read_dir().unwrap())
                .filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok())
                .collect();
            for rest in TABLE.split("The C test `").skip(1) {
                let (name, _) = rest.split_once('`').unwrap();
                assert!(sources.contains(&format!("CASE({name})")), "no {name}");
            }
        }),
        trial("rules::page_is_current", || {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/rules.md");
            if std::env::var_os("UPDATE_DOCS").is_some() {
                std::fs::write(&path, page()).unwrap();
            }
            assert!(
                std::fs::read_to_string(&path).unwrap() == page(),
                "docs/rules.md is stale: run UPDATE_DOCS=1 cargo test -p urma-conformance rules::"
            );
        }),
    ]
}
