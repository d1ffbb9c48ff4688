//! Faults that a program sees at the API: failed requests, RNR, and device events.

use std::collections::VecDeque;
use std::time::Duration;

use urma_provider_api::CrStatus;

use super::{FailedOp, Faults, OpKind};

/// Something that happens to the device at a set time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceChange {
    PortDown,
    PortUp,
    Fatal,
}

/// The API faults that are still ahead of one context.
#[derive(Debug, Default)]
pub(crate) struct ApiFaults {
    fail: Vec<FailedOp>,
    /// How many operations of each [`OpKind`] there have been.
    seen: [u64; 5],
    rnr_left: u64,
    changes: VecDeque<(Duration, DeviceChange)>,
}

impl ApiFaults {
    pub(crate) fn new(faults: &Faults) -> Self {
        Self {
            fail: faults.fail.clone(),
            seen: [0; 5],
            rnr_left: faults.rnr,
            changes: schedule(faults),
        }
    }

    /// Counts one operation, and gives the status with which it must fail, if any.
    #[inline]
    pub(crate) fn fail(&mut self, kind: OpKind) -> Option<CrStatus> {
        let seen = &mut self.seen[kind as usize];
        *seen += 1;
        let op = self
            .fail
            .iter()
            .find(|op| op.kind == kind && op.nth == *seen)?;
        Some(op.status)
    }

    /// Counts one arriving message, and says whether it must find no receive.
    #[inline]
    pub(crate) fn force_rnr(&mut self) -> bool {
        let forced = self.rnr_left > 0;
        self.rnr_left -= u64::from(forced);
        forced
    }

    /// When [`take_change`](Self::take_change) next has something.
    pub(crate) fn next_change(&self) -> Option<Duration> {
        self.changes.front().map(|&(at, _)| at)
    }

    /// The oldest change that is due.
    pub(crate) fn take_change(&mut self, now: Duration) -> Option<DeviceChange> {
        self.next_change().filter(|&at| at <= now)?;
        self.changes.pop_front().map(|(_, change)| change)
    }
}

/// Outages that touch merge into one, and nothing follows a fatal error.
fn schedule(faults: &Faults) -> VecDeque<(Duration, DeviceChange)> {
    let mut edges: Vec<_> = faults
        .port_down
        .iter()
        .flat_map(|period| [Some(period.start), period.end()])
        .flatten()
        .filter(|&at| faults.fatal.is_none_or(|fatal| at < fatal))
        .collect();
    edges.sort_unstable();
    let mut changes = VecDeque::new();
    let mut down = false;
    for at in edges {
        if faults.port_is_down(at) != down {
            down = !down;
            let change = if down {
                DeviceChange::PortDown
            } else {
                DeviceChange::PortUp
            };
            changes.push_back((at, change));
        }
    }
    changes.extend(faults.fatal.map(|at| (at, DeviceChange::Fatal)));
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn api(faults: &str) -> ApiFaults {
        ApiFaults::new(&faults.parse().unwrap())
    }

    #[test]
    fn each_kind_is_counted_apart_and_fails_once() {
        let mut api = api("fail=write:2:LOC_LEN_ERR,fail=recv:1:LOC_ACCESS_ERR");
        let kinds = [
            OpKind::Write,
            OpKind::Read,
            OpKind::Write,
            OpKind::Write,
            OpKind::Recv,
        ];
        assert_eq!(
            kinds.map(|kind| api.fail(kind)),
            [
                None,
                None,
                Some(CrStatus::LOC_LEN_ERR),
                None,
                Some(CrStatus::LOC_ACCESS_ERR)
            ]
        );
    }

    #[test]
    fn only_the_first_messages_find_no_receive() {
        let mut api = api("rnr=2");
        assert_eq!(
            [(); 4].map(|()| api.force_rnr()),
            [true, true, false, false]
        );
    }

    #[test]
    fn overlapping_outages_merge_and_a_fatal_error_ends_them() {
        let mut api = api("port_down=5s+9s,port_down=2s+2s,port_down=1s+2s,fatal=6s");
        for (second, change) in [
            (1, DeviceChange::PortDown),
            (4, DeviceChange::PortUp),
            (5, DeviceChange::PortDown),
            (6, DeviceChange::Fatal),
        ] {
            let at = Duration::from_secs(second);
            assert_eq!(api.next_change(), Some(at));
            assert_eq!(api.take_change(at - Duration::from_nanos(1)), None);
            assert_eq!(api.take_change(at), Some(change));
        }
        assert_eq!(api.next_change(), None);
    }
}
