//! ThreadSanitizer. It sees the library's calls into libc but not its locks, so the library is
//! hidden from it, and says itself which of the program's calls come before which.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::LazyLock;

use super::find;

type Annotation = extern "C" fn(*const c_char, c_int);

struct Runtime {
    hide: [Annotation; 3],
    reveal: [Annotation; 3],
    acquire: extern "C" fn(usize),
    release: extern "C" fn(usize),
}

struct FiberRuntime {
    current: extern "C" fn() -> usize,
    create: extern "C" fn(c_uint) -> usize,
    destroy: extern "C" fn(usize),
    name: extern "C" fn(usize, *const c_char),
    switch: extern "C" fn(usize, c_uint),
    read: extern "C" fn(usize, usize),
    write: extern "C" fn(usize, usize),
}

// SAFETY: the types are those of `sanitizer/tsan_interface.h` and `dynamic_annotations.h`.
static RUNTIME: LazyLock<Option<Runtime>> = LazyLock::new(|| unsafe {
    Some(Runtime {
        acquire: find(c"__tsan_acquire")?,
        release: find(c"__tsan_release")?,
        hide: [
            find(c"AnnotateIgnoreReadsBegin")?,
            find(c"AnnotateIgnoreWritesBegin")?,
            find(c"AnnotateIgnoreSyncBegin")?,
        ],
        reveal: [
            find(c"AnnotateIgnoreSyncEnd")?,
            find(c"AnnotateIgnoreWritesEnd")?,
            find(c"AnnotateIgnoreReadsEnd")?,
        ],
    })
});

// SAFETY: as above.
static FIBERS: LazyLock<Option<FiberRuntime>> = LazyLock::new(|| unsafe {
    Some(FiberRuntime {
        current: find(c"__tsan_get_current_fiber")?,
        create: find(c"__tsan_create_fiber")?,
        destroy: find(c"__tsan_destroy_fiber")?,
        name: find(c"__tsan_set_fiber_name")?,
        switch: find(c"__tsan_switch_to_fiber")?,
        read: find(c"__tsan_read_range")?,
        write: find(c"__tsan_write_range")?,
    })
});

thread_local! {
    static IS_HIDDEN: Cell<bool> = const { Cell::new(false) };
}

impl Runtime {
    /// Says whether the thread was hidden before.
    #[cold]
    fn set_hidden(&self, hidden: bool) -> bool {
        let was_hidden = IS_HIDDEN.replace(hidden);
        if was_hidden != hidden {
            for annotate in if hidden { self.hide } else { self.reveal } {
                annotate(c"soft-urma".as_ptr(), 0);
            }
        }
        was_hidden
    }

    #[cold]
    fn openly(&self, work: impl FnOnce()) {
        let was_hidden = self.set_hidden(false);
        work();
        self.set_hidden(was_hidden);
    }
}

/// Hides this thread from ThreadSanitizer while it lives: both what it touches, and its sockets,
/// through which unrelated threads would seem to be ordered.
pub struct Hidden {
    hid: bool,
    _of_this_thread: PhantomData<*const ()>,
}

impl Hidden {
    /// May be nested.
    #[inline]
    pub fn enter() -> Self {
        Self {
            hid: (RUNTIME.as_ref()).is_some_and(|runtime| !runtime.set_hidden(true)),
            _of_this_thread: PhantomData,
        }
    }
}

impl Drop for Hidden {
    #[inline]
    fn drop(&mut self) {
        if self.hid
            && let Some(runtime) = &*RUNTIME
        {
            runtime.set_hidden(false);
        }
    }
}

/// What this thread has done comes before what follows a later [`acquire`] of the address.
#[inline]
pub fn release(address: usize) {
    if let Some(runtime) = &*RUNTIME {
        runtime.openly(|| (runtime.release)(address));
    }
}

/// See [`release`].
#[inline]
pub fn acquire(address: usize) {
    if let Some(runtime) = &*RUNTIME {
        runtime.openly(|| (runtime.acquire)(address));
    }
}

/// The device's threads. A record vouches for all that its fiber did before, so they take turns.
#[derive(Default)]
pub(super) struct Fibers {
    made: Vec<usize>,
    turns: usize,
}

impl Fibers {
    const COUNT: usize = 32;
    const NO_SYNC: c_uint = 1;

    /// Has the device touch the range, after what this thread has done and until an [`acquire`].
    pub(super) fn access(&mut self, range: &Range<usize>, writes: bool) {
        let (Some(runtime), Some(fibers)) = (&*RUNTIME, &*FIBERS) else {
            return;
        };
        runtime.openly(|| {
            if self.made.len() < Self::COUNT {
                let fiber = (fibers.create)(0);
                (fibers.name)(fiber, c"URMA device".as_ptr());
                let _hidden = Hidden::enter();
                self.made.push(fiber);
            }
            let caller = (fibers.current)();
            (fibers.switch)(self.made[self.turns % Self::COUNT], 0);
            let access = if writes { fibers.write } else { fibers.read };
            access(range.start, range.len());
            (runtime.release)(range.start);
            (fibers.switch)(caller, Self::NO_SYNC);
        });
        self.turns += 1;
    }
}

impl Drop for Fibers {
    fn drop(&mut self) {
        for &fiber in &self.made {
            FIBERS.iter().for_each(|fibers| (fibers.destroy)(fiber));
        }
    }
}
