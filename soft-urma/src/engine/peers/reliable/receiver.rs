//! The receiving half: puts packets in order, drops repeats, and reports what it has.

use std::collections::VecDeque;

use arrayvec::ArrayVec;

use super::pieces::Pieces;
use super::{MAX_SPAN_BYTES, MAX_SPAN_PACKETS};
use crate::net::MAX_DATAGRAM;
use crate::pool::Pool;
use crate::time::Instant;
use crate::wire::datagram::{Extent, Feedback, MAX_RANGES, Numbers, Range};
use crate::wire::{FIRST_NUMBER, widen};

/// Room for more early packets than this is given back when the gap closes.
const KEPT_PLACES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::engine::peers) enum Accepted {
    /// It is the next packet: deliver it, then whatever [`Receiver::pop_held`] gives.
    InOrder,
    /// It came early, and is held.
    Early,
    /// It has come before, or is of a revision that its sender has given up.
    Duplicate,
    /// It came early, and there is no room. The sender will repeat it.
    NoRoom,
}

pub(in crate::engine::peers) struct Receiver {
    next: u64,
    /// Early packets; `held[0]` is the place of `next`. The last place is always filled.
    held: VecDeque<Option<Vec<u8>>>,
    held_bytes: usize,
    /// What has come of packet `next`, if it comes in pieces.
    pieces: Option<Pieces>,
    revision: u32,
    echo: u64,
    echo_at: Instant,
}

impl Receiver {
    pub(in crate::engine::peers) fn new() -> Self {
        Self {
            next: FIRST_NUMBER,
            held: VecDeque::new(),
            held_bytes: 0,
            echo: FIRST_NUMBER - 1,
            echo_at: Instant::START,
            pieces: None,
            revision: 0,
        }
    }

    /// With the places of the gaps, or one tiny packet could take much memory unseen.
    pub(in crate::engine::peers) fn held_bytes(&self) -> usize {
        self.held_bytes
            + self.held.capacity() * size_of::<Option<Vec<u8>>>()
            + self.pieces.as_ref().map_or(0, Pieces::len)
    }

    pub(in crate::engine::peers) fn has_gap(&self) -> bool {
        !self.held.is_empty()
    }

    /// Takes the numbers of a packet, a piece or a probe. Returns whether its stamp is the newest.
    ///
    /// A new revision drops all that waits, since its sender may have withdrawn frames from it.
    pub(in crate::engine::peers) fn note(&mut self, numbers: &Numbers, now: Instant) -> bool {
        if numbers
            .revision
            .get()
            .wrapping_sub(self.revision)
            .cast_signed()
            > 0
        {
            self.revision = numbers.revision.get();
            self.held = VecDeque::new();
            self.held_bytes = 0;
            self.pieces = None;
        }
        let stamp = widen(numbers.stamp.get(), self.echo);
        let is_newest = stamp > self.echo;
        if is_newest {
            self.echo = stamp;
            self.echo_at = now;
        }
        is_newest
    }

    /// How far a packet is ahead of the next one, unless it is of no use.
    fn index_of(&self, numbers: &Numbers) -> Option<usize> {
        let index = widen(numbers.packet.get(), self.next).checked_sub(self.next)? as usize;
        let is_held = matches!(self.held.get(index), Some(Some(_)));
        (numbers.revision == self.revision && !is_held).then_some(index)
    }

    /// Whether a packet opens or closes a gap, rather than follows the last one.
    pub(in crate::engine::peers) fn is_news(&self, numbers: &Numbers) -> bool {
        self.index_of(numbers)
            .is_some_and(|index| index != self.held.len())
    }

    /// Takes a piece of the next packet. Once that is whole, [`pop_held`](Self::pop_held) gives it.
    pub(in crate::engine::peers) fn accept_piece(
        &mut self,
        numbers: &Numbers,
        extent: &Extent,
        bytes: &[u8],
    ) -> Accepted {
        if self.index_of(numbers) != Some(0) {
            return Accepted::Duplicate;
        }
        let pieces = (self.pieces).get_or_insert_with(|| Pieces::new(extent.total.get().into()));
        let Some(frames) = pieces.add(extent, bytes) else {
            return Accepted::Early;
        };
        self.pieces = None;
        self.held_bytes += frames.len();
        self.held.pop_front();
        self.held.push_front(Some(frames));
        Accepted::InOrder
    }

    /// Sorts a packet in. It is held only if `may_hold`, which keeps the whole context's bound.
    pub(in crate::engine::peers) fn accept(
        &mut self,
        numbers: &Numbers,
        frames: &[u8],
        may_hold: bool,
        pool: &mut Pool<u8>,
    ) -> Accepted {
        let Some(index) = self.index_of(numbers) else {
            return Accepted::Duplicate;
        };
        if index == 0 {
            self.held.pop_front();
            self.pieces = None;
            self.next += 1;
            return Accepted::InOrder;
        }
        if !may_hold || index >= MAX_SPAN_PACKETS || self.held_bytes > MAX_SPAN_BYTES + MAX_DATAGRAM
        {
            return Accepted::NoRoom;
        }
        if index >= self.held.len() {
            self.held.resize_with(index + 1, || None);
        }
        let mut copy = if is_pooled(frames) {
            pool.take(frames.len())
        } else {
            Vec::new()
        };
        copy.extend_from_slice(frames);
        self.held_bytes += frames.len();
        self.held[index] = Some(copy);
        Accepted::Early
    }

