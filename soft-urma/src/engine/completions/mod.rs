//! The completions room: what goes out to the application as records and events.

mod cq;
mod events;
mod records;

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

pub(super) use cq::Cq;
pub(crate) use records::Records;
pub(super) use records::{Credit, Polled, Record};
use slotmap::SlotMap;
use urma_provider_api::{
    AsyncEvent, ContextTag, Element, Error, EventType, JfcHandle, JfceHandle, NotifierHandle,
    Result, Status,
};

use self::cq::Signal;
use self::events::AsyncEvents;
use super::agenda::Agenda;
use super::report::Report;
use super::table::Table;
use crate::check::Kind;
use crate::limits::MAX_QUEUES;
use crate::time::Instant;

slotmap::new_key_type! { pub(crate) struct CqKey; }

/// A descriptor that the application may be waiting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bell {
    AsyncEvents,
    Jfce(JfceHandle),
    Notifier(NotifierHandle),
}

#[derive(Default)]
struct Jfce {
    /// So many of these are of JFCs that have gone.
    events: VecDeque<CqKey>,
    stale: usize,
    users: u32,
    /// Under checking: the JFCs that were armed with records unread, since the last wait.
    armed_late: Vec<CqKey>,
}

pub(super) struct Completions {
    cqs: SlotMap<CqKey, Cq>,
    jfces: Table<JfceHandle, Jfce>,
    async_events: AsyncEvents,
    /// Descriptors behind which something has come or gone.
    bells: Vec<Bell>,
    moderated: Agenda<CqKey>,
    /// Under checking: the records of one datagram's messages that may swap, and which are solicited.
    unordered: Vec<(CqKey, Record, bool)>,
}

