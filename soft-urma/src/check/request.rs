//! A posted request, as findings describe it, and what orders it against another.

use std::fmt;
use std::ops::Range;

use urma_provider_api::{
    ContextTag, Eid, JfsCfg, JfsFlags, Op, PlaceOrder, QueueHandle, TransMode,
};

use super::journal::Role;
use super::stack::Stack;

/// What a request does with its local memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Send,
    Write,
    Read,
    Atomic,
    Receive,
    Nop,
}

impl Verb {
    pub(super) fn of(op: &Op<'_>) -> Self {
        match op {
            Op::Send { .. } | Op::SendImm { .. } | Op::SendInvalidate { .. } => Self::Send,
            Op::Write { .. } | Op::WriteImm { .. } | Op::WriteNotify { .. } => Self::Write,
            Op::Read { .. } => Self::Read,
            Op::Cas { .. } | Op::Atomic { .. } => Self::Atomic,
            _ => Self::Nop,
        }
    }

    /// Whether a fence waits for it.
    pub(super) fn fetches(self) -> bool {
        matches!(self, Self::Read | Self::Atomic)
    }

    pub(super) fn fills_buffer(self) -> bool {
        self.fetches() || self == Self::Receive
    }
}

/// A queue, by its handle and its id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct QueueName(pub(super) QueueHandle, pub(super) u32);

/// What a log line says of any request.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub(super) queue: QueueName,
    pub(super) verb: Verb,
    pub(super) user_ctx: u64,
}

/// Bytes of a peer's segment.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Remote {
    pub(super) segment: (Eid, u32),
    pub(super) range: Range<usize>,
}

/// Where a send request stands in its queue. Requests are numbered from 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) number: u64,
    pub(super) place_order: PlaceOrder,
    /// The last requests up to this one that had these flags, where the queue honours them.
    pub(super) last_fence: u64,
    pub(super) last_strong: u64,
    pub(super) is_rc: bool,
}

/// A request that is being watched.
pub(super) struct Request {
    pub(super) context: ContextTag,
    pub(super) label: Label,
    pub(super) position: Position,
    pub(super) remote: Option<Remote>,
    pub(super) posted: Stack,
}

/// How a request is ordered behind an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    None,
    /// By a fence, behind something that only one guide says a fence waits for (ORD-3).
    Disputed,
    /// It runs later at the target, but its own buffer may be read at once.
    AtTarget,
    /// It starts when the other has ended.
    AfterEnd,
}

/// Fence, `place_order` and `comp_order` mean nothing on other queues (ORD-6).
pub(super) fn honours_order_flags(queue: &JfsCfg) -> bool {
    queue.trans_mode != TransMode::Um && !queue.flags.contains(JfsFlags::OUTORDER_COMP)
}

impl Request {
    pub(super) fn order_behind(&self, earlier: &Self) -> Order {
        let (this, other) = (&self.position, &earlier.position);
        let is_placed = |position: &Position| position.place_order != PlaceOrder::None;
        let is_fenced = this.last_fence > other.number;
        if self.label.queue != earlier.label.queue || self.label.verb == Verb::Receive {
            Order::None
        } else if is_fenced && earlier.label.verb.fetches()
            || this.last_strong > other.number && is_placed(this) && is_placed(other)
        {
            Order::AfterEnd
        } else if this.is_rc {
            Order::AtTarget
        } else if is_fenced {
            Order::Disputed
        } else {
            Order::None
        }
    }

    pub(super) fn posted(&self) -> Role<'_> {
        ("posted", Some(&self.posted))
    }

    pub(super) fn posted_earlier(&self) -> Role<'_> {
        ("the earlier one was posted", Some(&self.posted))
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.0 {
            QueueHandle::Jfs(_) => "JFS",
            QueueHandle::Jfr(_) => "JFR",
            _ => "jetty",
        };
        write!(f, "{kind} {}", self.1)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.verb {
            Verb::Send => "a SEND",
            Verb::Write => "a WRITE",
            Verb::Read => "a READ",
            Verb::Atomic => "an atomic",
            Verb::Receive => "a receive",
            Verb::Nop => "a NOP",
        };
        write!(
            f,
            "{verb} of {} (user_ctx {:#x})",
            self.queue, self.user_ctx
        )
    }
}

/// Shows a range of addresses.
pub(super) struct Bytes<'a>(pub(super) &'a Range<usize>);

impl fmt::Display for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x}", self.0.len(), self.0.start)
    }
}
