//! The calls that Rust has only in unsafe form.
#![allow(unsafe_code)]

use std::io;

/// Sets a variable. Only for the start of a command, before there is a second thread.
pub(crate) fn set_variable(name: &str, value: &str) {
    // SAFETY: its callers run before any thread has been started.
    unsafe { std::env::set_var(name, value) }
}

/// Fails without running the exit hooks, which may wait for a provider that hangs.
pub(crate) fn fail_at_once() -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(1) }
}

/// Has the kernel kill this process when the thread that started it ends, even by SIGKILL.
pub(crate) fn end_with_parent(parent: u32) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) } != 0 {
        return Err(io::Error::last_os_error());
    }
    match std::os::unix::process::parent_id() == parent {
        true => Ok(()),
        false => Err(io::ErrorKind::BrokenPipe.into()),
    }
}
