//! A link with faults injected into what it sends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use arrayvec::ArrayVec;

use super::link::{Arrival, Datagram, Link, MAX_BATCH};
use crate::faults::{Faults, Injector};
use crate::time::Instant;

/// Beyond this, delayed datagrams are dropped, as by a router's queue.
const MAX_DELAYED_BYTES: usize = 64 << 20;
/// What a delayed datagram costs beside its bytes.
const OVERHEAD: usize = 128;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Delayed {
    at: Instant,
    /// Keeps datagrams with one delay in order.
    serial: u64,
    port: u16,
    to: SocketAddr,
    bytes: Vec<u8>,
}

pub(crate) struct Faulty {
    link: Box<dyn Link>,
    /// With the time that its faults count from.
    injector: Option<(Injector, Instant)>,
    now: Instant,
    delayed: BinaryHeap<Reverse<Delayed>>,
    delayed_bytes: usize,
    serial: u64,
    dropped: u64,
}

impl Faulty {
    pub(crate) fn new(link: Box<dyn Link>) -> Self {
        Self {
            link,
            injector: None,
            now: Instant::START,
            delayed: BinaryHeap::new(),
            delayed_bytes: 0,
            serial: 0,
            dropped: 0,
        }
    }

    pub(crate) fn set_time(&mut self, now: Instant) {
        self.now = now;
    }

    pub(crate) fn set_faults(&mut self, faults: &Faults, seed: u64, since: Instant) {
        self.injector = faults
            .touches_datagrams()
            .then(|| (Injector::new(faults, seed), since));
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped
    }

    pub(crate) fn next_release(&self) -> Instant {
        self.delayed
            .peek()
            .map_or(Instant::NEVER, |Reverse(delayed)| delayed.at)
    }

    #[inline]
    pub(crate) fn release_due(&mut self) {
        while self.next_release() <= self.now {
            self.release_next();
        }
    }

    /// A real network would deliver these after their sender had gone.
    pub(crate) fn release_all(&mut self) {
        while !self.delayed.is_empty() {
            self.release_next();
        }
    }

    fn release_next(&mut self) {
        if let Some(Reverse(Delayed {
            port, to, bytes, ..
        })) = self.delayed.pop()
        {
            self.delayed_bytes -= bytes.len() + OVERHEAD;
            self.link.send(port, to, &[Datagram::whole(&bytes)]);
        }
    }

    fn delay(&mut self, at: Instant, port: u16, to: SocketAddr, bytes: Vec<u8>) {
        if self.delayed_bytes >= MAX_DELAYED_BYTES {
            self.dropped += 1;
            return;
        }
        self.delayed_bytes += bytes.len() + OVERHEAD;
        self.serial += 1;
        self.delayed.push(Reverse(Delayed {
            at,
            serial: self.serial,
            port,
            to,
            bytes,
        }));
    }
}

impl Link for Faulty {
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
        if self.injector.is_none() {
            return self.link.send(port, to, datagrams);
        }
        let mut unharmed = ArrayVec::<_, MAX_BATCH>::new();
        for &datagram in datagrams {
            let Some((injector, since)) = &mut self.injector else {
                break;
            };
            let verdict = injector.judge(self.now.since(*since), to.ip(), datagram.len());
            match (verdict.delays, verdict.corrupt) {
                ([None, None], _) => self.dropped += 1,
                ([Some(delay), None], None) if delay.is_zero() => unharmed.push(datagram),
                (delays, corrupt) => {
                    let mut bytes = datagram.to_vec();
                    if let Some((index, flipped)) = corrupt {
                        bytes[index] ^= flipped;
                    }
                    if let [Some(first), Some(_)] = delays {
                        self.delay(self.now + first, port, to, bytes.clone());
                    }
                    if let [_, Some(last)] | [Some(last), None] = delays {
                        self.delay(self.now + last, port, to, bytes);
                    }
                }
            }
        }
        self.link.send(port, to, &unharmed);
    }

    #[inline]
    fn receive(&mut self, port: u16, buffer: &mut [u8]) -> Option<Arrival> {
        self.link.receive(port, buffer)
    }
}
