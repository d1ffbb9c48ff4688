//! Failures on demand: what can be asked for, and the parts that decide when each one strikes.
//!
//! Nothing here does I/O. `now` is always the time since the faults were set.

mod api;
mod calls;
mod handshake;
mod injector;
mod kinds;
mod ports;
mod syntax;
#[cfg(test)]
mod tests;
mod units;

use std::time::Duration;

use urma_provider_api::{Error, Result};

pub(crate) use api::{ApiFaults, DeviceChange, OpCounts, Strike};
pub(crate) use calls::{Ledger, Rationed};
pub(crate) use handshake::{Handshaking, Reach};
pub(crate) use injector::Injector;
pub use kinds::{
    FailedCall, FailedOp, FailedQueue, OpKind, Outage, Partition, Period, Quota, Resource,
};
use kinds::{call_statuses, failable_calls, failure_statuses, queue_events};
pub(crate) use ports::PortOutages;

/// Delayed datagrams are held in memory.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// Keeps every deadline far from overflow.
const MAX_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
const MIN_RATE: u64 = 1000;
/// Lists are searched at each operation.
const MAX_REPEATS: usize = 4096;

/// What goes wrong on purpose. The default is nothing.
///
/// Faults of the link strike the datagrams that this provider sends. Times count from when the
/// faults are set. The text form is that of `SOFT_URMA_FAULTS`:
///
/// ```
/// let faults: soft_urma::Faults = "loss=0.5%, delay=200us, fail=write:3:ACK_TIMEOUT_ERR".parse()?;
/// assert_eq!(faults.loss, 0.5);
/// assert_eq!(faults.to_string().parse(), Ok(faults));
/// # Ok::<(), urma_provider_api::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Faults {
    /// The percentage of datagrams that are dropped.
    pub loss: f64,
    /// The percentage of datagrams that arrive twice.
    pub dup: f64,
    /// The percentage of datagrams that are held back briefly, so that later ones overtake them.
    pub reorder: f64,
    /// The percentage of datagrams in which one byte changes.
    pub corrupt: f64,
    /// How long every datagram is delayed.
    pub delay: Duration,
    /// The longest random delay added to that.
    pub jitter: Duration,
    /// The link's speed in bits per second. Datagrams queue for up to 50 ms, then are dropped.
    pub rate: Option<u64>,
    /// When nothing gets out.
    pub partitions: Vec<Partition>,
    /// The operations that fail.
    pub fail: Vec<FailedOp>,
    /// How many of the first messages to arrive at each context find no receive, retries included.
    pub rnr: u64,
    /// When every port is down. Each change raises PORT_DOWN or PORT_ACTIVE.
    pub port_down: Vec<Period>,
    /// When the device fails for good, with DEV_FATAL.
    pub fatal: Option<Duration>,
    /// The seed of all random choices. Without one, a seed is drawn and printed.
    pub seed: Option<u64>,
    /// The operations at which their queue fails.
    pub fail_queues: Vec<FailedQueue>,
    /// The control calls that fail.
    pub fail_calls: Vec<FailedCall>,
    /// The resources that run out.
    pub quotas: Vec<Quota>,
    /// When particular ports are down, with the same events.
    pub outages: Vec<Outage>,
    /// When EID_CHANGE is raised, and each device's first EID gets another address.
    pub eid_change: Option<Duration>,
}