impl Completions {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            cqs: SlotMap::default(),
            jfces: Table::new(tag),
            async_events: AsyncEvents::default(),
            bells: Vec::new(),
            moderated: Agenda::new(),
            unordered: Vec::new(),
        }
    }

    pub(super) fn add_cq(&mut self, cq: Cq) -> Result<CqKey> {
        if let Some(jfce) = cq.jfce() {
            self.jfces.get_mut(jfce)?.users += 1;
        }
        Ok(self.cqs.insert(cq))
    }

    pub(super) fn remove_cq(&mut self, key: CqKey) {
        self.moderated.cancel(key);
        if let Some(cq) = self.cqs.remove(key)
            && let Some(handle) = cq.jfce()
            && let Some(jfce) = self.jfces.find_mut(handle)
        {
            jfce.users -= 1;
            jfce.stale += cq.waiting_events() as usize;
            if 2 * jfce.stale > jfce.events.len() {
                jfce.events.retain(|&event| self.cqs.contains_key(event));
                jfce.stale = 0;
            }
            if cq.waiting_events() > 0 {
                self.bells.push(Bell::Jfce(handle));
            }
        }
    }

    #[inline(always)]
    pub(super) fn push(
        &mut self,
        key: CqKey,
        record: Record,
        solicited: bool,
        report: &mut Report,
    ) {
        self.release_unordered(report);
        self.push_now(key, record, solicited, report);
    }

    /// Keeps a record until the end of the datagram. Messages that share one were in flight together,
    /// so no program can know their order.
    pub(super) fn push_unordered(&mut self, key: CqKey, record: Record, solicited: bool) {
        self.unordered.push((key, record, solicited));
    }

    #[inline]
    pub(super) fn release_unordered(&mut self, report: &mut Report) {
        if !self.unordered.is_empty() {
            self.push_shuffled(report);
        }
    }

    #[cold]
    fn push_shuffled(&mut self, report: &mut Report) {
        let mut records = std::mem::take(&mut self.unordered);
        if let Some(freedoms) = report.freedoms() {
            let first = freedoms.pick(Kind::ReceiveRecordOrder, records.len());
            records[..=first].reverse();
        }
        for (key, record, solicited) in records {
            self.push_now(key, record, solicited, report);
        }
    }

    #[inline(always)]
    fn push_now(&mut self, key: CqKey, record: Record, solicited: bool, report: &mut Report) {
        match self.cqs[key].push(record, solicited, report) {
            Signal::Nothing => {}
            signal => self.pass_on(key, signal),
        }
    }

    pub(super) fn arm(&mut self, key: CqKey, solicited_only: bool, report: &mut Report) {
        let cq = &mut self.cqs[key];
        let signal = cq.arm(solicited_only, report);
        if report.is_checking()
            && cq.was_armed_late()
            && let Some(jfce) = cq.jfce().and_then(|jfce| self.jfces.find_mut(jfce))
            && !jfce.armed_late.contains(&key)
        {
            jfce.armed_late.push(key);
        }
        self.pass_on(key, signal);
    }

    pub(super) fn check_wait(&mut self, jfce: JfceHandle, report: &mut Report) {
        for key in self
            .jfces
            .find_mut(jfce)
            .into_iter()
            .flat_map(|jfce| jfce.armed_late.drain(..))
        {
            if let Some(cq) = self.cqs.get_mut(key) {
                cq.check_wait(report);
            }
        }
    }

    fn pass_on(&mut self, key: CqKey, signal: Signal) {
        match signal {
            Signal::Nothing => {}
            Signal::HeldUntil(at) => self.moderated.bring_forward(key, at),
            Signal::FirstOverflow => {
                self.raise(EventType::JfcErr, Element::Jfc(self.cqs[key].handle()))
            }
            Signal::Event(handle) => {
                if let Some(jfce) = self.jfces.find_mut(handle) {
                    jfce.events.push_back(key);
                    self.bells.push(Bell::Jfce(handle));
                }
            }
        }
    }

    pub(super) fn next_timer(&self) -> Instant {
        self.moderated.next()
    }

    pub(super) fn run_timers(&mut self, now: Instant) {
        while let Some(key) = self.moderated.pop_due(now) {
            let signal = self.cqs[key].release_held(now);
            self.pass_on(key, signal);
        }
    }

    pub(super) fn create_jfce(&mut self) -> Result<JfceHandle> {
        MAX_QUEUES.check_room("the number of JFCEs", self.jfces.len())?;
        Ok(self.jfces.insert(Jfce::default()))
    }

    pub(super) fn delete_jfce(&mut self, jfce: JfceHandle) -> Result<()> {
        if self.jfces.get(jfce)?.users > 0
            && let Some(cq) = self.cqs.values().find(|cq| cq.jfce() == Some(jfce))
        {
            let reason = format!(
                "the JFCE is used by JFC {}, which must go first [DEL-2]",
                cq.id()
            );
            return Err(Error::new(Status::FAIL, reason));
        }
        self.jfces.remove(jfce).map(drop)
    }

    pub(super) fn jfce_census(&self) -> Option<String> {
        self.jfces.census()
    }

    pub(super) fn has_jfc_events(&self, jfce: JfceHandle) -> bool {
        (self.jfces.find(jfce)).is_some_and(|jfce| jfce.events.len() > jfce.stale)
    }

    /// Hands out waiting events, each as its JFC, and returns how many.
    pub(super) fn take_jfc_events(
        &mut self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
    ) -> Result<usize> {
        let Jfce { events, stale, .. } = self.jfces.get_mut(jfce)?;
        if jfcs.is_empty() {
            return Err(Error::invalid("jfc_cnt is 0 [JFC-13]"));
        }
        let mut count = 0;
        while count < jfcs.len()
            && let Some(key) = events.pop_front()
        {
            let Some(cq) = self.cqs.get_mut(key) else {
                *stale -= 1;
                continue;
            };
            cq.hand_out_event();
            jfcs[count] = cq.handle();
            count += 1;
        }
        self.bells.push(Bell::Jfce(jfce));
        Ok(count)
    }

    pub(super) fn raise(&mut self, event_type: EventType, element: Element) {
        if self.async_events.raise(event_type, element) {
            self.bells.push(Bell::AsyncEvents);
        }
    }

    pub(super) fn has_async_events(&self) -> bool {
        !self.async_events.is_empty()
    }

    pub(super) fn take_async_event(&mut self) -> Option<AsyncEvent> {
        self.bells.push(Bell::AsyncEvents);
        self.async_events.take()
    }

    pub(super) fn ack_async_event(&mut self, event: &AsyncEvent) -> Result<()> {
        self.async_events.ack(event)
    }

    /// Drops the events about an object that is going, unless some await their acknowledgement.
    pub(super) fn retire(
        &mut self,
        element: Element,
        other_unacked: u64,
        name: std::fmt::Arguments<'_>,
    ) -> Result<()> {
        let unacked = other_unacked + self.async_events.unacked(element);
        if unacked > 0 {
            let reason =
                format!("{name} has {unacked} events that were never acknowledged [JFC-14, EVT-2]");
            return Err(Error::new(Status::EAGAIN, reason));
        }
        if self.async_events.withdraw(element) {
            self.bells.push(Bell::AsyncEvents);
        }
        Ok(())
    }

    /// Has the runner look at what waits behind a descriptor.
    pub(super) fn touch(&mut self, bell: Bell) {
        self.bells.push(bell);
    }

    pub(super) fn next_bell(&mut self) -> Option<Bell> {
        self.bells.pop()
    }
}

