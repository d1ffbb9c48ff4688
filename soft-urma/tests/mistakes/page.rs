//! `docs/device.md` states what the device reports.

use soft_urma::Profile;
use soft_urma::check::Kind;
use urma_provider_api::Provider;

use crate::program::Program;

const PAGE: &str = include_str!("../../../docs/device.md");

/// The cells of each row of a section that starts with a name in code type.
fn rows(heading: &str) -> Vec<Vec<&'static str>> {
    let section = PAGE.split("\n## ").find(|text| text.starts_with(heading));
    (section.unwrap().lines())
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect())
        .collect()
}

fn names(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(", ").map(|name| name.trim_matches('`'))
}

#[test]
fn limits_are_those_reported() {
    for (column, profile) in [(1, Profile::Full), (2, Profile::Udma)] {
        let Program { provider, .. } = &Program::start(profile);
        let attr = provider.query_device(&provider.devices().unwrap()[0]);
        let (reported, rows) = (format!("{:#?}", attr.unwrap()), rows("Limits"));
        assert!(!rows.is_empty());
        for row in rows {
            for name in names(row[0]) {
                let field = format!(" {name}: {},\n", row[column]);
                assert!(reported.contains(&field), "{profile:?} has no{field}");
            }
        }
    }
}

#[test]
fn each_counter_has_a_row() {
    let rows = rows("Counters");
    let mut described: Vec<_> = rows.iter().flat_map(|row| names(row[0])).collect();
    let counters = Program::start(Profile::Full).provider.counters();
    let mut counted: Vec<_> = counters.iter().map(|(name, _)| name).collect();
    // The table of findings has the rest.
    counted.retain(|name| Kind::ALL.iter().all(|kind| kind.counter() != Some(name)));
    described.sort_unstable();
    counted.sort_unstable();
    assert_eq!(described, counted);
}
