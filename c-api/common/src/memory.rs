//! Huge pages, and bounded fills and copies.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

/// `page` is 0 for 2 MiB, 1 for 1 GiB, and otherwise the system's default.
#[unsafe(no_mangle)]
extern "C" fn ub_hugemalloc(len: usize, page: c_int, hint: *mut c_void) -> *mut c_void {
    let size = match page {
        0 => libc::MAP_HUGE_2MB,
        1 => libc::MAP_HUGE_1GB,
        _ => 0,
    };
    let flags = libc::MAP_ANONYMOUS | libc::MAP_PRIVATE | libc::MAP_HUGETLB | size;
    // SAFETY: without MAP_FIXED, this replaces nothing.
    match unsafe { libc::mmap(hint, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } {
        libc::MAP_FAILED => null_mut(),
        memory => memory,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ub_hugefree(memory: *mut c_void, len: usize) -> c_int {
    if memory.is_null() {
        return -libc::EINVAL;
    }
    // SAFETY: the caller gives up the mapping.
    unsafe { libc::munmap(memory, len) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset_s_large_buf(
    to: *mut u8,
    room: usize,
    byte: c_int,
    len: usize,
) -> c_int {
    // SAFETY: the caller lends `room` bytes.
    unsafe { to.write_bytes(byte as u8, len.min(room)) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy_s_large_buf(
    to: *mut u8,
    room: usize,
    from: *const u8,
    len: usize,
) -> c_int {
    // SAFETY: the caller lends `room` bytes of the one, and `len` of the other.
    unsafe { to.copy_from(from, len.min(room)) };
    0
}
