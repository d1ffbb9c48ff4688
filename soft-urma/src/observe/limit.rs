//! Keeps a flood of one kind of line from filling the log.

use std::time::Duration;

/// This many lines may be logged at once, and then one per `INTERVAL`.
const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_millis(100);

/// The allowance of one kind of line.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogLimit {
    /// When the whole burst is available again.
    full_at: Duration,
    suppressed: u64,
}

impl LogLimit {
    /// Calls `log` unless the allowance is used up, with the number of lines left out before it.
    pub fn admit(&mut self, now: Duration, log: impl FnOnce(Option<u64>)) {
        if self.full_at.saturating_sub(now) > INTERVAL * (BURST - 1) {
            self.suppressed += 1;
            return;
        }
        self.full_at = self.full_at.max(now) + INTERVAL;
        log(Some(std::mem::take(&mut self.suppressed)).filter(|&lines| lines > 0));
    }
}
