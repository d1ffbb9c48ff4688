//! An established connection.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use super::operation::Operation;
use super::queues::Joined;
use crate::handshake::{Error, Result, SideChannel, Sizes};
use crate::{Buffer, Failure, Jetty, JettyState, Jfc, Request, Target, ledger, sys};

/// A jetty that is ready to talk to one peer, with its two JFCs.
///
/// Dropping it disconnects, and abandons the requests that are still outstanding. Its descriptor
/// becomes readable when it ends; [`wait_disconnect`](Self::wait_disconnect) then says how.
#[derive(Debug)]
pub struct Connection {
    joined: Box<Joined>,
    channel: Arc<SideChannel>,
    /// Its event channel's wait for the end.
    watch: Option<Operation>,
}

impl Connection {
    pub(super) fn new(joined: Box<Joined>, channel: SideChannel) -> Self {
        Self {
            joined,
            channel: Arc::new(channel),
            watch: None,
        }
    }

    pub(crate) fn side_channel(&self) -> &Arc<SideChannel> {
        &self.channel
    }

    pub(super) fn keep_watch(&mut self, watch: Operation) {
        self.watch = Some(watch);
    }

    /// The jetty: bound if it is RC, and with no receive posted yet.
    #[inline]
    pub fn jetty(&self) -> &Jetty {
        &self.joined.queues.jetty
    }

    /// The peer's jetty.
    #[inline]
    pub fn target(&self) -> &Target {
        &self.joined.target
    }

    /// Where the records of requests go.
    #[inline]
    pub fn send_jfc(&self) -> &Jfc {
        &self.joined.queues.send_jfc
    }

    /// Where the records of receives go.
    #[inline]
    pub fn recv_jfc(&self) -> &Jfc {
        &self.joined.queues.recv_jfc
    }

    /// Posts a request to the peer, in either mode. That is ENOPERM once this side has disconnected,
    /// or has been told that the peer did.
    ///
    /// On RM, requests that must take effect in order need [`place_order`](Request::place_order).
    /// In either mode, messages that must be received in order need [`comp_order`](Request::comp_order).
    #[inline]
    pub fn post(&self, request: Request<'_>) -> crate::Result<()> {
        match self.channel.is_known_to_have_ended() {
            true => Err(ledger::disconnected()),
            false => self.jetty().post(request.to(self.target())),
        }
    }

    /// [`post`](Self::post) for a request that owns its buffer, which [`Jfc::wait_owned`] gives back.
    pub fn post_owned(&self, request: Request<'_, Buffer>) -> Result<(), Failure<Buffer>> {
        match self.channel.is_known_to_have_ended() {
            true => Err(Failure::new(ledger::disconnected(), request.into_carried())),
            false => self.jetty().post_owned(request.to(self.target())),
        }
    }

    /// What the peer sent with its request or its acceptance.
    pub fn private_data(&self) -> &[u8] {
        &self.joined.peer.private_data
    }

    /// The sizes that the peer announced.
    pub fn peer_sizes(&self) -> Sizes {
        self.joined.peer.sizes
    }

    /// This end of the TCP connection.
    pub fn local_addr(&self) -> SocketAddr {
        self.channel.local
    }

    /// The other end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.channel.peer
    }

    /// Tells the peer, and moves the jetty to ERROR, which flushes its requests (ST-9). The jetty
    /// refuses later posts, since they would never get a record.
    pub fn disconnect(&self) -> Result<()> {
        self.jetty().ledger().set_closed(true);
        let flushed = self.jetty().set_state(JettyState::Error);
        self.channel.hang_up();
        Ok(flushed?)
    }

    /// Waits until either side disconnects or the peer dies, and says whether that happened within
    /// `timeout`. Stray TCP data ends the connection with an error.
    pub fn wait_disconnect(&self, timeout: Duration) -> Result<bool> {
        let deadline = sys::deadline(timeout);
        loop {
            let left = sys::time_left(deadline);
            let ended = self.channel.has_ended()?;
            if ended || left.is_zero() {
                return Ok(ended);
            }
            sys::wait_readable([self.as_fd()], left).map_err(Error::waiting)?;
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.socket.as_fd()
    }
}
