//! The responder room: checks each of a peer's operations, executes it, and answers.

mod answers;
mod fetch;
#[cfg(test)]
mod tests;
mod transfer;
pub(super) mod unreliable;

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::time::Duration;

use rustc_hash::{FxHashMapSeed, FxSeededState};
use slotmap::SecondaryMap;

use self::answers::{Answers, Content};
use self::transfer::Transfer;
use super::commons::Commons;
use super::failure::Failure;
use super::peers::{ChannelKey, Draft, Peers, Violation};
use super::recv::{Claim, Origin, RecvQueues, RqKey, SideKey, Unclaimed};
use super::report::{Report, Topic};
use crate::time::Instant;
use crate::wire::Refusal;
use crate::wire::frame::{Answer, Body, Frame, Request};

/// Most streams, over all peers, that may be in mid-operation or held up.
const MAX_INBOUND: usize = 1 << 18;
/// A message that stops halfway loses its receive after one to two of these. Its sender may be dead.
const HOARDING: Duration = Duration::from_secs(30);

/// A peer's stream.
type StreamId = (ChannelKey, u64);

/// What the responder works with.
pub(super) struct Below<'a> {
    pub(super) recv: &'a mut RecvQueues,
    pub(super) peers: &'a mut Peers,
    pub(super) commons: &'a mut Commons,
}

#[allow(clippy::large_enum_variant)] // A box would allocate on the data path.
enum Inbound {
    Receiving(Transfer),
    /// Its frames are dropped until it resumes. It may wait for a receive, with a ticket.
    Dropping(Option<(RqKey, u64)>),
}

/// What is kept for the peer on one channel.
struct Guest {
    origin: Origin,
    answers: Answers,
    /// Answers filled the last packet, so requests go first in the next.
    yields: bool,
    /// Its streams that are in mid-operation or held up. The others need no state.
    streams: FxHashMapSeed<u64, Inbound>,
}

pub(super) struct Responder {
    guests: SecondaryMap<ChannelKey, Guest>,
    /// Peers choose their streams' ids, so the hash is seeded.
    hasher: FxSeededState,
    inbound_count: usize,
    /// Streams that found no receive, to be invited back in the order of their tickets.
    waiting: SecondaryMap<RqKey, BTreeMap<u64, StreamId>>,
    last_ticket: u64,
    /// How many transfers hold a receive, and when to look for those that hoard one.
    claims: usize,
    hoarding_check: Instant,
    /// The operation whose refusal was last logged.
    last_refused: Option<(StreamId, u32)>,
}

impl Responder {
    pub(super) fn new(seed: usize) -> Self {
        Self {
            guests: SecondaryMap::new(),
            hasher: FxSeededState::with_seed(seed),
            inbound_count: 0,
            waiting: SecondaryMap::new(),
            last_ticket: 0,
            claims: 0,
            hoarding_check: Instant::START,
            last_refused: None,
        }
    }

    /// Whether the last answer that waits for a channel is a DONE, if any waits.
    #[inline]
    pub(super) fn last_is_done(&self, channel: ChannelKey) -> Option<bool> {
        self.guests.get(channel)?.answers.last_is_done()
    }

    pub(super) fn has_answers(&self, channel: ChannelKey) -> bool {
        self.last_is_done(channel).is_some()
    }

    /// Whether a channel's peer is in mid-operation, or waits for a receive.
    pub(super) fn is_serving(&self, channel: ChannelKey) -> bool {
        (self.guests.get(channel)).is_some_and(|guest| !guest.streams.is_empty())
    }

    /// Takes a frame that is not an answer.
    #[inline]
    pub(super) fn on_frame(
        &mut self,
        channel: ChannelKey,
        frame: &Frame,
        payload: &[u8],
        below: &mut Below<'_>,
    ) -> Result<(), Violation> {
        if !self.guests.contains_key(channel) {
            self.admit(channel, below.peers)?;
        }
        let id = (channel, frame.stream);
        match &frame.body {
            Body::Request(len, request) => {
                self.on_request(id, frame.op, *len, request, payload, below)?
            }
            Body::More => self.on_more(id, payload, below)?,
            Body::Cancel if self.is_dropping(id) => {}
            _ => self.forget(id, below),
        }
        match () {
            () if self.inbound_count > MAX_INBOUND => {
                Err(Violation("too many streams are in mid-operation"))
            }
            () if self.guests[channel].answers.is_overrun() => {
                Err(Violation("it left too many answers untaken"))
            }
            () => Ok(()),
        }
    }

