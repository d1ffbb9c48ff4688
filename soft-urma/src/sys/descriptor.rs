//! Descriptors to wait on: eventfd and timerfd.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

/// Readable from a ring until it is cleared. Blocking, unless the application changes that.
pub(crate) struct Doorbell {
    fd: OwnedFd,
    rung: AtomicBool,
}

impl Doorbell {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            fd: eventfd(0, EventfdFlags::CLOEXEC)?,
            rung: AtomicBool::new(false),
        })
    }

    /// Each ring is a new edge for epoll.
    pub(crate) fn ring(&self) {
        self.rung.store(true, Relaxed);
        _ = rustix::io::write(&self.fd, &1u64.to_ne_bytes());
    }

    pub(crate) fn clear(&self) {
        // The application may have read it, and then a read would block.
        if self.rung.swap(false, Relaxed)
            && wait_readable(Some(self.as_raw_fd()), Some(Duration::ZERO))
        {
            _ = rustix::io::read(&self.fd, &mut [0; 8]);
        }
    }

    pub(crate) fn is_rung(&self) -> bool {
        self.rung.load(Relaxed)
    }

    pub(crate) fn is_non_blocking(&self) -> bool {
        fcntl_getfl(&self.fd).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK))
    }
}

impl AsRawFd for Doorbell {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

/// A timer that any thread can set. Each expiry is a new edge for epoll.
pub(crate) struct Alarm(OwnedFd);

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, flags)?))
    }

    pub(crate) fn set(&self, after: Duration) {
        let setting = Itimerspec {
            it_interval: Timespec::default(),
            // Zero would turn it off.
            it_value: timespec(after.max(Duration::from_nanos(1))),
        };
        _ = timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting);
    }
}

impl AsRawFd for Alarm {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Whether `fd` became readable before the timeout or a signal. With no `fd`, a precise sleep.
pub(crate) fn wait_readable(fd: Option<RawFd>, timeout: Option<Duration>) -> bool {
    // SAFETY: callers keep the descriptor open during the wait, and polling does nothing to it.
    let fd = fd.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
    let mut entry = fd.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    _ = poll(entry.as_mut_slice(), timeout.map(timespec).as_ref());
    entry.is_some_and(|entry| entry.revents().contains(PollFlags::IN))
}

fn timespec(duration: Duration) -> Timespec {
    Timespec {
        tv_sec: duration.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: duration.subsec_nanos().into(),
    }
}
