//! JFCs, JFSs, JFRs, jetties and groups, local and remote.

use std::time::Duration;

use urma_provider_api::{
    AdviseCallback, Cr, Error, JettyAttr, JettyCfg, JettyGrpCfg, JettyGrpHandle, JettyGrpInfo,
    JettyHandle, JettyInfo, JettyOps, JfcAttr, JfcCfg, JfcHandle, JfcInfo, JfcOps, JfrAttr, JfrCfg,
    JfrHandle, JfrInfo, JfrOps, JfsAttr, JfsCfg, JfsHandle, JfsInfo, JfsOps, ListError,
    NotifierHandle, NotifySubject, Opt, OptValue, RJetty, Result, TargetHandle, TargetInfo, Token,
};

use super::Context;
use crate::engine::{Engine, Queue};
use crate::limits::Feature;
use crate::net::Link;

/// Implements methods that are each one call of the engine, named `$engine` and `$link` in them.
/// `$run` is the method of the runner that makes the call.
macro_rules! calls {
    ($run:ident |$engine:ident, $link:ident| $(fn $slot:ident($($argument:ident: $ty:ty),*) -> $result:ty { $body:expr })*) => {$(
        fn $slot(&self, $($argument: $ty),*) -> Result<$result> {
            self.runner.$run(stringify!($slot), |pump| {
                #[allow(unused_variables)]
                let ($engine, $link) = pump.engine_and_link();
                $body
            })
        }
    )*};
}

