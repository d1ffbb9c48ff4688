//! The one table of what each profile allows. The device reports it and the engine enforces it.

use std::fmt;
use std::str::FromStr;

use urma_provider_api::{
    AtomicFeatures, DeviceAttr, DeviceFeatures, Error, Mtu, OrderTypes, PortAttr, PortState,
    PriorityInfo, Result, Status, Token, TokenPolicy, TpTypes, TransModes,
};

/// The most of each kind of queue that a context holds.
pub(crate) const MAX_QUEUES: Limit = Limit::new(16_384, "NEW-2");
pub(crate) const MAX_GROUPS: Limit = Limit::new(1024, "GRP-2");
pub(crate) const MAX_GROUP_MEMBERS: Limit = Limit::new(32, "GRP-2");
pub(crate) const MAX_SEGMENTS: Limit = Limit::new(1 << 20, "SEG-1");
pub(crate) const MAX_IMPORTS: Limit = Limit::new(1 << 22, "IMP-7");
pub(crate) const MAX_JFC_DEPTH: Limit = Limit::new(65_536, "JFC-1");
pub(crate) const MAX_JFR_DEPTH: Limit = Limit::new(32_768, "NEW-2");
pub(crate) const MAX_JFR_SGE: Limit = Limit::new(32, "NEW-2");
pub(crate) const MAX_TRANSFER: Limit = Limit::new(1 << 31, "CAP-2");
pub(crate) const MTU: Mtu = Mtu::Mtu4096;
pub(crate) const MAX_UM_MESSAGE: Limit = Limit::new(MTU.bytes(), "OP-22");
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
    /// SWAP, FSUB, FAND, FOR and FXOR.
    OtherAtomics,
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

pub(crate) struct Limits {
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

const FULL: Limits = Limits {
    jfs_depth: Limit::new(32_768, "NEW-2"),
    sge: Limit::new(32, "NEW-2"),
    read_sge: Limit::new(32, "OP-17"),
    write_imm_sge: Limit::new(32, "OP-17"),
    write_notify_sge: Limit::new(32, "OP-17"),
    rsge: Limit::new(32, "NEW-2"),
    inline: Limit::new(1024, "NEW-2"),
    write_imm_inline: Limit::new(1024, "OP-19"),
    write_notify_inline: Limit::new(1024, "OP-19"),
    message: Limit::new(1 << 31, "OP-22"),
    default_sge: 32,
    default_inline: 1024,
    zero_size_rule: "NEW-5",
    rx_thresholds: (&[], "EVT-5"),
    uasid_mask: 0x00ff_ffff,
    events_per_wait: usize::MAX,
    reports_path_types: true,
    features: DeviceFeatures::NON_PIN
        .union(DeviceFeatures::SELECTIVE_RETRANS)
        .union(DeviceFeatures::JETTY_GRP)
        .union(DeviceFeatures::ERROR_SUSPEND)
        .union(DeviceFeatures::OUTORDER_COMP)
        .union(DeviceFeatures::MULTI_SEG_PER_TOKEN_ID)
        .union(DeviceFeatures::CTP),
    missing: &[],
};

const UDMA: Limits = Limits {
    jfs_depth: Limit::new(8192, "udma: CAP-3"),
    sge: Limit::new(13, "udma: CAP-4"),
    read_sge: Limit::new(6, "udma: OP-17"),
    write_imm_sge: Limit::new(12, "udma: OP-17"),
    write_notify_sge: Limit::new(11, "udma: OP-17"),
    rsge: Limit::new(1, "udma: CAP-3"),
    inline: Limit::new(208, "udma: CAP-4"),
    write_imm_inline: Limit::new(192, "udma: OP-19"),
    write_notify_inline: Limit::new(176, "udma: OP-19"),
    message: Limit::new(65_536, "udma: CAP-1"),
    default_sge: 0,
    default_inline: 0,
    zero_size_rule: "udma: NEW-5",
    rx_thresholds: (&[0, 64, 512, 4096], "udma: EVT-5"),
    uasid_mask: 0,
    events_per_wait: 16,
    reports_path_types: false,
    // CAP-7
    features: DeviceFeatures::JFC_INLINE
        .union(DeviceFeatures::IPOURMA)
        .union(DeviceFeatures::CTP),
    missing: &[
        (
            Feature::OtherAtomics,
            Status::EINVAL,
            "CAS and FADD are the only atomics [udma: OP-11]",
        ),
        (
            Feature::Notifiers,
            Status::EINVAL,
            "there are no notifiers or asynchronous imports and binds [udma: INIT-6]",
        ),
        (
            Feature::DeleteJfcBatch,
            Status::EINVAL,
            "there is no delete_jfc_batch [udma: INIT-6]",
        ),
        (
            Feature::RoundRobinGroups,
            Status::EINVAL,
            "a group's policy must be HASH_HINT [udma: GRP-3]",
        ),
        (
            Feature::SharedTp,
            Status::EINVAL,
            "a plain import cannot set share_tp [udma: IMP-11]",
        ),
        (
            Feature::ResumeSuspended,
            Status::FAIL,
            "SUSPENDED cannot go to READY; go through ERROR and RESET [udma: ST-3]",
        ),
        (
            Feature::UnalignedSegments,
            Status::EINVAL,
            "a segment must start at a multiple of 4 KiB [udma: SEG-14]",
        ),
        (
            Feature::UserIova,
            Status::EINVAL,
            "a segment cannot have a user_iova [udma: SEG-9]",
        ),
        (
            Feature::DefaultJfrSge,
            Status::EINVAL,
            "a JFR's max_sge cannot be 0 [udma: NEW-4]",
        ),
        (
            Feature::SuspendDone,
            Status::FAIL,
            "the marker of SUSPENDED is WR_FLUSH_ERR_DONE, never WR_SUSPEND_DONE [udma: ST-14]",
        ),
        (
            Feature::TokenWithoutPolicy,
            Status::FAIL,
            "the importer's token_policy is NONE, so its token is not sent [udma: TOK-8]",
        ),
    ],
};

impl Limits {
    pub(crate) fn of(profile: Profile) -> &'static Self {
        match profile {
            Profile::Full => &FULL,
            Profile::Udma => &UDMA,
        }
    }

