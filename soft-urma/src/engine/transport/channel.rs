//! All that a context keeps about one peer, and the decision of when to send to it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::StreamKey;
use crate::channel::{Packet, Receiver, Sender};
use crate::engine::segments::{Piece, Segments};
use crate::time::Instant;
use crate::wire::Refusal;
use crate::wire::datagram::Greeting;
use crate::wire::frame::{Answer, Frame};

/// New requests go only to a channel that has been heard from this recently.
const FRESH: Duration = Duration::from_secs(15);
/// After this much silence, a channel that no stream uses is given up.
pub(super) const FORGOTTEN: Duration = Duration::from_secs(60);
/// The shortest that an `err_timeout` can be, and so what the peer's is taken to be.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(128);
/// What a crowded peer's is taken to be. Probes for the shortest would cost it more than they save.
const CROWDED_TIMEOUT: Duration = Duration::from_secs(1);
/// However long the round trip, so many probes fit in an `err_timeout`.
const PROBES_PER_TIMEOUT: u32 = 16;
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
/// A peer may have heard us though we don't hear it. After this, it no longer counts on the channel.
const STALE: Duration = FRESH.saturating_mul(2);
/// How long an OPEN may go unanswered before its streams ask again who owns their ports.
const FIRST_DOUBT: Duration = Duration::from_millis(20);
/// How long small frames wait for company.
const HOLD: Duration = Duration::from_micros(50);
/// Small requests gather once this many packets of them are in flight.
const EAGER_PACKETS: usize = 2;
/// Gathering ends at about this many bytes.
const GATHER_BYTES: usize = 32 << 10;

/// Most operations that we leave unanswered on a channel, and most bytes that we leave unfetched.
const MAX_UNANSWERED: u32 = 4096;
const MAX_UNFETCHED: u64 = 4 << 20;
/// Most answers or notices that a peer may leave queued. Well above what one that behaves can.
const MAX_QUEUED: usize = 4 * MAX_UNANSWERED as usize;

/// A context somewhere: its first port, and which of that port's owners it is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Peer {
    pub(super) address: SocketAddr,
    pub(super) identity: u64,
}

/// An answer that waits for a packet.
#[derive(Clone, Copy)]
pub(super) struct Reply {
    pub(super) stream: u64,
    pub(super) op: u32,
    pub(super) content: ReplyContent,
}

#[derive(Clone, Copy)]
pub(super) enum ReplyContent {
    Answer(Answer),
    /// An atomic's old value and width. It is kept by value, so the atomic runs once.
    OldValue([u8; 16], u8),
    /// A READ's data, which is fetched as it is sent.
    Data(Piece),
}

impl From<Refusal> for ReplyContent {
    fn from(refusal: Refusal) -> Self {
        Self::Answer(Answer::Refused(refusal))
    }
}

/// What a new request does to those that wait to share a packet.
pub(super) enum Gathering {
    Starts,
    /// It joins them, and their timer is set already.
    GoesOn,
    /// It leaves with them, as soon as the window lets it.
    Ends,
}

pub(super) struct Channel {
    /// Names this end. The other end's differs in the lowest bit.
    pub(super) incarnation: u64,
    pub(super) peer: Peer,
    pub(super) peer_uasid: u32,
    /// Both ends are loopback addresses, so packets need no checksum.
    pub(super) is_loopback: bool,
    /// Our OPEN, until the peer shows that it came. No packet leaves before that.
    pub(super) opening: Option<Greeting>,
    /// When its streams next dial again, if it is still opening.
    pub(super) doubt_at: Instant,
    pub(super) sender: Sender<Piece>,
    pub(super) receiver: Receiver,
    pub(super) heard_at: Instant,
    /// When we last sent a packet or a probe.
    pub(super) spoke_at: Instant,
    /// When a new packet was last delivered, either way. `err_timeout` runs from here.
    pub(super) progress_at: Instant,
    /// Since when probes have gone unanswered, and when the next is due.
    pub(super) waiting_since: Instant,
    pub(super) probe_at: Instant,
    /// The `SocketShare` period in which it last brought a packet or a probe.
    pub(super) active_period: u64,
    pub(super) dirty: bool,

