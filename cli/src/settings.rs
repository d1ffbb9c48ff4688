//! The global flags, each of which stands for a variable.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use anyhow::{Context, Result};
use urma::Options;
use urma::soft::Machine;
use urma::soft::check::Level;
use urma_abi::Abi;

use crate::sys;

pub(crate) const SEED: &str = "SOFT_URMA_SEED";
const ABI: &str = "SOFT_URMA_ABI";
const MACHINE: &str = "SOFT_URMA_MACHINE";

#[derive(clap::Args)]
#[command(next_help_heading = "Settings", next_display_order = 100)]
pub(crate) struct Settings {
    /// soft, hw, or auto: hardware if it has a device (default) [env: URMA_PROVIDER]
    #[arg(long, global = true, value_name = "NAME")]
    provider: Option<String>,
    /// The liburma that hw loads [env: URMA_LIBRARY]
    #[arg(long, global = true, value_name = "PATH")]
    library: Option<String>,
    /// The device to use (default: a bonding device, or else the first) [env: URMA_DEVICE]
    #[arg(long, global = true, value_name = "NAME")]
    device: Option<String>,
    /// Its EID, by index or by address (default: the first) [env: URMA_EID]
    #[arg(long, global = true, value_name = "EID")]
    eid: Option<String>,
    /// rtp or ctp: the transport type of RM and RC queues [env: URMA_TP_TYPE]
    #[arg(long, global = true, value_name = "TYPE")]
    tp_type: Option<String>,
    /// Local addresses or interfaces, comma-separated [env: SOFT_URMA_ADDR]
    #[arg(long, global = true, value_name = "LIST")]
    addr: Option<String>,
    /// The first of 2,032 UDP ports (default 22528) [env: SOFT_URMA_PORT_BASE]
    #[arg(long, global = true, value_name = "PORT")]
    port_base: Option<String>,
    /// The longest IP packet for RM and RC (default: the route's MTU) [env: SOFT_URMA_MTU]
    #[arg(long, global = true, value_name = "BYTES")]
    mtu: Option<String>,
    /// A C program's struct layouts: current (default), b081 or 25.12 [env: SOFT_URMA_ABI]
    #[arg(long, global = true, value_name = "NAME")]
    abi: Option<String>,
    /// Faults to inject, such as loss=5%,delay=200us,seed=7 [env: SOFT_URMA_FAULTS]
    #[arg(long, global = true, value_name = "LIST")]
    faults: Option<String>,
    /// full (default), or udma: refuse what that hardware refuses [env: SOFT_URMA_PROFILE]
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// The devices: soft (default), udma, bonding, or a file from `urma devices --json` [env: SOFT_URMA_MACHINE]
    #[arg(long, global = true, value_name = "NAME|FILE")]
    machine: Option<String>,
    /// What to log to stderr, such as warn or soft_urma=debug [env: SOFT_URMA_LOG]
    #[arg(long, global = true, value_name = "FILTER")]
    log: Option<String>,
    /// Capture datagrams, to one file for each process [env: SOFT_URMA_PCAP]
    #[arg(long, global = true, value_name = "FILE")]
    pcap: Option<String>,
    /// Append the counters as JSON at exit; - is stderr [env: SOFT_URMA_STATS]
    #[arg(long, global = true, value_name = "FILE")]
    stats: Option<String>,
    /// off (default), on or pedantic: find bugs that hardware would punish [env: SOFT_URMA_CHECK]
    #[arg(long, global = true, value_name = "LEVEL")]
    check: Option<String>,
    /// Findings and freedoms to leave out, by name [env: SOFT_URMA_ALLOW]
    #[arg(long, global = true, value_name = "LIST")]
    allow: Option<String>,
}

impl Settings {
    /// Each flag, with its variable and the value that it was given.
    fn table(&self) -> Vec<(&'static str, &'static str, &Option<String>)> {
        vec![
            ("--provider", "URMA_PROVIDER", &self.provider),
            ("--library", "URMA_LIBRARY", &self.library),
            ("--device", "URMA_DEVICE", &self.device),
            ("--eid", "URMA_EID", &self.eid),
            ("--tp-type", "URMA_TP_TYPE", &self.tp_type),
            ("--addr", "SOFT_URMA_ADDR", &self.addr),
            ("--port-base", "SOFT_URMA_PORT_BASE", &self.port_base),
            ("--mtu", "SOFT_URMA_MTU", &self.mtu),
            ("--abi", ABI, &self.abi),
            ("--faults", "SOFT_URMA_FAULTS", &self.faults),
            ("--profile", "SOFT_URMA_PROFILE", &self.profile),
            ("--machine", MACHINE, &self.machine),
            ("--log", "SOFT_URMA_LOG", &self.log),
            ("--pcap", "SOFT_URMA_PCAP", &self.pcap),
            ("--stats", "SOFT_URMA_STATS", &self.stats),
            ("--check", "SOFT_URMA_CHECK", &self.check),
            ("--allow", "SOFT_URMA_ALLOW", &self.allow),
        ]
    }

    /// After [`export`](Self::export): the flags that would give the settings which are in force.
    pub(crate) fn in_force(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        self.table().into_iter().filter_map(|(flag, variable, _)| {
            let value = std::env::var_os(variable).filter(|value| !value.is_empty());
            Some((flag, value?))
        })
    }

    /// Puts the flags into the environment, and checks all settings, whatever their source.
    pub(crate) fn export(&self) -> Result<()> {
        for (flag, variable, value) in self.table() {
            let Some(value) = value else { continue };
            match variable {
                ABI => check_abi(value),
                _ => Options::default().set(variable, value).map_err(Into::into),
            }
            .context(flag)?;
            sys::set_variable(variable, value);
        }
        Options::from_env()?;
        anchor_machine_file()?;
        check_abi(&std::env::var_os(ABI).unwrap_or_default().to_string_lossy())
    }
}

/// Draws one seed for this process and its children, if they need one and the user gave none.
pub(crate) fn share_seed() -> Result<()> {
    let config = Options::from_env()?.soft;
    let for_faults = config.faults.is_random() && config.faults.seed.is_none();
    let for_freedoms = config.check != Level::Off;
    if config.seed.is_none() && (for_faults || for_freedoms) {
        let seed = RandomState::new().hash_one(()) as u32;
        let _ = match for_freedoms {
            true => writeln!(io::stderr(), "soft-urma: this run takes {SEED}={seed}"),
            false => writeln!(io::stderr(), "soft-urma: faults take seed={seed}"),
        };
        sys::set_variable(SEED, &seed.to_string());
    }
    Ok(())
}

/// A child may start in another folder.
fn anchor_machine_file() -> Result<()> {
    let value = std::env::var(MACHINE).unwrap_or_default();
    if !value.trim().is_empty() && Machine::named(&value).is_none() {
        let path = std::path::absolute(value.trim()).context(MACHINE)?;
        sys::set_variable(MACHINE, &path.to_string_lossy());
    }
    Ok(())
}

fn check_abi(value: &str) -> Result<()> {
    if !value.trim().is_empty() {
        value.parse::<Abi>().context(ABI)?;
    }
    Ok(())
}
