//! Puts UMDK's own bonding provider in the place of ours, in a run through its liburma.
//!
//! The shim answers for its kernel module, from the files that this writes.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use urma::soft::Config;
use urma::soft::bonding::{Member, Topology};

const NAME: &str = "liburma_ubagg.so";
const PORTS: usize = 9;

/// The provider that belongs to this liburma, where it is installed or built.
fn find(liburma: &Path) -> Option<PathBuf> {
    let beside = liburma.parent()?;
    let places = ["urma", "../bond"].map(|folder| beside.join(folder));
    let names = places.map(|place| [place.join(NAME), place.join(format!("{NAME}.0"))]);
    names.into_iter().flatten().find(|path| path.is_file())
}

/// Does nothing unless the machine has a bonding device. It says which provider will serve that.
pub(super) fn install(liburma: &Path, run: &Path) -> io::Result<()> {
    let topologies = Config::from_env().and_then(|config| Topology::of(&config));
    let topologies = topologies.unwrap_or_default();
    let note = |text: &str| drop(writeln!(io::stderr(), "urma run: {text}"));
    let (topology, provider) = match (&topologies[..], find(liburma)) {
        ([], _) => return Ok(()),
        ([topology], Some(provider)) => (topology, provider),
        _ => {
            let needs = format!("UMDK's takes one such device, and {NAME} in urma/ beside liburma");
            note(&format!("bonding is soft-urma's own; {needs}"));
            return Ok(());
        }
    };
    note(&format!("{} is {}", topology.name, provider.display()));
    symlink(&provider, run.join("lib/urma").join(NAME))?;
    // A program that calls `urma_write_affinity` is linked to it.
    symlink(provider, run.join("lib").join(format!("{NAME}.0")))?;
    let folder = run.join("ubagg");
    fs::create_dir(&folder)?;
    // A process of the run may change its user.
    fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    for (name, bytes) in [
        ("members", members(topology)),
        ("node", node(topology)),
        ("records", Vec::new()),
    ] {
        fs::write(folder.join(name), bytes)?;
        fs::set_permissions(folder.join(name), Permissions::from_mode(0o666))?;
    }
    Ok(())
}

fn put(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

/// A member's die from 0, and its place among that die's EIDs: the primary one, then the ports.
fn position(member: &Member) -> (usize, usize) {
    let die = usize::from(member.chip_id() - 1);
    (die, member.port_idx().wrapping_add(1).into())
}

/// `bondp_userctl_physical_device_out_t`: a count, and for each of two dies a device's name, its
/// chip id and its EID indices, with all ones for an EID that it lacks.
fn members(topology: &Topology) -> Vec<u8> {
    const NAME_LEN: usize = 64;
    const DIE_LEN: usize = NAME_LEN + 4 + 4 * (1 + PORTS);
    let mut bytes = vec![0; 4 + 2 * DIE_LEN];
    for die in bytes[4..].chunks_mut(DIE_LEN) {
        die[NAME_LEN + 4..].fill(0xff);
    }
    for member in &topology.members {
        let (die, place) = position(member);
        bytes[0] = bytes[0].max(member.chip_id());
        let die = &mut bytes[4 + die * DIE_LEN..];
        put(die, 0, member.device.as_bytes());
        put(die, NAME_LEN, &[member.chip_id()]);
        put(
            die,
            NAME_LEN + 4 + 4 * place,
            &member.eid_index.to_le_bytes(),
        );
    }
    bytes
}

/// The start of a `bondp_topo_node_t`: this host, with each port linked to itself, and one bonding
/// device.
fn node(topology: &Topology) -> Vec<u8> {
    const IS_CURRENT: usize = 12;
    const LINKS: usize = 16;
    const DEVICE: usize = LINKS + 4 * PORTS * PORTS;
    /// Three ids, the EIDs, and an address for each port.
    const DIE_LEN: usize = 12 + 16 * (1 + 2 * PORTS);
    let mut bytes = vec![0; DEVICE + 16 + 2 * DIE_LEN];
    put(&mut bytes, IS_CURRENT, &[1]);
    put(&mut bytes, DEVICE, &topology.eid.0);
    for member in &topology.members {
        let (die, place) = position(member);
        if let Some(port) = place.checked_sub(1) {
            put(
                &mut bytes,
                LINKS + (die * PORTS + port) * (2 * PORTS + 1),
                &[1],
            );
        }
        let die = &mut bytes[DEVICE + 16 + die * DIE_LEN..];
        put(die, 0, &[member.chip_id(), 0, 0, 0, 1]);
        put(die, 12 + 16 * place, &member.eid.0);
    }
    bytes
}
