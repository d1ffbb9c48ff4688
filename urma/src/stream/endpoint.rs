//! Making streams: the handshake, and the choice between URMA and TCP.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::blocking::{Carrier, Stream};
use super::config::Config;
use super::flow::Flow;
use super::pipe::Pipe;
use super::pool::BlockPool;
use crate::handshake::{
    self, Agreement, Error, ErrorKind, Handshakes, Hello, Key, Progress, Replied, Result, Turn,
    Wait,
};
use crate::{Context, DeviceChoice, Options, Status, TpType, Urma, sys};

/// A device, a buffer pool and settings, shared by all the streams made from it and its clones.
#[derive(Clone)]
pub struct Endpoint(Arc<Inner>);

struct Inner {
    config: Config,
    /// The pool, or why there is no device.
    pool: Result<Arc<BlockPool>>,
    pipes: Mutex<Vec<Weak<Pipe>>>,
}

impl Endpoint {
    /// An endpoint on `context`. With `None`, all its streams use TCP.
    pub fn new(context: Option<&Context>, config: &Config) -> Result<Self> {
        let no_device = || Error::new(ErrorKind::Device, "there is no URMA device");
        Self::on(context.cloned().ok_or_else(no_device), config)
    }

    /// An endpoint on the device that the environment selects, or on TCP if its provider has
    /// none. A wrong variable is an error.
    pub fn from_env(config: &Config) -> Result<Self> {
        let wrong = |error: crate::Error| Error::new(ErrorKind::InvalidInput, error.reason());
        let options = Options::from_env().map_err(wrong)?;
        let has_chosen = options.device != DeviceChoice::default();
        let opened = Urma::with_options(&options).map(|urma| urma.open());
        if let Ok(Err(error)) = &opened
            && has_chosen
            && error.status() == Status::ENODEV
        {
            return Err(wrong(error.clone()));
        }
        match opened.and_then(|context| context) {
            Err(error) if error.status() == Status::EINVAL => Err(wrong(error)),
            context => Self::on(context.map_err(Error::from), config),
        }
    }

