//! liburma's provider and context operations, in C's terms, on soft-urma.
//!
//! This crate is internal to soft-urma: its items may change in any release.
//!
//! This is the one translation that the drop-in `liburma.so.0` and the plug-in for the real liburma
//! share. It turns pointers into handles and keeps the C structs current; the rules of URMA stay in
//! soft-urma.
//!
//! A function in [`calls`] is ordinary Rust with C's arguments. [`boundary`] makes it callable from
//! C, with liburma's conventions for results and `errno`.
//!
//! ```
//! use urma_abi::{URMA_EINVAL, urma_jfc_t};
//! use urma_c_ops::boundary::{Argument, guard};
//! use urma_c_ops::calls::urma_delete_jfc;
//!
//! // SAFETY: null is always allowed.
//! let jfc = unsafe { std::ptr::null_mut::<urma_jfc_t>().lend() };
//! let status: i32 = guard("urma_delete_jfc", || urma_delete_jfc(jfc));
//! assert_eq!(status, URMA_EINVAL);
//! ```

pub mod allocation;
mod allocator;
mod blob;
pub mod boundary;
pub mod calls;
mod check;
mod layout;
pub mod library;
pub mod log;
mod object;
mod pool;
mod stack;
pub mod table;
pub mod waiting;
