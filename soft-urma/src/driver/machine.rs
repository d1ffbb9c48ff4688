//! All that the engine's lock guards, and one pass over its sockets and timers.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use urma_provider_api::{Error, Result, Status};

use super::{Clock, Runtime, Shaper};
use crate::counters::Tally;
use crate::engine::{Bell, Engine, Records, Setup, Topic};
use crate::faults::Faults;
use crate::link::Link;
use crate::sync::Doorbell;
use crate::time::Instant;

/// Most receive calls on a port in one pass, which bounds how long the lock is held.
const PORT_BUDGET: usize = 16;
/// A caller that polls this often in vain, with no post between, has no more to post.
const POLLS_THAT_END_GATHERING: u32 = 2;

pub(crate) struct Machine {
    pub(crate) engine: Engine,
    pub(crate) link: Shaper,
    now: Instant,
    /// Datagrams are staged here: nothing lands in user memory before it is checked.
    buffer: Box<[u8]>,
    /// Ports, other than the first, that may hold datagrams.
    busy_ports: VecDeque<u16>,
    doorbells: FxHashMap<Bell, Arc<Doorbell>>,
    polls_since_post: u32,
}

impl Machine {
    pub(crate) fn new(setup: &Setup, now: Instant, mut link: Shaper) -> Result<Self> {
        let mut machine = Self {
            engine: Engine::new(setup, now, &mut link)?,
            link,
            now,
            buffer: vec![0; 1 << 16].into(),
            busy_ports: VecDeque::new(),
            doorbells: FxHashMap::default(),
            polls_since_post: 0,
        };
        machine.add_doorbell(|_| Ok(((), Bell::AsyncEvents)))?;
        Ok(machine)
    }

    pub(super) fn set_time(&mut self, now: Instant) {
        self.now = now;
        self.engine.set_time(now);
        self.link.set_time(now);
    }

    pub(crate) fn set_faults(&mut self, faults: &Faults, seed: u64, since: Instant) {
        self.engine.set_faults(faults, since);
        self.link.set_faults(faults, seed, since);
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally {
            datagrams_dropped_by_faults: self.link.dropped(),
            ..self.engine.report.tally
        }
    }

    pub(crate) fn note_post(&mut self) {
        self.polls_since_post = 0;
    }

    #[cold]
    pub(crate) fn note_refusal(&mut self, call: &str, topic: Topic, error: &dyn std::fmt::Display) {
        self.engine.report.tally.calls_refused += 1;
        self.engine
            .report
            .log(topic, format_args!("{call}: {error}"));
    }

    /// A pass for a poller, which ends at its first record.
    #[inline]
    pub(super) fn poll(&mut self, clock: &Clock, runtime: &dyn Runtime, records: &Records) {
        self.pass(clock, runtime, Some(records));
        if self.engine.take_expects_write() {
            runtime.note_waiting();
        }
        if self.engine.is_gathering() && records.is_empty() {
            self.polls_since_post = self.polls_since_post.saturating_add(1);
            if self.polls_since_post >= POLLS_THAT_END_GATHERING {
                self.engine.stop_gathering();
            }
        }
    }

    /// Takes what has arrived and runs what is due. Returns whether the ports were left empty.
    #[inline(always)] // As for `drain`.
    pub(super) fn pass(
        &mut self,
        clock: &Clock,
        runtime: &dyn Runtime,
        until: Option<&Records>,
    ) -> bool {
        while let Some(port) = runtime.ready_port() {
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
            runtime.serve_soon();
        }
        let drained =
            self.drain(self.engine.first_port(), clock, until) && self.busy_ports.is_empty();
        self.engine.handle_timers(drained);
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

    /// Ends every turn at the engine: sends, rings, and sets the alarm.
    pub(super) fn finish(&mut self, runtime: &dyn Runtime) {
        self.link.release_due();
        self.engine.transmit(&mut self.link);
        while let Some(bell) = self.engine.next_bell() {
            match self.doorbells.get(&bell) {
                Some(doorbell) if self.engine.has_waiting(bell) => doorbell.ring(),
                Some(doorbell) => doorbell.clear(),
                None => {}
            }
        }
        runtime.serve_at(
            self.engine.next_timer().min(self.link.next_release()),
            self.now,
        );
    }

    /// Creates an object that has a descriptor.
    pub(crate) fn add_doorbell<T>(
        &mut self,
        create: impl FnOnce(&mut Engine) -> Result<(T, Bell)>,
    ) -> Result<(T, RawFd)> {
        let doorbell = Doorbell::new().map_err(|error| {
            Error::new(
                Status::ENOMEM,
                format!("cannot make an event descriptor: {error}"),
            )
        })?;
        let ((created, bell), fd) = (create(&mut self.engine)?, doorbell.as_raw_fd());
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
