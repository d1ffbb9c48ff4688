//! The TCP side channel of one connection.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use super::error::{Error, ErrorKind, Result};
use super::message::{self, Service, Step, Verdict};

/// A connected, non-blocking socket.
#[derive(Debug)]
pub(crate) struct SideChannel {
    pub(crate) socket: TcpStream,
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
    ended: AtomicBool,
}

impl SideChannel {
    pub(crate) fn new(socket: TcpStream, peer: SocketAddr) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        // URMA has no keep-alive (TMO-4), so this is what notices a host that has gone.
        let keepalive = TcpKeepalive::new()
            .with_time(Duration::from_secs(30))
            .with_interval(Duration::from_secs(10));
        SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
        let local = socket.local_addr()?;
        Ok(Self {
            socket,
            local,
            peer,
            ended: AtomicBool::new(false),
        })
    }

    /// Sends a message. It never has to wait: a side sends at most two, far less than a socket holds.
    pub(crate) fn send(&self, step: Step, service: Service, verdict: &Verdict) -> Result<()> {
        self.send_bytes(&message::encode(step, service, verdict))
    }

    pub(crate) fn send_bytes(&self, bytes: &[u8]) -> Result<()> {
        (&self.socket)
            .write_all(bytes)
            .map_err(|error| self.lost(&error))
    }

    /// Tells the peer why the handshake ends here, if it still listens, and returns `error`.
    pub(crate) fn refuse(&self, step: Step, service: Service, error: Error) -> Error {
        drop(self.send(step, service, &Verdict::Refuse(error.to_string())));
        error
    }

    pub(crate) fn refuse_hello(&self, service: Service, error: Error) -> Error {
        self.refuse(Step::Reply, service, error)
    }

    pub(crate) fn reject_hello(&self, service: Service, private_data: &[u8]) -> Result<()> {
        self.send(
            Step::Reply,
            service,
            &Verdict::Reject(private_data.to_vec()),
        )
    }

    /// Adds to `bytes` what has come of one message, and nothing after it. Says if it is whole.
    pub(crate) fn receive(&self, bytes: &mut Vec<u8>) -> Result<bool> {
        let mut buffer = [0; 512];
        loop {
            let missing = message::missing(bytes).map_err(|fault| self.malformed(&fault))?;
            let wanted = missing.min(buffer.len());
            if wanted == 0 {
                return Ok(true);
            }
            match (&self.socket).read(&mut buffer[..wanted]) {
                Ok(0) => {
                    let message = format!("{} closed the connection in the handshake", self.peer);
                    return Err(Error::new(ErrorKind::Closed, message));
                }
                Ok(count) => bytes.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(self.lost(&error)),
            }
        }
    }

    /// Reads a whole message, and turns an offer that this host cannot reach into its reason.
    pub(crate) fn decode(&self, bytes: &[u8], step: Step, service: Service) -> Result<Verdict> {
        let (local, peer) = (
            self.local.ip().to_canonical(),
            self.peer.ip().to_canonical(),
        );
        let same_host = peer.is_loopback() || peer == local;
        let verdict = message::decode(bytes, step, service);
        Ok(match verdict.map_err(|fault| self.malformed(&fault))? {
            Verdict::Offer(offer) if !same_host && offer.jetty.queue.id.eid.ip().is_loopback() => {
                Verdict::Tcp(format!(
                    "the EID of {peer} is {}, which {local} cannot reach; set SOFT_URMA_ADDR on \
                     each host to its own address",
                    offer.jetty.queue.id.eid
                ))
            }
            verdict => verdict,
        })
    }

    /// After the handshake: whether the peer has gone. Any further byte from it is an error, and
    /// ends the connection.
    pub(crate) fn has_ended(&self) -> Result<bool> {
        let ended = self.ending().inspect_err(|_| self.hang_up())?.is_some();
        self.ended.fetch_or(ended, Ordering::Relaxed);
        Ok(ended)
    }

    /// Whether this side has hung up, or `has_ended` has seen the end. It makes no system call.
    #[inline]
    pub(crate) fn is_known_to_have_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    /// Tells the peer, and wakes the threads that wait on the socket.
    pub(crate) fn hang_up(&self) {
        self.ended.store(true, Ordering::Relaxed);
        // This fails only if the connection has ended already.
        drop(self.socket.shutdown(Shutdown::Both));
    }

    /// As [`has_ended`](Self::has_ended), with how it ended.
    pub(crate) fn ending(&self) -> Result<Option<String>> {
        let peer = self.peer;
        match self.socket.peek(&mut [0]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Ok(Some(format!("the connection to {peer} broke: {error}"))),
            Ok(0) => Ok(Some(format!("{peer} has closed the connection"))),
            Ok(_) => {
                let message = format!("{peer} sent stray data over TCP");
                Err(Error::new(ErrorKind::Protocol, message))
            }
        }
    }

    fn lost(&self, error: &io::Error) -> Error {
        let action = format!("finish the handshake with {}", self.peer);
        Error::from_io(ErrorKind::Closed, &action, error)
    }

    fn malformed(&self, fault: &str) -> Error {
        let message = format!("{} does not speak the URMA handshake: {fault}", self.peer);
        Error::new(ErrorKind::Protocol, message)
    }
}

