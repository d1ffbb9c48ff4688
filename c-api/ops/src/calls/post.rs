//! Posting: C's linked lists become slices on the stack, a batch at a time, with no allocation.
//!
//! Clients leave unset whatever a request does not use, so nothing else of it is looked at.
#![allow(unsafe_code)]

use std::mem::{MaybeUninit, offset_of};
use std::ops::Deref;

use urma_abi::convert::{user_tseg_from_c, wr_flag_from_c};
use urma_abi::*;
use urma_provider_api::{
    AtomicOp, ListError, Op, RecvWr, RemoteSeg, RemoteSge, SendWr, Sge, WrFlags,
};

use crate::boundary::{Argument, Failure, Ptr, Result};
use crate::check::{self, check_flags};
use crate::object::{Context, ImportedSeg, Jetty, Jfr, Jfs, LocalSeg, Object, Target};

const BATCH: usize = 32;
/// The largest `max_sge` that a queue can be asked for.
const MAX_SGES: usize = u8::MAX as usize;

/// The part of a batch's SGE storage that is still free.
type Room<'a> = &'a mut [MaybeUninit<Sge>];

macro_rules! posts {
    ($($name:ident = $method:ident($kind:ident, $c:ty, $wr:ty) by |$queue:ident| $read:expr;)*) => {$(
        #[inline]
        pub fn $name(queue: Ptr<$c>, first: Ptr<$wr>, bad: Ptr<*mut $wr>) -> Result<()> {
            let $queue = Object::<$kind>::get(queue)?;
            let (mut next, bad) = (first.required()?.raw(), bad.required()?);
            let ops = &*$queue.context.state.ops;
            check::before_post($queue.as_ptr().addr());
            while !next.is_null() {
                let mut room = [const { MaybeUninit::uninit() }; MAX_SGES + BATCH];
                // SAFETY: the caller lends the list, and the memory that it names on the same
                // terms as a Rust caller.
                next = unsafe { post_batch(next, bad, &mut room, $read, |wrs| ops.$method($queue.handle, wrs)) }?;
            }
            Ok(())
        }
    )*};
}

posts! {
    urma_post_jfs_wr = post_jfs_wr(Jfs, urma_jfs_t, urma_jfs_wr_t)
        by |jfs| |wr, lent, room| steered(send_wr(wr, room, true)?, lent, jfs.context);
    urma_post_jetty_send_wr = post_jetty_send_wr(Jetty, urma_jetty_t, urma_jfs_wr_t)
        by |jetty| |wr, lent, room| {
            let is_bound = jetty.read(|c| c.jetty_cfg.jfs_cfg.trans_mode == URMA_TM_RC);
            let targeted = !is_bound || jetty.context.state.bond.is_some();
            steered(send_wr(wr, room, targeted)?, lent, jetty.context)
        };
    urma_post_jfr_wr = post_jfr_wr(Jfr, urma_jfr_t, urma_jfr_wr_t)
        by |jfr| |wr, _, room| recv_wr(wr, room);
    urma_post_jetty_recv_wr = post_jetty_recv_wr(Jetty, urma_jetty_t, urma_jfr_wr_t)
        by |jetty| |wr, _, room| recv_wr(wr, room);
}

/// A copy of a struct that the caller need neither have aligned nor have filled in.
struct Copied<T>(MaybeUninit<T>);

impl<T> Copied<T> {
    /// # Safety
    /// `from` must be readable, and the fields that get used must be set.
    #[inline]
    unsafe fn of(from: *const T) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<MaybeUninit<T>>().read_unaligned() })
    }
}

impl<T> Deref for Copied<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: as was promised to `of`.
        unsafe { self.0.assume_init_ref() }
    }
}

trait Linked {
    fn next(&self) -> *mut Self;
}

impl Linked for urma_jfs_wr_t {
    fn next(&self) -> *mut Self {
        self.next
    }
}

impl Linked for urma_jfr_wr_t {
    fn next(&self) -> *mut Self {
        self.next
    }
}

