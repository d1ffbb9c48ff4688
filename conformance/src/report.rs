//! What a run found.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::junit::{Junit, TestCase, Verdict};
use crate::setup::Setup;
use crate::{Case, Tier};

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The provider did what the case expects.
    Passed,
    /// It did not, in this way.
    Failed(String),
    /// The device reports this capability missing.
    Skipped(String),
    /// It failed, as a [`Deviation`](crate::Deviation) with this reason says it does.
    Deviated(String),
    /// It passed, although a [`Deviation`](crate::Deviation) with this reason says it fails.
    NoLongerDeviates(String),
    /// It is a pick that was only [observed](crate::Suite::observe_picks), and the provider chose
    /// otherwise, in this way.
    Differs(String),
    /// The run could not try it, for this reason.
    NotRun(String),
}

impl Outcome {
    /// Whether this fails the run. A deviation that is no longer true does.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::NoLongerDeviates(_))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("ok"),
            Self::Failed(how) => write!(f, "FAILED: {how}"),
            Self::Skipped(what) => write!(f, "skipped: the device lacks {what}"),
            Self::Deviated(reason) => write!(f, "known deviation: {reason}"),
            Self::Differs(how) => write!(f, "differs from the pick: {how}"),
            Self::NotRun(why) => write!(f, "not run: {why}"),
            Self::NoLongerDeviates(reason) => {
                write!(f, "FAILED: passes now, so remove its deviation ({reason})")
            }
        }
    }
}

/// One case of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CaseResult {
    /// The case.
    pub case: &'static Case,
    /// How it ended.
    pub outcome: Outcome,
    /// How long it took.
    pub time: Duration,
    /// How it failed, even if that is excused.
    pub(crate) symptom: Option<String>,
    pub(crate) seen: Vec<String>,
}

impl CaseResult {
    fn test_case(&self) -> TestCase {
        TestCase {
            name: self.case.name().to_owned(),
            class: format!("{}.{}", self.case.tier(), self.case.area()),
            time: self.time,
            verdict: match &self.outcome {
                Outcome::Passed => Verdict::Passed,
                outcome if outcome.is_failure() => Verdict::Failed,
                _ => Verdict::Skipped,
            },
            message: self.outcome.to_string(),
            detail: String::new(),
        }
    }
}

impl fmt::Display for CaseResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.case.tier() == Tier::Pick {
            "pick: "
        } else {
            ""
        };
        let rules = self.case.rules().collect::<Vec<_>>().join(" ");
        write!(f, "{} ({mark}{rules}) {}", self.case.name(), self.outcome)
    }
}

/// The results of a run. It displays as a summary by area, then the skips and the failures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The provider's name.
    pub provider: String,
    /// The device's name.
    pub device: String,
    /// The cases that were selected, by name.
    pub results: Vec<CaseResult>,
    /// How long the run took.
    pub time: Duration,
    pub(crate) setup: Setup,
    pub(crate) peer_setup: Option<Setup>,
}

impl Report {
    /// Whether no case [failed](Outcome::is_failure).
    pub fn passed(&self) -> bool {
        !self
            .results
            .iter()
            .any(|result| result.outcome.is_failure())
    }

    /// The results as JUnit XML, with one test suite per area.
    pub fn junit(&self) -> String {
        let suites = self.by_area().into_iter().map(|(area, results)| {
            let cases = results.into_iter().map(CaseResult::test_case);
            (area.to_owned(), cases.collect())
        });
        let junit = Junit {
            name: format!("URMA conformance of {}", self.device),
            time: self.time,
            suites: suites.collect(),
        };
        junit.to_string()
    }

    /// The device and its limits, each result, and what was seen of each open rule, as JSON.
    /// [`SavedReport`](crate::SavedReport) reads it back.
    pub fn json(&self) -> String {
        crate::saved::to_json(self)
    }

    /// Cases go by this side's limits, so a peer with other ones may explain failures.
    fn note_unlike_peer(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, theirs) in self.peer_setup.iter().flat_map(Setup::facts) {
            let ours = self.setup.get(name);
            if (name.starts_with(Setup::LIMIT) || name == "tp_type") && ours != theirs {
                writeln!(f, "note: the peer's {name} is {theirs}, not {ours}")?;
            }
        }
        Ok(())
    }

    pub(crate) fn by_area(&self) -> BTreeMap<&str, Vec<&CaseResult>> {
        let mut areas = BTreeMap::<_, Vec<_>>::new();
        for result in &self.results {
            areas.entry(result.case.area()).or_default().push(result);
        }
        areas
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) passed: usize,
    pub(crate) failed: usize,
    pub(crate) skipped: usize,
    pub(crate) deviated: usize,
}

impl Tally {
    pub(crate) fn of<'a>(results: impl IntoIterator<Item = &'a CaseResult>) -> Self {
        let mut tally = Self::default();
        for result in results {
            match result.outcome {
                Outcome::Passed => tally.passed += 1,
                Outcome::Failed(_) | Outcome::NoLongerDeviates(_) => tally.failed += 1,
                Outcome::Skipped(_) | Outcome::NotRun(_) => tally.skipped += 1,
                Outcome::Deviated(_) | Outcome::Differs(_) => tally.deviated += 1,
            }
        }
        tally
    }

    fn row(&self, f: &mut fmt::Formatter<'_>, label: &str) -> fmt::Result {
        let Self {
            passed,
            failed,
            skipped,
            deviated,
        } = self;
        writeln!(
            f,
            "{label:<16}{passed:>8}{failed:>8}{skipped:>9}{deviated:>12}"
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "area              passed  failed  skipped  deviations")?;
        for (area, results) in self.by_area() {
            Tally::of(results).row(f, area)?;
        }
        for (tier, label) in [(Tier::Portable, "all portable"), (Tier::Pick, "all picks")] {
            Tally::of(
                self.results
                    .iter()
                    .filter(|result| result.case.tier() == tier),
            )
            .row(f, label)?;
        }
        writeln!(f)?;

        let mut excuses = BTreeMap::<String, usize>::new();
        for result in &self.results {
            let excuse = match result.outcome {
                Outcome::Differs(_) => "differs from the pick, as the report shows".to_owned(),
                Outcome::Skipped(_) | Outcome::NotRun(_) | Outcome::Deviated(_) => {
                    result.outcome.to_string()
                }
                _ => continue,
            };
            *excuses.entry(excuse).or_default() += 1;
        }
        for (excuse, count) in excuses {
            writeln!(f, "{count:>4} x {excuse}")?;
        }
        for result in self
            .results
            .iter()
            .filter(|result| result.outcome.is_failure())
        {
            writeln!(f, "{result}")?;
        }
        self.note_unlike_peer(f)?;
        let Tally {
            passed,
            failed,
            skipped,
            deviated,
        } = Tally::of(&self.results);
        write!(
            f,
            "{} of provider {}: {passed} passed, {failed} failed, {skipped} skipped, \
             {deviated} known deviations, in {:.1} s",
            self.device,
            self.provider,
            self.time.as_secs_f64()
        )
    }
}
