//! Checks a request at its post, and copies all that it needs from its arguments and imports.

use urma_provider_api::{
    AtomicOp, CrOpcode, Error, JfsCfg, Op, QueueHandle, RemoteSeg, RemoteSge, Result, SendWr, Sge,
    TransMode, WrFlags,
};

use super::imports::{Destination, Imports};
use super::wqe::{Work, Wqe};
use crate::engine::commons::Commons;
use crate::engine::failure::Failure;
use crate::engine::memory::{Buffers, total_len};
use crate::faults::OpKind;
use crate::limits::{Limit, Limits};
use crate::memory::InlineSource;
use crate::wire::frame::{Access, Chunk, Message, Operands, Request};

/// What a post needs to know of its queue.
pub(super) struct Admission<'a> {
    pub(super) owner: QueueHandle,
    pub(super) id: u32,
    pub(super) cfg: &'a JfsCfg,
    pub(super) bound: Option<&'a Destination>,
    pub(super) imports: &'a Imports,
    pub(super) inline: &'a InlineSource,
}

/// An atomic's width is checked as it is posted.
const UNLIMITED: Limit = Limit::new(u32::MAX, "OP-11");

/// The limits of one kind of operation.
struct Allowance {
    /// A NOP has none.
    kind: Option<OpKind>,
    sge: Limit,
    /// `None` if the inline flag means nothing to it.
    inline: Option<Limit>,
    len: Limit,
}

impl Allowance {
    #[inline(always)]
    fn of(op: &Op<'_>, mode: TransMode, limits: &Limits) -> Self {
        let write = |sge, inline| Self {
            kind: Some(OpKind::Write),
            sge,
            inline: Some(inline),
            len: limits.write,
        };
        let other = |kind, sge, len| Self {
            kind,
            sge,
            inline: None,
            len,
        };
        match op {
            Op::Write { .. } => write(limits.sge, limits.inline),
            Op::WriteImm { .. } => write(limits.write_imm_sge, limits.write_imm_inline),
            Op::WriteNotify { .. } => write(limits.write_notify_sge, limits.write_notify_inline),
            Op::Read { .. } => other(Some(OpKind::Read), limits.read_sge, limits.read),
            Op::Cas { .. } | Op::Atomic { .. } => {
                other(Some(OpKind::Atomic), limits.sge, UNLIMITED)
            }
            Op::Nop => other(None, limits.sge, UNLIMITED),
            _ => Self {
                kind: Some(OpKind::Send),
                sge: limits.sge,
                inline: Some(limits.inline),
                len: match mode {
                    TransMode::Um => limits.um_message,
                    _ => limits.message,
                },
            },
        }
    }
}

