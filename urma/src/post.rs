//! Posting: the one place where segments are lent to requests.

#![allow(unsafe_code)]

use std::slice::from_ref;

use smallvec::SmallVec;
use urma_provider_api::{JettyHandle, JfrHandle, JfsHandle, RecvWr, SendWr, Sge, WrFlags};

use crate::ledger::{Entries, Ledger};
use crate::{Buffers, Context, Error, ListError, Request, Result, Target};

/// How many requests go to the provider in one call, so that their lowered form fits the stack.
const BATCH: usize = 32;

/// Room for the SGEs of a batch: one request has at most 255, as `max_sge` is a byte.
type Sges = SmallVec<[Sge; 256]>;

/// The provider's name for a send queue.
#[derive(Clone, Copy)]
pub(crate) enum Sender {
    Jfs(JfsHandle),
    Jetty(JettyHandle),
}

/// Posts one send request, as [`send`] would.
pub(crate) fn send_one(
    context: &Context,
    queue: Sender,
    ledger: &Ledger,
    request: &Request<'_>,
) -> Result<()> {
    let mut entries = ledger.lock();
    let mut sges = Sges::new();
    gather_request(context, entries.is_in_order(), request, &mut sges)?;
    let wr = lower(&entries, request, &sges, 0);
    Ok(post_lowered(
        context,
        queue,
        &mut entries,
        from_ref(request),
        &[wr],
    )?)
}

/// Posts send requests, and enters the accepted ones in the queue's `ledger`.
pub(crate) fn send(
    context: &Context,
    queue: Sender,
    ledger: &Ledger,
    requests: &[Request<'_>],
) -> Result<(), ListError> {
    let mut entries = ledger.lock();
    let in_order = entries.is_in_order();
    let gather =
        |request: &Request<'_>, sges: &mut Sges| gather_request(context, in_order, request, sges);
    let post = |entries: &mut Entries, batch: &[Request<'_>], mut sges: &[Sge]| {
        let mut wrs = SmallVec::<[SendWr<'_>; BATCH]>::new();
        for (ahead, request) in batch.iter().enumerate() {
            let own;
            (own, sges) = sges.split_at(sge_count(request));
            wrs.push(lower(entries, request, own, ahead));
        }
        post_lowered(context, queue, entries, batch, &wrs)
    };
    in_batches(&mut entries, requests, sge_count, gather, post)
}

#[inline]
fn gather_request(
    context: &Context,
    in_order: bool,
    request: &Request<'_>,
    sges: &mut Sges,
) -> Result<()> {
    if !in_order && !request.flags.contains(WrFlags::SIGNALLED) {
        return Err(Error::invalid(
            "with outorder_comp, every request must be signalled",
        ));
    }
    match request.local.inline {
        [] => gather_buffers(context, &request.local.buffers, sges),
        bytes => gather_inline(bytes, sges),
    }
}

/// The provider's form of the request that will be entered after `ahead` others.
#[inline]
fn lower<'s>(
    entries: &Entries,
    request: &Request<'_>,
    sges: &'s [Sge],
    ahead: usize,
) -> SendWr<'s> {
    let target = entries.bound.as_ref().or(request.target);
    request.lower(sges, target.map(Target::handle), entries.ticket(ahead))
}

/// Posts `wrs`, which are the lowered `requests`.
#[inline(always)]
fn post_lowered(
    context: &Context,
    queue: Sender,
    entries: &mut Entries,
    requests: &[Request<'_>],
    wrs: &[SendWr<'_>],
) -> Result<(), ListError> {
    // SAFETY: Inline bytes are borrowed for this call, and only SENDs and WRITEs can have them.
    // All other SGEs lie in segments, which hand out only atomics. Those are borrowed until
    // they are entered below, and the ledger then holds them until the request's record or a
    // later one is polled or flushed, or the queue is deleted.
    let result = unsafe {
        match queue {
            Sender::Jfs(jfs) => context.ops().post_jfs_wr(jfs, wrs),
            Sender::Jetty(jetty) => context.ops().post_jetty_send_wr(jetty, wrs),
        }
    };
    for request in accepted(requests, &result) {
        let slices = request.local.buffers.slices();
        entries.enter(request.user_ctx, slices, request.target);
    }
    result
}

/// Posts receives, each with its `user_ctx`, and enters the accepted ones in the JFR's `ledger`.
pub(crate) fn receive(
    context: &Context,
    jfr: JfrHandle,
    ledger: &Ledger,
    receives: &[(Buffers<'_>, u64)],
) -> Result<(), ListError> {
    let count = |(buffers, _): &(Buffers<'_>, u64)| buffers.slices().len();
    let gather =
        |(buffers, _): &(Buffers<'_>, u64), sges: &mut Sges| gather_buffers(context, buffers, sges);
    let post = |entries: &mut Entries, batch: &[(Buffers<'_>, u64)], mut sges: &[Sge]| {
        let mut wrs = SmallVec::<[RecvWr<'_>; BATCH]>::new();
        for (ahead, receive) in batch.iter().enumerate() {
            let own;
            (own, sges) = sges.split_at(count(receive));
            wrs.push(RecvWr::new(own, entries.ticket(ahead)));
        }
        // SAFETY: The SGEs lie in segments, which hand out only atomics. Those are borrowed until
        // they are entered below, and the ledger then holds them until the record is polled, or
        // the JFR is deleted or made READY anew.
        let result = unsafe { context.ops().post_jfr_wr(jfr, &wrs) };
        for (buffers, user_ctx) in accepted(batch, &result) {
            entries.enter(*user_ctx, buffers.slices(), None);
        }
        result
    };
    in_batches(&mut ledger.lock(), receives, count, gather, post)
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
