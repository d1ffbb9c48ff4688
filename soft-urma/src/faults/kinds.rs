//! The faults that take more than one number.

use std::net::IpAddr;
use std::time::Duration;

use urma_provider_api::wrap::CONTROL_CALLS;
use urma_provider_api::{CrStatus, EventType, Status};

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

    pub(super) fn end(self) -> Option<Duration> {
        self.length.map(|length| self.start.saturating_add(length))
    }

    pub(super) fn contains(self, now: Duration) -> bool {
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

    pub(crate) fn covers(&self, peer: IpAddr, now: Duration) -> bool {
        let is_meant = |only: IpAddr| only.to_canonical() == peer.to_canonical();
        self.period.contains(now) && self.peer.is_none_or(is_meant)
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
pub(super) fn failure_statuses() -> impl Iterator<Item = CrStatus> {
    (1..)
        .map(CrStatus::from_raw)
        .take_while(|status| status.name().is_some())
        .filter(|&status| !status.is_marker() && status != CrStatus::WR_UNHANDLED)
}

/// One operation at which its queue fails: it goes to ERROR, with an asynchronous event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedQueue {
    /// The operation's kind.
    pub kind: OpKind,
    /// Which one of that kind, counting from 1 in each context.
    pub nth: u64,
    /// JFR_ERR for a receive, and JETTY_ERR or JFS_ERR for the others. A send queue raises the one
    /// of those two that fits it.
    pub event: EventType,
}

impl FailedQueue {
    /// Fails the queue of the `nth` operation of this kind.
    pub const fn new(kind: OpKind, nth: u64, event: EventType) -> Self {
        Self { kind, nth, event }
    }
}

pub(super) fn queue_events(kind: OpKind) -> &'static [EventType] {
    match kind {
        OpKind::Recv => &[EventType::JfrErr],
        _ => &[EventType::JettyErr, EventType::JfsErr],
    }
}

/// One control call that fails, with no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedCall {
    /// Its name without `urma_`, such as `import_seg`.
    pub call: String,
    /// Which use of it, counting from 1 in each context.
    pub nth: u64,
    /// What it returns.
    pub status: Status,
}

impl FailedCall {
    /// Fails the `nth` use of `call` with `status`.
    pub fn new(call: &str, nth: u64, status: Status) -> Self {
        let call = call.to_owned();
        Self { call, nth, status }
    }
}

/// The calls that can be made to fail.
pub(super) fn failable_calls() -> impl Iterator<Item = &'static str> {
    let of_contexts = CONTROL_CALLS.iter().copied();
    let of_urma = of_contexts.filter(|call| !["async_fd", "wait_async_event"].contains(call));
    ["query_device", "create_context", "delete_context"]
        .into_iter()
        .chain(of_urma)
}

/// The statuses with which a call can fail.
pub(super) fn call_statuses() -> impl Iterator<Item = Status> {
    let statuses = (1..=Status::FAIL.raw()).map(Status::from_raw);
    statuses.filter(|status| status.name().is_some())
}

/// What a [`Quota`] limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// The bytes of registered memory.
    Registered,
    /// Contexts.
    Context,
    /// JFCEs.
    Jfce,
    /// JFCs.
    Jfc,
    /// JFSs.
    Jfs,
    /// JFRs.
    Jfr,
    /// Jetties.
    Jetty,
    /// Jetty groups.
    JettyGrp,
    /// Notifiers.
    Notifier,
    /// Registered segments.
    Seg,
    /// Token ids that were allocated by a call of their own.
    TokenId,
    /// Imported jetties, groups and JFRs.
    TargetJetty,
    /// Imported segments.
    TargetSeg,
}

impl Resource {
    pub(super) const NAMES: [(&str, Self); 13] = [
        ("registered", Self::Registered),
        ("context", Self::Context),
        ("jfce", Self::Jfce),
        ("jfc", Self::Jfc),
        ("jfs", Self::Jfs),
        ("jfr", Self::Jfr),
        ("jetty", Self::Jetty),
        ("jetty_grp", Self::JettyGrp),
        ("notifier", Self::Notifier),
        ("seg", Self::Seg),
        ("token_id", Self::TokenId),
        ("target_jetty", Self::TargetJetty),
        ("target_seg", Self::TargetSeg),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        let &(_, resource) = Self::NAMES.iter().find(|&&(known, _)| known == name)?;
        Some(resource)
    }
}

/// The most of a resource that a provider's contexts may hold together. More is ENOMEM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// Of what.
    pub resource: Resource,
    /// How much.
    pub limit: u64,
}

impl Quota {
    /// Allows `limit` of `resource`.
    pub const fn new(resource: Resource, limit: u64) -> Self {
        Self { resource, limit }
    }
}

/// A time during which one port, or all ports of one device, are down.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outage {
    /// When.
    pub period: Period,
    /// The device's name. A bonding device stands for its members.
    pub device: String,
    /// The port's number; `None` is all of them.
    pub port: Option<u32>,
}

impl Outage {
    /// The outage with this period and place.
    pub fn new(period: Period, device: &str, port: Option<u32>) -> Self {
        let device = device.to_owned();
        Self {
            period,
            device,
            port,
        }
    }
}
