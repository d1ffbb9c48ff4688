//! A `liburma.so.0` that runs C and C++ programs on soft-urma, unmodified.
//!
//! This crate is internal to soft-urma: its C exports are stable, and it has no Rust interface.
//!
//! It exports every function of `urma_api.h`, `urma_types.h` and `urma_perf.h`. Those that liburma
//! passes to a provider come from `urma-c-ops`; this crate adds those that liburma answers itself.
//! The `urma` command carries the library:
//!
//! ```sh
//! urma run -- ./program     # runs a program on it
//! urma sdk sdk              # writes it out, with headers
//! ```
#![allow(unsafe_code)]

mod descriptor;
mod device;
mod foreign_abi;
mod log;
mod perf;
mod shorthand;

/// Every function, under its C name. One that is named here takes the place of the slot's.
mod functions {
    pub(crate) use urma_c_ops::calls::*;

    pub(crate) use crate::device::urma_query_device;
    pub(crate) use crate::perf::{
        urma_ack_jfc, urma_poll_jfc, urma_post_jetty_recv_wr, urma_post_jetty_send_wr,
        urma_post_jfr_wr, urma_post_jfs_wr, urma_rearm_jfc, urma_wait_jfc,
    };
    pub(crate) use crate::{descriptor::*, device::*, log::*, perf::*, shorthand::*};
}

use std::ffi::{c_char, c_int, c_void};

use urma_abi::*;
use urma_c_ops::boundary::{Argument, guard};

macro_rules! export {
    ($(fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) $(-> $result)? {
            // SAFETY: a C caller passes what liburma requires.
            $(let $argument = unsafe { $argument.lend() };)*
            guard(stringify!($name), || functions::$name($($argument),*))
        }
    )*};
}

with_functions!(export);
