//! Receive queues.

use std::sync::Arc;

use parking_lot::Mutex;
use urma_provider_api::{
    JfrAttr, JfrCfg, JfrHandle, JfrInfo, Opt, OptValue, OrderType, RJetty, TargetType,
};

use crate::jfc::Attachment;
use crate::ledger::{Ledger, Order};
use crate::post::{Receiver, RecvHandle};
use crate::token::{policy_of, random_token};
use crate::{
    Buffer, Buffers, Context, Failure, JettyId, Jfc, JfrState, ListError, QueueDescriptor, Result,
    Token, TpType, TransMode, device,
};

/// A receive queue, which a [`Jfs`](crate::Jfs) can address and any number of jetties can share.
#[derive(Clone)]
pub struct Jfr(Arc<Inner>);

struct Inner {
    info: JfrInfo,
    tp_type: TpType,
    records: Arc<Attachment>,
    /// Only `set_state` leads to RESET, and a bonding device cannot be asked.
    last_set: Mutex<JfrState>,
    deleted: bool,
}

impl Jfr {
    /// Prepares a JFR whose records go to `jfc`.
    pub fn builder(jfc: &Jfc, mode: TransMode) -> JfrBuilder<'_> {
        let cfg = JfrCfg::new(jfc.handle(), mode, 64);
        let tp_type = jfc.context().tp_type();
        JfrBuilder { jfc, cfg, tp_type }.token(Some(random_token()))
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
    pub fn handle(&self) -> JfrHandle {
        self.0.info.handle
    }

    /// What was granted: at least what was asked for.
    pub fn cfg(&self) -> &JfrCfg {
        &self.0.info.cfg
    }

    /// The transport type that its descriptor asks peers to use.
    pub fn tp_type(&self) -> TpType {
        self.0.tp_type
    }

    /// What a peer needs to send to it from a JFS, including its token.
    pub fn descriptor(&self) -> QueueDescriptor {
        self.describe(self.id(), TargetType::Jfr)
    }

    /// Offers `buffers` for one message. A full queue is ENOMEM.
    ///
    /// A bonding device puts it on its first port, whichever faces the sender. There, post through a
    /// bound jetty with [`Jetty::post_recv`](crate::Jetty::post_recv).
    #[inline]
    pub fn post<'a>(&self, buffers: impl Into<Buffers<'a>>, user_ctx: u64) -> Result<()> {
        Ok(self.post_list(&[(buffers.into(), user_ctx)])?)
    }

    /// Posts several receives, each with its `user_ctx`. Those before a refused one are posted.
    pub fn post_list(&self, receives: &[(Buffers<'_>, u64)]) -> Result<(), ListError> {
        self.receiver(RecvHandle::Jfr(self.handle()))
            .post_list(receives)
    }

    /// Offers all of a buffer's capacity for one message. [`Jfc::wait_owned`] gives it back.
    pub fn post_owned(&self, buffer: Buffer, user_ctx: u64) -> Result<(), Failure<Buffer>> {
        self.receiver(RecvHandle::Jfr(self.handle()))
            .post_owned(buffer, user_ctx)
    }

    #[inline]
    pub(crate) fn receiver(&self, handle: RecvHandle) -> Receiver<'_> {
        Receiver {
            context: self.context(),
            handle,
            ledger: self.ledger(),
        }
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn jfc(&self) -> &Jfc {
        &self.0.records.jfc
    }

    /// Reads one of its options (OPT-2).
    pub fn opt(&self, opt: Opt) -> Result<OptValue> {
        self.context().ops().get_jfr_opt(self.handle(), opt)
    }

    /// Its state. A bonding device may not tell, and then it is the one that was last set.
    pub fn state(&self) -> Result<JfrState> {
        let (_, attr) = self.context().ops().query_jfr(self.handle())?;
        Ok(attr.state.unwrap_or_else(|| *self.0.last_set.lock()))
    }

    /// Moves it along READY, ERROR, RESET, READY (ST-4). The last step drops its receives.
    pub fn set_state(&self, state: JfrState) -> Result<()> {
        let mut entries = self.ledger().lock();
        self.modify(JfrAttr::new(Some(state), None))?;
        let before = std::mem::replace(&mut *self.0.last_set.lock(), state);
        if (before, state) == (JfrState::Reset, JfrState::Ready) {
            entries.release_receives();
        }
        Ok(())
    }

    /// Asks for a JFR_LIMIT event when fewer receives than this are posted; 0 is off (EVT-4).
    pub fn set_rx_threshold(&self, threshold: u32) -> Result<()> {
        self.modify(JfrAttr::new(None, Some(threshold)))
    }

    delete_batch!(delete_jfr_batch);

    fn modify(&self, attr: JfrAttr) -> Result<()> {
        self.context().ops().modify_jfr(self.handle(), &attr)
    }

    pub(crate) fn ledger(&self) -> &Arc<Ledger> {
        &self.0.records.ledger
    }

    /// Describes a queue that receives through this one, and so has its mode and token (NEW-9).
    pub(crate) fn describe(&self, id: JettyId, kind: TargetType) -> QueueDescriptor {
        let cfg = self.cfg();
        let mut queue = RJetty::new(id, kind, cfg.trans_mode);
        queue.order_type = cfg.order_type;
        queue.tp_type = self.tp_type();
        queue.token_policy = cfg.token_policy;
        QueueDescriptor::new(queue, cfg.token)
    }
}

debug_as!(Jfr, |jfr| jfr.id());

impl Drop for Inner {
    fn drop(&mut self) {
        if self.deleted {
            return;
        }
        let ops = self.records.jfc.context().ops();
        leak_on_error!(ops.delete_jfr(self.info.handle), "a JFR", self.records);
    }
}

/// How to create a [`Jfr`].
#[derive(Clone, Debug)]
#[must_use]
pub struct JfrBuilder<'a> {
    jfc: &'a Jfc,
    cfg: JfrCfg,
    tp_type: TpType,
}

