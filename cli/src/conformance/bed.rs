//! What the suite runs on: the provider, its device, and the deviations that they are known for.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use urma::soft::Profile;
use urma::{DeviceChoice, Options, Urma};
use urma_abi::Abi;
use urma_conformance::{Deviation, Suite};
use urma_hw_provider::HwProvider;

use crate::session;

/// The cases that need functions which v25.12.0 does not have.
const LIBURMA_25_12: &[Deviation] = &[
    Deviation::new("options::*", "the 25.12 ABI has no alloc or option calls"),
    Deviation::new(
        "init::eid_and_ip_address_*",
        "the 25.12 ABI has no address look-ups",
    ),
];

const IN_USE: &str = "a bonding device refuses with EAGAIN to delete what is in use (BOND-6)";
const NO_ACKS: &str = "a bonding device needs no acknowledgement of a completion event (BOND-6)";

/// What a bonding device does differently, and the hardware provider makes up for.
const BARE_BONDING: &[Deviation] = &[
    Deviation::new("delete::jfcs_are_kept_*", IN_USE),
    Deviation::new("delete::jfr_is_kept_by_its_jetty", IN_USE),
    Deviation::new(
        "delete::target_is_kept_by_its_binding",
        "a bonding device lets a binding outlive its import (BOND-6)",
    ),
    Deviation::new("jfce::delete_waits_for_the_acknowledgement", NO_ACKS),
    Deviation::new("jfce::non_blocking_delete_*", NO_ACKS),
    Deviation::new(
        "bind::request_goes_to_the_bound_peer_*",
        "a bonding device needs a target in every request (BOND-6)",
    ),
    Deviation::new(
        "tokens::owner_decides_the_segments_policy",
        "a bonding device imports by the owner's policy, which needs a token (BOND-5)",
    ),
];

pub(super) struct Bed {
    urma: Urma,
    choice: DeviceChoice,
    profile: Profile,
    /// The library behind the hardware provider.
    library: Option<HwProvider>,
}

impl Bed {
    /// `local` is the address by which the other host knows this one.
    pub(super) fn new(local: Option<IpAddr>) -> Result<Self> {
        let options = Options::from_env()?;
        let (urma, choice) = session::select(local)?;
        let library = match urma.provider().name() {
            "hw" => Some(HwProvider::load(options.library.as_deref())?),
            _ => None,
        };
        Ok(Self {
            urma,
            choice,
            profile: options.soft.profile,
            library,
        })
    }

    pub(super) fn is_soft(&self) -> bool {
        self.library.is_none()
    }

    pub(super) fn suite(&self) -> Result<Suite> {
        let (device, eid) = self.urma.find_device(&self.choice)?;
        let mut suite = Suite::new(Arc::clone(self.urma.provider()))
            .device(&device.name)
            .eid_index(eid.index)
            .tp_type(self.urma.tp_type_on(&device)?);
        let is_bonding = device.is_bonding();
        // `soft0` is also what the hardware provider finds under `urma run`.
        let is_udma = device.name.starts_with("udma")
            || (device.name == "soft0" && self.profile == Profile::Udma);
        if is_bonding {
            suite = suite.deviations(Deviation::BONDING);
        }
        if is_bonding && self.is_soft() {
            suite = suite.deviations(BARE_BONDING);
        }
        // A bonding device's members are udma devices.
        if is_udma || is_bonding {
            suite = suite.deviations(Deviation::UDMA);
        }
        if let Some(library) = &self.library {
            // `urma run` names UMDK's library by a link that does not outlast the run.
            let named = library.library();
            let file = named.is_absolute().then(|| named.canonicalize().ok());
            suite = (suite.deviations(Deviation::LIBURMA))
                .note(
                    "library",
                    file.flatten().as_deref().unwrap_or(named).display(),
                )
                .note("abi", library.abi());
            if library.abi() == Abi::V25_12 {
                suite = suite.deviations(LIBURMA_25_12);
            }
        }
        // The settings decide what soft-urma does, behind a library too.
        for name in ["PROFILE", "MACHINE", "FAULTS", "CHECK"] {
            if let Ok(value) = std::env::var(format!("SOFT_URMA_{name}")) {
                suite = suite.note(&name.to_lowercase(), value);
            }
        }
        Ok(suite)
    }
}

impl fmt::Display for Bed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, reason) = (self.urma.provider().name(), self.urma.reason());
        write!(f, "provider {name} ({reason})")?;
        match &self.library {
            Some(library) => write!(f, ", in the `{}` ABI", library.abi()),
            None => Ok(()),
        }
    }
}
