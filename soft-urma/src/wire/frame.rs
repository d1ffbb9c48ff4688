//! Frames: what a channel's packets carry.

use urma_provider_api::{AtomicOp, CrOpcode};
use zerocopy::little_endian::{U16, U32, U64, U128};

use super::{Refusal, parts, put, take};

/// The most that a frame takes before its payload: an ATOMIC's.
pub(crate) const MAX_HEAD_LEN: usize =
    size_of::<Head>() + size_of::<U32>() + size_of::<Access>() + size_of::<Operands>();

mod kind {
    pub(super) const SEND: u8 = 1;
    pub(super) const WRITE: u8 = 2;
    pub(super) const WRITE_IMM: u8 = 3;
    pub(super) const WRITE_NOTIFY: u8 = 4;
    pub(super) const READ: u8 = 5;
    pub(super) const ATOMIC: u8 = 6;
    pub(super) const MORE: u8 = 7;
    pub(super) const CANCEL: u8 = 8;
    pub(super) const RESUME: u8 = 9;
    pub(super) const DONE: u8 = 16;
    pub(super) const REFUSED: u8 = 17;
    pub(super) const NOT_READY: u8 = 18;
    pub(super) const INVITE: u8 = 19;
    pub(super) const FETCHED: u8 = 20;
    pub(super) const CLAIMED: u8 = 21;
    pub(super) const AGAIN: u8 = 22;
}

/// The `detail` of an ATOMIC that is a compare and swap: liburma's opcode, as for the others.
const CAS: u8 = 0x20;

parts! {
    struct Head {
        kind: u8,
        /// An atomic's opcode, a refusal's cause, an RNR timer, or a count of receives.
        detail: u8,
        payload_len: U16,
        op: U32,
        stream: U64,
    }

    /// Addresses a receive queue.
    pub(crate) struct Message {
        pub(crate) target_id: U32,
        pub(crate) token: U32,
        pub(crate) sender_id: U32,
        /// The immediate, or the token id to invalidate with its token in the high half.
        pub(crate) value: U64,
        pub(crate) target_type: u8,
        pub(crate) trans_mode: u8,
        pub(crate) opcode: u8,
        pub(crate) hint: u8,
        pub(crate) solicited: u8,
        /// Non-zero for `comp_order`.
        pub(crate) ordered: u8,
        /// Non-zero if the bytes follow only once the target has said that it has a receive.
        pub(crate) knocks: u8,
        pub(crate) reserved: u8,
    }

    /// Addresses memory.
    pub(crate) struct Access {
        pub(crate) addr: U64,
        pub(crate) token_id: U32,
        pub(crate) token: U32,
    }

    /// The part of a READ that one frame asks for.
    pub(crate) struct Chunk {
        pub(crate) offset: U32,
        pub(crate) len: U32,
    }

    pub(crate) struct Operands {
        pub(crate) operand: U128,
        pub(crate) compare: U128,
    }
}

/// What an operation asks of its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Request {
    Send(Message),
    Write(Access),
    WriteImm(Access, Message),
    /// The data's place, then the notify word's place and value.
    WriteNotify(Access, Access, U64),
    Read(Access, Chunk),
    /// `None` is compare and swap.
    Atomic(Access, Option<AtomicOp>, Operands),
}

impl Request {
    /// Whether data comes back, rather than going out.
    pub(crate) fn fetches(&self) -> bool {
        matches!(self, Self::Read(..) | Self::Atomic(..))
    }

    /// The queue and the memory that it names, for the log.
    pub(crate) fn destination(&self) -> String {
        match self {
            Self::Send(message) => format!("queue {}", message.target_id),
            Self::WriteImm(access, message) => format!("queue {}, {access}", message.target_id),
            Self::WriteNotify(access, word, _) => format!("{access}, notifying {word}"),
            Self::Write(access) | Self::Read(access, _) | Self::Atomic(access, ..) => {
                access.to_string()
            }
        }
    }

    /// The same message, whose bytes wait until it has its receive.
    pub(crate) fn knocking(mut self) -> Self {
        if let Self::Send(message) | Self::WriteImm(_, message) = &mut self {
            message.knocks = 1;
        }
        self
    }

    /// The part that addresses a receive queue, if it takes a receive.
    pub(crate) fn message(&self) -> Option<&Message> {
        match self {
            Self::Send(message) | Self::WriteImm(_, message) => Some(message),
            _ => None,
        }
    }

    pub(crate) fn access(&self) -> Option<&Access> {
        match self {
            Self::Send(_) => None,
            Self::Write(access)
            | Self::WriteImm(access, _)
            | Self::WriteNotify(access, ..)
            | Self::Read(access, _)
            | Self::Atomic(access, ..) => Some(access),
        }
    }
}

