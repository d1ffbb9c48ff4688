//! Standalone send queues.
#![allow(unsafe_code)]

use urma_abi::*;
use urma_provider_api::*;

use crate::{
    context::{Context, Departure},
    objects::{Facts, Objects},
    queue::{Queue, order_for},
};

impl Queue for JfsHandle {
    type Cfg = JfsCfg;
    type CCfg = urma_jfs_cfg_t;

    fn to_c(cfg: &JfsCfg, objects: &Objects, abi: Abi) -> Result<urma_jfs_cfg_t> {
        let mut cfg = *cfg;
        cfg.flags -= JfsFlags::LOCK_FREE; // THR-2
        cfg.order_type = order_for(abi, cfg.order_type, cfg.trans_mode);
        Ok(urma_jfs_cfg_t {
            jfc: objects.pointer(cfg.jfc)?,
            ..(&cfg).into()
        })
    }

    fn from_c(c: &urma_jfs_cfg_t, objects: &Objects) -> Result<JfsCfg> {
        let mut cfg = JfsCfg::try_from(c)?;
        cfg.order_type = cfg.order_type.resolve(cfg.trans_mode);
        cfg.jfc = objects.handle(c.jfc);
        Ok(cfg)
    }

    unsafe fn read(jfs: *mut urma_jfs_t, _: Abi) -> (urma_jetty_id_t, urma_jfs_cfg_t, Facts) {
        // SAFETY: the caller's promise.
        let (id, cfg) = unsafe { ((*jfs).jfs_id, (*jfs).jfs_cfg) };
        let facts = Facts {
            // A JFS cannot be bound, should a library let one be RC (NEW-6).
            connection: (cfg.trans_mode == URMA_TM_RC).then_some(0),
            non_blocking: cfg.flag.has(urma_jfs_flag_t::non_blocking),
            ..Facts::using(cfg.jfc)
        };
        (id, cfg, facts)
    }
}

impl JfsOps for Context {
    fn create_jfs(&self, cfg: &JfsCfg) -> Result<JfsInfo> {
        let (handle, id, cfg) = self.create(cfg, function!(self.library, urma_create_jfs))?;
        Ok(JfsInfo::new(handle, id, cfg))
    }

    fn modify_jfs(&self, jfs: JfsHandle, attr: &JfsAttr) -> Result<()> {
        self.modify(jfs, attr.into(), function!(self.library, urma_modify_jfs))
    }

    fn query_jfs(&self, jfs: JfsHandle) -> Result<(JfsCfg, JfsAttr)> {
        let query = function!(self.library, urma_query_jfs);
        let (cfg, mut attr) = self.query(jfs, urma_jfs_attr_t::default(), query)?;
        attr.mask = JFS_STATE;
        Ok((cfg, (&attr).try_into()?))
    }

    fn flush_jfs(&self, jfs: JfsHandle, crs: &mut [Cr]) -> Result<usize> {
        self.flush(jfs, crs, function!(self.library, urma_flush_jfs))
    }

    fn delete_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.remove(
            jfs,
            Departure::Delete,
            function!(self.library, urma_delete_jfs),
        )
    }

    fn delete_jfs_batch(&self, batch: &[JfsHandle]) -> Result<(), ListError> {
        self.remove_batch(batch, function!(self.library, urma_delete_jfs_batch))
    }

    fn alloc_jfs(&self, cfg: &JfsCfg) -> Result<JfsHandle> {
        self.alloc(cfg, function!(self.library, urma_alloc_jfs))
    }

    fn set_jfs_opt(&self, jfs: JfsHandle, opt: Opt, value: OptValue) -> Result<()> {
        self.set_opt(jfs, opt, value, function!(self.library, urma_set_jfs_opt))
    }

    fn get_jfs_opt(&self, jfs: JfsHandle, opt: Opt) -> Result<OptValue> {
        self.get_opt(jfs, opt, function!(self.library, urma_get_jfs_opt))
    }

    fn active_jfs(&self, jfs: JfsHandle) -> Result<JfsInfo> {
        let (handle, id, cfg) = self.activate(jfs, function!(self.library, urma_active_jfs))?;
        Ok(JfsInfo::new(handle, id, cfg))
    }

    fn deactive_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.remove(
            jfs,
            Departure::Deactivate,
            function!(self.library, urma_deactive_jfs),
        )
    }

    fn free_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.remove(jfs, Departure::Free, function!(self.library, urma_free_jfs))
    }
}
