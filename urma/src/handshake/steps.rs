//! What each side does with each message.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use urma_provider_api::TargetType;

use super::error::{Error, ErrorKind, Result};
use super::message::{self, Offer, Service, Step, Verdict};
use super::reactor::{Done, Key, Outcome, Reactor};
use super::side_channel::{self, SideChannel};
use crate::{Jetty, Target, TransMode, sys};

/// One side's queues, for one kind of service.
pub(crate) trait Side: Sized + Send + 'static {
    const SERVICE: Service;
    /// An offer of fewer receives cannot be taken up.
    const MIN_RECEIVES: u32;
    /// The queues, once they know their peer.
    type Joined: Send + 'static;
    /// What a listener passes along with each hello.
    type Server: Clone + Send + 'static;

    fn offer(&self) -> Offer;
    fn join(self, peer: Offer) -> Result<Self::Joined>;
}

impl Offer {
    /// Imports the offered jetty, and binds an RC `jetty` to it.
    pub(crate) fn take_up(&self, jetty: &Jetty) -> Result<Target> {
        let (mode, mut offered) = (jetty.cfg().trans_mode, self.jetty);
        let (other, kind) = (offered.queue.trans_mode, offered.queue.target_type);
        if (other, kind) != (mode, TargetType::Jetty) {
            let message = format!("an {other} {kind} was offered to an {mode} jetty");
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        // The jetty's priority is of this type, and a server of release 0.1.0 always offers RTP.
        offered.queue.tp_type = jetty.jfr().tp_type();
        let target = jetty.context().import(&offered)?;
        if mode == TransMode::Rc {
            jetty.bind(&target)?;
        }
        Ok(target)
    }
}

/// How a side stands: ready for URMA, or with its reason for TCP.
struct Plan<Q> {
    queues: Result<Box<Q>>,
    fallback: bool,
}

impl<Q> Plan<Q> {
    /// Fails if there are no queues, and TCP is forbidden.
    fn new(queues: Result<Q>, fallback: bool) -> Result<Self> {
        match queues.map(Box::new) {
            Err(reason) if !fallback => Err(reason),
            queues => Ok(Self { queues, fallback }),
        }
    }

    fn and_then<R>(self, next: impl FnOnce(Q) -> Result<R>) -> Result<Plan<R>> {
        Plan::new(self.queues.and_then(|queues| next(*queues)), self.fallback)
    }

