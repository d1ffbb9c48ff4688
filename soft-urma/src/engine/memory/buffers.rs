//! The local memory of a request, copied from its SGEs at the post.

use urma_provider_api::{Error, Result, SegHandle, Sge};

use super::segments::{Piece, Segments};
use crate::engine::failure::Failure;
use crate::memory::InlineSource;
use crate::pool::Pool;

pub(in crate::engine) struct BufferPools {
    pieces: Pool<Piece>,
    inline: Pool<u8>,
}

impl BufferPools {
    pub(in crate::engine) fn new() -> Self {
        Self {
            pieces: Pool::new(1 << 20),
            inline: Pool::new(32 << 20),
        }
    }

    #[inline]
    pub(in crate::engine) fn recycle(&mut self, buffers: Buffers) {
        match buffers {
            Buffers::Many(pieces) => self.pieces.give(pieces),
            Buffers::Inline(bytes) => self.inline.give(bytes),
            Buffers::Empty | Buffers::One(_) => {}
        }
    }
}

#[derive(Default)]
pub(in crate::engine) enum Buffers {
    #[default]
    Empty,
    One(Piece),
    Many(Vec<Piece>),
    Inline(Vec<u8>),
}

impl Buffers {
    /// Checks SGEs against their segments, skipping empty ones (OP-20). The rare failure is boxed,
    /// which keeps queue entries small.
    #[inline(always)]
    pub(in crate::engine) fn registered(
        sges: &[Sge],
        segments: &Segments,
        pools: &mut BufferPools,
    ) -> Result<Result<Self, Box<Failure>>> {
        match sges {
            [sge] if sge.len > 0 => Ok(segments.check_local(sge)?.map(Self::One).map_err(Box::new)),
            _ => Self::registered_list(sges, segments, pools),
        }
    }

    fn registered_list(
        sges: &[Sge],
        segments: &Segments,
        pools: &mut BufferPools,
    ) -> Result<Result<Self, Box<Failure>>> {
        let mut buffers = Self::Empty;
        for sge in sges.iter().filter(|sge| sge.len > 0) {
            let piece = match segments.check_local(sge)? {
                Ok(piece) => piece,
                Err(failure) => return Ok(Err(failure.into())),
            };
            match &mut buffers {
                Self::Many(pieces) => pieces.push(piece),
                Self::One(first) => {
                    let mut pieces = pools.pieces.take(sges.len());
                    pieces.extend([*first, piece]);
                    buffers = Self::Many(pieces);
                }
                _ => buffers = Self::One(piece),
            }
        }
        Ok(Ok(buffers))
    }

    #[inline(always)]
    pub(in crate::engine) fn inline(
        sges: &[Sge],
        len: usize,
        source: &InlineSource,
        pools: &mut BufferPools,
    ) -> Result<Self> {
        let mut bytes = pools.inline.take(len);
        match sges
            .iter()
            .all(|sge| sge.len == 0 || source.append_to(sge.addr, sge.len, &mut bytes))
        {
            true => Ok(Self::Inline(bytes)),
            false => Err(Error::invalid("an inline SGE has no valid address")),
        }
    }

    fn pieces(&self) -> &[Piece] {
        match self {
            Self::One(piece) => std::slice::from_ref(piece),
            Self::Many(pieces) => pieces,
            Self::Empty | Self::Inline(_) => &[],
        }
    }

    /// The segment of each piece.
    pub(in crate::engine) fn segs(&self) -> impl Iterator<Item = SegHandle> {
        self.pieces().iter().map(|piece| piece.seg)
    }

    #[inline]
    pub(in crate::engine) fn is_registered(&self, segments: &Segments) -> bool {
        self.pieces()
            .iter()
            .all(|piece| segments.contains(piece.seg))
    }

    /// The pieces of the `len` bytes from `offset`.
    fn range(&self, mut offset: u32, mut len: u32) -> impl Iterator<Item = Piece> {
        self.pieces().iter().filter_map(move |piece| {
            let skipped = offset.min(piece.len);
            let part = piece.part(skipped, len);
            offset -= skipped;
            len -= part.len;
            (part.len > 0).then_some(part)
        })
    }

    /// Appends `len` bytes from `offset`. The last piece is returned instead, uncopied, if it has at
    /// least `min_loan` bytes. The buffers must be [registered](Self::is_registered).
    #[inline]
    pub(in crate::engine) fn gather(
        &self,
        offset: u32,
        len: u32,
        min_loan: u32,
        segments: &Segments,
        out: &mut Vec<u8>,
    ) -> Option<Piece> {
        if let Self::Inline(bytes) = self {
            out.extend_from_slice(&bytes[offset as usize..][..len as usize]);
            return None;
        }
        let mut left = len;
        for piece in self.range(offset, len) {
            left -= piece.len;
            if left == 0 && piece.len >= min_loan {
                return Some(piece);
            }
            segments.slice(piece)?.append_to(out);
        }
        None
    }

    /// Stores `data` from `offset` on. Stores nothing, and fails, if a segment has gone.
    #[inline]
    pub(in crate::engine) fn scatter(
        &self,
        offset: u32,
        mut data: &[u8],
        segments: &Segments,
    ) -> Result<(), Failure> {
        if !self.is_registered(segments) {
            return Err(Failure::Unregistered);
        }
        for piece in self.range(offset, data.len() as u32) {
            let (part, rest) = data.split_at(piece.len as usize);
            segments
                .slice(piece)
                .ok_or(Failure::Unregistered)?
                .store(part);
            data = rest;
        }
        Ok(())
    }
}

pub(in crate::engine) fn total_len(sges: &[Sge]) -> u64 {
    sges.iter().map(|sge| u64::from(sge.len)).sum()
}
