//! A posted send request.

use std::fmt;

use urma_provider_api::{CrStatus, JettyId, PlaceOrder, SendWr, WrFlags};

use crate::check::Ties;
use crate::engine::commons::Commons;
use crate::engine::failure::Failure;
use crate::engine::memory::Buffers;
use crate::wire::frame::Request;

/// What a request asks of which queue. A NOP has none.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Work {
    pub(in crate::engine) request: Request,
    pub(in crate::engine) to: JettyId,
}

pub(in crate::engine) struct Wqe {
    user_ctx: u64,
    /// What the log calls it.
    shown_ctx: u64,
    flags: WrFlags,
    place_order: PlaceOrder,
    work: Option<Work>,
    buffers: Buffers,
    len: u32,
    /// The post found that it must fail.
    doomed: Option<Box<Failure>>,
    outcome: Option<CrStatus>,
}

impl Wqe {
    /// It counts as a user of its segments until it is [released](Self::release).
    #[inline(always)]
    pub(super) fn new(
        wr: &SendWr<'_>,
        work: Option<Work>,
        buffers: Buffers,
        len: u64,
        doomed: Option<Box<Failure>>,
        commons: &mut Commons,
    ) -> Self {
        buffers
            .segs()
            .for_each(|seg| commons.segments.add_users(seg, 1));
        Self {
            user_ctx: wr.user_ctx,
            shown_ctx: wr.shown_ctx.unwrap_or(wr.user_ctx),
            flags: wr.flags,
            place_order: wr.place_order,
            work,
            buffers,
            len: u32::try_from(len).unwrap_or(u32::MAX),
            doomed,
            outcome: None,
        }
    }

    /// Gives its buffers back.
    #[inline]
    pub(super) fn release(&mut self, commons: &mut Commons) {
        self.buffers
            .segs()
            .for_each(|seg| commons.segments.add_users(seg, -1));
        commons.pools.recycle(std::mem::take(&mut self.buffers));
    }

    pub(super) fn user_ctx(&self) -> u64 {
        self.user_ctx
    }

    pub(super) fn has(&self, flag: WrFlags) -> bool {
        self.flags.contains(flag)
    }

    pub(super) fn place_order(&self) -> PlaceOrder {
        self.place_order
    }

    pub(in crate::engine) fn work(&self) -> Option<&Work> {
        self.work.as_ref()
    }

    pub(in crate::engine) fn buffers(&self) -> &Buffers {
        &self.buffers
    }

    pub(in crate::engine) fn len(&self) -> u32 {
        self.len
    }

    pub(super) fn fetches(&self) -> bool {
        self.work().is_some_and(|work| work.request.fetches())
    }

    pub(super) fn ties(&self) -> Ties {
        Ties {
            flags: self.flags,
            place_order: self.place_order,
            target: self.work().map(|work| work.to),
            fetches: self.fetches(),
            takes_receive: self
                .work()
                .is_some_and(|work| work.request.message().is_some()),
        }
    }

    /// How it ends without going anywhere, if it does.
    pub(super) fn take_local_result(&mut self) -> Option<Result<(), Failure>> {
        match self.doomed.take() {
            Some(failure) => Some(Err(*failure)),
            None => self.work.is_none().then_some(Ok(())),
        }
    }

    pub(super) fn outcome(&self) -> Option<CrStatus> {
        self.outcome
    }

    pub(super) fn end(&mut self, status: CrStatus) {
        self.outcome = Some(status);
    }
}

impl fmt::Display for Wqe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Work { request, to }) = &self.work else {
            return write!(f, "NOP (user_ctx {:#x})", self.shown_ctx);
        };
        write!(
            f,
            "{request} of {} bytes (user_ctx {:#x}) to queue {} at {}",
            self.len, self.shown_ctx, to.id, to.eid
        )?;
        match request.access() {
            Some(access) => write!(f, ", {access}"),
            None => Ok(()),
        }
    }
}
