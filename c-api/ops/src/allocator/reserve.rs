//! Memory for when `malloc` has none. Rust would abort there, but a C program expects its open
//! contexts to go on serving. Until then, no page of it is touched.

use std::alloc::Layout;
use std::ptr::{NonNull, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use linked_list_allocator::Heap;

const SIZE: usize = 32 << 20;

static mut BYTES: [u8; SIZE] = [0; SIZE];
/// The standard library's lock never allocates.
static HEAP: Mutex<Option<Heap>> = Mutex::new(None);

fn heap() -> MutexGuard<'static, Option<Heap>> {
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub(super) fn holds(block: *mut u8) -> bool {
    block.addr().wrapping_sub((&raw const BYTES).addr()) < SIZE
}

/// Null once the reserve is used up too.
#[cold]
pub(super) fn take_zeroed(layout: Layout) -> *mut u8 {
    // SAFETY: the bytes are this one heap's alone, and a block from it has the layout's size.
    unsafe {
        let block = heap()
            .get_or_insert_with(|| Heap::new((&raw mut BYTES).cast(), SIZE))
            .allocate_first_fit(layout);
        let zeroed = block.inspect(|block| block.write_bytes(0, layout.size()));
        zeroed.map_or(null_mut(), NonNull::as_ptr)
    }
}

/// # Safety
/// The block came from [`take_zeroed`] with this layout, and is no longer used.
#[cold]
pub(super) unsafe fn give_back(block: *mut u8, layout: Layout) {
    if let (Some(heap), Some(block)) = (heap().as_mut(), NonNull::new(block)) {
        // SAFETY: by the contract.
        unsafe { heap.deallocate(block, layout) };
    }
}
