//! Moves virtual time from one event to the next, and serves the contexts that each concerns.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::ports::Ports;
use super::wires::Wires;
use crate::clock::Clock;
use crate::net::fabric::{Fabric, Scheduler, Served, Waited};
use crate::net::link::Link;
use crate::observe::DeferredLog;
use crate::sync::{Doorbell, Mutex};
use crate::sys;
use crate::time::Instant;

/// The most virtual time that one vain poll takes.
const POLL_STEP: Duration = Duration::from_millis(1);

/// When a context next needs serving.
struct Appointment {
    served: Weak<dyn Served>,
    ip: IpAddr,
    at: Instant,
    /// Something has arrived, so it is due whatever its timers say.
    urgent: bool,
    ready_ports: VecDeque<u16>,
}

#[derive(Default)]
struct Agenda {
    contexts: BTreeMap<usize, Appointment>,
    opened: usize,
    /// Addresses whose contexts are not served.
    paused: BTreeSet<IpAddr>,
}

/// Locks are taken in the order `stepping`, an engine, `wires`, `agenda`.
pub(super) struct World {
    pub(super) clock: Clock,
    stepping: Mutex<()>,
    pub(super) wires: Arc<Mutex<Wires>>,
    agenda: Mutex<Agenda>,
    rng: Mutex<StdRng>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            clock: Clock::simulated(),
            stepping: Mutex::new(()),
            wires: Arc::new(Mutex::new(Wires::new())),
            agenda: Mutex::default(),
            rng: Mutex::new(StdRng::seed_from_u64(seed)),
        }
    }

    /// Goes to the next event and serves it, or to `limit`. Returns whether there was an event.
    fn step(&self, limit: Instant) -> bool {
        let alone = self.stepping.lock();
        let due: Vec<_> = {
            let (mut wires, mut agenda) = (self.wires.lock(), self.agenda.lock());
            let Agenda {
                contexts, paused, ..
            } = &mut *agenda;
            let runs = |context: &Appointment| !paused.contains(&context.ip);
            let times = contexts
                .values()
                .filter(|context| runs(context))
                .map(|context| {
                    if context.urgent {
                        Instant::START
                    } else {
                        context.at
                    }
                });
            let next = times.fold(wires.next_arrival(), Instant::min);
            if next.min(limit) < Instant::NEVER {
                self.clock.advance_to(next.min(limit));
            }
            let now = self.clock.now();
            if next > now {
                return false;
            }
            wires.deliver(now, |owner, port| {
                if let Some(context) = contexts.get_mut(&owner) {
                    context.urgent = true;
                    if !context.ready_ports.contains(&port) {
                        context.ready_ports.push_back(port);
                    }
                }
            });
            let due = contexts
                .values_mut()
                .filter(|context| runs(context) && (context.urgent || context.at <= now));
            due.filter_map(|context| {
                context.urgent = false;
                context.at = Instant::NEVER;
                context.served.upgrade()
            })
            .collect()
        };
        due.iter().for_each(|served| _ = served.serve());
        drop(alone);
        due.iter().for_each(|served| served.log().write());
        true
    }

    pub(super) fn set_paused(&self, ip: IpAddr, is_paused: bool) {
        let paused = &mut self.agenda.lock().paused;
        match is_paused {
            true => paused.insert(ip),
            false => paused.remove(&ip),
        };
    }

    #[cfg(fuzzing)]
    pub(super) fn contexts(&self) -> Vec<Arc<dyn Served>> {
        let agenda = self.agenda.lock();
        let contexts = agenda.contexts.values();
        contexts
            .filter_map(|context| context.served.upgrade())
            .collect()
    }

    pub(super) fn run_until(&self, deadline: Instant, doorbell: Option<&Doorbell>) -> Waited {
        while !doorbell.is_some_and(Doorbell::is_rung) {
            if self.step(deadline) {
                continue;
            }
            match doorbell {
                // Only another thread can make anything happen now.
                Some(doorbell) if deadline == Instant::NEVER => {
                    _ = sys::wait_readable(Some(doorbell.as_raw_fd()), Some(POLL_STEP))
                }
                _ => return Waited::InVain,
            }
        }
        Waited::Rung
    }
}

pub(super) struct SimFabric(pub(super) Arc<World>);

impl Fabric for SimFabric {
    fn clock(&self) -> &Clock {
        &self.0.clock
    }

    fn is_real(&self) -> bool {
        false
    }

    fn is_cut(&self, a: IpAddr, b: IpAddr) -> bool {
        let cuts = &self.0.wires.lock().cuts;
        cuts.contains(&(a, b)) || cuts.contains(&(b, a))
    }

    fn random(&self) -> [u8; 32] {
        self.0.rng.lock().random()
    }

    fn open(
        &self,
        ip: IpAddr,
        _: &Arc<DeferredLog>,
    ) -> io::Result<(Box<dyn Link>, Arc<dyn Scheduler>)> {
        let world = self.0.clone();
        let owner = {
            let mut agenda = world.agenda.lock();
            agenda.opened += 1;
            agenda.opened
        };
        let ports = Ports::new(world.wires.clone(), world.clock.clone(), ip, owner);
        Ok((Box::new(ports), Arc::new(SimScheduler { world, ip, owner })))
    }
}

struct SimScheduler {
    world: Arc<World>,
    ip: IpAddr,
    owner: usize,
}

impl SimScheduler {
    fn appointment<T>(&self, change: impl FnOnce(&mut Appointment) -> T) -> Option<T> {
        self.world
            .agenda
            .lock()
            .contexts
            .get_mut(&self.owner)
            .map(change)
    }
}

impl Scheduler for SimScheduler {
    fn start(self: Arc<Self>, served: Weak<dyn Served>) -> io::Result<()> {
        let appointment = Appointment {
            served,
            ip: self.ip,
            at: Instant::NEVER,
            urgent: false,
            ready_ports: VecDeque::new(),
        };
        self.world
            .agenda
            .lock()
            .contexts
            .insert(self.owner, appointment);
        Ok(())
    }

    fn stop(&self) {
        self.world.agenda.lock().contexts.remove(&self.owner);
    }

    fn ready_port(&self) -> Option<u16> {
        self.appointment(|appointment| appointment.ready_ports.pop_front())?
    }

    fn serve_at(&self, at: Instant, _: Instant) {
        self.appointment(|appointment| appointment.at = at);
    }

    fn serve_soon(&self) {
        self.appointment(|appointment| appointment.urgent = true);
    }

    fn note_poll(&self, found: bool) {
        if !found {
            self.world.step(self.world.clock.now() + POLL_STEP);
        }
    }

    fn note_records_taken(&self) {}

    fn note_post(&self) {}

    fn note_waiting(&self) {}

    fn wait(&self, doorbell: Option<&Doorbell>, deadline: Instant) -> Waited {
        // A wait that takes no time is a poll, and a loop of them must see time pass.
        if deadline <= self.world.clock.now() {
            self.note_poll(false);
            return Waited::InVain;
        }
        self.world.run_until(deadline, doorbell)
    }
}
