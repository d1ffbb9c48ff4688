//! Jetties.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use urma_provider_api::{
    ActiveTpCfg, JettyAttr, JettyCfg, JettyHandle, JettyInfo, JfsCfg, Ops, Opt, OptValue,
    TargetType,
};

use crate::jfc::{Attachment, Taken};
use crate::ledger::{Harvest, Ledger};
use crate::post::{Receiver, RecvHandle, SendHandle, Sender};
use crate::{
    Buffer, Buffers, Context, Cr, Failure, JettyGroup, JettyId, JettyState, Jfc, Jfr, ListError,
    QueueDescriptor, Result, Target, jfs,
};

/// A send queue and a JFR under one address, which addresses other jetties and groups.
///
/// Dropping it unbinds it, and abandons its outstanding requests and its unpolled records.
#[derive(Clone)]
pub struct Jetty(Arc<Inner>);

struct Inner {
    info: JettyInfo,
    records: Arc<Attachment>,
    recv_records: Option<Arc<Attachment>>,
    jfr: Jfr,
    group: Option<JettyGroup>,
    /// Whether its binding came through a notifier. Changes only under the ledger's lock.
    bound_async: AtomicBool,
    deleted: bool,
}

impl Jetty {
    /// Prepares a jetty that reports its requests to `jfc`, and receives through `jfr`, whose mode,
    /// token and transport type it takes.
    pub fn builder<'a>(jfc: &'a Jfc, jfr: &'a Jfr) -> JettyBuilder<'a> {
        let mut send_cfg = jfs::default_cfg(jfc, jfr.cfg().trans_mode, jfr.tp_type());
        send_cfg.order_type = jfr.cfg().order_type;
        JettyBuilder {
            cfg: JettyCfg::new(send_cfg, jfr.handle()),
            jfc,
            jfr,
            recv_jfc: None,
            group: None,
        }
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
    #[inline]
    pub fn handle(&self) -> JettyHandle {
        self.0.info.handle
    }

    /// What was granted to its send queue: at least what was asked for.
    pub fn cfg(&self) -> &JfsCfg {
        &self.0.info.cfg.jfs
    }

    /// The JFR that it receives through.
    #[inline]
    pub fn jfr(&self) -> &Jfr {
        &self.0.jfr
    }

    /// What a peer needs to import it, including its token.
    pub fn descriptor(&self) -> QueueDescriptor {
        self.jfr().describe(self.id(), TargetType::Jetty)
    }

    send_queue_posts!();

    #[inline]
    pub(crate) fn sender(&self) -> Sender<'_> {
        Sender {
            context: self.context(),
            handle: SendHandle::Jetty(self.handle()),
            ledger: self.ledger(),
        }
    }

    #[inline]
    pub(crate) fn ledger(&self) -> &Ledger {
        &self.0.records.ledger
    }

    /// The JFCs of its requests and of its receives.
    #[cfg(feature = "tokio")]
    pub(crate) fn jfcs(&self) -> [&Jfc; 2] {
        let recv_jfc = self.0.recv_records.as_ref().map(|records| &records.jfc);
        [&self.0.records.jfc, recv_jfc.unwrap_or(self.jfr().jfc())]
    }

