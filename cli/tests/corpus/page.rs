//! `docs/checking.md` says what the code does.

use std::{env, fs};

use urma::soft::check::Kind;

use crate::support::in_repository;

const PAGE: &str = "docs/checking.md";

/// The page with these rows in the table whose first heading is `title`.
fn with_rows(page: &str, title: &str, kinds: impl Iterator<Item = Kind>) -> String {
    let start = page.find(&format!("\n| {title} |")).unwrap() + 1;
    let (table, after) = page[start..].split_once("\n\n").unwrap();
    let head = table.lines().take(2).map(str::to_owned);
    let rows = kinds.map(|kind| {
        let class = kind.class().name().trim_end_matches("_freedom");
        let (rule, meaning, remedy) = (kind.rule(), kind.meaning(), kind.remedy());
        format!("| `{kind}` | {class} | {rule} | {meaning} | {remedy} |")
    });
    let table = head.chain(rows).collect::<Vec<_>>().join("\n");
    format!("{}{table}\n\n{after}", &page[..start])
}

#[test]
fn the_tables_are_those_of_the_code() {
    let path = in_repository(PAGE);
    let mut kinds = Kind::ALL.to_vec();
    kinds.sort_by_key(|kind| kind.class() as u8);
    let (freedoms, findings): (Vec<_>, Vec<_>) =
        kinds.iter().partition(|kind| kind.class().is_freedom());
    let page = with_rows(
        &fs::read_to_string(&path).unwrap(),
        "Finding",
        findings.into_iter(),
    );
    let page = with_rows(&page, "Freedom", freedoms.into_iter());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == page,
        "stale: run this test with UPDATE_DOCS=1"
    );
}
