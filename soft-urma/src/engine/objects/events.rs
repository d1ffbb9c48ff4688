//! Hands out completion events, asynchronous events and notifications. The driver does the waiting.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use urma_provider_api::{
    AsyncEvent, Element, Error, JfcHandle, JfceHandle, NotifierHandle, Notify, NotifySubject,
    Result, Status,
};

use crate::engine::{Bell, Engine, Topic};
use crate::limits::{Feature, MAX_IMPORTS, MAX_QUEUES};

impl Engine {
    /// Whether anything waits behind a descriptor.
    pub(crate) fn has_waiting(&self, bell: Bell) -> bool {
        match bell {
            Bell::AsyncEvents => !self.completions.async_events.is_empty(),
            Bell::Jfce(jfce) => self
                .completions
                .jfces
                .find(jfce)
                .is_some_and(|events| !events.is_empty()),
            Bell::Notifier(notifier) => self
                .objects
                .notifiers
                .find(notifier)
                .is_some_and(|results| !results.is_empty()),
        }
    }

    pub(crate) fn create_jfce(&mut self) -> Result<JfceHandle> {
        MAX_QUEUES.check_room("the number of JFCEs", self.completions.jfces.len())?;
        Ok(self.completions.jfces.insert(VecDeque::new()))
    }

    pub(crate) fn delete_jfce(&mut self, jfce: JfceHandle) -> Result<()> {
        match self
            .completions
            .cqs
            .values()
            .find(|cq| cq.jfce == Some(jfce))
        {
            Some(cq) => Err(Error::new(
                Status::FAIL,
                format!(
                    "the JFCE is used by JFC {}, which must go first [DEL-2]",
                    cq.id
                ),
            )),
            None => self.completions.jfces.remove(jfce).map(drop),
        }
    }

    pub(crate) fn rearm(&mut self, jfc: JfcHandle, solicited_only: bool) -> Result<()> {
        self.completions
            .arm(self.objects.jfcs.live(jfc)?, solicited_only, self.now);
        Ok(())
    }

    pub(crate) fn take_jfc_events(
        &mut self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
    ) -> Result<usize> {
        let completions = &mut self.completions;
        let events = completions.jfces.get_mut(jfce)?;
        if jfcs.is_empty() {
            return Err(Error::invalid("jfc_cnt is 0 [JFC-13]"));
        }
        let count = jfcs
            .len()
            .min(events.len())
            .min(self.limits.events_per_wait);
        for (slot, key) in jfcs.iter_mut().zip(events.drain(..count)) {
            let cq = &mut completions.cqs[key];
            cq.waiting_events -= 1;
            cq.unacked_events += 1;
            *slot = cq.handle;
        }
        completions.bells.push(Bell::Jfce(jfce));
        Ok(count)
    }

    pub(crate) fn ack_jfc_events(&mut self, jfc: JfcHandle, count: u32) -> Result<()> {
        let cq = &mut self.completions.cqs[self.objects.jfcs.live(jfc)?];
        let (id, owed) = (cq.id, cq.unacked_events);
        cq.unacked_events = owed.saturating_sub(count.into());
        if u64::from(count) > owed {
            self.report.tally.mistake_unacknowledged_events += 1;
            let line = format_args!(
                "{count} events of JFC {id} were acknowledged and {owed} handed out; with liburma its deletion would hang [JFC-14]"
            );
            self.report.log(Topic::Mistake, line);
        }
        Ok(())
    }

    pub(crate) fn take_async_event(&mut self) -> Option<AsyncEvent> {
        self.completions.bells.push(Bell::AsyncEvents);
        let event = self.completions.async_events.pop_front()?;
        if needs_ack(event.element) {
            *self
                .objects
                .unacked_events
                .entry(event.element)
                .or_default() += 1;
        }
        Some(event)
    }

    pub(crate) fn ack_async_event(&mut self, event: &AsyncEvent) -> Result<()> {
        match self.objects.unacked_events.entry(event.element) {
            Entry::Occupied(entry) if *entry.get() == 1 => _ = entry.remove(),
            Entry::Occupied(mut entry) => *entry.get_mut() -= 1,
            Entry::Vacant(_) if needs_ack(event.element) => {
                return Err(Error::invalid(format!(
                    "no {} about that object awaits an acknowledgement [EVT-2]",
                    event.event_type
                )));
            }
            Entry::Vacant(_) => {}
        }
        Ok(())
    }

    pub(crate) fn create_notifier(&mut self) -> Result<NotifierHandle> {
        self.limits.require(Feature::Notifiers)?;
        MAX_QUEUES.check_room("the number of notifiers", self.objects.notifiers.len())?;
        Ok(self.objects.notifiers.insert(VecDeque::new()))
    }

    pub(crate) fn delete_notifier(&mut self, notifier: NotifierHandle) -> Result<()> {
        for notify in self.objects.notifiers.remove(notifier)? {
            if let NotifySubject::Import(target) = notify.subject
                && self
                    .objects
                    .targets
                    .find(target)
                    .is_some_and(|target| !target.is_bound)
            {
                self.objects.targets.remove(target)?;
            }
        }
        Ok(())
    }

    /// Makes a call, and reports its success through a notifier. Imports and binds never wait, so
    /// one that fails does so at once.
    pub(crate) fn notify_of<T>(
        &mut self,
        notifier: NotifierHandle,
        user_ctx: u64,
        call: impl FnOnce(&mut Self) -> Result<(T, NotifySubject)>,
    ) -> Result<T> {
        self.limits.require(Feature::Notifiers)?;
        MAX_IMPORTS.check_room(
            "the number of results in a notifier",
            self.objects.notifiers.get(notifier)?.len(),
        )?;
        let (result, subject) = call(self)?;
        self.objects
            .notifiers
            .get_mut(notifier)?
            .push_back(Notify::new(subject, Status::SUCCESS, user_ctx));
        self.completions.bells.push(Bell::Notifier(notifier));
        Ok(result)
    }

    pub(crate) fn take_notifies(
        &mut self,
        notifier: NotifierHandle,
        max: usize,
    ) -> Result<Vec<Notify>> {
        let results = self.objects.notifiers.get_mut(notifier)?;
        if max == 0 {
            return Err(Error::invalid("the count is 0 [IMP-20]"));
        }
        self.completions.bells.push(Bell::Notifier(notifier));
        Ok(results.drain(..max.min(results.len())).collect())
    }
}

fn needs_ack(element: Element) -> bool {
    !matches!(
        element,
        Element::Port(_) | Element::Eid(_) | Element::Device
    )
}
