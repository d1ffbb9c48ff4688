//! Blocking calls, which `pthread_cancel` can end as it ends liburma's.
//!
//! Cancelling a thread unwinds it, which the provider cannot allow. So a wait is a series of short
//! steps in the provider, and between them a sleep on its descriptor, with nothing held.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use urma_abi::convert::timeout_to_c;
use urma_provider_api::Status;

use crate::boundary::{Convention, Result, attempt};

/// Most waits end within one step, and so cost no more than the provider's own.
const STEP: Duration = Duration::from_millis(10);
/// A descriptor that is closed wakes no one, so a sleeper asks again this often.
const SLEEP: Duration = Duration::from_secs(1);

unsafe extern "C-unwind" {
    fn poll(fds: *mut libc::pollfd, count: libc::nfds_t, timeout: c_int) -> c_int;
    safe fn pthread_testcancel();
}

/// Waits in the provider for at most this long, and gives `None` if nothing came.
/// It is `Copy`, so that a cancelled thread leaves nothing to drop.
pub trait Step<T>: Fn(Duration) -> Result<Option<T>> + Copy {}

impl<T, F: Fn(Duration) -> Result<Option<T>> + Copy> Step<T> for F {}

/// A call that has been checked, and waits once it has left [`guard`](crate::boundary::guard).
pub struct Waiting<T, S> {
    pub(crate) name: &'static str,
    /// Becomes readable when there is something to take.
    pub(crate) fd: RawFd,
    pub(crate) timeout: Option<Duration>,
    pub(crate) step: S,
    /// The result when the time is up, or a signal has come.
    pub(crate) nothing: fn() -> Result<T>,
}

impl<T, S: Step<T>> Waiting<T, S> {
    /// Also calls `taken` when the wait has brought something.
    pub fn inspect(self, taken: impl Fn() + Copy) -> Waiting<T, impl Step<T>> {
        let Self {
            name,
            fd,
            timeout,
            step,
            nothing,
        } = self;
        let step = move |limit| Ok(step(limit)?.inspect(|_| taken()));
        Waiting {
            name,
            fd,
            timeout,
            step,
            nothing,
        }
    }

    fn run(self) -> Result<T, Status> {
        let start = Instant::now();
        let left = |most: Duration| {
            let left = self
                .timeout
                .map(|timeout| timeout.saturating_sub(start.elapsed()));
            left.map_or(most, |left| left.min(most))
        };
        loop {
            // A caller whose waits are all short never reaches the sleep.
            pthread_testcancel();
            let (limit, began) = (left(STEP), Instant::now());
            if let Some(found) = attempt(self.name, || (self.step)(limit))? {
                return Ok(found);
            }
            // Only a signal ends an empty step early.
            let interrupted = began.elapsed() < limit;
            let was_last_step = limit < STEP;
            if interrupted || was_last_step || !sleep(self.fd, left(SLEEP)) {
                return attempt(self.name, self.nothing);
            }
        }
    }
}

/// A cancellation point. False if a signal ended it.
fn sleep(fd: RawFd, time: Duration) -> bool {
    let mut wanted = libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: one entry is lent.
    unsafe { poll(&mut wanted, 1, timeout_to_c(Some(time))) >= 0 }
}

impl<C, T: Convention<C>, S: Step<T>> Convention<C> for Waiting<T, S> {
    fn success(self) -> C {
        self.run().map_or_else(T::failure, T::success)
    }

    fn failure(status: Status) -> C {
        T::failure(status)
    }
}
