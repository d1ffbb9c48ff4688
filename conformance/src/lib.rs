//! One conformance suite for any URMA provider.
//!
//! A [`Case`] sets up one situation through the traits of `urma-provider-api`, and checks bytes,
//! guard bytes and both sides' completion records against the rules of `docs/rules.md`. A [`Suite`]
//! runs the cases on a provider. To see each by name in `cargo test`, give a test target
//! `harness = false` and this `main`:
//!
//! ```no_run
//! use std::{process::ExitCode, sync::Arc};
//! use urma_conformance::Suite;
//! # fn my_provider() -> Arc<dyn urma_provider_api::Provider> { std::process::exit(0) }
//!
//! fn main() -> ExitCode {
//!     Suite::new(my_provider()).run_as_tests()
//! }
//! ```
//!
//! [`Suite::run`] gives a [`Report`] instead.

#[macro_use]
mod check;

mod case;
mod cases;
mod codec;
mod deviation;
mod filter;
mod fixture;
mod helper;
#[doc(hidden)] // For `urma check`.
pub mod junit;
mod pace;
mod peer;
mod report;
mod rules;
mod runner;
mod saved;
mod session;
mod setup;
mod subject;
mod suite;
mod system;
mod watch;
mod worker;

pub use case::{Case, Tier};
pub use cases::cases;
pub use deviation::Deviation;
pub use filter::Filter;
pub use peer::Listener;
#[cfg(fuzzing)]
pub use peer::fuzzing::fuzz_listener;
pub use report::{CaseResult, Outcome, Report};
pub use saved::SavedReport;
pub use suite::Suite;
