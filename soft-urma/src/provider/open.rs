//! Opens a context on a plain or a bonding device, with the wrappers that its faults need.

use std::net::IpAddr;
use std::sync::{Arc, Weak};

use urma_provider_api::wrap::Wrapped;
use urma_provider_api::{ContextOps, ContextTag, Counters, Eid, Error, Ops, Result};

use super::contexts::share_at;
use super::plan::Seat;
use super::shared::Shared;
use crate::bonding::{Bond, Member, MemberContexts, Parts, Topology, as_primary};
use crate::check::Checker;
use crate::context::Context;
use crate::counters::Tally;
use crate::engine::Setup;
use crate::faults::{Handshaking, OpCounts, Rationed, Reach};
use crate::limits::{Limits, Profile};
use crate::machine::Placed;
use crate::observe::Postponed;
use crate::runner;
use crate::sync::global::Mutex;

pub(super) fn open(shared: &Arc<Shared>, name: &str, eid_index: u32) -> Result<Arc<dyn Ops>> {
    let device = shared.device(name)?;
    let (changes, ledger) = {
        let mut state = shared.state.lock();
        let running = state.running()?;
        (running.plan.changes(shared.now()), running.ledger.clone())
    };
    let position = device.position_of(eid_index)?;
    let mut context: Arc<dyn Ops> = match Topology::new(&shared.layout, device) {
        Some(topology) => open_bond(shared, device, topology, changes)?,
        None => {
            let eid = shared.layout.changed(
                device.addrs[position].into(),
                if position == 0 { changes } else { 0 },
            );
            let seat = Seat::Plain {
                device: name.to_owned(),
                position,
            };
            let opened = open_engine(shared, eid, eid_index, device.spec.limits(), seat, None)?;
            as_its_eid_is(shared, device, position, opened)
        }
    };
    let link = Backlink(Arc::downgrade(shared));
    if device.spec.profile == Profile::Udma {
        context = Arc::new(Wrapped(Handshaking::new(context, link.clone())));
    }
    let report = move |call: &str, error: &Error| link.report(call, error);
    context = Arc::new(Wrapped(Rationed::new(context, ledger, report)));
    Ok(match &shared.state.lock().running()?.checker {
        Some(checker) => checker.wrap(context, &device.spec.attr),
        None => context,
    })
}

fn as_its_eid_is(
    shared: &Shared,
    device: &Placed,
    position: usize,
    context: Context,
) -> Arc<dyn Ops> {
    match shared.layout.is_primary(device, position) {
        true => as_primary(Arc::new(context), shared.journal.clone()),
        false => Arc::new(context),
    }
}

fn open_engine(
    shared: &Shared,
    eid: Eid,
    eid_index: u32,
    limits: Limits,
    seat: Seat,
    bond: Option<&MembersOfBond>,
) -> Result<Context> {
    // A fault that is under way is logged, and a log callback may call the provider.
    let _postponed = Postponed::begin();
    let mut state = shared.state.lock();
    let running = state.running()?;
    let setup = Setup {
        eid,
        eid_index,
        uasid: match running.contexts.has_had_none() {
            true => running.uasid,
            false => shared.random_uasid(),
        },
        port_base: shared.config.port_base,
        mtu: shared.config.mtu,
        limits,
        op_counts: bond.map(|bond| bond.op_counts.clone()).unwrap_or_default(),
        seed: shared.fabric.random(),
    };
    let context = Context::open(&*shared.fabric, &setup, running.capture.clone())?;
    if let Some(mirror) = shared.live.mirror(share_at(&seat)) {
        context.set_mirror(mirror);
    }
    let freedoms = running.checker.as_ref().map(Checker::freedoms);
    context.set_checking(shared.journal.clone(), freedoms);
    let owner = bond.map(|bond| bond.tag);
    let plan = running.plan.for_a_newcomer(shared.now());
    running
        .contexts
        .add(context.clone(), seat, owner, &plan, &shared.layout);
    Ok(context)
}

