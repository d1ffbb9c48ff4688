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
mod kernel;
mod log;
mod perf;
mod shorthand;
mod test_hooks;
mod topology;

/// Every function, under its C name. One that is named here takes the place of the slot's.
mod functions {
    pub(crate) use urma_c_ops::calls::*;

    pub(crate) use crate::device::urma_query_device;
    pub(crate) use crate::perf::{
        urma_ack_jfc, urma_poll_jfc, urma_post_jetty_recv_wr, urma_post_jetty_send_wr,
        urma_post_jfr_wr, urma_post_jfs_wr, urma_rearm_jfc, urma_wait_jfc,
    };
    pub(crate) use crate::{
        descriptor::*, device::*, kernel::*, log::*, perf::*, shorthand::*, test_hooks::*,
        topology::*,
    };
}

use std::ffi::{c_char, c_int, c_void};

use urma_abi::*;
use urma_c_ops::boundary::{Argument, guard};
// UMDK's liburma loads liburma_common, so libraries such as UMQ's call that without linking it.
// Ours has its exports instead, and so still loads as a single file.
use urma_common as _;

/// `pthread_cancel` unwinds out of those that block.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $ty),*) $(-> $result)? {
            // SAFETY: a C caller passes what liburma requires.
            $(let $argument = unsafe { $argument.lend() };)*
            guard(stringify!($name), || functions::$name($($argument),*))
        }
    )*};
}

with_functions!(export);

// What UMDK's own components import from liburma, although its application headers lack it.
export! {
    fn urma_log_drop(level: urma_vlog_level_t) -> bool;
    fn urma_log_rl_check(limit: *mut log::RateLimit) -> bool;
    fn urma_get_level_print(level: urma_vlog_level_t) -> *const c_char;
    fn urma_log_get_level_from_string(name: *const c_char) -> urma_vlog_level_t;
    fn urma_open_cdev(path: *mut c_char) -> c_int;
    fn urma_cmd_get_eid_list(fd: c_int, capacity: u32, out: *mut urma_eid_info_t, count: *mut u32) -> c_int;
    fn urma_get_jfce_cnt_info(out: *mut c_void, count: *mut u32) -> urma_status_t;
}

// For our own libtpsa, liburma_ubagg and shim, which come from the same release.
export! {
    fn soft_urma_refresh_sysfs();
    fn soft_urma_write_affinity(
        jfs: *mut urma_jfs_t, target: *mut urma_target_jetty_t, dst_seg: *mut urma_target_seg_t,
        src_seg: *mut urma_target_seg_t, dst: u64, src: u64, len: u32, flag: urma_jfs_wr_flag_t,
        user_ctx: u64, src_chip: u32, dst_chip: u32,
    ) -> urma_status_t;
    fn soft_urma_uvs_get_path_set(
        src: *const uvs_eid_t, dst: *const uvs_eid_t, tp_type: uvs_tp_type_t, iodie_level: bool,
        out: *mut uvs_path_set_t,
    ) -> c_int;
    fn soft_urma_uvs_get_route_list(ends: *const uvs_route_t, out: *mut uvs_route_list_t) -> c_int;
    fn soft_urma_uvs_get_device_name_by_eid(eid: *mut uvs_eid_t, out: *mut c_char, room: usize) -> c_int;
    fn soft_urma_uvs_get_topo_info(out: *mut c_void) -> c_int;
}

// `soft_urma.h`.
export! {
    fn soft_urma_set_faults(list: *const c_char) -> c_int;
    fn soft_urma_get_counter(name: *const c_char, value: *mut u64) -> c_int;
}
