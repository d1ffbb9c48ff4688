//! `urma devices`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use urma::provider::DeviceCap;
use urma::{Device, DeviceAttr, Urma};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let urma = Urma::init()?;
    let (provider, reason) = (urma.provider().name(), urma.reason());
    let mut devices = Vec::new();
    for device in urma.devices()? {
        devices.push((urma.query_device(&device)?, device));
    }
    if args.json {
        let devices: Vec<_> = devices
            .iter()
            .map(|(attr, device)| to_json(device, attr))
            .collect();
        say!(
            "{:#}",
            json!({"provider": provider, "reason": reason, "devices": devices})
        );
    } else {
        say!("provider {provider} ({reason})");
        for (attr, device) in &devices {
            print(device, attr)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print(device: &Device, attr: &DeviceAttr) -> Result<()> {
    let mut lines = Vec::new();
    for eid in &device.eids {
        lines.push((format!("EID {}", eid.index), eid.eid.to_string()));
    }
    for (index, port) in attr.ports.iter().enumerate() {
        lines.push((
            format!("port {index}"),
            format!("{}, MTU {}", port.state, port.active_mtu),
        ));
    }
    lines.extend(sets(&attr.cap).map(|(name, members)| (name.into(), members.join(" "))));
    lines.extend(limits(&attr.cap).map(|(name, limit)| (name.into(), limit.to_string())));
    say!("\n{} ({})", device.name, device.transport_type);
    for (name, value) in lines {
        say!("  {name:<20}{value}");
    }
    Ok(())
}

fn to_json(device: &Device, attr: &DeviceAttr) -> Value {
    let eids = device
        .eids
        .iter()
        .map(|eid| json!({"index": eid.index, "eid": eid.eid.to_string()}));
    let ports = attr.ports.iter();
    let ports =
        ports.map(|port| json!({"state": port.state.to_string(), "mtu": port.active_mtu.bytes()}));
    let mut object = json!({
        "name": device.name,
        "type": device.transport_type.to_string(),
        "eids": Value::from_iter(eids),
        "ports": Value::from_iter(ports),
        "limits": Value::from_iter(limits(&attr.cap)),
    });
    for (name, members) in sets(&attr.cap) {
        object[name] = members.into();
    }
    object
}

fn sets(cap: &DeviceCap) -> [(&'static str, Vec<&'static str>); 3] {
    [
        (
            "modes",
            cap.trans_modes.iter_names().map(|(name, _)| name).collect(),
        ),
        (
            "atomics",
            cap.atomics.iter_names().map(|(name, _)| name).collect(),
        ),
        (
            "features",
            cap.features.iter_names().map(|(name, _)| name).collect(),
        ),
    ]
}

/// By their names in `urma_device_cap_t`.
fn limits(cap: &DeviceCap) -> [(&'static str, u64); 13] {
    [
        ("max_jfc", cap.max_jfc.into()),
        ("max_jfs", cap.max_jfs.into()),
        ("max_jfr", cap.max_jfr.into()),
        ("max_jetty", cap.max_jetty.into()),
        ("max_jfc_depth", cap.max_jfc_depth.into()),
        ("max_jfs_depth", cap.max_jfs_depth.into()),
        ("max_jfr_depth", cap.max_jfr_depth.into()),
        ("max_jfs_sge", cap.max_jfs_sge.into()),
        ("max_jfr_sge", cap.max_jfr_sge.into()),
        ("max_jfs_inline_len", cap.max_jfs_inline_len.into()),
        ("max_msg_size", cap.max_msg_size),
        ("max_read_size", cap.max_read_size.into()),
        ("max_write_size", cap.max_write_size.into()),
    ]
}
