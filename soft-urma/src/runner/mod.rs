//! Runs an engine on its callers' threads, and on a [`Scheduler`] when they are elsewhere.
//!
//! Posting sends from the caller's thread and polling receives on it. One lock guards the engine,
//! and is held across every system call that points into user memory. No foreign code runs under it,
//! so log lines are written after it is released, and only pedantic checking ever waits there.

mod handover;
#[cfg(all(test, loom))]
mod models;
mod pump;
#[cfg(all(test, not(loom)))]
mod tests;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use pump::Pump;
use rustc_hash::FxHashMap;
use urma_provider_api::{Cr, CrStatus, Error, JfcHandle, Result, Status};

use self::handover::Handover;
use crate::clock::Clock;
use crate::counters::Tally;
use crate::engine::control::{self, Control};
use crate::engine::{Bell, Engine, Records, Topic};
use crate::net::{Scheduler, Served, Waited};
use crate::observe::{self, DeferredLog};
use crate::sync::RwLock;
use crate::sync::atomic::AtomicBool;
use crate::sys::Lineage;
use crate::time::Instant;

/// How long a context that is going waits for its peers to take its last answers.
const LINGER: Duration = Duration::from_millis(200);
/// How long a deletion waits for acknowledgements of events, and from when that is a mistake. A
/// correct program's other thread may be slow to acknowledge on a busy machine.
const ACK_PATIENCE: Duration = Duration::from_secs(5);
const ACK_OVERDUE: Duration = Duration::from_secs(2);

pub(crate) struct Runner {
    /// Empty once the context is closed.
    pump: Handover<Option<Pump>>,
    /// Lets pollers take records without the engine. Locked after the engine, never before.
    records: RwLock<FxHashMap<JfcHandle, Arc<Records>>>,
    log: Arc<DeferredLog>,
    clock: Clock,
    scheduler: Arc<dyn Scheduler>,
    lineage: Lineage,
    told_of_fork: AtomicBool,
}

