//! The TCP handshake that `cm` and `stream` share: hello, reply, acknowledgement.

mod error;
mod message;
mod reactor;
mod side_channel;
mod steps;
mod wait;

pub(crate) use error::check_range;
pub use error::{Error, ErrorKind, Result};
pub use message::{MAX_PRIVATE_DATA, Sizes};
pub(crate) use message::{MIN_BLOCK_SIZE, Offer, Service};
pub(crate) use reactor::Key;
#[cfg(feature = "tokio")]
pub(crate) use side_channel::check_resolved;
pub(crate) use side_channel::{SideChannel, resolve};
pub(crate) use steps::{Agreement, Handshakes, Hello, Progress, Replied, Side, Turn};
pub(crate) use wait::Wait;
