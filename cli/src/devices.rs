//! `urma devices`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use urma::soft::SoftProvider;
use urma::{Device, DeviceAttr, Urma};

/// The sets and limits that most programs meet. The JSON has all.
const SETS: [&str; 4] = ["members", "modes", "atomics", "features"];
const LIMITS: [&str; 13] = [
    "max_jfc",
    "max_jfs",
    "max_jfr",
    "max_jetty",
    "max_jfc_depth",
    "max_jfs_depth",
    "max_jfr_depth",
    "max_jfs_sge",
    "max_jfr_sge",
    "max_jfs_inline_len",
    "max_msg_size",
    "max_read_size",
    "max_write_size",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one JSON object, which --machine takes
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let urma = Urma::init()?;
    let (provider, reason) = (urma.provider().name(), urma.reason());
    let mut devices = Vec::new();
    for device in urma.devices()? {
        let attr = urma.query_device(&device)?;
        let described = SoftProvider::describe(urma.soft(), &device, &attr);
        devices.push((device, attr, serde_json::from_str::<Value>(&described)?));
    }
    if args.json {
        let devices = Value::from_iter(devices.into_iter().map(|(.., described)| described));
        say!(
            "{:#}",
            json!({"provider": provider, "reason": reason, "devices": devices})
        );
    } else {
        say!("provider {provider} ({reason})");
        for (device, attr, described) in &devices {
            print(device, attr, described)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print(device: &Device, attr: &DeviceAttr, described: &Value) -> Result<()> {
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
    for name in SETS.into_iter().filter(|&name| described[name].is_array()) {
        lines.push((name.into(), words(&described[name], " ")));
    }
    let priorities = described["priorities"].as_array().into_iter().flatten();
    let priorities: Vec<_> = priorities
        .enumerate()
        .map(|(priority, info)| format!("{priority}:{}", words(&info["tp_types"], "+")))
        .collect();
    lines.push(("priorities".into(), priorities.join(" ")));
    lines.extend(LIMITS.map(|name| (name.into(), described["limits"][name].to_string())));
    say!("\n{} ({})", device.name, device.transport_type);
    for (name, value) in lines {
        say!("  {name:<20}{value}");
    }
    Ok(())
}

fn words(list: &Value, separator: &str) -> String {
    let items = list.as_array().into_iter().flatten();
    Vec::from_iter(items.filter_map(Value::as_str)).join(separator)
}
