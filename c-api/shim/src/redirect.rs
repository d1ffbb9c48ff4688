//! Maps the kernel's URMA paths into the run's folder.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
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
    /// A process's addresses and profile are its own, so the plug-in describes the device in a tree
    /// named after the process. Without one, the run's shared tree serves.
    ///
    /// # Safety
    /// `path` must be null or a C string.
    pub(crate) unsafe fn resolve(&mut self, path: *const c_char) -> *const c_char {
        if path.is_null() {
            return path;
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { CStr::from_ptr(path) }.to_bytes();
        let is_under = |root| matches!(bytes.strip_prefix(root), Some([] | [b'/', ..]));
        if !ROOTS.into_iter().any(is_under) {
            return path;
        }
        // SAFETY: the name is a C string.
        let run = unsafe { libc::getenv(c"SOFT_URMA_RUN_DIR".as_ptr()) };
        if run.is_null() {
            return path;
        }
        // SAFETY: the environment holds C strings.
        let run = unsafe { CStr::from_ptr(run) }.to_bytes();
        let own = self.set(run, Some(std::process::id()), bytes).is_ok() && self.exists();
        if own || self.set(run, None, bytes).is_ok() {
            self.0.as_ptr().cast()
        } else {
            path
        }
    }

    fn set(&mut self, run: &[u8], process: Option<u32>, path: &[u8]) -> std::io::Result<()> {
        let mut rest = &mut self.0[..];
        rest.write_all(run)?;
        if let Some(process) = process {
            write!(rest, "/{process}")?;
        }
        rest.write_all(path)?;
        rest.write_all(&[0])
    }

    fn exists(&self) -> bool {
        // SAFETY: `set` left a C string here. Plain `access` would be our own.
        unsafe { libc::faccessat(libc::AT_FDCWD, self.0.as_ptr().cast(), libc::F_OK, 0) == 0 }
    }
}
