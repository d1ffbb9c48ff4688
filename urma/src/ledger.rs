//! What a queue's posted requests keep alive, until their records are polled.
//!
//! The provider never sees the caller's `user_ctx`. It gets a ticket, which names a ledger and an
//! entry of it, and polling turns the ticket back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::{Cr, Slice, Target};

/// A segment or an import that a request needs.
type Held = Arc<dyn Send + Sync>;

pub(crate) struct Ledger {
    id: u32,
    entries: Mutex<Entries>,
}

impl Ledger {
    /// A ledger that allocates nothing further for up to `depth` requests. With `in_order`, a
    /// record also settles all earlier requests (POST-5).
    pub(crate) fn new(depth: u32, in_order: bool) -> Arc<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let table = match in_order {
            true => Table::Ring(Ring::new(depth as usize)),
            false => Table::Slab(Slab::new(depth as usize)),
        };
        let entries = Mutex::new(Entries {
            ledger: id,
            table,
            bound: None,
        });
        Arc::new(Self { id, entries })
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// The id of the ledger that issued a record's ticket. Markers have none.
    #[inline]
    pub(crate) fn id_in(cr: &Cr) -> Option<u32> {
        (!cr.status.is_marker()).then_some((cr.user_ctx >> 32) as u32)
    }

    /// Posts hold this across the provider's call, so that entries are in the provider's order and
    /// no record is settled before its request is entered.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock()
    }
}

pub(crate) struct Entries {
    ledger: u32,
    table: Table,
    /// The target of a bound RC jetty, kept here so that no post can race with an unbind (IMP-16).
    pub(crate) bound: Option<Target>,
}

enum Table {
    Ring(Ring),
    Slab(Slab),
}

impl Entries {
    #[inline]
    pub(crate) fn is_in_order(&self) -> bool {
        matches!(self.table, Table::Ring(_))
    }

    /// The ticket of the request that will be entered after `ahead` others.
    #[inline]
    pub(crate) fn ticket(&self, ahead: usize) -> u64 {
        let entry = match &self.table {
            Table::Ring(ring) => (ring.next() + ahead as u64) as u32,
            Table::Slab(slab) => slab.vacancy(ahead),
        };
        u64::from(self.ledger) << 32 | u64::from(entry)
    }

    /// Enters a request that the provider has accepted.
    #[inline]
    pub(crate) fn enter(&mut self, user_ctx: u64, slices: &[Slice<'_>], target: Option<&Target>) {
        let target = self.bound.as_ref().or(target);
        match &mut self.table {
            Table::Ring(ring) => {
                slices.iter().for_each(|slice| ring.hold(&slice.segment.0));
                target.inspect(|target| ring.hold(&target.0));
                ring.user_ctxs.push_back(user_ctx);
            }
            Table::Slab(slab) => {
                let held = slab.enter(user_ctx);
                for slice in slices {
                    if !held.iter().any(|held| is_same(held, &slice.segment.0)) {
                        held.push(slice.segment.0.clone());
                    }
                }
                held.extend(target.map(|target| target.0.clone() as Held));
            }
        }
    }

    /// Gives records their callers' `user_ctx` back, and lets go of what their requests held.
    #[inline]
    pub(crate) fn settle(&mut self, crs: &mut [Cr]) {
        for cr in crs {
            let user_ctx = match &mut self.table {
                Table::Ring(ring) => ring.settle(cr.user_ctx as u32),
                Table::Slab(slab) => slab.settle(cr.user_ctx as u32),
            };
            match user_ctx {
                Some(user_ctx) => cr.user_ctx = user_ctx,
                None => disown(cr),
            }
        }
        if let Table::Ring(ring) = &mut self.table {
            ring.release_settled();
        }
    }

    /// Lets go of the memory of a JFR that was emptied (ST-5). Its entries stay, since their records
    /// may still wait in a JFC.
    pub(crate) fn release_receives(&mut self) {
        if let Table::Slab(slab) = &mut self.table {
            slab.slots.iter_mut().for_each(|slot| slot.held.clear());
        }
    }
}

/// Marks a record that answers no outstanding request, which only a faulty provider makes.
#[cold]
pub(crate) fn disown(cr: &mut Cr) {
    tracing::warn!(?cr, "the provider completed a request that is not posted");
    cr.user_ctx = u64::MAX;
}

#[inline]
fn is_same<T>(held: &Held, object: &Arc<T>) -> bool {
    std::ptr::addr_eq(Arc::as_ptr(held), Arc::as_ptr(object))
}

/// Requests that complete in order, numbered from 0.
struct Ring {
    oldest: u64,
    user_ctxs: VecDeque<u64>,
    /// Each with the number of the last request that needs it. A busy queue uses the same few
    /// objects again and again, and renewing a hold is far cheaper than counting references.
    holds: VecDeque<(u64, Held)>,
}

impl Ring {
    /// How many of the newest holds may be renewed, and so how far holds can be out of order.
    const RENEWABLE: usize = 4;