fn open_bond(
    shared: &Arc<Shared>,
    device: &Placed,
    mut topology: Topology,
    changes: usize,
) -> Result<Arc<Bond>> {
    // The members move with the bonding EID, so that peers can still work out one from the other.
    topology.eid = shared.layout.changed(topology.eid, changes);
    for member in &mut topology.members {
        member.eid = shared.layout.changed(member.eid, changes);
    }
    let eid_index = device.spec.eid_indices[0];
    let directory = open_engine(
        shared,
        topology.eid,
        eid_index,
        Limits::of_a_directory(),
        Seat::Directory,
        None,
    )?;
    let tag = directory.info().tag;
    let tally = Arc::new(Mutex::new(Tally {
        contexts_opened: 1,
        ..Tally::default()
    }));
    let contexts = Arc::new(MembersOfBond {
        link: Backlink(Arc::downgrade(shared)),
        tag,
        eid: topology.eid,
        op_counts: Arc::default(),
        tally: tally.clone(),
    });
    let opened = Bond::open(Parts {
        directory: Arc::new(directory),
        members: topology.members,
        contexts,
        tuning: shared.config.bond_tuning.clone(),
        journal: shared.journal.clone(),
        tally: tally.clone(),
        live: shared.live.clone(),
        seed: shared.config.seed.unwrap_or_else(|| shared.random()),
        is_real: shared.fabric.is_real(),
    });
    let mut state = shared.state.lock();
    let contexts = &mut state.running()?.contexts;
    let bond = Arc::new(opened.inspect_err(|_| _ = contexts.close(tag))?);
    contexts.add_bond(bond.clone(), tally);
    shared.live.count(|tally| &mut tally.contexts_opened);
    Ok(bond)
}

/// The way from a context back to its provider, which it may outlive.
#[derive(Clone)]
struct Backlink(Weak<Shared>);

impl Reach for Backlink {
    fn is_cut_off(&self, own: IpAddr, peer: IpAddr) -> bool {
        self.0.upgrade().is_some_and(|shared| {
            let is_cut = shared.fabric.is_cut(own, peer);
            let mut state = shared.state.lock();
            is_cut
                || state
                    .running()
                    .is_ok_and(|running| running.plan.is_cut_off(peer, shared.now()))
        })
    }

    fn report(&self, call: &str, error: &Error) {
        if let Some(shared) = self.0.upgrade() {
            shared.note_refusal(call, error);
        }
    }
}

struct MembersOfBond {
    link: Backlink,
    /// The bonding context's.
    tag: ContextTag,
    eid: Eid,
    op_counts: Arc<OpCounts>,
    tally: Arc<Mutex<Tally>>,
}

impl MembersOfBond {
    /// The provider, unless the bonding context has been deleted.
    fn provider(&self) -> Result<Arc<Shared>> {
        let shared = self.link.0.upgrade().ok_or_else(runner::closed)?;
        let is_open = shared
            .state
            .lock()
            .running()?
            .contexts
            .tags()
            .contains(&self.tag);
        is_open.then_some(shared).ok_or_else(runner::closed)
    }
}

impl MemberContexts for MembersOfBond {
    fn open(&self, member: &Member) -> Result<Arc<dyn Ops>> {
        let shared = self.provider()?;
        let device = shared.device(&member.device)?;
        let position = device.position_of(member.eid_index)?;
        let seat = Seat::Member {
            device: member.device.clone(),
            position,
            eids: [self.eid, member.eid],
        };
        let opened = open_engine(
            &shared,
            member.eid,
            member.eid_index,
            device.spec.limits(),
            seat,
            Some(self),
        );
        Ok(as_its_eid_is(&shared, device, position, opened?))
    }

    fn close(&self, context: &dyn Ops) {
        let Ok(shared) = self.provider() else {
            return;
        };
        shared.wind_up(context.info().tag);
        if let Ok(running) = shared.state.lock().running() {
            let counts = running.contexts.close_member(context.info().tag);
            let mut tally = self.tally.lock();
            *tally = tally.plus(counts);
        }
    }

    fn counters(&self) -> Counters {
        let counters = self.provider().and_then(|shared| {
            Ok(shared
                .state
                .lock()
                .running()?
                .contexts
                .tally(Some(self.tag))
                .named())
        });
        counters.unwrap_or_default()
    }
}
