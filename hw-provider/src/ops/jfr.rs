//! Receive queues, local and remote.
#![allow(unsafe_code)]

use urma_abi::*;
use urma_provider_api::*;

use super::target::as_jfr;
use crate::{
    context::{Context, Departure},
    objects::{Facts, Objects},
    queue::{Queue, order_for},
};

impl Queue for JfrHandle {
    type Cfg = JfrCfg;
    type CCfg = urma_jfr_cfg_t;

    fn to_c(cfg: &JfrCfg, objects: &Objects, abi: Abi) -> Result<urma_jfr_cfg_t> {
        let mut cfg = *cfg;
        cfg.flags -= JfrFlags::LOCK_FREE; // THR-2
        cfg.order_type = order_for(abi, cfg.order_type, cfg.trans_mode);
        Ok(urma_jfr_cfg_t {
            jfc: objects.pointer(cfg.jfc)?,
            ..(&cfg).into()
        })
    }

    fn from_c(c: &urma_jfr_cfg_t, objects: &Objects) -> Result<JfrCfg> {
        let mut cfg = JfrCfg::try_from(c)?;
        cfg.order_type = cfg.order_type.resolve(cfg.trans_mode);
        cfg.jfc = objects.handle(c.jfc);
        Ok(cfg)
    }

    unsafe fn read(jfr: *mut urma_jfr_t, abi: Abi) -> (urma_jetty_id_t, urma_jfr_cfg_t, Facts) {
        // SAFETY: the caller's promise.
        let (id, cfg) = unsafe {
            (
                (*jfr).jfr_id,
                urma_jfr_cfg_t::load(abi, &raw const (*jfr).jfr_cfg),
            )
        };
        let non_blocking = cfg.flag.has(urma_jfr_flag_t::non_blocking);
        (
            id,
            cfg,
            Facts {
                non_blocking,
                ..Facts::using(cfg.jfc)
            },
        )
    }
}

impl JfrOps for Context {
    fn create_jfr(&self, cfg: &JfrCfg) -> Result<JfrInfo> {
        let (handle, id, cfg) = self.create(cfg, function!(self.library, urma_create_jfr))?;
        Ok(JfrInfo::new(handle, id, cfg))
    }

    fn modify_jfr(&self, jfr: JfrHandle, attr: &JfrAttr) -> Result<()> {
        self.modify(jfr, attr.into(), function!(self.library, urma_modify_jfr))
    }

    fn query_jfr(&self, jfr: JfrHandle) -> Result<(JfrCfg, JfrAttr)> {
        // A bonding device may write no state, and 0 would then pass for RESET.
        const UNWRITTEN: u32 = u32::MAX;
        let blank = urma_jfr_attr_t {
            state: UNWRITTEN,
            ..Default::default()
        };
        let (cfg, mut attr) = self.query(jfr, blank, function!(self.library, urma_query_jfr))?;
        attr.mask = match self.is_bonding {
            false => JFR_STATE | JFR_RX_THRESHOLD,
            true if attr.state == UNWRITTEN => attr.mask & !JFR_STATE,
            true => attr.mask | JFR_STATE,
        };
        Ok((cfg, (&attr).try_into()?))
    }

    fn delete_jfr(&self, jfr: JfrHandle) -> Result<()> {
        self.remove(
            jfr,
            Departure::Delete,
            function!(self.library, urma_delete_jfr),
        )
    }

    fn delete_jfr_batch(&self, batch: &[JfrHandle]) -> Result<(), ListError> {
        self.remove_batch(batch, function!(self.library, urma_delete_jfr_batch))
    }

    fn alloc_jfr(&self, cfg: &JfrCfg) -> Result<JfrHandle> {
        self.alloc(cfg, function!(self.library, urma_alloc_jfr))
    }

    fn set_jfr_opt(&self, jfr: JfrHandle, opt: Opt, value: OptValue) -> Result<()> {
        self.set_opt(jfr, opt, value, function!(self.library, urma_set_jfr_opt))
    }

    fn get_jfr_opt(&self, jfr: JfrHandle, opt: Opt) -> Result<OptValue> {
        self.get_opt(jfr, opt, function!(self.library, urma_get_jfr_opt))
    }

    fn active_jfr(&self, jfr: JfrHandle) -> Result<JfrInfo> {
        let (handle, id, cfg) = self.activate(jfr, function!(self.library, urma_active_jfr))?;
        Ok(JfrInfo::new(handle, id, cfg))
    }

    fn deactive_jfr(&self, jfr: JfrHandle) -> Result<()> {
        self.remove(
            jfr,
            Departure::Deactivate,
            function!(self.library, urma_deactive_jfr),
        )
    }

    fn free_jfr(&self, jfr: JfrHandle) -> Result<()> {
        self.remove(jfr, Departure::Free, function!(self.library, urma_free_jfr))
    }

    fn import_jfr(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        let (control, import) = (self.control()?, function!(self.library, urma_import_jfr));
        self.import(&control, &as_jfr(remote), token, |rjfr, token| {
            // SAFETY: the context is live, and `import` lends the rest.
            import.pointer(|f| unsafe { f(control.raw, rjfr, token) })
        })
    }

    fn unimport_jfr(&self, target: TargetHandle) -> Result<()> {
        self.remove(
            target,
            Departure::Delete,
            function!(self.library, urma_unimport_jfr),
        )
    }

    fn advise_jfr(&self, jfs: JfsHandle, target: TargetHandle) -> Result<()> {
        self.advise(jfs, target, function!(self.library, urma_advise_jfr))
    }

    fn unadvise_jfr(&self, jfs: JfsHandle, target: TargetHandle) -> Result<()> {
        self.advise(jfs, target, function!(self.library, urma_unadvise_jfr))
    }

    fn advise_jfr_async(
        &self,
        jfs: JfsHandle,
        target: TargetHandle,
        done: AdviseCallback,
    ) -> Result<()> {
        unsafe extern "C" fn finish(status: urma_status_t, done: *mut std::ffi::c_void) {
            // SAFETY: the library hands back the box below, at most once.
            unsafe { Box::from_raw(done.cast::<AdviseCallback>())(Status::from_raw(status)) }
        }
        let control = self.control()?;
        let (jfs, target) = (self.find(&control, jfs)?, self.find(&control, target)?);
        let done = Box::into_raw(Box::new(done));
        let advise = function!(self.library, urma_advise_jfr_async);
        // SAFETY: both objects are live, and `finish` takes what `done` is.
        let result = advise.status(|f| unsafe { f(jfs, target, Some(finish), done.cast()) });
        // SAFETY: the context and its device are live.
        if result.is_err() || unsafe { (*(*control.raw).dev).r#type } == URMA_TRANSPORT_UB {
            // SAFETY: the library never calls back after a failure, nor on UB (IMP-18).
            drop(unsafe { Box::from_raw(done) });
        }
        result
    }
}
