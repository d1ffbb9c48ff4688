//! The calls that Rust has only in unsafe form.
#![allow(unsafe_code)]

/// Sets a variable. Only for the start of `main`, before there is a second thread.
pub(crate) fn set_variable(name: &str, value: &str) {
    // SAFETY: its one caller runs before any thread has been started.
    unsafe { std::env::set_var(name, value) }
}
