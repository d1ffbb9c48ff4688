//! Taking completion records.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;

use urma_abi::*;
use urma_provider_api::{self as api, Cr, Ops, QueueHandle};

use crate::boundary::{Count, Failure, OrNegated, Ptr, Result};
use crate::check;
use crate::object::{Context, Jetty, Jfc, Jfr, Jfs, Kind, Object};

/// How many records are taken from the provider at a time, on the stack.
const BATCH: usize = 16;

/// On a bonding device, `user_data` points to a member's queue, of which a program knows nothing.
static MEMBER_QUEUE: [u64; size_of::<urma_jetty_t>() / 8] = [0; _];

#[inline]
pub fn urma_poll_jfc(jfc: Ptr<urma_jfc_t>, capacity: c_int, out: Ptr<urma_cr_t>) -> Result<Count> {
    let (jfc, out) = (Object::<Jfc>::get(jfc)?, out.required()?.raw());
    let capacity = usize::try_from(capacity).map_err(|_| Failure::invalid("cr_cnt is negative"))?;
    let mut room = [const { MaybeUninit::<Cr>::uninit() }; BATCH];
    let room = &mut room[..capacity.min(BATCH)];
    room.fill(MaybeUninit::new(Cr::default()));
    // SAFETY: just filled.
    let room = unsafe { &mut *(std::ptr::from_mut(room) as *mut [Cr]) };

    let member = jfc
        .context
        .state
        .bond
        .as_ref()
        .map(|_| MEMBER_QUEUE.as_ptr().addr());
    // Neighbouring records are mostly about one queue.
    let (mut queue, mut user_data) = (None, 0);
    let mut taken = 0;
    loop {
        let batch = &mut room[..(capacity - taken).min(BATCH)];
        let count = match jfc.call(|ops, jfc| ops.poll_jfc(jfc, batch)) {
            Ok(count) => count,
            // The records already taken must not be lost, and the next call will fail in turn.
            Err(_) if taken > 0 => 0,
            Err(failure) => return Err(failure),
        };
        for cr in &batch[..count] {
            if cr.queue != queue {
                (queue, user_data) = (cr.queue, address_of(jfc.context, cr.queue));
            }
            check::after_record(user_data, cr.is_recv());
            // SAFETY: the caller lends `capacity` records, which have one layout in every ABI.
            unsafe {
                out.add(taken).write_unaligned(urma_cr_t {
                    user_data: member.unwrap_or(user_data),
                    ..cr.into()
                })
            };
            taken += 1;
        }
        if count < BATCH || taken == capacity {
            return Ok(Count(taken));
        }
    }
}

/// A record's `user_data` (CR-3).
fn address_of(context: Context, queue: Option<QueueHandle>) -> usize {
    match queue {
        Some(QueueHandle::Jetty(jetty)) => context.pointer::<Jetty>(jetty).addr(),
        Some(QueueHandle::Jfs(jfs)) => context.pointer::<Jfs>(jfs).addr(),
        Some(QueueHandle::Jfr(jfr)) => context.pointer::<Jfr>(jfr).addr(),
        _ => 0,
    }
}

pub fn urma_flush_jfs(
    jfs: Ptr<urma_jfs_t>,
    capacity: c_int,
    out: Ptr<urma_cr_t>,
) -> Result<OrNegated> {
    let jfs = Object::<Jfs>::get(jfs)?;
    let depth = jfs.read(|c| c.jfs_cfg.depth);
    flush(jfs, depth, capacity, out, |ops, jfs, crs| {
        ops.flush_jfs(jfs, crs)
    })
}

pub fn urma_flush_jetty(
    jetty: Ptr<urma_jetty_t>,
    capacity: c_int,
    out: Ptr<urma_cr_t>,
) -> Result<OrNegated> {
    let jetty = Object::<Jetty>::get(jetty)?;
    let depth = jetty.read(|c| c.jetty_cfg.jfs_cfg.depth);
    flush(jetty, depth, capacity, out, |ops, jetty, crs| {
        ops.flush_jetty(jetty, crs)
    })
}

fn flush<K: Kind>(
    queue: Object<K>,
    depth: u32,
    capacity: c_int,
    out: Ptr<urma_cr_t>,
    flush: impl FnOnce(&dyn Ops, K::Handle, &mut [Cr]) -> api::Result<usize>,
) -> Result<OrNegated> {
    // The provider checks this too, but only after the records have been allocated.
    if capacity <= 0 || capacity as u32 > depth {
        let reason = format!("cr_cnt is {capacity}, outside 1 to the depth of {depth} (ST-13)");
        return Err(Failure::invalid(reason));
    }
    let out = out.elements(capacity as usize)?;
    let mut crs = vec![Cr::default(); capacity as usize];
    let count = queue.call(|ops, queue| flush(ops, queue, &mut crs))?;
    check::after_record(queue.as_ptr().addr(), false);
    out.zip(&crs[..count])
        .try_for_each(|(out, cr)| out.write(cr.into()))?;
    Ok(OrNegated(count))
}
