//! An active JFC: its records, its users, and when it raises an event.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use urma_provider_api::{CrStatus, JfcHandle, JfceHandle, QueueHandle};

use super::records::{Record, Records};
use crate::check::Kind;
use crate::engine::report::Report;
use crate::time::Instant;

/// A program that rearms without ever waiting stops making events here.
const MAX_WAITING_EVENTS: u32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Armed {
    No,
    ForSolicited,
    ForAny,
}

/// What a JFC has to tell, beyond its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    Nothing,
    /// Moderation holds its event back until then.
    HeldUntil(Instant),
    Event(JfceHandle),
    FirstOverflow,
}

pub(in crate::engine) struct Cq {
    handle: JfcHandle,
    id: u32,
    records: Arc<Records>,
    jfce: Option<JfceHandle>,
    /// How many records have been added, and how many had been by the last that was solicited.
    pushed: u64,
    solicited_at: u64,
    overflowed: bool,
    armed: Armed,
    /// How many records had left when it was last armed, if some had not.
    armed_late_at: Option<u64>,
    moderate_count: u16,
    moderate_period: Duration,
    /// Records since arming, whose event moderation holds back until `event_at`.
    held_records: u16,
    event_at: Option<Instant>,
    /// Events in the JFCE, and events handed out but not acknowledged.
    waiting_events: u32,
    unacked_events: u64,
    /// The depth of each work queue that reports here, by id, and how many ways it does.
    users: FxHashMap<u32, (u32, u32)>,
    demand: u64,
    found_too_small: bool,
}

impl Cq {
    pub(in crate::engine) fn new(
        handle: JfcHandle,
        id: u32,
        depth: u32,
        jfce: Option<JfceHandle>,
    ) -> Self {
        Self {
            handle,
            id,
            records: Arc::new(Records::new(depth)),
            jfce,
            pushed: 0,
            solicited_at: 0,
            overflowed: false,
            armed: Armed::No,
            armed_late_at: None,
            moderate_count: 0,
            moderate_period: Duration::ZERO,
            held_records: 0,
            event_at: None,
            waiting_events: 0,
            unacked_events: 0,
            users: FxHashMap::default(),
            demand: 0,
            found_too_small: false,
        }
    }

    pub(super) fn handle(&self) -> JfcHandle {
        self.handle
    }

    pub(in crate::engine) fn id(&self) -> u32 {
        self.id
    }

    pub(super) fn jfce(&self) -> Option<JfceHandle> {
        self.jfce
    }

    pub(in crate::engine) fn records(&self) -> &Arc<Records> {
        &self.records
    }

    /// How many records have come, and how many have left.
    pub(in crate::engine) fn indexes(&self) -> [u64; 2] {
        [self.pushed, self.taken()]
    }

    fn taken(&self) -> u64 {
        self.pushed - self.records.len() as u64
    }

    /// The id of a work queue that reports here, if any does.
    pub(in crate::engine) fn user(&self) -> Option<u32> {
        self.users.keys().min().copied()
    }

    /// Notes that the work queue `id` reports here.
    pub(in crate::engine) fn attach(&mut self, id: u32, depth: u32, report: &mut Report) {
        let (_, ways) = self.users.entry(id).or_insert((depth, 0));
        *ways += 1;
        if *ways == 1 {
            self.demand += u64::from(depth);
        }
        let (id, demand, capacity) = (self.id, self.demand, self.records.capacity());
        if demand > capacity as u64 && !std::mem::replace(&mut self.found_too_small, true) {
            let line = format_args!(
                "JFC {id} holds {capacity} records, but its queues can make {demand}, so it may overflow"
            );
            report.found(Kind::JfcMayOverflow, line);
        }
    }