    fn on(context: Result<Context>, config: &Config) -> Result<Self> {
        config.check(context.as_ref().ok().map(|context| &context.attr().cap))?;
        let pool = match context {
            Ok(context) => Ok(BlockPool::new(
                &context,
                config.block_size,
                config.pool_blocks,
            )),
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
        let handshakes = Handshakes::new()?;
        let (_, addr) = self.start_listen(&handshakes, addr)?;
        let endpoint = self.clone();
        Ok(Listener {
            handshakes,
            addr,
            endpoint,
        })
    }

    /// Connects to a listener, within [`Config::timeout`]. A name's addresses are tried in turn.
    pub fn connect(&self, addr: impl ToSocketAddrs) -> Result<Stream> {
        let (handshakes, deadline) = self.start_connect(addr)?;
        let mut replied = handshakes.finish()?.replied()?;
        let tried = replied
            .queues()
            .map_or(Ok(()), |flow| probe(flow, deadline));
        self.stream(replied.acknowledge(tried)?)
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn start_listen(
        &self,
        handshakes: &Handshakes<Flow>,
        addr: impl ToSocketAddrs,
    ) -> Result<(Key, SocketAddr)> {
        handshakes.listen(addr, self.0.config.backlog, self.0.config.timeout, ())
    }

    /// Says hello. Also returns when the connect must be over.
    pub(crate) fn start_connect(
        &self,
        addr: impl ToSocketAddrs,
    ) -> Result<(Handshakes<Flow>, Instant)> {
        let addrs = handshake::resolve(addr)?;
        let deadline = sys::deadline(self.0.config.timeout);
        let handshakes = Handshakes::new()?;
        handshakes.dial(addrs, self.new_flow(None), self.0.config.fallback, deadline)?;
        Ok((handshakes, deadline))
    }

    /// Replies to a client, over the transport type that it chose.
    pub(crate) fn answer(&self, handshakes: &Handshakes<Flow>, hello: Hello) -> Result<()> {
        let config = &self.0.config;
        handshakes.answer(hello, config.fallback, config.timeout, |offer| {
            self.new_flow(Some(offer.jetty.queue.tp_type))
        })?;
        Ok(())
    }

    fn new_flow(&self, tp_type: Option<TpType>) -> Result<Flow> {
        let pool = self.0.pool.as_ref().map_err(Error::clone)?;
        let tp_type = tp_type.unwrap_or(pool.context().tp_type());
        match Flow::new(pool, &self.0.config, tp_type) {
            Err(error) if error.kind() == ErrorKind::Exhausted => {
                // Streams that wrote and then fell idle have not yet returned what they borrowed.
                let pipes = self.0.pipes.lock().clone();
                pipes
                    .iter()
                    .filter_map(Weak::upgrade)
                    .for_each(|pipe| pipe.reclaim());
                Flow::new(pool, &self.0.config, tp_type)
            }
            flow => flow,
        }
    }

    fn stream(&self, agreement: Agreement<Flow>) -> Result<Stream> {
        let channel = Arc::new(agreement.channel);
        let carrier = match agreement.queues {
            Ok(flow) => {
                let pipe = Arc::new(Pipe::new(*flow, channel.clone(), self.0.config.timeout));
                let mut pipes = self.0.pipes.lock();
                if pipes.len() == pipes.capacity() {
                    pipes.retain(|pipe| pipe.strong_count() > 0);
                }
                pipes.push(Arc::downgrade(&pipe));
                Carrier::Urma(pipe)
            }
            Err(reason) => {
                tracing::info!(peer = %channel.peer, %reason, "a stream falls back to TCP");
                (channel.socket.set_nonblocking(false))
                    .map_err(|error| Error::from_io(ErrorKind::Io, "set up a socket", &error))?;
                let reason = reason.to_string();
                Carrier::Tcp { reason }
            }
        };
        Ok(Stream::new(channel, carrier))
    }
}

debug_as!(Endpoint, |endpoint| endpoint.context());

impl Turn<Flow> {
    /// The step of a client whose server has replied.
    pub(crate) fn replied(self) -> Result<Replied<Flow>> {
        match self.take()? {
            Progress::Replied(replied) => Ok(replied),
            _ => unreachable!("a client waits for nothing else"),
        }
    }
}

/// Checks that the two devices reach each other: they may be of different kinds, or firewalled. It
/// takes at most half the time that is left, so that a fallback can still finish.
fn probe(flow: &mut Flow, deadline: Instant) -> Result<()> {
    let deadline = sys::deadline(sys::time_left(deadline) / 2);
    flow.start_probe();
    while !flow.check_probe(Instant::now() >= deadline)? {
        flow.jfce.wait(sys::time_left(deadline))?;
    }
    Ok(())
}

/// A listening socket. Its handshakes advance, all at once, while a thread waits on it.
///
/// A client whose handshake fails is logged and skipped. Its descriptor is readable when a call
/// with a zero timeout has work to do.
pub struct Listener {
    handshakes: Handshakes<Flow>,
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
        let mut wait = Wait::new(self.addr, timeout);
        loop {
            match self.handshakes.try_next()?.map(|turn| self.advance(turn)) {
                Some(Ok(Some(stream))) => return Ok(stream),
                Some(Ok(None)) => {}
                Some(Err(error)) => wait.skip(error),
                None => wait.sleep([self.as_fd()])?,
            }
        }
    }

    fn advance(&self, turn: Turn<Flow>) -> Result<Option<Stream>> {
        match turn.take()? {
            Progress::Hello((), hello) => {
                self.endpoint.answer(&self.handshakes, hello).map(|()| None)
            }
            Progress::Agreed(agreement) => self.endpoint.stream(agreement).map(Some),
            Progress::Replied(_) | Progress::Ended => Ok(None),
        }
    }
}

debug_as!(Listener, |listener| listener.addr);

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handshakes.as_fd()
    }
}
