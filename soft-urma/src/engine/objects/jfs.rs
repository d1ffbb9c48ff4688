//! Standalone JFSs, and what jetties have in common with them.

use urma_provider_api::{
    Cr, Element, Error, JettyState, JfsAttr, JfsCfg, JfsFlags, JfsHandle, JfsInfo, Opt, OrderType,
    QueueHandle, Result, Status, TransMode,
};

use super::Objects;
use super::life_cycle::{Active, Queue, Queues};
use super::option::Field;
use crate::engine::Engine;
use crate::engine::queues::{SendQueue, SqKey};
use crate::limits::{Feature, Limit};
use crate::net::Link;

impl Queue for JfsHandle {
    type Cfg = JfsCfg;
    type Key = SqKey;
    type Info = JfsInfo;
    const CAPABILITY: &str = "max_jfs";
    const ID_OPTS: &[Opt] = &[Opt::JFS_ID];
    const INDEX_OPTS: [Opt; 2] = [Opt::JFS_PI, Opt::JFS_CI];

    fn table(objects: &mut Objects) -> &mut Queues<Self> {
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

    fn indexes(engine: &Engine, key: SqKey) -> [u64; 2] {
        let queue = &engine.send_queues[key];
        [queue.posted(), queue.polled.slots()]
    }

    fn start(
        self,
        engine: &mut Engine,
        cfg: JfsCfg,
        id: u32,
        link: &mut dyn Link,
    ) -> Result<(Active<Self>, JfsInfo)> {
        if cfg.trans_mode == TransMode::Rc {
            return Err(Error::invalid(
                "a standalone JFS cannot be RC; use a jetty [NEW-6]",
            ));
        }
        let (cfg, cq) = (engine.grant_send_queue(cfg)?, engine.needed_jfc(cfg.jfc)?);
        let id = engine.ids.take(id, &mut engine.rng, link)?;
        let key = engine.add_send_queue(SendQueue::new(QueueHandle::Jfs(self), id, cfg, cq, None));
        Ok((
            Active { key, id, cfg },
            JfsInfo::new(self, engine.jetty_id(id), cfg),
        ))
    }

    fn stop(engine: &mut Engine, key: SqKey, link: &mut dyn Link) {
        engine.remove_send_queue(key, link);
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

impl Engine {
    /// Checks a configuration, and resolves its defaults.
    pub(super) fn grant_send_queue(&self, mut cfg: JfsCfg) -> Result<JfsCfg> {
        let limits = self.limits;
        cfg.order_type = check_order_type(cfg.trans_mode, cfg.order_type)?;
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

    pub(super) fn add_send_queue(&mut self, queue: SendQueue) -> SqKey {
        self.completions.cqs[queue.cq].attach(queue.id, queue.cfg.depth, &mut self.report);
        self.send_queues.insert(queue)
    }

    pub(super) fn remove_send_queue(
        &mut self,
        key: SqKey,
        link: &mut dyn Link,
    ) -> Option<SendQueue> {
        self.empty_send_queue(key);
        let queue = self.send_queues.remove(key)?;
        let cq = &mut self.completions.cqs[queue.cq];
        cq.purge(queue.owner);
        cq.detach(queue.id);
        self.ids.release(queue.id, link);
        Some(queue)
    }

    pub(super) fn modify_send_queue(
        &mut self,
        key: SqKey,
        state: Option<JettyState>,
    ) -> Result<()> {
        use JettyState::{Error as Failed, Ready, Reset, Suspended};
        let to = state.ok_or_else(|| Error::invalid("no state is given [ST-6]"))?;
        let queue = &self.send_queues[key];
        match (queue.state, to) {
            (Reset | Ready, Ready) => self.device.check_alive()?,
            (Suspended, Ready) => self.limits.require(Feature::ResumeSuspended)?,
            (Ready, Suspended) | (Ready | Suspended, Failed) | (Failed, Reset) => {}
            (from, _) if from == to => return Ok(()),
            (from, _) => {
                return Err(Error::new(
                    Status::FAIL,
                    format!("{queue} cannot go from {from} to {to} [ST-2]"),
                ));
            }
        }
        self.enter_send_state(key, to);
        Ok(())
    }

    pub(super) fn flush(&mut self, key: SqKey, crs: &mut [Cr]) -> Result<usize> {
        let (count, depth) = (crs.len(), self.send_queues[key].cfg.depth);
        if !(1..=depth as usize).contains(&count) {
            return Err(Error::invalid(format!(
                "the count is {count}; it must be from 1 to the queue's depth of {depth} [ST-13]"
            )));
        }
        Ok(self.flush_send_queue(key, crs))
    }

    pub(crate) fn modify_jfs(&mut self, jfs: JfsHandle, attr: &JfsAttr) -> Result<()> {
        self.modify_send_queue(self.objects.jfss.live(jfs)?, attr.state)
    }

    pub(crate) fn query_jfs(&self, jfs: JfsHandle) -> Result<(JfsCfg, JfsAttr)> {
        let queue = &self.send_queues[self.objects.jfss.live(jfs)?];
        Ok((queue.cfg, JfsAttr::new(Some(queue.state))))
    }

    pub(crate) fn flush_jfs(&mut self, jfs: JfsHandle, crs: &mut [Cr]) -> Result<usize> {
        self.flush(self.objects.jfss.live(jfs)?, crs)
    }
}