    #[cold]
    fn admit(&mut self, channel: ChannelKey, peers: &Peers) -> Result<(), Violation> {
        let (address, uasid) = peers
            .peer(channel)
            .ok_or(Violation("its channel has gone"))?;
        let guest = Guest {
            origin: Origin { address, uasid },
            answers: Answers::default(),
            yields: false,
            streams: FxHashMapSeed::with_hasher(self.hasher.clone()),
        };
        self.guests.insert(channel, guest);
        Ok(())
    }

    fn is_dropping(&self, id: StreamId) -> bool {
        matches!(
            self.guests[id.0].streams.get(&id.1),
            Some(Inbound::Dropping(_))
        )
    }

    #[inline(always)]
    fn on_request(
        &mut self,
        id: StreamId,
        op: u32,
        len: u32,
        request: &Request,
        payload: &[u8],
        below: &mut Below<'_>,
    ) -> Result<(), Violation> {
        if !self.guests[id.0].streams.is_empty() {
            if self.is_dropping(id) {
                return Ok(());
            }
            self.forget(id, below);
        }
        let (origin, segments) = (self.guests[id.0].origin, &below.commons.segments);
        let answer = match request {
            Request::Read(access, chunk) => {
                fetch::read(access, len, chunk, segments).map_err(Unclaimed::from)
            }
            Request::Atomic(access, atomic, operands) => {
                fetch::atomic(access, len, *atomic, operands, segments).map_err(Unclaimed::from)
            }
            // A WRITE or a SEND in one frame needs no transfer.
            Request::Write(access) if payload.len() == len as usize => {
                transfer::write_whole(access, payload, segments)
                    .map(|()| Answer::Done(0).into())
                    .map_err(Unclaimed::from)
            }
            Request::Send(message) if payload.len() == len as usize && !message.is_write_imm() => {
                match below
                    .recv
                    .deliver_whole(message, payload, origin, below.commons)
                {
                    Ok(Ok(rq)) => Ok(Answer::Done(spare(below.recv, rq)).into()),
                    Ok(Err(_)) => Err(Refusal::ReceiveUnregistered.into()),
                    Err(unclaimed) => Err(unclaimed),
                }
            }
            _ => match Transfer::begin(op, len, request, origin, below.recv, below.commons) {
                Ok(transfer) => {
                    if request.message().is_some_and(|message| message.knocks != 0) {
                        self.answer(id, op, Answer::Claimed.into());
                    }
                    return self.continue_transfer(id, transfer, payload, below);
                }
                Err(unclaimed) => Err(unclaimed),
            },
        };
        match answer {
            Ok(content) => self.answer(id, op, content),
            Err(Unclaimed::NotReady(rq)) => self.hold_up(id, op, rq, below),
            Err(Unclaimed::Refused(refusal)) => {
                let what = format_args!("a {request} of {len} bytes");
                let place = format!(" to {}", request.destination());
                self.note_refusal(id, op, what, &place, refusal, &mut below.commons.report);
                self.answer(id, op, refusal.into());
            }
        }
        Ok(())
    }

