//! Posting: checks a request, and copies all that it needs from its arguments and imports.

use urma_provider_api::{
    AtomicOp, CrOpcode, Error, JettyHandle, JfrHandle, JfrState, JfsHandle, ListError, Op, RecvWr,
    RemoteSeg, RemoteSge, Result, SendWr, Sge, Status, TransMode, WrFlags,
};

use super::recv_queue::Receive;
use super::{Buffers, Destination, RqKey, SqKey, Wqe};
use crate::engine::failure::Failure;
use crate::engine::transport::Progress;
use crate::engine::{Engine, Topic};
use crate::faults::OpKind;
use crate::limits::{Feature, Limit, MAX_TRANSFER, MAX_UM_MESSAGE};
use crate::memory::InlineSource;
use crate::wire::frame::{Access, Chunk, Message, Operands, Request};

type Posted = Result<(), ListError>;

impl Engine {
    pub(crate) fn post_jfs(
        &mut self,
        jfs: JfsHandle,
        wrs: &[SendWr<'_>],
        inline: &InlineSource,
    ) -> Posted {
        self.post_sends(
            self.objects.jfss.live(jfs).map_err(|error| error.at(0))?,
            wrs,
            inline,
        )
    }

    pub(crate) fn post_jetty_send(
        &mut self,
        jetty: JettyHandle,
        wrs: &[SendWr<'_>],
        inline: &InlineSource,
    ) -> Posted {
        self.post_sends(
            self.objects
                .jetties
                .live(jetty)
                .map_err(|error| error.at(0))?,
            wrs,
            inline,
        )
    }

    pub(crate) fn post_jfr(&mut self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Posted {
        self.post_receives(
            self.objects.jfrs.live(jfr).map_err(|error| error.at(0))?,
            wrs,
        )
    }

    pub(crate) fn post_jetty_recv(&mut self, jetty: JettyHandle, wrs: &[RecvWr<'_>]) -> Posted {
        let key = self.jetty_side(jetty).map_err(|error| error.at(0))?.rq;
        self.post_receives(key, wrs)
    }

    fn post_sends(&mut self, key: SqKey, wrs: &[SendWr<'_>], inline: &InlineSource) -> Posted {
        let posted = wrs.iter().enumerate().try_for_each(|(index, wr)| {
            self.post_send(key, wr, inline)
                .map_err(|error| error.at(index))
        });
        self.advance_send_queue(key);
        posted
    }

    fn post_send(&mut self, key: SqKey, wr: &SendWr<'_>, inline: &InlineSource) -> Result<()> {
        let queue = &self.send_queues[key];
        if queue.posted() - queue.polled.slots() >= queue.cfg.depth.into() {
            return Err(self.send_queue_full(key));
        }
        let (cfg, sges) = (&queue.cfg, wr.op.local());
        let limits = self.limits;
        let (kind, max_sge, max_inline, max_len) = match wr.op {
            Op::Write { .. } => (
                Some(OpKind::Write),
                limits.sge,
                Some(limits.inline),
                MAX_TRANSFER,
            ),
            Op::WriteImm { .. } => (
                Some(OpKind::Write),
                limits.write_imm_sge,
                Some(limits.write_imm_inline),
                MAX_TRANSFER,
            ),
            Op::WriteNotify { .. } => (
                Some(OpKind::Write),
                limits.write_notify_sge,
                Some(limits.write_notify_inline),
                MAX_TRANSFER,
            ),
            Op::Read { .. } => (Some(OpKind::Read), limits.read_sge, None, MAX_TRANSFER),
            Op::Cas { .. } | Op::Atomic { .. } => {
                (Some(OpKind::Atomic), limits.sge, None, MAX_TRANSFER)
            }
            Op::Nop => (None, limits.sge, None, MAX_TRANSFER),
            _ if cfg.trans_mode == TransMode::Um => (
                Some(OpKind::Send),
                limits.sge,
                Some(limits.inline),
                MAX_UM_MESSAGE,
            ),
            _ => (
                Some(OpKind::Send),
                limits.sge,
                Some(limits.inline),
                limits.message,
            ),
        };
        limits.granted(cfg.max_sge.into(), "OP-17").check(
            "the number of SGEs (limited by the queue's max_sge)",
            sges.len() as u64,
        )?;
        max_sge.check("the number of SGEs of this operation", sges.len() as u64)?;
        let work = match kind {
            Some(_) => Some(self.describe_work(key, wr)?),
            None => None,
        };

        let len = total_len(sges);
        let buffers = match max_inline.filter(|_| wr.flags.contains(WrFlags::INLINE)) {
            Some(max_inline) => {
                limits.granted(cfg.max_inline_data, "OP-19").check(
                    "the inline length (limited by the queue's max_inline_data)",
                    len,
                )?;
                max_inline.check("the inline length of this operation", len)?;
                Ok(Buffers::inline(
                    sges,
                    len as usize,
                    inline,
                    &mut self.pools,
                )?)
            }
            None => Buffers::registered(sges, &self.segments, &mut self.pools)?,
        };
        let doomed = match kind.and_then(|kind| self.device.faults.fail(kind)) {
            Some(status) => Some(Failure::Injected(status).into()),
            None if cfg.trans_mode == TransMode::Um
                && !matches!(kind, None | Some(OpKind::Send)) =>
            {
                Some(Failure::OneSidedOnUm.into())
            }
            None if len > max_len.max.into() => Some(Failure::TooLong(max_len).into()),
            None => buffers.as_ref().err().cloned(),
        };

        let queue = &mut self.send_queues[key];
        queue.wqes.push_back(Wqe {
            user_ctx: wr.user_ctx,
            flags: wr.flags,
            place_order: wr.place_order,
            work,
            buffers: buffers.unwrap_or_default(),
            len: u32::try_from(len).unwrap_or(u32::MAX),
            doomed,
            outcome: None,
            progress: Progress::default(),
        });
        if wr.flags.contains(WrFlags::SIGNALLED) {
            queue.promised_slots = queue.posted();
        }
        Ok(())
    }

    #[cold]
    fn send_queue_full(&mut self, key: SqKey) -> Error {
        let queue = &self.send_queues[key];
        if queue.promised_slots + u64::from(queue.cfg.depth) > queue.posted() {
            return Error::new(
                Status::ENOMEM,
                "the send queue is full; poll its JFC to free slots [POST-3]",
            );
        }
        self.report.tally.mistake_unsignalled_queue_full += 1;
        let line = format_args!(
            "{queue} is full of unsignalled requests, which no poll will ever free; signal one in every {} [POST-5]",
            queue.cfg.depth
        );
        self.report.log(Topic::Mistake, line);
        Error::new(
            Status::ENOMEM,
            "the send queue is full of unsignalled requests, whose slots only a signalled one frees [POST-5]",
        )
    }

    fn destination(&self, key: SqKey, wr: &SendWr<'_>) -> Result<Destination> {
        let queue = &self.send_queues[key];
        if queue.cfg.trans_mode == TransMode::Rc {
            let bound = queue.jetty.as_ref().and_then(|side| side.bound);
            return bound
                .map(|(_, destination)| destination)
                .ok_or_else(|| Error::invalid(format!("RC {queue} is not bound [IMP-16]")));
        }
        let target = wr
            .target
            .ok_or_else(|| Error::invalid("an RM or UM request needs a target [IMP-1]"))?;
        Ok(self.objects.targets.get(target)?.destination())
    }

    fn describe_work(
        &self,
        key: SqKey,
        wr: &SendWr<'_>,
    ) -> Result<(Request, urma_provider_api::Eid, u32)> {
        let (queue, to) = (&self.send_queues[key], self.destination(key, wr)?);
        let message = |opcode: CrOpcode, value: u64| Message {
            target_id: to.id.into(),
            token: to.token.0.into(),
            sender_id: queue.id.into(),
            value: value.into(),
            target_type: to.target_type.raw() as u8,
            trans_mode: queue.cfg.trans_mode.raw() as u8,
            opcode: opcode.raw() as u8,
            hint: wr.target_hint,
            solicited: wr.flags.contains(WrFlags::SOLICITED).into(),
            reserved: [0; 3],
        };
        let request = match &wr.op {
            Op::Send { .. } => Request::Send(message(CrOpcode::Send, 0)),
            Op::SendImm { imm, .. } => Request::Send(message(CrOpcode::SendWithImm, *imm)),
            Op::SendInvalidate { seg, .. } => {
                let (token_id, token) = *self.objects.imported_segs.get(*seg)?;
                Request::Send(message(
                    CrOpcode::SendWithInv,
                    u64::from(token.0) << 32 | u64::from(token_id),
                ))
            }
            Op::Write { dst, .. } => Request::Write(self.access(dst)?),
            Op::WriteImm { dst, imm, .. } => {
                Request::WriteImm(self.access(dst)?, message(CrOpcode::WriteWithImm, *imm))
            }
            Op::WriteNotify {
                dst, notify, value, ..
            } => Request::WriteNotify(
                self.access(dst)?,
                self.imported_access(notify)?,
                (*value).into(),
            ),
            Op::Read { src, .. } => Request::Read(self.access(src)?, Chunk::default()),
            Op::Cas {
                remote,
                local,
                compare,
                swap,
            } => self.atomic(None, remote, local, *swap, *compare)?,
            Op::Atomic {
                op,
                remote,
                local,
                operand,
            } => self.atomic(Some(*op), remote, local, (*operand).into(), 0)?,
            _ => return Err(Error::invalid("this provider does not know the operation")),
        };
        Ok((request, to.eid, to.id))
    }

    fn access(&self, sge: &RemoteSge) -> Result<Access> {
        let (token_id, token) = match sge.seg {
            RemoteSeg::Imported(seg) => *self.objects.imported_segs.get(seg)?,
            RemoteSeg::User {
                token_id,
                token_policy,
                token,
            } => {
                let sent = self.limits.check_token_is_sent(token_policy, token);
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

    fn imported_access(&self, sge: &RemoteSge) -> Result<Access> {
        match sge.seg {
            RemoteSeg::Imported(_) => self.access(sge),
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
        operand: u128,
        compare: u128,
    ) -> Result<Request> {
        if op.is_some_and(|op| op != AtomicOp::Fadd) {
            self.limits.require(Feature::OtherAtomics)?;
        }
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
        Ok(Request::Atomic(
            self.imported_access(remote)?,
            op,
            Operands {
                operand: operand.into(),
                compare: compare.into(),
            },
        ))
    }

    fn post_receives(&mut self, key: RqKey, wrs: &[RecvWr<'_>]) -> Posted {
        let posted = wrs.iter().enumerate().try_for_each(|(index, wr)| {
            self.post_receive(key, wr).map_err(|error| error.at(index))
        });
        match self.recv_queues[key].state {
            JfrState::Error => self.flush_receives(key),
            _ => self.invite_waiting(
                key,
                posted
                    .as_ref()
                    .map_or_else(|stopped| stopped.index, |()| wrs.len()),
            ),
        }
        posted
    }

    fn post_receive(&mut self, key: RqKey, wr: &RecvWr<'_>) -> Result<()> {
        let queue = &mut self.recv_queues[key];
        if queue.posted - queue.polled.slots() >= queue.cfg.depth.into() {
            return Err(Error::new(
                Status::ENOMEM,
                "the JFR is full; poll its records to free slots [POST-3]",
            ));
        }
        Limit::new(queue.cfg.max_sge.into(), "OP-17").check(
            "the number of SGEs (limited by the JFR's max_sge)",
            wr.dst.len() as u64,
        )?;
        let buffers = Buffers::registered(wr.dst, &self.segments, &mut self.pools)?;
        queue.receives.push_back(Receive {
            user_ctx: wr.user_ctx,
            buffers,
            len: total_len(wr.dst),
        });
        queue.posted += 1;
        Ok(())
    }
}

fn total_len(sges: &[Sge]) -> u64 {
    sges.iter().map(|sge| u64::from(sge.len)).sum()
}
