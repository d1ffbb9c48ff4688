//! Touches memory that may be unmapped or protected, by having the kernel do it.
//!
//! These are bare system calls, which no sanitizer takes for the program's own accesses.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::LazyLock;

use libc::{c_long, iovec};

use crate::check::fork;
use crate::check::sanitizers::{Quiet, define};
use crate::memory::Region;

/// The most that the kernel is asked to copy at once. Its own limit is just under 2 GiB.
const LONGEST_COPY: usize = 1 << 30;

pub(super) static PAGE: LazyLock<usize> =
    // SAFETY: this takes no pointer.
    LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);

/// The whole pages that hold the range.
pub(super) fn around(range: &Range<usize>) -> Range<usize> {
    let last = range.end.saturating_sub(1) | (*PAGE - 1);
    range.start & !(*PAGE - 1)..last.saturating_add(1)
}

/// Whether every page of the range can be read, or also written.
pub(super) fn probe(range: &Range<usize>, writes: bool) -> bool {
    let quiet = Quiet::enter();
    // Both operations fail on a bad address. One compares the word, and the other adds 0 to it.
    let (operation, argument) = match writes {
        true => (libc::FUTEX_WAKE_OP, libc::FUTEX_OP_ADD << 28),
        false => (libc::FUTEX_CMP_REQUEUE, 0),
    };
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    around(range).step_by(*PAGE).all(|page| {
        let word = page.max(range.start & !3);
        // SAFETY: the kernel checks the address, and leaves the word as it was.
        let call = || unsafe {
            libc::syscall(libc::SYS_futex, word, operation, 0, 0_usize, word, argument)
        };
        let result = quiet.around_futex(word, call);
        result >= 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
    })
}

/// Fills `out` from `address`, unless some of that cannot be read.
pub(in crate::check) fn read(address: usize, out: &mut [u8]) -> bool {
    let (local, len) = (out.as_mut_ptr(), out.len());
    // SAFETY: `out` is writable, and the kernel checks the rest.
    if unsafe { copy(libc::SYS_process_vm_readv, local, address, len) } {
        return true;
    }
    // A sandbox may refuse the call, and so does the memory of a device.
    // SAFETY: the pages have just been probed.
    probe(&(address..address + len), false)
        && unsafe { directly(address, len, |bytes| bytes.load(out)) }
}

/// Stores `data` at `address`, unless some of that cannot be written.
///
/// # Safety
/// The bytes must lie in a segment that is registered.
pub(super) unsafe fn write(address: usize, data: &[u8]) -> bool {
    let (local, range) = (data.as_ptr().cast_mut(), address..address + data.len());
    // SAFETY: `data` is only read, and the caller vouches for the rest.
    if unsafe { copy(libc::SYS_process_vm_writev, local, address, data.len()) } {
        define(&range);
        return true;
    }
    // SAFETY: the pages have just been probed.
    probe(&range, true) && unsafe { directly(address, data.len(), |bytes| bytes.store(data)) }
}

/// # Safety
/// `local` must be valid for `len` bytes, and the call must be allowed to change what it does.
unsafe fn copy(call: c_long, local: *mut u8, address: usize, len: usize) -> bool {
    (0..len).step_by(LONGEST_COPY).all(|offset| {
        let iov_len = LONGEST_COPY.min(len - offset);
        let [local, remote] = [local.expose_provenance(), address].map(|start| iovec {
            iov_base: (start + offset) as *mut _,
            iov_len,
        });
        let pid = c_long::from(fork::pid());
        // SAFETY: the caller's promise.
        let copied =
            unsafe { libc::syscall(call, pid, &local, 1_usize, &remote, 1_usize, 0_usize) };
        copied == iov_len as c_long
    })
}

/// # Safety
/// The bytes must be accessible as `access` needs them.
unsafe fn directly(
    address: usize,
    len: usize,
    access: impl FnOnce(crate::memory::Slice<'_>),
) -> bool {
    let _quiet = Quiet::enter();
    // SAFETY: the caller's promise.
    let region = unsafe { Region::new(address as u64, len as u64) };
    let bytes = region
        .as_ref()
        .and_then(|region| region.slice(address as u64, len));
    bytes.map(access).is_some()
}
