//! The log and the counters of a context.

use std::fmt::Arguments;
use std::time::Duration;

use crate::counters::Tally;
use crate::time::Instant;

/// Each topic may log this many lines at once, and then one per `INTERVAL`.
const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_millis(100);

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

#[derive(Clone, Copy, Default)]
struct Budget {
    /// When the whole burst is available again.
    full_at: Instant,
    suppressed: u64,
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) tally: Tally,
    pub(super) now: Instant,
    budgets: [Budget; Topic::Mistake as usize + 1],
}

impl Report {
    #[cold]
    pub(crate) fn log(&mut self, topic: Topic, line: Arguments<'_>) {
        let budget = &mut self.budgets[topic as usize];
        if budget.full_at.since(self.now) >= INTERVAL * BURST {
            budget.suppressed += 1;
            return;
        }
        budget.full_at = budget.full_at.max(self.now) + INTERVAL;
        let suppressed = Some(std::mem::take(&mut budget.suppressed)).filter(|&lines| lines > 0);
        match topic {
            Topic::Flush | Topic::QueueFull => {
                tracing::info!(target: "soft_urma", suppressed, "{line}")
            }
            Topic::Mistake => tracing::warn!(target: "soft_urma", suppressed, "mistake: {line}"),
            _ => tracing::warn!(target: "soft_urma", suppressed, "{line}"),
        }
    }
}
