//! Making streams: the handshake, and the choice between URMA and TCP.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::flow::{CONTROL_RECEIVES, Flow};
use super::pipe::Pipe;
use super::pool::Pool;
use super::{Carrier, Config, Stream};
use crate::cm::link::{self, Link};
use crate::cm::message::{self, Service, Step, Verdict};
use crate::cm::reactor::{Done, Outcome, Reactor};
use crate::cm::{self, Error, ErrorKind, Result};
use crate::{Context, Options, Status, Urma};

const SERVICE: Service = Service::Stream;

/// How a side stands during a handshake: ready for URMA, or with its reason for TCP.
type Plan = Result<Box<Flow>>;

/// A device, a buffer pool and settings, shared by all the streams made from it and its clones.
#[derive(Clone)]
pub struct Endpoint(Arc<Inner>);

struct Inner {
    config: Config,
    /// The pool, or why there is no device.
    pool: Result<Arc<Pool>>,
    pipes: Mutex<Vec<Weak<Pipe>>>,
}

impl Endpoint {
    /// An endpoint on `context`. With `None`, all its streams use TCP.
    pub fn new(context: Option<&Context>, config: &Config) -> Result<Self> {
        let no_device = || Error::new(ErrorKind::Device, "there is no URMA device");
        Self::on(context.cloned().ok_or_else(no_device), config)
    }

    /// An endpoint on the first device of the provider that the environment selects, or on TCP if
    /// that has none. A wrong variable is an error.
    pub fn from_env(config: &Config) -> Result<Self> {
        let wrong = |error: crate::Error| Error::new(ErrorKind::InvalidInput, error.reason());
        let options = Options::from_env().map_err(wrong)?;
        match Urma::with_options(&options).and_then(|urma| urma.open()) {
            Err(error) if error.status() == Status::EINVAL => Err(wrong(error)),
            context => Self::on(context.map_err(Error::from), config),
        }
    }

    fn on(context: Result<Context>, config: &Config) -> Result<Self> {
        config.check(context.as_ref().ok().map(|context| &context.attr().cap))?;
        let pool = match context {
            Ok(context) => Ok(Pool::new(&context, config.block_size, config.pool_blocks)),
            Err(error) if config.fallback => Err(error),
            Err(error) => return Err(error),
        };
        let (config, pipes) = (config.clone(), Mutex::default());
        Ok(Self(Arc::new(Inner {
            config,
            pool,
            pipes,
        })))
    }

    /// Its context, if it has a device.
    pub fn context(&self) -> Option<&Context> {
        self.0.pool.as_ref().ok().map(|pool| pool.context())
    }

    /// How many blocks of its pool are in use.
    pub fn blocks_in_use(&self) -> usize {
        self.0.pool.as_ref().map_or(0, |pool| pool.lent())
    }

    /// Binds and listens. Port 0 takes any free port.
    pub fn listen(&self, addr: impl ToSocketAddrs) -> Result<Listener> {
        let (socket, addr) = link::listen(addr, self.0.config.backlog)?;
        let reactor = Reactor::new()?;
        reactor.listen(socket, self.0.config.timeout, || None)?;
        let endpoint = self.clone();
        Ok(Listener {
            reactor,
            addr,
            endpoint,
        })
    }

    /// Connects to a listener, within [`Config::timeout`]. A name's addresses are tried in turn.
    pub fn connect(&self, addr: impl ToSocketAddrs) -> Result<Stream> {
        let addrs = link::resolve(addr)?;
        let deadline = link::deadline(self.0.config.timeout);
        let plan = self.permit(self.new_flow())?;
        let reactor = Reactor::new()?;
        let hello = message::encode(Step::Hello, SERVICE, &proposal(&plan));
        reactor.dial(addrs, hello, deadline, ());
        let (link, reply) = message_of(reactor.finish()?.outcome, Step::Reply)?;

        let plan = join(plan, reply)
            .and_then(|plan| self.permit(plan.and_then(|flow| probe(flow, deadline))));
        let plan = plan.map_err(|error| link.refuse(Step::Ack, SERVICE, error))?;
        let ack = match &plan {
            Ok(_) => Verdict::Confirm,
            Err(_) => proposal(&plan),
        };
        link.send(Step::Ack, SERVICE, &ack)?;
        self.stream(link, plan)
    }

    /// The server's answer to a hello.
    fn reply(&self, link: &Link, hello: Verdict) -> Result<Plan> {
        let plan = match hello {
            Verdict::Offer(_) => join(self.new_flow(), hello),
            Verdict::Tcp(_) => Ok(Err(cm::failure(hello))),
            _ => Err(cm::failure(hello)),
        };
        let plan = plan.and_then(|plan| self.permit(plan));
        let plan = plan.map_err(|error| link.refuse(Step::Reply, SERVICE, error))?;
        link.send(Step::Reply, SERVICE, &proposal(&plan))?;
        Ok(plan)
    }

    /// The server's last step.
    fn conclude(&self, link: Link, plan: Plan, ack: Verdict) -> Result<Stream> {
        let plan = match (plan, ack) {
            (Ok(flow), Verdict::Confirm) => Ok(flow),
            (Err(reason), Verdict::Tcp(_)) => Err(reason),
            (Ok(_), ack @ Verdict::Tcp(_)) => Err(cm::failure(ack)),
            (_, ack) => return Err(cm::failure(ack)),
        };
        self.stream(link, self.permit(plan)?)
    }

