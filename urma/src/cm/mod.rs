//! The connection manager: listen, connect, accept or reject, and get a jetty that is ready to use.
//!
//! Peers meet over TCP and exchange their jetties' descriptors, with private data of their own.
//! [`connect`] and [`Listener`] block; an [`EventChannel`] does the same from an event loop.
//!
//! ```
//! use std::time::Duration;
//! use urma::{Access, Request, Segment, SegmentDescriptor, Urma, cm};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
//! let (context, config) = (Urma::init()?.open()?, cm::Config::default());
//! let timeout = Duration::from_secs(10);
//!
//! // The server offers a segment to its client.
//! let served = Segment::builder(&context, 4096).access(Access::READ).build()?;
//! served.write(0, b"hello");
//! let listener = cm::Listener::bind(&context, "127.0.0.1:0", &config)?;
//! let (addr, offer) = (listener.local_addr(), served.descriptor().to_bytes());
//! let server = std::thread::spawn(move || listener.accept(&offer, timeout)?.wait_disconnect(timeout));
//!
//! // The client reads it.
//! let connection = cm::connect(&context, addr, &config, b"")?;
//! let remote = context.import_segment(&SegmentDescriptor::from_bytes(connection.private_data())?)?;
//! let local = Segment::new(&context, 5)?;
//! connection.post(Request::read(&local, remote.at(0)))?;
//! connection.send_jfc().complete(timeout)?;
//! connection.disconnect()?;
//! assert!(server.join().unwrap()?);
//! # Ok(())
//! # }
//! ```

mod blocking;
mod channel;
mod config;
mod connection;
mod operation;
mod queues;
mod request;

pub use crate::handshake::{Error, ErrorKind, MAX_PRIVATE_DATA, Result, Sizes};
pub use blocking::{Listener, connect};
pub use channel::{Event, EventChannel};
pub use config::Config;
pub use connection::Connection;
pub use operation::{Id, Operation};
pub use request::{Answer, ConnectRequest};
#[cfg(feature = "tokio")]
pub(crate) use {config::check_private_data, queues::Queues, request::Outcome};
