//! The faults that are set, and what they mean for each device and context of the machine.

use std::net::IpAddr;
use std::time::Duration;

use urma_provider_api::{Device, DeviceAttr, Eid, PortState};

use crate::faults::{Faults, Partition, PortOutages};
use crate::machine::{Layout, Placed, translate};
use crate::time::Instant;

/// Where on the machine a context with an engine sits.
#[derive(Clone)]
pub(super) enum Seat {
    /// On the EID at this position of a plain device's list.
    Plain { device: String, position: usize },
    /// The same, on behalf of a bonding context. `eids` are the bonding EID and its own.
    Member {
        device: String,
        position: usize,
        eids: [Eid; 2],
    },
    /// On a bonding EID.
    Directory,
}

#[derive(Clone)]
pub(super) struct Plan {
    faults: Faults,
    seed: u64,
    since: Instant,
    /// How often the first EIDs changed under earlier faults.
    earlier_changes: usize,
}

impl Plan {
    pub(super) fn new(faults: Faults, seed: u64, now: Instant) -> Self {
        Self {
            faults,
            seed,
            since: now,
            earlier_changes: 0,
        }
    }

    /// An EID that has changed stays so.
    pub(super) fn replace(&mut self, faults: Faults, seed: u64, now: Instant) {
        *self = Self {
            earlier_changes: self.changes(now),
            ..Self::new(faults, seed, now)
        };
    }

    /// A context that opens after an EID has changed is not told of that.
    pub(super) fn for_a_newcomer(&self, now: Instant) -> Self {
        let mut plan = self.clone();
        plan.faults
            .eid_change
            .take_if(|at| *at <= self.elapsed(now));
        plan
    }

    pub(super) fn since(&self) -> Instant {
        self.since
    }

    /// Each context has its own sequence of random faults.
    pub(super) fn seed(&self, number: u64) -> u64 {
        self.seed.wrapping_add(number)
    }

    fn elapsed(&self, now: Instant) -> Duration {
        now.since(self.since)
    }

    pub(super) fn changes(&self, now: Instant) -> usize {
        let has_changed = self
            .faults
            .eid_change
            .is_some_and(|at| at <= self.elapsed(now));
        self.earlier_changes + usize::from(has_changed)
    }

    pub(super) fn listed(&self, layout: &Layout, device: &Placed, now: Instant) -> Device {
        let mut listed = device.listed();
        if let Some(first) = listed.eids.first_mut() {
            first.eid = layout.changed(first.eid, self.changes(now));
        }
        listed
    }

    pub(super) fn attr(&self, layout: &Layout, device: &Placed, now: Instant) -> DeviceAttr {
        let outages = self.outages(layout, device);
        let mut attr = device.spec.attr.clone();
        for (number, port) in attr.ports.iter_mut().enumerate() {
            if port.state == PortState::Active && outages.is_down(number, self.elapsed(now)) {
                port.state = PortState::Down;
            }
        }
        attr
    }

    pub(super) fn is_cut_off(&self, peer: IpAddr, now: Instant) -> bool {
        let covers = |cut: &Partition| cut.covers(peer, self.elapsed(now));
        self.faults.partitions.iter().any(covers)
    }

    fn outages(&self, layout: &Layout, device: &Placed) -> PortOutages {
        let spec = &device.spec;
        let specs = layout.devices().iter().map(|other| &other.spec);
        let bonds = specs.filter(|other| other.members.contains(&spec.name));
        let names: Vec<_> = bonds.chain([spec]).map(|spec| spec.name.as_str()).collect();
        let ports = &spec.attr.ports;
        let mut outages = PortOutages::new(
            &self.faults.port_down,
            &self.faults.outages,
            &names,
            ports.len(),
        );
        for number in (0..ports.len()).filter(|&number| ports[number].state == PortState::Down) {
            outages.keep_down(number);
        }
        outages
    }

    /// The faults as an engine takes them: `outages` has those of its own device, port by port, and
    /// `port_down` the times when its EID is cut off by them.
    pub(super) fn faults_at(&self, layout: &Layout, seat: &Seat) -> Faults {
        let (Seat::Plain { device, position }
        | Seat::Member {
            device, position, ..
        }) = seat
        else {
            return self.faults.of_the_link();
        };
        let mut faults = self.faults.clone();
        if let Some(device) = layout.find(device) {
            let outages = self.outages(layout, device);
            faults.port_down = outages.offline(device.spec.port_of(*position));
            faults.outages = outages.by_port(&device.spec.name);
        }
        // A partition from a bonding EID is one from all that host's members.
        if let &Seat::Member {
            eids: [bonding, own],
            ..
        } = seat
        {
            let facing = |cut: &Partition| {
                let peer = translate(cut.peer?.into(), bonding, own);
                Some(Partition::new(cut.period, Some(peer.ip())))
            };
            faults
                .partitions
                .extend(self.faults.partitions.iter().filter_map(facing));
        }
        faults
    }
}
