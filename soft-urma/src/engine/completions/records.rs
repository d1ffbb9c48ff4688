//! The records of a JFC, which pollers take without the engine's lock.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use rustc_hash::FxHashMap;
use urma_provider_api::{Cr, QueueHandle};

use crate::sync::atomic::AtomicU64;
use crate::sync::{ArrayQueue, Mutex};

/// What polling has given back to a work queue (POST-5).
#[derive(Default)]
pub(in crate::engine) struct Polled {
    slots: AtomicU64,
    markers: AtomicU64,
}

impl Polled {
    pub(in crate::engine) fn slots(&self) -> u64 {
        self.slots.load(Acquire)
    }

    pub(in crate::engine) fn markers(&self) -> u64 {
        self.markers.load(Acquire)
    }

    pub(in crate::engine) fn apply(&self, credit: Credit) {
        match credit {
            Credit::SlotsUpTo(count) => self.slots.fetch_max(count, Release),
            Credit::OneSlot => self.slots.fetch_add(1, Release),
            Credit::Marker => self.markers.fetch_add(1, Release),
        };
    }
}

/// What polling one record gives back.
#[derive(Clone, Copy)]
pub(in crate::engine) enum Credit {
    SlotsUpTo(u64),
    OneSlot,
    Marker,
}

/// A record, whose polling gives `credit` to `polled`.
pub(in crate::engine) struct Record {
    pub(in crate::engine) cr: Cr,
    pub(in crate::engine) polled: Arc<Polled>,
    pub(in crate::engine) credit: Credit,
}

impl Record {
    fn settle(self) -> Cr {
        self.polled.apply(self.credit);
        self.cr
    }
}

/// Records that were unpolled when a queue was deleted, in order and by queue. Each comes here
/// once, so deleting many queues costs no more than their records.
#[derive(Default)]
struct Older {
    records: BTreeMap<u64, Record>,
    by_queue: FxHashMap<Option<QueueHandle>, VecDeque<u64>>,
    next: u64,
}

impl Older {
    fn push(&mut self, record: Record) {
        let numbers = self.by_queue.entry(record.cr.queue).or_default();
        numbers.push_back(self.next);
        self.records.insert(self.next, record);
        self.next += 1;
    }

    fn pop(&mut self) -> Option<Record> {
        let (_, record) = self.records.pop_first()?;
        (self.by_queue.get_mut(&record.cr.queue)).and_then(VecDeque::pop_front);
        Some(record)
    }

    fn remove(&mut self, queue: QueueHandle) -> impl Iterator<Item = Record> {
        let numbers = self.by_queue.remove(&Some(queue)).unwrap_or_default();
        (numbers.into_iter()).filter_map(|number| self.records.remove(&number))
    }
}

pub(crate) struct Records {
    ring: ArrayQueue<Record>,
    /// These come before the ring's. Their number is kept apart, as it is nearly always 0.
    older: Mutex<Older>,
    older_len: AtomicU64,
}

impl Records {
    pub(super) fn new(depth: u32) -> Self {
        Self {
            ring: ArrayQueue::new(depth as usize),
            older: Mutex::new(Older::default()),
            older_len: AtomicU64::new(0),
        }
    }

    /// The bytes that a JFC of this depth takes at once.
    pub(in crate::engine) fn size_of(depth: u32) -> usize {
        depth as usize * size_of::<(usize, Record)>()
    }

    fn older_len(&self) -> usize {
        self.older_len.load(Acquire) as usize
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ring.is_empty() && self.older_len() == 0
    }

    pub(super) fn len(&self) -> usize {
        self.older_len() + self.ring.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.ring.capacity()
    }

    /// Returns whether there was room. A record that is lost still frees its slots.
    #[inline(always)]
    pub(super) fn push(&self, record: Record) -> bool {
        let lost = match self.older_len() > 0 && self.len() >= self.capacity() {
            true => Err(record),
            false => self.ring.push(record),
        };
        lost.map_err(Record::settle).is_ok()
    }

    pub(crate) fn take(&self, crs: &mut [Cr]) -> usize {
        let older = match self.older_len() {
            0 => 0,
            _ => self.take_older(crs),
        };
        older + fill(&mut crs[older..], || self.ring.pop())
    }

    #[cold]
    fn take_older(&self, crs: &mut [Cr]) -> usize {
        self.change_older(|older| fill(crs, || older.pop()))
    }

    /// Drops the unpolled records of a queue (DEL-6). The runner keeps pollers out meanwhile.
    pub(super) fn purge(&self, queue: QueueHandle) {
        self.change_older(|older| {
            std::iter::from_fn(|| self.ring.pop()).for_each(|record| older.push(record));
            older.remove(queue).for_each(|record| _ = record.settle());
        });
    }

    fn change_older<T>(&self, change: impl FnOnce(&mut Older) -> T) -> T {
        let mut older = self.older.lock();
        let result = change(&mut older);
        self.older_len.store(older.records.len() as u64, Release);
        result
    }
}

#[inline(always)]
fn fill(crs: &mut [Cr], mut next: impl FnMut() -> Option<Record>) -> usize {
    for (taken, cr) in crs.iter_mut().enumerate() {
        let Some(record) = next() else {
            return taken;
        };
        *cr = record.settle();
    }
    crs.len()
}

#[cfg(test)]
mod tests {
    use urma_provider_api::{JettyHandle, JfrHandle, JfsHandle};

    use super::*;

    #[test]
    fn a_purge_keeps_the_order_of_other_records_and_frees_only_its_own_room() {
        let [a, b, c] = [
            QueueHandle::Jfs(JfsHandle::default()),
            QueueHandle::Jfr(JfrHandle::default()),
            QueueHandle::Jetty(JettyHandle::default()),
        ];
        let (records, polled) = (Records::new(5), Arc::new(Polled::default()));
        let push = |(user_ctx, queue)| {
            let mut cr = Cr::default();
            (cr.user_ctx, cr.queue) = (user_ctx, Some(queue));
            let (polled, credit) = (polled.clone(), Credit::OneSlot);
            records.push(Record { cr, polled, credit })
        };
        let take = |most| {
            let mut crs = vec![Cr::default(); most];
            let taken = records.take(&mut crs);
            Vec::from_iter(crs[..taken].iter().map(|cr| cr.user_ctx))
        };

        assert_eq!(
            [(1, b), (2, a), (3, c), (4, b), (5, c)].map(push),
            [true; 5]
        );
        records.purge(a);
        assert_eq!([(6, b), (7, c)].map(push), [true, false]);
        assert_eq!(take(1), [1]);
        records.purge(b);
        assert_eq!((records.len(), polled.slots()), (2, 5));
        assert!(!records.is_empty() && push((8, c)));
        assert_eq!(take(9), [3, 5, 8]);
        assert!(records.is_empty());
    }
}
