//! Standalone send queues, and what jetties have in common with them.

use std::sync::Arc;

use urma_provider_api::{
    JfsAttr, JfsCfg, JfsFlags, JfsHandle, JfsInfo, Ops, Opt, OptValue, OrderType, TpTypes,
};

use crate::jfc::Attachment;
use crate::ledger::{Harvest, Ledger, Order};
use crate::post::{SendHandle, Sender};
use crate::{Context, Cr, Error, JettyId, JettyState, Jfc, Result, Status, TpType, TransMode};

/// A standalone RM or UM send queue, which addresses JFRs.
///
/// Dropping it abandons its outstanding requests and their records.
#[derive(Clone)]
pub struct Jfs(Arc<Inner>);

struct Inner {
    info: JfsInfo,
    records: Arc<Attachment>,
    deleted: bool,
}

impl Jfs {
    /// Prepares a JFS whose records go to `jfc`.
    pub fn builder(jfc: &Jfc, mode: TransMode) -> JfsBuilder<'_> {
        let cfg = default_cfg(jfc, mode, jfc.context().tp_type());
        JfsBuilder { jfc, cfg, id: 0 }
    }

    /// Its context.
    #[inline]
    pub fn context(&self) -> &Context {
        self.0.records.jfc.context()
    }

    /// Its address.
    pub fn id(&self) -> JettyId {
        self.0.info.id
    }

    /// How records and events name it.
    pub fn handle(&self) -> JfsHandle {
        self.0.info.handle
    }

    /// What was granted: at least what was asked for.
    pub fn cfg(&self) -> &JfsCfg {
        &self.0.info.cfg
    }

    send_queue_posts!();

    #[inline]
    fn sender(&self) -> Sender<'_> {
        Sender {
            context: self.context(),
            handle: SendHandle::Jfs(self.handle()),
            ledger: &self.0.records.ledger,
        }
    }

    /// Reads one of its options (OPT-2).
    pub fn opt(&self, opt: Opt) -> Result<OptValue> {
        self.context().ops().get_jfs_opt(self.handle(), opt)
    }

    /// Its state.
    pub fn state(&self) -> Result<JettyState> {
        let (_, attr) = self.context().ops().query_jfs(self.handle())?;
        attr.state.ok_or_else(no_state)
    }

    /// Changes its state, as [`Jetty::set_state`](crate::Jetty::set_state) does.
    pub fn set_state(&self, state: JettyState) -> Result<()> {
        let _no_posts = self.0.records.ledger.lock();
        let attr = JfsAttr::new(Some(state));
        self.context().ops().modify_jfs(self.handle(), &attr)
    }

    /// Takes back untouched requests, as [`Jetty::flush`](crate::Jetty::flush) does.
    pub fn flush(&self, crs: &mut [Cr]) -> Result<usize> {
        let room = crs.len().min(self.cfg().depth as usize);
        let flush = |crs: &mut [Cr]| self.context().ops().flush_jfs(self.handle(), crs);
        let harvest = &mut Harvest::default();
        Ok(self
            .0
            .records
            .flush(&mut crs[..room], harvest, flush)?
            .shown)
    }

    delete_batch!(delete_jfs_batch);
}

debug_as!(Jfs, |jfs| jfs.id());

impl Drop for Inner {
    fn drop(&mut self) {
        if self.deleted {
            return;
        }
        let ops = self.records.jfc.context().ops();
        leak_on_error!(ops.delete_jfs(self.info.handle), "a JFS", self.records);
    }
}

/// How to create a [`Jfs`].
#[derive(Clone, Debug)]
#[must_use]
pub struct JfsBuilder<'a> {
    jfc: &'a Jfc,
    cfg: JfsCfg,
    id: u32,
}

impl JfsBuilder<'_> {
    send_queue_setters!(cfg);

    /// Its order type, which must be that of the JFRs that it sends to; the mode's own unless set.
    pub fn order_type(mut self, order_type: OrderType) -> Self {
        self.cfg.order_type = order_type;
        self
    }

    /// The id to take, which its receivers see. Creation fails if it is taken.
    pub fn id(mut self, id: u32) -> Self {
        self.id = id;
        self
    }

    /// Creates it.
    pub fn build(self) -> Result<Jfs> {
        let records = attach_ledger(self.jfc, &self.cfg)?;
        let ops = self.jfc.context().ops();
        let info = match self.id {
            0 => ops.create_jfs(&self.cfg),
            id => create_with_id(ops, &self.cfg, id),
        }?;
        Ok(Jfs(Arc::new(Inner {
            info,
            records,
            deleted: false,
        })))
    }
}

/// A JFS's configuration has no id, so this takes the long way (OPT-1).
fn create_with_id(ops: &dyn Ops, cfg: &JfsCfg, id: u32) -> Result<JfsInfo> {
    let jfs = ops.alloc_jfs(cfg)?;
    ops.set_jfs_opt(jfs, Opt::JFS_ID, OptValue::Int(id.into()))
        .and_then(|()| ops.active_jfs(jfs))
        .inspect_err(|_| {
            if let Err(error) = ops.free_jfs(jfs) {
                tracing::warn!(%error, "could not free an inactive JFS");
            }
        })
}

pub(crate) fn default_cfg(jfc: &Jfc, mode: TransMode, tp_type: TpType) -> JfsCfg {
    let cap = &jfc.context().attr().cap;
    let mut cfg = JfsCfg::new(jfc.handle(), mode, 64);
    cfg.max_inline_data = cap.max_jfs_inline_len.min(64);
    let path = match (mode, tp_type) {
        (TransMode::Um, _) => TpTypes::UTP,
        (_, TpType::Ctp) => TpTypes::CTP,
        _ => TpTypes::RTP,
    };
    let mut priorities = cap.priority_info.iter();
    if let Some(priority) = priorities.position(|priority| priority.tp_types.contains(path)) {
        cfg.priority = priority as u8;
    }
    cfg
}

/// Gives a send queue that is about to be created its ledger.
pub(crate) fn attach_ledger(jfc: &Jfc, cfg: &JfsCfg) -> Result<Arc<Attachment>> {
    let depth = cfg.depth.min(jfc.context().attr().cap.max_jfs_depth);
    let order = if cfg.flags.contains(JfsFlags::OUTORDER_COMP) {
        Order::Any
    } else if jfc.context().is_bonding() {
        Order::PerPort
    } else {
        Order::Posting
    };
    jfc.attach(&Ledger::new(depth, order))
}

pub(crate) fn no_state() -> Error {
    Error::new(Status::FAIL, "the provider did not report the state")
}