impl Admission<'_> {
    /// What liburma would refuse is an error. What a device would fail dooms the request instead.
    #[inline(always)]
    pub(super) fn admit(&self, wr: &SendWr<'_>, commons: &mut Commons) -> Result<Wqe> {
        let (cfg, sges) = (self.cfg, wr.op.local());
        let limits = &commons.limits;
        let allowed = Allowance::of(&wr.op, cfg.trans_mode, limits);
        limits.granted(cfg.max_sge.into(), "OP-17").check(
            "the number of SGEs (limited by the queue's max_sge)",
            sges.len() as u64,
        )?;
        allowed
            .sge
            .check("the number of SGEs of this operation", sges.len() as u64)?;
        let work = match allowed.kind {
            Some(_) => Some(self.work(wr, limits)?),
            None => None,
        };

        let len = total_len(sges);
        let buffers = match allowed
            .inline
            .filter(|_| wr.flags.contains(WrFlags::INLINE))
        {
            Some(max_inline) => {
                limits.granted(cfg.max_inline_data, "OP-19").check(
                    "the inline length (limited by the queue's max_inline_data)",
                    len,
                )?;
                max_inline.check("the inline length of this operation", len)?;
                Ok(Buffers::inline(
                    sges,
                    len as usize,
                    self.inline,
                    &mut commons.pools,
                )?)
            }
            None => Buffers::registered(sges, &commons.segments, &mut commons.pools)?,
        };
        let is_one_sided = !matches!(allowed.kind, None | Some(OpKind::Send));
        let doomed = match allowed
            .kind
            .and_then(|kind| commons.device.fail(kind, Some(self.owner)))
        {
            Some(failure) => Some(failure.into()),
            None if commons.device.is_port_down()
                && limits.fails_on_dead_port
                && work.is_some() =>
            {
                Some(Failure::PortDown.into())
            }
            None if cfg.trans_mode == TransMode::Um && is_one_sided => {
                Some(Failure::OneSidedOnUm.into())
            }
            None if len > allowed.len.max.into() => Some(Failure::TooLong(allowed.len).into()),
            None => buffers.as_ref().err().cloned(),
        };
        Ok(Wqe::new(
            wr,
            work,
            buffers.unwrap_or_default(),
            len,
            doomed,
            commons,
        ))
    }

    #[inline(always)]
    fn destination(&self, wr: &SendWr<'_>) -> Result<Destination> {
        if self.cfg.trans_mode == TransMode::Rc {
            let unbound = || Error::invalid(format!("RC jetty {} is not bound [IMP-16]", self.id));
            return self.bound.copied().ok_or_else(unbound);
        }
        let target = (wr.target)
            .ok_or_else(|| Error::invalid("an RM or UM request needs a target [IMP-1]"))?;
        Ok(self.imports.target(target)?.destination())
    }

    #[inline(always)]
    fn work(&self, wr: &SendWr<'_>, limits: &Limits) -> Result<Work> {
        let to = self.destination(wr)?;
        let message = |opcode: CrOpcode, value: u64| Message {
            target_id: to.id.id.into(),
            token: to.token.0.into(),
            sender_id: self.id.into(),
            value: value.into(),
            target_type: to.target_type.raw() as u8,
            trans_mode: self.cfg.trans_mode.raw() as u8,
            opcode: opcode.raw() as u8,
            hint: wr.target_hint,
            solicited: wr.flags.contains(WrFlags::SOLICITED).into(),
            ordered: wr.flags.contains(WrFlags::COMP_ORDER).into(),
            ..Message::default()
        };
        let request = match &wr.op {
            Op::Send { .. } => Request::Send(message(CrOpcode::Send, 0)),
            Op::SendImm { imm, .. } => Request::Send(message(CrOpcode::SendWithImm, *imm)),
            Op::SendInvalidate { seg, .. } => {
                let (token_id, token) = self.imports.seg(*seg)?;
                let value = u64::from(token.0) << 32 | u64::from(token_id);
                Request::Send(message(CrOpcode::SendWithInv, value))
            }
            Op::Write { dst, .. } => Request::Write(self.access(dst, limits)?),
            Op::WriteImm { dst, imm, .. } => Request::WriteImm(
                self.access(dst, limits)?,
                message(CrOpcode::WriteWithImm, *imm),
            ),
            Op::WriteNotify {
                dst, notify, value, ..
            } => Request::WriteNotify(
                self.access(dst, limits)?,
                self.imported_access(notify, limits)?,
                (*value).into(),
            ),
            Op::Read { src, .. } => Request::Read(self.access(src, limits)?, Chunk::default()),
            Op::Cas {
                remote,
                local,
                compare,
                swap,
            } => {
                let operands = Operands {
                    operand: (*swap).into(),
                    compare: (*compare).into(),
                };
                self.atomic(None, remote, local, operands, limits)?
            }
            Op::Atomic {
                op,
                remote,
                local,
                operand,
            } => {
                let operands = Operands {
                    operand: u128::from(*operand).into(),
                    compare: 0.into(),
                };
                self.atomic(Some(*op), remote, local, operands, limits)?
            }
            _ => return Err(Error::invalid("this provider does not know the operation")),
        };
        Ok(Work { request, to: to.id })
    }

    #[inline(always)]
    fn access(&self, sge: &RemoteSge, limits: &Limits) -> Result<Access> {
        let (token_id, token) = match sge.seg {
            RemoteSeg::Imported(seg) => self.imports.seg(seg)?,
            RemoteSeg::User {
                token_id,
                token_policy,
                token,
            } => {
                let sent = limits.check_token_is_sent(token_policy, token);
                (token_id, sent.map(|()| token).unwrap_or_default())
            }
            _ => {
                return Err(Error::invalid(
                    "this provider does not know that kind of remote segment",
                ));
            }
        };
        Ok(Access {
            addr: sge.addr.into(),
            token_id: token_id.into(),
            token: token.0.into(),
        })
    }

    fn imported_access(&self, sge: &RemoteSge, limits: &Limits) -> Result<Access> {
        match sge.seg {
            RemoteSeg::Imported(_) => self.access(sge, limits),
            _ => Err(Error::invalid(
                "an atomic or a notify word needs an imported segment, not a user_tseg [SEG-11]",
            )),
        }
    }

    fn atomic(
        &self,
        op: Option<AtomicOp>,
        remote: &RemoteSge,
        local: &Sge,
        operands: Operands,
        limits: &Limits,
    ) -> Result<Request> {
        let (width, local_len) = (remote.len, local.len);
        if width != local_len {
            return Err(Error::invalid(format!(
                "an atomic's remote len is {width} and its local len {local_len}; they must be equal [OP-12]"
            )));
        }
        if !matches!((op, width), (_, 4 | 8) | (None, 16)) {
            return Err(Error::invalid(format!(
                "an atomic's len is {width}; it must be 4 or 8, or 16 for CAS [OP-11]"
            )));
        }
        limits.check_atomic(op, width)?;
        Ok(Request::Atomic(
            self.imported_access(remote, limits)?,
            op,
            operands,
        ))
    }
}
