use std::collections::HashSet;
use std::net::IpAddr;

use urma_provider_api::{Status, TpTypes};

use super::*;

/// What release 0.1.0 printed under `--profile udma --addr 127.0.0.7,127.0.0.8`.
const RELEASED: &str = include_str!("released-udma.json");

fn place(machine: &Machine, addrs: &[&str], is_real: bool) -> Layout {
    let addrs: Vec<IpAddr> = addrs.iter().map(|addr| addr.parse().unwrap()).collect();
    machine.place(&addrs, Profile::Full, is_real)
}

fn print(machine: &Machine) -> String {
    let layout = place(machine, &["127.0.0.1"], true);
    let describe =
        |device: &Placed| describe(&device.listed(), &device.spec.attr, Some(&device.spec));
    let devices = Vec::from_iter(layout.devices().iter().map(describe));
    format!("{{\"devices\": [{}]}}", devices.join(","))
}

fn addresses(layout: &Layout) -> Vec<String> {
    let addrs = layout.devices().iter().flat_map(|device| &device.addrs);
    addrs.map(IpAddr::to_string).collect()
}

#[test]
fn what_is_printed_loads_as_the_same_machine() {
    for machine in [Machine::udma(), Machine::bonding()] {
        assert_eq!(Machine::from_json(&print(&machine)), Ok(machine));
    }
    let soft = print(&Machine::soft());
    assert_eq!(print(&Machine::from_json(&soft).unwrap()), soft);
}

#[test]
fn hardware_s_file_needs_no_profile_or_members() {
    let layout = place(&Machine::bonding(), &["127.0.0.1"], true);
    let describe = |device: &Placed| describe(&device.listed(), &device.spec.attr, None);
    let devices = Vec::from_iter(layout.devices().iter().map(describe));
    let text = format!("{{\"devices\": [{}]}}", devices.join(","));
    assert_eq!(Machine::from_json(&text), Ok(Machine::bonding()));
}

#[test]
fn a_released_file_keeps_its_limits_and_its_profile() {
    let machine = Machine::from_json(RELEASED).unwrap();
    let spec = &machine.devices[0];
    assert_eq!(
        (spec.profile, &*spec.eid_indices),
        (Profile::Udma, &[0, 1][..])
    );
    assert_eq!((spec.attr.cap.max_jfs_sge, spec.attr.ports.len()), (13, 1));
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let plain = Machine::from_json(RELEASED);
    let windows = format!("\u{feff}{}", RELEASED.replace('\n', " // Checked.\r\n"));
    assert_eq!(Machine::from_json(&windows), plain);
    let retyped = RELEASED
        .replace("\"ACTIVE\"", "\" active\"")
        .replace("max_jfc\"", "MAX_JFC\"");
    assert_eq!(Machine::from_json(&retyped), plain);
}

