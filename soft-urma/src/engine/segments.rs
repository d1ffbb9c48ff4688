//! Registered memory, and the checks that guard it.

use rand::Rng;
use rustc_hash::FxHashMap;
use urma_provider_api::{Access, ContextTag, Result, SegHandle, Sge, Token, TokenPolicy};

use super::failure::Failure;
use super::table::{Table, missing};
use crate::limits::Limit;
use crate::memory::{Region, Slice};
use crate::wire::{Refusal, frame};

/// UMQ keeps only this many bits of a token id (SEG-8).
const TOKEN_ID_BITS: u32 = 20;
/// Half the space, so that a free random id is soon found.
const MAX_TOKEN_IDS: Limit = Limit::new(1 << (TOKEN_ID_BITS - 1), "SEG-8");

/// What a peer must show to reach a segment or a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Guard {
    pub(super) policy: TokenPolicy,
    pub(super) token: Token,
}

impl Guard {
    /// The owner's policy rules, whatever the importer believed (TOK-8).
    pub(super) fn admits(self, shown: u32) -> bool {
        self.policy == TokenPolicy::None || self.token == Token(shown)
    }
}

pub(super) struct Segment {
    pub(super) region: Region,
    /// The address by which peers know its first byte.
    pub(super) remote_start: u64,
    pub(super) access: Access,
    pub(super) guard: Guard,
    pub(super) token_id: u32,
    /// The token id goes when the segment does (SEG-4).
    pub(super) owns_token_id: bool,
    pub(super) revoked: bool,
}

/// Bytes of a segment, by name. The segment may go at any time, so each use looks it up again.
#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    pub(super) seg: SegHandle,
    pub(super) addr: u64,
    pub(super) len: u32,
}

impl Piece {
    /// At most `len` bytes from `offset`, which lies inside.
    pub(super) fn part(self, offset: u32, len: u32) -> Self {
        Self {
            seg: self.seg,
            addr: self.addr + u64::from(offset),
            len: len.min(self.len - offset),
        }
    }
}

pub(super) struct Segments {
    pub(super) table: Table<SegHandle, Segment>,
    by_token_id: FxHashMap<u32, Vec<SegHandle>>,
}

impl Segments {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            table: Table::new(tag),
            by_token_id: FxHashMap::default(),
        }
    }

    pub(super) fn new_token_id(&mut self, rng: &mut impl Rng) -> Result<u32> {
        MAX_TOKEN_IDS.check_room("the number of token ids", self.by_token_id.len())?;
        loop {
            let id = rng.random_range(1..1 << TOKEN_ID_BITS);
            if let std::collections::hash_map::Entry::Vacant(entry) = self.by_token_id.entry(id) {
                entry.insert(Vec::new());
                return Ok(id);
            }
        }
    }

    pub(super) fn drop_token_id(&mut self, id: u32) {
        self.by_token_id.remove(&id);
    }

    pub(super) fn with_token_id(&self, id: u32) -> &[SegHandle] {
        self.by_token_id.get(&id).map_or(&[], Vec::as_slice)
    }

    pub(super) fn insert(&mut self, segment: Segment) -> SegHandle {
        let sharers = self.by_token_id.entry(segment.token_id).or_default();
        let handle = self.table.insert(segment);
        sharers.push(handle);
        handle
    }

    pub(super) fn remove(&mut self, handle: SegHandle) -> Result<()> {
        let segment = self.table.remove(handle)?;
        if segment.owns_token_id {
            self.drop_token_id(segment.token_id);
        } else if let Some(sharers) = self.by_token_id.get_mut(&segment.token_id) {
            sharers.retain(|&sharer| sharer != handle);
        }
        Ok(())
    }

    /// The bytes, unless their segment has gone.
    pub(super) fn slice(&self, piece: Piece) -> Option<Slice<'_>> {
        self.table
            .find(piece.seg)?
            .region
            .slice(piece.addr, piece.len as usize)
    }

    /// The bytes for a peer to write, unless it has lost its right since it was checked.
    pub(super) fn remote_slice(&self, piece: Piece) -> Result<Slice<'_>, Refusal> {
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
    pub(super) fn check_local(&self, sge: &Sge) -> Result<Result<Piece, Failure>> {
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

    /// Checks a peer's access: token id, token, range, then right (TOK-1).
    pub(super) fn check_remote(
        &self,
        access: &frame::Access,
        len: u32,
        right: Access,
    ) -> Result<Piece, Refusal> {
        let mut refusal = Refusal::NoSegment;
        for &seg in self.with_token_id(access.token_id.get()) {
            let Some(segment) = self.table.find(seg) else {
                continue;
            };
            let addr = access
                .addr
                .get()
                .wrapping_sub(segment.remote_start)
                .wrapping_add(segment.region.start());
            let inside = segment.region.slice(addr, len as usize).is_some();
            let verdict = match right {
                _ if !segment.guard.admits(access.token.get()) => Refusal::WrongToken,
                _ if segment.revoked => Refusal::Revoked,
                _ if !inside => Refusal::OutOfRange,
                _ if segment.access.contains(right) => return Ok(Piece { seg, addr, len }),
                Access::READ => Refusal::NoReadRight,
                Access::WRITE => Refusal::NoWriteRight,
                _ => Refusal::NoAtomicRight,
            };
            // Of the segments that share the id, the one that was meant gives the reason.
            if inside || refusal == Refusal::NoSegment {
                refusal = verdict;
            }
        }
        Err(refusal)
    }

    /// Ends remote access to every segment of a token id, if `token` opens one of them (OP-5).
    pub(super) fn revoke(&mut self, token_id: u32, token: u32) {
        let Some(sharers) = self.by_token_id.get(&token_id) else {
            return;
        };
        if sharers
            .iter()
            .filter_map(|&seg| self.table.find(seg))
            .any(|segment| segment.guard.admits(token))
        {
            for &seg in sharers {
                if let Some(segment) = self.table.find_mut(seg) {
                    segment.revoked = true;
                }
            }
        }
    }
}
