//! What each profile allows.

use urma_provider_api::{AtomicFeatures, DeviceFeatures, Status, TransModes};

use super::{Feature, Limit, Limits, MAX_QUEUES, MTU, TokenIds};

/// The sizes of atomics.
const WIDE: Limit = Limit::new(16, "OP-11");
const WORD: Limit = Limit::new(8, "OP-11");
const NONE: Limit = Limit::new(0, "udma: OP-11");

pub(super) const FULL: Limits = Limits {
    jfcs: MAX_QUEUES,
    jfss: MAX_QUEUES,
    jfrs: MAX_QUEUES,
    jetties: MAX_QUEUES,
    groups: Limit::new(1024, "GRP-2"),
    group_members: Limit::new(32, "GRP-2"),
    ceqs: Limit::new(1, "JFC-2"),
    jfc_depth: Limit::new(65_536, "JFC-1"),
    jfr_depth: Limit::new(32_768, "NEW-2"),
    jfr_sge: Limit::new(32, "NEW-2"),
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
    um_message: Limit::new(MTU.bytes(), "OP-22"),
    read: Limit::new(1 << 31, "CAP-2"),
    write: Limit::new(1 << 31, "CAP-2"),
    atomics: AtomicFeatures::all(),
    atomic_sizes: [WIDE, WORD, WORD, WORD, WORD, WORD, WORD],
    modes: TransModes::all(),
    token_ids: TokenIds::Random,
    fails_on_dead_port: false,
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

pub(super) const UDMA: Limits = Limits {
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
    atomics: AtomicFeatures::CAS.union(AtomicFeatures::FADD),
    atomic_sizes: [WIDE, NONE, WORD, NONE, NONE, NONE, NONE],
    token_ids: TokenIds::Shifted,
    fails_on_dead_port: true,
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
    ..FULL
};
