//! Divides the socket's buffer among the peers that are sending to it.

use std::time::Duration;

use crate::channel::MAX_WINDOW;
use crate::time::Instant;

/// A period lasts at least this long, and until so many datagrams have come. By time alone, a
/// context that is short of CPU would see few of its peers in each, and offer them all too much.
const SHORTEST_PERIOD: Duration = Duration::from_millis(20);
const PERIOD_DATAGRAMS: u32 = 512;
/// Above the longest time between a waiting peer's probes.
const LONGEST_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct SocketShare {
    buffer: usize,
    period: u64,
    period_began: Instant,
    datagrams: u32,
    /// How many channels were active in this period, and in the last.
    active: [usize; 2],
}

impl SocketShare {
    pub(super) fn new(socket_buffer: usize) -> Self {
        // The kernel gives space back lazily, and acknowledgements need some too.
        Self {
            buffer: socket_buffer / 3 * 2,
            period: 1,
            period_began: Instant::START,
            datagrams: 0,
            active: [0; 2],
        }
    }

    /// Notes a packet, or a probe, which may be all that gets through of a peer's.
    pub(super) fn note_sender(&mut self, active_period: &mut u64, now: Instant) {
        let age = now.since(self.period_began);
        if age >= LONGEST_PERIOD || (age >= SHORTEST_PERIOD && self.datagrams >= PERIOD_DATAGRAMS) {
            (self.period, self.period_began) = (self.period + 1, now);
            (self.datagrams, self.active) = (0, [0, self.active[0]]);
        }
        self.datagrams = self.datagrams.saturating_add(1);
        if std::mem::replace(active_period, self.period) != self.period {
            self.active[0] += 1;
        }
    }

    /// The window to offer each peer.
    pub(super) fn window(&self) -> u32 {
        let window = match self.active[0].max(self.active[1]) {
            0 | 1 => self.buffer,
            peers => self.buffer / peers,
        };
        window.min(MAX_WINDOW) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_context_counts_all_its_peers_and_a_lone_one_soon_gets_everything() {
        let (mut share, mut peers) = (SocketShare::new(480_000), [0; 32]);
        let mut now = Instant::START;
        for turn in 0..1000 {
            now = now + Duration::from_millis(30);
            share.note_sender(&mut peers[turn % 32], now);
            assert!(turn < 32 || share.window() == 10_000, "{turn}");
        }
        for _ in 0..2500 {
            now = now + Duration::from_micros(20);
            share.note_sender(&mut peers[0], now);
        }
        assert_eq!(share.window(), 320_000);
    }
}