    /// How many of our streams use it, and how many of the peer's have state.
    pub(super) streams: u32,
    pub(super) inbound: u32,
    /// The shortest `err_timeout` of our streams since there were none.
    timeout: Duration,
    /// Streams with frames to send, which take turns, and streams that wait for the caps.
    pub(super) ready: VecDeque<StreamKey>,
    pub(super) throttled: Vec<StreamKey>,
    pub(super) unanswered: u32,
    pub(super) unfetched: u64,
    /// CANCEL and RESUME frames, which go before all others.
    pub(super) notices: VecDeque<Frame>,
    pub(super) replies: VecDeque<Reply>,
    /// Replies and requests take turns at going first in a packet.
    pub(super) requests_first: bool,

    /// When what is gathered must leave.
    pub(super) send_at: Instant,
    gathered_bytes: usize,
    /// When the peer's last operation arrived, while we had none under way.
    asked_at: Option<Instant>,
    /// The application has been replying at once, so answers wait to ride on its replies.
    expects_reply: bool,
    holds_for_reply: bool,
    /// The peer has made a WRITE, which no record shows, since our requests last all ended alone.
    pub(super) peer_wrote: bool,
}

impl Channel {
    pub(super) fn new(
        incarnation: u64,
        peer: Peer,
        peer_uasid: u32,
        max_datagram: usize,
        is_loopback: bool,
        now: Instant,
    ) -> Self {
        Self {
            incarnation,
            peer,
            peer_uasid,
            is_loopback,
            opening: None,
            doubt_at: now + FIRST_DOUBT,
            sender: Sender::new(max_datagram),
            receiver: Receiver::new(),
            heard_at: now,
            spoke_at: now,
            progress_at: Instant::START,
            waiting_since: now,
            probe_at: Instant::NEVER,
            active_period: 0,
            dirty: false,
            streams: 0,
            inbound: 0,
            timeout: SHORTEST_TIMEOUT,
            ready: VecDeque::new(),
            throttled: Vec::new(),
            unanswered: 0,
            unfetched: 0,
            notices: VecDeque::new(),
            replies: VecDeque::new(),
            requests_first: false,
            send_at: Instant::NEVER,
            gathered_bytes: 0,
            asked_at: None,
            expects_reply: false,
            holds_for_reply: false,
            peer_wrote: false,
        }
    }

    pub(super) fn is_fresh(&self, now: Instant) -> bool {
        now.since(self.heard_at) < FRESH
    }

    fn forget_at(&self) -> Instant {
        (self.heard_at + FORGOTTEN).max(self.spoke_at + STALE)
    }

    pub(super) fn is_forgotten(&self, now: Instant) -> bool {
        self.streams == 0 && now >= self.forget_at()
    }

    pub(super) fn is_overrun(&self) -> bool {
        self.replies.len() > MAX_QUEUED || self.notices.len() > MAX_QUEUED
    }

    pub(super) fn takes_operation(&self) -> bool {
        self.unanswered < MAX_UNANSWERED
    }

    pub(super) fn takes_read(&self) -> bool {
        self.unfetched < MAX_UNFETCHED
    }

    pub(super) fn has_frames(&self) -> bool {
        !(self.ready.is_empty() && self.replies.is_empty() && self.notices.is_empty())
    }

    pub(super) fn send_now(&mut self) {
        self.send_at = Instant::START;
    }

    pub(super) fn note_progress(&mut self, now: Instant) {
        self.progress_at = now;
    }

    pub(super) fn add_stream(&mut self, timeout: Duration) {
        self.timeout = match self.streams {
            0 => timeout,
            _ => timeout.min(self.timeout),
        };
        self.streams += 1;
    }

    /// Probes outrun a long round trip only if a deadline needs them to. Otherwise those of many
    /// senders would fill the socket of a peer that is merely slow, and crowd out their packets.
    pub(super) fn probe_delay(&self) -> Duration {
        let peers_timeout = match self.sender.peer_is_crowded() {
            true => CROWDED_TIMEOUT,
            false => SHORTEST_TIMEOUT,
        };
        let timeout = match (self.streams, self.sender.carries_answers()) {
            (0, _) => peers_timeout,
            (_, true) => peers_timeout.min(self.timeout),
            (_, false) => self.timeout,
        };
        self.sender.probe_delay().min(timeout / PROBES_PER_TIMEOUT)
    }

