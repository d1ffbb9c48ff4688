//! Runs an engine on its callers' threads, and on a [`Runtime`] when they are elsewhere.
//!
//! Posting sends from the caller's thread and polling receives on it. One lock guards the engine,
//! and is held across every system call that points into user memory. No wait holds it.

mod clock;
mod handover;
mod machine;
mod runtime;
mod shaper;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use clock::Clock;
pub(crate) use machine::Machine;
pub(crate) use runtime::{Host, Runtime, Waited};
use rustc_hash::FxHashMap;
pub(crate) use shaper::Shaper;
use urma_provider_api::{Cr, Error, JfcHandle, Result, Status};

use self::handover::Handover;
use crate::counters::Tally;
use crate::engine::{Bell, Engine, Records, Topic};
use crate::sync::RwLock;
use crate::time::Instant;

/// How long a context that is going waits for its peers to take its last answers.
const LINGER: Duration = Duration::from_millis(200);
/// How long a deletion waits for acknowledgements of events, and from when that is a mistake. A
/// correct program's other thread may be slow to acknowledge on a busy machine.
const ACK_PATIENCE: Duration = Duration::from_secs(5);
const ACK_OVERDUE: Duration = Duration::from_secs(2);

pub(crate) struct Driver {
    /// Empty once the context is closed.
    machine: Handover<Option<Machine>>,
    /// Lets pollers take records without the engine. Locked after the engine, never before.
    pub(crate) records: RwLock<FxHashMap<JfcHandle, Arc<Records>>>,
    pub(crate) clock: Clock,
    runtime: Arc<dyn Runtime>,
}

impl Driver {
    pub(crate) fn start(
        machine: Machine,
        clock: Clock,
        runtime: Arc<dyn Runtime>,
    ) -> std::io::Result<Arc<Self>> {
        let driver = Arc::new(Self {
            machine: Handover::new(Some(machine)),
            records: RwLock::default(),
            clock,
            runtime: runtime.clone(),
        });
        runtime.start(Arc::downgrade(&driver))?;
        Ok(driver)
    }

