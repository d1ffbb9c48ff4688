//! Work requests.

use crate::{SegHandle, TargetHandle, TargetSegHandle, Token, TokenPolicy};

record! {
    /// A piece of local memory.
    #[derive(Copy, Default)]
    pub struct Sge {
        /// Its first byte.
        pub addr: u64,
        /// Its length. An empty SGE is skipped, but counts towards the limit (OP-20).
        pub len: u32,
        /// The segment that holds it. Inline data needs none (OP-18).
        pub seg: Option<SegHandle>,
    }
}

/// Names a peer's segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemoteSeg {
    /// By import.
    Imported(TargetSegHandle),
    /// Without import: C's `user_tseg`. Only for the data of a WRITE or READ (SEG-11).
    User {
        /// The segment's token id.
        token_id: u32,
        /// The segment's token policy.
        token_policy: TokenPolicy,
        /// The segment's token.
        token: Token,
    },
}

impl From<TargetSegHandle> for RemoteSeg {
    fn from(handle: TargetSegHandle) -> Self {
        Self::Imported(handle)
    }
}

record! {
    /// A piece of a peer's memory.
    #[derive(Copy)]
    pub struct RemoteSge {
        /// Its first byte, in the owner's addresses (SEG-9).
        pub addr: u64,
        /// The width of an atomic. A WRITE or READ goes by its local SGEs instead (OP-7).
        pub len: u32,
        /// The segment that holds it.
        pub seg: RemoteSeg,
    }
}

numbered_enum! {
    /// The atomics that take one operand. All wrap, and return the old value (OP-13).
    pub enum AtomicOp {
        /// Replace.
        Swap = 0x21 "SWAP",
        /// Add.
        Fadd = 0x22 "FADD",
        /// Subtract.
        Fsub = 0x23 "FSUB",
        /// Bitwise AND.
        Fand = 0x24 "FAND",
        /// Bitwise OR.
        For = 0x25 "FOR",
        /// Bitwise XOR.
        Fxor = 0x26 "FXOR",
    }
}

/// What a send request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op<'a> {
    /// Gathers a message into one of the target's receives (OP-1).
    Send {
        /// The message.
        src: &'a [Sge],
    },
    /// A SEND whose receive record carries a value.
    SendImm {
        /// The message.
        src: &'a [Sge],
        /// The value.
        imm: u64,
    },
    /// A SEND that revokes one of the target's token ids (OP-4).
    SendInvalidate {
        /// The message.
        src: &'a [Sge],
        /// The imported segment whose token id goes.
        seg: TargetSegHandle,
    },
    /// Stores into the target's memory.
    Write {
        /// The data.
        src: &'a [Sge],
        /// Where it goes.
        dst: RemoteSge,
    },
    /// A WRITE that also consumes a receive, whose record carries a value (OP-3).
    WriteImm {
        /// The data.
        src: &'a [Sge],
        /// Where it goes.
        dst: RemoteSge,
        /// The value.
        imm: u64,
    },
    /// A WRITE followed by an 8-byte store elsewhere (OP-8).
    WriteNotify {
        /// The data.
        src: &'a [Sge],
        /// Where it goes.
        dst: RemoteSge,
        /// Where `value` goes.
        notify: RemoteSge,
        /// What is stored after the data.
        value: u64,
    },
    /// Fetches from the target's memory.
    Read {
        /// Where the data is.
        src: RemoteSge,
        /// Where it goes.
        dst: &'a [Sge],
    },
    /// Compare and swap, 4, 8 or 16 bytes wide. A failed compare is a success (OP-13).
    Cas {
        /// The word.
        remote: RemoteSge,
        /// Where its old value goes; as long as the word (OP-12).
        local: Sge,
        /// The value expected.
        compare: u128,
        /// What replaces it.
        swap: u128,
    },
    /// Any other atomic, 4 or 8 bytes wide.
    Atomic {
        /// Which.
        op: AtomicOp,
        /// The word.
        remote: RemoteSge,
        /// Where its old value goes; as long as the word (OP-12).
        local: Sge,
        /// The operand.
        operand: u64,
    },
    /// Takes a slot and completes. Needs no target (OP-15).
    Nop,
}

impl Op<'_> {
    /// The local memory that the request reads or writes.
    pub fn local(&self) -> &[Sge] {
        match self {
            Self::Send { src }
            | Self::SendImm { src, .. }
            | Self::SendInvalidate { src, .. }
            | Self::Write { src, .. }
            | Self::WriteImm { src, .. }
            | Self::WriteNotify { src, .. } => src,
            Self::Read { dst, .. } => dst,
            Self::Cas { local, .. } | Self::Atomic { local, .. } => std::slice::from_ref(local),
            Self::Nop => &[],
        }
    }
}

flags! {
    /// Options of a send request, with the bits of `urma_jfs_wr_flag_t`.
    pub struct WrFlags: u32 {
        /// The receiver's records keep the sender's order (ORD-4).
        const COMP_ORDER = 1 << 2;
        /// Wait for earlier READs and atomics (ORD-2).
        const FENCE = 1 << 3;
        /// Wake a receiver that is armed for solicited events only (JFC-11).
        const SOLICITED = 1 << 4;
        /// Make a record on success too (POST-6): C's `complete_enable`.
        const SIGNALLED = 1 << 5;
        /// Copy the data during the post; it needs no segment (OP-18).
        const INLINE = 1 << 6;
    }
}

numbered_enum! {
    /// How a request is ordered against others of its queue (ORD-1).
    #[derive(Default)]
    pub enum PlaceOrder {
        /// Not at all.
        #[default]
        None = 0 "NO_ORDER",
        /// Before later strong requests.
        Relax = 1 "RELAX_ORDER",
        /// After earlier relaxed and strong requests.
        Strong = 2 "STRONG_ORDER",
    }
}

/// A request to a send queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SendWr<'a> {
    /// What to do.
    pub op: Op<'a>,
    /// To whom. RC ignores it and uses the bound target (IMP-16).
    pub target: Option<TargetHandle>,
    /// Options.
    pub flags: WrFlags,
    /// Ordering.
    pub place_order: PlaceOrder,
    /// Picks the member of a hashing group (GRP-4).
    pub target_hint: u8,
    /// For the C libraries: the source and destination chips. Only a bonding device of soft-urma
    /// reads it.
    #[doc(hidden)]
    pub chips: Option<[u8; 2]>,
    /// Comes back in the record.
    pub user_ctx: u64,
    /// What logs show in place of `user_ctx`, when a library has replaced its caller's with a
    /// number of its own. Not part of URMA.
    pub shown_ctx: Option<u64>,
}

impl<'a> SendWr<'a> {
    /// A signalled, unordered request.
    pub const fn new(op: Op<'a>, target: Option<TargetHandle>, user_ctx: u64) -> Self {
        Self {
            op,
            target,
            flags: WrFlags::SIGNALLED,
            place_order: PlaceOrder::None,
            target_hint: 0,
            chips: None,
            user_ctx,
            shown_ctx: None,
        }
    }
}

/// A buffer for one incoming message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecvWr<'a> {
    /// Where the message is scattered.
    pub dst: &'a [Sge],
    /// Comes back in the record.
    pub user_ctx: u64,
    /// What logs show in place of `user_ctx`, when a library has replaced its caller's with a
    /// number of its own. Not part of URMA.
    pub shown_ctx: Option<u64>,
}

impl<'a> RecvWr<'a> {
    /// A receive into `dst`.
    pub const fn new(dst: &'a [Sge], user_ctx: u64) -> Self {
        Self {
            dst,
            user_ctx,
            shown_ctx: None,
        }
    }
}