    /// Probes start at the round-trip time, and slow to an eighth of the silence so far. That keeps
    /// them well within any `err_timeout`, the peer's too, without knowing it.
    pub(super) fn schedule_probe(&mut self, now: Instant) {
        self.probe_at = match self.streams == 0 && now.since(self.heard_at) >= FORGOTTEN {
            true => Instant::NEVER,
            false => now + backoff(self.probe_delay(), now.since(self.waiting_since)),
        };
    }

    /// Notes a new request of `len` bytes.
    pub(super) fn note_request(&mut self, len: u32, now: Instant) -> Gathering {
        if let Some(asked_at) = self.asked_at.take() {
            self.expects_reply = now.since(asked_at) < HOLD;
        }
        self.holds_for_reply = false;
        let starts = self.gathered_bytes == 0;
        self.gathered_bytes += len as usize + 64;
        if self.sender.request_packets() < EAGER_PACKETS || self.gathered_bytes >= GATHER_BYTES {
            self.send_now();
            return Gathering::Ends;
        }
        if starts {
            self.send_at.bring_forward(now + HOLD);
            return Gathering::Starts;
        }
        match self.send_at <= now {
            true => Gathering::Ends,
            false => Gathering::GoesOn,
        }
    }

    /// Called after a packet from the peer, which said whether `more` follow it.
    pub(super) fn schedule_after_packet(&mut self, had_requests: bool, more: bool, now: Instant) {
        // While we wait for an answer ourselves, the peer may be holding it for ours.
        if had_requests {
            self.asked_at = (self.unanswered == 0).then_some(now);
        }
        let Some(reply) = self.replies.back() else {
            return;
        };
        let may_wait = matches!(reply.content, ReplyContent::Answer(Answer::Done));
        self.holds_for_reply = may_wait
            && !more
            && self.expects_reply
            && self.unanswered == 0
            && self.send_at == Instant::NEVER;
        match self.holds_for_reply || (may_wait && more) {
            true => self.send_at.bring_forward(now + HOLD),
            false => self.send_now(),
        }
    }

    /// Whether frames should leave now, if the window lets them.
    pub(super) fn is_due(&mut self, now: Instant) -> bool {
        if self.holds_for_reply && self.send_at <= now {
            (self.expects_reply, self.holds_for_reply) = (false, false);
        }
        let idle_line = !self.ready.is_empty() && self.sender.request_packets() < EAGER_PACKETS;
        idle_line
            || self.send_at <= now
            || self.receiver.ack_at() <= now
            || !self.notices.is_empty()
    }

    /// Called after sending all that the window let go.
    pub(super) fn note_sent(&mut self) {
        self.send_at = if self.has_frames() {
            Instant::START
        } else {
            Instant::NEVER
        };
        (self.gathered_bytes, self.holds_for_reply) = (0, false);
    }

    pub(super) fn next_timer(&self, now: Instant) -> Instant {
        // What is overdue waits for the window, and so for an acknowledgement or a probe.
        let send_at = if self.send_at > now {
            self.send_at
        } else {
            Instant::NEVER
        };
        let holds_state = self.streams == 0 && (self.inbound > 0 || !self.sender.is_idle());
        let forget_at = if holds_state {
            self.forget_at()
        } else {
            Instant::NEVER
        };
        send_at
            .min(forget_at)
            .min(self.probe_at)
            .min(self.receiver.ack_at())
    }

    /// Copies in the bytes that packets borrow from segments, where `wanted` says so. A numbered
    /// packet is never withdrawn, so this is how its memory is given back.
    pub(super) fn end_loans(&mut self, segments: &Segments, wanted: impl Fn(u64, &Piece) -> bool) {
        for (number, packet) in (self.sender.base()..).zip(self.sender.packets()) {
            if packet
                .tail
                .as_ref()
                .is_some_and(|tail| wanted(number, tail))
            {
                end_loan(packet, segments);
            }
        }
    }
}

pub(super) fn end_loan(packet: &mut Packet<Piece>, segments: &Segments) {
    if let Some(slice) = packet.tail.take().and_then(|tail| segments.slice(tail)) {
        slice.append_to(&mut packet.bytes);
    }
}

/// The time to the next attempt, after `silence` without an answer.
pub(super) fn backoff(least: Duration, silence: Duration) -> Duration {
    (silence / 8).max(least).min(LONGEST_BACKOFF)
}
