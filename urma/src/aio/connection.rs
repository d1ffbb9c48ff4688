//! The connection manager as futures.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::unix::AsyncFd;
use tokio::net::ToSocketAddrs;
use tokio::sync::watch;

use super::events::{next_client_turn, next_turn, register, when_ready};
use super::jetty::Jetty;
use super::tasks::{Kept, Task, Workers, resolve};
use crate::cm::{self, Answer, Config, ConnectRequest, Error, Outcome, Queues, Sizes};
use crate::handshake::{Handshakes, Key};
use crate::{Buffer, Carried, Completion, Context, Failure, Pool, Request, Result, Target};

/// A [`cm::Connection`] whose requests and receives are awaited. Clones share it.
///
/// Once either side has disconnected, new requests fail with ENOPERM, and so does `recv` after the
/// messages that had come. Dropping the last clone disconnects, in the background.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    jetty: Jetty,
    connection: Kept<Arc<cm::Connection>>,
    /// How it ended, once it has.
    end: watch::Receiver<Option<cm::Result<()>>>,
    _watcher: Task,
}

impl Connection {
    /// Connects to a listener of either kind, as [`cm::connect`] does. `config.jfce` must be `None`.
    pub async fn connect(
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
        private_data: &[u8],
    ) -> cm::Result<Self> {
        check(config)?;
        let (addrs, workers) = (resolve(addr).await?, Workers::of(Some(context)));
        let (context, config, private_data) =
            (context.clone(), config.clone(), private_data.to_vec());
        let start = move || {
            let handshakes = Handshakes::new()?;
            handshakes.start_connect(&context, &addrs[..], &config, &private_data)?;
            Ok(Arc::new(handshakes))
        };
        let handshakes = workers.keep(workers.run(start).await?);
        let turn = next_turn(&register(handshakes.clone()).map_err(Error::waiting)?).await?;
        Self::new(workers.run(move || turn.establish()).await?)
    }

    /// Takes over a connection that was made by a blocking call.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(connection: cm::Connection) -> cm::Result<Self> {
        let workers = Workers::of(Some(connection.jetty().context()));
        let connection = workers.keep(Arc::new(connection));
        let jetty = Jetty::new(connection.jetty().clone())?;
        let channel = register(connection.side_channel().clone()).map_err(Error::waiting)?;
        let (ended, end) = watch::channel(None);
        let queues = jetty.queues().clone();
        let _watcher = Task::spawn(async move {
            let has_ended = || Ok(channel.get_ref().has_ended()?.then_some(()));
            let how = when_ready(&channel, Error::waiting, has_ended).await;
            queues.end();
            ended.send_replace(Some(how));
        });
        Ok(Self(Arc::new(Inner {
            jetty,
            connection,
            end,
            _watcher,
        })))
    }

    /// Its jetty.
    pub fn jetty(&self) -> &Jetty {
        &self.0.jetty
    }

    /// The peer's jetty.
    pub fn target(&self) -> &Target {
        self.0.connection.target()
    }

    /// [`Jetty::perform`], to the peer.
    pub fn perform<'a, B: Carried>(
        &'a self,
        request: Request<'a, B>,
    ) -> impl Future<Output = Result<Completion<B>, Failure<B>>> + Send {
        self.jetty().perform(request.to(self.target()))
    }

    /// [`Jetty::perform_all`], to the peer.
    pub fn perform_all<'a, B: Carried>(
        &'a self,
        requests: impl IntoIterator<Item = Request<'a, B>>,
    ) -> impl Future<Output = Result<Vec<Completion<B>>, Failure<Vec<B>>>> + Send {
        let addressed = requests
            .into_iter()
            .map(|request| request.to(self.target()));
        self.jetty().perform_all(addressed)
    }

    /// [`Jetty::recv`].
    pub async fn recv(&self, pool: &Pool) -> Result<Completion<Buffer>> {
        self.jetty().recv(pool).await
    }

    /// What the peer sent with its request or its acceptance.
    pub fn private_data(&self) -> &[u8] {
        self.0.connection.private_data()
    }

    /// The sizes that the peer announced.
    pub fn peer_sizes(&self) -> Sizes {
        self.0.connection.peer_sizes()
    }

    /// This end of the TCP connection.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.connection.local_addr()
    }

    /// The other end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.0.connection.peer_addr()
    }

    /// Tells the peer, and fails the requests that are outstanding.
    pub async fn disconnect(&self) -> cm::Result<()> {
        let connection = self.0.connection.clone();
        self.0
            .connection
            .workers()
            .run(move || connection.disconnect())
            .await
    }

    /// Waits until either side disconnects or the peer dies. Stray TCP data is an error.
    pub async fn closed(&self) -> cm::Result<()> {
        let mut end = self.0.end.clone();
        let how = end.wait_for(Option::is_some).await;
        // With its runtime gone, the connection is as good as closed.
        how.ok().and_then(|how| how.clone()).unwrap_or(Ok(()))
    }
}

