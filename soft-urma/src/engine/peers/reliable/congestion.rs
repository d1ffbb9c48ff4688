//! The congestion window: slow start, then additive increase and multiplicative decrease.

use super::{MAX_WINDOW, cost};

/// Enough to keep acknowledgements flowing, so that random loss is repaired without a stall.
const MIN_DATAGRAMS: usize = 8;
/// Where datagrams are small, one segmented send, which costs little more than one of them.
const MIN_WINDOW: usize = 96 << 10;
const INITIAL_WINDOW: usize = 256 << 10;
/// Growth per round trip, where datagrams are smaller than this.
const MIN_STEP: usize = 16 << 10;

pub(super) struct Congestion {
    window: usize,
    threshold: usize,
    datagram_cost: usize,
    /// Losses of transmissions before this stamp belong to a round that has been answered.
    recovery_stamp: u64,
}

impl Congestion {
    pub(super) fn new(max_datagram: usize) -> Self {
        let datagram_cost = cost(max_datagram);
        let window = INITIAL_WINDOW.max(MIN_DATAGRAMS * datagram_cost);
        Self {
            window,
            threshold: usize::MAX,
            datagram_cost,
            recovery_stamp: 0,
        }
    }

    pub(super) fn window(&self) -> usize {
        self.window
    }

    pub(super) fn on_delivered(&mut self, cost: usize, was_in_flight: usize, stretch: usize) {
        // A window that was not in use has not been shown to be too small.
        if was_in_flight * 2 < self.window {
            return;
        }
        let growth = match self.window < self.threshold {
            true => cost,
            false => self.datagram_cost.max(MIN_STEP) * cost / self.window,
        };
        self.window = (self.window + growth).min(stretch * MAX_WINDOW);
    }

    pub(super) fn on_loss(&mut self, stamp: u64, next_stamp: u64) {
        if stamp >= self.recovery_stamp {
            self.recovery_stamp = next_stamp;
            self.window =
                (self.window * 7 / 10).max(MIN_WINDOW.max(MIN_DATAGRAMS * self.datagram_cost));
            self.threshold = self.window;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_losses_of_one_round_shrink_the_window_once() {
        let mut congestion = Congestion::new(1472);
        (1..10).for_each(|stamp| congestion.on_loss(stamp, 10));
        assert_eq!(congestion.window(), INITIAL_WINDOW * 7 / 10);
        congestion.on_loss(10, 20);
        assert_eq!(congestion.window(), INITIAL_WINDOW * 7 / 10 * 7 / 10);
    }

    #[test]
    fn only_a_window_in_use_grows() {
        let mut congestion = Congestion::new(1472);
        congestion.on_delivered(1000, 1000, 1);
        assert_eq!(congestion.window(), INITIAL_WINDOW);
        congestion.on_delivered(1000, INITIAL_WINDOW, 1);
        assert_eq!(congestion.window(), INITIAL_WINDOW + 1000);
    }
}
