//! How connecting fails.

use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is out of range.
    InvalidInput,
    /// The name did not resolve, or none of its addresses took a TCP connection in time.
    Unreachable,
    /// The peer's application said no; see [`Error::private_data`].
    Rejected,
    /// The time ran out.
    TimedOut,
    /// The peer closed the connection during the handshake.
    Closed,
    /// The peer sent something that is not this protocol.
    Protocol,
    /// The two sides cannot use URMA together: their versions, sizes or services don't agree, the
    /// peer has no usable device, or the devices cannot reach each other.
    Incompatible,
    /// This side has no device, or it refused a call.
    Device,
    /// This side's buffer pool is empty.
    Exhausted,
    /// A local system call failed.
    Io,
}

/// Why a connection was not made, or broke.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    private_data: Vec<u8>,
    io_kind: Option<io::ErrorKind>,
}

/// The result of a call to the connection manager.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            private_data: Vec::new(),
            io_kind: None,
        }
    }

    pub(crate) fn rejected(private_data: Vec<u8>) -> Self {
        Self {
            private_data,
            ..Self::new(ErrorKind::Rejected, "the peer rejected the connection")
        }
    }

    pub(crate) fn from_io(kind: ErrorKind, action: &str, error: &io::Error) -> Self {
        Self {
            io_kind: Some(error.kind()),
            ..Self::new(kind, format!("could not {action}: {error}"))
        }
    }

    pub(crate) fn waiting(error: io::Error) -> Self {
        Self::from_io(ErrorKind::Io, "set up or wait for a socket", &error)
    }

    /// Logs the failure of a client that a listener passes over.
    pub(crate) fn log_skipped(&self, listener: SocketAddr) {
        tracing::warn!(error = %self, %listener, "a client's handshake failed");
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the peer sent with its rejection. Empty for other kinds.
    pub fn private_data(&self) -> &[u8] {
        &self.private_data
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::new(ErrorKind::Device, error.to_string())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = error.io_kind.unwrap_or(match error.kind {
            ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            ErrorKind::Unreachable => io::ErrorKind::HostUnreachable,
            ErrorKind::Rejected => io::ErrorKind::ConnectionRefused,
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::Closed => io::ErrorKind::ConnectionAborted,
            ErrorKind::Protocol => io::ErrorKind::InvalidData,
            ErrorKind::Incompatible => io::ErrorKind::Unsupported,
            ErrorKind::Exhausted => io::ErrorKind::OutOfMemory,
            ErrorKind::Device | ErrorKind::Io => io::ErrorKind::Other,
        });
        Self::new(kind, error)
    }
}

pub(crate) fn check_range(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let message = format!("{name} is {value}, but must be from {least} to {most}");
    Err(Error::new(ErrorKind::InvalidInput, message))
}
