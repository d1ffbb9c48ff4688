//! A peer that asks for more than each limit of `docs/security.md` is refused.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use urma_provider_api::{Access as Rights, SegCfg};

use super::control::segment;
use super::peers::tests::Tray;
use super::{Engine, Setup};
use crate::config::Profile;
use crate::limits::Limits;
use crate::memory::Region;
use crate::time::Instant;
use crate::wire::FIRST_NUMBER;
use crate::wire::datagram::{self, Body, Feedback, Greeting, Numbers, Range};
use crate::wire::frame::{self, Access, Chunk, Frame, Request};

/// An engine, and peers that are numbered by their incarnations.
struct Bench {
    engine: Engine,
    link: Tray,
}

impl Bench {
    fn new() -> Self {
        let setup = Setup {
            eid: IpAddr::from([127, 0, 0, 1]).into(),
            eid_index: 0,
            uasid: 1,
            port_base: 22528,
            mtu: None,
            limits: Limits::of(Profile::Full),
            op_counts: Default::default(),
            seed: [0; 32],
        };
        let mut link = Tray::default();
        let engine = Engine::new(
            &setup,
            Instant::START,
            &mut link,
            crate::observe::DeferredLog::new().into(),
        )
        .unwrap();
        Self { engine, link }
    }

    /// Returns the engine's replies.
    fn send(&mut self, peer: u64, body: &Body<'_>) -> Vec<Vec<u8>> {
        let (mut bytes, from) = (
            Vec::new(),
            SocketAddr::from(([127, 0, 0, 2], 1 + peer as u16)),
        );
        datagram::emit(peer, body, &mut bytes);
        self.engine
            .handle_datagram(self.engine.first_port(), from, &bytes, &mut self.link);
        self.engine.transmit(&mut self.link);
        std::mem::take(&mut self.link.0)
    }

    fn hello(&mut self, peer: u64) -> Greeting {
        match datagram::parse(&self.send(peer, &Body::Hello)[0], true) {
            Ok((_, Body::Welcome(greeting))) => Greeting {
                identity: peer.into(),
                ..greeting
            },
            _ => panic!("a HELLO got no WELCOME"),
        }
    }

    fn open(&mut self, peer: u64) -> bool {
        let greeting = self.hello(peer);
        self.send(peer, &Body::Open(greeting));
        self.is_open(peer)
    }

    /// Whether a repeated OPEN, which needs no cookie, is acknowledged.
    fn is_open(&mut self, peer: u64) -> bool {
        let replies = self.send(peer, &Body::Open(Greeting::default()));
        !(replies.iter()).any(|reply| matches!(datagram::parse(reply, false), Ok((to, Body::Close)) if to == peer ^ 1))
    }

    fn channels(&self) -> u64 {
        self.engine.tally().channels_opened - self.engine.tally().channels_closed
    }

    fn held_bytes(&self) -> usize {
        self.engine.peers.held_bytes()
    }

    /// Sends a packet that acknowledges nothing, and returns how many bytes come back.
    fn packet(&mut self, peer: u64, index: u64, frames: &[u8]) -> usize {
        let number = |index| (FIRST_NUMBER.wrapping_add(index) as u32).into();
        let feedback = Feedback {
            ack: number(0),
            echo: number(u64::MAX),
            window: u32::MAX.into(),
            ..Feedback::default()
        };
        let numbers = Numbers {
            packet: number(index),
            stamp: number(index),
            ..Numbers::default()
        };
        self.send(peer, &Body::Data(feedback, numbers, frames))
            .iter()
            .map(Vec::len)
            .sum()
    }

    /// Sends the first frames of requests, on a stream each. Returns how many bytes come back.
    fn requests(&mut self, index: u64, count: u64, request: Request) -> usize {
        let mut frames = Vec::new();
        for stream in index * 1024..index * 1024 + count {
            Frame {
                stream,
                op: 0,
                body: frame::Body::Request(SEGMENT_LEN, request),
            }
            .emit(0, &mut frames);
        }
        self.packet(0, index, &frames)
    }

    #[allow(unsafe_code)]
    fn segment(&mut self) -> Access {
        let memory = vec![0u8; SEGMENT_LEN as usize].leak();
        let (va, len) = (
            memory.as_mut_ptr().expose_provenance() as u64,
            SEGMENT_LEN.into(),
        );
        // SAFETY: The memory is leaked, and nothing else refers to it.
        let region = unsafe { Region::new(va, len) };
        let seg = segment::register(
            &mut self.engine.control(&mut self.link),
            &SegCfg::new(va, len, Rights::READ | Rights::WRITE),
            region,
        )
        .unwrap()
        .seg;
        Access {
            addr: va.into(),
            token_id: seg.token_id.into(),
            token: 0.into(),
        }
    }

    fn read(&mut self) -> Request {
        let whole = Chunk {
            offset: 0.into(),
            len: SEGMENT_LEN.into(),
        };
        Request::Read(self.segment(), whole)
    }

