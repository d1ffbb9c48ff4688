//! Fills a packet with frames. Streams and replies take turns, packet by packet.

use slotmap::Key;

use super::channel::ReplyContent;
use super::stream::{Stream, op_number};
use super::{ChannelKey, StreamKey};
use crate::channel::Packet;
use crate::engine::Engine;
use crate::engine::failure::Failure;
use crate::engine::queues::SendQueue;
use crate::engine::segments::Piece;
use crate::wire::Refusal;
use crate::wire::datagram::DATA_HEADER_LEN;
use crate::wire::frame::{Answer, Body, Chunk, Frame, MAX_HEAD_LEN, Request};

/// From this size on, the kernel reads a payload from its segment. Below, copying is cheaper.
const MIN_LOAN: u32 = 16 << 10;
/// A long READ is asked for in chunks, so that its data holds up other answers only briefly.
const READ_CHUNK: u32 = 1 << 20;

/// A packet being filled.
struct Draft {
    packet: Packet<Piece>,
    limit: usize,
    min_loan: u32,
}

impl Draft {
    /// Whether any frame fits, with an atomic's value. Nothing can follow a borrowed tail.
    fn has_room(&self) -> bool {
        self.packet.tail.is_none() && self.packet.bytes.len() + MAX_HEAD_LEN + 16 <= self.limit
    }

    /// Adds a frame's head, for as much of `wanted` payload bytes as fit, and returns how many.
    fn begin(&mut self, frame: &Frame, wanted: u32) -> u32 {
        let len = wanted.min((self.limit - self.packet.bytes.len() - frame.head_len()) as u32);
        frame.emit(len as usize, &mut self.packet.bytes);
        len
    }
}

/// What came of giving a stream its turn.
enum Turn {
    Wrote,
    /// It has nothing to send, until a post or an answer.
    Idle,
    /// It waits for the channel's caps.
    Throttled,
    /// The memory of this request has gone.
    Unregistered(u64),
}

impl Engine {
    /// The next packet, if there is anything to put in it.
    pub(super) fn pack(&mut self, key: ChannelKey, may_lend: bool) -> Option<Packet<Piece>> {
        let channel = &mut self.transport.channels[key];
        let mut bytes = self
            .transport
            .packet_pool
            .take(channel.sender.max_datagram());
        bytes.resize(DATA_HEADER_LEN, 0);
        let mut draft = Draft {
            packet: Packet {
                bytes,
                tail: None,
                len: 0,
                has_requests: false,
                has_answers: false,
            },
            limit: channel.sender.packet_limit(),
            min_loan: if may_lend { MIN_LOAN } else { u32::MAX },
        };
        if !channel.requests_first {
            self.pack_replies(key, &mut draft);
        }
        let replies_filled_it = !draft.has_room();
        self.pack_requests(key, &mut draft);
        self.pack_replies(key, &mut draft);
        self.transport.channels[key].requests_first = replies_filled_it;

        let mut packet = draft.packet;
        packet.len = packet.bytes.len() + packet.tail.map_or(0, |tail| tail.len as usize);
        if packet.len == DATA_HEADER_LEN {
            self.transport.packet_pool.give(packet.bytes);
            return None;
        }
        Some(packet)
    }

    fn pack_replies(&mut self, key: ChannelKey, draft: &mut Draft) {
        let mut replies = &mut self.transport.channels[key].replies;
        while let Some(reply) = replies.front_mut().filter(|_| draft.has_room()) {
            let (stream, op) = (reply.stream, reply.op);
            let frame = |answer| Frame {
                stream,
                op,
                body: Body::Answer(answer),
            };
            draft.packet.has_answers = true;
            match &mut reply.content {
                ReplyContent::Answer(answer) => _ = draft.begin(&frame(*answer), 0),
                ReplyContent::OldValue(value, width) => {
                    draft.begin(&frame(Answer::Fetched), (*width).into());
                    draft
                        .packet
                        .bytes
                        .extend_from_slice(&value[..usize::from(*width)]);
                }
                ReplyContent::Data(data) if self.segments.slice(*data).is_none() => {
                    draft.begin(&frame(Answer::Refused(Refusal::NoSegment)), 0);
                    self.note_cut_short((key, stream), op, "READ", Refusal::NoSegment);
                    replies = &mut self.transport.channels[key].replies;
                }
                ReplyContent::Data(data) => {
                    let part = data.part(0, draft.begin(&frame(Answer::Fetched), data.len));
                    match self.segments.slice(part) {
                        Some(slice) if part.len < draft.min_loan => {
                            slice.append_to(&mut draft.packet.bytes)
                        }
                        _ => draft.packet.tail = Some(part),
                    }
                    *data = data.part(part.len, u32::MAX);
                    if data.len > 0 {
                        continue;
                    }
                }
            }
            replies.pop_front();
        }
    }

