//! How far one request has got on its stream.

use std::ops::Range;

use crate::engine::failure::Failure;
use crate::wire::frame::Request;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A SEND or a WRITE_IMM, which takes a receive.
    Message,
    Write,
    /// With its remote address.
    Read(u64),
    Atomic,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    /// Its first frame has gone without bytes, to ask for a receive.
    Knocking,
    Begun,
    /// It has failed on this side, while earlier ones go on.
    Ended,
}

/// Plain data of its stream, which alone changes it.
pub(super) struct Flight {
    /// In its send queue.
    pub(super) number: u64,
    pub(super) kind: Kind,
    pub(super) len: u32,
    pub(super) stage: Stage,
    /// Bytes sent or asked for, and bytes fetched.
    pub(super) sent: u32,
    pub(super) fetched: u32,
    /// Its frames, from all its attempts, are in packets before this one.
    pub(super) packets_end: u64,
}

impl Flight {
    pub(super) fn new(number: u64, request: &Request, len: u32) -> Self {
        let kind = match request {
            Request::Send(_) | Request::WriteImm(..) => Kind::Message,
            Request::Write(_) | Request::WriteNotify(..) => Kind::Write,
            Request::Read(access, _) => Kind::Read(access.addr.get()),
            Request::Atomic(..) => Kind::Atomic,
        };
        Self {
            number,
            kind,
            len,
            stage: Stage::Waiting,
            sent: 0,
            fetched: 0,
            packets_end: 0,
        }
    }

    /// Whether the target may know of it, and has not answered.
    pub(super) fn is_out(&self) -> bool {
        matches!(self.stage, Stage::Knocking | Stage::Begun)
    }

    pub(super) fn fetches(&self) -> bool {
        matches!(self.kind, Kind::Read(_) | Kind::Atomic)
    }

    /// The remote addresses of a READ that is under way.
    pub(super) fn reading(&self) -> Option<Range<u64>> {
        match self.kind {
            Kind::Read(addr) if self.is_out() => Some(addresses(addr, self.len)),
            _ => None,
        }
    }

    /// The target says that it succeeded. That needs all its bytes to have travelled.
    pub(super) fn check_done(&self) -> Result<(), Failure> {
        let moved = if self.fetches() {
            self.fetched
        } else {
            self.sent
        };
        match self.is_out() && moved == self.len {
            true => Ok(()),
            false => Err(Failure::BadAnswer),
        }
    }
}

fn addresses(start: u64, len: u32) -> Range<u64> {
    start..start.saturating_add(len.into())
}

/// The remote addresses that a request of `len` bytes may change.
pub(super) fn written_by(request: &Request, len: u32) -> impl Iterator<Item = Range<u64>> {
    let (data, word) = match request {
        Request::Read(..) => (None, None),
        Request::WriteNotify(data, word, _) => (Some(data), Some(word)),
        _ => (request.access(), None),
    };
    let data = data.map(|access| addresses(access.addr.get(), len));
    data.into_iter()
        .chain(word.map(|access| addresses(access.addr.get(), 8)))
}
