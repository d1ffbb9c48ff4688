//! Accepting async streams.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::unix::AsyncFd;
use tokio::net::ToSocketAddrs;

use super::events::{next_client_turn, register};
use super::stream::Stream;
use super::tasks::{Kept, Workers, resolve};
use crate::handshake::{Error, Handshakes, Key, Progress, Result};
use crate::stream::{Endpoint, Flow};

/// A [`stream::Listener`](crate::stream::Listener) whose streams are awaited. Its handshakes advance,
/// all at once, while a task waits on it. A client whose handshake fails is logged and skipped.
pub struct StreamListener {
    ready: AsyncFd<Arc<Handshakes<Flow>>>,
    server: Kept<(Arc<Handshakes<Flow>>, Endpoint)>,
    addr: SocketAddr,
    key: Key,
}

impl StreamListener {
    /// Binds and listens. Port 0 takes any free port.
    pub async fn bind(endpoint: &Endpoint, addr: impl ToSocketAddrs) -> Result<Self> {
        let addrs = resolve(addr).await?;
        let handshakes = Arc::new(Handshakes::new()?);
        let (key, addr) = endpoint.start_listen(&handshakes, &addrs[..])?;
        Ok(Self {
            ready: register(handshakes.clone()).map_err(Error::waiting)?,
            server: Workers::of(endpoint.context()).keep((handshakes, endpoint.clone())),
            addr,
            key,
        })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.addr
    }

    /// Waits for the next stream. A dropped call loses no client.
    pub async fn accept(&self) -> Result<Stream> {
        let (addr, workers) = (self.addr, self.server.workers());
        loop {
            match next_client_turn(&self.ready, workers, addr).await?.take() {
                Ok(Progress::Hello((), hello)) => {
                    let (handshakes, endpoint) = self.server.clone();
                    workers.spawn(move || {
                        let answered = endpoint.answer(&handshakes, hello);
                        answered.unwrap_or_else(|error| error.log_skipped(addr));
                    });
                }
                Ok(Progress::Agreed(agreement)) => return Stream::new(&self.server.1, agreement),
                Ok(Progress::Replied(_) | Progress::Ended) => {}
                Err(error) => error.log_skipped(addr),
            }
        }
    }
}

debug_as!(StreamListener, |listener| listener.addr);

impl Drop for StreamListener {
    fn drop(&mut self) {
        // The port is free at once, though the rest goes in the background.
        self.server.0.cancel(self.key);
    }
}
