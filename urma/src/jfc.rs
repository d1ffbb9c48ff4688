//! Completion queues.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use urma_provider_api::{JfcAttr, JfcCfg, JfcHandle, JfcInfo, Opt, OptValue};

use crate::ledger::{self, Ledger};
use crate::{Context, Cr, CrStatus, Error, Jfce, Result, Status};

/// Empty polls before a wait goes to sleep: about as long as falling asleep and waking take.
const POLLS_BEFORE_SLEEP: u32 = 64;

/// A completion queue. Make it deep enough for all that its queues can have outstanding, and one
/// more for each of them (JFC-6).
#[derive(Clone)]
pub struct Jfc(Arc<Inner>);

struct Inner {
    info: JfcInfo,
    /// By id, each with its number of attachments. Locked from a poll until its records are
    /// settled, since a later record would otherwise settle those of a slower thread.
    ledgers: Mutex<BTreeMap<u32, (Arc<Ledger>, usize)>>,
    jfce: Option<Jfce>,
    /// Present if the JFCE is private. An event wakes one thread, so only one may sleep on it.
    sleeper: Option<Mutex<()>>,
    context: Context,
    deleted: bool,
}

impl Jfc {
    /// A JFC that can sleep in [`wait`](Self::wait), for which it takes one file descriptor.
    pub fn new(context: &Context, depth: u32) -> Result<Self> {
        Self::create(context, depth, Some(Jfce::new(context)?), true)
    }

    /// A JFC that raises no events and takes no descriptor. Its `wait` keeps polling.
    pub fn polled(context: &Context, depth: u32) -> Result<Self> {
        Self::create(context, depth, None, false)
    }

    /// A JFC whose events go to `jfce` once it is [armed](Self::arm). Its `wait` keeps polling,
    /// and leaves the events to you.
    pub fn with_jfce(jfce: &Jfce, depth: u32) -> Result<Self> {
        Self::create(jfce.context(), depth, Some(jfce.clone()), false)
    }

    fn create(context: &Context, depth: u32, jfce: Option<Jfce>, private: bool) -> Result<Self> {
        let mut cfg = JfcCfg::new(depth);
        cfg.jfce = jfce.as_ref().map(Jfce::handle);
        Ok(Self(Arc::new(Inner {
            info: context.ops().create_jfc(&cfg)?,
            ledgers: Mutex::default(),
            jfce,
            sleeper: private.then(Mutex::default),
            context: context.clone(),
            deleted: false,
        })))
    }

    /// Its context.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// How events name it.
    #[inline]
    pub fn handle(&self) -> JfcHandle {
        self.0.info.handle
    }

    /// How many records it holds: at least what was asked for.
    pub fn depth(&self) -> u32 {
        self.0.info.cfg.depth
    }

    /// Reads one of its options (OPT-2).
    pub fn opt(&self, opt: Opt) -> Result<OptValue> {
        self.context().ops().get_jfc_opt(self.handle(), opt)
    }

    /// Takes the records that are there, up to `crs.len()`, and returns how many.
    pub fn poll(&self, crs: &mut [Cr]) -> Result<usize> {
        let ledgers = self.0.ledgers.lock();
        let count = self.context().ops().poll_jfc(self.handle(), crs)?;
        for run in crs[..count].chunk_by_mut(|a, b| Ledger::id_in(a) == Ledger::id_in(b)) {
            match Ledger::id_in(&run[0]).map(|id| ledgers.get(&id)) {
                Some(Some((ledger, _))) => ledger.lock().settle(run),
                Some(None) => run.iter_mut().for_each(ledger::disown),
                None => {}
            }
        }
        Ok(count)
    }

    /// Like [`poll`](Self::poll), but waits for the first record. Returns 0 after `timeout`.
    pub fn wait(&self, crs: &mut [Cr], timeout: Duration) -> Result<usize> {
        let count = self.poll(crs)?;
        if count > 0 || crs.is_empty() || timeout.is_zero() {
            return Ok(count);
        }
        let ops = self.context().ops();
        let start = ops.now();
        let mut polls = 0;
        loop {
            let left = timeout.saturating_sub(ops.now().duration_since(start));
            let count = if left.is_zero() || polls < POLLS_BEFORE_SLEEP {
                polls += 1;
                self.poll(crs)?
            } else {
                self.rest_and_poll(crs, left)?
            };
            if count > 0 || left.is_zero() {
                return Ok(count);
            }
        }
    }

