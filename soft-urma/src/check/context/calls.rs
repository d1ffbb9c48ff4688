//! The calls of a checked context, each passed on and told to the tracker.

#![allow(unsafe_code)] // Passes the caller's promises on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use urma_provider_api::wrap::WrapOps;
use urma_provider_api::*;

use super::objects::Object;
use super::staging::Stage;
use super::tracker::Tracker;
use crate::check::budget::Budgets;
use crate::check::fork;
use crate::check::freedoms::{Freedoms, Newcomers};
use crate::check::journal::Journal;
use crate::check::memory::{Memory, Watch};
use crate::check::request::QueueName;
use crate::check::table::Kind;
use crate::observe::Postponed;
use crate::sync::RwLock;
use crate::sync::global::Mutex;

/// For how long requests are watched at any rate, before a share of the time is all that they get.
const WATCH_BURST: Duration = Duration::from_millis(25);
const MAX_RNR_RETRY: u8 = 7;

type Listed = Result<(), ListError>;

pub(in crate::check) struct Setup {
    pub(in crate::check) journal: Journal,
    pub(in crate::check) memory: Arc<Memory>,
    pub(in crate::check) freedoms: Freedoms,
    pub(in crate::check) newcomers: Newcomers,
    pub(in crate::check) is_real: bool,
}

pub(in crate::check) struct Checked {
    inner: Arc<dyn Ops>,
    journal: Journal,
    memory: Arc<Memory>,
    /// Locked before the engine, and held across a post so that both see one order.
    tracker: Mutex<Tracker>,
    /// Shared from the taking of records until the tracker has seen them. Locked before `tracker`.
    taking: RwLock<()>,
    freedoms: Mutex<Freedoms>,
    opened: Instant,
    pid: u32,
}

impl Checked {
    pub(in crate::check) fn new(inner: Arc<dyn Ops>, device: &DeviceAttr, setup: Setup) -> Self {
        let stage = Stage {
            context: inner.info().tag,
            journal: setup.journal.clone(),
            memory: setup.memory.clone(),
            budgets: Budgets::new(WATCH_BURST, setup.is_real),
            newcomers: setup.newcomers,
        };
        Self {
            tracker: Mutex::new(Tracker::new(stage, device)),
            taking: RwLock::default(),
            freedoms: Mutex::new(setup.freedoms),
            opened: inner.now(),
            pid: fork::pid(),
            journal: setup.journal,
            memory: setup.memory,
            inner,
        }
    }

    /// A forked child may have inherited any lock as held, and the engine refuses its calls anyway.
    fn is_inherited(&self) -> bool {
        self.pid != fork::pid()
    }

    fn track(&self, note: impl FnOnce(&mut Tracker)) {
        if !self.is_inherited() {
            note(&mut self.tracker.lock());
        }
    }

    /// Another thread may just have taken records of the queue, and only the tracker can give them
    /// their `user_ctx` back.
    fn track_end_of_queue(&self, note: impl FnOnce(&mut Tracker)) {
        if !self.is_inherited() {
            drop(self.taking.write());
            self.track(note);
        }
    }

    /// For a call on the data path, which holds a lock that a log callback may need.
    fn on_data_path<T>(&self, call: impl FnOnce() -> T) -> T {
        self.memory.note_call();
        let _postponed = Postponed::begin();
        let result = call();
        self.journal.flush();
        result
    }

