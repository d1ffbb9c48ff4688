//! Opens and closes channels.
//!
//! HELLO asks who owns a queue's port, and WELCOME says. If there is no channel to that context,
//! OPEN returns the WELCOME's cookie to its first port, and any datagram confirms it.
//!
//! Silence never closes a channel, since its peer may sit at a breakpoint. One goes when its peer
//! says so, when another context has its port, or when a newcomer needs its place.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use rand::Rng;

use super::channel::{Channel, Peer};
use super::cookie::{self, Cookies};
use super::dials::Dials;
use super::directory::{ChannelKey, Directory, MAX_CHANNELS};
use super::outbox::Outbox;
use crate::engine::report::{Report, Topic};
use crate::net::{Link, udp_payload};
use crate::wire::datagram::{Body, Cookie, Greeting, Unusable, VERSION};

/// A full context gives a newcomer the place of a peer that has been silent this long. That is well
/// within the shortest `err_timeout`.
const IDLE: Duration = Duration::from_millis(50);
/// A peer that has been silent this long makes way for one whose early packets find no room.
const LONG_GONE: Duration = Duration::from_secs(60);

/// What the rooms above must hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::engine) enum Event {
    /// The context that owns a dialled port is on this channel.
    Reached {
        port: SocketAddr,
        channel: ChannelKey,
    },
    OtherVersion {
        port: SocketAddr,
        version: u8,
    },
    /// If it never opened, no packet has left on it.
    Closed {
        channel: ChannelKey,
        peer: SocketAddr,
        had_opened: bool,
    },
}

/// What a handshake works on.
pub(super) struct Desk<'a> {
    pub(super) channels: &'a mut Directory,
    pub(super) dials: &'a mut Dials,
    pub(super) outbox: &'a mut Outbox,
    pub(super) report: &'a mut Report,
}

/// What it takes to make a new channel.
pub(in crate::engine) struct Reception<'a> {
    pub(in crate::engine) link: &'a mut dyn Link,
    /// Whether a channel's peer has an operation here that has yet to end.
    pub(in crate::engine) is_serving: &'a dyn Fn(ChannelKey) -> bool,
}

pub(super) struct Roster {
    /// Tells this context from an earlier one on the same port.
    identity: u64,
    uasid: u32,
    /// The user's, which no channel exceeds.
    mtu: usize,
    cookies: Cookies,
    events: VecDeque<Event>,
    /// Bytes of early packets, over all channels.
    held_bytes: usize,
}

impl Roster {
    pub(super) fn new(uasid: u32, mtu: Option<u32>, rng: &mut impl Rng) -> Self {
        Self {
            identity: rng.random(),
            uasid,
            mtu: mtu.map_or(usize::MAX, |mtu| mtu as usize),
            cookies: Cookies::new(rng.random()),
            events: VecDeque::new(),
            held_bytes: 0,
        }
    }

    pub(super) fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// A channel that held `before` bytes now holds `after`.
    pub(super) fn recount_held(&mut self, before: usize, after: usize) {
        self.held_bytes = self.held_bytes + after - before;
    }

    fn greeting(&self, cookie: Cookie, outbox: &Outbox) -> Greeting {
        Greeting {
            identity: self.identity.into(),
            uasid: self.uasid.into(),
            first_port: outbox.first_port().into(),
            reserved: 0.into(),
            cookie,
        }
    }

    pub(super) fn on_hello(&self, port: u16, from: SocketAddr, incarnation: u64, desk: Desk<'_>) {
        let cookie = self.cookies.make(from, incarnation, desk.report.now());
        let welcome = Body::Welcome(self.greeting(cookie, desk.outbox));
        desk.outbox.push_from(port, from, incarnation ^ 1, &welcome);
    }

    pub(super) fn on_welcome(
        &mut self,
        from: SocketAddr,
        incarnation: u64,
        greeting: &Greeting,
        reception: Reception<'_>,
        mut desk: Desk<'_>,
    ) {
        let Some(dial) = desk.dials.answered_by(from, incarnation) else {
            desk.report.tally.duplicate_datagrams += 1;
            return;
        };
        let (asked_at, is_overtaken) = (dial.started_at(), dial.is_overtaken());
        let peer = peer_of(
            SocketAddr::new(from.ip(), greeting.first_port.get()),
            greeting,
        );
        for former in (desk.channels)
            .open_before(peer.address, asked_at, |identity| identity != peer.identity)
        {
            self.close(former, &mut desk);
        }
        let known = desk.channels.to_context(peer.address, peer.identity);
        let opening = Some(self.greeting(greeting.cookie, desk.outbox));
        let Some(channel) =
            known.or_else(|| self.add(incarnation, peer, opening, reception, &mut desk))
        else {
            return;
        };
        desk.channels[channel].note_heard(desk.report.now());
        desk.dials.end(from);
        if !is_overtaken {
            desk.channels.add_route(from, channel);
        }
        self.events.push_back(Event::Reached {
            port: from,
            channel,
        });
    }

