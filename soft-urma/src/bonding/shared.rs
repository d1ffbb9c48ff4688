//! What all queues of a bonding context work with.

use std::collections::VecDeque;
use std::sync::Arc;

use urma_provider_api::{Cr, Eid, JfcHandle};

use super::health::Health;
use super::mode::Settings;
use super::report::Report;
use super::route::Router;
use super::segments::Segments;
use crate::config::BondTuning;

pub(super) struct Shared {
    /// The bonding EID.
    pub(super) eid: Eid,
    pub(super) settings: Settings,
    pub(super) tuning: BondTuning,
    pub(super) router: Router,
    pub(super) health: Health,
    pub(super) segments: Segments,
    pub(super) report: Arc<Report>,
    /// The records of requests that a failover took from one member and could give to no other.
    pub(super) stranded: VecDeque<(JfcHandle, Cr)>,
}
