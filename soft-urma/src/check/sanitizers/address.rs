//! AddressSanitizer.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::LazyLock;

use super::find;

struct Runtime {
    poison: extern "C" fn(usize, usize),
    unpoison: extern "C" fn(usize, usize),
    first_poisoned: extern "C" fn(usize, usize) -> usize,
    free_stack: extern "C" fn(usize, &mut usize, usize, &mut c_int) -> usize,
}

// SAFETY: the types are those of `sanitizer/asan_interface.h`.
static RUNTIME: LazyLock<Option<Runtime>> = LazyLock::new(|| unsafe {
    Some(Runtime {
        poison: find(c"__asan_poison_memory_region")?,
        unpoison: find(c"__asan_unpoison_memory_region")?,
        first_poisoned: find(c"__asan_region_is_poisoned")?,
        free_stack: find(c"__asan_get_free_stack")?,
    })
});

pub(super) fn poison(range: &Range<usize>) {
    if let Some(runtime) = &*RUNTIME {
        (runtime.poison)(range.start, range.len());
    }
}

pub(super) fn unpoison(range: &Range<usize>) {
    if let Some(runtime) = &*RUNTIME {
        (runtime.unpoison)(range.start, range.len());
    }
}

/// Whether a source has been freed, which this allocator does without changing it.
pub(in crate::check) fn is_freed(range: &Range<usize>) -> bool {
    (RUNTIME.as_ref())
        .is_some_and(|runtime| (runtime.first_poisoned)(range.start, range.len()) != 0)
}

/// Whether the address lies in a block of the heap that has been freed, and not merely poisoned.
#[inline]
pub(in crate::check) fn is_in_freed_block(address: usize) -> bool {
    RUNTIME.as_ref().is_some_and(|runtime| {
        (runtime.first_poisoned)(address, 1) != 0
            && (runtime.free_stack)(address, &mut 0, 1, &mut 0) > 0
    })
}
