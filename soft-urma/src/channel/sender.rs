//! The sending half: which packets are unacknowledged, which are lost, and how many may go.

use std::collections::VecDeque;
use std::time::Duration;

use super::congestion::Congestion;
use super::rtt::Rtt;
use super::{MAX_SPAN_BYTES, MAX_SPAN_PACKETS, MAX_WINDOW, cost};
use crate::pool::Pool;
use crate::time::Instant;
use crate::wire::datagram::{Feedback, Numbers, Range};
use crate::wire::{FIRST_NUMBER, widen};

const MAX_REORDER_THRESHOLD: u64 = 31;
/// Packets shrink with the window, but not below this.
const MIN_PACKET: usize = 1200;
/// A window below this has no room for a timeout's worth of probes.
const CROWDED_WINDOW: usize = 16 << 10;

/// The contents of a packet. `T` names bytes that follow `bytes` and still lie in a segment.
pub(crate) struct Packet<T> {
    pub(crate) bytes: Vec<u8>,
    pub(crate) tail: Option<T>,
    /// With the tail.
    pub(crate) len: usize,
    pub(crate) has_requests: bool,
    pub(crate) has_answers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    InFlight,
    Lost,
    Delivered,
}

struct Sent<T> {
    packet: Packet<T>,
    state: State,
    /// Of the latest transmission.
    stamp: u64,
    sent_at: Instant,
    repeated: bool,
}

pub(crate) struct Sender<T> {
    /// The number of `sent[0]`: every earlier packet has been delivered in order.
    base: u64,
    sent: VecDeque<Sent<T>>,
    span_bytes: usize,
    lost: VecDeque<u64>,
    next_stamp: u64,
    in_flight: usize,
    /// Undelivered packets that carry requests.
    request_packets: usize,
    /// Those that carry answers.
    answer_packets: usize,
    /// The cost sent since an acknowledgement was last asked for.
    unasked: usize,
    peer_window: usize,
    max_datagram: usize,
    /// How many later transmissions must arrive before a packet counts as lost. Grows with reordering.
    reorder_threshold: u64,
    congestion: Congestion,
    rtt: Rtt,
}

impl<T> Sender<T> {
    pub(crate) fn new(max_datagram: usize) -> Self {
        Self {
            base: FIRST_NUMBER,
            sent: VecDeque::with_capacity(16),
            span_bytes: 0,
            lost: VecDeque::new(),
            next_stamp: FIRST_NUMBER,
            in_flight: 0,
            request_packets: 0,
            answer_packets: 0,
            unasked: 0,
            peer_window: 0,
            max_datagram,
            reorder_threshold: 1,
            congestion: Congestion::new(max_datagram),
            rtt: Rtt::default(),
        }
    }

    /// The first packet that the peer has not yet taken in order.
    pub(crate) fn base(&self) -> u64 {
        self.base
    }

    /// The number that the next new packet gets.
    pub(crate) fn next_number(&self) -> u64 {
        self.base + self.sent.len() as u64
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.sent.is_empty()
    }

    pub(crate) fn request_packets(&self) -> usize {
        self.request_packets
    }

    pub(crate) fn carries_answers(&self) -> bool {
        self.answer_packets > 0
    }

    /// Whether the peer has said that it divides its socket's buffer among many.
    pub(crate) fn peer_is_crowded(&self) -> bool {
        (1..CROWDED_WINDOW).contains(&self.peer_window)
    }

    pub(crate) fn probe_delay(&self) -> Duration {
        self.rtt.probe_delay()
    }

    pub(crate) fn max_datagram(&self) -> usize {
        self.max_datagram
    }

    /// How long the next packet may be. A small window is better spent on several packets.
    pub(crate) fn packet_limit(&self) -> usize {
        (self.peer_window / 3)
            .max(MIN_PACKET)
            .min(self.max_datagram)
    }

    fn window(&self) -> usize {
        self.peer_window.min(self.congestion.window())
    }

    /// One packet may always be in flight, so no window can stall the channel.
    fn window_is_open(&self) -> bool {
        self.in_flight == 0 || self.in_flight < self.window()
    }

