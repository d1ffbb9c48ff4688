//! Contexts and memory in another process, which may be on another host.
//!
//! A case opens every second context through a [`Link`], and uses it like a local one. At the other
//! end of the link a *host* process makes the calls on its own provider. Only control crosses the
//! link: requests and their data go between the two devices.
//!
//! Each connection has a host process of its own, so that a case can kill one.

mod calls;
mod context;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod handshake;
pub(crate) mod host;
mod lent;
mod link;
mod listener;
mod remote;
#[cfg(test)]
mod tests;

pub(crate) use context::{FarContext, FarPages};
pub(crate) use handshake::RunId;
pub(crate) use link::Link;
pub use listener::Listener;
pub(crate) use remote::{Peer, Remotes};
