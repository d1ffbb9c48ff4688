//! Registered memory, and the checks that guard it.

use std::collections::hash_map::Entry;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;
use urma_provider_api::{Access, ContextTag, Result, SegCfg, SegHandle, Sge, Token, TokenPolicy};

use super::sharers::Sharers;
use crate::engine::failure::Failure;
use crate::engine::table::{Table, missing};
use crate::limits::{MAX_SEGMENTS, TokenIds};
use crate::memory::{Region, Slice};
use crate::wire::{Refusal, frame};

/// What a peer must show to reach a segment or a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) struct Guard {
    pub(in crate::engine) policy: TokenPolicy,
    pub(in crate::engine) token: Token,
}

impl Guard {
    /// The owner's policy rules, whatever the importer believed (TOK-8).
    pub(in crate::engine) fn admits(self, shown: u32) -> bool {
        self.policy == TokenPolicy::None || self.token == Token(shown)
    }
}

pub(in crate::engine) struct Segment {
    region: Region,
    /// The address by which peers know its first byte.
    remote_start: u64,
    len: u64,
    access: Access,
    guard: Guard,
    token_id: u32,
    revoked: bool,
    /// How many pieces of it are named by requests in send queues.
    users: u32,
}

impl Segment {
    pub(in crate::engine) fn new(cfg: &SegCfg, region: Region, remote_start: u64) -> Self {
        Self {
            region,
            remote_start,
            len: cfg.len,
            access: cfg.access,
            guard: Guard {
                policy: cfg.token_policy,
                token: cfg.token,
            },
            token_id: 0,
            revoked: false,
            users: 0,
        }
    }

    pub(in crate::engine) fn start(&self) -> u64 {
        self.region.start()
    }

    pub(in crate::engine) fn has_users(&self) -> bool {
        self.users > 0
    }

    /// The local address of a peer's access, if it passes: token, range, then right (TOK-1).
    fn admit(&self, access: &frame::Access, len: u32, right: Access) -> Result<u64, Refusal> {
        Err(match (self.locate(access, len), right) {
            _ if !self.guard.admits(access.token.get()) => Refusal::WrongToken,
            _ if self.revoked => Refusal::Revoked,
            (None, _) => Refusal::OutOfRange,
            (Some(addr), _) if self.access.contains(right) => return Ok(addr),
            (_, Access::READ) => Refusal::NoReadRight,
            (_, Access::WRITE) => Refusal::NoWriteRight,
            _ => Refusal::NoAtomicRight,
        })
    }

    fn locate(&self, access: &frame::Access, len: u32) -> Option<u64> {
        let offset = access.addr.get().wrapping_sub(self.remote_start);
        let addr = offset.wrapping_add(self.region.start());
        self.region.slice(addr, len as usize).map(|_| addr)
    }
}

/// The segments that a token id opens.
enum Holders {
    /// The id was made for this segment, and goes when it does (SEG-4).
    Own(SegHandle),
    Allocated(Sharers),
}

/// Bytes of a segment, by name. The segment may go at any time, so each use looks it up again.
#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Piece {
    pub(in crate::engine) seg: SegHandle,
    pub(in crate::engine) addr: u64,
    pub(in crate::engine) len: u32,
}

impl Piece {
    /// At most `len` bytes from `offset`, which lies inside.
    pub(in crate::engine) fn part(self, offset: u32, len: u32) -> Self {
        Self {
            seg: self.seg,
            addr: self.addr + u64::from(offset),
            len: len.min(self.len - offset),
        }
    }
}

pub(in crate::engine) struct Segments {
    table: Table<SegHandle, Segment>,
    by_token_id: FxHashMap<u32, Holders>,
    numbering: TokenIds,
    rng: StdRng,
}

impl Segments {
    pub(in crate::engine) fn new(tag: ContextTag, numbering: TokenIds, rng: &mut impl Rng) -> Self {
        Self {
            table: Table::new(tag),
            by_token_id: FxHashMap::default(),
            numbering,
            rng: StdRng::from_rng(rng),
        }
    }

    pub(in crate::engine) fn alloc_token_id(&mut self) -> Result<u32> {
        TokenIds::MAX.check_room("the number of token ids", self.by_token_id.len())?;
        loop {
            let id = self.numbering.draw(self.by_token_id.len(), &mut self.rng);
            if let Entry::Vacant(entry) = self.by_token_id.entry(id) {
                entry.insert(Holders::Allocated(Sharers::default()));
                return Ok(id);
            }
        }
    }

    /// Fails with the number of segments that still use it.
    pub(in crate::engine) fn free_token_id(&mut self, id: u32) -> Result<(), usize> {
        if let Some(Holders::Allocated(sharers)) = self.by_token_id.get(&id)
            && sharers.len() > 0
        {
            return Err(sharers.len());
        }
        self.by_token_id.remove(&id);
        Ok(())
    }

