//! The initiator takes its target's answers. They come in order, so each vouches for all before it.

use slotmap::KeyData;

use super::stream::op_number;
use super::{ChannelKey, StreamKey};
use crate::engine::Engine;
use crate::engine::failure::Failure;
use crate::engine::queues::SqKey;
use crate::wire::frame::{Answer, Body, Frame, Request};
use crate::wire::{FIRST_NUMBER, widen};

/// The `rnr_retry` that never gives up (RNR-2).
const RETRY_FOR_EVER: u8 = 7;

impl Engine {
    pub(super) fn on_answer(
        &mut self,
        channel: ChannelKey,
        frame: &Frame,
        answer: Answer,
        payload: &[u8],
    ) {
        let key = StreamKey::from(KeyData::from_ffi(frame.stream));
        let Some(stream) = self
            .transport
            .streams
            .get_mut(key)
            .filter(|stream| stream.channel == Some(channel))
        else {
            if matches!(answer, Answer::NotReady(_)) {
                self.notify_target(channel, key, Body::Resume);
            }
            return;
        };
        if stream.rnr_until.is_some() {
            if answer == Answer::Invite {
                // Another sender may take the receive first, which must not cost a retry.
                stream.rnr_retries = stream.rnr_retries.saturating_sub(1);
                self.resume_stream(channel, key);
            }
            return;
        }
        if answer == Answer::Invite {
            return;
        }
        let sq = stream.queue;
        let number = widen(frame.op, op_number(stream.head)).saturating_sub(FIRST_NUMBER);
        let is_ours = self.send_queues[sq]
            .find(number)
            .is_some_and(|wqe| wqe.progress.stream == key);
        while let Some(head) = self.head_of(key).filter(|&head| is_ours && head < number) {
            self.end_request(key, head, self.check_done(sq, head));
        }
        if self.head_of(key) == Some(number) {
            self.answer_head(channel, key, answer, payload);
        } else if matches!(answer, Answer::NotReady(_)) {
            // That request has failed on this side since, but the target is dropping the later ones.
            if self.head_of(key).is_some() {
                self.rewind_stream(key);
            }
            self.resume_stream(channel, key);
        }
        if self
            .transport
            .streams
            .get(key)
            .is_some_and(|stream| !stream.listed)
        {
            self.wake_stream(key);
        }
        self.advance_send_queue(sq);
    }

    fn head_of(&self, key: StreamKey) -> Option<u64> {
        self.transport.streams.get(key).map(|stream| stream.head)
    }

    /// The target says that a request succeeded. That needs all its bytes to have travelled.
    fn check_done(&self, sq: SqKey, number: u64) -> Result<(), Failure> {
        let done = self.send_queues[sq].find(number).is_some_and(|wqe| {
            wqe.progress.begun
                && wqe.len
                    == if wqe.fetches() {
                        wqe.progress.fetched
                    } else {
                        wqe.progress.sent
                    }
        });
        if done {
            Ok(())
        } else {
            Err(Failure::BadAnswer)
        }
    }

    fn answer_head(&mut self, channel: ChannelKey, key: StreamKey, answer: Answer, payload: &[u8]) {
        let stream = &self.transport.streams[key];
        let (sq, head) = (stream.queue, stream.head);
        let result = match answer {
            Answer::Refused(refusal) => Err(Failure::Refused(refusal)),
            Answer::NotReady(timer) => return self.on_not_ready(channel, key, timer),
            Answer::Fetched => match self.store_fetched(channel, sq, head, payload) {
                Ok(false) => return,
                ended => ended.map(|_| ()),
            },
            Answer::Done | Answer::Invite => self.check_done(sq, head),
        };
        self.end_request(key, head, result);
    }

    /// Returns whether that was the last of the request's data.
    fn store_fetched(
        &mut self,
        channel: ChannelKey,
        sq: SqKey,
        number: u64,
        data: &[u8],
    ) -> Result<bool, Failure> {
        let wqe = self.send_queues[sq].wqe(number);
        let len = data.len() as u32;
        if !wqe.fetches() || !wqe.progress.begun || len > wqe.progress.sent - wqe.progress.fetched {
            return Err(Failure::BadAnswer);
        }
        wqe.buffers
            .scatter(wqe.progress.fetched, data, &self.segments)?;
        wqe.progress.fetched += len;
        if matches!(wqe.request(), Some(Request::Read(..))) {
            self.transport.channels[channel].unfetched -= u64::from(len);
        }
        Ok(wqe.progress.fetched == wqe.len)
    }

    fn on_not_ready(&mut self, channel: ChannelKey, key: StreamKey, min_rnr_timer: u8) {
        self.rewind_stream(key);
        let stream = &mut self.transport.streams[key];
        let (head, retries) = (stream.head, self.send_queues[stream.queue].cfg.rnr_retry);
        if retries == RETRY_FOR_EVER || stream.rnr_retries < retries {
            stream.rnr_retries = stream.rnr_retries.saturating_add(1);
            self.report.tally.rnr_retries += 1;
            self.stall_stream(key, min_rnr_timer);
        } else {
            self.end_request(key, head, Err(Failure::RnrExhausted { retries }));
            self.resume_stream(channel, key);
        }
    }
}
