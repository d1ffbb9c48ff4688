//! Writes a device as JSON, with all that is needed to read it back.

use miniserde::json::{self, Value};
use urma_provider_api::{Device, DeviceAttr, EidInfo, PortAttr, PriorityInfo};

use super::device::DeviceSpec;
use super::keys::{
    ENFORCED, Key, SETS, UNBOUNDED, write_list, write_number, write_set, write_text,
};

/// One entry of `devices`. Only the software provider has a `spec` behind what it reports.
pub(crate) fn describe(device: &Device, attr: &DeviceAttr, spec: Option<&DeviceSpec>) -> String {
    let entry = |key: &Key| (key.name, (key.write)(&attr.cap));
    let guid = u128::from_be_bytes(attr.guid);
    let mut entries = vec![
        ("name", write_text(&device.name)),
        ("type", write_text(device.transport_type)),
        ("guid", write_text(format_args!("{guid:032x}"))),
        ("eids", write_list(device.eids.iter().map(eid))),
        ("ports", write_list(attr.ports.iter().map(port))),
        (
            "limits",
            object(ENFORCED.iter().chain(UNBOUNDED).map(entry)),
        ),
        (
            "priorities",
            write_list(attr.cap.priority_info.iter().map(priority)),
        ),
        (
            "reserved_jetty_id_min",
            write_number(attr.reserved_jetty_id_min),
        ),
        (
            "reserved_jetty_id_max",
            write_number(attr.reserved_jetty_id_max),
        ),
    ];
    entries.extend(SETS.iter().map(entry));
    entries.extend(spec.map(|spec| match spec.is_bonding() {
        true => ("members", write_list(spec.members.iter().map(write_text))),
        false => ("profile", write_text(spec.profile)),
    }));
    json::to_string(&object(entries))
}

fn object(entries: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::Object(
        entries
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect(),
    )
}

fn eid(info: &EidInfo) -> Value {
    object([
        ("index", write_number(info.index)),
        ("eid", write_text(info.eid)),
    ])
}

fn port(port: &PortAttr) -> Value {
    object([
        ("state", write_text(port.state)),
        ("mtu", write_number(port.active_mtu.bytes())),
        ("max_mtu", write_number(port.max_mtu.bytes())),
        ("width", write_number(port.active_width)),
        ("speed", write_number(port.active_speed)),
    ])
}

fn priority(info: &PriorityInfo) -> Value {
    object([
        ("sl", write_number(info.sl)),
        ("tp_types", write_set(&info.tp_types)),
    ])
}