    fn new(depth: usize) -> Self {
        Self {
            oldest: 0,
            user_ctxs: VecDeque::with_capacity(depth),
            holds: VecDeque::with_capacity(Self::RENEWABLE),
        }
    }

    #[inline]
    fn next(&self) -> u64 {
        self.oldest + self.user_ctxs.len() as u64
    }

    /// Holds `object` for the request that is being entered.
    #[inline]
    fn hold<T: Send + Sync + 'static>(&mut self, object: &Arc<T>) {
        let request = self.next();
        let mut newest = self.holds.iter_mut().rev().take(Self::RENEWABLE);
        match newest.find(|(_, held)| is_same(held, object)) {
            Some((last, _)) => *last = request,
            None => self.holds.push_back((request, object.clone())),
        }
    }

    #[inline]
    fn settle(&mut self, entry: u32) -> Option<u64> {
        let earlier = entry.wrapping_sub(self.oldest as u32) as usize;
        let user_ctx = *self.user_ctxs.get(earlier)?;
        self.user_ctxs.drain(..=earlier);
        self.oldest += earlier as u64 + 1;
        Some(user_ctx)
    }

    #[inline]
    fn release_settled(&mut self) {
        let mut index = 0;
        while index < self.holds.len().min(Self::RENEWABLE) {
            if self.holds[index].0 < self.oldest {
                self.holds.remove(index);
            } else {
                index += 1;
            }
        }
    }
}

/// Requests that complete in any order.
struct Slab {
    slots: Vec<Slot>,
    vacant: Vec<u32>,
}

#[derive(Default)]
struct Slot {
    user_ctx: Option<u64>,
    held: SmallVec<[Held; 1]>,
}

impl Slab {
    fn new(depth: usize) -> Self {
        Self {
            slots: Vec::with_capacity(depth),
            vacant: Vec::with_capacity(depth),
        }
    }

    /// The slot that `enter` will take after `ahead` other calls.
    #[inline]
    fn vacancy(&self, ahead: usize) -> u32 {
        match self.vacant.iter().nth_back(ahead) {
            Some(&index) => index,
            None => (self.slots.len() + ahead - self.vacant.len()) as u32,
        }
    }

    #[inline]
    fn enter(&mut self, user_ctx: u64) -> &mut SmallVec<[Held; 1]> {
        let index = self.vacancy(0) as usize;
        if self.vacant.pop().is_none() {
            self.slots.push(Slot::default());
        }
        let slot = &mut self.slots[index];
        slot.user_ctx = Some(user_ctx);
        &mut slot.held
    }

    #[inline]
    fn settle(&mut self, entry: u32) -> Option<u64> {
        let slot = self.slots.get_mut(entry as usize)?;
        let user_ctx = slot.user_ctx.take()?;
        slot.held.clear();
        self.vacant.push(entry);
        Some(user_ctx)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_ring_holds_exactly_what_unsettled_requests_need() {
        for seed in 0..50 {
            let mut rng = SmallRng::seed_from_u64(seed);
            let objects: Vec<_> = (0..rng.random_range(1..12)).map(Arc::new).collect();
            let mut needs = VecDeque::<[usize; 2]>::new();
            let mut ring = Ring::new(8);
            ring.oldest = u64::from(u32::MAX) - 100; // Tickets wrap during the run.
            for _ in 0..500 {
                if needs.is_empty() || rng.random_bool(0.8) {
                    let needed = [(); 2].map(|()| rng.random_range(0..objects.len()));
                    needed.iter().for_each(|&index| ring.hold(&objects[index]));
                    ring.user_ctxs.push_back(!ring.next());
                    needs.push_back(needed);
                } else {
                    let earlier = rng.random_range(0..needs.len());
                    let request = ring.oldest + earlier as u64;
                    assert_eq!(ring.settle(request as u32), Some(!request), "seed {seed}");
                    assert_eq!(ring.settle(request as u32), None, "seed {seed}");
                    ring.release_settled();
                    needs.drain(..=earlier);
                }
                for (index, object) in objects.iter().enumerate() {
                    let needed = needs.iter().flatten().any(|&other| other == index);
                    assert_eq!(Arc::strong_count(object) > 1, needed, "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn a_slab_fills_the_slots_that_it_promised() {
        let mut slab = Slab::new(2);
        for user_ctx in 0..3 {
            slab.enter(user_ctx);
        }
        assert_eq!([1, 0, 1].map(|n| slab.settle(n)), [Some(1), Some(0), None]);
        let promised = [0, 1, 2, 3].map(|ahead| slab.vacancy(ahead));
        for user_ctx in 10..14 {
            slab.enter(user_ctx);
        }
        assert_eq!(promised.map(|n| slab.settle(n)), [10, 11, 12, 13].map(Some));
    }
}
