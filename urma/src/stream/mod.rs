//! A byte stream over URMA that implements `Read` and `Write`, and can fall back to TCP.
//!
//! An [`Endpoint`] holds a device and a pool of buffers, and makes [`Stream`]s. They need no thread
//! of their own, and wait in real time, so they do not run on a simulated network. Those of `aio` do.
//!
//! ```
//! use std::io::{Read, Write};
//! use urma::stream::{Config, Endpoint, Transport};
//!
//! # fn main() -> std::io::Result<()> {
//! let endpoint = Endpoint::from_env(&Config::default())?;
//! let listener = endpoint.listen("127.0.0.1:0")?;
//! let addr = listener.local_addr();
//! let server = std::thread::spawn(move || listener.accept()?.write_all(b"hello"));
//!
//! let (mut stream, mut text) = (endpoint.connect(addr)?, String::new());
//! stream.read_to_string(&mut text)?;
//! assert_eq!((&*text, stream.transport()), ("hello", Transport::Urma));
//! # server.join().unwrap()
//! # }
//! ```

mod blocking;
mod config;
mod endpoint;
mod flow;
mod header;
mod pipe;
mod pool;

pub use blocking::{Stream, Transport};
pub use config::Config;
pub use endpoint::{Endpoint, Listener};
#[cfg(feature = "tokio")]
pub(crate) use {flow::Flow, pipe::Pipe};
