//! Divides the socket's buffer among the peers that are sending to it.
//!
//! Equal shares would give each of a crowd a window too small to be worth its datagrams. So a few
//! peers at a time hold a turn, with a large window, and the rest of those with much to send wait.

use std::collections::VecDeque;
use std::hash::Hash;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::time::Instant;

/// A turn has room for two of the longest datagrams.
const LEAST_TURN: usize = 136 << 10;
/// While others wait, a turn ends after this many bytes, or this much silence.
const TURN_BYTES: usize = 1 << 20;
const TURN_SILENCE: Duration = Duration::from_millis(2);
/// Otherwise a silent holder keeps its turn this long.
const IDLE_TURN: Duration = Duration::from_millis(20);
/// A packet up to this length needs no turn.
const SMALL_PACKET: usize = 1200;
/// What a peer without a turn is offered at least: room for a few small packets.
const LEAST_WINDOW: usize = 3 << 10;

struct Holder<K> {
    key: K,
    heard_at: Instant,
    bytes: usize,
}

pub(super) struct Share<K> {
    budget: usize,
    turns: usize,
    holders: Vec<Holder<K>>,
    queue: VecDeque<K>,
    /// Whether each in the queue still wants its turn.
    queued: FxHashMap<K, bool>,
    swept_at: Instant,
}

impl<K: Copy + Eq + Hash> Share<K> {
    pub(super) fn new(socket_buffer: usize) -> Self {
        // The kernel gives space back lazily, and acknowledgements need some too.
        let budget = socket_buffer / 3 * 2;
        Self {
            budget,
            turns: (budget / LEAST_TURN).max(1),
            holders: Vec::new(),
            queue: VecDeque::new(),
            queued: FxHashMap::default(),
            swept_at: Instant::START,
        }
    }

    /// The window to offer one of `peers`. 0 tells it to wait.
    pub(super) fn window(&self, key: K, peers: usize) -> u32 {
        let window = match self.queued.get(&key) {
            _ if self.holders.iter().any(|holder| holder.key == key) => {
                self.budget / self.holders.len()
            }
            Some(true) => 0,
            // All may start at once, and each goes by what it was offered when there were fewer.
            _ => (self.budget / peers.max(1) / (peers / self.turns).max(1)).max(LEAST_WINDOW),
        };
        u32::try_from(window).unwrap_or(u32::MAX)
    }

    /// Notes the newest packet or probe of a peer, which says whether it has `more` to send.
    #[inline]
    pub(super) fn note(&mut self, key: K, len: usize, more: bool, now: Instant) {
        if more || len > SMALL_PACKET || !self.queue.is_empty() {
            self.note_demand(key, len, more, now);
        }
    }

    fn note_demand(&mut self, key: K, len: usize, more: bool, now: Instant) {
        if now.since(self.swept_at) >= TURN_SILENCE {
            self.swept_at = now;
            self.holders
                .retain(|holder| now.since(holder.heard_at) < IDLE_TURN);
        }
        let is_contested = !self.queue.is_empty();
        if let Some(index) = self.holders.iter().position(|holder| holder.key == key) {
            let holder = &mut self.holders[index];
            holder.heard_at = now;
            holder.bytes += len;
            if !is_contested || (more && holder.bytes < TURN_BYTES) {
                return;
            }
            self.holders.swap_remove(index);
        } else if !is_contested && self.holders.len() < self.turns {
            return self.holders.push(Holder {
                key,
                heard_at: now,
                bytes: len,
            });
        }
        match self.queued.get_mut(&key) {
            Some(wants) => *wants = more,
            None if more => {
                self.queued.insert(key, true);
                self.queue.push_back(key);
            }
            None => {}
        }
    }

    /// Whether [`next_grant`](Self::next_grant) has work.
    pub(super) fn has_free_turn(&self) -> bool {
        !self.queue.is_empty() && self.holders.len() < self.turns
    }

    /// The next peer that gets a turn, and must be told so.
    #[inline]
    pub(super) fn next_grant(&mut self, now: Instant) -> Option<K> {
        while self.holders.len() < self.turns {
            let key = self.queue.pop_front()?;
            if self.queued.remove(&key) == Some(true) {
                self.holders.push(Holder {
                    key,
                    heard_at: now,
                    bytes: 0,
                });
                return Some(key);
            }
        }
        None
    }

    pub(super) fn next_timer(&self) -> Instant {
        let holders = self.holders.iter().take_while(|_| !self.queue.is_empty());
        holders.fold(Instant::NEVER, |next, holder| {
            next.min(holder.heard_at + TURN_SILENCE)
        })
    }

    /// Ends the turns of silent holders. `drained` says that their packets do not wait in the socket.
    pub(super) fn run_timer(&mut self, drained: bool, now: Instant) {
        if self.next_timer() <= now {
            let patience = if drained { TURN_SILENCE } else { IDLE_TURN };
            self.holders
                .retain(|holder| now.since(holder.heard_at) < patience);
        }
    }

    pub(super) fn forget(&mut self, key: K) {
        self.holders.retain(|holder| holder.key != key);
        if let Some(wants) = self.queued.get_mut(&key) {
            *wants = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::START;

    #[test]
    fn a_crowd_takes_turns_in_order_and_a_lone_peer_gets_everything() {
        let mut share = Share::new(480_000);
        (0..5).for_each(|peer| share.note(peer, 1200, true, NOW));
        assert_eq!(
            [0, 1, 2, 9].map(|peer| share.window(peer, 10)),
            [160_000, 160_000, 0, 6400]
        );

        share.note(0, 60_000, false, NOW);
        assert_eq!(
            (share.next_grant(NOW), share.next_grant(NOW)),
            (Some(2), None)
        );
        share.note(1, TURN_BYTES, true, NOW);
        assert_eq!((share.next_grant(NOW), share.window(1, 10)), (Some(3), 0));

        let later = share.next_timer();
        share.run_timer(true, later);
        assert_eq!(
            (share.next_grant(later), share.next_grant(later)),
            (Some(4), Some(1))
        );
        share.note(1, 60_000, true, later + IDLE_TURN);
        assert_eq!(share.window(1, 10), 320_000);
    }
}
