//! A send queue: takes requests up in order, and completes them in order, across all targets.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use urma_provider_api::{
    Cr, CrFlags, CrStatus, Eid, JettyGrpHandle, JettyState, JfsCfg, JfsFlags, PlaceOrder,
    QueueHandle, TargetHandle, TargetType, Token, TransMode, WrFlags,
};

use super::{BufferPools, Buffers, RqKey, SqKey};
use crate::engine::completions::{CqKey, Credit, Polled};
use crate::engine::failure::Failure;
use crate::engine::transport::{Progress, StreamKey};
use crate::engine::{Engine, Topic};
use crate::limits::Feature;
use crate::wire::frame::Request;

/// A remote queue, as a request needs it.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Destination {
    pub(in crate::engine) eid: Eid,
    pub(in crate::engine) id: u32,
    pub(in crate::engine) target_type: TargetType,
    pub(in crate::engine) token: Token,
}

/// A posted send request.
pub(in crate::engine) struct Wqe {
    pub(in crate::engine) user_ctx: u64,
    pub(in crate::engine) flags: WrFlags,
    pub(in crate::engine) place_order: PlaceOrder,
    /// What to ask of the queue with which EID and id. A NOP has none.
    pub(in crate::engine) work: Option<(Request, Eid, u32)>,
    pub(in crate::engine) buffers: Buffers,
    pub(in crate::engine) len: u32,
    /// The post found that it must fail.
    pub(in crate::engine) doomed: Option<Box<Failure>>,
    pub(in crate::engine) outcome: Option<CrStatus>,
    pub(in crate::engine) progress: Progress,
}

impl Wqe {
    pub(in crate::engine) fn request(&self) -> Option<&Request> {
        self.work.as_ref().map(|(request, ..)| request)
    }

    pub(in crate::engine) fn fetches(&self) -> bool {
        self.request().is_some_and(Request::fetches)
    }
}

impl fmt::Display for Wqe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((request, eid, id)) = &self.work else {
            return write!(f, "NOP (user_ctx {:#x})", self.user_ctx);
        };
        write!(
            f,
            "{request} of {} bytes (user_ctx {:#x}) to queue {id} at {eid}",
            self.len, self.user_ctx
        )?;
        match request.access() {
            Some(access) => write!(f, ", {access}"),
            None => Ok(()),
        }
    }
}

/// What a jetty has beyond a JFS.
pub(in crate::engine) struct JettySide {
    pub(in crate::engine) rq: RqKey,
    pub(in crate::engine) recv_cq: CqKey,
    pub(in crate::engine) group: Option<JettyGrpHandle>,
    pub(in crate::engine) bound: Option<(TargetHandle, Destination)>,
}

/// Requests are numbered from the last emptying: `first <= taken_up <= posted()`.
pub(in crate::engine) struct SendQueue {
    pub(in crate::engine) owner: QueueHandle,
    pub(in crate::engine) id: u32,
    pub(in crate::engine) cfg: JfsCfg,
    pub(in crate::engine) cq: CqKey,
    pub(in crate::engine) jetty: Option<JettySide>,
    pub(in crate::engine) state: JettyState,
    pub(in crate::engine) wqes: VecDeque<Wqe>,
    /// The number of `wqes[0]`.
    pub(in crate::engine) first: u64,
    pub(in crate::engine) taken_up: u64,
    /// Unfinished requests that have been taken up: READs and atomics, and ordered ones.
    fetching: u32,
    ordered: u32,
    /// How many streams carry its requests, and the one used last.
    pub(in crate::engine) streams: u32,
    pub(in crate::engine) last_stream: StreamKey,
    pub(in crate::engine) polled: Arc<Polled>,
    /// How many slots the records made or promised so far will free.
    pub(super) promised_slots: u64,
    markers_made: u64,
    owes_suspend_marker: bool,
}

impl SendQueue {
    pub(in crate::engine) fn new(
        owner: QueueHandle,
        id: u32,
        cfg: JfsCfg,
        cq: CqKey,
        jetty: Option<JettySide>,
    ) -> Self {
        Self {
            owner,
            id,
            cfg,
            cq,
            jetty,
            state: JettyState::Ready,
            wqes: VecDeque::new(),
            first: 0,
            taken_up: 0,
            fetching: 0,
            ordered: 0,
            streams: 0,
            last_stream: StreamKey::default(),
            polled: Arc::default(),
            promised_slots: 0,
            markers_made: 0,
            owes_suspend_marker: false,
        }
    }

