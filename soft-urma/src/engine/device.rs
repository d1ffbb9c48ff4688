//! The health of the device, which only injected faults disturb.

use urma_provider_api::{CrStatus, Error, Result, Status};

use crate::faults::{ApiFaults, DeviceChange, Faults, OpKind};
use crate::time::Instant;

#[derive(Default)]
pub(super) struct Device {
    faults: ApiFaults,
    /// The faults' times count from here.
    faults_since: Instant,
    corrupts: bool,
    port_down: bool,
    fatal: bool,
}

impl Device {
    /// Returns what changes at once. Of the port's past, a late context sees only the outcome.
    pub(super) fn set_faults(
        &mut self,
        faults: &Faults,
        since: Instant,
        now: Instant,
    ) -> Vec<DeviceChange> {
        self.faults = ApiFaults::new(faults);
        self.faults_since = since;
        self.corrupts = faults.corrupts();
        let elapsed = now.since(since);
        let past = std::iter::from_fn(|| self.faults.take_change(elapsed));
        let mut changes: Vec<_> = past
            .filter(|&change| change == DeviceChange::Fatal)
            .collect();
        changes.push(match faults.port_is_down(elapsed) {
            true => DeviceChange::PortDown,
            false => DeviceChange::PortUp,
        });
        changes.retain(|&change| self.apply(change));
        changes
    }

    pub(super) fn next_timer(&self) -> Instant {
        let next = self.faults.next_change();
        next.map_or(Instant::NEVER, |after| self.faults_since + after)
    }

    /// Makes the next change that is due, and returns it.
    pub(super) fn next_change(&mut self, now: Instant) -> Option<DeviceChange> {
        loop {
            let change = self.faults.take_change(now.since(self.faults_since))?;
            if self.apply(change) {
                return Some(change);
            }
        }
    }

    /// Returns whether that is news.
    fn apply(&mut self, change: DeviceChange) -> bool {
        match change {
            DeviceChange::PortDown => !std::mem::replace(&mut self.port_down, true),
            DeviceChange::PortUp => std::mem::replace(&mut self.port_down, false),
            DeviceChange::Fatal => !std::mem::replace(&mut self.fatal, true),
        }
    }

    /// Counts one operation, and gives the status with which it must fail, if any.
    #[inline]
    pub(super) fn fail(&mut self, kind: OpKind) -> Option<CrStatus> {
        self.faults.fail(kind)
    }

    /// Counts one arriving message, and says whether it must find no receive.
    #[inline]
    pub(super) fn force_rnr(&mut self) -> bool {
        self.faults.force_rnr()
    }

    /// Whether corruption is injected, so that even loopback needs checksums.
    pub(super) fn corrupts(&self) -> bool {
        self.corrupts
    }

    /// Whether datagrams neither come nor go.
    pub(super) fn is_offline(&self) -> bool {
        self.port_down || self.fatal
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