    /// A datagram that cannot be parsed. One of another version is refused, or refuses a dial.
    #[cold]
    pub(super) fn on_unusable(
        &mut self,
        port: u16,
        from: SocketAddr,
        unusable: Unusable,
        desk: Desk<'_>,
    ) {
        match unusable {
            Unusable::Corrupt => desk.report.tally.corrupt_datagrams += 1,
            _ => desk.report.tally.stray_datagrams += 1,
        }
        let Unusable::OtherVersion {
            version,
            incarnation,
            is_hello,
        } = unusable
        else {
            return;
        };
        let line =
            format_args!("UDP {from} speaks wire version {version}, and this side {VERSION}");
        desk.report.log(Topic::Network, line);
        if is_hello {
            desk.outbox
                .push_from(port, from, incarnation ^ 1, &Body::Version);
        } else if desk.dials.answered_by(from, incarnation).is_some() {
            desk.dials.end(from);
            self.events.push_back(Event::OtherVersion {
                port: from,
                version,
            });
        }
    }

    /// An OPEN for a channel that we don't have.
    pub(super) fn on_open(
        &mut self,
        from: SocketAddr,
        incarnation: u64,
        greeting: &Greeting,
        reception: Reception<'_>,
        mut desk: Desk<'_>,
    ) {
        let (cookie, now) = (&greeting.cookie, desk.report.now());
        if !self.cookies.is_good(cookie, from, incarnation, now) {
            desk.report.tally.stray_datagrams += 1;
            desk.outbox.push(from, incarnation ^ 1, &Body::Close);
            return;
        }
        // The cookie proves who had this port when it was made, and that it had no channel to us.
        for former in desk
            .channels
            .open_before(from, cookie::made_at(cookie), |_| true)
        {
            self.close(former, &mut desk);
        }
        let Some(key) = self.add(
            incarnation,
            peer_of(from, greeting),
            None,
            reception,
            &mut desk,
        ) else {
            return;
        };
        match self.cookies.spend(cookie, now) {
            // So a reply to its queues needs no HELLO.
            true => desk.channels.add_route(from, key),
            false => {
                desk.report.tally.datagrams_over_limit += 1;
                self.close(key, &mut desk);
            }
        }
    }

    fn add(
        &mut self,
        incarnation: u64,
        peer: Peer,
        opening: Option<Greeting>,
        reception: Reception<'_>,
        desk: &mut Desk<'_>,
    ) -> Option<ChannelKey> {
        if desk.channels.len() >= MAX_CHANNELS {
            self.evict(IDLE, |key, _| Some(!(reception.is_serving)(key)), desk);
        }
        if desk.channels.len() >= MAX_CHANNELS
            || desk.channels.with_incarnation(incarnation).is_some()
        {
            desk.report.tally.datagrams_over_limit += 1;
            let line = format_args!(
                "no channel to UDP {}: this context has its maximum of {MAX_CHANNELS}, and all are busy",
                peer.address
            );
            desk.report.log(Topic::Network, line);
            return None;
        }
        let ip = peer.address.ip();
        let unreachable = |error: &_| {
            desk.report
                .log(Topic::Network, format_args!("cannot reach {ip}: {error}"))
        };
        let max_datagram = reception
            .link
            .max_datagram(ip)
            .inspect_err(unreachable)
            .ok()?;
        let max_datagram = max_datagram.min(udp_payload(self.mtu, ip));
        desk.report.tally.channels_opened += 1;
        let channel = Channel::new(incarnation, peer, opening, max_datagram, desk.report.now());
        Some(desk.channels.insert(channel))
    }

    /// Frees the early packets of a peer that has long gone, if one is found.
    pub(super) fn make_room_for_packets(&mut self, desk: &mut Desk<'_>) {
        self.evict(
            LONG_GONE,
            |_, channel| (channel.held_bytes() > 0).then_some(()),
            desk,
        );
    }

    /// Closes a channel that has been silent for `least` or more: one that `rank` puts highest, and of
    /// those the longest silent.
    fn evict<R: Ord>(
        &mut self,
        least: Duration,
        rank: impl Fn(ChannelKey, &Channel) -> Option<R>,
        desk: &mut Desk<'_>,
    ) {
        let now = desk.report.now();
        let rank_if_idle = |key, channel: &Channel| {
            let silence = channel.liveness().silence(now);
            let is_idle = !channel.liveness().has_streams() && silence >= least;
            Some((rank(key, channel).filter(|_| is_idle)?, silence))
        };
        if let Some(key) = desk.channels.find_idle(rank_if_idle) {
            self.hang_up(key, desk);
        }
    }

    /// Drops a channel. What was sent on it fails, and is never sent again on another.
    pub(super) fn close(&mut self, key: ChannelKey, desk: &mut Desk<'_>) {
        if let Some(channel) = desk.channels.remove(key) {
            self.held_bytes -= channel.held_bytes();
            desk.report.tally.channels_closed += 1;
            self.events.push_back(Event::Closed {
                channel: key,
                peer: channel.peer().address,
                had_opened: channel.open_since().is_some(),
            });
        }
    }

    /// Drops a channel, and tells its peer.
    pub(super) fn hang_up(&mut self, key: ChannelKey, desk: &mut Desk<'_>) {
        if let Some(channel) = desk.channels.get(key) {
            channel.send(&Body::Close, desk.outbox);
        }
        self.close(key, desk);
    }
}

fn peer_of(address: SocketAddr, greeting: &Greeting) -> Peer {
    Peer {
        address,
        identity: greeting.identity.get(),
        uasid: greeting.uasid.get(),
    }
}
