//! Moves datagrams between a link and an engine, and rings the engine's descriptors. It is all that
//! the engine's lock guards.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use urma_provider_api::{Error, Result, Status};

use crate::clock::Clock;
use crate::counters::Tally;
use crate::engine::control::Control;
use crate::engine::{Bell, Engine, Records, Setup};
use crate::faults::Faults;
use crate::net::{Faulty, Link, Scheduler};
use crate::observe::{DeferredLog, Mirror};
use crate::sync::Doorbell;
use crate::time::Instant;

/// Most receive calls on a port in one pass, which bounds how long the lock is held.
const PORT_BUDGET: usize = 16;
/// A caller that polls this often in vain, with no post between, has no more to post.
const POLLS_THAT_END_GATHERING: u32 = 2;

pub(crate) struct Pump {
    engine: Engine,
    link: Faulty,
    now: Instant,
    /// Datagrams are staged here: nothing lands in user memory before it is checked.
    buffer: Box<[u8]>,
    /// Ports, other than the first, that may hold datagrams.
    busy_ports: VecDeque<u16>,
    doorbells: FxHashMap<Bell, Arc<Doorbell>>,
    polls_since_post: u32,
    mirror: Option<Box<Mirror>>,
    /// Why the engine, which a panic left half updated, never runs again.
    broken: Option<Error>,
}

impl Pump {
    pub(crate) fn new(
        setup: &Setup,
        now: Instant,
        link: Box<dyn Link>,
        log: Arc<DeferredLog>,
    ) -> Result<Self> {
        let mut link = Faulty::new(link);
        let mut pump = Self {
            engine: Engine::new(setup, now, &mut link, log)?,
            link,
            now,
            buffer: vec![0; 1 << 16].into(),
            busy_ports: VecDeque::new(),
            doorbells: FxHashMap::default(),
            polls_since_post: 0,
            mirror: None,
            broken: None,
        };
        pump.add_doorbell(|_| Ok(((), Bell::AsyncEvents)))?;
        Ok(pump)
    }

