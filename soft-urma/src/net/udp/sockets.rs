//! The sockets of a context.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::net::sockopt::{Ipv4PathMtuDiscovery, set_ip_mtu_discover};
use rustix::net::{self, RecvFlags, SendFlags};
use socket2::SockRef;

use super::routes::Routes;
use super::thread::Background;
use super::{released, unread};
use crate::net::{Arrival, Datagram, Link};
use crate::observe::{DeferredLog, LogLimit};
use crate::sync::monotonic_nanos;
use crate::sys::{self, UninheritedSocket};

/// What is asked for. The kernel grants up to `rmem_max`, and the window follows what it grants.
const SOCKET_BUFFER: usize = 4 << 20;

struct Port {
    socket: Arc<UninheritedSocket>,
    /// How much has been received since the kernel was asked for its drops, and what it said.
    unchecked: usize,
    overflows: u32,
}

pub(super) struct Sockets {
    ip: IpAddr,
    sockets: FxHashMap<u16, Port>,
    routes: Routes,
    overflowed: u64,
    background: Arc<Background>,
    buffer_size: usize,
    gso: bool,
    gro: bool,
    /// Each cause of a failed send is logged when it first differs from the last.
    last_error: Option<i32>,
    log_limit: LogLimit,
    log: Arc<DeferredLog>,
}

impl Sockets {
    pub(super) fn new(ip: IpAddr, background: Arc<Background>, log: Arc<DeferredLog>) -> Self {
        Self {
            ip,
            sockets: FxHashMap::default(),
            routes: Routes::new(ip),
            overflowed: 0,
            background,
            buffer_size: 0,
            gso: true,
            gro: false,
            last_error: None,
            log_limit: LogLimit::default(),
            log,
        }
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        for &port in self.sockets.keys() {
            released::note_released((self.ip, port).into());
        }
    }
}

