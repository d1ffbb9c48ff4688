//! Any text is either refused in words that name its variable, or gives a provider that runs.

#![no_main]

use std::time::Duration;

use soft_urma::sim::Network;
use soft_urma::{Config, Machine};
use urma_provider_api::Status;
use urma_provider_api::prelude::*;

/// The machine is given as a file's text, never as a path.
const SETTINGS: [&str; 12] = [
    "FAULTS",
    "ADDR",
    "PORT_BASE",
    "PROFILE",
    "LOG",
    "PCAP",
    "STATS",
    "CHECK",
    "ALLOW",
    "SEED",
    "MACHINE",
    "MTU",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, value)) = bytes.split_first() else {
        return;
    };
    let value = String::from_utf8_lossy(value);
    let mut config = Config::default();
    // Faults and machines have by far the largest grammars.
    let setting = match SETTINGS.get(usize::from(choice)) {
        Some(setting) => setting,
        None => ["FAULTS", "FAULTS", "MACHINE", "MACHINE"][usize::from(choice % 4)],
    };
    if setting == "MACHINE" {
        return run_machine(&value, choice % 2 == 1);
    }
    if choice % 2 == 1 {
        config.machine = Machine::bonding();
    }
    let variable = format!("SOFT_URMA_{setting}");
    let before = config.clone();
    let outcome = config
        .set(&variable, &value)
        .inspect_err(|_| assert_eq!(config, before))
        .and_then(|()| run(config));
    if let Err(error) = outcome {
        assert_eq!(error.status(), Status::EINVAL);
        assert!(error.reason().starts_with(&variable), "{error}");
    }
});

/// `is_inner` takes the text as the keys of one device, which the fuzzer finds far sooner.
fn run_machine(text: &str, is_inner: bool) {
    let framed =
        format!(r#"{{"devices": [{{"name": "bonding_dev_0"}}, {{"name": "udma0", {text}}}]}}"#);
    match Machine::from_json(if is_inner { &framed } else { text }) {
        Ok(machine) => {
            let mut config = Config::default();
            config.machine = machine;
            run(config).unwrap();
        }
        Err(error) => {
            assert_eq!(error.status(), Status::EINVAL);
            let reason = error.reason();
            assert!(
                reason.contains("line ") || reason.contains("it is empty"),
                "{error}"
            );
        }
    }
}

fn run(mut config: Config) -> urma_provider_api::Result<()> {
    assert_eq!(
        config.faults.to_string().parse().as_ref(),
        Ok(&config.faults)
    );
    let may_refuse = !config.faults.fail_calls.is_empty() || !config.faults.quotas.is_empty();
    // These would write files, or install a logger for good.
    config.log = None;
    config.pcap = None;
    config.stats = None;
    let network = Network::new(0);
    let node = network.node_with(config);
    node.init(&Default::default())?;
    let mut contexts = Vec::new();
    for device in node.devices()? {
        if let Some(eid) = device.eids.last() {
            contexts.push(node.create_context(&device, eid.index));
        }
    }
    network.advance(Duration::from_secs(31 * 24 * 3600));
    for context in contexts {
        let closed = context.and_then(|context| node.delete_context(&*context));
        assert!(may_refuse || closed.is_ok(), "{closed:?}");
    }
    Ok(())
}
