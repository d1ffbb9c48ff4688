//! Hands the link whatever is due: repeats first, then new packets, then acknowledgements.

use arrayvec::ArrayVec;
use urma_provider_api::SegHandle;

use super::ChannelKey;
use super::channel::end_loan;
use crate::engine::Engine;
use crate::net::{Datagram, Link, MAX_BATCH, MAX_DATAGRAM};
use crate::time::Instant;
use crate::wire::datagram::{self, Body};

impl Engine {
    /// Sends all that is due. The driver calls this after every other call.
    #[inline]
    pub(crate) fn transmit(&mut self, link: &mut dyn Link) {
        if !(self.transport.dirty.is_empty() && self.transport.outbox.is_empty()) {
            self.transmit_due(link);
        }
    }

    #[inline(never)]
    fn transmit_due(&mut self, link: &mut dyn Link) {
        while let Some(key) = self.transport.dirty.pop() {
            if self.transport.channels.contains_key(key) {
                self.transmit_channel(key, link);
            }
        }
        while let Some((port, to, mut bytes)) = self.transport.outbox.pop_front() {
            datagram::seal(&mut bytes);
            if !self.is_offline() {
                self.report.tally.datagrams_sent += 1;
                self.report.tally.bytes_sent += bytes.len() as u64;
                link.send(
                    port.unwrap_or(self.first_port()),
                    to,
                    &[Datagram::whole(&bytes)],
                );
            }
            self.transport.datagram_pool.give(bytes);
        }
    }

    /// Whether requests are waiting for more to share a packet with.
    pub(crate) fn is_gathering(&self) -> bool {
        !self.transport.gathering.is_empty()
    }

    /// The caller has stopped posting and is waiting, so no more will come.
    pub(crate) fn stop_gathering(&mut self) {
        while let Some(key) = self.transport.gathering.pop() {
            if self
                .transport
                .channels
                .get(key)
                .is_some_and(|channel| !channel.ready.is_empty())
            {
                self.transport.touch(key).send_now();
            }
        }
    }

    /// Copies whatever unacknowledged packets borrow from a segment that is going.
    pub(in crate::engine) fn end_loans_of(&mut self, seg: SegHandle) {
        for channel in self.transport.channels.values_mut() {
            channel.end_loans(&self.segments, |_, tail| tail.seg == seg);
        }
    }

    fn transmit_channel(&mut self, key: ChannelKey, link: &mut dyn Link) {
        let now = self.now;
        let channel = &mut self.transport.channels[key];
        if channel.opening.is_some() {
            channel.dirty = false;
            return;
        }
        if !channel.throttled.is_empty() && channel.takes_operation() && channel.takes_read() {
            channel.ready.extend(channel.throttled.drain(..));
            channel.send_now();
        }
        let (was_idle, is_due) = (channel.sender.is_idle(), channel.is_due(now));
        let sent_any = self.send_packets(key, is_due, link);

        let window = self.transport.share.window();
        let channel = &mut self.transport.channels[key];
        if is_due {
            channel.note_sent();
        }
        if was_idle {
            channel.waiting_since = now;
        }
        if channel.sender.is_idle() {
            channel.probe_at = Instant::NEVER;
        } else if sent_any || channel.probe_at == Instant::NEVER {
            channel.schedule_probe(now);
        }
        let ack =
            (channel.receiver.ack_at() <= now).then(|| channel.receiver.acknowledge(window, now));
        let (to, incarnation) = (channel.peer.address, channel.incarnation ^ 1);
        channel.dirty = false;
        self.transport
            .channel_timer
            .bring_forward(channel.next_timer(now));
        if let Some((feedback, ranges)) = ack {
            self.transport
                .send_control(None, to, incarnation, &Body::Ack(feedback, &ranges));
        }
    }

    fn send_packets(&mut self, key: ChannelKey, with_new: bool, link: &mut dyn Link) -> bool {
        let needs_checksum =
            self.device.always_checksum || !self.transport.channels[key].is_loopback;
        let (mut batch, mut bytes) = (ArrayVec::<u64, MAX_BATCH>::new(), 0);
        while let Some(number) = self.next_packet(key, with_new, !needs_checksum) {
            let len = self.transport.channels[key].sender.packet(number).len;
            if batch.is_full() || bytes + len > MAX_DATAGRAM {
                self.send_batch(key, &batch, true, needs_checksum, link);
                (batch, bytes) = (ArrayVec::new(), 0);
            }
            batch.push(number);
            bytes += len;
        }
        if !batch.is_empty() {
            let more = with_new && self.transport.channels[key].has_frames();
            self.send_batch(key, &batch, more, needs_checksum, link);
        }
        !batch.is_empty()
    }

    fn next_packet(&mut self, key: ChannelKey, with_new: bool, may_lend: bool) -> Option<u64> {
        let channel = &mut self.transport.channels[key];
        if let Some(number) = channel.sender.next_repeat(self.now) {
            self.report.tally.retransmissions += 1;
            return Some(number);
        }
        if !(with_new && channel.has_frames() && channel.sender.takes_new_packet()) {
            return None;
        }
        let packet = self.pack(key, may_lend)?;
        Some(self.transport.channels[key].sender.push(packet, self.now))
    }

    fn send_batch(
        &mut self,
        key: ChannelKey,
        batch: &[u64],
        more: bool,
        needs_checksum: bool,
        link: &mut dyn Link,
    ) {
        let (port, is_offline, window) = (
            self.first_port(),
            self.is_offline(),
            self.transport.share.window(),
        );
        let channel = &mut self.transport.channels[key];
        channel.spoke_at = self.now;
        let feedback = channel.receiver.piggyback(window, self.now);
        for (index, &number) in batch.iter().enumerate() {
            let (packet, numbers) = channel
                .sender
                .prepare(number, more || index + 1 < batch.len());
            datagram::write_data_header(
                &mut packet.bytes,
                channel.incarnation ^ 1,
                &feedback,
                &numbers,
            );
            if needs_checksum {
                // Live memory may change under a checksum, so it is taken over a copy.
                end_loan(packet, &self.segments);
                datagram::seal(&mut packet.bytes);
            }
        }
        if is_offline {
            return;
        }
        let packets = batch.iter().map(|&number| channel.sender.packet(number));
        let datagrams: ArrayVec<_, MAX_BATCH> = packets
            .map(|packet| Datagram {
                head: &packet.bytes,
                tail: packet.tail.and_then(|tail| self.segments.slice(tail)),
            })
            .collect();
        self.report.tally.datagrams_sent += datagrams.len() as u64;
        self.report.tally.bytes_sent += datagrams.iter().map(Datagram::len).sum::<usize>() as u64;
        link.send(port, channel.peer.address, &datagrams);
    }
}
