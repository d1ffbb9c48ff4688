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

/// A median over the rounds, and the interval in which the true one lies.
pub(crate) struct Spread {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Spread {
    /// The interval comes from the sign test, which assumes nothing about the noise. It holds with
    /// 95% confidence from six values on; with fewer, it is their range.
    fn of(mut values: Vec<f64>) -> Option<Self> {
        let count = values.len().checked_sub(1)? + 1;
        let median = median(&mut values);
        let mut chance = 0.5f64.powi(count as i32);
        let (mut tail, mut outside) = (chance, 0);
        loop {
            chance *= (count - outside) as f64 / (outside + 1) as f64;
            tail += chance;
            if tail > 0.025 {
                return Some(Self {
                    median,
                    low: values[outside],
                    high: values[count - 1 - outside],
                });
            }
            outside += 1;
        }
    }
}

#[derive(Default)]
pub(crate) struct Results {
    /// By round. A run that failed has no readings.
    runs: BTreeMap<Probe, Vec<Readings>>,
    failures: BTreeMap<Probe, Vec<String>>,
    missing: BTreeMap<Probe, String>,
}

impl Results {
    pub(crate) fn add(&mut self, probe: Probe, outcome: Result<Readings>) {
        let readings = outcome.unwrap_or_else(|error| {
            self.failures
                .entry(probe)
                .or_default()
                .push(one_line(&error));
            Readings::new()
        });
        self.runs.entry(probe).or_default().push(readings);
    }

    pub(crate) fn set_missing(&mut self, probe: Probe, why: &Error) {
        self.missing.insert(probe, one_line(why));
    }

    fn by_round(&self, figure: Figure) -> impl Iterator<Item = Option<f64>> {
        let runs = self.runs.get(&figure.probe).into_iter().flatten();
        runs.map(move |run| run.get(figure.key).copied())
    }

    pub(crate) fn spread(&self, figure: Figure) -> Option<Spread> {
        Spread::of(self.by_round(figure).flatten().collect())
    }

    /// Of the ratios within each round, which the machine's drift moves least.
    pub(crate) fn ratio(&self, ours: Figure, theirs: Figure) -> Option<Spread> {
        let pairs = self.by_round(ours).zip(self.by_round(theirs));
        Spread::of(
            pairs
                .filter_map(|(ours, theirs)| Some(ours? / theirs?))
                .collect(),
        )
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
