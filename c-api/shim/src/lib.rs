//! A preloaded library that stands in for the kernel's part in finding URMA devices.
//!
//! This crate is internal to soft-urma, and works only with the `urma` command of its own release.
//!
//! liburma and some of its clients look in `/sys/class/ubcore` and `/dev/uburma`. This redirects
//! those two paths to the folder that `SOFT_URMA_RUN_DIR` names, and answers the one `ioctl` that
//! liburma makes for itself. Every other call passes through. `urma run` sets it up:
//!
//! ```sh
//! urma run -- ./program    # realpath("/sys/class/ubcore/soft0") now succeeds
//! ```
//!
//! It is loaded into every process of the run, so it allocates nothing and takes no lock.
#![allow(unsafe_code)]

mod query;
mod redirect;

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use redirect::Redirected;

/// Calls the definition that ours hides, or gives `$failure` with ENOSYS if there is none.
macro_rules! call_next {
    ($name:ident($($argument:ident: $ty:ty),*) -> $result:ty, $failure:expr) => {{
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        let mut next = NEXT.load(Ordering::Relaxed);
        if next.is_null() {
            next = libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
            NEXT.store(next, Ordering::Relaxed);
        }
        type Next = Option<unsafe extern "C" fn($($ty),*) -> $result>;
        match std::mem::transmute::<*mut c_void, Next>(next) {
            Some(next) => next($($argument),*),
            None => {
                *libc::__errno_location() = libc::ENOSYS;
                $failure
            }
        }
    }};
}

/// Defines C library functions that redirect their `$path` argument.
macro_rules! redirecting {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty, $path:ident, $failure:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> $result {
            let mut redirected = Redirected::new();
            // SAFETY: the caller keeps the C library's contract, and the new path outlives the call.
            unsafe {
                let $path = redirected.resolve($path);
                call_next!($name($($argument: $ty),*) -> $result, $failure)
            }
        }
    )*};
}

// Programs built before glibc 2.33 call `__xstat`, and fortified ones `__realpath_chk`.
redirecting! {
    opendir(path: *const c_char) -> *mut c_void, path, std::ptr::null_mut();
    stat(path: *const c_char, status: *mut c_void) -> c_int, path, -1;
    stat64(path: *const c_char, status: *mut c_void) -> c_int, path, -1;
    lstat(path: *const c_char, status: *mut c_void) -> c_int, path, -1;
    lstat64(path: *const c_char, status: *mut c_void) -> c_int, path, -1;
    statx(dir: c_int, path: *const c_char, flags: c_int, mask: c_uint, status: *mut c_void) -> c_int,
        path, -1;
    access(path: *const c_char, mode: c_int) -> c_int, path, -1;
    __xstat(version: c_int, path: *const c_char, status: *mut c_void) -> c_int, path, -1;
    __xstat64(version: c_int, path: *const c_char, status: *mut c_void) -> c_int, path, -1;
    __realpath_chk(path: *const c_char, out: *mut c_char, len: usize) -> *mut c_char,
        path, std::ptr::null_mut();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const c_char, out: *mut c_char) -> *mut c_char {
    let mut redirected = Redirected::new();
    // SAFETY: the caller keeps the C library's contract, and the new path outlives the call.
    unsafe {
        let path = redirected.resolve(path);
        // `dlsym` may find the oldest `realpath`, which cannot allocate its result.
        if out.is_null() {
            call_next!(canonicalize_file_name(path: *const c_char) -> *mut c_char, out)
        } else {
            call_next!(realpath(path: *const c_char, out: *mut c_char) -> *mut c_char, std::ptr::null_mut())
        }
    }
}

/// C declares `ioctl` variadic, but on x86_64 and aarch64 Linux one pointer travels the same way.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller keeps the contract of `request`.
    unsafe {
        let result =
            call_next!(ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int, -1);
        // Our device node is a plain file, which knows no request. A real device is left alone.
        let unknown = result == -1 && *libc::__errno_location() == libc::ENOTTY;
        if unknown && query::answer(fd, request, argument) {
            return 0;
        }
        result
    }
}
