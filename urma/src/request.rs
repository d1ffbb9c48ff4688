//! Work requests.

use urma_provider_api::{Op, SendWr, Sge, TargetHandle, WrFlags};

use crate::ledger::{ClaimKey, Needs};
use crate::{
    AtomicOp, Buffer, Buffers, Carried, Payload, PlaceOrder, RemoteAddr, RemoteSegment, Slice,
    Target,
};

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
/// only until it is posted; the queue then keeps the segments alive by itself. One that is made from
/// a [`Buffer`] owns that instead, until its record gives it back.
#[derive(Clone, Copy, Debug)]
#[must_use = "a request does nothing until it is posted"]
pub struct Request<'a, B = ()> {
    kind: Kind<'a>,
    pub(crate) local: Payload<'a>,
    pub(crate) target: Option<&'a Target>,
    pub(crate) flags: WrFlags,
    place_order: PlaceOrder,
    target_hint: u8,
    pub(crate) user_ctx: u64,
    pub(crate) claim: Option<ClaimKey>,
    carried: B,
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
            claim: None,
            carried: (),
        }
    }

    /// A message for one of the target's receives.
    #[inline]
    pub fn send(message: impl Into<Payload<'a>>) -> Self {
        Self::new(Kind::Send, message)
    }

    /// A SEND whose receive record carries `imm`. A bonding device keeps only its low 20 bits, or
    /// 16 in release B081.
    #[inline]
    pub fn send_imm(message: impl Into<Payload<'a>>, imm: u64) -> Self {
        Self::new(Kind::SendImm(imm), message)
    }

    /// A SEND that also revokes the token id of the target's `segment` (OP-4).
    ///
    /// A bonding device would deliver the message and revoke nothing, so there the post is refused.
    /// What revokes a segment on every device is for its owner to drop it.
    #[inline]
    pub fn send_invalidate(message: impl Into<Payload<'a>>, segment: &'a RemoteSegment) -> Self {
        Self::new(Kind::SendInvalidate(segment), message)
    }

    /// Stores `data` in the target's memory.
    #[inline]
    pub fn write(data: impl Into<Payload<'a>>, to: RemoteAddr<'a>) -> Self {
        Self::new(Kind::Write(to), data)
    }

    /// A WRITE that also consumes a receive, whose record carries `imm`, as far as
    /// [`send_imm`](Self::send_imm) does.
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
    /// A bonding device refuses it.
    #[inline]
    pub fn nop() -> Self {
        Self::new(Kind::Nop, Buffers::NONE)
    }
}

/// Requests that own their buffer, and move as many bytes as it is long. They are always signalled.
impl Buffer {
    #[inline]
    fn request(self, kind: Kind<'_>) -> Request<'_, Self> {
        Request::new(kind, Buffers::NONE).carrying(self).0
    }

    /// [`Request::send`] of its bytes.
    #[inline]
    pub fn send<'a>(self) -> Request<'a, Self> {
        self.request(Kind::Send)
    }

    /// [`Request::send_imm`] of its bytes.
    #[inline]
    pub fn send_imm<'a>(self, imm: u64) -> Request<'a, Self> {
        self.request(Kind::SendImm(imm))
    }

    /// [`Request::write`] of its bytes.
    #[inline]
    pub fn write_to(self, to: RemoteAddr<'_>) -> Request<'_, Self> {
        self.request(Kind::Write(to))
    }

    /// [`Request::write_imm`] of its bytes.
    #[inline]
    pub fn write_imm_to(self, to: RemoteAddr<'_>, imm: u64) -> Request<'_, Self> {
        self.request(Kind::WriteImm(to, imm))
    }

    /// [`Request::read`] into it.
    #[inline]
    pub fn read_from(self, from: RemoteAddr<'_>) -> Request<'_, Self> {
        self.request(Kind::Read(from))
    }

    /// [`Request::cas`], with this as `old`.
    #[inline]
    pub fn cas(self, word: RemoteAddr<'_>, compare: u128, swap: u128) -> Request<'_, Self> {
        self.request(Kind::Cas(word, compare, swap))
    }

    /// [`Request::atomic`], with this as `old`.
    #[inline]
    pub fn atomic(self, op: AtomicOp, word: RemoteAddr<'_>, operand: u64) -> Request<'_, Self> {
        self.request(Kind::Atomic(op, word, operand))
    }
}

impl<'a, B> Request<'a, B> {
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

    pub(crate) fn into_carried(self) -> B {
        self.carried
    }

    /// Exchanges what it carries.
    #[inline]
    fn carrying<C>(self, carried: C) -> (Request<'a, C>, B) {
        let request = Request {
            kind: self.kind,
            local: self.local,
            target: self.target,
            flags: self.flags,
            place_order: self.place_order,
            target_hint: self.target_hint,
            user_ctx: self.user_ctx,
            claim: self.claim,
            carried,
        };
        (request, self.carried)
    }
}

/// A request that needs a record of its own, apart from its buffer.
pub(crate) struct Parcel<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) buffer: Option<Buffer>,
}

impl<'a> Parcel<'a> {
    #[inline]
    pub(crate) fn new(request: Request<'a, impl Carried>) -> Self {
        let (request, carried) = request.signalled(true).carrying(());
        let buffer = carried.into_buffer();
        Self { request, buffer }
    }

    /// The request, with the buffer as its memory.
    #[inline]
    pub(crate) fn borrowed(&self) -> Request<'_> {
        let mut request = self.request;
        if let Some(buffer) = &self.buffer {
            request.local = buffer.slice().into();
        }
        request
    }
}

impl Request<'_> {
    #[inline]
    pub(crate) fn invalidates(&self) -> bool {
        matches!(self.kind, Kind::SendInvalidate(_))
    }

    #[inline]
    pub(crate) fn needs(&self) -> Needs<'_> {
        let remote = match self.kind {
            Kind::Send | Kind::SendImm(_) | Kind::Nop => [None, None],
            Kind::SendInvalidate(segment) => [Some(segment), None],
            Kind::Write(at)
            | Kind::WriteImm(at, _)
            | Kind::Read(at)
            | Kind::Cas(at, ..)
            | Kind::Atomic(_, at, _) => [at.import, None],
            Kind::WriteNotify(to, notify, _) => [to.import, notify.import],
        };
        Needs {
            slices: self.local.buffers.slices(),
            target: self.target,
            remote,
        }
    }

    /// The provider's form, given the SGEs of `self.local`.
    #[inline(always)]
    pub(crate) fn lower<'s>(
        &self,
        sges: &'s [Sge],
        target: Option<TargetHandle>,
        ticket: u64,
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
        let mut wr = SendWr::new(op, target, ticket);
        wr.shown_ctx = Some(self.user_ctx);
        wr.flags = self.flags;
        wr.flags.set(WrFlags::INLINE, !self.local.inline.is_empty());
        wr.place_order = self.place_order;
        wr.target_hint = self.target_hint;
        wr
    }
}
