//! When frames wait to share a packet. A datagram costs the same from 8 B to 4 KiB.

use std::time::Duration;

use super::timers::{Timer, Timers};
use crate::time::Instant;

/// How long small frames wait for company.
const HOLD: Duration = Duration::from_micros(50);
/// Small requests gather once this many packets of them are in flight.
const EAGER_PACKETS: usize = 2;
/// Once this many have shared a packet, the next ones gather from the first, if they come soon.
const CROWDED: u32 = 8;
const SOON: Duration = Duration::from_micros(500);
/// They also wait longer, or sending would take a quarter of a busy poster's time.
const LONG_HOLD: Duration = Duration::from_micros(150);
/// Gathering ends at about this many bytes.
const GATHER_BYTES: usize = 32 << 10;

/// What the rooms above have for a channel.
#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Backlog {
    pub(in crate::engine) requests: bool,
    /// Frames that must not wait.
    pub(in crate::engine) notices: bool,
    pub(in crate::engine) answers: bool,
}

impl Backlog {
    pub(in crate::engine) fn any(self) -> bool {
        self.requests || self.notices || self.answers
    }
}

/// What the frames of a datagram were, and what they have left to do.
#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Digest {
    pub(in crate::engine) had_requests: bool,
    /// A plain WRITE was among them, which no record shows.
    pub(in crate::engine) had_write: bool,
    /// Its sender has more to send.
    pub(in crate::engine) more: bool,
    /// Operations of ours on the channel are still unanswered.
    pub(in crate::engine) awaits_answers: bool,
    /// Whether the last answer that waits to be sent is a DONE, if any waits.
    pub(in crate::engine) last_is_done: Option<bool>,
}

/// What a new request does to those that wait to share a packet.
pub(super) enum Gathering {
    Starts,
    /// It joins them, and their timer is set already.
    GoesOn,
    /// It leaves with them, as soon as the window lets it.
    Ends,
}

#[derive(Default)]
pub(super) struct Coalescing {
    gathered: u32,
    gathered_bytes: usize,
    /// Until when even the first of a burst of requests waits for the others.
    streams_until: Instant,
    /// When the peer's last operation arrived, while we had none under way.
    asked_at: Option<Instant>,
    /// The application has been replying at once, so answers wait to ride on its replies.
    expects_reply: bool,
    holds_for_reply: bool,
    /// The peer has made a WRITE since our requests last all ended alone.
    peer_wrote: bool,
}

impl Coalescing {
    /// Notes a new request of `len` bytes, while `packets` of requests are in flight.
    pub(super) fn note_request(
        &mut self,
        len: u32,
        packets: usize,
        timers: &mut Timers,
        now: Instant,
    ) -> Gathering {
        if let Some(asked_at) = self.asked_at.take() {
            self.expects_reply = now.since(asked_at) < HOLD;
        }
        self.holds_for_reply = false;
        let starts = self.gathered == 0;
        self.gathered += 1;
        self.gathered_bytes += len as usize + 64;
        if self.is_eager(packets, now) || self.gathered_bytes >= GATHER_BYTES {
            timers.make_due(Timer::Send);
            return Gathering::Ends;
        }
        if starts {
            let hold = if now < self.streams_until {
                LONG_HOLD
            } else {
                HOLD
            };
            timers.bring_forward(Timer::Send, now + hold);
            return Gathering::Starts;
        }
        match timers.is_due(Timer::Send, now) {
            true => Gathering::Ends,
            false => Gathering::GoesOn,
        }
    }

    fn is_eager(&self, packets: usize, now: Instant) -> bool {
        packets < EAGER_PACKETS && (self.gathered == 0 || now >= self.streams_until)
    }

    /// Decides when the answers to a datagram leave. Returns whether it ended the last of our
    /// requests to a peer that takes turns at WRITEs, without bringing the peer's next.
    pub(super) fn note_arrival(
        &mut self,
        digest: Digest,
        timers: &mut Timers,
        now: Instant,
    ) -> bool {
        // While we wait for an answer ourselves, the peer may be holding it for ours.
        let is_free = !digest.awaits_answers;
        if digest.had_requests {
            self.asked_at = is_free.then_some(now);
        }
        if let Some(may_wait) = digest.last_is_done {
            self.holds_for_reply = may_wait
                && !digest.more
                && self.expects_reply
                && is_free
                && timers.get(Timer::Send).is_none();
            match self.holds_for_reply || (may_wait && digest.more) {
                true => timers.bring_forward(Timer::Send, now + HOLD),
                false => timers.make_due(Timer::Send),
            }
        }
        self.peer_wrote |= digest.had_write;
        !digest.had_requests && is_free && std::mem::take(&mut self.peer_wrote)
    }

    /// Whether frames should leave now, if the window lets them.
    pub(super) fn is_due(
        &mut self,
        backlog: Backlog,
        packets: usize,
        timers: &Timers,
        now: Instant,
    ) -> bool {
        let is_time = timers.is_due(Timer::Send, now);
        if self.holds_for_reply && is_time {
            self.expects_reply = false;
            self.holds_for_reply = false;
        }
        is_time
            || backlog.notices
            || timers.is_due(Timer::Ack, now)
            || (backlog.requests && self.is_eager(packets, now))
    }

    /// Called after sending all that the window let go.
    pub(super) fn note_sent(&mut self, has_more: bool, timers: &mut Timers, now: Instant) {
        match has_more {
            true => timers.make_due(Timer::Send),
            false => timers.stop(Timer::Send),
        }
        if self.gathered >= CROWDED {
            self.streams_until = now + SOON;
        }
        self.gathered = 0;
        self.gathered_bytes = 0;
        self.holds_for_reply = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gathers and sends `count` requests behind a full path. Says whether one more, which comes
    /// `after` that to an idle channel, leaves at once.
    fn next_leaves_at_once(count: u32, after: Duration) -> bool {
        let (mut coalescing, mut timers) = (Coalescing::default(), Timers::new());
        for _ in 0..count {
            coalescing.note_request(8, EAGER_PACKETS, &mut timers, Instant::START);
        }
        coalescing.note_sent(false, &mut timers, Instant::START);
        let (now, backlog) = (
            Instant::START + after,
            Backlog {
                requests: true,
                ..Backlog::default()
            },
        );
        coalescing.note_request(8, 0, &mut timers, now);
        assert!(timers.is_due(Timer::Send, now + LONG_HOLD));
        coalescing.is_due(backlog, 0, &timers, now)
    }

    #[test]
    fn only_a_request_that_closely_follows_a_burst_waits_on_an_idle_channel() {
        assert!(!next_leaves_at_once(CROWDED, SOON / 2));
        assert!(next_leaves_at_once(CROWDED, SOON));
        assert!(next_leaves_at_once(CROWDED - 1, SOON / 2));
    }
}
