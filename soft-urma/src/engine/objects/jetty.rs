//! Jetties: a send queue that receives through a shared JFR.

use urma_provider_api::{
    Cr, Element, Error, JettyAttr, JettyCfg, JettyFlags, JettyHandle, JettyInfo, JfsHandle, Opt,
    QueueHandle, Result, Status,
};

use super::Objects;
use super::life_cycle::{Active, Queue, Queues};
use super::option::Field;
use crate::engine::Engine;
use crate::engine::queues::{Endpoint, JettySide, SendQueue, SqKey};
use crate::net::Link;

impl Queue for JettyHandle {
    type Cfg = JettyCfg;
    type Key = SqKey;
    type Info = JettyInfo;
    const CAPABILITY: &str = "max_jetty";
    const ID_OPTS: &[Opt] = &[Opt::JETTY_ID, Opt::JFS_ID];
    const INDEX_OPTS: [Opt; 2] = JfsHandle::INDEX_OPTS;

    fn table(objects: &mut Objects) -> &mut Queues<Self> {
        &mut objects.jetties
    }

    fn element(self) -> Element {
        Element::Jetty(self)
    }

    fn is_non_blocking(cfg: &JettyCfg) -> bool {
        cfg.flags.contains(JettyFlags::NON_BLOCKING)
    }

    fn field(cfg: &mut JettyCfg, opt: Opt) -> Option<Field<'_>> {
        Some(match opt {
            Opt::JETTY_FLAG => Field::JettyFlag(&mut cfg.flags),
            Opt::JETTY_BIND_JFR => Field::Jfr(&mut cfg.jfr),
            Opt::JETTY_BIND_RX_JFC => Field::Jfc(&mut cfg.recv_jfc),
            Opt::JETTY_BIND_JTG => Field::Group(&mut cfg.group),
            Opt::JETTY_USER_CTX => Field::U64(&mut cfg.user_ctx),
            _ => return JfsHandle::field(&mut cfg.jfs, opt),
        })
    }

    fn indexes(engine: &Engine, key: SqKey) -> [u64; 2] {
        JfsHandle::indexes(engine, key)
    }

    fn asked_id(cfg: &JettyCfg) -> u32 {
        cfg.id
    }

    fn start(
        self,
        engine: &mut Engine,
        mut cfg: JettyCfg,
        id: u32,
        link: &mut dyn Link,
    ) -> Result<(Active<Self>, JettyInfo)> {
        cfg.jfs = engine.grant_send_queue(cfg.jfs)?;
        let jfr = cfg
            .jfr
            .ok_or_else(|| Error::invalid("a jetty must set share_jfr and name a JFR [NEW-8]"))?;
        let Active {
            key: rq,
            id: jfr_id,
            cfg: jfr_cfg,
        } = *engine.objects.jfrs.active(jfr)?;
        let (mode, order) = (cfg.jfs.trans_mode, cfg.jfs.order_type);
        if (mode, order) != (jfr_cfg.trans_mode, jfr_cfg.order_type) {
            let (jfr_mode, jfr_order) = (jfr_cfg.trans_mode, jfr_cfg.order_type);
            return Err(Error::invalid(format!(
                "the jetty is {mode} with {order}, but JFR {jfr_id} is {jfr_mode} with {jfr_order} [NEW-8]"
            )));
        }
        cfg.recv_jfc = cfg.recv_jfc.or(jfr_cfg.jfc);
        let (cq, recv_cq) = (
            engine.needed_jfc(cfg.jfs.jfc)?,
            engine.needed_jfc(cfg.recv_jfc)?,
        );
        if let Some(group) = cfg.group {
            engine.objects.groups.get(group)?.check_member(&jfr_cfg)?;
        }

        let id = engine.ids.take(id, &mut engine.rng, link)?;
        cfg.id = id;
        let side = JettySide {
            rq,
            recv_cq,
            group: cfg.group,
            bound: None,
        };
        let key = engine.add_send_queue(SendQueue::new(
            QueueHandle::Jetty(self),
            id,
            cfg.jfs,
            cq,
            Some(side),
        ));
        engine.completions.cqs[recv_cq].attach(jfr_id, jfr_cfg.depth, &mut engine.report);
        engine.recv_queues[rq].jetties += 1;
        engine.endpoints.insert(id, Endpoint::Jetty(key));
        if let Some(group) = cfg
            .group
            .and_then(|group| engine.objects.groups.find_mut(group))
        {
            group.members.push(key);
        }
        Ok((
            Active { key, id, cfg },
            JettyInfo::new(self, engine.jetty_id(id), cfg),
        ))
    }

    fn check_unused(engine: &Engine, key: SqKey) -> Result<()> {
        let queue = &engine.send_queues[key];
        match queue.jetty.as_ref().and_then(|side| side.bound) {
            Some(_) => Err(Error::new(
                Status::ENOPERM,
                format!("{queue} is bound; unbind it first [DEL-2]"),
            )),
            None => Ok(()),
        }
    }

    fn stop(engine: &mut Engine, key: SqKey, link: &mut dyn Link) {
        engine.abandon_receives_of_jetty(key, false);
        let Some(SendQueue {
            owner,
            id,
            jetty: Some(side),
            ..
        }) = engine.remove_send_queue(key, link)
        else {
            return;
        };
        let (jfr, recv_cq) = (
            &mut engine.recv_queues[side.rq],
            &mut engine.completions.cqs[side.recv_cq],
        );
        jfr.jetties -= 1;
        recv_cq.purge(owner);
        recv_cq.detach(jfr.id);
        engine.endpoints.remove(&id);
        if let Some(group) = side
            .group
            .and_then(|group| engine.objects.groups.find_mut(group))
        {
            group.members.retain(|&member| member != key);
        }
    }
}

impl Engine {
    pub(in crate::engine) fn jetty_side(&mut self, jetty: JettyHandle) -> Result<&mut JettySide> {
        let queue = &mut self.send_queues[self.objects.jetties.live(jetty)?];
        queue
            .jetty
            .as_mut()
            .ok_or_else(|| Error::invalid("the queue is not a jetty"))
    }

    pub(crate) fn modify_jetty(&mut self, jetty: JettyHandle, attr: &JettyAttr) -> Result<()> {
        self.modify_send_queue(self.objects.jetties.live(jetty)?, attr.state)
    }

    pub(crate) fn query_jetty(&self, jetty: JettyHandle) -> Result<(JettyCfg, JettyAttr)> {
        let active = self.objects.jetties.active(jetty)?;
        Ok((
            active.cfg,
            JettyAttr::new(Some(self.send_queues[active.key].state), None),
        ))
    }

    pub(crate) fn flush_jetty(&mut self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize> {
        self.flush(self.objects.jetties.live(jetty)?, crs)
    }
}
