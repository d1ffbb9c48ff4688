//! JFCs, JFSs, JFRs, jetties and groups, local and remote.

use std::time::Duration;

use urma_provider_api::{
    AdviseCallback, Cr, Error, JettyAttr, JettyCfg, JettyGrpCfg, JettyGrpHandle, JettyGrpInfo,
    JettyHandle, JettyInfo, JettyOps, JfcAttr, JfcCfg, JfcHandle, JfcInfo, JfcOps, JfrAttr, JfrCfg,
    JfrHandle, JfrInfo, JfrOps, JfsAttr, JfsCfg, JfsHandle, JfsInfo, JfsOps, ListError,
    NotifierHandle, NotifySubject, Opt, OptValue, RJetty, Result, TargetHandle, TargetInfo, Token,
};

use super::Context;
use crate::engine::control::life_cycle::{self, Queue};
use crate::engine::control::{
    Control, SendHandle, group, jetty, jfc, jfr, jfs, notifier, option, target,
};
use crate::limits::Feature;

impl Context {
    fn deactivate<Q: Queue>(&self, name: &str, queue: Q, and_free: bool) -> Result<()> {
        self.runner.delete(
            name,
            |control| !life_cycle::is_non_blocking(control, queue),
            |control| {
                life_cycle::deactivate(control, queue).and_then(|()| {
                    if and_free {
                        life_cycle::free(control, queue)
                    } else {
                        Ok(())
                    }
                })
            },
        )
    }

    fn delete_each<Q: Copy>(
        &self,
        name: &str,
        queues: &[Q],
        delete: impl Fn(Q) -> Result<()>,
    ) -> Result<(), ListError> {
        if queues.is_empty() {
            return self
                .refuse(name, "the list is empty [DEL-8]")
                .map_err(|error: Error| error.at(0));
        }
        queues
            .iter()
            .enumerate()
            .try_for_each(|(index, &queue)| delete(queue).map_err(|error| error.at(index)))
    }

    /// Makes a JFC active, and shows its records to pollers.
    fn start_jfc(
        &self,
        name: &str,
        start: impl FnOnce(&mut Control<'_>) -> Result<JfcInfo>,
    ) -> Result<JfcInfo> {
        self.runner.control(name, |control| {
            let jfc = start(control)?;
            self.runner
                .show_records(jfc.handle, jfc::records(control, jfc.handle)?);
            Ok(jfc)
        })
    }

    fn stop_jfc(&self, name: &str, jfc: JfcHandle, and_free: bool) -> Result<()> {
        self.deactivate(name, jfc, and_free)?;
        self.runner.hide_records(jfc);
        Ok(())
    }
}

impl JfcOps for Context {
    fn create_jfc(&self, cfg: &JfcCfg) -> Result<JfcInfo> {
        self.start_jfc("create_jfc", |control| {
            life_cycle::create::<JfcHandle>(control, cfg)
        })
    }

    fn active_jfc(&self, jfc: JfcHandle) -> Result<JfcInfo> {
        self.start_jfc("active_jfc", |control| life_cycle::activate(control, jfc))
    }

    fn deactive_jfc(&self, jfc: JfcHandle) -> Result<()> {
        self.stop_jfc("deactive_jfc", jfc, false)
    }

    fn delete_jfc(&self, jfc: JfcHandle) -> Result<()> {
        self.stop_jfc("delete_jfc", jfc, true)
    }

    fn delete_jfc_batch(&self, jfcs: &[JfcHandle]) -> Result<(), ListError> {
        const NAME: &str = "delete_jfc_batch";
        self.runner
            .control(NAME, |control| control.require(Feature::DeleteJfcBatch))
            .map_err(|error| error.at(0))?;
        self.delete_each(NAME, jfcs, |jfc| self.delete_jfc(jfc))
    }

    calls! { control |control|
        fn modify_jfc(jfc: JfcHandle, attr: &JfcAttr) -> () { jfc::modify(control, jfc, attr) }
        fn alloc_jfc(cfg: &JfcCfg) -> JfcHandle { life_cycle::alloc::<JfcHandle>(control, cfg) }
        fn set_jfc_opt(jfc: JfcHandle, opt: Opt, value: OptValue) -> () { option::set(control, jfc, opt, value) }
        fn get_jfc_opt(jfc: JfcHandle, opt: Opt) -> OptValue { option::get(control, jfc, opt) }
        fn free_jfc(jfc: JfcHandle) -> () { life_cycle::free(control, jfc) }
    }
}

impl JfsOps for Context {
    fn deactive_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.deactivate("deactive_jfs", jfs, false)
    }

