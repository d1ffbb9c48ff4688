//! The peers room: channels to other contexts, which deliver packets once and in order. It knows no
//! queue, and nothing of what the frames mean.
//!
//! Nothing here trusts a datagram, and what fits nowhere is counted and dropped.

mod burst;
mod channel;
mod coalescing;
mod cookie;
mod dials;
mod directory;
mod liveness;
mod loans;
mod outbox;
mod path;
mod reliable;
mod roster;
mod share;
#[cfg(test)]
pub(super) mod tests;
mod timers;

use std::net::SocketAddr;
use std::time::Duration;

pub(super) use burst::Burst;
pub(super) use channel::Violation;
pub(super) use coalescing::{Backlog, Digest};
pub(super) use directory::ChannelKey;
use rand::Rng;
pub(super) use reliable::{Draft, cost};
pub(super) use roster::{Event, Reception};
use rustc_hash::FxHashSet;
use urma_provider_api::SegHandle;

use self::channel::Channel;
use self::coalescing::Gathering;
use self::dials::Dials;
use self::directory::Directory;
use self::loans::Loans;
use self::outbox::Outbox;
use self::path::Overload;
use self::reliable::{Accepted, Receiver};
use self::roster::{Desk, Roster};
use self::share::Share;
use super::agenda::Agenda;
use super::commons::Commons;
use super::memory::Segments;
use super::report::{Report, Topic};
use crate::net::Link;
use crate::pool::Pool;
use crate::time::Instant;
use crate::wire::datagram::{self, Body, Envelope, Receipt};
use crate::wire::frame::Message;

/// Most bytes of early packets that a context holds, over all its channels.
const MAX_HELD_BYTES: usize = 64 << 20;

/// What a datagram has for the rooms above.
pub(super) enum Arrival<'a> {
    /// The next frames of a channel. More may follow from [`Peers::pop_held`].
    Frames {
        channel: ChannelKey,
        frames: &'a [u8],
        more: bool,
    },
    Unreliable(Envelope, Message, &'a [u8]),
    Receipt(Receipt),
}

pub(super) struct Peers {
    channels: Directory,
    dials: Dials,
    roster: Roster,
    share: Share<ChannelKey>,
    timers: Agenda<ChannelKey>,
    outbox: Outbox,
    /// Channels that are gathering requests into a packet.
    gathering: FxHashSet<ChannelKey>,
    loans: Loans,
    overload: Overload,
    pool: Pool<u8>,
    /// The context is going: it meets nobody new.
    is_stopped: bool,
}

impl Peers {
    pub(super) fn new(
        first_port: u16,
        uasid: u32,
        mtu: Option<u32>,
        socket_buffer: usize,
        rng: &mut impl Rng,
    ) -> Self {
        Self {
            channels: Directory::new(rng.random::<u64>() as usize),
            dials: Dials::new(rng),
            roster: Roster::new(uasid, mtu, rng),
            share: Share::new(socket_buffer),
            timers: Agenda::new(),
            outbox: Outbox::new(first_port),
            gathering: FxHashSet::default(),
            loans: Loans::default(),
            overload: Overload::NONE,
            pool: Pool::new(16 << 20),
            is_stopped: false,
        }
    }

