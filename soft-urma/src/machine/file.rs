//! Reads a machine from the JSON of `urma devices`.
//!
//! Only a device's name is required. What is left out is as the device's profile has it.

use std::fmt::Display;

use miniserde::json::{Number, Value};
use urma_provider_api::{
    AtomicFeatures, DeviceCap, Error, Mtu, PortAttr, PortState, PriorityInfo, Result, TransportType,
};

use super::device::DeviceSpec;
use super::json::{Node, Object};
use super::keys::{ENFORCED, Key, SETS, UNBOUNDED, read_set};
use crate::limits::{LAST_WELL_KNOWN_ID, Limits, MAX_PORTS, MTU, Profile};

const MAX_DEVICES: usize = 64;
/// Of all devices together. Each needs an address.
const MAX_EIDS: usize = 1024;
/// Only this start of its name marks a bonding device, in liburma too.
const BONDING_PREFIX: &str = "bonding_dev";

const DEVICE_KEYS: [&str; 11] = [
    "name",
    "type",
    "guid",
    "profile",
    "members",
    "eids",
    "ports",
    "limits",
    "priorities",
    "reserved_jetty_id_min",
    "reserved_jetty_id_max",
];

pub(super) fn read(root: &Node<'_>) -> Result<Vec<DeviceSpec>> {
    let top = root.object(&["provider", "reason", "devices"])?;
    let list = top
        .get("devices")
        .ok_or_else(|| root.error("has no `devices`"))?;
    let mut entries: Vec<Entry<'_>> = Vec::new();
    for node in list.list(MAX_DEVICES)? {
        let entry = Entry::new(node, &entries)?;
        entries.push(entry);
    }

    // A bonding device may be listed before its members.
    let plain = entries.iter().filter(|entry| !entry.is_bonding());
    let plain: Vec<_> = plain.map(Entry::plain).collect::<Result<_>>()?;
    let spec = |entry: &Entry<'_>| match plain.iter().find(|spec| spec.name == entry.name) {
        Some(spec) => Ok(spec.clone()),
        None => entry.bonding(&plain),
    };
    let devices: Vec<_> = entries.iter().map(spec).collect::<Result<_>>()?;
    match devices
        .iter()
        .map(|spec| spec.eid_indices.len())
        .sum::<usize>()
    {
        _ if devices.is_empty() => Err(list.error("is empty, and needs a device")),
        ..=MAX_EIDS => Ok(devices),
        count => Err(list.error(format_args!(
            "has {count} EIDs in all, and may have {MAX_EIDS}"
        ))),
    }
}

/// A device whose name has been read.
struct Entry<'a> {
    name: String,
    node: Node<'a>,
    keys: Object<'a>,
}

