//! The receive room: finds the receive for a message, and completes it or takes it back.
//!
//! The steps of a small SEND are always inlined, here and in the responder. Otherwise each copies
//! the claim and its record, which takes longer than the message's own work.

mod group;
mod queue;
#[cfg(test)]
pub(super) mod tests;

use std::net::SocketAddr;
use std::ops::Index;

pub(super) use queue::RecvQueue;
use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use urma_provider_api::{
    ContextTag, CrFlags, CrOpcode, Element, EventType, JettyGrpCfg, JettyGrpHandle, JettyHandle,
    JettyId, JfrState, ListError, QueueHandle, RecvWr, Result, TargetType, Token,
};

use self::group::Group;
use self::queue::{Delivery, Receive};
use super::commons::Commons;
use super::completions::CqKey;
use super::failure::Failure;
use super::memory::Segments;
use super::table::Table;
use crate::faults::OpKind;
use crate::limits::Limit;
use crate::wire::Refusal;
use crate::wire::frame::Message;

slotmap::new_key_type! {
    pub(crate) struct RqKey;
    /// The receiving side of a jetty.
    pub(crate) struct SideKey;
}

/// What a message can be addressed to.
#[derive(Clone, Copy)]
enum Endpoint {
    Jfr(RqKey),
    Jetty(SideKey),
    Group(JettyGrpHandle),
}

/// What a jetty receives with.
pub(super) struct JettyLinks {
    pub(super) handle: JettyHandle,
    pub(super) id: u32,
    pub(super) rq: RqKey,
    pub(super) cq: CqKey,
    pub(super) group: Option<JettyGrpHandle>,
}

struct JettySide {
    links: JettyLinks,
    /// The only queue that may send to it (IMP-15).
    bound_to: Option<JettyId>,
    /// It is in ERROR or RESET. A SUSPENDED jetty still receives (ST-18).
    is_stopped: bool,
}

/// The context that a message came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) address: SocketAddr,
    pub(super) uasid: u32,
}

/// A receive that a message has taken, and the record that it will make.
pub(super) struct Claim {
    rq: RqKey,
    jetty: Option<SideKey>,
    receive: Receive,
    delivery: Delivery,
}

impl Claim {
    pub(super) fn rq(&self) -> RqKey {
        self.rq
    }

    pub(super) fn jetty(&self) -> Option<SideKey> {
        self.jetty
    }

    #[inline(always)]
    pub(super) fn store(
        &self,
        offset: u32,
        data: &[u8],
        segments: &Segments,
    ) -> Result<(), Failure> {
        self.receive.store(offset, data, segments)
    }
}

/// Why a message got no receive.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unclaimed {
    Refused(Refusal),
    NotReady(RqKey),
}

