//! The target's side: checks each operation before it touches memory, executes it, and answers.
//!
//! The steps of a small SEND are always inlined, here and in the receive queue. Otherwise each copies
//! the claim and its record, which takes longer than the message's own work.

use std::fmt::Arguments;

use urma_provider_api::{Access, AtomicOp, CrOpcode};

use super::channel::{Reply, ReplyContent};
use super::{ChannelKey, InboundKey};
use crate::engine::failure::Failure;
use crate::engine::queues::{Claim, RqKey, SqKey, Unclaimed};
use crate::engine::segments::Piece;
use crate::engine::{Engine, Topic};
use crate::wire::Refusal;
use crate::wire::frame::{self, Answer, Chunk, Message, Operands, Request};

/// Most streams, over all peers, that may be in mid-operation or held up.
pub(super) const MAX_INBOUND: usize = 1 << 18;

#[allow(clippy::large_enum_variant)] // A box would allocate on the data path.
pub(super) enum Inbound {
    Receiving(Transfer),
    /// It waits for a receive in this queue, with this ticket. Its frames are dropped till it resumes.
    NotReady(RqKey, u64),
}

/// A SEND or a WRITE that has passed its checks.
pub(super) struct Transfer {
    op: u32,
    len: u32,
    stored: u32,
    /// Where a WRITE goes. A SEND goes to the claimed receive.
    place: Option<Piece>,
    notify: Option<(Piece, u64)>,
    claim: Option<Claim>,
}

