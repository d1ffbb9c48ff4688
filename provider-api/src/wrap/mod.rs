//! Providers and contexts that pass every call on to another, but for those that they override.
//!
//! Implement [`WrapProvider`] or [`WrapOps`], and put the value in a [`Wrapped`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use urma_provider_api::wrap::{WrapOps, Wrapped};
//! use urma_provider_api::{Error, JfcCfg, JfcInfo, Ops, Result, Status};
//!
//! /// A context with shallow completion queues and no memory for imports.
//! struct Cramped(Arc<dyn Ops>);
//!
//! impl WrapOps for Cramped {
//!     fn inner(&self) -> &dyn Ops {
//!         &*self.0
//!     }
//!
//!     fn before(&self, call: &'static str) -> Result<()> {
//!         match call.starts_with("import_") {
//!             true => Err(Error::new(Status::ENOMEM, "no room for an import")),
//!             false => Ok(()),
//!         }
//!     }
//!
//!     fn create_jfc(&self, cfg: &JfcCfg) -> Result<JfcInfo> {
//!         self.0.create_jfc(&JfcCfg::new(cfg.depth.min(64)))
//!     }
//! }
//!
//! fn cramp(context: Arc<dyn Ops>) -> Arc<dyn Ops> {
//!     Arc::new(Wrapped(Cramped(context)))
//! }
//! ```

// A call that a trait gains must be passed on too, even if it has a default.
#![deny(clippy::missing_trait_methods)]

mod ops;
mod provider;

pub use ops::{CONTROL_CALLS, WrapOps};
pub use provider::WrapProvider;

use crate::{Error, ListError};

/// Makes a [`Provider`](crate::Provider) of a [`WrapProvider`], and an [`Ops`](crate::Ops) of a
/// [`WrapOps`].
#[derive(Debug)]
pub struct Wrapped<W>(pub W);

/// The error of a control call, as the hooks give and see it.
trait CallError {
    fn refused(error: Error) -> Self;
    fn cause(&self) -> &Error;
}

impl CallError for Error {
    fn refused(error: Error) -> Self {
        error
    }

    fn cause(&self) -> &Error {
        self
    }
}

impl CallError for ListError {
    fn refused(error: Error) -> Self {
        error.at(0)
    }

    fn cause(&self) -> &Error {
        &self.error
    }
}