    /// The frames of the next packet, if it is held.
    pub(in crate::engine::peers) fn pop_held(&mut self) -> Option<Vec<u8>> {
        let frames = self.held.front_mut()?.take()?;
        self.held.pop_front();
        self.held_bytes -= frames.len();
        self.next += 1;
        if self.held.is_empty() && self.held.capacity() > KEPT_PLACES {
            self.held = VecDeque::new();
        }
        Some(frames)
    }

    /// Takes back what [`pop_held`](Self::pop_held) gave. The pool gets only what came from it,
    /// or each loss would add to it.
    pub(in crate::engine::peers) fn recycle(frames: Vec<u8>, pool: &mut Pool<u8>) {
        if is_pooled(&frames) {
            pool.give(frames);
        }
    }

    /// Feedback to ride on a packet. It lists no ranges, so after a gap an ACK is still owed.
    pub(in crate::engine::peers) fn piggyback(&self, window: u32, now: Instant) -> Feedback {
        self.feedback(window, self.has_gap(), now)
    }

    /// The contents of an ACK.
    pub(in crate::engine::peers) fn acknowledge(
        &self,
        window: u32,
        now: Instant,
    ) -> (Feedback, u32, ArrayVec<Range, MAX_RANGES>) {
        let mut ranges = ArrayVec::<Range, MAX_RANGES>::new();
        let mut truncated = false;
        for (number, _) in (self.next..)
            .zip(&self.held)
            .filter(|(_, place)| place.is_some())
        {
            let (start, end) = ((number as u32).into(), ((number + 1) as u32).into());
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => truncated = ranges.try_push(Range { start, end }).is_err(),
            }
            if truncated {
                break;
            }
        }
        (self.feedback(window, truncated, now), self.revision, ranges)
    }

    fn feedback(&self, window: u32, truncated: bool, now: Instant) -> Feedback {
        Feedback {
            ack: (self.next as u32).into(),
            echo: (self.echo as u32).into(),
            window: window.into(),
            delay: u16::try_from(now.since(self.echo_at).as_micros())
                .unwrap_or(u16::MAX)
                .into(),
            truncated: truncated.into(),
            reserved: 0,
        }
    }
}

/// A pooled buffer may be far larger than a small packet, and only lengths are counted.
fn is_pooled(frames: &[u8]) -> bool {
    frames.len() > MAX_DATAGRAM / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accept(receiver: &mut Receiver, offset: u64) -> Accepted {
        let numbers = Numbers {
            packet: ((FIRST_NUMBER + offset) as u32).into(),
            ..Numbers::default()
        };
        receiver.accept(&numbers, &[offset as u8], true, &mut Pool::new(0))
    }

    #[test]
    fn early_packets_come_out_in_order_and_once() {
        let mut receiver = Receiver::new();
        let verdicts = [2, 1, 2, 20, 0].map(|offset| accept(&mut receiver, offset));
        use Accepted::*;
        assert_eq!(verdicts, [Early, Early, Duplicate, Early, InOrder]);
        assert_eq!(
            std::iter::from_fn(|| receiver.pop_held()).collect::<Vec<_>>(),
            [[1], [2]]
        );
        assert_eq!(accept(&mut receiver, 1), Duplicate);

        let (feedback, _, ranges) = receiver.acknowledge(0, Instant::START);
        assert_eq!(feedback.ack.get(), (FIRST_NUMBER + 3) as u32);
        assert!(
            ranges[..]
                == [Range {
                    start: 4.into(),
                    end: 5.into()
                }]
        );
    }

    #[test]
    fn a_new_revision_drops_what_is_held_and_what_comes_late() {
        let mut receiver = Receiver::new();
        assert_eq!(accept(&mut receiver, 1), Accepted::Early);
        let revised = Numbers {
            packet: (FIRST_NUMBER as u32).into(),
            revision: 1.into(),
            ..Numbers::default()
        };
        receiver.note(&revised, Instant::START);
        assert_eq!(accept(&mut receiver, 0), Accepted::Duplicate);
        assert_eq!(
            receiver.accept(&revised, &[], true, &mut Pool::new(0)),
            Accepted::InOrder
        );
        assert_eq!(receiver.pop_held(), None);
    }

    #[test]
    fn small_early_packets_do_not_fill_the_pool() {
        let (mut receiver, mut pool) = (Receiver::new(), Pool::new(1 << 20));
        _ = [1, 0].map(|offset| accept(&mut receiver, offset));
        Receiver::recycle(receiver.pop_held().unwrap(), &mut pool);
        assert_eq!(pool.take(0).capacity(), 0);
    }

    #[test]
    fn a_packet_too_far_ahead_is_not_held() {
        let mut receiver = Receiver::new();
        assert_eq!(
            accept(&mut receiver, MAX_SPAN_PACKETS as u64),
            Accepted::NoRoom
        );
        assert_eq!(receiver.held_bytes(), 0);
    }
}