impl<'a> Entry<'a> {
    fn new(node: Node<'a>, earlier: &[Self]) -> Result<Self> {
        let known: Vec<_> = DEVICE_KEYS.into_iter().chain(names(SETS)).collect();
        let keys = node.object(&known)?;
        let given = keys
            .get("name")
            .ok_or_else(|| node.error("has no `name`"))?;
        let name = given.string()?.to_owned();
        // It becomes a folder of sysfs, and a word in a list of faults.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !(1..64).contains(&name.len()) || !name.chars().all(is_allowed) {
            return Err(given.is_not("1 to 63 letters, digits, `_` or `-`"));
        }
        if earlier
            .iter()
            .any(|other| other.name.eq_ignore_ascii_case(&name))
        {
            return Err(given.is_not("a name that no other device has"));
        }
        Ok(Self { name, node, keys })
    }

    fn is_bonding(&self) -> bool {
        self.name.starts_with(BONDING_PREFIX)
    }

    fn plain(&self) -> Result<DeviceSpec> {
        if let Some(members) = self.keys.get("members") {
            return Err(members.error(format_args!(
                "is for a bonding device, whose name starts with `{BONDING_PREFIX}`"
            )));
        }
        let mut spec = DeviceSpec::new(&self.name, self.profile()?);
        self.read_into(&mut spec)?;
        match self.keys.get("reserved_jetty_id_max") {
            Some(last) if spec.attr.reserved_jetty_id_max > LAST_WELL_KNOWN_ID => {
                Err(beyond_the_engine(last, LAST_WELL_KNOWN_ID))
            }
            _ => Ok(spec),
        }
    }

    /// Hardware and earlier releases write none. Their `soft0` shows it by its atomics.
    fn profile(&self) -> Result<Profile> {
        if let Some(node) = self.keys.get("profile") {
            let profiles = [Profile::Full, Profile::Udma].into_iter();
            return node.one_of(profiles.map(|profile| (profile.to_string(), profile)));
        }
        let mut atomics = AtomicFeatures::all();
        self.keys.read("atomics", &mut atomics, read_set)?;
        match self.name.starts_with("soft") && atomics != AtomicFeatures::CAS | AtomicFeatures::FADD
        {
            true => Ok(Profile::Full),
            false => Ok(Profile::Udma),
        }
    }

    fn bonding(&self, plain: &[DeviceSpec]) -> Result<DeviceSpec> {
        if let Some(profile) = self.keys.get("profile") {
            return Err(profile.error("is for a plain device; give it to the members"));
        }
        let usable = || {
            let has_paths =
                |spec: &&DeviceSpec| !spec.eid_indices.is_empty() && !spec.attr.ports.is_empty();
            plain.iter().filter(has_paths)
        };
        let mut members: Vec<_> = usable().take(2).collect();
        if let Some(list) = self.keys.get("members") {
            members.clear();
            for node in list.list(2)? {
                let others = usable().filter(|spec| !members.contains(spec));
                let member = node.one_of(others.map(|spec| (spec.name.clone(), spec)))?;
                members.push(member);
            }
        }
        if members.is_empty() {
            return Err(self.node.error(
                "is a bonding device without `members`; it needs one or two devices with a port and an EID",
            ));
        }
        let mut spec = DeviceSpec::bonding(&self.name, &members);
        self.read_into(&mut spec)?;
        match self.keys.get("eids") {
            Some(eids) if spec.eid_indices.len() > 1 => {
                Err(eids.is_not("one EID, on a bonding device"))
            }
            _ => Ok(spec),
        }
    }

    fn read_into(&self, spec: &mut DeviceSpec) -> Result<()> {
        let keys = &self.keys;
        let attr = &mut spec.attr;
        keys.read("type", &mut spec.transport_type, |node| {
            node.one_of(variants(TransportType::from_raw))
        })?;
        keys.read("guid", &mut attr.guid, read_guid)?;
        keys.read("eids", &mut spec.eid_indices, read_eid_indices)?;
        keys.read("ports", &mut attr.ports, |list| {
            list.list(MAX_PORTS)?.iter().map(read_port).collect()
        })?;
        keys.read("priorities", &mut attr.cap.priority_info, read_priorities)?;
        keys.read(
            "reserved_jetty_id_min",
            &mut attr.reserved_jetty_id_min,
            Node::number,
        )?;
        keys.read(
            "reserved_jetty_id_max",
            &mut attr.reserved_jetty_id_max,
            Node::number,
        )?;
        attr.cap.max_eid_cnt = attr.cap.max_eid_cnt.max(spec.eid_indices.len() as u32);
        read_keys(keys, SETS, &mut attr.cap)?;
        keys.get("limits")
            .map_or(Ok(()), |node| read_limits(node, &mut attr.cap))
    }
}

fn names(keys: &[Key]) -> impl Iterator<Item = &'static str> {
    keys.iter().map(|key| key.name)
}

fn read_keys(object: &Object<'_>, keys: &[Key], cap: &mut DeviceCap) -> Result<()> {
    keys.iter().try_for_each(|key| {
        object
            .get(key.name)
            .map_or(Ok(()), |node| (key.read)(cap, node))
    })
}

