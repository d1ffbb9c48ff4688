//! The one table of what each profile allows. The device reports it and the engine enforces it.

mod attr;
mod profiles;

use std::fmt;
use std::str::FromStr;

use rand::Rng;
use urma_provider_api::{
    AtomicFeatures, AtomicOp, DeviceFeatures, Error, Mtu, Result, Status, Token, TokenIdFlags,
    TokenPolicy, TransMode, TransModes,
};

use self::profiles::{FULL, UDMA};

/// The most of each kind of queue that a context holds.
pub(crate) const MAX_QUEUES: Limit = Limit::new(16_384, "NEW-2");
pub(crate) const MAX_SEGMENTS: Limit = Limit::new(1 << 20, "SEG-1");
pub(crate) const MAX_IMPORTS: Limit = Limit::new(1 << 22, "IMP-7");
pub(crate) const MTU: Mtu = Mtu::Mtu4096;
/// `urma_device_attr_t` has room for no more.
pub(crate) const MAX_PORTS: usize = 8;
pub(crate) const LAST_WELL_KNOWN_ID: u32 = 1023;
/// The one token id of a bonding device's directory, which importers know without being told.
pub(crate) const DIRECTORY_TOKEN_ID: u32 = 1;
/// One for each JFS, JFR and jetty of the bonding context.
pub(crate) const DIRECTORY_IDS: u32 = 3 * MAX_QUEUES.max;

/// Which device the software provider imitates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Profile {
    /// Everything that URMA defines, with generous limits.
    #[default]
    Full,
    /// Refuses what openEuler's UDMA driver refuses.
    Udma,
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "full" => Ok(Self::Full),
            "udma" => Ok(Self::Udma),
            _ => Err(Error::invalid(format!(
                "`{}` is not a profile; write `full` or `udma`",
                text.trim()
            ))),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::Udma => "udma",
        })
    }
}

/// A maximum, and the rule that sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limit {
    pub(crate) max: u32,
    pub(crate) rule: &'static str,
}

impl Limit {
    pub(crate) const fn new(max: u32, rule: &'static str) -> Self {
        Self { max, rule }
    }

    #[inline]
    pub(crate) fn check(self, field: &str, asked: impl Into<u64>) -> Result<()> {
        match asked.into() {
            asked if asked <= self.max.into() => Ok(()),
            asked => Err(self.exceeded(field, asked)),
        }
    }

    #[cold]
    fn exceeded(self, field: &str, asked: u64) -> Error {
        let Self { max, rule } = self;
        Error::invalid(format!(
            "{field} is {asked}, above the maximum of {max} [{rule}]"
        ))
    }

    pub(crate) fn check_depth(self, field: &str, depth: u32) -> Result<()> {
        match depth {
            0 => Err(Error::invalid(format!(
                "depth is 0; it must be from 1 to {field} [{}]",
                self.rule
            ))),
            _ => self.check(&format!("depth (limited by {field})"), depth),
        }
    }

    /// Refuses one more object when `count` exist.
    pub(crate) fn check_room(self, field: &str, count: usize) -> Result<()> {
        match count < self.max as usize {
            // A table that is full doubles. In between, an object takes little.
            true if count.is_multiple_of(64) => check_memory(if count.is_power_of_two() {
                count << 10
            } else {
                0
            }),
            true => Ok(()),
            false => Err(Error::new(
                Status::ENOMEM,
                format!(
                    "{field} is {}, and all are in use [{}]",
                    self.max, self.rule
                ),
            )),
        }
    }
}

/// Refuses what takes `bytes` of memory, unless that leaves enough for open contexts to serve with.
pub(crate) fn check_memory(bytes: usize) -> Result<()> {
    const RESERVE: usize = 16 << 20;
    match crate::sys::has_memory(bytes + RESERVE) {
        true => Ok(()),
        false => Err(Error::new(
            Status::ENOMEM,
            "the process is nearly out of memory; see its limits with `ulimit -a`",
        )),
    }
}

/// Something that only some profiles have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    Notifiers,
    DeleteJfcBatch,
    RoundRobinGroups,
    SharedTp,
    ResumeSuspended,
    UserIova,
    UnalignedSegments,
    DefaultJfrSge,
    /// A marker of its own for SUSPENDED.
    SuspendDone,
    /// Sending a token although the importer's policy is NONE.
    TokenWithoutPolicy,
}

/// How a context numbers its token ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenIds {
    /// In the 20 bits that UMQ keeps.
    Random,
    /// 20 bits, shifted left by 8 (SEG-8). As on a device they start small, and so fit UMQ's.
    Shifted,
    /// From [`DIRECTORY_TOKEN_ID`], for a context that frees none.
    Counted,
}

impl TokenIds {
    /// Half the space, so that a free random id is soon found.
    pub(crate) const MAX: Limit = Limit::new(1 << 19, "SEG-8");