    /// Undoes an [`attach`](Self::attach), and drops the unpolled records of `owner`.
    pub(in crate::engine) fn detach(&mut self, id: u32, owner: QueueHandle) {
        self.records.purge(owner);
        let Some((depth, ways)) = self.users.get_mut(&id) else {
            return;
        };
        *ways -= 1;
        if *ways == 0 {
            self.demand -= u64::from(*depth);
            self.users.remove(&id);
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, record: Record, solicited: bool, report: &mut Report) -> Signal {
        let solicited = solicited || record.cr.status != CrStatus::SUCCESS;
        if !self.records.push(record) {
            return self.overflow(report);
        }
        self.pushed += 1;
        if solicited {
            self.solicited_at = self.pushed;
        }
        match self.armed == Armed::ForAny || (self.armed == Armed::ForSolicited && solicited) {
            true => self.moderate(1, report.now()),
            false => Signal::Nothing,
        }
    }

    #[cold]
    fn overflow(&mut self, report: &mut Report) -> Signal {
        report.tally.records_lost += 1;
        if std::mem::replace(&mut self.overflowed, true) {
            return Signal::Nothing;
        }
        let (id, depth) = (self.id, self.records.capacity());
        let line = format_args!("JFC {id} overflowed its depth of {depth}, and is losing records");
        report.found(Kind::JfcTooSmall, line);
        Signal::FirstOverflow
    }

    /// Records that are still unread count as new (JFC-10).
    pub(super) fn arm(&mut self, solicited_only: bool, report: &mut Report) -> Signal {
        self.armed = match solicited_only && self.armed != Armed::ForAny {
            true => Armed::ForSolicited,
            false => Armed::ForAny,
        };
        self.held_records = 0;
        let unread = match self.armed {
            Armed::ForAny => self.records.len(),
            _ => (self.solicited_at > self.taken()).into(),
        };
        self.armed_late_at = (unread > 0).then(|| self.taken());
        if unread == 0
            || report
                .freedoms()
                .is_some_and(|freedoms| freedoms.take(Kind::NoLateEvent, 7))
        {
            return Signal::Nothing;
        }
        self.moderate(u16::try_from(unread).unwrap_or(u16::MAX), report.now())
    }

    pub(super) fn was_armed_late(&self) -> bool {
        self.armed_late_at.is_some()
    }

    /// The program waits for its event, which a device may never raise for old records.
    pub(super) fn check_wait(&mut self, report: &mut Report) {
        if self.armed_late_at.take() == Some(self.taken()) {
            let line = format_args!(
                "JFC {} was armed with records unread, and not polled before this wait",
                self.id
            );
            report.found(Kind::LateRearm, line);
        }
    }

    pub(in crate::engine) fn set_moderation(
        &mut self,
        count: Option<u16>,
        period: Option<Duration>,
    ) {
        self.moderate_count = count.unwrap_or(self.moderate_count);
        self.moderate_period = period.unwrap_or(self.moderate_period);
    }

    /// The time of a [`Signal::HeldUntil`] has come.
    pub(super) fn release_held(&mut self, now: Instant) -> Signal {
        match self.event_at {
            Some(_) => self.moderate(0, now),
            None => Signal::Nothing,
        }
    }

    /// Raises the event of an armed JFC, once enough records or time have passed (JFC-17).
    fn moderate(&mut self, records: u16, now: Instant) -> Signal {
        self.held_records = self.held_records.saturating_add(records);
        let event_at = self.event_at.get_or_insert(Instant::NEVER);
        event_at.bring_forward(now + self.moderate_period);
        if self.held_records < self.moderate_count && now < *event_at {
            return Signal::HeldUntil(*event_at);
        }
        self.armed = Armed::No;
        self.held_records = 0;
        self.event_at = None;
        let Some(jfce) = self
            .jfce
            .filter(|_| self.waiting_events < MAX_WAITING_EVENTS)
        else {
            return Signal::Nothing;
        };
        self.waiting_events += 1;
        Signal::Event(jfce)
    }

    pub(super) fn waiting_events(&self) -> u32 {
        self.waiting_events
    }

    pub(super) fn hand_out_event(&mut self) {
        self.waiting_events -= 1;
        self.unacked_events += 1;
    }

    pub(in crate::engine) fn unacked_events(&self) -> u64 {
        self.unacked_events
    }

    pub(in crate::engine) fn ack_events(&mut self, count: u32, report: &mut Report) {
        let (id, owed) = (self.id, self.unacked_events);
        self.unacked_events = owed.saturating_sub(count.into());
        if u64::from(count) > owed {
            let line = format_args!(
                "{count} events of JFC {id} were acknowledged and {owed} handed out; with liburma its deletion would hang"
            );
            report.found(Kind::UnacknowledgedEvents, line);
        }
    }
}