    fn pack_requests(&mut self, key: ChannelKey, draft: &mut Draft) {
        while draft.has_room() {
            let channel = &mut self.transport.channels[key];
            if let Some(notice) = channel.notices.pop_front() {
                draft.begin(&notice, 0);
                continue;
            }
            let Some(&stream) = channel.ready.front() else {
                return;
            };
            let turn = self.pack_frame(key, stream, draft);
            let channel = &mut self.transport.channels[key];
            match turn {
                Turn::Wrote if self.transport.streams[stream].cursor.is_some() => {
                    if !draft.has_room() {
                        channel.ready.rotate_left(1);
                    }
                }
                Turn::Wrote | Turn::Idle => {
                    channel.ready.pop_front();
                    self.transport.streams[stream].listed = false;
                }
                Turn::Throttled => channel.throttled.extend(channel.ready.pop_front()),
                Turn::Unregistered(number) => {
                    let sq = self.transport.streams[stream].queue;
                    if self.send_queues[sq].wqe(number).progress.begun {
                        self.notify_target(key, stream, Body::Cancel);
                    }
                    self.end_request(stream, number, Err(Failure::Unregistered));
                    self.advance_send_queue(sq);
                }
            }
        }
    }

    /// Writes a stream's next frame.
    fn pack_frame(&mut self, channel: ChannelKey, key: StreamKey, draft: &mut Draft) -> Turn {
        let (channel, stream) = (
            &mut self.transport.channels[channel],
            &mut self.transport.streams[key],
        );
        let queue = &mut self.send_queues[stream.queue];
        while let Some(finished) = stream
            .cursor
            .map(|number| queue.wqe(number))
            .filter(|wqe| wqe.outcome.is_some())
        {
            stream.cursor = finished.progress.next;
        }
        let Some(number) = stream.cursor.filter(|_| stream.rnr_until.is_none()) else {
            return Turn::Idle;
        };
        if stream.reads > 0 && disturbs_a_read(queue, stream, number) {
            return Turn::Idle;
        }
        let wqe = queue.wqe(number);
        let Some((request, ..)) = &wqe.work else {
            return Turn::Idle;
        };
        if !wqe.buffers.is_registered(&self.segments) {
            return Turn::Unregistered(number);
        }
        let (progress, left) = (&mut wqe.progress, wqe.len);
        let left = left - progress.sent;
        let is_read = matches!(request, Request::Read(..));
        if (!progress.begun && !channel.takes_operation()) || (is_read && !channel.takes_read()) {
            return Turn::Throttled;
        }

        let frame = |body| Frame {
            stream: key.data().as_ffi(),
            op: op_number(number) as u32,
            body,
        };
        progress.sent += match request {
            Request::Read(access, _) => {
                let chunk = Chunk {
                    offset: progress.sent.into(),
                    len: left.min(READ_CHUNK).into(),
                };
                draft.begin(
                    &frame(Body::Request(wqe.len, Request::Read(*access, chunk))),
                    0,
                );
                if !progress.begun {
                    let new = addresses(access.addr.get(), wqe.len);
                    let old = if stream.reads == 0 {
                        &new
                    } else {
                        &stream.read_range
                    };
                    stream.read_range = old.start.min(new.start)..old.end.max(new.end);
                    stream.reads += 1;
                }
                channel.unfetched += u64::from(chunk.len.get());
                chunk.len.get()
            }
            Request::Atomic(..) => {
                draft.begin(&frame(Body::Request(wqe.len, *request)), 0);
                left
            }
            _ => {
                let len = draft.begin(
                    &frame(if progress.begun {
                        Body::More
                    } else {
                        Body::Request(wqe.len, *request)
                    }),
                    left,
                );
                draft.packet.tail = wqe.buffers.gather(
                    progress.sent,
                    len,
                    draft.min_loan,
                    &self.segments,
                    &mut draft.packet.bytes,
                );
                if draft.packet.tail.is_some() {
                    progress.lent_until = channel.sender.next_number() + 1;
                }
                len
            }
        };
        if !std::mem::replace(&mut progress.begun, true) {
            channel.unanswered += 1;
        }
        if progress.sent == wqe.len {
            stream.cursor = progress.next;
        }
        draft.packet.has_requests = true;
        Turn::Wrote
    }
}

/// A READ's data is fetched as it is sent, and again if lost, so nothing may change it yet.
fn disturbs_a_read(queue: &SendQueue, stream: &Stream, number: u64) -> bool {
    let Some(wqe) = queue.find(number).filter(|wqe| !wqe.progress.begun) else {
        return false;
    };
    let hits = |range: &_| {
        wqe.request()
            .is_some_and(|request| overwrites(request, wqe.len, range))
    };
    // The range that covers all READs is only a short cut. To go by it would make a run depend on
    // where buffers happen to lie.
    hits(&stream.read_range)
        && std::iter::successors(queue.find(stream.head), |wqe| {
            queue.find(wqe.progress.next.filter(|&next| next < number)?)
        })
        .any(|earlier| match earlier.request() {
            Some(Request::Read(access, _)) if earlier.outcome.is_none() => {
                hits(&addresses(access.addr.get(), earlier.len))
            }
            _ => false,
        })
}

fn addresses(start: u64, len: u32) -> std::ops::Range<u64> {
    start..start.saturating_add(len.into())
}

/// Whether a request of `len` bytes may change any address in `range`.
fn overwrites(request: &Request, len: u32, range: &std::ops::Range<u64>) -> bool {
    let hits = |start: u64, len| {
        let written = addresses(start, len);
        written.start < range.end && range.start < written.end
    };
    match request {
        Request::Read(..) => false,
        Request::WriteNotify(data, word, _) => {
            hits(data.addr.get(), len) || hits(word.addr.get(), 8)
        }
        _ => request
            .access()
            .is_some_and(|access| hits(access.addr.get(), len)),
    }
}
