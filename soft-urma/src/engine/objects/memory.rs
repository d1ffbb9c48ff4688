//! Segments, local and imported, and token ids.

use urma_provider_api::{
    Access, Error, JettyState, Result, Seg, SegCfg, SegFlags, SegHandle, SegInfo, TargetSegHandle,
    TargetSegInfo, Token, TokenIdHandle, TokenIdInfo,
};

use super::check_token_policy;
use crate::engine::segments::{Guard, Segment};
use crate::engine::{Engine, Topic};
use crate::limits::{Feature, MAX_IMPORTS, MAX_SEGMENTS};
use crate::memory::Region;

const VALID_ACCESS: [Access; 4] = [
    Access::LOCAL_ONLY,
    Access::READ,
    Access::READ.union(Access::WRITE),
    Access::READ.union(Access::WRITE).union(Access::ATOMIC),
];

impl Engine {
    /// `region` is that of `cfg`, unless its range is no memory.
    pub(crate) fn register(&mut self, cfg: &SegCfg, region: Option<Region>) -> Result<SegInfo> {
        self.device.check_alive()?;
        let (va, len, access) = (cfg.va, cfg.len, cfg.access);
        let region = region.filter(|_| va != 0 && len != 0).ok_or_else(|| {
            Error::invalid(format!("va is {va:#x} and len {len}; neither may be 0, nor may their sum overflow [SEG-1, SEG-3]"))
        })?;
        if !VALID_ACCESS.contains(&access) {
            let valid = "LOCAL_ONLY, READ, READ | WRITE, or READ | WRITE | ATOMIC";
            return Err(Error::invalid(format!(
                "access is {access:?}; it must be {valid} [SEG-1, SEG-3]"
            )));
        }
        check_token_policy(cfg.token_policy)?;
        if cfg.flags.contains(SegFlags::DSVA) {
            return Err(Error::invalid(
                "dsva is set, but the software device shares no address space between hosts",
            ));
        }
        let remote_start = match cfg.flags.contains(SegFlags::USER_IOVA) {
            true => self.limits.require(Feature::UserIova).map(|()| cfg.iova)?,
            false => va,
        };
        if remote_start.checked_add(len).is_none() {
            return Err(Error::invalid(format!(
                "iova is {remote_start:#x} and len {len}, whose sum overflows"
            )));
        }
        MAX_SEGMENTS.check_room("the number of segments", self.segments.table.len())?;
        let token_id = match cfg.token_id {
            Some(handle) => *self.objects.token_ids.get(handle)?,
            None => self.segments.new_token_id(&mut self.rng)?,
        };

        let guard = Guard {
            policy: cfg.token_policy,
            token: cfg.token,
        };
        let owns_token_id = cfg.token_id.is_none();
        let handle = self.segments.insert(Segment {
            region,
            remote_start,
            access,
            guard,
            token_id,
            owns_token_id,
            revoked: false,
        });
        let mut seg = Seg::default();
        (seg.eid, seg.uasid, seg.va, seg.len) = (self.info.eid, self.info.uasid, remote_start, len);
        (seg.access, seg.token_policy, seg.flags, seg.token_id) =
            (access, cfg.token_policy, cfg.flags, token_id);
        Ok(SegInfo::new(handle, seg))
    }

    pub(crate) fn unregister(&mut self, seg: SegHandle) -> Result<()> {
        let start = self.segments.table.get(seg)?.region.start();
        if let Some(user) = self.posted_user_of(seg) {
            self.report.tally.mistake_unregistered_in_use += 1;
            self.report.log(
                Topic::Mistake,
                format_args!("the segment at {start:#x} was unregistered under {user} [SEG-13]"),
            );
        }
        self.end_loans_of(seg);
        self.segments.remove(seg)
    }

    /// A request that may yet touch the segment, in words.
    ///
    /// A posted receive touches nothing until a message takes it, so it is judged only then.
    fn posted_user_of(&self, seg: SegHandle) -> Option<String> {
        self.send_queues.values().find_map(|queue| {
            let live = match queue.state {
                JettyState::Ready => queue.wqes.len(),
                _ => (queue.taken_up - queue.first) as usize,
            };
            let wqe = queue
                .wqes
                .iter()
                .take(live)
                .find(|wqe| wqe.outcome.is_none() && wqe.buffers.uses(seg))?;
            Some(format!("a posted request of {queue}, {wqe}"))
        })
    }

    pub(crate) fn import_seg(&mut self, seg: &Seg, token: Option<Token>) -> Result<TargetSegInfo> {
        let token = self.token_to_show(seg.token_policy, token)?;
        MAX_IMPORTS.check_room(
            "the number of imported segments",
            self.objects.imported_segs.len(),
        )?;
        Ok(TargetSegInfo::new(
            self.objects.imported_segs.insert((seg.token_id, token)),
            0,
        ))
    }

    pub(crate) fn unimport_seg(&mut self, seg: TargetSegHandle) -> Result<()> {
        self.objects.imported_segs.remove(seg).map(drop)
    }

    pub(crate) fn alloc_token_id(&mut self) -> Result<TokenIdInfo> {
        let id = self.segments.new_token_id(&mut self.rng)?;
        Ok(TokenIdInfo::new(self.objects.token_ids.insert(id), id))
    }

    pub(crate) fn free_token_id(&mut self, handle: TokenIdHandle) -> Result<()> {
        let id = *self.objects.token_ids.get(handle)?;
        if let users @ 1.. = self.segments.with_token_id(id).len() {
            return Err(Error::invalid(format!(
                "token id {id} is used by segments ({users}), which must go first [SEG-5]"
            )));
        }
        self.segments.drop_token_id(id);
        self.objects.token_ids.remove(handle).map(drop)
    }
}
