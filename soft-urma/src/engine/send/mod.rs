//! The send room: admits requests, hands out those that may start, takes their outcomes, and makes
//! their records. It knows nothing of how they travel.

mod admit;
mod imports;
mod order;
mod queue;
#[cfg(test)]
pub(super) mod tests;
mod wqe;

use std::ops::{Index, Range};

pub(super) use imports::{Destination, Imports, Target};
pub(super) use queue::SendQueue;
use slotmap::SlotMap;
use urma_provider_api::{ContextTag, Cr, JettyState, ListError, SegHandle, SendWr, TargetHandle};
pub(super) use wqe::{Work, Wqe};

use super::agenda::Agenda;
use super::commons::Commons;
use super::failure::Failure;
use super::report::Report;
use crate::memory::InlineSource;
use crate::time::Instant;

slotmap::new_key_type! { pub(crate) struct SqKey; }

/// How some requests that were handed out have ended.
pub(super) struct Outcome {
    pub(super) queue: SqKey,
    pub(super) numbers: Range<u64>,
    pub(super) result: Result<(), Failure>,
}

impl Outcome {
    pub(super) fn of_one(queue: SqKey, number: u64, result: Result<(), Failure>) -> Self {
        Self {
            queue,
            numbers: number..number + 1,
            result,
        }
    }
}

pub(super) struct SendQueues {
    queues: SlotMap<SqKey, SendQueue>,
    imports: Imports,
    /// Queues that may have requests to start, or records to make.
    stirred: Vec<SqKey>,
    /// Queues that hold requests back, under checking.
    holding: Agenda<SqKey>,
}

impl SendQueues {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            queues: SlotMap::default(),
            imports: Imports::new(tag),
            stirred: Vec::new(),
            holding: Agenda::new(),
        }
    }

    pub(super) fn imports(&self) -> &Imports {
        &self.imports
    }

    pub(super) fn imports_mut(&mut self) -> &mut Imports {
        &mut self.imports
    }

    pub(super) fn add(&mut self, queue: SendQueue, commons: &mut Commons) -> SqKey {
        queue.attach(commons);
        self.queues.insert(queue)
    }

    /// Its requests must no longer be with the initiator, here and in [`empty`](Self::empty).
    pub(super) fn remove(&mut self, key: SqKey, commons: &mut Commons) {
        self.empty(key, commons);
        self.holding.cancel(key);
        self.stirred.retain(|&stirred| stirred != key);
        if let Some(queue) = self.queues.remove(key) {
            queue.detach(commons);
        }
    }

    /// Forgets a queue's requests, and makes it READY.
    pub(super) fn empty(&mut self, key: SqKey, commons: &mut Commons) {
        self.queues[key].empty(commons);
    }

    pub(super) fn enter(&mut self, key: SqKey, state: JettyState) {
        self.queues[key].enter(state);
        self.stir(key);
    }

    pub(super) fn bind(&mut self, key: SqKey, bound: Option<(TargetHandle, Destination)>) {
        self.queues[key].bind(bound);
    }

    pub(super) fn flush(&mut self, key: SqKey, crs: &mut [Cr], commons: &mut Commons) -> usize {
        self.queues[key].flush(crs, commons)
    }

    /// A request that may yet touch the segment, in words.
    pub(super) fn user_of(&self, seg: SegHandle) -> Option<String> {
        (self.queues.values()).find_map(|queue| {
            Some(format!(
                "a posted request of {queue}, {}",
                queue.user_of(seg)?
            ))
        })
    }

    /// Stops at the first request that is refused (POST-2).
    pub(super) fn post(
        &mut self,
        key: SqKey,
        wrs: &[SendWr<'_>],
        inline: &InlineSource,
        commons: &mut Commons,
    ) -> Result<(), ListError> {
        self.stir(key);
        let queue = &mut self.queues[key];
        for (index, wr) in wrs.iter().enumerate() {
            (queue.post(wr, &self.imports, inline, commons)).map_err(|error| error.at(index))?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn finish(&mut self, outcome: Outcome, report: &mut Report) {
        let queue = &mut self.queues[outcome.queue];
        for number in outcome.numbers {
            queue.finish(number, &outcome.result, report);
        }
        self.stir(outcome.queue);
    }

    fn stir(&mut self, key: SqKey) {
        if self.stirred.last() != Some(&key) {
            self.stirred.push(key);
        }
    }

    /// A queue to ask for its [next requests](Self::next_to_start), and then for its records.
    pub(super) fn next_stirred(&mut self) -> Option<SqKey> {
        self.stirred.pop()
    }

    #[inline]
    pub(super) fn next_to_start(&mut self, key: SqKey, report: &mut Report) -> Option<u64> {
        self.queues[key].next_to_start(report)
    }

    #[inline]
    pub(super) fn make_records(&mut self, key: SqKey, commons: &mut Commons) {
        let queue = &mut self.queues[key];
        queue.make_records(commons);
        if let Some(at) = queue.next_release() {
            self.holding.bring_forward(key, at);
        }
    }

    #[inline]
    pub(super) fn next_timer(&self) -> Instant {
        self.holding.next()
    }

    pub(super) fn run_timers(&mut self, now: Instant) {
        while let Some(key) = self.holding.pop_due(now) {
            self.stir(key);
        }
    }
}

impl Index<SqKey> for SendQueues {
    type Output = SendQueue;

    fn index(&self, key: SqKey) -> &SendQueue {
        &self.queues[key]
    }
}
