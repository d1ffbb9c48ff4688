//! All through which threads meet each other, the clock and the kernel.
//!
//! `.ci/check-loom` swaps what a context's own threads use for look-alikes that loom schedules, and
//! runs `runner::models` on them.

#[cfg(all(test, loom))]
pub(crate) mod kernel;
#[cfg(all(test, loom))]
mod locks;

/// For what stands round the contexts: the provider, its wrappers, and the whole process. Loom's types
/// cannot be statics, and its models have one bare context.
pub(crate) mod global {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

    pub use crate::sys::fork_safe::Mutex;
    pub(crate) use crate::sys::fork_safe::MutexGuard;
}

#[cfg(not(all(test, loom)))]
pub(crate) use {
    crate::sys::{Alarm, Doorbell, monotonic_nanos, wait_readable},
    crossbeam_queue::{ArrayQueue, SegQueue},
    mio::{Events, Poll, Registry, Waker},
    parking_lot::{Mutex, MutexGuard, RwLock},
    std::{sync::atomic, thread},
};
#[cfg(all(test, loom))]
pub(crate) use {
    kernel::{Alarm, Doorbell, Events, Poll, Registry, Waker, monotonic_nanos, wait_readable},
    locks::{ArrayQueue, Mutex, MutexGuard, RwLock, SegQueue, thread},
    loom::sync::atomic,
};
