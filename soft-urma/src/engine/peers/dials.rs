//! HELLOs that are not yet answered. Each asks who owns the port of a queue.

use std::net::SocketAddr;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;

use super::liveness::backoff;
use super::outbox::Outbox;
use crate::engine::agenda::Agenda;
use crate::time::Instant;
use crate::wire::datagram::Body;

const FIRST_RETRY: Duration = Duration::from_millis(1);

pub(super) struct Dial {
    /// Of our end of the channel that may come of it.
    incarnation: u64,
    started_at: Instant,
    /// When a stream last began to wait for it, and the shortest `err_timeout` of those that have.
    waiting_since: Instant,
    timeout: Duration,
    /// The port has been imported since the first HELLO, so a WELCOME may be its last owner's.
    is_overtaken: bool,
}

impl Dial {
    pub(super) fn started_at(&self) -> Instant {
        self.started_at
    }

    pub(super) fn is_overtaken(&self) -> bool {
        self.is_overtaken
    }
}

pub(super) struct Dials {
    dials: FxHashMap<SocketAddr, Dial>,
    retries: Agenda<SocketAddr>,
    rng: StdRng,
}

impl Dials {
    pub(super) fn new(rng: &mut impl Rng) -> Self {
        Self {
            dials: FxHashMap::default(),
            retries: Agenda::new(),
            rng: StdRng::from_rng(rng),
        }
    }

    /// Asks, unless that is under way. Returns whether the answer will be newer than the last import.
    pub(super) fn join(
        &mut self,
        port: SocketAddr,
        timeout: Duration,
        outbox: &mut Outbox,
        now: Instant,
    ) -> bool {
        let dial = self.dials.entry(port).or_insert_with(|| {
            let incarnation = self.rng.random::<u64>() & !1;
            outbox.push(port, incarnation ^ 1, &Body::Hello);
            Dial {
                incarnation,
                started_at: now,
                waiting_since: now,
                timeout,
                is_overtaken: false,
            }
        });
        dial.waiting_since = now;
        dial.timeout = dial.timeout.min(timeout);
        self.retries.bring_forward(port, now + FIRST_RETRY);
        !dial.is_overtaken
    }

    pub(super) fn note_import(&mut self, port: SocketAddr) {
        if let Some(dial) = self.dials.get_mut(&port) {
            dial.is_overtaken = true;
        }
    }

    /// The dial that a datagram answers, if any.
    pub(super) fn answered_by(&self, from: SocketAddr, incarnation: u64) -> Option<&Dial> {
        self.dials
            .get(&from)
            .filter(|dial| dial.incarnation == incarnation)
    }

    pub(super) fn end(&mut self, port: SocketAddr) {
        self.dials.remove(&port);
        self.retries.cancel(port);
    }

    pub(super) fn next_timer(&self) -> Instant {
        self.retries.next()
    }

    pub(super) fn run_timers(&mut self, outbox: &mut Outbox, now: Instant) {
        while let Some(port) = self.retries.pop_due(now) {
            let dial = &self.dials[&port];
            outbox.push(port, dial.incarnation ^ 1, &Body::Hello);
            let delay = backoff(
                FIRST_RETRY,
                now.since(dial.waiting_since),
                Some(dial.timeout),
            );
            self.retries.set(port, now + delay);
        }
    }
}