    fn delete_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.deactivate("delete_jfs", jfs, true)
    }

    fn delete_jfs_batch(&self, jfss: &[JfsHandle]) -> Result<(), ListError> {
        self.delete_each("delete_jfs_batch", jfss, |jfs| self.delete_jfs(jfs))
    }

    calls! { create |control|
        fn create_jfs(cfg: &JfsCfg) -> JfsInfo { life_cycle::create::<JfsHandle>(control, cfg) }
        fn active_jfs(jfs: JfsHandle) -> JfsInfo { life_cycle::activate(control, jfs) }
    }

    calls! { control |control|
        fn modify_jfs(jfs: JfsHandle, attr: &JfsAttr) -> () { jfs::modify(control, jfs, attr) }
        fn query_jfs(jfs: JfsHandle) -> (JfsCfg, JfsAttr) { jfs::query(control, jfs) }
        fn flush_jfs(jfs: JfsHandle, crs: &mut [Cr]) -> usize { jfs::flush(control, SendHandle::Jfs(jfs), crs) }
        fn alloc_jfs(cfg: &JfsCfg) -> JfsHandle { life_cycle::alloc::<JfsHandle>(control, cfg) }
        fn set_jfs_opt(jfs: JfsHandle, opt: Opt, value: OptValue) -> () { option::set(control, jfs, opt, value) }
        fn get_jfs_opt(jfs: JfsHandle, opt: Opt) -> OptValue { option::get(control, jfs, opt) }
        fn free_jfs(jfs: JfsHandle) -> () { life_cycle::free(control, jfs) }
    }
}

impl JfrOps for Context {
    fn deactive_jfr(&self, jfr: JfrHandle) -> Result<()> {
        self.deactivate("deactive_jfr", jfr, false)
    }

    fn delete_jfr(&self, jfr: JfrHandle) -> Result<()> {
        self.deactivate("delete_jfr", jfr, true)
    }

    fn delete_jfr_batch(&self, jfrs: &[JfrHandle]) -> Result<(), ListError> {
        self.delete_each("delete_jfr_batch", jfrs, |jfr| self.delete_jfr(jfr))
    }

    calls! { create |control|
        fn create_jfr(cfg: &JfrCfg) -> JfrInfo { life_cycle::create::<JfrHandle>(control, cfg) }
        fn active_jfr(jfr: JfrHandle) -> JfrInfo { life_cycle::activate(control, jfr) }
    }

    calls! { control |control|
        fn modify_jfr(jfr: JfrHandle, attr: &JfrAttr) -> () { jfr::modify(control, jfr, attr) }
        fn query_jfr(jfr: JfrHandle) -> (JfrCfg, JfrAttr) { jfr::query(control, jfr) }
        fn alloc_jfr(cfg: &JfrCfg) -> JfrHandle { life_cycle::alloc::<JfrHandle>(control, cfg) }
        fn set_jfr_opt(jfr: JfrHandle, opt: Opt, value: OptValue) -> () { option::set(control, jfr, opt, value) }
        fn get_jfr_opt(jfr: JfrHandle, opt: Opt) -> OptValue { option::get(control, jfr, opt) }
        fn free_jfr(jfr: JfrHandle) -> () { life_cycle::free(control, jfr) }

        fn import_jfr(remote: &RJetty, token: Option<Token>) -> TargetInfo { target::import_jfr(control, remote, token, None) }
        fn unimport_jfr(target: TargetHandle) -> () { target::unimport(control, target, true) }
        fn advise_jfr(jfs: JfsHandle, target: TargetHandle) -> () { target::advise_jfr(control, jfs, target) }
        fn unadvise_jfr(jfs: JfsHandle, target: TargetHandle) -> () { target::advise_jfr(control, jfs, target) }
        fn advise_jfr_async(jfs: JfsHandle, target: TargetHandle, _done: AdviseCallback) -> () { target::advise_jfr(control, jfs, target) }
    }
}

