//! Opening and closing channels.
//!
//! HELLO asks who owns a queue's port, and WELCOME says. If there is no fresh channel to that
//! context, OPEN returns the WELCOME's cookie to its first port, and any datagram confirms it.

use std::net::SocketAddr;
use std::time::Duration;

use rand::Rng;

use super::channel::{Channel, Peer, backoff};
use super::cookie::COOKIE_LIFE;
use super::{ChannelKey, StreamKey};
use crate::engine::failure::Failure;
use crate::engine::{Engine, Topic};
use crate::net::Link;
use crate::time::Instant;
use crate::wire::datagram::{Body, Cookie, Greeting};

/// Most channels of a context.
pub(super) const MAX_CHANNELS: usize = 4096;
const FIRST_RETRY: Duration = Duration::from_millis(1);

/// A HELLO that is not yet answered.
pub(super) struct Dial {
    /// Of our end of the channel that may come of it.
    incarnation: u64,
    streams: Vec<StreamKey>,
    waiting_since: Instant,
    retry_at: Instant,
    /// The port has been imported since the first HELLO, so a WELCOME may be its last owner's.
    pub(super) is_overtaken: bool,
    /// It takes the place of an overtaken one. Were it repeated too, imports could starve it.
    is_repeat: bool,
}

impl Engine {
    /// Puts a stream on the channel to its target, or starts looking for one.
    pub(super) fn connect(&mut self, key: StreamKey) {
        let (transport, now) = (&mut self.transport, self.now);
        let address = transport.streams[key].address;
        if let Some(channel) = transport
            .routes
            .get(&address)
            .and_then(|peer| transport.fresh_channel(peer, now))
        {
            return self.attach_stream(key, channel);
        }
        let incarnation = self.rng.random::<u64>() & !1;
        let dial = Dial {
            incarnation,
            streams: Vec::new(),
            waiting_since: now,
            retry_at: Instant::NEVER,
            is_overtaken: false,
            is_repeat: false,
        };
        let dial = transport.dials.entry(address).or_insert(dial);
        let is_new = dial.retry_at == Instant::NEVER;
        dial.streams.push(key);
        dial.waiting_since = now;
        dial.retry_at.bring_forward(now + FIRST_RETRY);
        transport.channel_timer.bring_forward(dial.retry_at);
        if is_new {
            transport.send_control(None, address, incarnation ^ 1, &Body::Hello);
        }
    }

    /// Repeats the HELLOs that are due, and drops those that no stream waits for.
    pub(super) fn run_dial_timers(&mut self) {
        let (transport, now) = (&mut self.transport, self.now);
        let mut dials = std::mem::take(&mut transport.dials);
        dials.retain(|&address, dial| {
            if dial.retry_at <= now {
                dial.streams
                    .retain(|&stream| transport.streams.contains_key(stream));
                if dial.streams.is_empty() {
                    return false;
                }
                dial.retry_at = now + backoff(FIRST_RETRY, now.since(dial.waiting_since));
                transport.send_control(None, address, dial.incarnation ^ 1, &Body::Hello);
            }
            transport.channel_timer.bring_forward(dial.retry_at);
            true
        });
        transport.dials = dials;
    }

    fn greeting(&self, cookie: Cookie) -> Greeting {
        Greeting {
            identity: self.transport.identity.into(),
            uasid: self.info.uasid.into(),
            first_port: self.first_port().into(),
            reserved: 0.into(),
            cookie,
        }
    }

    pub(super) fn on_hello(&mut self, port: u16, from: SocketAddr, incarnation: u64) {
        let welcome =
            Body::Welcome(self.greeting(self.transport.cookies.make(from, incarnation, self.now)));
        self.transport
            .send_control(Some(port), from, incarnation ^ 1, &welcome);
    }

    /// The dial that a datagram answers, if any.
    fn take_dial(&mut self, from: SocketAddr, incarnation: u64) -> Option<Dial> {
        self.transport
            .dials
            .get(&from)
            .filter(|dial| dial.incarnation == incarnation)?;
        self.transport.dials.remove(&from)
    }

    pub(super) fn on_welcome(
        &mut self,
        from: SocketAddr,
        incarnation: u64,
        greeting: &Greeting,
        link: &mut dyn Link,
    ) {
        let Some(dial) = self.take_dial(from, incarnation) else {
            self.report.tally.duplicate_datagrams += 1;
            return;
        };
        let peer = Peer {
            address: SocketAddr::new(from.ip(), greeting.first_port.get()),
            identity: greeting.identity.get(),
        };
        let known = self.transport.fresh_channel(&peer, self.now);
        // A new channel's OPEN will show whether the peer still lives. An old channel would not.
        if known.is_some() && dial.is_overtaken && !dial.is_repeat {
            return self.repeat_dial(from, dial);
        }
        let channel = known.or_else(|| {
            let key = self.add_channel(incarnation, peer, greeting, link)?;
            self.transport.channels[key].opening = Some(self.greeting(greeting.cookie));
            self.probe(key);
            Some(key)
        });
        let Some(channel) = channel else {
            self.transport.dials.insert(from, dial);
            return;
        };
        self.transport.routes.insert(from, peer);
        for stream in dial.streams {
            if self.transport.streams.contains_key(stream) {
                self.attach_stream(stream, channel);
            }
        }
    }

