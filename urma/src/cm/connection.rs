//! An established connection.

use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use urma_provider_api::TargetType;

use super::link::{self, Link};
use super::message::Offer;
use super::{Config, Error, ErrorKind, Operation, Result, Sizes};
use crate::{Context, Jetty, JettyState, Jfc, Jfr, Request, Target, TransMode, sys};

/// About 1 ms: a peer may well send before this side has posted its first receive.
const MIN_RNR_TIMER: u8 = 9;

/// One side's queues, with a fresh random token.
#[derive(Debug)]
pub(super) struct Queues {
    jetty: Jetty,
    send_jfc: Jfc,
    recv_jfc: Jfc,
    sizes: Sizes,
}

impl Queues {
    pub(super) fn new(context: &Context, config: &Config, mode: TransMode) -> Result<Self> {
        let jfc = |depth: u32| match &config.jfce {
            Some(jfce) => Jfc::with_jfce(jfce, depth + 1),
            None => Jfc::new(context, depth + 1),
        };
        let (send_jfc, recv_jfc) = (jfc(config.send_depth)?, jfc(config.recv_depth)?);
        let jfr = Jfr::builder(&recv_jfc, mode)
            .depth(config.recv_depth)
            .max_sge(config.max_sge)
            .tp_type(config.tp_type.unwrap_or(context.tp_type()))
            .min_rnr_timer(MIN_RNR_TIMER)
            .build()?;
        let jetty = Jetty::builder(&send_jfc, &jfr)
            .depth(config.send_depth)
            .max_sge(config.max_sge)
            .max_inline_data(config.max_inline_data)
            .rnr_retry(config.rnr_retry)
            .err_timeout(config.err_timeout)
            .build()?;
        let sizes = config.sizes();
        Ok(Self {
            jetty,
            send_jfc,
            recv_jfc,
            sizes,
        })
    }

    pub(super) fn offer(&self, private_data: &[u8]) -> Offer {
        Offer {
            sizes: self.sizes,
            jetty: self.jetty.descriptor(),
            private_data: private_data.to_vec(),
        }
    }

    pub(super) fn join(self, peer: Offer) -> Result<Joined> {
        let target = peer.take_up(&self.jetty)?;
        Ok(Joined {
            queues: self,
            target,
            peer,
        })
    }
}

impl Offer {
    /// Imports the offered jetty, and binds an RC `jetty` to it.
    pub(crate) fn take_up(&self, jetty: &Jetty) -> Result<Target> {
        let (mode, offered) = (jetty.cfg().trans_mode, &self.jetty.queue);
        if (offered.trans_mode, offered.target_type) != (mode, TargetType::Jetty) {
            let (other, kind) = (offered.trans_mode, offered.target_type);
            let message = format!("an {other} {kind} was offered to an {mode} jetty");
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        let target = jetty.context().import(&self.jetty)?;
        if mode == TransMode::Rc {
            jetty.bind(&target)?;
        }
        Ok(target)
    }
}

/// Queues that know their peer.
#[derive(Debug)]
pub(super) struct Joined {
    queues: Queues,
    target: Target,
    peer: Offer,
}

/// A jetty that is ready to talk to one peer, with its two JFCs.
///
/// Dropping it disconnects, and abandons the requests that are still outstanding.
#[derive(Debug)]
pub struct Connection {
    joined: Box<Joined>,
    pub(super) link: Arc<Link>,
    /// Its event channel's wait for the end.
    pub(super) watch: Option<Operation>,
}

impl Connection {
    pub(super) fn new(joined: Box<Joined>, link: Link) -> Self {
        let link = Arc::new(link);
        Self {
            joined,
            link,
            watch: None,
        }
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

    /// Posts a request to the peer, in either mode.
    #[inline]
    pub fn post(&self, request: Request<'_>) -> crate::Result<()> {
        self.jetty().post(request.to(self.target()))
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
        self.link.local
    }

    /// The other end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.link.peer
    }

    /// Tells the peer, and moves the jetty to ERROR, which flushes its requests (ST-9).
    pub fn disconnect(&self) -> Result<()> {
        let flushed = self.jetty().set_state(JettyState::Error);
        // This fails only if the connection has ended already.
        drop(self.link.socket.shutdown(Shutdown::Both));
        Ok(flushed?)
    }

    /// Waits until either side disconnects or the peer dies, and says whether that happened within
    /// `timeout`. Stray TCP data ends the connection with an error.
    pub fn wait_disconnect(&self, timeout: Duration) -> Result<bool> {
        let deadline = link::deadline(timeout);
        loop {
            let left = link::time_left(deadline);
            let ended = self.link.has_ended();
            let ended = ended.inspect_err(|_| drop(self.link.socket.shutdown(Shutdown::Both)))?;
            if ended || left.is_zero() {
                return Ok(ended);
            }
            sys::wait_readable([self.link.socket.as_fd()], left)
                .map_err(|error| Error::from_io(ErrorKind::Io, "wait for a socket", &error))?;
        }
    }
}
