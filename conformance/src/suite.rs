//! Running many cases.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Completion, Trial};
use urma_provider_api::{Error, Provider, Result};

use crate::session::Session;
use crate::{Case, CaseResult, Deviation, Filter, Outcome, Report, Tier, cases};

/// The cases to run on a provider, and how.
///
/// A run starts the provider if need be, and leaves it started. The `init` cases stop and restart
/// it, so hold no context of your own on it meanwhile.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) device: Option<String>,
    pub(crate) deviations: Vec<Deviation>,
    pub(crate) time_limit: Duration,
    filter: Filter,
    picks: bool,
    threads: usize,
}

impl Suite {
    /// Every portable case, on the provider's first device.
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self {
            provider,
            device: None,
            deviations: Vec::new(),
            time_limit: Duration::from_secs(120),
            filter: Filter::default(),
            picks: false,
            threads: 4,
        }
    }

    /// Runs on the device with this name.
    pub fn device(mut self, name: impl Into<String>) -> Self {
        self.device = Some(name.into());
        self
    }

    /// Whether to run the [`Tier::Pick`] cases too.
    pub fn picks(mut self, picks: bool) -> Self {
        self.picks = picks;
        self
    }

    /// Runs only the cases that this selects.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter = filter;
        self
    }

    /// Adds a table of known deviations.
    pub fn deviations(mut self, table: &[Deviation]) -> Self {
        self.deviations.extend(table);
        self
    }

    /// Fails a case that takes longer than this; two minutes by default, a day at most.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit.min(Duration::from_secs(24 * 60 * 60));
        self
    }

    /// How many cases [`run`](Self::run) runs at once; four by default.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads.max(1);
        self
    }

    /// The cases that a run would take.
    pub fn selected(&self) -> Vec<&'static Case> {
        let wanted = |case: &&Case| {
            (self.picks || case.tier() == Tier::Portable) && self.filter.selects(case)
        };
        cases().iter().filter(wanted).collect()
    }

    /// Runs the cases, and tells `progress` of each as it ends.
    ///
    /// It is an error if the provider does not start or lacks the device, if the filter selects
    /// nothing, or if a deviation names no case.
    pub fn run(&self, mut progress: impl FnMut(&CaseResult)) -> Result<Report> {
        let start = Instant::now();
        let (session, cases) = self.open()?;
        let next = AtomicUsize::new(0);
        let (sender, finished) = mpsc::channel();
        let mut results: Vec<_> = thread::scope(|scope| {
            for sender in vec![sender; self.threads.min(cases.len())] {
                let (session, cases, next) = (&session, &cases, &next);
                scope.spawn(move || {
                    while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                        if sender.send(session.run(case)).is_err() {
                            break;
                        }
                    }
                });
            }
            finished
                .into_iter()
                .inspect(|result| progress(result))
                .collect()
        });
        results.sort_by_key(|result| result.case.name());
        Ok(Report {
            provider: self.provider.name().to_owned(),
            device: session.device().name.clone(),
            results,
            time: start.elapsed(),
        })
    }

    /// For this crate's own tests: the cases as `libtest-mimic`'s, each name after `prefix`. Hidden,
    /// so that the version of that crate is no part of this one's interface.
    #[doc(hidden)]
    pub fn trials(&self, prefix: &str) -> Result<Vec<Trial>> {
        let (session, cases) = self.open()?;
        let session = Arc::new(session);
        let trial = |case: &'static Case| {
            let session = Arc::clone(&session);
            let run = move || {
                let result = session.run(case);
                match &result.outcome {
                    Outcome::Passed => Ok(Completion::Completed),
                    outcome if outcome.is_failure() => Err(result.to_string().into()),
                    outcome => Ok(Completion::ignored_with(outcome)),
                }
            };
            let kind = if case.tier() == Tier::Pick {
                "pick"
            } else {
                ""
            };
            Trial::ignorable_test(format!("{prefix}{}", case.name()), run).with_kind(kind)
        };
        Ok(cases.into_iter().map(trial).collect())
    }

    /// The whole `main` of a test target with `harness = false`. It takes `cargo test`'s arguments.
    /// Skipped cases and known deviations show as ignored, with the reason.
    #[must_use]
    pub fn run_as_tests(&self) -> ExitCode {
        match self.trials("") {
            Ok(trials) => libtest_mimic::run(&Arguments::from_args(), trials).exit_code(),
            Err(error) => {
                eprintln!("the conformance suite cannot start: {error}");
                ExitCode::FAILURE
            }
        }
    }

    fn open(&self) -> Result<(Session, Vec<&'static Case>)> {
        for deviation in &self.deviations {
            if !cases().iter().any(|case| deviation.covers(case)) {
                let pattern = deviation.cases;
                return Err(Error::invalid(format!(
                    "the deviation `{pattern}` names no case"
                )));
            }
        }
        let mut cases = self.selected();
        if cases.is_empty() {
            return Err(Error::invalid("the filter selects no case"));
        }
        cases.sort_by_key(|case| case.alone);
        Ok((Session::open(self.clone())?, cases))
    }
}
