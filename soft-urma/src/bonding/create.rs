//! Creates a JFS, JFR or jetty on each member, and lists it under one id on the bonding EID.

use rand::Rng;
use urma_provider_api::{
    Error, JettyCfg, JettyId, JettyInfo, JfrCfg, JfrInfo, JfsCfg, JfsInfo, Ops, PortList,
    QueueHandle, Result,
};

use super::bond::State;
use super::directory::{Directory, Subject};
use super::failover::Name;
use super::jetty::Jetty;
use super::listing::{MemberQueue, QueueListing, Record};
use super::recv_queue::RecvQueue;
use super::send_queue::SendQueue;
use super::spread::{Lane, Spread};
use crate::limits::LAST_WELL_KNOWN_ID;

pub(super) fn jfs(state: &mut State, directory: &Directory, cfg: &JfsCfg) -> Result<JfsInfo> {
    let mut granted = *cfg;
    let create = |lane: &Lane| {
        let jfs = lane.ops.create_jfs(&on_member(state, cfg, lane)?)?;
        granted = jfs.cfg;
        Ok(QueueHandle::Jfs(jfs.handle))
    };
    let members = Spread::create(&state.lanes.select(&cfg.ports)?, create, delete)?;
    granted.jfc = cfg.jfc;
    let id = directory.take_id(0)?;
    let address = id.get();
    let make = send_queue(state, address, granted, members);
    Ok(JfsInfo::new(
        state.queues.add_jfs(id, make),
        address,
        granted,
    ))
}

pub(super) fn jfr(state: &mut State, directory: &Directory, cfg: &JfrCfg) -> Result<JfrInfo> {
    let create = |lane: &Lane| {
        let mut member = *cfg;
        member.id = 0;
        member.ports = PortList::ALL;
        member.jfc = state.completions.on(cfg.jfc, lane.index())?;
        lane.ops.create_jfr(&member)
    };
    let lanes = state.lanes.select(&cfg.ports)?;
    let members = Spread::create(&lanes, create, |ops, jfr| ops.delete_jfr(jfr.handle))?;
    let id = directory.take_id(cfg.id)?;
    let address = id.get();
    let mut granted = members.first().1.cfg;
    granted.jfc = cfg.jfc;
    granted.id = address.id;

    // Upstream checks the health of jetties only.
    let queue = |(lane, jfr): (&Lane, JfrInfo)| MemberQueue {
        index: lane.index(),
        id: jfr.id,
        health: None,
    };
    let listing = listing(state, members.iter().map(queue).collect());
    let published = directory.publish(Subject::Jfr(address.id), Record::of_queue(&listing))?;
    let handle = state
        .queues
        .add_jfr(RecvQueue::new(members, granted, id, published));
    Ok(JfrInfo::new(handle, address, granted))
}

pub(super) fn jetty(state: &mut State, directory: &Directory, cfg: &JettyCfg) -> Result<JettyInfo> {
    let jfr = cfg
        .jfr
        .ok_or(Error::invalid("a jetty must share a JFR [NEW-8]"))?;
    if cfg.id > LAST_WELL_KNOWN_ID {
        return Err(Error::invalid(format!(
            "id is {}; a bonding device lets a jetty choose one up to {LAST_WELL_KNOWN_ID} [BOND-1]",
            cfg.id
        )));
    }
    let lanes = state.lanes.select(&cfg.ports)?;
    let mut granted = *cfg;
    let mut queues = Vec::new();
    let create = |lane: &Lane| {
        let mut member = *cfg;
        member.id = 0;
        member.ports = PortList::ALL;
        member.jfs = on_member(state, &cfg.jfs, lane)?;
        member.jfr = Some(state.queues.jfr(jfr)?.on(lane.index())?);
        member.recv_jfc = state.completions.on(cfg.recv_jfc, lane.index())?;
        let jetty = lane.ops.create_jetty(&member)?;
        granted.jfs = jetty.cfg.jfs;
        queues.push(MemberQueue {
            index: lane.index(),
            id: jetty.id,
            health: state.shared.health.seg_on(lane.index()),
        });
        Ok(QueueHandle::Jetty(jetty.handle))
    };
    let members = Spread::create(&lanes, create, delete)?;
    let id = directory.take_id(cfg.id)?;
    let address = id.get();
    granted.id = address.id;
    granted.jfs.jfc = cfg.jfs.jfc;
    granted.recv_jfc = cfg.recv_jfc.or(state.queues.jfr(jfr)?.cfg().jfc);

    let listing = listing(state, queues);
    let published = directory.publish(Subject::Jetty(address.id), Record::of_queue(&listing))?;
    let make = send_queue(state, address, granted.jfs, members);
    let make = |handle| Jetty::new(make(handle), granted, listing, published, id);
    Ok(JettyInfo::new(
        state.queues.add_jetty(make),
        address,
        granted,
    ))
}

fn on_member(state: &State, cfg: &JfsCfg, lane: &Lane) -> Result<JfsCfg> {
    let mut member = *cfg;
    member.ports = PortList::ALL;
    member.jfc = state.completions.on(cfg.jfc, lane.index())?;
    Ok(member)
}

/// Makes the send queue, once it has a handle.
fn send_queue(
    state: &mut State,
    address: JettyId,
    cfg: JfsCfg,
    members: Spread<QueueHandle>,
) -> impl FnOnce(QueueHandle) -> SendQueue + use<> {
    let first_msn = state.rng.random();
    move |handle| {
        let name = Name {
            handle,
            id: address.id,
            jfc: cfg.jfc.unwrap_or_default(),
        };
        SendQueue::new(name, &cfg, members, first_msn)
    }
}

fn listing(state: &State, members: Vec<MemberQueue>) -> QueueListing {
    QueueListing {
        msn: state.shared.settings.msn,
        context_members: state.lanes.indices(),
        members,
    }
}

fn delete(ops: &dyn Ops, queue: QueueHandle) -> Result<()> {
    match queue {
        QueueHandle::Jetty(jetty) => ops.delete_jetty(jetty),
        QueueHandle::Jfs(jfs) => ops.delete_jfs(jfs),
        _ => Ok(()),
    }
}