#[test]
fn a_wrong_file_is_refused_by_key_and_line() {
    for (keys, complaint) in [
        (
            r#""limits": {"max_jetty": "8"}"#,
            "`devices[1].limits.max_jetty` is \"8\", and must be a whole number",
        ),
        (
            r#""limits": {"max_jety": 8}"#,
            "`devices[1].limits.max_jety` is no key; there are max_jfc,",
        ),
        (
            r#""limits": {"mn": 1, "mn": 2}"#,
            "`devices[1].limits.mn` is given twice",
        ),
        (
            r#""limits": {"mn": 4294967296}"#,
            "must be a number of 32 bits",
        ),
        (
            r#""limits": {"max_jfs_sge": 33}"#,
            "`devices[1].limits.max_jfs_sge` is 33, and must be at most 32",
        ),
        (r#""reserved_jetty_id_max": 1024"#, "must be at most 1023"),
        (
            r#""ports": [{"mtu": 8192}]"#,
            "`devices[1].ports[0].mtu` is 8192, and must be at most 4096",
        ),
        (
            r#""modes": ["RM", "RD"]"#,
            "`devices[1].modes[1]` is \"RD\", and must be one of RM, RC, UM",
        ),
        (r#""priorities": [{}]"#, "needs all 16"),
        (
            r#""eids": [{"index": 1}, {}]"#,
            "`devices[1].eids[1]` has the `index` 1 of an earlier EID",
        ),
        (
            r#""members": ["udma0"]"#,
            "`devices[1].members` is for a bonding device",
        ),
        (r#"}, {"name": "../x""#, "`devices[2].name` is \"../x\""),
        (r#"}, {"name": "UDMA0""#, "a name that no other device has"),
        (
            r#"}, {"name": "bonding_dev_1", "members": ["udma0", "udma0"]"#,
            "must be one of udma1",
        ),
    ] {
        let comma = if keys.starts_with('}') { "" } else { "," };
        let text = format!(
            "{{\"devices\": [\n{{\"name\": \"udma0\"}},\n{{\"name\": \"udma1\"{comma}\n{keys}}}]}}"
        );
        let error = Machine::from_json(&text).unwrap_err();
        assert_eq!(error.status(), Status::EINVAL);
        assert!(
            error.reason().starts_with("line 4: ") && error.reason().contains(complaint),
            "{error}"
        );
    }
    let error = Machine::from_json("{\"devices\": [\n{\"name\": \"a\" 1}]}").unwrap_err();
    assert!(error.reason().contains("line 2"), "{error}");
}

#[test]
fn all_of_a_device_s_limits_that_are_too_high_are_named_at_once() {
    let text = r#"{"devices": [{"name": "udma0", "limits": {
        "max_jfc": 65536,
        "max_jfs": 16384,
        "max_jetty": 65536}}]}"#;
    let error = Machine::from_json(text).unwrap_err();
    let lines = Vec::from_iter(error.reason().lines());
    assert_eq!(lines.len(), 2, "{error}");
    assert!(lines[0].starts_with("line 2: `devices[0].limits.max_jfc` is 65536"));
    assert!(lines[1].starts_with("line 4: `devices[0].limits.max_jetty` is 65536"));
}

#[test]
fn what_is_no_small_file_is_refused_at_once() {
    let large = tempfile::NamedTempFile::new().unwrap();
    large.as_file().set_len(1 << 40).unwrap();
    for (path, complaint) in [
        (large.path(), "larger than 1 MiB"),
        (Path::new("/dev/zero"), "not a regular file"),
        (Path::new("bondng"), "write `soft`, `udma`, `bonding`"),
    ] {
        let error = Machine::from_file(path).unwrap_err();
        assert!(error.reason().contains(complaint), "{error}");
    }
}

#[test]
fn every_machine_s_priorities_fit_what_programs_assume() {
    for machine in [Machine::soft(), Machine::udma(), Machine::bonding()] {
        for device in place(&machine, &["127.0.0.1"], true).devices() {
            let types = device.spec.attr.cap.priority_info.map(|info| info.tp_types);
            let assumed = [TpTypes::RTP, TpTypes::RTP, TpTypes::CTP, TpTypes::RTP];
            assert_eq!([0, 4, 6, 15].map(|priority| types[priority]), assumed);
            assert_eq!(
                types.contains(&TpTypes::UTP),
                device.spec.profile == Profile::Full
            );
        }
    }
}

#[test]
fn the_bonding_device_takes_the_first_address_and_the_others_take_turns() {
    let layout = place(&Machine::bonding(), &["127.0.0.2", "127.0.0.3"], true);
    let udma0 = ["127.0.0.3", "127.129.0.2", "127.131.0.2"];
    let udma1 = ["127.128.0.2", "127.130.0.2", "127.132.0.2"];
    assert_eq!(
        addresses(&layout),
        [&udma0[..], &udma1, &["127.0.0.2"]].concat()
    );
}

#[test]
fn hosts_share_no_address_and_can_work_out_each_other_s() {
    for (hosts, is_real) in [
        (["127.0.0.1", "127.0.0.2", "127.250.255.9"], true),
        (["10.0.0.1", "10.0.1.1", "192.168.0.1"], false),
        (["fd00::1", "fd00::2", "fd01::1"], false),
    ] {
        let layouts = hosts.map(|host| place(&Machine::bonding(), &[host], is_real));
        let all: HashSet<_> = layouts.iter().flat_map(addresses).collect();
        assert_eq!(all.len(), 3 * 7);
        let eids = |layout: &Layout| [2, 1].map(|device| layout.devices()[device].addrs[0].into());
        let [our_bond, our_member] = eids(&layouts[0]);
        for [bond, member] in layouts.iter().map(eids) {
            assert_eq!(translate(bond, our_bond, our_member), member);
            assert_eq!(translate(member, our_member, our_bond), bond);
        }
    }
}
