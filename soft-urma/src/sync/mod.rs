//! All through which a context's threads meet each other, the clock and the kernel.
//!
//! `.ci/check-loom` swaps it for look-alikes that loom schedules, and runs `udp::models` on them.

#[cfg(all(test, loom))]
pub(crate) mod kernel;
#[cfg(all(test, loom))]
mod locks;

#[cfg(not(all(test, loom)))]
pub(crate) use {
    crate::sys::{Alarm, Doorbell, monotonic_nanos, wait_readable},
    crossbeam_queue::ArrayQueue,
    mio::{Events, Poll, Registry, Waker},
    parking_lot::{Mutex, MutexGuard, RwLock},
    std::{sync::atomic, thread},
};
#[cfg(all(test, loom))]
pub(crate) use {
    kernel::{Alarm, Doorbell, Events, Poll, Registry, Waker, monotonic_nanos, wait_readable},
    locks::{ArrayQueue, Mutex, MutexGuard, RwLock, thread},
    loom::sync::atomic,
};
