//! The ports of one context on the simulated wires.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::wires::Wires;
use crate::clock::Clock;
use crate::net::link::{Arrival, Datagram, Link, udp_payload};
use crate::sync::Mutex;

pub(super) struct Ports {
    wires: Arc<Mutex<Wires>>,
    clock: Clock,
    ip: IpAddr,
    /// The number of their context.
    owner: usize,
    buffer_size: usize,
    bound: BTreeSet<u16>,
}

impl Ports {
    pub(super) fn new(wires: Arc<Mutex<Wires>>, clock: Clock, ip: IpAddr, owner: usize) -> Self {
        let buffer_size = wires.lock().socket_buffer;
        Self {
            wires,
            clock,
            ip,
            owner,
            buffer_size,
            bound: BTreeSet::new(),
        }
    }

    fn address(&self, port: u16) -> SocketAddr {
        SocketAddr::new(self.ip, port)
    }
}

impl Link for Ports {
    fn bind(&mut self, port: u16) -> io::Result<()> {
        (self.wires.lock()).bind(self.address(port), self.owner, self.buffer_size)?;
        self.bound.insert(port);
        Ok(())
    }

    fn unbind(&mut self, port: u16) {
        self.bound.remove(&port);
        self.wires.lock().unbind(self.address(port), self.owner);
    }

    fn buffer_size(&self) -> usize {
        self.buffer_size
    }

    fn max_datagram(&mut self, to: IpAddr) -> io::Result<usize> {
        let usual = match self.ip.is_loopback() && to.is_loopback() {
            true => 65_536,
            false => 1500,
        };
        Ok(udp_payload(self.wires.lock().mtu.unwrap_or(usual), to))
    }

    fn overflowed(&self) -> u64 {
        let mut wires = self.wires.lock();
        (self.bound.iter())
            .map(|&port| wires.overflowed(self.address(port), self.owner))
            .sum()
    }

    fn load_on_unscheduled(&self, peer: SocketAddr) -> Option<u32> {
        let is_here = peer.ip() == self.ip || (peer.ip().is_loopback() && self.ip.is_loopback());
        (is_here && self.wires.lock().has_unread(peer)).then_some(1)
    }

    fn send(&mut self, port: u16, to: SocketAddr, datagrams: &[Datagram<'_>]) {
        let mut wires = self.wires.lock();
        if !wires.has_crashed(self.owner) {
            for datagram in datagrams {
                wires.send(self.clock.now(), self.address(port), to, datagram.to_vec());
            }
        }
    }

    fn receive(&mut self, port: u16, buffer: &mut [u8]) -> Option<Arrival> {
        let (from, bytes) = self.wires.lock().receive(self.address(port), self.owner)?;
        let len = bytes.len().min(buffer.len());
        buffer[..len].copy_from_slice(&bytes[..len]);
        Some(Arrival {
            from,
            len,
            stride: len,
        })
    }
}

impl Drop for Ports {
    fn drop(&mut self) {
        while let Some(&port) = self.bound.first() {
            self.unbind(port);
        }
    }
}
