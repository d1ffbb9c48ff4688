//! The initiator's side of a stream: the requests of one send queue to one target, in order.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use slotmap::Key;
use urma_provider_api::Eid;

use super::channel::Gathering;
use super::{ChannelKey, StreamKey};
use crate::engine::Engine;
use crate::engine::failure::Failure;
use crate::engine::queues::{SqKey, Wqe};
use crate::time::Instant;
use crate::wire::FIRST_NUMBER;
use crate::wire::frame::{Body, Frame, Request};

/// How far a request has got on its stream.
#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Progress {
    pub(super) stream: StreamKey,
    /// The stream's next request, by its number in the queue. A stream is this list, and no more.
    pub(super) next: Option<u64>,
    /// Its first frame has gone.
    pub(super) begun: bool,
    /// Bytes sent or asked for, and bytes fetched.
    pub(super) sent: u32,
    pub(super) fetched: u32,
    /// Packets before this one may borrow its memory.
    pub(super) lent_until: u64,
}

pub(super) struct Stream {
    pub(super) queue: SqKey,
    target: (Eid, u32),
    /// The port of the target's id.
    pub(super) address: SocketAddr,
    /// `None` while its HELLO is out.
    pub(super) channel: Option<ChannelKey>,
    /// Its oldest request, which is always unfinished, its newest, and the one to send next.
    pub(super) head: u64,
    tail: u64,
    pub(super) cursor: Option<u64>,
    /// It is in its channel's `ready` or `throttled`.
    pub(super) listed: bool,
    /// How many READs are under way, and a range of remote addresses that covers them.
    pub(super) reads: u32,
    pub(super) read_range: Range<u64>,
    /// The head found no receive, and goes again at this time.
    pub(super) rnr_until: Option<Instant>,
    pub(super) rnr_retries: u8,
    /// It fails `timeout` after this, or after its channel's last progress if that is later.
    pub(super) waiting_since: Instant,
    pub(super) timeout: Duration,
    /// Its deadline has been put off once, because this process was held up.
    pub(super) reprieved: bool,
}

/// How long a request may go without progress: the longer of the two readings of `err_timeout`.
fn timeout(err_timeout: u8) -> Duration {
    const KERNEL_STEPS_MS: [u64; 4] = [128, 1000, 8000, 64_000]; // TMO-2
    let documented = Duration::from_nanos(4096 << err_timeout); // TMO-1
    documented.max(Duration::from_millis(
        KERNEL_STEPS_MS[usize::from(err_timeout / 8)],
    ))
}

/// The operation number on the wire of the request with this number in its queue.
pub(super) fn op_number(number: u64) -> u64 {
    FIRST_NUMBER + number
}

impl Engine {
    pub(in crate::engine) fn continues_stream(&self, key: StreamKey, wqe: &Wqe) -> bool {
        let target = wqe.work.as_ref().map(|&(_, eid, id)| (eid, id));
        self.transport
            .streams
            .get(key)
            .is_some_and(|stream| Some(stream.target) == target)
    }

    /// Appends a request to the stream of its target.
    pub(in crate::engine) fn join_stream(&mut self, sq: SqKey, number: u64) -> Result<(), Failure> {
        let (queue, transport) = (&mut self.send_queues[sq], &mut self.transport);
        let wqe = queue.wqe(number);
        let (&(ref request, eid, id), len) =
            (wqe.work.as_ref().ok_or(Failure::ImpossibleId)?, wqe.len);
        let payload_len = if request.fetches() { 0 } else { len };
        let known = match transport.streams.get(queue.last_stream) {
            Some(stream) if stream.target == (eid, id) => Some(queue.last_stream),
            _ if queue.streams == 0 => None,
            _ => transport.by_target.get(&(sq, eid, id)).copied(),
        };
        let key = match known {
            Some(key) => {
                let stream = &mut transport.streams[key];
                queue
                    .wqe(std::mem::replace(&mut stream.tail, number))
                    .progress
                    .next = Some(number);
                stream.cursor.get_or_insert(number);
                key
            }
            None => {
                let stream = Stream {
                    queue: sq,
                    target: (eid, id),
                    address: self.ids.address_of(eid, id).ok_or(Failure::ImpossibleId)?,
                    channel: None,
                    head: number,
                    tail: number,
                    cursor: Some(number),
                    listed: false,
                    reads: 0,
                    read_range: 0..0,
                    rnr_until: None,
                    rnr_retries: 0,
                    waiting_since: self.now,
                    timeout: timeout(queue.cfg.err_timeout),
                    reprieved: false,
                };
                transport
                    .stream_timer
                    .bring_forward(self.now + stream.timeout);
                let key = transport.streams.insert(stream);
                transport.by_target.insert((sq, eid, id), key);
                queue.streams += 1;
                key
            }
        };
        queue.last_stream = key;
        queue.wqe(number).progress.stream = key;
        match known {
            Some(_) => _ = self.list_stream(key),
            None => self.connect(key),
        }
        let transport = &mut self.transport;
        if let Some(channel) = transport.streams[key].channel {
            match transport.channels[channel].note_request(payload_len, self.now) {
                Gathering::GoesOn => return Ok(()),
                Gathering::Starts if !transport.gathering.contains(&channel) => {
                    transport.gathering.push(channel)
                }
                Gathering::Starts | Gathering::Ends => {}
            }
            transport.touch(channel);
        }
        Ok(())
    }

