//! Registered and imported memory, each on every member.
#![allow(unsafe_code)] // Passes the caller's promise about registered memory on.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use urma_provider_api::{
    ContextTag, Eid, Error, ImportSegCfg, Result, Seg, SegCfg, SegHandle, SegInfo, Sge, Status,
    TargetSegHandle, Token, TokenIdHandle,
};

use super::directory::{Directory, Lent, Subject};
use super::listing::{Record, SegListing};
use super::spread::{Lane, Spread};
use super::table::Table;

const CACHE_ENTRIES: usize = 10_240;

struct Segment {
    members: Spread<SegInfo>,
    token_id: u32,
    dummy: Option<TokenIdHandle>,
    _listing: Lent,
}

pub(super) struct Segments {
    registered: Table<SegHandle, Segment>,
    imported: Table<TargetSegHandle, Spread<TargetSegHandle>>,
    /// Dummies: each member gives a segment a token id of its own.
    token_ids: Table<TokenIdHandle, ()>,
}

impl Segments {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            registered: Table::new(tag),
            imported: Table::new(tag),
            token_ids: Table::new(tag),
        }
    }

    pub(super) fn alloc_token_id(&mut self) -> TokenIdHandle {
        self.token_ids.insert(())
    }

    pub(super) fn free_token_id(&mut self, token_id: TokenIdHandle) -> Result<()> {
        match self
            .registered
            .values()
            .any(|segment| segment.dummy == Some(token_id))
        {
            true => Err(Error::invalid("a segment still uses the token id [SEG-5]")),
            false => self.token_ids.remove(token_id),
        }
    }

    /// # Safety
    /// As for `register_seg`.
    pub(super) unsafe fn register(
        &mut self,
        cfg: &SegCfg,
        lanes: &[Arc<Lane>],
        directory: &Directory,
    ) -> Result<SegInfo> {
        cfg.token_id
            .map(|dummy| self.token_ids.get(dummy))
            .transpose()?;
        let mut member_cfg = *cfg;
        member_cfg.token_id = None;
        let members = Spread::create(
            lanes,
            // SAFETY: the caller's promise holds until all of them are unregistered.
            |lane| unsafe { lane.ops.register_seg(&member_cfg) },
            |ops, seg| ops.unregister_seg(seg.handle),
        )?;
        let listing = listing_of(&members);
        let mut seg = listing[0].1;
        seg.eid = directory.ops().info().eid;
        seg.uasid = 0;
        seg.token_id = directory.take_token_id();
        let record = Record::of_seg(&listing, cfg.token_policy);
        let listed = directory.publish(Subject::Seg(seg.token_id), record);
        let handle = self.registered.insert(Segment {
            members,
            token_id: seg.token_id,
            dummy: cfg.token_id,
            _listing: listed.inspect_err(|_| directory.release_token_id(seg.token_id))?,
        });
        Ok(SegInfo::new(handle, seg))
    }

    pub(super) fn unregister(&mut self, seg: SegHandle, directory: &Directory) -> Result<()> {
        self.registered.get(seg)?.members.delete()?;
        directory.release_token_id(self.registered.remove(seg)?.token_id);
        Ok(())
    }

    pub(super) fn listing(&self, seg: SegHandle) -> Result<SegListing> {
        Ok(listing_of(&self.registered.get(seg)?.members))
    }

    /// The SGE for one member. With no segment there, the request fails in its record (SEG-13).
    pub(super) fn on_member(&self, sge: &Sge, member: u8) -> Result<Sge> {
        let seg = match sge.seg.map(|seg| (seg, self.registered.get(seg))) {
            Some((_, Ok(segment))) => Some(segment.members.on(member, "the segment")?.handle),
            Some((seg, Err(error))) if seg.context() != self.registered.tag() => return Err(error),
            _ => None,
        };
        Ok(Sge::new(sge.addr, sge.len, seg))
    }

    pub(super) fn import(
        &mut self,
        listing: &SegListing,
        token: Option<Token>,
        cfg: &ImportSegCfg,
        lanes: &[Arc<Lane>],
    ) -> Result<TargetSegHandle> {
        let theirs = |lane: &Lane| listing.iter().find(|&&(index, _)| index == lane.index());
        let members = Spread::create(
            lanes.iter().filter(|lane| theirs(lane).is_some()),
            |lane| {
                let seg = theirs(lane).map_or_else(Seg::default, |&(_, seg)| seg);
                Ok(lane.ops.import_seg(&seg, token, cfg)?.handle)
            },
            |ops, seg| ops.unimport_seg(seg),
        )?;
        match members.len() {
            0 => Err(no_shared_member(
                "segment",
                listing.iter().map(|&(index, _)| index),
                lanes,
            )),
            _ => Ok(self.imported.insert(members)),
        }
    }

    /// Requests that may be posted again keep it imported on the members.
    pub(super) fn imported(&self, seg: TargetSegHandle) -> Result<&Spread<TargetSegHandle>> {
        self.imported.get(seg)
    }

    pub(super) fn unimport(&mut self, seg: TargetSegHandle) -> Result<()> {
        self.imported.remove(seg).map(drop)
    }

    pub(super) fn census(&self) -> [Option<String>; 3] {
        [
            self.registered.census(),
            self.imported.census(),
            self.token_ids.census(),
        ]
    }
}

fn listing_of(members: &Spread<SegInfo>) -> SegListing {
    members
        .iter()
        .map(|(lane, info)| (lane.index(), info.seg))
        .collect()
}

pub(super) fn no_shared_member(
    what: &str,
    theirs: impl Iterator<Item = u8>,
    ours: &[Arc<Lane>],
) -> Error {
    let theirs = Vec::from_iter(theirs);
    let ours = Vec::from_iter(ours.iter().map(|lane| lane.index()));
    Error::new(
        Status::FAIL,
        format!(
            "the peer's {what} is on members {theirs:?}, and this context has {ours:?}; give both \
             sides the same bonding level and ports [BOND-5]"
        ),
    )
}

/// The answers of peers' directories, by EID and token id. Nothing tells it that one is stale.
#[derive(Default)]
pub(super) struct SegCache {
    records: FxHashMap<(Eid, u32), Record>,
    oldest_first: VecDeque<(Eid, u32)>,
}

impl SegCache {
    pub(super) fn get(&self, seg: &Seg) -> Option<Record> {
        self.records.get(&(seg.eid, seg.token_id)).copied()
    }

    pub(super) fn insert(&mut self, seg: &Seg, record: Record) {
        let key = (seg.eid, seg.token_id);
        if self.records.insert(key, record).is_none() {
            self.oldest_first.push_back(key);
        }
        if self.oldest_first.len() > CACHE_ENTRIES {
            self.oldest_first
                .pop_front()
                .map(|oldest| self.records.remove(&oldest));
        }
    }
}
