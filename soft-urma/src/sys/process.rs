//! Signals, time and the end of the process.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustix::time::{ClockId, clock_gettime};

/// Threads that `spawn` starts inherit the mask, and so never take the application's signals.
pub(crate) fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `blocked`, and `pthread_sigmask` fills `before`.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        // A fault with its signal blocked would bypass the application's crash handler.
        libc::sigdelset(blocked.as_mut_ptr(), libc::SIGSEGV);
        libc::sigdelset(blocked.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let result = spawn();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}

/// Makes this thread's timeouts end on time, instead of up to 50 µs late.
pub(crate) fn sharpen_timers() {
    // SAFETY: this option takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong) };
}

pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a function of this library, and libc runs it before unloading that.
    unsafe { libc::atexit(hook) };
}

/// Every call reads the clock, and the standard library's arithmetic costs as much as the reading.
#[inline]
pub(crate) fn monotonic_nanos() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells a process from the children that it forks later, without a system call.
#[derive(Clone, Copy)]
pub(crate) struct Lineage(u32);

impl Lineage {
    pub(crate) fn here() -> Self {
        extern "C" fn count() {
            FORKS.fetch_add(1, Relaxed);
        }
        static HOOK: Once = Once::new();
        // SAFETY: the hook only counts, and libc forgets it before unloading this library.
        HOOK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
        Self(FORKS.load(Relaxed))
    }

    /// Whether this process was forked from the one that made the value.
    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}
