//! A receive queue: finds the receive for a message, and completes it.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use urma_provider_api::{
    Cr, CrFlags, CrOpcode, CrStatus, Element, EventType, JettyId, JettyState, JfrCfg, JfrHandle,
    JfrState, QueueHandle, TargetType, Token,
};

use super::{Buffers, Endpoint, RqKey, SqKey};
use crate::engine::completions::{CqKey, Credit, Polled};
use crate::engine::failure::Failure;
use crate::engine::segments::Guard;
use crate::engine::transport::InboundKey;
use crate::engine::{Engine, Topic};
use crate::faults::OpKind;
use crate::wire::Refusal;
use crate::wire::frame::Message;

/// A posted receive.
pub(in crate::engine) struct Receive {
    pub(in crate::engine) user_ctx: u64,
    /// A fault in its SGEs shows when a message comes (SEG-12).
    pub(in crate::engine) buffers: Result<Buffers, Box<Failure>>,
    pub(super) len: u64,
}

pub(in crate::engine) struct RecvQueue {
    pub(in crate::engine) handle: JfrHandle,
    pub(in crate::engine) id: u32,
    pub(in crate::engine) cfg: JfrCfg,
    pub(in crate::engine) cq: CqKey,
    pub(in crate::engine) state: JfrState,
    pub(in crate::engine) receives: VecDeque<Receive>,
    pub(in crate::engine) posted: u64,
    pub(in crate::engine) polled: Arc<Polled>,
    pub(in crate::engine) rx_threshold: u32,
    /// JFR_LIMIT comes once per setting (EVT-6).
    pub(in crate::engine) watches_threshold: bool,
    /// Peers' streams that found no receive, to be invited back in the order of their tickets.
    pub(in crate::engine) waiting: BTreeMap<u64, InboundKey>,
    pub(in crate::engine) last_ticket: u64,
    /// How many jetties share it.
    pub(in crate::engine) jetties: u32,
}

impl RecvQueue {
    pub(in crate::engine) fn new(handle: JfrHandle, id: u32, cfg: JfrCfg, cq: CqKey) -> Self {
        Self {
            handle,
            id,
            cfg,
            cq,
            state: JfrState::Ready,
            receives: VecDeque::new(),
            posted: 0,
            polled: Arc::default(),
            rx_threshold: 0,
            watches_threshold: false,
            waiting: BTreeMap::new(),
            last_ticket: 0,
            jetties: 0,
        }
    }

    pub(in crate::engine) fn guard(&self) -> Guard {
        Guard {
            policy: self.cfg.token_policy,
            token: self.cfg.token,
        }
    }

    fn record(&self) -> Cr {
        let mut cr = Cr::default();
        (cr.flags, cr.local_id, cr.queue) =
            (CrFlags::RECV, self.id, Some(QueueHandle::Jfr(self.handle)));
        cr
    }
}

/// A receive that a message has taken, and the record that it will make.
pub(in crate::engine) struct Claim {
    pub(in crate::engine) rq: RqKey,
    pub(in crate::engine) jetty: Option<SqKey>,
    pub(in crate::engine) receive: Receive,
    cq: CqKey,
    cr: Cr,
    solicited: bool,
}

/// Why a message got no receive.
pub(in crate::engine) enum Unclaimed {
    Refused(Refusal),
    NotReady(RqKey),
}

impl From<Refusal> for Unclaimed {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Engine {
    /// The JFR, and the jetty if any, that may take a message.
    #[inline(always)]
    fn route_message(
        &mut self,
        message: &Message,
        sender: JettyId,
    ) -> Result<(RqKey, Option<SqKey>), Refusal> {
        let endpoint = self.endpoints.get(&message.target_id.get()).copied();
        let jetty = match (endpoint, TargetType::from_raw(message.target_type.into())) {
            (Some(Endpoint::Jfr(rq)), Some(TargetType::Jfr)) => {
                return self.check_receiver(rq, message).map(|()| (rq, None));
            }
            (Some(Endpoint::Jetty(jetty)), Some(TargetType::Jetty)) => jetty,
            (Some(Endpoint::Group(group)), Some(TargetType::JettyGroup)) => {
                self.pick_member(group, message)?
            }
            _ => return Err(Refusal::NoQueue),
        };
        let queue = &self.send_queues[jetty];
        let side = queue.jetty.as_ref().ok_or(Refusal::NoQueue)?;
        self.check_receiver(side.rq, message)?;
        if !self.jetty_receives(jetty) {
            return Err(Refusal::QueueStopped);
        }
        match side.bound {
            Some((_, peer)) if (peer.eid, peer.id) != (sender.eid, sender.id) => {
                Err(Refusal::BoundElsewhere)
            }
            _ => Ok((side.rq, Some(jetty))),
        }
    }

