//! Valgrind's client requests, which do nothing on a real processor.

use std::ops::Range;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const CHANGE_ERROR_DISABLEMENT: usize = 0x1801;
const MEMCHECK: usize = (b'M' as usize) << 24 | (b'C' as usize) << 16;
const MAKE_NO_ACCESS: usize = MEMCHECK;
const MAKE_DEFINED: usize = MEMCHECK + 2;
const FIND_NO_ACCESS: usize = MEMCHECK + 4;
const MAKE_DEFINED_IF_ADDRESSABLE: usize = MEMCHECK + 11;

/// Whether valgrind runs this process.
#[inline]
pub fn is_under_valgrind() -> bool {
    request(RUNNING_ON_VALGRIND, 0, 0) != 0
}

pub(super) fn forbid(range: &Range<usize>) {
    request(MAKE_NO_ACCESS, range.start, range.len());
}

pub(super) fn allow(range: &Range<usize>) {
    request(MAKE_DEFINED, range.start, range.len());
}

/// Says that the kernel has stored there, which valgrind does not see for itself.
pub(in crate::check) fn define(range: &Range<usize>) {
    request(MAKE_DEFINED_IF_ADDRESSABLE, range.start, range.len());
}

/// Keeps valgrind from reporting the device's own accesses to a forbidden buffer, while it lives.
pub(in crate::check) struct Quiet(());

impl Quiet {
    pub(in crate::check) fn enter() -> Self {
        request(CHANGE_ERROR_DISABLEMENT, 1, 0);
        Self(())
    }

    /// Makes a futex call, after which valgrind would take a forbidden word for allowed.
    pub(in crate::check) fn around_futex<T>(&self, word: usize, call: impl FnOnce() -> T) -> T {
        if !is_under_valgrind() {
            return call();
        }
        let forbidden = [0, 1, 2, 3].map(|byte| request(FIND_NO_ACCESS, word + byte, 1));
        let result = call();
        for address in forbidden.into_iter().filter(|&address| address != 0) {
            request(MAKE_NO_ACCESS, address, 1);
        }
        result
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        request(CHANGE_ERROR_DISABLEMENT, usize::MAX, 0);
    }
}

/// Valgrind knows a request by rotations that add up to nothing. Without it the answer is 0.
#[inline]
fn request(code: usize, first: usize, second: usize) -> usize {
    let mut answer = 0_usize;
    let arguments = [code, first, second, 0, 0, 0];
    // SAFETY: the instructions leave each register as it was, and valgrind only reads `arguments`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") answer,
            options(nostack),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") arguments.as_ptr(),
            inout("x3") answer,
            options(nostack),
        );
    }
    let _ = (arguments, &mut answer);
    answer
}