impl JfrBuilder<'_> {
    /// How many receives it holds; 64 unless set.
    pub fn depth(mut self, depth: u32) -> Self {
        self.cfg.depth = depth;
        self
    }

    /// Most slices of a receive; 1 unless set.
    pub fn max_sge(mut self, max_sge: u8) -> Self {
        self.cfg.max_sge = max_sge;
        self
    }

    /// How long a sender waits after finding no receive, as URMA's code from 0 to 31 (RNR-4). The
    /// default of 12 is 8 ms.
    pub fn min_rnr_timer(mut self, code: u8) -> Self {
        self.cfg.min_rnr_timer = code;
        self
    }

    /// The token that senders must show, or `None` to ask for none; a random one unless set.
    pub fn token(mut self, token: Option<Token>) -> Self {
        self.cfg.token_policy = policy_of(token);
        self.cfg.token = token.unwrap_or_default();
        self
    }

    /// Its order type, and that of the jetties that share it; the mode's own unless set.
    pub fn order_type(mut self, order_type: OrderType) -> Self {
        self.cfg.order_type = order_type;
        self
    }

    /// RTP or CTP, for it and the jetties that share it; the [context's](Context::tp_type) unless
    /// set. UM always uses UTP.
    pub fn tp_type(mut self, tp_type: TpType) -> Self {
        self.tp_type = tp_type;
        self
    }

    /// The id to take, such as a well-known one. Creation fails if it is taken (NEW-15).
    pub fn id(mut self, id: u32) -> Self {
        self.cfg.id = id;
        self
    }

    /// Creates it.
    pub fn build(self) -> Result<Jfr> {
        let context = self.jfc.context();
        let tp_type = match self.cfg.trans_mode {
            TransMode::Um => TpType::Utp,
            _ => device::check_tp_type(self.tp_type)?,
        };
        let depth = self.cfg.depth.min(context.attr().cap.max_jfr_depth);
        let records = self.jfc.attach(&Ledger::new(depth, Order::Any))?;
        let info = context.ops().create_jfr(&self.cfg)?;
        Ok(Jfr(Arc::new(Inner {
            info,
            tp_type,
            records,
            last_set: Mutex::new(JfrState::Ready),
            deleted: false,
        })))
    }
}
