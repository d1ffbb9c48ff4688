//! Listening and connecting, in calls that wait.

use std::collections::VecDeque;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::config::check_private_data;
use super::handshake::Awaiting;
use super::reactor::{Done, Reactor};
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
        let mut wait = Wait::new(self.addr, timeout);
        loop {
            if let Some(request) = self.advance(&mut wait)? {
                return Ok(request);
            }
        }
    }

    /// Accepts every client with `private_data`, and returns the first whose handshake finishes.
    /// `Duration::MAX` waits for ever.
    pub fn accept(&self, private_data: &[u8], timeout: Duration) -> Result<Connection> {
        check_private_data(private_data)?;
        let mut wait = Wait::new(self.addr, timeout);
        loop {
            if let Some(connection) = self.established.lock().pop_front() {
                return Ok(connection);
            }
            if let Some(request) = self.advance(&mut wait)?
                && let Err(error) = self.reactor.start_accept(request, private_data)
            {
                wait.skip(error);
            }
        }
    }

    /// Takes one step of one handshake.
    fn advance(&self, wait: &mut Wait) -> Result<Option<ConnectRequest>> {
        match wait.next(&self.reactor)?.into_event() {
            Event::Request { request, .. } => return Ok(Some(request)),
            Event::Established { connection, .. } => self.established.lock().push_back(connection),
            Event::Error { error, .. } => wait.skip(error),
            _ => {}
        }
        Ok(None)
    }
}

debug_as!(Listener, |listener| listener.addr);

/// One call's wait for a client. Since failed clients are skipped, its timeout names the last.
pub(crate) struct Wait {
    addr: SocketAddr,
    deadline: Instant,
    last_failure: Option<Error>,
}

impl Wait {
    pub(crate) fn new(addr: SocketAddr, timeout: Duration) -> Self {
        Self {
            addr,
            deadline: link::deadline(timeout),
            last_failure: None,
        }
    }

    pub(crate) fn next<T>(&self, reactor: &Reactor<T>) -> Result<Done<T>> {
        reactor.next(self.deadline)?.ok_or_else(|| {
            let mut message = format!("no client connected to {} in time", self.addr);
            if let Some(error) = &self.last_failure {
                message += &format!("; the last attempt failed: {error}");
            }
            Error::new(ErrorKind::TimedOut, message)
        })
    }

    pub(crate) fn skip(&mut self, error: Error) {
        tracing::warn!(%error, listener = %self.addr, "a client's handshake failed");
        self.last_failure = Some(error);
    }
}
