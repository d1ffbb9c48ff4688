//! A report as a file of JSON, and the differences between two of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::str::FromStr;

use miniserde::{Deserialize, Serialize, json};
use urma_provider_api::Error;

use crate::rules::open_rules;
use crate::{CaseResult, Outcome, Report, Tier};

/// Changes only if a reader of an earlier release would misread the file.
const FORMAT: u32 = 1;

type Facts = BTreeMap<String, String>;

/// What [`Report::json`] wrote, read back with [`str::parse`].
#[derive(Clone, Debug, Deserialize)]
pub struct SavedReport {
    setup: Facts,
    peer: Option<Facts>,
    results: Vec<SavedResult>,
}

#[derive(Deserialize)]
struct Header {
    urma_conformance_report: u32,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct SavedResult {
    case: String,
    tier: String,
    rules: Vec<String>,
    outcome: String,
    /// Why it was skipped, or is excused.
    reason: Option<String>,
    /// What happened in place of what the case expects.
    symptom: Option<String>,
    seen: Vec<String>,
    milliseconds: u64,
}

#[derive(Serialize)]
struct OpenRule {
    rule: String,
    statement: String,
    verdict: String,
    /// The cases that showed each behaviour.
    behaviours: BTreeMap<String, Vec<String>>,
}

impl SavedResult {
    fn of(result: &CaseResult) -> Self {
        let (outcome, reason) = match &result.outcome {
            Outcome::Passed => ("passed", None),
            Outcome::Failed(_) => ("failed", None),
            Outcome::Differs(_) => ("differs", None),
            Outcome::Skipped(what) => ("skipped", Some(format!("the device lacks {what}"))),
            Outcome::NotRun(why) => ("not_run", Some(why.clone())),
            Outcome::Deviated(reason) => ("deviated", Some(reason.clone())),
            Outcome::NoLongerDeviates(reason) => ("no_longer_deviates", Some(reason.clone())),
        };
        // A portable case takes any of several behaviours, and a race may decide between them.
        let is_telling = result.case.tier() == Tier::Pick && !result.case.races;
        Self {
            case: result.case.name().to_owned(),
            tier: result.case.tier().to_string(),
            rules: result.case.rules().map(String::from).collect(),
            outcome: outcome.to_owned(),
            reason,
            symptom: result.symptom.clone(),
            seen: match is_telling || result.symptom.is_some() {
                true => result.seen.clone(),
                false => Vec::new(),
            },
            milliseconds: result.time.as_millis() as u64,
        }
    }

    /// Whether the device did what the case expects, whatever was excused. `None` if it never ran.
    fn held(&self) -> Option<bool> {
        match self.outcome.as_str() {
            "passed" | "no_longer_deviates" => Some(true),
            "skipped" | "not_run" => None,
            _ => Some(false),
        }
    }

    fn behaviour(&self) -> String {
        let symptom = self.symptom.as_deref().unwrap_or_default();
        let symptom = symptom.rsplit_once(" [").map_or(symptom, |(text, _)| text);
        let summary = match self.held() {
            Some(true) => "as expected".to_owned(),
            Some(false) => symptom.to_owned(),
            None => format!("not run: {}", self.reason.as_deref().unwrap_or_default()),
        };
        match self.seen.is_empty() {
            true => summary,
            false => format!("{summary} (seen: {})", self.seen.join(", ")),
        }
    }

