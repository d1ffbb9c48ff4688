//! Registered memory and the tokens that guard it.

use std::fmt;

use crate::{Eid, SegHandle, TargetSegHandle, TokenIdHandle};

/// The secret that a peer must show to reach a segment or a queue. `Debug` hides it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Token(pub u32);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

numbered_enum! {
    /// How the owner checks an access (TOK-1).
    #[derive(Default)]
    pub enum TokenPolicy {
        /// By id alone.
        #[default]
        None = 0 "NONE",
        /// By id and token value.
        PlainText = 1 "PLAIN_TEXT",
        /// By signature. No device supports it (TOK-2).
        Signed = 2 "SIGNED",
        /// By encryption. No device supports it (TOK-2).
        AllEncrypted = 3 "ALL_ENCRYPTED",
    }
}

flags! {
    /// What peers may do to a segment; its owner may always do everything (SEG-2).
    ///
    /// The valid sets are `LOCAL_ONLY`, `READ`, `READ | WRITE` and `READ | WRITE | ATOMIC` (SEG-1).
    pub struct Access: u32 {
        /// Nothing.
        const LOCAL_ONLY = 1 << 0;
        /// READ.
        const READ = 1 << 1;
        /// WRITE and its variants.
        const WRITE = 1 << 2;
        /// Atomics.
        const ATOMIC = 1 << 3;
    }
}

flags! {
    /// Options of a segment.
    pub struct SegFlags: u32 {
        /// Other hosts may cache it.
        const CACHEABLE = 1 << 0;
        /// It has the same address on every host.
        const DSVA = 1 << 1;
        /// Its pages are not pinned.
        const NON_PIN = 1 << 2;
        /// Peers address it from [`SegCfg::iova`].
        const USER_IOVA = 1 << 3;
    }
}

flags! {
    /// Options of a token id.
    pub struct TokenIdFlags: u32 {
        /// Several segments will share it (SEG-5).
        const MULTI_SEG = 1 << 0;
    }
}

record! {
    /// An allocated token id.
    #[derive(Copy)]
    pub struct TokenIdInfo {
        /// Names it in calls.
        pub handle: TokenIdHandle,
        /// The number that peers send.
        pub token_id: u32,
    }
}

/// How to register memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegCfg {
    /// Its first byte. Hardware may need it page-aligned (SEG-7).
    pub va: u64,
    /// Its length.
    pub len: u64,
    /// What peers may do.
    pub access: Access,
    /// Whether peers must show `token`.
    pub token_policy: TokenPolicy,
    /// What peers must show.
    pub token: Token,
    /// The token id to use, or `None` for one that lives as long as the segment (SEG-4).
    pub token_id: Option<TokenIdHandle>,
    /// Options.
    pub flags: SegFlags,
    /// The address that peers use, with [`SegFlags::USER_IOVA`].
    pub iova: u64,
    /// The caller's own.
    pub user_ctx: u64,
}

impl SegCfg {
    /// A segment with no token value.
    pub const fn new(va: u64, len: u64, access: Access) -> Self {
        Self {
            va,
            len,
            access,
            token_policy: TokenPolicy::None,
            token: Token(0),
            token_id: None,
            flags: SegFlags::empty(),
            iova: 0,
            user_ctx: 0,
        }
    }
}

/// Describes a segment to its peers: `urma_seg_t`. The token value travels separately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seg {
    /// The owner's EID.
    pub eid: Eid,
    /// The owner's uasid.
    pub uasid: u32,
    /// The address of its first byte in remote SGEs (SEG-9).
    pub va: u64,
    /// Its length.
    pub len: u64,
    /// What peers may do.
    pub access: Access,
    /// Whether peers must show a token.
    pub token_policy: TokenPolicy,
    /// Its options.
    pub flags: SegFlags,
    /// Its token id.
    pub token_id: u32,
}

record! {
    /// A registered segment.
    #[derive(Copy)]
    pub struct SegInfo {
        /// Names it in local SGEs.
        pub handle: SegHandle,
        /// What peers import.
        pub seg: Seg,
    }
}

/// How to import a segment. UB devices ignore all of it (SEG-10).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImportSegCfg {
    /// What the importer means to do.
    pub access: Access,
    /// The importer may cache it.
    pub cacheable: bool,
    /// Map it into this process.
    pub mapped: bool,
    /// Where to map it, or 0 for anywhere.
    pub addr: u64,
}

record! {
    /// An imported segment.
    #[derive(Copy)]
    pub struct TargetSegInfo {
        /// Names it in remote SGEs.
        pub handle: TargetSegHandle,
        /// Where it is mapped, or 0.
        pub mva: u64,
    }
}
