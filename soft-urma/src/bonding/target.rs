//! A peer's queue, imported on each member that both sides have.

use std::sync::Arc;

use urma_provider_api::{
    ImportSegCfg, RJetty, RemoteSge, Result, TargetHandle, TargetInfo, TargetSegHandle, TargetType,
    Token,
};

use super::listing::{MemberQueue, QueueListing};
use super::segments::no_shared_member;
use super::spread::{Lane, Spread};

/// Bindings and stored requests share it, so it may outlive the application's unimport.
pub(super) struct Target {
    /// With the bonding EID and id.
    pub(super) remote: RJetty,
    /// Whether it wants messages numbered.
    pub(super) msn: bool,
    members: Spread<TargetInfo>,
    /// The peer's segments for probes, with their addresses.
    health: Spread<(TargetSegHandle, u64)>,
}

impl Target {
    pub(super) fn import(
        mut remote: RJetty,
        listing: &QueueListing,
        token: Option<Token>,
        lanes: &[Arc<Lane>],
    ) -> Result<Self> {
        let theirs = |lane: &Lane| -> Option<&MemberQueue> {
            listing
                .members
                .iter()
                .find(|queue| queue.index == lane.index())
        };
        let members = Spread::create(
            lanes.iter().filter(|lane| theirs(lane).is_some()),
            |lane| {
                let mut member = remote;
                member.id = theirs(lane).map(|queue| queue.id).unwrap_or_default();
                match remote.target_type {
                    TargetType::Jfr => lane.ops.import_jfr(&member, token),
                    _ => lane.ops.import_jetty(&member, token),
                }
            },
            |ops, target| match target.remote.target_type {
                TargetType::Jfr => ops.unimport_jfr(target.handle),
                _ => ops.unimport_jetty(target.handle),
            },
        )?;
        let Some((_, first)) = members.iter().next() else {
            let indices = listing.members.iter().map(|queue| queue.index);
            return Err(no_shared_member("queue", indices, lanes));
        };
        remote.order_type = first.remote.order_type;

        let health_seg = |lane: &Lane| theirs(lane)?.health;
        let health = Spread::create(
            lanes.iter().filter(|lane| health_seg(lane).is_some()),
            |lane| {
                let seg = health_seg(lane).unwrap_or_default();
                let imported = lane.ops.import_seg(&seg, None, &ImportSegCfg::default())?;
                Ok((imported.handle, seg.va))
            },
            |ops, (seg, _)| ops.unimport_seg(seg),
        )?;
        Ok(Self {
            remote,
            msn: listing.msn,
            members,
            health,
        })
    }

    pub(super) fn is_on(&self, member: u8) -> bool {
        self.members.find(member).is_some()
    }

    pub(super) fn on(&self, member: u8) -> Result<TargetHandle> {
        Ok(self.members.on(member, "the target")?.handle)
    }

    /// The byte that probes of this member write, if the peer has one.
    pub(super) fn probed_byte(&self, member: u8) -> Option<RemoteSge> {
        let (_, (seg, va)) = self.health.find(member)?;
        Some(RemoteSge::new(va, 1, seg.into()))
    }
}