    pub(crate) fn takes_new_packet(&self) -> bool {
        self.window_is_open()
            && self.sent.len() < MAX_SPAN_PACKETS
            && self.span_bytes < MAX_SPAN_BYTES
    }

    /// Numbers a new packet and counts it as sent.
    pub(crate) fn push(&mut self, packet: Packet<T>, now: Instant) -> u64 {
        let number = self.next_number();
        self.in_flight += cost(packet.len);
        self.span_bytes += packet.len;
        self.request_packets += usize::from(packet.has_requests);
        self.answer_packets += usize::from(packet.has_answers);
        let stamp = self.take_stamp();
        self.sent.push_back(Sent {
            packet,
            state: State::InFlight,
            stamp,
            sent_at: now,
            repeated: false,
        });
        number
    }

    /// The next lost packet that the window lets go, counted as sent again.
    pub(crate) fn next_repeat(&mut self, now: Instant) -> Option<u64> {
        while let Some(&number) = self.lost.front() {
            // The first missing packet holds up all the others, so it ignores the window.
            if number > self.base && !self.window_is_open() {
                break;
            }
            self.lost.pop_front();
            let Some(index) = number.checked_sub(self.base) else {
                continue;
            };
            if self.sent[index as usize].state == State::Lost {
                let stamp = self.take_stamp();
                let sent = &mut self.sent[index as usize];
                (sent.state, sent.stamp, sent.sent_at, sent.repeated) =
                    (State::InFlight, stamp, now, true);
                self.in_flight += cost(sent.packet.len);
                return Some(number);
            }
        }
        None
    }

    pub(crate) fn take_stamp(&mut self) -> u64 {
        self.next_stamp += 1;
        self.next_stamp - 1
    }

    /// The packet just pushed or repeated, and the numbers for its header.
    pub(crate) fn prepare(&mut self, number: u64, more: bool) -> (&mut Packet<T>, Numbers) {
        let quarter = self.window() / 4;
        let sent = &mut self.sent[(number - self.base) as usize];
        self.unasked += cost(sent.packet.len);
        let ack_now = self.unasked >= quarter || sent.repeated;
        if ack_now {
            self.unasked = 0;
        }
        let numbers = Numbers {
            packet: (number as u32).into(),
            stamp: (sent.stamp as u32).into(),
            ack_now: ack_now.into(),
            more: more.into(),
            ..Numbers::default()
        };
        (&mut sent.packet, numbers)
    }

    pub(crate) fn packet(&self, number: u64) -> &Packet<T> {
        &self.sent[(number - self.base) as usize].packet
    }

    /// The packets that the peer has not yet taken in order, from [`base`](Self::base) on.
    pub(crate) fn packets(&mut self) -> impl Iterator<Item = &mut Packet<T>> {
        self.sent.iter_mut().map(|sent| &mut sent.packet)
    }

    /// Applies what the peer reports, and returns whether any packet was newly delivered. `None` if
    /// it reports what was never sent.
    pub(crate) fn on_feedback(
        &mut self,
        feedback: &Feedback,
        ranges: &[Range],
        now: Instant,
        pool: &mut Pool<u8>,
    ) -> Option<bool> {
        let (ack, echo) = (
            widen(feedback.ack.get(), self.base),
            widen(feedback.echo.get(), self.next_stamp),
        );
        if ack > self.next_number() || echo >= self.next_stamp {
            return None;
        }
        if ack < self.base {
            return Some(false);
        }
        self.peer_window = (feedback.window.get() as usize).min(MAX_WINDOW);
        let delay = Duration::from_micros(feedback.delay.get().into());
        let was_in_flight = self.in_flight;
        let mut delivered = self.deliver(self.base..ack, echo, delay, now, pool);
        let mut reported = ack;
        for range in ranges {
            let (start, end) = (widen(range.start.get(), ack), widen(range.end.get(), ack));
            if start <= reported || end <= start || end > self.next_number() {
                break;
            }
            delivered += self.deliver(start..end, echo, delay, now, pool);
            reported = end;
        }
        for sent in self.sent.drain(..(ack - self.base) as usize) {
            self.span_bytes -= sent.packet.len;
        }
        self.base = ack;
        if self.sent.is_empty() {
            self.unasked = 0;
            self.lost.clear();
        }
        self.congestion.on_delivered(delivered, was_in_flight);
        self.find_losses(
            echo,
            if feedback.truncated == 0 {
                self.next_number()
            } else {
                reported
            },
            now,
        );
        Some(delivered > 0)
    }

