//! Which members a bonding device has, and how they are wired to other hosts.
//!
//! The planes are parallel: a member reaches the member with the same index on every host.

use urma_provider_api::{Eid, Result};

use crate::config::Config;
use crate::machine::{Layout, Placed, translate};

const DIES: u8 = 2;
/// The room that a die has among the member indices.
const PORTS_PER_DIE: u8 = 9;
/// How many of them upstream's routes use.
const BONDED_PORTS: usize = 2;
pub(super) const MAX_MEMBERS: usize = (DIES + DIES * PORTS_PER_DIE) as usize;

/// The member index of a port. Both count from 0.
pub(super) fn port_index(die: u8, port: u8) -> u8 {
    DIES + PORTS_PER_DIE * die + port
}

/// One EID behind a bonding device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// 0 and 1 are the primary EIDs of the two dies, and a port is 2 + 9 × die + port.
    pub index: u8,
    /// Its EID on this host.
    pub eid: Eid,
    /// The plain device that has it.
    pub device: String,
    /// Its index there.
    pub eid_index: u32,
}

impl Member {
    /// Its die, from 1, as in `bondp_port_id_t`.
    pub fn chip_id(&self) -> u8 {
        match self.port() {
            Some(_) => 1 + (self.index - DIES) / PORTS_PER_DIE,
            None => 1 + self.index,
        }
    }

    /// Its port, or 255 for a primary EID, as in `bondp_port_id_t`.
    pub fn port_idx(&self) -> u8 {
        self.port().unwrap_or(u8::MAX)
    }

    pub(crate) fn port(&self) -> Option<u8> {
        Some(self.index.checked_sub(DIES)? % PORTS_PER_DIE)
    }
}

/// A bonding device and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// The device's name.
    pub name: String,
    /// The bonding EID.
    pub eid: Eid,
    /// By rising index.
    pub members: Vec<Member>,
}

impl Topology {
    /// The bonding devices that these settings give on this host.
    pub fn of(config: &Config) -> Result<Vec<Self>> {
        config.validate(true)?;
        let layout = config.layout(true);
        let devices = layout.devices().iter();
        Ok(devices
            .filter_map(|device| Self::new(&layout, device))
            .collect())
    }

    /// `None` unless it is a bonding device with an EID.
    pub(crate) fn new(layout: &Layout, bond: &Placed) -> Option<Self> {
        let &addr = bond.addrs.first().filter(|_| bond.spec.is_bonding())?;
        let mut members = Vec::new();
        for (die, name) in (0..).zip(&bond.spec.members) {
            let device = layout.find(name)?;
            let member = |index, position: usize| Member {
                index,
                eid: device.addrs[position].into(),
                device: name.clone(),
                eid_index: device.spec.eid_indices[position],
            };
            let ports = device.spec.attr.ports.len().min(device.addrs.len());
            // A device with no EID beyond those of its ports lends its first.
            members.push(member(die, ports % device.addrs.len()));
            for port in 0..ports.min(BONDED_PORTS) {
                members.push(member(port_index(die, port as u8), port));
            }
        }
        members.sort_by_key(|member| member.index);
        Some(Self {
            name: bond.spec.name.clone(),
            eid: addr.into(),
            members,
        })
    }

    /// The EID that faces `member` on the host with the bonding EID `peer`.
    pub fn eid_at(&self, peer: Eid, member: &Member) -> Eid {
        translate(peer, self.eid, member.eid)
    }
}
