//! The stream whose calls wait.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::pipe::Pipe;
use crate::handshake::SideChannel;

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
/// [`Config::timeout`](super::Config::timeout) for the bytes in flight to arrive.
pub struct Stream {
    channel: Arc<SideChannel>,
    carrier: Carrier,
    read_timeout: Mutex<Option<Duration>>,
    write_timeout: Mutex<Option<Duration>>,
}

pub(super) enum Carrier {
    Urma(Arc<Pipe>),
    Tcp { reason: String },
}

impl Stream {
    pub(super) fn new(channel: Arc<SideChannel>, carrier: Carrier) -> Self {
        Self {
            channel,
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
        self.channel.local
    }

    /// The other end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.channel.peer
    }

    /// Limits each later read. One that runs out fails with `TimedOut`, and the stream stays usable.
    /// `None`, the default, waits for ever; zero is refused.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.channel.socket.set_read_timeout(timeout)?;
        *self.read_timeout.lock() = timeout;
        Ok(())
    }

    /// Limits each later write, as [`set_read_timeout`](Self::set_read_timeout) does reads.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.channel.socket.set_write_timeout(timeout)?;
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
            Carrier::Tcp { .. } => match self.channel.socket.shutdown(how) {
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
            Carrier::Tcp { .. } => (&self.channel.socket).read(buffer).map_err(name_timeout),
        }
    }
}

impl Write for &Stream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let timeout = *self.write_timeout.lock();
        match &self.carrier {
            Carrier::Urma(pipe) => pipe.write(data, timeout),
            Carrier::Tcp { .. } => (&self.channel.socket).write(data).map_err(name_timeout),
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
