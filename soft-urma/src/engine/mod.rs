//! One context as a state machine. It has no socket, clock, thread or lock: the time and the
//! [`Link`] are arguments, and its randomness comes from a seed.
//!
//! Its state is divided among rooms, each of which uses only those below it. This file has the whole
//! data path, which hands work from room to room. `docs/architecture.md` has the picture.

pub(crate) mod control;

mod initiator;
mod responder;

mod recv;
mod send;

mod peers;

mod commons;
mod completions;
mod device;
mod memory;

mod agenda;
mod failure;
#[cfg(test)]
mod limit_tests;
mod report;
mod table;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use completions::{Bell, Records};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
pub(crate) use report::Topic;
use urma_provider_api::{ContextInfo, ContextTag, Eid, Error, ListError, RecvWr, Result, SendWr};

use self::commons::Commons;
use self::control::{Control, Objects, RecvHandle, SendHandle};
use self::initiator::Initiator;
use self::peers::{
    Arrival, Backlog, ChannelKey, Digest, Draft, Event, Peers, Reception, Violation,
};
use self::recv::RecvQueues;
use self::responder::unreliable::{self, Receipts};
use self::responder::{Below, Responder};
use self::send::{SendQueues, SqKey};
use crate::check::{Freedoms, Journal, Kind};
use crate::counters::Tally;
use crate::faults::{Faults, OpCounts};
use crate::limits::Limits;
use crate::memory::InlineSource;
use crate::net::Link;
use crate::observe::DeferredLog;
use crate::time::Instant;
use crate::wire::PortBase;
use crate::wire::datagram;
use crate::wire::frame::{Body, Frame, Request};

/// A timer that runs later than this shows that the process was held up.
const ON_TIME: Duration = Duration::from_millis(10);

/// What a context is created with.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) eid: Eid,
    pub(crate) eid_index: u32,
    pub(crate) uasid: u32,
    pub(crate) port_base: u16,
    pub(crate) mtu: Option<u32>,
    pub(crate) limits: Limits,
    /// The members of a bonding context count their operations together.
    pub(crate) op_counts: Arc<OpCounts>,
    pub(crate) seed: [u8; 32],
}

pub(crate) struct Engine {
    objects: Objects,
    initiator: Initiator,
    responder: Responder,
    receipts: Receipts,
    send: SendQueues,
    recv: RecvQueues,
    peers: Peers,
    commons: Commons,
    /// See [`take_expects_write`](Self::take_expects_write).
    expects_write: bool,
    packets_taken: u64,
    /// The context is going: it executes nothing more.
    is_stopped: bool,
}

impl Engine {
    /// Binds the context's first port.
    pub(crate) fn new(
        setup: &Setup,
        now: Instant,
        link: &mut dyn Link,
        log: Arc<DeferredLog>,
    ) -> Result<Self> {
        let mut rng = StdRng::from_seed(setup.seed);
        let (tag, ports) = (ContextTag::unique(), PortBase(setup.port_base));
        let info = ContextInfo::new(
            tag,
            setup.eid,
            setup.eid_index,
            setup.uasid & setup.limits.uasid_mask,
        );
        let (objects, first_port) = Objects::new(info, ports, &mut rng, link)?;
        let mut commons = Commons::new(info, setup.limits, setup.op_counts.clone(), log, &mut rng);
        commons.report.set_time(now);
        commons.report.tally.contexts_opened = 1;
        Ok(Self {
            objects,
            initiator: Initiator::new(ports),
            responder: Responder::new(rng.random::<u64>() as usize),
            receipts: Receipts::new(link.buffer_size()),
            send: SendQueues::new(tag),
            recv: RecvQueues::new(tag),
            peers: Peers::new(
                first_port,
                info.uasid,
                setup.mtu,
                link.buffer_size(),
                &mut rng,
            ),
            commons,
            expects_write: false,
            packets_taken: 0,
            is_stopped: false,
        })
    }

    /// The way to every call that is not on the data path.
    pub(crate) fn control<'a>(&'a mut self, link: &'a mut dyn Link) -> Control<'a> {
        Control {
            objects: &mut self.objects,
            initiator: &mut self.initiator,
            responder: &mut self.responder,
            send: &mut self.send,
            recv: &mut self.recv,
            peers: &mut self.peers,
            commons: &mut self.commons,
            link,
        }
    }

    pub(crate) fn info(&self) -> ContextInfo {
        self.commons.info
    }

    /// The port that carries all reliable traffic.
    pub(crate) fn first_port(&self) -> u16 {
        self.peers.first_port()
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.commons.report.tally
    }

