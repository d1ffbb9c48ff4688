//! What has been asked of the system, and done to it. Things are named by their index, for good.

use std::collections::VecDeque;
use std::time::Duration;

use urma_provider_api::{CrStatus, JettyId, PlaceOrder, TransMode};

use crate::memory::Buffer;
use crate::scenario::{JettySetup, MAX_HOSTS, Verb};

/// Counts actions. 0 is before all of them.
pub(crate) type Tick = usize;
/// The tick until which something lasts that has not ended.
pub(crate) const STILL: Tick = Tick::MAX;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) tick: Tick,
    /// The network's time, at the last action or record.
    pub(crate) now: Duration,
    pub(crate) queues: Vec<Queue>,
    pub(crate) requests: Vec<Request>,
    pub(crate) receives: Vec<Receive>,
    pub(crate) cells: Vec<Cell>,
    pub(crate) arrivals: usize,
    /// Between each two hosts, either way.
    pub(crate) cuts: [[Cuts; MAX_HOSTS]; MAX_HOSTS],
    /// Requests that have failed, and since when, until nothing of them can be on the way.
    pub(crate) failing: VecDeque<(Duration, usize)>,
    /// Until when so much was lost that the shortest `err_timeout` could pass by chance.
    pub(crate) stormy_until: Tick,
}

/// The times at which two hosts were cut apart.
#[derive(Default)]
pub(crate) struct Cuts {
    pub(crate) ended: Vec<std::ops::Range<Duration>>,
    pub(crate) since: Option<Duration>,
}

impl Cuts {
    /// For how long they were cut apart between two times.
    pub(crate) fn between(&self, start: Duration, end: Duration) -> Duration {
        let cuts = (self.ended.iter().cloned()).chain(self.since.map(|since| since..end));
        cuts.map(|cut| cut.end.saturating_sub(cut.start.max(start)))
            .sum()
    }
}

/// A jetty with its JFR.
pub(crate) struct Queue {
    pub(crate) host: usize,
    pub(crate) id: JettyId,
    pub(crate) mode: TransMode,
    pub(crate) setup: JettySetup,
    pub(crate) bound_to: Option<usize>,
    /// Requests without an outcome, oldest first, and since when there have been some.
    pub(crate) pending: VecDeque<usize>,
    pub(crate) busy_since: (Tick, Duration),
    /// Since when the oldest has been the oldest, at the latest.
    pub(crate) waiting_since: Duration,
    /// Receives without a record.
    pub(crate) posted: Vec<usize>,
    /// Until when it was told not to send, and when its jetty or JFR could not receive.
    pub(crate) halted_until: Tick,
    pub(crate) deaf_until: Tick,
    pub(crate) jfr_failed_until: Tick,
    /// When it went, with the records that nobody had polled.
    pub(crate) deleted_at: Option<Tick>,
    pub(crate) shortest_receive: usize,
    pub(crate) lost_receive_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Pending,
    Ended(CrStatus),
    /// Its queue was deleted first.
    Abandoned,
}

pub(crate) struct Request {
    pub(crate) queue: usize,
    pub(crate) target: usize,
    pub(crate) verb: Verb,
    pub(crate) len: usize,
    pub(crate) signalled: bool,
    pub(crate) order: PlaceOrder,
    pub(crate) fence: bool,
    pub(crate) wrong_token: bool,
    pub(crate) posted_at: Tick,
    /// Its queue's `busy_since`: it may share the fate of any request since then.
    pub(crate) exposed_since: (Tick, Duration),
    pub(crate) local: Buffer,
    pub(crate) lost_local_memory: bool,
    /// The remote memory that it names: its data's, then its notify word's.
    pub(crate) cells: Vec<usize>,
    pub(crate) outcome: Outcome,
    /// The number of the first request that was posted after its record.
    pub(crate) ended_before: usize,
    /// Its place among all receive records.
    pub(crate) arrival: Option<usize>,
    /// A later STRONG or fenced request took effect while this one had not.
    pub(crate) overtaken: bool,
    /// It failed so long ago that it can take no more effect.
    pub(crate) is_final: bool,
}

impl Request {
    pub(crate) fn succeeded(&self) -> bool {
        self.outcome == Outcome::Ended(CrStatus::SUCCESS)
    }

    pub(crate) fn was_flushed(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::Ended(CrStatus::WR_FLUSH_ERR | CrStatus::WR_UNHANDLED)
        )
    }

    /// False only where the rules promise that it has no effect.
    pub(crate) fn may_take_effect(&self) -> bool {
        let refused = [
            CrStatus::WR_UNHANDLED,
            CrStatus::RNR_RETRY_CNT_EXC_ERR,
            CrStatus::REM_UNSUPPORTED_REQ_ERR,
        ];
        !self.wrong_token && !refused.map(Outcome::Ended).contains(&self.outcome)
    }

    pub(crate) fn takes_receive(&self) -> bool {
        matches!(self.verb, Verb::Send | Verb::SendImm | Verb::WriteImm)
    }

    pub(crate) fn writes(&self) -> bool {
        matches!(self.verb, Verb::Write | Verb::WriteImm | Verb::WriteNotify)
    }

    pub(crate) fn fetches(&self) -> bool {
        matches!(self.verb, Verb::Read | Verb::Add)
    }

    pub(crate) fn route(&self) -> (usize, usize) {
        (self.queue, self.target)
    }
}

pub(crate) struct Receive {
    pub(crate) queue: usize,
    pub(crate) buffer: Buffer,
    pub(crate) posted_at: Tick,
}

/// A segment that requests name. It is a counter for anyone's atomics, or else is written and read
/// whole, on one route.
pub(crate) struct Cell {
    pub(crate) buffer: Buffer,
    /// `None` for a counter, which starts at 0.
    pub(crate) initial: Option<&'static [u8]>,
    /// The requests that name it, in posting order.
    pub(crate) users: Vec<usize>,
    /// What it held when the last request that could change it was over.
    pub(crate) at_rest: Option<Vec<u8>>,
    /// Failed atomics that a later one of their route showed not to have run.
    pub(crate) passed_over: Vec<usize>,
}
