//! Work requests.

use urma_provider_api::{Op, SendWr, Sge, TargetHandle, WrFlags};

use crate::{AtomicOp, PlaceOrder, RemoteAddr, RemoteSegment, Segment, Slice, Target};

/// Registered memory for a request to fill: a [`Slice`], a list of them, or a whole [`Segment`].
#[derive(Clone, Copy, Debug)]
pub struct Buffers<'a>(List<'a>);

#[derive(Clone, Copy, Debug)]
enum List<'a> {
    One(Slice<'a>),
    Many(&'a [Slice<'a>]),
}

impl<'a> Buffers<'a> {
    /// No memory at all: a receive for an empty message or a WRITE_IMM.
    pub const NONE: Self = Self(List::Many(&[]));

    #[inline]
    pub(crate) fn slices(&self) -> &[Slice<'a>] {
        match &self.0 {
            List::One(slice) => std::slice::from_ref(slice),
            List::Many(slices) => slices,
        }
    }
}

impl<'a> From<Slice<'a>> for Buffers<'a> {
    #[inline]
    fn from(slice: Slice<'a>) -> Self {
        Self(List::One(slice))
    }
}

impl<'a> From<&'a Segment> for Buffers<'a> {
    #[inline]
    fn from(segment: &'a Segment) -> Self {
        segment.slice(..).into()
    }
}

impl<'a> From<&'a [Slice<'a>]> for Buffers<'a> {
    #[inline]
    fn from(slices: &'a [Slice<'a>]) -> Self {
        Self(List::Many(slices))
    }
}

impl<'a, const N: usize> From<&'a [Slice<'a>; N]> for Buffers<'a> {
    #[inline]
    fn from(slices: &'a [Slice<'a>; N]) -> Self {
        Self(List::Many(slices))
    }
}

/// What a SEND or WRITE carries: anything that makes [`Buffers`], or [`inline`](Self::inline) bytes.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub(crate) buffers: Buffers<'a>,
    pub(crate) inline: &'a [u8],
}

impl<'a> Payload<'a> {
    /// Ordinary bytes, which are copied during the post; at most the queue's `max_inline_data`.
    #[inline]
    pub const fn inline(bytes: &'a [u8]) -> Self {
        Self {
            buffers: Buffers::NONE,
            inline: bytes,
        }
    }
}