impl Faults {
    fn percentages(&self) -> [(&'static str, f64); 4] {
        [
            ("loss", self.loss),
            ("dup", self.dup),
            ("reorder", self.reorder),
            ("corrupt", self.corrupt),
        ]
    }

    /// Checks that every field is in range.
    pub(crate) fn validate(&self) -> Result<()> {
        let failures = self.fail.len() + self.fail_queues.len() + self.fail_calls.len();
        let repeats = [
            ("fail", failures),
            ("partition", self.partitions.len()),
            ("port_down", self.port_down.len() + self.outages.len()),
        ];
        for (key, count) in repeats {
            require(count <= MAX_REPEATS, key, "may be given 4096 times")?;
        }
        for (key, percent) in self.percentages() {
            require(
                (0.0..=100.0).contains(&percent),
                key,
                "must be from 0% to 100%",
            )?;
        }
        for (key, delay) in [("delay", self.delay), ("jitter", self.jitter)] {
            require(delay <= MAX_DELAY, key, "must be at most 60s")?;
        }
        let fast_enough = self.rate.is_none_or(|rate| rate >= MIN_RATE);
        require(fast_enough, "rate", "must be at least 1kbit")?;

        let partitions = self.partitions.iter().map(|cut| ("partition", cut.period));
        let outages = self.outages.iter().map(|outage| &outage.period);
        let outages = outages
            .chain(&self.port_down)
            .map(|&period| ("port_down", period));
        let moments = [("fatal", self.fatal), ("eid_change", self.eid_change)].into_iter();
        let moments = moments.filter_map(|(key, start)| Some((key, Period::new(start?, None))));
        for (key, period) in partitions.chain(outages).chain(moments) {
            require(
                period.length != Some(Duration::ZERO),
                key,
                "cannot last no time",
            )?;
            let last = period.end().unwrap_or(period.start);
            require(last <= MAX_TIME, key, "must lie within 30 days")?;
        }

        let resources = self.quotas.iter().map(|quota| quota.resource);
        require(are_distinct(resources), "quota", "names one resource twice")?;
        self.validate_failures()
    }

    fn validate_failures(&self) -> Result<()> {
        for op in &self.fail {
            let is_failure = failure_statuses().any(|status| status == op.status);
            require(is_failure, "fail", "needs a status that means failure")?;
        }
        for queue in &self.fail_queues {
            let fits = queue_events(queue.kind).contains(&queue.event);
            require(
                fits,
                "fail",
                "takes JFR_ERR for `recv`, and JETTY_ERR or JFS_ERR for the others",
            )?;
        }
        for call in &self.fail_calls {
            let is_known = failable_calls().any(|known| known == call.call);
            require(is_known, "fail", "needs the name of a control call")?;
            let is_failure = call_statuses().any(|status| status == call.status);
            require(is_failure, "fail", "needs a status that means failure")?;
        }
        let ops = self.fail.iter().map(|op| (op.kind, op.nth));
        let ops = ops.chain(self.fail_queues.iter().map(|queue| (queue.kind, queue.nth)));
        let calls = self.fail_calls.iter().map(|call| (&call.call, call.nth));
        let mut numbers = ops
            .clone()
            .map(|(_, nth)| nth)
            .chain(calls.clone().map(|(_, nth)| nth));
        require(
            numbers.all(|nth| nth > 0),
            "fail",
            "counts operations from 1",
        )?;
        require(
            are_distinct(ops) && are_distinct(calls),
            "fail",
            "names one operation twice",
        )
    }

    /// Those that strike datagrams on their way, and nothing else.
    pub(crate) fn of_the_link(&self) -> Self {
        Self {
            fail: Vec::new(),
            fail_queues: Vec::new(),
            rnr: 0,
            outages: Vec::new(),
            fatal: None,
            eid_change: None,
            ..self.clone()
        }
    }

    /// Whether a run depends on the seed.
    #[doc(hidden)] // For `urma run`, which draws one seed for all its processes.
    pub fn is_random(&self) -> bool {
        self.percentages().iter().any(|&(_, percent)| percent > 0.0) || !self.jitter.is_zero()
    }

    /// Whether datagrams must pass through an [`Injector`].
    pub(crate) fn touches_datagrams(&self) -> bool {
        self.is_random()
            || !self.delay.is_zero()
            || self.rate.is_some()
            || !self.partitions.is_empty()
            || !self.port_down.is_empty()
    }

    /// Whether datagrams need a checksum even on loopback.
    pub(crate) fn corrupts(&self) -> bool {
        self.corrupt > 0.0
    }

    pub(crate) fn port_is_down(&self, now: Duration) -> bool {
        self.port_down.iter().any(|period| period.contains(now))
    }
}

fn require(holds: bool, key: &str, rule: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "`{key}` {rule}; write it like `{}`",
            syntax::example(key).unwrap_or(key)
        ))),
    }
}

fn are_distinct<T: Eq + std::hash::Hash>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = std::collections::HashSet::new();
    items.all(|item| seen.insert(item))
}
