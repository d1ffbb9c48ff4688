//! The system calls on descriptors that std lacks.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use crate::{Error, Status};

/// Waits until a descriptor is ready for its events, the time is up, or a signal comes, and returns
/// which are ready. A negative descriptor is ignored.
pub(crate) fn poll<const N: usize>(
    interests: [(RawFd, libc::c_short); N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut fds = interests.map(|(fd, events)| libc::pollfd {
        fd,
        events,
        revents: 0,
    });
    let millis = timeout.map_or(-1, |timeout| {
        i32::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
    });
    // SAFETY: `fds` holds `N` entries, and `poll` touches no other memory.
    if unsafe { libc::poll(fds.as_mut_ptr(), N as libc::nfds_t, millis) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(fds.map(|fd| fd.revents != 0))
}

pub(crate) fn set_nonblocking(fd: RawFd) -> io::Result<()> {
    // SAFETY: F_GETFL and F_SETFL take no pointer.
    let result = unsafe {
        match libc::fcntl(fd, libc::F_GETFL) {
            -1 => -1,
            flags => libc::fcntl(fd, libc::F_SETFL, flags | libc::O_NONBLOCK),
        }
    };
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// A descriptor that becomes readable at a set time.
pub(crate) struct Timer(OwnedFd);

impl Timer {
    pub(crate) fn new() -> io::Result<Self> {
        let flags = libc::TFD_CLOEXEC | libc::TFD_NONBLOCK;
        // SAFETY: The call takes no pointer.
        match unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, flags) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: The descriptor is new, so nothing else owns it.
            fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// Makes it unreadable until `delay` has passed, or with `None` for ever.
    pub(crate) fn set(&self, delay: Option<Duration>) {
        let timespec = |time: Duration| libc::timespec {
            tv_sec: time.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: time.subsec_nanos() as _,
        };
        let soonest = Duration::from_nanos(1); // Zero would stop it.
        let setting = libc::itimerspec {
            it_interval: timespec(Duration::ZERO),
            it_value: timespec(delay.map_or(Duration::ZERO, |delay| delay.max(soonest))),
        };
        // SAFETY: `setting` outlives the call, and the old setting may be NULL. With an open timer
        // and times in range, the call cannot fail.
        unsafe { libc::timerfd_settime(self.as_raw_fd(), 0, &setting, std::ptr::null_mut()) };
    }
}

impl AsRawFd for Timer {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// A failed system call, as a URMA error.
pub(crate) fn failure(action: &str, error: &io::Error) -> Error {
    let status = error.raw_os_error().map_or(Status::FAIL, Status::from_raw);
    Error::new(status, format!("could not {action}: {error}"))
}