    /// Posts a receive to its JFR, where any jetty that shares that may consume it (NEW-10).
    ///
    /// On a bonding device, bind first: only then does the receive go to the port that faces the peer.
    #[inline]
    pub fn post_recv<'a>(&self, buffers: impl Into<Buffers<'a>>, user_ctx: u64) -> Result<()> {
        Ok(self.post_recv_list(&[(buffers.into(), user_ctx)])?)
    }

    /// Posts several receives, each with its `user_ctx`. Those before a refused one are posted.
    pub fn post_recv_list(&self, receives: &[(Buffers<'_>, u64)]) -> Result<(), ListError> {
        self.receiver()
            .map_err(|error| error.at(0))?
            .post_list(receives)
    }

    /// Offers all of a buffer's capacity for one message. [`Jfc::wait_owned`] gives it back.
    pub fn post_recv_owned(&self, buffer: Buffer, user_ctx: u64) -> Result<(), Failure<Buffer>> {
        match self.receiver() {
            Ok(receiver) => receiver.post_owned(buffer, user_ctx),
            Err(error) => Err(Failure::new(error, buffer)),
        }
    }

    #[inline]
    fn receiver(&self) -> Result<Receiver<'_>> {
        self.ledger().check_open()?;
        Ok(self.jfr().receiver(RecvHandle::Jetty(self.handle())))
    }

    /// Ties an RC jetty to the one peer that all its requests go to.
    pub fn bind(&self, target: &Target) -> Result<()> {
        self.bind_by(target, false, |ops| {
            ops.bind_jetty(self.handle(), target.handle())
        })
    }

    /// [`bind`](Self::bind) over a transport path of your choice (IMP-19).
    pub fn bind_over(&self, target: &Target, path: &ActiveTpCfg) -> Result<()> {
        self.bind_by(target, false, |ops| {
            ops.bind_jetty_ex(self.handle(), target.handle(), path)
        })
    }

    pub(crate) fn bind_by(
        &self,
        target: &Target,
        asynchronous: bool,
        bind: impl FnOnce(&dyn Ops) -> Result<()>,
    ) -> Result<()> {
        let mut entries = self.0.records.ledger.lock();
        bind(self.context().ops())?;
        entries.bound = Some(target.clone());
        self.0.bound_async.store(asynchronous, Ordering::Relaxed);
        Ok(())
    }

    /// Forgets a binding that the provider has reported as failed.
    pub(crate) fn bind_failed(&self) {
        self.0.records.ledger.lock().bound = None;
    }

    /// Unties this side only (IMP-17).
    pub fn unbind(&self) -> Result<()> {
        self.0.unbind()
    }

    /// Reads one of its options (OPT-2).
    pub fn opt(&self, opt: Opt) -> Result<OptValue> {
        self.context().ops().get_jetty_opt(self.handle(), opt)
    }

    /// Its state.
    pub fn state(&self) -> Result<JettyState> {
        let (_, attr) = self.context().ops().query_jetty(self.handle())?;
        attr.state.ok_or_else(jfs::no_state)
    }

    /// Changes its state (ST-2). SUSPENDED and ERROR each yield one marker record. The portable way
    /// back is ERROR, [`flush`](Self::flush), RESET, READY.
    pub fn set_state(&self, state: JettyState) -> Result<()> {
        let _no_posts = self.0.records.ledger.lock();
        let attr = JettyAttr::new(Some(state), None);
        self.context().ops().modify_jetty(self.handle(), &attr)?;
        if state == JettyState::Ready {
            self.ledger().set_closed(false);
        }
        Ok(())
    }

    /// Takes back the requests that it never took up, as WR_UNHANDLED, and returns how many. Gives
    /// 0 until the marker has been polled (ST-12).
    pub fn flush(&self, crs: &mut [Cr]) -> Result<usize> {
        Ok(self.flush_into(crs, &mut Harvest::default())?.shown)
    }

    pub(crate) fn flush_into(&self, crs: &mut [Cr], harvest: &mut Harvest) -> Result<Taken> {
        let room = crs.len().min(self.cfg().depth as usize);
        let flush = |crs: &mut [Cr]| self.context().ops().flush_jetty(self.handle(), crs);
        self.0.records.flush(&mut crs[..room], harvest, flush)
    }

    delete_batch!(delete_jetty_batch, prepare: Inner::unbind_if_bound);
}

debug_as!(Jetty, |jetty| jetty.id());

impl Inner {
    fn unbind(&self) -> Result<()> {
        let ops = self.records.jfc.context().ops();
        let mut entries = self.records.ledger.lock();
        match self.bound_async.load(Ordering::Relaxed) {
            true => ops.unbind_jetty_async(self.info.handle),
            false => ops.unbind_jetty(self.info.handle),
        }?;
        entries.bound = None;
        Ok(())
    }

    /// A bound jetty cannot be deleted (DEL-2). Its ledger still holds the target for the requests
    /// that are outstanding (IMP-9).
    fn unbind_if_bound(&self) -> Result<()> {
        let is_bound = self.records.ledger.lock().bound.is_some();
        if is_bound { self.unbind() } else { Ok(()) }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.deleted {
            return;
        }
        if let Err(error) = self.unbind_if_bound() {
            tracing::warn!(%error, "could not unbind a jetty");
        }
        let ops = self.records.jfc.context().ops();
        leak_on_error!(
            ops.delete_jetty(self.info.handle),
            "a jetty",
            self.records,
            self.recv_records,
            self.jfr,
            self.group
        );
    }
}

/// How to create a [`Jetty`].
#[derive(Clone, Debug)]
#[must_use]
pub struct JettyBuilder<'a> {
    cfg: JettyCfg,
    jfc: &'a Jfc,
    jfr: &'a Jfr,
    recv_jfc: Option<&'a Jfc>,
    group: Option<&'a JettyGroup>,
}

impl<'a> JettyBuilder<'a> {
    send_queue_setters!(cfg.jfs);

    /// The id to take, such as a well-known one. Creation fails if it is taken (NEW-15).
    pub fn id(mut self, id: u32) -> Self {
        self.cfg.id = id;
        self
    }

    /// Where the records of its receives go; to the JFR's JFC unless set.
    pub fn recv_jfc(mut self, jfc: &'a Jfc) -> Self {
        self.cfg.recv_jfc = Some(jfc.handle());
        self.recv_jfc = Some(jfc);
        self
    }

    /// Joins a group. The JFR must be RM, and have the group's [token](JettyGroup::token) (GRP-1).
    pub fn group(mut self, group: &'a JettyGroup) -> Self {
        self.cfg.group = Some(group.handle());
        self.group = Some(group);
        self
    }

    /// Creates it.
    pub fn build(self) -> Result<Jetty> {
        let records = jfs::attach_ledger(self.jfc, &self.cfg.jfs)?;
        let recv_records = self.recv_jfc.map(|jfc| jfc.attach(self.jfr.ledger()));
        let recv_records = recv_records.transpose()?;
        Ok(Jetty(Arc::new(Inner {
            info: self.jfc.context().ops().create_jetty(&self.cfg)?,
            records,
            recv_records,
            jfr: self.jfr.clone(),
            group: self.group.cloned(),
            bound_async: AtomicBool::new(false),
            deleted: false,
        })))
    }
}
