//! A send queue: starts requests in order, and makes their records in order, across all targets.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use urma_provider_api::{
    Cr, CrFlags, CrStatus, Error, JettyState, JfsCfg, JfsFlags, QueueHandle, Result, SegHandle,
    SendWr, Status, TargetHandle, WrFlags,
};

use super::admit::Admission;
use super::imports::{Destination, Imports};
use super::order::UnderWay;
use super::wqe::Wqe;
use crate::engine::commons::Commons;
use crate::engine::completions::{CqKey, Credit, Polled, Record};
use crate::engine::failure::Failure;
use crate::engine::report::{Report, Topic};
use crate::limits::Feature;
use crate::memory::InlineSource;

/// Requests are numbered from the last emptying: `first <= started <= posted()`.
pub(in crate::engine) struct SendQueue {
    owner: QueueHandle,
    id: u32,
    cfg: JfsCfg,
    cq: CqKey,
    /// The target of an RC jetty.
    bound: Option<(TargetHandle, Destination)>,
    state: JettyState,
    wqes: VecDeque<Wqe>,
    /// The number of `wqes[0]`.
    first: u64,
    started: u64,
    under_way: UnderWay,
    polled: Arc<Polled>,
    /// How many slots the records made or promised so far will free.
    promised_slots: u64,
    markers_made: u64,
    /// The markers of these moves come once all that has started has its record (ST-8, ST-9).
    owes_suspend_marker: bool,
    owes_error_marker: bool,
}

impl SendQueue {
    pub(in crate::engine) fn new(owner: QueueHandle, id: u32, cfg: JfsCfg, cq: CqKey) -> Self {
        Self {
            owner,
            id,
            cfg,
            cq,
            bound: None,
            state: JettyState::Ready,
            wqes: VecDeque::new(),
            first: 0,
            started: 0,
            under_way: UnderWay::default(),
            polled: Arc::default(),
            promised_slots: 0,
            markers_made: 0,
            owes_suspend_marker: false,
            owes_error_marker: false,
        }
    }

    pub(in crate::engine) fn id(&self) -> u32 {
        self.id
    }

    pub(in crate::engine) fn cfg(&self) -> &JfsCfg {
        &self.cfg
    }

    pub(in crate::engine) fn state(&self) -> JettyState {
        self.state
    }

    pub(in crate::engine) fn bound(&self) -> Option<(TargetHandle, Destination)> {
        self.bound
    }

    pub(super) fn bind(&mut self, bound: Option<(TargetHandle, Destination)>) {
        self.bound = bound;
    }

    /// How many requests have been posted, and how many slots polling has freed.
    pub(in crate::engine) fn indexes(&self) -> [u64; 2] {
        [self.posted(), self.polled.slots()]
    }

    fn posted(&self) -> u64 {
        self.first + self.wqes.len() as u64
    }

    /// A request that has started and has no record yet.
    pub(in crate::engine) fn wqe(&self, number: u64) -> &Wqe {
        &self.wqes[(number - self.first) as usize]
    }

    pub(super) fn attach(&self, commons: &mut Commons) {
        commons.completions[self.cq].attach(self.id, self.cfg.depth, &mut commons.report);
    }

    pub(super) fn detach(&self, commons: &mut Commons) {
        commons.completions[self.cq].detach(self.id, self.owner);
    }

    #[inline]
    pub(super) fn post(
        &mut self,
        wr: &SendWr<'_>,
        imports: &Imports,
        inline: &InlineSource,
        commons: &mut Commons,
    ) -> Result<()> {
        if self.posted() - self.polled.slots() >= self.cfg.depth.into() {
            return Err(self.refuse_full(&mut commons.report));
        }
        let admission = Admission {
            id: self.id,
            cfg: &self.cfg,
            bound: self.bound.as_ref().map(|(_, destination)| destination),
            imports,
            inline,
        };
        self.wqes.push_back(admission.admit(wr, commons)?);
        if wr.flags.contains(WrFlags::SIGNALLED) {
            self.promised_slots = self.posted();
        }
        Ok(())
    }