fn read_limits(node: &Node<'_>, cap: &mut DeviceCap) -> Result<()> {
    let known: Vec<_> = names(ENFORCED).chain(names(UNBOUNDED)).collect();
    let limits = node.object(&known)?;
    let engine = Limits::of(Profile::Full).device_attr(0).cap;
    // Real devices exceed several at once, and whoever edits the file wants to hear of them all.
    let mut excesses = Vec::new();
    for key in ENFORCED {
        if let Some(node) = limits.get(key.name)
            && let Value::Number(Number::U64(most)) = (key.write)(&engine)
            && node.number::<u64>()? > most
        {
            excesses.push(beyond_the_engine(node, most).reason().to_owned());
        }
    }
    if !excesses.is_empty() {
        return Err(Error::invalid(excesses.join(";\n")));
    }
    read_keys(&limits, ENFORCED, cap)?;
    read_keys(&limits, UNBOUNDED, cap)
}

fn beyond_the_engine(node: &Node<'_>, most: impl Display) -> Error {
    node.is_not(format_args!(
        "at most {most}, which is soft-urma's own limit"
    ))
}

/// The variants of one of liburma's enums, by name.
fn variants<T: Display>(from_raw: fn(u32) -> Option<T>) -> impl Iterator<Item = (String, T)> {
    (0..16)
        .filter_map(from_raw)
        .map(|variant| (variant.to_string(), variant))
}

fn read_guid(node: &Node<'_>) -> Result<[u8; 16]> {
    let number = u128::from_str_radix(node.string()?, 16);
    number
        .map(u128::to_be_bytes)
        .map_err(|_| node.is_not("32 hexadecimal digits"))
}

/// The EIDs themselves were the other machine's. Here they come from the addresses.
fn read_eid_indices(list: &Node<'_>) -> Result<Vec<u32>> {
    let mut indices = Vec::new();
    for (position, node) in (0u16..).zip(list.list(MAX_EIDS)?) {
        let mut index = position;
        node.object(&["index", "eid"])?
            .read("index", &mut index, Node::number)?;
        if indices.contains(&index.into()) {
            return Err(node.error(format_args!("has the `index` {index} of an earlier EID")));
        }
        indices.push(index.into());
    }
    Ok(indices)
}

fn read_port(node: &Node<'_>) -> Result<PortAttr> {
    let keys = node.object(&["state", "mtu", "max_mtu", "width", "speed"])?;
    let mut port = Limits::of(Profile::Full).device_attr(1).ports[0];
    keys.read("state", &mut port.state, |node| {
        node.one_of(variants(PortState::from_raw))
    })?;
    keys.read("mtu", &mut port.active_mtu, |node| {
        match node.one_of(variants(Mtu::from_raw))? {
            mtu if mtu.bytes() > MTU.bytes() => Err(beyond_the_engine(node, MTU)),
            mtu => Ok(mtu),
        }
    })?;
    keys.read("max_mtu", &mut port.max_mtu, |node| {
        node.one_of(variants(Mtu::from_raw))
    })?;
    keys.read("width", &mut port.active_width, Node::number)?;
    keys.read("speed", &mut port.active_speed, Node::number)?;
    Ok(port)
}

fn read_priorities(list: &Node<'_>) -> Result<[PriorityInfo; 16]> {
    let read = |node: &Node<'_>| {
        let keys = node.object(&["sl", "tp_types"])?;
        let mut info = PriorityInfo::default();
        keys.read("sl", &mut info.sl, Node::number)?;
        keys.read("tp_types", &mut info.tp_types, read_set)?;
        Ok(info)
    };
    let table: Vec<_> = list.list(16)?.iter().map(read).collect::<Result<_>>()?;
    let count = table.len();
    table
        .try_into()
        .map_err(|_| list.error(format_args!("has {count} entries, and needs all 16")))
}
