//! Raw memory, descriptors and signals.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use urma_provider_api::{Error, Result, Status};

use crate::codec::travels_by_field;

/// A case that panics must not take others with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn page_size() -> usize {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Whether a read of `fd` would not block.
pub(crate) fn readable(fd: RawFd) -> bool {
    // A provider may have no descriptor, and `BorrowedFd` panics at -1.
    if fd < 0 {
        return false;
    }
    // SAFETY: a provider keeps a descriptor open for as long as the case holds its object.
    let fd = unsafe { BorrowedFd::borrow_raw(fd) };
    let mut entries = [PollFd::from_borrowed_fd(fd, PollFlags::IN)];
    let polled = rustix::event::poll(&mut entries, Some(&Timespec::default()));
    polled.is_ok() && entries[0].revents().contains(PollFlags::IN)
}

pub(crate) fn set_non_blocking(fd: RawFd) -> Result<()> {
    // SAFETY: neither call takes a pointer.
    let done = unsafe {
        libc::fcntl(
            fd,
            libc::F_SETFL,
            libc::fcntl(fd, libc::F_GETFL) | libc::O_NONBLOCK,
        )
    };
    succeeded(done == 0).map_err(|error| Error::new(Status::FAIL, format!("fcntl: {error}")))
}

/// Whether the other end of a socket has closed it, or ended.
pub(crate) fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}

pub(crate) fn kill_self() {
    // SAFETY: takes no pointer.
    unsafe { libc::raise(libc::SIGKILL) };
}

/// Ends the process without its exit hooks, which may wait for a provider that hangs.
pub(crate) fn exit_at_once() -> ! {
    // SAFETY: takes no pointer.
    unsafe { libc::_exit(1) }
}

/// Stops every thread of the process for this long, which must be under a second.
pub(crate) fn freeze(time: Duration) -> io::Result<()> {
    // SAFETY: zeros are valid for both structs, and each pointer is to a live local.
    unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGCONT;
        let mut timer = ptr::null_mut();
        succeeded(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) == 0)?;
        // It repeats, in case it first fires before the stop.
        let mut period: libc::itimerspec = std::mem::zeroed();
        period.it_value.tv_sec = time.as_secs() as libc::time_t;
        period.it_value.tv_nsec = time.subsec_nanos().into();
        period.it_interval = period.it_value;
        let started = succeeded(libc::timer_settime(timer, 0, &period, ptr::null_mut()) == 0);
        if started.is_ok() {
            libc::raise(libc::SIGSTOP);
        }
        libc::timer_delete(timer);
        started
    }
}

fn succeeded(success: bool) -> io::Result<()> {
    match success {
        true => Ok(()),
        false => Err(io::Error::last_os_error()),
    }
}

/// The size of a mapping. After its first `stride` bytes, `folds` stretches of that length are the
/// same pages, so that gigabytes of addresses take megabytes of memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Layout {
    pub(crate) len: usize,
    pub(crate) stride: usize,
    pub(crate) folds: usize,
}

travels_by_field!(Layout = Self::default() => len stride folds;);

impl Layout {
    pub(crate) fn plain(len: usize) -> Self {
        Self {
            len,
            ..Self::default()
        }
    }
}

/// Pages that a provider may use behind Rust's back, so no reference to them is ever made.
///
/// Copies in and out are for bytes that no request is using; a case first waits for the record.
pub(crate) struct Pages {
    base: usize,
    len: usize,
}

impl Pages {
    const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

    pub(crate) fn new(layout: Layout) -> io::Result<Self> {
        let pages = Self::with_protection(layout.len, Self::READ_WRITE)?;
        if layout.folds > 0 {
            pages.fold(layout.stride, layout.folds)?;
        }
        Ok(pages)
    }

    /// Pages that are only for their address: copying in or out may fault.
    pub(crate) fn with_protection(len: usize, protection: i32) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses unused addresses.
        let base = unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, -1, 0) };
        succeeded(base != libc::MAP_FAILED)?;
        Ok(Self {
            base: base as usize,
            len,
        })
    }

    fn fold(&self, stride: usize, count: usize) -> io::Result<()> {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"urma-conformance".as_ptr(), libc::MFD_CLOEXEC) };
        succeeded(fd >= 0)?;
        // SAFETY: nothing else owns the new descriptor.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_len(stride as u64)?;
        let flags = libc::MAP_SHARED | libc::MAP_FIXED | libc::MAP_POPULATE;
        for index in 1..=count {
            let at = self.pointer(index * stride, stride).cast();
            // SAFETY: replaces pages of this mapping only, to which no reference exists.
            let got =
                unsafe { libc::mmap(at, stride, Self::READ_WRITE, flags, file.as_raw_fd(), 0) };
            succeeded(got != libc::MAP_FAILED)?;
        }
        Ok(())
    }

    pub(crate) fn address(&self) -> u64 {
        self.base as u64
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        // SAFETY: `pointer` checks the range, and `bytes` is another allocation of that length.
        unsafe { ptr::copy_nonoverlapping(self.pointer(offset, len), bytes.as_mut_ptr(), len) };
        bytes
    }

    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) {
        let len = bytes.len();
        // SAFETY: `pointer` checks the range, and no slice of a mapping exists.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.pointer(offset, len), len) };
    }

    /// Reads a byte that the provider may be writing.
    pub(crate) fn watch(&self, offset: usize) -> u8 {
        // SAFETY: `pointer` checks the range, and a byte is always aligned.
        unsafe { AtomicU8::from_ptr(self.pointer(offset, 1)) }.load(Ordering::Acquire)
    }

    fn pointer(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "outside the mapping"
        );
        (self.base + offset) as *mut u8
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages are this mapping's. The bench leaks any that a provider may still use.
        unsafe { libc::munmap(self.base as *mut _, self.len) };
    }
}