impl Context {
    fn deactivate<Q: Queue>(&self, name: &str, queue: Q, and_free: bool) -> Result<()> {
        self.runner.delete(
            name,
            |engine| !engine.is_non_blocking(queue),
            |pump| {
                let (engine, link) = pump.engine_and_link();
                engine
                    .deactivate(queue, link)
                    .and_then(|()| if and_free { engine.free(queue) } else { Ok(()) })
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
        start: impl FnOnce(&mut Engine, &mut dyn Link) -> Result<JfcInfo>,
    ) -> Result<JfcInfo> {
        self.runner.call(name, |pump| {
            let (engine, link) = pump.engine_and_link();
            let jfc = start(engine, link)?;
            self.runner
                .show_records(jfc.handle, engine.records(jfc.handle)?);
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
        self.start_jfc("create_jfc", |engine, link| {
            engine.create::<JfcHandle>(cfg, link)
        })
    }

    fn active_jfc(&self, jfc: JfcHandle) -> Result<JfcInfo> {
        self.start_jfc("active_jfc", |engine, link| engine.activate(jfc, link))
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
            .call(NAME, |pump| {
                pump.engine().limits().require(Feature::DeleteJfcBatch)
            })
            .map_err(|error| error.at(0))?;
        self.delete_each(NAME, jfcs, |jfc| self.delete_jfc(jfc))
    }

    calls! { call |engine, link|
        fn modify_jfc(jfc: JfcHandle, attr: &JfcAttr) -> () { engine.modify_jfc(jfc, attr) }
        fn alloc_jfc(cfg: &JfcCfg) -> JfcHandle { engine.alloc::<JfcHandle>(cfg) }
        fn set_jfc_opt(jfc: JfcHandle, opt: Opt, value: OptValue) -> () { engine.set_opt(jfc, opt, value) }
        fn get_jfc_opt(jfc: JfcHandle, opt: Opt) -> OptValue { engine.get_opt(jfc, opt) }
        fn free_jfc(jfc: JfcHandle) -> () { engine.free(jfc) }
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

    calls! { create |engine, link|
        fn create_jfs(cfg: &JfsCfg) -> JfsInfo { engine.create::<JfsHandle>(cfg, link) }
        fn active_jfs(jfs: JfsHandle) -> JfsInfo { engine.activate(jfs, link) }
    }

    calls! { call |engine, link|
        fn modify_jfs(jfs: JfsHandle, attr: &JfsAttr) -> () { engine.modify_jfs(jfs, attr) }
        fn query_jfs(jfs: JfsHandle) -> (JfsCfg, JfsAttr) { engine.query_jfs(jfs) }
        fn flush_jfs(jfs: JfsHandle, crs: &mut [Cr]) -> usize { engine.flush_jfs(jfs, crs) }
        fn alloc_jfs(cfg: &JfsCfg) -> JfsHandle { engine.alloc::<JfsHandle>(cfg) }
        fn set_jfs_opt(jfs: JfsHandle, opt: Opt, value: OptValue) -> () { engine.set_opt(jfs, opt, value) }
        fn get_jfs_opt(jfs: JfsHandle, opt: Opt) -> OptValue { engine.get_opt(jfs, opt) }
        fn free_jfs(jfs: JfsHandle) -> () { engine.free(jfs) }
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

    calls! { create |engine, link|
        fn create_jfr(cfg: &JfrCfg) -> JfrInfo { engine.create::<JfrHandle>(cfg, link) }
        fn active_jfr(jfr: JfrHandle) -> JfrInfo { engine.activate(jfr, link) }
    }

    calls! { call |engine, link|
        fn modify_jfr(jfr: JfrHandle, attr: &JfrAttr) -> () { engine.modify_jfr(jfr, attr) }
        fn query_jfr(jfr: JfrHandle) -> (JfrCfg, JfrAttr) { engine.query_jfr(jfr) }
        fn alloc_jfr(cfg: &JfrCfg) -> JfrHandle { engine.alloc::<JfrHandle>(cfg) }
        fn set_jfr_opt(jfr: JfrHandle, opt: Opt, value: OptValue) -> () { engine.set_opt(jfr, opt, value) }
        fn get_jfr_opt(jfr: JfrHandle, opt: Opt) -> OptValue { engine.get_opt(jfr, opt) }
        fn free_jfr(jfr: JfrHandle) -> () { engine.free(jfr) }

        fn import_jfr(remote: &RJetty, token: Option<Token>) -> TargetInfo { engine.import_jfr(remote, token, None, link) }
        fn unimport_jfr(target: TargetHandle) -> () { engine.unimport(target, true) }
        fn advise_jfr(jfs: JfsHandle, target: TargetHandle) -> () { engine.advise_jfr(jfs, target) }
        fn unadvise_jfr(jfs: JfsHandle, target: TargetHandle) -> () { engine.advise_jfr(jfs, target) }
        fn advise_jfr_async(jfs: JfsHandle, target: TargetHandle, _done: AdviseCallback) -> () { engine.advise_jfr(jfs, target) }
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
            |pump| {
                let (engine, link) = pump.engine_and_link();
                engine.delete_group(group, link)
            },
        )
    }

    calls! { create |engine, link|
        fn create_jetty(cfg: &JettyCfg) -> JettyInfo { engine.create::<JettyHandle>(cfg, link) }
        fn active_jetty(jetty: JettyHandle) -> JettyInfo { engine.activate(jetty, link) }
        fn create_jetty_grp(cfg: &JettyGrpCfg) -> JettyGrpInfo { engine.create_group(cfg, link) }
    }

    calls! { call |engine, link|
        fn modify_jetty(jetty: JettyHandle, attr: &JettyAttr) -> () { engine.modify_jetty(jetty, attr) }
        fn query_jetty(jetty: JettyHandle) -> (JettyCfg, JettyAttr) { engine.query_jetty(jetty) }
        fn flush_jetty(jetty: JettyHandle, crs: &mut [Cr]) -> usize { engine.flush_jetty(jetty, crs) }
        fn alloc_jetty(cfg: &JettyCfg) -> JettyHandle { engine.alloc::<JettyHandle>(cfg) }
        fn set_jetty_opt(jetty: JettyHandle, opt: Opt, value: OptValue) -> () { engine.set_opt(jetty, opt, value) }
        fn get_jetty_opt(jetty: JettyHandle, opt: Opt) -> OptValue { engine.get_opt(jetty, opt) }
        fn free_jetty(jetty: JettyHandle) -> () { engine.free(jetty) }

        fn import_jetty(remote: &RJetty, token: Option<Token>) -> TargetInfo { engine.import_jetty(remote, token, None, link) }
        fn unimport_jetty(target: TargetHandle) -> () { engine.unimport(target, false) }
        fn unimport_jetty_async(target: TargetHandle) -> () { engine.limits().require(Feature::Notifiers).and_then(|()| engine.unimport(target, false)) }
        fn advise_jetty(jetty: JettyHandle, target: TargetHandle) -> () { engine.advise_jetty(jetty, target) }
        fn unadvise_jetty(jetty: JettyHandle, target: TargetHandle) -> () { engine.advise_jetty(jetty, target) }
        fn advise_jetty_async(jetty: JettyHandle, target: TargetHandle, _done: AdviseCallback) -> () { engine.advise_jetty(jetty, target) }
        fn bind_jetty(jetty: JettyHandle, target: TargetHandle) -> () { engine.bind(jetty, target, None) }
        fn unbind_jetty(jetty: JettyHandle) -> () { engine.unbind(jetty) }
        fn unbind_jetty_async(jetty: JettyHandle) -> () { engine.limits().require(Feature::Notifiers).and_then(|()| engine.unbind(jetty)) }
    }

    fn import_jetty_async(
        &self,
        notifier: NotifierHandle,
        remote: &RJetty,
        token: Token,
        user_ctx: u64,
        _: Option<Duration>,
    ) -> Result<TargetInfo> {
        self.runner.call("import_jetty_async", |pump| {
            let (engine, link) = pump.engine_and_link();
            engine.notify_of(notifier, user_ctx, |engine| {
                let target = engine.import_jetty(remote, Some(token), None, link)?;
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
        self.runner.call("bind_jetty_async", |pump| {
            pump.engine().notify_of(notifier, user_ctx, |engine| {
                Ok((
                    engine.bind(jetty, target, None)?,
                    NotifySubject::Bind(jetty),
                ))
            })
        })
    }
}
