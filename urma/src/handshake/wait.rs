//! One call's wait for a client.

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::error::{Error, ErrorKind, Result};
use crate::sys;

/// Since failed clients are skipped, its timeout names the last.
pub(crate) struct Wait {
    addr: SocketAddr,
    deadline: Instant,
    last_failure: Option<Error>,
}

impl Wait {
    pub(crate) fn new(addr: SocketAddr, timeout: Duration) -> Self {
        Self {
            addr,
            deadline: sys::deadline(timeout),
            last_failure: None,
        }
    }

    /// Sleeps until a descriptor is readable. Fails if the time is up already.
    pub(crate) fn sleep<const N: usize>(&self, fds: [BorrowedFd<'_>; N]) -> Result<()> {
        let left = sys::time_left(self.deadline);
        if !left.is_zero() {
            return sys::wait_readable(fds, left)
                .map(drop)
                .map_err(Error::waiting);
        }
        let mut message = format!("no client connected to {} in time", self.addr);
        if let Some(error) = &self.last_failure {
            message += &format!("; the last attempt failed: {error}");
        }
        Err(Error::new(ErrorKind::TimedOut, message))
    }

    pub(crate) fn skip(&mut self, error: Error) {
        error.log_skipped(self.addr);
        self.last_failure = Some(error);
    }
}