impl AsRawFd for SideChannel {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

/// The addresses of a name; at least one.
pub(crate) fn resolve(addr: impl ToSocketAddrs) -> Result<Vec<SocketAddr>> {
    check_resolved(addr.to_socket_addrs())
}

pub(crate) fn check_resolved(
    addrs: io::Result<impl Iterator<Item = SocketAddr>>,
) -> Result<Vec<SocketAddr>> {
    let addrs = addrs.map_err(|error| {
        let kind = match error.kind() {
            io::ErrorKind::InvalidInput => ErrorKind::InvalidInput,
            _ => ErrorKind::Unreachable,
        };
        Error::from_io(
            kind,
            "resolve the address, which should be HOST:PORT",
            &error,
        )
    })?;
    Some(addrs.collect::<Vec<_>>())
        .filter(|addrs| !addrs.is_empty())
        .ok_or_else(|| Error::new(ErrorKind::Unreachable, "the name has no address"))
}

/// Listens, without blocking, on the first address of `addr` that can be bound.
pub(crate) fn listen(addr: impl ToSocketAddrs, backlog: u32) -> Result<(TcpListener, SocketAddr)> {
    let bind = |addr: SocketAddr| -> io::Result<_> {
        let socket = Socket::new(Domain::for_address(addr), Type::STREAM.nonblocking(), None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&addr.into())?;
        socket.listen(i32::try_from(backlog).unwrap_or(i32::MAX))?;
        let listener = TcpListener::from(socket);
        let bound = listener.local_addr()?;
        Ok((listener, bound))
    };
    let try_bind = |addr| {
        bind(addr)
            .map_err(|error| Error::from_io(ErrorKind::Io, &format!("listen on {addr}"), &error))
    };
    let addrs = resolve(addr)?;
    let others = addrs[1..].iter();
    others.fold(try_bind(addrs[0]), |bound, &addr| {
        bound.or_else(|_| try_bind(addr))
    })
}

#[cfg(test)]
mod tests {
    use urma_provider_api::{RJetty, TargetType};

    use super::*;
    use crate::handshake::{Offer, Sizes};
    use crate::{Eid, JettyId, QueueDescriptor, Token, TransMode};

    #[test]
    fn a_loopback_eid_from_another_host_is_no_offer() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let addr = listener.local_addr().unwrap();
        let mut channel = SideChannel::new(TcpStream::connect(addr).unwrap(), addr).unwrap();
        let id = JettyId::new(Eid::from(addr.ip()), 1, 1024);
        let queue = RJetty::new(id, TargetType::Jetty, TransMode::Rc);
        let offer = Verdict::Offer(Offer {
            sizes: Sizes {
                send_depth: 1,
                recv_depth: 1,
                block_size: 64,
            },
            jetty: QueueDescriptor::new(queue, Token(1)),
            private_data: Vec::new(),
        });
        let hello = message::encode(Step::Hello, Service::Jetty, &offer);
        let decode =
            |channel: &SideChannel| channel.decode(&hello, Step::Hello, Service::Jetty).unwrap();
        assert!(matches!(decode(&channel), Verdict::Offer(_)));

        channel.peer = "192.0.2.1:7471".parse().unwrap(); // Only a label: nothing is sent.
        let verdict = decode(&channel);
        assert!(
            matches!(&verdict, Verdict::Tcp(why) if why.contains("SOFT_URMA_ADDR")),
            "{verdict:?}"
        );
    }
}
