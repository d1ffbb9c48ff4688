//! The two ways to keep outstanding requests, each with the objects that it needs.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

/// A segment or an import that a request needs.
type Held = Arc<dyn Send + Sync>;

#[inline]
fn is_same<T>(held: &Held, object: &Arc<T>) -> bool {
    std::ptr::addr_eq(Arc::as_ptr(held), Arc::as_ptr(object))
}

/// Requests that complete in order, numbered from 0.
pub(super) struct Ring<T> {
    oldest: u64,
    entries: VecDeque<T>,
    /// A busy queue uses the same few objects again and again, and renewing a hold is far cheaper
    /// than counting references.
    renewable: SmallVec<[Hold; RENEWABLE]>,
    /// Those that had to make way, in the order of their requests.
    older: VecDeque<Hold>,
}

/// An object, and the number of the last request that needs it.
type Hold = (u64, Held);

const RENEWABLE: usize = 4;

impl<T> Ring<T> {
    pub(super) fn new(depth: usize) -> Self {
        Self {
            oldest: 0,
            entries: VecDeque::with_capacity(depth),
            renewable: SmallVec::new(),
            older: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn next(&self) -> u64 {
        self.oldest + self.entries.len() as u64
    }

    /// Holds `object` for the request that is entered next.
    #[inline]
    pub(super) fn hold<O: Send + Sync + 'static>(&mut self, object: &Arc<O>) {
        let request = self.next();
        match (self.renewable.iter_mut()).find(|(_, held)| is_same(held, object)) {
            Some((last, _)) => *last = request,
            None => self.add((request, object.clone())),
        }
    }

    fn add(&mut self, hold: Hold) {
        if self.renewable.len() < RENEWABLE {
            self.renewable.push(hold);
        } else if let Some(stalest) = self.renewable.iter_mut().min_by_key(|(last, _)| *last) {
            self.older.push_back(std::mem::replace(stalest, hold));
        }
    }

    #[inline]
    pub(super) fn enter(&mut self, entry: T) {
        self.entries.push_back(entry);
    }

    /// Takes a request out, and gives all earlier ones to `pass_over`.
    #[inline]
    pub(super) fn settle(&mut self, number: u32, pass_over: impl FnMut(T)) -> Option<T> {
        let earlier = number.wrapping_sub(self.oldest as u32) as usize;
        if earlier >= self.entries.len() {
            return None;
        }
        if earlier > 0 {
            self.entries.drain(..earlier).for_each(pass_over);
        }
        self.oldest += earlier as u64 + 1;
        self.entries.pop_front()
    }

    #[inline]
    pub(super) fn release_settled(&mut self) {
        self.renewable.retain(|(last, _)| *last >= self.oldest);
        while (self.older.front()).is_some_and(|(last, _)| *last < self.oldest) {
            self.older.pop_front();
        }
    }
}

/// Requests that complete in any order.
pub(super) struct Slab<T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
}

pub(super) struct Slot<T> {
    entry: Option<T>,
    held: SmallVec<[Held; 1]>,
}

impl<T> Slot<T> {
    #[inline]
    pub(super) fn hold<O: Send + Sync + 'static>(&mut self, object: &Arc<O>) {
        if !self.held.iter().any(|held| is_same(held, object)) {
            self.held.push(object.clone());
        }
    }
}

impl<T> Slab<T> {
    pub(super) fn new(depth: usize) -> Self {
        Self {
            slots: Vec::with_capacity(depth),
            vacant: Vec::with_capacity(depth),
        }
    }

    /// The slot that `enter` will take after `ahead` other calls.
    #[inline]
    pub(super) fn vacancy(&self, ahead: usize) -> u32 {
        match self.vacant.iter().nth_back(ahead) {
            Some(&index) => index,
            None => (self.slots.len() + ahead - self.vacant.len()) as u32,
        }
    }

    #[inline]
    pub(super) fn enter(&mut self, entry: T) -> &mut Slot<T> {
        let index = self.vacancy(0) as usize;
        if self.vacant.pop().is_none() {
            let held = SmallVec::new();
            self.slots.push(Slot { entry: None, held });
        }
        let slot = &mut self.slots[index];
        slot.entry = Some(entry);
        slot
    }

    #[inline]
    pub(super) fn settle(&mut self, index: u32) -> Option<T> {
        let slot = self.slots.get_mut(index as usize)?;
        let entry = slot.entry.take()?;
        slot.held.clear();
        self.vacant.push(index);
        Some(entry)
    }

    /// Lets go of all that is held, and shows `visit` the entries, which stay.
    pub(super) fn release_all(&mut self, mut visit: impl FnMut(&mut T)) {
        for slot in &mut self.slots {
            slot.held.clear();
            slot.entry.as_mut().map(&mut visit);
        }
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
                    ring.enter(!ring.next());
                    needs.push_back(needed);
                } else {
                    let earlier = rng.random_range(0..needs.len());
                    let request = ring.oldest + earlier as u64;
                    assert_eq!(
                        ring.settle(request as u32, drop),
                        Some(!request),
                        "seed {seed}"
                    );
                    assert_eq!(ring.settle(request as u32, drop), None, "seed {seed}");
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
