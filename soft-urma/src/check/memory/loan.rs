//! One buffer that is lent to a request.

use std::ops::Range;
use std::sync::Arc;

use super::contents::{Change, Contents};
use super::ranges::common;
use crate::check::journal::Journal;
use crate::check::request::{Bytes, Order, Request, Verb};
use crate::check::sanitizers::{self, Mark};
use crate::check::table::Kind;

pub(super) struct Loan {
    pub(super) request: Arc<Request>,
    pub(super) range: Range<usize>,
    /// `None` where a change would prove nothing.
    pub(super) contents: Option<Contents>,
    pub(super) mark: Option<Mark>,
    pub(super) progress: Progress,
    /// Another request in flight may rightly touch the same bytes.
    pub(super) is_shared: bool,
}

pub(super) enum Progress {
    /// A source that the device has not begun to read.
    Unread,
    Read,
    /// A peer has been heard from since, so the program may know that it arrived.
    Answered,
    /// A destination, and the span of what has been stored into it.
    Filled(Range<usize>),
}

/// A buffer that a new request shares with one in flight.
pub(in crate::check) struct Overlap {
    kind: Kind,
    earlier: Arc<Request>,
    bytes: Range<usize>,
}

impl Loan {
    /// Reports a change that the program has made in `range`, and says whether there was one.
    pub(super) fn is_changed_in(&self, range: &Range<usize>, journal: &Journal) -> bool {
        let Some(contents) = &self.contents else {
            return false;
        };
        let (kind, noun, when) = match self.progress {
            Progress::Filled(_) => (Kind::DestinationChanged, "buffer", ""),
            Progress::Answered => (
                Kind::SourceReusedEarly,
                "source",
                ", though after a peer's message",
            ),
            Progress::Unread | Progress::Read => (Kind::SourceChanged, "source", ""),
        };
        let is_source = !matches!(self.progress, Progress::Filled(_));
        let is_freed = is_source && !self.is_shared && sanitizers::is_freed(&self.range);
        let change = is_freed
            .then_some(Change::Gone)
            .or_else(|| contents.change_in(range));
        let Some(change) = change else { return false };
        let (bytes, label) = (Bytes(&self.range), self.request.label);
        journal.note_calls(
            kind,
            format_args!(
                "the {noun} of {label}, {bytes}, {change} before its record was polled{when}"
            ),
            &[self.request.posted()],
        );
        true
    }

    /// Follows a store of the device's, and reports data that it destroyed.
    pub(super) fn overwrite(&mut self, address: usize, data: &[u8], journal: Option<&Journal>) {
        let Some(contents) = &mut self.contents else {
            return;
        };
        let stored = common(&self.range, &(address..address + data.len()));
        // A receive that serves WRITE_IMMs may rightly lie where peers WRITE.
        let is_lone_receive = self.request.label.verb == Verb::Receive && !self.is_shared;
        let (precious, what) = match &self.progress {
            Progress::Unread => (self.range.clone(), "the source of"),
            Progress::Filled(filled) if !is_lone_receive => {
                (filled.clone(), "what had arrived for")
            }
            _ => (0..0, ""),
        };
        if let Some(journal) = journal.filter(|_| !common(&precious, &stored).is_empty()) {
            let (kind, data) = match contents.differs(address, data, &precious) {
                true => (Kind::BuffersOverlap, "other data"),
                false => (Kind::SharedBuffer, "the same data"),
            };
            let (bytes, label) = (Bytes(&stored), self.request.label);
            journal.note_calls(
                kind,
                format_args!("another request stored {data}, {bytes}, over {what} {label}, before its record was polled"),
                &[self.request.posted()],
            );
        }
        contents.overwrite(address, data);
        match &mut self.progress {
            Progress::Filled(filled) if filled.start == filled.end => *filled = stored,
            Progress::Filled(filled) => {
                *filled = filled.start.min(stored.start)..filled.end.max(stored.end)
            }
            _ => {}
        }
    }

    /// Takes away what would trouble another user of the bytes.
    pub(super) fn tidy(&mut self) {
        if let Some(mark) = self.mark.take() {
            mark.lift();
        }
        if let Some(contents) = &mut self.contents {
            contents.clear_rubbish();
        }
    }

    /// What is wrong if `later` uses `range` too, where one of the two writes.
    pub(super) fn overlap_with(
        &self,
        later: &Arc<Request>,
        range: &Range<usize>,
        journal: &Journal,
    ) -> Option<Overlap> {
        let earlier = &self.request;
        let order = later.order_behind(earlier);
        let kind = match (earlier.label.verb, later.label.verb) {
            _ if Arc::ptr_eq(earlier, later) => Kind::SharedBuffer,
            _ if order == Order::AfterEnd => return None,
            (_, verb) if verb.fetches() && order == Order::AtTarget => return None,
            _ if order == Order::Disputed => Kind::FenceOrdersWrites,
            (Verb::Receive, Verb::Receive) if self.range.start != range.start => {
                Kind::BuffersOverlap
            }
            // Many programs post one buffer many times. If messages meet there, `overwrite` tells.
            (Verb::Receive, Verb::Receive) if !journal.is_pedantic() => return None,
            (Verb::Receive, _) | (_, Verb::Receive) | (Verb::Atomic, Verb::Atomic) => {
                Kind::SharedBuffer
            }
            (Verb::Read, Verb::Read) if earlier.remote == later.remote && self.range == *range => {
                Kind::SharedBuffer
            }
            _ if matches!(self.progress, Progress::Answered) => Kind::SourceReusedEarly,
            _ => Kind::BuffersOverlap,
        };
        Some(Overlap {
            kind,
            earlier: earlier.clone(),
            bytes: common(&self.range, range),
        })
    }
}

impl Overlap {
    pub(super) fn is_mistake(&self) -> bool {
        self.kind == Kind::BuffersOverlap
    }

    pub(in crate::check) fn report(&self, later: &Request, journal: &Journal) {
        let (bytes, earlier) = (Bytes(&self.bytes), &self.earlier);
        journal.note_calls(
            self.kind,
            format_args!(
                "{} shares {bytes} with {}, which is still in flight",
                later.label, earlier.label
            ),
            &[later.posted(), earlier.posted_earlier()],
        );
    }
}
