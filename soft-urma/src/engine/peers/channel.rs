//! A channel: reliable packets to and from one other context, for all the queues of both.

use std::net::SocketAddr;
use std::time::Duration;

use rustc_hash::FxHashSet;
use urma_provider_api::SegHandle;

use super::burst::{Burst, Heading};
use super::coalescing::{Backlog, Coalescing, Digest, Gathering};
use super::liveness::Liveness;
use super::outbox::Outbox;
use super::path::{Path, Verdict};
use super::reliable::{Accepted, Draft, News, Packet, Receiver, Sender};
use super::timers::{Timer, Timers};
use crate::engine::commons::Commons;
use crate::engine::memory::Segments;
use crate::engine::report::{Report, Topic};
use crate::net::headers;
use crate::pool::Pool;
use crate::time::Instant;
use crate::wire::datagram::{Body, Feedback, Greeting, Numbers, Range};

/// How long an acknowledgement waits for a packet to ride on.
const ACK_DELAY: Duration = Duration::from_micros(100);
/// How soon a peer is reminded that we wait our turn, or that OPEN is repeated.
const FIRST_REMINDER: Duration = Duration::from_millis(20);
const FIRST_REOPEN: Duration = Duration::from_millis(1);

/// A context somewhere: its first port, and which of that port's owners it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Peer {
    pub(super) address: SocketAddr,
    pub(super) identity: u64,
    pub(super) uasid: u32,
}

