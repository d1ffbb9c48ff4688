//! The sending half: which packets are unacknowledged, which are lost, and how many may go.

use std::collections::VecDeque;
use std::time::Duration;

use super::congestion::Congestion;
use super::packet::Packet;
use super::rtt::Rtt;
use super::{MAX_SPAN_BYTES, MAX_SPAN_PACKETS, MAX_WINDOW, cost};
use crate::pool::Pool;
use crate::time::Instant;
use crate::wire::datagram::{Feedback, Numbers, Range};
use crate::wire::{FIRST_NUMBER, widen};

const MAX_REORDER_THRESHOLD: u64 = 31;
/// Packets shrink with the window, but not below this.
const MIN_PACKET: usize = 1200;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    InFlight,
    Lost,
    /// The peer holds it behind a gap. A new revision would make it drop that.
    Held,
}

struct Sent {
    packet: Packet,
    state: State,
    /// What it was counted as, which withdrawing frames does not change.
    len: usize,
    /// Of the latest transmission.
    stamp: u64,
    sent_at: Instant,
    repeats: u8,
}

/// What feedback has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::engine::peers) struct News {
    /// The peer has heard a later transmission than before.
    pub(in crate::engine::peers) echoed: bool,
    /// It has a packet that it lacked.
    pub(in crate::engine::peers) delivered: bool,
}

pub(in crate::engine::peers) struct Sender {
    /// The number of `sent[0]`: every earlier packet has been delivered in order.
    base: u64,
    sent: VecDeque<Sent>,
    span_bytes: usize,
    lost: VecDeque<u64>,
    next_stamp: u64,
    echo: u64,
    revision: u32,
    in_flight: usize,
    /// Packets of `sent` that carry requests.
    request_packets: usize,
    /// The cost sent since an acknowledgement was last asked for.
    unasked: usize,
    peer_window: usize,
    /// The last transmission said that more was to come.
    said_more: bool,
    /// How many later transmissions must arrive before a packet counts as lost. Grows with reordering.
    reorder_threshold: u64,
    congestion: Congestion,
    rtt: Rtt,
}

impl Sender {
    pub(in crate::engine::peers) fn new(max_datagram: usize) -> Self {
        Self {
            base: FIRST_NUMBER,
            sent: VecDeque::with_capacity(16),
            span_bytes: 0,
            lost: VecDeque::new(),
            next_stamp: FIRST_NUMBER,
            echo: FIRST_NUMBER - 1,
            revision: 0,
            in_flight: 0,
            request_packets: 0,
            unasked: 0,
            peer_window: 0,
            said_more: false,
            reorder_threshold: 1,
            congestion: Congestion::new(max_datagram),
            rtt: Rtt::default(),
        }
    }

    /// The first packet that the peer has not yet taken in order.
    pub(in crate::engine::peers) fn base(&self) -> u64 {
        self.base
    }

    /// The number that the next new packet gets.
    pub(in crate::engine::peers) fn next_number(&self) -> u64 {
        self.base + self.sent.len() as u64
    }

    pub(in crate::engine::peers) fn is_idle(&self) -> bool {
        self.sent.is_empty()
    }

    pub(in crate::engine::peers) fn request_packets(&self) -> usize {
        self.request_packets
    }

    /// Whether the peer knows that we have more, and has told us to wait our turn.
    pub(in crate::engine::peers) fn awaits_turn(&self) -> bool {
        self.peer_window == 0 && self.wants_turn()
    }

    /// A long packet that was lost may have found the peer's socket full, so it too waits its turn.
    fn wants_turn(&self) -> bool {
        let needs_repeating =
            |sent: &Sent| sent.len > MIN_PACKET && (sent.state == State::Lost || sent.repeats > 0);
        self.said_more || self.sent.front().is_some_and(needs_repeating)
    }

    /// Whether it waits its turn, and for no acknowledgement.
    pub(in crate::engine::peers) fn only_awaits_turn(&self) -> bool {
        self.in_flight == 0 && self.awaits_turn()
    }

    pub(in crate::engine::peers) fn probe_delay(&self) -> Duration {
        self.rtt.probe_delay()
    }

    /// How long the next packet may be. A small window is better spent on two packets.
    pub(in crate::engine::peers) fn packet_limit(&self) -> usize {
        (self.peer_window / 2).max(MIN_PACKET)
    }