impl Message {
    pub(crate) fn is_write_imm(&self) -> bool {
        CrOpcode::from_raw(self.opcode.into()) == Some(CrOpcode::WriteWithImm)
    }
}

/// For the log, and so without the token.
impl std::fmt::Display for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (addr, token_id) = (self.addr.get(), self.token_id);
        write!(f, "address {addr:#x} of token id {token_id}")
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Send(message) => f.write_str(match CrOpcode::from_raw(message.opcode.into()) {
                Some(CrOpcode::SendWithImm) => "SEND_IMM",
                Some(CrOpcode::SendWithInv) => "SEND_INVALIDATE",
                _ => "SEND",
            }),
            Self::Write(_) => f.write_str("WRITE"),
            Self::WriteImm(..) => f.write_str("WRITE_IMM"),
            Self::WriteNotify(..) => f.write_str("WRITE_NOTIFY"),
            Self::Read(..) => f.write_str("READ"),
            Self::Atomic(_, None, _) => f.write_str("CAS"),
            Self::Atomic(_, Some(op), _) => op.fmt(f),
        }
    }
}

/// What a target tells an initiator. Each but `Invite` also says that earlier operations succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    /// After a message, with how many receives are left, up to 255.
    Done(u8),
    Refused(Refusal),
    /// No receive is posted; retry after this `min_rnr_timer`.
    NotReady(u8),
    /// This many receives have been posted since.
    Invite(u8),
    /// A message that knocked has its receive.
    Claimed,
    /// A message stopped halfway for so long that it lost its receive; send it again.
    Again,
    /// The payload is the next bytes of a READ, or an atomic's old value.
    Fetched,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Body {
    /// The first frame of an operation of this many bytes.
    Request(u32, Request),
    /// Its next bytes.
    More,
    /// Forget the half-received operation.
    Cancel,
    /// Forget all about the stream, and take its frames again after a `NotReady`.
    Resume,
    Answer(Answer),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) stream: u64,
    pub(crate) op: u32,
    pub(crate) body: Body,
}

impl Frame {
    /// Takes a frame and its payload off the front of `bytes`.
    #[inline(always)]
    pub(crate) fn parse<'a>(bytes: &mut &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (frame, payload_len) = Self::parse_head(bytes)?;
        Some((frame, bytes.split_off(..payload_len)?))
    }

    /// Takes a frame off the front of `bytes`, and gives the length of the payload that follows.
    #[inline(always)]
    pub(crate) fn parse_head(bytes: &mut &[u8]) -> Option<(Self, usize)> {
        let head: Head = take(bytes)?;
        let body = match head.kind {
            kind::MORE => Body::More,
            kind::CANCEL => Body::Cancel,
            kind::RESUME => Body::Resume,
            kind::DONE => Body::Answer(Answer::Done(head.detail)),
            kind::REFUSED => Body::Answer(Answer::Refused(Refusal::from_wire(head.detail))),
            kind::NOT_READY => Body::Answer(Answer::NotReady(head.detail)),
            kind::INVITE => Body::Answer(Answer::Invite(head.detail)),
            kind::CLAIMED => Body::Answer(Answer::Claimed),
            kind::AGAIN => Body::Answer(Answer::Again),
            kind::FETCHED => Body::Answer(Answer::Fetched),
            _ => Body::Request(take::<U32>(bytes)?.get(), parse_request(&head, bytes)?),
        };
        Some((
            Self {
                stream: head.stream.get(),
                op: head.op.get(),
                body,
            },
            head.payload_len.get().into(),
        ))
    }

    /// The bytes that `emit` appends.
    #[inline]
    pub(crate) fn head_len(&self) -> usize {
        let Body::Request(_, request) = &self.body else {
            return size_of::<Head>();
        };
        let (access, message) = (size_of::<Access>(), size_of::<Message>());
        let parts = match request {
            Request::Send(_) => message,
            Request::Write(_) => access,
            Request::WriteImm(..) => access + message,
            Request::WriteNotify(..) => 2 * access + size_of::<U64>(),
            Request::Read(..) => access + size_of::<Chunk>(),
            Request::Atomic(..) => access + size_of::<Operands>(),
        };
        size_of::<Head>() + size_of::<U32>() + parts
    }

    /// Appends all but the payload, which fits a datagram and so 16 bits.
    #[inline]
    pub(crate) fn emit(&self, payload_len: usize, out: &mut Vec<u8>) {
        let (kind, detail) = match &self.body {
            Body::Request(_, Request::Send(_)) => (kind::SEND, 0),
            Body::Request(_, Request::Write(_)) => (kind::WRITE, 0),
            Body::Request(_, Request::WriteImm(..)) => (kind::WRITE_IMM, 0),
            Body::Request(_, Request::WriteNotify(..)) => (kind::WRITE_NOTIFY, 0),
            Body::Request(_, Request::Read(..)) => (kind::READ, 0),
            Body::Request(_, Request::Atomic(_, op, _)) => {
                (kind::ATOMIC, op.map_or(CAS, |op| op.raw() as u8))
            }
            Body::More => (kind::MORE, 0),
            Body::Cancel => (kind::CANCEL, 0),
            Body::Resume => (kind::RESUME, 0),
            Body::Answer(Answer::Done(spare)) => (kind::DONE, *spare),
            Body::Answer(Answer::Refused(cause)) => (kind::REFUSED, *cause as u8),
            Body::Answer(Answer::NotReady(timer)) => (kind::NOT_READY, *timer),
            Body::Answer(Answer::Invite(spare)) => (kind::INVITE, *spare),
            Body::Answer(Answer::Claimed) => (kind::CLAIMED, 0),
            Body::Answer(Answer::Again) => (kind::AGAIN, 0),
            Body::Answer(Answer::Fetched) => (kind::FETCHED, 0),
        };
        let payload_len = U16::new(payload_len as u16);
        put(
            out,
            &Head {
                kind,
                detail,
                payload_len,
                op: self.op.into(),
                stream: self.stream.into(),
            },
        );
        let Body::Request(total, request) = &self.body else {
            return;
        };
        put(out, &U32::new(*total));
        if let Some(access) = request.access() {
            put(out, access);
        }
        match request {
            Request::Write(_) => {}
            Request::Send(message) | Request::WriteImm(_, message) => put(out, message),
            Request::WriteNotify(_, notify, value) => {
                put(out, notify);
                put(out, value);
            }
            Request::Read(_, chunk) => put(out, chunk),
            Request::Atomic(_, _, operands) => put(out, operands),
        }
    }
}

