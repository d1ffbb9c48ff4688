//! What lies below all the rooms, and is lent to whichever one is at work.

use std::net::SocketAddr;
use std::sync::Arc;

use rand::Rng;
use urma_provider_api::ContextInfo;

use super::completions::Completions;
use super::device::Device;
use super::memory::{BufferPools, Segments};
use super::report::Report;
use crate::faults::OpCounts;
use crate::limits::Limits;
use crate::observe::DeferredLog;
use crate::time::Instant;

pub(super) struct Commons {
    pub(super) info: ContextInfo,
    is_on_loopback: bool,
    pub(super) limits: Limits,
    pub(super) device: Device,
    pub(super) segments: Segments,
    pub(super) pools: BufferPools,
    pub(super) completions: Completions,
    pub(super) report: Report,
}

impl Commons {
    pub(super) fn new(
        info: ContextInfo,
        limits: Limits,
        op_counts: Arc<OpCounts>,
        log: Arc<DeferredLog>,
        rng: &mut impl Rng,
    ) -> Self {
        Self {
            info,
            is_on_loopback: info.eid.ip().is_loopback(),
            limits,
            device: Device::new(op_counts),
            segments: Segments::new(info.tag, limits.token_ids, rng),
            pools: BufferPools::new(),
            completions: Completions::new(info.tag),
            report: Report::new(log),
        }
    }

    /// The latest time that the engine has been given.
    pub(super) fn now(&self) -> Instant {
        self.report.now()
    }

    /// Between loopback addresses, packets need no checksum.
    pub(super) fn is_local(&self, peer: SocketAddr) -> bool {
        peer.ip().is_loopback() && self.is_on_loopback
    }
}

#[cfg(test)]
impl Commons {
    /// Those of a context on 127.0.0.1, for a room that is tested alone.
    pub(super) fn for_test() -> Self {
        use rand::SeedableRng;
        let eid = std::net::IpAddr::from([127, 0, 0, 1]).into();
        let info = ContextInfo::new(urma_provider_api::ContextTag::unique(), eid, 0, 1);
        let limits = Limits::of(crate::Profile::Full);
        Self::new(
            info,
            limits,
            Arc::default(),
            Arc::new(DeferredLog::new()),
            &mut rand::rngs::StdRng::seed_from_u64(0),
        )
    }
}
