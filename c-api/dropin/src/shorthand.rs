//! The calls that post one request with one buffer (POST-8).
#![allow(clippy::too_many_arguments)] // They are liburma's.

use std::ptr::null_mut;

use urma_abi::*;
use urma_c_ops::boundary::{Argument, Ptr, Result};
use urma_c_ops::{calls, library};
use urma_provider_api::{Error, Status};

const NO_CHIPS: [u32; 2] = [0; 2];

fn sge(addr: u64, len: u32, seg: Ptr<urma_target_seg_t>) -> urma_sge_t {
    urma_sge_t {
        addr,
        len,
        tseg: seg.raw(),
        user_tseg: null_mut(),
    }
}

fn list(sge: &mut urma_sge_t) -> urma_sg_t {
    urma_sg_t { sge, num_sge: 1 }
}

fn post(
    jfs: Ptr<urma_jfs_t>,
    target: Ptr<urma_target_jetty_t>,
    opcode: urma_opcode_t,
    op: urma_jfs_wr_op,
    flag: urma_jfs_wr_flag_t,
    user_ctx: u64,
    [src_chip_id, dst_chip_id]: [u32; 2],
) -> Result<()> {
    let base = urma_jfs_wr_t {
        opcode,
        flag,
        tjetty: target.required()?.raw(),
        user_ctx,
        op,
        next: null_mut(),
    };
    // Always the longer struct, since the caller's flags may promise one.
    let mut wr = bondp_jfs_wr_t {
        base,
        src_chip_id,
        dst_chip_id,
    };
    let (wr, mut bad) = (
        (&raw mut wr).cast::<urma_jfs_wr_t>(),
        null_mut::<urma_jfs_wr_t>(),
    );
    // SAFETY: the request names only what this call's own caller lent.
    unsafe { calls::urma_post_jfs_wr(jfs, wr.lend(), (&raw mut bad).lend()) }
}

fn transfer(dst: &mut urma_sge_t, src: &mut urma_sge_t) -> urma_jfs_wr_op {
    let rw = urma_rw_wr_t {
        src: list(src),
        dst: list(dst),
        ..Default::default()
    };
    urma_jfs_wr_op { rw }
}

pub(crate) fn urma_write(
    jfs: Ptr<urma_jfs_t>,
    target: Ptr<urma_target_jetty_t>,
    dst_seg: Ptr<urma_target_seg_t>,
    src_seg: Ptr<urma_target_seg_t>,
    dst: u64,
    src: u64,
    len: u32,
    flag: urma_jfs_wr_flag_t,
    user_ctx: u64,
) -> Result<()> {
    let (mut dst, mut src) = (sge(dst, len, dst_seg), sge(src, len, src_seg));
    post(
        jfs,
        target,
        URMA_OPC_WRITE,
        transfer(&mut dst, &mut src),
        flag,
        user_ctx,
        NO_CHIPS,
    )
}

/// `urma_write_affinity`, for liburma_ubagg.
pub(crate) fn soft_urma_write_affinity(
    jfs: Ptr<urma_jfs_t>,
    target: Ptr<urma_target_jetty_t>,
    dst_seg: Ptr<urma_target_seg_t>,
    src_seg: Ptr<urma_target_seg_t>,
    dst: u64,
    src: u64,
    len: u32,
    mut flag: urma_jfs_wr_flag_t,
    user_ctx: u64,
    src_chip: u32,
    dst_chip: u32,
) -> Result<()> {
    let extended = urma_jfs_wr_flag_t::default().with(urma_jfs_wr_flag_t::has_drv_ext, true);
    flag.value |= extended.translate(Abi::Current, library::abi()).value;
    let (mut dst, mut src) = (sge(dst, len, dst_seg.required()?), sge(src, len, src_seg));
    let op = transfer(&mut dst, &mut src);
    post(
        jfs,
        target,
        URMA_OPC_WRITE,
        op,
        flag,
        user_ctx,
        [src_chip, dst_chip],
    )
}

pub(crate) fn urma_read(
    jfs: Ptr<urma_jfs_t>,
    target: Ptr<urma_target_jetty_t>,
    dst_seg: Ptr<urma_target_seg_t>,
    src_seg: Ptr<urma_target_seg_t>,
    dst: u64,
    src: u64,
    len: u32,
    flag: urma_jfs_wr_flag_t,
    user_ctx: u64,
) -> Result<()> {
    let (mut dst, mut src) = (sge(dst, len, dst_seg.required()?), sge(src, len, src_seg));
    post(
        jfs,
        target,
        URMA_OPC_READ,
        transfer(&mut dst, &mut src),
        flag,
        user_ctx,
        NO_CHIPS,
    )
}

pub(crate) fn urma_send(
    jfs: Ptr<urma_jfs_t>,
    target: Ptr<urma_target_jetty_t>,
    seg: Ptr<urma_target_seg_t>,
    src: u64,
    len: u32,
    flag: urma_jfs_wr_flag_t,
    user_ctx: u64,
) -> Result<()> {
    if !flag.has(urma_jfs_wr_flag_t::inline_flag) {
        seg.required()?;
    }
    let mut src = sge(src, len, seg);
    let send = urma_send_wr_t {
        src: list(&mut src),
        ..Default::default()
    };
    post(
        jfs,
        target,
        URMA_OPC_SEND,
        urma_jfs_wr_op { send },
        flag,
        user_ctx,
        NO_CHIPS,
    )
}

pub(crate) fn urma_recv(
    jfr: Ptr<urma_jfr_t>,
    seg: Ptr<urma_target_seg_t>,
    addr: u64,
    len: u32,
    user_ctx: u64,
) -> Result<()> {
    let mut buffer = sge(addr, len, seg.required()?);
    if addr == 0 {
        return Err(Error::new(Status::FAIL, "the buffer's address is 0 (POST-8)").into());
    }
    let mut wr = urma_jfr_wr_t {
        src: list(&mut buffer),
        user_ctx,
        next: null_mut(),
    };
    let mut bad = null_mut::<urma_jfr_wr_t>();
    // SAFETY: the request names only what this call's own caller lent.
    unsafe { calls::urma_post_jfr_wr(jfr, (&raw mut wr).lend(), (&raw mut bad).lend()) }
}
