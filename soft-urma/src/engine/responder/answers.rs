//! The answers that wait for a packet to one peer.

use std::collections::VecDeque;

use crate::engine::memory::{Piece, Segments};
use crate::engine::peers::Draft;
use crate::wire::Refusal;
use crate::wire::frame::{Answer, Body, Frame};

/// Most answers that a peer may leave queued. Well above what one that behaves can.
const MAX_QUEUED: usize = 16_384;

#[derive(Clone, Copy)]
pub(super) enum Content {
    Answer(Answer),
    /// An atomic's old value and width. It is kept by value, so the atomic runs once.
    OldValue([u8; 16], u8),
    /// A READ's data, which is fetched as it is sent.
    Data(Piece),
}

impl From<Answer> for Content {
    fn from(answer: Answer) -> Self {
        Self::Answer(answer)
    }
}

impl From<Refusal> for Content {
    fn from(refusal: Refusal) -> Self {
        Self::Answer(Answer::Refused(refusal))
    }
}

struct Reply {
    stream: u64,
    op: u32,
    content: Content,
}

impl Reply {
    fn is_done(&self) -> bool {
        matches!(self.content, Content::Answer(Answer::Done(_)))
    }
}

#[derive(Default)]
pub(super) struct Answers(VecDeque<Reply>);

impl Answers {
    pub(super) fn is_overrun(&self) -> bool {
        self.0.len() > MAX_QUEUED
    }

    /// Whether the last is a DONE, if there is any.
    pub(super) fn last_is_done(&self) -> Option<bool> {
        self.0.back().map(Reply::is_done)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, stream: u64, op: u32, content: Content) {
        let reply = Reply {
            stream,
            op,
            content,
        };
        // An answer vouches for the successes before it, so it can take the place of one.
        match self.0.back_mut() {
            Some(last) if last.stream == stream && last.is_done() => *last = reply,
            _ => self.0.push_back(reply),
        }
    }

    /// Writes as many as fit. Stops early at a READ whose segment has gone, and names it.
    #[inline]
    pub(super) fn write(&mut self, draft: &mut Draft, segments: &Segments) -> Option<(u64, u32)> {
        while let Some(reply) = self.0.front_mut().filter(|_| draft.has_room()) {
            let (stream, op) = (reply.stream, reply.op);
            let frame = |answer| Frame {
                stream,
                op,
                body: Body::Answer(answer),
            };
            match &mut reply.content {
                Content::Answer(answer) => _ = draft.begin(&frame(*answer), 0),
                Content::OldValue(value, width) => {
                    draft.begin(&frame(Answer::Fetched), (*width).into());
                    draft.add_bytes(&value[..usize::from(*width)]);
                }
                Content::Data(data) if segments.slice(*data).is_none() => {
                    reply.content = Refusal::NoSegment.into();
                    return Some((stream, op));
                }
                Content::Data(data) => {
                    let len = draft.begin(&frame(Answer::Fetched), data.len);
                    draft.add_piece(data.part(0, len), segments);
                    *data = data.part(len, u32::MAX);
                    if data.len > 0 {
                        continue;
                    }
                }
            }
            self.0.pop_front();
        }
        None
    }
}