    /// Runs `work`, and sends what it made due. `None` if the context is closed.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let result = self.work_on(&mut self.machine.lock(), work);
        self.take_over();
        result
    }

    /// As [`with`](Self::with), but gives up on a lock that an exiting thread may hold for good.
    pub(crate) fn with_at_exit<T>(&self, work: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let result = self.work_on(&mut *self.machine.lock_within(LINGER)?, work);
        self.take_over();
        result
    }

    fn work_on<T>(
        &self,
        machine: &mut Option<Machine>,
        work: impl FnOnce(&mut Machine) -> T,
    ) -> Option<T> {
        let machine = machine.as_mut()?;
        machine.set_time(self.clock.now());
        let result = work(machine);
        machine.finish(&*self.runtime);
        Some(result)
    }

    /// Makes a call of the API, and logs its refusal.
    pub(crate) fn call<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Machine) -> Result<T>,
    ) -> Result<T> {
        let logged = |machine: &mut Machine| {
            work(machine).inspect_err(|error| machine.note_refusal(name, Topic::Call, error))
        };
        self.with(logged).unwrap_or_else(|| Err(closed()))
    }

    /// Serves the sockets and timers, or has whoever holds the engine do it. Never blocks.
    pub(crate) fn serve(&self) {
        self.machine.ask();
        self.take_over();
    }

    /// Does one pass if the engine is free, and says whether a datagram came.
    pub(crate) fn try_serve(&self) -> bool {
        let Some(mut machine) = self.machine.try_lock() else {
            return false;
        };
        let found = self.work_on(&mut machine, |machine| {
            let before = machine.engine.report.tally.datagrams_received;
            machine.pass(&self.clock, &*self.runtime, None);
            machine.engine.report.tally.datagrams_received > before
        });
        drop(machine);
        self.take_over();
        found == Some(true)
    }

    /// Whether a caller is inside the engine.
    pub(crate) fn is_busy(&self) -> bool {
        self.machine.is_locked()
    }

    /// Does one pass if one was asked for. More is left to the runtime, so no flood holds a caller.
    #[inline]
    fn take_over(&self) {
        if self.machine.is_asked() {
            self.pass_if_asked();
        }
    }

    #[inline(never)]
    fn pass_if_asked(&self) {
        let Some(mut machine) = self.machine.take_over() else {
            return;
        };
        let drained = self.work_on(&mut machine, |machine| {
            machine.pass(&self.clock, &*self.runtime, None)
        });
        drop(machine);
        if drained == Some(false) || self.machine.is_asked() {
            self.runtime.serve_soon();
        }
    }

    pub(crate) fn poll(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        let records = match self.records.read().get(&jfc) {
            Some(records) if records.is_empty() => Some(records.clone()),
            Some(records) => {
                self.runtime.note_records_taken();
                return Ok(records.take(crs));
            }
            None => None,
        };
        let Some(records) = records else {
            return self
                .call("poll_jfc", |machine| machine.engine.records(jfc))
                .map(|_| 0);
        };
        if let Some(mut machine) = self.machine.try_lock() {
            self.work_on(&mut machine, |machine| {
                machine.poll(&self.clock, &*self.runtime, &records)
            });
            drop(machine);
            self.take_over();
        }
        let taken = match records.is_empty() {
            true => 0,
            false => self
                .records
                .read()
                .get(&jfc)
                .map_or(0, |records| records.take(crs)),
        };
        self.runtime.note_poll(taken > 0);
        Ok(taken)
    }

    /// The caller is about to sleep, so the runtime must serve in its place.
    pub(crate) fn note_waiting(&self) {
        self.runtime.note_waiting();
    }

    /// Calls `take` until it gives something. `None` after the timeout or a signal.
    pub(crate) fn wait<T>(
        &self,
        name: &str,
        bell: Bell,
        timeout: Option<Duration>,
        mut take: impl FnMut(&mut Engine) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let deadline = timeout.map_or(Instant::NEVER, |timeout| self.clock.now() + timeout);
        loop {
            let found = self.call(name, |machine| {
                if let Some(taken) = take(&mut machine.engine)? {
                    return Ok(ControlFlow::Break(taken));
                }
                machine.engine.stop_gathering();
                machine.doorbell(bell).map(ControlFlow::Continue)
            })?;
            let doorbell = match found {
                ControlFlow::Break(taken) => return Ok(Some(taken)),
                ControlFlow::Continue(doorbell) => doorbell,
            };
            self.note_waiting();
            if self.runtime.wait(Some(&doorbell), deadline) != Waited::Rung {
                return Ok(None);
            }
        }
    }

    /// Makes a deletion, which gives EAGAIN while events are unacknowledged. liburma would wait for
    /// ever, and this for a while.
    pub(crate) fn delete(
        &self,
        name: &str,
        may_wait: impl Fn(&mut Engine) -> bool,
        work: impl Fn(&mut Machine) -> Result<()>,
    ) -> Result<()> {
        let (start, mut reported) = (self.clock.now(), false);
        loop {
            let waited = self.clock.now().since(start);
            let done = self.call(name, |machine| {
                // Deleting a queue rewrites the records of its JFCs.
                let _pollers_out = self.records.write();
                match work(machine) {
                    Err(error)
                        if error.status() == Status::EAGAIN
                            && waited < ACK_PATIENCE
                            && may_wait(&mut machine.engine) =>
                    {
                        if waited >= ACK_OVERDUE && !std::mem::replace(&mut reported, true) {
                            let report = &mut machine.engine.report;
                            report.tally.mistake_unacknowledged_events += 1;
                            report.log(
                                Topic::Mistake,
                                format_args!("{name} is blocked: {}", error.reason()),
                            );
                        }
                        Ok(false)
                    }
                    result => result.map(|()| true),
                }
            })?;
            if done {
                return Ok(());
            }
            // Only another thread can acknowledge, and it runs in real time whatever the clock.
            let nap = (waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(50));
            let until = self.clock.now() + nap;
            std::thread::sleep(nap);
            self.runtime.wait(None, until);
        }
    }

    /// Lets peers have the answers that they are owed, so that their requests still succeed.
    pub(crate) fn linger(&self) {
        let deadline = self.clock.now() + LINGER;
        let owes = |machine: &mut Machine| {
            machine.pass(&self.clock, &*self.runtime, None);
            machine.engine.owes_answers()
        };
        self.note_waiting();
        while self.with_at_exit(owes) == Some(true) && self.clock.now() < deadline {
            self.runtime
                .wait(None, self.clock.now() + Duration::from_micros(100));
        }
    }

    /// Ends the context without touching its segments, frees its ports, and gives its last counts.
    pub(crate) fn close(&self) -> Tally {
        self.with(|machine| machine.engine.stop());
        self.linger();
        self.with(|machine| machine.engine.hang_up_all());
        let machine = self.machine.lock().take();
        self.records.write().clear();
        self.runtime.stop();
        machine.map(Machine::close).unwrap_or_default()
    }
}

#[cold]
pub(crate) fn closed() -> Error {
    Error::invalid("the context has been deleted, or its provider stopped")
}
