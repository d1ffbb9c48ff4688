//! liburma's declarations, under their C names. `declare.rs` explains the notation.
#![allow(
    unsafe_code,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals
)]

mod codes;
mod context;
mod device;
mod functions;
mod jetty;
mod options;
mod perf;
mod provider;
mod queue;
mod segment;
mod system;
mod transport;
mod values;
mod work;

use std::ffi::{c_char, c_int, c_void};

pub(crate) use functions::FUNCTIONS;
pub use {
    codes::*, context::*, device::*, functions::*, jetty::*, options::*, perf::*, provider::*,
    queue::*, segment::*, system::*, transport::*, values::*, work::*,
};

use crate::{
    Abi, Bits, Layout, Removed,
    layout::{move_bits, sealed::Sealed},
    meta::*,
};

/// The declarations of each header, by topic.
pub(crate) const TOPICS: &[(&str, &[Item])] = &[
    ("urma_opcode.h", codes::ITEMS),
    ("urma_opcode.h", values::ITEMS),
    ("urma_types.h", context::ITEMS),
    ("urma_types.h", device::ITEMS),
    ("urma_types.h", queue::ITEMS),
    ("urma_types.h", options::ITEMS),
    ("urma_types.h", jetty::ITEMS),
    ("urma_types.h", segment::ITEMS),
    ("urma_types.h", work::ITEMS),
    ("urma_types.h", transport::ITEMS),
    ("urma_perf.h", perf::ITEMS),
    ("urma_provider.h", provider::ITEMS),
];
