//! Runs a call on a stack of our own when the caller's may be too small.
//!
//! liburma needs a few KiB, so programs call it from small threads and from coroutines. Here a call
//! runs a whole transport, and perhaps takes a backtrace.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;

/// What a call must find free on its thread's stack, to stay there.
const ROOM: usize = 256 << 10;
const SIZE: usize = 1 << 20;
/// Unmapped on each side. Valgrind takes a smaller jump for a large frame, and not for a switch.
const MARGIN: usize = 2 << 20;

thread_local! {
    /// The part of this thread's stack that has [`ROOM`] below it.
    static ROOMY: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
    /// Taken out while in use, since a log callback may call the library or yield a coroutine.
    static SPARE: Cell<Option<Stack>> = const { Cell::new(None) };
}

/// Calls `call`, which must not unwind.
pub(crate) fn with_room(mut call: &mut dyn FnMut()) {
    let (low, high) = ROOMY.get().unwrap_or_else(|| {
        let roomy = thread_stack().map_or((0, usize::MAX), |stack| (stack.start + ROOM, stack.end));
        ROOMY.set(Some(roomy));
        roomy
    });
    if (low..high).contains(&(&raw const call).addr()) {
        return call();
    }
    let Some(stack) = exchange(None).or_else(Stack::new) else {
        return call();
    };
    extern "C" fn enter(call: &mut &mut dyn FnMut()) {
        call();
    }
    // SAFETY: the stack is mapped, aligned and ours alone, and nothing unwinds out of `enter`.
    unsafe { call_on(&mut call, enter, stack.0.byte_add(MARGIN + SIZE)) };
    exchange(Some(stack));
}

/// Not inlined, since a coroutine may come back on another thread.
#[inline(never)]
fn exchange(stack: Option<Stack>) -> Option<Stack> {
    SPARE.try_with(|spare| spare.replace(stack)).ok().flatten()
}

#[cold]
fn thread_stack() -> Option<Range<usize>> {
    let mut attr = MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attr.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attr.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attr.as_mut_ptr());
    }
    Some(start.addr()..start.addr() + size)
}

/// The start of a mapping: a margin, the stack, and another margin.
struct Stack(*mut c_void);

impl Stack {
    const MAPPED: usize = SIZE + 2 * MARGIN;

    fn new() -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the mapping is new, and only its middle is opened.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                Self::MAPPED,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            let stack = (start != libc::MAP_FAILED).then(|| Self(start))?;
            let opened = libc::mprotect(
                start.byte_add(MARGIN),
                SIZE,
                libc::PROT_READ | libc::PROT_WRITE,
            );
            (opened == 0).then_some(stack)
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: it is ours, and no call is running on it.
        unsafe { libc::munmap(self.0, Self::MAPPED) };
    }
}

/// Calls `function(argument)` with the stack pointer at `top`. A backtrace passes through it.
#[unsafe(naked)]
unsafe extern "C" fn call_on(
    argument: &mut &mut dyn FnMut(),
    function: extern "C" fn(&mut &mut dyn FnMut()),
    top: *mut c_void,
) {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8",
        "mov x29, sp; .cfi_def_cfa_register 29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0; .cfi_restore 29; .cfi_restore 30",
        "ret",
        ".cfi_endproc",
    );
}
