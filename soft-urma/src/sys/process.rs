//! Signals, time, memory and the end of the process.

use std::mem::MaybeUninit;
use std::ptr;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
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
    // If a sandbox refuses, they are only late.
    let _ = rustix::thread::set_current_timer_slack(std::num::NonZero::new(1000));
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

/// Whether the process could still get this much memory. Rust aborts where an allocation fails, so
/// creating an object asks first, and leaves what is open the room to go on serving.
pub(crate) fn has_memory(bytes: usize) -> bool {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the new mapping is never touched, and is removed whole.
    unsafe {
        let mapped = mmap_anonymous(ptr::null_mut(), bytes, protection, MapFlags::PRIVATE);
        mapped.and_then(|start| munmap(start, bytes)).is_ok()
    }
}
