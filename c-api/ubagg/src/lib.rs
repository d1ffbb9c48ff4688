//! A `liburma_ubagg.so.0`, for programs that link the bonding provider.
//!
//! This crate is internal to soft-urma: its C export is stable, and it has no Rust interface.
//!
//! The bonding device itself is in the drop-in liburma. This has the one function that UMDK
//! exports from its provider and not from liburma.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

type Pointer = *mut c_void;
#[rustfmt::skip]
type WriteAffinity = unsafe extern "C" fn(
    Pointer, Pointer, Pointer, Pointer, u64, u64, u32, u32, u64, u32, u32,
) -> c_int;

#[unsafe(no_mangle)]
#[rustfmt::skip]
unsafe extern "C" fn urma_write_affinity(
    jfs: Pointer, target: Pointer, dst_seg: Pointer, src_seg: Pointer, dst: u64, src: u64,
    len: u32, flag: u32, user_ctx: u64, src_chip: u32, dst_chip: u32,
) -> c_int {
    static WRITE: std::sync::OnceLock<Option<WriteAffinity>> = std::sync::OnceLock::new();
    let Some(write) = WRITE.get_or_init(find) else {
        return libc::EINVAL;
    };
    // SAFETY: the caller's promise is passed on.
    unsafe { write(jfs, target, dst_seg, src_seg, dst, src, len, flag, user_ctx, src_chip, dst_chip) }
}

/// The drop-in's function, unless the liburma of this process is another.
fn find() -> Option<WriteAffinity> {
    // SAFETY: the names are C strings, and that is the function's signature. The handle is kept,
    // since the drop-in is never unloaded.
    unsafe {
        let liburma = libc::dlopen(c"liburma.so.0".as_ptr(), libc::RTLD_NOW).as_mut()?;
        let write = libc::dlsym(liburma, c"soft_urma_write_affinity".as_ptr());
        std::mem::transmute::<Pointer, Option<WriteAffinity>>(write)
    }
}
