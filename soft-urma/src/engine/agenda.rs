//! Timers by key, whose cost does not grow with the number that are set.

use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::time::Instant;

pub(super) struct Agenda<K> {
    order: BTreeSet<(Instant, K)>,
    times: FxHashMap<K, Instant>,
    /// The first of `order`, which every call asks for.
    next: Instant,
}

impl<K: Copy + Ord + Hash> Agenda<K> {
    pub(super) fn new() -> Self {
        Self {
            order: BTreeSet::new(),
            times: FxHashMap::default(),
            next: Instant::NEVER,
        }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    /// Makes `key` due at `at`, unless it is due sooner. The data path thus never withdraws a timer:
    /// one that comes too early finds nothing to do, and is set again.
    #[inline]
    pub(super) fn bring_forward(&mut self, key: K, at: Instant) {
        if at < self.times.get(&key).copied().unwrap_or(Instant::NEVER) {
            self.set(key, at);
        }
    }

    pub(super) fn set(&mut self, key: K, at: Instant) {
        self.cancel(key);
        self.times.insert(key, at);
        self.order.insert((at, key));
        self.next.bring_forward(at);
    }

    pub(super) fn cancel(&mut self, key: K) {
        if let Some(at) = self.times.remove(&key) {
            self.order.remove(&(at, key));
            self.next = self.order.first().map_or(Instant::NEVER, |&(at, _)| at);
        }
    }

    pub(super) fn keys(&self) -> Vec<K> {
        self.order.iter().map(|&(_, key)| key).collect()
    }

    pub(super) fn pop_due(&mut self, now: Instant) -> Option<K> {
        let &(_, key) = self.order.first().filter(|&&(at, _)| at <= now)?;
        self.cancel(key);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_comes_once_at_its_earliest_time() {
        let at = Instant::from_nanos;
        let mut agenda = Agenda::new();
        for (key, time) in [('a', 30), ('b', 20), ('a', 10), ('a', 40), ('c', 5)] {
            agenda.bring_forward(key, at(time));
        }
        agenda.cancel('c');
        assert_eq!(agenda.next(), at(10));
        assert_eq!(
            [15, 15, 99, 99].map(|now| agenda.pop_due(at(now))),
            [Some('a'), None, Some('b'), None]
        );
        assert_eq!(agenda.next(), Instant::NEVER);
    }
}
