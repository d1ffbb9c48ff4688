//! Segments and token ids.
#![allow(unsafe_code)] // Passes the caller's promise about a segment on to the engine.

use urma_provider_api::{
    ImportSegCfg, Result, Seg, SegCfg, SegHandle, SegInfo, SegmentOps, TargetSegHandle,
    TargetSegInfo, Token, TokenIdFlags, TokenIdHandle, TokenIdInfo,
};

use super::Context;
use crate::memory::Region;

impl SegmentOps for Context {
    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo> {
        // SAFETY: the caller lends the range until it is unregistered, which drops the region.
        let region = unsafe { Region::new(cfg.va, cfg.len) };
        self.driver.call("register_seg", |machine| {
            machine.engine.register(cfg, region)
        })
    }

    fn unregister_seg(&self, seg: SegHandle) -> Result<()> {
        self.driver
            .call("unregister_seg", |machine| machine.engine.unregister(seg))
    }

    fn import_seg(
        &self,
        seg: &Seg,
        token: Option<Token>,
        _: &ImportSegCfg,
    ) -> Result<TargetSegInfo> {
        self.driver.call("import_seg", |machine| {
            machine.engine.import_seg(seg, token)
        })
    }

    fn unimport_seg(&self, seg: TargetSegHandle) -> Result<()> {
        self.driver
            .call("unimport_seg", |machine| machine.engine.unimport_seg(seg))
    }

    fn alloc_token_id(&self) -> Result<TokenIdInfo> {
        self.driver
            .call("alloc_token_id", |machine| machine.engine.alloc_token_id())
    }

    /// Any token id may be shared.
    fn alloc_token_id_ex(&self, _: TokenIdFlags) -> Result<TokenIdInfo> {
        self.alloc_token_id()
    }

    fn free_token_id(&self, token_id: TokenIdHandle) -> Result<()> {
        self.driver.call("free_token_id", |machine| {
            machine.engine.free_token_id(token_id)
        })
    }
}
