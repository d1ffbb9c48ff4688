//! The round-trip time, smoothed as in RFC 6298.

use std::time::Duration;

/// Above the time for which a peer holds an acknowledgement, so that holding causes no probe.
const MIN_PROBE_DELAY: Duration = Duration::from_micros(200);

const NANOS_PER_WINDOW: u64 = 2_500_000;
const MAX_STRETCH: u64 = 4;

#[derive(Default)]
pub(super) struct Rtt {
    smoothed_ns: u64,
    variation_ns: u64,
    least_ns: u64,
}

impl Rtt {
    pub(super) fn sample(&mut self, rtt: Duration) {
        let rtt = (rtt.min(Duration::from_secs(60)).as_nanos() as u64).max(1);
        if self.smoothed_ns == 0 {
            self.smoothed_ns = rtt;
            self.variation_ns = rtt / 2;
            self.least_ns = rtt;
        } else {
            // It drifts up, in case the path has become longer.
            self.least_ns = rtt.min(self.least_ns + self.least_ns / 8 + 1000);
            self.variation_ns = (3 * self.variation_ns + self.smoothed_ns.abs_diff(rtt)) / 4;
            self.smoothed_ns = (7 * self.smoothed_ns + rtt) / 8;
        }
    }

    /// How long to wait for an acknowledgement before asking for one.
    pub(super) fn probe_delay(&self) -> Duration {
        Duration::from_nanos(self.smoothed_ns + 4 * self.variation_ns).max(MIN_PROBE_DELAY)
    }

    /// How many times a short path's window this one needs. On a long path, most of what is in flight
    /// is in the network, and not in the peer's socket.
    pub(super) fn stretch(&self) -> usize {
        (1 + self.least_ns / NANOS_PER_WINDOW).min(MAX_STRETCH) as usize
    }

    /// How long a packet that others have overtaken may still turn up.
    pub(super) fn reorder_delay(&self) -> Duration {
        Duration::from_nanos(self.smoothed_ns + self.smoothed_ns / 4)
    }
}
