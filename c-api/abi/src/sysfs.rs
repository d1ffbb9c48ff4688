//! The files by which the kernel shows devices: `sys/class/ubcore` and `dev/uburma`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use urma_provider_api::{Device, DeviceAttr};

use crate::{Abi, InAbi, Layout, URMA_MAX_EID_CNT, urma_device_attr_t};

/// The link, in a run's folder, to the tree for processes that have none of their own.
pub const SHARED: &str = "machine";

/// The provider's name, which liburma matches against a device's `driver_name`.
pub const DRIVER: &std::ffi::CStr = c"soft_urma";
/// The same for a bonding device. liburma takes context options from no other driver.
pub const BONDING_DRIVER: &std::ffi::CStr = c"ub_agg";

/// Whether this is a bonding device's name, by liburma's own test.
pub fn is_bonding(name: &str) -> bool {
    name.starts_with("bonding_dev")
}

/// The driver of the device with this name.
pub fn driver_of(name: &str) -> &'static std::ffi::CStr {
    match is_bonding(name) {
        true => BONDING_DRIVER,
        false => DRIVER,
    }
}

/// Points the link `name` in a run's folder at a tree that shows these devices.
///
/// A tree is named after its contents and never changes. So processes share it, and a reader never
/// sees half of one.
pub fn publish(
    run: &Path,
    name: &str,
    abi: Abi,
    devices: &[(Device, DeviceAttr)],
) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let draft = DRAFTS.fetch_add(1, Ordering::Relaxed);
    let draft = run.join(format!("draft-{}-{draft}", std::process::id()));

    let files: Vec<_> = devices
        .iter()
        .flat_map(|(device, attr)| files(abi, device, attr))
        .collect();
    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let tree = format!("tree-{:x}", hasher.finish());
    if !run.join(&tree).exists() {
        write(&draft, &files)?;
        // Another process may have been quicker.
        if fs::rename(&draft, run.join(&tree)).is_err() {
            fs::remove_dir_all(&draft)?;
        }
    }
    symlink(tree, &draft)?;
    fs::rename(draft, run.join(name))
}

/// All may read the tree, whatever the umask: a process may change its user.
fn write(root: &Path, files: &[(String, Vec<u8>)]) -> io::Result<()> {
    for (name, contents) in files {
        let path = root.join(name);
        let missing: Vec<_> = path
            .ancestors()
            .skip(1)
            .take_while(|dir| !dir.exists())
            .collect();
        for dir in missing.into_iter().rev() {
            fs::create_dir(dir)?;
            fs::set_permissions(dir, PermissionsExt::from_mode(0o755))?;
        }
        fs::write(&path, contents)?;
        let mode = if name.starts_with("dev/") {
            0o666
        } else {
            0o444
        };
        fs::set_permissions(path, PermissionsExt::from_mode(mode))?;
    }
    Ok(())
}

fn files(abi: Abi, device: &Device, attr: &DeviceAttr) -> Vec<(String, Vec<u8>)> {
    // Without the fields and bits that this ABI lacks, as `urma_query_device` gives it.
    let attr = InAbi::new(abi, urma_device_attr_t::from(attr)).get();
    let name = &device.name;
    let lines = identity(device, &attr)
        .into_iter()
        .chain(limits(&attr))
        .chain(tables(&attr));
    let mut files: Vec<_> = lines
        .map(|(file, text)| {
            (
                format!("sys/class/ubcore/{name}/{file}"),
                (text + "\n").into(),
            )
        })
        .collect();

    // The shim answers liburma's query of the attributes from the contents of the device node.
    let mut node = vec![0_u8; urma_device_attr_t::size_in(abi)];
    #[allow(unsafe_code)]
    // SAFETY: the vector has the size of this layout.
    unsafe {
        attr.store(abi, node.as_mut_ptr().cast());
    }
    files.push((format!("dev/uburma/{name}"), node));
    files
}

fn identity(device: &Device, attr: &urma_device_attr_t) -> Vec<(String, String)> {
    let driver = driver_of(&device.name);
    let reserved = format!(
        "{}-{}",
        attr.reserved_jetty_id_min, attr.reserved_jetty_id_max
    );
    let lines = [
        ("ubdev", device.name.clone()),
        ("driver_name", driver.to_string_lossy().into_owned()),
        ("transport_type", device.transport_type.raw().to_string()),
        ("guid", in_full(attr.guid.raw)),
        ("net_dev", String::new()),
        ("device/vendor", "0x0000".into()),
        ("device/device", "0x0000".into()),
        ("port_count", attr.port_cnt.to_string()),
        ("reserved_jetty_id", reserved),
    ];
    let mut lines = Vec::from(lines.map(|(file, text)| (file.to_owned(), text)));
    // Every index has a file, with zeros if it is unused.
    for index in 0..attr.dev_cap.max_eid_cnt.min(URMA_MAX_EID_CNT as u32) {
        let info = device.eids.iter().find(|info| info.index == index);
        let eid = info.map_or([0; 16], |info| info.eid.0);
        lines.push((format!("eids/eid{index}"), in_full(eid)));
    }
    lines
}

fn limits(attr: &urma_device_attr_t) -> Vec<(String, String)> {
    let cap = &attr.dev_cap;
    macro_rules! by_name {
        ($($field:ident)*) => { [$((stringify!($field), u64::from(cap.$field))),*] };
    }
    let regular = by_name! {
        max_jfc max_jfs max_jfr max_jetty max_jetty_grp max_jetty_in_jetty_grp max_jfc_depth
        max_jfs_depth max_jfr_depth max_jfs_sge max_jfs_rsge max_jfr_sge max_msg_size max_read_size
        max_write_size max_cas_size max_swap_size max_fetch_and_add_size max_fetch_and_sub_size
        max_fetch_and_and_size max_fetch_and_or_size max_fetch_and_xor_size trans_mode
        congestion_ctrl_alg ceq_cnt max_tp_in_tpg max_eid_cnt page_size_cap max_oor_cnt mn
        max_netaddr_cnt
    };
    let others = [
        ("feature", cap.feature.value.into()),
        ("atomic_feat", cap.atomic_feat.value.into()),
        ("max_jfs_inline_size", cap.max_jfs_inline_len.into()),
    ];
    let all = regular.into_iter().chain(others);
    all.map(|(file, value)| (file.to_owned(), value.to_string()))
        .collect()
}

/// A folder for each port and each priority.
fn tables(attr: &urma_device_attr_t) -> Vec<(String, String)> {
    let mut lines = Vec::new();
    for (index, port) in attr.port_attr.iter().take(attr.port_cnt.into()).enumerate() {
        for (file, value) in [
            ("state", port.state),
            ("max_mtu", port.max_mtu),
            ("active_mtu", port.active_mtu),
            ("active_width", port.active_width),
            ("active_speed", port.active_speed),
        ] {
            lines.push((format!("port{index}/{file}"), value.to_string()));
        }
    }
    for (index, priority) in attr.dev_cap.priority_info.iter().enumerate() {
        for (file, value) in [("sl", priority.SL), ("tp_type", priority.tp_type.value)] {
            lines.push((
                format!("priority/priority{index}/{file}"),
                value.to_string(),
            ));
        }
    }
    lines
}

/// As `EID_FMT` prints it: eight groups of four digits.
fn in_full(bytes: [u8; 16]) -> String {
    let groups = std::net::Ipv6Addr::from(bytes).segments();
    groups.map(|group| format!("{group:04x}")).join(":")
}
