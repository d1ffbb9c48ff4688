//! A stream: the requests of one send queue to one target, in order. It cuts them into frames, and
//! takes their answers, each of which vouches for all before it.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::flight::{Flight, Kind, Stage, written_by};
use super::reads::Reads;
use crate::engine::commons::Commons;
use crate::engine::failure::Failure;
use crate::engine::memory::Segments;
use crate::engine::peers::Draft;
use crate::engine::send::{SendQueue, Work};
use crate::wire::frame::{Answer, Body, Chunk, Frame, Request};
use crate::wire::{FIRST_NUMBER, widen};

/// A long READ is asked for in chunks, so that its data holds up other answers only briefly.
const READ_CHUNK: u32 = 1 << 20;
/// The `rnr_retry` that never gives up (RNR-2).
const RETRY_FOR_EVER: u8 = 7;
/// A message up to this length costs little more than a knock.
const SMALL_MESSAGE: u32 = 64;

/// Requests that have left their stream, and that follow each other in it and in their queue.
pub(super) struct Ended {
    pub(super) numbers: Range<u64>,
    pub(super) result: Result<(), Failure>,
    first_op: u32,
    /// Their frames are in packets before this one.
    pub(super) packets_end: u64,
}

impl Ended {
    pub(super) fn ops(&self) -> impl Iterator<Item = u32> + use<> {
        let (first, count) = (self.first_op, self.numbers.end - self.numbers.start);
        (0..count as u32).map(move |index| first.wrapping_add(index))
    }
}

/// What a stream has out on its channel.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub(super) struct Load {
    pub(super) unanswered: u32,
    /// Bytes that READs have asked for and not got.
    pub(super) unfetched: u64,
}

/// What the channel's caps let a stream start.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) operations: u32,
    pub(super) unfetched: u64,
}

/// What came of giving a stream its turn.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Wrote,
    /// It has nothing to send, until a post or an answer.
    Idle,
    Throttled,
    /// A request's memory has gone. If it had begun, the target must be told to forget it.
    Dropped {
        had_begun: bool,
    },
}

/// What an answer calls for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Reaction {
    Nothing,
    /// The target drops the stream's frames until it is told to resume: now, or after this time.
    Resume,
    ResumeAfter(Duration),
}

#[derive(Default)]
pub(super) struct Stream {
    /// The first has not ended.
    flights: VecDeque<Flight>,
    /// How many have left `flights`. Operation numbers on the wire follow from this.
    departed: u64,
    /// The index of the one to send next.
    cursor: usize,
    load: Load,
    /// How many messages are out.
    messages: u32,
    reads: Reads,
    /// The head found no receive, and waits to go again.
    is_stalled: bool,
    rnr_retries: u8,
    /// Since the target ran out of receives: how many messages it has room for. Sending more would
    /// only have them dropped and sent again.
    credit: Option<u8>,
}

impl Stream {
    /// Makes it as new, but for its memory.
    pub(super) fn reset(&mut self) {
        *self = Self {
            flights: std::mem::take(&mut self.flights),
            ..Self::default()
        };
    }

