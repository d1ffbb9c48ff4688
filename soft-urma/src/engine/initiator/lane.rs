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
    streams: u32,
    load: Load,
    /// Streams with frames to send, and streams that wait for the caps. Some may have ended.
    ready: VecDeque<StreamKey>,
    throttled: Vec<StreamKey>,
    /// CANCEL and RESUME frames, which go before all others.
    notices: VecDeque<Frame>,
}

impl Lane {
    pub(super) fn streams(&self) -> u32 {
        self.streams
    }

    pub(super) fn load(&self) -> Load {
        self.load
    }

    pub(super) fn add_stream(&mut self) {
        self.streams += 1;
    }

    pub(super) fn remove_stream(&mut self) {
        self.streams -= 1;
        if self.streams == 0 {
            self.ready.clear();
            self.throttled.clear();
        }
    }

    /// A stream's load has changed. Returns whether that lets throttled streams go on.
    #[inline]
    pub(super) fn rebook(&mut self, before: Load, after: Load) -> bool {
        self.load.unanswered = self.load.unanswered + after.unanswered - before.unanswered;
        self.load.unfetched = self.load.unfetched + after.unfetched - before.unfetched;
        let room = self.room();
        let frees = !self.throttled.is_empty() && room.operation && room.read;
        if frees {
            self.ready.extend(self.throttled.drain(..));
        }
        frees
    }

    pub(super) fn room(&self) -> Room {
        Room {
            operation: self.load.unanswered < MAX_UNANSWERED,
            read: self.load.unfetched < MAX_UNFETCHED,
        }
    }

    pub(super) fn backlog(&self) -> Backlog {
        Backlog {
            requests: !self.ready.is_empty(),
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

    /// The stream whose turn it is.
    pub(super) fn current(&self) -> Option<StreamKey> {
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
