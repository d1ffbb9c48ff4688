//! The steps of a handshake for a jetty: hello, reply, acknowledgement.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::config::check_private_data;
use super::connection::{Joined, Queues};
use super::link::{self, Link};
use super::message::{self, Offer, Service, Step, Verdict};
use super::reactor::{Done, Key, Outcome, Reactor};
use super::{Config, Connection, Error, ErrorKind, Event, Id, Result, Sizes};
use crate::{Context, TransMode};

const SERVICE: Service = Service::Jetty;

/// What a job waits for.
pub(super) enum Awaiting {
    Hello(Arc<(Context, Config)>),
    Reply(Box<Queues>),
    Ack(Box<Joined>),
    End(Id),
}

impl Reactor<Awaiting> {
    pub(super) fn start_listen(
        &self,
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
    ) -> Result<(Key, SocketAddr)> {
        config.check(context)?;
        let (socket, bound) = link::listen(addr, config.backlog)?;
        let server = Arc::new((context.clone(), config.clone()));
        let key = self.listen(socket, config.timeout, move || {
            Awaiting::Hello(server.clone())
        })?;
        Ok((key, bound))
    }

    pub(super) fn start_connect(
        &self,
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
        private_data: &[u8],
    ) -> Result<Key> {
        config.check(context)?;
        check_private_data(private_data)?;
        let addrs = link::resolve(addr)?;
        let queues = Queues::new(context, config, config.mode)?;
        let offer = Verdict::Offer(queues.offer(private_data));
        let hello = message::encode(Step::Hello, SERVICE, &offer);
        let deadline = link::deadline(config.timeout);
        Ok(self.dial(addrs, hello, deadline, Awaiting::Reply(Box::new(queues))))
    }

    pub(super) fn start_accept(&self, request: ConnectRequest, private_data: &[u8]) -> Result<Key> {
        let mode = request.mode();
        let Hello {
            link,
            offer,
            context,
            mut config,
        } = *request.0;
        config.tp_type = Some(offer.jetty.queue.tp_type);
        let prepare = || {
            config.check(&context)?;
            check_private_data(private_data)?;
            let queues = Queues::new(&context, &config, mode)?;
            Ok((queues.offer(private_data), queues.join(offer)?))
        };
        let (reply, joined) =
            prepare().map_err(|error| link.refuse(Step::Reply, SERVICE, error))?;
        link.send(Step::Reply, SERVICE, &Verdict::Offer(reply))?;
        let deadline = link::deadline(config.timeout);
        self.receive(link, deadline, Awaiting::Ack(Box::new(joined)))
    }
}

impl Done<Awaiting> {
    /// Takes the handshake's next step, and says what came of it.
    pub(super) fn into_event(self) -> Event {
        let id = match self.tag {
            Awaiting::End(id) => id,
            _ => Id(self.key),
        };
        let established = |connection| Event::Established { id, connection };
        let event = match (self.tag, self.outcome) {
            (_, Outcome::Failed(error)) => Err(error),
            (Awaiting::End(_), _) | (_, Outcome::Ended) => Ok(Event::Disconnected { id }),
            (Awaiting::Hello(server), Outcome::Message(link, bytes)) => {
                on_hello(&server, link, &bytes).map(|request| Event::Request { id, request })
            }
            (Awaiting::Reply(queues), Outcome::Message(link, bytes)) => {
                on_reply(*queues, link, &bytes).map(established)
            }
            (Awaiting::Ack(joined), Outcome::Message(link, bytes)) => {
                on_ack(joined, link, &bytes).map(established)
            }
        };
        event.unwrap_or_else(|error| match error.kind() {
            ErrorKind::Rejected => Event::Rejected { id, error },
            ErrorKind::Unreachable => Event::Unreachable { id, error },
            _ => Event::Error { id, error },
        })
    }
}

fn on_hello(server: &(Context, Config), link: Link, bytes: &[u8]) -> Result<ConnectRequest> {
    let offer = match link.decode(bytes, Step::Hello, SERVICE)? {
        Verdict::Offer(offer) if offer.jetty.queue.trans_mode != TransMode::Um => offer,
        verdict => return Err(link.refuse(Step::Reply, SERVICE, failure(verdict))),
    };
    let (context, config) = server.clone();
    Ok(ConnectRequest(Box::new(Hello {
        link,
        offer,
        context,
        config,
    })))
}

fn on_reply(queues: Queues, link: Link, bytes: &[u8]) -> Result<Connection> {
    let joined = match link.decode(bytes, Step::Reply, SERVICE)? {
        Verdict::Offer(offer) => queues.join(offer),
        verdict => Err(failure(verdict)),
    };
    let joined = joined.map_err(|error| link.refuse(Step::Ack, SERVICE, error))?;
    link.send(Step::Ack, SERVICE, &Verdict::Confirm)?;
    Ok(Connection::new(Box::new(joined), link))
}

fn on_ack(joined: Box<Joined>, link: Link, bytes: &[u8]) -> Result<Connection> {
    match link.decode(bytes, Step::Ack, SERVICE)? {
        Verdict::Confirm => Ok(Connection::new(joined, link)),
        verdict => Err(failure(verdict)),
    }
}

/// Why a verdict that was not the one hoped for ends the handshake.
pub(crate) fn failure(verdict: Verdict) -> Error {
    match verdict {
        Verdict::Reject(private_data) => Error::rejected(private_data),
        Verdict::Tcp(reason) | Verdict::Refuse(reason) => {
            Error::new(ErrorKind::Incompatible, reason)
        }
        Verdict::Offer(_) | Verdict::Confirm => Error::new(
            ErrorKind::Incompatible,
            "the peer insists on a transport that was not offered",
        ),
    }
}

/// A client that waits for an answer. Dropping it closes the connection without one.
#[derive(Debug)]
pub struct ConnectRequest(Box<Hello>);

#[derive(Debug)]
struct Hello {
    link: Link,
    offer: Offer,
    context: Context,
    config: Config,
}

impl ConnectRequest {
    /// The client's end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.0.link.peer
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
    /// A client that goes silent holds up this thread meanwhile. It holds up nothing in
    /// [`Listener::accept`](super::Listener::accept) or [`EventChannel::accept`](super::EventChannel::accept).
    pub fn accept(self, private_data: &[u8]) -> Result<Connection> {
        let reactor = Reactor::new()?;
        reactor.start_accept(self, private_data)?;
        super::blocking::established(&reactor)
    }

    /// Says no. The client finds `private_data` in its error. Never waits.
    pub fn reject(self, private_data: &[u8]) -> Result<()> {
        check_private_data(private_data)?;
        let verdict = Verdict::Reject(private_data.to_vec());
        self.0.link.send(Step::Reply, SERVICE, &verdict)
    }
}
