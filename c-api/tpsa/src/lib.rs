//! A `libtpsa.so.0`: the paths between hosts, for programs that run on soft-urma.
//!
//! This crate is internal to soft-urma: its C exports are stable, and it has no Rust interface.
//!
//! The drop-in liburma knows the machine, as the kernel does on a real host. So these functions
//! only call the drop-in's function of the same name with the prefix `soft_urma_`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};

/// An export of the drop-in, or null if the liburma of this process is another.
fn find(name: &CStr) -> *mut c_void {
    // SAFETY: both names are C strings. The handle is kept, since the drop-in is never unloaded.
    unsafe {
        let liburma = libc::dlopen(c"liburma.so.0".as_ptr(), libc::RTLD_NOW);
        match liburma.is_null() {
            true => liburma,
            false => libc::dlsym(liburma, name.as_ptr()),
        }
    }
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> c_int {
            type Target = Option<unsafe extern "C" fn($($ty),*) -> c_int>;
            let name = concat!("soft_urma_", stringify!($name), "\0");
            // SAFETY: the drop-in's function has this signature, and takes the caller's promise.
            unsafe {
                let target = find(CStr::from_ptr(name.as_ptr().cast()));
                let target = std::mem::transmute::<*mut c_void, Target>(target);
                target.map_or(-libc::ENODEV, |target| target($($argument),*))
            }
        }
    )*};
}

type Pointer = *mut c_void;

forward! {
    uvs_get_path_set(src: Pointer, dst: Pointer, tp_type: u32, iodie_level: bool, paths: Pointer);
    uvs_get_route_list(route: Pointer, routes: Pointer);
    uvs_get_device_name_by_eid(eid: Pointer, name: *mut c_char, len: usize);
    uvs_get_topo_info(topo: Pointer);
    uvs_create_agg_dev(eid: Pointer, name: *const c_char);
    uvs_delete_agg_dev(eid: Pointer);
    uvs_set_topo_info(topo: Pointer, node_size: u32, node_num: u32);
    uvs_set_share_topo_info(topo: Pointer, node_size: u32, node_num: u32);
    uvs_insert_main_ue_eid(entry: Pointer);
    uvs_delete_main_ue_eid(eid: Pointer);
    uvs_lookup_main_ue_eid(eid: Pointer, main_ue_eid: Pointer);
    uvs_flush_main_ue_eid();
}

/// UMDK's libtpsa does not support this call either.
#[unsafe(no_mangle)]
extern "C" fn uvs_insert_main_ue_eid_batch(entry: Pointer) -> c_int {
    if entry.is_null() {
        -libc::EINVAL
    } else {
        -libc::EOPNOTSUPP
    }
}
