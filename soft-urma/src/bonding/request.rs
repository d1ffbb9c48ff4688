//! A send request with all that it needs to be posted on any member, now or after a failover.
#![allow(unsafe_code)] // Posts on the caller's promise, and copies inline data on the same.

use std::sync::Arc;

use arrayvec::ArrayVec;
use smallvec::SmallVec;
use urma_provider_api::{
    AtomicOp, CrOpcode, Error, Op, QueueHandle, RemoteSeg, RemoteSge, Result, SegHandle, SendWr,
    Sge, TargetSegHandle, WrFlags,
};

use super::segments::Segments;
use super::spread::{Lane, Spread};
use super::target::Target;
use crate::memory::InlineSource;

/// The application's promise about the memory of the requests that it is posting.
pub(super) struct Promise(InlineSource);

impl Promise {
    /// # Safety
    /// As for `post_jetty_send_wr` or `post_jfr_wr`, for each request that this is passed with.
    pub(super) unsafe fn new() -> Self {
        // SAFETY: that covers inline data.
        Self(unsafe { InlineSource::new() })
    }
}

pub(super) struct Request {
    /// As the application gave it, but for its local SGEs and its immediate value.
    wr: SendWr<'static>,
    local: SmallVec<[Sge; 2]>,
    /// Where `local` points once inline data has been kept.
    inline: Vec<u8>,
    target: Arc<Target>,
    imports: ArrayVec<(TargetSegHandle, Spread<TargetSegHandle>), 2>,
}

/// Refuses what a bonding device refuses before it posts any request of a list.
pub(super) fn check(wr: &SendWr<'_>) -> Result<()> {
    let why = match wr.op {
        _ if wr.target.is_none() => "needs a target in every request, even on RC",
        _ if wr
            .chips
            .is_some_and(|chips| chips.iter().any(|chip| !(1..=2).contains(chip))) =>
        {
            "takes 1 or 2 as src_chip_id and dst_chip_id"
        }
        Op::Send { .. } | Op::SendImm { .. } | Op::SendInvalidate { .. } => return Ok(()),
        Op::Nop => "has no NOP",
        Op::Atomic { op, .. } if op != AtomicOp::Fadd => "has no atomics but CAS and FADD",
        op if op.local().is_empty() => "needs an SGE on each side of a READ or WRITE",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("a bonding device {why} [BOND-6]")))
}

/// What the receiver's record will say, and the application's value, if the request takes a receive.
pub(super) fn message_of(op: &Op<'_>) -> Option<(CrOpcode, u64)> {
    match *op {
        Op::Send { .. } => Some((CrOpcode::Send, 0)),
        Op::SendImm { imm, .. } => Some((CrOpcode::SendWithImm, imm)),
        Op::SendInvalidate { .. } => Some((CrOpcode::SendWithInv, 0)),
        Op::WriteImm { imm, .. } => Some((CrOpcode::WriteWithImm, imm)),
        _ => None,
    }
}

impl Request {
    /// `imm` is what a message carries on the members.
    pub(super) fn new(
        wr: &SendWr<'_>,
        imm: u64,
        target: Arc<Target>,
        segments: &Segments,
        _: &Promise,
    ) -> Result<Self> {
        let mut imports = ArrayVec::new();
        let hold = |sge: RemoteSge| {
            if let RemoteSeg::Imported(seg) = sge.seg {
                imports.push((seg, segments.imported(seg)?.clone()));
            }
            Ok(sge)
        };
        let mut op = rebuild(&wr.op, &[], hold)?;
        if let Op::SendImm { imm: value, .. } | Op::WriteImm { imm: value, .. } = &mut op {
            *value = imm;
        }
        Ok(Self {
            wr: with_op(wr, op),
            local: wr.op.local().into(),
            inline: Vec::new(),
            target,
            imports,
        })
    }

