//! Segments and token ids.
#![allow(unsafe_code)]

use urma_abi::{convert::import_seg_to_c, *};
use urma_provider_api::*;

use super::target::required_token;
use crate::{
    context::{Context, Departure},
    objects::{Facts, State},
};

impl Context {
    fn add_token_id(
        &self,
        alloc: impl FnOnce(*mut urma_context_t) -> Result<*mut urma_token_id_t>,
    ) -> Result<TokenIdInfo> {
        let control = self.control()?;
        let raw = alloc(control.raw)?;
        let handle = self.objects.write().insert(raw, State::Active);
        // SAFETY: the library has just made it.
        Ok(TokenIdInfo::new(handle, unsafe { (*raw).token_id }))
    }
}

impl SegmentOps for Context {
    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo> {
        let (control, register) = (self.control()?, function!(self.library, urma_register_seg));
        let token_id = self.objects.read().pointer(cfg.token_id)?;
        let mut cfg = urma_seg_cfg_t {
            token_id,
            ..cfg.into()
        };
        // SAFETY: the context and the token id are live, and the caller vouches for the memory.
        let raw = register.pointer(|f| unsafe { f(control.raw, &mut cfg) })?;
        let mut objects = self.objects.write();
        let handle = objects.insert(raw, State::Active);
        objects.set_facts(handle, Facts::using(token_id));
        // SAFETY: the library has just made it.
        Ok(SegInfo::new(handle, unsafe { &(*raw).seg }.try_into()?))
    }

    fn unregister_seg(&self, seg: SegHandle) -> Result<()> {
        self.remove(
            seg,
            Departure::Delete,
            function!(self.library, urma_unregister_seg),
        )
    }

    fn import_seg(
        &self,
        seg: &Seg,
        token: Option<Token>,
        cfg: &ImportSegCfg,
    ) -> Result<TargetSegInfo> {
        let (control, import) = (self.control()?, function!(self.library, urma_import_seg));
        let (mut token, (addr, flag)) = (
            required_token(seg.token_policy, token)?,
            import_seg_to_c(cfg),
        );
        // SAFETY: the context is live, and the rest are locals.
        let raw = import
            .pointer(|f| unsafe { f(control.raw, &mut seg.into(), &mut token, addr, flag) })?;
        let handle = self.objects.write().insert(raw, State::Active);
        // SAFETY: the library has just made it.
        Ok(TargetSegInfo::new(handle, unsafe { (*raw).mva }))
    }

    fn unimport_seg(&self, seg: TargetSegHandle) -> Result<()> {
        self.remove(
            seg,
            Departure::Delete,
            function!(self.library, urma_unimport_seg),
        )
    }

    fn alloc_token_id(&self) -> Result<TokenIdInfo> {
        let alloc = function!(self.library, urma_alloc_token_id);
        // SAFETY: the context is live.
        self.add_token_id(|context| alloc.pointer(|f| unsafe { f(context) }))
    }

    fn alloc_token_id_ex(&self, flags: TokenIdFlags) -> Result<TokenIdInfo> {
        let alloc = function!(self.library, urma_alloc_token_id_ex);
        // SAFETY: the context is live.
        self.add_token_id(|context| alloc.pointer(|f| unsafe { f(context, flags.into()) }))
    }

    fn free_token_id(&self, token_id: TokenIdHandle) -> Result<()> {
        self.remove(
            token_id,
            Departure::Delete,
            function!(self.library, urma_free_token_id),
        )
    }
}
