//! Control calls that fail on demand, and resources that run out.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use urma_provider_api::wrap::WrapOps;
use urma_provider_api::{
    ContextTag, Error, JettyHandle, JfcHandle, JfrHandle, JfsHandle, ListError, Ops, Result,
    SegCfg, SegHandle, SegInfo, Status,
};

use super::kinds::{FailedCall, Quota, Resource};
use crate::sync::global::Mutex;

/// What a provider's contexts have done and hold, against the faults that are set. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Accounts>>);

#[derive(Default)]
struct Accounts {
    failures: Vec<FailedCall>,
    quotas: Vec<Quota>,
    /// How often each call that is to fail has been made, by context.
    calls: FxHashMap<(Option<ContextTag>, &'static str), u64>,
    /// Kept with or without a quota, since one may be set at any time.
    used: FxHashMap<Resource, u64>,
    lengths: FxHashMap<SegHandle, u64>,
}

impl Ledger {
    /// Calls count anew from here. What is held stays held.
    pub(crate) fn set(&self, failures: &[FailedCall], quotas: &[Quota]) {
        let mut accounts = self.0.lock();
        accounts.failures = failures.to_vec();
        accounts.quotas = quotas.to_vec();
        accounts.calls.clear();
    }

    /// Makes a call of the provider's own, unless it is to fail.
    pub(crate) fn provider_call<T>(
        &self,
        call: &'static str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let result = self.before(None, call).and_then(|()| work());
        self.after(call, result.is_ok());
        result
    }

    /// Takes what the call would create, even if it is refused, so that threads cannot overshoot.
    fn before(&self, context: Option<ContextTag>, call: &'static str) -> Result<()> {
        let mut accounts = self.0.lock();
        let room = match effect(call) {
            Some((resource, Effect::Takes)) => accounts.take(resource, 1),
            _ => Ok(()),
        };
        accounts.count(context, call).and(room)
    }

    fn after(&self, call: &str, has_succeeded: bool) {
        match (effect(call), has_succeeded) {
            (Some((resource, Effect::Takes)), false) | (Some((resource, Effect::Frees)), true) => {
                self.0.lock().free(resource, 1)
            }
            _ => {}
        }
    }
}

impl Accounts {
    fn count(&mut self, context: Option<ContextTag>, call: &'static str) -> Result<()> {
        let mut failures = self
            .failures
            .iter()
            .filter(|failure| failure.call == call)
            .peekable();
        if failures.peek().is_none() {
            return Ok(());
        }
        let made = self.calls.entry((context, call)).or_default();
        *made += 1;
        match failures.find(|failure| failure.nth == *made) {
            Some(failure) => Err(Error::new(
                failure.status,
                format!("an injected fault: {failure}"),
            )),
            None => Ok(()),
        }
    }

    fn take(&mut self, resource: Resource, amount: u64) -> Result<()> {
        let used = self.used.entry(resource).or_default();
        let before = *used;
        *used = before.wrapping_add(amount);
        let is_exceeded = |quota: &&Quota| {
            quota.resource == resource && before.saturating_add(amount) > quota.limit
        };
        match self.quotas.iter().find(is_exceeded) {
            Some(quota) => Err(Error::new(
                Status::ENOMEM,
                format!(
                    "an injected fault: {quota}, with {before} in use and {amount} more asked for"
                ),
            )),
            None => Ok(()),
        }
    }

    fn free(&mut self, resource: Resource, amount: u64) {
        let used = self.used.entry(resource).or_default();
        *used = used.wrapping_sub(amount);
    }
}

#[derive(Clone, Copy)]
enum Effect {
    Takes,
    Frees,
}

fn effect(call: &str) -> Option<(Resource, Effect)> {
    let (verb, object) = call.split_once('_')?;
    let object = object.trim_end_matches("_ex").trim_end_matches("_async");
    let (effect, is_import) = match verb {
        "create" | "alloc" | "register" => (Effect::Takes, false),
        "delete" | "free" | "unregister" => (Effect::Frees, false),
        "import" => (Effect::Takes, true),
        "unimport" => (Effect::Frees, true),
        _ => return None,
    };
    let resource = match object {
        "seg" if is_import => Resource::TargetSeg,
        _ if is_import => Resource::TargetJetty,
        _ => Resource::named(object)?,
    };
    Some((resource, effect))
}

/// Counts and logs the refusal of a call.
type Report = Box<dyn Fn(&str, &Error) + Send + Sync>;

/// A context whose control calls go through the provider's ledger.
pub(crate) struct Rationed {
    inner: Arc<dyn Ops>,
    ledger: Ledger,
    report: Report,
}

impl Rationed {
    pub(crate) fn new(
        inner: Arc<dyn Ops>,
        ledger: Ledger,
        report: impl Fn(&str, &Error) + Send + Sync + 'static,
    ) -> Self {
        let report = Box::new(report);
        Self {
            inner,
            ledger,
            report,
        }
    }

    fn free_batch(
        &self,
        resource: Resource,
        len: usize,
        result: Result<(), ListError>,
    ) -> Result<(), ListError> {
        let deleted = result
            .as_ref()
            .map_or_else(|stopped| stopped.index, |()| len);
        self.ledger.0.lock().free(resource, deleted as u64);
        result
    }
}

impl WrapOps for Rationed {
    fn inner(&self) -> &dyn Ops {
        &*self.inner
    }

    fn before(&self, call: &'static str) -> Result<()> {
        let admitted = self.ledger.before(Some(self.inner.info().tag), call);
        admitted.inspect_err(|error| (self.report)(call, error))
    }

    fn after(&self, call: &'static str, error: Option<&Error>) {
        self.ledger.after(call, error.is_none());
    }

    #[allow(unsafe_code)]
    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo> {
        let room = self.ledger.0.lock().take(Resource::Registered, cfg.len);
        let room = room.inspect_err(|error| (self.report)("register_seg", error));
        // SAFETY: the caller makes the same promise.
        let registered = room.and_then(|()| unsafe { self.inner.register_seg(cfg) });
        let mut accounts = self.ledger.0.lock();
        match &registered {
            Ok(seg) => _ = accounts.lengths.insert(seg.handle, cfg.len),
            Err(_) => accounts.free(Resource::Registered, cfg.len),
        }
        registered
    }

    fn unregister_seg(&self, seg: SegHandle) -> Result<()> {
        self.inner.unregister_seg(seg)?;
        let mut accounts = self.ledger.0.lock();
        let len = accounts.lengths.remove(&seg).unwrap_or_default();
        accounts.free(Resource::Registered, len);
        Ok(())
    }

    fn delete_jfc_batch(&self, jfcs: &[JfcHandle]) -> Result<(), ListError> {
        self.free_batch(Resource::Jfc, jfcs.len(), self.inner.delete_jfc_batch(jfcs))
    }

    fn delete_jfs_batch(&self, jfss: &[JfsHandle]) -> Result<(), ListError> {
        self.free_batch(Resource::Jfs, jfss.len(), self.inner.delete_jfs_batch(jfss))
    }

    fn delete_jfr_batch(&self, jfrs: &[JfrHandle]) -> Result<(), ListError> {
        self.free_batch(Resource::Jfr, jfrs.len(), self.inner.delete_jfr_batch(jfrs))
    }

    fn delete_jetty_batch(&self, jetties: &[JettyHandle]) -> Result<(), ListError> {
        self.free_batch(
            Resource::Jetty,
            jetties.len(),
            self.inner.delete_jetty_batch(jetties),
        )
    }
}
