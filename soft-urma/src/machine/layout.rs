//! Gives each EID of a machine an address.
//!
//! The addresses that were not given lie at fixed distances from the first. So runs with different
//! first addresses share none, and a host can work out all of a peer's from any one of them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use urma_provider_api::{Device, Eid, EidInfo, Error, Result, Status};

use super::device::DeviceSpec;
use crate::faults::Outage;

/// The bits of an address that distances change. Within them it stays in 127.0.0.0/8.
const HOST_BITS: u128 = 0xff_ffff;
/// How far an address moves when its EID changes.
const CHANGE: u128 = 0x40_0800;

/// A device with its addresses.
#[derive(Debug)]
pub(crate) struct Placed {
    pub(crate) spec: DeviceSpec,
    /// One for each of the spec's EID indices.
    pub(crate) addrs: Vec<IpAddr>,
}

#[derive(Debug)]
pub(crate) struct Layout {
    devices: Vec<Placed>,
    is_real: bool,
}

impl Layout {
    pub(super) fn new(specs: &[DeviceSpec], given: &[IpAddr], is_real: bool) -> Self {
        let first = given.first().copied().unwrap_or(Ipv4Addr::LOCALHOST.into());
        let further = (0..)
            .map(|n| step(first, distance(n), is_real))
            .filter(|addr| !given.contains(addr));
        let unplaced = |spec: &DeviceSpec| Placed {
            spec: spec.clone(),
            addrs: Vec::new(),
        };
        let mut devices: Vec<_> = specs.iter().map(unplaced).collect();
        let turns = turns(specs);
        for (&device, addr) in turns.iter().zip(given.iter().copied().chain(further)) {
            devices[device].addrs.push(addr);
        }
        if let Some(device) = devices.iter_mut().find(|device| !device.spec.is_bonding()) {
            given
                .iter()
                .skip(turns.len())
                .for_each(|&addr| device.add_eid(addr));
        }
        Self { devices, is_real }
    }

    pub(crate) fn devices(&self) -> &[Placed] {
        &self.devices
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Placed> {
        self.devices.iter().find(|device| device.spec.name == name)
    }

    pub(crate) fn names(&self) -> String {
        let names: Vec<_> = self
            .devices
            .iter()
            .map(|device| &*device.spec.name)
            .collect();
        names.join(", ")
    }

    /// Whether the EID at this position is the primary one of a bonding device's die.
    pub(crate) fn is_primary(&self, die: &Placed, position: usize) -> bool {
        let is_over_it = |device: &Placed| device.spec.members.contains(&die.spec.name);
        position == die.spec.attr.ports.len() && self.devices.iter().any(is_over_it)
    }

    /// What has taken the place of `eid` after this many changes.
    pub(crate) fn changed(&self, eid: Eid, changes: usize) -> Eid {
        match changes {
            0 => eid,
            _ => step(eid.ip(), CHANGE * changes as u128, self.is_real).into(),
        }
    }

    /// Refuses an outage of a device or port that the machine lacks, which would never strike.
    pub(crate) fn check_outages(&self, outages: &[Outage]) -> Result<()> {
        for outage in outages {
            let mut specs = self.devices.iter().map(|device| &device.spec);
            let why = match specs.find(|spec| spec.name.eq_ignore_ascii_case(&outage.device)) {
                None => format!("the machine has no such device, but {}", self.names()),
                Some(spec)
                    if outage
                        .port
                        .is_none_or(|port| (port as usize) < spec.attr.ports.len()) =>
                {
                    continue;
                }
                Some(spec) if spec.is_bonding() => {
                    format!("its ports are those of {}", spec.members.join(" and "))
                }
                Some(spec) => format!("ports count from 0, and it has {}", spec.attr.ports.len()),
            };
            return Err(Error::invalid(format!("`{outage}` is wrong: {why}")));
        }
        Ok(())
    }
}

impl Placed {
    pub(crate) fn listed(&self) -> Device {
        let eids = self.addrs.iter().zip(&self.spec.eid_indices);
        let eids = eids.map(|(&addr, &index)| EidInfo::new(addr.into(), index));
        Device::new(
            self.spec.name.clone(),
            self.spec.transport_type,
            eids.collect(),
        )
    }

    /// Where the EID with this index stands in its list.
    pub(crate) fn position_of(&self, eid_index: u32) -> Result<usize> {
        let DeviceSpec {
            name, eid_indices, ..
        } = &self.spec;
        eid_indices.iter().position(|&index| index == eid_index).ok_or_else(|| {
            let reason = format!("{name} has no EID with index {eid_index}; SOFT_URMA_ADDR and the machine give it {eid_indices:?} [INIT-3]");
            Error::new(Status::EIO, reason)
        })
    }

    fn add_eid(&mut self, addr: IpAddr) {
        let indices = &mut self.spec.eid_indices;
        indices.push(indices.iter().max().map_or(0, |last| last + 1));
        let cap = &mut self.spec.attr.cap;
        cap.max_eid_cnt = cap.max_eid_cnt.max(indices.len() as u32);
        self.addrs.push(addr);
    }
}

/// The device that takes each address: bonding devices first, then one EID of each device in turn.
fn turns(specs: &[DeviceSpec]) -> Vec<usize> {
    let mut eids = Vec::new();
    for (device, spec) in specs.iter().enumerate() {
        let positions = 0..spec.eid_indices.len();
        eids.extend(positions.map(|position| (position, !spec.is_bonding(), device)));
    }
    eids.sort_unstable();
    eids.into_iter().map(|(.., device)| device).collect()
}

/// From 127.0.0.1 these lead to 127.128.0.1, 127.129.0.1 and on, far from what people choose.
fn distance(n: u128) -> u128 {
    0x80_0000 + ((n % 64) << 16) + ((n / 64) << 12)
}

fn step(from: IpAddr, distance: u128, is_real: bool) -> IpAddr {
    let from = bits(from.into());
    // Of a real host's addresses, only the loopback ones are there for the taking.
    let network = match is_real {
        true => bits(IpAddr::from([127, 0, 0, 0]).into()),
        false => from & !HOST_BITS,
    };
    Ipv6Addr::from(network | from.wrapping_add(distance) & HOST_BITS).to_canonical()
}

/// The EID that lies from `peer` as `to` lies from `from`.
pub(crate) fn translate(peer: Eid, from: Eid, to: Eid) -> Eid {
    let [peer, from, to] = [peer, from, to].map(bits);
    let network = (peer ^ from ^ to) & !HOST_BITS;
    let host = peer.wrapping_sub(from).wrapping_add(to) & HOST_BITS;
    Eid((network | host).to_be_bytes())
}

fn bits(eid: Eid) -> u128 {
    u128::from_be_bytes(eid.0)
}