    fn window(&self) -> usize {
        (self.peer_window * self.rtt.stretch()).min(self.congestion.window())
    }

    /// One packet may be in flight whatever the window.
    fn window_is_open(&self) -> bool {
        self.in_flight == 0 || self.in_flight < self.window()
    }

    pub(in crate::engine::peers) fn takes_new_packet(&self) -> bool {
        self.window_is_open()
            && !self.awaits_turn()
            && self.sent.len() < MAX_SPAN_PACKETS
            && self.span_bytes < MAX_SPAN_BYTES
    }

    /// Numbers a new packet and counts it as sent.
    pub(in crate::engine::peers) fn push(&mut self, packet: Packet, now: Instant) -> u64 {
        let (number, len) = (self.next_number(), packet.len());
        self.in_flight += cost(len);
        self.span_bytes += len;
        self.request_packets += usize::from(packet.has_requests());
        let stamp = self.take_stamp();
        self.sent.push_back(Sent {
            packet,
            state: State::InFlight,
            len,
            stamp,
            sent_at: now,
            repeats: 0,
        });
        number
    }

    /// The next lost packet that the window lets go, counted as sent again, and how often it has
    /// been lost. One that is over `max_len` waits until it is the first missing one.
    pub(in crate::engine::peers) fn next_repeat(
        &mut self,
        max_len: usize,
        now: Instant,
    ) -> Option<(u64, u8)> {
        let first = self.sent.front().filter(|_| !self.awaits_turn())?;
        // The first missing packet holds up all the others, so it ignores the window's size.
        if first.state == State::Lost {
            return Some(self.repeat(0, now));
        }
        while self.window_is_open() {
            let index = self.lost.pop_front()?.saturating_sub(self.base) as usize;
            let sent = &self.sent[index];
            if sent.state == State::Lost && sent.packet.len() <= max_len {
                return Some(self.repeat(index, now));
            }
        }
        None
    }

    /// Has the first packet go again unasked, if it is a short one with requests. With time running
    /// out, that gives it a chance even if nothing comes back.
    pub(in crate::engine::peers) fn presume_lost(&mut self) {
        if let Some(sent) = self.sent.front_mut()
            && sent.state == State::InFlight
            && sent.packet.has_requests()
            && sent.len <= MIN_PACKET
        {
            sent.state = State::Lost;
            self.in_flight -= cost(sent.len);
        }
    }

    fn repeat(&mut self, index: usize, now: Instant) -> (u64, u8) {
        let stamp = self.take_stamp();
        let sent = &mut self.sent[index];
        sent.state = State::InFlight;
        sent.stamp = stamp;
        sent.sent_at = now;
        sent.repeats = sent.repeats.saturating_add(1);
        self.in_flight += cost(sent.len);
        (self.base + index as u64, sent.repeats)
    }

    fn take_stamp(&mut self) -> u64 {
        self.next_stamp += 1;
        self.next_stamp - 1
    }

    fn numbers(&self, packet: u64, stamp: u64, ack_now: bool) -> Numbers {
        Numbers {
            packet: (packet as u32).into(),
            stamp: (stamp as u32).into(),
            revision: self.revision.into(),
            ack_now: ack_now.into(),
            more: self.said_more.into(),
            reserved: 0.into(),
        }
    }

    /// The numbers of a PING.
    pub(in crate::engine::peers) fn probe(&mut self) -> Numbers {
        let stamp = self.take_stamp();
        Numbers {
            more: self.wants_turn().into(),
            ..self.numbers(0, stamp, true)
        }
    }

    /// The packet just pushed or repeated, and the numbers for its header.
    pub(in crate::engine::peers) fn prepare(
        &mut self,
        number: u64,
        more: bool,
    ) -> (&mut Packet, Numbers) {
        let index = (number - self.base) as usize;
        let Sent {
            len,
            stamp,
            repeats,
            ..
        } = self.sent[index];
        self.said_more = more;
        self.unasked += cost(len);
        let ack_now = self.unasked >= self.window() / 4 || repeats > 0;
        if ack_now {
            self.unasked = 0;
        }
        let numbers = self.numbers(number, stamp, ack_now);
        (&mut self.sent[index].packet, numbers)
    }

