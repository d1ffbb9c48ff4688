//! What a queue's posted requests keep alive, until their records are polled.
//!
//! The provider never sees the caller's `user_ctx`. It gets a ticket, which names a ledger and an
//! entry of it, and polling turns the ticket back.

mod claims;
mod tables;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::{Mutex, MutexGuard};
use urma_provider_api::CrFlags;

use crate::{Cr, CrStatus, Error, RemoteSegment, Result, Slice, Status, Target};
pub(crate) use claims::{ClaimKey, Claimant, Claims, Harvest};
use tables::{Ring, Slab};

/// The order of a queue's records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// That of posting, so a record also settles all earlier requests (POST-5).
    Posting,
    /// Any: receives, and requests with `outorder_comp`.
    Any,
    /// A bonding device's. Each port has a send queue of its own, and nothing says which one a
    /// request took. So every request is signalled, and the records that nobody asked for are hidden.
    PerPort,
}

/// What becomes of a request's record.
#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Reported,
    /// Reported only if the request fails.
    Hidden,
    Claimed(ClaimKey),
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) user_ctx: u64,
    pub(crate) fate: Fate,
}

/// What the device may use until it is done with a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs<'a> {
    pub(crate) slices: &'a [Slice<'a>],
    pub(crate) target: Option<&'a Target>,
    pub(crate) remote: [Option<&'a RemoteSegment>; 2],
}

pub(crate) struct Ledger {
    id: u32,
    /// Its queue would take a post and never answer it.
    closed: AtomicBool,
    entries: Mutex<Entries>,
}

impl Ledger {
    /// A ledger that allocates nothing further for up to `depth` requests.
    pub(crate) fn new(depth: u32, order: Order) -> Arc<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let table = match order {
            Order::Posting => Table::Ring(Ring::new(depth as usize)),
            Order::Any | Order::PerPort => Table::Slab(Slab::new(depth as usize)),
        };
        let entries = Mutex::new(Entries {
            ledger: id,
            order,
            table,
            claims: None,
            bound: None,
        });
        let closed = AtomicBool::new(false);
        Arc::new(Self {
            id,
            closed,
            entries,
        })
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// The id of the ledger that issued a record's ticket. Markers have none.
    #[inline]
    pub(crate) fn id_in(cr: &Cr) -> Option<u32> {
        (!cr.status.is_marker()).then_some((cr.user_ctx >> 32) as u32)
    }

    /// Posts hold this across the provider's call, so that entries are in the provider's order and
    /// no record is settled before its request is entered.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock()
    }

    /// The lock, for a post. Whoever closes the ledger and then takes the lock sees the last post.
    #[inline]
    pub(crate) fn lock_if_open(&self) -> Result<MutexGuard<'_, Entries>> {
        let entries = self.lock();
        self.check_open().map(|()| entries)
    }

    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        match self.closed.load(Ordering::Relaxed) {
            true => Err(disconnected()),
            false => Ok(()),
        }
    }

    pub(crate) fn set_closed(&self, closed: bool) {
        self.closed.store(closed, Ordering::Relaxed);
    }
}

/// The refusal of a post that would never get a record.
pub(crate) fn disconnected() -> Error {
    Error::new(Status::ENOPERM, "the jetty is disconnected, or has stopped")
}

pub(crate) struct Entries {
    ledger: u32,
    order: Order,
    table: Table,
    /// Made on demand, since most queues have none.
    claims: Option<Box<Claims>>,
    /// The target of a bound RC jetty, kept here so that no post can race with an unbind (IMP-16).
    pub(crate) bound: Option<Target>,
}

enum Table {
    Ring(Ring<Entry>),
    Slab(Slab<Entry>),
}

impl Entries {
    #[inline]
    pub(crate) fn order(&self) -> Order {
        self.order
    }

    #[inline]
    pub(crate) fn claims(&mut self) -> &mut Claims {
        self.claims.get_or_insert_default()
    }

    /// The ticket of the request that will be entered after `ahead` others.
    #[inline]
    pub(crate) fn ticket(&self, ahead: usize) -> u64 {
        let entry = match &self.table {
            Table::Ring(ring) => (ring.next() + ahead as u64) as u32,
            Table::Slab(slab) => slab.vacancy(ahead),
        };
        u64::from(self.ledger) << 32 | u64::from(entry)
    }

    /// Enters a request that the provider has accepted.
    #[inline(always)]
    pub(crate) fn enter(&mut self, entry: Entry, needs: Needs<'_>) {
        let segments = needs.slices.iter().map(|slice| &slice.segment.0);
        let remote = needs
            .remote
            .iter()
            .filter_map(|segment| Some(&(*segment)?.0));
        let target = self.bound.as_ref().or(needs.target);
        match &mut self.table {
            Table::Ring(ring) => {
                segments.for_each(|segment| ring.hold(segment));
                remote.for_each(|segment| ring.hold(segment));
                target.inspect(|target| ring.hold(&target.0));
                ring.enter(entry);
            }
            Table::Slab(slab) => {
                let slot = slab.enter(entry);
                segments.for_each(|segment| slot.hold(segment));
                remote.for_each(|segment| slot.hold(segment));
                target.inspect(|target| slot.hold(&target.0));
            }
        }
    }

    /// Gives a record its caller's `user_ctx` back, and says whether the poller may see it. Call
    /// `release_settled` after the last one.
    #[inline]
    pub(crate) fn settle(&mut self, cr: &mut Cr, harvest: &mut Harvest) -> bool {
        let marks = CrFlags::SUSPEND_DONE | CrFlags::FLUSH_ERR_DONE;
        harvest.stopped |= cr.flags.intersects(marks);
        let pass_over = |earlier: Entry| {
            if let (Fate::Claimed(key), Some(claims)) = (earlier.fate, &mut self.claims) {
                claims.pass_over(key, earlier.user_ctx, harvest);
            }
        };
        let entry = match &mut self.table {
            Table::Ring(ring) => ring.settle(cr.user_ctx as u32, pass_over),
            Table::Slab(slab) => slab.settle(cr.user_ctx as u32),
        };
        let Some(entry) = entry else {
            return report_unowned(cr, harvest);
        };
        cr.user_ctx = entry.user_ctx;
        match entry.fate {
            Fate::Claimed(key) => self.claims().deliver(key, cr, harvest),
            Fate::Hidden if cr.status == CrStatus::SUCCESS => false,
            Fate::Hidden | Fate::Reported => {
                harvest.report(cr, None);
                true
            }
        }
    }

    /// Lets go of what the settled requests held.
    #[inline]
    pub(crate) fn release_settled(&mut self) {
        if let Table::Ring(ring) = &mut self.table {
            ring.release_settled();
        }
    }

    /// Lets go of the memory of a JFR that was emptied (ST-5). Its entries stay, since their records
    /// may still wait in a JFC.
    pub(crate) fn release_receives(&mut self) {
        if let Table::Slab(slab) = &mut self.table {
            slab.release_all(|entry| {
                if let (Fate::Claimed(key), Some(claims)) = (entry.fate, &mut self.claims) {
                    claims.withdraw(key);
                    entry.fate = Fate::Reported;
                }
            });
        }
    }
}

/// Passes on a record that answers no outstanding request: a marker, or a provider's fault.
#[cold]
pub(crate) fn report_unowned(cr: &mut Cr, harvest: &mut Harvest) -> bool {
    if !cr.status.is_marker() {
        tracing::warn!(?cr, "the provider completed a request that is not posted");
        cr.user_ctx = u64::MAX;
    }
    harvest.stopped |= cr.status.is_marker();
    harvest.report(cr, None);
    true
}
