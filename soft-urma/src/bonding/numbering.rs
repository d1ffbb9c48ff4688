//! Message sequence numbers, by which a receiver drops what a failover sent twice.
//!
//! Upstream numbers all requests of a queue in one sequence. A receiver that sees only some of them
//! waits for the first gap for ever, and drops every message from 4,096 numbers past it. Here each
//! target has its own sequence, so nothing is lost, and the sender says when upstream would lose it.

use rustc_hash::FxHashMap;
use urma_provider_api::JettyId;

use super::immediate::MSN_MASK;
use super::topology::MAX_MEMBERS;

const UPSTREAM_WINDOW: u64 = 4096;
/// No repeat is further behind than a send queue is deep.
const WINDOW: u32 = 8192;
/// As upstream's table has room for.
const MAX_SENDERS: usize = 10_240;

/// The numbers of one send queue.
pub(super) struct Numbering {
    /// A random start keeps a queue from being taken for an earlier one with its id.
    start: u32,
    /// Upstream's count: the requests of any kind to any target that takes numbers.
    requests: u64,
    sequences: FxHashMap<JettyId, Sequence>,
}

#[derive(Default)]
struct Sequence {
    messages: u64,
    /// How many of upstream's numbers, from the first, this target has seen.
    without_gap: u64,
}

impl Numbering {
    pub(super) fn new(start: u32) -> Self {
        Self {
            start,
            requests: 0,
            sequences: FxHashMap::default(),
        }
    }

    pub(super) fn next_msn(&self, target: JettyId) -> u32 {
        let sent = self
            .sequences
            .get(&target)
            .map_or(0, |sequence| sequence.messages);
        self.start.wrapping_add(sent as u32) & MSN_MASK
    }

    /// Counts a request that takes no receive.
    pub(super) fn count_other(&mut self) {
        self.requests += 1;
    }

    /// Counts a message, and says whether upstream's receiver would take it.
    pub(super) fn count_message(&mut self, target: JettyId) -> bool {
        let sequence = self.sequences.entry(target).or_default();
        let ahead = self.requests - sequence.without_gap;
        sequence.messages += 1;
        sequence.without_gap += u64::from(ahead == 0);
        self.requests += 1;
        ahead < UPSTREAM_WINDOW
    }
}

/// What one jetty or JFR has received lately.
#[derive(Default)]
pub(super) struct Filter(FxHashMap<JettyId, Box<Window>>);

struct Window {
    /// The sender's queue on each member, or 0. Another one there is a new sender with the old id.
    queue_ids: [u32; MAX_MEMBERS],
    newest: u32,
    /// One bit for each number up to the newest, modulo the window.
    seen: [u64; WINDOW as usize / 64],
}

impl Filter {
    /// Whether this is the message's first arrival. `via` is the member, and the sender's queue there.
    pub(super) fn admit(&mut self, sender: JettyId, via: (u8, u32), msn: u32) -> bool {
        if self.0.len() >= MAX_SENDERS && !self.0.contains_key(&sender) {
            return true;
        }
        let window = self
            .0
            .entry(sender)
            .or_insert_with(|| Box::new(Window::new(msn)));
        let (member, queue_id) = (usize::from(via.0), via.1);
        if ![0, queue_id].contains(&window.queue_ids[member]) {
            **window = Window::new(msn);
        }
        window.queue_ids[member] = queue_id;
        window.admit(msn)
    }
}

impl Window {
    fn new(newest: u32) -> Self {
        Self {
            queue_ids: [0; MAX_MEMBERS],
            newest,
            seen: [0; _],
        }
    }

    fn admit(&mut self, msn: u32) -> bool {
        if self.newest.wrapping_sub(msn) & MSN_MASK >= WINDOW {
            let ahead = msn.wrapping_sub(self.newest) & MSN_MASK;
            for back in 0..ahead.min(WINDOW) {
                self.mark(msn.wrapping_sub(back), false);
            }
            self.newest = msn;
        }
        !self.mark(msn, true)
    }

    /// Gives the mark that was there.
    fn mark(&mut self, msn: u32, is_seen: bool) -> bool {
        let word = &mut self.seen[(msn % WINDOW / 64) as usize];
        let bit = 1 << (msn % 64);
        let was_seen = *word & bit != 0;
        *word = if is_seen { *word | bit } else { *word & !bit };
        was_seen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_passes_once_in_any_order_and_across_the_wrap() {
        let mut filter = Filter::default();
        let mut admit =
            |n: u32| filter.admit(JettyId::default(), (2, 7), (MSN_MASK - 99 + n) & MSN_MASK);
        for pair in (0..3 * WINDOW).step_by(2) {
            assert!(admit(pair + 1) && admit(pair), "{pair}");
            assert!(
                !admit(pair + 1) && !admit(pair.saturating_sub(WINDOW - 2)),
                "{pair}"
            );
        }
    }

    #[test]
    fn a_new_queue_with_the_old_id_starts_afresh() {
        let mut filter = Filter::default();
        let mut admit = |via| filter.admit(JettyId::default(), via, 5);
        assert_eq!(
            [(2, 70), (3, 80), (2, 71)].map(&mut admit),
            [true, false, true]
        );
    }
}
