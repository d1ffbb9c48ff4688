//! What the engine asks of a network, real or simulated.

use std::io;
use std::net::{IpAddr, SocketAddr};

use crate::memory::Slice;

/// The longest UDP payload that both IPv4 and IPv6 carry.
pub(crate) const MAX_DATAGRAM: usize = 65_507;

/// Most datagrams in one send, as the kernel segments no more.
pub(crate) const MAX_BATCH: usize = 64;

/// A datagram to send: bytes of ours, then perhaps some of a segment, which only the kernel copies.
#[derive(Clone, Copy)]
pub(crate) struct Datagram<'a> {
    pub(crate) head: &'a [u8],
    pub(crate) tail: Option<Slice<'a>>,
}

impl<'a> Datagram<'a> {
    pub(crate) fn whole(head: &'a [u8]) -> Self {
        Self { head, tail: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.head.len() + self.tail.map_or(0, Slice::len)
    }

    pub(crate) fn to_vec(self) -> Vec<u8> {
        let mut bytes = self.head.to_vec();
        if let Some(tail) = self.tail {
            tail.append_to(&mut bytes);
        }
        bytes
    }
}

/// What one receive call brought: datagrams of `stride` bytes back to back, the last maybe shorter.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) from: SocketAddr,
    pub(crate) len: usize,
    pub(crate) stride: usize,
}

impl Arrival {
    pub(crate) fn split(self, buffer: &[u8]) -> impl Iterator<Item = &[u8]> {
        let empty = (self.len == 0).then_some(&[][..]);
        buffer[..self.len].chunks(self.stride.max(1)).chain(empty)
    }
}

/// The ports of one context on one address.
pub(crate) trait Link: Send {
    /// Takes a port. Fails with `AddrInUse`, or with `ResourceBusy` if it may come free in a moment.
    fn bind(&mut self, port: u16) -> io::Result<()>;

    fn unbind(&mut self, port: u16);

    /// How many bytes a port buffers, counted as the kernel does. Known once a port is bound.
    fn buffer_size(&self) -> usize;

    /// The longest datagram that reaches `to` in one piece, or why none can. Sends nothing.
    fn max_datagram(&mut self, to: IpAddr) -> io::Result<usize>;

    /// How many datagrams its ports have dropped for lack of room, as far as is known.
    fn overflowed(&self) -> u64 {
        0
    }

    /// If `peer` is a port of this host at which datagrams wait, its owner lives but has not run.
    /// Then this gives the number of threads that want each core.
    fn load_on_unscheduled(&self, _peer: SocketAddr) -> Option<u32> {
        None
    }

    /// Sends one batch without blocking. What cannot be sent is lost, as on any network.
    fn send(&mut self, port: u16, to: SocketAddr, datagrams: &[Datagram<'_>]);

    /// Takes what waits at a port, if anything does.
    fn receive(&mut self, port: u16, buffer: &mut [u8]) -> Option<Arrival>;
}

/// The longest UDP payload in an IP packet of `mtu` bytes.
pub(crate) fn udp_payload(mtu: usize, to: IpAddr) -> usize {
    mtu.saturating_sub(headers(to)).clamp(512, MAX_DATAGRAM)
}

/// The bytes of an IP packet before its UDP payload.
pub(crate) fn headers(to: IpAddr) -> usize {
    if to.is_ipv4() { 28 } else { 48 }
}
