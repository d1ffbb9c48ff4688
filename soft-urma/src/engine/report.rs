//! The log and the counters of a context.

use std::fmt::Arguments;

use crate::counters::Tally;
use crate::observe::LogLimit;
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

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) tally: Tally,
    pub(super) now: Instant,
    limits: [LogLimit; Topic::Mistake as usize + 1],
}

impl Report {
    #[cold]
    pub(crate) fn log(&mut self, topic: Topic, line: Arguments<'_>) {
        let now = self.now.since(Instant::START);
        self.limits[topic as usize].admit(now, |suppressed| match topic {
            Topic::Flush | Topic::QueueFull => {
                tracing::info!(target: "soft_urma", suppressed, "{line}")
            }
            Topic::Mistake => tracing::warn!(target: "soft_urma", suppressed, "mistake: {line}"),
            _ => tracing::warn!(target: "soft_urma", suppressed, "{line}"),
        });
    }
}
