//! The health of the device, which only injected faults disturb, and the end of a context.

use urma_provider_api::{Element, Error, EventType, JettyState, JfrState, Result, Status};

use super::{Engine, Topic};
use crate::faults::{ApiFaults, DeviceChange, Faults};
use crate::time::Instant;

pub(super) struct DeviceState {
    pub(super) faults: ApiFaults,
    /// The faults' times count from here.
    faults_since: Instant,
    /// Corruption is injected, so even loopback needs checksums.
    pub(super) always_checksum: bool,
    port_down: bool,
    fatal: bool,
}

impl Default for DeviceState {
    fn default() -> Self {
        let faults = ApiFaults::new(&Faults::default());
        Self {
            faults,
            faults_since: Instant::START,
            always_checksum: false,
            port_down: false,
            fatal: false,
        }
    }
}

impl DeviceState {
    pub(super) fn next_timer(&self) -> Instant {
        self.faults
            .next_change()
            .map_or(Instant::NEVER, |after| self.faults_since + after)
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        match self.fatal {
            true => Err(Error::new(
                Status::FAIL,
                "the device has failed: DEV_FATAL was injected",
            )),
            false => Ok(()),
        }
    }
}

impl Engine {
    pub(crate) fn set_faults(&mut self, faults: &Faults, since: Instant) {
        self.device.faults = ApiFaults::new(faults);
        self.device.faults_since = since;
        self.device.always_checksum = faults.corrupts();
        // Of the port's past, a context that comes late sees only the outcome.
        let elapsed = self.now.since(since);
        while let Some(change) = self.device.faults.take_change(elapsed) {
            if change == DeviceChange::Fatal {
                self.fail_device();
            }
        }
        self.set_port_down(faults.port_is_down(elapsed));
    }

    /// Whether datagrams neither come nor go.
    pub(crate) fn is_offline(&self) -> bool {
        self.device.port_down || self.device.fatal
    }

    pub(super) fn run_device_timer(&mut self) {
        while let Some(change) = self
            .device
            .faults
            .take_change(self.now.since(self.device.faults_since))
        {
            match change {
                DeviceChange::PortDown => self.set_port_down(true),
                DeviceChange::PortUp => self.set_port_down(false),
                DeviceChange::Fatal => self.fail_device(),
            }
        }
    }

    fn set_port_down(&mut self, down: bool) {
        if std::mem::replace(&mut self.device.port_down, down) != down {
            let event = if down {
                EventType::PortDown
            } else {
                EventType::PortActive
            };
            self.report
                .log(Topic::Network, format_args!("{event}: an injected fault"));
            self.completions.raise(event, Element::Port(0));
        }
    }

    /// Every queue goes to ERROR, so that a program sees each of its requests end.
    fn fail_device(&mut self) {
        if std::mem::replace(&mut self.device.fatal, true) {
            return;
        }
        self.report
            .log(Topic::Network, format_args!("DEV_FATAL: an injected fault"));
        self.completions.raise(EventType::DevFatal, Element::Device);
        for key in self.recv_queues.keys().collect::<Vec<_>>() {
            self.enter_jfr_state(key, JfrState::Error);
        }
        for key in self.send_queues.keys().collect::<Vec<_>>() {
            if self.send_queues[key].state != JettyState::Error {
                self.enter_send_state(key, JettyState::Error);
            }
        }
    }

    /// The objects that the context still owns, in words, if any (DEL-1).
    pub(crate) fn census(&self) -> Option<String> {
        let kinds = self.objects.census().into_iter().chain([
            self.segments.table.census(),
            self.completions.jfces.census(),
        ]);
        Some(kinds.flatten().collect::<Vec<_>>().join(", ")).filter(|census| !census.is_empty())
    }

    /// Ends all work without touching any segment, whose memory may be gone already. Answers that
    /// are owed still leave.
    pub(crate) fn stop(&mut self) {
        self.stop_transport();
        self.segments.table.clear();
    }
}
