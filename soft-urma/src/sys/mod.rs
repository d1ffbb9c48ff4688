//! The system calls that the standard library and mio lack, or that need a wrapper.
#![allow(unsafe_code)]

mod descriptor;
mod fork;
pub(crate) mod fork_safe;
mod process;
mod socket;

use std::io;

pub use descriptor::{Alarm, poll_readable};
pub(crate) use descriptor::{Doorbell, wait_readable};
pub(crate) use fork::{Lineage, UninheritedSocket};
pub(crate) use process::{
    at_exit, has_memory, monotonic_nanos, sharpen_timers, with_signals_blocked,
};
pub(crate) use socket::{
    enable_gro, knows_gso, overflows, path_mtu, receive_merged, send_gathered,
};

/// The result of a call that returns -1 and sets errno.
fn check<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
