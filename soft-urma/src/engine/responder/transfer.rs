//! A SEND or a WRITE that has passed its checks, and whose bytes are arriving.

use urma_provider_api::Access;

use crate::engine::commons::Commons;
use crate::engine::memory::{Piece, Segments};
use crate::engine::recv::{Claim, Origin, RecvQueues, Unclaimed};
use crate::wire::Refusal;
use crate::wire::frame::{self, Request};

/// Checks and stores a WRITE that is all here.
#[inline]
pub(super) fn write_whole(
    access: &frame::Access,
    payload: &[u8],
    segments: &Segments,
) -> Result<(), Refusal> {
    let place = segments.check_remote(access, payload.len() as u32, Access::WRITE)?;
    segments.remote_slice(place)?.store(payload);
    Ok(())
}

pub(super) struct Transfer {
    op: u32,
    len: u32,
    stored: u32,
    /// Where a WRITE goes. A SEND goes to the claimed receive.
    place: Option<Piece>,
    notify: Option<(Piece, u64)>,
    claim: Option<Claim>,
    /// No bytes have come since this was last asked.
    is_stalled: bool,
}

impl Transfer {
    /// Checks the whole operation, before any of it touches memory.
    #[inline(always)]
    pub(super) fn begin(
        op: u32,
        len: u32,
        request: &Request,
        origin: Origin,
        recv: &mut RecvQueues,
        commons: &mut Commons,
    ) -> Result<Self, Unclaimed> {
        let writable = |access, len| commons.segments.check_remote(access, len, Access::WRITE);
        let place = request
            .access()
            .map(|access| writable(access, len))
            .transpose()?;
        let notify = match request {
            Request::WriteNotify(_, word, value) => Some((writable(word, 8)?, value.get())),
            _ => None,
        };
        let claim = match request.message() {
            Some(message) if place.is_some() != message.is_write_imm() => {
                return Err(Refusal::Other.into());
            }
            Some(message) => Some(recv.claim(message, len, origin, commons)?),
            None => None,
        };
        Ok(Self {
            op,
            len,
            stored: 0,
            place,
            notify,
            claim,
            is_stalled: false,
        })
    }

    pub(super) fn op(&self) -> u32 {
        self.op
    }

    pub(super) fn verb(&self) -> &'static str {
        self.place.map_or("SEND", |_| "WRITE")
    }

    /// How many bytes have yet to come.
    pub(super) fn left(&self) -> usize {
        (self.len - self.stored) as usize
    }

    pub(super) fn claim(&self) -> Option<&Claim> {
        self.claim.as_ref()
    }

    pub(super) fn into_claim(self) -> Option<Claim> {
        self.claim
    }

    /// Whether it holds a receive, and no bytes have come since the last time that this was asked.
    pub(super) fn hoards_receive(&mut self) -> bool {
        std::mem::replace(&mut self.is_stalled, true) && self.claim.is_some()
    }

    /// Stores its next bytes, which are no more than are [left](Self::left).
    #[inline]
    pub(super) fn store(&mut self, payload: &[u8], segments: &Segments) -> Result<(), Refusal> {
        let len = payload.len() as u32;
        match (self.place, &self.claim) {
            (Some(place), _) => segments
                .remote_slice(place.part(self.stored, len))?
                .store(payload),
            (None, Some(claim)) => (claim.store(self.stored, payload, segments))
                .map_err(|_| Refusal::ReceiveUnregistered)?,
            (None, None) => {}
        }
        self.stored += len;
        self.is_stalled = false;
        if let Some((word, value)) = self.notify.filter(|_| self.left() == 0) {
            segments.remote_slice(word)?.store(&value.to_ne_bytes());
        }
        Ok(())
    }
}
