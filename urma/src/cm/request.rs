//! A client that waits for an answer, and what else a handshake for a jetty can come to.

use std::net::SocketAddr;
use std::sync::Weak;
use std::time::Duration;

use super::config::{Config, check_private_data};
use super::connection::Connection;
use super::queues::Queues;
use crate::handshake::{
    Error, ErrorKind, Handshakes, Hello, Key, Offer, Progress, Result, Side, SideChannel, Sizes,
    Turn,
};
use crate::{Context, TransMode, sys};

/// The least that a client may take over its acknowledgement, however many others wait.
const MIN_PATIENCE: Duration = Duration::from_secs(1);
/// How long a listener's work must lie untouched to show that no thread is serving it.
const NEGLECT: Duration = Duration::from_millis(100);

pub(crate) enum Outcome {
    Request(ConnectRequest),
    Established(Connection),
    Ended,
}

impl Turn<Queues> {
    /// Takes the handshake's next step.
    pub(crate) fn advance(self) -> Result<Outcome> {
        let agreement = match self.take()? {
            Progress::Hello(server, hello) => {
                return ConnectRequest::new(&server, hello).map(Outcome::Request);
            }
            Progress::Replied(replied) => replied.acknowledge(Ok(()))?,
            Progress::Agreed(agreement) => agreement,
            Progress::Ended => return Ok(Outcome::Ended),
        };
        let connection = Connection::new(agreement.queues?, agreement.channel);
        Ok(Outcome::Established(connection))
    }

    /// The last step of a connect or an accept.
    pub(crate) fn establish(self) -> Result<Connection> {
        match self.advance()? {
            Outcome::Established(connection) => Ok(connection),
            Outcome::Request(_) | Outcome::Ended => unreachable!("it neither listens nor watches"),
        }
    }
}

/// What a listener says to a client, with the private data to send along.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// Yes.
    Accept(Vec<u8>),
    /// No.
    Reject(Vec<u8>),
}

/// A client that waits for an answer. Dropping it closes the connection without one.
#[derive(Debug)]
pub struct ConnectRequest(Box<Inner>);

#[derive(Debug)]
struct Inner {
    channel: SideChannel,
    offer: Offer,
    context: Context,
    config: Config,
    /// The blocking listener that it came through, if any.
    listener: Weak<Handshakes<Queues>>,
}

impl ConnectRequest {
    fn new((context, config): &(Context, Config), Hello { channel, offer }: Hello) -> Result<Self> {
        let offer = offer.map_err(|error| channel.refuse_hello(Queues::SERVICE, error))?;
        Ok(Self(Box::new(Inner {
            channel,
            offer,
            context: context.clone(),
            config: config.clone(),
            listener: Weak::new(),
        })))
    }

    pub(super) fn through(mut self, listener: Weak<Handshakes<Queues>>) -> Self {
        self.0.listener = listener;
        self
    }

    /// The client's end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.0.channel.peer
    }

    /// What the client sent along.
    pub fn private_data(&self) -> &[u8] {
        &self.0.offer.private_data
    }

    /// The sizes that the client announced.
    pub fn peer_sizes(&self) -> Sizes {
        self.0.offer.sizes
    }

    /// The mode that the client chose: RC or RM.
    pub fn mode(&self) -> TransMode {
        self.0.offer.jetty.queue.trans_mode
    }

    /// The settings that an acceptance will use, which start as the listener's.
    pub fn config_mut(&mut self) -> &mut Config {
        &mut self.0.config
    }

    /// Accepts, and waits up to the configured timeout for the client's acknowledgement.
    ///
    /// If other clients are waiting and no thread is serving the listener, a silent client gets only
    /// a tenth of that, and at least a second. It holds up nobody at all in
    /// [`Listener::accept_with`](super::Listener::accept_with) or [`EventChannel::accept`](super::EventChannel::accept).
    pub fn accept(self, private_data: &[u8]) -> Result<Connection> {
        let (peer, listener) = (self.peer_addr(), self.0.listener.clone());
        let mut patience = MIN_PATIENCE.max(self.0.config.timeout / 10);
        let handshakes = Handshakes::new()?;
        self.start_accept(&handshakes, private_data)?;
        let mut last_mark = None;
        loop {
            if let Some(turn) = handshakes.next(sys::deadline(patience))? {
                return turn.establish();
            }
            let mark = listener
                .upgrade()
                .and_then(|listener| listener.backlog_mark());
            if mark.is_some() && mark == last_mark {
                let message =
                    format!("{peer} went silent in the handshake, while other clients waited");
                return Err(Error::new(ErrorKind::TimedOut, message));
            }
            last_mark = mark;
            patience = NEGLECT;
        }
    }

    /// Says no. The client finds `private_data` in its error. Never waits.
    pub fn reject(self, private_data: &[u8]) -> Result<()> {
        check_private_data(private_data)?;
        self.0.channel.reject_hello(Queues::SERVICE, private_data)
    }

    /// Replies, and leaves the wait for an acknowledgement to `handshakes`.
    pub(crate) fn answer(self, handshakes: &Handshakes<Queues>, answer: &Answer) -> Result<()> {
        match answer {
            Answer::Accept(private_data) => self.start_accept(handshakes, private_data).map(drop),
            Answer::Reject(private_data) => self.reject(private_data),
        }
    }

    pub(super) fn start_accept(
        self,
        handshakes: &Handshakes<Queues>,
        private_data: &[u8],
    ) -> Result<Key> {
        let Inner {
            channel,
            offer,
            context,
            mut config,
            ..
        } = *self.0;
        config.mode = offer.jetty.queue.trans_mode;
        config.tp_type = Some(offer.jetty.queue.tp_type);
        let hello = Hello {
            channel,
            offer: Ok(offer),
        };
        handshakes.answer(hello, false, config.timeout, |_| {
            Queues::new(&context, &config, private_data)
        })
    }
}
