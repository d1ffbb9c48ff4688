//! The results as a Markdown table.

use std::fs;

use crate::results::{Results, show};
use crate::rows::{Figure, Goal, Row, Target};

pub(crate) fn render(rows: &[Row], results: &Results, rounds: u32) -> String {
    let mut text = format!(
        "Medians of {rounds} interleaved runs [least-most] of `cargo bench --bench compare`, on {}.\n\
         MB is 10^6 bytes. The ratio is soft-urma's figure over the other.\n\n\
         | Work | soft-urma | Against | Ratio | Target | Met |\n|---|---|---|---|---|---|\n",
        machine()
    );
    for row in rows {
        let mut start = format!("{} | {}", row.work, cell(row.ours, row.unit, results));
        for target in &row.targets {
            text += &format!("| {start} | {} |\n", comparison(row, target, results));
            start = " | ".to_owned();
        }
    }
    let notes: String = results
        .notes(rounds)
        .iter()
        .map(|note| format!("- {note}\n"))
        .collect();
    if notes.is_empty() {
        text
    } else {
        format!("{text}\n{notes}")
    }
}

fn cell(figure: Figure, unit: &str, results: &Results) -> String {
    match results.spread(figure) {
        Some(spread) => {
            let value = format!("{} {unit}", show(spread.median));
            format!(
                "{} [{}-{}]",
                value.trim_end(),
                show(spread.min),
                show(spread.max)
            )
        }
        None if results.is_missing(figure.probe) => "missing".to_owned(),
        None => "failed".to_owned(),
    }
}

fn comparison(row: &Row, target: &Target, results: &Results) -> String {
    let median = |figure| results.spread(figure).map(|spread| spread.median);
    let (against, ratio, judged, unit) = match target.baseline {
        Some(other) => {
            let ratio = median(row.ours)
                .zip(median(other))
                .map(|(ours, theirs)| ours / theirs);
            let against = format!("{}: {}", other.label, cell(other, row.unit, results));
            (against, ratio, ratio, "x".to_owned())
        }
        None => (
            String::new(),
            None,
            median(row.ours),
            format!(" {}", row.unit),
        ),
    };
    let ratio = ratio
        .map(|ratio| format!("{}x", show(ratio)))
        .unwrap_or_default();
    let goal = match target.goal {
        Goal::AtMost(limit) => format!("at most {limit}"),
        Goal::Below(limit) => format!("under {limit}"),
        Goal::AtLeast(limit) => format!("at least {limit}"),
    };
    let met = match judged.map(|value| target.goal.is_met_by(value)) {
        Some(true) => "yes",
        Some(false) => "**no**",
        None => "not measured",
    };
    format!("{against} | {ratio} | {goal}{} | {met}", unit.trim_end())
}

fn machine() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name.trim());
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version: Vec<_> = release.split(['.', '-']).take(2).collect();
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{cpus} CPUs ({model}), Linux {}", version.join("."))
}
