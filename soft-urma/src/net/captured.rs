//! A link that writes what really passes it to a capture file.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::link::{Arrival, Datagram, Link};
use crate::clock::Clock;
use crate::observe::{Capture, DeferredLog};

pub(crate) struct Captured {
    link: Box<dyn Link>,
    ip: IpAddr,
    capture: Arc<Capture>,
    clock: Clock,
    log: Arc<DeferredLog>,
}

impl Captured {
    pub(crate) fn new(
        link: Box<dyn Link>,
        ip: IpAddr,
        capture: Arc<Capture>,
        clock: Clock,
        log: Arc<DeferredLog>,
    ) -> Self {
        Self {
            link,
            ip,
            capture,
            clock,
            log,
        }
    }

    fn record(&self, from: SocketAddr, to: SocketAddr, datagram: &[u8]) {
        if let Err(error) = self.capture.record(self.clock.date(), from, to, datagram) {
            let line = format_args!("SOFT_URMA_PCAP: the capture ends here: {error}");
            self.log.warn(None, line);
        }
    }
}

impl Link for Captured {
    fn bind(&mut self, port: u16) -> io::Result<()> {
        self.link.bind(port)
    }

    fn unbind(&mut self, port: u16) {
        self.link.unbind(port);
    }

    fn buffer_size(&self) -> usize {
        self.link.buffer_size()
    }

    fn max_datagram(&mut self, to: IpAddr) -> io::Result<usize> {
        self.link.max_datagram(to)
    }

    fn overflowed(&self) -> u64 {
        self.link.overflowed()
    }

    fn load_on_unscheduled(&self, peer: SocketAddr) -> Option<u32> {
        self.link.load_on_unscheduled(peer)
    }

    fn send(&mut self, port: u16, to: SocketAddr, datagrams: &[Datagram<'_>]) {
        for datagram in datagrams {
            self.record(SocketAddr::new(self.ip, port), to, &datagram.to_vec());
        }
        self.link.send(port, to, datagrams);
    }

    fn receive(&mut self, port: u16, buffer: &mut [u8]) -> Option<Arrival> {
        let arrival = self.link.receive(port, buffer)?;
        for datagram in arrival.split(buffer) {
            self.record(arrival.from, SocketAddr::new(self.ip, port), datagram);
        }
        Some(arrival)
    }
}