/// Posts as many requests as fit, and returns the rest. Those before a bad one run (POST-2).
///
/// # Safety
/// `first` must start a valid list.
#[inline]
unsafe fn post_batch<'a, C: Linked, W: Copy>(
    first: *mut C,
    bad: Ptr<*mut C>,
    mut room: Room<'a>,
    read: impl Fn(&C, *const C, &mut Room<'a>) -> Result<W>,
    post: impl FnOnce(&[W]) -> Result<(), ListError>,
) -> Result<*mut C> {
    let mut wrs = [const { MaybeUninit::<W>::uninit() }; BATCH];
    let (mut count, mut next, mut unreadable) = (0, first, None);
    while !next.is_null() && count < BATCH && room.len() >= MAX_SGES {
        // SAFETY: the caller's promise.
        let c = unsafe { Copied::of(next) };
        match read(&c, next, &mut room) {
            Ok(wr) => wrs[count].write(wr),
            Err(failure) => {
                unreadable = Some(failure);
                break;
            }
        };
        (count, next) = (count + 1, c.next());
    }
    // SAFETY: this many have been written.
    let wrs = unsafe { std::slice::from_raw_parts(wrs.as_ptr().cast(), count) };
    if count > 0
        && let Err(refusal) = post(wrs)
    {
        // SAFETY: the index is that of a request in this batch.
        bad.write((0..refusal.index).fold(first, |wr, _| unsafe { Copied::of(wr) }.next()))?;
        return Err(Failure::of_provider(refusal.error));
    }
    match unreadable {
        Some(failure) => bad.write(next).and(Err(failure)),
        None => Ok(next),
    }
}

/// # Safety
/// The request must be valid.
#[inline]
unsafe fn recv_wr<'a>(c: &urma_jfr_wr_t, room: &mut Room<'a>) -> Result<RecvWr<'a>> {
    // SAFETY: the caller's promise.
    Ok(RecvWr::new(
        unsafe { local_list(c.src, false, room) }?,
        c.user_ctx,
    ))
}

/// On a bonding device, adds the chips that follow a request with `has_drv_ext`.
///
/// # Safety
/// The request must be valid.
#[inline]
unsafe fn steered<'a>(
    mut wr: SendWr<'a>,
    lent: *const urma_jfs_wr_t,
    context: Context,
) -> Result<SendWr<'a>> {
    if context.state.bond.is_none() {
        return Ok(wr);
    }
    // SAFETY: the caller's promise.
    let lent = unsafe { lent.lend() };
    let flag = lent
        .at::<urma_jfs_wr_flag_t>(offset_of!(urma_jfs_wr_t, flag))
        .read()?;
    if flag.has(urma_jfs_wr_flag_t::has_drv_ext) {
        let chips = lent.after::<[u32; 2]>().read()?;
        wr.chips = Some(chips.map(|chip| chip.try_into().unwrap_or(u8::MAX)));
    }
    Ok(wr)
}

/// On RC a plain device never looks at the target (IMP-16).
///
/// # Safety
/// The request must be valid.
#[inline]
unsafe fn send_wr<'a>(
    c: &urma_jfs_wr_t,
    room: &mut Room<'a>,
    targeted: bool,
) -> Result<SendWr<'a>> {
    check_flags!(urma_jfs_wr_flag_t, c.flag, has_drv_ext);
    let (flags, place_order) = wr_flag_from_c(c.flag)?;
    // SAFETY: the caller's promise.
    let (op, target_hint) = unsafe { operation(c, flags.contains(WrFlags::INLINE), room) }?;
    let has_target = targeted && c.opcode != URMA_OPC_NOP && !c.tjetty.is_null();
    let target = has_target.then(|| Object::<Target>::named(c.tjetty));
    let mut wr = SendWr::new(op, target, c.user_ctx);
    (wr.flags, wr.place_order, wr.target_hint) = (flags, place_order, target_hint);
    Ok(wr)
}

/// What the request does, and its target hint.
///
/// # Safety
/// The request must be valid.
#[inline]
unsafe fn operation<'a>(
    c: &urma_jfs_wr_t,
    inline: bool,
    room: &mut Room<'a>,
) -> Result<(Op<'a>, u8)> {
    // SAFETY: the opcode says which member is in use, and the caller vouches for its pointers.
    unsafe {
        Ok(match c.opcode {
            URMA_OPC_SEND | URMA_OPC_SEND_IMM | URMA_OPC_SEND_INVALIDATE => {
                let send = &c.op.send;
                let src = local_list(send.src, inline, room)?;
                let op = match c.opcode {
                    URMA_OPC_SEND => Op::Send { src },
                    URMA_OPC_SEND_IMM => Op::SendImm {
                        src,
                        imm: send.imm_data,
                    },
                    _ => Op::SendInvalidate {
                        src,
                        seg: Object::<ImportedSeg>::at(send.tseg)?.handle,
                    },
                };
                (op, send.target_hint)
            }
            URMA_OPC_WRITE | URMA_OPC_WRITE_IMM | URMA_OPC_WRITE_NOTIFY => {
                let rw = &c.op.rw;
                let (src, dst) = (local_list(rw.src, inline, room)?, remote_in(rw.dst, 0)?);
                let op = match c.opcode {
                    URMA_OPC_WRITE => Op::Write { src, dst },
                    URMA_OPC_WRITE_IMM => Op::WriteImm {
                        src,
                        dst,
                        imm: rw.notify_data,
                    },
                    _ => Op::WriteNotify {
                        src,
                        dst,
                        notify: remote_in(rw.dst, 1)?,
                        value: rw.notify_data,
                    },
                };
                (op, rw.target_hint)
            }
            URMA_OPC_READ => {
                let rw = &c.op.rw;
                let (src, dst) = (remote_in(rw.src, 0)?, local_list(rw.dst, false, room)?);
                (Op::Read { src, dst }, 0)
            }
            URMA_OPC_CAS => {
                let cas = &c.op.cas;
                let (remote, local) = atomic_sges(cas.dst, cas.src)?;
                let width = remote.len.min(local.len);
                let compare = cas_operand(cas.cmp.cmp_data, width)?;
                let swap = cas_operand(cas.swap.swap_data, width)?;
                (
                    Op::Cas {
                        remote,
                        local,
                        compare,
                        swap,
                    },
                    0,
                )
            }
            URMA_OPC_NOP => (Op::Nop, 0),
            opcode => {
                let unknown = || Failure::invalid(format!("opcode {opcode:#x} is not supported"));
                let op = AtomicOp::from_raw(opcode).ok_or_else(unknown)?;
                let (remote, local) = atomic_sges(c.op.faa.dst, c.op.faa.src)?;
                let operand = c.op.faa.arg.operand;
                (
                    Op::Atomic {
                        op,
                        remote,
                        local,
                        operand,
                    },
                    0,
                )
            }
        })
    }
}