    /// Adds a segment under an allocated token id, or one of its own, and returns that id too.
    pub(in crate::engine) fn insert(
        &mut self,
        mut segment: Segment,
        allocated: Option<u32>,
    ) -> Result<(SegHandle, u32)> {
        MAX_SEGMENTS.check_room("the number of segments", self.table.len())?;
        let token_id = allocated.map_or_else(|| self.alloc_token_id(), Ok)?;
        segment.token_id = token_id;
        let (start, len) = (segment.remote_start, segment.len);
        let handle = self.table.insert(segment);
        match self.by_token_id.get_mut(&token_id) {
            Some(Holders::Allocated(sharers)) if allocated.is_some() => {
                sharers.insert(handle, start, len)
            }
            _ => _ = self.by_token_id.insert(token_id, Holders::Own(handle)),
        }
        Ok((handle, token_id))
    }

    pub(in crate::engine) fn remove(&mut self, handle: SegHandle) -> Result<()> {
        let segment = self.table.remove(handle)?;
        match self.by_token_id.get_mut(&segment.token_id) {
            Some(Holders::Allocated(sharers)) => {
                sharers.remove(handle, segment.remote_start, segment.len)
            }
            _ => _ = self.by_token_id.remove(&segment.token_id),
        }
        Ok(())
    }

    /// Forgets every segment, whose memory may be gone already.
    pub(in crate::engine) fn clear(&mut self) {
        self.table.clear();
    }

    pub(in crate::engine) fn census(&self) -> Option<String> {
        self.table.census()
    }

    pub(in crate::engine) fn get(&self, seg: SegHandle) -> Result<&Segment> {
        self.table.get(seg)
    }

    pub(in crate::engine) fn contains(&self, seg: SegHandle) -> bool {
        self.table.find(seg).is_some()
    }

    /// Counts a request in or out, so that unregistering need not search for one.
    #[inline]
    pub(in crate::engine) fn add_users(&mut self, seg: SegHandle, change: i32) {
        if let Some(segment) = self.table.find_mut(seg) {
            segment.users = segment.users.saturating_add_signed(change);
        }
    }

    /// The bytes, unless their segment has gone.
    pub(in crate::engine) fn slice(&self, piece: Piece) -> Option<Slice<'_>> {
        self.table
            .find(piece.seg)?
            .region
            .slice(piece.addr, piece.len as usize)
    }

    /// The bytes for a peer to write, unless it has lost its right since it was checked.
    pub(in crate::engine) fn remote_slice(&self, piece: Piece) -> Result<Slice<'_>, Refusal> {
        let segment = self.table.find(piece.seg).ok_or(Refusal::NoSegment)?;
        if segment.revoked {
            return Err(Refusal::Revoked);
        }
        segment
            .region
            .slice(piece.addr, piece.len as usize)
            .ok_or(Refusal::OutOfRange)
    }

    /// Checks a local SGE. A foreign segment refuses the post; other faults fail the request.
    #[inline]
    pub(in crate::engine) fn check_local(&self, sge: &Sge) -> Result<Result<Piece, Failure>> {
        let Some(seg) = sge.seg else {
            return Ok(Err(Failure::NoLocalSegment));
        };
        let (addr, len) = (sge.addr, sge.len);
        Ok(match self.table.find(seg) {
            Some(segment) if segment.region.slice(addr, len as usize).is_some() => {
                Ok(Piece { seg, addr, len })
            }
            Some(_) => Err(Failure::OutsideLocalSegment { addr, len }),
            None if self.table.is_foreign(seg) => return Err(missing::<SegHandle>(true)),
            None => Err(Failure::Unregistered),
        })
    }

    /// Checks a peer's access, from its token id on.
    pub(in crate::engine) fn check_remote(
        &self,
        access: &frame::Access,
        len: u32,
        right: Access,
    ) -> Result<Piece, Refusal> {
        let admit = |seg| {
            let segment = self.table.find(seg).ok_or(Refusal::NoSegment)?;
            segment
                .admit(access, len, right)
                .map(|addr| Piece { seg, addr, len })
        };
        let sharers = match self.by_token_id.get(&access.token_id.get()) {
            Some(&Holders::Own(seg)) => return admit(seg),
            Some(Holders::Allocated(sharers)) => sharers,
            None => return Err(Refusal::NoSegment),
        };
        let holds = |&seg: &SegHandle| {
            (self.table.find(seg)).is_some_and(|segment| segment.locate(access, len).is_some())
        };
        let mut refusal = None;
        for seg in sharers.around(access.addr.get()).filter(holds) {
            match admit(seg) {
                Ok(piece) => return Ok(piece),
                Err(cause) => refusal = Some(cause),
            }
        }
        // The segment that was meant gives the reason, or else any one does.
        match refusal {
            Some(cause) => Err(cause),
            None => admit(sharers.all().next().ok_or(Refusal::NoSegment)?),
        }
    }

    /// Ends remote access to every segment of a token id, if `token` opens one of them (OP-5).
    pub(in crate::engine) fn revoke(&mut self, token_id: u32, token: u32) {
        let (own, sharers) = match self.by_token_id.get(&token_id) {
            Some(&Holders::Own(seg)) => (Some(seg), None),
            Some(Holders::Allocated(sharers)) => (None, Some(sharers)),
            None => return,
        };
        let holders = || {
            own.into_iter()
                .chain(sharers.into_iter().flat_map(Sharers::all))
        };
        if (holders().filter_map(|seg| self.table.find(seg)))
            .any(|segment| segment.guard.admits(token))
        {
            for seg in holders() {
                if let Some(segment) = self.table.find_mut(seg) {
                    segment.revoked = true;
                }
            }
        }
    }
}