    fn repeat_dial(&mut self, address: SocketAddr, dial: Dial) {
        for stream in dial.streams {
            if self.transport.streams.contains_key(stream) {
                self.connect(stream);
            }
        }
        if let Some(dial) = self.transport.dials.get_mut(&address) {
            dial.is_repeat = true;
        }
    }

    pub(super) fn on_other_version(&mut self, from: SocketAddr, incarnation: u64, version: u8) {
        for stream in self
            .take_dial(from, incarnation)
            .map(|dial| dial.streams)
            .unwrap_or_default()
        {
            self.fail_stream(
                stream,
                Failure::OtherVersion {
                    peer: from,
                    version,
                },
            );
        }
    }

    /// An OPEN for a channel that we don't have.
    pub(super) fn on_open(
        &mut self,
        from: SocketAddr,
        incarnation: u64,
        greeting: &Greeting,
        link: &mut dyn Link,
    ) {
        if !self
            .transport
            .cookies
            .is_good(&greeting.cookie, from, incarnation, self.now)
        {
            self.report.tally.stray_datagrams += 1;
            return self
                .transport
                .send_control(None, from, incarnation ^ 1, &Body::Close);
        }
        let peer = Peer {
            address: from,
            identity: greeting.identity.get(),
        };
        let Some(key) = self.add_channel(incarnation, peer, greeting, link) else {
            return;
        };
        match self.transport.cookies.spend(&greeting.cookie, self.now) {
            true => {
                // The cookie proves who owns this port, so a reply to its queues needs no HELLO.
                self.transport.routes.insert(from, peer);
                self.transport.touch(key).receiver.ack_now();
            }
            false => {
                self.report.tally.datagrams_over_limit += 1;
                self.close_channel(key);
            }
        }
    }

    fn add_channel(
        &mut self,
        incarnation: u64,
        peer: Peer,
        greeting: &Greeting,
        link: &mut dyn Link,
    ) -> Option<ChannelKey> {
        // Forgetting waits until now, so that an idle context has no timer.
        self.close_channels(|channel, now| channel.is_forgotten(now));
        let (transport, ip) = (&mut self.transport, peer.address.ip());
        if transport.channels.len() >= MAX_CHANNELS
            || transport.by_incarnation.contains_key(&incarnation)
        {
            self.report.tally.datagrams_over_limit += 1;
            let line = format_args!(
                "no channel to UDP {}: this context has its maximum of {MAX_CHANNELS}",
                peer.address
            );
            self.report.log(Topic::Network, line);
            return None;
        }
        let max_datagram = (link.max_datagram(ip))
            .inspect_err(|error| {
                self.report
                    .log(Topic::Network, format_args!("cannot reach {ip}: {error}"))
            })
            .ok()?;
        let is_loopback = ip.is_loopback() && self.info.eid.ip().is_loopback();
        let key = transport.channels.insert(Channel::new(
            incarnation,
            peer,
            greeting.uasid.get(),
            max_datagram,
            is_loopback,
            self.now,
        ));
        transport.by_incarnation.insert(incarnation, key);
        // When both sides open at once, both settle on the same one, so that answers find rides.
        let rival = transport
            .fresh_channel(&peer, self.now)
            .map(|rival| transport.channels[rival].incarnation);
        if rival.is_none_or(|rival| incarnation < rival) {
            transport.by_peer.insert(peer, key);
        }
        self.report.tally.channels_opened += 1;
        Some(key)
    }

    /// Asks the peer to show what it has: by OPEN until it has the channel, then by PING.
    pub(super) fn probe(&mut self, key: ChannelKey) {
        let channel = &mut self.transport.channels[key];
        let silence = self.now.since(channel.heard_at);
        if channel.opening.is_some() && silence > COOKIE_LIFE {
            // It stays until it is forgotten, since the peer may have taken it up.
            channel.probe_at = Instant::NEVER;
            return self.redial_streams(key);
        }
        if channel.opening.is_some() && channel.doubt_at <= self.now {
            channel.doubt_at = self.now + silence;
            self.redial_streams(key);
        }
        let channel = &mut self.transport.channels[key];
        channel.spoke_at = self.now;
        let body = match channel.opening {
            Some(greeting) => Body::Open(greeting),
            None => {
                self.report.tally.probes += 1;
                Body::Ping((channel.sender.take_stamp() as u32).into())
            }
        };
        channel.schedule_probe(self.now);
        let (to, incarnation) = (channel.peer.address, channel.incarnation ^ 1);
        self.transport.channel_timer.bring_forward(channel.probe_at);
        self.transport.send_control(None, to, incarnation, &body);
    }

