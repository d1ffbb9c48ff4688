//! What goes out to the application: completion records, their events, and asynchronous events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use urma_provider_api::{
    AsyncEvent, ContextTag, Cr, CrStatus, Element, EventType, JfcHandle, JfceHandle,
    NotifierHandle, QueueHandle,
};

use super::report::{Report, Topic};
use super::table::Table;
use crate::sync::ArrayQueue;
use crate::time::Instant;

slotmap::new_key_type! { pub(crate) struct CqKey; }

/// A program that rearms without ever waiting stops making events here.
const MAX_WAITING_EVENTS: u32 = 1024;

/// A descriptor that the application may be waiting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bell {
    AsyncEvents,
    Jfce(JfceHandle),
    Notifier(NotifierHandle),
}

/// What polling has given back to a work queue (POST-5). Pollers hold no lock, hence the atomics.
#[derive(Default)]
pub(super) struct Polled {
    slots: AtomicU64,
    markers: AtomicU64,
}

impl Polled {
    pub(super) fn slots(&self) -> u64 {
        self.slots.load(Acquire)
    }

    pub(super) fn markers(&self) -> u64 {
        self.markers.load(Acquire)
    }

    pub(super) fn apply(&self, credit: Credit) {
        match credit {
            Credit::SlotsUpTo(count) => self.slots.fetch_max(count, Release),
            Credit::OneSlot => self.slots.fetch_add(1, Release),
            Credit::Marker => self.markers.fetch_add(1, Release),
        };
    }
}

/// What polling one record gives back.
#[derive(Clone, Copy)]
pub(super) enum Credit {
    SlotsUpTo(u64),
    OneSlot,
    Marker,
}

struct Record {
    cr: Cr,
    polled: Arc<Polled>,
    credit: Credit,
}

/// The records of a JFC, which pollers take without the engine.
pub(crate) struct Records(ArrayQueue<Record>);

impl Records {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&self, crs: &mut [Cr]) -> usize {
        for (taken, cr) in crs.iter_mut().enumerate() {
            let Some(record) = self.0.pop() else {
                return taken;
            };
            record.polled.apply(record.credit);
            *cr = record.cr;
        }
        crs.len()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Armed {
    No,
    ForSolicited,
    ForAny,
}

/// An active JFC.
pub(super) struct Cq {
    pub(super) handle: JfcHandle,
    pub(super) id: u32,
    pub(super) records: Arc<Records>,
    pub(super) jfce: Option<JfceHandle>,
    /// How many records have been added, and how many had been by the last that was solicited.
    pub(super) pushed: u64,
    solicited_at: u64,
    overflowed: bool,
    armed: Armed,
    pub(super) moderate_count: u16,
    pub(super) moderate_period: Duration,
    /// Records since arming, whose event moderation holds back until `event_at`.
    held_records: u16,
    event_at: Instant,
    /// Events in the JFCE, and events handed out but not acknowledged.
    pub(super) waiting_events: u32,
    pub(super) unacked_events: u64,
    /// The depth of each work queue that reports here, by id, and how many ways it does.
    pub(super) users: FxHashMap<u32, (u32, u32)>,
    demand: u64,
    found_too_small: bool,
}

impl Cq {
    pub(super) fn new(handle: JfcHandle, id: u32, depth: u32, jfce: Option<JfceHandle>) -> Self {
        Self {
            handle,
            id,
            records: Arc::new(Records(ArrayQueue::new(depth as usize))),
            jfce,
            pushed: 0,
            solicited_at: 0,
            overflowed: false,
            armed: Armed::No,
            moderate_count: 0,
            moderate_period: Duration::ZERO,
            held_records: 0,
            event_at: Instant::NEVER,
            waiting_events: 0,
            unacked_events: 0,
            users: FxHashMap::default(),
            demand: 0,
            found_too_small: false,
        }
    }

    /// How many records have left.
    pub(super) fn taken(&self) -> u64 {
        self.pushed - self.records.0.len() as u64
    }

    /// Notes that the work queue `id` reports here.
    pub(super) fn attach(&mut self, id: u32, depth: u32, report: &mut Report) {
        let (_, ways) = self.users.entry(id).or_insert((depth, 0));
        *ways += 1;
        if *ways == 1 {
            self.demand += u64::from(depth);
        }
        let (id, demand, capacity) = (self.id, self.demand, self.records.0.capacity());
        if demand > capacity as u64 && !std::mem::replace(&mut self.found_too_small, true) {
            report.tally.mistake_jfc_too_small += 1;
            let line = format_args!(
                "JFC {id} holds {capacity} records, but its queues can make {demand}, so it may overflow [JFC-6]"
            );
            report.log(Topic::Mistake, line);
        }
    }

    pub(super) fn detach(&mut self, id: u32) {
        let Some((depth, ways)) = self.users.get_mut(&id) else {
            return;
        };
        *ways -= 1;
        if *ways == 0 {
            self.demand -= u64::from(*depth);
            self.users.remove(&id);
        }
    }

