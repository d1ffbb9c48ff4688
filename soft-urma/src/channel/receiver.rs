//! The receiving half: puts packets in order, drops repeats, and knows when to acknowledge.

use std::collections::VecDeque;
use std::time::Duration;

use arrayvec::ArrayVec;

use super::{MAX_SPAN_BYTES, MAX_SPAN_PACKETS};
use crate::net::MAX_DATAGRAM;
use crate::pool::Pool;
use crate::time::Instant;
use crate::wire::datagram::{Feedback, MAX_RANGES, Numbers, Range};
use crate::wire::{FIRST_NUMBER, widen};

/// How long an acknowledgement waits for a packet to ride on.
const ACK_DELAY: Duration = Duration::from_micros(100);
/// Room for more early packets than this is given back when the gap closes.
const KEPT_PLACES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accepted {
    /// It is the next packet: deliver it, then whatever [`Receiver::pop_held`] gives.
    InOrder,
    /// It came early, and is held.
    Early,
    Duplicate,
    /// It came early, and there is no room. The sender will repeat it.
    NoRoom,
}

pub(crate) struct Receiver {
    next: u64,
    /// Early packets; `held[0]` is the place of `next`. The last place is always filled.
    held: VecDeque<Option<Vec<u8>>>,
    held_bytes: usize,
    echo: u64,
    echo_at: Instant,
    ack_at: Instant,
}

impl Receiver {
    pub(crate) fn new() -> Self {
        Self {
            next: FIRST_NUMBER,
            held: VecDeque::new(),
            held_bytes: 0,
            echo: FIRST_NUMBER - 1,
            echo_at: Instant::START,
            ack_at: Instant::NEVER,
        }
    }

    /// With the places of the gaps, or one tiny packet could take much memory unseen.
    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes + self.held.capacity() * size_of::<Option<Vec<u8>>>()
    }

    /// When an acknowledgement must leave.
    pub(crate) fn ack_at(&self) -> Instant {
        self.ack_at
    }

    pub(crate) fn ack_now(&mut self) {
        self.ack_at = Instant::START;
    }

    pub(crate) fn note_stamp(&mut self, stamp: u32, now: Instant) {
        let stamp = widen(stamp, self.echo);
        if stamp > self.echo {
            (self.echo, self.echo_at) = (stamp, now);
        }
    }

    /// Sorts a packet in. It is held only if `may_hold`, which keeps the whole context's bound.
    pub(crate) fn accept(
        &mut self,
        numbers: &Numbers,
        frames: &[u8],
        may_hold: bool,
        now: Instant,
        pool: &mut Pool<u8>,
    ) -> Accepted {
        self.note_stamp(numbers.stamp.get(), now);
        self.ack_at.bring_forward(if numbers.ack_now == 0 {
            now + ACK_DELAY
        } else {
            Instant::START
        });
        let index = widen(numbers.packet.get(), self.next)
            .checked_sub(self.next)
            .map(|index| index as usize);
        let Some(index) = index.filter(|&index| !matches!(self.held.get(index), Some(Some(_))))
        else {
            return Accepted::Duplicate;
        };
        // A gap that opens or closes is news; a packet that merely follows the last one is not.
        if index != self.held.len() {
            self.ack_now();
        }
        if index == 0 {
            self.held.pop_front();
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
    pub(crate) fn pop_held(&mut self) -> Option<Vec<u8>> {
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
    pub(crate) fn recycle(frames: Vec<u8>, pool: &mut Pool<u8>) {
        if is_pooled(&frames) {
            pool.give(frames);
        }
    }

    /// Feedback to ride on a packet. It lists no ranges, so after a gap an ACK is still owed.
    pub(crate) fn piggyback(&mut self, window: u32, now: Instant) -> Feedback {
        if self.held.is_empty() {
            self.ack_at = Instant::NEVER;
        }
        self.feedback(window, !self.held.is_empty(), now)
    }

    /// The contents of an ACK.
    pub(crate) fn acknowledge(
        &mut self,
        window: u32,
        now: Instant,
    ) -> (Feedback, ArrayVec<Range, MAX_RANGES>) {
        self.ack_at = Instant::NEVER;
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
        (self.feedback(window, truncated, now), ranges)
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
        receiver.accept(
            &numbers,
            &[offset as u8],
            true,
            Instant::START,
            &mut Pool::new(0),
        )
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

        let (feedback, ranges) = receiver.acknowledge(0, Instant::START);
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
