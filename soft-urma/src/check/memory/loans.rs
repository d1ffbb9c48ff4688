//! The buffers that a provider's requests have in flight, and the device's accesses to them.

#![allow(unsafe_code)] // Takes the promise that a buffer is registered.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use urma_provider_api::ContextTag;

use super::contents::Contents;
use super::loan::{Loan, Overlap, Progress};
use super::ranges::{Ranges, common};
use crate::check::journal::Journal;
use crate::check::request::{Request, Verb};
use crate::check::sanitizers::Marker;
use crate::check::table::Kind;

slotmap::new_key_type! { pub(in crate::check) struct LoanId; }

/// Copies of buffers take at most this much. Beyond it only the head of each is copied.
const MAX_COPIED: usize = 256 << 20;
const HEAD: usize = 256;
/// A buffer that is posted a thousand times need not be compared with every one of them.
const MAX_COMPARED: usize = 4;
const EVERYWHERE: Range<usize> = 0..usize::MAX;

pub(in crate::check) struct Loans {
    journal: Journal,
    loans: SlotMap<LoanId, Loan>,
    sources: Ranges<LoanId>,
    unread_sources: Ranges<LoanId>,
    destinations: Ranges<LoanId>,
    /// The destinations that have contents.
    guarded: Ranges<LoanId>,
    listeners: FxHashMap<ContextTag, Listener>,
    /// For each queue that has requests in flight that are not here, the span of their buffers.
    unseen: Vec<Range<usize>>,
    copied: usize,
    marker: Marker,
}

/// A peer's message may be a reply, and so proof to the program that its requests have arrived.
#[derive(Default)]
struct Listener {
    messages: u64,
    /// The sources that have been read since the last one.
    read: Vec<LoanId>,
}

impl Loans {
    pub(in crate::check) fn new(journal: Journal) -> Self {
        Self {
            journal,
            loans: SlotMap::default(),
            sources: Ranges::default(),
            unread_sources: Ranges::default(),
            destinations: Ranges::default(),
            guarded: Ranges::default(),
            listeners: FxHashMap::default(),
            unseen: Vec::new(),
            copied: 0,
            marker: Marker::default(),
        }
    }

    /// Starts to watch a buffer, and gives what is wrong with posting it now.
    ///
    /// # Safety
    /// The range must stay registered until [`end`](Self::end) or [`end_within`](Self::end_within).
    pub(super) unsafe fn lend(
        &mut self,
        request: &Arc<Request>,
        range: Range<usize>,
    ) -> (LoanId, Option<Overlap>) {
        let is_destination = request.label.verb.fills_buffer();
        let (is_shared, overlap) = self.share(request, &range);
        let mut loan = Loan {
            request: request.clone(),
            range: range.clone(),
            contents: None,
            mark: None,
            progress: if is_destination {
                Progress::Filled(0..0)
            } else {
                Progress::Unread
            },
            is_shared,
        };
        let is_alone = !is_shared && self.sees_all_of(&range);
        if is_alone || !(is_destination || self.is_being_fetched(&range)) {
            let room = MAX_COPIED.saturating_sub(self.copied).max(HEAD);
            loan.contents = Contents::of(&(range.start..range.start + range.len().min(room)));
        }
        if let Some(contents) = &mut loan.contents {
            self.copied += contents.range().len();
            if is_destination && self.journal.takes(Kind::DestinationRubbish) {
                self.journal.note_taken(Kind::DestinationRubbish);
                // SAFETY: the caller's promise; ending a loan clears its rubbish.
                unsafe { contents.spread_rubbish() };
            }
            loan.mark = is_alone.then(|| self.marker.mark(range.clone(), is_destination));
        }

        let has_contents = loan.contents.is_some();
        let id = self.loans.insert(loan);
        let (all, with_contents) = match is_destination {
            true => (&mut self.destinations, &mut self.guarded),
            false => (&mut self.sources, &mut self.unread_sources),
        };
        all.insert(&range, id);
        if has_contents {
            with_contents.insert(&range, id);
        }
        (id, overlap)
    }

