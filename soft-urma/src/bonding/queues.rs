//! The JFSs, JFRs and jetties of a bonding context, and which of them a member's record is for.

use std::sync::Arc;

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use urma_provider_api::{
    ContextTag, Cr, Error, JettyHandle, JfcHandle, JfrHandle, JfsHandle, ListError, QueueHandle,
    RecvWr, Result, SegHandle, Status,
};

use super::directory::Id;
use super::jetty::Jetty;
use super::recv_queue::RecvQueue;
use super::request::Promise;
use super::send_queue::SendQueue;
use super::shared::Shared;
use super::spread::Lane;
use super::table::Table;
use super::topology::MAX_MEMBERS;
use crate::check::Kind;

pub(super) type Indices = ArrayVec<u8, MAX_MEMBERS>;

pub(super) struct Queues {
    jfss: Table<JfsHandle, (SendQueue, Id)>,
    jfrs: Table<JfrHandle, RecvQueue>,
    jetties: Table<JettyHandle, Jetty>,
    /// The application's queue for each of the members'.
    owners: FxHashMap<QueueHandle, QueueHandle>,
    /// A JFR, and the member on which a message has just taken its last receive.
    starved: Option<(JfrHandle, u8)>,
}

impl Queues {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            jfss: Table::new(tag),
            jfrs: Table::new(tag),
            jetties: Table::new(tag),
            owners: FxHashMap::default(),
            starved: None,
        }
    }

    pub(super) fn add_jfs(
        &mut self,
        id: Id,
        make: impl FnOnce(QueueHandle) -> SendQueue,
    ) -> JfsHandle {
        let jfs = self
            .jfss
            .insert_with(|jfs| (make(QueueHandle::Jfs(jfs)), id));
        self.adopt_parts(QueueHandle::Jfs(jfs));
        jfs
    }

    pub(super) fn add_jfr(&mut self, queue: RecvQueue) -> JfrHandle {
        let jfr = self.jfrs.insert(queue);
        self.adopt_parts(QueueHandle::Jfr(jfr));
        jfr
    }

    pub(super) fn add_jetty(&mut self, make: impl FnOnce(QueueHandle) -> Jetty) -> JettyHandle {
        let jetty = self
            .jetties
            .insert_with(|jetty| make(QueueHandle::Jetty(jetty)));
        self.adopt_parts(QueueHandle::Jetty(jetty));
        jetty
    }

    fn adopt_parts(&mut self, queue: QueueHandle) {
        let parts = self.parts(queue).unwrap_or_default();
        self.owners
            .extend(parts.into_iter().map(|(_, part)| (part, queue)));
    }

    /// Its queues on the members, with their indices.
    pub(super) fn parts(&self, queue: QueueHandle) -> Result<Vec<(u8, QueueHandle)>> {
        if let QueueHandle::Jfr(jfr) = queue {
            let members = self.jfrs.get(jfr)?.members().iter();
            return Ok(members
                .map(|(lane, jfr)| (lane.index(), QueueHandle::Jfr(jfr.handle)))
                .collect());
        }
        let members = self.send_queue(queue)?.members().iter();
        Ok(members.map(|(lane, part)| (lane.index(), part)).collect())
    }

    /// Forgets a queue whose parts have been deleted.
    pub(super) fn remove(&mut self, queue: QueueHandle) -> Result<()> {
        for (_, part) in self.parts(queue)? {
            self.owners.remove(&part);
        }
        match queue {
            QueueHandle::Jfs(jfs) => self.jfss.remove(jfs).map(drop),
            QueueHandle::Jfr(jfr) => self.jfrs.remove(jfr).map(drop),
            QueueHandle::Jetty(jetty) => {
                let jetty = self.jetties.remove(jetty)?;
                self.jfrs
                    .get_mut(jetty.jfr())?
                    .forget_jetty(jetty.send.name().id);
                Ok(())
            }
            _ => Err(no_such_kind()),
        }
    }

    pub(super) fn owner(&self, part: QueueHandle) -> Option<QueueHandle> {
        self.owners.get(&part).copied()
    }

    pub(super) fn send_queue(&self, queue: QueueHandle) -> Result<&SendQueue> {
        match queue {
            QueueHandle::Jfs(jfs) => Ok(&self.jfss.get(jfs)?.0),
            QueueHandle::Jetty(jetty) => Ok(&self.jetties.get(jetty)?.send),
            _ => Err(no_such_kind()),
        }
    }

    pub(super) fn send_queue_mut(&mut self, queue: QueueHandle) -> Result<&mut SendQueue> {
        match queue {
            QueueHandle::Jfs(jfs) => Ok(&mut self.jfss.get_mut(jfs)?.0),
            QueueHandle::Jetty(jetty) => Ok(&mut self.jetties.get_mut(jetty)?.send),
            _ => Err(no_such_kind()),
        }
    }

    fn send_queues(&self) -> impl Iterator<Item = &SendQueue> {
        let jfss = self.jfss.values().map(|(queue, _)| queue);
        jfss.chain(self.jetties.values().map(|jetty| &jetty.send))
    }

    pub(super) fn jfr(&mut self, jfr: JfrHandle) -> Result<&mut RecvQueue> {
        self.jfrs.get_mut(jfr)
    }

    pub(super) fn jetty(&mut self, jetty: JettyHandle) -> Result<&mut Jetty> {
        self.jetties.get_mut(jetty)
    }

    pub(super) fn check_jfc_unused(&self, jfc: JfcHandle) -> Result<()> {
        let is_used = self.send_queues().any(|queue| queue.name().jfc == jfc)
            || self.jfrs.values().any(|jfr| jfr.cfg().jfc == Some(jfc))
            || self
                .jetties
                .values()
                .any(|jetty| jetty.recv_jfc() == Some(jfc));
        refuse_if(is_used, "a queue still uses the JFC")
    }

    pub(super) fn check_jfr_unused(&self, jfr: JfrHandle) -> Result<()> {
        let is_used = self.jetties.values().any(|jetty| jetty.jfr() == jfr);
        refuse_if(is_used, "a jetty still shares the JFR")
    }

    pub(super) fn check_seg_unused(&self, seg: SegHandle) -> Result<()> {
        let is_used = self.send_queues().any(|queue| queue.uses(seg));
        refuse_if(
            is_used,
            "a request that has had no record of its own still names the segment",
        )
    }

    /// Posts receives on a JFR or a jetty.
    pub(super) fn post_receives(
        &mut self,
        queue: QueueHandle,
        wrs: &[RecvWr<'_>],
        shared: &Shared,
        promise: &Promise,
    ) -> Result<(), ListError> {
        let (jfr, through, peer): (_, Indices, _) = match queue {
            QueueHandle::Jfr(jfr) => {
                let queue = self.jfrs.get(jfr).map_err(|error| error.at(0))?;
                (jfr, queue.members().indices().collect(), None)
            }
            QueueHandle::Jetty(jetty) => {
                let jetty = self.jetties.get(jetty).map_err(|error| error.at(0))?;
                (
                    jetty.jfr(),
                    jetty.send.members().indices().collect(),
                    jetty.peer(),
                )
            }
            _ => return Err(no_such_kind().at(0)),
        };
        let jfr = self.jfrs.get_mut(jfr).map_err(|error| error.at(0))?;
        jfr.post(wrs, &through, peer.map(Arc::as_ref), shared, promise)
    }

    /// The application's record for one that a member gave, unless it is to get none.
    pub(super) fn complete(&mut self, lane: &Lane, mut cr: Cr, shared: &mut Shared) -> Option<Cr> {
        let owner = self.owner(cr.queue?)?;
        if !cr.is_recv() {
            return self
                .send_queue_mut(owner)
                .ok()?
                .complete(lane.index(), cr, shared);
        }
        let (jfr, id) = match owner {
            QueueHandle::Jetty(jetty) => {
                let jetty = self.jetties.get(jetty).ok()?;
                (jetty.jfr(), jetty.send.name().id)
            }
            QueueHandle::Jfr(jfr) => (jfr, self.jfrs.get(jfr).ok()?.id()),
            _ => return None,
        };
        cr.queue = Some(owner);
        cr.local_id = id;
        let queue = self.jfrs.get_mut(jfr).ok()?;
        let record = queue.complete(lane, cr, shared);
        if queue.is_starved(lane.index()) {
            self.starved = Some((jfr, lane.index()));
        }
        record
    }

    /// The application has polled in vain, so it may be waiting for a message that cannot land.
    pub(super) fn note_vain_poll(&mut self, shared: &Shared) {
        if let Some((jfr, member)) = self.starved.take()
            && let Ok(queue) = self.jfrs.get(jfr)
            && queue.is_starved(member)
        {
            shared.report.finding(
                Kind::BondReceivePort,
                format_args!("JFR {} has no receive left on member {member}, where messages arrive, and its other receives are on other members", queue.id()),
            );
        }
    }

    pub(super) fn census(&self) -> [Option<String>; 3] {
        [
            self.jetties.census(),
            self.jfss.census(),
            self.jfrs.census(),
        ]
    }
}

/// A bonding device says EAGAIN where a plain one says FAIL.
fn refuse_if(is_used: bool, why: &str) -> Result<()> {
    match is_used {
        true => Err(Error::new(Status::EAGAIN, format!("{why} [BOND-6]"))),
        false => Ok(()),
    }
}

fn no_such_kind() -> Error {
    Error::invalid("this kind of queue cannot do that")
}
