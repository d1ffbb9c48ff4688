//! The byte stream as `AsyncRead` and `AsyncWrite`.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, ToSocketAddrs};

use super::events::{next_completion_event, next_turn, register};
use super::flow_task::{Direction, SharedFlow};
use super::tasks::{Workers, resolve};
use crate::handshake::{Agreement, Error, Result};
use crate::stream::{Endpoint, Flow, Transport};
use crate::sys;

/// A [`stream::Stream`](crate::stream::Stream) for tokio, used like its `TcpStream`. Either kind
/// connects to either kind of listener.
///
/// Dropping it never waits: a task ends it cleanly, within [`Config::timeout`](crate::stream::Config::timeout).
/// If the runtime shuts down before the last bytes have arrived, that waits for them.
pub struct Stream {
    carrier: Carrier,
    local: SocketAddr,
    peer: SocketAddr,
}

enum Carrier {
    Urma(SharedFlow),
    Tcp { socket: TcpStream, reason: String },
}

impl Stream {
    /// Connects to a listener, as [`Endpoint::connect`] does.
    pub async fn connect(endpoint: &Endpoint, addr: impl ToSocketAddrs) -> Result<Self> {
        let (addrs, workers) = (resolve(addr).await?, Workers::of(endpoint.context()));
        let dialler = endpoint.clone();
        let (handshakes, deadline) = workers
            .run(move || dialler.start_connect(&addrs[..]))
            .await?;
        let handshakes = workers.keep(Arc::new(handshakes));
        let turn = next_turn(&register(handshakes.clone()).map_err(Error::waiting)?).await?;
        let mut replied = workers.keep(workers.run(move || turn.replied()).await?);
        let tried = match replied.queues() {
            // Half the time that is left, so that a fallback can still finish.
            Some(flow) => probe(flow, sys::time_left(deadline) / 2).await,
            None => Ok(()),
        };
        let replied = replied.into_inner();
        Self::new(
            endpoint,
            workers.run(move || replied.acknowledge(tried)).await?,
        )
    }

    pub(super) fn new(
        endpoint: &Endpoint,
        Agreement { channel, queues }: Agreement<Flow>,
    ) -> Result<Self> {
        let (local, peer) = (channel.local, channel.peer);
        let carrier = match queues {
            Ok(flow) => SharedFlow::start(endpoint, *flow, Arc::new(channel)).map(Carrier::Urma),
            Err(reason) => {
                tracing::info!(%peer, %reason, "a stream falls back to TCP");
                let reason = reason.to_string();
                TcpStream::from_std(channel.socket).map(|socket| Carrier::Tcp { socket, reason })
            }
        };
        let carrier = carrier.map_err(Error::waiting)?;
        Ok(Self {
            carrier,
            local,
            peer,
        })
    }

    /// What carries its bytes.
    pub fn transport(&self) -> Transport {
        match self.carrier {
            Carrier::Urma(_) => Transport::Urma,
            Carrier::Tcp { .. } => Transport::Tcp,
        }
    }

    /// Why it fell back to TCP, if it did.
    pub fn fallback_reason(&self) -> Option<&str> {
        match &self.carrier {
            Carrier::Urma(_) => None,
            Carrier::Tcp { reason, .. } => Some(reason),
        }
    }

    /// This end of the TCP connection.
    pub fn local_addr(&self) -> SocketAddr {
        self.local
    }

    /// The other end of the TCP connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.peer
    }
}

debug_as!(Stream, |stream| (stream.transport(), stream.peer));

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut TaskContext<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match &mut self.carrier {
            Carrier::Urma(shared) => shared.poll(Direction::Read, cx, |flow| {
                // Only as much is cleared as will be filled. An empty read would pass for the end.
                let room = buffer.remaining().min(flow.unread_len().max(1));
                let count = flow.read(buffer.initialize_unfilled_to(room))?;
                Ok(count.map(|count| buffer.advance(count)))
            }),
            Carrier::Tcp { socket, .. } => Pin::new(socket).poll_read(cx, buffer),
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut TaskContext<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        match &mut self.carrier {
            Carrier::Urma(shared) => shared.poll(Direction::Write, cx, |flow| flow.write(data)),
            Carrier::Tcp { socket, .. } => Pin::new(socket).poll_write(cx, data),
        }
    }

    /// A write hands its bytes to the device, so this has nothing to do.
    fn poll_flush(self: Pin<&mut Self>, _: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The peer reads what was written and then the end, and can still answer. This waits until they
    /// have arrived or the stream has failed, so the process may then exit.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        match &mut self.carrier {
            Carrier::Urma(shared) => shared.poll(Direction::Write, cx, |flow| {
                flow.close_write(false);
                // A failure is no error here: a peer that has read the end may leave unacknowledged.
                Ok(flow.is_delivered().unwrap_or(true).then_some(()))
            }),
            Carrier::Tcp { socket, .. } => Pin::new(socket).poll_shutdown(cx),
        }
    }
}

async fn probe(flow: &mut Flow, patience: Duration) -> Result<()> {
    let jfce = register(flow.jfce.clone()).map_err(Error::waiting)?;
    flow.start_probe();
    let arrival = async {
        while !flow.check_probe(false)? {
            next_completion_event(&jfce).await?;
        }
        Ok(())
    };
    match tokio::time::timeout(patience, arrival).await {
        Ok(tried) => tried,
        Err(_) => flow.check_probe(true).map(drop),
    }
}
