//! Standalone JFSs, and what jetties have in common with them.

use urma_provider_api::{
    Cr, Element, Error, JettyState, JfsAttr, JfsCfg, JfsFlags, JfsHandle, JfsInfo, Opt, OrderType,
    QueueHandle, Result, Status, TransMode,
};

use super::field::Field;
use super::life_cycle::Queue;
use super::objects::{Objects, SendHandle};
use super::staged::{Active, Queues};
use super::{Control, jfc};
use crate::engine::send::{SendQueue, SqKey};
use crate::limits::{Feature, Limit, Limits};

impl Queue for JfsHandle {
    type Cfg = JfsCfg;
    type Key = SqKey;
    type Info = JfsInfo;
    const CAPABILITY: &str = "max_jfs";
    const ID_OPTS: &[Opt] = &[Opt::JFS_ID];
    const INDEX_OPTS: [Opt; 2] = [Opt::JFS_PI, Opt::JFS_CI];

    fn most(limits: &Limits) -> Limit {
        limits.jfss
    }

    fn table(objects: &mut Objects) -> &mut Queues<Self, Self::Cfg, Self::Key> {
        &mut objects.jfss
    }

    fn element(self) -> Element {
        Element::Jfs(self)
    }

    fn is_non_blocking(cfg: &JfsCfg) -> bool {
        cfg.flags.contains(JfsFlags::NON_BLOCKING)
    }

    fn field(cfg: &mut JfsCfg, opt: Opt) -> Option<Field<'_>> {
        Some(match opt {
            Opt::JFS_DEPTH => Field::U32(&mut cfg.depth),
            Opt::JFS_FLAG => Field::JfsFlag(&mut cfg.flags, &mut cfg.order_type),
            Opt::JFS_TRANS_MODE => Field::Mode(&mut cfg.trans_mode),
            Opt::JFS_PRIORITY => Field::U8(&mut cfg.priority),
            Opt::JFS_MAX_SGE => Field::U8(&mut cfg.max_sge),
            Opt::JFS_MAX_RSGE => Field::U8(&mut cfg.max_rsge),
            Opt::JFS_MAX_INLINE_DATA => Field::U32(&mut cfg.max_inline_data),
            Opt::JFS_RNR_RETRY => Field::U8(&mut cfg.rnr_retry),
            Opt::JFS_ERR_TIMEOUT => Field::U8(&mut cfg.err_timeout),
            Opt::JFS_BIND_JFC => Field::Jfc(&mut cfg.jfc),
            Opt::JFS_USER_CTX => Field::U64(&mut cfg.user_ctx),
            _ => return None,
        })
    }

    fn indexes(control: &Control<'_>, key: SqKey) -> [u64; 2] {
        control.send[key].indexes()
    }

    fn start(
        self,
        control: &mut Control<'_>,
        cfg: JfsCfg,
        id: u32,
    ) -> Result<(Active<Self::Cfg, Self::Key>, JfsInfo)> {
        if cfg.trans_mode == TransMode::Rc {
            return Err(Error::invalid(
                "a standalone JFS cannot be RC; use a jetty [NEW-6]",
            ));
        }
        let cfg = grant(cfg, &control.commons.limits)?;
        let cq = jfc::needed(control, cfg.jfc)?;
        let id = control.take_id(id)?;
        let key = control.send.add(
            SendQueue::new(QueueHandle::Jfs(self), id, cfg, cq),
            control.commons,
        );
        Ok((
            Active { key, id, cfg },
            JfsInfo::new(self, control.jetty_id(id), cfg),
        ))
    }

    fn stop(control: &mut Control<'_>, key: SqKey) {
        recall_requests(control, key);
        control.release_id(control.send[key].id());
        control.send.remove(key, control.commons);
    }
}

/// The order type with its default resolved, if the mode allows it.
pub(super) fn check_order_type(mode: TransMode, order_type: OrderType) -> Result<OrderType> {
    match (mode, order_type.resolve(mode)) {
        (TransMode::Rm, order @ OrderType::Oi)
        | (TransMode::Rc, order @ (OrderType::Ot | OrderType::Ol))
        | (TransMode::Um, order @ OrderType::No) => Ok(order),
        (_, order) => Err(Error::invalid(format!(
            "order_type is {order} on {mode}; RM takes OI, RC takes OT or OL, and UM takes NO [NEW-12, NEW-13]"
        ))),
    }
}