impl Link for Sockets {
    fn bind(&mut self, port: u16) -> io::Result<()> {
        let address = SocketAddr::new(self.ip, port);
        let socket = UninheritedSocket::bind(address).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse if released::was_just_released(address) => {
                ErrorKind::ResourceBusy.into()
            }
            _ => error,
        })?;
        socket.set_nonblocking(true)?;
        let options = SockRef::from(&*socket);
        options.set_recv_buffer_size(SOCKET_BUFFER)?;
        options.set_send_buffer_size(SOCKET_BUFFER)?;
        self.buffer_size = options.recv_buffer_size()?;
        // On loopback a datagram is as long as a merged batch, and the plain call is quicker.
        self.gro |= !self.ip.is_loopback() && sys::enable_gro(&socket);
        if self.ip.is_loopback() && self.ip.is_ipv4() {
            // A datagram that is never fragmented needs no IP id, which the kernel gets by hashing.
            _ = set_ip_mtu_discover(&*socket, Ipv4PathMtuDiscovery::DO);
        }
        self.gso &= sys::knows_gso(&socket);
        released::note_bound(address);
        let socket = Arc::new(socket);
        self.background.watch(port, &socket)?;
        self.sockets.insert(
            port,
            Port {
                socket,
                unchecked: 0,
                overflows: 0,
            },
        );
        Ok(())
    }

    fn unbind(&mut self, port: u16) {
        if let Some(Port { socket, .. }) = self.sockets.remove(&port) {
            self.background.unwatch(&socket);
            released::note_released((self.ip, port).into());
        }
    }

    fn buffer_size(&self) -> usize {
        self.buffer_size
    }

    fn max_datagram(&mut self, to: IpAddr) -> io::Result<usize> {
        self.routes.max_datagram(to)
    }

    fn overflowed(&self) -> u64 {
        self.overflowed
    }

    fn load_on_unscheduled(&self, peer: SocketAddr) -> Option<u32> {
        unread::has_unread(peer).then(unread::threads_per_core)
    }

    fn send(&mut self, port: u16, to: SocketAddr, mut datagrams: &[Datagram<'_>]) {
        let Some(Port { socket, .. }) = self.sockets.get(&port) else {
            return;
        };
        let mut is_too_long = false;
        while !datagrams.is_empty() {
            let takes_gso = self.gso && !is_too_long && self.routes.takes_gso(to.ip());
            let (run, rest) =
                datagrams.split_at(if takes_gso { segmentable(datagrams) } else { 1 });
            let sent = match run {
                [Datagram { head, tail: None }] => send_whole(socket, to, head),
                _ => sys::send_gathered(socket, to, run),
            };
            match sent {
                Ok(()) => {}
                // The route's MTU is below what was found, or below a UM message. IP can cut those.
                Err(error) if error.raw_os_error() == Some(libc::EMSGSIZE) && !is_too_long => {
                    is_too_long = true;
                    _ = set_ip_mtu_discover(&***socket, Ipv4PathMtuDiscovery::WANT);
                    continue;
                }
                Err(error) if run.len() > 1 && refuses_gso(&error) => {
                    self.log.info(None, format_args!("the kernel refuses segmented sends to {to}, so datagrams go singly: {error}"));
                    self.routes.note_gso_refused(to.ip());
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => {
                    if std::mem::replace(&mut self.last_error, error.raw_os_error())
                        != error.raw_os_error()
                    {
                        let now = Duration::from_nanos(monotonic_nanos());
                        self.log_limit.admit(now, |suppressed| {
                            self.log
                                .warn(suppressed, format_args!("cannot send to UDP {to}: {error}"))
                        });
                    }
                }
            }
            datagrams = rest;
        }
    }

    fn receive(&mut self, port: u16, buffer: &mut [u8]) -> Option<Arrival> {
        let port = self.sockets.get_mut(&port)?;
        let arrival = match self.gro {
            true => sys::receive_merged(&port.socket, buffer),
            false => receive_whole(&port.socket, buffer),
        };
        let arrival = arrival.ok()?;
        // A buffer that has overflowed was full, so this much is read from it afterwards.
        port.unchecked += arrival.len + 512;
        if port.unchecked >= self.buffer_size / 8 {
            port.unchecked = 0;
            let total = sys::overflows(&port.socket).unwrap_or(port.overflows);
            self.overflowed +=
                u64::from(total.wrapping_sub(std::mem::replace(&mut port.overflows, total)));
        }
        // A scope or flow label would make one peer look like two.
        Some(Arrival {
            from: SocketAddr::new(arrival.from.ip(), arrival.from.port()),
            ..arrival
        })
    }
}

// These two make the system call in place. The C library's wrappers are cancellation points, which
// costs two atomic operations and a mispredicted return for each call.

#[inline]
fn send_whole(socket: &UdpSocket, to: SocketAddr, bytes: &[u8]) -> io::Result<()> {
    net::sendto(socket, bytes, SendFlags::empty(), &to)?;
    Ok(())
}

#[inline]
fn receive_whole(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<Arrival> {
    let (len, _, from) = net::recvfrom(socket, buffer, RecvFlags::empty())?;
    Ok(Arrival {
        from: from.ok_or(ErrorKind::InvalidData)?.try_into()?,
        len,
        stride: len,
    })
}

/// How many datagrams from the start one segmented send can carry: equal ones, then a shorter one.
fn segmentable(datagrams: &[Datagram<'_>]) -> usize {
    let len = datagrams[0].len();
    let equal = datagrams
        .iter()
        .take_while(|datagram| datagram.len() == len)
        .count();
    equal
        + usize::from(
            datagrams
                .get(equal)
                .is_some_and(|datagram| datagram.len() < len),
        )
}

fn refuses_gso(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EIO | libc::EINVAL | libc::ENOPROTOOPT | libc::EOPNOTSUPP)
    )
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;
    use crate::clock::Clock;

    #[test]
    fn sends_that_fail_in_two_ways_by_turns_do_not_flood_the_log() {
        let background = Arc::new(Background::new(Clock::real()).unwrap());
        let mut link = Sockets::new(
            Ipv4Addr::LOCALHOST.into(),
            background,
            Arc::new(DeferredLog::new()),
        );
        link.bind(0).unwrap();
        let itself = link.sockets[&0].socket.local_addr().unwrap();
        let (no_port, too_long) = (SocketAddr::new(itself.ip(), 0), vec![0; 1 << 16]);

        let (file, start) = (
            tempfile::NamedTempFile::new().unwrap(),
            std::time::Instant::now(),
        );
        let subscriber = tracing_subscriber::fmt().with_writer(file.reopen().unwrap());
        tracing::subscriber::with_default(subscriber.finish(), || {
            for _ in 0..500 {
                link.send(0, no_port, &[Datagram::whole(&[0])]);
                link.send(0, itself, &[Datagram::whole(&too_long)]);
                link.log.write();
            }
        });
        let allowed = 21 + start.elapsed().as_millis() as usize / 100;
        let lines = std::fs::read_to_string(file).unwrap().lines().count();
        assert!((20..=allowed).contains(&lines), "{lines} lines");
    }
}