    fn verdict(&self, for_urma: impl FnOnce(&Q) -> Verdict) -> Verdict {
        match &self.queues {
            Ok(queues) => for_urma(queues),
            Err(reason) => Verdict::Tcp(reason.to_string()),
        }
    }
}

/// What a job waits for.
enum Awaiting<S: Side> {
    Hello(S::Server),
    Reply(Plan<S>),
    Ack(Plan<S::Joined>),
    /// The end of the connection that this job established.
    End(Key),
}

/// Any number of handshakes behind one descriptor, which is readable when one has a [`Turn`].
pub(crate) struct Handshakes<S: Side> {
    reactor: Reactor<Awaiting<S>>,
    visits: AtomicU64,
}

impl<S: Side> Handshakes<S> {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            reactor: Reactor::new()?,
            visits: AtomicU64::new(0),
        })
    }

    /// Takes clients until cancelled, and gives each `timeout` for its hello.
    pub(crate) fn listen(
        &self,
        addr: impl ToSocketAddrs,
        backlog: u32,
        timeout: Duration,
        server: S::Server,
    ) -> Result<(Key, SocketAddr)> {
        let (socket, bound) = side_channel::listen(addr, backlog)?;
        let tag = move || Awaiting::Hello(server.clone());
        Ok((self.reactor.listen(socket, timeout, tag)?, bound))
    }

    /// The client's first step: connects, and says hello.
    pub(crate) fn dial(
        &self,
        addrs: Vec<SocketAddr>,
        queues: Result<S>,
        fallback: bool,
        deadline: Instant,
    ) -> Result<Key> {
        let plan = Plan::new(queues, fallback)?;
        let proposal = plan.verdict(|queues| Verdict::Offer(queues.offer()));
        let hello = message::encode(Step::Hello, S::SERVICE, &proposal);
        Ok(self
            .reactor
            .dial(addrs, hello, deadline, Awaiting::Reply(plan)))
    }

    /// The server's first step: makes queues for the client's offer, and replies.
    pub(crate) fn answer(
        &self,
        Hello { channel, offer }: Hello,
        fallback: bool,
        timeout: Duration,
        prepare: impl FnOnce(&Offer) -> Result<S>,
    ) -> Result<Key> {
        let prepared = offer.and_then(|offer| {
            let queues = prepare(&offer)?;
            Ok((queues.offer(), queues.join(offer)?))
        });
        let refuse = |error| channel.refuse(Step::Reply, S::SERVICE, error);
        let plan = Plan::new(prepared, fallback).map_err(refuse)?;
        let reply = plan.verdict(|(own, _)| Verdict::Offer(own.clone()));
        channel.send(Step::Reply, S::SERVICE, &reply)?;
        let awaiting = Awaiting::Ack(plan.and_then(|(_, joined)| Ok(joined))?);
        self.reactor
            .receive(channel, sys::deadline(timeout), awaiting)
    }

    /// Waits for the end of the connection that the job `key` established.
    pub(crate) fn watch(&self, channel: Arc<SideChannel>, key: Key) -> Result<Key> {
        self.reactor.watch(channel, Awaiting::End(key))
    }

    pub(crate) fn cancel(&self, key: Key) {
        self.reactor.cancel(key);
    }

    /// The next turn, if one is due.
    pub(crate) fn try_next(&self) -> Result<Option<Turn<S>>> {
        self.visits.fetch_add(1, Ordering::Relaxed);
        Ok(self.reactor.try_next()?.map(Turn))
    }

    /// The next turn, or `None` at the deadline. No lock is held while it waits.
    pub(crate) fn next(&self, deadline: Instant) -> Result<Option<Turn<S>>> {
        loop {
            let left = sys::time_left(deadline);
            let turn = self.try_next()?;
            if turn.is_some() || left.is_zero() {
                return Ok(turn);
            }
            sys::wait_readable([self.as_fd()], left).map_err(Error::waiting)?;
        }
    }

    /// The turn of its only handshake, which has a deadline of its own.
    pub(crate) fn finish(&self) -> Result<Turn<S>> {
        loop {
            if let Some(turn) = self.next(sys::deadline(Duration::MAX))? {
                return Ok(turn);
            }
        }
    }

    /// While work is due, a number that changes whenever a thread attends to it.
    pub(crate) fn backlog_mark(&self) -> Option<u64> {
        let is_due = matches!(
            sys::wait_readable([self.as_fd()], Duration::ZERO),
            Ok([true])
        );
        is_due.then(|| self.visits.load(Ordering::Relaxed))
    }
}

impl<S: Side> AsFd for Handshakes<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reactor.as_fd()
    }
}

impl<S: Side> AsRawFd for Handshakes<S> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// A message that has come, or the lack of one.
pub(crate) struct Turn<S: Side>(Done<Awaiting<S>>);

/// What came of a [`Turn`].
pub(crate) enum Progress<S: Side> {
    /// A client waits for [`Handshakes::answer`].
    Hello(S::Server, Hello),
    /// The server waits for [`Replied::acknowledge`].
    Replied(Replied<S>),
    /// The client has acknowledged.
    Agreed(Agreement<S::Joined>),
    /// A watched connection has ended.
    Ended,
}

impl<S: Side> Turn<S> {
    /// The job that it belongs to; for a new client, the listener.
    pub(crate) fn key(&self) -> Key {
        match self.0.tag {
            Awaiting::End(key) => key,
            _ => self.0.key,
        }
    }

