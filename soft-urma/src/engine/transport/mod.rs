//! Carries requests to other contexts, and serves theirs.
//!
//! A [`Channel`] joins two contexts and makes packets reliable, for all their queues. A [`Stream`]
//! orders the requests of one send queue to one target, and lasts only while it has some.

mod answers;
#[cfg(any(test, fuzzing))]
mod audit;
mod channel;
mod cookie;
mod handshake;
mod incoming;
#[cfg(test)]
mod limit_tests;
mod outgoing;
mod packer;
mod responder;
mod share;
mod stream;
mod timers;
mod unreliable;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::net::SocketAddr;

use rand::Rng;
use rustc_hash::{FxHashMap, FxHashMapSeed, FxSeededState};
use slotmap::SlotMap;
use urma_provider_api::Eid;

use self::channel::{Channel, Peer};
use self::cookie::Cookies;
use self::handshake::Dial;
use self::responder::Inbound;
use self::share::SocketShare;
pub(super) use self::stream::Progress;
use self::stream::Stream;
use super::queues::SqKey;
use crate::pool::Pool;
use crate::time::Instant;
use crate::wire::datagram::{self, Body};

slotmap::new_key_type! {
    pub(super) struct ChannelKey;
    /// Also a stream's id on the wire, since its generation keeps it from being reused.
    pub(super) struct StreamKey;
}

/// A peer's stream.
pub(super) type InboundKey = (ChannelKey, u64);

pub(super) struct Transport {
    /// Tells this context from an earlier one on the same port.
    identity: u64,
    cookies: Cookies,
    channels: SlotMap<ChannelKey, Channel>,
    /// Peers choose the keys of this map and of `inbound`, so their hashes are seeded.
    by_incarnation: FxHashMapSeed<u64, ChannelKey>,
    /// The channel that new streams to each peer take.
    by_peer: FxHashMap<Peer, ChannelKey>,
    /// Who answered, or opened a channel, from the port of a queue.
    routes: FxHashMap<SocketAddr, Peer>,
    dials: FxHashMap<SocketAddr, Dial>,
    streams: SlotMap<StreamKey, Stream>,
    by_target: FxHashMap<(SqKey, Eid, u32), StreamKey>,
    /// Peers' streams that are in mid-operation or held up. The others need no state.
    inbound: FxHashMapSeed<InboundKey, Inbound>,
    /// The operation whose refusal was last logged.
    last_refused: Option<(InboundKey, u32)>,
    /// Bytes of early packets, over all channels.
    held_bytes: usize,
    share: SocketShare,
    /// Channels that may have something to send.
    dirty: Vec<ChannelKey>,
    /// Scratch space for the channels whose timers are due.
    due: Vec<ChannelKey>,
    /// Channels that are gathering requests into a packet.
    gathering: Vec<ChannelKey>,
    /// Datagrams outside channels, with the port to send from, if not the first.
    outbox: VecDeque<(Option<u16>, SocketAddr, Vec<u8>)>,
    packet_pool: Pool<u8>,
    datagram_pool: Pool<u8>,
    /// These two are lower bounds, so that the data path never has to withdraw a timer.
    channel_timer: Instant,
    stream_timer: Instant,
    rnr_timers: BinaryHeap<Reverse<(Instant, StreamKey)>>,
    /// See [`Engine::take_expects_write`](super::Engine::take_expects_write).
    expects_write: bool,
    /// The context is going: it executes nothing more.
    stopped: bool,
}

impl Transport {
    pub(super) fn new(rng: &mut impl Rng, socket_buffer: usize) -> Self {
        let hasher = FxSeededState::with_seed(rng.random::<u64>() as usize);
        Self {
            identity: rng.random(),
            cookies: Cookies::new(rng.random()),
            channels: SlotMap::default(),
            by_incarnation: FxHashMapSeed::with_hasher(hasher.clone()),
            by_peer: FxHashMap::default(),
            routes: FxHashMap::default(),
            dials: FxHashMap::default(),
            streams: SlotMap::default(),
            by_target: FxHashMap::default(),
            inbound: FxHashMapSeed::with_hasher(hasher),
            last_refused: None,
            held_bytes: 0,
            share: SocketShare::new(socket_buffer),
            dirty: Vec::new(),
            due: Vec::new(),
            gathering: Vec::new(),
            outbox: VecDeque::new(),
            packet_pool: Pool::new(16 << 20),
            datagram_pool: Pool::new(1 << 20),
            channel_timer: Instant::NEVER,
            stream_timer: Instant::NEVER,
            rnr_timers: BinaryHeap::new(),
            expects_write: false,
            stopped: false,
        }
    }

    /// The channel, which will be looked at by the next transmission.
    fn touch(&mut self, key: ChannelKey) -> &mut Channel {
        let channel = &mut self.channels[key];
        if !std::mem::replace(&mut channel.dirty, true) {
            self.dirty.push(key);
        }
        channel
    }

    /// Queues a datagram that is not a packet.
    fn send_control(
        &mut self,
        port: Option<u16>,
        to: SocketAddr,
        incarnation: u64,
        body: &Body<'_>,
    ) {
        let mut bytes = self.datagram_pool.take(512);
        datagram::emit(incarnation, body, &mut bytes);
        self.outbox.push_back((port, to, bytes));
    }

    /// Makes the next stream to this port ask who is there, as its owner may have changed.
    pub(super) fn forget_route(&mut self, address: SocketAddr) {
        self.routes.remove(&address);
        if let Some(dial) = self.dials.get_mut(&address) {
            dial.is_overtaken = true;
        }
    }
}