fn parse_request(head: &Head, bytes: &mut &[u8]) -> Option<Request> {
    Some(match head.kind {
        kind::SEND => Request::Send(take(bytes)?),
        kind::WRITE => Request::Write(take(bytes)?),
        kind::WRITE_IMM => Request::WriteImm(take(bytes)?, take(bytes)?),
        kind::WRITE_NOTIFY => Request::WriteNotify(take(bytes)?, take(bytes)?, take(bytes)?),
        kind::READ => Request::Read(take(bytes)?, take(bytes)?),
        kind::ATOMIC => {
            let op = match head.detail {
                CAS => None,
                other => Some(AtomicOp::from_raw(other.into())?),
            };
            Request::Atomic(take(bytes)?, op, take(bytes)?)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_reads_back_and_no_truncated_one_does() {
        let access = Access {
            addr: 1.into(),
            token_id: 2.into(),
            token: 3.into(),
        };
        let message = Message {
            target_id: 4.into(),
            value: 5.into(),
            ..Message::default()
        };
        let operands = Operands {
            operand: 6.into(),
            compare: 7.into(),
        };
        let requests = [
            Request::Send(message),
            Request::Write(access),
            Request::WriteImm(access, message),
            Request::WriteNotify(access, Access::default(), 8.into()),
            Request::Read(
                access,
                Chunk {
                    offset: 9.into(),
                    len: 10.into(),
                },
            ),
            Request::Atomic(access, None, operands),
            Request::Atomic(access, Some(AtomicOp::Fxor), operands),
        ];
        let answers = [
            Answer::Done(3),
            Answer::Refused(Refusal::WrongToken),
            Answer::NotReady(12),
            Answer::Invite(4),
            Answer::Claimed,
            Answer::Again,
            Answer::Fetched,
        ];
        let bodies = (requests
            .into_iter()
            .map(|request| Body::Request(11, request)))
        .chain(answers.map(Body::Answer))
        .chain([Body::More, Body::Cancel, Body::Resume]);
        for body in bodies {
            let frame = Frame {
                stream: 12,
                op: 13,
                body,
            };
            let mut bytes = Vec::new();
            frame.emit(2, &mut bytes);
            assert_eq!(bytes.len(), frame.head_len());
            assert!(bytes.len() <= MAX_HEAD_LEN);
            bytes.extend(b"hi");
            assert!(Frame::parse(&mut &bytes[..]) == Some((frame, b"hi")));
            assert!((0..bytes.len()).all(|len| Frame::parse(&mut &bytes[..len]).is_none()));
        }
    }
}
