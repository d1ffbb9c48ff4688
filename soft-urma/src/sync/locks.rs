//! Locks, a queue and threads for loom. Its own mutex is stronger than the one that ships: it never
//! shows a stale state to `try_lock`, which is what the hand-over's fences are for.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use loom::sync::atomic::{AtomicBool, AtomicU32};
use loom::thread::Thread;

/// With the orderings of parking_lot's. The inner locks are never contended.
#[derive(Default)]
pub(crate) struct Mutex<T> {
    locked: AtomicBool,
    sleepers: parking_lot::Mutex<Vec<Thread>>,
    value: parking_lot::Mutex<T>,
}

pub(crate) struct MutexGuard<'a, T> {
    // Fields drop in this order.
    value: parking_lot::MutexGuard<'a, T>,
    _unlock: Unlock<'a, T>,
}

struct Unlock<'a, T>(&'a Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            locked: AtomicBool::new(false),
            sleepers: parking_lot::Mutex::default(),
            value: value.into(),
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        while self.locked.swap(true, Acquire) {
            self.sleepers.lock().push(loom::thread::current());
            loom::thread::park();
        }
        self.guard()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        (!self.is_locked() && !self.locked.swap(true, Acquire)).then(|| self.guard())
    }

    pub(crate) fn try_lock_for(&self, _: Duration) -> Option<MutexGuard<'_, T>> {
        Some(self.lock())
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.locked.load(Relaxed)
    }

    fn guard(&self) -> MutexGuard<'_, T> {
        MutexGuard {
            value: self.value.try_lock().expect("two threads hold the lock"),
            _unlock: Unlock(self),
        }
    }
}

impl<T> Drop for Unlock<'_, T> {
    fn drop(&mut self) {
        // Once a model has failed, loom can schedule nothing.
        if !std::thread::panicking() {
            self.0.locked.swap(false, Release);
            (self.0.sleepers.lock().drain(..)).for_each(|sleeper| sleeper.unpark());
        }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// Readers take turns too. They share only an [`ArrayQueue`], which is trusted.
#[derive(Default)]
pub(crate) struct RwLock<T>(Mutex<T>);

impl<T> RwLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn read(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }

    pub(crate) fn write(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }
}

/// One of crossbeam's queues, with a point before each operation at which loom may switch threads.
pub(crate) struct Trusted<Q> {
    queue: Q,
    turn: AtomicU32,
}

pub(crate) type ArrayQueue<T> = Trusted<crossbeam_queue::ArrayQueue<T>>;
pub(crate) type SegQueue<T> = Trusted<crossbeam_queue::SegQueue<T>>;

impl<T> ArrayQueue<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            queue: crossbeam_queue::ArrayQueue::new(capacity),
            turn: AtomicU32::new(0),
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.queue.capacity()
    }
}

impl<T> SegQueue<T> {
    pub(crate) fn new() -> Self {
        Self {
            queue: crossbeam_queue::SegQueue::new(),
            turn: AtomicU32::new(0),
        }
    }
}

impl<Q> Deref for Trusted<Q> {
    type Target = Q;

    fn deref(&self) -> &Q {
        self.turn.fetch_add(1, AcqRel);
        &self.queue
    }
}

pub(crate) mod thread {
    pub(crate) use loom::thread::{JoinHandle, yield_now};

    pub(crate) struct Builder;

    impl Builder {
        /// In words. The engine needs more than loom's default.
        const STACK: usize = 1 << 16;

        #[allow(clippy::new_ret_no_self)] // It stands in for the standard library's.
        pub(crate) fn new() -> loom::thread::Builder {
            loom::thread::Builder::new().stack_size(Self::STACK)
        }
    }
}
