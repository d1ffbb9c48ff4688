//! Storage for the structs that C holds pointers to.
//!
//! It is never returned to the allocator, and a pointer is checked by its address alone. So a null,
//! stale or made-up pointer is found out without being followed, and with no lock.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use soft_urma::ForkSafeMutex as Mutex;

const FIRST_CHUNK: usize = 64;
/// Each chunk is twice the last, so this many outlast any memory.
const CHUNKS: usize = 26;

/// A C struct, followed by what we know about it.
#[repr(C)]
pub(crate) struct Slot<C, S> {
    c: UnsafeCell<MaybeUninit<C>>,
    /// Room for the layouts that are larger than the current one.
    spare: UnsafeCell<[u64; 4]>,
    live: AtomicBool,
    state: UnsafeCell<Option<S>>,
}

// SAFETY: `c` and `spare` are reached only through raw pointers, under C's rules for sharing them.
// `state` is written only while the slot is free and no call is using it (see `Pool::new`).
unsafe impl<C, S: Sync> Sync for Slot<C, S> {}
// SAFETY: as above; a C struct belongs to no thread.
unsafe impl<C, S: Send> Send for Slot<C, S> {}

impl<C, S> Slot<C, S> {
    fn unused() -> Self {
        Self {
            c: UnsafeCell::new(MaybeUninit::zeroed()),
            spare: UnsafeCell::default(),
            live: AtomicBool::new(false),
            state: UnsafeCell::new(None),
        }
    }

    /// What C holds.
    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut C {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        self.live.load(Ordering::Acquire)
    }

    /// The state of the present object or, once that is released, of the last one.
    #[inline]
    pub(crate) fn state(&self) -> Option<&S> {
        // SAFETY: see `Sync`.
        unsafe { &*self.state.get() }.as_ref()
    }
}

type Chunk<C, S> = Box<[Slot<C, S>]>;

pub(crate) struct Pool<C: 'static, S: 'static> {
    chunks: [OnceLock<Chunk<C, S>>; CHUNKS],
    free: Mutex<Free<C, S>>,
    quarantine: usize,
}

struct Free<C: 'static, S: 'static> {
    chunks_made: usize,
    unused: &'static [Slot<C, S>],
    released: VecDeque<&'static Slot<C, S>>,
}

impl<C, S> Pool<C, S> {
    /// A released slot is reused only after `quarantine` later releases. Until then its pointer is
    /// known to be stale, and a call that raced with the release still finds its state intact.
    pub(crate) const fn new(quarantine: usize) -> Self {
        Self {
            chunks: [const { OnceLock::new() }; CHUNKS],
            free: Mutex::new(Free {
                chunks_made: 0,
                unused: &[],
                released: VecDeque::new(),
            }),
            quarantine,
        }
    }

    /// A live slot whose C struct is all zeros.
    pub(crate) fn insert(&'static self, state: S) -> &'static Slot<C, S> {
        let slot = self.take_free();
        // SAFETY: the slot is free, and out of quarantine.
        unsafe {
            slot.c.get().write(MaybeUninit::zeroed());
            slot.spare.get().write([0; 4]);
            *slot.state.get() = Some(state);
        }
        slot.live.store(true, Ordering::Release);
        slot
    }

    fn take_free(&'static self) -> &'static Slot<C, S> {
        let mut free = self.free.lock();
        if free.released.len() > self.quarantine
            && let Some(slot) = free.released.pop_front()
        {
            return slot;
        }
        if free.unused.is_empty() {
            let slots = (0..FIRST_CHUNK << free.chunks_made).map(|_| Slot::unused());
            free.unused = self.chunks[free.chunks_made].get_or_init(|| slots.collect());
            free.chunks_made += 1;
        }
        let unused = free.unused;
        free.unused = &unused[1..];
        &unused[0]
    }

    /// Makes the slot's pointer stale. Doing so twice is harmless.
    pub(crate) fn release(&self, slot: &'static Slot<C, S>) {
        if slot.live.swap(false, Ordering::AcqRel) {
            self.free.lock().released.push_back(slot);
        }
    }

    /// The slot at exactly this address, live or not.
    #[inline]
    pub(crate) fn find(&self, pointer: *const C) -> Option<&Slot<C, S>> {
        let size = size_of::<Slot<C, S>>();
        self.chunks
            .iter()
            .map_while(OnceLock::get)
            .find_map(|chunk| {
                let offset = pointer.addr().wrapping_sub(chunk.as_ptr().addr());
                chunk.get(offset / size).filter(|_| offset % size == 0)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_address_of_a_slot_is_found() {
        static POOL: Pool<u64, usize> = Pool::new(0);
        let slots: Vec<_> = (0..1000).map(|n| POOL.insert(n)).collect();
        for (n, slot) in slots.iter().enumerate() {
            assert_eq!(POOL.find(slot.as_ptr()).and_then(Slot::state), Some(&n));
            assert!(POOL.find(slot.as_ptr().wrapping_add(1)).is_none());
        }
        assert!(POOL.find(std::ptr::null()).is_none());
        assert!(POOL.find(&7).is_none());
    }

    #[test]
    fn a_released_slot_stays_stale_through_its_quarantine_and_is_then_reused() {
        static POOL: Pool<u64, ()> = Pool::new(3);
        let first = POOL.insert(());
        POOL.release(first);
        POOL.release(first);
        for _ in 0..3 {
            let other = POOL.insert(());
            assert!(!first.is_live());
            POOL.release(other);
        }
        assert_eq!(POOL.insert(()).as_ptr(), first.as_ptr());
        assert_ne!(POOL.insert(()).as_ptr(), first.as_ptr());
    }
}