    /// A symptom is left out, since it may hold an id or a random byte.
    fn agrees_with(&self, other: &Self) -> bool {
        self.held() == other.held() && self.seen == other.seen
    }
}

impl OpenRule {
    fn of((id, statement): (&str, &str), results: &[SavedResult]) -> Self {
        let cites = |result: &&SavedResult| result.rules.iter().any(|rule| rule == id);
        let mut cases: Vec<_> = results.iter().filter(cites).collect();
        cases.retain(|result| result.held().is_some());
        // Where a pick ran, it says more than the portable cases.
        if cases.iter().any(|result| result.tier == "pick") {
            cases.retain(|result| result.tier == "pick");
        }
        let mut behaviours = BTreeMap::<_, Vec<_>>::new();
        for result in &cases {
            let names = behaviours.entry(result.behaviour()).or_default();
            names.push(result.case.clone());
        }
        let held = cases.iter().filter(|result| result.held() == Some(true));
        let verdict = match held.count() {
            _ if cases.is_empty() => "not observed",
            0 => "differs",
            count if count < cases.len() => "differs in some cases",
            _ => "as picked",
        };
        Self {
            rule: id.to_owned(),
            statement: statement.to_owned(),
            verdict: verdict.to_owned(),
            behaviours,
        }
    }
}

/// A list with one element a line, for `grep` and `diff`.
fn lines<T: Serialize>(elements: &[T]) -> String {
    let lines: Vec<_> = elements.iter().map(|it| json::to_string(it)).collect();
    format!("[\n{}\n]", lines.join(",\n"))
}

pub(crate) fn to_json(report: &Report) -> String {
    let results: Vec<_> = report.results.iter().map(SavedResult::of).collect();
    let rules: Vec<_> = (open_rules().map(|rule| OpenRule::of(rule, &results))).collect();
    let peer = report.peer_setup.as_ref().map(|setup| setup.facts());
    format!(
        "{{\"urma_conformance_report\":{FORMAT},\n\"setup\":{},\n\"peer\":{},\n\
         \"open_rules\":{},\n\"results\":{}}}\n",
        json::to_string(report.setup.facts()),
        json::to_string(&peer),
        lines(&rules),
        lines(&results),
    )
}

impl FromStr for SavedReport {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}');
        let wrong = |_| Error::invalid("it is not a whole report, as --report writes one");
        let header: Header = json::from_str(text).map_err(wrong)?;
        match header.urma_conformance_report {
            FORMAT => json::from_str(text).map_err(wrong),
            format => Err(Error::invalid(format!(
                "it is in format {format}, which needs a later release"
            ))),
        }
    }
}

impl SavedReport {
    /// Describes where the two differ, and counts the cases that behaved differently. It calls this
    /// report A and the other B. Only what the devices did counts, and not whether it was excused.
    #[doc(hidden)] // For the command, whose text is no promise.
    pub fn compare(&self, other: &Self) -> (String, usize) {
        let mut text = String::new();
        let none = Facts::new();
        let peers = [self, other].map(|report| report.peer.as_ref().unwrap_or(&none));
        for (prefix, [a, b]) in [("", [&self.setup, &other.setup]), ("peer's ", peers)] {
            for name in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                let [a, b] = [a, b].map(|facts| facts.get(name).map_or("none", String::as_str));
                // Of a peer that only one run had, the limits say nothing.
                let is_noise = name.contains('.') && (a == "none" || b == "none");
                if a != b && !is_noise {
                    let _ = writeln!(text, "{prefix}{name}: A has {a}, B has {b}");
                }
            }
        }

        let theirs: BTreeMap<_, _> = (other.results.iter())
            .map(|result| (&result.case, result))
            .collect();
        let (mut common, mut different) = (0, 0);
        let mut rules = BTreeSet::new();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for a in &self.results {
            let Some(b) = theirs.get(&a.case) else {
                continue;
            };
            common += 1;
            if a.agrees_with(b) {
                continue;
            }
            different += 1;
            if a.held().is_some() && b.held().is_some() && a.tier == "pick" {
                rules.extend(a.rules.iter().map(String::as_str));
            }
            let group = groups.entry((a.behaviour(), b.behaviour())).or_default();
            group.push(format!("{} ({})", a.case, a.rules.join(" ")));
        }
        for ((a, b), cases) in groups {
            let _ = writeln!(text, "\n{}\n  A: {a}\n  B: {b}", cases.join("\n"));
        }
        let open: Vec<_> = (open_rules().map(|(id, _)| id))
            .filter(|id| rules.contains(id))
            .collect();
        if !open.is_empty() {
            let _ = write!(text, "\nopen rules that differ: {}", open.join(" "));
        }
        let _ = write!(
            text,
            "\n{different} of {common} cases differ; {} are only in A, and {} only in B",
            self.results.len() - common,
            theirs.len().saturating_sub(common),
        );
        (text.trim_start().to_owned(), different)
    }
}