    #[cold]
    fn refuse_full(&self, report: &mut Report) -> Error {
        if self.promised_slots + u64::from(self.cfg.depth) > self.posted() {
            return Error::new(
                Status::ENOMEM,
                "the send queue is full; poll its JFC to free slots [POST-3]",
            );
        }
        report.tally.mistake_unsignalled_queue_full += 1;
        let line = format_args!(
            "{self} is full of unsignalled requests, which no poll will ever free; signal one in every {} [POST-5]",
            self.cfg.depth
        );
        report.log(Topic::Mistake, line);
        Error::new(
            Status::ENOMEM,
            "the send queue is full of unsignalled requests, whose slots only a signalled one frees [POST-5]",
        )
    }

    /// The number of the next request for the initiator to carry, if one may start. This is the one
    /// place where a request is chosen. Those that go nowhere end here.
    #[inline]
    pub(super) fn next_to_start(&mut self, report: &mut Report) -> Option<u64> {
        while self.state == JettyState::Ready {
            let number = self.started;
            let wqe = self.wqes.get_mut((number - self.first) as usize)?;
            if !self.under_way.lets_start(wqe, self.cfg.flags) {
                break;
            }
            self.started += 1;
            self.under_way.add(wqe);
            match wqe.take_local_result() {
                Some(result) => self.finish(number, result, report),
                None => return Some(number),
            }
        }
        None
    }

    /// Notes how a request ended. Its record waits for [`make_records`](Self::make_records).
    #[inline]
    pub(super) fn finish(&mut self, number: u64, result: Result<(), Failure>, report: &mut Report) {
        let wqe = &mut self.wqes[(number - self.first) as usize];
        self.under_way.remove(wqe);
        match result {
            Ok(()) => {
                wqe.end(CrStatus::SUCCESS);
                report.tally.requests_completed += 1;
                report.tally.request_bytes += u64::from(wqe.len());
            }
            Err(failure) => {
                wqe.end(failure.status());
                self.note_failure(number, failure, report);
            }
        }
    }

    #[cold]
    fn note_failure(&mut self, number: u64, failure: Failure, report: &mut Report) {
        report.tally.requests_failed += 1;
        let line = format_args!("{self}: {} failed with {failure}", self.wqe(number));
        report.log(failure.topic(), line);
        if self.state == JettyState::Ready && self.cfg.flags.contains(JfsFlags::ERROR_SUSPEND) {
            self.enter(JettyState::Suspended);
        }
    }

    /// Whether it waits for its requests to end, before it says that it is SUSPENDED.
    pub(in crate::engine) fn is_suspending(&self) -> bool {
        self.owes_suspend_marker
    }

    /// Makes the records of what has ended, up to the first request that has not.
    #[inline]
    pub(super) fn make_records(&mut self, commons: &mut Commons) {
        while let Some(wqe) = self.wqes.front()
            && let Some(status) = wqe.outcome()
        {
            if status != CrStatus::SUCCESS || wqe.has(WrFlags::SIGNALLED) {
                let slots = self.first + 1;
                self.push(
                    self.record_of(wqe, status),
                    Credit::SlotsUpTo(slots),
                    commons,
                );
                self.promised_slots = self.promised_slots.max(slots);
            }
            self.retire(commons);
        }
        if self.owes_marker() && self.first == self.started {
            self.make_markers(commons);
        }
    }

    fn owes_marker(&self) -> bool {
        self.owes_suspend_marker || self.owes_error_marker
    }

