#![allow(unsafe_code)] // Declares an unsafe method; runs no unsafe code.

use crate::{
    ImportSegCfg, Result, Seg, SegCfg, SegHandle, SegInfo, TargetSegHandle, TargetSegInfo, Token,
    TokenIdFlags, TokenIdHandle, TokenIdInfo,
};

/// Segments and token ids.
pub trait SegmentOps {
    /// Lends memory to the device. Address 0, or an access set that SEG-1 lacks, is EINVAL.
    ///
    /// # Safety
    /// Until the segment is unregistered or its provider stopped, the range must stay mapped, and
    /// writable if anything may write to it. Peers may at any time do what `cfg.access` allows, so
    /// no Rust reference to those bytes may exist meanwhile, except to atomics.
    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo>;

    /// Takes the memory back. Once this returns, the provider never touches it again, and requests
    /// that name it fail in their records (SEG-13).
    fn unregister_seg(&self, seg: SegHandle) -> Result<()>;

    /// Notes a peer's segment, with no traffic and no check of it (SEG-10). It needs a token unless
    /// the policy is NONE (TOK-3).
    fn import_seg(
        &self,
        seg: &Seg,
        token: Option<Token>,
        cfg: &ImportSegCfg,
    ) -> Result<TargetSegInfo>;

    /// Releases an import. Requests already posted are not affected.
    fn unimport_seg(&self, seg: TargetSegHandle) -> Result<()>;

    optional! {
        /// Allocates a token id for [`SegCfg::token_id`].
        fn alloc_token_id(&self) -> Result<TokenIdInfo>;

        /// `alloc_token_id` with options. MULTI_SEG needs the device's feature bit (SEG-5).
        fn alloc_token_id_ex(&self, flags: TokenIdFlags) -> Result<TokenIdInfo>;

        /// Frees a token id. EINVAL while a segment uses it (SEG-5).
        fn free_token_id(&self, token_id: TokenIdHandle) -> Result<()>;
    }
}
