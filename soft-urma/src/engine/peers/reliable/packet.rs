//! The contents of a packet, from its first frame until the peer has it.

use crate::engine::memory::{Buffers, Piece, Segments};
use crate::wire::datagram::DATA_HEADER_LEN;
use crate::wire::frame::{Body, Frame, MAX_HEAD_LEN};

/// From this size on, the kernel reads a payload from its segment. Below, copying is cheaper.
const MIN_LOAN: u32 = 16 << 10;

pub(in crate::engine) struct Packet {
    /// Room for the header, and then frames.
    bytes: Vec<u8>,
    /// The end of the last frame's payload, if that is only borrowed from its segment.
    loan: Option<Piece>,
    has_requests: bool,
    has_answers: bool,
}

impl Packet {
    pub(in crate::engine::peers) fn len(&self) -> usize {
        self.bytes.len() + self.loan.map_or(0, |loan| loan.len as usize)
    }

    pub(in crate::engine::peers) fn is_empty(&self) -> bool {
        self.bytes.len() == DATA_HEADER_LEN
    }

    pub(in crate::engine::peers) fn has_requests(&self) -> bool {
        self.has_requests
    }

    pub(in crate::engine::peers) fn has_answers(&self) -> bool {
        self.has_answers
    }

    pub(in crate::engine::peers) fn loan(&self) -> Option<Piece> {
        self.loan
    }

    pub(in crate::engine::peers) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(in crate::engine::peers) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    pub(in crate::engine::peers) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Gives back the room that was reserved for a whole datagram.
    pub(in crate::engine::peers) fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }

    /// Copies in what it borrows.
    pub(in crate::engine::peers) fn end_loan(&mut self, segments: &Segments) {
        if let Some(slice) = self.loan.take().and_then(|loan| segments.slice(loan)) {
            slice.append_to(&mut self.bytes);
        }
    }

    /// Takes out the frames of the operations that `is_withdrawn` picks by stream and number.
    /// Returns whether there were any.
    pub(super) fn withdraw(&mut self, is_withdrawn: impl Fn(u64, u32) -> bool) -> bool {
        let (mut read, mut kept) = (DATA_HEADER_LEN, DATA_HEADER_LEN);
        loop {
            let mut rest = &self.bytes[read..];
            let Some((frame, payload_len)) = Frame::parse_head(&mut rest) else {
                break;
            };
            let end = self.bytes.len() - rest.len().saturating_sub(payload_len);
            if !matches!(frame.body, Body::Request(..) | Body::More)
                || !is_withdrawn(frame.stream, frame.op)
            {
                self.bytes.copy_within(read..end, kept);
                kept += end - read;
            } else if end == self.bytes.len() {
                self.loan = None;
            }
            read = end;
        }
        self.bytes.truncate(kept);
        kept < read
    }
}

/// A packet that is being filled with frames.
pub(in crate::engine) struct Draft {
    packet: Packet,
    number: u64,
    limit: usize,
    min_loan: u32,
}

impl Draft {
    /// `bytes` is empty, and the packet may be `limit` long.
    pub(in crate::engine) fn new(
        mut bytes: Vec<u8>,
        number: u64,
        limit: usize,
        may_borrow: bool,
    ) -> Self {
        bytes.resize(DATA_HEADER_LEN, 0);
        Self {
            packet: Packet {
                bytes,
                loan: None,
                has_requests: false,
                has_answers: false,
            },
            number,
            limit,
            min_loan: if may_borrow { MIN_LOAN } else { u32::MAX },
        }
    }

    /// The number that the packet will have.
    pub(in crate::engine) fn number(&self) -> u64 {
        self.number
    }

    /// Whether any frame fits, with an atomic's value. Nothing can follow a loan.
    pub(in crate::engine) fn has_room(&self) -> bool {
        self.packet.loan.is_none() && self.packet.bytes.len() + MAX_HEAD_LEN + 16 <= self.limit
    }

    /// Adds a frame's head, for as much of `wanted` payload bytes as fit, and returns how many. The
    /// payload must be added next.
    #[inline]
    pub(in crate::engine) fn begin(&mut self, frame: &Frame, wanted: u32) -> u32 {
        let packet = &mut self.packet;
        let len = wanted.min((self.limit - packet.bytes.len() - frame.head_len()) as u32);
        frame.emit(len as usize, &mut packet.bytes);
        packet.has_requests |= matches!(frame.body, Body::Request(..) | Body::More);
        packet.has_answers |= matches!(frame.body, Body::Answer(_));
        len
    }

    pub(in crate::engine) fn add_bytes(&mut self, payload: &[u8]) {
        self.packet.bytes.extend_from_slice(payload);
    }

    /// Adds `len` bytes from `offset` of buffers that are registered.
    #[inline]
    pub(in crate::engine) fn add_buffers(
        &mut self,
        buffers: &Buffers,
        offset: u32,
        len: u32,
        segments: &Segments,
    ) {
        self.packet.loan =
            buffers.gather(offset, len, self.min_loan, segments, &mut self.packet.bytes);
    }

    /// Has every payload copied, since only a copy survives memory that has gone.
    pub(in crate::engine) fn forbid_loans(&mut self) {
        self.min_loan = u32::MAX;
    }

    pub(in crate::engine) fn add_piece(&mut self, piece: Piece, segments: &Segments) {
        self.add_buffers(&Buffers::One(piece), 0, piece.len, segments);
    }

    pub(in crate::engine::peers) fn finish(self) -> Packet {
        self.packet
    }

    /// Its frames, each with the length of its payload.
    #[cfg(test)]
    pub(in crate::engine) fn frames(&self) -> Vec<(Frame, usize)> {
        let mut rest = &self.packet.bytes[DATA_HEADER_LEN..];
        std::iter::from_fn(|| {
            Frame::parse(&mut rest).map(|(frame, payload)| (frame, payload.len()))
        })
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::frame::Answer;

    #[test]
    fn withdrawing_takes_out_only_the_frames_of_that_operation() {
        let more = |stream, op| Frame {
            stream,
            op,
            body: Body::More,
        };
        let answer = Frame {
            stream: 1,
            op: 5,
            body: Body::Answer(Answer::Fetched),
        };
        let packet_of = |frames: &[Frame]| {
            let mut draft = Draft::new(Vec::new(), 0, 1000, false);
            for frame in frames {
                draft.begin(frame, 2);
                draft.add_bytes(&[frame.stream as u8, frame.op as u8]);
            }
            draft.finish()
        };
        let mut packet = packet_of(&[more(1, 4), more(1, 5), answer, more(2, 5), more(1, 5)]);
        packet.loan = Some(Piece::default());
        assert!(packet.withdraw(|stream, op| (stream, op) == (1, 5)));
        assert_eq!(
            packet.bytes,
            packet_of(&[more(1, 4), answer, more(2, 5)]).bytes
        );
        assert!(packet.loan.is_none());
        assert!(!packet.withdraw(|stream, _| stream == 3));
    }
}
