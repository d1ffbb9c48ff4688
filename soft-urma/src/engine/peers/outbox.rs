//! Datagrams that are not packets, on their way to the link.

use std::collections::VecDeque;
use std::net::SocketAddr;

use crate::engine::commons::Commons;
use crate::net::{Datagram, Link};
use crate::pool::Pool;
use crate::wire::datagram::{self, Body};

pub(super) struct Outbox {
    /// The port that carries all reliable traffic.
    first_port: u16,
    /// With the port to send from.
    queue: VecDeque<(u16, SocketAddr, Vec<u8>)>,
    pool: Pool<u8>,
}

impl Outbox {
    pub(super) fn new(first_port: u16) -> Self {
        Self {
            first_port,
            queue: VecDeque::new(),
            pool: Pool::new(1 << 20),
        }
    }

    pub(super) fn first_port(&self) -> u16 {
        self.first_port
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Queues a datagram from the first port, under the incarnation of its receiver's end. Returns
    /// its bytes, to which a payload may be added.
    pub(super) fn push(
        &mut self,
        to: SocketAddr,
        incarnation: u64,
        body: &Body<'_>,
    ) -> &mut Vec<u8> {
        self.push_from(self.first_port, to, incarnation, body)
    }

    pub(super) fn push_from(
        &mut self,
        port: u16,
        to: SocketAddr,
        incarnation: u64,
        body: &Body<'_>,
    ) -> &mut Vec<u8> {
        let mut bytes = self.pool.take(512);
        datagram::emit(incarnation, body, &mut bytes);
        let index = self.queue.len();
        self.queue.push_back((port, to, bytes));
        &mut self.queue[index].2
    }

    pub(super) fn flush(&mut self, link: &mut dyn Link, commons: &mut Commons) {
        while let Some((port, to, mut bytes)) = self.queue.pop_front() {
            datagram::seal(&mut bytes);
            if !commons.device.is_offline() {
                commons.report.tally.datagrams_sent += 1;
                commons.report.tally.bytes_sent += bytes.len() as u64;
                link.send(port, to, &[Datagram::whole(&bytes)]);
            }
            self.pool.give(bytes);
        }
    }
}
