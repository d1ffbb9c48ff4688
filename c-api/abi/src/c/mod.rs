//! liburma's declarations, under their C names. `declare.rs` explains the notation.
#![allow(
    unsafe_code,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals
)]

mod bonding;
mod codes;
mod command;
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
mod topology;
mod transport;
mod values;
mod work;

use std::ffi::{c_char, c_int, c_void};

pub(crate) use functions::PROTOTYPES as FUNCTIONS;
pub use {
    bonding::*, codes::*, command::*, context::*, device::*, functions::*, jetty::*, options::*,
    perf::*, provider::*, queue::*, segment::*, system::*, topology::*, transport::*, values::*,
    work::*,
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
    ("urma_cmd.h", command::ITEMS),
    ("urma_ubagg.h", bonding::ITEMS),
    ("uvs_types.h", topology::types::ITEMS),
    ("uvs_api.h", topology::ITEMS),
];

/// The functions of every header: liburma's application interface, and the rest.
pub(crate) fn function_groups() -> impl Iterator<Item = &'static FunctionGroup> {
    let others = [
        provider::PROTOTYPES,
        bonding::PROTOTYPES,
        topology::PROTOTYPES,
    ];
    FUNCTIONS.iter().chain(others.into_iter().flatten())
}
