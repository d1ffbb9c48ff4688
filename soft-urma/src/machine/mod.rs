//! The devices that a process sees: what can be asked for, and where on the network each one lies.

mod describe;
mod device;
mod file;
mod json;
mod keys;
mod layout;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use urma_provider_api::{Error, Result};

pub(crate) use self::describe::describe;
use self::device::DeviceSpec;
pub(crate) use self::layout::{Layout, Placed, translate};
use crate::limits::Profile;

const MAX_FILE_BYTES: usize = 1 << 20;

/// A list of devices, each with its ports, EIDs and limits. The default is [`soft`](Self::soft).
///
/// The text form is that of `SOFT_URMA_MACHINE`: one of the three names, or the path of a file.
///
/// ```
/// use soft_urma::{Config, Machine, sim::Network};
/// use urma_provider_api::prelude::*;
///
/// let mut config = Config::default();
/// config.machine = Machine::from_json(r#"{"devices": [{"name": "udma7", "limits": {"max_jetty": 8}}]}"#)?;
/// let node = Network::new(0).node_with(config);
/// node.init(&Default::default())?;
/// assert_eq!(node.query_device(&node.devices()?[0])?.cap.max_jetty, 8);
/// # Ok::<(), urma_provider_api::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// Empty for `soft`, whose one device follows the profile and the addresses.
    devices: Vec<DeviceSpec>,
}

impl Machine {
    /// `soft0`, with one port, the limits of the profile, and an EID for each address.
    pub fn soft() -> Self {
        Self::default()
    }

    /// `udma0` and `udma1`, with two ports each and the limits of [`Profile::Udma`].
    pub fn udma() -> Self {
        let devices = ["udma0", "udma1"].map(|name| DeviceSpec::new(name, Profile::Udma));
        Self {
            devices: devices.into(),
        }
    }

    /// The devices of [`udma`](Self::udma), and `bonding_dev_0` over them.
    pub fn bonding() -> Self {
        let mut devices = Self::udma().devices;
        let bond = DeviceSpec::bonding("bonding_dev_0", &[&devices[0], &devices[1]]);
        devices.push(bond);
        Self { devices }
    }

    /// The machine that `urma devices --json` described. EINVAL names a wrong key and its line.
    pub fn from_json(text: &str) -> Result<Self> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::invalid("a machine's description is at most 1 MiB"));
        }
        let devices = json::parse(text.strip_prefix('\u{feff}').unwrap_or(text), file::read)?;
        Ok(Self { devices })
    }

    /// As [`from_json`](Self::from_json), from a file of at most 1 MiB.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_bounded(path).map_err(|error| {
            Error::invalid(format!(
                "cannot read `{}`: {error}; write `soft`, `udma`, `bonding`, or the path of a file \
                 from `urma devices --json`",
                path.display()
            ))
        })?;
        let parsed = match str::from_utf8(&bytes) {
            Ok(text) => Self::from_json(text),
            Err(_) => Err(Error::invalid("this is not UTF-8 text; save it as that")),
        };
        parsed.map_err(|error| Error::invalid(format!("{}: {}", path.display(), error.reason())))
    }

    /// For the `urma` command: the machine with this name, as opposed to a path.
    #[doc(hidden)]
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "soft" => Some(Self::soft()),
            "udma" => Some(Self::udma()),
            "bonding" => Some(Self::bonding()),
            _ => None,
        }
    }

    /// Its devices, at these addresses. Only a simulated network has whichever ones it lacks.
    pub(crate) fn place(
        &self,
        addrs: &[std::net::IpAddr],
        profile: Profile,
        is_real: bool,
    ) -> Layout {
        match self.devices.as_slice() {
            [] => Layout::new(&[DeviceSpec::soft0(profile, addrs.len())], addrs, is_real),
            devices => Layout::new(devices, addrs, is_real),
        }
    }
}

impl FromStr for Machine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::named(text).map_or_else(|| Self::from_file(text.trim()), Ok)
    }
}

fn read_bounded(path: &Path) -> std::io::Result<Vec<u8>> {
    // Opening a pipe could block, and each process of a run reads the file anew.
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(MAX_FILE_BYTES as u64 + 1);
    if file.read_to_end(&mut bytes)? > MAX_FILE_BYTES {
        return Err(std::io::Error::other("it is larger than 1 MiB"));
    }
    Ok(bytes)
}