/// The peer has broken the protocol.
#[derive(Debug)]
pub(in crate::engine) struct Violation(pub(in crate::engine) &'static str);

enum Stage {
    /// With our OPEN. No packet leaves before the peer shows that it came.
    Opening(Greeting),
    /// The peer had the channel by this time.
    Open(Instant),
}

pub(super) struct Channel {
    /// Names this end. The other end's differs in the lowest bit.
    incarnation: u64,
    peer: Peer,
    stage: Stage,
    sender: Sender,
    receiver: Receiver,
    coalescing: Coalescing,
    liveness: Liveness,
    path: Path,
    timers: Timers,
    /// Operations that have ended, and must leave their packets before any is sent again.
    withdrawn: FxHashSet<(u64, u32)>,
}

impl Channel {
    /// With the `opening` greeting if it is ours to open.
    pub(super) fn new(
        incarnation: u64,
        peer: Peer,
        opening: Option<Greeting>,
        max_datagram: usize,
        now: Instant,
    ) -> Self {
        let mut timers = Timers::new();
        timers.make_due(if opening.is_some() {
            Timer::Probe
        } else {
            Timer::Ack
        });
        Self {
            incarnation,
            peer,
            stage: opening.map_or(Stage::Open(now), Stage::Opening),
            sender: Sender::new(max_datagram),
            receiver: Receiver::new(),
            coalescing: Coalescing::default(),
            liveness: Liveness::new(now),
            path: Path::new(peer.address.ip(), max_datagram),
            timers,
            withdrawn: FxHashSet::default(),
        }
    }

    pub(super) fn incarnation(&self) -> u64 {
        self.incarnation
    }

    pub(super) fn peer(&self) -> Peer {
        self.peer
    }

    /// Since when the peer is known to have had it.
    pub(super) fn open_since(&self) -> Option<Instant> {
        match self.stage {
            Stage::Opening(_) => None,
            Stage::Open(since) => Some(since),
        }
    }

    pub(super) fn liveness(&self) -> &Liveness {
        &self.liveness
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.receiver.held_bytes()
    }

    /// Whether a request of ours, even one that has ended, may still be on its way.
    pub(super) fn carries_requests(&self) -> bool {
        self.liveness.has_streams() || self.sender.request_packets() > 0
    }

    pub(super) fn carries_answers(&mut self) -> bool {
        self.sender.packets().any(|packet| packet.has_answers())
    }

    pub(super) fn has_loans(&mut self) -> bool {
        self.sender.packets().any(|packet| packet.loan().is_some())
    }

    /// Copies in the bytes that packets borrow from a segment that is going.
    pub(super) fn end_loans(&mut self, seg: SegHandle, segments: &Segments) {
        let borrows = |packet: &&mut Packet| packet.loan().is_some_and(|loan| loan.seg == seg);
        self.sender
            .packets()
            .filter(borrows)
            .for_each(|packet| packet.end_loan(segments));
    }

    pub(super) fn send(&self, body: &Body<'_>, outbox: &mut Outbox) {
        outbox.push(self.peer.address, self.incarnation ^ 1, body);
    }

    pub(super) fn add_stream(&mut self, timeout: Duration, now: Instant) {
        self.liveness.add_stream(timeout, now);
        self.hasten_probes(now);
    }

    pub(super) fn drop_streams(&mut self) {
        self.liveness.drop_streams();
    }

    /// Probes may have slowed down for an older silence.
    pub(super) fn hasten_probes(&mut self, now: Instant) {
        self.liveness.restart_wait(now);
        if self.timers.get(Timer::Probe).is_some()
            && let Some(at) = self.next_probe(now)
        {
            self.timers.bring_forward(Timer::Probe, at);
        }
    }

    pub(super) fn note_request(&mut self, len: u32, now: Instant) -> Gathering {
        (self.coalescing).note_request(len, self.sender.request_packets(), &mut self.timers, now)
    }

    pub(super) fn send_now(&mut self) {
        self.timers.make_due(Timer::Send);
    }

    pub(super) fn ack_now(&mut self) {
        self.timers.make_due(Timer::Ack);
    }

    /// Whether an operation whose frames are all in packets before `end` may yet be sent again.
    pub(super) fn may_repeat(&self, end: u64) -> bool {
        self.sender.base() < end
    }

    pub(super) fn withdraw(&mut self, stream: u64, op: u32) {
        self.withdrawn.insert((stream, op));
    }

    pub(super) fn note_heard(&mut self, now: Instant) {
        self.liveness.note_heard(now);
    }

    pub(super) fn note_answer(&mut self, now: Instant) {
        self.liveness.note_answer(now);
    }

    /// Takes any datagram of the channel. Returns what became of its packet, if it has one.
    #[inline]
    pub(super) fn receive(
        &mut self,
        body: &Body<'_>,
        may_hold: bool,
        pool: &mut Pool<u8>,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Result<Option<Accepted>, Violation> {
        self.liveness.note_heard(now);
        if let Stage::Opening(_) = self.stage {
            self.stage = Stage::Open(now);
            self.liveness.note_progress(now);
            self.restart_probes(now);
        }
        match body {
            Body::Data(feedback, numbers, frames) => {
                self.on_feedback(feedback, None, pool, now)?;
                self.owe_ack(numbers, now);
                return Ok(Some(self.receiver.accept(numbers, frames, may_hold, pool)));
            }
            Body::Piece(feedback, numbers, extent, bytes) => {
                self.on_feedback(feedback, None, pool, now)?;
                self.timers.bring_forward(Timer::Ack, now + ACK_DELAY);
                let accepted = match may_hold {
                    true => self.receiver.accept_piece(numbers, extent, bytes),
                    false => Accepted::NoRoom,
                };
                if accepted == Accepted::InOrder {
                    self.ack_now();
                }
                return Ok(Some(accepted));
            }
            Body::Ack(feedback, revision, ranges) => {
                self.on_feedback(feedback, Some((revision.get(), ranges)), pool, now)?
            }
            Body::Size(len) => self.send(&Body::SizeSeen(*len), outbox),
            Body::SizeSeen(len) => self.path.note_seen(len.get() as usize),
            // A peer that asks may be waiting for a packet of ours that was lost.
            _ => {
                self.ack_now();
                self.hasten_probes(now);
            }
        }
        Ok(None)
    }

    /// Takes the numbers of a datagram, before its packet. Returns whether they are the newest.
    pub(super) fn note_numbers(&mut self, numbers: &Numbers, now: Instant) -> bool {
        self.receiver.note(numbers, now)
    }

    fn owe_ack(&mut self, numbers: &Numbers, now: Instant) {
        match numbers.ack_now != 0 || self.receiver.is_news(numbers) {
            true => self.ack_now(),
            false => self.timers.bring_forward(Timer::Ack, now + ACK_DELAY),
        }
    }

    fn on_feedback(
        &mut self,
        feedback: &Feedback,
        held: Option<(u32, &[Range])>,
        pool: &mut Pool<u8>,
        now: Instant,
    ) -> Result<(), Violation> {
        let news = self.sender.on_feedback(feedback, held, now, pool);
        let News { echoed, delivered } =
            news.ok_or(Violation("it acknowledged what was never sent"))?;
        let is_progress = delivered || (echoed && self.sender.only_awaits_turn());
        self.liveness
            .note_feedback(feedback.delay.get(), echoed, is_progress, now);
        if delivered {
            self.restart_probes(now);
        }
        Ok(())
    }

    fn restart_probes(&mut self, now: Instant) {
        self.liveness.restart_wait(now);
        self.timers.stop(Timer::Probe);
    }

    pub(super) fn pop_held(&mut self) -> Option<Vec<u8>> {
        self.receiver.pop_held()
    }

    /// See [`Coalescing::note_arrival`].
    pub(super) fn note_arrival(&mut self, digest: Digest, now: Instant) -> bool {
        self.coalescing.note_arrival(digest, &mut self.timers, now)
    }

    /// The end of its wait, if all that it has is an answer or an acknowledgement that waits for a
    /// ride. That is how a request leaves it, and the caller's reply should not wait for more.
    #[inline]
    pub(super) fn rests_until(&self, backlog: Backlog, now: Instant) -> Option<Instant> {
        let is_idle = self.sender.is_idle() && !backlog.requests && !backlog.notices;
        let is_waiting = self.timers.get(Timer::Ack).is_some() && self.withdrawn.is_empty();
        Some(self.timers.first()).filter(|&at| is_idle && is_waiting && at > now)
    }

    /// Starts sending what is due. Returns whether new frames may leave.
    #[inline]
    pub(super) fn begin_burst(&mut self, backlog: Backlog, now: Instant) -> bool {
        if !self.withdrawn.is_empty() {
            let withdrawn = std::mem::take(&mut self.withdrawn);
            self.sender
                .withdraw(|stream, op| withdrawn.contains(&(stream, op)));
        }
        if self.timers.is_due(Timer::Probe, now) && self.liveness.is_late(now) {
            self.sender.presume_lost();
        }
        if self.sender.is_idle() && !self.sender.awaits_turn() && self.open_since().is_some() {
            self.liveness.restart_wait(now);
        }
        self.open_since().is_some()
            && self
                .coalescing
                .is_due(backlog, self.sender.request_packets(), &self.timers, now)
    }

    /// Repeats the lost packets that the window lets go.
    #[inline]
    pub(super) fn repeat_lost(
        &mut self,
        burst: &mut Burst<'_>,
        outbox: &mut Outbox,
        commons: &mut Commons,
    ) {
        while let Some((number, losses)) = self.sender.next_repeat(self.path.limit(), commons.now())
        {
            commons.report.tally.retransmissions += 1;
            let len = self.sender.packet(number).len();
            if number == self.sender.base() {
                self.doubt_path(number, len, losses, outbox, &mut commons.report);
            }
            match len <= self.path.limit() {
                true => burst.add(number, &mut self.sender, commons),
                false => burst.add_in_pieces(number, self.path.limit(), &mut self.sender, commons),
            }
        }
    }

    #[cold]
    fn doubt_path(
        &mut self,
        number: u64,
        len: usize,
        losses: u8,
        outbox: &mut Outbox,
        report: &mut Report,
    ) {
        match self.path.note_repeat(number, len, losses, report.now()) {
            Verdict::Nothing => {}
            Verdict::Try(lengths) => self.try_lengths(&lengths, outbox),
            Verdict::Shrunk => {
                let (peer, limit) = (self.peer.address, self.path.limit());
                let mtu = limit + headers(peer.ip());
                let line = format_args!(
                    "datagrams of {len} bytes do not reach UDP {peer}, so they are cut to {limit}, \
                     which do; correct the path's MTU, or set SOFT_URMA_MTU={mtu}"
                );
                report.log(Topic::Network, line);
            }
        }
    }

    fn try_lengths(&self, lengths: &[usize], outbox: &mut Outbox) {
        for &len in lengths {
            self.send(&Body::Size((len as u32).into()), outbox);
        }
    }

    #[inline]
    pub(super) fn heading(&self, port: u16, window: u32, commons: &Commons) -> Heading {
        Heading {
            port,
            to: self.peer.address,
            incarnation: self.incarnation ^ 1,
            feedback: self.receiver.piggyback(window, commons.now()),
            needs_checksum: commons.device.corrupts() || !commons.is_local(self.peer.address),
            takes_batches: self.path.takes_batches(commons.now()),
        }
    }

    /// The next packet to fill, if the window has room for one.
    #[inline]
    pub(super) fn draft(&self, may_borrow: bool, pool: &mut Pool<u8>) -> Option<Draft> {
        let limit = self.path.limit();
        (self.sender.takes_new_packet()).then(|| {
            let number = self.sender.next_number();
            Draft::new(
                pool.take(limit),
                number,
                limit.min(self.sender.packet_limit()),
                may_borrow,
            )
        })
    }

    #[inline]
    pub(super) fn push(&mut self, packet: Packet, burst: &mut Burst<'_>, commons: &mut Commons) {
        let number = self.sender.push(packet, commons.now());
        burst.add(number, &mut self.sender, commons);
    }

    /// Sends the burst's last packets, and what else is due. `has_more` is `None` unless new frames
    /// could leave. Returns when the channel must next be looked at.
    #[inline]
    pub(super) fn end_burst(
        &mut self,
        burst: &mut Burst<'_>,
        has_more: Option<bool>,
        outbox: &mut Outbox,
        commons: &mut Commons,
    ) -> Instant {
        let now = commons.now();
        let sent_any = burst.finish(has_more == Some(true), &mut self.sender, commons);
        if let Some(has_more) = has_more {
            self.coalescing.note_sent(has_more, &mut self.timers, now);
            if !has_more {
                self.sender.note_nothing_more();
            }
        }
        if sent_any {
            self.note_packets_sent(outbox, now);
        }
        if self.timers.is_due(Timer::Ack, now) {
            self.timers.stop(Timer::Ack);
            let (feedback, revision, ranges) = self.receiver.acknowledge(burst.window(), now);
            self.send(&Body::Ack(feedback, revision.into(), &ranges), outbox);
        }
        self.run_probe_timer(outbox, &mut commons.report);
        self.timers.next_after(now)
    }

    fn note_packets_sent(&mut self, outbox: &mut Outbox, now: Instant) {
        if !self.timers.is_due(Timer::Probe, now) {
            self.timers.stop(Timer::Probe);
        }
        if !self.receiver.has_gap() {
            self.timers.stop(Timer::Ack);
        }
        if let Some(lengths) = self.path.retrial(now) {
            self.try_lengths(&lengths, outbox);
        }
    }

    /// Asks the peer to show what it has: by OPEN until it has the channel, then by PING.
    fn run_probe_timer(&mut self, outbox: &mut Outbox, report: &mut Report) {
        let now = report.now();
        if self.sender.is_idle() && !self.liveness.has_streams() && !self.sender.awaits_turn() {
            return self.timers.stop(Timer::Probe);
        }
        if self.timers.is_due(Timer::Probe, now) {
            let body = match self.stage {
                Stage::Opening(greeting) => Body::Open(greeting),
                Stage::Open(_) => {
                    report.tally.probes += 1;
                    Body::Ping(self.sender.probe())
                }
            };
            self.send(&body, outbox);
            self.timers.stop(Timer::Probe);
        }
        if self.timers.get(Timer::Probe).is_none() {
            match self.next_probe(now) {
                Some(at) => self.timers.set(Timer::Probe, at),
                None => self.sender.packets().for_each(Packet::shrink),
            }
        }
    }

    fn next_probe(&self, now: Instant) -> Option<Instant> {
        let least = match self.stage {
            Stage::Opening(_) => FIRST_REOPEN,
            _ if self.sender.only_awaits_turn() => FIRST_REMINDER.max(self.liveness.waited(now)),
            _ if !self.sender.is_idle() => self.sender.probe_delay(),
            // Only answers are missing, and their sender repeats those.
            _ => Duration::MAX,
        };
        self.liveness.next_probe(least, now)
    }
}
