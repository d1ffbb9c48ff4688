//! How much checking a run asks for.

use std::fmt;
use std::str::FromStr;

use urma_provider_api::{Error, Result};

/// How strictly the device behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Names only the mistakes that cost nothing to see, and takes no freedom.
    #[default]
    Off,
    /// Watches buffers, memory and objects, and takes the freedoms that upstream documents.
    On,
    /// Also takes the freedoms on which upstream is silent.
    Pedantic,
}

impl FromStr for Level {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "off" | "0" | "no" | "false" => Ok(Self::Off),
            "on" | "1" | "yes" | "true" => Ok(Self::On),
            "pedantic" => Ok(Self::Pedantic),
            _ => Err(Error::invalid(format!(
                "`{}` is not a level of checking; write `off`, `on` or `pedantic`",
                text.trim()
            ))),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::On => "on",
            Self::Pedantic => "pedantic",
        })
    }
}
