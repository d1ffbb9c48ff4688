//! Asynchronous events, from their raising to their acknowledgement.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use urma_provider_api::{AsyncEvent, Element, Error, EventType, Result};

/// The events about one object.
#[derive(Default)]
struct Subject {
    waiting: Vec<EventType>,
    /// Those that were handed out hold up its deletion (EVT-2).
    unacked: u64,
}

#[derive(Default)]
pub(super) struct AsyncEvents {
    queue: VecDeque<AsyncEvent>,
    subjects: FxHashMap<Element, Subject>,
}

impl AsyncEvents {
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// A peer can cause some, so one that already waits is not repeated. Returns whether it is new.
    pub(super) fn raise(&mut self, event_type: EventType, element: Element) -> bool {
        if is_object(element) {
            let waiting = &mut self.subjects.entry(element).or_default().waiting;
            if waiting.contains(&event_type) {
                return false;
            }
            waiting.push(event_type);
        }
        self.queue.push_back(AsyncEvent::new(event_type, element));
        true
    }

    pub(super) fn take(&mut self) -> Option<AsyncEvent> {
        let event = self.queue.pop_front()?;
        if let Some(subject) = self.subjects.get_mut(&event.element) {
            subject
                .waiting
                .retain(|&waiting| waiting != event.event_type);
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
        let subject = self.subjects.remove(&element);
        let had_some = subject.is_some_and(|subject| !subject.waiting.is_empty());
        if had_some {
            self.queue.retain(|event| event.element != element);
        }
        had_some
    }
}

/// Events about anything else need no acknowledgement.
fn is_object(element: Element) -> bool {
    !matches!(
        element,
        Element::Port(_) | Element::Eid(_) | Element::Device
    )
}