    /// Of the context that keeps a bonding device's ids.
    pub(crate) fn of_a_directory() -> &'static Self {
        &FULL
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

    /// What a device with these limits reports.
    pub(crate) fn device_attr(&self, port_count: usize) -> DeviceAttr {
        const LANES: u32 = 4;
        const SPEED_100G: u32 = 10;
        let mut attr = DeviceAttr::default();
        attr.ports =
            vec![PortAttr::new(PortState::Active, MTU, MTU, LANES, SPEED_100G); port_count];
        (attr.reserved_jetty_id_min, attr.reserved_jetty_id_max) = (0, LAST_WELL_KNOWN_ID);

        let cap = &mut attr.cap;
        cap.features = self.features;
        [cap.max_jfc, cap.max_jfs, cap.max_jfr, cap.max_jetty] = [MAX_QUEUES.max; 4];
        (cap.max_jetty_grp, cap.max_jetty_in_jetty_grp) = (MAX_GROUPS.max, MAX_GROUP_MEMBERS.max);
        (cap.max_jfc_depth, cap.max_jfs_depth, cap.max_jfr_depth) =
            (MAX_JFC_DEPTH.max, self.jfs_depth.max, MAX_JFR_DEPTH.max);
        (cap.max_jfs_sge, cap.max_jfs_rsge, cap.max_jfr_sge) =
            (self.sge.max, self.rsge.max, MAX_JFR_SGE.max);
        (cap.max_jfs_inline_len, cap.max_msg_size) = (self.inline.max, self.message.max.into());
        [cap.max_read_size, cap.max_write_size] = [MAX_TRANSFER.max; 2];
        (cap.atomics, cap.max_cas_size, cap.max_fetch_and_add_size) =
            (AtomicFeatures::CAS | AtomicFeatures::FADD, 16, 8);
        if self.require(Feature::OtherAtomics).is_ok() {
            cap.atomics = AtomicFeatures::all();
            [cap.max_swap_size, cap.max_fetch_and_sub_size] = [8; 2];
            [
                cap.max_fetch_and_and_size,
                cap.max_fetch_and_or_size,
                cap.max_fetch_and_xor_size,
            ] = [8; 3];
        }
        cap.trans_modes = TransModes::all();
        (cap.congestion_ctrl_alg, cap.ceq_cnt, cap.max_tp_in_tpg) = (1, 1, 1);
        cap.page_size_cap = 4096;
        if self.reports_path_types {
            (cap.rm_order_cap, cap.rc_order_cap) =
                (OrderTypes::OI, OrderTypes::OT | OrderTypes::OL);
            [cap.rm_tp_cap, cap.rc_tp_cap] = [TpTypes::RTP | TpTypes::CTP; 2];
            cap.um_tp_cap = TpTypes::UTP;
        }
        // UMQ and URPC look for an entry with exactly the one type that they want. Programs
        // take 0 and 4 to be RTP, and 6 to be CTP (CAP-8). udma has no entry for UTP (CAP-7),
        // and UMQ's tests miscount one that comes before the first for CTP.
        cap.priority_info = std::array::from_fn(|priority| {
            let tp_types = match priority {
                7 if self.reports_path_types => TpTypes::UTP,
                5..8 => TpTypes::CTP,
                _ => TpTypes::RTP,
            };
            PriorityInfo::new(priority as u32, tp_types)
        });
        attr
    }
}