    /// Takes the streams off a channel that has not opened, as another context may own their ports
    /// by now. If none does, they come back.
    fn redial_streams(&mut self, key: ChannelKey) {
        let streams = self.streams_on(key);
        let channel = &mut self.transport.channels[key];
        channel.streams = 0;
        channel.ready.clear();
        for key in streams {
            let stream = &mut self.transport.streams[key];
            (stream.channel, stream.listed) = (None, false);
            self.transport.routes.remove(&stream.address);
            self.connect(key);
        }
    }

    fn streams_on(&self, key: ChannelKey) -> Vec<StreamKey> {
        let streams = self.transport.streams.iter();
        streams
            .filter(|(_, stream)| stream.channel == Some(key))
            .map(|(stream, _)| stream)
            .take(self.transport.channels[key].streams as usize)
            .collect()
    }

    pub(super) fn close_channels(&mut self, wanted: impl Fn(&mut Channel, Instant) -> bool) {
        let now = self.now;
        let keys: Vec<_> = self
            .transport
            .channels
            .iter_mut()
            .filter_map(|(key, channel)| wanted(channel, now).then_some(key))
            .collect();
        keys.into_iter().for_each(|key| self.close_channel(key));
    }

    /// Drops a channel. What was sent on it fails, and is never sent again on another.
    pub(super) fn close_channel(&mut self, key: ChannelKey) {
        let channel = &self.transport.channels[key];
        let (peer, never_opened) = (channel.peer, channel.opening.is_some());
        if self.transport.by_peer.get(&peer) == Some(&key) {
            self.transport.by_peer.remove(&peer);
            self.transport.routes.retain(|_, routed| *routed != peer);
        }
        self.forget_inbound_of_channel(key);
        if never_opened {
            self.redial_streams(key);
        }
        for stream in self.streams_on(key) {
            self.fail_stream(stream, Failure::PeerGone { peer: peer.address });
        }
        if let Some(channel) = self.transport.channels.remove(key) {
            self.transport.by_incarnation.remove(&channel.incarnation);
            self.transport.held_bytes -= channel.receiver.held_bytes();
            self.report.tally.channels_closed += 1;
        }
    }

    /// Drops a channel, and tells its peer.
    pub(super) fn hang_up(&mut self, key: ChannelKey) {
        let channel = &self.transport.channels[key];
        self.transport.send_control(
            None,
            channel.peer.address,
            channel.incarnation ^ 1,
            &Body::Close,
        );
        self.close_channel(key);
    }

    /// Forgets all our requests and all half-done ones of peers. Queued answers still leave.
    pub(in crate::engine) fn stop_transport(&mut self) {
        let transport = &mut self.transport;
        transport.stopped = true;
        transport.streams.clear();
        transport.by_target.clear();
        transport.dials.clear();
        transport.inbound.clear();
        for channel in transport.channels.values_mut() {
            (channel.streams, channel.inbound) = (0, 0);
            channel.ready.clear();
            channel.throttled.clear();
        }
        // A packet that borrows memory can be neither repeated nor withdrawn.
        for key in self.transport.channels.keys().collect::<Vec<_>>() {
            if self.transport.channels[key]
                .sender
                .packets()
                .any(|packet| packet.tail.is_some())
            {
                self.hang_up(key);
            }
        }
    }

    /// Sends the answers that are being held, and says whether a live peer has yet to get some.
    pub(crate) fn owes_answers(&mut self) -> bool {
        const PRESUMED_DEAD: Duration = Duration::from_secs(1);
        let mut owes = false;
        for key in self.transport.channels.keys().collect::<Vec<_>>() {
            let channel = self.transport.touch(key);
            channel.send_now();
            owes |= self.now.since(channel.heard_at) < PRESUMED_DEAD
                && (!channel.replies.is_empty()
                    || channel.sender.packets().any(|packet| packet.has_answers));
        }
        owes && !self.is_offline()
    }

    /// Tells every peer that this context has gone, so that they can drop their state.
    pub(crate) fn hang_up_all(&mut self) {
        for key in self.transport.channels.keys().collect::<Vec<_>>() {
            self.hang_up(key);
        }
    }
}

impl super::Transport {
    fn fresh_channel(&self, peer: &Peer, now: Instant) -> Option<ChannelKey> {
        self.by_peer
            .get(peer)
            .copied()
            .filter(|&key| self.channels[key].is_fresh(now))
    }
}
