//! Any text is either refused in words that name its variable, or gives a provider that runs.

#![no_main]

use std::time::Duration;

use soft_urma::Config;
use soft_urma::sim::Network;
use urma_provider_api::Status;
use urma_provider_api::prelude::*;

const SETTINGS: [&str; 7] = [
    "FAULTS",
    "ADDR",
    "PORT_BASE",
    "PROFILE",
    "LOG",
    "PCAP",
    "STATS",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, value)) = bytes.split_first() else {
        return;
    };
    // Faults have by far the largest grammar.
    let variable = format!(
        "SOFT_URMA_{}",
        SETTINGS.get(usize::from(choice)).unwrap_or(&SETTINGS[0])
    );
    let mut config = Config::default();
    let outcome = config
        .set(&variable, &String::from_utf8_lossy(value))
        .inspect_err(|_| assert_eq!(config, Config::default()))
        .and_then(|()| run(config));
    if let Err(error) = outcome {
        assert_eq!(error.status(), Status::EINVAL);
        assert!(error.reason().starts_with(&variable), "{error}");
    }
});

fn run(mut config: Config) -> urma_provider_api::Result<()> {
    assert_eq!(
        config.faults.to_string().parse().as_ref(),
        Ok(&config.faults)
    );
    // These would write files, or install a logger for good.
    (config.log, config.pcap, config.stats) = (None, None, None);
    let network = Network::new(0);
    let node = network.node_with(config);
    node.init(&Default::default())?;
    let context = node.create_context(&node.devices()?[0], 0)?;
    network.advance(Duration::from_secs(31 * 24 * 3600));
    node.delete_context(&*context)
}