    /// A SUSPENDED jetty still receives (ST-18).
    pub(in crate::engine) fn jetty_receives(&self, jetty: SqKey) -> bool {
        let queue = &self.send_queues[jetty];
        matches!(queue.state, JettyState::Ready | JettyState::Suspended)
            && queue
                .jetty
                .as_ref()
                .is_some_and(|side| self.recv_queues[side.rq].state == JfrState::Ready)
    }

    fn check_receiver(&self, rq: RqKey, message: &Message) -> Result<(), Refusal> {
        let queue = &self.recv_queues[rq];
        match () {
            () if !queue.guard().admits(message.token.get()) => Err(Refusal::WrongQueueToken),
            () if queue.cfg.trans_mode.raw() != u32::from(message.trans_mode) => {
                Err(Refusal::WrongMode)
            }
            () if queue.state != JfrState::Ready => Err(Refusal::QueueStopped),
            () => Ok(()),
        }
    }

    /// Takes the oldest receive for a message of `len` bytes. One that cannot hold it is used up.
    #[inline(always)]
    pub(in crate::engine) fn claim_receive(
        &mut self,
        message: &Message,
        len: u32,
        from: SocketAddr,
        uasid: u32,
    ) -> Result<Claim, Unclaimed> {
        let opcode = CrOpcode::from_raw(message.opcode.into()).ok_or(Refusal::Other)?;
        let sender = JettyId::new(from.ip().into(), uasid, message.sender_id.get());
        let (rq, jetty) = self.route_message(message, sender)?;
        let queue = &mut self.recv_queues[rq];
        let receive = if self.device.faults.force_rnr() {
            None
        } else {
            queue.receives.pop_front()
        };
        let receive = receive.ok_or(Unclaimed::NotReady(rq))?;

        let (mut cr, mut cq) = (queue.record(), queue.cq);
        if let Some(jetty) = jetty.map(|jetty| &self.send_queues[jetty]) {
            (cr.flags, cr.local_id, cr.queue) =
                (CrFlags::RECV | CrFlags::JETTY, jetty.id, Some(jetty.owner));
            cq = jetty.jetty.as_ref().map_or(cq, |side| side.recv_cq);
        }
        (cr.user_ctx, cr.opcode, cr.completion_len) = (receive.user_ctx, Some(opcode), len);
        (cr.remote_id, cr.tpn) = (sender, from.port().into());
        match (opcode, message.value.get()) {
            (CrOpcode::Send, _) => {}
            (CrOpcode::SendWithInv, value) => {
                (cr.invalid_token_id, cr.invalid_token) =
                    (value as u32, Token((value >> 32) as u32))
            }
            (_, value) => cr.imm_data = value,
        }
        self.check_threshold(rq);

        // A WRITE_IMM leaves the receive's buffers alone (CR-7).
        let scattered = if opcode == CrOpcode::WriteWithImm {
            0
        } else {
            len
        };
        let fault = match (self.device.faults.fail(OpKind::Recv), &receive.buffers) {
            (Some(status), _) => Some((Failure::Injected(status), Refusal::Other)),
            _ if u64::from(scattered) > receive.len => Some((
                Failure::ReceiveTooShort {
                    message: len,
                    receive: receive.len,
                },
                Refusal::ReceiveTooShort,
            )),
            (_, Err(failure)) if scattered > 0 => Some((**failure, Refusal::ReceiveUnregistered)),
            _ => None,
        };
        let claim = Claim {
            rq,
            jetty,
            receive,
            cq,
            cr,
            solicited: message.solicited != 0,
        };
        let Some((failure, refusal)) = fault else {
            return Ok(claim);
        };
        self.complete_receive(claim, Err(failure));
        Err(refusal.into())
    }