    pub(super) fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub(super) fn load(&self) -> Load {
        self.load
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    pub(super) fn has_frames(&self) -> bool {
        self.cursor < self.flights.len() && !self.is_stalled
    }

    /// Whether the target may keep state for it.
    pub(super) fn has_reached_target(&self) -> bool {
        self.load.unanswered > 0 || self.is_stalled
    }

    pub(super) fn push(&mut self, flight: Flight) {
        self.flights.push_back(flight);
    }

    fn first_op(&self) -> u64 {
        FIRST_NUMBER + self.departed
    }

    fn op(&self, index: usize) -> u32 {
        (self.first_op() + index as u64) as u32
    }

    /// Writes its next frames under the stream's `id`, as far as the packet and `room` go.
    #[inline]
    pub(super) fn write_frames(
        &mut self,
        id: u64,
        queue: &SendQueue,
        room: Room,
        draft: &mut Draft,
        segments: &Segments,
        mut ended: impl FnMut(Ended),
    ) -> Turn {
        let before = self.load;
        loop {
            let turn = self.write_frame(id, queue, room, draft, segments, &mut ended);
            let goes_on = turn == Turn::Wrote
                && self.has_frames()
                && draft.has_room()
                && self.load.unanswered - before.unanswered < room.operations
                && self.load.unfetched - before.unfetched < room.unfetched;
            if !goes_on {
                return turn;
            }
        }
    }

    #[inline(always)]
    fn write_frame(
        &mut self,
        id: u64,
        queue: &SendQueue,
        room: Room,
        draft: &mut Draft,
        segments: &Segments,
        mut ended: impl FnMut(Ended),
    ) -> Turn {
        while (self.flights.get(self.cursor)).is_some_and(|flight| flight.stage == Stage::Ended) {
            self.cursor += 1;
        }
        let Some(flight) = self.flights.get(self.cursor).filter(|_| !self.is_stalled) else {
            return Turn::Idle;
        };
        let wqe = queue.wqe(flight.number);
        let Some(Work { request, .. }) = wqe.work() else {
            return Turn::Idle;
        };
        let is_new = flight.stage == Stage::Waiting;
        let (kind, len) = (flight.kind, flight.len);
        let lacks_credit = is_new
            && kind == Kind::Message
            && self
                .credit
                .is_some_and(|credit| self.messages >= credit.into());
        if flight.stage == Stage::Knocking
            || (lacks_credit && self.messages > 0)
            || (is_new && !self.reads.is_empty() && self.disturbs_a_read(request, len))
        {
            return Turn::Idle;
        }
        if !wqe.buffers().is_registered(segments) {
            self.end(self.cursor, Err(Failure::Unregistered), &mut ended);
            return Turn::Dropped { had_begun: !is_new };
        }
        if (is_new && room.operations == 0)
            || (matches!(kind, Kind::Read(_)) && room.unfetched == 0)
        {
            return Turn::Throttled;
        }

        if is_new {
            self.begin();
        }
        let op = self.op(self.cursor);
        let frame = |body| Frame {
            stream: id,
            op,
            body,
        };
        let flight = &mut self.flights[self.cursor];
        let left = len - flight.sent;
        flight.packets_end = draft.number() + 1;
        flight.sent += match *request {
            Request::Read(access, _) => {
                let chunk = Chunk {
                    offset: flight.sent.into(),
                    len: left.min(READ_CHUNK).into(),
                };
                draft.begin(&frame(Body::Request(len, Request::Read(access, chunk))), 0);
                self.load.unfetched += u64::from(chunk.len.get());
                chunk.len.get()
            }
            Request::Atomic(..) => {
                draft.begin(&frame(Body::Request(len, *request)), 0);
                left
            }
            _ if lacks_credit && len > SMALL_MESSAGE => {
                flight.stage = Stage::Knocking;
                draft.begin(&frame(Body::Request(len, request.knocking())), 0)
            }
            _ => {
                let body = if is_new {
                    Body::Request(len, *request)
                } else {
                    Body::More
                };
                let part = draft.begin(&frame(body), left);
                draft.add_buffers(wqe.buffers(), flight.sent, part, segments);
                part
            }
        };
        self.cursor += usize::from(flight.sent == len);
        Turn::Wrote
    }

    fn disturbs_a_read(&mut self, request: &Request, len: u32) -> bool {
        written_by(request, len).any(|written| {
            let out = self.flights.range(..self.cursor);
            let all = out.filter_map(|flight| Some((flight.number, flight.reading()?)));
            self.reads.overlap(written, all)
        })
    }

    /// Counts the request at the cursor as out.
    fn begin(&mut self) {
        let flight = &mut self.flights[self.cursor];
        flight.stage = Stage::Begun;
        self.load.unanswered += 1;
        self.messages += u32::from(flight.kind == Kind::Message);
        if let Some(read) = flight.reading() {
            self.reads.add(flight.number, read);
        }
    }

    /// Takes a request off the books, as if it had never been sent.
    #[inline]
    fn recall(&mut self, index: usize) {
        let flight = &mut self.flights[index];
        if !flight.is_out() {
            return;
        }
        self.load.unanswered -= 1;
        self.messages -= u32::from(flight.kind == Kind::Message);
        if let Kind::Read(start) = flight.kind {
            self.load.unfetched -= u64::from(flight.sent - flight.fetched);
            self.reads.remove(flight.number, start);
        }
        flight.stage = Stage::Waiting;
        flight.sent = 0;
        flight.fetched = 0;
    }

    #[inline]
    fn end(&mut self, index: usize, result: Result<(), Failure>, ended: &mut impl FnMut(Ended)) {
        let flight = &self.flights[index];
        ended(Ended {
            numbers: flight.number..flight.number + 1,
            result,
            first_op: self.op(index),
            packets_end: flight.packets_end,
        });
        self.remove(index);
    }

    /// Ends the requests before `op`, for which an answer has vouched.
    #[inline]
    fn end_before(&mut self, op: u64, ended: &mut impl FnMut(Ended)) {
        while self.first_op() < op {
            let (first_op, first) = (self.first_op(), self.flights[0].number);
            let (mut count, mut packets_end) = (0, 0);
            while self.first_op() == first_op + count
                && self.first_op() < op
                && let Some(flight) = self.flights.front()
                && flight.number == first + count
                && flight.check_done().is_ok()
            {
                packets_end = flight.packets_end.max(packets_end);
                count += 1;
                self.remove(0);
            }
            match count {
                0 => self.end(0, self.flights[0].check_done(), ended),
                _ => ended(Ended {
                    numbers: first..first + count,
                    result: Ok(()),
                    first_op: first_op as u32,
                    packets_end,
                }),
            }
        }
    }

    #[inline(always)]
    fn remove(&mut self, index: usize) {
        self.recall(index);
        let flight = &mut self.flights[index];
        flight.stage = Stage::Ended;
        if flight.kind == Kind::Message {
            self.credit = self.credit.map(|credit| credit.saturating_sub(1));
        }
        while (self.flights.front()).is_some_and(|flight| flight.stage == Stage::Ended) {
            self.flights.pop_front();
            self.departed += 1;
            self.cursor = self.cursor.saturating_sub(1);
            self.rnr_retries = 0;
        }
    }

    /// Ends all its requests, without waiting for its target.
    pub(super) fn abort(&mut self, failure: Failure, mut ended: impl FnMut(Ended)) {
        while !self.is_empty() {
            self.end(0, Err(failure), &mut ended);
        }
    }

    /// Goes back to the head, since the target has dropped everything from there on.
    fn rewind(&mut self) {
        (0..self.flights.len().min(self.cursor + 1)).for_each(|index| self.recall(index));
        self.cursor = 0;
    }

    pub(super) fn resume(&mut self) {
        self.is_stalled = false;
    }

    #[inline]
    pub(super) fn on_answer(
        &mut self,
        op: u32,
        answer: Answer,
        payload: &[u8],
        queue: &SendQueue,
        commons: &mut Commons,
        mut ended: impl FnMut(Ended),
    ) -> Reaction {
        match answer {
            Answer::Invite(spare) if self.is_stalled => {
                // Another sender may take the receive first, which must not cost a retry.
                self.rnr_retries = self.rnr_retries.saturating_sub(1);
                self.set_credit(spare);
                return Reaction::Resume;
            }
            Answer::Invite(_) => return Reaction::Nothing,
            _ if self.is_stalled => return Reaction::Nothing,
            _ => {}
        }
        let op = widen(op, self.first_op());
        if op < self.first_op() + self.flights.len() as u64 {
            self.end_before(op, &mut ended);
        }
        let is_head = op == self.first_op() && !self.is_empty();
        let result = match answer {
            Answer::NotReady(timer) if is_head => {
                return self.on_not_ready(timer, queue, commons, &mut ended);
            }
            // Even if that request has failed on this side since, the target is dropping the later ones.
            Answer::NotReady(_) | Answer::Again => {
                self.rewind();
                return Reaction::Resume;
            }
            _ if !is_head => return Reaction::Nothing,
            Answer::Claimed if self.flights[0].stage == Stage::Knocking => {
                self.flights[0].stage = Stage::Begun;
                return Reaction::Nothing;
            }
            Answer::Refused(refusal) => Err(Failure::Refused(refusal)),
            Answer::Fetched => match self.store_fetched(payload, queue, &commons.segments) {
                Ok(false) => return Reaction::Nothing,
                last => last.map(drop),
            },
            Answer::Done(_) => self.flights[0].check_done(),
            Answer::Claimed | Answer::Invite(_) => Err(Failure::BadAnswer),
        };
        let was_message = self.flights[0].kind == Kind::Message;
        self.end(0, result, &mut ended);
        if let Answer::Done(spare) = answer
            && was_message
            && self.credit.is_some()
        {
            self.set_credit(spare);
        }
        Reaction::Nothing
    }

    fn set_credit(&mut self, spare: u8) {
        self.credit = (spare < u8::MAX).then_some(spare);
    }

    /// Returns whether that was the last of the head's data.
    fn store_fetched(
        &mut self,
        data: &[u8],
        queue: &SendQueue,
        segments: &Segments,
    ) -> Result<bool, Failure> {
        let (flight, len) = (&mut self.flights[0], data.len() as u32);
        if !flight.fetches() || !flight.is_out() || len > flight.sent - flight.fetched {
            return Err(Failure::BadAnswer);
        }
        queue
            .wqe(flight.number)
            .buffers()
            .scatter(flight.fetched, data, segments)?;
        flight.fetched += len;
        if let Kind::Read(_) = flight.kind {
            self.load.unfetched -= u64::from(len);
        }
        Ok(flight.fetched == flight.len)
    }

    fn on_not_ready(
        &mut self,
        min_rnr_timer: u8,
        queue: &SendQueue,
        commons: &mut Commons,
        ended: &mut impl FnMut(Ended),
    ) -> Reaction {
        self.rewind();
        self.credit = Some(0);
        let retries = queue.cfg().rnr_retry;
        if retries != RETRY_FOR_EVER && self.rnr_retries >= retries {
            self.end(0, Err(Failure::RnrExhausted { retries }), ended);
            return Reaction::Resume;
        }
        if self.rnr_retries == RETRY_FOR_EVER {
            queue.note_eighth_retry(self.flights[0].number, &commons.report);
        }
        self.rnr_retries = self.rnr_retries.saturating_add(1);
        self.is_stalled = true;
        commons.report.tally.rnr_retries += 1;
        Reaction::ResumeAfter(Duration::from_micros(2 << min_rnr_timer.min(19))) // RNR-4
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::send::tests::Bench;

    struct Rig {
        bench: Bench,
        stream: Stream,
    }

    impl Rig {
        /// A stream of four messages of 100 bytes.
        fn new() -> Self {
            let (mut bench, mut stream) = (Bench::new(), Stream::default());
            (0..4).for_each(|_| bench.post_message(&[0; 100]));
            for number in bench.start_all() {
                let work = bench.send[bench.queue].wqe(number).work().unwrap();
                stream.push(Flight::new(number, &work.request, 100));
            }
            Self { bench, stream }
        }

        /// The request and the payload's length of each frame that it has to send.
        fn frames(&mut self) -> Vec<(u32, usize)> {
            let (queue, segments) = (
                &self.bench.send[self.bench.queue],
                &self.bench.commons.segments,
            );
            let mut draft = Draft::new(Vec::new(), 0, 9000, false);
            let room = Room {
                operations: u32::MAX,
                unfetched: u64::MAX,
            };
            (self.stream).write_frames(0, queue, room, &mut draft, segments, |_| {});
            (draft.frames().iter())
                .map(|(frame, len)| (frame.op - FIRST_NUMBER as u32, *len))
                .collect()
        }

        /// The requests that an answer ends, and whether each succeeded.
        fn answer(&mut self, request: u32, answer: Answer) -> Vec<(u64, bool)> {
            let (op, queue) = (
                FIRST_NUMBER as u32 + request,
                &self.bench.send[self.bench.queue],
            );
            let mut all = Vec::new();
            let ended = |ended: Ended| {
                all.extend(ended.numbers.map(|number| (number, ended.result.is_ok())))
            };
            if self
                .stream
                .on_answer(op, answer, &[], queue, &mut self.bench.commons, ended)
                != Reaction::Nothing
            {
                self.stream.resume();
            }
            all
        }
    }

    #[test]
    fn an_answer_vouches_for_the_requests_before_it_but_not_for_bytes_never_sent() {
        let mut rig = Rig::new();
        assert_eq!(rig.answer(0, Answer::Done(9)), [(0, false)]);
        assert_eq!(rig.frames().len(), 3);
        let refused = Answer::Refused(crate::wire::Refusal::NoQueue);
        assert_eq!(rig.answer(3, refused), [(1, true), (2, true), (3, false)]);
        assert_eq!(rig.stream.load(), Load::default());
    }

    #[test]
    fn after_a_target_ran_out_of_receives_bytes_go_only_where_there_is_one() {
        let mut rig = Rig::new();
        assert_eq!(rig.frames().len(), 4);
        rig.answer(0, Answer::NotReady(1));
        assert_eq!(rig.frames(), [(0, 0)]);
        rig.answer(0, Answer::Claimed);
        assert_eq!(rig.frames(), [(0, 100)]);
        assert_eq!(rig.answer(0, Answer::Done(2)), [(0, true)]);
        assert_eq!(rig.frames(), [(1, 100), (2, 100)]);
    }
}
