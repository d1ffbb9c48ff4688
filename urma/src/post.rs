//! Posting: the one place where segments are lent to requests.

#![allow(unsafe_code)]

use std::slice::{from_mut, from_ref};

use smallvec::SmallVec;
use urma_provider_api::{JettyHandle, JfrHandle, JfsHandle, RecvWr, SendWr, Sge, WrFlags};

use crate::ledger::{ClaimKey, Claimant, Entries, Entry, Fate, Ledger, Needs, Order};
use crate::request::Parcel;
use crate::{Buffer, Buffers, Context, Error, Failure, ListError, Request, Result, Target};

/// How many requests go to the provider in one call, so that their lowered form fits the stack.
const BATCH: usize = 32;

/// Room for the SGEs of a batch: one request has at most 255, as `max_sge` is a byte.
type Sges = SmallVec<[Sge; 256]>;

/// The provider's name for a send queue.
#[derive(Clone, Copy)]
pub(crate) enum SendHandle {
    Jfs(JfsHandle),
    Jetty(JettyHandle),
}

/// A send queue, which enters the requests that the provider accepts in its ledger.
#[derive(Clone, Copy)]
pub(crate) struct Sender<'a> {
    pub(crate) context: &'a Context,
    pub(crate) handle: SendHandle,
    pub(crate) ledger: &'a Ledger,
}