    /// Makes room for a request among those that use the same bytes. Says whether there are any,
    /// and the worst that is wrong with that.
    pub(in crate::check) fn share(
        &mut self,
        request: &Arc<Request>,
        range: &Range<usize>,
    ) -> (bool, Option<Overlap>) {
        let verb = request.label.verb;
        let mut others: Vec<_> = self.guarded.overlapping(range).collect();
        others.extend(self.destinations.overlapping(range).take(MAX_COMPARED));
        if verb.fills_buffer() {
            others.extend(self.sources.overlapping(range));
        }
        let overlaps = others
            .iter()
            .filter_map(|&id| self.loans[id].overlap_with(request, range, &self.journal));
        let worst = overlaps.min_by_key(|overlap| !overlap.is_mistake());
        for &id in &others {
            let other = &mut self.loans[id];
            other.tidy();
            other.is_shared |= verb.fills_buffer();
            if verb.fetches() && other.request.label.verb.fetches() {
                self.drop_contents(id);
            }
        }
        (!others.is_empty(), worst)
    }

    fn is_being_fetched(&self, range: &Range<usize>) -> bool {
        let mut others = self.destinations.overlapping(range);
        others.any(|id| self.loans[id].request.label.verb.fetches())
    }

    /// Gives a buffer back. If it `is_judged`, it is first compared with its copy.
    pub(in crate::check) fn end(&mut self, id: LoanId, is_judged: bool) {
        let Some(loan) = self.loans.get(id) else {
            return;
        };
        if is_judged {
            loan.is_changed_in(&EVERYWHERE, &self.journal);
        }
        self.drop_contents(id);
        let Some(loan) = self.loans.remove(id) else {
            return;
        };
        if !loan.request.label.verb.fills_buffer() {
            return self.sources.remove(&loan.range, id);
        }
        self.destinations.remove(&loan.range, id);
        // What has arrived in a shared buffer may have been for this request.
        for other in self.guarded.overlapping(&loan.range) {
            self.loans[other].progress = Progress::Filled(0..0);
        }
    }

    /// Gives back every buffer in memory that is going.
    pub(super) fn end_within(&mut self, range: &Range<usize>) {
        let inside = self
            .sources
            .overlapping(range)
            .chain(self.destinations.overlapping(range));
        for id in inside.collect::<Vec<_>>() {
            self.end(id, false);
        }
    }

    fn drop_contents(&mut self, id: LoanId) {
        let loan = &mut self.loans[id];
        loan.tidy();
        if let Some(contents) = loan.contents.take() {
            self.copied -= contents.range().len();
            self.guarded.remove(&loan.range, id);
            self.unread_sources.remove(&loan.range, id);
        }
    }

    /// Requests that are not watched may share any buffer in the span, so until they have ended no
    /// destination there can be judged, or hold rubbish.
    pub(in crate::check) fn add_unseen(&mut self, span: Range<usize>) {
        for id in self.guarded.overlapping(&span).collect::<Vec<_>>() {
            self.drop_contents(id);
        }
        self.unseen.push(span);
    }

    pub(in crate::check) fn remove_unseen(&mut self, span: &Range<usize>) {
        if let Some(index) = self.unseen.iter().rposition(|other| other == span) {
            self.unseen.swap_remove(index);
        }
    }

    fn sees_all_of(&self, range: &Range<usize>) -> bool {
        self.unseen
            .iter()
            .all(|span| common(span, range).is_empty())
    }

    /// Whether the device is known not to have begun on a source.
    pub(in crate::check) fn is_unread(&self, id: LoanId) -> bool {
        let loan = self.loans.get(id);
        loan.is_some_and(|loan| {
            loan.contents.is_some() && matches!(loan.progress, Progress::Unread)
        })
    }