    /// Returns the cost of those among `numbers` that were not known to be delivered.
    fn deliver(
        &mut self,
        numbers: std::ops::Range<u64>,
        echo: u64,
        delay: Duration,
        now: Instant,
        pool: &mut Pool<u8>,
    ) -> usize {
        let indices = (numbers.start - self.base) as usize..(numbers.end - self.base) as usize;
        let mut delivered = 0;
        for sent in self
            .sent
            .range_mut(indices)
            .filter(|sent| sent.state != State::Delivered)
        {
            if sent.state == State::InFlight {
                self.in_flight -= cost(sent.packet.len);
            }
            if sent.stamp == echo {
                self.rtt
                    .sample(now.since(sent.sent_at).saturating_sub(delay));
            } else if sent.repeated && sent.stamp > echo {
                // The repeat has not arrived, so the first transmission was only late.
                self.reorder_threshold =
                    (self.reorder_threshold * 2 + 1).min(MAX_REORDER_THRESHOLD);
            }
            sent.state = State::Delivered;
            sent.packet.tail = None;
            pool.give(std::mem::take(&mut sent.packet.bytes));
            self.request_packets -= usize::from(sent.packet.has_requests);
            self.answer_packets -= usize::from(sent.packet.has_answers);
            delivered += cost(sent.packet.len);
        }
        delivered
    }

    /// A packet is lost if the peer lacks it although a later transmission has arrived.
    fn find_losses(&mut self, echo: u64, reported_end: u64, now: Instant) {
        let reorder_delay = self.rtt.reorder_delay();
        for (number, sent) in (self.base..reported_end).zip(&mut self.sent) {
            if sent.stamp > echo && !sent.repeated {
                break;
            }
            let overtaken = sent.state == State::InFlight && sent.stamp < echo;
            if overtaken
                && (echo - sent.stamp >= self.reorder_threshold
                    || now.since(sent.sent_at) > reorder_delay)
            {
                sent.state = State::Lost;
                self.in_flight -= cost(sent.packet.len);
                match number == self.base {
                    true => self.lost.push_front(number),
                    false => self.lost.push_back(number),
                }
                self.congestion.on_loss(sent.stamp, self.next_stamp);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::START;

    fn low(offset: u64) -> zerocopy::little_endian::U32 {
        ((FIRST_NUMBER + offset) as u32).into()
    }

    fn sender_with(packets: usize) -> Sender<()> {
        let mut sender = Sender::new(1472);
        for _ in 0..packets {
            let packet = Packet {
                bytes: vec![0; 100],
                tail: None,
                len: 100,
                has_requests: true,
                has_answers: false,
            };
            sender.push(packet, NOW);
        }
        sender
    }

    fn feed(sender: &mut Sender<()>, ack: u64, echo: u64, ranges: &[(u64, u64)]) -> Option<bool> {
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
        sender.on_feedback(&feedback, &ranges, NOW, &mut Pool::new(0))
    }

    fn repeats(sender: &mut Sender<()>) -> Vec<u64> {
        std::iter::from_fn(|| sender.next_repeat(NOW))
            .map(|number| number - FIRST_NUMBER)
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
        let probe = sender.take_stamp() - FIRST_NUMBER;
        feed(&mut sender, 2, probe, &[]);
        assert_eq!(repeats(&mut sender), [2]);
    }

    #[test]
    fn an_acknowledgement_of_what_was_never_sent_is_refused() {
        let mut sender = sender_with(3);
        assert_eq!(feed(&mut sender, 4, 2, &[]), None);
        assert_eq!(feed(&mut sender, 1, 3, &[]), None);
        assert_eq!(sender.base(), FIRST_NUMBER);
    }
}
