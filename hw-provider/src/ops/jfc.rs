//! Completion queues.
#![allow(unsafe_code)]

use urma_abi::*;
use urma_provider_api::*;

use crate::{
    context::{Context, Departure},
    objects::{Facts, Objects},
    queue::Queue,
};

impl Queue for JfcHandle {
    type Cfg = JfcCfg;
    type CCfg = urma_jfc_cfg_t;

    fn to_c(cfg: &JfcCfg, objects: &Objects, _: Abi) -> Result<urma_jfc_cfg_t> {
        let mut cfg = *cfg;
        cfg.flags -= JfcFlags::LOCK_FREE; // THR-2
        Ok(urma_jfc_cfg_t {
            jfce: objects.pointer(cfg.jfce)?,
            ..(&cfg).into()
        })
    }

    fn from_c(c: &urma_jfc_cfg_t, objects: &Objects) -> Result<JfcCfg> {
        let mut cfg = JfcCfg::from(c);
        cfg.jfce = objects.handle(c.jfce);
        Ok(cfg)
    }

    unsafe fn read(jfc: *mut urma_jfc_t, _: Abi) -> (urma_jetty_id_t, urma_jfc_cfg_t, Facts) {
        // SAFETY: the caller's promise.
        let (id, cfg) = unsafe { ((*jfc).jfc_id, (*jfc).jfc_cfg) };
        let non_blocking = cfg.flag.has(urma_jfc_flag_t::non_blocking);
        (
            id,
            cfg,
            Facts {
                non_blocking,
                ..Facts::using(cfg.jfce)
            },
        )
    }
}

impl JfcOps for Context {
    fn create_jfc(&self, cfg: &JfcCfg) -> Result<JfcInfo> {
        let (handle, id, cfg) = self.create(cfg, function!(self.library, urma_create_jfc))?;
        Ok(JfcInfo::new(handle, id, cfg))
    }

    fn modify_jfc(&self, jfc: JfcHandle, attr: &JfcAttr) -> Result<()> {
        self.modify(jfc, attr.into(), function!(self.library, urma_modify_jfc))
    }

    fn delete_jfc(&self, jfc: JfcHandle) -> Result<()> {
        self.remove(
            jfc,
            Departure::Delete,
            function!(self.library, urma_delete_jfc),
        )
    }

    fn delete_jfc_batch(&self, batch: &[JfcHandle]) -> Result<(), ListError> {
        self.remove_batch(batch, function!(self.library, urma_delete_jfc_batch))
    }

    fn alloc_jfc(&self, cfg: &JfcCfg) -> Result<JfcHandle> {
        self.alloc(cfg, function!(self.library, urma_alloc_jfc))
    }

    fn set_jfc_opt(&self, jfc: JfcHandle, opt: Opt, value: OptValue) -> Result<()> {
        self.set_opt(jfc, opt, value, function!(self.library, urma_set_jfc_opt))
    }

    fn get_jfc_opt(&self, jfc: JfcHandle, opt: Opt) -> Result<OptValue> {
        self.get_opt(jfc, opt, function!(self.library, urma_get_jfc_opt))
    }

    fn active_jfc(&self, jfc: JfcHandle) -> Result<JfcInfo> {
        let (handle, id, cfg) = self.activate(jfc, function!(self.library, urma_active_jfc))?;
        Ok(JfcInfo::new(handle, id, cfg))
    }

    fn deactive_jfc(&self, jfc: JfcHandle) -> Result<()> {
        self.remove(
            jfc,
            Departure::Deactivate,
            function!(self.library, urma_deactive_jfc),
        )
    }

    fn free_jfc(&self, jfc: JfcHandle) -> Result<()> {
        self.remove(jfc, Departure::Free, function!(self.library, urma_free_jfc))
    }
}
