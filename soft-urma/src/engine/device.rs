//! The health of the device, which only injected faults disturb.

use std::sync::Arc;

use urma_provider_api::{Error, QueueHandle, Result, Status};

use super::failure::Failure;
use crate::faults::{ApiFaults, DeviceChange, Faults, OpCounts, OpKind, Strike};
use crate::time::Instant;

#[derive(Default)]
pub(super) struct Device {
    faults: ApiFaults,
    /// The faults' times count from here.
    faults_since: Instant,
    corrupts: bool,
    /// One bit for each port of the device.
    ports_down: u32,
    /// The ports that this context's EID goes by are down.
    is_cut_off: bool,
    fatal: bool,
    /// Queues that a fault has struck, and that have yet to go to ERROR.
    broken: Vec<QueueHandle>,
}

impl Device {
    pub(super) fn new(counts: Arc<OpCounts>) -> Self {
        Self {
            faults: ApiFaults::new(&Faults::default(), counts),
            ..Self::default()
        }
    }

    /// Returns what changes at once. Of the ports' past, a late context sees only the outcome.
    pub(super) fn set_faults(
        &mut self,
        faults: &Faults,
        since: Instant,
        now: Instant,
    ) -> Vec<DeviceChange> {
        self.faults.replace(faults);
        self.faults_since = since;
        self.corrupts = faults.corrupts();
        let elapsed = now.since(since);
        let past = std::iter::from_fn(|| self.faults.take_change(elapsed));
        let mut changes: Vec<_> = past
            .filter(|change| matches!(change, DeviceChange::Fatal | DeviceChange::Eid))
            .collect();
        changes.extend(DeviceChange::of_ports_at(faults, elapsed));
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
            DeviceChange::Port { number, is_down } => {
                let is_news = (self.ports_down >> number & 1 == 1) != is_down;
                self.ports_down ^= u32::from(is_news) << number;
                is_news
            }
            DeviceChange::CutOff(now) => std::mem::replace(&mut self.is_cut_off, now) != now,
            DeviceChange::Eid => true,
            DeviceChange::Fatal => !std::mem::replace(&mut self.fatal, true),
        }
    }

    /// Counts one operation of `queue`, and says why it must fail, if it must.
    #[inline]
    pub(super) fn fail(&mut self, kind: OpKind, queue: Option<QueueHandle>) -> Option<Failure> {
        Some(match self.faults.fail(kind)? {
            Strike::Operation(status) => Failure::Injected(status),
            Strike::Queue => {
                self.broken.extend(queue);
                Failure::QueueBroken
            }
        })
    }

    #[inline]
    pub(super) fn next_broken(&mut self) -> Option<QueueHandle> {
        self.broken.pop()
    }

    pub(super) fn is_port_down(&self) -> bool {
        self.is_cut_off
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
        self.is_cut_off || self.fatal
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
