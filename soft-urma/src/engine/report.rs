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

pub(crate) struct Report {
    pub(crate) tally: Tally,
    pub(super) now: Instant,
    limits: [LogLimit; Topic::Mistake as usize + 1],
    pub(super) log: Arc<DeferredLog>,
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

    #[cold]
    pub(crate) fn log(&mut self, topic: Topic, line: Arguments<'_>) {
        let now = self.now.since(Instant::START);
        self.limits[topic as usize].admit(now, |suppressed| match topic {
            Topic::Flush | Topic::QueueFull => self.log.info(suppressed, line),
            Topic::Mistake => self.log.warn(suppressed, format_args!("mistake: {line}")),
            _ => self.log.warn(suppressed, line),
        });
    }
}