    fn post_sends(
        &self,
        queue: QueueHandle,
        wrs: &[SendWr<'_>],
        post: impl FnOnce(&[SendWr<'_>]) -> Listed,
    ) -> Listed {
        if self.is_inherited() {
            return post(wrs);
        }
        self.on_data_path(|| (self.tracker.lock()).post_sends(queue, wrs, || self.age(), post))
    }

    fn post_receives(
        &self,
        queue: QueueHandle,
        wrs: &[RecvWr<'_>],
        post: impl FnOnce(&[RecvWr<'_>]) -> Listed,
    ) -> Listed {
        if self.is_inherited() {
            return post(wrs);
        }
        self.on_data_path(|| (self.tracker.lock()).post_receives(queue, wrs, self.age(), post))
    }

    fn age(&self) -> Duration {
        self.inner.now().saturating_duration_since(self.opened)
    }

    fn take_records(
        &self,
        crs: &mut [Cr],
        take: impl FnOnce(&mut [Cr]) -> Result<usize>,
    ) -> Result<usize> {
        if self.is_inherited() {
            return take(crs);
        }
        self.on_data_path(|| {
            let _taking = self.taking.read();
            let count = take(crs)?;
            if count > 0 {
                self.tracker.lock().complete(&mut crs[..count]);
            }
            Ok(count)
        })
    }

    fn release(&self, object: Object, release: impl FnOnce() -> Result<()>) -> Result<()> {
        let now = self.age();
        self.track(|tracker| tracker.check_is_live(object, format_args!("a second release")));
        release().inspect(|()| match object {
            Object::Queue(_) => self.track_end_of_queue(|tracker| tracker.release(object, now)),
            _ => self.track(|tracker| tracker.release(object, now)),
        })
    }

    fn delete_all<H: Copy>(
        &self,
        handles: &[H],
        queue: fn(H) -> QueueHandle,
        result: Listed,
    ) -> Listed {
        let deleted = result
            .as_ref()
            .map_or_else(|refusal| refusal.index, |()| handles.len());
        for &handle in handles.iter().take(deleted) {
            self.track_end_of_queue(|tracker| {
                tracker.release(Object::Queue(queue(handle)), self.age())
            });
        }
        result
    }

    fn modified(&self, queue: QueueHandle, changes_state: bool, result: Result<()>) -> Result<()> {
        if changes_state && result.is_ok() {
            self.track(|tracker| tracker.change_state(queue));
        }
        result
    }

    fn check_rnr_retry(&self, cfg: &JfsCfg) {
        if cfg.rnr_retry > MAX_RNR_RETRY {
            let message = format_args!("a send queue's rnr_retry is {}", cfg.rnr_retry);
            self.journal.report(Kind::TooManyRnrRetries, message);
        }
    }

    fn add_jfc(&self, jfc: &JfcInfo) {
        if jfc.cfg.jfce.is_some() && self.freedoms.lock().take(Kind::JfcStartsArmed, 6) {
            _ = self.inner.rearm_jfc(jfc.handle, false);
        }
    }

    fn add_jfs(&self, jfs: &JfsInfo) {
        let name = QueueName(QueueHandle::Jfs(jfs.handle), jfs.id.id);
        self.track(|tracker| tracker.add_sender(name, &jfs.cfg, None));
    }

    fn add_jfr(&self, jfr: &JfrInfo) {
        self.track(|tracker| tracker.add_receiver(jfr.handle, jfr.id.id));
    }

    fn add_jetty(&self, jetty: &JettyInfo) {
        let name = QueueName(QueueHandle::Jetty(jetty.handle), jetty.id.id);
        self.track(|tracker| tracker.add_sender(name, &jetty.cfg.jfs, jetty.cfg.jfr));
    }

    fn imported(&self, result: Result<TargetInfo>) -> Result<TargetInfo> {
        result.inspect(|target| {
            self.track(|tracker| _ = tracker.objects.targets.insert(target.handle, target.remote))
        })
    }

    fn bound(
        &self,
        jetty: JettyHandle,
        target: Option<TargetHandle>,
        result: Result<()>,
    ) -> Result<()> {
        self.track(|tracker| match (&result, target) {
            (Ok(()), _) => tracker.bind(QueueHandle::Jetty(jetty), target),
            (Err(_), Some(target)) => {
                tracker.check_is_live(Object::Target(target), format_args!("a bind"))
            }
            (Err(_), None) => {}
        });
        result
    }

    fn deactivated(&self, queue: QueueHandle, result: Result<()>) -> Result<()> {
        result.inspect(|()| self.track_end_of_queue(|tracker| tracker.remove(queue)))
    }
}

impl WrapOps for Checked {
    fn inner(&self) -> &dyn Ops {
        &*self.inner
    }

    fn before(&self, _: &'static str) -> Result<()> {
        self.memory.note_call();
        Ok(())
    }

    fn after(&self, _: &'static str, _: Option<&Error>) {
        self.journal.flush();
    }

    unsafe fn post_jfs_wr(&self, jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Listed {
        // SAFETY: the requests differ from the caller's only in their `user_ctx`.
        self.post_sends(QueueHandle::Jfs(jfs), wrs, |wrs| unsafe {
            self.inner.post_jfs_wr(jfs, wrs)
        })
    }

    unsafe fn post_jetty_send_wr(&self, jetty: JettyHandle, wrs: &[SendWr<'_>]) -> Listed {
        // SAFETY: as above.
        self.post_sends(QueueHandle::Jetty(jetty), wrs, |wrs| unsafe {
            self.inner.post_jetty_send_wr(jetty, wrs)
        })
    }

    unsafe fn post_jfr_wr(&self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Listed {
        // SAFETY: as above.
        self.post_receives(QueueHandle::Jfr(jfr), wrs, |wrs| unsafe {
            self.inner.post_jfr_wr(jfr, wrs)
        })
    }

    unsafe fn post_jetty_recv_wr(&self, jetty: JettyHandle, wrs: &[RecvWr<'_>]) -> Listed {
        // SAFETY: as above.
        self.post_receives(QueueHandle::Jetty(jetty), wrs, |wrs| unsafe {
            self.inner.post_jetty_recv_wr(jetty, wrs)
        })
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        self.take_records(crs, |crs| self.inner.poll_jfc(jfc, crs))
    }

    fn flush_jfs(&self, jfs: JfsHandle, crs: &mut [Cr]) -> Result<usize> {
        self.take_records(crs, |crs| self.inner.flush_jfs(jfs, crs))
    }

    fn flush_jetty(&self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize> {
        self.take_records(crs, |crs| self.inner.flush_jetty(jetty, crs))
    }

    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo> {
        // SAFETY: the caller's promise.
        let register = || unsafe { self.inner.register_seg(cfg) };
        let (watch, result) = Watch::register(&self.memory, self.inner.info().tag, cfg, register);
        result.inspect(|seg| {
            self.track(|tracker| _ = tracker.objects.segments.insert(seg.handle, watch))
        })
    }

    fn unregister_seg(&self, seg: SegHandle) -> Result<()> {
        self.track(|tracker| {
            tracker
                .objects
                .segments
                .get(&seg)
                .into_iter()
                .for_each(|watch| watch.before_unregister())
        });
        self.release(Object::Segment(seg), || self.inner.unregister_seg(seg))
    }

    fn import_seg(
        &self,
        seg: &Seg,
        token: Option<Token>,
        cfg: &ImportSegCfg,
    ) -> Result<TargetSegInfo> {
        let import = self.inner.import_seg(seg, token, cfg)?;
        self.track(|tracker| {
            _ = tracker
                .objects
                .remote_segments
                .insert(import.handle, (seg.eid, seg.token_id))
        });
        Ok(import)
    }

    fn unimport_seg(&self, seg: TargetSegHandle) -> Result<()> {
        self.release(Object::RemoteSegment(seg), || self.inner.unimport_seg(seg))
    }

    fn create_jfc(&self, cfg: &JfcCfg) -> Result<JfcInfo> {
        self.inner.create_jfc(cfg).inspect(|jfc| self.add_jfc(jfc))
    }

    fn active_jfc(&self, jfc: JfcHandle) -> Result<JfcInfo> {
        self.inner.active_jfc(jfc).inspect(|jfc| self.add_jfc(jfc))
    }

    fn create_jfs(&self, cfg: &JfsCfg) -> Result<JfsInfo> {
        self.check_rnr_retry(cfg);
        self.inner.create_jfs(cfg).inspect(|jfs| self.add_jfs(jfs))
    }

    fn active_jfs(&self, jfs: JfsHandle) -> Result<JfsInfo> {
        self.inner.active_jfs(jfs).inspect(|jfs| self.add_jfs(jfs))
    }

    fn modify_jfs(&self, jfs: JfsHandle, attr: &JfsAttr) -> Result<()> {
        self.modified(
            QueueHandle::Jfs(jfs),
            attr.state.is_some(),
            self.inner.modify_jfs(jfs, attr),
        )
    }

    fn deactive_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.deactivated(QueueHandle::Jfs(jfs), self.inner.deactive_jfs(jfs))
    }

    fn delete_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.release(Object::Queue(QueueHandle::Jfs(jfs)), || {
            self.inner.delete_jfs(jfs)
        })
    }

    fn delete_jfs_batch(&self, jfss: &[JfsHandle]) -> Listed {
        self.delete_all(jfss, QueueHandle::Jfs, self.inner.delete_jfs_batch(jfss))
    }

    fn create_jfr(&self, cfg: &JfrCfg) -> Result<JfrInfo> {
        self.inner.create_jfr(cfg).inspect(|jfr| self.add_jfr(jfr))
    }

    fn active_jfr(&self, jfr: JfrHandle) -> Result<JfrInfo> {
        self.inner.active_jfr(jfr).inspect(|jfr| self.add_jfr(jfr))
    }

    fn modify_jfr(&self, jfr: JfrHandle, attr: &JfrAttr) -> Result<()> {
        self.modified(
            QueueHandle::Jfr(jfr),
            attr.state.is_some(),
            self.inner.modify_jfr(jfr, attr),
        )
    }

    fn deactive_jfr(&self, jfr: JfrHandle) -> Result<()> {
        self.deactivated(QueueHandle::Jfr(jfr), self.inner.deactive_jfr(jfr))
    }

    fn delete_jfr(&self, jfr: JfrHandle) -> Result<()> {
        self.release(Object::Queue(QueueHandle::Jfr(jfr)), || {
            self.inner.delete_jfr(jfr)
        })
    }

    fn delete_jfr_batch(&self, jfrs: &[JfrHandle]) -> Listed {
        self.delete_all(jfrs, QueueHandle::Jfr, self.inner.delete_jfr_batch(jfrs))
    }

    fn create_jetty(&self, cfg: &JettyCfg) -> Result<JettyInfo> {
        self.check_rnr_retry(&cfg.jfs);
        self.inner
            .create_jetty(cfg)
            .inspect(|jetty| self.add_jetty(jetty))
    }

    fn active_jetty(&self, jetty: JettyHandle) -> Result<JettyInfo> {
        self.inner
            .active_jetty(jetty)
            .inspect(|jetty| self.add_jetty(jetty))
    }

    fn modify_jetty(&self, jetty: JettyHandle, attr: &JettyAttr) -> Result<()> {
        self.modified(
            QueueHandle::Jetty(jetty),
            attr.state.is_some(),
            self.inner.modify_jetty(jetty, attr),
        )
    }

    fn deactive_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.deactivated(QueueHandle::Jetty(jetty), self.inner.deactive_jetty(jetty))
    }

    fn delete_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.release(Object::Queue(QueueHandle::Jetty(jetty)), || {
            self.inner.delete_jetty(jetty)
        })
    }

    fn delete_jetty_batch(&self, jetties: &[JettyHandle]) -> Listed {
        self.delete_all(
            jetties,
            QueueHandle::Jetty,
            self.inner.delete_jetty_batch(jetties),
        )
    }

    fn import_jfr(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        self.imported(self.inner.import_jfr(remote, token))
    }

    fn import_jfr_ex(&self, remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo> {
        self.imported(self.inner.import_jfr_ex(remote, token, tp))
    }

    fn unimport_jfr(&self, target: TargetHandle) -> Result<()> {
        self.release(Object::Target(target), || self.inner.unimport_jfr(target))
    }

    fn import_jetty(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        self.imported(self.inner.import_jetty(remote, token))
    }

    fn import_jetty_ex(
        &self,
        remote: &RJetty,
        token: Token,
        tp: &ActiveTpCfg,
    ) -> Result<TargetInfo> {
        self.imported(self.inner.import_jetty_ex(remote, token, tp))
    }

    fn unimport_jetty(&self, target: TargetHandle) -> Result<()> {
        self.release(Object::Target(target), || self.inner.unimport_jetty(target))
    }

    fn import_jetty_async(
        &self,
        notifier: NotifierHandle,
        remote: &RJetty,
        token: Token,
        user_ctx: u64,
        timeout: Option<Duration>,
    ) -> Result<TargetInfo> {
        self.imported(
            self.inner
                .import_jetty_async(notifier, remote, token, user_ctx, timeout),
        )
    }

    fn unimport_jetty_async(&self, target: TargetHandle) -> Result<()> {
        self.release(Object::Target(target), || {
            self.inner.unimport_jetty_async(target)
        })
    }

    fn bind_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.bound(jetty, Some(target), self.inner.bind_jetty(jetty, target))
    }

    fn bind_jetty_ex(
        &self,
        jetty: JettyHandle,
        target: TargetHandle,
        tp: &ActiveTpCfg,
    ) -> Result<()> {
        self.bound(
            jetty,
            Some(target),
            self.inner.bind_jetty_ex(jetty, target, tp),
        )
    }

    fn bind_jetty_async(
        &self,
        notifier: NotifierHandle,
        jetty: JettyHandle,
        target: TargetHandle,
        user_ctx: u64,
        timeout: Option<Duration>,
    ) -> Result<()> {
        self.bound(
            jetty,
            Some(target),
            self.inner
                .bind_jetty_async(notifier, jetty, target, user_ctx, timeout),
        )
    }

    fn unbind_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.bound(jetty, None, self.inner.unbind_jetty(jetty))
    }

    fn unbind_jetty_async(&self, jetty: JettyHandle) -> Result<()> {
        self.bound(jetty, None, self.inner.unbind_jetty_async(jetty))
    }
}
