//! How a context uses its members.

use urma_provider_api::{Error, Result};

use super::topology::Member;
use crate::limits::Limit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// One path.
    Standalone,
    /// One path, and another when that fails.
    ActiveBackup,
    /// The path with the fewest outstanding requests.
    Balance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    /// The primary EIDs.
    Iodie,
    Port,
}

/// What `user_ctl` sets, while the context owns nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Settings {
    pub(super) mode: Mode,
    pub(super) level: Level,
    /// Messages are numbered, so that the receiver can drop repeats.
    pub(super) msn: bool,
    pub(super) seg_cache: bool,
}

impl Settings {
    pub(super) const AT_FIRST: Self = Self {
        mode: Mode::Standalone,
        level: Level::Port,
        msn: true,
        seg_cache: false,
    };

    /// As they are after one of the calls whose input is plain bytes.
    pub(super) fn after_user_ctl(mut self, opcode: u32, input: &[u8]) -> Result<Self> {
        let (words, rest) = input.as_chunks();
        match (opcode, words, rest) {
            (4, &[mode], []) => {
                self.mode = parse_mode(mode)?;
                self.level = Level::Iodie;
            }
            (5, ..) => self.seg_cache = true,
            (7, &[mode, level], []) => {
                self.mode = parse_mode(mode)?;
                self.level = parse_level(level)?;
            }
            (11, ..) => self.msn = false,
            (4 | 7, ..) => {
                return Err(Error::invalid(format!(
                    "the input has {} bytes; opcode 4 takes 4, and opcode 7 takes 8 [BOND-2]",
                    input.len()
                )));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "the opcode is {opcode}; a bonding device has 4 to 11, of which 6 and 8 to 10 \
                     take C's objects [BOND-2]"
                )));
            }
        }
        Ok(self)
    }

    /// Whether requests are kept until their records come, to be posted again on another path.
    pub(super) fn fails_over(self) -> bool {
        self.mode != Mode::Standalone
    }

    /// Whether receives are kept too, to be posted again when a repeat has taken one.
    pub(super) fn filters_repeats(self) -> bool {
        self.fails_over() && self.msn
    }

    pub(super) fn check_list_len(self, len: usize) -> Result<()> {
        let max = if self.fails_over() { 280 } else { 298 };
        Limit::new(max, "BOND-6").check("the length of the list", len as u64)
    }

    pub(super) fn enables(self, member: &Member) -> bool {
        let is_of_level = member.port().is_some() == (self.level == Level::Port);
        is_of_level && (self.fails_over() || member.chip_id() == 1)
    }
}

fn parse_mode(bytes: [u8; 4]) -> Result<Mode> {
    match u32::from_ne_bytes(bytes) {
        0 => Ok(Mode::Standalone),
        1 => Ok(Mode::ActiveBackup),
        2 => Ok(Mode::Balance),
        other => Err(Error::invalid(format!(
            "the bonding mode is {other}; there are STANDALONE 0, ACTIVE_BACKUP 1 and BALANCE 2 [BOND-2]"
        ))),
    }
}

fn parse_level(bytes: [u8; 4]) -> Result<Level> {
    match u32::from_ne_bytes(bytes) {
        0 => Ok(Level::Iodie),
        1 => Ok(Level::Port),
        other => Err(Error::invalid(format!(
            "the bonding level is {other}; there are IODIE 0 and PORT 1 [BOND-2]"
        ))),
    }
}
