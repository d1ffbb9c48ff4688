//! What a change in the device's health does to a context.

use urma_provider_api::{Element, EventType, JettyState, JfrState, QueueHandle};

use super::{Control, jetty, jfr, jfs};
use crate::engine::failure::Failure;
use crate::engine::report::Topic;
use crate::faults::DeviceChange;

pub(in crate::engine) fn announce(control: &mut Control<'_>, change: DeviceChange) {
    let (event, element) = match change {
        DeviceChange::Port {
            number,
            is_down: true,
        } => (EventType::PortDown, Element::Port(number)),
        DeviceChange::Port { number, .. } => (EventType::PortActive, Element::Port(number)),
        DeviceChange::CutOff(true) if control.commons.limits.fails_on_dead_port => {
            return control
                .initiator
                .abort_all(Failure::PortDown, control.peers);
        }
        DeviceChange::CutOff(_) => return,
        DeviceChange::Eid => (EventType::EidChange, Element::Eid(0)),
        DeviceChange::Fatal => (EventType::DevFatal, Element::Device),
    };
    raise(control, event, element);
    if change == DeviceChange::Fatal {
        fail_queues(control);
    }
}

fn raise(control: &mut Control<'_>, event: EventType, element: Element) {
    let port = match element {
        Element::Port(number) => format!(" of port {number}"),
        _ => String::new(),
    };
    (control.commons.report).log(
        Topic::Network,
        format_args!("{event}{port}: an injected fault"),
    );
    control.commons.completions.raise(event, element);
}

/// Moves one queue to ERROR, with its event.
pub(in crate::engine) fn fail_queue(control: &mut Control<'_>, queue: QueueHandle) {
    let is_working = |control: &Control<'_>, key| control.send[key].state() != JettyState::Error;
    match queue {
        QueueHandle::Jfs(handle) => {
            if let Ok(key) = control.objects.jfss.live(handle)
                && is_working(control, key)
            {
                jfs::enter(control, key, JettyState::Error);
                raise(control, EventType::JfsErr, Element::Jfs(handle));
            }
        }
        QueueHandle::Jetty(handle) => {
            if let Ok(keys) = control.objects.jetties.live(handle)
                && is_working(control, keys.send)
            {
                jetty::enter(control, keys, JettyState::Error);
                raise(control, EventType::JettyErr, Element::Jetty(handle));
            }
        }
        QueueHandle::Jfr(handle) => {
            if let Ok(key) = control.objects.jfrs.live(handle) {
                jfr::enter(control, key, JfrState::Error);
                raise(control, EventType::JfrErr, Element::Jfr(handle));
            }
        }
        _ => {}
    }
}

/// Every queue goes to ERROR, so that a program sees each of its requests end.
fn fail_queues(control: &mut Control<'_>) {
    for key in control.objects.jfrs.all_live() {
        jfr::enter(control, key, JfrState::Error);
    }
    for key in control.objects.jfss.all_live() {
        if control.send[key].state() != JettyState::Error {
            jfs::enter(control, key, JettyState::Error);
        }
    }
    for keys in control.objects.jetties.all_live() {
        if control.send[keys.send].state() != JettyState::Error {
            jetty::enter(control, keys, JettyState::Error);
        }
    }
}