    /// A candidate, which may be in use.
    pub(crate) fn draw(self, in_use: usize, rng: &mut impl Rng) -> u32 {
        let in_use = in_use as u32;
        match self {
            Self::Random => rng.random_range(1..1 << 20),
            Self::Shifted => rng.random_range(1..(2 * in_use + 2).max(1 << 12)) << 8,
            Self::Counted => DIRECTORY_TOKEN_ID + in_use,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) jfcs: Limit,
    pub(crate) jfss: Limit,
    pub(crate) jfrs: Limit,
    pub(crate) jetties: Limit,
    pub(crate) groups: Limit,
    pub(crate) group_members: Limit,
    pub(crate) ceqs: Limit,
    pub(crate) jfc_depth: Limit,
    pub(crate) jfr_depth: Limit,
    pub(crate) jfr_sge: Limit,
    pub(crate) jfs_depth: Limit,
    pub(crate) sge: Limit,
    pub(crate) read_sge: Limit,
    pub(crate) write_imm_sge: Limit,
    pub(crate) write_notify_sge: Limit,
    pub(crate) rsge: Limit,
    pub(crate) inline: Limit,
    pub(crate) write_imm_inline: Limit,
    pub(crate) write_notify_inline: Limit,
    pub(crate) message: Limit,
    pub(crate) um_message: Limit,
    pub(crate) read: Limit,
    pub(crate) write: Limit,
    atomics: AtomicFeatures,
    /// In the order of the bits of `atomics`. 0 says nothing (CAP-6).
    atomic_sizes: [Limit; 7],
    modes: TransModes,
    pub(crate) token_ids: TokenIds,
    /// Whether a request fails on a local port that is down, instead of waiting for it (TMO-7).
    pub(crate) fails_on_dead_port: bool,
    /// What a send queue's `max_sge` and `max_inline_data` of 0 are granted (NEW-5).
    pub(crate) default_sge: u8,
    pub(crate) default_inline: u32,
    /// The rule behind a queue that was granted none.
    zero_size_rule: &'static str,
    /// The values that `rx_threshold` is rounded down to, empty for any, and the rule.
    pub(crate) rx_thresholds: (&'static [u32], &'static str),
    /// The bits of a uasid that can be set (INIT-5).
    pub(crate) uasid_mask: u32,
    /// The most completion events that one wait returns (JFC-12).
    pub(crate) events_per_wait: usize,
    /// Whether the device fills in its order types and TP types (CAP-6).
    reports_path_types: bool,
    features: DeviceFeatures,
    missing: &'static [(Feature, Status, &'static str)],
}

impl Limits {
    pub(crate) fn of(profile: Profile) -> Self {
        match profile {
            Profile::Full => FULL,
            Profile::Udma => UDMA,
        }
    }

    /// Of the context that keeps a bonding device's ids.
    pub(crate) fn of_a_directory() -> Self {
        Self {
            jfrs: Limit::new(DIRECTORY_IDS, "NEW-2"),
            token_ids: TokenIds::Counted,
            ..FULL
        }
    }

    pub(crate) fn check_mode(&self, mode: TransMode) -> Result<()> {
        match self
            .modes
            .contains(TransModes::from_bits_retain(mode.raw() as u16))
        {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "the device's modes lack {mode} [the machine's file]"
            ))),
        }
    }

    /// `None` is CAS.
    pub(crate) fn check_atomic(&self, op: Option<AtomicOp>, len: u32) -> Result<()> {
        // The opcodes follow that of CAS in the order of the bits.
        let bit = op.map_or(0, |op| 1 + op.raw() - AtomicOp::Swap.raw());
        let size = self.atomic_sizes[bit as usize];
        if !self
            .atomics
            .contains(AtomicFeatures::from_bits_retain(1 << bit))
        {
            let name = op.map_or("CAS".into(), |op| op.to_string());
            return Err(Error::invalid(format!(
                "the device's atomics lack {name} [{}]",
                size.rule
            )));
        }
        size.check("an atomic's len", if size.max == 0 { 0 } else { len })
    }

    pub(crate) fn check_token_id(&self, flags: TokenIdFlags) -> Result<()> {
        let has_feature = self
            .features
            .contains(DeviceFeatures::MULTI_SEG_PER_TOKEN_ID);
        match flags.contains(TokenIdFlags::MULTI_SEG) && !has_feature {
            true => Err(Error::invalid(
                "multi_seg needs a feature that the device lacks [SEG-5, udma: CAP-7]",
            )),
            false => Ok(()),
        }
    }

    pub(crate) fn require(&self, feature: Feature) -> Result<()> {
        match self
            .missing
            .iter()
            .find(|(missing, ..)| *missing == feature)
        {
            Some(&(_, status, reason)) => Err(Error::new(status, reason)),
            None => Ok(()),
        }
    }

    /// Whether requests carry `token`, which the importer gave under this policy.
    pub(crate) fn check_token_is_sent(&self, policy: TokenPolicy, token: Token) -> Result<()> {
        match policy == TokenPolicy::None && token != Token::default() {
            true => self.require(Feature::TokenWithoutPolicy),
            false => Ok(()),
        }
    }

    /// The limit that a send queue's own `max_sge` or `max_inline_data` sets.
    pub(crate) fn granted(&self, max: u32, rule: &'static str) -> Limit {
        Limit::new(max, if max == 0 { self.zero_size_rule } else { rule })
    }
}
