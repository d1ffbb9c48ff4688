//! A receive queue: the posted receives of one JFR.

use std::collections::VecDeque;
use std::sync::Arc;

use urma_provider_api::{
    Cr, CrFlags, CrOpcode, Element, Error, EventType, JfrCfg, JfrHandle, JfrState, QueueHandle,
    RecvWr, Result, Status,
};

use crate::check::Kind;
use crate::engine::commons::Commons;
use crate::engine::completions::{CqKey, Credit, Polled, Record};
use crate::engine::failure::Failure;
use crate::engine::memory::{Buffers, Guard, Segments, total_len};
use crate::engine::report::Report;
use crate::limits::Limit;
use crate::wire::Refusal;
use crate::wire::frame::Message;

/// Under checking, a message may take any of this many of the oldest receives.
const MAX_CHOICES: usize = 64;

/// A posted receive.
pub(super) struct Receive {
    user_ctx: u64,
    /// What the log calls it.
    shown_ctx: u64,
    /// A fault in its SGEs shows when a message comes (SEG-12).
    buffers: Result<Buffers, Box<Failure>>,
    len: u64,
}

impl Receive {
    /// Why it cannot take a message that stores `len` bytes, for both sides.
    #[inline(always)]
    pub(super) fn fault(&self, len: u32) -> Option<(Failure, Refusal)> {
        match &self.buffers {
            _ if u64::from(len) > self.len => {
                let failure = Failure::ReceiveTooShort {
                    message: len,
                    receive: self.len,
                };
                Some((failure, Refusal::ReceiveTooShort))
            }
            Err(failure) if len > 0 => Some((**failure, Refusal::ReceiveUnregistered)),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn store(
        &self,
        offset: u32,
        data: &[u8],
        segments: &Segments,
    ) -> Result<(), Failure> {
        match &self.buffers {
            Ok(buffers) if !data.is_empty() => buffers.scatter(offset, data, segments),
            _ => Ok(()),
        }
    }
}

/// The record that a receive will make, and where it goes.
pub(super) struct Delivery {
    pub(super) cq: CqKey,
    pub(super) cr: Cr,
    pub(super) solicited: bool,
    /// Its sender has not asked for `comp_order`.
    pub(super) is_unordered: bool,
}

pub(in crate::engine) struct RecvQueue {
    handle: JfrHandle,
    id: u32,
    cfg: JfrCfg,
    cq: CqKey,
    state: JfrState,
    receives: VecDeque<Receive>,
    /// How many receives are taken by messages that are still arriving.
    taken: u32,
    posted: u64,
    polled: Arc<Polled>,
    rx_threshold: u32,
    /// JFR_LIMIT comes once per setting (EVT-6).
    watches_threshold: bool,
    /// How many jetties share it.
    jetties: u32,
}

impl RecvQueue {
    pub(in crate::engine) fn new(handle: JfrHandle, id: u32, cfg: JfrCfg, cq: CqKey) -> Self {
        Self {
            handle,
            id,
            cfg,
            cq,
            state: JfrState::Ready,
            receives: VecDeque::new(),
            taken: 0,
            posted: 0,
            polled: Arc::default(),
            rx_threshold: 0,
            watches_threshold: false,
            jetties: 0,
        }
    }

    pub(in crate::engine) fn id(&self) -> u32 {
        self.id
    }

    pub(in crate::engine) fn cfg(&self) -> &JfrCfg {
        &self.cfg
    }

    pub(in crate::engine) fn state(&self) -> JfrState {
        self.state
    }

    pub(in crate::engine) fn rx_threshold(&self) -> u32 {
        self.rx_threshold
    }

    pub(in crate::engine) fn jetties(&self) -> u32 {
        self.jetties
    }

    /// How many receives have been posted, and how many slots polling has freed.
    pub(in crate::engine) fn indexes(&self) -> [u64; 2] {
        [self.posted, self.polled.slots()]
    }

    /// How many receives wait for a message.
    pub(in crate::engine) fn spare(&self) -> usize {
        self.receives.len()
    }

    pub(in crate::engine) fn has_half_filled(&self) -> bool {
        self.taken > 0
    }

    pub(super) fn attach(&self, commons: &mut Commons) {
        commons.completions[self.cq].attach(self.id, self.cfg.depth, &mut commons.report);
    }

    pub(super) fn detach(&self, commons: &mut Commons) {
        commons.completions[self.cq].detach(self.id, QueueHandle::Jfr(self.handle));
    }

    /// Notes a jetty that receives through it, and reports to `cq`.
    pub(super) fn add_jetty(&mut self, cq: CqKey, commons: &mut Commons) {
        self.jetties += 1;
        commons.completions[cq].attach(self.id, self.cfg.depth, &mut commons.report);
    }

    pub(super) fn remove_jetty(&mut self, cq: CqKey, jetty: QueueHandle, commons: &mut Commons) {
        self.jetties -= 1;
        commons.completions[cq].detach(self.id, jetty);
    }

    #[inline]
    pub(super) fn post(&mut self, wr: &RecvWr<'_>, commons: &mut Commons) -> Result<()> {
        if self.posted - self.polled.slots() >= self.cfg.depth.into() {
            return Err(Error::new(
                Status::ENOMEM,
                "the JFR is full; poll its records to free slots [POST-3]",
            ));
        }
        Limit::new(self.cfg.max_sge.into(), "OP-17").check(
            "the number of SGEs (limited by the JFR's max_sge)",
            wr.dst.len() as u64,
        )?;
        let buffers = Buffers::registered(wr.dst, &commons.segments, &mut commons.pools)?;
        self.receives.push_back(Receive {
            user_ctx: wr.user_ctx,
            shown_ctx: wr.shown_ctx.unwrap_or(wr.user_ctx),
            buffers,
            len: total_len(wr.dst),
        });
        self.posted += 1;
        if self.state == JfrState::Error {
            self.flush(commons);
        }
        Ok(())
    }

    pub(super) fn check(&self, message: &Message) -> Result<(), Refusal> {
        let guard = Guard {
            policy: self.cfg.token_policy,
            token: self.cfg.token,
        };
        match () {
            () if !guard.admits(message.token.get()) => Err(Refusal::WrongQueueToken),
            () if self.cfg.trans_mode.raw() != u32::from(message.trans_mode) => {
                Err(Refusal::WrongMode)
            }
            () if self.state != JfrState::Ready => Err(Refusal::QueueStopped),
            () => Ok(()),
        }
    }

    /// The next receive, which must come back to be [completed](Self::complete) or put back.
    #[inline(always)]
    pub(super) fn take(&mut self, commons: &mut Commons) -> Option<Receive> {
        let receive = match commons.report.freedoms() {
            None => self.receives.pop_front(),
            Some(freedoms) => {
                let choices = self.receives.len().min(MAX_CHOICES);
                self.receives
                    .remove(freedoms.pick(Kind::ReceiveChoice, choices))
            }
        }?;
        self.taken += 1;
        self.check_threshold(commons);
        Some(receive)
    }

    pub(super) fn put_back(&mut self, receive: Receive) {
        self.taken -= 1;
        self.receives.push_front(receive);
    }

    /// Where the record of a message to the JFR itself goes.
    #[inline(always)]
    pub(super) fn delivery(&self) -> Delivery {
        let mut cr = Cr::default();
        cr.flags = CrFlags::RECV;
        cr.local_id = self.id;
        cr.queue = Some(QueueHandle::Jfr(self.handle));
        Delivery {
            cq: self.cq,
            cr,
            solicited: false,
            is_unordered: false,
        }
    }

    #[inline(always)]
    pub(super) fn complete(
        &mut self,
        receive: Receive,
        delivery: Delivery,
        result: Result<(), Failure>,
        commons: &mut Commons,
    ) {
        let Delivery {
            cq,
            mut cr,
            solicited,
            is_unordered,
        } = delivery;
        self.taken -= 1;
        cr.user_ctx = receive.user_ctx;
        match result {
            Ok(()) => {
                commons.report.tally.receives_completed += 1;
                if cr.opcode == Some(CrOpcode::SendWithInv) {
                    commons
                        .segments
                        .revoke(cr.invalid_token_id, cr.invalid_token.0);
                }
            }
            Err(failure) => {
                cr.status = failure.status();
                cr.completion_len = 0;
                self.note_failure(&receive, failure, &mut commons.report);
            }
        }
        let record = Record {
            cr,
            polled: self.polled.clone(),
            credit: Credit::OneSlot,
        };
        // A flush comes with no datagram, at whose end a record that is kept back would be released.
        match is_unordered && result.is_ok() && commons.report.is_checking() {
            true => commons.completions.push_unordered(cq, record, solicited),
            false => commons
                .completions
                .push(cq, record, solicited, &mut commons.report),
        }
        commons.pools.recycle(receive.buffers.unwrap_or_default());
    }

    #[cold]
    fn note_failure(&self, receive: &Receive, failure: Failure, report: &mut Report) {
        let (id, user_ctx) = (self.id, receive.shown_ctx);
        report.tally.receives_failed += 1;
        let line =
            format_args!("JFR {id}: the receive with user_ctx {user_ctx:#x} failed with {failure}");
        report.log(failure.topic(), line);
        if failure == Failure::Unregistered && receive.buffers.is_ok() {
            let line = format_args!(
                "a segment was unregistered under a posted receive of JFR {id} \
                 (user_ctx {user_ctx:#x}), and a message came for it"
            );
            report.found(Kind::UnregisteredInUse, line);
        }
    }

    pub(super) fn set_threshold(&mut self, threshold: u32, commons: &mut Commons) {
        self.rx_threshold = threshold;
        self.watches_threshold = true;
        self.check_threshold(commons);
    }

    fn check_threshold(&mut self, commons: &mut Commons) {
        if self.watches_threshold && self.receives.len() < self.rx_threshold as usize {
            self.watches_threshold = false;
            commons
                .completions
                .raise(EventType::JfrLimit, Element::Jfr(self.handle));
        }
    }

    /// Makes a move that has been checked.
    pub(super) fn enter(&mut self, state: JfrState, commons: &mut Commons) {
        self.state = state;
        match state {
            JfrState::Error => self.flush(commons),
            JfrState::Ready => {
                self.receives.clear(); // ST-5
                self.posted = 0;
                self.polled = Arc::default();
            }
            _ => {}
        }
    }

    /// Completes every posted receive with WR_FLUSH_ERR (ST-16).
    #[cold]
    fn flush(&mut self, commons: &mut Commons) {
        while let Some(receive) = self.receives.pop_front() {
            self.taken += 1;
            self.complete(receive, self.delivery(), Err(Failure::Flushed), commons);
        }
    }
}
