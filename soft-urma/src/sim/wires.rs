//! Simulated sockets, and the datagrams on their way between them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use super::world::World;
use crate::link::{Arrival, Datagram, Link, udp_payload};
use crate::time::Instant;

/// What Linux charges a socket's buffer for a datagram, beside its bytes.
const OVERHEAD: usize = 768;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Travelling {
    at: Instant,
    serial: u64,
    from: SocketAddr,
    to: SocketAddr,
    bytes: Vec<u8>,
}

struct Socket {
    /// The number of the context that holds it.
    owner: usize,
    queue: VecDeque<(SocketAddr, Vec<u8>)>,
    room: usize,
}

pub(super) struct Wires {
    pub(super) latency: Duration,
    pub(super) mtu: Option<usize>,
    pub(super) socket_buffer: usize,
    pub(super) cuts: BTreeSet<(IpAddr, IpAddr)>,
    sockets: BTreeMap<SocketAddr, Socket>,
    crashed: BTreeSet<usize>,
    travelling: BinaryHeap<Reverse<Travelling>>,
    serial: u64,
}

impl Wires {
    pub(super) fn new() -> Self {
        Self {
            latency: Duration::from_micros(5),
            mtu: None,
            socket_buffer: 8 << 20,
            cuts: BTreeSet::new(),
            sockets: BTreeMap::new(),
            crashed: BTreeSet::new(),
            travelling: BinaryHeap::new(),
            serial: 0,
        }
    }

    pub(super) fn crash(&mut self, ip: IpAddr) {
        self.crashed.extend(
            self.sockets
                .iter()
                .filter(|(address, _)| address.ip() == ip)
                .map(|(_, socket)| socket.owner),
        );
        self.sockets.retain(|address, _| address.ip() != ip);
    }

    pub(super) fn next_arrival(&self) -> Instant {
        self.travelling
            .peek()
            .map_or(Instant::NEVER, |Reverse(datagram)| datagram.at)
    }

    /// Puts what is due into its socket, and tells `arrived` the owner and port.
    pub(super) fn deliver(&mut self, now: Instant, mut arrived: impl FnMut(usize, u16)) {
        while self.next_arrival() <= now {
            let Some(Reverse(Travelling {
                from, to, bytes, ..
            })) = self.travelling.pop()
            else {
                return;
            };
            let cost = bytes.len() + OVERHEAD;
            if let Some(socket) = self
                .sockets
                .get_mut(&to)
                .filter(|socket| socket.room >= cost)
            {
                socket.room -= cost;
                socket.queue.push_back((from, bytes));
                arrived(socket.owner, to.port());
            }
        }
    }

    /// Takes all datagrams off the wires, in the order in which they would have arrived.
    #[cfg(fuzzing)]
    pub(super) fn intercept(&mut self) -> impl Iterator<Item = (SocketAddr, SocketAddr, Vec<u8>)> {
        std::iter::from_fn(|| self.travelling.pop())
            .map(|Reverse(datagram)| (datagram.from, datagram.to, datagram.bytes))
    }

    pub(super) fn send(&mut self, now: Instant, from: SocketAddr, to: SocketAddr, bytes: Vec<u8>) {
        if !self.cuts.contains(&(from.ip(), to.ip())) {
            self.serial += 1;
            self.travelling.push(Reverse(Travelling {
                at: now + self.latency,
                serial: self.serial,
                from,
                to,
                bytes,
            }));
        }
    }
}

pub(super) struct SimLink {
    pub(super) world: Arc<World>,
    pub(super) ip: IpAddr,
    pub(super) owner: usize,
    pub(super) buffer_size: usize,
}

impl Link for SimLink {
    fn bind(&mut self, port: u16) -> io::Result<()> {
        let (mut wires, address) = (self.world.wires.lock(), SocketAddr::new(self.ip, port));
        if wires.sockets.contains_key(&address) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        if !wires.crashed.contains(&self.owner) {
            wires.sockets.insert(
                address,
                Socket {
                    owner: self.owner,
                    queue: VecDeque::new(),
                    room: self.buffer_size,
                },
            );
        }
        Ok(())
    }

    fn unbind(&mut self, port: u16) {
        self.world
            .wires
            .lock()
            .sockets
            .retain(|address, socket| (address.port(), socket.owner) != (port, self.owner));
    }

    fn buffer_size(&self) -> usize {
        self.buffer_size
    }

    fn max_datagram(&mut self, to: IpAddr) -> io::Result<usize> {
        let usual = if self.ip.is_loopback() && to.is_loopback() {
            65_536
        } else {
            1500
        };
        Ok(udp_payload(
            self.world.wires.lock().mtu.unwrap_or(usual),
            to,
        ))
    }

    fn send(&mut self, port: u16, to: SocketAddr, datagrams: &[Datagram<'_>]) {
        let (mut wires, now) = (self.world.wires.lock(), self.world.clock.now());
        if !wires.crashed.contains(&self.owner) {
            datagrams.iter().for_each(|datagram| {
                wires.send(now, SocketAddr::new(self.ip, port), to, datagram.to_vec())
            });
        }
    }

    fn receive(&mut self, port: u16, buffer: &mut [u8]) -> Option<Arrival> {
        let mut wires = self.world.wires.lock();
        let socket = wires
            .sockets
            .get_mut(&SocketAddr::new(self.ip, port))
            .filter(|socket| socket.owner == self.owner)?;
        let (from, bytes) = socket.queue.pop_front()?;
        socket.room += bytes.len() + OVERHEAD;
        let len = bytes.len().min(buffer.len());
        buffer[..len].copy_from_slice(&bytes[..len]);
        Some(Arrival {
            from,
            len,
            stride: len,
        })
    }
}

impl Drop for SimLink {
    fn drop(&mut self) {
        self.world
            .wires
            .lock()
            .sockets
            .retain(|_, socket| socket.owner != self.owner);
    }
}
