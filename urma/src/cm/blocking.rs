//! Listening and connecting, in calls that wait.

use std::collections::VecDeque;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::config::check_private_data;
use super::handshake::Awaiting;
use super::reactor::Reactor;
use super::{Config, ConnectRequest, Connection, Error, ErrorKind, Event, Result, link};
use crate::Context;

/// Connects to a listener, and waits up to `config.timeout` for its answer.
///
/// `addr` may be a name, such as `"server:7471"`; its addresses are tried in turn.
pub fn connect(
    context: &Context,
    addr: impl ToSocketAddrs,
    config: &Config,
    private_data: &[u8],
) -> Result<Connection> {
    let reactor = Reactor::new()?;
    reactor.start_connect(context, addr, config, private_data)?;
    established(&reactor)
}

/// Waits for the end of a reactor's only handshake.
pub(super) fn established(reactor: &Reactor<Awaiting>) -> Result<Connection> {
    match reactor.finish()?.into_event() {
        Event::Established { connection, .. } => Ok(connection),
        Event::Rejected { error, .. }
        | Event::Unreachable { error, .. }
        | Event::Error { error, .. } => Err(error),
        Event::Request { .. } | Event::Disconnected { .. } => {
            unreachable!("this reactor neither listens nor watches")
        }
    }
}

/// A listening socket. Its handshakes advance, all at once, while a thread waits on it.
///
/// A client whose handshake fails is logged and skipped; an [`EventChannel`](super::EventChannel)
/// reports those too.
pub struct Listener {
    reactor: Reactor<Awaiting>,
    addr: SocketAddr,
    /// Acceptances that were acknowledged while the caller was waiting for a request.
    established: Mutex<VecDeque<Connection>>,
}

impl Listener {
    /// Binds and listens. Port 0 takes any free port.
    pub fn bind(context: &Context, addr: impl ToSocketAddrs, config: &Config) -> Result<Self> {
        let reactor = Reactor::new()?;
        let (_, addr) = reactor.start_listen(context, addr, config)?;
        let established = Mutex::default();
        Ok(Self {
            reactor,
            addr,
            established,
        })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.addr
    }

    /// Waits for a client, to inspect and then accept or reject. `Duration::MAX` waits for ever.
    pub fn request(&self, timeout: Duration) -> Result<ConnectRequest> {
        let deadline = link::deadline(timeout);
        loop {
            if let Some(request) = self.advance(deadline)? {
                return Ok(request);
            }
        }
    }

    /// Accepts every client with `private_data`, and returns the first whose handshake finishes.
    /// `Duration::MAX` waits for ever.
    pub fn accept(&self, private_data: &[u8], timeout: Duration) -> Result<Connection> {
        check_private_data(private_data)?;
        let deadline = link::deadline(timeout);
        loop {
            if let Some(connection) = self.established.lock().pop_front() {
                return Ok(connection);
            }
            if let Some(request) = self.advance(deadline)?
                && let Err(error) = self.reactor.start_accept(request, private_data)
            {
                tracing::warn!(%error, "could not accept a client");
            }
        }
    }

    /// Takes one step of one handshake.
    fn advance(&self, deadline: Instant) -> Result<Option<ConnectRequest>> {
        let done = self.reactor.next(deadline)?;
        match done.ok_or_else(|| no_client(self.addr))?.into_event() {
            Event::Request { request, .. } => return Ok(Some(request)),
            Event::Established { connection, .. } => self.established.lock().push_back(connection),
            Event::Error { error, .. } => tracing::warn!(%error, "a client's handshake failed"),
            _ => {}
        }
        Ok(None)
    }
}

debug_as!(Listener, |listener| listener.addr);

pub(crate) fn no_client(addr: SocketAddr) -> Error {
    let message = format!("no client connected to {addr} in time");
    Error::new(ErrorKind::TimedOut, message)
}