    fn desk<'a>(&'a mut self, report: &'a mut Report) -> (&'a mut Roster, Desk<'a>) {
        let Self {
            channels,
            dials,
            outbox,
            roster,
            ..
        } = self;
        (
            roster,
            Desk {
                channels,
                dials,
                outbox,
                report,
            },
        )
    }

    pub(super) fn first_port(&self) -> u16 {
        self.outbox.first_port()
    }

    #[inline]
    pub(super) fn next_event(&mut self) -> Option<Event> {
        let event = self.roster.next_event()?;
        if let Event::Closed { channel, .. } = event {
            self.share.forget(channel);
            self.timers.cancel(channel);
            self.gathering.remove(&channel);
        }
        Some(event)
    }

    /// The first port and the uasid of the context on a channel.
    pub(super) fn peer(&self, key: ChannelKey) -> Option<(SocketAddr, u32)> {
        let peer = self.channels.get(key)?.peer();
        Some((peer.address, peer.uasid))
    }

    // Reaching a queue's port.

    /// The channel to the port's owner, unless that must be [asked](Self::dial) for.
    #[inline]
    pub(super) fn route(&self, port: SocketAddr, now: Instant) -> Option<ChannelKey> {
        (self.channels.route(port)).filter(|&key| self.channels[key].liveness().is_fresh(now))
    }

    /// Asks who owns a port, until an [`Event`] tells or the dial is given up. Returns whether that
    /// answer will be newer than the port's last import.
    pub(super) fn dial(&mut self, port: SocketAddr, timeout: Duration, now: Instant) -> bool {
        self.dials.join(port, timeout, &mut self.outbox, now)
    }

    pub(super) fn give_up_dial(&mut self, port: SocketAddr) {
        self.dials.end(port);
    }

    /// Makes the next stream to this port ask who is there, as its owner may have changed.
    pub(super) fn forget_route(&mut self, port: SocketAddr) {
        self.channels.forget_route(port);
    }

    /// The same, and an answer that is on its way may be too old as well.
    pub(super) fn note_import(&mut self, port: SocketAddr) {
        self.forget_route(port);
        self.dials.note_import(port);
    }

    // What the rooms above say of a channel, which may have closed since they last heard.

    pub(super) fn add_stream(&mut self, key: ChannelKey, timeout: Duration, now: Instant) {
        self.touch(key, |channel| channel.add_stream(timeout, now));
    }

    pub(super) fn drop_streams(&mut self, key: ChannelKey) {
        self.touch(key, Channel::drop_streams);
    }

    /// Has what waits for the channel leave as soon as the window lets it.
    pub(super) fn send_now(&mut self, key: ChannelKey) {
        self.touch(key, Channel::send_now);
    }

    #[inline]
    fn touch(&mut self, key: ChannelKey, change: impl FnOnce(&mut Channel)) {
        if let Some(channel) = self.channels.touch(key) {
            change(channel);
        }
    }

    /// A new request with `len` bytes of payload waits for the channel.
    #[inline]
    pub(super) fn note_request(&mut self, key: ChannelKey, len: u32, now: Instant) {
        match (self.channels.get_mut(key)).map(|channel| channel.note_request(len, now)) {
            None | Some(Gathering::GoesOn) => return,
            Some(Gathering::Starts) => _ = self.gathering.insert(key),
            Some(Gathering::Ends) => {}
        }
        self.channels.touch(key);
    }

    /// Operations have ended whose frames are in packets before `end`. None of them is sent again,
    /// and their memory is no longer read (TMO-8).
    #[inline]
    pub(super) fn withdraw(
        &mut self,
        key: ChannelKey,
        stream: u64,
        ops: impl Iterator<Item = u32>,
        end: u64,
    ) {
        if (self.channels.get(key)).is_some_and(|channel| channel.may_repeat(end)) {
            self.touch(key, |channel| {
                ops.for_each(|op| channel.withdraw(stream, op))
            });
        }
    }

    pub(super) fn note_answer(&mut self, key: ChannelKey, now: Instant) {
        self.touch(key, |channel| channel.note_answer(now));
    }

    /// Since when a request that has waited from `since` has had no sign that the peer hears us.
    pub(super) fn unheard_since(&self, key: ChannelKey, since: Instant) -> Instant {
        (self.channels.get(key)).map_or(since, |channel| channel.liveness().unheard_since(since))
    }

    /// Whether requests are waiting for more to share a packet with.
    pub(super) fn is_gathering(&self) -> bool {
        !self.gathering.is_empty()
    }

    /// The caller has stopped posting and is waiting, so no more will come.
    pub(super) fn stop_gathering(&mut self, has_requests: impl Fn(ChannelKey) -> bool) {
        for key in self.gathering.drain().filter(|&key| has_requests(key)) {
            if let Some(channel) = self.channels.touch(key) {
                channel.send_now();
            }
        }
    }

    /// Copies whatever unacknowledged packets borrow from a segment that is going.
    pub(super) fn end_loans(&mut self, seg: SegHandle, segments: &Segments) {
        self.loans.end(seg, &mut self.channels, segments);
    }

    // Receiving.

    /// Takes a datagram that came to one of our ports.
    #[inline]
    pub(super) fn receive<'a>(
        &mut self,
        port: u16,
        from: SocketAddr,
        bytes: &'a [u8],
        reception: Reception<'_>,
        commons: &mut Commons,
    ) -> Option<Arrival<'a>> {
        let needs_checksum = !commons.is_local(from);
        let report = &mut commons.report;
        report.tally.datagrams_received += 1;
        report.tally.bytes_received += bytes.len() as u64;
        let (incarnation, body) = match datagram::parse(bytes, needs_checksum) {
            Ok(parsed) => parsed,
            Err(unusable) => {
                let (roster, desk) = self.desk(report);
                roster.on_unusable(port, from, unusable, desk);
                return None;
            }
        };
        if matches!(body, Body::Size(_))
            && (self.overload).spoils_trial(reception.link.overflowed(), report.now())
        {
            return None;
        }
        let known = (self.channels.with_incarnation(incarnation))
            .filter(|&key| self.channels[key].peer().address == from);
        let is_stopped = self.is_stopped;
        let (roster, mut desk) = self.desk(report);
        match (body, known) {
            (Body::Hello | Body::Welcome(_) | Body::Um(..) | Body::Open(_), _) if is_stopped => {}
            (Body::Hello, _) => roster.on_hello(port, from, incarnation, desk),
            (Body::Welcome(greeting), _) => {
                roster.on_welcome(from, incarnation, &greeting, reception, desk)
            }
            (Body::Um(envelope, message, payload), _) => {
                return Some(Arrival::Unreliable(envelope, message, payload));
            }
            (Body::UmRead(receipt), _) => return Some(Arrival::Receipt(receipt)),
            (Body::Open(greeting), None) => {
                roster.on_open(from, incarnation, &greeting, reception, desk)
            }
            (Body::Close, Some(key)) => roster.close(key, &mut desk),
            (Body::Data(..) | Body::Piece(..) | Body::Ping(_), None) => {
                desk.report.tally.stray_datagrams += 1;
                desk.outbox
                    .push_from(port, from, incarnation ^ 1, &Body::Close);
            }
            // The two ends' last words often cross.
            (Body::Close | Body::Ack(..), None) => desk.report.tally.duplicate_datagrams += 1,
            (Body::Version, _) | (_, None) => desk.report.tally.stray_datagrams += 1,
            (body, Some(key)) => return self.on_channel_datagram(key, &body, bytes.len(), report),
        }
        None
    }

    #[inline]
    fn on_channel_datagram<'a>(
        &mut self,
        key: ChannelKey,
        body: &Body<'a>,
        len: usize,
        report: &mut Report,
    ) -> Option<Arrival<'a>> {
        let now = report.now();
        let channel = self.channels.touch(key)?;
        let was_held = channel.held_bytes();
        let mut more = false;
        if let Body::Data(_, numbers, _) | Body::Piece(_, numbers, ..) | Body::Ping(numbers) = body
        {
            more = numbers.more != 0;
            if channel.note_numbers(numbers, now) {
                self.share.note(key, len, more, now);
            }
        }
        let may_hold = self.roster.held_bytes() < MAX_HELD_BYTES;
        let received = channel.receive(body, may_hold, &mut self.pool, &mut self.outbox, now);
        self.roster.recount_held(was_held, channel.held_bytes());
        match received {
            Ok(Some(Accepted::InOrder)) => {
                let frames = match *body {
                    Body::Data(_, _, frames) => frames,
                    _ => &[],
                };
                return Some(Arrival::Frames {
                    channel: key,
                    frames,
                    more,
                });
            }
            Ok(None | Some(Accepted::Early)) => {}
            Ok(Some(Accepted::Duplicate)) => report.tally.duplicate_datagrams += 1,
            Ok(Some(Accepted::NoRoom)) => {
                report.tally.datagrams_over_limit += 1;
                let (roster, mut desk) = self.desk(report);
                if !may_hold {
                    roster.make_room_for_packets(&mut desk);
                }
            }
            Err(violation) => self.expel(key, violation, report),
        }
        None
    }

    /// The frames of the channel's next packet, if that came early. Give them to [`recycle`](Self::recycle).
    #[inline]
    pub(super) fn pop_held(&mut self, key: ChannelKey) -> Option<Vec<u8>> {
        let channel = self.channels.get_mut(key)?;
        let was_held = channel.held_bytes();
        let frames = channel.pop_held()?;
        self.roster.recount_held(was_held, channel.held_bytes());
        Some(frames)
    }

    pub(super) fn recycle(&mut self, frames: Vec<u8>) {
        Receiver::recycle(frames, &mut self.pool);
    }

    /// Decides when the answers to a datagram's frames leave. Returns whether the caller will now
    /// likely stop polling, and watch its memory for the peer's next WRITE.
    #[inline]
    pub(super) fn note_arrival(&mut self, key: ChannelKey, digest: Digest, now: Instant) -> bool {
        (self.channels.get_mut(key)).is_some_and(|channel| channel.note_arrival(digest, now))
    }

    /// Closes the channel of a peer that has broken the protocol.
    #[cold]
    pub(super) fn expel(
        &mut self,
        key: ChannelKey,
        Violation(what): Violation,
        report: &mut Report,
    ) {
        if let Some((peer, _)) = self.peer(key) {
            report.tally.datagrams_over_limit += 1;
            report.log(
                Topic::Network,
                format_args!("closed the channel to UDP {peer}: {what}"),
            );
            self.hang_up(key, report);
        }
    }

    fn hang_up(&mut self, key: ChannelKey, report: &mut Report) {
        let (roster, mut desk) = self.desk(report);
        roster.hang_up(key, &mut desk);
    }

    // Sending: for each channel that is due, a burst of repeats, new packets and acknowledgements.

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.channels.any_touched() || !self.outbox.is_empty() || self.share.has_free_turn()
    }

    #[inline]
    pub(super) fn next_due(&mut self, now: Instant) -> Option<ChannelKey> {
        while let Some(key) = self.share.next_grant(now) {
            self.touch(key, Channel::ack_now);
        }
        self.channels.next_touched()
    }

    /// Whether the channel has nothing to do before one of its timers, which is then set.
    #[inline]
    pub(super) fn rests(&mut self, key: ChannelKey, backlog: Backlog, now: Instant) -> bool {
        let until = self.channels[key].rests_until(backlog, now);
        until
            .inspect(|&at| self.timers.bring_forward(key, at))
            .is_some()
    }

    #[inline]
    pub(super) fn burst<'a>(
        &self,
        key: ChannelKey,
        link: &'a mut dyn Link,
        commons: &Commons,
    ) -> Burst<'a> {
        let window = self.share.window(key, self.channels.len());
        let heading = self.channels[key].heading(self.first_port(), window, commons);
        Burst::new(link, heading)
    }

    /// Repeats what is lost. Returns whether new frames may leave.
    #[inline]
    pub(super) fn begin_burst(
        &mut self,
        key: ChannelKey,
        backlog: Backlog,
        burst: &mut Burst<'_>,
        commons: &mut Commons,
    ) -> bool {
        let channel = &mut self.channels[key];
        let is_due = channel.begin_burst(backlog, commons.now());
        channel.repeat_lost(burst, &mut self.outbox, commons);
        is_due
    }

    /// The next packet to fill, if the window has room for one.
    #[inline]
    pub(super) fn draft(&mut self, key: ChannelKey, burst: &Burst<'_>) -> Option<Draft> {
        self.channels[key].draft(burst.may_borrow(), &mut self.pool)
    }

    /// Sends a draft as a packet, unless it is empty. Returns whether it did.
    #[inline]
    pub(super) fn push(
        &mut self,
        key: ChannelKey,
        draft: Draft,
        burst: &mut Burst<'_>,
        commons: &mut Commons,
    ) -> bool {
        let packet = draft.finish();
        if packet.is_empty() {
            self.pool.give(packet.into_bytes());
            return false;
        }
        if let Some(loan) = packet.loan() {
            self.loans.note(loan.seg, key, &self.channels);
        }
        self.channels[key].push(packet, burst, commons);
        true
    }

    /// `has_more` says whether frames are left, and is `None` unless new ones could leave.
    #[inline]
    pub(super) fn end_burst(
        &mut self,
        key: ChannelKey,
        has_more: Option<bool>,
        burst: &mut Burst<'_>,
        commons: &mut Commons,
    ) {
        let next = self.channels[key].end_burst(burst, has_more, &mut self.outbox, commons);
        self.timers.bring_forward(key, next);
    }

    /// Queues a datagram outside any channel, and returns its bytes, for a payload to be added.
    pub(super) fn send_unreliable(
        &mut self,
        port: Option<u16>,
        to: SocketAddr,
        body: &Body<'_>,
    ) -> &mut Vec<u8> {
        self.outbox
            .push_from(port.unwrap_or(self.first_port()), to, 0, body)
    }

    #[inline]
    pub(super) fn flush(&mut self, link: &mut dyn Link, commons: &mut Commons) {
        self.outbox.flush(link, commons);
    }

    #[inline]
    pub(super) fn next_timer(&self) -> Instant {
        (self.timers.next().min(self.dials.next_timer())).min(self.share.next_timer())
    }

    /// `drained` says that no datagram waits in the socket.
    pub(super) fn run_timers(&mut self, drained: bool, now: Instant) {
        self.dials.run_timers(&mut self.outbox, now);
        self.share.run_timer(drained, now);
        while let Some(key) = self.timers.pop_due(now) {
            self.channels.touch(key);
        }
    }

    // Ending.

    /// Meets nobody new. A packet that borrows memory can no longer be repeated, so its channel goes.
    pub(super) fn stop(&mut self, report: &mut Report) {
        self.is_stopped = true;
        for key in self.channels.keys() {
            if self.channels[key].has_loans() {
                self.hang_up(key, report);
            }
        }
    }

    /// Sends what is being held, and says whether a live peer has yet to get some answers.
    pub(super) fn owes_answers(
        &mut self,
        has_answers: impl Fn(ChannelKey) -> bool,
        now: Instant,
    ) -> bool {
        const PRESUMED_DEAD: Duration = Duration::from_secs(1);
        let mut owes = false;
        for key in self.channels.keys() {
            let channel = &mut self.channels[key];
            if channel.liveness().silence(now) < PRESUMED_DEAD
                && (has_answers(key) || channel.carries_answers())
            {
                owes = true;
                channel.hasten_probes(now);
                self.send_now(key);
            }
        }
        owes
    }

    /// Tells every peer that this context has gone, so that they can drop their state.
    pub(super) fn hang_up_all(&mut self, report: &mut Report) {
        for key in self.channels.keys() {
            self.hang_up(key, report);
        }
    }

    #[cfg(test)]
    pub(super) fn held_bytes(&self) -> usize {
        self.roster.held_bytes()
    }

    #[cfg(any(test, fuzzing))]
    pub(super) fn audit(&self) {
        self.channels.audit();
        let held = self
            .channels
            .keys()
            .into_iter()
            .map(|key| self.channels[key].held_bytes());
        assert_eq!(self.roster.held_bytes(), held.sum::<usize>());
        assert!(self.roster.held_bytes() <= MAX_HELD_BYTES + (1 << 20));
    }
}
