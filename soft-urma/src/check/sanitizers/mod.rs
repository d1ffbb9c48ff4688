//! Tells ThreadSanitizer, AddressSanitizer and valgrind what the device does, if one is there.
//!
//! The library is not instrumented, and finds their functions at run time.

#![allow(unsafe_code)] // Calls those functions.

mod address;
mod thread;
mod valgrind;

use std::ffi::{CStr, c_void};
use std::ops::Range;

pub(super) use address::{is_freed, is_in_freed_block};
pub use thread::{Hidden, acquire, release};
pub use valgrind::is_under_valgrind;
pub(super) use valgrind::{Quiet, define};

/// Marks buffers as the device's, so that the program's own accesses are reported.
#[derive(Default)]
pub(super) struct Marker {
    fibers: thread::Fibers,
}

/// A buffer that is marked until [`Mark::lift`].
pub(super) struct Mark {
    range: Range<usize>,
    is_destination: bool,
}

impl Marker {
    pub(super) fn mark(&mut self, range: Range<usize>, is_destination: bool) -> Mark {
        self.fibers.access(&range, is_destination);
        if is_destination {
            address::poison(&range);
            valgrind::forbid(&range);
        }
        Mark {
            range,
            is_destination,
        }
    }
}

impl Mark {
    /// Gives the buffer back, to the calling thread.
    pub(super) fn lift(self) {
        acquire(self.range.start);
        if self.is_destination {
            address::unpoison(&self.range);
            valgrind::allow(&self.range);
        }
    }
}

/// The function of that name in the process.
///
/// # Safety
/// `F` must be its type.
unsafe fn find<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if function.is_null() {
            // The first call takes the message, and the second frees it.
            libc::dlerror();
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy::<*mut c_void, F>(&function))
    }
}
