//! On udma, the kernels of both hosts shake hands before RTP carries anything (IMP-6). Nothing has
//! to travel for that here, but a partition keeps it from happening.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use urma_provider_api::wrap::WrapOps;
use urma_provider_api::{
    Error, JettyHandle, JfcHandle, Ops, RJetty, Result, Status, TargetHandle, TargetInfo, Token,
    TpType, TransMode,
};

use crate::sync::global::Mutex;

/// Upstream promises only that it is at most 30 s (IMP-8).
const PATIENCE: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_millis(10);

/// What a handshake needs of the provider.
pub(crate) trait Reach: Send + Sync {
    /// Whether a partition covers this peer now.
    fn is_cut_off(&self, own: IpAddr, peer: IpAddr) -> bool;

    /// Counts and logs a refusal.
    fn report(&self, call: &str, error: &Error);
}

pub(crate) struct Handshaking {
    inner: Arc<dyn Ops>,
    reach: Box<dyn Reach>,
    /// The peers of RC imports on RTP, which shake hands at the bind.
    at_bind: Mutex<FxHashMap<TargetHandle, IpAddr>>,
}

impl Handshaking {
    pub(crate) fn new(inner: Arc<dyn Ops>, reach: impl Reach + 'static) -> Self {
        Self {
            inner,
            reach: Box::new(reach),
            at_bind: Mutex::default(),
        }
    }

    fn shake_hands(&self, call: &str, peer: IpAddr) -> Result<()> {
        let is_cut_off = || self.reach.is_cut_off(self.inner.info().eid.ip(), peer);
        if !is_cut_off() {
            return Ok(());
        }
        // A wait on a JFCE of its own sleeps on the context's clock, and takes nobody's event.
        let jfce = self.inner.create_jfce()?.handle;
        let deadline = self.inner.now() + PATIENCE;
        while is_cut_off() && self.inner.now() < deadline {
            self.inner
                .wait_jfc(jfce, &mut [JfcHandle::default()], Some(RETRY))?;
        }
        self.inner.delete_jfce(jfce)?;
        if self.inner.now() < deadline {
            return Ok(());
        }
        let reason = format!(
            "{peer} did not answer RTP's handshake within {PATIENCE:?} [udma: IMP-6, IMP-8]"
        );
        let error = Error::new(Status::ETIMEOUT, reason);
        self.reach.report(call, &error);
        Err(error)
    }

    fn before_import(&self, call: &str, remote: &RJetty) -> Result<()> {
        match (remote.trans_mode, remote.tp_type) {
            (TransMode::Rm, TpType::Rtp) => self.shake_hands(call, remote.id.eid.ip()),
            _ => Ok(()),
        }
    }
}

impl WrapOps for Handshaking {
    fn inner(&self) -> &dyn Ops {
        &*self.inner
    }

    fn import_jfr(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        self.before_import("import_jfr", remote)?;
        self.inner.import_jfr(remote, token)
    }

    fn import_jetty(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        self.before_import("import_jetty", remote)?;
        let target = self.inner.import_jetty(remote, token)?;
        if (remote.trans_mode, remote.tp_type) == (TransMode::Rc, TpType::Rtp) {
            self.at_bind
                .lock()
                .insert(target.handle, remote.id.eid.ip());
        }
        Ok(target)
    }

    fn unimport_jetty(&self, target: TargetHandle) -> Result<()> {
        self.inner.unimport_jetty(target)?;
        self.at_bind.lock().remove(&target);
        Ok(())
    }

    fn bind_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        let peer = self.at_bind.lock().get(&target).copied();
        peer.map_or(Ok(()), |peer| self.shake_hands("bind_jetty", peer))?;
        self.inner.bind_jetty(jetty, target)
    }
}