    /// Whether a destination is known to have had nothing stored into it.
    pub(in crate::check) fn is_untouched(&self, id: LoanId) -> bool {
        let is_empty =
            |loan: &Loan| matches!(&loan.progress, Progress::Filled(span) if span.is_empty());
        (self.loans.get(id)).is_some_and(|loan| loan.contents.is_some() && is_empty(loan))
    }

    /// How long its copy is.
    pub(in crate::check) fn copied_for(&self, id: LoanId) -> usize {
        let contents = self.loans.get(id).and_then(|loan| loan.contents.as_ref());
        contents.map_or(0, |contents| contents.range().len())
    }

    /// What a source held at its post, in `range`.
    pub(in crate::check) fn bytes(&self, id: LoanId, range: &Range<usize>) -> Option<&[u8]> {
        self.loans.get(id)?.contents.as_ref()?.bytes(range)
    }

    /// A request in flight that stores, or else reads, some of these bytes.
    pub(super) fn user_of(&self, range: &Range<usize>, writes: bool) -> Option<&Request> {
        let lent = match writes {
            true => &self.destinations,
            false => &self.sources,
        };
        Some(&self.loans[lent.overlapping(range).next()?].request)
    }

    /// A source is judged here too, since its record may never be polled, or the change be undone.
    pub(super) fn before_load(&mut self, range: &Range<usize>) {
        for id in self.unread_sources.overlapping(range).collect::<Vec<_>>() {
            if self.loans[id].is_changed_in(range, &self.journal) {
                self.drop_contents(id);
            }
            let loan = &mut self.loans[id];
            loan.progress = Progress::Read;
            self.unread_sources.remove(&loan.range, id);
            let read = &mut self.listeners.entry(loan.request.context).or_default().read;
            read.push(id);
            if read.len() > 2 * self.loans.len() + 64 {
                read.retain(|&id| self.loans.contains_key(id));
            }
        }
    }

    pub(super) fn before_store(&mut self, context: ContextTag, range: &Range<usize>) {
        let first = self.destinations.overlapping(range).next();
        if first.is_none_or(|id| self.loans[id].request.label.verb == Verb::Receive) {
            self.hear_from_peer(context);
        }
        let touched = self
            .guarded
            .overlapping(range)
            .chain(self.sources.overlapping(range));
        for id in touched.collect::<Vec<_>>() {
            let loan = &mut self.loans[id];
            if loan.is_changed_in(range, &self.journal) {
                self.drop_contents(id);
            } else if let Some(contents) = &mut loan.contents {
                contents.clear_rubbish();
            }
        }
    }

    pub(super) fn after_store(&mut self, address: usize, data: &[u8]) {
        let range = address..address + data.len();
        let journal = Some(&self.journal).filter(|_| self.sees_all_of(&range));
        for id in self
            .guarded
            .overlapping(&range)
            .chain(self.sources.overlapping(&range))
        {
            self.loans[id].overwrite(address, data, journal);
        }
    }

    /// Something of a peer's is about to be seen. A source that has changed already was changed
    /// with no proof that it had arrived.
    pub(in crate::check) fn hear_from_peer(&mut self, context: ContextTag) {
        let listener = self.listeners.entry(context).or_default();
        listener.messages += 1;
        for id in std::mem::take(&mut listener.read) {
            let Some(loan) = self.loans.get_mut(id) else {
                continue;
            };
            let is_changed = loan.is_changed_in(&EVERYWHERE, &self.journal);
            loan.progress = Progress::Answered;
            if is_changed {
                self.drop_contents(id);
            }
        }
    }

    /// Grows whenever a peer is heard from.
    pub(in crate::check) fn messages_to(&self, context: ContextTag) -> u64 {
        self.listeners
            .get(&context)
            .map_or(0, |listener| listener.messages)
    }

    pub(in crate::check) fn forget_context(&mut self, context: ContextTag) {
        self.listeners.remove(&context);
    }
}
