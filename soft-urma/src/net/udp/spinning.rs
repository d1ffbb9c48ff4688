//! Keeps the background thread awake between the requests of a busy peer.
//!
//! Waking up takes longer than a whole round trip. But spinning on a core that another thread needs
//! is far worse, so it stops for a while whenever it is in vain or gets preempted.

use std::time::Duration;

use crate::time::Instant;

/// How long to wait for the next datagram.
const PATIENCE: Duration = Duration::from_micros(50);
/// The thread looks at its other descriptors this often.
const BOUT: Duration = Duration::from_micros(500);
/// The pause after a spin that found nothing, which doubles each time.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// A look that finds nothing takes this long only if the thread lost its core meanwhile.
const PREEMPTED: Duration = Duration::from_micros(500);
/// The pause after that is so many times as long, which keeps the harm to 2%.
const PAUSE_PER_PREEMPTION: u32 = 50;

#[derive(Default)]
pub(super) struct Spinning {
    pause: Duration,
    paused_until: Instant,
    /// When the last datagram came, if the last bout ended with more expected.
    last_arrival: Option<Instant>,
}

impl Spinning {
    /// Whether the thread should come back without sleeping.
    pub(super) fn goes_on(&self) -> bool {
        self.last_arrival.is_some()
    }

    pub(super) fn stop(&mut self) {
        self.last_arrival = None;
    }

    /// Calls `look`, which says whether it found a datagram, for as long as that pays.
    pub(super) fn spin(&mut self, now: impl Fn() -> Instant, mut look: impl FnMut() -> bool) {
        let start = now();
        let mut before = start;
        while before >= self.paused_until && before.since(start) < BOUT {
            let (found, after) = (look(), now());
            if found {
                self.last_arrival = Some(after);
                self.pause = Duration::ZERO;
            } else if after.since(before) >= PREEMPTED {
                self.paused_until = after
                    + (PAUSE_PER_PREEMPTION * after.since(before)).min(Duration::from_secs(1));
                return self.stop();
            } else if after.since(self.last_arrival.unwrap_or(start)) >= PATIENCE {
                if self.last_arrival.is_none() {
                    self.pause = (2 * self.pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    self.paused_until = after + self.pause;
                }
                return self.stop();
            }
            before = after;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Spins from `at` with looks that take `cost` µs and find `found`, and counts them.
    fn looks(spinning: &mut Spinning, at: u64, cost: u64, found: bool) -> u64 {
        let count = Cell::new(0);
        let now = || Instant::START + Duration::from_micros(at + count.get() * cost);
        spinning.spin(now, || {
            count.set(count.get() + 1);
            found
        });
        count.get()
    }

    #[test]
    fn it_goes_on_while_datagrams_come() {
        let mut spinning = Spinning::default();
        assert_eq!(
            (looks(&mut spinning, 0, 10, true), spinning.goes_on()),
            (50, true)
        );
        assert_eq!(
            (looks(&mut spinning, 500, 1, false), spinning.goes_on()),
            (50, false)
        );
    }

    #[test]
    fn vain_spins_take_ever_less_of_the_time() {
        let mut spinning = Spinning::default();
        let spent: u64 = (0..10_000)
            .map(|wake| looks(&mut spinning, wake * 100, 1, false))
            .sum();
        assert!((50..5000).contains(&spent), "{spent} µs of a second");
    }

    #[test]
    fn a_preemption_ends_it_for_a_while() {
        let mut spinning = Spinning::default();
        assert_eq!(looks(&mut spinning, 0, 3000, false), 1);
        assert_eq!(looks(&mut spinning, 150_000, 10, true), 0);
        assert_eq!(looks(&mut spinning, 160_000, 10, true), 50);
    }
}
