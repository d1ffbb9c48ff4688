//! Watching one case's calls: which one hangs, and what the provider was seen to do.

#![allow(unsafe_code)] // Passes unsafe calls on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use urma_provider_api::wrap::{WrapOps, WrapProvider, Wrapped};
use urma_provider_api::*;

use crate::system::lock;

#[derive(Default)]
pub(crate) struct Watch {
    /// The calls under way, oldest first.
    calls: Mutex<Vec<(ThreadId, &'static str, Instant)>>,
    seen: Mutex<BTreeSet<String>>,
    gave_up: AtomicBool,
}

impl Watch {
    pub(crate) fn provider(self: &Arc<Self>, inner: Arc<dyn Provider>) -> Arc<dyn Provider> {
        let watch = Arc::clone(self);
        Arc::new(Wrapped(Watched { inner, watch }))
    }

    pub(crate) fn context(self: &Arc<Self>, inner: Arc<dyn Ops>) -> Arc<dyn Ops> {
        let watch = Arc::clone(self);
        Arc::new(Wrapped(Watched { inner, watch }))
    }

    /// A call that has been under way for longer than this.
    pub(crate) fn hung(&self, limit: Duration) -> Option<&'static str> {
        let &(_, call, since) = lock(&self.calls).first()?;
        (since.elapsed() > limit).then_some(call)
    }

    /// The kinds of record, event and refusal so far. They have no counts, ids or order, so that
    /// two runs on one device agree.
    pub(crate) fn seen(&self) -> Vec<String> {
        lock(&self.seen).iter().cloned().collect()
    }

    pub(crate) fn note_giving_up(&self) {
        self.gave_up.store(true, Ordering::Relaxed);
    }

    pub(crate) fn gave_up(&self) -> bool {
        self.gave_up.load(Ordering::Relaxed)
    }

    /// Makes a call, and watches it.
    pub(crate) fn during<T>(
        &self,
        call: &'static str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.enter(call);
        let result = make();
        self.leave(call, result.as_ref().err());
        result
    }

    fn post(
        &self,
        call: &'static str,
        make: impl FnOnce() -> Result<(), ListError>,
    ) -> Result<(), ListError> {
        self.enter(call);
        let result = make();
        self.leave(call, result.as_ref().err().map(|refusal| &refusal.error));
        result
    }

    fn enter(&self, call: &'static str) {
        lock(&self.calls).push((thread::current().id(), call, Instant::now()));
    }

    fn leave(&self, call: &'static str, error: Option<&Error>) {
        let this = thread::current().id();
        lock(&self.calls).retain(|&(thread, ..)| thread != this);
        if let Some(error) = error {
            self.see(format!("{call} gives {}", error.status()));
        }
    }

    fn see(&self, fact: String) {
        lock(&self.seen).insert(fact);
    }

    fn see_records(&self, source: &str, crs: &[Cr], count: usize) {
        for cr in crs.iter().take(count) {
            let side = if cr.is_recv() { "receive" } else { "send" };
            self.see(format!("{source} {side} record {}", cr.status));
        }
    }
}

struct Watched<T: ?Sized> {
    inner: Arc<T>,
    watch: Arc<Watch>,
}

macro_rules! watched {
    ($($call:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $call(&self, $($argument: $ty),*) -> $result {
            self.watch.during(stringify!($call), || self.inner.$call($($argument),*))
        }
    )*};
}

impl WrapProvider for Watched<dyn Provider> {
    fn inner(&self) -> &dyn Provider {
        &*self.inner
    }

    watched! {
        init(attr: &InitAttr) -> Result<()>;
        uninit() -> Result<()>;
        devices() -> Result<Vec<Device>>;
        query_device(device: &Device) -> Result<DeviceAttr>;
        create_context(device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>>;
        delete_context(context: &dyn Ops) -> Result<()>;
    }
}

macro_rules! watched_posts {
    ($($call:ident($queue:ty, $request:ty);)*) => {$(
        unsafe fn $call(&self, queue: $queue, wrs: &[$request]) -> Result<(), ListError> {
            // SAFETY: the caller's promise.
            self.watch.post(stringify!($call), || unsafe { self.inner.$call(queue, wrs) })
        }
    )*};
}

impl WrapOps for Watched<dyn Ops> {
    fn inner(&self) -> &dyn Ops {
        &*self.inner
    }

    fn before(&self, call: &'static str) -> Result<()> {
        self.watch.enter(call);
        Ok(())
    }

    fn after(&self, call: &'static str, error: Option<&Error>) {
        self.watch.leave(call, error);
    }

    watched_posts! {
        post_jfs_wr(JfsHandle, SendWr<'_>);
        post_jfr_wr(JfrHandle, RecvWr<'_>);
        post_jetty_send_wr(JettyHandle, SendWr<'_>);
        post_jetty_recv_wr(JettyHandle, RecvWr<'_>);
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        let count = (self.watch).during("poll_jfc", || self.inner.poll_jfc(jfc, crs))?;
        self.watch.see_records("polled", crs, count);
        Ok(count)
    }

    fn flush_jfs(&self, jfs: JfsHandle, crs: &mut [Cr]) -> Result<usize> {
        let count = self.inner.flush_jfs(jfs, crs)?;
        self.watch.see_records("flushed", crs, count);
        Ok(count)
    }

    fn flush_jetty(&self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize> {
        let count = self.inner.flush_jetty(jetty, crs)?;
        self.watch.see_records("flushed", crs, count);
        Ok(count)
    }

    fn ack_jfc(&self, events: &[(JfcHandle, u32)]) -> Result<()> {
        self.watch.see("completion event".into());
        self.inner.ack_jfc(events)
    }

    fn get_async_event(&self) -> Result<AsyncEvent> {
        let event = self.inner.get_async_event()?;
        self.watch.see(format!("event {}", event.event_type));
        Ok(event)
    }
}