    pub(crate) fn log(&self) -> &DeferredLog {
        self.commons.report.deferred()
    }

    #[cold]
    pub(crate) fn note_refusal(&mut self, call: &str, topic: Topic, error: &dyn std::fmt::Display) {
        self.commons.report.tally.calls_refused += 1;
        self.commons
            .report
            .log(topic, format_args!("{call}: {error}"));
    }

    pub(crate) fn note_blocked_deletion(&mut self, call: &str, error: &Error) {
        let line = format_args!("{call} is blocked: {}", error.reason());
        self.commons.report.found(Kind::UnacknowledgedEvents, line);
    }

    /// Says where findings go, and which freedoms to take.
    pub(crate) fn set_checking(&mut self, journal: Journal, freedoms: Option<Freedoms>) {
        self.commons.report.set_checking(journal, freedoms);
    }

    // Posting.

    /// The requests start, as far as they may, when the engine next [transmits](Self::transmit).
    #[inline]
    pub(crate) fn post_send(
        &mut self,
        queue: SendHandle,
        wrs: &[SendWr<'_>],
        inline: &InlineSource,
    ) -> Result<(), ListError> {
        let key = self
            .objects
            .send_queue(queue)
            .map_err(|error| error.at(0))?;
        self.send.post(key, wrs, inline, &mut self.commons)
    }

    #[inline]
    pub(crate) fn post_recv(
        &mut self,
        queue: RecvHandle,
        wrs: &[RecvWr<'_>],
    ) -> Result<(), ListError> {
        let key = self
            .objects
            .recv_queue(queue)
            .map_err(|error| error.at(0))?;
        let before = self.recv[key].spare();
        let posted = self.recv.post(key, wrs, &mut self.commons);
        (self.responder).invite(
            key,
            self.recv[key].spare().saturating_sub(before),
            &mut self.peers,
        );
        posted
    }

    /// Passes on what the rooms have for each other: news of channels up to the streams, outcomes up
    /// to their queues, and the requests that those let start down again.
    #[inline]
    fn settle(&mut self) {
        while let Some(event) = self.peers.next_event() {
            self.on_event(event);
        }
        self.take_outcomes();
        while let Some(queue) = self.send.next_stirred() {
            self.advance(queue);
        }
    }

    #[cold]
    fn on_event(&mut self, event: Event) {
        (self.initiator).on_event(event, &mut self.peers, self.commons.now());
        if let Event::Closed { channel, .. } = event {
            let (responder, mut below) = self.responder();
            responder.on_closed(channel, &mut below);
        }
    }

    #[inline]
    fn take_outcomes(&mut self) {
        while let Some(outcome) = self.initiator.next_outcome() {
            self.send.finish(outcome, &mut self.commons.report);
        }
    }

    /// Starts what may start, and makes the records of what has ended.
    #[inline]
    fn advance(&mut self, queue: SqKey) {
        while let Some(number) = self.send.next_to_start(queue, &mut self.commons.report) {
            (self.initiator).start(queue, number, &self.send, &mut self.peers, &self.commons);
            self.take_outcomes();
        }
        // Requests in flight run to their end before the marker, but none waits for a receive.
        if self.send[queue].is_suspending() {
            self.initiator.flush_stalled(queue, &mut self.peers);
            self.take_outcomes();
        }
        self.send.make_records(queue, &mut self.commons);
    }

    fn responder(&mut self) -> (&mut Responder, Below<'_>) {
        let Self {
            responder,
            recv,
            peers,
            commons,
            ..
        } = self;
        (
            responder,
            Below {
                recv,
                peers,
                commons,
            },
        )
    }

    // Receiving.

    /// Takes a datagram that came to one of our ports.
    pub(crate) fn handle_datagram(
        &mut self,
        port: u16,
        from: SocketAddr,
        bytes: &[u8],
        link: &mut dyn Link,
    ) {
        if self.commons.device.is_offline() {
            return;
        }
        let is_serving = &|channel| self.responder.is_serving(channel);
        let reception = Reception { link, is_serving };
        match (self.peers).receive(port, from, bytes, reception, &mut self.commons) {
            Some(Arrival::Frames {
                channel,
                frames,
                more,
            }) => {
                if let Err(violation) = self.on_packets(channel, frames, more) {
                    self.peers
                        .expel(channel, violation, &mut self.commons.report);
                }
            }
            Some(Arrival::Unreliable(envelope, message, payload)) => {
                unreliable::deliver(
                    from,
                    &envelope,
                    &message,
                    payload,
                    &mut self.recv,
                    &mut self.commons,
                );
                if let Some(receipt) = self.receipts.make(from, &envelope, self.commons.now()) {
                    (self.peers).send_unreliable(
                        Some(port),
                        from,
                        &datagram::Body::UmRead(receipt),
                    );
                }
            }
            Some(Arrival::Receipt(receipt)) => {
                (self.initiator.unreliable()).on_receipt(
                    from,
                    &receipt,
                    &self.send,
                    &mut self.peers,
                    &self.commons,
                );
            }
            None => {}
        }
        (self.commons.completions).release_unordered(&mut self.commons.report);
        self.settle();
    }

    /// Takes the frames of a packet, and of those that were waiting behind it.
    #[inline]
    fn on_packets(
        &mut self,
        channel: ChannelKey,
        frames: &[u8],
        more: bool,
    ) -> Result<(), Violation> {
        let mut digest = Digest {
            more,
            ..Digest::default()
        };
        self.packets_taken += 1;
        self.on_frames(channel, frames, &mut digest)?;
        while let Some(held) = self.peers.pop_held(channel) {
            self.on_frames(channel, &held, &mut digest)?;
            self.peers.recycle(held);
        }
        digest.awaits_answers = self.initiator.awaits_answers(channel);
        digest.last_is_done = self.responder.last_is_done(channel);
        self.expects_write |= self.peers.note_arrival(channel, digest, self.commons.now());
        Ok(())
    }

    fn on_frames(
        &mut self,
        channel: ChannelKey,
        mut frames: &[u8],
        digest: &mut Digest,
    ) -> Result<(), Violation> {
        while !frames.is_empty() && !self.is_stopped {
            let (frame, payload) =
                Frame::parse(&mut frames).ok_or(Violation("it sent a malformed frame"))?;
            if let Body::Answer(answer) = frame.body {
                let Self {
                    send,
                    peers,
                    commons,
                    ..
                } = self;
                (self.initiator).on_answer(
                    channel,
                    (&frame, answer),
                    payload,
                    send,
                    peers,
                    commons,
                )?;
                self.settle();
            } else {
                digest.had_requests |= matches!(frame.body, Body::Request(..) | Body::More);
                digest.had_write |= matches!(frame.body, Body::Request(_, Request::Write(_)));
                let (responder, mut below) = self.responder();
                responder.on_frame(channel, &frame, payload, &mut below)?;
            }
        }
        Ok(())
    }

    /// Whether the last of our requests to a peer that takes turns at WRITEs has just ended without
    /// the peer's next. The caller will then likely stop polling, and watch its memory.
    pub(crate) fn take_expects_write(&mut self) -> bool {
        std::mem::take(&mut self.expects_write)
    }

    /// How often requests or answers have come.
    pub(crate) fn packets_taken(&self) -> u64 {
        self.packets_taken
    }

    // Sending.

    /// Finishes the work of the calls before it, and sends all that is due. The runner calls this
    /// after every other call.
    #[inline]
    pub(crate) fn transmit(&mut self, link: &mut dyn Link) {
        self.settle();
        while let Some(queue) = self.commons.device.next_broken() {
            control::health::fail_queue(&mut self.control(link), queue);
            self.settle();
        }
        if self.peers.has_work() {
            self.transmit_due(link);
        }
    }

    #[inline(never)]
    fn transmit_due(&mut self, link: &mut dyn Link) {
        while let Some(channel) = self.peers.next_due(self.commons.now()) {
            let backlog = self.backlog(channel);
            if self.peers.rests(channel, backlog, self.commons.now()) {
                continue;
            }
            let mut burst = self.peers.burst(channel, link, &self.commons);
            let is_due = (self.peers).begin_burst(channel, backlog, &mut burst, &mut self.commons);
            while is_due
                && self.backlog(channel).any()
                && let Some(mut draft) = self.peers.draft(channel, &burst)
            {
                self.fill(channel, &mut draft);
                if !self
                    .peers
                    .push(channel, draft, &mut burst, &mut self.commons)
                {
                    break;
                }
            }
            let has_more = is_due.then(|| self.backlog(channel).any());
            (self.peers).end_burst(channel, has_more, &mut burst, &mut self.commons);
            self.settle();
        }
        self.peers.flush(link, &mut self.commons);
    }

    #[inline]
    fn backlog(&self, channel: ChannelKey) -> Backlog {
        Backlog {
            answers: self.responder.has_answers(channel),
            ..self.initiator.backlog(channel)
        }
    }

    /// Answers and requests take turns at going first, so that neither can starve the other.
    #[inline]
    fn fill(&mut self, channel: ChannelKey, draft: &mut Draft) {
        if self.commons.report.is_checking() {
            draft.forbid_loans();
        }
        if self.responder.goes_first(channel) {
            self.responder
                .write_answers(channel, draft, &mut self.commons);
        }
        self.responder.note_crowded_out(channel, !draft.has_room());
        (self.initiator).write_requests(channel, draft, &self.send, &mut self.peers, &self.commons);
        self.responder
            .write_answers(channel, draft, &mut self.commons);
    }

    /// Whether requests are waiting for more to share a packet with.
    pub(crate) fn is_gathering(&self) -> bool {
        self.peers.is_gathering()
    }

    /// The caller has stopped posting and is waiting, so no more will come.
    pub(crate) fn stop_gathering(&mut self) {
        (self.peers).stop_gathering(|channel| self.initiator.backlog(channel).requests);
    }

    /// The next descriptor behind which something has come or gone, and whether anything waits there.
    #[inline]
    pub(crate) fn next_bell(&mut self) -> Option<(Bell, bool)> {
        let completions = &mut self.commons.completions;
        let bell = completions.next_bell()?;
        let has_waiting = match bell {
            Bell::AsyncEvents => completions.has_async_events(),
            Bell::Jfce(jfce) => completions.has_jfc_events(jfce),
            Bell::Notifier(notifier) => self.objects.has_notifies(notifier),
        };
        Some((bell, has_waiting))
    }

    // Time.

    #[inline]
    pub(crate) fn set_time(&mut self, now: Instant) {
        let before = self.commons.now();
        if now > before + ON_TIME {
            let pause = now.since(self.next_timer().max(before));
            if pause > ON_TIME {
                self.initiator.forgive(pause, &self.peers);
            }
        }
        self.commons.report.set_time(now);
    }

    /// No later than when [`handle_timers`](Self::handle_timers) next has work.
    #[inline]
    pub(crate) fn next_timer(&self) -> Instant {
        (self.peers.next_timer())
            .min(self.initiator.next_timer())
            .min(self.responder.next_timer())
            .min(self.send.next_timer())
            .min(self.commons.completions.next_timer())
            .min(self.commons.device.next_timer())
    }

    /// Runs the timers that are due. `drained` says that no datagram waits, which might avert one.
    #[inline]
    pub(crate) fn handle_timers(&mut self, drained: bool, link: &mut dyn Link) {
        if self.next_timer() <= self.commons.now() {
            self.run_timers(drained, link);
        }
    }

    fn run_timers(&mut self, drained: bool, link: &mut dyn Link) {
        let now = self.commons.now();
        while let Some(change) = self.commons.device.next_change(now) {
            control::health::announce(&mut self.control(link), change);
        }
        self.commons.completions.run_timers(now);
        self.send.run_timers(now);
        (self.initiator).run_timers(drained, link, &self.send, &mut self.peers, &self.commons);
        let (responder, mut below) = self.responder();
        responder.run_timers(&mut below);
        self.peers.run_timers(drained, now);
        self.settle();
    }

    pub(crate) fn set_faults(&mut self, faults: &Faults, since: Instant, link: &mut dyn Link) {
        let now = self.commons.now();
        for change in self.commons.device.set_faults(faults, since, now) {
            control::health::announce(&mut self.control(link), change);
        }
    }

    // Ending.

    /// Ends all work without touching any segment, whose memory may be gone already. Answers that
    /// are owed still leave.
    pub(crate) fn stop(&mut self) {
        self.is_stopped = true;
        self.peers.stop(&mut self.commons.report);
        self.responder.stop();
        self.initiator.stop(&mut self.peers);
        self.commons.segments.clear();
    }

    /// Sends the answers that are being held, and says whether a live peer has yet to get some.
    pub(crate) fn owes_answers(&mut self) -> bool {
        let has_answers = |channel| self.responder.has_answers(channel);
        self.peers.owes_answers(has_answers, self.commons.now())
            && !self.commons.device.is_offline()
    }

    /// Tells every peer that this context has gone, so that they can drop their state.
    pub(crate) fn hang_up_all(&mut self) {
        self.peers.hang_up_all(&mut self.commons.report);
    }

    /// Panics if state is over a limit, or escapes the count that the limit is checked against.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn audit(&self) {
        self.peers.audit();
        self.responder.audit();
        self.initiator.audit();
    }
}
