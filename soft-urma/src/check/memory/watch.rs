//! Stands between the engine and a segment's memory.
//!
//! A device keeps the pages that it pinned, so an access to memory that has gone succeeds and is
//! lost. Here it is the same, and a finding tells of it.

#![allow(unsafe_code)] // Stores into registered memory through the kernel.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use urma_provider_api::{ContextTag, SegCfg, Sge};

use super::loan::Overlap;
use super::loans::{LoanId, Loans};
use super::tags::Tag;
use super::{mappings, pages};
use crate::check::freedoms::Freedoms;
use crate::check::journal::Journal;
use crate::check::request::{Bytes, Request};
use crate::check::sanitizers::{Quiet, is_in_freed_block};
use crate::check::stack::Stack;
use crate::check::table::Kind;
use crate::memory::{Slice, Watcher};
use crate::sync::global::{AtomicU64, Mutex};
use crate::sync::monotonic_nanos;
use crate::time::Instant;

/// Up to this length the pages are probed and then touched. Beyond it the kernel copies.
const SHORT: usize = 256;
/// A probe costs as much as a short request, so a burst of those shares one.
const PROBE_LASTS: Duration = Duration::from_micros(15);
/// On average a page's tag is looked at no more often than this. A quiet segment saves up.
const TAG_INTERVAL: Duration = Duration::from_micros(100);
const TAG_SAVINGS: Duration = Duration::from_millis(500);
const WORD: usize = size_of::<u64>();

thread_local! {
    static REGISTERING: RefCell<Option<Arc<Watch>>> = const { RefCell::new(None) };
}

/// What the segments of a provider share.
pub(in crate::check) struct Memory {
    journal: Journal,
    /// Locked after an engine, and held across each store so that copies and memory agree.
    pub(in crate::check) loans: Mutex<Loans>,
    freedoms: Mutex<Freedoms>,
    /// Counts the program's calls, between which it may have unmapped anything.
    calls: AtomicU64,
}

impl Memory {
    pub(in crate::check) fn new(journal: Journal, freedoms: Freedoms) -> Self {
        Self {
            loans: Mutex::new(Loans::new(journal.clone())),
            journal,
            freedoms: Mutex::new(freedoms),
            calls: AtomicU64::new(0),
        }
    }

    pub(in crate::check) fn note_call(&self) {
        self.calls.fetch_add(1, Relaxed);
    }
}

/// A registered segment.
pub(in crate::check) struct Watch {
    memory: Arc<Memory>,
    context: ContextTag,
    range: Range<usize>,
    registered: Stack,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many engines have the segment: several, on a bonding device.
    holders: usize,
    tag: Option<Tag>,
    /// Up to when the time for looking at tags has been used, on the monotonic clock.
    tag_time_used: Duration,
    probed: Probed,
    is_reported: bool,
}

#[derive(Default)]
struct Probed {
    pages: Range<usize>,
    writes: bool,
    call: u64,
    until: Instant,
}

/// The watcher for the region of the `register_seg` that this thread is in, if that is checked.
/// A bonding device may register memory of its own meanwhile, which has none.
pub(crate) fn watcher_of_registration(cfg: &SegCfg) -> Option<Box<dyn Watcher>> {
    let watch = REGISTERING.try_with(|watch| watch.borrow().clone());
    let watch = watch.ok()?.filter(|watch| watch.range == range_of(cfg))?;
    let mut state = watch.state.lock();
    state.holders += 1;
    drop(state);
    Some(Box::new(Held(watch)))
}

fn range_of(cfg: &SegCfg) -> Range<usize> {
    cfg.va as usize..cfg.va.saturating_add(cfg.len) as usize
}

impl Watch {
    /// Watches the memory that `register` gives to an engine, through any wrappers between.
    pub(in crate::check) fn register<T>(
        memory: &Arc<Memory>,
        context: ContextTag,
        cfg: &SegCfg,
        register: impl FnOnce() -> T,
    ) -> (Arc<Self>, T) {
        let watch = Arc::new(Self {
            memory: memory.clone(),
            context,
            range: range_of(cfg),
            registered: Stack::capture(),
            state: Mutex::default(),
        });
        _ = REGISTERING.try_with(|slot| slot.replace(Some(watch.clone())));
        let result = register();
        _ = REGISTERING.try_with(RefCell::take);
        let mut state = watch.state.lock();
        if state.holders > 0 {
            state.tag = Tag::new(&watch.range);
        }
        drop(state);
        (watch, result)
    }