    /// Whether no message came, so that taking it only deletes the handshake's queues.
    #[cfg(feature = "tokio")]
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.0.outcome, Outcome::Failed(_))
    }

    /// Reads the message and acts on it. For a reply, that imports and binds.
    pub(crate) fn take(self) -> Result<Progress<S>> {
        let (channel, bytes) = match self.0.outcome {
            Outcome::Message(channel, bytes) => (channel, bytes),
            Outcome::Ended => return Ok(Progress::Ended),
            Outcome::Failed(error) => return Err(error),
        };
        match self.0.tag {
            Awaiting::Hello(server) => {
                let offer = read_proposal::<S>(&channel, &bytes, Step::Hello)?;
                Ok(Progress::Hello(server, Hello { channel, offer }))
            }
            Awaiting::Reply(plan) => {
                let offer = read_proposal::<S>(&channel, &bytes, Step::Reply)?;
                let refuse = |error| channel.refuse(Step::Ack, S::SERVICE, error);
                let plan = plan
                    .and_then(|queues| queues.join(offer?))
                    .map_err(refuse)?;
                Ok(Progress::Replied(Replied { channel, plan }))
            }
            Awaiting::Ack(plan) => {
                let queues = match channel.decode(&bytes, Step::Ack, S::SERVICE)? {
                    Verdict::Confirm if plan.queues.is_ok() => plan.queues,
                    ack @ Verdict::Tcp(_) => plan.and_then(|_| Err(failure(ack)))?.queues,
                    ack => return Err(failure(ack)),
                };
                Ok(Progress::Agreed(Agreement { channel, queues }))
            }
            Awaiting::End(_) => Ok(Progress::Ended),
        }
    }
}

/// The offer in a hello or a reply, or else the peer's reason for TCP. Anything else ends the
/// handshake.
fn read_proposal<S: Side>(
    channel: &SideChannel,
    bytes: &[u8],
    step: Step,
) -> Result<Result<Offer>> {
    let answer = if step == Step::Hello {
        Step::Reply
    } else {
        Step::Ack
    };
    match channel.decode(bytes, step, S::SERVICE)? {
        Verdict::Offer(offer) if offer.sizes.recv_depth < S::MIN_RECEIVES => {
            Ok(Err(failure(message::too_small(offer.sizes))))
        }
        Verdict::Offer(offer) if offer.jetty.queue.trans_mode != TransMode::Um => Ok(Ok(offer)),
        verdict @ (Verdict::Offer(_) | Verdict::Tcp(_)) => Ok(Err(failure(verdict))),
        verdict => Err(channel.refuse(answer, S::SERVICE, failure(verdict))),
    }
}

/// Why a verdict that was not the one hoped for rules URMA out.
fn failure(verdict: Verdict) -> Error {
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

/// A client that waits for a reply.
pub(crate) struct Hello {
    pub(crate) channel: SideChannel,
    /// Its jetty, or why it cannot use URMA.
    pub(crate) offer: Result<Offer>,
}

/// A client that has the server's reply.
pub(crate) struct Replied<S: Side> {
    channel: SideChannel,
    plan: Plan<S::Joined>,
}

impl<S: Side> Replied<S> {
    /// Its queues, unless it will use TCP.
    pub(crate) fn queues(&mut self) -> Option<&mut S::Joined> {
        self.plan.queues.as_deref_mut().ok()
    }

    /// The client's last step. `tried` says whether its queues turned out to work.
    pub(crate) fn acknowledge(self, tried: Result<()>) -> Result<Agreement<S::Joined>> {
        let Self { channel, plan } = self;
        let refuse = |error| channel.refuse(Step::Ack, S::SERVICE, error);
        let plan = plan
            .and_then(|queues| tried.map(|()| queues))
            .map_err(refuse)?;
        channel.send(Step::Ack, S::SERVICE, &plan.verdict(|_| Verdict::Confirm))?;
        let queues = plan.queues;
        Ok(Agreement { channel, queues })
    }
}

/// A finished handshake.
pub(crate) struct Agreement<Q> {
    pub(crate) channel: SideChannel,
    /// The queues, or why both sides will use TCP.
    pub(crate) queues: Result<Box<Q>>,
}
