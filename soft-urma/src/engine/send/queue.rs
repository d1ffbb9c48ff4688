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
use crate::check::{Holds, Kind, Turn};
use crate::engine::commons::Commons;
use crate::engine::completions::{CqKey, Credit, Polled, Record};
use crate::engine::failure::Failure;
use crate::engine::report::{Report, Topic};
use crate::limits::Feature;
use crate::memory::InlineSource;
use crate::time::Instant;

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
    /// Only under checking.
    liberties: Option<Box<Liberties>>,
    polled: Arc<Polled>,
    /// How many slots the records made or promised so far will free.
    promised_slots: u64,
    markers_made: u64,
    /// The markers of these moves come once all that has started has its record (ST-8, ST-9).
    owes_suspend_marker: bool,
    owes_error_marker: bool,
}

/// How many requests are looked through for one whose record may come early.
const MAX_OVERTAKEN: usize = 32;

/// Where a queue has left the order of posting.
#[derive(Default)]
struct Liberties {
    /// Requests below `started` that have yet to start.
    holds: Holds,
    /// Requests from `first` on that have had their record.
    recorded: Vec<u64>,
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
            liberties: None,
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
        let records = self.cfg.depth + u32::from(commons.report.is_checking()); // With its marker.
        commons.completions[self.cq].attach(self.id, records, &mut commons.report);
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
            owner: self.owner,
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
        let line = format_args!(
            "{self} is full of unsignalled requests, which no poll will ever free; signal one in every {}",
            self.cfg.depth
        );
        report.found(Kind::UnsignalledQueueFull, line);
        Error::new(
            Status::ENOMEM,
            "the send queue is full of unsignalled requests, whose slots only a signalled one frees [POST-5]",
        )
    }

    /// The number of the next request for the initiator to carry, if one may start. This is the one
    /// place where a request is chosen. Those that go nowhere end here.
    #[inline]
    pub(super) fn next_to_start(&mut self, report: &mut Report) -> Option<u64> {
        loop {
            let number = match report.is_checking() {
                false => self.next_in_order().inspect(|_| self.started += 1)?,
                true => self.next_in_any_order(report)?,
            };
            let wqe = &mut self.wqes[(number - self.first) as usize];
            self.under_way.add(wqe);
            // A request that was held may find its queue in ERROR.
            let flushed = (self.state == JettyState::Error).then_some(Err(Failure::Flushed));
            match flushed.or_else(|| wqe.take_local_result()) {
                Some(result) => self.finish(number, &result, report),
                None => return Some(number),
            }
        }
    }

    #[inline]
    fn next_in_order(&self) -> Option<u64> {
        let wqe = self.wqes.get((self.started - self.first) as usize)?;
        let may_start =
            self.state == JettyState::Ready && self.under_way.lets_start(wqe, self.cfg.flags);
        may_start.then_some(self.started)
    }

    #[cold]
    fn next_in_any_order(&mut self, report: &mut Report) -> Option<u64> {
        // A queue that has left READY holds nothing back.
        let now = if self.state == JettyState::Ready {
            report.now()
        } else {
            Instant::NEVER
        };
        if let Some(number) = self.liberties.get_or_insert_default().holds.release(now) {
            return Some(number);
        }
        loop {
            let number = self.next_in_order()?;
            let ties = self.wqe(number).ties();
            let holds = &mut self.liberties.as_mut()?.holds;
            match holds.decide(number, ties, &self.cfg, report.freedoms()?, now) {
                Turn::Waits => return None,
                Turn::IsHeld => self.started += 1,
                Turn::Starts => {
                    self.started += 1;
                    return Some(number);
                }
            }
        }
    }

    /// When a request that is held back may start.
    #[inline]
    pub(super) fn next_release(&self) -> Option<Instant> {
        self.liberties.as_ref()?.holds.next_release()
    }

    /// Notes how a request ended. Its record waits for [`make_records`](Self::make_records).
    #[inline]
    pub(super) fn finish(
        &mut self,
        number: u64,
        result: &Result<(), Failure>,
        report: &mut Report,
    ) {
        let wqe = &mut self.wqes[(number - self.first) as usize];
        self.under_way.remove(wqe);
        match *result {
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
        if self.state != JettyState::Ready {
            return;
        }
        if failure == Failure::QueueBroken {
            // It starts nothing more, and is moved to ERROR before the engine's turn ends.
            self.state = JettyState::Suspended;
        } else if self.cfg.flags.contains(JfsFlags::ERROR_SUSPEND) {
            self.enter(JettyState::Suspended);
        }
    }

    /// A message is about to be retried for the eighth time (RNR-2).
    pub(in crate::engine) fn note_eighth_retry(&self, number: u64, report: &Report) {
        let wqe = self.wqe(number);
        let line = format_args!("{self}: {wqe} has found no receive through seven retries");
        report.found_of_message(Kind::ReliesOnEndlessRetries, self.owner, line);
    }

    /// Whether it waits for its requests to end, before it says that it is SUSPENDED.
    pub(in crate::engine) fn is_suspending(&self) -> bool {
        self.owes_suspend_marker
    }

    /// Makes the records of what has ended, up to the first request that has not.
    #[inline]
    pub(super) fn make_records(&mut self, commons: &mut Commons) {
        if self.liberties.is_some() && self.cfg.flags.contains(JfsFlags::OUTORDER_COMP) {
            self.make_early_records(commons);
        }
        while let Some(wqe) = self.wqes.front()
            && let Some(status) = wqe.outcome()
        {
            let recorded = self
                .liberties
                .as_ref()
                .map_or(&[][..], |liberties| &liberties.recorded);
            if recorded.contains(&self.first) {
                let first = self.first;
                (self.liberties.iter_mut())
                    .for_each(|liberties| liberties.recorded.retain(|&number| number != first));
            } else if status != CrStatus::SUCCESS || wqe.has(WrFlags::SIGNALLED) {
                let slots = self.first + 1 + recorded.len() as u64;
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

    /// Lets records overtake those of earlier signalled requests (ORD-5).
    #[cold]
    fn make_early_records(&mut self, commons: &mut Commons) {
        let Some(mut liberties) = self.liberties.take() else {
            return;
        };
        let signalled = self
            .wqes
            .iter()
            .take(MAX_OVERTAKEN)
            .take_while(|wqe| wqe.has(WrFlags::SIGNALLED));
        for (number, wqe) in (self.first..).zip(signalled).skip(1) {
            if wqe.outcome() == Some(CrStatus::SUCCESS)
                && !liberties.recorded.contains(&number)
                && (commons.report.freedoms())
                    .is_some_and(|freedoms| freedoms.take(Kind::SendRecordOrder, 8))
            {
                liberties.recorded.push(number);
                self.push(
                    self.record_of(wqe, CrStatus::SUCCESS),
                    Credit::OneSlot,
                    commons,
                );
            }
        }
        self.liberties = Some(liberties);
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
    #[inline(always)]
    fn retire(&mut self, commons: &mut Commons) {
        if let Some(mut wqe) = self.wqes.pop_front() {
            wqe.release(commons);
        }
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
