//! Hands the link the packets of one channel, as many at a time as one system call takes.

use std::net::SocketAddr;

use arrayvec::ArrayVec;

use super::reliable::Sender;
use crate::engine::commons::Commons;
use crate::net::{Datagram, Link, MAX_BATCH, MAX_DATAGRAM};
use crate::wire::datagram::{
    self, Body, DATA_HEADER_LEN, Extent, Feedback, PIECE_HEADER_LEN, PIECE_UNIT,
};

/// What all the packets of a burst have in common.
pub(super) struct Heading {
    pub(super) port: u16,
    pub(super) to: SocketAddr,
    /// Of the receiver's end.
    pub(super) incarnation: u64,
    pub(super) feedback: Feedback,
    pub(super) needs_checksum: bool,
    pub(super) takes_batches: bool,
}

pub(in crate::engine) struct Burst<'a> {
    link: &'a mut dyn Link,
    heading: Heading,
    /// Packets that count as sent and have yet to leave, and their length.
    batch: ArrayVec<u64, MAX_BATCH>,
    bytes: usize,
    sent_any: bool,
}

impl<'a> Burst<'a> {
    #[inline]
    pub(super) fn new(link: &'a mut dyn Link, heading: Heading) -> Self {
        Self {
            link,
            heading,
            batch: ArrayVec::new(),
            bytes: 0,
            sent_any: false,
        }
    }

    pub(super) fn window(&self) -> u32 {
        self.heading.feedback.window.get()
    }

    /// Live memory may change under a checksum, so that is taken over a copy.
    pub(super) fn may_borrow(&self) -> bool {
        !self.heading.needs_checksum
    }

    #[inline]
    pub(super) fn add(&mut self, number: u64, sender: &mut Sender, commons: &mut Commons) {
        let len = sender.packet(number).len();
        if self.batch.is_full() || self.bytes + len > MAX_DATAGRAM || !self.heading.takes_batches {
            self.flush(true, sender, commons);
        }
        self.batch.push(number);
        self.bytes += len;
        self.sent_any = true;
    }

    /// Sends a packet in datagrams of at most `limit` bytes.
    #[cold]
    pub(super) fn add_in_pieces(
        &mut self,
        number: u64,
        limit: usize,
        sender: &mut Sender,
        commons: &mut Commons,
    ) {
        self.flush(true, sender, commons);
        self.sent_any = true;
        let (packet, numbers) = sender.prepare(number, true);
        packet.end_loan(&commons.segments);
        let frames = &packet.bytes()[DATA_HEADER_LEN..];
        let step = (limit - PIECE_HEADER_LEN) / PIECE_UNIT * PIECE_UNIT;
        for (offset, part) in (0..).step_by(step).zip(frames.chunks(step)) {
            let extent = Extent {
                offset: (offset as u16).into(),
                total: (frames.len() as u16).into(),
            };
            let mut bytes = Vec::new();
            let body = Body::Piece(self.heading.feedback, numbers, extent, part);
            datagram::emit(self.heading.incarnation, &body, &mut bytes);
            datagram::seal(&mut bytes);
            if !commons.device.is_offline() {
                commons.report.tally.datagrams_sent += 1;
                commons.report.tally.bytes_sent += bytes.len() as u64;
                self.link.send(
                    self.heading.port,
                    self.heading.to,
                    &[Datagram::whole(&bytes)],
                );
            }
        }
    }

    /// Sends the rest, saying whether `more` waits. Returns whether the burst had any packet.
    #[inline]
    pub(super) fn finish(
        &mut self,
        more: bool,
        sender: &mut Sender,
        commons: &mut Commons,
    ) -> bool {
        self.flush(more, sender, commons);
        self.sent_any
    }

    fn flush(&mut self, more: bool, sender: &mut Sender, commons: &mut Commons) {
        let heading = &self.heading;
        for (index, &number) in self.batch.iter().enumerate() {
            let (packet, numbers) = sender.prepare(number, more || index + 1 < self.batch.len());
            datagram::write_data_header(
                packet.bytes_mut(),
                heading.incarnation,
                &heading.feedback,
                &numbers,
            );
            if heading.needs_checksum {
                packet.end_loan(&commons.segments);
                datagram::seal(packet.bytes_mut());
            }
        }
        if !self.batch.is_empty() && !commons.device.is_offline() {
            let mut datagrams = ArrayVec::<_, MAX_BATCH>::new();
            for packet in self.batch.iter().map(|&number| sender.packet(number)) {
                let tail = packet.loan().and_then(|loan| commons.segments.slice(loan));
                datagrams.push(Datagram {
                    head: packet.bytes(),
                    tail,
                });
            }
            commons.report.tally.datagrams_sent += datagrams.len() as u64;
            commons.report.tally.bytes_sent += self.bytes as u64;
            self.link.send(heading.port, heading.to, &datagrams);
        }
        self.batch.clear();
        self.bytes = 0;
    }
}
