//! Jetties: a send queue that receives through a shared JFR.

use urma_provider_api::{
    Element, Error, JettyAttr, JettyCfg, JettyFlags, JettyHandle, JettyInfo, JettyState, JfsHandle,
    Opt, QueueHandle, Result, Status,
};

use super::field::Field;
use super::life_cycle::Queue;
use super::objects::{JettyKeys, Objects};
use super::staged::{Active, Queues};
use super::{Control, jfc, jfs};
use crate::engine::recv::JettyLinks;
use crate::engine::send::SendQueue;
use crate::limits::{Limit, Limits};

impl Queue for JettyHandle {
    type Cfg = JettyCfg;
    type Key = JettyKeys;
    type Info = JettyInfo;
    const CAPABILITY: &str = "max_jetty";
    const ID_OPTS: &[Opt] = &[Opt::JETTY_ID, Opt::JFS_ID];
    const INDEX_OPTS: [Opt; 2] = JfsHandle::INDEX_OPTS;

    fn most(limits: &Limits) -> Limit {
        limits.jetties
    }

    fn table(objects: &mut Objects) -> &mut Queues<Self, Self::Cfg, Self::Key> {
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

    fn indexes(control: &Control<'_>, keys: JettyKeys) -> [u64; 2] {
        JfsHandle::indexes(control, keys.send)
    }

    fn asked_id(cfg: &JettyCfg) -> u32 {
        cfg.id
    }

    fn start(
        self,
        control: &mut Control<'_>,
        mut cfg: JettyCfg,
        id: u32,
    ) -> Result<(Active<Self::Cfg, Self::Key>, JettyInfo)> {
        cfg.jfs = jfs::grant(cfg.jfs, &control.commons.limits)?;
        let jfr = cfg
            .jfr
            .ok_or_else(|| Error::invalid("a jetty must set share_jfr and name a JFR [NEW-8]"))?;
        let Active {
            key: rq,
            id: jfr_id,
            cfg: jfr_cfg,
        } = *control.objects.jfrs.active(jfr)?;
        let (mode, order) = (cfg.jfs.trans_mode, cfg.jfs.order_type);
        if (mode, order) != (jfr_cfg.trans_mode, jfr_cfg.order_type) {
            let (jfr_mode, jfr_order) = (jfr_cfg.trans_mode, jfr_cfg.order_type);
            return Err(Error::invalid(format!(
                "the jetty is {mode} with {order}, but JFR {jfr_id} is {jfr_mode} with {jfr_order} [NEW-8]"
            )));
        }
        cfg.recv_jfc = cfg.recv_jfc.or(jfr_cfg.jfc);
        let cq = jfc::needed(control, cfg.jfs.jfc)?;
        let recv_cq = jfc::needed(control, cfg.recv_jfc)?;
        if let Some(group) = cfg.group {
            control
                .recv
                .check_member(group, rq, control.commons.limits.group_members)?;
        }

        let id = control.take_id(id)?;
        cfg.id = id;
        let queue = SendQueue::new(QueueHandle::Jetty(self), id, cfg.jfs, cq);
        let links = JettyLinks {
            handle: self,
            id,
            rq,
            cq: recv_cq,
            group: cfg.group,
        };
        let key = JettyKeys {
            send: control.send.add(queue, control.commons),
            side: control.recv.add_jetty(links, control.commons),
            rq,
        };
        Ok((
            Active { key, id, cfg },
            JettyInfo::new(self, control.jetty_id(id), cfg),
        ))
    }

    fn check_unused(control: &Control<'_>, keys: JettyKeys) -> Result<()> {
        let queue = &control.send[keys.send];
        match queue.bound() {
            Some(_) => Err(Error::new(
                Status::ENOPERM,
                format!("{queue} is bound; unbind it first [DEL-2]"),
            )),
            None => Ok(()),
        }
    }

    fn stop(control: &mut Control<'_>, keys: JettyKeys) {
        let (responder, mut below) = control.responder();
        responder.abandon(keys.rq, Some(keys.side), false, &mut below);
        control.recv.remove_jetty(keys.side, control.commons);
        JfsHandle::stop(control, keys.send);
    }
}

/// Makes a move that has been checked.
pub(super) fn enter(control: &mut Control<'_>, keys: JettyKeys, state: JettyState) {
    jfs::enter(control, keys.send, state);
    (control.recv).set_stopped(
        keys.side,
        !matches!(state, JettyState::Ready | JettyState::Suspended),
    );
    if state == JettyState::Error {
        let (responder, mut below) = control.responder();
        responder.abandon(keys.rq, Some(keys.side), true, &mut below);
    }
}

pub(crate) fn modify(
    control: &mut Control<'_>,
    jetty: JettyHandle,
    attr: &JettyAttr,
) -> Result<()> {
    let keys = control.objects.jetties.live(jetty)?;
    if let Some(state) = jfs::check_move(control, keys.send, attr.state)? {
        enter(control, keys, state);
    }
    Ok(())
}

pub(crate) fn query(control: &Control<'_>, jetty: JettyHandle) -> Result<(JettyCfg, JettyAttr)> {
    let active = control.objects.jetties.active(jetty)?;
    let state = control.send[active.key.send].state();
    Ok((active.cfg, JettyAttr::new(Some(state), None)))
}
