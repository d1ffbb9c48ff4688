//! Asynchronous events, from their raising to their acknowledgement.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use urma_provider_api::{AsyncEvent, Element, Error, EventType, Result};

/// The events about one object.
#[derive(Default)]
struct Subject {
    /// With their tickets.
    waiting: Vec<(EventType, u64)>,
    /// Those that were handed out hold up its deletion (EVT-2).
    unacked: u64,
}

#[derive(Default)]
pub(super) struct AsyncEvents {
    queue: BTreeMap<u64, AsyncEvent>,
    last_ticket: u64,
    subjects: FxHashMap<Element, Subject>,
}

impl AsyncEvents {
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// A peer can cause some, so one that already waits is not repeated. Returns whether it is new.
    pub(super) fn raise(&mut self, event_type: EventType, element: Element) -> bool {
        self.last_ticket += 1;
        if is_object(element) {
            let waiting = &mut self.subjects.entry(element).or_default().waiting;
            if waiting.iter().any(|&(other, _)| other == event_type) {
                return false;
            }
            waiting.push((event_type, self.last_ticket));
        }
        self.queue
            .insert(self.last_ticket, AsyncEvent::new(event_type, element));
        true
    }

    pub(super) fn take(&mut self) -> Option<AsyncEvent> {
        let (ticket, event) = self.queue.pop_first()?;
        if let Some(subject) = self.subjects.get_mut(&event.element) {
            subject.waiting.retain(|&(_, other)| other != ticket);
            subject.unacked += 1;
        }
        Some(event)
    }

    pub(super) fn ack(&mut self, event: &AsyncEvent) -> Result<()> {
        match self.subjects.get_mut(&event.element) {
            Some(subject) if subject.unacked > 0 => subject.unacked -= 1,
            _ if is_object(event.element) => {
                return Err(Error::invalid(format!(
                    "no {} about that object awaits an acknowledgement [EVT-2]",
                    event.event_type
                )));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn unacked(&self, element: Element) -> u64 {
        self.subjects
            .get(&element)
            .map_or(0, |subject| subject.unacked)
    }

    /// Drops the waiting events about an object that is going. Returns whether there were any.
    pub(super) fn withdraw(&mut self, element: Element) -> bool {
        let Subject { waiting, .. } = self.subjects.remove(&element).unwrap_or_default();
        for (_, ticket) in &waiting {
            self.queue.remove(ticket);
        }
        !waiting.is_empty()
    }
}

/// Events about anything else need no acknowledgement.
fn is_object(element: Element) -> bool {
    !matches!(
        element,
        Element::Port(_) | Element::Eid(_) | Element::Device
    )
}