    /// Further bytes. With no transfer under way, they belong to one that was refused.
    #[inline]
    fn on_more(
        &mut self,
        id: StreamId,
        payload: &[u8],
        below: &mut Below<'_>,
    ) -> Result<(), Violation> {
        let Some(Inbound::Receiving(transfer)) = self.guests[id.0].streams.get_mut(&id.1) else {
            return Ok(());
        };
        // The middle of a transfer, which is most of bulk traffic, changes no state but its own.
        if payload.len() < transfer.left()
            && transfer.store(payload, &below.commons.segments).is_ok()
        {
            return Ok(());
        }
        match self.take(id) {
            Some(Inbound::Receiving(transfer)) => {
                self.continue_transfer(id, transfer, payload, below)
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn continue_transfer(
        &mut self,
        id: StreamId,
        mut transfer: Transfer,
        payload: &[u8],
        below: &mut Below<'_>,
    ) -> Result<(), Violation> {
        if payload.len() > transfer.left() {
            self.give_back(transfer.into_claim(), below);
            return Err(Violation("it sent more bytes than its operation has"));
        }
        let (op, stored) = (
            transfer.op(),
            transfer.store(payload, &below.commons.segments),
        );
        let content = match stored {
            Ok(()) if transfer.left() > 0 => {
                self.keep(id, Inbound::Receiving(transfer), below.commons.now());
                return Ok(());
            }
            Ok(()) => Answer::Done(
                transfer
                    .claim()
                    .map_or(0, |claim| spare(below.recv, claim.rq())),
            )
            .into(),
            Err(refusal) => {
                let verb = transfer.verb();
                let what = format_args!("the rest of a {verb}");
                self.note_refusal(id, op, what, "", refusal, &mut below.commons.report);
                refusal.into()
            }
        };
        match (transfer.into_claim(), stored) {
            (Some(claim), Ok(())) => below.recv.complete(claim, Ok(()), below.commons),
            (Some(claim), Err(Refusal::ReceiveUnregistered)) => {
                (below.recv).complete(claim, Err(Failure::Unregistered), below.commons)
            }
            (claim, _) => self.give_back(claim, below),
        }
        self.answer(id, op, content);
        Ok(())
    }

    #[inline(always)]
    fn answer(&mut self, (channel, stream): StreamId, op: u32, content: Content) {
        self.guests[channel].answers.push(stream, op, content);
    }

    /// An answer that no datagram of its peer has just asked for.
    fn answer_now(&mut self, id: StreamId, op: u32, answer: Answer, peers: &mut Peers) {
        self.answer(id, op, answer.into());
        peers.send_now(id.0);
    }

    /// Counts and logs an operation once, although a long READ is refused chunk by chunk.
    #[cold]
    fn note_refusal(
        &mut self,
        id: StreamId,
        op: u32,
        what: Arguments<'_>,
        place: &str,
        refusal: Refusal,
        report: &mut Report,
    ) {
        if self.last_refused.replace((id, op)) != Some((id, op)) {
            let (peer, cause) = (self.guests[id.0].origin.address, refusal.text());
            report.tally.accesses_refused += 1;
            report.log(
                Topic::Access,
                format_args!("refused {what} from UDP {peer}{place}: {cause}"),
            );
        }
    }

    fn hold_up(&mut self, id: StreamId, op: u32, rq: RqKey, below: &mut Below<'_>) {
        self.last_ticket += 1;
        if let Some(waiting) = self.waiting.entry(rq) {
            waiting.or_default().insert(self.last_ticket, id);
        }
        self.answer(
            id,
            op,
            Answer::NotReady(below.recv[rq].cfg().min_rnr_timer).into(),
        );
        self.keep(
            id,
            Inbound::Dropping(Some((rq, self.last_ticket))),
            below.commons.now(),
        );
    }

    /// Tells as many streams as there are new receives that they need not wait out their timers.
    #[inline]
    pub(super) fn invite(&mut self, rq: RqKey, receives: usize, peers: &mut Peers) {
        let guests = self.waiting.get(rq).map_or(0, BTreeMap::len).min(receives);
        for _ in 0..guests {
            if let Some((_, id)) = self.waiting[rq].pop_first() {
                let each = u8::try_from(receives / guests).unwrap_or(u8::MAX);
                self.answer_now(id, 0, Answer::Invite(each), peers);
            }
        }
    }

    fn keep(&mut self, id: StreamId, inbound: Inbound, now: Instant) {
        if claim_of(&inbound).is_some() {
            if self.claims == 0 {
                self.hoarding_check = now + HOARDING;
            }
            self.claims += 1;
        }
        self.inbound_count += 1;
        self.guests[id.0].streams.insert(id.1, inbound);
    }

    fn take(&mut self, id: StreamId) -> Option<Inbound> {
        let inbound = self.guests[id.0].streams.remove(&id.1)?;
        self.inbound_count -= 1;
        self.claims -= usize::from(claim_of(&inbound).is_some());
        if let Inbound::Dropping(Some((rq, ticket))) = inbound
            && let Some(waiting) = self.waiting.get_mut(rq)
        {
            waiting.remove(&ticket);
        }
        Some(inbound)
    }

    /// Drops a stream's state. A half-filled receive goes back to the head of its queue.
    fn forget(&mut self, id: StreamId, below: &mut Below<'_>) {
        if let Some(Inbound::Receiving(transfer)) = self.take(id) {
            self.give_back(transfer.into_claim(), below);
        }
    }

    fn give_back(&mut self, claim: Option<Claim>, below: &mut Below<'_>) {
        if let Some(claim) = claim {
            let rq = claim.rq();
            below.recv.give_back(claim);
            self.invite(rq, 1, below.peers);
        }
    }

    pub(super) fn on_closed(&mut self, channel: ChannelKey, below: &mut Below<'_>) {
        let Some(guest) = self.guests.get(channel) else {
            return;
        };
        let streams: Vec<_> = guest.streams.keys().copied().collect();
        let taken: Vec<_> = streams
            .into_iter()
            .filter_map(|stream| self.take((channel, stream)))
            .collect();
        self.guests.remove(channel);
        for inbound in taken {
            if let Inbound::Receiving(transfer) = inbound {
                self.give_back(transfer.into_claim(), below);
            }
        }
    }

    /// Takes out the transfers that `wanted` picks, with their operations and receives.
    fn take_claims(
        &mut self,
        wanted: impl Fn(&mut Transfer) -> bool,
    ) -> Vec<(StreamId, u32, Claim)> {
        let mut ids = Vec::new();
        for (channel, guest) in &mut self.guests {
            for (&stream, inbound) in &mut guest.streams {
                if let Inbound::Receiving(transfer) = inbound
                    && wanted(transfer)
                {
                    ids.push((channel, stream));
                }
            }
        }
        let take = |id| match self.take(id)? {
            Inbound::Receiving(transfer) => Some((id, transfer.op(), transfer.into_claim()?)),
            Inbound::Dropping(_) => None,
        };
        ids.into_iter().filter_map(take).collect()
    }

    /// Refuses the half-received messages of a JFR, or of one jetty on it, and flushes their
    /// receives (ST-9) or puts them back.
    pub(super) fn abandon(
        &mut self,
        rq: RqKey,
        jetty: Option<SideKey>,
        flush: bool,
        below: &mut Below<'_>,
    ) {
        if !below.recv[rq].has_half_filled() {
            return;
        }
        let is_meant =
            |claim: &Claim| claim.rq() == rq && (jetty.is_none() || claim.jetty() == jetty);
        for (id, op, claim) in self.take_claims(|transfer| transfer.claim().is_some_and(is_meant)) {
            match flush {
                true => below
                    .recv
                    .complete(claim, Err(Failure::Flushed), below.commons),
                false => self.give_back(Some(claim), below),
            }
            self.answer_now(id, op, Answer::Refused(Refusal::QueueStopped), below.peers);
        }
    }

    #[inline]
    pub(super) fn next_timer(&self) -> Instant {
        match self.claims {
            0 => Instant::NEVER,
            _ => self.hoarding_check,
        }
    }

    /// Takes back the receives of messages that have stopped. A sender that was only paused starts over.
    pub(super) fn run_timers(&mut self, below: &mut Below<'_>) {
        let now = below.commons.now();
        if self.next_timer() > now {
            return;
        }
        self.hoarding_check = now + HOARDING;
        for (id, op, claim) in self.take_claims(Transfer::hoards_receive) {
            self.keep(id, Inbound::Dropping(None), now);
            self.answer_now(id, op, Answer::Again, below.peers);
            self.give_back(Some(claim), below);
        }
    }

    pub(super) fn goes_first(&self, channel: ChannelKey) -> bool {
        self.guests.get(channel).is_some_and(|guest| !guest.yields)
    }

    pub(super) fn note_crowded_out(&mut self, channel: ChannelKey, requests_were: bool) {
        if let Some(guest) = self.guests.get_mut(channel) {
            guest.yields = requests_were;
        }
    }

    /// Adds to a packet as many of the channel's answers as fit.
    #[inline]
    pub(super) fn write_answers(
        &mut self,
        channel: ChannelKey,
        draft: &mut Draft,
        commons: &mut Commons,
    ) {
        while let Some(guest) = self.guests.get_mut(channel)
            && let Some((stream, op)) = guest.answers.write(draft, &commons.segments)
        {
            let what = format_args!("the rest of a READ");
            self.note_refusal(
                (channel, stream),
                op,
                what,
                "",
                Refusal::NoSegment,
                &mut commons.report,
            );
        }
    }

    /// Forgets all half-done operations, without touching their memory. Answers still leave.
    pub(super) fn stop(&mut self) {
        self.guests
            .values_mut()
            .for_each(|guest| guest.streams.clear());
        self.waiting.clear();
        self.inbound_count = 0;
        self.claims = 0;
    }

    #[cfg(any(test, fuzzing))]
    pub(super) fn audit(&self) {
        let all = || {
            self.guests
                .values()
                .flat_map(|guest| guest.streams.values())
        };
        assert_eq!(self.inbound_count, all().count());
        assert!(self.inbound_count <= MAX_INBOUND);
        assert_eq!(self.claims, all().filter_map(claim_of).count());
        assert!(
            self.waiting
                .values()
                .flat_map(BTreeMap::values)
                .all(|&id| self.is_dropping(id))
        );
        assert!(!self.guests.values().any(|guest| guest.answers.is_overrun()));
    }
}

fn claim_of(inbound: &Inbound) -> Option<&Claim> {
    match inbound {
        Inbound::Receiving(transfer) => transfer.claim(),
        Inbound::Dropping(_) => None,
    }
}

/// How many receives are left, as a DONE tells it.
fn spare(recv: &RecvQueues, rq: RqKey) -> u8 {
    u8::try_from(recv[rq].spare()).unwrap_or(u8::MAX)
}