    /// What was announced has been withdrawn, so there is no turn to wait for.
    pub(in crate::engine::peers) fn note_nothing_more(&mut self) {
        self.said_more = false;
    }

    pub(in crate::engine::peers) fn packet(&self, number: u64) -> &Packet {
        &self.sent[(number - self.base) as usize].packet
    }

    /// The packets that the peer has not yet taken in order.
    pub(in crate::engine::peers) fn packets(&mut self) -> impl Iterator<Item = &mut Packet> {
        self.sent.iter_mut().map(|sent| &mut sent.packet)
    }

    /// Takes operations out of the packets that may be repeated (TMO-8). The peer may hold such a
    /// packet behind a gap, so a new revision has it drop all that it holds.
    pub(in crate::engine::peers) fn withdraw(&mut self, is_withdrawn: impl Fn(u64, u32) -> bool) {
        let mut any = false;
        for packet in self.packets().filter(|packet| packet.has_requests()) {
            any |= packet.withdraw(&is_withdrawn);
        }
        if !any {
            return;
        }
        self.revision = self.revision.wrapping_add(1);
        for (number, sent) in (self.base..).zip(&mut self.sent) {
            if sent.state == State::Held {
                sent.state = State::Lost;
                self.lost.push_back(number);
            }
        }
    }

    /// Applies what the peer reports, with the revision and ranges of an ACK. `None` if it reports
    /// what was never sent.
    pub(in crate::engine::peers) fn on_feedback(
        &mut self,
        feedback: &Feedback,
        held: Option<(u32, &[Range])>,
        now: Instant,
        pool: &mut Pool<u8>,
    ) -> Option<News> {
        let ack = widen(feedback.ack.get(), self.base);
        let echo = widen(feedback.echo.get(), self.next_stamp);
        if ack > self.next_number() || echo >= self.next_stamp {
            return None;
        }
        if ack < self.base {
            return Some(News::default());
        }
        let echoed = echo > self.echo;
        if echo >= self.echo {
            self.echo = echo;
            self.peer_window = (feedback.window.get() as usize).min(MAX_WINDOW);
        }
        let round_trip_end = Instant::START
            + now.since(Instant::START + Duration::from_micros(feedback.delay.get().into()));
        let was_in_flight = self.in_flight;
        let mut delivered = self.deliver(self.base..ack, echo, round_trip_end);
        let mut reported = ack;
        let ranges = held.filter(|&(revision, _)| revision == self.revision);
        for range in ranges.map_or(&[][..], |(_, ranges)| ranges) {
            let (start, end) = (widen(range.start.get(), ack), widen(range.end.get(), ack));
            if start <= reported || end <= start || end > self.next_number() {
                break;
            }
            delivered += self.deliver(start..end, echo, round_trip_end);
            reported = end;
        }
        self.retire(ack, pool);
        self.congestion
            .on_delivered(delivered, was_in_flight, self.rtt.stretch());
        let known_end = match feedback.truncated {
            0 => self.next_number(),
            _ => reported,
        };
        self.find_losses(echo, known_end, now);
        Some(News {
            echoed,
            delivered: delivered > 0,
        })
    }

    /// Returns the cost of those among `numbers` that were not known to have arrived.
    fn deliver(
        &mut self,
        numbers: std::ops::Range<u64>,
        echo: u64,
        round_trip_end: Instant,
    ) -> usize {
        let indices = (numbers.start - self.base) as usize..(numbers.end - self.base) as usize;
        let mut delivered = 0;
        for sent in (self.sent.range_mut(indices)).filter(|sent| sent.state != State::Held) {
            if sent.state == State::InFlight {
                self.in_flight -= cost(sent.len);
            }
            if sent.stamp == echo {
                self.rtt.sample(round_trip_end.since(sent.sent_at));
            } else if sent.repeats > 0 && sent.stamp > echo {
                // The repeat has not arrived, so the first transmission was only late.
                self.reorder_threshold =
                    (self.reorder_threshold * 2 + 1).min(MAX_REORDER_THRESHOLD);
            }
            sent.state = State::Held;
            delivered += cost(sent.len);
        }
        delivered
    }

    fn retire(&mut self, ack: u64, pool: &mut Pool<u8>) {
        while self.base < ack
            && let Some(sent) = self.sent.pop_front()
        {
            self.base += 1;
            self.span_bytes -= sent.len;
            self.request_packets -= usize::from(sent.packet.has_requests());
            pool.give(sent.packet.into_bytes());
        }
        if self.sent.is_empty() {
            self.unasked = 0;
            self.lost.clear();
        }
    }

