//! One context as a state machine. It has no socket, clock, thread or lock: the time and the
//! [`Link`] are arguments, and its randomness comes from a seed.
//!
//! [`objects`] has the control calls, [`queues`] what they create, and [`transport`] what carries
//! requests between contexts.

mod completions;
mod device;
mod failure;
mod ids;
mod objects;
mod queues;
mod report;
mod segments;
mod table;
mod transport;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use completions::{Bell, Records};
pub(crate) use objects::Queue;
use rand::SeedableRng;
use rand::rngs::StdRng;
pub(crate) use report::Topic;
use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use urma_provider_api::{ContextInfo, ContextTag, Eid, Error, JettyId, Result};

use self::completions::Completions;
use self::device::DeviceState;
use self::ids::Ids;
use self::objects::Objects;
use self::queues::{BufferPools, Endpoint, RecvQueue, RqKey, SendQueue, SqKey};
use self::report::Report;
use self::segments::Segments;
use self::transport::Transport;
use crate::counters::Tally;
use crate::limits::Limits;
use crate::net::Link;
use crate::observe::DeferredLog;
use crate::time::Instant;

/// What a context is created with.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) eid: Eid,
    pub(crate) eid_index: u32,
    pub(crate) uasid: u32,
    pub(crate) port_base: u16,
    pub(crate) limits: &'static Limits,
    pub(crate) seed: [u8; 32],
}

pub(crate) struct Engine {
    info: ContextInfo,
    limits: &'static Limits,
    /// The latest time that the driver has given.
    now: Instant,
    rng: StdRng,
    device: DeviceState,
    ids: Ids,
    objects: Objects,
    /// What a message to each id reaches.
    endpoints: FxHashMap<u32, Endpoint>,
    send_queues: SlotMap<SqKey, SendQueue>,
    recv_queues: SlotMap<RqKey, RecvQueue>,
    segments: Segments,
    completions: Completions,
    transport: Transport,
    pools: BufferPools,
    report: Report,
}

impl Engine {
    /// Binds the context's first port.
    pub(crate) fn new(
        setup: &Setup,
        now: Instant,
        link: &mut dyn Link,
        log: Arc<DeferredLog>,
    ) -> Result<Self> {
        let mut rng = StdRng::from_seed(setup.seed);
        let tag = ContextTag::unique();
        let uasid = setup.uasid & setup.limits.uasid_mask;
        let ids = Ids::new(setup.eid, setup.port_base, &mut rng, link)?;
        let mut report = Report::new(log);
        report.tally.contexts_opened = 1;
        Ok(Self {
            info: ContextInfo::new(tag, setup.eid, setup.eid_index, uasid),
            limits: setup.limits,
            now,
            device: DeviceState::default(),
            ids,
            objects: Objects::new(tag),
            endpoints: FxHashMap::default(),
            send_queues: SlotMap::default(),
            recv_queues: SlotMap::default(),
            segments: Segments::new(tag),
            completions: Completions::new(tag),
            transport: Transport::new(&mut rng, link.buffer_size()),
            pools: BufferPools::new(),
            report,
            rng,
        })
    }

    pub(crate) fn info(&self) -> ContextInfo {
        self.info
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.report.tally
    }

    pub(crate) fn log(&self) -> &DeferredLog {
        &self.report.log
    }

    #[cold]
    pub(crate) fn note_refusal(&mut self, call: &str, topic: Topic, error: &dyn std::fmt::Display) {
        self.report.tally.calls_refused += 1;
        self.report.log(topic, format_args!("{call}: {error}"));
    }

    pub(crate) fn note_blocked_deletion(&mut self, call: &str, error: &Error) {
        self.report.tally.mistake_unacknowledged_events += 1;
        let line = format_args!("{call} is blocked: {}", error.reason());
        self.report.log(Topic::Mistake, line);
    }

    pub(crate) fn limits(&self) -> &'static Limits {
        self.limits
    }

    /// The port that carries all reliable traffic.
    pub(crate) fn first_port(&self) -> u16 {
        self.ids.first_port()
    }

    pub(crate) fn set_time(&mut self, now: Instant) {
        self.now = self.now.max(now);
        self.report.now = self.now;
    }

    /// No later than when [`handle_timers`](Self::handle_timers) next has work.
    pub(crate) fn next_timer(&self) -> Instant {
        self.transport
            .next_timer()
            .min(self.completions.next_timer())
            .min(self.device.next_timer())
    }

    /// Runs the timers that are due. `drained` says that no datagram waits, which might avert one.
    #[inline]
    pub(crate) fn handle_timers(&mut self, drained: bool) {
        /// Beyond this the process itself was held up, and its peers may have been too.
        const ON_TIME: Duration = Duration::from_millis(20);
        let due = self.next_timer();
        if due <= self.now {
            self.run_device_timer();
            self.completions.run_timers(self.now);
            self.run_transport_timers(drained && self.now.since(due) < ON_TIME);
        }
    }

    /// The next descriptor behind which something has come or gone.
    pub(crate) fn next_bell(&mut self) -> Option<Bell> {
        self.completions.bells.pop()
    }

    fn jetty_id(&self, id: u32) -> JettyId {
        JettyId::new(self.info.eid, self.info.uasid, id)
    }
}