    fn refusals(&self) -> u64 {
        self.engine.tally().datagrams_over_limit
    }
}

const SEGMENT_LEN: u32 = 1 << 20;

#[test]
fn only_a_good_cookie_makes_state() {
    let mut bench = Bench::new();
    let (good, late) = (bench.hello(0), bench.hello(2));
    bench.send(4, &Body::Open(good));
    bench.send(6, &Body::Open(Greeting::default()));
    bench.packet(8, 0, &[]);
    assert_eq!(bench.channels(), 0);

    bench.send(0, &Body::Open(good));
    assert!(bench.is_open(0));
    bench.send(0, &Body::Close);
    bench.send(0, &Body::Open(good));
    bench
        .engine
        .set_time(Instant::START + Duration::from_secs(15));
    bench.send(2, &Body::Open(late));
    assert_eq!(bench.channels(), 0);
}

#[test]
fn a_context_takes_4096_peers_and_a_newcomer_gets_the_place_of_an_idle_one() {
    let mut bench = Bench::new();
    assert!((0..4096).all(|peer| bench.open(peer)));
    assert!(!bench.open(4096));
    assert_eq!(bench.refusals(), 1);
    bench
        .engine
        .set_time(Instant::START + Duration::from_millis(50));
    assert!((4096..5000).all(|peer| bench.open(peer)));
    assert_eq!(bench.channels(), 4096);
    bench.engine.audit();
}

#[test]
fn early_packets_take_8_mib_a_peer_and_64_mib_in_all() {
    let mut bench = Bench::new();
    for peer in 0..9 {
        assert!(bench.open(peer));
        (1..150).for_each(|index| _ = bench.packet(peer, index, &[0; 60_000]));
        assert_eq!(bench.held_bytes() >> 20, (8 * (peer as usize + 1)).min(64));
    }
    assert!(bench.refusals() > 150);
    bench.engine.audit();
}

#[test]
fn the_gap_before_an_early_packet_counts_as_held() {
    let mut bench = Bench::new();
    assert!(bench.open(0));
    bench.packet(0, 8192, &[]);
    assert_eq!((bench.refusals(), bench.held_bytes()), (1, 0));
    bench.packet(0, 8191, &[]);
    assert!(bench.held_bytes() >= 8192 * size_of::<Vec<u8>>());
    (0..8191).for_each(|index| _ = bench.packet(0, index, &[]));
    assert_eq!((bench.refusals(), bench.held_bytes()), (1, 0));
}

#[test]
fn a_context_takes_262144_half_received_operations() {
    let mut bench = Bench::new();
    assert!(bench.open(0));
    let write = Request::Write(bench.segment());
    (0..256).for_each(|index| _ = bench.requests(index, 1024, write));
    assert!(bench.is_open(0));
    bench.requests(256, 1, write);
    assert!(!bench.is_open(0));
    bench.engine.audit();
}

#[test]
fn a_peer_that_takes_no_answers_gets_one_window_and_may_queue_16384() {
    let mut bench = Bench::new();
    assert!(bench.open(0));
    let read = bench.read();
    let sent: usize = (0..16).map(|index| bench.requests(index, 1024, read)).sum();
    assert!((1..2 << 20).contains(&sent));
    assert!(bench.is_open(0));
    bench.requests(16, 3, read);
    assert!(!bench.is_open(0));
}

#[test]
fn at_most_8_mib_are_sent_past_a_packet_that_is_never_acknowledged() {
    let mut bench = Bench::new();
    assert!(bench.open(0));
    let read = bench.read();
    bench.requests(0, 16, read);
    let first = FIRST_NUMBER as u32;
    let (mut sent, mut end) = (BTreeMap::new(), first.wrapping_add(2));
    for _ in 0..300 {
        // With no later stamp echoed, the first packet never counts as lost.
        let feedback = Feedback {
            ack: first.into(),
            echo: first.into(),
            window: u32::MAX.into(),
            ..Feedback::default()
        };
        let rest = Range {
            start: (first + 1).into(),
            end: end.into(),
        };
        for bytes in bench.send(0, &Body::Ack(feedback, 0.into(), &[rest])) {
            if let Ok((_, Body::Data(_, numbers, _))) = datagram::parse(&bytes, false) {
                sent.insert(numbers.packet.get(), bytes.len());
                end = numbers.packet.get().wrapping_add(1);
            }
        }
    }
    // The first window left before the count began.
    assert_eq!(sent.values().sum::<usize>() >> 20, 7);
    assert!(bench.is_open(0));
}

#[test]
fn the_reply_to_a_stranger_is_no_longer_than_its_datagram() {
    let mut bench = Bench::new();
    for body in [
        Body::Hello,
        Body::Open(Greeting::default()),
        Body::Ping(Numbers::default()),
        Body::Data(Feedback::default(), Numbers::default(), &[]),
    ] {
        let mut asked = Vec::new();
        datagram::emit(0, &body, &mut asked);
        let answered = bench.send(0, &body).concat();
        assert!((1..=asked.len()).contains(&answered.len()));
    }
}
