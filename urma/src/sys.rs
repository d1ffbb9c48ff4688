//! The system calls on descriptors that std lacks.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::RawFd;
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

/// A failed system call, as a URMA error.
pub(crate) fn failure(action: &str, error: &io::Error) -> Error {
    let status = error.raw_os_error().map_or(Status::FAIL, Status::from_raw);
    Error::new(status, format!("could not {action}: {error}"))
}
