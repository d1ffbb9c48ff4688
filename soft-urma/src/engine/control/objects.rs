//! What the handles of a context stand for. The data path's state lives in the other rooms.

use std::collections::VecDeque;

use rand::Rng;
use urma_provider_api::{
    ContextInfo, JettyCfg, JettyHandle, JfcCfg, JfcHandle, JfrCfg, JfrHandle, JfsCfg, JfsHandle,
    NotifierHandle, Notify, Result, TokenIdHandle,
};

use super::ids::Ids;
use super::staged::Queues;
use crate::engine::completions::CqKey;
use crate::engine::recv::{RqKey, SideKey};
use crate::engine::send::SqKey;
use crate::engine::table::Table;
use crate::net::Link;
use crate::wire::PortBase;

/// What requests are posted to.
#[derive(Clone, Copy)]
pub(crate) enum SendHandle {
    Jfs(JfsHandle),
    Jetty(JettyHandle),
}

/// What receives are posted to.
#[derive(Clone, Copy)]
pub(crate) enum RecvHandle {
    Jfr(JfrHandle),
    Jetty(JettyHandle),
}

/// A jetty has a part in the send room and a part in the receive room.
#[derive(Clone, Copy)]
pub(crate) struct JettyKeys {
    pub(super) send: SqKey,
    pub(super) side: SideKey,
    pub(super) rq: RqKey,
}

pub(crate) struct Objects {
    pub(super) ids: Ids,
    pub(super) jfcs: Queues<JfcHandle, JfcCfg, CqKey>,
    pub(super) jfss: Queues<JfsHandle, JfsCfg, SqKey>,
    pub(super) jfrs: Queues<JfrHandle, JfrCfg, RqKey>,
    pub(super) jetties: Queues<JettyHandle, JettyCfg, JettyKeys>,
    pub(super) token_ids: Table<TokenIdHandle, u32>,
    pub(super) notifiers: Table<NotifierHandle, VecDeque<Notify>>,
    pub(super) last_jfc_id: u32,
}

impl Objects {
    /// Binds the context's first port, and returns that too.
    pub(in crate::engine) fn new(
        info: ContextInfo,
        ports: PortBase,
        rng: &mut impl Rng,
        link: &mut dyn Link,
    ) -> Result<(Self, u16)> {
        let mut ids = Ids::new(info.eid, ports, rng);
        let first_port = ids.add_any_block(link)?;
        let objects = Self {
            ids,
            jfcs: Table::new(info.tag),
            jfss: Table::new(info.tag),
            jfrs: Table::new(info.tag),
            jetties: Table::new(info.tag),
            token_ids: Table::new(info.tag),
            notifiers: Table::new(info.tag),
            last_jfc_id: 0,
        };
        Ok((objects, first_port))
    }

    #[inline]
    pub(in crate::engine) fn send_queue(&self, queue: SendHandle) -> Result<SqKey> {
        match queue {
            SendHandle::Jfs(jfs) => self.jfss.live(jfs),
            SendHandle::Jetty(jetty) => Ok(self.jetties.live(jetty)?.send),
        }
    }

    #[inline]
    pub(in crate::engine) fn recv_queue(&self, queue: RecvHandle) -> Result<RqKey> {
        match queue {
            RecvHandle::Jfr(jfr) => self.jfrs.live(jfr),
            RecvHandle::Jetty(jetty) => Ok(self.jetties.live(jetty)?.rq),
        }
    }

    pub(in crate::engine) fn has_notifies(&self, notifier: NotifierHandle) -> bool {
        (self.notifiers.find(notifier)).is_some_and(|results| !results.is_empty())
    }
}
