//! Maps the kernel's URMA paths into the run's folder.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;

const ROOTS: [&[u8]; 2] = [b"/sys/class/ubcore", b"/dev/uburma"];

/// Room for a redirected path. liburma's own limit is 256 bytes.
pub(crate) struct Redirected([u8; 1024]);

impl Redirected {
    pub(crate) fn new() -> Self {
        Self([0; 1024])
    }

    /// The path to use in place of `path`; valid while both `self` and `path` are.
    ///
    /// A process's settings and faults are its own, so the drop-in or the plug-in describes its
    /// devices under a link named after the process. Without one, the run's `machine` serves.
    ///
    /// # Safety
    /// `path` must be null or a C string.
    pub(crate) unsafe fn resolve(&mut self, path: *const c_char) -> *const c_char {
        // SAFETY: the caller's promise.
        let Some(bytes) = (unsafe { ours(path) }) else {
            return path;
        };
        // SAFETY: the name is a C string.
        let run = unsafe { libc::getenv(c"SOFT_URMA_RUN_DIR".as_ptr()) };
        if run.is_null() {
            return path;
        }
        // SAFETY: the environment holds C strings.
        let run = unsafe { CStr::from_ptr(run) }.to_bytes();
        refresh();
        let process = std::process::id();
        let has_own = self.set(run, &process, b"").is_ok() && self.exists();
        match self.set(run, if has_own { &process } else { &"machine" }, bytes) {
            Ok(()) => self.0.as_ptr().cast(),
            Err(_) => path,
        }
    }

    fn set(
        &mut self,
        run: &[u8],
        link: &dyn std::fmt::Display,
        path: &[u8],
    ) -> std::io::Result<()> {
        let mut rest = &mut self.0[..];
        rest.write_all(run)?;
        write!(rest, "/{link}")?;
        rest.write_all(path)?;
        rest.write_all(&[0])
    }

    fn exists(&self) -> bool {
        // SAFETY: `set` left a C string here. The C library's functions would be our own.
        unsafe {
            libc::syscall(
                libc::SYS_faccessat,
                libc::AT_FDCWD,
                self.0.as_ptr(),
                libc::F_OK,
            ) == 0
        }
    }
}

/// The path, if it is under one of the kernel's folders for URMA.
///
/// # Safety
/// `path` must be null or a C string that outlives the result.
pub(crate) unsafe fn ours<'a>(path: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { CStr::from_ptr(path.as_ref()?) }.to_bytes();
    let is_under = |root| matches!(bytes.strip_prefix(root), Some([] | [b'/', ..]));
    ROOTS.into_iter().any(is_under).then_some(bytes)
}

/// Has the drop-in, if it is loaded, bring this process's link up to date.
fn refresh() {
    // SAFETY: the name is a C string, that is the function's signature, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"soft_urma_refresh_sysfs".as_ptr());
        if let Some(refresh) = std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(found) {
            refresh();
        }
        *libc::__errno_location() = errno;
    }
}