impl<'a, T: Into<Buffers<'a>>> From<T> for Payload<'a> {
    #[inline]
    fn from(buffers: T) -> Self {
        Self {
            buffers: buffers.into(),
            inline: &[],
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind<'a> {
    Send,
    SendImm(u64),
    SendInvalidate(&'a RemoteSegment),
    Write(RemoteAddr<'a>),
    WriteImm(RemoteAddr<'a>, u64),
    WriteNotify(RemoteAddr<'a>, RemoteAddr<'a>, u64),
    Read(RemoteAddr<'a>),
    Cas(RemoteAddr<'a>, u128, u128),
    Atomic(AtomicOp, RemoteAddr<'a>, u64),
    Nop,
}

/// A request for a [`Jetty`](crate::Jetty) or a [`Jfs`](crate::Jfs) to post.
///
/// Unless changed, it is signalled and unordered, and its `user_ctx` is 0. It borrows its memory
/// only until it is posted; the queue then keeps the segments alive by itself.
#[derive(Clone, Copy, Debug)]
#[must_use = "a request does nothing until it is posted"]
pub struct Request<'a> {
    kind: Kind<'a>,
    pub(crate) local: Payload<'a>,
    pub(crate) target: Option<&'a Target>,
    pub(crate) flags: WrFlags,
    place_order: PlaceOrder,
    target_hint: u8,
    pub(crate) user_ctx: u64,
}

impl<'a> Request<'a> {
    #[inline]
    fn new(kind: Kind<'a>, local: impl Into<Payload<'a>>) -> Self {
        Self {
            kind,
            local: local.into(),
            target: None,
            flags: WrFlags::SIGNALLED,
            place_order: PlaceOrder::None,
            target_hint: 0,
            user_ctx: 0,
        }
    }

    /// A message for one of the target's receives.
    #[inline]
    pub fn send(message: impl Into<Payload<'a>>) -> Self {
        Self::new(Kind::Send, message)
    }

    /// A SEND whose receive record carries `imm`.
    #[inline]
    pub fn send_imm(message: impl Into<Payload<'a>>, imm: u64) -> Self {
        Self::new(Kind::SendImm(imm), message)
    }

    /// A SEND that also revokes the token id of the target's `segment` (OP-4).
    #[inline]
    pub fn send_invalidate(message: impl Into<Payload<'a>>, segment: &'a RemoteSegment) -> Self {
        Self::new(Kind::SendInvalidate(segment), message)
    }

    /// Stores `data` in the target's memory.
    #[inline]
    pub fn write(data: impl Into<Payload<'a>>, to: RemoteAddr<'a>) -> Self {
        Self::new(Kind::Write(to), data)
    }

    /// A WRITE that also consumes a receive, whose record carries `imm`.
    #[inline]
    pub fn write_imm(data: impl Into<Payload<'a>>, to: RemoteAddr<'a>, imm: u64) -> Self {
        Self::new(Kind::WriteImm(to, imm), data)
    }

    /// A WRITE that then stores the eight bytes of `value` at `notify`.
    #[inline]
    pub fn write_notify(
        data: impl Into<Payload<'a>>,
        to: RemoteAddr<'a>,
        notify: RemoteAddr<'a>,
        value: u64,
    ) -> Self {
        Self::new(Kind::WriteNotify(to, notify, value), data)
    }

    /// Fills `into` from the target's memory.
    #[inline]
    pub fn read(into: impl Into<Buffers<'a>>, from: RemoteAddr<'a>) -> Self {
        Self::new(Kind::Read(from), into.into())
    }

    /// Replaces the target's `word` with `swap` if it equals `compare`. `old` receives what it was,
    /// and its length of 4, 8 or 16 is the word's.
    #[inline]
    pub fn cas(old: Slice<'a>, word: RemoteAddr<'a>, compare: u128, swap: u128) -> Self {
        Self::new(Kind::Cas(word, compare, swap), old)
    }

    /// Applies `op` to the target's `word`. `old` receives what it was, and its length of 4 or 8 is
    /// the word's.
    #[inline]
    pub fn atomic(op: AtomicOp, old: Slice<'a>, word: RemoteAddr<'a>, operand: u64) -> Self {
        Self::new(Kind::Atomic(op, word, operand), old)
    }

    /// Does nothing but complete, which frees the slots of the unsignalled requests before it.
    #[inline]
    pub fn nop() -> Self {
        Self::new(Kind::Nop, Buffers::NONE)
    }

    /// Names the target. RM and UM need one; RC ignores it and uses the bound one.
    #[inline]
    pub fn to(mut self, target: &'a Target) -> Self {
        self.target = Some(target);
        self
    }

    /// Sets the value that comes back in the record.
    #[inline]
    pub fn user_ctx(mut self, user_ctx: u64) -> Self {
        self.user_ctx = user_ctx;
        self
    }

    /// Whether success makes a record too. If not, the request's slot and memory are held until a
    /// later record of its queue is polled (POST-5).
    #[inline]
    pub fn signalled(mut self, signalled: bool) -> Self {
        self.flags.set(WrFlags::SIGNALLED, signalled);
        self
    }

    /// Whether it waits for the queue's earlier READs and atomics (ORD-2).
    #[inline]
    pub fn fence(mut self, fence: bool) -> Self {
        self.flags.set(WrFlags::FENCE, fence);
        self
    }

    /// Whether it wakes a receiver that is armed for solicited events only (JFC-11).
    #[inline]
    pub fn solicited(mut self, solicited: bool) -> Self {
        self.flags.set(WrFlags::SOLICITED, solicited);
        self
    }

    /// Whether the receiver's records keep the order of sending (ORD-4).
    #[inline]
    pub fn comp_order(mut self, ordered: bool) -> Self {
        self.flags.set(WrFlags::COMP_ORDER, ordered);
        self
    }

    /// Orders its effect against the queue's other requests (ORD-1).
    #[inline]
    pub fn place_order(mut self, order: PlaceOrder) -> Self {
        self.place_order = order;
        self
    }

    /// Picks the member of a group that hashes (GRP-4).
    #[inline]
    pub fn target_hint(mut self, hint: u8) -> Self {
        self.target_hint = hint;
        self
    }

    /// The provider's form, given the SGEs of `self.local`.
    #[inline]
    pub(crate) fn lower<'s>(
        &self,
        sges: &'s [Sge],
        target: Option<TargetHandle>,
        user_ctx: u64,
    ) -> SendWr<'s> {
        let len = sges.iter().fold(0, |sum, sge| sge.len.saturating_add(sum));
        let op = match self.kind {
            Kind::Send => Op::Send { src: sges },
            Kind::SendImm(imm) => Op::SendImm { src: sges, imm },
            Kind::SendInvalidate(segment) => Op::SendInvalidate {
                src: sges,
                seg: segment.handle(),
            },
            Kind::Write(to) => Op::Write {
                src: sges,
                dst: to.sge(len),
            },
            Kind::WriteImm(to, imm) => Op::WriteImm {
                src: sges,
                dst: to.sge(len),
                imm,
            },
            Kind::WriteNotify(to, notify, value) => Op::WriteNotify {
                src: sges,
                dst: to.sge(len),
                notify: notify.sge(8),
                value,
            },
            Kind::Read(from) => Op::Read {
                src: from.sge(len),
                dst: sges,
            },
            Kind::Cas(word, compare, swap) => Op::Cas {
                remote: word.sge(len),
                local: sges[0],
                compare,
                swap,
            },
            Kind::Atomic(op, word, operand) => Op::Atomic {
                op,
                remote: word.sge(len),
                local: sges[0],
                operand,
            },
            Kind::Nop => Op::Nop,
        };
        let mut wr = SendWr::new(op, target, user_ctx);
        wr.flags = self.flags;
        wr.flags.set(WrFlags::INLINE, !self.local.inline.is_empty());
        wr.place_order = self.place_order;
        wr.target_hint = self.target_hint;
        wr
    }
}