    /// Lends the bytes of an SGE to a request, if they lie in this segment.
    pub(in crate::check) fn lend(
        &self,
        loans: &mut Loans,
        request: &Arc<Request>,
        sge: &Sge,
    ) -> Option<(LoanId, Option<Overlap>)> {
        let range = sge.addr as usize..sge.addr.checked_add(sge.len.into())? as usize;
        let is_inside = self.range.start <= range.start && range.end <= self.range.end;
        let is_live = self.state.lock().holders > 0;
        // SAFETY: the last holder to go ends the loans, for which it needs `loans`.
        (is_inside && is_live).then(|| unsafe { loans.lend(request, range) })
    }

    /// Looks at the memory for the last time.
    pub(in crate::check) fn before_unregister(&self) {
        let state = self.state.lock();
        if state.holders == 0 || state.is_reported {
            return;
        }
        let range = self.range.start as u64..self.range.end as u64;
        let is_new =
            |address| (state.tag.as_ref()).is_some_and(|tag| tag.is_lost_at(address as usize));
        let fault = match mappings::first_fault(range, false, is_new) {
            Some((_, fault)) => fault,
            None if is_in_freed_block(self.range.start) => "freed",
            None => return,
        };
        self.memory.journal.note_calls(
            Kind::FreedBeforeUnregister,
            format_args!(
                "memory of the segment of {} was {fault} when that was unregistered",
                Bytes(&self.range)
            ),
            &[
                ("unregistered", Some(&Stack::capture())),
                ("registered", Some(&self.registered)),
            ],
        );
    }

    /// Makes an access if the memory is still there. `access` says whether the kernel could.
    fn attempt(
        &self,
        loans: &Loans,
        range: &Range<usize>,
        writes: bool,
        access: impl FnOnce() -> bool,
    ) -> bool {
        let nanos = monotonic_nanos();
        let now = Instant::from_nanos(nanos);
        let mut state = self.state.lock();
        let is_remapped = state.is_remapped(range, Duration::from_nanos(nanos));
        let call = self.memory.calls.load(Relaxed);
        let is_done = !is_in_freed_block(range.start)
            && (range.len() > SHORT || state.probed.admits(range, writes, call, now))
            && access();
        if !is_done || is_remapped {
            state.is_reported = true;
            self.report(loans, range, writes, is_done);
        }
        is_done
    }

    #[cold]
    fn report(&self, loans: &Loans, range: &Range<usize>, writes: bool, is_remapped: bool) {
        let (kind, fault) = match is_remapped {
            true => (Kind::MemoryRemapped, "was mapped anew"),
            false if is_in_freed_block(range.start) => (Kind::MemoryGone, "was freed"),
            false if writes && pages::probe(range, false) => (Kind::MemoryGone, "is read-only"),
            false => (Kind::MemoryGone, "was unmapped or protected"),
        };
        let request = loans.user_of(range, writes);
        let who = request.map_or("a request".into(), |request| request.label.to_string());
        let access = if writes { "stores" } else { "reads" };
        let (bytes, segment) = (Bytes(range), Bytes(&self.range));
        self.memory.journal.note_calls(
            kind,
            format_args!("{who} {access} {bytes}, but that memory {fault} while its segment of {segment} is registered"),
            &[("posted", request.map(|request| &request.posted)), ("registered", Some(&self.registered))],
        );
    }

    /// Stores in the usual order: whoever sees the last word sees all.
    fn put(&self, loans: &Loans, bytes: Slice<'_>, data: &[u8]) -> bool {
        let range = bytes.range();
        if data.len() <= SHORT {
            return self.attempt(loans, &range, true, || {
                let _quiet = Quiet::enter();
                bytes.store_unwatched(data);
                true
            });
        }
        let (body, tail) = data.split_at(last_word(&range));
        // SAFETY: a slice lies in a registered segment.
        self.attempt(loans, &range, true, || unsafe {
            pages::write(range.start, body)
        }) && self.put(loans, bytes.part(body.len()..data.len()), tail)
    }

