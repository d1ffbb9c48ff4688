//! The results as a Markdown table.

use std::fs;

use crate::results::{Results, Spread, show};
use crate::rows::{Figure, Row};

pub(crate) fn render(rows: &[Row], results: &Results, rounds: u32) -> String {
    let mut text = format!(
        "Medians of {rounds} interleaved runs of `cargo bench --bench compare`, on {}.\n\
         MB is 10^6 bytes. A ratio is soft-urma's figure over the other, taken within each round. The brackets hold the\n\
         95% confidence interval of each median.\n\n\
         | Work | soft-urma | Against | Ratio |\n|---|---|---|---|\n",
        machine()
    );
    for row in rows {
        let mut start = format!("{} | {}", row.work, cell(row.ours, row.unit, results));
        if row.baselines.is_empty() {
            text += &format!("| {start} | | |\n");
        }
        for &other in &row.baselines {
            let against = cell(other, row.unit, results);
            let ratio = results
                .ratio(row.ours, other)
                .map(|ratio| with_interval(&ratio, "x"));
            text += &format!(
                "| {start} | {}: {against} | {} |\n",
                other.label,
                ratio.unwrap_or_default()
            );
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
        Some(spread) => with_interval(&spread, format!(" {unit}").trim_end()),
        None if results.is_missing(figure.probe) => "missing".to_owned(),
        None => "failed".to_owned(),
    }
}

fn with_interval(spread: &Spread, unit: &str) -> String {
    let [median, low, high] = [spread.median, spread.low, spread.high].map(show);
    format!("{median}{unit} [{low}-{high}]")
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