    pub(super) fn attach_stream(&mut self, key: StreamKey, channel: ChannelKey) {
        let stream = &mut self.transport.streams[key];
        stream.channel = Some(channel);
        let timeout = stream.timeout;
        let channel = self.transport.touch(channel);
        channel.add_stream(timeout);
        // Probes may have slowed down for an older silence, which is not this stream's.
        channel.waiting_since = self.now;
        if channel.probe_at.since(self.now) > channel.probe_delay()
            && channel.probe_at != Instant::NEVER
        {
            channel.schedule_probe(self.now);
        }
        if self.list_stream(key).is_some() && self.now > self.transport.streams[key].waiting_since {
            self.wake_stream(key);
        }
    }

    /// Gives a stream a turn on its channel, if it has anything to send and has none yet.
    fn list_stream(&mut self, key: StreamKey) -> Option<ChannelKey> {
        let stream = self.transport.streams.get_mut(key)?;
        let channel = stream
            .channel
            .filter(|_| stream.cursor.is_some() && stream.rnr_until.is_none())?;
        if !std::mem::replace(&mut stream.listed, true) {
            self.transport.touch(channel).ready.push_back(key);
        }
        Some(channel)
    }

    /// Lets a stream that was held up send at once.
    pub(super) fn wake_stream(&mut self, key: StreamKey) {
        if let Some(channel) = self.list_stream(key) {
            self.transport.touch(channel).send_now();
        }
    }

    /// Takes a request off its channel's books, as if it had never been sent.
    fn withdraw(&mut self, key: StreamKey, number: u64) {
        let stream = &mut self.transport.streams[key];
        let wqe = self.send_queues[stream.queue].wqe(number);
        let Some(channel) = stream.channel.filter(|_| wqe.progress.begun) else {
            return;
        };
        let channel = &mut self.transport.channels[channel];
        channel.unanswered -= 1;
        if matches!(wqe.request(), Some(Request::Read(..))) {
            channel.unfetched -= u64::from(wqe.progress.sent - wqe.progress.fetched);
            stream.reads -= 1;
        }
        wqe.progress = Progress {
            begun: false,
            sent: 0,
            fetched: 0,
            ..wqe.progress
        };
    }

    /// Ends a request of a stream. The stream goes with its last one.
    pub(super) fn end_request(&mut self, key: StreamKey, number: u64, result: Result<(), Failure>) {
        self.withdraw(key, number);
        let stream = &self.transport.streams[key];
        let (sq, channel) = (
            stream.queue,
            stream
                .channel
                .map(|channel| &mut self.transport.channels[channel]),
        );
        let lent_until = self.send_queues[sq].wqe(number).progress.lent_until;
        if let Some(channel) = channel.filter(|channel| channel.sender.base() < lent_until) {
            channel.end_loans(&self.segments, |packet, _| packet < lent_until);
        }
        self.finish_request(sq, number, result);

        let (queue, stream) = (&mut self.send_queues[sq], &mut self.transport.streams[key]);
        while queue.wqe(stream.head).outcome.is_some() {
            let next = queue.wqe(stream.head).progress.next;
            if stream.cursor == Some(stream.head) {
                stream.cursor = next;
            }
            stream.rnr_retries = 0;
            match next {
                Some(next) => stream.head = next,
                None => return self.remove_stream(key),
            }
        }
    }

