//! The streams that share one channel. They take turns, packet by packet, under the channel's caps.

use std::collections::VecDeque;

use super::stream::{Load, Room};
use super::streams::StreamKey;
use crate::engine::peers::Backlog;
use crate::wire::frame::{Body, Frame};

/// Most operations that we leave unanswered on a channel, and most bytes that we leave unfetched.
const MAX_UNANSWERED: u32 = 4096;
const MAX_UNFETCHED: u64 = 8 << 20;
/// Most notices that a peer may leave queued. Well above what one that behaves can.
const MAX_NOTICES: usize = 4 * MAX_UNANSWERED as usize;

#[derive(Default)]
pub(super) struct Lane {
    /// Each knows its place here.
    streams: Vec<StreamKey>,
    load: Load,
    /// Streams with frames to send, and streams that wait for the caps. Some may have ended.
    ready: VecDeque<StreamKey>,
    throttled: VecDeque<StreamKey>,
    /// CANCEL and RESUME frames, which go before all others.
    notices: VecDeque<Frame>,
}

impl Lane {
    pub(super) fn streams(&self) -> &[StreamKey] {
        &self.streams
    }

    pub(super) fn load(&self) -> Load {
        self.load
    }

    /// Returns its place.
    pub(super) fn add_stream(&mut self, stream: StreamKey) -> usize {
        self.streams.push(stream);
        self.streams.len() - 1
    }

    /// Returns the stream that takes its place, if any does.
    pub(super) fn remove_stream(&mut self, place: usize) -> Option<StreamKey> {
        self.streams.swap_remove(place);
        if self.streams.is_empty() {
            self.ready.clear();
            self.throttled.clear();
        }
        self.streams.get(place).copied()
    }

    /// A stream's load has changed. Returns whether that lets throttled streams go on.
    #[inline]
    pub(super) fn rebook(&mut self, before: Load, after: Load) -> bool {
        self.load.unanswered = self.load.unanswered + after.unanswered - before.unanswered;
        self.load.unfetched = self.load.unfetched + after.unfetched - before.unfetched;
        self.may_release()
    }

    fn may_release(&self) -> bool {
        !self.throttled.is_empty()
            && self.load.unanswered < MAX_UNANSWERED
            && self.load.unfetched < MAX_UNFETCHED
    }

    pub(super) fn room(&self) -> Room {
        let operations = MAX_UNANSWERED.saturating_sub(self.load.unanswered);
        Room {
            // Throttled streams take turns by the operation.
            operations: match self.throttled.is_empty() {
                true => operations,
                false => operations.min(1),
            },
            unfetched: MAX_UNFETCHED.saturating_sub(self.load.unfetched),
        }
    }

    pub(super) fn backlog(&self) -> Backlog {
        Backlog {
            requests: !self.ready.is_empty() || self.may_release(),
            notices: !self.notices.is_empty(),
            answers: false,
        }
    }

    pub(super) fn is_overrun(&self) -> bool {
        self.notices.len() > MAX_NOTICES
    }

    pub(super) fn notify(&mut self, stream: u64, body: Body) {
        self.notices.push_back(Frame {
            stream,
            op: 0,
            body,
        });
    }

    pub(super) fn next_notice(&mut self) -> Option<Frame> {
        self.notices.pop_front()
    }

    pub(super) fn list(&mut self, stream: StreamKey) {
        self.ready.push_back(stream);
    }

    /// The stream whose turn it is. Throttled ones come first, one by one while there is room.
    pub(super) fn current(&mut self) -> Option<StreamKey> {
        if self.may_release() {
            self.ready.push_front(self.throttled.pop_front()?);
        }
        self.ready.front().copied()
    }

    pub(super) fn pass_turn(&mut self) {
        self.ready.rotate_left(1);
    }

    pub(super) fn unlist_current(&mut self) {
        self.ready.pop_front();
    }

    pub(super) fn throttle_current(&mut self) {
        self.throttled.extend(self.ready.pop_front());
    }
}
