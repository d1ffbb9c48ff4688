//! How long to wait. A sound provider gets all the time that it may need, and a broken one must
//! not cost that much in each of a thousand cases.

use std::time::Duration;

use crate::Case;

/// Longer than the 8 s after which a queue with the usual `err_timeout` reports an error (TMO-2).
const PATIENCE: Duration = Duration::from_secs(10);
const LEAST_PATIENCE: Duration = Duration::from_millis(250);
/// After this many stalls the run has failed anyway, and waits are cut short.
const STALLS_TO_HURRY: u32 = 4;
/// After this many, with no pass, the run stops.
pub(crate) const STALLS_TO_STOP: u32 = 16;

#[derive(Default)]
pub(crate) struct Pace {
    /// Cases that failed by waiting in vain, or by hanging.
    stalls: u32,
    slowest_pass: Option<Duration>,
}

impl Pace {
    /// The longest that one wait or call of this case may take.
    pub(crate) fn patience(&self, case: &Case) -> Option<Duration> {
        match (self.stalls >= STALLS_TO_HURRY, case.slow) {
            (false, true) => None,
            (false, false) | (true, true) => Some(PATIENCE),
            (true, false) => {
                let needed = 2 * self.slowest_pass.unwrap_or_default();
                Some(needed.clamp(LEAST_PATIENCE, PATIENCE))
            }
        }
    }

    pub(crate) fn is_hopeless(&self) -> bool {
        self.stalls >= STALLS_TO_STOP && self.slowest_pass.is_none()
    }

    pub(crate) fn note_pass(&mut self, time: Duration) {
        self.slowest_pass = self.slowest_pass.max(Some(time));
    }

    pub(crate) fn note_stall(&mut self) {
        self.stalls += 1;
    }
}
