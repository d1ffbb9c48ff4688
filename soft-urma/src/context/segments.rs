//! Segments and token ids.
#![allow(unsafe_code)] // Passes the caller's promise about a segment on to the engine.

use urma_provider_api::{
    ImportSegCfg, Result, Seg, SegCfg, SegHandle, SegInfo, SegmentOps, TargetSegHandle,
    TargetSegInfo, Token, TokenIdFlags, TokenIdHandle, TokenIdInfo,
};

use super::Context;
use crate::check;
use crate::engine::control::segment;
use crate::memory::Region;

impl SegmentOps for Context {
    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo> {
        // SAFETY: the caller lends the range until it is unregistered, which drops the region.
        let region = unsafe { Region::new(cfg.va, cfg.len) };
        let region = region.map(|region| region.watched_by(check::watcher_of_registration(cfg)));
        let is_mapped = check::check_registrable(cfg);
        self.runner.control("register_seg", |control| {
            is_mapped.and_then(|()| segment::register(control, cfg, region))
        })
    }

    fn unregister_seg(&self, seg: SegHandle) -> Result<()> {
        self.runner.control("unregister_seg", |control| {
            segment::unregister(control, seg)
        })
    }

    fn import_seg(
        &self,
        seg: &Seg,
        token: Option<Token>,
        _: &ImportSegCfg,
    ) -> Result<TargetSegInfo> {
        self.runner
            .control("import_seg", |control| segment::import(control, seg, token))
    }

    fn unimport_seg(&self, seg: TargetSegHandle) -> Result<()> {
        self.runner
            .control("unimport_seg", |control| segment::unimport(control, seg))
    }

    fn alloc_token_id(&self) -> Result<TokenIdInfo> {
        self.alloc_token_id_ex(TokenIdFlags::empty())
    }

    fn alloc_token_id_ex(&self, flags: TokenIdFlags) -> Result<TokenIdInfo> {
        self.runner.control("alloc_token_id", |control| {
            segment::alloc_token_id(control, flags)
        })
    }

    fn free_token_id(&self, token_id: TokenIdHandle) -> Result<()> {
        self.runner.control("free_token_id", |control| {
            segment::free_token_id(control, token_id)
        })
    }
}