impl JettyOps for Context {
    fn deactive_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.deactivate("deactive_jetty", jetty, false)
    }

    fn delete_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.deactivate("delete_jetty", jetty, true)
    }

    fn delete_jetty_batch(&self, jetties: &[JettyHandle]) -> Result<(), ListError> {
        self.delete_each("delete_jetty_batch", jetties, |jetty| {
            self.delete_jetty(jetty)
        })
    }

    fn delete_jetty_grp(&self, group: JettyGrpHandle) -> Result<()> {
        self.runner.delete(
            "delete_jetty_grp",
            |_| true,
            |control| group::delete(control, group),
        )
    }

    calls! { create |control|
        fn create_jetty(cfg: &JettyCfg) -> JettyInfo { life_cycle::create::<JettyHandle>(control, cfg) }
        fn active_jetty(jetty: JettyHandle) -> JettyInfo { life_cycle::activate(control, jetty) }
        fn create_jetty_grp(cfg: &JettyGrpCfg) -> JettyGrpInfo { group::create(control, cfg) }
    }

    calls! { control |control|
        fn modify_jetty(jetty: JettyHandle, attr: &JettyAttr) -> () { jetty::modify(control, jetty, attr) }
        fn query_jetty(jetty: JettyHandle) -> (JettyCfg, JettyAttr) { jetty::query(control, jetty) }
        fn flush_jetty(jetty: JettyHandle, crs: &mut [Cr]) -> usize { jfs::flush(control, SendHandle::Jetty(jetty), crs) }
        fn alloc_jetty(cfg: &JettyCfg) -> JettyHandle { life_cycle::alloc::<JettyHandle>(control, cfg) }
        fn set_jetty_opt(jetty: JettyHandle, opt: Opt, value: OptValue) -> () { option::set(control, jetty, opt, value) }
        fn get_jetty_opt(jetty: JettyHandle, opt: Opt) -> OptValue { option::get(control, jetty, opt) }
        fn free_jetty(jetty: JettyHandle) -> () { life_cycle::free(control, jetty) }

        fn import_jetty(remote: &RJetty, token: Option<Token>) -> TargetInfo { target::import_jetty(control, remote, token, None) }
        fn unimport_jetty(target: TargetHandle) -> () { target::unimport(control, target, false) }
        fn unimport_jetty_async(target: TargetHandle) -> () { control.require(Feature::Notifiers).and_then(|()| target::unimport(control, target, false)) }
        fn advise_jetty(jetty: JettyHandle, target: TargetHandle) -> () { target::advise_jetty(control, jetty, target) }
        fn unadvise_jetty(jetty: JettyHandle, target: TargetHandle) -> () { target::advise_jetty(control, jetty, target) }
        fn advise_jetty_async(jetty: JettyHandle, target: TargetHandle, _done: AdviseCallback) -> () { target::advise_jetty(control, jetty, target) }
        fn bind_jetty(jetty: JettyHandle, target: TargetHandle) -> () { target::bind(control, jetty, target, None) }
        fn unbind_jetty(jetty: JettyHandle) -> () { target::unbind(control, jetty) }
        fn unbind_jetty_async(jetty: JettyHandle) -> () { control.require(Feature::Notifiers).and_then(|()| target::unbind(control, jetty)) }
    }

    fn import_jetty_async(
        &self,
        notifier: NotifierHandle,
        remote: &RJetty,
        token: Token,
        user_ctx: u64,
        _: Option<Duration>,
    ) -> Result<TargetInfo> {
        self.runner.control("import_jetty_async", |control| {
            notifier::notify_of(control, notifier, user_ctx, |control| {
                let target = target::import_jetty(control, remote, Some(token), None)?;
                Ok((target, NotifySubject::Import(target.handle)))
            })
        })
    }

    fn bind_jetty_async(
        &self,
        notifier: NotifierHandle,
        jetty: JettyHandle,
        target: TargetHandle,
        user_ctx: u64,
        _: Option<Duration>,
    ) -> Result<()> {
        self.runner.control("bind_jetty_async", |control| {
            notifier::notify_of(control, notifier, user_ctx, |control| {
                Ok((
                    target::bind(control, jetty, target, None)?,
                    NotifySubject::Bind(jetty),
                ))
            })
        })
    }
}
