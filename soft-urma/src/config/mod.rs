//! The provider's settings, and the variables that hold them.

mod address;
mod bonding;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Once;

use urma_provider_api::{Device, DeviceAttr, Error, Result};

pub(crate) use self::bonding::BondTuning;
use crate::check::{self, Kind, Level};
use crate::faults::Faults;
pub use crate::limits::Profile;
use crate::machine::{Layout, Machine};
use crate::observe;

const ADDR: &str = "SOFT_URMA_ADDR";
const PORT_BASE: &str = "SOFT_URMA_PORT_BASE";
const MTU: &str = "SOFT_URMA_MTU";
const FAULTS: &str = "SOFT_URMA_FAULTS";
const PROFILE: &str = "SOFT_URMA_PROFILE";
const MACHINE: &str = "SOFT_URMA_MACHINE";
const LOG: &str = "SOFT_URMA_LOG";
const PCAP: &str = "SOFT_URMA_PCAP";
const STATS: &str = "SOFT_URMA_STATS";
const CHECK: &str = "SOFT_URMA_CHECK";
const ALLOW: &str = "SOFT_URMA_ALLOW";
const SEED: &str = "SOFT_URMA_SEED";

/// Each variable, with a right value for its error messages.
const VARIABLES: [(&str, &str); 12] = [
    (ADDR, "127.0.0.1"),
    (PORT_BASE, "22528"),
    (MTU, "1400"),
    (FAULTS, "loss=5%,delay=200us"),
    (PROFILE, "udma"),
    (MACHINE, "bonding"),
    (LOG, "warn"),
    (PCAP, "urma.pcap"),
    (STATS, "stats.jsonl"),
    (CHECK, "on"),
    (ALLOW, "shared_buffer,request_order"),
    (SEED, "7"),
];

/// The variables that the C libraries read.
const OTHER_VARIABLES: [&str; 2] = ["SOFT_URMA_ABI", "SOFT_URMA_RUN_DIR"];

/// One port for each well-known id, and one for each block of the other ids.
const PORTS_NEEDED: u16 = 2032;
const PORT_BASES: RangeInclusive<u16> = 1024..=u16::MAX - PORTS_NEEDED + 1;
/// From the least that IPv4 promises to that of loopback.
const MTUS: RangeInclusive<u32> = 576..=65_536;

/// The software provider's settings. `docs/settings.md` describes them in full.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// The local addresses, one for each EID index: `SOFT_URMA_ADDR`. Default: 127.0.0.1.
    pub addrs: Vec<IpAddr>,
    /// The first of 2,032 UDP ports, the same for all peers: `SOFT_URMA_PORT_BASE`. Default: 22528.
    pub port_base: u16,
    /// The longest IP packet that reliable traffic uses: `SOFT_URMA_MTU`. Default: the route's MTU.
    pub mtu: Option<u32>,
    /// What goes wrong on purpose: `SOFT_URMA_FAULTS`.
    pub faults: Faults,
    /// Which device `soft0` imitates: `SOFT_URMA_PROFILE`.
    pub profile: Profile,
    /// Which devices there are: `SOFT_URMA_MACHINE`.
    pub machine: Machine,
    /// What to log to stderr, as a level or a list of `target=level`: `SOFT_URMA_LOG`.
    ///
    /// A process that has a `tracing` subscriber of its own keeps it.
    pub log: Option<String>,
    /// Where to capture datagrams: `SOFT_URMA_PCAP`. The process id goes into the file's name.
    pub pcap: Option<PathBuf>,
    /// Where to append the counters at the end, as JSON: `SOFT_URMA_STATS`. `-` is stderr.
    pub stats: Option<PathBuf>,
    /// How strictly to [check] the program: `SOFT_URMA_CHECK`.
    pub check: Level,
    /// Findings and freedoms to leave out: `SOFT_URMA_ALLOW`.
    pub allow: Vec<Kind>,
    /// Seeds the freedoms, and faults that have no seed of their own: `SOFT_URMA_SEED`.
    pub seed: Option<u64>,
    /// UMDK's own `BOND_*` variables, which [`set`](Self::set) takes too.
    pub(crate) bond_tuning: BondTuning,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            addrs: vec![Ipv4Addr::LOCALHOST.into()],
            port_base: 22528,
            mtu: None,
            faults: Faults::default(),
            profile: Profile::default(),
            machine: Machine::default(),
            bond_tuning: BondTuning::default(),
            log: None,
            pcap: None,
            stats: None,
            check: Level::default(),
            allow: Vec::new(),
            seed: None,
        }
    }
}

impl Config {
    /// The defaults, changed by whichever `SOFT_URMA_*` variables are set.
    ///
    /// A wrong value is EINVAL, with a reason that names the variable and shows a right value.
    pub fn from_env() -> Result<Self> {
        static WARNED: Once = Once::new();
        WARNED.call_once(warn_of_unknown_variables);
        Self::from_variables(|name| std::env::var_os(name))
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let mut config = Self::default();
        for (variable, example) in VARIABLES {
            let Some(value) = lookup(variable) else {
                continue;
            };
            let text = value.to_str().ok_or_else(|| {
                Error::invalid(format!(
                    "{variable}: {value:?} is not UTF-8; write it like `{example}`"
                ))
            })?;
            config.set(variable, text)?;
        }
        for variable in BondTuning::variables() {
            // Upstream goes on with the default, and so does a program that is run here.
            if let Some(value) = lookup(&variable)
                && let Err(error) = config.assign(&variable, &value.to_string_lossy())
            {
                observe::say(format_args!("{variable} is ignored: {}", error.reason()));
            }
        }
        // The counters are written last of all, when the program may have changed directory.
        if let Some(path) = &mut config.stats
            && path != Path::new("-")
            && let Ok(absolute) = std::path::absolute(&path)
        {
            *path = absolute;
        }
        Ok(config)
    }

