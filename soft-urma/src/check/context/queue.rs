//! The requests that one send or receive queue has in flight.
//!
//! A request that will have a record goes to the engine with a ticket for its `user_ctx`, since the
//! program's own need not tell requests apart.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use urma_provider_api::{Cr, CrStatus, TargetHandle, TargetSegHandle};

use super::objects::Object;
use super::pace::{Moment, Pace};
use crate::check::memory::{LoanId, Loans, Memory};
use crate::check::request::{Label, Request, Verb};
use crate::check::stack::Stack;

/// Sets tickets apart from the `user_ctx` of a request that failed unsignalled.
const TICKET_MASK: u64 = 0xc4ec_7a1d_5b93_0000;
/// A queue that is emptied makes no more records, but may have some waiting to be polled.
const KEPT_FOR_CHANGES: u32 = 12;

/// What is kept of every request.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub(super) number: u64,
    pub(super) label: Label,
    pub(super) user_ctx: u64,
    pub(super) is_signalled: bool,
    pub(super) target: Option<TargetHandle>,
    pub(super) remote_segment: Option<TargetSegHandle>,
}

/// What is kept while the budget lasts.
pub(super) struct Watched {
    pub(super) summary: Summary,
    pub(super) request: Arc<Request>,
    pub(super) loans: Vec<(LoanId, Range<usize>)>,
    pub(super) inline: Option<Vec<u8>>,
    /// How many messages the context had had at the post.
    pub(super) messages: u64,
    pub(super) moment: Moment,
}

struct Ticket {
    summary: Summary,
    is_watched: bool,
    /// The queue's count at the post. After a change of state the request is no longer judged.
    state_changes: u32,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Whether a record vouches for all earlier requests.
    is_in_order: bool,
    posted: u64,
    state_changes: u32,
    tickets: FxHashMap<u64, Ticket>,
    watched: BTreeMap<u64, Watched>,
    unwatched_tickets: usize,
    /// The last unsignalled request that is not watched, until a later one has had its record.
    unwatched_unsignalled: Option<u64>,
    /// Spans the buffers of the requests in flight that are not watched.
    unseen: Option<Range<usize>>,
    pub(super) pace: Pace,
}

impl Summary {
    /// The `user_ctx` for the engine.
    pub(super) fn ticket(&self) -> u64 {
        if self.is_signalled {
            self.number ^ TICKET_MASK
        } else {
            self.user_ctx
        }
    }

    fn uses(&self, object: Object) -> bool {
        self.target.map(Object::Target) == Some(object)
            || self.remote_segment.map(Object::RemoteSegment) == Some(object)
    }
}

impl Queue {
    pub(super) fn new(is_in_order: bool) -> Self {
        Self {
            is_in_order,
            ..Self::default()
        }
    }

    pub(super) fn next_number(&self) -> u64 {
        self.posted + 1
    }

    /// Comes before the post of a buffer that is not watched.
    pub(super) fn lose_sight_of(&mut self, buffer: Range<usize>, memory: &Memory) {
        let span = match &self.unseen {
            Some(span) => span.start.min(buffer.start)..span.end.max(buffer.end),
            None => buffer,
        };
        if self.unseen.as_ref() != Some(&span) {
            let mut loans = memory.loans.lock();
            if let Some(narrower) = self.unseen.replace(span.clone()) {
                loans.remove_unseen(&narrower);
            }
            loans.add_unseen(span);
        }
    }

    pub(super) fn regain_sight(&mut self, loans: &mut Loans) {
        let sees_all = self.unwatched_tickets == 0 && self.unwatched_unsignalled.is_none();
        if let Some(span) = self.unseen.take_if(|_| sees_all) {
            loans.remove_unseen(&span);
        }
    }

