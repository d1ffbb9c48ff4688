//! The records of a JFC, which pollers take without the engine's lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use urma_provider_api::{Cr, QueueHandle};

use crate::sync::ArrayQueue;
use crate::sync::atomic::AtomicU64;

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

pub(crate) struct Records(ArrayQueue<Record>);

impl Records {
    pub(super) fn new(depth: u32) -> Self {
        Self(ArrayQueue::new(depth as usize))
    }

    /// The bytes that a JFC of this depth takes at once.
    pub(in crate::engine) fn size_of(depth: u32) -> usize {
        depth as usize * size_of::<(usize, Record)>()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Returns whether there was room. A record that is lost still frees its slots.
    #[inline(always)]
    pub(super) fn push(&self, record: Record) -> bool {
        let lost = self.0.push(record);
        lost.map_err(|lost| lost.polled.apply(lost.credit)).is_ok()
    }

    pub(crate) fn take(&self, crs: &mut [Cr]) -> usize {
        for (taken, cr) in crs.iter_mut().enumerate() {
            let Some(record) = self.0.pop() else {
                return taken;
            };
            record.polled.apply(record.credit);
            *cr = record.cr;
        }
        crs.len()
    }

    /// Drops the unpolled records of a queue (DEL-6). The runner keeps pollers out meanwhile.
    pub(super) fn purge(&self, queue: QueueHandle) {
        for _ in 0..self.0.len() {
            match self.0.pop() {
                Some(record) if record.cr.queue != Some(queue) => _ = self.0.push(record),
                Some(record) => record.polled.apply(record.credit),
                None => break,
            }
        }
    }
}