/// Checks a configuration, and resolves its defaults.
pub(super) fn grant(mut cfg: JfsCfg, limits: &Limits) -> Result<JfsCfg> {
    cfg.order_type = check_order_type(cfg.trans_mode, cfg.order_type)?;
    limits.check_mode(cfg.trans_mode)?;
    limits.jfs_depth.check_depth("max_jfs_depth", cfg.depth)?;
    limits
        .sge
        .check("max_sge (limited by max_jfs_sge)", cfg.max_sge)?;
    limits
        .rsge
        .check("max_rsge (limited by max_jfs_rsge)", cfg.max_rsge)?;
    limits.inline.check(
        "max_inline_data (limited by max_jfs_inline_len)",
        cfg.max_inline_data,
    )?;
    Limit::new(15, "NEW-6").check("priority", cfg.priority)?;
    Limit::new(7, "RNR-1").check("rnr_retry", cfg.rnr_retry)?;
    Limit::new(31, "TMO-1").check("err_timeout", cfg.err_timeout)?;
    if cfg.max_sge == 0 {
        cfg.max_sge = limits.default_sge;
    }
    if cfg.max_inline_data == 0 {
        cfg.max_inline_data = limits.default_inline;
    }
    cfg.max_rsge = cfg.max_rsge.max(1);
    Ok(cfg)
}

/// Flushes the requests that a queue has handed to the initiator.
fn recall_requests(control: &mut Control<'_>, key: SqKey) {
    control.initiator.flush(key, control.peers);
    while let Some(outcome) = control.initiator.next_outcome() {
        control.send.finish(outcome, &mut control.commons.report);
    }
}

/// The state to enter, unless there is nothing to do.
pub(super) fn check_move(
    control: &Control<'_>,
    key: SqKey,
    state: Option<JettyState>,
) -> Result<Option<JettyState>> {
    use JettyState::{Error as Failed, Ready, Reset, Suspended};
    let to = state.ok_or_else(|| Error::invalid("no state is given [ST-6]"))?;
    let queue = &control.send[key];
    match (queue.state(), to) {
        (Reset | Ready, Ready) => control.commons.device.check_alive()?,
        (Suspended, Ready) => control.require(Feature::ResumeSuspended)?,
        (Ready, Suspended) | (Ready | Suspended, Failed) | (Failed, Reset) => {}
        (from, _) if from == to => return Ok(None),
        (from, _) => {
            return Err(Error::new(
                Status::FAIL,
                format!("{queue} cannot go from {from} to {to} [ST-2]"),
            ));
        }
    }
    Ok(Some(to))
}

/// Makes a move that has been checked.
pub(super) fn enter(control: &mut Control<'_>, key: SqKey, state: JettyState) {
    if matches!(state, JettyState::Error | JettyState::Ready) {
        recall_requests(control, key);
    }
    match state {
        JettyState::Ready => control.send.empty(key, control.commons),
        _ => control.send.enter(key, state),
    }
}

pub(crate) fn modify(control: &mut Control<'_>, jfs: JfsHandle, attr: &JfsAttr) -> Result<()> {
    let key = control.objects.jfss.live(jfs)?;
    if let Some(state) = check_move(control, key, attr.state)? {
        enter(control, key, state);
    }
    Ok(())
}

pub(crate) fn query(control: &Control<'_>, jfs: JfsHandle) -> Result<(JfsCfg, JfsAttr)> {
    let queue = &control.send[control.objects.jfss.live(jfs)?];
    Ok((*queue.cfg(), JfsAttr::new(Some(queue.state()))))
}

pub(crate) fn flush(control: &mut Control<'_>, queue: SendHandle, crs: &mut [Cr]) -> Result<usize> {
    let key = control.objects.send_queue(queue)?;
    let (count, depth) = (crs.len(), control.send[key].cfg().depth);
    if !(1..=depth as usize).contains(&count) {
        return Err(Error::invalid(format!(
            "the count is {count}; it must be from 1 to the queue's depth of {depth} [ST-13]"
        )));
    }
    Ok(control.send.flush(key, crs, control.commons))
}
