//! Keeps valgrind from calling the library's hash tables "possibly lost".
//!
//! A table points into the middle of its block, and some outlive `urma_uninit` in the quarantine of
//! their context. So under valgrind the start of each such block is also kept here.

use std::alloc::Layout;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use soft_urma::check::sanitizers::is_under_valgrind;

/// That of a hash table. Blocks with less are left alone, so that true leaks still show.
const ALIGNMENT: usize = if cfg!(target_arch = "x86_64") { 16 } else { 8 };
const PLACES_TRIED: usize = 64;

static STARTS: [AtomicPtr<u8>; 1 << 16] = [const { AtomicPtr::new(null_mut()) }; 1 << 16];

#[inline]
fn is_kept(layout: Layout) -> bool {
    layout.align() >= ALIGNMENT && is_under_valgrind()
}

/// Replaces `old` with `new` in one of the places of `block`.
#[cold]
fn replace(block: *mut u8, old: *mut u8, new: *mut u8) {
    let first = block.addr() / ALIGNMENT;
    let mut places = (first..first + PLACES_TRIED).map(|index| &STARTS[index % STARTS.len()]);
    places.any(|place| place.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
}

#[inline]
pub(super) fn keep(block: *mut u8, layout: Layout) -> *mut u8 {
    if is_kept(layout) {
        replace(block, null_mut(), block);
    }
    block
}

#[inline]
pub(super) fn forget(block: *mut u8, layout: Layout) -> *mut u8 {
    if is_kept(layout) {
        replace(block, block, null_mut());
    }
    block
}
