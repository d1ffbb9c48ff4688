//! A software URMA provider over UDP, in pure Rust: no NIC, root, kernel module or daemon.
//!
//! [`SoftProvider`] implements the traits of `urma-provider-api`. [`Config`] has its settings,
//! [`Faults`] makes things go wrong on purpose, and [`sim`] runs it on a simulated network.
//! Applications usually reach it through the safe API of the `urma` crate.
//!
//! ```
//! use soft_urma::{Config, SoftProvider};
//! use urma_provider_api::prelude::*;
//!
//! let mut config = Config::default();
//! config.set("SOFT_URMA_FAULTS", "loss=5%,seed=7")?;
//! let provider = SoftProvider::new(config);
//! provider.init(&Default::default())?;
//! let context = provider.create_context(&provider.devices()?[0], 0)?;
//! assert_eq!(context.info().eid.to_string(), "127.0.0.1");
//! provider.delete_context(&*context)?;
//! # Ok::<(), urma_provider_api::Error>(())
//! ```

// Each group builds on those below it, and `docs/architecture.md` has the picture. The exceptions are
// that any module may use `check`, and that `net::sim` makes providers.
mod context;
mod provider;

#[doc(hidden)] // For the C libraries.
pub mod bonding;

mod runner;

mod engine;

pub mod check;

mod wire;

mod net;

mod clock;
mod config;
mod counters;
mod faults;
mod limits;
mod machine;
mod memory;
mod observe;
mod pool;
mod sync;
#[cfg_attr(all(test, loom), allow(dead_code, unused_imports))]
mod sys;
mod time;

pub use config::{Config, Profile};
pub use faults::{
    FailedCall, FailedOp, FailedQueue, Faults, OpKind, Outage, Partition, Period, Quota, Resource,
};
pub use machine::Machine;
#[doc(hidden)] // For the segments of the `urma` crate.
pub use memory::Region;
pub use net::sim;
#[doc(hidden)] // For the C libraries, which refuse some calls themselves.
pub use observe::{LogLimit, write_to_stderr};
pub use provider::SoftProvider;
#[doc(hidden)] // For `urma fault`.
pub use provider::give_faults_to_run;
#[doc(hidden)] // For the state of the C libraries.
pub use sync::global::Mutex as ForkSafeMutex;
#[doc(hidden)] // For the waits of the `urma` crate.
pub use sys::{Alarm, poll_readable};
