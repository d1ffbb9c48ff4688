//! The peers room alone: two of them, joined by hand.

use std::io;
use std::net::IpAddr;

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::*;
use crate::net::{Arrival as Received, Datagram};
use crate::wire::frame::{self, Frame};

/// Keeps what is sent. No socket is involved.
#[derive(Default)]
pub(in crate::engine) struct Tray(pub(in crate::engine) Vec<Vec<u8>>);

impl Link for Tray {
    fn bind(&mut self, _: u16) -> io::Result<()> {
        Ok(())
    }

    fn unbind(&mut self, _: u16) {}

    fn buffer_size(&self) -> usize {
        1 << 20
    }

    fn max_datagram(&mut self, _: IpAddr) -> io::Result<usize> {
        Ok(60_000)
    }

    fn send(&mut self, _: u16, _: SocketAddr, datagrams: &[Datagram<'_>]) {
        self.0
            .extend(datagrams.iter().map(|datagram| datagram.to_vec()));
    }

    fn receive(&mut self, _: u16, _: &mut [u8]) -> Option<Received> {
        None
    }
}

struct End {
    peers: Peers,
    commons: Commons,
    address: SocketAddr,
    tray: Tray,
    /// The operation number of each frame that has arrived.
    delivered: Vec<u32>,
}

impl End {
    fn new(port: u16, seed: u64) -> Self {
        Self {
            peers: Peers::new(port, 0, None, 1 << 20, &mut StdRng::seed_from_u64(seed)),
            commons: Commons::for_test(),
            address: ([127, 0, 0, 1], port).into(),
            tray: Tray::default(),
            delivered: Vec::new(),
        }
    }

    /// Sends what is due, with a packet of one frame if `op` is given, and returns the datagrams.
    fn transmit(&mut self, mut op: Option<u32>) -> Vec<Vec<u8>> {
        let Self {
            peers,
            commons,
            tray,
            ..
        } = self;
        while let Some(key) = peers.next_due(commons.now()) {
            let mut burst = peers.burst(key, tray, commons);
            let backlog = Backlog {
                notices: op.is_some(),
                ..Backlog::default()
            };
            if peers.begin_burst(key, backlog, &mut burst, commons)
                && let Some(op) = op.take()
            {
                let mut draft = peers.draft(key, &burst).unwrap();
                draft.begin(
                    &Frame {
                        stream: 0,
                        op,
                        body: frame::Body::More,
                    },
                    0,
                );
                peers.push(key, draft, &mut burst, commons);
            }
            peers.end_burst(key, Some(false), &mut burst, commons);
        }
        peers.flush(tray, commons);
        std::mem::take(&mut tray.0)
    }

    fn receive(&mut self, from: SocketAddr, datagram: &[u8]) {
        let arrival = (self.peers).receive(
            self.address.port(),
            from,
            datagram,
            Reception {
                link: &mut self.tray,
                is_serving: &|_| false,
            },
            &mut self.commons,
        );
        if let Some(Arrival::Frames {
            channel, frames, ..
        }) = arrival
        {
            let held = std::iter::from_fn(|| self.peers.pop_held(channel));
            for frames in std::iter::once(frames.to_vec()).chain(held) {
                self.delivered
                    .extend(Frame::parse(&mut &frames[..]).map(|(frame, _)| frame.op));
            }
        }
    }
}

pub(in crate::engine) struct Pair {
    first: End,
    second: End,
    /// The first end's.
    channel: ChannelKey,
}

impl Pair {
    pub(in crate::engine) fn opened() -> Self {
        let mut pair = Self {
            first: End::new(1, 1),
            second: End::new(2, 2),
            channel: ChannelKey::default(),
        };
        pair.dial();
        pair
    }

    pub(in crate::engine) fn into_first(self) -> (Peers, ChannelKey) {
        (self.first.peers, self.channel)
    }

    fn dial(&mut self) {
        let (timeout, now) = (Duration::from_secs(1), self.first.commons.now());
        self.first.peers.dial(self.second.address, timeout, now);
        while self.exchange() {
            while let Some(event) = self.first.peers.next_event() {
                if let Event::Reached { channel, .. } = event {
                    self.channel = channel;
                    self.first.peers.add_stream(channel, timeout, now);
                }
            }
        }
    }

    /// Passes one round of datagrams each way. Returns whether there were any.
    fn exchange(&mut self) -> bool {
        let (first, second) = (&mut self.first, &mut self.second);
        let there = first.transmit(None);
        there
            .iter()
            .for_each(|datagram| second.receive(first.address, datagram));
        let back = second.transmit(None);
        back.iter()
            .for_each(|datagram| first.receive(second.address, datagram));
        !(there.is_empty() && back.is_empty())
    }

    fn packet(&mut self, op: u32) -> Vec<u8> {
        self.first.peers.send_now(self.channel);
        self.first.transmit(Some(op)).remove(0)
    }

    fn pass(&mut self, time: Duration) {
        for end in [&mut self.first, &mut self.second] {
            let now = end.commons.now() + time;
            end.commons.report.set_time(now);
            end.peers.run_timers(true, now);
        }
        while self.exchange() {}
    }
}

#[test]
fn a_lost_packet_is_found_by_a_probe_and_all_arrive_once_in_order() {
    let mut pair = Pair::opened();
    let [_lost, early, _lost_too] = [0, 1, 2].map(|op| pair.packet(op));
    (0..2).for_each(|_| pair.second.receive(pair.first.address, &early));
    pair.pass(Duration::from_millis(1));
    assert_eq!(pair.second.delivered, [0, 1, 2]);
    assert_eq!(pair.first.commons.report.tally.retransmissions, 2);
}

#[test]
fn a_withdrawn_operation_never_arrives_even_if_the_peer_was_holding_it() {
    let mut pair = Pair::opened();
    let [_lost, withdrawn, later] = [0, 1, 2].map(|op| pair.packet(op));
    pair.second.receive(pair.first.address, &withdrawn);
    pair.second.receive(pair.first.address, &later);
    pair.first.peers.withdraw(pair.channel, 0, 1..2, u64::MAX);
    (0..3).for_each(|_| pair.pass(Duration::from_millis(1)));
    assert_eq!(pair.second.delivered, [0, 2]);
}

#[test]
fn a_new_owner_of_a_port_takes_the_place_of_the_old_and_silence_alone_does_not() {
    let mut pair = Pair::opened();
    pair.first.peers.drop_streams(pair.channel);
    pair.pass(Duration::from_secs(86_400));
    pair.dial();
    assert_eq!(pair.second.commons.report.tally.channels_opened, 1);

    pair.first = End::new(1, 3);
    pair.dial();
    let tally = &pair.second.commons.report.tally;
    assert_eq!((tally.channels_opened, tally.channels_closed), (2, 1));
}
