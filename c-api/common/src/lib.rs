//! A `liburma_common.so.0`: the helpers that UMDK's tools and libraries share.
//!
//! This crate is internal to soft-urma: its C exports are stable, and it has no Rust interface.
//!
//! UMDK installs no header for them, so its components declare them from their own source tree.
//! Each export trusts its pointers as a C function does: they are valid, or null where that is checked.
#![allow(unsafe_code)]

mod bits;
mod clock;
mod hash;
mod memory;
mod number;
mod string;
