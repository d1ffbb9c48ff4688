//! Finds out what is behind a peer's id, and imports that.

use std::sync::Arc;

use urma_provider_api::{
    Error, RJetty, Result, Seg, TargetHandle, TargetInfo, TargetType, Token, TpType, TransMode,
};

use crate::bonding::bond::Bond;
use crate::bonding::directory::Subject;
use crate::bonding::listing::{QueueListing, SegListing};
use crate::bonding::target::Target;
use crate::check::Kind;

impl Bond {
    pub(super) fn look_up_seg(&self, seg: &Seg) -> Result<SegListing> {
        let known = self.with(|state| {
            let blob = state
                .seg_blobs
                .iter()
                .find(|(key, _)| *key == (seg.eid, seg.token_id));
            let cached = state.seg_cache.get(seg).map(|record| record.to_seg(*seg));
            cached.or_else(|| blob.map(|(_, listing)| listing.clone()))
        });
        if let Some(listing) = known {
            return Ok(listing);
        }
        let record = self.directory.ask(seg.eid, Subject::Seg(seg.token_id))?;
        self.with(|state| {
            if state.shared.settings.seg_cache {
                state.seg_cache.insert(seg, record);
            }
        });
        Ok(record.to_seg(*seg))
    }

    fn look_up_queue(&self, remote: &RJetty) -> Result<QueueListing> {
        let id = remote.id;
        let ask = |subject| Ok(self.directory.ask(id.eid, subject)?.to_queue());
        match remote.target_type {
            TargetType::Jfr => ask(Subject::Jfr(id.id)),
            TargetType::Jetty => {
                let blob = self.with(|state| {
                    state
                        .jetty_blobs
                        .iter()
                        .find(|(key, _)| *key == id)
                        .cloned()
                });
                blob.map_or_else(|| ask(Subject::Jetty(id.id)), |(_, listing)| Ok(listing))
            }
            _ => Err(Error::invalid(
                "a bonding device has no jetty groups [BOND-6]",
            )),
        }
    }

    pub(super) fn import_queue(
        &self,
        name: &str,
        remote: RJetty,
        token: Option<Token>,
    ) -> Result<TargetInfo> {
        let listing = self.look_up_queue(&remote);
        self.call(name, |state| {
            let target = Target::import(remote, &listing?, token, state.lanes.all())?;
            let is_single_path = !state.shared.settings.fails_over()
                && remote.trans_mode == TransMode::Rc
                && remote.tp_type == TpType::Rtp;
            if remote.id.eid == self.info.eid && !is_single_path {
                let RJetty { id, trans_mode, tp_type, .. } = remote;
                self.report.finding(
                    Kind::BondSameHost,
                    format_args!("queue {id}, imported for {trans_mode} on {tp_type}, is on this host's own bonding device"),
                );
            }
            let remote = target.remote;
            Ok(TargetInfo::new(state.targets.insert(Arc::new(target)), remote, 0))
        })
    }

    /// A binding or a stored request keeps the members' imports until it ends.
    pub(super) fn unimport_queue(&self, name: &str, target: TargetHandle) -> Result<()> {
        self.call(name, |state| state.targets.remove(target).map(drop))
    }

    /// liburma answers the advise calls itself, on any UB device (IMP-18).
    pub(super) fn advise(
        &self,
        name: &str,
        mode: Result<TransMode>,
        target: TargetHandle,
    ) -> Result<()> {
        self.call(name, |state| {
            match (mode?, state.targets.get(target)?.remote.trans_mode) {
                (TransMode::Rm, TransMode::Rm) => Ok(()),
                _ => Err(Error::invalid("both sides must be RM [IMP-18]")),
            }
        })
    }
}
