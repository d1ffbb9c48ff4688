//! A lock that a thread need not wait for: it can leave its work to the holder.
//!
//! A background thread that waits on a lock held across system calls doubles the latency of a
//! spinning caller, so it only ever tries.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use crate::sync::atomic::{AtomicBool, AtomicU32, fence};
use crate::sync::{Mutex, MutexGuard, monotonic_nanos, thread};

/// How long a thread yields before it blocks, which keeps pollers out and costs the holder a wake-up.
/// Under loom, each yield would multiply the schedules.
const YIELDING_NANOS: u64 = if cfg!(loom) { 0 } else { 100_000 };

pub(super) struct Handover<T> {
    mutex: Mutex<T>,
    asked: AtomicBool,
    /// Threads that have blocked. Those that only try give way to them, or a spinner would starve them.
    blocked: AtomicU32,
}

impl<T> Handover<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            mutex: Mutex::new(value),
            asked: AtomicBool::new(false),
            blocked: AtomicU32::new(0),
        }
    }

    /// However a guard was got, call [`take_over`](Self::take_over) after dropping it.
    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.mutex.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> MutexGuard<'_, T> {
        let until = monotonic_nanos() + YIELDING_NANOS;
        while monotonic_nanos() < until {
            thread::yield_now();
            if let Some(guard) = self.mutex.try_lock() {
                return guard;
            }
        }
        self.blocked.fetch_add(1, Relaxed);
        let guard = self.mutex.lock();
        self.blocked.fetch_sub(1, Relaxed);
        guard
    }

    pub(super) fn lock_within(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.mutex.try_lock_for(timeout)
    }

    pub(super) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        (self.blocked.load(Relaxed) == 0)
            .then(|| self.mutex.try_lock())
            .flatten()
    }

    pub(super) fn is_locked(&self) -> bool {
        self.mutex.is_locked()
    }

    /// Asks for work under the lock. Call [`take_over`](Self::take_over) next.
    pub(super) fn ask(&self) {
        self.asked.store(true, SeqCst);
    }

    pub(super) fn is_asked(&self) -> bool {
        // Either an asker sees the lock free, or its holder sees the request.
        fence(SeqCst);
        self.asked.load(Relaxed)
    }

    /// The lock, if work is asked for and no other thread will come to it.
    pub(super) fn take_over(&self) -> Option<MutexGuard<'_, T>> {
        let guard = self.is_asked().then(|| self.try_lock()).flatten()?;
        self.asked.swap(false, SeqCst);
        Some(guard)
    }
}