impl From<Refusal> for Unclaimed {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

pub(super) struct RecvQueues {
    queues: SlotMap<RqKey, RecvQueue>,
    jetties: SlotMap<SideKey, JettySide>,
    groups: Table<JettyGrpHandle, Group<SideKey>>,
    endpoints: FxHashMap<u32, Endpoint>,
}

impl RecvQueues {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            queues: SlotMap::default(),
            jetties: SlotMap::default(),
            groups: Table::new(tag),
            endpoints: FxHashMap::default(),
        }
    }

    pub(super) fn add(&mut self, queue: RecvQueue, commons: &mut Commons) -> RqKey {
        queue.attach(commons);
        let id = queue.id();
        let key = self.queues.insert(queue);
        self.endpoints.insert(id, Endpoint::Jfr(key));
        key
    }

    /// No message may still hold one of its receives, here and when a jetty is removed.
    pub(super) fn remove(&mut self, key: RqKey, commons: &mut Commons) {
        if let Some(queue) = self.queues.remove(key) {
            queue.detach(commons);
            self.endpoints.remove(&queue.id());
        }
    }

    pub(super) fn enter(&mut self, key: RqKey, state: JfrState, commons: &mut Commons) {
        self.queues[key].enter(state, commons);
    }

    pub(super) fn set_threshold(&mut self, key: RqKey, threshold: u32, commons: &mut Commons) {
        self.queues[key].set_threshold(threshold, commons);
    }

    pub(super) fn add_jetty(&mut self, links: JettyLinks, commons: &mut Commons) -> SideKey {
        let (id, group) = (links.id, links.group);
        self.queues[links.rq].add_jetty(links.cq, commons);
        let key = self.jetties.insert(JettySide {
            links,
            bound_to: None,
            is_stopped: false,
        });
        self.endpoints.insert(id, Endpoint::Jetty(key));
        if let Some(group) = group.and_then(|group| self.groups.find_mut(group)) {
            group.join(key);
        }
        key
    }

    pub(super) fn remove_jetty(&mut self, key: SideKey, commons: &mut Commons) {
        let Some(JettySide { links, .. }) = self.jetties.remove(key) else {
            return;
        };
        self.queues[links.rq].remove_jetty(links.cq, QueueHandle::Jetty(links.handle), commons);
        self.endpoints.remove(&links.id);
        if let Some(group) = links.group.and_then(|group| self.groups.find_mut(group)) {
            group.leave(key);
        }
    }

    pub(super) fn bind(&mut self, jetty: SideKey, peer: Option<JettyId>) {
        self.jetties[jetty].bound_to = peer;
    }

    pub(super) fn set_stopped(&mut self, jetty: SideKey, is_stopped: bool) {
        self.jetties[jetty].is_stopped = is_stopped;
    }

    pub(super) fn add_group(&mut self, id: u32, cfg: &JettyGrpCfg) -> JettyGrpHandle {
        let handle = self.groups.insert(Group::new(id, cfg));
        self.endpoints.insert(id, Endpoint::Group(handle));
        handle
    }

    pub(super) fn remove_group(&mut self, handle: JettyGrpHandle) -> Result<()> {
        self.endpoints.remove(&self.groups.remove(handle)?.id());
        Ok(())
    }

    /// A group's id, and how many members it has.
    pub(super) fn group(&self, handle: JettyGrpHandle) -> Result<(u32, usize)> {
        self.groups
            .get(handle)
            .map(|group| (group.id(), group.len()))
    }

    /// Checks that a jetty on this receive queue may join a group.
    pub(super) fn check_member(&self, group: JettyGrpHandle, rq: RqKey, most: Limit) -> Result<()> {
        self.groups
            .get(group)?
            .check_member(self.queues[rq].cfg(), most)
    }

    pub(super) fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn group_census(&self) -> Option<String> {
        self.groups.census()
    }

    /// Stops at the first receive that is refused (POST-2).
    pub(super) fn post(
        &mut self,
        key: RqKey,
        wrs: &[RecvWr<'_>],
        commons: &mut Commons,
    ) -> Result<(), ListError> {
        let queue = &mut self.queues[key];
        for (index, wr) in wrs.iter().enumerate() {
            queue.post(wr, commons).map_err(|error| error.at(index))?;
        }
        Ok(())
    }

    /// The JFR, and the jetty if any, that may take a message.
    #[inline(always)]
    fn route(
        &mut self,
        message: &Message,
        sender: JettyId,
        commons: &mut Commons,
    ) -> Result<(RqKey, Option<SideKey>), Refusal> {
        let endpoint = self.endpoints.get(&message.target_id.get()).copied();
        let key = match (endpoint, TargetType::from_raw(message.target_type.into())) {
            (Some(Endpoint::Jfr(rq)), Some(TargetType::Jfr)) => {
                return self.queues[rq].check(message).map(|()| (rq, None));
            }
            (Some(Endpoint::Jetty(key)), Some(TargetType::Jetty)) => key,
            (Some(Endpoint::Group(group)), Some(TargetType::JettyGroup)) => {
                self.pick_member(group, message, commons)?
            }
            _ => return Err(Refusal::NoQueue),
        };
        let jetty = &self.jetties[key];
        self.queues[jetty.links.rq].check(message)?;
        match jetty.bound_to {
            _ if jetty.is_stopped => Err(Refusal::QueueStopped),
            Some(peer) if (peer.eid, peer.id) != (sender.eid, sender.id) => {
                Err(Refusal::BoundElsewhere)
            }
            _ => Ok((jetty.links.rq, Some(key))),
        }
    }

    fn pick_member(
        &mut self,
        handle: JettyGrpHandle,
        message: &Message,
        commons: &mut Commons,
    ) -> Result<SideKey, Refusal> {
        let group = self.groups.find_mut(handle).ok_or(Refusal::NoQueue)?;
        let picked = group.pick(message, |member| {
            let jetty = &self.jetties[member];
            !jetty.is_stopped && self.queues[jetty.links.rq].state() == JfrState::Ready
        });
        if picked == Err(Refusal::NoMember) {
            commons
                .completions
                .raise(EventType::JettyGrpErr, Element::JettyGrp(handle));
        }
        picked
    }

    /// Takes the oldest receive for a message of `len` bytes. One that cannot hold it is used up.
    #[inline(always)]
    pub(super) fn claim(
        &mut self,
        message: &Message,
        len: u32,
        origin: Origin,
        commons: &mut Commons,
    ) -> Result<Claim, Unclaimed> {
        let opcode = CrOpcode::from_raw(message.opcode.into()).ok_or(Refusal::Other)?;
        let sender = JettyId::new(
            origin.address.ip().into(),
            origin.uasid,
            message.sender_id.get(),
        );
        let (rq, jetty) = self.route(message, sender, commons)?;
        let queue = &mut self.queues[rq];
        if commons.device.force_rnr() {
            return Err(Unclaimed::NotReady(rq));
        }
        let receive = queue.take(commons).ok_or(Unclaimed::NotReady(rq))?;

        let mut delivery = queue.delivery();
        let cr = &mut delivery.cr;
        let jfr = cr.queue;
        if let Some(links) = jetty.map(|jetty| &self.jetties[jetty].links) {
            cr.flags |= CrFlags::JETTY;
            cr.local_id = links.id;
            cr.queue = Some(QueueHandle::Jetty(links.handle));
            delivery.cq = links.cq;
        }
        cr.opcode = Some(opcode);
        cr.completion_len = len;
        cr.remote_id = sender;
        cr.tpn = origin.address.port().into();
        match (opcode, message.value.get()) {
            (CrOpcode::Send, _) => {}
            (CrOpcode::SendWithInv, value) => {
                cr.invalid_token_id = value as u32;
                cr.invalid_token = Token((value >> 32) as u32);
            }
            (_, value) => cr.imm_data = value,
        }
        delivery.solicited = message.solicited != 0;
        delivery.is_unordered = message.ordered == 0;

        let fault = match commons.device.fail(OpKind::Recv, jfr) {
            Some(failure) => Some((failure, Refusal::Other)),
            // A WRITE_IMM leaves the receive's buffers alone (CR-7).
            None if opcode == CrOpcode::WriteWithImm => None,
            None => receive.fault(len),
        };
        let Some((failure, refusal)) = fault else {
            return Ok(Claim {
                rq,
                jetty,
                receive,
                delivery,
            });
        };
        queue.complete(receive, delivery, Err(failure), commons);
        Err(refusal.into())
    }

    #[inline(always)]
    pub(super) fn complete(
        &mut self,
        claim: Claim,
        result: Result<(), Failure>,
        commons: &mut Commons,
    ) {
        self.queues[claim.rq].complete(claim.receive, claim.delivery, result, commons);
    }

    /// Claims a receive for a message that is all here, fills it and completes it. Returns the queue
    /// that took it, or the failure with which the receive completed.
    #[inline(always)]
    pub(super) fn deliver_whole(
        &mut self,
        message: &Message,
        payload: &[u8],
        origin: Origin,
        commons: &mut Commons,
    ) -> Result<Result<RqKey, Failure>, Unclaimed> {
        let claim = self.claim(message, payload.len() as u32, origin, commons)?;
        let (rq, stored) = (claim.rq, claim.store(0, payload, &commons.segments));
        self.complete(claim, stored, commons);
        Ok(stored.map(|()| rq))
    }

    /// Puts back a receive whose message was abandoned.
    pub(super) fn give_back(&mut self, claim: Claim) {
        self.queues[claim.rq].put_back(claim.receive);
    }
}

impl Index<RqKey> for RecvQueues {
    type Output = RecvQueue;

    fn index(&self, key: RqKey) -> &RecvQueue {
        &self.queues[key]
    }
}
