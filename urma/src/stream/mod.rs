//! A byte stream over URMA that implements `Read` and `Write`, and can fall back to TCP.
//!
//! An [`Endpoint`] holds a device and a pool of buffers, and makes [`Stream`]s. They need no thread
//! of their own, and wait in real time, so they do not run on a simulated network.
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

mod config;
mod endpoint;
mod flow;
mod pipe;
mod pool;

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use config::Config;
pub use endpoint::{Endpoint, Listener};

use crate::cm::link::Link;
use pipe::Pipe;

/// What carries a [`Stream`]'s bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// An RC jetty.
    Urma,
    /// The TCP connection of the handshake.
    Tcp,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Urma => "URMA",
            Self::Tcp => "TCP",
        })
    }
}

/// A reliable, ordered stream of bytes in each direction, used like a `TcpStream`.
///
/// `&Stream` reads and writes too, so threads can share one. A write hands its bytes to the device,
/// so `flush` has nothing to do. Dropping the stream ends it cleanly, and waits up to
/// [`Config::timeout`] for the bytes in flight to arrive.
pub struct Stream {
    link: Arc<Link>,
    carrier: Carrier,
    read_timeout: Mutex<Option<Duration>>,
    write_timeout: Mutex<Option<Duration>>,
}

enum Carrier {
    Urma(Arc<Pipe>),
    Tcp { reason: String },
}

impl Stream {
    fn new(link: Arc<Link>, carrier: Carrier) -> Self {
        Self {
            link,
            carrier,
            read_timeout: Mutex::default(),
            write_timeout: Mutex::default(),
        }
    }

    /// What carries its bytes.
    pub fn transport(&self) -> Transport {
        match self.carrier {
            Carrier::Urma(_) => Transport::Urma,
            Carrier::Tcp { .. } => Transport::Tcp,
        }
    }

    /// Why it fell back to TCP, if it did.
    pub fn fallback_reason(&self) -> Option<&str> {
        match &self.carrier {
            Carrier::Urma(_) => None,
            Carrier::Tcp { reason } => Some(reason),
        }
    }

    /// This end of the TCP connection.
    pub fn local_addr(&self) -> SocketAddr {
        self.link.local
    }

    /// The other end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.link.peer
    }

    /// Limits each later read. One that runs out fails with `TimedOut`, and the stream stays usable.
    /// `None`, the default, waits for ever; zero is refused.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.link.socket.set_read_timeout(timeout)?;
        *self.read_timeout.lock() = timeout;
        Ok(())
    }

    /// Limits each later write, as [`set_read_timeout`](Self::set_read_timeout) does reads.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.link.socket.set_write_timeout(timeout)?;
        *self.write_timeout.lock() = timeout;
        Ok(())
    }

    /// Ends one direction or both, and wakes the threads that wait on them. After `Write`, the peer
    /// reads what was written and then the end, and can still answer.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        match &self.carrier {
            Carrier::Urma(pipe) => {
                pipe.shutdown(how);
                Ok(())
            }
            Carrier::Tcp { .. } => match self.link.socket.shutdown(how) {
                Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
                result => result,
            },
        }
    }
}

debug_as!(Stream, |stream| (stream.transport(), stream.peer_addr()));

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = *self.read_timeout.lock();
        match &self.carrier {
            Carrier::Urma(pipe) => pipe.read(buffer, timeout),
            Carrier::Tcp { .. } => (&self.link.socket).read(buffer).map_err(name_timeout),
        }
    }
}

impl Write for &Stream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let timeout = *self.write_timeout.lock();
        match &self.carrier {
            Carrier::Urma(pipe) => pipe.write(data, timeout),
            Carrier::Tcp { .. } => (&self.link.socket).write(data).map_err(name_timeout),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&*self).write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Carrier::Urma(pipe) = &self.carrier {
            pipe.close();
        }
    }
}

/// Linux reports a socket's timeout as `WouldBlock`.
fn name_timeout(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
        _ => error,
    }
}