impl Runner {
    pub(crate) fn start(
        pump: Pump,
        log: Arc<DeferredLog>,
        clock: Clock,
        scheduler: Arc<dyn Scheduler>,
    ) -> std::io::Result<Arc<Self>> {
        let runner = Arc::new(Self {
            pump: Handover::new(Some(pump)),
            records: RwLock::default(),
            log,
            clock,
            scheduler: scheduler.clone(),
            lineage: Lineage::here(),
            told_of_fork: AtomicBool::new(false),
        });
        scheduler.start(Arc::<Self>::downgrade(&runner))?;
        Ok(runner)
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Runs `work`, and sends what it made due. Fails if the context can no longer be used.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Pump) -> T) -> Result<T> {
        self.check_process()?;
        let result = self.work_on(&mut self.pump.lock(), work);
        self.leave();
        result
    }

    /// As [`with`](Self::with), for a post.
    #[inline]
    pub(crate) fn post<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> Result<T> {
        self.with(|pump| {
            self.scheduler.note_post();
            pump.note_post();
            work(pump.engine())
        })
    }

    /// As [`with`](Self::with), for a caller that may hold the provider's lock. It leaves the log to
    /// the next caller, and gives up on a lock that an exiting thread may hold for good.
    pub(crate) fn with_quietly<T>(&self, work: impl FnOnce(&mut Pump) -> T) -> Option<T> {
        let result = self.work_on(&mut *self.pump.lock_within(LINGER)?, work);
        self.take_over();
        self.log.note_findings();
        result.ok()
    }

    /// Makes a call of the API, and logs its refusal.
    pub(crate) fn call<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Pump) -> Result<T>,
    ) -> Result<T> {
        self.with(|pump| {
            work(pump).inspect_err(|error| pump.engine().note_refusal(name, Topic::Call, error))
        })?
    }

    /// Makes a call that is not on the data path.
    pub(crate) fn control<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Control<'_>) -> Result<T>,
    ) -> Result<T> {
        self.call(name, |pump| work(&mut pump.control()))
    }

    /// A child has its parent's sockets and descriptors, but not its thread, and perhaps locks that
    /// nobody will release. So it touches nothing.
    #[inline]
    fn check_process(&self) -> Result<()> {
        match self.lineage.is_inherited() {
            true => Err(self.refuse_child()),
            false => Ok(()),
        }
    }

    #[cold]
    fn refuse_child(&self) -> Error {
        const REASON: &str = "this context was opened before a fork, and only the parent serves it; \
            a child or a daemon must open its own after the fork [THR-3]";
        if !self
            .told_of_fork
            .swap(true, std::sync::atomic::Ordering::Relaxed)
        {
            observe::say(format_args!("{REASON}"));
        }
        Error::new(Status::ENOPERM, REASON)
    }

    #[inline]
    fn work_on<T>(&self, pump: &mut Option<Pump>, work: impl FnOnce(&mut Pump) -> T) -> Result<T> {
        let pump = pump.as_mut().ok_or_else(closed)?;
        pump.turn(self.clock.now(), &*self.scheduler, work)
    }

    /// What a caller does after it has released the lock.
    #[inline]
    fn leave(&self) {
        self.take_over();
        self.log.write();
    }

    /// Does one pass if one was asked for. More is left to the scheduler, so no flood holds a caller.
    #[inline]
    fn take_over(&self) {
        if self.pump.is_asked() {
            self.pass_if_asked();
        }
    }

    /// Says whether requests or answers came.
    #[inline(never)]
    fn pass_if_asked(&self) -> bool {
        let Some(mut pump) = self.pump.take_over() else {
            return false;
        };
        let passed = self.work_on(&mut pump, |pump| {
            let before = pump.engine().packets_taken();
            let drained = pump.pass(&self.clock, &*self.scheduler);
            (drained, pump.engine().packets_taken() > before)
        });
        drop(pump);
        let (drained, had_packets) = passed.unwrap_or((true, false));
        if !drained || self.pump.is_asked() {
            self.scheduler.serve_soon();
        }
        had_packets
    }

    /// Lets pollers take the records of a JFC that has become active.
    pub(crate) fn show_records(&self, jfc: JfcHandle, records: Arc<Records>) {
        self.records.write().insert(jfc, records);
    }

    pub(crate) fn hide_records(&self, jfc: JfcHandle) {
        self.records.write().remove(&jfc);
    }

    pub(crate) fn poll(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        self.check_process()?;
        let taken = self.take_records(jfc, crs)?;
        // A program may abort at a failed record, and the log must have its cause by then.
        if crs[..taken].iter().any(|cr| cr.status != CrStatus::SUCCESS) {
            self.log.catch_up();
        }
        Ok(taken)
    }

    #[inline]
    fn take_records(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        let records = match self.records.read().get(&jfc) {
            Some(records) if records.is_empty() => Some(records.clone()),
            Some(records) => {
                self.scheduler.note_records_taken();
                return Ok(records.take(crs));
            }
            None => None,
        };
        let Some(records) = records else {
            return self
                .control("poll_jfc", |control| control::jfc::records(control, jfc))
                .map(|_| 0);
        };
        if let Some(mut pump) = self.pump.try_lock() {
            let polled = self.work_on(&mut pump, |pump| {
                pump.poll(&self.clock, &*self.scheduler, &records)
            });
            drop(pump);
            self.leave();
            polled?;
        }
        let taken = match records.is_empty() {
            true => 0,
            false => (self.records.read().get(&jfc)).map_or(0, |records| records.take(crs)),
        };
        self.scheduler.note_poll(taken > 0);
        Ok(taken)
    }

    /// The caller is about to sleep, so the scheduler must serve in its place.
    pub(crate) fn note_waiting(&self) {
        if !self.lineage.is_inherited() {
            self.scheduler.note_waiting();
        }
    }

    /// Calls `take` until it gives something. `None` after the timeout or a signal.
    pub(crate) fn wait<T>(
        &self,
        name: &str,
        bell: Bell,
        timeout: Option<Duration>,
        mut take: impl FnMut(&mut Control<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let deadline = timeout.map_or(Instant::NEVER, |timeout| self.clock.now() + timeout);
        loop {
            let found = self.call(name, |pump| {
                if let Some(taken) = take(&mut pump.control())? {
                    return Ok(ControlFlow::Break(taken));
                }
                pump.engine().stop_gathering();
                pump.doorbell(bell).map(ControlFlow::Continue)
            })?;
            let doorbell = match found {
                ControlFlow::Break(taken) => return Ok(Some(taken)),
                ControlFlow::Continue(doorbell) => doorbell,
            };
            self.note_waiting();
            if self.scheduler.wait(Some(&doorbell), deadline) != Waited::Rung {
                return Ok(None);
            }
        }
    }

    /// Makes a call that takes an id. It gives EAGAIN while the id's port may be about to come free.
    pub(crate) fn create<T>(
        &self,
        name: &str,
        work: impl Fn(&mut Control<'_>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let created = self.call(name, |pump| match work(&mut pump.control()) {
                Err(error) if error.status() == Status::EAGAIN => Ok(None),
                result => result.map(Some),
            })?;
            match created {
                Some(created) => return Ok(created),
                None => self.nap(Duration::from_micros(200)),
            }
        }
    }

    /// Makes a deletion, which gives EAGAIN while events are unacknowledged. liburma would wait for
    /// ever, and this for a while.
    pub(crate) fn delete(
        &self,
        name: &str,
        may_wait: impl Fn(&mut Control<'_>) -> bool,
        work: impl Fn(&mut Control<'_>) -> Result<()>,
    ) -> Result<()> {
        let start = self.clock.now();
        let mut reported = false;
        loop {
            let waited = self.clock.now().since(start);
            let done = self.call(name, |pump| {
                // Deleting a queue rewrites the records of its JFCs.
                let _pollers_out = self.records.write();
                match work(&mut pump.control()) {
                    Err(error)
                        if error.status() == Status::EAGAIN
                            && waited < ACK_PATIENCE
                            && may_wait(&mut pump.control()) =>
                    {
                        if waited >= ACK_OVERDUE && !std::mem::replace(&mut reported, true) {
                            pump.engine().note_blocked_deletion(name, &error);
                        }
                        Ok(false)
                    }
                    result => result.map(|()| true),
                }
            })?;
            if done {
                return Ok(());
            }
            self.nap((waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
    }

    /// Waits for another thread or process, which runs in real time whatever the clock.
    fn nap(&self, time: Duration) {
        let until = self.clock.now() + time;
        crate::sync::wait_readable(None, Some(time));
        self.scheduler.wait(None, until);
    }

    /// Lets peers have the answers that they are owed, so that their requests still succeed.
    pub(crate) fn linger(&self) {
        let deadline = self.clock.now() + LINGER;
        let owes = |pump: &mut Pump| {
            pump.pass(&self.clock, &*self.scheduler);
            pump.engine().owes_answers()
        };
        self.note_waiting();
        while self.with_quietly(owes) == Some(true) && self.clock.now() < deadline {
            self.scheduler
                .wait(None, self.clock.now() + Duration::from_micros(100));
        }
        self.log.catch_up();
    }

    /// Ends its work without touching its segments, and takes leave of its peers.
    pub(crate) fn wind_up(&self) {
        _ = self.with(|pump| pump.engine().stop());
        self.linger();
        _ = self.with(|pump| pump.engine().hang_up_all());
    }

    /// Frees the ports of a context that is wound up, and gives its last counts.
    pub(crate) fn close(&self) -> Tally {
        let pump = self.pump.lock().take();
        self.records.write().clear();
        self.scheduler.stop();
        pump.map(Pump::close).unwrap_or_default()
    }
}

impl Served for Runner {
    fn serve(&self) -> bool {
        self.pump.ask();
        self.pass_if_asked()
    }

    fn try_serve(&self) -> bool {
        let Some(mut pump) = self.pump.try_lock() else {
            return false;
        };
        let found = self.work_on(&mut pump, |pump| {
            let before = pump.engine().tally().datagrams_received;
            pump.pass(&self.clock, &*self.scheduler);
            pump.engine().tally().datagrams_received > before
        });
        drop(pump);
        self.take_over();
        found == Ok(true)
    }

    fn is_busy(&self) -> bool {
        self.pump.is_locked()
    }

    fn log(&self) -> &Arc<DeferredLog> {
        &self.log
    }

    #[cfg(fuzzing)]
    fn audit(&self) {
        self.with(|pump| pump.engine().audit()).unwrap();
    }
}

#[cold]
pub(crate) fn closed() -> Error {
    Error::invalid("the context has been deleted, or its provider stopped")
}