    /// Drops the unpolled records of a queue (DEL-6). The driver keeps pollers out meanwhile.
    pub(super) fn purge(&mut self, queue: QueueHandle) {
        let records = &self.records.0;
        for _ in 0..records.len() {
            match records.pop() {
                Some(record) if record.cr.queue != Some(queue) => _ = records.push(record),
                Some(record) => record.polled.apply(record.credit),
                None => break,
            }
        }
    }
}

pub(super) struct Completions {
    pub(super) cqs: SlotMap<CqKey, Cq>,
    /// The events that wait in each JFCE.
    pub(super) jfces: Table<JfceHandle, VecDeque<CqKey>>,
    pub(super) async_events: VecDeque<AsyncEvent>,
    pub(super) bells: Vec<Bell>,
    moderation_timer: Instant,
}

impl Completions {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            cqs: SlotMap::default(),
            jfces: Table::new(tag),
            async_events: VecDeque::new(),
            bells: Vec::new(),
            moderation_timer: Instant::NEVER,
        }
    }

    /// Adds a record, whose polling gives `credit` to `polled`.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        key: CqKey,
        cr: Cr,
        solicited: bool,
        (polled, credit): (&Arc<Polled>, Credit),
        report: &mut Report,
    ) {
        let cq = &mut self.cqs[key];
        if cq
            .records
            .0
            .push(Record {
                cr,
                polled: polled.clone(),
                credit,
            })
            .is_err()
        {
            polled.apply(credit);
            return self.overflow(key, report);
        }
        cq.pushed += 1;
        let solicited = solicited || cr.status != CrStatus::SUCCESS;
        if solicited {
            cq.solicited_at = cq.pushed;
        }
        if cq.armed == Armed::ForAny || (cq.armed == Armed::ForSolicited && solicited) {
            self.moderate(key, 1, report.now);
        }
    }

    #[cold]
    fn overflow(&mut self, key: CqKey, report: &mut Report) {
        let cq = &mut self.cqs[key];
        report.tally.records_lost += 1;
        if !std::mem::replace(&mut cq.overflowed, true) {
            report.tally.mistake_jfc_too_small += 1;
            let (id, handle, depth) = (cq.id, cq.handle, cq.records.0.capacity());
            report.log(
                Topic::Mistake,
                format_args!(
                    "JFC {id} overflowed its depth of {depth}, and is losing records [JFC-6]"
                ),
            );
            self.raise(EventType::JfcErr, Element::Jfc(handle));
        }
    }

    /// Arms a JFC. Records that are still unread count as new (JFC-10).
    pub(super) fn arm(&mut self, key: CqKey, solicited_only: bool, now: Instant) {
        let cq = &mut self.cqs[key];
        cq.armed = if solicited_only && cq.armed != Armed::ForAny {
            Armed::ForSolicited
        } else {
            Armed::ForAny
        };
        cq.held_records = 0;
        let unread = match cq.armed {
            Armed::ForAny => cq.records.0.len(),
            _ => (cq.solicited_at > cq.taken()).into(),
        };
        if unread > 0 {
            self.moderate(key, u16::try_from(unread).unwrap_or(u16::MAX), now);
        }
    }

    /// Raises the event of an armed JFC, once enough records or time have passed (JFC-17).
    fn moderate(&mut self, key: CqKey, records: u16, now: Instant) {
        let cq = &mut self.cqs[key];
        cq.held_records = cq.held_records.saturating_add(records);
        cq.event_at.bring_forward(now + cq.moderate_period);
        if cq.held_records < cq.moderate_count && now < cq.event_at {
            return self.moderation_timer.bring_forward(cq.event_at);
        }
        (cq.armed, cq.held_records, cq.event_at) = (Armed::No, 0, Instant::NEVER);
        let Some(jfce) = cq.jfce.filter(|_| cq.waiting_events < MAX_WAITING_EVENTS) else {
            return;
        };
        if let Some(events) = self.jfces.find_mut(jfce) {
            cq.waiting_events += 1;
            events.push_back(key);
            self.bells.push(Bell::Jfce(jfce));
        }
    }

    pub(super) fn next_timer(&self) -> Instant {
        self.moderation_timer
    }

    pub(super) fn run_timers(&mut self, now: Instant) {
        if self.moderation_timer <= now {
            self.moderation_timer = Instant::NEVER;
            let held: Vec<_> = self
                .cqs
                .iter()
                .filter(|(_, cq)| cq.event_at < Instant::NEVER)
                .map(|(key, _)| key)
                .collect();
            held.into_iter().for_each(|key| self.moderate(key, 0, now));
        }
    }

    /// Drops the waiting events about an object.
    pub(super) fn withdraw(&mut self, element: Element) {
        self.async_events.retain(|event| event.element != element);
        self.bells.push(Bell::AsyncEvents);
    }

    /// Queues an asynchronous event. A peer can cause some, so one that already waits is not repeated.
    pub(super) fn raise(&mut self, event_type: EventType, element: Element) {
        let event = AsyncEvent::new(event_type, element);
        if matches!(element, Element::Port(_)) || !self.async_events.contains(&event) {
            self.async_events.push_back(event);
            self.bells.push(Bell::AsyncEvents);
        }
    }
}