    /// Stores the words at both ends, where programs look for a flag, and the rest after a pause.
    fn put_ends_first(
        &self,
        loans: &Loans,
        bytes: Slice<'_>,
        data: &[u8],
        pause: Duration,
    ) -> bool {
        let tail = last_word(&bytes.range());
        let head = Some(WORD - bytes.range().start % WORD)
            .filter(|&head| head < tail)
            .unwrap_or(0);
        let put = |part: Range<usize>| {
            part.is_empty() || self.put(loans, bytes.part(part.clone()), &data[part])
        };
        put(tail..data.len()) && put(0..head) && {
            std::thread::sleep(pause);
            put(head..tail)
        }
    }
}

/// The offset at which the range's last aligned word begins.
fn last_word(range: &Range<usize>) -> usize {
    ((range.end - 1) / WORD * WORD).saturating_sub(range.start)
}

impl State {
    fn is_remapped(&mut self, range: &Range<usize>, now: Duration) -> bool {
        let Some(tag) = self.tag.as_ref().filter(|_| self.tag_time_used <= now) else {
            return false;
        };
        let mut pages = pages::around(range).step_by(*pages::PAGE);
        self.tag_time_used = self.tag_time_used.max(now.saturating_sub(TAG_SAVINGS))
            + TAG_INTERVAL * pages.len() as u32;
        pages.any(|page| tag.is_lost_at(page))
    }
}

impl Probed {
    fn admits(&mut self, range: &Range<usize>, writes: bool, call: u64, now: Instant) -> bool {
        let is_covered = self.pages.start <= range.start && range.end <= self.pages.end;
        if is_covered && self.call == call && now < self.until && (self.writes || !writes) {
            return true;
        }
        let is_there = pages::probe(range, writes);
        *self = Self {
            pages: if is_there { pages::around(range) } else { 0..0 },
            writes,
            call,
            until: now + PROBE_LASTS,
        };
        is_there
    }
}

/// An engine's hold on a segment, which ends when it may touch the memory no more.
struct Held(Arc<Watch>);

// A panic under the engine's lock makes the context fatal, so no half-made state is used again.
impl UnwindSafe for Held {}
impl RefUnwindSafe for Held {}

impl Watcher for Held {
    fn load(&self, bytes: Slice<'_>, out: &mut [u8]) {
        let (watch, range) = (&*self.0, bytes.range());
        let mut loans = watch.memory.loans.lock();
        loans.before_load(&range);
        watch.attempt(&loans, &range, false, || {
            if out.len() > SHORT {
                return pages::read(range.start, out);
            }
            let _quiet = Quiet::enter();
            bytes.load(out);
            true
        });
    }

    fn store(&self, bytes: Slice<'_>, data: &[u8]) {
        let (watch, range) = (&*self.0, bytes.range());
        let mut pause = None;
        if watch.memory.journal.takes(Kind::ByteOrder) && last_word(&range) > 0 {
            let now = Instant::from_nanos(monotonic_nanos());
            pause = watch.memory.freedoms.lock().delay(Kind::ByteOrder, 7, now);
        }
        let mut loans = watch.memory.loans.lock();
        loans.before_store(watch.context, &range);
        let is_stored = match pause {
            Some(pause) => watch.put_ends_first(&loans, bytes, data, pause),
            None => watch.put(&loans, bytes, data),
        };
        if is_stored {
            loans.after_store(range.start, data);
        }
    }

    fn fetch_update(&self, word: Slice<'_>, change: &dyn Fn(u128) -> u128) -> u128 {
        let (watch, range) = (&*self.0, word.range());
        let mut loans = watch.memory.loans.lock();
        loans.before_store(watch.context, &range);
        let mut old = 0;
        let is_done = watch.attempt(&loans, &range, true, || {
            let _quiet = Quiet::enter();
            old = word.fetch_update_unwatched(change);
            true
        });
        if is_done {
            let new = change(old).to_ne_bytes();
            let skipped = if cfg!(target_endian = "big") {
                new.len() - range.len()
            } else {
                0
            };
            loans.after_store(range.start, &new[skipped..][..range.len()]);
        }
        old
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut loans = self.0.memory.loans.lock();
        let mut state = self.0.state.lock();
        state.holders -= 1;
        if state.holders == 0 {
            state.tag = None;
            loans.end_within(&self.0.range);
        }
    }
}
