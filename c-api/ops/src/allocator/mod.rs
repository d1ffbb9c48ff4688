//! The libraries' allocator: the system's, with a reserve behind it.
#![allow(unsafe_code)]

mod destructors;
mod reserve;
mod starts;

use std::alloc::{GlobalAlloc, Layout, System};

use self::starts::{forget, keep};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

// SAFETY: every block comes from the system or from the reserve, and goes back where it came from.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the system's.
        match unsafe { System.alloc(layout) } {
            block if block.is_null() => reserve::take_zeroed(layout),
            block => keep(block, layout),
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        match unsafe { System.alloc_zeroed(layout) } {
            block if block.is_null() => reserve::take_zeroed(layout),
            block => keep(block, layout),
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above, and the bytes that move fit both blocks.
        unsafe {
            if !reserve::holds(block) {
                let moved = System.realloc(forget(block, layout), layout, size);
                if !moved.is_null() {
                    return keep(moved, layout);
                }
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            match reserve::holds(block) {
                true => reserve::give_back(block, layout),
                false => System.dealloc(forget(block, layout), layout),
            }
        }
    }
}