    /// Claims a receive for a message that is all here, fills it and completes it, with the result
    /// that is returned.
    #[inline(always)]
    pub(in crate::engine) fn deliver_whole(
        &mut self,
        message: &Message,
        payload: &[u8],
        from: SocketAddr,
        uasid: u32,
    ) -> Result<Result<(), Failure>, Unclaimed> {
        let claim = self.claim_receive(message, payload.len() as u32, from, uasid)?;
        let stored = match &claim.receive.buffers {
            Ok(buffers) if !payload.is_empty() => buffers.scatter(0, payload, &self.segments),
            _ => Ok(()),
        };
        self.complete_receive(claim, stored);
        Ok(stored)
    }

    pub(in crate::engine) fn check_threshold(&mut self, rq: RqKey) {
        let queue = &mut self.recv_queues[rq];
        if queue.watches_threshold && queue.receives.len() < queue.rx_threshold as usize {
            queue.watches_threshold = false;
            self.completions
                .raise(EventType::JfrLimit, Element::Jfr(queue.handle));
        }
    }

    #[inline(always)]
    pub(in crate::engine) fn complete_receive(
        &mut self,
        claim: Claim,
        result: Result<(), Failure>,
    ) {
        let Claim {
            rq,
            receive,
            cq,
            mut cr,
            solicited,
            ..
        } = claim;
        let queue = &self.recv_queues[rq];
        match result {
            Ok(()) => {
                self.report.tally.receives_completed += 1;
                if cr.opcode == Some(CrOpcode::SendWithInv) {
                    self.segments
                        .revoke(cr.invalid_token_id, cr.invalid_token.0);
                }
            }
            Err(failure) => {
                self.report.tally.receives_failed += 1;
                (cr.status, cr.completion_len) = (failure.status(), 0);
                let line = format_args!(
                    "JFR {}: the receive with user_ctx {:#x} failed with {failure}",
                    queue.id, cr.user_ctx
                );
                self.report.log(failure.topic(), line);
                if failure == Failure::Unregistered && receive.buffers.is_ok() {
                    self.report.tally.mistake_unregistered_in_use += 1;
                    let line = format_args!(
                        "a segment was unregistered under a posted receive of JFR {} \
                         (user_ctx {:#x}), and a message came for it [SEG-13]",
                        queue.id, cr.user_ctx
                    );
                    self.report.log(Topic::Mistake, line);
                }
            }
        }
        self.completions.push(
            cq,
            cr,
            solicited,
            (&queue.polled, Credit::OneSlot),
            &mut self.report,
        );
        self.pools.recycle(receive.buffers.unwrap_or_default());
    }

    /// Puts back a receive whose message was abandoned.
    pub(in crate::engine) fn return_receive(&mut self, claim: Claim) {
        self.recv_queues[claim.rq]
            .receives
            .push_front(claim.receive);
        self.invite_waiting(claim.rq, 1);
    }

    /// Completes every posted receive with WR_FLUSH_ERR (ST-16).
    pub(super) fn flush_receives(&mut self, rq: RqKey) {
        while let Some(receive) = self.recv_queues[rq].receives.pop_front() {
            let queue = &self.recv_queues[rq];
            let mut cr = queue.record();
            (cr.status, cr.user_ctx) = (CrStatus::WR_FLUSH_ERR, receive.user_ctx);
            self.complete_receive(
                Claim {
                    rq,
                    jetty: None,
                    receive,
                    cq: queue.cq,
                    cr,
                    solicited: false,
                },
                Err(Failure::Flushed),
            );
        }
    }

    /// Makes a move that has been checked.
    pub(in crate::engine) fn enter_jfr_state(&mut self, rq: RqKey, state: JfrState) {
        let queue = &mut self.recv_queues[rq];
        queue.state = state;
        match state {
            JfrState::Error => {
                self.abandon_receives_of_jfr(rq, true);
                self.flush_receives(rq);
            }
            JfrState::Ready => {
                queue.receives.clear(); // ST-5
                (queue.posted, queue.polled) = (0, Arc::default());
            }
            _ => {}
        }
    }
}