    #[cold]
    fn make_markers(&mut self, commons: &mut Commons) {
        if std::mem::take(&mut self.owes_suspend_marker) {
            let status = match commons.limits.require(Feature::SuspendDone) {
                Ok(()) => CrStatus::WR_SUSPEND_DONE,
                Err(missing) => {
                    let line = format_args!("{self}: {}", missing.reason());
                    commons.report.log(Topic::Completion, line);
                    CrStatus::WR_FLUSH_ERR_DONE
                }
            };
            self.make_marker(status, commons);
        }
        if std::mem::take(&mut self.owes_error_marker) {
            self.make_marker(CrStatus::WR_FLUSH_ERR_DONE, commons);
        }
    }

    fn make_marker(&mut self, status: CrStatus, commons: &mut Commons) {
        self.markers_made += 1;
        self.push(self.record(status), Credit::Marker, commons);
    }

    #[inline(always)]
    fn push(&self, cr: Cr, credit: Credit, commons: &mut Commons) {
        let record = Record {
            cr,
            polled: self.polled.clone(),
            credit,
        };
        commons
            .completions
            .push(self.cq, record, false, &mut commons.report);
    }

    fn is_jetty(&self) -> bool {
        matches!(self.owner, QueueHandle::Jetty(_))
    }

    fn record(&self, status: CrStatus) -> Cr {
        let mut cr = Cr::default();
        cr.status = status;
        cr.local_id = self.id;
        cr.queue = Some(self.owner);
        cr.flags.set(CrFlags::JETTY, self.is_jetty());
        cr
    }

    fn record_of(&self, wqe: &Wqe, status: CrStatus) -> Cr {
        let mut cr = self.record(status);
        cr.user_ctx = wqe.user_ctx();
        if matches!(status, CrStatus::SUCCESS | CrStatus::WR_UNHANDLED) {
            cr.completion_len = wqe.len();
        }
        cr
    }

    /// Removes the oldest request.
    #[inline]
    fn retire(&mut self, commons: &mut Commons) {
        self.wqes[0].release(commons);
        self.wqes.pop_front();
        self.first += 1;
    }

    /// Makes a move that has been checked.
    pub(super) fn enter(&mut self, state: JettyState) {
        self.state = state;
        self.owes_suspend_marker |= state == JettyState::Suspended;
        self.owes_error_marker |= state == JettyState::Error;
    }

    /// Forgets every request, with no record, and becomes READY (ST-5).
    pub(super) fn empty(&mut self, commons: &mut Commons) {
        self.wqes.iter_mut().for_each(|wqe| wqe.release(commons));
        *self = Self {
            bound: self.bound,
            ..Self::new(self.owner, self.id, self.cfg, self.cq)
        };
    }

    /// Hands back requests that never started, once the marker has been polled (ST-12).
    pub(super) fn flush(&mut self, crs: &mut [Cr], commons: &mut Commons) -> usize {
        if self.owes_marker() || self.markers_made == 0 || self.polled.markers() < self.markers_made
        {
            return 0;
        }
        let count = crs.len().min(self.wqes.len());
        for slot in &mut crs[..count] {
            let wqe = &self.wqes[0];
            *slot = self.record_of(wqe, CrStatus::WR_UNHANDLED);
            if let Some(message) = wqe.work().and_then(|work| work.request.message()) {
                slot.imm_data = message.value.get();
            }
            self.retire(commons);
        }
        self.started = self.first;
        self.polled.apply(Credit::SlotsUpTo(self.first));
        count
    }

    /// A request that may yet touch the segment.
    pub(super) fn user_of(&self, seg: SegHandle) -> Option<&Wqe> {
        let live = match self.state {
            JettyState::Ready => self.wqes.len(),
            _ => (self.started - self.first) as usize,
        };
        (self.wqes.iter().take(live))
            .find(|wqe| wqe.outcome().is_none() && wqe.buffers().segs().any(|used| used == seg))
    }
}

impl fmt::Display for SendQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.is_jetty() { "jetty" } else { "JFS" };
        write!(f, "{noun} {}", self.id)
    }
}
