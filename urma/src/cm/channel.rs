//! Listening and connecting from an event loop.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::handshake::Awaiting;
use super::reactor::{Key, Reactor};
use super::{Config, ConnectRequest, Connection, Error, Result, link};
use crate::Context;

/// Names an [`Operation`], and the connection that comes of it, in the events of its channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(super) Key);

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

/// A listen, connect or accept on an [`EventChannel`]. Dropping it stops it, and discards its
/// events; that does not affect a connection that has been reported.
#[must_use = "dropping it cancels the operation"]
pub struct Operation {
    key: Key,
    reactor: Weak<Reactor<Awaiting>>,
}

impl Operation {
    /// The id in its events.
    pub fn id(&self) -> Id {
        Id(self.key)
    }
}

debug_as!(Operation, |operation| operation.key);

impl Drop for Operation {
    fn drop(&mut self) {
        if let Some(reactor) = self.reactor.upgrade() {
            reactor.cancel(self.key);
        }
    }
}

/// Runs any number of listeners, handshakes and connections behind one descriptor, with no thread.
///
/// The descriptor is readable when there is work to do, timeouts included. Then call
/// [`next_event`](Self::next_event) with a zero timeout until it gives `None`, which it may do at
/// once. The descriptor suits mio's `SourceFd`, `poll` and epoll.
pub struct EventChannel(Arc<Reactor<Awaiting>>);

impl EventChannel {
    /// Creates a channel. Dropping it stops its operations, and leaves its connections working.
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(Reactor::new()?)))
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
        Ok(self.operation(self.0.start_accept(request, private_data)?))
    }

    /// Does the work that is due, and returns the next event, or `None` after `timeout`.
    pub fn next_event(&self, timeout: Duration) -> Result<Option<Event>> {
        let Some(done) = self.0.next(link::deadline(timeout))? else {
            return Ok(None);
        };
        let mut event = done.into_event();
        if let Event::Established { id, connection } = &mut event {
            match self.0.watch(connection.link.clone(), Awaiting::End(*id)) {
                Ok(key) => connection.watch = Some(self.operation(key)),
                Err(error) => event = Event::Error { id: *id, error },
            }
        }
        Ok(Some(event))
    }

    fn operation(&self, key: Key) -> Operation {
        let reactor = Arc::downgrade(&self.0);
        Operation { key, reactor }
    }
}

debug_as!(EventChannel, |channel| channel.as_raw_fd());

impl AsRawFd for EventChannel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