    pub(crate) fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    pub(crate) fn control(&mut self) -> Control<'_> {
        self.engine.control(&mut self.link)
    }

    /// One turn at the engine: runs `work`, and then sends, rings and sets the alarm.
    #[inline]
    pub(super) fn turn<T>(
        &mut self,
        now: Instant,
        scheduler: &dyn Scheduler,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        let turn = AssertUnwindSafe(|| {
            self.set_time(now);
            let result = work(self);
            self.finish(scheduler);
            result
        });
        catch_unwind(turn).map_err(|panic| self.break_down(&*panic))
    }

    /// Wakes all who wait, to find the context fatal.
    #[cold]
    fn break_down(&mut self, panic: &(dyn std::any::Any + Send)) -> Error {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        let reason = format!(
            "the context is fatal after a bug in soft-urma ({}); please report it, and open another",
            text.unwrap_or("a panic")
        );
        self.engine.log().warn(None, format_args!("{reason}"));
        self.doorbells.values().for_each(|doorbell| doorbell.ring());
        self.broken.insert(Error::new(Status::FAIL, reason)).clone()
    }

    fn set_time(&mut self, now: Instant) {
        self.now = now;
        self.engine.set_time(now);
        self.link.set_time(now);
    }

    pub(crate) fn set_faults(&mut self, faults: &Faults, seed: u64, since: Instant) {
        self.engine.set_faults(faults, since, &mut self.link);
        self.link.set_faults(faults, seed, since);
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally {
            datagrams_dropped_by_faults: self.link.dropped(),
            datagrams_overflowed: self.link.overflowed(),
            ..*self.engine.tally()
        }
    }

    /// From now on, each turn ends by showing the tally there.
    pub(crate) fn set_mirror(&mut self, mirror: Mirror) {
        self.mirror = Some(Box::new(mirror));
    }

    #[inline(never)]
    fn show_tally(&mut self) {
        let tally = self.tally();
        self.mirror.iter_mut().for_each(|mirror| mirror.show(tally));
    }

    pub(super) fn note_post(&mut self) {
        self.polls_since_post = 0;
    }

    /// A pass for a poller, which ends at its first record.
    #[inline]
    pub(super) fn poll(&mut self, clock: &Clock, scheduler: &dyn Scheduler, records: &Records) {
        self.pass_until(clock, scheduler, Some(records));
        if self.engine.take_expects_write() {
            scheduler.note_waiting();
        }
        if self.engine.is_gathering() && records.is_empty() {
            self.polls_since_post = self.polls_since_post.saturating_add(1);
            if self.polls_since_post >= POLLS_THAT_END_GATHERING {
                self.engine.stop_gathering();
            }
        }
    }

    /// Takes what has arrived and runs what is due. Returns whether the ports were left empty.
    pub(super) fn pass(&mut self, clock: &Clock, scheduler: &dyn Scheduler) -> bool {
        self.pass_until(clock, scheduler, None)
    }

    #[inline(always)] // As for `drain`.
    fn pass_until(
        &mut self,
        clock: &Clock,
        scheduler: &dyn Scheduler,
        until: Option<&Records>,
    ) -> bool {
        while let Some(port) = scheduler.ready_port() {
            if !self.busy_ports.contains(&port) {
                self.busy_ports.push_back(port);
            }
        }
        for _ in 0..self.busy_ports.len() {
            let unfinished = self
                .busy_ports
                .pop_front()
                .filter(|&port| !self.drain(port, clock, None));
            self.busy_ports.extend(unfinished);
        }
        if until.is_some() && !self.busy_ports.is_empty() {
            scheduler.serve_soon();
        }
        let drained =
            self.drain(self.engine.first_port(), clock, until) && self.busy_ports.is_empty();
        self.engine.handle_timers(drained, &mut self.link);
        drained
    }

    #[inline(always)] // Returns after a system call are mispredicted, so each level costs.
    fn drain(&mut self, port: u16, clock: &Clock, until: Option<&Records>) -> bool {
        for _ in 0..PORT_BUDGET {
            let Some(arrival) = self.link.receive(port, &mut self.buffer) else {
                return true;
            };
            self.set_time(clock.now());
            for datagram in arrival.split(&self.buffer) {
                self.engine
                    .handle_datagram(port, arrival.from, datagram, &mut self.link);
            }
            self.engine.transmit(&mut self.link);
            if until.is_some_and(|records| !records.is_empty()) {
                break;
            }
        }
        false
    }

    fn finish(&mut self, scheduler: &dyn Scheduler) {
        self.link.release_due();
        self.engine.transmit(&mut self.link);
        if self.mirror.is_some() {
            self.show_tally();
        }
        while let Some((bell, has_waiting)) = self.engine.next_bell() {
            match self.doorbells.get(&bell) {
                Some(doorbell) if has_waiting => doorbell.ring(),
                Some(doorbell) => doorbell.clear(),
                None => {}
            }
        }
        scheduler.serve_at(
            self.engine.next_timer().min(self.link.next_release()),
            self.now,
        );
    }

    /// Creates an object that has a descriptor.
    pub(crate) fn add_doorbell<T>(
        &mut self,
        create: impl FnOnce(&mut Control<'_>) -> Result<(T, Bell)>,
    ) -> Result<(T, RawFd)> {
        let doorbell = Doorbell::new().map_err(|error| {
            Error::new(
                Status::ENOMEM,
                format!("cannot make an event descriptor: {error}"),
            )
        })?;
        let ((created, bell), fd) = (create(&mut self.control())?, doorbell.as_raw_fd());
        self.doorbells.insert(bell, Arc::new(doorbell));
        Ok((created, fd))
    }

    pub(crate) fn doorbell(&self, bell: Bell) -> Result<Arc<Doorbell>> {
        self.doorbells
            .get(&bell)
            .cloned()
            .ok_or_else(|| Error::invalid("the event channel no longer exists"))
    }

    /// Wakes whoever still waits, to find the object gone.
    pub(crate) fn remove_doorbell(&mut self, bell: Bell) {
        if let Some(doorbell) = self.doorbells.remove(&bell) {
            doorbell.ring();
        }
    }

    pub(super) fn close(mut self) -> Tally {
        self.link.release_all();
        self.doorbells.values().for_each(|doorbell| doorbell.ring());
        self.tally()
    }
}
