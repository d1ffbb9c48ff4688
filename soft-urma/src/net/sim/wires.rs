//! Simulated sockets, and the datagrams on their way between them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::net::link::headers;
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
    overflowed: u64,
}

pub(super) struct Wires {
    pub(super) latency: Duration,
    pub(super) mtu: Option<usize>,
    /// Longer packets vanish, and nobody is told.
    pub(super) path_mtu: usize,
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
            path_mtu: usize::MAX,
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
            match self.sockets.get_mut(&to) {
                Some(socket) if socket.room >= cost => {
                    socket.room -= cost;
                    socket.queue.push_back((from, bytes));
                    arrived(socket.owner, to.port());
                }
                Some(socket) => socket.overflowed += 1,
                None => {}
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
        let fits = bytes.len() + headers(to.ip()) <= self.path_mtu;
        if fits && !self.cuts.contains(&(from.ip(), to.ip())) {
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

    /// Takes a port for the context with the number `owner`.
    pub(super) fn bind(
        &mut self,
        address: SocketAddr,
        owner: usize,
        room: usize,
    ) -> io::Result<()> {
        if self.sockets.contains_key(&address) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        if !self.has_crashed(owner) {
            let queue = VecDeque::new();
            self.sockets.insert(
                address,
                Socket {
                    owner,
                    queue,
                    room,
                    overflowed: 0,
                },
            );
        }
        Ok(())
    }

    pub(super) fn unbind(&mut self, address: SocketAddr, owner: usize) {
        if self.socket(address, owner).is_some() {
            self.sockets.remove(&address);
        }
    }

    pub(super) fn receive(
        &mut self,
        address: SocketAddr,
        owner: usize,
    ) -> Option<(SocketAddr, Vec<u8>)> {
        let socket = self.socket(address, owner)?;
        let (from, bytes) = socket.queue.pop_front()?;
        socket.room += bytes.len() + OVERHEAD;
        Some((from, bytes))
    }

    pub(super) fn has_unread(&self, address: SocketAddr) -> bool {
        (self.sockets.get(&address)).is_some_and(|socket| !socket.queue.is_empty())
    }

    pub(super) fn overflowed(&mut self, address: SocketAddr, owner: usize) -> u64 {
        self.socket(address, owner)
            .map_or(0, |socket| socket.overflowed)
    }

    pub(super) fn has_crashed(&self, owner: usize) -> bool {
        self.crashed.contains(&owner)
    }

    fn socket(&mut self, address: SocketAddr, owner: usize) -> Option<&mut Socket> {
        (self.sockets.get_mut(&address)).filter(|socket| socket.owner == owner)
    }
}