impl Sender<'_> {
    pub(crate) fn post(&self, request: &Request<'_>) -> Result<()> {
        Ok(self.post_one(&mut *self.ledger.lock_if_open()?, request)?)
    }

    pub(crate) fn post_list(&self, requests: &[Request<'_>]) -> Result<(), ListError> {
        let mut entries = self.ledger.lock_if_open().map_err(|error| error.at(0))?;
        self.post_many(&mut entries, requests)
    }

    pub(crate) fn post_owned(&self, request: Request<'_, Buffer>) -> Result<(), Failure<Buffer>> {
        let mut parcel = Parcel::new(request);
        self.post_parcels(from_mut(&mut parcel), Claimant::Poller)
            .map_err(|refused| Failure::new(refused.error, parcel.buffer))
    }

    /// Each parcel that is posted gets a claim, to which its buffer moves.
    pub(crate) fn post_parcels(
        &self,
        parcels: &mut [Parcel<'_>],
        claimant: Claimant,
    ) -> Result<(), ListError> {
        let mut entries = self.ledger.lock_if_open().map_err(|error| error.at(0))?;
        for parcel in &mut *parcels {
            parcel.request.claim = Some(entries.claims().open(claimant));
        }
        let result = match &*parcels {
            [parcel] => self.post_one(&mut entries, &parcel.borrowed()),
            _ => {
                let requests = parcels.iter().map(Parcel::borrowed);
                self.post_many(&mut entries, &requests.collect::<SmallVec<[_; BATCH]>>())
            }
        };
        let posted = accepted(parcels, &result).len();
        for (index, parcel) in parcels.iter_mut().enumerate() {
            let key = parcel.request.claim.expect("it was set above");
            if index < posted {
                entries.claims().stow(key, parcel.buffer.take());
            } else {
                entries.claims().withdraw(key);
                parcel.request.claim = None;
            }
        }
        result
    }

    #[inline(always)]
    fn post_one(&self, entries: &mut Entries, request: &Request<'_>) -> Result<(), ListError> {
        let mut sges = Sges::new();
        self.gather(entries.order(), request, &mut sges)
            .map_err(|error| error.at(0))?;
        let wr = lower(entries, request, &sges, 0);
        self.post_lowered(entries, from_ref(request), &[wr])
    }

    fn post_many(&self, entries: &mut Entries, requests: &[Request<'_>]) -> Result<(), ListError> {
        let order = entries.order();
        let gather = |request: &Request<'_>, sges: &mut Sges| self.gather(order, request, sges);
        let post = |entries: &mut Entries, batch: &[Request<'_>], mut sges: &[Sge]| {
            let mut wrs = SmallVec::<[SendWr<'_>; BATCH]>::new();
            for (ahead, request) in batch.iter().enumerate() {
                let (own, rest) = sges.split_at(sge_count(request));
                wrs.push(lower(entries, request, own, ahead));
                sges = rest;
            }
            self.post_lowered(entries, batch, &wrs)
        };
        if !self.context.is_bonding() {
            return in_batches(entries, requests, sge_count, gather, post);
        }
        // A bonding device sends a whole list down the path of its first request.
        let target = |request: &Request<'_>| request.target.map(Target::handle);
        let mut posted = 0;
        for run in requests.chunk_by(|a, b| target(a) == target(b)) {
            in_batches(entries, run, sge_count, gather, post)
                .map_err(|refused| refused.error.at(posted + refused.index))?;
            posted += run.len();
        }
        Ok(())
    }

    #[inline(always)]
    fn gather(&self, order: Order, request: &Request<'_>, sges: &mut Sges) -> Result<()> {
        if order == Order::Any && !request.flags.contains(WrFlags::SIGNALLED) {
            return Err(Error::invalid(
                "with outorder_comp, every request must be signalled",
            ));
        }
        if request.invalidates() && self.context.is_bonding() {
            return Err(Error::invalid(
                "a bonding device revokes nothing on SEND_INVALIDATE; have the owner drop the segment",
            ));
        }
        match request.local.inline {
            [] => gather_buffers(self.context, &request.local.buffers, sges),
            bytes => gather_inline(bytes, sges),
        }
    }

    /// Posts `wrs`, which are the lowered `requests`.
    #[inline(always)]
    fn post_lowered(
        &self,
        entries: &mut Entries,
        requests: &[Request<'_>],
        wrs: &[SendWr<'_>],
    ) -> Result<(), ListError> {
        let ops = self.context.ops();
        // SAFETY: Inline bytes are borrowed for this call, and only SENDs and WRITEs can have them.
        // All other SGEs lie in segments, which hand out only atomics, or in buffers, which move to
        // a claim under this lock. The ledger holds either until the device is known to be done: by
        // a record, as `Order` describes, by a flush, or by the queue's deletion.
        let result = unsafe {
            match self.handle {
                SendHandle::Jfs(jfs) => ops.post_jfs_wr(jfs, wrs),
                SendHandle::Jetty(jetty) => ops.post_jetty_send_wr(jetty, wrs),
            }
        };
        for request in accepted(requests, &result) {
            let fate = match request.claim {
                Some(key) => Fate::Claimed(key),
                None if request.flags.contains(WrFlags::SIGNALLED) => Fate::Reported,
                None => Fate::Hidden,
            };
            let user_ctx = request.user_ctx;
            entries.enter(Entry { user_ctx, fate }, request.needs());
        }
        result
    }
}

/// The provider's form of the request that will be entered after `ahead` others.
#[inline(always)]
fn lower<'s>(
    entries: &Entries,
    request: &Request<'_>,
    sges: &'s [Sge],
    ahead: usize,
) -> SendWr<'s> {
    let target = entries.bound.as_ref().or(request.target);
    let mut wr = request.lower(sges, target.map(Target::handle), entries.ticket(ahead));
    if entries.order() == Order::PerPort {
        wr.flags |= WrFlags::SIGNALLED;
    }
    wr
}

/// The way into a JFR. A bonding device puts a receive on the port that faces a jetty's peer only if
/// it comes through that jetty, and otherwise on its first.
#[derive(Clone, Copy)]
pub(crate) enum RecvHandle {
    Jfr(JfrHandle),
    Jetty(JettyHandle),
}

/// A JFR, which enters the receives that the provider accepts in its ledger.
#[derive(Clone, Copy)]
pub(crate) struct Receiver<'a> {
    pub(crate) context: &'a Context,
    pub(crate) handle: RecvHandle,
    pub(crate) ledger: &'a Ledger,
}

impl Receiver<'_> {
    /// Posts receives, each with its `user_ctx`.
    pub(crate) fn post_list(&self, receives: &[(Buffers<'_>, u64)]) -> Result<(), ListError> {
        self.post_many(&mut self.ledger.lock(), receives, None)
    }

    pub(crate) fn post_owned(
        &self,
        mut buffer: Buffer,
        user_ctx: u64,
    ) -> Result<(), Failure<Buffer>> {
        buffer.set_len(buffer.capacity());
        let mut entries = self.ledger.lock();
        let key = entries.claims().open(Claimant::Poller);
        let receive = (buffer.slice().into(), user_ctx);
        if let Err(refused) = self.post_many(&mut entries, &[receive], Some(key)) {
            entries.claims().withdraw(key);
            return Err(Failure::new(refused.error, buffer));
        }
        entries.claims().stow(key, Some(buffer));
        Ok(())
    }

    /// With a `claim`, there is one receive.
    #[inline]
    fn post_many(
        &self,
        entries: &mut Entries,
        receives: &[(Buffers<'_>, u64)],
        claim: Option<ClaimKey>,
    ) -> Result<(), ListError> {
        let (ops, fate) = (
            self.context.ops(),
            claim.map_or(Fate::Reported, Fate::Claimed),
        );
        let count = |(buffers, _): &(Buffers<'_>, u64)| buffers.slices().len();
        let gather = |(buffers, _): &(Buffers<'_>, u64), sges: &mut Sges| {
            gather_buffers(self.context, buffers, sges)
        };
        let post = |entries: &mut Entries, batch: &[(Buffers<'_>, u64)], mut sges: &[Sge]| {
            let mut wrs = SmallVec::<[RecvWr<'_>; BATCH]>::new();
            for (ahead, receive) in batch.iter().enumerate() {
                let (own, rest) = sges.split_at(count(receive));
                let mut wr = RecvWr::new(own, entries.ticket(ahead));
                wr.shown_ctx = Some(receive.1);
                wrs.push(wr);
                sges = rest;
            }
            // SAFETY: The SGEs lie in segments, which hand out only atomics, or in a buffer, which
            // moves to a claim under this lock. The ledger holds either until the record is polled,
            // or the JFR is deleted or made READY anew.
            let result = unsafe {
                match self.handle {
                    RecvHandle::Jfr(jfr) => ops.post_jfr_wr(jfr, &wrs),
                    RecvHandle::Jetty(jetty) => ops.post_jetty_recv_wr(jetty, &wrs),
                }
            };
            for &(ref buffers, user_ctx) in accepted(batch, &result) {
                let needs = Needs {
                    slices: buffers.slices(),
                    ..Needs::default()
                };
                entries.enter(Entry { user_ctx, fate }, needs);
            }
            result
        };
        in_batches(entries, receives, count, gather, post)
    }
}

/// Cuts a list into batches, gathers the SGEs of each and posts it. Whoever refuses an element, all
/// earlier ones are posted (POST-2).
#[inline]
fn in_batches<T>(
    entries: &mut Entries,
    list: &[T],
    sge_count: impl Fn(&T) -> usize,
    gather: impl Fn(&T, &mut Sges) -> Result<()>,
    post: impl Fn(&mut Entries, &[T], &[Sge]) -> Result<(), ListError>,
) -> Result<(), ListError> {
    let mut sges = Sges::new();
    let mut start = 0;
    while start < list.len() {
        let (mut end, mut refusal) = (start, None);
        sges.clear();
        for element in list[start..].iter().take(BATCH) {
            if end > start && sges.len() + sge_count(element) > sges.inline_size() {
                break;
            }
            if let Err(error) = gather(element, &mut sges) {
                refusal = Some(error.at(end));
                break;
            }
            end += 1;
        }
        if end > start {
            post(entries, &list[start..end], &sges)
                .map_err(|refused| refused.error.at(start + refused.index))?;
        }
        refusal.map_or(Ok(()), Err)?;
        start = end;
    }
    Ok(())
}

#[inline]
fn sge_count(request: &Request<'_>) -> usize {
    request.local.buffers.slices().len() + usize::from(!request.local.inline.is_empty())
}

#[inline]
fn gather_buffers(context: &Context, buffers: &Buffers<'_>, sges: &mut Sges) -> Result<()> {
    for slice in buffers.slices() {
        sges.push(slice.sge(context)?);
    }
    Ok(())
}

#[inline]
fn gather_inline(bytes: &[u8], sges: &mut Sges) -> Result<()> {
    let len = u32::try_from(bytes.len())
        .map_err(|_| Error::invalid("the inline payload is longer than max_inline_data"))?;
    sges.push(Sge::new(
        bytes.as_ptr().expose_provenance() as u64,
        len,
        None,
    ));
    Ok(())
}

#[inline]
fn accepted<'a, T>(batch: &'a [T], result: &Result<(), ListError>) -> &'a [T] {
    match result {
        Ok(()) => batch,
        Err(refused) => batch.get(..refused.index).unwrap_or(batch),
    }
}
