//! The log and the counters of a context.

use std::fmt::Arguments;
use std::sync::Arc;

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
    Mistake,
}

pub(super) struct Report {
    pub(super) tally: Tally,
    /// The time of what is logged, and so the engine's.
    now: Instant,
    limits: [LogLimit; Topic::Mistake as usize + 1],
    log: Arc<DeferredLog>,
}

impl Report {
    pub(super) fn new(log: Arc<DeferredLog>) -> Self {
        Self {
            tally: Tally::default(),
            now: Instant::START,
            limits: Default::default(),
            log,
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

    #[cold]
    pub(super) fn log(&mut self, topic: Topic, line: Arguments<'_>) {
        let now = self.now.since(Instant::START);
        self.limits[topic as usize].admit(now, |suppressed| match topic {
            Topic::Flush | Topic::QueueFull => self.log.info(suppressed, line),
            Topic::Mistake => self.log.warn(suppressed, format_args!("mistake: {line}")),
            _ => self.log.warn(suppressed, line),
        });
    }
}
