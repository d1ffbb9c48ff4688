//! One device of a machine, before it has addresses.

use urma_provider_api::{DeviceAttr, TransportType};

use crate::limits::{Limits, Profile};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeviceSpec {
    pub(crate) name: String,
    pub(crate) transport_type: TransportType,
    /// Whose refusals it has, beyond the limits in `attr`.
    pub(crate) profile: Profile,
    pub(crate) attr: DeviceAttr,
    /// The first belong to the ports, one each. Any others reach out through every port.
    pub(crate) eid_indices: Vec<u32>,
    /// The names of a bonding device's members, by die. Empty for a plain device.
    pub(crate) members: Vec<String>,
}

impl DeviceSpec {
    /// A plain device as its profile has it. On udma that is two ports, and a primary EID too.
    pub(super) fn new(name: &str, profile: Profile) -> Self {
        match profile {
            Profile::Full => Self::plain(name, profile, 1, 1),
            Profile::Udma => Self::plain(name, profile, 2, 3),
        }
    }

    pub(super) fn soft0(profile: Profile, eid_count: usize) -> Self {
        Self::plain("soft0", profile, 1, eid_count as u32)
    }

    fn plain(name: &str, profile: Profile, port_count: usize, eid_count: u32) -> Self {
        let mut attr = Limits::of(profile).device_attr(port_count);
        attr.guid = guid(name);
        attr.cap.max_eid_cnt = eid_count;
        Self {
            name: name.to_owned(),
            transport_type: TransportType::Ub,
            profile,
            attr,
            eid_indices: (0..eid_count).collect(),
            members: Vec::new(),
        }
    }

    /// As the ubagg kernel module makes it: the first member's limits, and no ports or reserved ids.
    pub(super) fn bonding(name: &str, members: &[&Self]) -> Self {
        let mut attr = DeviceAttr::default();
        attr.guid = guid(name);
        attr.cap = members[0].attr.cap.clone();
        attr.cap.max_eid_cnt = 128;
        Self {
            name: name.to_owned(),
            transport_type: TransportType::Ub,
            profile: members[0].profile,
            attr,
            eid_indices: vec![0],
            members: members.iter().map(|member| member.name.clone()).collect(),
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits::reporting(self.profile, &self.attr)
    }

    pub(crate) fn is_bonding(&self) -> bool {
        !self.members.is_empty()
    }

    /// The port that the EID at this position of the list is tied to, if it is tied to one.
    pub(crate) fn port_of(&self, position: usize) -> Option<u32> {
        (position < self.attr.ports.len()).then_some(position as u32)
    }
}

/// The end of the name, which is what tells devices apart.
fn guid(name: &str) -> [u8; 16] {
    let label = format!("soft-urma {name}");
    let tail = &label.as_bytes()[label.len().saturating_sub(16)..];
    let mut guid = [0; 16];
    guid[..tail.len()].copy_from_slice(tail);
    guid
}