    fn rest_and_poll(&self, crs: &mut [Cr], timeout: Duration) -> Result<usize> {
        let (Some(sleeper), Some(jfce)) = (&self.0.sleeper, &self.0.jfce) else {
            std::thread::yield_now();
            return self.poll(crs);
        };
        let Some(_sleeping) = sleeper.try_lock() else {
            drop(sleeper.try_lock_for(timeout));
            return Ok(0);
        };
        self.arm(false)?;
        // A record that came before the arming may raise no event (JFC-10).
        let count = self.poll(crs)?;
        // Taking an event even then keeps those of unneeded armings from piling up.
        let event = jfce.wait(if count > 0 { Duration::ZERO } else { timeout });
        match count {
            0 => event.and_then(|_| self.poll(crs)),
            _ => Ok(count),
        }
    }

    /// Waits for one record of a request that succeeded.
    ///
    /// No record is ETIMEOUT, and a failed request is FAIL, with its [record](Error::record).
    pub fn complete(&self, timeout: Duration) -> Result<Cr> {
        let mut crs = [Cr::default()];
        match (self.wait(&mut crs, timeout)?, crs[0]) {
            (0, _) => Err(Error::new(
                Status::ETIMEOUT,
                format!("no request completed within {timeout:?}"),
            )),
            (_, cr) if cr.status == CrStatus::SUCCESS => Ok(cr),
            (_, cr) => Err(Error::failed(cr)),
        }
    }

    /// Asks for one event for a later record; with `solicited_only`, for a solicited or failed one
    /// (JFC-11). Poll again afterwards, since an earlier record may raise none (JFC-10).
    pub fn arm(&self, solicited_only: bool) -> Result<()> {
        self.context()
            .ops()
            .rearm_jfc(self.handle(), solicited_only)
    }

    /// Holds each event back until `count` records have come or `period_us` has passed (JFC-17).
    /// The count is below 1,024, and the period is 0 or a power of 4 from 4 to 16,384.
    pub fn set_moderation(&self, count: u16, period_us: u16) -> Result<()> {
        let attr = JfcAttr::new(Some(count), Some(period_us));
        self.context().ops().modify_jfc(self.handle(), &attr)
    }

    delete_batch!(delete_jfc_batch);

    /// Lets this JFC settle the records of a queue's `ledger`.
    pub(crate) fn attach(&self, ledger: &Arc<Ledger>) -> Result<Arc<Attachment>> {
        let mut ledgers = self.0.ledgers.lock();
        let (known, attachments) = ledgers.entry(ledger.id()).or_insert((ledger.clone(), 0));
        if !Arc::ptr_eq(known, ledger) {
            let reason = "queue numbers have wrapped round to one that is in use; try again";
            return Err(Error::new(Status::EAGAIN, reason));
        }
        *attachments += 1;
        Ok(Arc::new(Attachment {
            jfc: self.clone(),
            ledger: ledger.clone(),
        }))
    }
}

debug_as!(Jfc, |jfc| jfc.0.info.id);

impl Drop for Inner {
    fn drop(&mut self) {
        if self.deleted {
            return;
        }
        let deleted = self.context.ops().delete_jfc(self.info.handle);
        leak_on_error!(deleted, "a JFC", self.jfce, self.context);
    }
}

/// A queue's ledger, and a JFC that settles it.
pub(crate) struct Attachment {
    pub(crate) jfc: Jfc,
    pub(crate) ledger: Arc<Ledger>,
}

impl Attachment {
    /// Settles the records that `flush` takes back from the queue, in turn with polls and posts.
    pub(crate) fn flush(
        &self,
        crs: &mut [Cr],
        flush: impl FnOnce(&mut [Cr]) -> Result<usize>,
    ) -> Result<usize> {
        let _no_polls = self.jfc.0.ledgers.lock();
        let mut entries = self.ledger.lock();
        let count = flush(crs)?;
        entries.settle(&mut crs[..count]);
        Ok(count)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut ledgers = self.jfc.0.ledgers.lock();
        match ledgers.get_mut(&self.ledger.id()) {
            Some((_, attachments)) if *attachments > 1 => *attachments -= 1,
            _ => drop(ledgers.remove(&self.ledger.id())),
        }
    }
}