debug_as!(Connection, |connection| connection.peer_addr());

/// A [`cm::Listener`] whose clients are awaited. Its handshakes advance, all at once, while a task
/// waits on it. A client whose handshake fails is logged and skipped.
pub struct Listener {
    ready: AsyncFd<Arc<Handshakes<Queues>>>,
    handshakes: Kept<Arc<Handshakes<Queues>>>,
    addr: SocketAddr,
    key: Key,
}

impl Listener {
    /// Binds and listens. Port 0 takes any free port. `config.jfce` must be `None`.
    pub async fn bind(
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
    ) -> cm::Result<Self> {
        check(config)?;
        let addrs = resolve(addr).await?;
        let handshakes = Arc::new(Handshakes::new()?);
        let (key, addr) = handshakes.start_listen(context, &addrs[..], config)?;
        Ok(Self {
            ready: register(handshakes.clone()).map_err(Error::waiting)?,
            handshakes: Workers::of(Some(context)).keep(handshakes),
            addr,
            key,
        })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.addr
    }

    /// Accepts every client with `private_data`, and returns the first whose handshake finishes. A
    /// dropped call loses no client.
    pub async fn accept(&self, private_data: &[u8]) -> cm::Result<Connection> {
        cm::check_private_data(private_data)?;
        self.accept_with(|_| Answer::Accept(private_data.to_vec()))
            .await
    }

    /// Answers every client as `decide` says, and returns the first whose handshake finishes. That
    /// may be one that an earlier call accepted.
    pub async fn accept_with(
        &self,
        mut decide: impl FnMut(&mut ConnectRequest) -> Answer,
    ) -> cm::Result<Connection> {
        let (addr, workers) = (self.addr, self.handshakes.workers());
        loop {
            match next_client_turn(&self.ready, workers, addr)
                .await?
                .advance()
            {
                Ok(Outcome::Request(mut request)) => {
                    let (answer, handshakes) = (decide(&mut request), self.handshakes.clone());
                    workers.spawn(move || {
                        let answered = request.answer(&handshakes, &answer);
                        answered.unwrap_or_else(|error| error.log_skipped(addr));
                    });
                }
                Ok(Outcome::Established(connection)) => return Connection::new(connection),
                Ok(Outcome::Ended) => {}
                Err(error) => error.log_skipped(addr),
            }
        }
    }
}

debug_as!(Listener, |listener| listener.addr);

impl Drop for Listener {
    fn drop(&mut self) {
        // The port is free at once, though the rest goes in the background.
        self.handshakes.cancel(self.key);
    }
}

fn check(config: &Config) -> cm::Result<()> {
    match config.jfce {
        Some(_) => Err(Error::new(
            cm::ErrorKind::InvalidInput,
            "jfce must be None for an async connection",
        )),
        None => Ok(()),
    }
}
