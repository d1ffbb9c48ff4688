//! How a bug is caught: the first thing that names it, in the order in which a user would try them.

use std::fmt;

use urma::soft::check::{Class, Kind};

use crate::corpus::{Build, Corpus, Level, Run, Trial};

pub(crate) enum Catch {
    /// Findings, or else the freedoms under which it goes wrong. All are of one class.
    Named(Vec<Kind>),
    /// The library refused a call or failed a request, and logged this reason.
    Refused(String),
    Sanitizer(&'static str),
    /// The program saw wrong data, but did so without any freedom too.
    WrongData,
    /// It passed, or it hung or crashed with no word of why.
    Missed,
}

impl Catch {
    pub(crate) fn attempt(corpus: &Corpus, trial: &Trial) -> Self {
        let mut fallback = Self::Missed;
        for level in [Level::On, Level::Pedantic] {
            let run = corpus.check_bug(trial, Build::Plain, level);
            if let Some(catch) = Self::named_in(&run) {
                return catch;
            }
            if run.stderr.contains(": wrong data: ") {
                fallback = Self::WrongData;
            }
        }
        for (build, name) in [
            (Build::Address, "AddressSanitizer"),
            (Build::Thread, "ThreadSanitizer"),
        ] {
            let run = corpus.check_bug(trial, build, Level::On);
            let summary = format!("SUMMARY: {name}: ");
            let mut reports = run
                .stderr
                .lines()
                .filter_map(|line| line.strip_prefix(&summary));
            // A crash or a leak that the sanitizer happens to see does not point at the bug.
            if reports.any(|report| !report.starts_with("SEGV") && !report.contains("leak")) {
                return Self::Sanitizer(name);
            }
        }
        fallback
    }

    fn named_in(run: &Run) -> Option<Self> {
        if run.passed {
            return None;
        }
        for class in [
            Class::Mistake,
            Class::DocumentedFreedom,
            Class::Hazard,
            Class::UnstatedFreedom,
        ] {
            let mut kinds: Vec<_> = (run.named.iter().copied())
                .filter(|kind| kind.class() == class)
                .collect();
            kinds.dedup();
            if !kinds.is_empty() {
                return Some(Self::Named(kinds));
            }
        }
        let (log, _) = run.stderr.split_once(": failed: ")?;
        let (_, reason) = log.lines().find_map(|line| line.split_once(" WARN "))?;
        Some(Self::Refused(reason.to_owned()))
    }

    pub(crate) fn is_caught(&self) -> bool {
        !matches!(self, Self::Missed)
    }

    pub(crate) fn is_named(&self) -> bool {
        !matches!(self, Self::Missed | Self::WrongData)
    }

    pub(crate) fn way(&self) -> &'static str {
        match self {
            Self::Named(kinds) => kinds[0].class().name(),
            Self::Refused(_) => "refused",
            Self::Sanitizer(name) => name,
            Self::WrongData => "wrong data, cause not named",
            Self::Missed => "MISSED",
        }
    }
}

impl fmt::Display for Catch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.way())?;
        match self {
            Self::Named(kinds) => kinds.iter().try_for_each(|kind| write!(f, " {kind}")),
            Self::Refused(reason) => write!(f, " with `{reason}`"),
            _ => Ok(()),
        }
    }
}
