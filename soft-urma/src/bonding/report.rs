//! What a bonding context has to tell: counts, refusals and findings.

use std::fmt::Arguments;
use std::sync::Arc;
use std::time::Instant;

use tracing::Level;
use urma_provider_api::{Error, Status};

use super::topology::Member;
use crate::check::{Journal, Kind};
use crate::counters::Tally;
use crate::observe::{Line, LiveCounts, LogLimit};
use crate::sync::global::Mutex;

pub(super) struct Report {
    journal: Journal,
    /// The provider adds these to the members' counts.
    tally: Arc<Mutex<Tally>>,
    live: LiveCounts,
    since: Instant,
    /// Of refusals, and of full queues.
    limits: Mutex<[LogLimit; 2]>,
}

impl Report {
    pub(super) fn new(
        journal: Journal,
        tally: Arc<Mutex<Tally>>,
        live: LiveCounts,
        now: Instant,
    ) -> Self {
        Self {
            journal,
            tally,
            live,
            since: now,
            limits: Mutex::default(),
        }
    }

    pub(super) fn finding(&self, kind: Kind, message: Arguments<'_>) {
        self.journal.report(kind, message);
    }

    pub(super) fn count(&self, counter: impl Fn(&mut Tally) -> &mut u64) {
        *counter(&mut self.tally.lock()) += 1;
        self.live.count(counter);
    }

    pub(super) fn count_request(&self, member: &Member) {
        self.count(|tally| match (member.chip_id(), member.port()) {
            (1, None) => &mut tally.bond_die0_primary_requests,
            (1, Some(0)) => &mut tally.bond_die0_port0_requests,
            (1, Some(_)) => &mut tally.bond_die0_port1_requests,
            (_, None) => &mut tally.bond_die1_primary_requests,
            (_, Some(0)) => &mut tally.bond_die1_port0_requests,
            (_, Some(_)) => &mut tally.bond_die1_port1_requests,
        });
    }

    #[cold]
    pub(super) fn refusal(&self, call: &str, error: &Error, now: Instant) {
        self.count(|tally| &mut tally.calls_refused);
        let is_full =
            call.starts_with("post_") && matches!(error.status(), Status::EAGAIN | Status::ENOMEM);
        let mut admitted = None;
        self.limits.lock()[usize::from(is_full)]
            .admit(now - self.since, |suppressed| admitted = Some(suppressed));
        if let Some(suppressed) = admitted {
            let level = if is_full { Level::INFO } else { Level::WARN };
            Line::new(level, suppressed, format_args!("bonding: {call}: {error}")).write();
        }
    }
}
