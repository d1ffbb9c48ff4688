//! Descriptors to wait on: eventfd and timerfd.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::check;

/// Readable from a ring until it is cleared. Blocking, unless the application changes that.
pub(crate) struct Doorbell {
    file: File,
    rung: AtomicBool,
}

impl Doorbell {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and nothing else owns the new descriptor.
        let file = unsafe { File::from_raw_fd(check(libc::eventfd(0, libc::EFD_CLOEXEC))?) };
        Ok(Self {
            file,
            rung: AtomicBool::new(false),
        })
    }

    /// Each ring is a new edge for epoll.
    pub(crate) fn ring(&self) {
        self.rung.store(true, Relaxed);
        _ = (&self.file).write(&1u64.to_ne_bytes());
    }

    pub(crate) fn clear(&self) {
        // The application may have read it, and then a read would block.
        if self.rung.swap(false, Relaxed)
            && wait_readable(Some(self.as_raw_fd()), Some(Duration::ZERO))
        {
            _ = (&self.file).read(&mut [0; 8]);
        }
    }

    pub(crate) fn is_rung(&self) -> bool {
        self.rung.load(Relaxed)
    }

    pub(crate) fn is_non_blocking(&self) -> bool {
        // SAFETY: F_GETFL takes no pointer.
        check(unsafe { libc::fcntl(self.as_raw_fd(), libc::F_GETFL) })
            .is_ok_and(|flags| flags & libc::O_NONBLOCK != 0)
    }
}

impl AsRawFd for Doorbell {
    fn as_raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

/// A timer that any thread can set. Each expiry is a new edge for epoll.
pub(crate) struct Alarm(OwnedFd);

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        let flags = libc::TFD_CLOEXEC | libc::TFD_NONBLOCK;
        // SAFETY: the call takes no pointer, and nothing else owns the new descriptor.
        Ok(Self(unsafe {
            OwnedFd::from_raw_fd(check(libc::timerfd_create(libc::CLOCK_MONOTONIC, flags))?)
        }))
    }

    pub(crate) fn set(&self, after: Duration) {
        // Zero would turn it off.
        let it_value = timespec(after.max(Duration::from_nanos(1)));
        let setting = libc::itimerspec {
            it_interval: timespec(Duration::ZERO),
            it_value,
        };
        // SAFETY: the setting outlives the call, and the old one is not asked for.
        unsafe { libc::timerfd_settime(self.as_raw_fd(), 0, &setting, ptr::null_mut()) };
    }
}

impl AsRawFd for Alarm {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Whether `fd` became readable before the timeout or a signal. With no `fd`, a precise sleep.
pub(crate) fn wait_readable(fd: Option<RawFd>, timeout: Option<Duration>) -> bool {
    let mut entry = libc::pollfd {
        fd: fd.unwrap_or(-1),
        events: libc::POLLIN,
        revents: 0,
    };
    let timeout = timeout.map(timespec);
    // SAFETY: the one entry and the timeout outlive the call.
    unsafe {
        libc::ppoll(
            &mut entry,
            1,
            timeout.as_ref().map_or(ptr::null(), ptr::from_ref),
            ptr::null(),
        )
    };
    entry.revents & libc::POLLIN != 0
}

fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: duration.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: duration.subsec_nanos().into(),
    }
}