    /// A packet is lost if the peer lacks it although a later transmission has arrived.
    fn find_losses(&mut self, echo: u64, known_end: u64, now: Instant) {
        for (number, sent) in (self.base..known_end).zip(&mut self.sent) {
            if sent.stamp > echo && sent.repeats == 0 {
                break;
            }
            let overtaken = sent.state == State::InFlight && sent.stamp < echo;
            if overtaken
                && (echo - sent.stamp >= self.reorder_threshold
                    || now.since(sent.sent_at) > self.rtt.reorder_delay())
            {
                sent.state = State::Lost;
                self.in_flight -= cost(sent.len);
                self.lost.push_back(number);
                self.congestion.on_loss(sent.stamp, self.next_stamp);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::peers::Draft;
    use crate::wire::frame::{Body, Frame};

    const NOW: Instant = Instant::START;

    fn low(offset: u64) -> zerocopy::little_endian::U32 {
        ((FIRST_NUMBER + offset) as u32).into()
    }

    /// Each packet has one frame, whose operation number is its own.
    fn sender_with(packets: u32) -> Sender {
        let mut sender = Sender::new(1472);
        for op in 0..packets {
            let mut draft = Draft::new(Vec::new(), 0, 1472, false);
            draft.begin(
                &Frame {
                    stream: 0,
                    op,
                    body: Body::More,
                },
                0,
            );
            sender.push(draft.finish(), NOW);
        }
        sender
    }

    /// Returns whether anything was newly delivered.
    fn feed(sender: &mut Sender, ack: u64, echo: u64, ranges: &[(u64, u64)]) -> Option<bool> {
        let feedback = Feedback {
            ack: low(ack),
            echo: low(echo),
            window: (1 << 20).into(),
            ..Feedback::default()
        };
        let ranges: Vec<_> = ranges
            .iter()
            .map(|&(start, end)| Range {
                start: low(start),
                end: low(end),
            })
            .collect();
        let news = sender.on_feedback(&feedback, Some((0, &ranges)), NOW, &mut Pool::new(0));
        news.map(|news| news.delivered)
    }

    fn repeats(sender: &mut Sender) -> Vec<u64> {
        std::iter::from_fn(|| sender.next_repeat(1472, NOW))
            .map(|(number, _)| number - FIRST_NUMBER)
            .collect()
    }

    #[test]
    fn only_the_gaps_are_repeated_and_only_once() {
        let mut sender = sender_with(30);
        assert_eq!(feed(&mut sender, 2, 24, &[(3, 20), (22, 25)]), Some(true));
        assert_eq!(repeats(&mut sender), [2, 20, 21]);
        assert_eq!(feed(&mut sender, 2, 29, &[(3, 20), (22, 30)]), Some(true));
        assert_eq!(repeats(&mut sender), [0u64; 0]);
    }

    #[test]
    fn the_answer_to_a_probe_reveals_a_lost_tail() {
        let mut sender = sender_with(3);
        assert_eq!(sender.probe().stamp, low(3));
        feed(&mut sender, 2, 3, &[]);
        assert_eq!(repeats(&mut sender), [2]);
    }

    #[test]
    fn an_acknowledgement_of_what_was_never_sent_is_refused() {
        let mut sender = sender_with(3);
        assert_eq!(feed(&mut sender, 4, 2, &[]), None);
        assert_eq!(feed(&mut sender, 1, 3, &[]), None);
        assert_eq!(sender.base(), FIRST_NUMBER);
    }

    #[test]
    fn after_a_withdrawal_what_the_peer_held_is_sent_again_and_its_old_word_is_ignored() {
        let mut sender = sender_with(3);
        feed(&mut sender, 0, 2, &[(1, 3)]);
        sender.withdraw(|_, op| op == 1);
        assert_eq!(feed(&mut sender, 0, 2, &[(1, 3)]), Some(false));
        assert_eq!(repeats(&mut sender), [0, 1, 2]);
        let emptied: Vec<_> = sender.packets().map(|packet| packet.is_empty()).collect();
        assert_eq!(emptied, [false, true, false]);
    }
}
