//! Gets requests ready to be watched, before the engine can touch their buffers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use urma_provider_api::{ContextTag, Sge};

use super::conflicts;
use super::objects::Objects;
use super::queue::{Queue, Summary, Watched};
use crate::check::budget::Budgets;
use crate::check::freedoms::Newcomers;
use crate::check::journal::Journal;
use crate::check::memory::{self, Memory, Overlap};
use crate::check::request::{Position, Remote, Request};
use crate::check::stack::Place;

/// What watching costs, roughly. A fixed price keeps the choice of requests apart from the load.
const REQUEST_COST: Duration = Duration::from_micros(4);
const BYTES_PER_NANOSECOND: u64 = 3;
/// More than any queue takes inline.
const MAX_INLINE: u64 = 4096;

/// The requests of one post, which is mostly one.
pub(super) type Few<T> = SmallVec<[T; 1]>;

/// A request of a post, as far as its arguments tell.
pub(super) struct Draft<'a> {
    pub(super) summary: Summary,
    pub(super) position: Position,
    pub(super) remote: Option<Remote>,
    pub(super) local: &'a [Sge],
    pub(super) is_inline: bool,
}

/// A request that the engine may yet refuse, so that nothing is said of it so far.
pub(super) struct Staged {
    summary: Summary,
    /// Boxed, since most requests of a long stream have none.
    watched: Option<Box<(Watched, Option<Overlap>)>>,
}

pub(super) struct Stage {
    pub(super) context: ContextTag,
    pub(super) journal: Journal,
    pub(super) memory: Arc<Memory>,
    pub(super) budgets: Budgets,
    pub(super) newcomers: Newcomers,
}

impl Stage {
    /// Watches a request if `posted` is known, which it is while the budget lasts.
    #[inline]
    pub(super) fn prepare(
        &mut self,
        draft: Draft<'_>,
        posted: Option<&Place>,
        queue: &mut Queue,
        objects: &Objects,
    ) -> Staged {
        if posted.is_none() {
            for sge in draft.local.iter().filter(|sge| sge.len > 0) {
                queue.lose_sight_of(addresses(sge), &self.memory);
            }
        }
        Staged {
            summary: draft.summary,
            watched: posted.map(|posted| Box::new(self.watch(draft, posted, queue, objects))),
        }
    }

    #[inline(never)]
    fn watch(
        &mut self,
        draft: Draft<'_>,
        posted: &Place,
        queue: &Queue,
        objects: &Objects,
    ) -> (Watched, Option<Overlap>) {
        let request = Arc::new(Request {
            context: self.context,
            label: draft.summary.label,
            position: draft.position,
            remote: draft.remote,
            posted: posted.stack.clone(),
        });
        let mut loans = self.memory.loans.lock();
        let mut watched = Watched {
            summary: draft.summary,
            request: request.clone(),
            loans: Vec::new(),
            inline: None,
            messages: loans.messages_to(self.context),
            moment: queue.pace.moment(),
        };
        let (mut copied, mut first_overlap) = (0, None);
        for sge in draft.local.iter().filter(|sge| sge.len > 0) {
            let range = addresses(sge);
            let watch = sge.seg.and_then(|seg| objects.segments.get(&seg));
            let overlap = if draft.is_inline {
                loans.share(&request, &range).1
            } else if let Some((id, overlap)) =
                watch.and_then(|watch| watch.lend(&mut loans, &request, sge))
            {
                copied += loans.copied_for(id) as u64;
                watched.loans.push((id, range));
                overlap
            } else {
                None
            };
            first_overlap = first_overlap.or(overlap);
        }
        if draft.is_inline && request.remote.is_some() {
            watched.inline = gather(draft.local);
        }
        let cost = REQUEST_COST + Duration::from_nanos(copied / BYTES_PER_NANOSECOND);
        self.budgets.for_place(posted.is_new).spend(cost);
        (watched, first_overlap)
    }

    /// The engine has taken the first `taken` requests, and refused the rest.
    pub(super) fn settle(&self, requests: Few<Staged>, taken: usize, queue: &mut Queue) {
        let is_refused = taken < requests.len();
        for (index, staged) in requests.into_iter().enumerate() {
            match staged.watched.map(|boxed| *boxed) {
                None if index >= taken => {}
                None => queue.add(staged.summary, None),
                Some((watched, _)) if index >= taken => {
                    watched.end(&mut self.memory.loans.lock(), false)
                }
                Some((watched, overlap)) => {
                    if let Some(overlap) = overlap {
                        overlap.report(&watched.request, &self.journal);
                    }
                    conflicts::check(queue, &watched, &self.memory.loans.lock(), &self.journal);
                    queue.add(staged.summary, Some(watched));
                }
            }
        }
        if is_refused {
            queue.regain_sight(&mut self.memory.loans.lock());
        }
    }
}

fn addresses(sge: &Sge) -> Range<usize> {
    sge.addr as usize..sge.addr.saturating_add(sge.len.into()) as usize
}

fn gather(sges: &[Sge]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for sge in sges.iter().filter(|sge| sge.len > 0) {
        let start = bytes.len();
        let len = Some(start as u64 + u64::from(sge.len)).filter(|&len| len <= MAX_INLINE)?;
        sge.addr.checked_add(len)?;
        bytes.resize(len as usize, 0);
        memory::read(sge.addr as usize, &mut bytes[start..]).then_some(())?;
    }
    Some(bytes)
}
