//! What libtpsa answers: the paths between bonding devices. It works without `urma_init`.

use std::ffi::{c_char, c_int, c_void};

use soft_urma::Config;
use soft_urma::bonding::{Member, Topology};
use urma_abi::*;
use urma_c_ops::boundary::{Failure, OrNegated, Ptr, Result};
use urma_c_ops::library;
use urma_provider_api::{Eid, Error, Status};

const DONE: Result<OrNegated> = Ok(OrNegated(0));

fn eid_from_c(c: uvs_eid_t) -> Result<Eid> {
    // SAFETY: every member is plain bytes.
    match unsafe { c.raw } {
        raw if raw == [0; 16] => Err(Failure::invalid("an EID is zero")),
        raw => Ok(Eid(raw)),
    }
}

fn eid_to_c(eid: Eid) -> uvs_eid_t {
    uvs_eid_t { raw: eid.0 }
}

/// Hosts are told apart by their bonding EIDs.
fn node_id(eid: Eid) -> u32 {
    u128::from_be_bytes(eid.0) as u32
}

fn bonding_devices() -> Result<Vec<Topology>> {
    library::adopt_abi()?;
    Ok(Topology::of(&Config::from_env()?)?)
}

/// Every host is wired alike, so any of our bonding devices gives the shape of another's paths.
fn topology_for(source: Eid) -> Result<Topology> {
    let mut all = bonding_devices()?;
    if all.is_empty() {
        return Err(Failure::invalid(
            "this machine has no bonding device; try --machine bonding",
        ));
    }
    let own = all.iter().position(|topology| topology.eid == source);
    Ok(all.swap_remove(own.unwrap_or(0)))
}

fn is_primary(member: &Member) -> bool {
    member.port_idx() == u8::MAX
}

pub(crate) fn soft_urma_uvs_get_path_set(
    src: Ptr<uvs_eid_t>,
    dst: Ptr<uvs_eid_t>,
    tp_type: uvs_tp_type_t,
    iodie_level: bool,
    out: Ptr<uvs_path_set_t>,
) -> Result<OrNegated> {
    let (src, dst) = (eid_from_c(src.read()?)?, eid_from_c(dst.read()?)?);
    if tp_type > UVS_UTP {
        return Err(Failure::invalid(format!("{tp_type} is not a uvs_tp_type")));
    }
    let topology = topology_for(src)?;
    let node = |eid| uvs_node_id_t {
        super_node_id: 0,
        node_id: node_id(eid),
    };
    let mut set = uvs_path_set_t {
        topo_type: UVS_TOPO_TYPE_CLOS,
        src_node: node(src),
        dst_node: node(dst),
        chip_count: topology
            .members
            .iter()
            .filter(|member| is_primary(member))
            .count() as u32,
        die_count: IODIE_NUM_PER_CHIP as u32,
        ..Default::default()
    };
    let members = topology
        .members
        .iter()
        .filter(|member| is_primary(member) == iodie_level);
    for (path, member) in set.paths.iter_mut().zip(members) {
        let value = u64::from_le_bytes([member.chip_id(), 1, member.port_idx(), 0, 0, 0, 0, 0]);
        *path = uvs_path_t {
            src_port: uvs_port_id { value },
            dst_port: uvs_port_id { value },
            src_eid: eid_to_c(topology.eid_at(src, member)),
            dst_eid: eid_to_c(topology.eid_at(dst, member)),
        };
        set.path_count += 1;
    }
    out.write(set).and(DONE)
}

pub(crate) fn soft_urma_uvs_get_route_list(
    ends: Ptr<uvs_route_t>,
    out: Ptr<uvs_route_list_t>,
) -> Result<OrNegated> {
    library::adopt_abi()?;
    let ends = ends.read()?;
    let (src, dst) = (eid_from_c(ends.src)?, eid_from_c(ends.dst)?);
    let topology = topology_for(src)?;
    let mut list = uvs_route_list_t::default();
    for (route, member) in list.buf.iter_mut().zip(&topology.members) {
        type Flag = uvs_route_flag_t;
        // A primary EID is reached by CTP alone.
        let flag = Flag::default().with(Flag::ctp, true);
        let is_port = !is_primary(member);
        *route = uvs_route_t {
            src: eid_to_c(topology.eid_at(src, member)),
            dst: eid_to_c(topology.eid_at(dst, member)),
            flag: flag.with(Flag::rtp, is_port).with(Flag::utp, is_port),
            hops: 0,
            chip_id: member.chip_id().into(),
        };
        list.len += 1;
    }
    out.write(list).and(DONE)
}