    pub(in crate::engine) fn posted(&self) -> u64 {
        self.first + self.wqes.len() as u64
    }

    pub(in crate::engine) fn find(&self, number: u64) -> Option<&Wqe> {
        self.wqes
            .get(usize::try_from(number.checked_sub(self.first)?).ok()?)
    }

    pub(in crate::engine) fn wqe(&mut self, number: u64) -> &mut Wqe {
        &mut self.wqes[(number - self.first) as usize]
    }

    fn record(&self, status: CrStatus) -> Cr {
        let mut cr = Cr::default();
        (cr.status, cr.local_id, cr.queue) = (status, self.id, Some(self.owner));
        cr.flags.set(CrFlags::JETTY, self.jetty.is_some());
        cr
    }

    fn record_of(&self, wqe: &Wqe, status: CrStatus) -> Cr {
        let mut cr = self.record(status);
        cr.user_ctx = wqe.user_ctx;
        if matches!(status, CrStatus::SUCCESS | CrStatus::WR_UNHANDLED) {
            cr.completion_len = wqe.len;
        }
        cr
    }

    /// Removes the oldest request.
    #[inline]
    fn retire(&mut self, pools: &mut BufferPools) {
        pools.recycle(std::mem::take(&mut self.wqes[0].buffers));
        self.wqes.pop_front();
        self.first += 1;
    }
}

impl fmt::Display for SendQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            if self.jetty.is_some() { "jetty" } else { "JFS" },
            self.id
        )
    }
}

impl Engine {
    /// Takes up what may start, and makes the records of what has ended.
    pub(in crate::engine) fn advance_send_queue(&mut self, key: SqKey) {
        while self.may_take_up(key) {
            self.take_up(key);
        }
        let queue = &mut self.send_queues[key];
        while let Some(wqe) = queue.wqes.front()
            && let Some(status) = wqe.outcome
        {
            if status != CrStatus::SUCCESS || wqe.flags.contains(WrFlags::SIGNALLED) {
                let (cr, slots) = (queue.record_of(wqe, status), queue.first + 1);
                queue.promised_slots = queue.promised_slots.max(slots);
                let credit = (&queue.polled, Credit::SlotsUpTo(slots));
                self.completions
                    .push(queue.cq, cr, false, credit, &mut self.report);
            }
            queue.retire(&mut self.pools);
        }
        if queue.owes_suspend_marker {
            self.finish_suspending(key);
        }
    }

    fn may_take_up(&self, key: SqKey) -> bool {
        let queue = &self.send_queues[key];
        let Some(wqe) = queue
            .find(queue.taken_up)
            .filter(|_| queue.state == JettyState::Ready)
        else {
            return false;
        };
        if queue.cfg.flags.contains(JfsFlags::OUTORDER_COMP) {
            return true; // ORD-6
        }
        if wqe.flags.contains(WrFlags::FENCE) && queue.fetching > 0 {
            return false;
        }
        // A stream keeps its own order, so on the queue's only stream STRONG need not wait,
        // unless a failure before it must keep it from running (ST-7).
        wqe.place_order != PlaceOrder::Strong
            || queue.ordered == 0
            || (queue.fetching == 0
                && queue.streams == 1
                && !queue.cfg.flags.contains(JfsFlags::ERROR_SUSPEND)
                && self.continues_stream(queue.last_stream, wqe))
    }

    fn take_up(&mut self, key: SqKey) {
        let queue = &mut self.send_queues[key];
        let (number, mode) = (queue.taken_up, queue.cfg.trans_mode);
        let wqe = queue.wqe(number);
        let (fetches, ordered) = (wqe.fetches(), wqe.place_order != PlaceOrder::None);
        let (doomed, is_nop) = (wqe.doomed.take(), wqe.work.is_none());
        queue.taken_up += 1;
        queue.fetching += u32::from(fetches);
        queue.ordered += u32::from(ordered);
        let result = match doomed {
            Some(failure) => Err(*failure),
            None if is_nop => Ok(()),
            None if mode == TransMode::Um => self.send_unreliable(key, number),
            None => match self.join_stream(key, number) {
                Ok(()) => return,
                failed => failed,
            },
        };
        self.finish_request(key, number, result);
    }

