//! Segments and token ids.
#![allow(unsafe_code)] // Passes the caller's promise on.

use urma_provider_api::{
    ImportSegCfg, Result, Seg, SegCfg, SegHandle, SegInfo, SegmentOps, TargetSegHandle,
    TargetSegInfo, Token, TokenIdHandle, TokenIdInfo,
};

use crate::bonding::bond::Bond;

impl SegmentOps for Bond {
    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo> {
        self.call("register_seg", |state| {
            // SAFETY: the caller makes the same promise.
            unsafe {
                state
                    .shared
                    .segments
                    .register(cfg, state.lanes.all(), &self.directory)
            }
        })
    }

    fn unregister_seg(&self, seg: SegHandle) -> Result<()> {
        self.call("unregister_seg", |state| {
            state.queues.check_seg_unused(seg)?;
            state.shared.segments.unregister(seg, &self.directory)
        })
    }

    fn import_seg(
        &self,
        seg: &Seg,
        token: Option<Token>,
        cfg: &ImportSegCfg,
    ) -> Result<TargetSegInfo> {
        let listing = self.look_up_seg(seg);
        self.call("import_seg", |state| {
            let handle = state
                .shared
                .segments
                .import(&listing?, token, cfg, state.lanes.all())?;
            Ok(TargetSegInfo::new(handle, 0))
        })
    }

    fn unimport_seg(&self, seg: TargetSegHandle) -> Result<()> {
        self.call("unimport_seg", |state| state.shared.segments.unimport(seg))
    }

    fn alloc_token_id(&self) -> Result<TokenIdInfo> {
        let handle = self.with(|state| state.shared.segments.alloc_token_id());
        Ok(TokenIdInfo::new(handle, 0))
    }

    fn free_token_id(&self, token_id: TokenIdHandle) -> Result<()> {
        self.call("free_token_id", |state| {
            state.shared.segments.free_token_id(token_id)
        })
    }
}
