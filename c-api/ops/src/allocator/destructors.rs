//! Runs the destructors of the library's thread-locals, in place of glibc.
//!
//! glibc takes the memory for its list from `calloc`, and aborts without it. Any thread may need its
//! first entry at any time, as when it first waits for a lock. This list has the reserve behind it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

type Destructor = unsafe extern "C" fn(*mut c_void);

struct Entry {
    destructor: Destructor,
    value: *mut c_void,
    earlier: *mut Entry,
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

// Hidden, so that only this library's copy of the standard library calls it.
core::arch::global_asm!(
    ".globl __cxa_thread_atexit_impl",
    ".hidden __cxa_thread_atexit_impl",
    ".type __cxa_thread_atexit_impl, %function",
    "__cxa_thread_atexit_impl:",
    jump!(),
    sym register,
);

unsafe extern "C" {
    fn __cxa_thread_atexit_impl();
}

/// The standard library's own reference is weak, which would not make the linker take ours.
#[used]
static LINKED: unsafe extern "C" fn() = __cxa_thread_atexit_impl;

/// Where libc has no key or room for it, the value is leaked.
extern "C" fn register(destructor: Destructor, value: *mut c_void) -> c_int {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: the library is never unloaded, so `run` outlives each thread.
        (unsafe { libc::pthread_key_create(&mut key, Some(run)) } == 0).then_some(key)
    };
    let Some(key) = *KEY.get_or_init(create) else {
        return -1;
    };
    // SAFETY: the key is ours, and is never deleted.
    unsafe {
        let entry = Box::new(Entry {
            destructor,
            value,
            earlier: libc::pthread_getspecific(key).cast(),
        });
        libc::pthread_setspecific(key, Box::into_raw(entry).cast())
    }
}

/// libc calls it again for entries that a destructor adds.
unsafe extern "C" fn run(last: *mut c_void) {
    let mut next = last.cast::<Entry>();
    while !next.is_null() {
        // SAFETY: `register` made the list, libc has let go of it, and its thread is ending.
        unsafe {
            let entry = Box::from_raw(next);
            (entry.destructor)(entry.value);
            next = entry.earlier;
        }
    }
}
