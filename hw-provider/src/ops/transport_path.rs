//! Transport paths.
#![allow(unsafe_code)]

use urma_abi::{convert::tp_attr_to_c, *};
use urma_provider_api::*;

use super::target::as_jfr;
use crate::context::Context;

/// Far more than the kernel returns at once. It bounds the list that is allocated for the answer.
const MAX_PATHS: u32 = 1 << 16;

impl TpOps for Context {
    fn get_tpn(&self, jetty: JettyHandle) -> Result<u32> {
        let control = self.control()?;
        let jetty = self.find(&control, jetty)?;
        // SAFETY: the jetty is live.
        Ok(function!(self.library, urma_get_tpn).count(|f| unsafe { f(jetty) })? as u32)
    }

    fn modify_tp(&self, tpn: u32, cfg: &TpCfg, attr: &TpAttr) -> Result<()> {
        let (control, modify) = (self.control()?, function!(self.library, urma_modify_tp));
        let (mut cfg, (mut attr, mask)) = (urma_tp_cfg_t::from(cfg), tp_attr_to_c(attr));
        // SAFETY: the context is live, and the rest are locals.
        modify.status(|f| unsafe { f(control.raw, tpn, &mut cfg, &mut attr, mask) })
    }

    fn get_tp_list(&self, query: &TpQuery, capacity: u32) -> Result<Vec<u64>> {
        let (control, get) = (self.control()?, function!(self.library, urma_get_tp_list));
        let (mut query, mut count) = (urma_get_tp_cfg_t::from(query), capacity.min(MAX_PATHS));
        let mut list = vec![urma_tp_info_t::default(); count as usize];
        // SAFETY: the context is live, and the list has room for `count`.
        get.status(|f| unsafe { f(control.raw, &mut query, &mut count, list.as_mut_ptr()) })?;
        Ok(list
            .iter()
            .take(count as usize)
            .map(|path| path.tp_handle)
            .collect())
    }

    fn set_tp_attr(&self, tp_handle: u64, value: &TpAttrValue) -> Result<()> {
        let (control, set) = (self.control()?, function!(self.library, urma_set_tp_attr));
        let c = urma_tp_attr_value_t { raw: value.bytes };
        // SAFETY: the context is live, and the rest are locals.
        set.status(|f| unsafe { f(control.raw, tp_handle, value.count, value.bitmap, &c) })
    }

    fn get_tp_attr(&self, tp_handle: u64) -> Result<TpAttrValue> {
        let (control, get) = (self.control()?, function!(self.library, urma_get_tp_attr));
        let (mut count, mut bitmap, mut c) = (0, 0, urma_tp_attr_value_t::default());
        // SAFETY: the context is live, and the rest are locals.
        get.status(|f| unsafe { f(control.raw, tp_handle, &mut count, &mut bitmap, &mut c) })?;
        Ok(TpAttrValue::new(count, bitmap, c.raw))
    }

    fn import_jetty_ex(
        &self,
        remote: &RJetty,
        token: Token,
        tp: &ActiveTpCfg,
    ) -> Result<TargetInfo> {
        let (control, import) = (
            self.control()?,
            function!(self.library, urma_import_jetty_ex),
        );
        self.import(&control, remote, Some(token), |rjetty, token| {
            // SAFETY: the context is live, and `import` lends the rest.
            import.pointer(|f| unsafe { f(control.raw, rjetty, token, &mut tp.into()) })
        })
    }

    fn import_jfr_ex(&self, remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo> {
        let (control, import) = (self.control()?, function!(self.library, urma_import_jfr_ex));
        self.import(&control, &as_jfr(remote), Some(token), |rjfr, token| {
            // SAFETY: the context is live, and `import` lends the rest.
            import.pointer(|f| unsafe { f(control.raw, rjfr, token, &mut tp.into()) })
        })
    }

    fn bind_jetty_ex(
        &self,
        jetty: JettyHandle,
        target: TargetHandle,
        tp: &ActiveTpCfg,
    ) -> Result<()> {
        let bind = function!(self.library, urma_bind_jetty_ex);
        self.bind(&self.control()?, jetty, target, |jetty, target| {
            // SAFETY: `bind` lends both objects.
            bind.status(|f| unsafe { f(jetty, target, &mut tp.into()) })
        })
    }
}
