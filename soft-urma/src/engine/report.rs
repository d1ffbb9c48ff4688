//! The log and the counters of a context.

use std::fmt::Arguments;
use std::sync::Arc;

use urma_provider_api::QueueHandle;

use crate::check::{Freedoms, Journal, Kind};
use crate::counters::Tally;
use crate::observe::{DeferredLog, LogLimit};
use crate::time::Instant;

/// Topics are limited apart, so that a flood of one hides nothing of another.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Completion,
    /// Flushing is how every program ends, so its records are not warnings.
    Flush,
    Call,
    /// A full queue is how many programs pace themselves, so that is no warning either.
    QueueFull,
    Access,
    Network,
}

pub(super) struct Report {
    pub(super) tally: Tally,
    /// The time of what is logged, and so the engine's.
    now: Instant,
    limits: [LogLimit; Topic::Network as usize + 1],
    log: Arc<DeferredLog>,
    /// Only under checking.
    freedoms: Option<Box<Freedoms>>,
}

impl Report {
    pub(super) fn new(log: Arc<DeferredLog>) -> Self {
        Self {
            tally: Tally::default(),
            now: Instant::START,
            limits: Default::default(),
            log,
            freedoms: None,
        }
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    pub(super) fn set_time(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    pub(super) fn deferred(&self) -> &DeferredLog {
        &self.log
    }

    pub(super) fn set_checking(&mut self, journal: Journal, freedoms: Option<Freedoms>) {
        self.log.set_journal(journal);
        self.freedoms = freedoms.map(Box::new);
    }

    #[inline]
    pub(super) fn is_checking(&self) -> bool {
        self.freedoms.is_some()
    }

    #[inline]
    pub(super) fn freedoms(&mut self) -> Option<&mut Freedoms> {
        self.freedoms.as_deref_mut()
    }

    /// Reports a mistake or a hazard of the program's.
    #[cold]
    pub(super) fn found(&mut self, kind: Kind, message: Arguments<'_>) {
        if (self.log.journal()).is_some_and(|journal| !journal.allows(kind)) {
            self.tally.count_finding(kind);
            self.log.add_finding(kind, message);
        }
    }

    /// Under checking, reports a hazard of a message that `queue` has in flight.
    #[cold]
    pub(super) fn found_of_message(&self, kind: Kind, queue: QueueHandle, message: Arguments<'_>) {
        if let Some(journal) = self.log.journal().filter(|_| self.is_checking()) {
            journal.note_of_message(kind, queue, message);
        }
    }

    /// Warns of a rule, unless that has been done in this run.
    #[cold]
    pub(super) fn warn_once(&self, rule: &'static str, line: &str) {
        if (self.log.journal()).is_none_or(|journal| journal.is_first_mention(rule)) {
            self.log.warn(None, format_args!("{line}"));
        }
    }

    #[cold]
    pub(super) fn log(&mut self, topic: Topic, line: Arguments<'_>) {
        let now = self.now.since(Instant::START);
        self.limits[topic as usize].admit(now, |suppressed| match topic {
            Topic::Flush | Topic::QueueFull => self.log.info(suppressed, line),
            _ => self.log.warn(suppressed, line),
        });
    }
}