pub(crate) fn soft_urma_uvs_get_device_name_by_eid(
    eid: Ptr<uvs_eid_t>,
    out: Ptr<c_char>,
    room: usize,
) -> Result<OrNegated> {
    let eid = eid_from_c(eid.read()?)?;
    let mut devices = library::machine()?.into_iter();
    let Some((device, _)) =
        devices.find(|(device, _)| device.eids.iter().any(|info| info.eid == eid))
    else {
        return Err(Error::new(Status::ENODEV, format!("no device has the EID {eid}")).into());
    };
    let name = device.name + "\0";
    if !(name.len()..=URMA_MAX_DEV_NAME).contains(&room) {
        let reason = format!(
            "len is {room}, outside {} to {URMA_MAX_DEV_NAME}",
            name.len()
        );
        return Err(Failure::invalid(reason));
    }
    let mut bytes = out.cast::<u8>().elements(room)?.zip(name.bytes());
    bytes.try_for_each(|(to, byte)| to.write(byte)).and(DONE)
}

/// Lists this host alone, since no one keeps a list of the others.
pub(crate) fn soft_urma_uvs_get_topo_info(out: Ptr<c_void>) -> Result<OrNegated> {
    let (map, devices) = (out.required()?.raw().cast::<u8>(), bonding_devices()?);
    let abi = library::abi();
    let (node_size, device_size) = (
        urma_topo_node::size_in(abi),
        urma_topo_agg_dev::size_in(abi),
    );
    let most_nodes = match abi {
        Abi::Current => MAX_NODE_NUM,
        Abi::B081 => 64,
        _ => {
            return Err(Failure::invalid(format!(
                "the `{abi}` ABI has no uvs_get_topo_info"
            )));
        }
    };
    let node = devices.first().map_or(0, |first| node_id(first.eid));
    // SAFETY: the caller lends a whole map. It is too large for the stack, so it is filled in parts:
    // a node starts with four words and ends with its devices, and the count follows the nodes.
    unsafe {
        map.write_bytes(0, node_size);
        [UVS_TOPO_TYPE_CLOS, 0, node, 1].store(abi, map.cast());
        for (index, device) in devices.iter().take(DEV_NUM).enumerate() {
            let place = map.add(node_size - (DEV_NUM - index) * device_size);
            describe(device).store(abi, place.cast());
        }
        u32::from(!devices.is_empty()).store(abi, map.add(most_nodes * node_size).cast());
    }
    DONE
}

fn describe(topology: &Topology) -> urma_topo_agg_dev {
    let chars = |eid: Eid| eid.0.map(|byte| c_char::from_ne_bytes([byte]));
    let mut device = urma_topo_agg_dev {
        agg_eid: chars(topology.eid),
        ..Default::default()
    };
    for member in &topology.members {
        let die = &mut device.ues[usize::from(member.chip_id()) - 1];
        die.chip_id = member.chip_id().into();
        die.die_id = 1;
        let port = die.port_eid.get_mut(usize::from(member.port_idx()));
        *port.unwrap_or(&mut die.primary_eid) = chars(member.eid);
    }
    device
}

/// The calls by which an administrator changes a host, whatever their arguments.
macro_rules! refused {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            urma_c_ops::boundary::guard(stringify!($name), refuse)
        }
    )*};
}

fn refuse() -> Result<OrNegated> {
    let reason = "a running machine cannot be changed; describe another with --machine";
    Err(Error::new(Status::ENOPERM, reason).into())
}

refused! {
    soft_urma_uvs_create_agg_dev soft_urma_uvs_delete_agg_dev soft_urma_uvs_set_topo_info
    soft_urma_uvs_set_share_topo_info soft_urma_uvs_insert_main_ue_eid
    soft_urma_uvs_delete_main_ue_eid soft_urma_uvs_lookup_main_ue_eid soft_urma_uvs_flush_main_ue_eid
}