    /// Changes one setting, as if `variable` held `value`. An empty value restores the default of a
    /// `SOFT_URMA_*` variable.
    ///
    /// A wrong name or value is EINVAL, and changes nothing.
    pub fn set(&mut self, variable: &str, value: &str) -> Result<()> {
        let variable = variable.trim().to_ascii_uppercase();
        self.assign(&variable, value.trim())
            .map_err(|error| blame(&variable, &error))
    }

    fn assign(&mut self, variable: &str, value: &str) -> Result<()> {
        let default = Self::default();
        let given = Some(value).filter(|value| !value.is_empty());
        match variable {
            ADDR => {
                let addrs = address::parse_list(value)?;
                self.addrs = if addrs.is_empty() {
                    default.addrs
                } else {
                    addrs
                };
            }
            PORT_BASE => self.port_base = given.map_or(Ok(default.port_base), parse_port_base)?,
            MTU => self.mtu = given.map(parse_mtu).transpose()?,
            FAULTS => self.faults = value.parse()?,
            PROFILE => self.profile = given.map_or(Ok(default.profile), str::parse)?,
            MACHINE => self.machine = given.map_or(Ok(default.machine), str::parse)?,
            LOG => {
                observe::check_log_filter(value)?;
                self.log = given.map(str::to_owned);
            }
            PCAP => self.pcap = given.map(PathBuf::from),
            STATS => self.stats = given.map(PathBuf::from),
            CHECK => self.check = given.map_or(Ok(default.check), str::parse)?,
            ALLOW => self.allow = check::parse_kinds(value)?,
            SEED => self.seed = given.map(parse_seed).transpose()?,
            _ if BondTuning::variables().any(|known| known == variable) => {
                let wrong = |right| Error::invalid(format!("`{value}` is wrong; write {right}"));
                self.bond_tuning.set(variable, value).map_err(wrong)?;
            }
            _ => {
                let known = VARIABLES.map(|(name, _)| name).join(", ");
                return Err(Error::invalid(format!(
                    "no such setting; there are {known}"
                )));
            }
        }
        Ok(())
    }

    /// For the C libraries: the devices that a provider would start with on this host.
    #[doc(hidden)]
    pub fn devices(&self) -> Result<Vec<(Device, DeviceAttr)>> {
        self.validate(true)?;
        let layout = self.layout(true);
        let devices = layout.devices().iter();
        Ok(devices
            .map(|device| (device.listed(), device.spec.attr.clone()))
            .collect())
    }

    pub(crate) fn layout(&self, on_this_host: bool) -> Layout {
        self.machine.place(&self.addrs, self.profile, on_this_host)
    }

    /// Checks the settings, however they were made, and perhaps that this host has the addresses.
    pub(crate) fn validate(&self, on_this_host: bool) -> Result<()> {
        address::check_list(&self.addrs, on_this_host).map_err(|error| blame(ADDR, &error))?;
        if !PORT_BASES.contains(&self.port_base) {
            return Err(blame(PORT_BASE, &wrong_port_base(self.port_base)));
        }
        if let Some(mtu) = self.mtu {
            parse_mtu(&mtu.to_string()).map_err(|error| blame(MTU, &error))?;
        }
        self.faults
            .validate()
            .and_then(|()| {
                self.layout(on_this_host)
                    .check_outages(&self.faults.outages)
            })
            .map_err(|error| blame(FAULTS, &error))?;
        observe::check_log_filter(self.log.as_deref().unwrap_or_default())
            .map_err(|error| blame(LOG, &error))
    }
}

/// A misspelt name would let a run pass without its faults or profile. It is no error, since the
/// variable may be the user's own, or a later release's.
fn warn_of_unknown_variables() {
    let known = VARIABLES.map(|(name, _)| name);
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if name.to_ascii_uppercase().starts_with("SOFT_URMA_")
            && !known.contains(&&*name)
            && !OTHER_VARIABLES.contains(&&*name)
        {
            observe::say(format_args!(
                "{name} is no setting, and is ignored; there are {}, SOFT_URMA_ABI",
                known.join(", ")
            ));
        }
    }
}

fn blame(variable: &str, error: &Error) -> Error {
    Error::new(error.status(), format!("{variable}: {}", error.reason()))
}

fn parse_mtu(text: &str) -> Result<u32> {
    let mtu = text.parse().ok().filter(|mtu| MTUS.contains(mtu));
    mtu.ok_or_else(|| {
        let (least, most) = MTUS.into_inner();
        Error::invalid(format!(
            "`{text}` is not an MTU; write a number of bytes from {least} to {most}, like `1400`"
        ))
    })
}

fn parse_seed(text: &str) -> Result<u64> {
    text.parse().map_err(|_| {
        Error::invalid(format!(
            "`{text}` is not a seed; write a whole number, like `7`"
        ))
    })
}

fn parse_port_base(text: &str) -> Result<u16> {
    text.parse()
        .ok()
        .filter(|base| PORT_BASES.contains(base))
        .ok_or_else(|| wrong_port_base(text))
}

fn wrong_port_base(value: impl fmt::Display) -> Error {
    Error::invalid(format!(
        "`{value}` is not the first of {PORTS_NEEDED} unprivileged ports; \
         write a number from {} to {}, like `22528`",
        PORT_BASES.start(),
        PORT_BASES.end()
    ))
}
