//! What a change in the device's health does to a context.

use urma_provider_api::{Element, EventType, JettyState, JfrState};

use super::{Control, jetty, jfr, jfs};
use crate::engine::report::Topic;
use crate::faults::DeviceChange;

pub(in crate::engine) fn announce(control: &mut Control<'_>, change: DeviceChange) {
    let (event, element) = match change {
        DeviceChange::PortDown => (EventType::PortDown, Element::Port(0)),
        DeviceChange::PortUp => (EventType::PortActive, Element::Port(0)),
        DeviceChange::Fatal => (EventType::DevFatal, Element::Device),
    };
    (control.commons.report).log(Topic::Network, format_args!("{event}: an injected fault"));
    control.commons.completions.raise(event, element);
    if change == DeviceChange::Fatal {
        fail_queues(control);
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
