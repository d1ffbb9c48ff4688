//! A preloaded library that stands in for the kernel's part in finding URMA devices.
//!
//! This crate is internal to soft-urma, and works only with the `urma` command of its own release.
//!
//! liburma and some of its clients look in `/sys/class/ubcore` and `/dev/uburma`. This redirects
//! those two paths to the folder that `SOFT_URMA_RUN_DIR` names, and answers the one `ioctl` that
//! liburma makes for itself, and those of its bonding provider.
//! Every other call passes through. `urma run` sets it up:
//!
//! ```sh
//! urma run -- cat /sys/class/ubcore/soft0/max_jetty
//! ```
//!
//! It is loaded into every process of the run, so for any other path it allocates nothing and takes
//! no lock.
#![allow(unsafe_code)]

mod command;
mod query;
mod redirect;
mod ubagg;

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use command::Command;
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
        type Next = Option<unsafe extern "C-unwind" fn($($ty),*) -> $result>;
        match std::mem::transmute::<*mut c_void, Next>(next) {
            Some(next) => next($($argument),*),
            None => {
                *libc::__errno_location() = libc::ENOSYS;
                $failure
            }
        }
    }};
}

/// Defines C library functions that redirect their `$path` argument, in groups with one signature.
///
/// `pthread_cancel` unwinds through some of them.
macro_rules! redirecting {
    ($path:ident; $($($name:ident)|+: $parameters:tt -> $result:ty, $failure:expr;)*) => {
        $($(redirecting!(@one $path, $name $parameters -> $result, $failure);)+)*
    };
    (@one $path:ident, $name:ident($($argument:ident: $ty:ty),*) -> $result:ty, $failure:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $ty),*) -> $result {
            let mut redirected = Redirected::new();
            // SAFETY: the caller keeps the C library's contract, and the new path outlives the call.
            unsafe {
                let $path = redirected.resolve($path);
                call_next!($name($($argument: $ty),*) -> $result, $failure)
            }
        }
    };
}

type Text = *const c_char;
type Pointer = *mut c_void;

// Programs built before glibc 2.33 call `__xstat` and its kin, and fortified ones `__open_2` and
// `__realpath_chk`. The mode of `open` is variadic, and travels as `ioctl`'s argument does.
redirecting! {
    path;
    open | open64: (path: Text, flags: c_int, mode: c_uint) -> c_int, -1;
    openat | openat64: (dir: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int, -1;
    __open_2 | __open64_2 | access | eaccess | euidaccess: (path: Text, flags: c_int) -> c_int, -1;
    __openat_2 | __openat64_2: (dir: c_int, path: Text, flags: c_int) -> c_int, -1;
    fopen | fopen64: (path: Text, mode: Text) -> Pointer, null_mut();
    freopen | freopen64: (path: Text, mode: Text, stream: Pointer) -> Pointer, null_mut();
    opendir | canonicalize_file_name: (path: Text) -> Pointer, null_mut();
    scandir | scandir64: (path: Text, list: Pointer, filter: Pointer, order: Pointer) -> c_int, -1;
    scandirat | scandirat64: (dir: c_int, path: Text, list: Pointer, filter: Pointer, order: Pointer) -> c_int, -1;
    chdir: (path: Text) -> c_int, -1;
    faccessat: (dir: c_int, path: Text, mode: c_int, flags: c_int) -> c_int, -1;
    stat | stat64 | lstat | lstat64: (path: Text, status: Pointer) -> c_int, -1;
    fstatat | fstatat64: (dir: c_int, path: Text, status: Pointer, flags: c_int) -> c_int, -1;
    statx: (dir: c_int, path: Text, flags: c_int, mask: c_uint, status: Pointer) -> c_int, -1;
    __xstat | __xstat64 | __lxstat | __lxstat64: (version: c_int, path: Text, status: Pointer) -> c_int, -1;
    __fxstatat | __fxstatat64: (version: c_int, dir: c_int, path: Text, status: Pointer, flags: c_int) -> c_int, -1;
    readlink | listxattr | llistxattr: (path: Text, out: Pointer, len: usize) -> isize, -1;
    getxattr | lgetxattr: (path: Text, name: Text, out: Pointer, len: usize) -> isize, -1;
    __realpath_chk: (path: Text, out: *mut c_char, len: usize) -> *mut c_char, null_mut();
}

/// `glob_t`, whose last members are what `glob` calls under GLOB_ALTDIRFUNC.
#[repr(C)]
struct Glob {
    results: [usize; 4],
    closedir_readdir_opendir_lstat_stat: [*const (); 5],
}

/// The C library's `glob` calls its own functions directly, unless it is handed others.
macro_rules! globbing {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(pattern: Text, flags: c_int, on_error: Pointer, out: *mut Glob) -> c_int {
            const ALTDIRFUNC: c_int = 1 << 9;
            let mut flags = flags;
            // SAFETY: the caller keeps the C library's contract, and has no use for these members.
            unsafe {
                if redirect::ours(pattern).is_some() && flags & ALTDIRFUNC == 0 && !out.is_null() {
                    flags |= ALTDIRFUNC;
                    (*out).closedir_readdir_opendir_lstat_stat =
                        [libc::closedir as _, libc::readdir as _, opendir as _, lstat as _, stat as _];
                }
                call_next!($name(pattern: Text, flags: c_int, on_error: Pointer, out: *mut Glob) -> c_int, libc::GLOB_ABORTED)
            }
        }
    )*};
}

globbing!(glob glob64);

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
        let errno = *libc::__errno_location();
        let result =
            call_next!(ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int, -1);
        // Our device node is a plain file, which knows no request. A real device is left alone.
        let unknown = result == -1 && *libc::__errno_location() == libc::ENOTTY;
        let Some(command) = unknown.then(|| Command::of(request, argument)).flatten() else {
            return result;
        };
        let answered = match command.number {
            query::QUERY_DEV_ATTR => query::answer(fd, &command)
                .then_some(())
                .ok_or(libc::EINVAL),
            _ => ubagg::answer(fd, &command),
        };
        // liburma passes an old `errno` off as the cause of its next failure.
        *libc::__errno_location() = answered.err().unwrap_or(errno);
        answered.map_or(-1, |()| 0)
    }
}