impl Index<CqKey> for Completions {
    type Output = Cq;

    fn index(&self, key: CqKey) -> &Cq {
        &self.cqs[key]
    }
}

impl IndexMut<CqKey> for Completions {
    fn index_mut(&mut self, key: CqKey) -> &mut Cq {
        &mut self.cqs[key]
    }
}

#[cfg(test)]
impl Completions {
    pub(super) fn add_test_cq(&mut self, depth: u32, jfce: Option<JfceHandle>) -> CqKey {
        self.add_cq(Cq::new(JfcHandle::default(), 1, depth, jfce))
            .unwrap()
    }

    /// The `user_ctx` and status of all the records that a JFC holds.
    pub(super) fn poll_all(&self, key: CqKey) -> Vec<(u64, urma_provider_api::CrStatus)> {
        let mut crs = [urma_provider_api::Cr::default(); 64];
        let count = self.cqs[key].records().take(&mut crs);
        crs[..count]
            .iter()
            .map(|cr| (cr.user_ctx, cr.status))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::engine::commons::Commons;

    fn push(commons: &mut Commons, key: CqKey) {
        let record = Record {
            cr: Default::default(),
            polled: Default::default(),
            credit: Credit::OneSlot,
        };
        commons
            .completions
            .push(key, record, false, &mut commons.report);
    }

    #[test]
    fn moderation_holds_an_event_until_its_period_ends() {
        let mut commons = Commons::for_test();
        let period = Duration::from_micros(64);
        let jfce = commons.completions.create_jfce().unwrap();
        let key = commons.completions.add_test_cq(8, Some(jfce));
        commons.completions[key].set_moderation(Some(3), Some(period));
        commons.completions.arm(key, false, &mut commons.report);
        push(&mut commons, key);

        let completions = &mut commons.completions;
        assert!(!completions.has_jfc_events(jfce));
        assert_eq!(completions.next_timer(), Instant::START + period);
        completions.run_timers(Instant::START + period);
        assert_eq!(
            completions.take_jfc_events(jfce, &mut [JfcHandle::default(); 2]),
            Ok(1)
        );
    }

    #[test]
    fn the_events_of_a_jfc_go_with_it() {
        let mut commons = Commons::for_test();
        let jfce = commons.completions.create_jfce().unwrap();
        let keys = [(); 3].map(|()| commons.completions.add_test_cq(8, Some(jfce)));
        for key in keys {
            commons.completions.arm(key, false, &mut commons.report);
            push(&mut commons, key);
        }
        let completions = &mut commons.completions;
        completions.remove_cq(keys[0]);
        let taken = completions.take_jfc_events(jfce, &mut [JfcHandle::default()]);
        assert_eq!((taken, completions[keys[1]].unacked_events()), (Ok(1), 1));
        assert!(completions.has_jfc_events(jfce));
        completions.remove_cq(keys[2]);
        assert!(!completions.has_jfc_events(jfce));
    }

    #[test]
    fn an_overflow_raises_one_event_that_holds_up_deletion_until_it_is_acknowledged() {
        let mut commons = Commons::for_test();
        let key = commons.completions.add_test_cq(1, None);
        (0..3).for_each(|_| push(&mut commons, key));
        assert_eq!(commons.report.tally.records_lost, 2);

        let completions = &mut commons.completions;
        let event = completions.take_async_event().unwrap();
        assert!(!completions.has_async_events());
        assert!(
            completions
                .retire(event.element, 0, format_args!("it"))
                .is_err()
        );
        completions.ack_async_event(&event).unwrap();
        assert!(
            completions
                .retire(event.element, 0, format_args!("it"))
                .is_ok()
        );
    }
}
