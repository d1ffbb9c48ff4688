//! What the runs gave.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Error, Result};

use crate::probe::{Probe, Readings};
use crate::rows::Figure;

/// Sorts `values`, which must not be empty.
pub(crate) fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// Three or more significant digits.
pub(crate) fn show(value: f64) -> String {
    match value {
        1e6.. => format!("{:.2}M", value / 1e6),
        1e4.. => format!("{:.1}k", value / 1e3),
        100.0.. | 0.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

/// One figure over all rounds.
pub(crate) struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

#[derive(Default)]
pub(crate) struct Results {
    runs: BTreeMap<Probe, Vec<Readings>>,
    failures: BTreeMap<Probe, Vec<String>>,
    missing: BTreeMap<Probe, String>,
}

impl Results {
    pub(crate) fn add(&mut self, probe: Probe, outcome: Result<Readings>) {
        match outcome {
            Ok(readings) => self.runs.entry(probe).or_default().push(readings),
            Err(error) => self
                .failures
                .entry(probe)
                .or_default()
                .push(one_line(&error)),
        }
    }

    pub(crate) fn set_missing(&mut self, probe: Probe, why: &Error) {
        self.missing.insert(probe, one_line(why));
    }

    pub(crate) fn spread(&self, figure: Figure) -> Option<Spread> {
        let runs = self.runs.get(&figure.probe)?.iter();
        let mut values: Vec<f64> = runs
            .map(|run| run.get(figure.key).copied())
            .collect::<Option<_>>()?;
        let median = median(&mut values);
        Some(Spread {
            median,
            min: values[0],
            max: values[values.len() - 1],
        })
    }

    pub(crate) fn is_missing(&self, probe: Probe) -> bool {
        self.missing.contains_key(&probe)
    }

    pub(crate) fn ours_failed(&self) -> bool {
        self.failures.keys().any(|probe| probe.is_ours())
    }

    /// A sentence for each thing that was missing or failed.
    pub(crate) fn notes(&self, rounds: u32) -> BTreeSet<String> {
        let missing = self.missing.values().map(|why| format!("Missing: {why}."));
        let failed = self.failures.iter().map(|(probe, errors)| {
            format!(
                "Left out: {} of {rounds} runs of {probe} ({}).",
                errors.len(),
                errors[0]
            )
        });
        missing.chain(failed).collect()
    }
}

fn one_line(error: &Error) -> String {
    format!("{error:#}").replace('\n', " ")
}
