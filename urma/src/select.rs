//! Choosing a provider at init.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use soft_urma::SoftProvider;
use urma_hw_provider::HwProvider;
use urma_provider_api::Provider;

use crate::device::{self, DeviceChoice};
use crate::{Error, Result, Status, Urma};

const PROVIDER: &str = "URMA_PROVIDER";
const LIBRARY: &str = "URMA_LIBRARY";

/// Which provider to take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProviderChoice {
    /// Hardware if it has a device, else software. [`Urma::reason`] says which, and why.
    #[default]
    Auto,
    /// soft-urma, over UDP.
    Soft,
    /// The real liburma. It never falls back.
    Hw,
}

impl FromStr for ProviderChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" | "" => Ok(Self::Auto),
            "soft" => Ok(Self::Soft),
            "hw" => Ok(Self::Hw),
            _ => Err(Error::invalid(format!(
                "{PROVIDER}: `{}` is not a provider; write `soft`, `hw` or `auto`",
                text.trim()
            ))),
        }
    }
}

impl fmt::Display for ProviderChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Soft => "soft",
            Self::Hw => "hw",
        })
    }
}

/// How [`Urma::with_options`] selects and sets up a provider. The default ignores the environment.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Which provider: `URMA_PROVIDER`.
    pub provider: ProviderChoice,
    /// The liburma that `hw` loads, if not the system's: `URMA_LIBRARY`.
    pub library: Option<PathBuf>,
    /// What [`Urma::open`] opens: `URMA_DEVICE`, `URMA_EID` and `URMA_TP_TYPE`.
    pub device: DeviceChoice,
    /// The software provider's settings: the `SOFT_URMA_*` variables.
    pub soft: soft_urma::Config,
}

impl Options {
    /// The defaults, changed by whichever variables are set. A wrong value is EINVAL, and is named.
    pub fn from_env() -> Result<Self> {
        let provider = std::env::var_os(PROVIDER).unwrap_or_default();
        Ok(Self {
            provider: provider.to_string_lossy().parse()?,
            library: std::env::var_os(LIBRARY).and_then(library_path),
            device: DeviceChoice::from_env()?,
            soft: soft_urma::Config::from_env()?,
        })
    }

    /// Changes one setting, as if `variable` held `value`. An empty value restores the default.
    pub fn set(&mut self, variable: &str, value: &str) -> Result<()> {
        match variable.trim().to_ascii_uppercase().as_str() {
            PROVIDER => self.provider = value.parse()?,
            LIBRARY => self.library = library_path(value.into()),
            name if device::VARIABLES.contains(&name) => self.device.set(name, value)?,
            _ => self.soft.set(variable, value)?,
        }
        Ok(())
    }
}

fn library_path(value: OsString) -> Option<PathBuf> {
    match value.to_str().map(str::trim) {
        Some("") => None,
        Some(text) => Some(text.into()),
        None => Some(value.into()),
    }
}

impl Urma {
    /// Starts the provider that the environment selects: see [`Options`].
    pub fn init() -> Result<Self> {
        Self::with_options(&Options::from_env()?)
    }

    /// Starts the provider that `options` select.
    pub fn with_options(options: &Options) -> Result<Self> {
        let library = options.library.as_deref();
        let start = |provider: Arc<dyn Provider>, reason: String| {
            Self::start(provider, reason, options.device.clone())
        };
        let software = |reason| start(Arc::new(SoftProvider::new(options.soft.clone())), reason);
        let hardware = |reason: &str| {
            let urma = start(Arc::new(HwProvider::load(library)?), reason.into())?;
            urma.devices().map(|_| urma)
        };
        let urma = match options.provider {
            ProviderChoice::Soft => software("it was asked for".into()),
            ProviderChoice::Hw => hardware("it was asked for"),
            ProviderChoice::Auto => hardware("liburma has a device")
                .and_then(with_an_eid)
                .or_else(|error| software(no_hardware(library, &error))),
        }?;
        let (provider, reason) = (urma.provider().name(), urma.reason());
        tracing::info!(provider, reason, "selected a URMA provider");
        Ok(urma)
    }
}

/// The usual case, of a host without liburma, needs none of the loader's detail.
fn no_hardware(library: Option<&Path>, error: &Error) -> String {
    match library.is_none() && error.reason().contains("liburma.so.0: cannot open") {
        true => "liburma is not installed".into(),
        false => format!("no hardware is usable: {}", error.reason()),
    }
}

fn with_an_eid(urma: Urma) -> Result<Urma> {
    match urma.devices()?.iter().all(|device| device.eids.is_empty()) {
        true => Err(Error::new(Status::ENODEV, "no device has an EID")),
        false => Ok(urma),
    }
}