/// The peer has broken the protocol.
pub(super) struct Violation(pub(super) &'static str);

impl Engine {
    pub(super) fn on_request(
        &mut self,
        key: InboundKey,
        op: u32,
        len: u32,
        request: &Request,
        payload: &[u8],
    ) -> Result<(), Violation> {
        if self.transport.channels[key.0].inbound > 0 {
            if let Some(Inbound::NotReady(..)) = self.transport.inbound.get(&key) {
                return Ok(());
            }
            self.forget_inbound(key);
        }
        let checked = match request {
            Request::Read(access, chunk) => self
                .read(access, len, chunk)
                .map(|data| self.reply(key, op, data))
                .map_err(Unclaimed::from),
            Request::Atomic(access, atomic, operands) => self
                .execute_atomic(access, len, *atomic, operands)
                .map(|old| self.reply(key, op, old))
                .map_err(Unclaimed::from),
            Request::Send(message) if payload.len() == len as usize => {
                self.take_whole_send(key, op, message, payload)
            }
            _ => match self.begin_transfer(key.0, op, len, request) {
                Ok(transfer) => return self.continue_transfer(key, transfer, payload),
                Err(unclaimed) => Err(unclaimed),
            },
        };
        match checked {
            Ok(()) => {}
            Err(Unclaimed::Refused(refusal)) => {
                let place = request.destination();
                let what = format_args!("a {request} of {len} bytes");
                self.note_refused(key, op, what, format_args!(" to {place}"), refusal);
                self.reply(key, op, refusal.into());
            }
            Err(Unclaimed::NotReady(rq)) => {
                let queue = &mut self.recv_queues[rq];
                queue.last_ticket += 1;
                let ticket = queue.last_ticket;
                queue.waiting.insert(ticket, key);
                let answer = Answer::NotReady(queue.cfg.min_rnr_timer);
                self.reply(key, op, ReplyContent::Answer(answer));
                return self.keep_inbound(key, Inbound::NotReady(rq, ticket));
            }
        }
        Ok(())
    }

    /// Counts and logs an operation once, although a long READ is refused chunk by chunk.
    #[cold]
    fn note_refused(
        &mut self,
        key: InboundKey,
        op: u32,
        what: Arguments<'_>,
        place: Arguments<'_>,
        refusal: Refusal,
    ) {
        if self.transport.last_refused.replace((key, op)) != Some((key, op)) {
            let (peer, cause) = (self.transport.channels[key.0].peer.address, refusal.text());
            self.report.tally.accesses_refused += 1;
            let line = format_args!("refused {what} from UDP {peer}{place}: {cause}");
            self.report.log(Topic::Access, line);
        }
    }

    /// The same, for one that had passed its checks.
    #[cold]
    pub(super) fn note_cut_short(
        &mut self,
        key: InboundKey,
        op: u32,
        verb: &str,
        refusal: Refusal,
    ) {
        self.note_refused(
            key,
            op,
            format_args!("the rest of a {verb}"),
            format_args!(""),
            refusal,
        );
    }

    /// Further bytes. With no transfer under way, they belong to one that was refused.
    pub(super) fn on_more(&mut self, key: InboundKey, payload: &[u8]) -> Result<(), Violation> {
        if let Some(Inbound::Receiving(transfer)) = self.transport.inbound.get_mut(&key)
            && let Some(place) = transfer
                .place
                .filter(|_| (payload.len() as u32) < transfer.len - transfer.stored)
            && let Ok(slice) = self
                .segments
                .remote_slice(place.part(transfer.stored, payload.len() as u32))
        {
            // The middle of a WRITE, which is most of bulk traffic, changes no state but this.
            slice.store(payload);
            transfer.stored += payload.len() as u32;
            return Ok(());
        }
        self.take_transfer(key).map_or(Ok(()), |transfer| {
            self.continue_transfer(key, transfer, payload)
        })
    }

    pub(super) fn on_cancel(&mut self, key: InboundKey) {
        if let Some(claim) = self.take_transfer(key).and_then(|transfer| transfer.claim) {
            self.return_receive(claim);
        }
    }

    #[inline(always)]
    fn reply(&mut self, (channel, stream): InboundKey, op: u32, content: ReplyContent) {
        let replies = &mut self.transport.touch(channel).replies;
        // An answer vouches for the successes before it, so it can take the place of one.
        match replies.back_mut() {
            Some(last)
                if last.stream == stream
                    && matches!(last.content, ReplyContent::Answer(Answer::Done)) =>
            {
                *last = Reply {
                    stream,
                    op,
                    content,
                }
            }
            _ => replies.push_back(Reply {
                stream,
                op,
                content,
            }),
        }
    }

    /// Every chunk is checked against the whole READ, so a refused one fetches nothing.
    fn read(
        &self,
        access: &frame::Access,
        len: u32,
        chunk: &Chunk,
    ) -> Result<ReplyContent, Refusal> {
        let whole = self.segments.check_remote(access, len, Access::READ)?;
        match chunk.offset.get() <= len {
            true => Ok(ReplyContent::Data(
                whole.part(chunk.offset.get(), chunk.len.get()),
            )),
            false => Err(Refusal::OutOfRange),
        }
    }

    fn execute_atomic(
        &self,
        access: &frame::Access,
        width: u32,
        op: Option<AtomicOp>,
        operands: &Operands,
    ) -> Result<ReplyContent, Refusal> {
        let word = self.segments.remote_slice(self.segments.check_remote(
            access,
            width,
            Access::ATOMIC,
        )?)?;
        if !word.is_atomic_word() {
            return Err(Refusal::Misaligned);
        }
        let (operand, compare) = (
            operands.operand.get(),
            operands.compare.get() & u128::MAX >> (128 - 8 * width),
        );
        let old = word.fetch_update(|old| match op {
            None if old == compare => operand,
            Some(AtomicOp::Swap) => operand,
            Some(AtomicOp::Fadd) => old.wrapping_add(operand),
            Some(AtomicOp::Fsub) => old.wrapping_sub(operand),
            Some(AtomicOp::Fand) => old & operand,
            Some(AtomicOp::For) => old | operand,
            Some(AtomicOp::Fxor) => old ^ operand,
            _ => old,
        });
        Ok(ReplyContent::OldValue(old.to_le_bytes(), width as u8))
    }

    /// A SEND in one frame, which needs no [`Transfer`].
    #[inline(always)]
    fn take_whole_send(
        &mut self,
        key: InboundKey,
        op: u32,
        message: &Message,
        payload: &[u8],
    ) -> Result<(), Unclaimed> {
        if is_write_imm(message) {
            return Err(Refusal::Other.into());
        }
        let channel = &self.transport.channels[key.0];
        self.deliver_whole(message, payload, channel.peer.address, channel.peer_uasid)?
            .map_err(|_| Refusal::ReceiveUnregistered)?;
        self.reply(key, op, ReplyContent::Answer(Answer::Done));
        Ok(())
    }

    fn begin_transfer(
        &mut self,
        channel: ChannelKey,
        op: u32,
        len: u32,
        request: &Request,
    ) -> Result<Transfer, Unclaimed> {
        let place = request
            .access()
            .map(|access| self.segments.check_remote(access, len, Access::WRITE))
            .transpose()?;
        let mut transfer = Transfer {
            op,
            len,
            stored: 0,
            place,
            notify: None,
            claim: None,
        };
        match request {
            Request::WriteNotify(_, word, value) => {
                transfer.notify = Some((
                    self.segments.check_remote(word, 8, Access::WRITE)?,
                    value.get(),
                ))
            }
            Request::Send(message) | Request::WriteImm(_, message) => {
                if place.is_some() != is_write_imm(message) {
                    return Err(Refusal::Other.into());
                }
                let channel = &self.transport.channels[channel];
                transfer.claim = Some(self.claim_receive(
                    message,
                    len,
                    channel.peer.address,
                    channel.peer_uasid,
                )?);
            }
            _ => {}
        }
        Ok(transfer)
    }

    fn continue_transfer(
        &mut self,
        key: InboundKey,
        mut transfer: Transfer,
        payload: &[u8],
    ) -> Result<(), Violation> {
        if payload.len() > (transfer.len - transfer.stored) as usize {
            transfer
                .claim
                .into_iter()
                .for_each(|claim| self.return_receive(claim));
            return Err(Violation("it sent more bytes than its operation has"));
        }
        let stored = self.store(&mut transfer, payload);
        if stored.is_ok() && transfer.stored < transfer.len {
            return self.keep_inbound(key, Inbound::Receiving(transfer));
        }
        if let Err(refusal) = stored {
            let verb = transfer.place.map_or("SEND", |_| "WRITE");
            self.note_cut_short(key, transfer.op, verb, refusal);
        }
        if let Some(claim) = transfer.claim {
            match stored {
                Ok(()) => self.complete_receive(claim, Ok(())),
                Err(Refusal::ReceiveUnregistered) => {
                    self.complete_receive(claim, Err(Failure::Unregistered))
                }
                Err(_) => self.return_receive(claim),
            }
        }
        self.reply(
            key,
            transfer.op,
            stored.map_or_else(Into::into, |()| ReplyContent::Answer(Answer::Done)),
        );
        Ok(())
    }

    fn store(&self, transfer: &mut Transfer, payload: &[u8]) -> Result<(), Refusal> {
        match (
            transfer.place,
            transfer.claim.as_ref().map(|claim| &claim.receive.buffers),
        ) {
            (Some(place), _) => self
                .segments
                .remote_slice(place.part(transfer.stored, payload.len() as u32))?
                .store(payload),
            (None, Some(Ok(buffers))) if !payload.is_empty() => {
                buffers
                    .scatter(transfer.stored, payload, &self.segments)
                    .map_err(|_| Refusal::ReceiveUnregistered)?;
            }
            _ => {}
        }
        transfer.stored += payload.len() as u32;
        if let Some((word, value)) = transfer.notify.filter(|_| transfer.stored == transfer.len) {
            self.segments
                .remote_slice(word)?
                .store(&value.to_ne_bytes());
        }
        Ok(())
    }

    fn keep_inbound(&mut self, key: InboundKey, inbound: Inbound) -> Result<(), Violation> {
        self.transport.inbound.insert(key, inbound);
        self.transport.channels[key.0].inbound += 1;
        match self.transport.inbound.len() > MAX_INBOUND {
            true => Err(Violation("too many streams are in mid-operation")),
            false => Ok(()),
        }
    }

    fn take_inbound(&mut self, key: InboundKey) -> Option<Inbound> {
        let inbound = self.transport.inbound.remove(&key)?;
        self.transport.channels[key.0].inbound -= 1;
        Some(inbound)
    }

    fn take_transfer(&mut self, key: InboundKey) -> Option<Transfer> {
        self.transport
            .inbound
            .get(&key)
            .filter(|inbound| matches!(inbound, Inbound::Receiving(_)))?;
        match self.take_inbound(key)? {
            Inbound::Receiving(transfer) => Some(transfer),
            Inbound::NotReady(..) => None,
        }
    }

    /// Drops a stream's state. A half-filled receive goes back to the head of its queue.
    pub(super) fn forget_inbound(&mut self, key: InboundKey) {
        match self.take_inbound(key) {
            Some(Inbound::Receiving(Transfer {
                claim: Some(claim), ..
            })) => self.return_receive(claim),
            Some(Inbound::NotReady(rq, ticket)) => {
                if let Some(queue) = self.recv_queues.get_mut(rq) {
                    queue.waiting.remove(&ticket);
                }
            }
            _ => {}
        }
    }

    pub(super) fn forget_inbound_of_channel(&mut self, channel: ChannelKey) {
        if self.transport.channels[channel].inbound > 0 {
            let keys: Vec<_> = self
                .transport
                .inbound
                .keys()
                .copied()
                .filter(|key| key.0 == channel)
                .collect();
            keys.into_iter().for_each(|key| self.forget_inbound(key));
        }
    }

    /// Tells as many streams as there are new receives that they need not wait out their timers.
    pub(in crate::engine) fn invite_waiting(&mut self, rq: RqKey, receives: usize) {
        for _ in 0..receives {
            let Some((_, key)) = self.recv_queues[rq].waiting.pop_first() else {
                break;
            };
            self.reply(key, 0, ReplyContent::Answer(Answer::Invite));
            self.transport.channels[key.0].send_now();
        }
    }

    pub(in crate::engine) fn abandon_receives_of_jetty(&mut self, jetty: SqKey, flush: bool) {
        self.abandon_receives(|claim| claim.jetty == Some(jetty), flush);
    }

    pub(in crate::engine) fn abandon_receives_of_jfr(&mut self, rq: RqKey, flush: bool) {
        self.abandon_receives(|claim| claim.rq == rq, flush);
    }

    /// Refuses half-received messages, and flushes their receives (ST-9) or puts them back.
    fn abandon_receives(&mut self, wanted: impl Fn(&Claim) -> bool, flush: bool) {
        let keys = self
            .transport
            .inbound
            .iter()
            .filter_map(|(&key, inbound)| match inbound {
                Inbound::Receiving(Transfer {
                    claim: Some(claim), ..
                }) if wanted(claim) => Some(key),
                _ => None,
            });
        for key in keys.collect::<Vec<_>>() {
            let Some(Transfer {
                op,
                claim: Some(claim),
                ..
            }) = self.take_transfer(key)
            else {
                continue;
            };
            match flush {
                true => self.complete_receive(claim, Err(Failure::Flushed)),
                false => self.return_receive(claim),
            }
            self.reply(key, op, Refusal::QueueStopped.into());
            self.transport.channels[key.0].send_now();
        }
    }
}

pub(super) fn is_write_imm(message: &Message) -> bool {
    CrOpcode::from_raw(message.opcode.into()) == Some(CrOpcode::WriteWithImm)
}