    pub(super) fn wr(&self) -> &SendWr<'static> {
        &self.wr
    }

    pub(super) fn target(&self) -> &Arc<Target> {
        &self.target
    }

    pub(super) fn uses(&self, seg: SegHandle) -> bool {
        self.local.iter().any(|sge| sge.seg == Some(seg))
    }

    pub(super) fn is_inline(&self) -> bool {
        let has_source = !matches!(
            self.wr.op,
            Op::Read { .. } | Op::Cas { .. } | Op::Atomic { .. }
        );
        has_source && self.wr.flags.contains(WrFlags::INLINE)
    }

    /// Copies inline data, which is the application's again once its post returns. Call it only
    /// after a member has taken the request, which bounds the length.
    pub(super) fn keep_inline_data(&mut self, promise: &Promise) {
        if self.is_inline() {
            for sge in std::mem::take(&mut self.local) {
                promise.0.append_to(sge.addr, sge.len, &mut self.inline);
            }
            let addr = self.inline.as_ptr().expose_provenance() as u64;
            let copy = Sge::new(addr, self.inline.len() as u32, None);
            self.local.extend((copy.len > 0).then_some(copy));
        }
    }

    /// Posts it to `queue`, the jetty or JFS on this member.
    pub(super) fn post(
        &self,
        lane: &Lane,
        queue: QueueHandle,
        user_ctx: u64,
        segments: &Segments,
    ) -> Result<()> {
        let member = lane.index();
        let local = self.local.iter().map(|sge| segments.on_member(sge, member));
        let local: SmallVec<[Sge; 4]> = local.collect::<Result<_>>()?;
        let remote = |mut sge: RemoteSge| {
            let import = self
                .imports
                .iter()
                .find(|(seg, _)| sge.seg == (*seg).into());
            if let Some((_, members)) = import {
                sge.seg = members.on(member, "the imported segment")?.into();
            }
            Ok(sge)
        };
        let mut wr = with_op(&self.wr, rebuild(&self.wr.op, &local, remote)?);
        wr.target = Some(self.target.on(member)?);
        wr.user_ctx = user_ctx;
        // SAFETY: it was made with the application's promise, which lasts until it has the record.
        // Inline data is the application's during that call, and our own copy afterwards.
        let posted = unsafe {
            match queue {
                QueueHandle::Jetty(jetty) => lane.ops.post_jetty_send_wr(jetty, &[wr]),
                QueueHandle::Jfs(jfs) => lane.ops.post_jfs_wr(jfs, &[wr]),
                _ => return Err(Error::invalid("this is no send queue")),
            }
        };
        Ok(posted?)
    }
}

fn with_op<'a>(wr: &SendWr<'_>, op: Op<'a>) -> SendWr<'a> {
    let mut copy = SendWr::new(op, wr.target, wr.user_ctx);
    copy.flags = wr.flags;
    copy.place_order = wr.place_order;
    copy.target_hint = wr.target_hint;
    copy.chips = wr.chips;
    copy.shown_ctx = Some(shown_ctx(wr));
    copy
}

/// What findings and the log call a request. Its `user_ctx` may be a wrapper's own.
pub(super) fn shown_ctx(wr: &SendWr<'_>) -> u64 {
    wr.shown_ctx.unwrap_or(wr.user_ctx)
}

/// The operation as a member gets it, with other SGEs.
fn rebuild<'a>(
    op: &Op<'_>,
    src: &'a [Sge],
    mut map: impl FnMut(RemoteSge) -> Result<RemoteSge>,
) -> Result<Op<'a>> {
    let local = src.first().copied().unwrap_or_default();
    Ok(match *op {
        Op::Send { .. } | Op::SendInvalidate { .. } => Op::SendImm { src, imm: 0 },
        Op::SendImm { imm, .. } => Op::SendImm { src, imm },
        Op::Write { dst, .. } => Op::Write {
            src,
            dst: map(dst)?,
        },
        Op::WriteImm { dst, imm, .. } => Op::WriteImm {
            src,
            dst: map(dst)?,
            imm,
        },
        Op::WriteNotify {
            dst, notify, value, ..
        } => Op::WriteNotify {
            src,
            dst: map(dst)?,
            notify: map(notify)?,
            value,
        },
        Op::Read { src: remote, .. } => Op::Read {
            src: map(remote)?,
            dst: src,
        },
        Op::Cas {
            remote,
            compare,
            swap,
            ..
        } => Op::Cas {
            remote: map(remote)?,
            local,
            compare,
            swap,
        },
        Op::Atomic {
            op,
            remote,
            operand,
            ..
        } => Op::Atomic {
            op,
            remote: map(remote)?,
            local,
            operand,
        },
        _ => {
            return Err(Error::invalid(
                "a bonding device lacks the operation [BOND-6]",
            ));
        }
    })
}
