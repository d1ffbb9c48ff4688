//! Failures on demand: what can be asked for, and the parts that decide when each one strikes.
//!
//! Nothing here does I/O. `now` is always the time since the faults were set.

mod api;
mod injector;
mod syntax;
mod units;

use std::net::IpAddr;
use std::time::Duration;

use urma_provider_api::{CrStatus, Error, Result};

pub(crate) use api::{ApiFaults, DeviceChange};
pub(crate) use injector::Injector;

/// Delayed datagrams are held in memory.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// Keeps every deadline far from overflow.
const MAX_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
const MIN_RATE: u64 = 1000;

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
    /// When the port is down. Each change raises PORT_DOWN or PORT_ACTIVE.
    pub port_down: Vec<Period>,
    /// When the device fails for good, with DEV_FATAL.
    pub fatal: Option<Duration>,
    /// The seed of all random choices. Without one, a seed is drawn and printed.
    pub seed: Option<u64>,
}

/// A stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Period {
    /// How long after the faults were set it begins.
    pub start: Duration,
    /// How long it lasts; `None` is for ever.
    pub length: Option<Duration>,
}

impl Period {
    /// The period with this start and length.
    pub const fn new(start: Duration, length: Option<Duration>) -> Self {
        Self { start, length }
    }

    fn end(self) -> Option<Duration> {
        self.length.map(|length| self.start.saturating_add(length))
    }

    fn contains(self, now: Duration) -> bool {
        self.start <= now && self.end().is_none_or(|end| now < end)
    }
}

/// A time during which outgoing datagrams are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// When.
    pub period: Period,
    /// The address that is cut off; `None` is all of them.
    pub peer: Option<IpAddr>,
}

impl Partition {
    /// The partition with this period and peer.
    pub const fn new(period: Period, peer: Option<IpAddr>) -> Self {
        Self { period, peer }
    }
}

/// The kinds of operation that [`FailedOp`] counts apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OpKind {
    /// A SEND, with or without immediate data or invalidation.
    Send,
    /// A WRITE, with or without immediate data or notification.
    Write,
    /// A READ.
    Read,
    /// Any atomic.
    Atomic,
    /// A receive, counted when a message consumes it.
    Recv,
}

/// One operation that completes with an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedOp {
    /// Its kind.
    pub kind: OpKind,
    /// Which one of that kind, counting from 1 in each context.
    pub nth: u64,
    /// The status of its completion record.
    pub status: CrStatus,
}

impl FailedOp {
    /// Fails the `nth` operation of this kind with `status`.
    pub const fn new(kind: OpKind, nth: u64, status: CrStatus) -> Self {
        Self { kind, nth, status }
    }
}

/// The statuses with which a request can fail.
fn failure_statuses() -> impl Iterator<Item = CrStatus> {
    (1..)
        .map(CrStatus::from_raw)
        .take_while(|status| status.name().is_some())
        .filter(|&status| !status.is_marker() && status != CrStatus::WR_UNHANDLED)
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
        let require = |holds: bool, key: &str, rule: &str| match holds {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "`{key}` {rule}; write it like `{}`",
                syntax::example(key).unwrap_or(key)
            ))),
        };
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
        let outages = self.port_down.iter().map(|&period| ("port_down", period));
        let fatal = self.fatal.map(|start| ("fatal", Period::new(start, None)));
        for (key, period) in partitions.chain(outages).chain(fatal) {
            require(
                period.length != Some(Duration::ZERO),
                key,
                "cannot last no time",
            )?;
            let last = period.end().unwrap_or(period.start);
            require(last <= MAX_TIME, key, "must lie within 30 days")?;
        }

        for (index, op) in self.fail.iter().enumerate() {
            require(op.nth > 0, "fail", "counts operations from 1")?;
            let is_failure = failure_statuses().any(|status| status == op.status);
            require(is_failure, "fail", "needs a status that means failure")?;
            let same = |other: &FailedOp| (other.kind, other.nth) == (op.kind, op.nth);
            require(
                !self.fail[..index].iter().any(same),
                "fail",
                "names one operation twice",
            )?;
        }
        Ok(())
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
