//! Descriptors to wait on: eventfd and timerfd.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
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
#[derive(Debug)]
pub struct Alarm(OwnedFd);

impl Alarm {
    /// One that is not set.
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, flags)?))
    }

    /// Makes it unreadable until then.
    pub fn set(&self, after: Duration) {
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

/// Waits until a descriptor is readable or has failed, the time is up, or a signal comes. Gives
/// what each has to report.
pub fn poll_readable<const N: usize>(
    fds: [BorrowedFd<'_>; N],
    timeout: Option<Duration>,
) -> io::Result<[PollFlags; N]> {
    let mut fds = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    match poll(&mut fds, timeout.map(timespec).as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(fds.map(|fd| fd.revents())),
        Err(error) => Err(error.into()),
    }
}

/// Whether `fd` became readable before the timeout or a signal. With no `fd`, a precise sleep.
pub(crate) fn wait_readable(fd: Option<RawFd>, timeout: Option<Duration>) -> bool {
    let Some(fd) = fd else {
        _ = poll_readable([], timeout);
        return false;
    };
    // SAFETY: callers keep the descriptor open during the wait, and polling does nothing to it.
    let fd = unsafe { BorrowedFd::borrow_raw(fd) };
    poll_readable([fd], timeout).is_ok_and(|[events]| events.contains(PollFlags::IN))
}

fn timespec(duration: Duration) -> Timespec {
    Timespec {
        tv_sec: duration.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: duration.subsec_nanos().into(),
    }
}
