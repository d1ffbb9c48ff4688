//! Listening and connecting, in calls that wait.

use std::collections::VecDeque;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::config::{Config, check_private_data};
use super::connection::Connection;
use super::queues::Queues;
use super::request::{Answer, ConnectRequest, Outcome};
use crate::Context;
use crate::handshake::{Error, Handshakes, Result, Turn, Wait};
use crate::sys::Bell;

/// Connects to a listener, and waits up to `config.timeout` for its answer.
///
/// `addr` may be a name, such as `"server:7471"`; its addresses are tried in turn.
pub fn connect(
    context: &Context,
    addr: impl ToSocketAddrs,
    config: &Config,
    private_data: &[u8],
) -> Result<Connection> {
    let handshakes = Handshakes::new()?;
    handshakes.start_connect(context, addr, config, private_data)?;
    handshakes.finish()?.establish()
}

/// A listening socket. Its handshakes advance, all at once, while a thread waits on it.
///
/// A client whose handshake fails is logged and skipped; an [`EventChannel`](super::EventChannel)
/// reports those too. Its descriptor is readable when a handshake has work to do. A connection that
/// finishes during [`request`](Self::request) is kept for the next `accept`, and does not make it so.
pub struct Listener {
    handshakes: Arc<Handshakes<Queues>>,
    addr: SocketAddr,
    /// Acceptances that were acknowledged while the caller was waiting for a request.
    established: Mutex<VecDeque<Connection>>,
    /// Readable while there are any.
    bell: Bell,
}

impl Listener {
    /// Binds and listens. Port 0 takes any free port.
    pub fn bind(context: &Context, addr: impl ToSocketAddrs, config: &Config) -> Result<Self> {
        let handshakes = Arc::new(Handshakes::new()?);
        let (_, addr) = handshakes.start_listen(context, addr, config)?;
        Ok(Self {
            handshakes,
            addr,
            established: Mutex::default(),
            bell: Bell::new().map_err(Error::waiting)?,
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
            match self.handshakes.try_next()?.map(Turn::advance) {
                Some(Ok(Outcome::Request(request))) => {
                    return Ok(request.through(Arc::downgrade(&self.handshakes)));
                }
                Some(Ok(Outcome::Established(connection))) => self.set_aside(connection),
                Some(Ok(Outcome::Ended)) => {}
                Some(Err(error)) => wait.skip(error),
                None => wait.sleep([self.as_fd()])?,
            }
        }
    }

    /// Accepts every client with `private_data`, and returns the first whose handshake finishes.
    /// `Duration::MAX` waits for ever.
    pub fn accept(&self, private_data: &[u8], timeout: Duration) -> Result<Connection> {
        check_private_data(private_data)?;
        self.accept_with(timeout, |_| Answer::Accept(private_data.to_vec()))
    }

    /// Answers every client as `decide` says, and returns the first whose handshake finishes. That
    /// may be one that an earlier call accepted.
    pub fn accept_with(
        &self,
        timeout: Duration,
        mut decide: impl FnMut(&mut ConnectRequest) -> Answer,
    ) -> Result<Connection> {
        let mut wait = Wait::new(self.addr, timeout);
        loop {
            if let Some(connection) = self.take_set_aside() {
                return Ok(connection);
            }
            match self.handshakes.try_next()?.map(Turn::advance) {
                Some(Ok(Outcome::Request(mut request))) => {
                    let answer = decide(&mut request);
                    if let Err(error) = request.answer(&self.handshakes, &answer) {
                        wait.skip(error);
                    }
                }
                Some(Ok(Outcome::Established(connection))) => return Ok(connection),
                Some(Ok(Outcome::Ended)) => {}
                Some(Err(error)) => wait.skip(error),
                None => wait.sleep([self.as_fd(), self.bell.as_fd()])?,
            }
        }
    }

    fn set_aside(&self, connection: Connection) {
        let mut established = self.established.lock();
        established.push_back(connection);
        self.bell.ring();
    }

    fn take_set_aside(&self) -> Option<Connection> {
        let mut established = self.established.lock();
        if established.len() == 1 {
            self.bell.clear();
        }
        established.pop_front()
    }
}

debug_as!(Listener, |listener| listener.addr);

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handshakes.as_fd()
    }
}
