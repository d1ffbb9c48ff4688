//! The URMA provider for real hardware: [`HwProvider`] drives a liburma that it loads at run time,
//! so nothing is needed to build it.
//!
//! It detects which of upstream's three layouts the library has, translates each call, and refuses
//! the calls that would crash or hang the library. Every other check is the library's.
//!
//! ```no_run
//! use urma_hw_provider::HwProvider;
//! use urma_provider_api::{InitAttr, Provider};
//!
//! let provider = HwProvider::load(None)?;
//! println!("{} has the {} ABI", provider.library().display(), provider.abi());
//! provider.init(&InitAttr::default())?;
//! for device in provider.devices()? {
//!     println!("{}", device.name);
//! }
//! provider.uninit()?;
//! # Ok::<(), urma_provider_api::Error>(())
//! ```

#[macro_use]
mod function;

mod context;
mod library;
mod objects;
mod ops;
mod provider;
mod queue;
mod request;
mod teardown;

pub use provider::HwProvider;
pub use urma_abi::Abi;