/// An operand of 16 bytes comes by address (OP-10).
///
/// # Safety
/// Such an address must be readable.
unsafe fn cas_operand(word: u64, width: u32) -> Result<u128> {
    match (width, word) {
        (16, 0) => Err(Failure::invalid(
            "a 16-byte CAS takes its operands by address (OP-10)",
        )),
        // SAFETY: the caller's promise.
        (16, _) => Ok(unsafe { (word as *const u128).read_unaligned() }),
        _ => Ok(word.into()),
    }
}

/// # Safety
/// Each pointer must be null or valid.
unsafe fn atomic_sges(dst: *const urma_sge_t, src: *const urma_sge_t) -> Result<(RemoteSge, Sge)> {
    if dst.is_null() || src.is_null() {
        return Err(Failure::invalid("an atomic needs both dst and src"));
    }
    // SAFETY: the caller's promise.
    unsafe { Ok((remote(&Copied::of(dst))?, local(&Copied::of(src), false))) }
}

#[inline]
fn local(c: &urma_sge_t, inline: bool) -> Sge {
    let named = !inline && c.len != 0 && !c.tseg.is_null();
    Sge::new(
        c.addr,
        c.len,
        named.then(|| Object::<LocalSeg>::named(c.tseg)),
    )
}

/// # Safety
/// The list must be valid, or empty.
#[inline]
unsafe fn local_list<'a>(list: urma_sg_t, inline: bool, room: &mut Room<'a>) -> Result<&'a [Sge]> {
    let count = list.num_sge as usize;
    if count > MAX_SGES {
        return Err(Failure::invalid(format!(
            "{count} SGEs are more than any max_sge (OP-17)"
        )));
    }
    if count > 0 && list.sge.is_null() {
        return Err(Failure::invalid("num_sge is not 0, but sge is NULL"));
    }
    let (sges, rest) = std::mem::take(room).split_at_mut(count);
    *room = rest;
    for (index, sge) in sges.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        let c = unsafe { Copied::of(list.sge.add(index)) };
        sge.write(local(&c, inline));
    }
    // SAFETY: all have just been written.
    Ok(unsafe { std::slice::from_raw_parts(sges.as_ptr().cast(), count) })
}

/// # Safety
/// The list must be valid, or empty.
#[inline]
unsafe fn remote_in(list: urma_sg_t, index: u32) -> Result<RemoteSge> {
    if list.num_sge <= index || list.sge.is_null() {
        return Err(Failure::invalid(match index {
            0 => "a WRITE or READ needs a remote SGE",
            _ => "a WRITE_NOTIFY needs two destination SGEs (OP-8)",
        }));
    }
    // SAFETY: the caller's promise, within the list's length.
    unsafe { remote(&Copied::of(list.sge.add(index as usize))) }
}

/// # Safety
/// If `tseg` is null, `user_tseg` must be null or valid.
#[inline]
unsafe fn remote(c: &urma_sge_t) -> Result<RemoteSge> {
    let seg = if c.tseg.is_null() {
        if c.user_tseg.is_null() {
            return Err(Failure::invalid(
                "a remote SGE has neither tseg nor user_tseg",
            ));
        }
        // SAFETY: the caller's promise.
        let named = unsafe { Copied::of(c.user_tseg) };
        user_tseg_from_c(&named)?
    } else {
        RemoteSeg::Imported(Object::<ImportedSeg>::at(c.tseg)?.handle)
    };
    Ok(RemoteSge::new(c.addr, c.len, seg))
}
