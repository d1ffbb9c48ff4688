//! A lock that a forked child finds free.
//!
//! A child has only the thread that forked, so a lock that another thread held would stay held for
//! good. So `fork` first waits for a moment at which no other thread has, or waits for, any of these.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::RawMutex as Plain;
use parking_lot::lock_api::{self, GuardNoSend, RawMutex, RawMutexTimed};

use super::descriptor::wait_readable;

/// A fork waits, and newcomers give way to it for a while.
const WANTED: u32 = 1 << 30;
/// A fork is under way, and nobody comes in.
const FORKING: u32 = 1 << 31;
const NAP: Duration = Duration::from_micros(100);
/// No longer, since a thread that is inside may be waiting for the newcomer.
const NAPS_OF_A_NEWCOMER: u32 = 200;
/// A thread that is stuck inside, as in a log callback, must not keep the program from forking.
const PATIENCE: Duration = Duration::from_secs(5);

/// How many threads are inside, and the two flags.
static GATE: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// How many of the locks this thread has or waits for.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// A mutex for what outlives a context, or is shared by several.
pub type Mutex<T> = lock_api::Mutex<ForkSafe, T>;
pub(crate) type MutexGuard<'a, T> = lock_api::MutexGuard<'a, ForkSafe, T>;

/// The raw form of [`Mutex`].
pub struct ForkSafe(Plain);

fn enter() {
    watch_forks();
    enter_after(NAPS_OF_A_NEWCOMER);
}

/// Gives way to a fork that is under way, and for so many naps to one that is wanted.
fn enter_after(mut naps: u32) {
    if DEPTH.replace(DEPTH.get() + 1) > 0 {
        return;
    }
    loop {
        let closed = if naps > 0 { FORKING | WANTED } else { FORKING };
        let add = |gate| (gate & closed == 0).then_some(gate + 1);
        if GATE.fetch_update(Acquire, Relaxed, add).is_ok() {
            return;
        }
        naps = naps.saturating_sub(1);
        wait_readable(None, Some(NAP));
    }
}

fn leave() {
    if DEPTH.replace(DEPTH.get() - 1) == 1 {
        GATE.fetch_sub(1, Release);
    }
}

fn watch_forks() {
    static HOOKS: Once = Once::new();
    HOOKS.call_once(|| {
        // SAFETY: the child's hook is async-signal-safe, and libc forgets all three before unloading
        // this library.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    });
}

/// Returns with this thread inside, so that the program's own hooks may call the library.
extern "C" fn before_fork() {
    let start = Instant::now();
    loop {
        enter_after(0);
        GATE.fetch_or(WANTED, Relaxed);
        let is_alone = GATE.compare_exchange(WANTED | 1, FORKING | 1, Acquire, Relaxed);
        if is_alone.is_ok() || start.elapsed() >= PATIENCE {
            return;
        }
        // Another thread may be forking too.
        leave();
        wait_readable(None, Some(NAP));
    }
}

extern "C" fn in_parent() {
    GATE.fetch_and(!(FORKING | WANTED), Release);
    leave();
}

extern "C" fn in_child() {
    GATE.store(1, Relaxed);
    leave();
}

impl ForkSafe {
    fn attempt(&self, lock: impl FnOnce(&Plain) -> bool) -> bool {
        enter();
        let is_locked = lock(&self.0);
        if !is_locked {
            leave();
        }
        is_locked
    }
}

// SAFETY: parking_lot's lock does the excluding.
unsafe impl RawMutex for ForkSafe {
    const INIT: Self = Self(Plain::INIT);
    type GuardMarker = GuardNoSend;

    fn lock(&self) {
        enter();
        self.0.lock();
    }

    fn try_lock(&self) -> bool {
        self.attempt(Plain::try_lock)
    }

    unsafe fn unlock(&self) {
        // SAFETY: the caller holds the lock.
        unsafe { self.0.unlock() };
        leave();
    }
}

// SAFETY: as above.
unsafe impl RawMutexTimed for ForkSafe {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_for(&self, timeout: Duration) -> bool {
        self.attempt(|lock| lock.try_lock_for(timeout))
    }

    fn try_lock_until(&self, deadline: Instant) -> bool {
        self.attempt(|lock| lock.try_lock_until(deadline))
    }
}