    /// Notes how a request ended. Its record waits for [`Engine::advance_send_queue`].
    pub(in crate::engine) fn finish_request(
        &mut self,
        key: SqKey,
        number: u64,
        result: Result<(), Failure>,
    ) {
        let queue = &mut self.send_queues[key];
        let wqe = queue.wqe(number);
        wqe.outcome = Some(result.err().map_or(CrStatus::SUCCESS, Failure::status));
        let (fetches, ordered, len) = (wqe.fetches(), wqe.place_order != PlaceOrder::None, wqe.len);
        queue.fetching -= u32::from(fetches);
        queue.ordered -= u32::from(ordered);
        let Err(failure) = result else {
            self.report.tally.requests_completed += 1;
            self.report.tally.request_bytes += u64::from(len);
            return;
        };
        self.report.tally.requests_failed += 1;
        if let Some(wqe) = queue.find(number) {
            self.report.log(
                failure.topic(),
                format_args!("{queue}: {wqe} failed with {failure}"),
            );
        }
        if queue.state == JettyState::Ready && queue.cfg.flags.contains(JfsFlags::ERROR_SUSPEND) {
            (queue.state, queue.owes_suspend_marker) = (JettyState::Suspended, true);
        }
    }

    /// Requests in flight run to their end before the marker, but none waits for a receive.
    fn finish_suspending(&mut self, key: SqKey) {
        if self.abort_streams(key, true) {
            return self.advance_send_queue(key);
        }
        let queue = &mut self.send_queues[key];
        if queue.first == queue.taken_up {
            queue.owes_suspend_marker = false;
            let status = match self.limits.require(Feature::SuspendDone) {
                Ok(()) => CrStatus::WR_SUSPEND_DONE,
                Err(missing) => {
                    let line = format_args!("{queue}: {}", missing.reason());
                    self.report.log(Topic::Completion, line);
                    CrStatus::WR_FLUSH_ERR_DONE
                }
            };
            self.make_marker(key, status);
        }
    }

    fn make_marker(&mut self, key: SqKey, status: CrStatus) {
        let queue = &mut self.send_queues[key];
        queue.markers_made += 1;
        self.completions.push(
            queue.cq,
            queue.record(status),
            false,
            (&queue.polled, Credit::Marker),
            &mut self.report,
        );
    }

    /// Makes a move that has been checked.
    pub(in crate::engine) fn enter_send_state(&mut self, key: SqKey, state: JettyState) {
        self.send_queues[key].state = state;
        match state {
            JettyState::Suspended => {
                self.send_queues[key].owes_suspend_marker = true;
                self.advance_send_queue(key);
            }
            JettyState::Error => {
                self.abort_streams(key, false);
                self.advance_send_queue(key);
                self.abandon_receives_of_jetty(key, true);
                self.make_marker(key, CrStatus::WR_FLUSH_ERR_DONE);
            }
            JettyState::Ready => self.empty_send_queue(key),
            _ => {}
        }
    }

    /// Forgets every request, with no record (ST-5). The state must already be the new one.
    pub(in crate::engine) fn empty_send_queue(&mut self, key: SqKey) {
        let state = std::mem::replace(&mut self.send_queues[key].state, JettyState::Reset);
        self.abort_streams(key, false);
        let old = &mut self.send_queues[key];
        *old = SendQueue {
            state,
            ..SendQueue::new(old.owner, old.id, old.cfg, old.cq, old.jetty.take())
        };
    }

    /// Hands back requests that were never taken up, once the marker has been polled (ST-12).
    pub(in crate::engine) fn flush_send_queue(&mut self, key: SqKey, crs: &mut [Cr]) -> usize {
        let queue = &mut self.send_queues[key];
        if queue.markers_made == 0 || queue.polled.markers() < queue.markers_made {
            return 0;
        }
        let mut count = 0;
        for slot in crs {
            let Some(wqe) = queue.wqes.front() else {
                break;
            };
            let mut cr = queue.record_of(wqe, CrStatus::WR_UNHANDLED);
            if let Some(Request::Send(message) | Request::WriteImm(_, message)) = wqe.request() {
                cr.imm_data = message.value.get();
            }
            (*slot, count) = (cr, count + 1);
            queue.retire(&mut self.pools);
        }
        queue.taken_up = queue.first;
        queue.polled.apply(Credit::SlotsUpTo(queue.first));
        count
    }
}
