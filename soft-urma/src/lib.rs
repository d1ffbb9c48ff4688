//! A software URMA provider over UDP.
//!
//! ```
//! let mut config = soft_urma::Config::default();
//! config.set("SOFT_URMA_FAULTS", "loss=5%")?;
//! assert_eq!(config.faults.loss, 5.0);
//! # Ok::<(), urma_provider_api::Error>(())
//! ```
#![allow(dead_code, unused_imports)]

mod config;
mod faults;
mod observe;

pub use config::{Config, Profile};
pub use faults::{FailedOp, Faults, OpKind, Partition, Period};