    /// Adds a request that the engine has taken.
    #[inline]
    pub(super) fn add(&mut self, summary: Summary, watched: Option<Watched>) {
        self.posted = summary.number;
        if summary.is_signalled {
            let ticket = Ticket {
                summary,
                is_watched: watched.is_some(),
                state_changes: self.state_changes,
            };
            self.tickets.insert(summary.number, ticket);
        }
        match watched {
            Some(watched) => _ = self.watched.insert(summary.number, watched),
            None if summary.is_signalled => self.unwatched_tickets += 1,
            None => self.unwatched_unsignalled = Some(summary.number),
        }
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = &Watched> {
        self.watched.values().rev()
    }

    /// Gives a record its `user_ctx` back, and ends the requests that it vouches for.
    pub(super) fn complete(&mut self, cr: &mut Cr, loans: &mut Loans) {
        let summary = match self.tickets.remove(&(cr.user_ctx ^ TICKET_MASK)) {
            Some(ticket) => {
                cr.user_ctx = ticket.summary.user_ctx;
                if !ticket.is_watched && ticket.state_changes == self.state_changes {
                    self.unwatched_tickets -= 1;
                }
                Some(ticket.summary)
            }
            // If several could be meant, the last one blames the program for the least.
            None => (self.newest_first().map(|watched| watched.summary))
                .find(|summary| !summary.is_signalled && summary.user_ctx == cr.user_ctx),
        };
        let Some(summary) = summary else { return };
        let is_judged = cr.status != CrStatus::WR_UNHANDLED;
        if self.is_in_order {
            while let Some(first) = self
                .watched
                .first_entry()
                .filter(|first| *first.key() < summary.number)
            {
                first.remove().end(loans, is_judged);
            }
        } else if !cr.is_recv() {
            let earlier = self
                .watched
                .range(..summary.number)
                .filter(|(_, other)| !other.summary.is_signalled);
            for number in earlier.map(|(&number, _)| number).collect::<Vec<_>>() {
                self.end(number, loans, is_judged);
            }
        }
        self.end(summary.number, loans, is_judged);
        self.unwatched_unsignalled
            .take_if(|&mut last| last <= summary.number);
        self.regain_sight(loans);
    }

    fn end(&mut self, number: u64, loans: &mut Loans, is_judged: bool) {
        if let Some(watched) = self.watched.remove(&number) {
            watched.end(loans, is_judged);
        }
    }

    /// Stops judging what is in flight: the queue is going, or its requests may get no record.
    pub(super) fn abandon(&mut self, loans: &mut Loans) {
        for watched in std::mem::take(&mut self.watched).into_values() {
            watched.end(loans, false);
        }
        self.unwatched_tickets = 0;
        self.unwatched_unsignalled = None;
        self.state_changes += 1;
        self.regain_sight(loans);
    }

    /// A jetty takes its unpolled records with it (DEL-6). Any receive that has been filled may be one.
    pub(super) fn forget_touched(&mut self, loans: &mut Loans) {
        let touched = self
            .watched
            .iter()
            .filter(|(_, receive)| !receive.loans.iter().all(|&(id, _)| loans.is_untouched(id)));
        for number in touched.map(|(&number, _)| number).collect::<Vec<_>>() {
            self.end(number, loans, false);
        }
    }

    /// As [`abandon`](Self::abandon), at a change of the queue's own state.
    pub(super) fn change_state(&mut self, loans: &mut Loans) {
        self.abandon(loans);
        let changes = self.state_changes;
        self.tickets
            .retain(|_, ticket| changes - ticket.state_changes < KEPT_FOR_CHANGES);
    }

    /// The first request that uses an import and whose record has not been polled.
    pub(super) fn awaited_user_of(&self, import: Object) -> Option<(Label, Option<&Stack>)> {
        let judged = self
            .tickets
            .values()
            .filter(|ticket| ticket.state_changes == self.state_changes);
        let users = judged
            .map(|ticket| &ticket.summary)
            .filter(|summary| summary.uses(import));
        let first = users.min_by_key(|summary| summary.number)?;
        let watched = self.watched.get(&first.number);
        Some((first.label, watched.map(|watched| &watched.request.posted)))
    }

    /// An unsignalled request that uses an import, and of whose end the program cannot know: no
    /// peer has been heard from, and there was no wait in which its target may have told of it.
    pub(super) fn unconfirmed_user_of(
        &self,
        import: Object,
        loans: &Loans,
        now: Duration,
    ) -> Option<(Label, Option<&Stack>)> {
        let mut unanswered = (self.newest_first())
            .take_while(|watched| watched.messages == loans.messages_to(watched.request.context));
        let last = unanswered.find(|watched| watched.summary.uses(import))?;
        let may_be_known = last.could_be_seen(loans) && self.pace.is_pausing(now);
        (!may_be_known).then_some((last.summary.label, Some(&last.request.posted)))
    }
}

impl Watched {
    /// A target sees nothing of a READ, nor of a request that has not started.
    pub(super) fn could_be_seen(&self, loans: &Loans) -> bool {
        self.summary.label.verb != Verb::Read
            && !self.loans.iter().any(|&(id, _)| loans.is_unread(id))
    }

    pub(super) fn end(self, loans: &mut Loans, is_judged: bool) {
        self.loans
            .into_iter()
            .for_each(|(id, _)| loans.end(id, is_judged));
    }
}
