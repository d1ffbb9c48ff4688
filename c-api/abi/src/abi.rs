//! Names for liburma's layouts.

use std::{fmt, str::FromStr};

/// One of the incompatible layouts that upstream has shipped as `liburma.so.0`.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Abi {
    /// `current`: UMDK's master and v26.06.0. The Rust types have this layout.
    #[default]
    Current,
    /// `b081`: UMDK v25.12.0.B081.
    B081,
    /// `25.12`: UMDK v25.12.0.
    V25_12,
}

impl Abi {
    /// Every known layout, newest first.
    pub const ALL: &[Abi] = &[Abi::Current, Abi::B081, Abi::V25_12];

    /// The name that users type.
    pub const fn name(self) -> &'static str {
        match self {
            Abi::Current => "current",
            Abi::B081 => "b081",
            Abi::V25_12 => "25.12",
        }
    }

    /// The names of the application functions that this ABI has.
    pub fn functions(self) -> impl Iterator<Item = &'static str> {
        let all = crate::c::FUNCTIONS.iter().flat_map(|group| group.functions);
        all.filter(move |(_, signature)| signature.presence.exists(self))
            .map(|(name, _)| *name)
    }
}

impl fmt::Display for Abi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Abi {
    type Err = ParseAbiError;

    /// Parses a name, ignoring case and spaces.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name: String = text.split_whitespace().collect();
        let mut known = Abi::ALL.iter().copied();
        known
            .find(|abi| abi.name().eq_ignore_ascii_case(&name))
            .ok_or_else(|| ParseAbiError(text.to_owned()))
    }
}

/// The text does not name an [`Abi`].
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0:?} is not a liburma ABI: use current, b081 or 25.12")]
pub struct ParseAbiError(String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_parse_whatever_their_case_and_spaces() {
        assert_eq!(" CURRENT ".parse(), Ok(Abi::Current));
        assert_eq!("B 081".parse(), Ok(Abi::B081));
        assert_eq!("25.12\n".parse(), Ok(Abi::V25_12));
    }

    #[test]
    fn older_abis_have_fewer_functions() {
        let counts: Vec<_> = Abi::ALL.iter().map(|abi| abi.functions().count()).collect();
        assert_eq!(counts, [133, 129, 97]);
    }

    #[test]
    fn wrong_name_shows_every_right_one() {
        let message = "26".parse::<Abi>().unwrap_err().to_string();
        assert!(message.contains("\"26\""));
        assert!(Abi::ALL.iter().all(|abi| message.contains(abi.name())));
    }
}
