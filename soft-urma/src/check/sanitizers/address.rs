//! AddressSanitizer.

use std::ops::Range;
use std::sync::LazyLock;

use super::find;

struct Runtime {
    poison: extern "C" fn(usize, usize),
    unpoison: extern "C" fn(usize, usize),
    first_poisoned: extern "C" fn(usize, usize) -> usize,
}

// SAFETY: the types are those of `sanitizer/asan_interface.h`.
static RUNTIME: LazyLock<Option<Runtime>> = LazyLock::new(|| unsafe {
    Some(Runtime {
        poison: find(c"__asan_poison_memory_region")?,
        unpoison: find(c"__asan_unpoison_memory_region")?,
        first_poisoned: find(c"__asan_region_is_poisoned")?,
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
