//! The open contexts of a provider: those with an engine, and the bonding contexts over some of them.

use std::sync::Arc;

use urma_provider_api::{ContextOps, ContextTag};

use super::plan::{Plan, Seat};
use crate::bonding::Bond;
use crate::context::Context;
use crate::counters::Tally;
use crate::machine::Layout;
use crate::sync::global::Mutex;

struct Seated {
    context: Context,
    seat: Seat,
    /// How many were opened before it.
    number: u64,
    /// The tag by which the application knows it, or the bonding context that it serves.
    owner: ContextTag,
}

/// The part of an engine's counts that is the application's doing. A bonding context counts itself,
/// and its own refusals.
pub(super) fn share_at(seat: &Seat) -> fn(Tally) -> Tally {
    match seat {
        Seat::Plain { .. } => |counts| counts,
        Seat::Member { .. } => |counts| Tally {
            contexts_opened: 0,
            calls_refused: 0,
            ..counts
        },
        Seat::Directory => |_| Tally::default(),
    }
}

impl Seated {
    fn tally(&self) -> Tally {
        share_at(&self.seat)(self.context.tally())
    }

    fn close(self) -> Tally {
        share_at(&self.seat)(self.context.close())
    }

    fn apply(&self, plan: &Plan, layout: &Layout) {
        let faults = plan.faults_at(layout, &self.seat);
        self.context
            .set_faults(&faults, plan.seed(self.number), plan.since());
    }
}

struct Bonded {
    bond: Arc<Bond>,
    /// Its own counts, and those of the members that it has closed.
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
pub(super) struct Contexts {
    seated: Vec<Seated>,
    bonded: Vec<Bonded>,
    opened: u64,
}

impl Contexts {
    pub(super) fn has_had_none(&self) -> bool {
        self.opened == 0
    }

    pub(super) fn add(
        &mut self,
        context: Context,
        seat: Seat,
        owner: Option<ContextTag>,
        plan: &Plan,
        layout: &Layout,
    ) {
        let seated = Seated {
            owner: owner.unwrap_or(context.info().tag),
            number: self.opened,
            context,
            seat,
        };
        seated.apply(plan, layout);
        self.opened += 1;
        self.seated.push(seated);
    }

    pub(super) fn add_bond(&mut self, bond: Arc<Bond>, tally: Arc<Mutex<Tally>>) {
        self.bonded.push(Bonded { bond, tally });
    }

    pub(super) fn apply(&self, plan: &Plan, layout: &Layout) {
        self.seated
            .iter()
            .for_each(|seated| seated.apply(plan, layout));
    }

    /// A context on a plain device that the application has.
    pub(super) fn plain(&self, tag: ContextTag) -> Option<&Context> {
        let is_it =
            |seated: &&Seated| seated.owner == tag && matches!(seated.seat, Seat::Plain { .. });
        self.seated.iter().find(is_it).map(|seated| &seated.context)
    }

    pub(super) fn bond(&self, tag: ContextTag) -> Option<&Arc<Bond>> {
        let mut bonds = self.bonded.iter().map(|bonded| &bonded.bond);
        bonds.find(|bond| bond.info().tag == tag)
    }

    /// The contexts that the application has.
    pub(super) fn tags(&self) -> Vec<ContextTag> {
        let seated = self.seated.iter();
        let own = seated.filter(|seated| seated.owner == seated.context.info().tag);
        own.map(|seated| seated.owner).collect()
    }

    /// The engines that serve a context, or all, for work that must not hold the provider's lock.
    pub(super) fn engines(&self, only: Option<ContextTag>) -> Vec<Context> {
        let is_meant = |seated: &&Seated| {
            only.is_none_or(|tag| tag == seated.owner || tag == seated.context.info().tag)
        };
        let seated = self.seated.iter().filter(is_meant);
        seated.map(|seated| seated.context.clone()).collect()
    }

    /// The counts of one of the application's contexts, or of all.
    pub(super) fn tally(&self, only: Option<ContextTag>) -> Tally {
        let counts = |tag| only.is_none_or(|only| only == tag);
        let seated = self.seated.iter().filter(|seated| counts(seated.owner));
        let bonded = self
            .bonded
            .iter()
            .filter(|bonded| counts(bonded.bond.info().tag));
        let bonded = bonded.map(|bonded| *bonded.tally.lock());
        seated
            .map(Seated::tally)
            .chain(bonded)
            .fold(Tally::default(), Tally::plus)
    }

    /// Closes one member of a bonding context, and gives its last counts.
    pub(super) fn close_member(&mut self, tag: ContextTag) -> Tally {
        let closing = self
            .seated
            .extract_if(.., |seated| seated.context.info().tag == tag);
        closing
            .map(Seated::close)
            .fold(Tally::default(), Tally::plus)
    }

    /// Closes one of the application's contexts with all that serves it, and gives its last counts.
    pub(super) fn close(&mut self, tag: ContextTag) -> Tally {
        let closing = self.seated.extract_if(.., |seated| seated.owner == tag);
        let counts = closing
            .map(Seated::close)
            .fold(Tally::default(), Tally::plus);
        let closing = self
            .bonded
            .extract_if(.., |bonded| bonded.bond.info().tag == tag);
        closing
            .map(|bonded| *bonded.tally.lock())
            .fold(counts, Tally::plus)
    }
}
