//! The C interface of liburma (openEuler UMDK) on x86_64 and aarch64 Linux: its types, constants
//! and signatures under their C names, and C [`headers`] generated from the same declarations.
//!
//! This crate is internal to soft-urma. Apart from [`Abi`], which `urma-hw-provider` exports, and
//! its [`ParseAbiError`], its items may change in any release.
//!
//! Upstream has shipped three layouts under one soname, so the [`Abi`] is a run-time value. The
//! Rust types have the current layout, and every size and offset is asserted at compile time.
//! Most types are the same in every ABI. These are not, and cross the boundary through
//! [`Layout::load`], [`Layout::store`] or [`InAbi`]:
//!
//! - [`urma_device_attr_t`], [`urma_rjetty_t`], [`urma_rjfr_t`] and [`urma_ops_t`];
//! - [`urma_target_jetty_t`], from `flag` on;
//! - the `_opt` field that ends each queue, which [`Abi::V25_12`] lacks;
//! - the `non_blocking`, `has_drv_ext` and `udf` bits of JFR and request flags.
//!
//! A C enum is an integer with constants, since C may pass any value. An anonymous union is a named
//! field. Bit-fields are associated constants. Every record's `Default` is all zeros.
//!
//! ```
//! use urma_abi::*;
//!
//! type Flag = urma_import_jetty_flag_t;
//! let rjetty = urma_rjetty_t {
//!     flag: Flag::default().with(Flag::token_policy, URMA_TOKEN_PLAIN_TEXT),
//!     tp_type: URMA_CTP,
//!     ..Default::default()
//! };
//! let abi: Abi = "B081".parse()?;
//! assert_eq!(urma_rjetty_t::size_in(abi), 72);
//!
//! let for_c = InAbi::new(abi, rjetty); // lend `for_c.as_mut_ptr()` to the library
//! assert_eq!(for_c.get().tp_type, URMA_CTP);
//! assert_eq!(for_c.get().flag.get(Flag::token_policy), URMA_TOKEN_PLAIN_TEXT);
//! # Ok::<(), ParseAbiError>(())
//! ```

mod abi;
#[macro_use]
mod declare;
#[macro_use]
mod layout;
mod c;
pub mod convert;
mod headers;
mod meta;
pub mod sysfs;
mod variadic;

pub use abi::{Abi, ParseAbiError};
pub use c::*;
pub use headers::{Header, header_names, headers};
pub use layout::{Bits, InAbi, Layout, Removed};
pub use variadic::Arguments;
