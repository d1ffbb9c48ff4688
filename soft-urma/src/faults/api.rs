//! Faults that a program sees at the API: failed requests, RNR, and device events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use urma_provider_api::CrStatus;

use super::ports::changes;
use super::{Faults, OpKind};
use crate::limits::MAX_PORTS;
use crate::sync::global::AtomicU64;

/// Something that happens to the device at a set time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceChange {
    /// Any port of the device, whether or not the context's EID goes by it.
    Port {
        number: u32,
        is_down: bool,
    },
    /// Whether the ports that its EID does go by are down.
    CutOff(bool),
    Eid,
    Fatal,
}

impl DeviceChange {
    /// The changes that bring the ports to their state at `now`.
    pub(crate) fn of_ports_at(faults: &Faults, now: Duration) -> impl Iterator<Item = Self> {
        let port = move |number| Self::Port {
            number,
            is_down: has_outage(faults, number, now),
        };
        (0..MAX_PORTS as u32)
            .map(port)
            .chain([Self::CutOff(faults.port_is_down(now))])
    }
}

fn has_outage(faults: &Faults, port: u32, now: Duration) -> bool {
    let mut outages = faults.outages.iter();
    outages.any(|outage| outage.port == Some(port) && outage.period.contains(now))
}

/// What a fault does to an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strike {
    Operation(CrStatus),
    Queue,
}

/// How many operations of each [`OpKind`] there have been, while any was to fail.
#[derive(Debug, Default)]
pub(crate) struct OpCounts([AtomicU64; 5]);

impl OpCounts {
    fn reset(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }
}

/// The API faults that are still ahead of one context.
#[derive(Debug, Default)]
pub(crate) struct ApiFaults {
    strikes: Vec<(OpKind, u64, Strike)>,
    counts: Arc<OpCounts>,
    rnr_left: u64,
    changes: VecDeque<(Duration, DeviceChange)>,
}

impl ApiFaults {
    pub(crate) fn new(faults: &Faults, counts: Arc<OpCounts>) -> Self {
        let ops = faults
            .fail
            .iter()
            .map(|op| (op.kind, op.nth, Strike::Operation(op.status)));
        let queues = faults
            .fail_queues
            .iter()
            .map(|queue| (queue.kind, queue.nth, Strike::Queue));
        Self {
            strikes: ops.chain(queues).collect(),
            counts,
            rnr_left: faults.rnr,
            changes: schedule(faults),
        }
    }

    /// Takes other faults, and counts from the start.
    pub(crate) fn replace(&mut self, faults: &Faults) {
        self.counts.reset();
        *self = Self::new(faults, self.counts.clone());
    }

    /// Counts one operation, and gives the fault that strikes it, if any.
    #[inline]
    pub(crate) fn fail(&mut self, kind: OpKind) -> Option<Strike> {
        if self.strikes.is_empty() {
            return None;
        }
        let nth = self.counts.0[kind as usize].fetch_add(1, Relaxed) + 1;
        let mut strikes = self.strikes.iter();
        strikes
            .find(|strike| (strike.0, strike.1) == (kind, nth))
            .map(|&(.., strike)| strike)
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
    let mut all = Vec::new();
    for number in 0..MAX_PORTS as u32 {
        let outages = faults
            .outages
            .iter()
            .filter(|outage| outage.port == Some(number));
        let edges = changes(outages.map(|outage| &outage.period), |at| {
            has_outage(faults, number, at)
        });
        all.extend(
            edges
                .into_iter()
                .map(|(at, is_down)| (at, DeviceChange::Port { number, is_down })),
        );
    }
    let edges = changes(faults.port_down.iter(), |at| faults.port_is_down(at));
    all.extend(
        edges
            .into_iter()
            .map(|(at, is_down)| (at, DeviceChange::CutOff(is_down))),
    );
    all.extend(faults.eid_change.map(|at| (at, DeviceChange::Eid)));
    all.retain(|&(at, _)| faults.fatal.is_none_or(|fatal| at < fatal));
    all.sort_by_key(|&(at, _)| at);
    all.extend(faults.fatal.map(|at| (at, DeviceChange::Fatal)));
    all.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn api(faults: &str) -> ApiFaults {
        ApiFaults::new(&faults.parse().unwrap(), Arc::default())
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
                Some(Strike::Operation(CrStatus::LOC_LEN_ERR)),
                None,
                Some(Strike::Operation(CrStatus::LOC_ACCESS_ERR))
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
            (1, DeviceChange::CutOff(true)),
            (4, DeviceChange::CutOff(false)),
            (5, DeviceChange::CutOff(true)),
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
