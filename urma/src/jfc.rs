//! Completion queues.

use std::collections::BTreeMap;
use std::sync::Arc;
#[cfg(feature = "tokio")]
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use urma_provider_api::{JfcAttr, JfcCfg, JfcHandle, JfcInfo, Opt, OptValue};

use crate::ledger::{self, Harvest, Ledger};
use crate::{Completion, Context, Cr, CrStatus, Error, Jfce, Result, Status};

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
    /// Whether a task polls it.
    #[cfg(feature = "tokio")]
    driven: AtomicBool,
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
            #[cfg(feature = "tokio")]
            driven: AtomicBool::new(false),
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

    /// Takes records, up to `crs.len()`, and returns how many. Only 0 says that there are no more.
    ///
    /// It drops the buffers that their requests own; [`wait_owned`](Self::wait_owned) returns them.
    pub fn poll(&self, crs: &mut [Cr]) -> Result<usize> {
        self.reap(crs, &mut Harvest::default())
    }

    /// Polls until there is a record that the caller may see, or none at all.
    fn reap(&self, crs: &mut [Cr], harvest: &mut Harvest) -> Result<usize> {
        loop {
            let taken = self.poll_once(crs, harvest)?;
            if taken.shown > 0 || taken.all == 0 {
                return Ok(taken.shown);
            }
        }
    }

    /// Settles what one poll of the provider gives, and leaves in `crs` what the caller may see.
    #[inline]
    pub(crate) fn poll_once(&self, crs: &mut [Cr], harvest: &mut Harvest) -> Result<Taken> {
        let ledgers = self.0.ledgers.lock();
        let all = self.context().ops().poll_jfc(self.handle(), crs)?;
        let (mut next, mut shown) = (0, 0);
        while next < all {
            let id = Ledger::id_in(&crs[next]);
            let mut entries = id
                .and_then(|id| ledgers.get(&id))
                .map(|(ledger, _)| ledger.lock());
            while next < all && Ledger::id_in(&crs[next]) == id {
                let is_shown = match &mut entries {
                    Some(entries) => entries.settle(&mut crs[next], harvest),
                    None => ledger::report_unowned(&mut crs[next], harvest),
                };
                keep_if(is_shown, crs, next, &mut shown);
                next += 1;
            }
            if let Some(entries) = &mut entries {
                entries.release_settled();
            }
        }
        Ok(Taken { all, shown })
    }

    /// Like [`poll`](Self::poll), but waits for the first record. Returns 0 after `timeout`.
    pub fn wait(&self, crs: &mut [Cr], timeout: Duration) -> Result<usize> {
        self.wait_for(crs, &mut Harvest::default(), timeout)
    }

    /// Like [`wait`](Self::wait), but appends up to 32 records to `completions`, each with the
    /// [`Buffer`](crate::Buffer) that its request owned. A timeout of zero only polls.
    pub fn wait_owned(
        &self,
        completions: &mut Vec<Completion>,
        timeout: Duration,
    ) -> Result<usize> {
        let mut harvest = Harvest::collecting(std::mem::take(completions));
        let count = self.wait_for(&mut [Cr::default(); 32], &mut harvest, timeout);
        *completions = harvest.completions.take().unwrap_or_default();
        count
    }

    fn wait_for(&self, crs: &mut [Cr], harvest: &mut Harvest, timeout: Duration) -> Result<usize> {
        let count = self.reap(crs, harvest)?;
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
                self.reap(crs, harvest)?
            } else {
                self.rest_and_poll(crs, harvest, left)?
            };
            if count > 0 || left.is_zero() {
                return Ok(count);
            }
        }
    }

    fn rest_and_poll(
        &self,
        crs: &mut [Cr],
        harvest: &mut Harvest,
        timeout: Duration,
    ) -> Result<usize> {
        harvest.wake();
        let (Some(sleeper), Some(jfce)) = (&self.0.sleeper, &self.0.jfce) else {
            std::thread::yield_now();
            return self.reap(crs, harvest);
        };
        let Some(_sleeping) = sleeper.try_lock() else {
            drop(sleeper.try_lock_for(timeout));
            return Ok(0);
        };
        self.arm(false)?;
        // A record that came before the arming may raise no event (JFC-10).
        let count = self.reap(crs, harvest)?;
        // Taking an event even then keeps those of unneeded armings from piling up.
        let event = jfce.wait(if count > 0 { Duration::ZERO } else { timeout });
        match count {
            0 => event.and_then(|_| self.reap(crs, harvest)),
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

/// A task's hold on a JFC, whose events it takes.
#[cfg(feature = "tokio")]
pub(crate) struct Driven(pub(crate) Jfc);

#[cfg(feature = "tokio")]
impl Driven {
    /// Also gives the JFCE.
    pub(crate) fn new(jfc: &Jfc) -> Result<(Self, Jfce)> {
        let (Some(_), Some(jfce)) = (&jfc.0.sleeper, &jfc.0.jfce) else {
            return Err(Error::invalid(
                "an async jetty needs JFCs from `Jfc::new`, with events of their own",
            ));
        };
        match jfc.0.driven.swap(true, Ordering::Relaxed) {
            true => Err(Error::invalid("the JFC belongs to another async jetty")),
            false => Ok((Self(jfc.clone()), jfce.clone())),
        }
    }
}

#[cfg(feature = "tokio")]
impl Drop for Driven {
    fn drop(&mut self) {
        self.0.0.driven.store(false, Ordering::Relaxed);
    }
}

/// How many records the provider gave, and how many of them the caller may see.
pub(crate) struct Taken {
    pub(crate) all: usize,
    pub(crate) shown: usize,
}

/// Moves a record up behind the `kept` ones.
#[inline]
fn keep_if(keep: bool, crs: &mut [Cr], index: usize, kept: &mut usize) {
    if keep && index != *kept {
        crs[*kept] = crs[index];
    }
    *kept += usize::from(keep);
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
        harvest: &mut Harvest,
        flush: impl FnOnce(&mut [Cr]) -> Result<usize>,
    ) -> Result<Taken> {
        let _no_polls = self.jfc.0.ledgers.lock();
        let mut entries = self.ledger.lock();
        let (all, mut shown) = (flush(crs)?, 0);
        for index in 0..all {
            let is_shown = entries.settle(&mut crs[index], harvest);
            keep_if(is_shown, crs, index, &mut shown);
        }
        entries.release_settled();
        Ok(Taken { all, shown })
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