    fn remove_stream(&mut self, key: StreamKey) {
        let Some(stream) = self.transport.streams.remove(key) else {
            return;
        };
        self.transport
            .by_target
            .remove(&(stream.queue, stream.target.0, stream.target.1));
        self.send_queues[stream.queue].streams -= 1;
        if let Some(channel) = stream.channel.map(|channel| self.transport.touch(channel)) {
            channel.streams -= 1;
            if stream.listed {
                channel.ready.retain(|&listed| listed != key);
                channel.throttled.retain(|&listed| listed != key);
            }
        }
    }

    pub(super) fn notify_target(&mut self, channel: ChannelKey, key: StreamKey, body: Body) {
        self.transport.touch(channel).notices.push_back(Frame {
            stream: key.data().as_ffi(),
            op: 0,
            body,
        });
    }

    /// Ends all of a stream's requests, without waiting for its target.
    fn abort_stream(&mut self, key: StreamKey, failure: Failure) {
        let Some(stream) = self.transport.streams.get(key) else {
            return;
        };
        let has_reached_target = self.send_queues[stream.queue]
            .wqe(stream.head)
            .progress
            .begun
            || stream.rnr_until.is_some();
        if let Some(channel) = stream.channel.filter(|_| has_reached_target) {
            self.notify_target(channel, key, Body::Resume);
        }
        while let Some(stream) = self.transport.streams.get(key) {
            self.end_request(key, stream.head, Err(failure));
        }
    }

    pub(super) fn fail_stream(&mut self, key: StreamKey, failure: Failure) {
        let Some(sq) = self.transport.streams.get(key).map(|stream| stream.queue) else {
            return;
        };
        self.abort_stream(key, failure);
        self.advance_send_queue(sq);
    }

    /// Flushes the streams of a queue, or only those that wait for a receive. Says if there were any.
    pub(in crate::engine) fn abort_streams(&mut self, sq: SqKey, only_stalled: bool) -> bool {
        let (queue, mut any) = (&self.send_queues[sq], false);
        for number in queue.first..queue.taken_up {
            let key = self.send_queues[sq].wqe(number).progress.stream;
            if self
                .transport
                .streams
                .get(key)
                .is_some_and(|stream| !only_stalled || stream.rnr_until.is_some())
            {
                self.abort_stream(key, Failure::Flushed);
                any = true;
            }
        }
        any
    }

    /// Goes back to the head, since the target has dropped everything from there on.
    pub(super) fn rewind_stream(&mut self, key: StreamKey) {
        let stream = &mut self.transport.streams[key];
        let (sq, mut next) = (stream.queue, Some(stream.head));
        stream.cursor = next;
        while let Some(number) = next {
            let wqe = self.send_queues[sq].wqe(number);
            if !wqe.progress.begun && wqe.outcome.is_none() {
                break;
            }
            next = wqe.progress.next;
            self.withdraw(key, number);
        }
    }

    /// Holds a rewound stream for its target's `min_rnr_timer` (RNR-4).
    pub(super) fn stall_stream(&mut self, key: StreamKey, min_rnr_timer: u8) {
        let until = self.now + Duration::from_micros(2 << min_rnr_timer.min(19));
        let stream = &mut self.transport.streams[key];
        (stream.rnr_until, stream.waiting_since) = (Some(until), until);
        self.transport.rnr_timers.push(Reverse((until, key)));
    }

    /// Has the target take a rewound stream's frames again.
    pub(super) fn resume_stream(&mut self, channel: ChannelKey, key: StreamKey) {
        self.notify_target(channel, key, Body::Resume);
        if let Some(stream) = self.transport.streams.get_mut(key) {
            (stream.rnr_until, stream.waiting_since) = (None, self.now);
            self.transport
                .stream_timer
                .bring_forward(self.now + stream.timeout);
            self.wake_stream(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn err_timeout_is_the_longer_of_its_two_readings() {
        let millis = [0, 7, 8, 17, 21, 23, 24, 31].map(|code| timeout(code).as_millis());
        assert_eq!(
            millis,
            [128, 128, 1000, 8000, 8589, 34_359, 68_719, 8_796_093]
        );
    }
}