    fn new_flow(&self) -> Plan {
        let pool = self.0.pool.as_ref().map_err(Error::clone)?;
        let flow = match Flow::new(pool, &self.0.config) {
            Err(error) if error.kind() == ErrorKind::Exhausted => {
                // Streams that wrote and then fell idle have not yet returned what they borrowed.
                let pipes = self.0.pipes.lock().clone();
                pipes
                    .iter()
                    .filter_map(Weak::upgrade)
                    .for_each(|pipe| pipe.reclaim());
                Flow::new(pool, &self.0.config)
            }
            flow => flow,
        };
        flow.map(Box::new)
    }

    /// Fails a plan to use TCP, if the fallback is forbidden.
    fn permit(&self, plan: Plan) -> Result<Plan> {
        match plan {
            Err(reason) if !self.0.config.fallback => Err(reason),
            plan => Ok(plan),
        }
    }

    fn stream(&self, link: Link, plan: Plan) -> Result<Stream> {
        let link = Arc::new(link);
        let carrier = match plan {
            Ok(flow) => {
                let pipe = Arc::new(Pipe::new(*flow, link.clone(), self.0.config.timeout));
                let mut pipes = self.0.pipes.lock();
                if pipes.len() == pipes.capacity() {
                    pipes.retain(|pipe| pipe.strong_count() > 0);
                }
                pipes.push(Arc::downgrade(&pipe));
                Carrier::Urma(pipe)
            }
            Err(reason) => {
                tracing::info!(peer = %link.peer, %reason, "a stream falls back to TCP");
                (link.socket.set_nonblocking(false))
                    .map_err(|error| Error::from_io(ErrorKind::Io, "set up a socket", &error))?;
                let reason = reason.to_string();
                Carrier::Tcp { reason }
            }
        };
        Ok(Stream::new(link, carrier))
    }
}

debug_as!(Endpoint, |endpoint| endpoint.context());

fn proposal(plan: &Plan) -> Verdict {
    match plan {
        Ok(flow) => Verdict::Offer(flow.offer()),
        Err(reason) => Verdict::Tcp(reason.to_string()),
    }
}

fn message_of(outcome: Outcome, step: Step) -> Result<(Link, Verdict)> {
    let (link, bytes) = match outcome {
        Outcome::Message(link, bytes) => (link, bytes),
        Outcome::Failed(error) => return Err(error),
        Outcome::Ended => unreachable!("streams have no reactor watch their links"),
    };
    let verdict = match link.decode(&bytes, step, SERVICE)? {
        Verdict::Offer(offer) if offer.sizes.recv_depth <= CONTROL_RECEIVES => {
            message::too_small(offer.sizes)
        }
        verdict => verdict,
    };
    Ok((link, verdict))
}

/// What comes of this side's plan and the peer's proposal.
fn join(plan: Plan, proposal: Verdict) -> Result<Plan> {
    match proposal {
        Verdict::Offer(offer) => Ok(plan.and_then(|mut flow| flow.join(&offer).map(|()| flow))),
        Verdict::Tcp(_) => Ok(plan.and(Err(cm::failure(proposal)))),
        _ => Err(cm::failure(proposal)),
    }
}

/// Checks that the two devices reach each other: they may be of different kinds, or firewalled. It
/// takes at most half the time that is left, so that a fallback can still finish.
fn probe(mut flow: Box<Flow>, deadline: Instant) -> Plan {
    let deadline = link::deadline(link::time_left(deadline) / 2);
    let unreachable = |cause: &dyn std::fmt::Display| {
        let message = format!("the server's device cannot be reached: {cause}");
        Error::new(ErrorKind::Incompatible, message)
    };
    flow.probe();
    loop {
        let left = link::time_left(deadline);
        flow.jfc.arm(false)?;
        flow.progress();
        if flow.is_delivered().map_err(|error| unreachable(&error))? {
            return Ok(flow);
        } else if left.is_zero() {
            return Err(unreachable(&"it did not answer in time"));
        }
        flow.jfce.wait(left)?;
    }
}

/// A listening socket. Its handshakes advance, all at once, while a thread waits on it.
///
/// A client whose handshake fails is logged and skipped.
pub struct Listener {
    /// A client's tag is `None` until its hello has been answered.
    reactor: Reactor<Option<Plan>>,
    addr: SocketAddr,
    endpoint: Endpoint,
}

impl Listener {
    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.addr
    }

    /// Waits for the next stream.
    pub fn accept(&self) -> Result<Stream> {
        self.accept_timeout(Duration::MAX)
    }

    /// Waits for the next stream, or fails with [`ErrorKind::TimedOut`].
    pub fn accept_timeout(&self, timeout: Duration) -> Result<Stream> {
        let mut wait = cm::Wait::new(self.addr, timeout);
        loop {
            match self.advance(wait.next(&self.reactor)?) {
                Ok(Some(stream)) => return Ok(stream),
                Ok(None) => {}
                Err(error) => wait.skip(error),
            }
        }
    }

    fn advance(&self, done: Done<Option<Plan>>) -> Result<Option<Stream>> {
        if let Some(plan) = done.tag {
            let (link, ack) = message_of(done.outcome, Step::Ack)?;
            return self.endpoint.conclude(link, plan, ack).map(Some);
        }
        let (link, hello) = message_of(done.outcome, Step::Hello)?;
        let plan = self.endpoint.reply(&link, hello)?;
        let deadline = link::deadline(self.endpoint.0.config.timeout);
        self.reactor.receive(link, deadline, Some(plan))?;
        Ok(None)
    }
}

debug_as!(Listener, |listener| listener.addr);
