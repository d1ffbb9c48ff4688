//! What a jetty has beyond its send queue: a JFR, a listing, and perhaps a peer.

use std::sync::Arc;

use urma_provider_api::{
    Error, JettyCfg, JettyHandle, JfcHandle, JfrHandle, Ops, QueueHandle, Result, Status, TransMode,
};

use super::directory::{Id, Lent};
use super::listing::QueueListing;
use super::send_queue::SendQueue;
use super::target::Target;

pub(super) struct Jetty {
    pub(super) send: SendQueue,
    cfg: JettyCfg,
    /// On RC the target that it is bound to, and on RM the one that its receives face.
    peer: Option<Arc<Target>>,
    listing: QueueListing,
    _published: Lent,
    _id: Id,
}

impl Jetty {
    pub(super) fn new(
        send: SendQueue,
        cfg: JettyCfg,
        listing: QueueListing,
        published: Lent,
        id: Id,
    ) -> Self {
        Self {
            send,
            cfg,
            peer: None,
            listing,
            _published: published,
            _id: id,
        }
    }

    pub(super) fn jfr(&self) -> JfrHandle {
        self.cfg.jfr.unwrap_or_default()
    }

    pub(super) fn recv_jfc(&self) -> Option<JfcHandle> {
        self.cfg.recv_jfc
    }

    pub(super) fn mode(&self) -> TransMode {
        self.cfg.jfs.trans_mode
    }

    pub(super) fn peer(&self) -> Option<&Arc<Target>> {
        self.peer.as_ref()
    }

    pub(super) fn listing(&self) -> &QueueListing {
        &self.listing
    }

    pub(super) fn is_bound(&self) -> bool {
        self.mode() == TransMode::Rc && self.peer.is_some()
    }

    pub(super) fn tie(&mut self, target: &Arc<Target>) {
        if self.mode() == TransMode::Rm && target.remote.trans_mode == TransMode::Rm {
            self.peer = Some(target.clone());
        }
    }

    pub(super) fn bind(&mut self, target: &Arc<Target>) -> Result<()> {
        if self.is_bound() {
            return Err(Error::invalid(
                "the jetty is bound already, and a bonding device takes no second bind [BOND-6]",
            ));
        }
        let mut bound = Vec::new();
        for (member, ops, jetty) in self.facing(target) {
            if let Err(error) = ops.bind_jetty(jetty, target.on(member)?) {
                bound
                    .into_iter()
                    .for_each(|(ops, jetty): (&dyn Ops, _)| _ = ops.unbind_jetty(jetty));
                // Upstream drops a member's status. ENOPERM is liburma's, and comes first (IMP-12).
                return Err(match error.status() {
                    Status::ENOPERM => error,
                    _ => Error::new(Status::FAIL, error.reason().to_owned()),
                });
            }
            bound.push((ops, jetty));
        }
        if bound.is_empty() {
            return Err(Error::new(
                Status::FAIL,
                "the jetty shares no port with the target [BOND-6]",
            ));
        }
        self.peer = Some(target.clone());
        Ok(())
    }

    pub(super) fn unbind(&mut self) -> Result<()> {
        let target = self.peer.clone().filter(|_| self.is_bound());
        let target = target.ok_or(Error::invalid("the jetty is not bound [IMP-17]"))?;
        self.facing(&target)
            .try_for_each(|(_, ops, jetty)| ops.unbind_jetty(jetty))?;
        self.peer = None;
        Ok(())
    }

    /// Its jetties on the members that the target has too.
    fn facing(&self, target: &Target) -> impl Iterator<Item = (u8, &dyn Ops, JettyHandle)> {
        let members = self.send.members().iter();
        members.filter_map(|(lane, part)| match part {
            QueueHandle::Jetty(jetty) if target.is_on(lane.index()) => {
                Some((lane.index(), &*lane.ops, jetty))
            }
            _ => None,
        })
    }
}
