//! Listening and connecting from an event loop.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use super::config::Config;
use super::connection::Connection;
use super::operation::{Id, Operation};
use super::queues::Queues;
use super::request::{ConnectRequest, Outcome};
use crate::handshake::{Error, ErrorKind, Handshakes, Key, Result};
use crate::{Context, sys};

/// What an [`EventChannel`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A client has come. Pass it to [`EventChannel::accept`], or reject it.
    #[non_exhaustive]
    Request {
        /// The listener.
        id: Id,
        /// The client.
        request: ConnectRequest,
    },
    /// A connect or an accept has succeeded.
    #[non_exhaustive]
    Established {
        /// The operation, and from now on the connection.
        id: Id,
        /// The connection.
        connection: Connection,
    },
    /// The server's application said no.
    #[non_exhaustive]
    Rejected {
        /// The connect.
        id: Id,
        /// Holds the server's private data.
        error: Error,
    },
    /// No address took a TCP connection in time.
    #[non_exhaustive]
    Unreachable {
        /// The connect.
        id: Id,
        /// What became of the last address.
        error: Error,
    },
    /// A handshake or a connection has failed in any other way. A listener carries on.
    #[non_exhaustive]
    Error {
        /// The operation or the connection; for a client that never got to a request, the listener.
        id: Id,
        /// What went wrong.
        error: Error,
    },
    /// Either side has disconnected, or the peer has died. A dropped connection reports nothing.
    #[non_exhaustive]
    Disconnected {
        /// The connection.
        id: Id,
    },
}

/// Runs any number of listeners, handshakes and connections behind one descriptor, with no thread.
///
/// The descriptor is readable when there is work to do, timeouts included. Then call
/// [`next_event`](Self::next_event) with a zero timeout until it gives `None`, which it may do at
/// once. The descriptor suits mio's `SourceFd`, `poll` and epoll.
pub struct EventChannel(Arc<Handshakes<Queues>>);

impl EventChannel {
    /// Creates a channel. Dropping it stops its operations, and leaves its connections working.
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(Handshakes::new()?)))
    }

    /// Binds and listens, and also returns the address: port 0 takes any free port.
    pub fn listen(
        &self,
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
    ) -> Result<(Operation, SocketAddr)> {
        let (key, bound) = self.0.start_listen(context, addr, config)?;
        Ok((self.operation(key), bound))
    }

    /// Starts to connect. It waits only to resolve a name, so pass an address where that matters.
    pub fn connect(
        &self,
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
        private_data: &[u8],
    ) -> Result<Operation> {
        let key = self.0.start_connect(context, addr, config, private_data)?;
        Ok(self.operation(key))
    }

    /// Starts to accept a client, which may have come through any listener.
    pub fn accept(&self, request: ConnectRequest, private_data: &[u8]) -> Result<Operation> {
        Ok(self.operation(request.start_accept(&self.0, private_data)?))
    }

    /// Does the work that is due, and returns the next event, or `None` after `timeout`.
    pub fn next_event(&self, timeout: Duration) -> Result<Option<Event>> {
        let Some(turn) = self.0.next(sys::deadline(timeout))? else {
            return Ok(None);
        };
        let id = Id(turn.key());
        let event = turn.advance().and_then(|outcome| match outcome {
            Outcome::Request(request) => Ok(Event::Request { id, request }),
            Outcome::Established(mut connection) => {
                let key = self.0.watch(connection.side_channel().clone(), id.0)?;
                connection.keep_watch(self.operation(key));
                Ok(Event::Established { id, connection })
            }
            Outcome::Ended => Ok(Event::Disconnected { id }),
        });
        Ok(Some(event.unwrap_or_else(|error| match error.kind() {
            ErrorKind::Rejected => Event::Rejected { id, error },
            ErrorKind::Unreachable => Event::Unreachable { id, error },
            _ => Event::Error { id, error },
        })))
    }

    fn operation(&self, key: Key) -> Operation {
        Operation::new(&self.0, key)
    }
}

debug_as!(EventChannel, |channel| channel.as_raw_fd());

impl AsFd for EventChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for EventChannel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
