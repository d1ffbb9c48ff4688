//! Devices and what they can do.

use crate::{AtomicOp, Eid};

numbered_enum! {
    /// The kind of a device.
    pub enum TransportType {
        /// UnifiedBus. Clients accept nothing else, so the software device says this too.
        Ub = 0 "UB",
        /// InfiniBand.
        Ib = 1 "IB",
        /// IP.
        Ip = 2 "IP",
        /// Upstream's kernel emulation.
        SoftUb = 3 "SOFTUB",
        /// An early UB chip.
        HnsUb = 5 "HNS_UB",
    }
}

record! {
    /// One of a device's EIDs.
    #[derive(Copy)]
    pub struct EidInfo {
        /// The EID.
        pub eid: Eid,
        /// What [`Provider::create_context`](crate::Provider::create_context) takes to use it.
        pub index: u32,
    }
}

record! {
    /// A device, as listed.
    pub struct Device {
        /// Its name, such as `soft0`.
        pub name: String,
        /// Its kind.
        pub transport_type: TransportType,
        /// Its EIDs. Without one, no context can be created (INIT-3).
        pub eids: Vec<EidInfo>,
    }
}

impl Device {
    /// Whether it bonds other devices. Only its name tells, for liburma too.
    pub fn is_bonding(&self) -> bool {
        self.name.starts_with("bonding_dev")
    }
}

flags! {
    /// Optional features, with the bits of `urma_device_feature_t`.
    pub struct DeviceFeatures: u32 {
        /// Receives packets out of order.
        const OOR = 1 << 0;
        /// A JFC per work request.
        const JFC_PER_WR = 1 << 1;
        /// Strided operations.
        const STRIDE_OP = 1 << 2;
        /// Loads and stores on imported memory.
        const LOAD_STORE_OP = 1 << 3;
        /// Registration without pinning.
        const NON_PIN = 1 << 4;
        /// Persistent memory.
        const PMEM = 1 << 5;
        /// Small payloads inside completion entries.
        const JFC_INLINE = 1 << 6;
        /// Spraying over UDP source ports.
        const SPRAY = 1 << 7;
        /// Selective retransmission.
        const SELECTIVE_RETRANS = 1 << 8;
        /// Live migration.
        const LIVE_MIGRATE = 1 << 9;
        /// Dynamic context attachment, for user TPs.
        const DCA = 1 << 10;
        /// Jetty groups.
        const JETTY_GRP = 1 << 11;
        /// [`JfsFlags::ERROR_SUSPEND`](crate::JfsFlags::ERROR_SUSPEND).
        const ERROR_SUSPEND = 1 << 12;
        /// [`JfsFlags::OUTORDER_COMP`](crate::JfsFlags::OUTORDER_COMP).
        const OUTORDER_COMP = 1 << 13;
        /// Several messages per packet, for user TPs.
        const MN = 1 << 14;
        /// Clan domains, for user TPs.
        const CLAN = 1 << 15;
        /// [`TokenIdFlags::MULTI_SEG`](crate::TokenIdFlags::MULTI_SEG).
        const MULTI_SEG_PER_TOKEN_ID = 1 << 16;
        /// IP over URMA.
        const IPOURMA = 1 << 17;
        /// The CTP transport.
        const CTP = 1 << 18;
        /// UB over Ethernet.
        const UBOE = 1 << 19;
    }
}

flags! {
    /// The atomics that a device executes.
    pub struct AtomicFeatures: u32 {
        /// Compare and swap.
        const CAS = 1 << 0;
        /// Swap.
        const SWAP = 1 << 1;
        /// Fetch and add.
        const FADD = 1 << 2;
        /// Fetch and subtract.
        const FSUB = 1 << 3;
        /// Fetch and AND.
        const FAND = 1 << 4;
        /// Fetch and OR.
        const FOR = 1 << 5;
        /// Fetch and XOR.
        const FXOR = 1 << 6;
    }
}

flags! {
    /// A set of transport modes.
    pub struct TransModes: u16 {
        /// Reliable message.
        const RM = 1 << 0;
        /// Reliable connection.
        const RC = 1 << 1;
        /// Unreliable message.
        const UM = 1 << 2;
    }
}

flags! {
    /// A set of order types.
    pub struct OrderTypes: u32 {
        /// Ordered by the target.
        const OT = 1 << 0;
        /// Ordered by the initiator.
        const OI = 1 << 1;
        /// Ordered by the lower layer.
        const OL = 1 << 2;
        /// Unordered.
        const NO = 1 << 3;
    }
}

flags! {
    /// A set of transport path types.
    pub struct TpTypes: u32 {
        /// Reliable.
        const RTP = 1 << 0;
        /// Compact.
        const CTP = 1 << 1;
        /// Unreliable.
        const UTP = 1 << 2;
    }
}

record! {
    /// What a send queue's priority selects (NEW-7).
    #[derive(Copy, Default)]
    pub struct PriorityInfo {
        /// The service level.
        pub sl: u32,
        /// The kind of transport path that the level serves.
        pub tp_types: TpTypes,
    }
}

/// A device's limits: `urma_device_cap_t`. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceCap {
    /// Optional features.
    pub features: DeviceFeatures,
    /// Most JFCs.
    pub max_jfc: u32,
    /// Most JFSs.
    pub max_jfs: u32,
    /// Most JFRs.
    pub max_jfr: u32,
    /// Most jetties.
    pub max_jetty: u32,
    /// Most jetty groups.
    pub max_jetty_grp: u32,
    /// Most members of a group.
    pub max_jetty_in_jetty_grp: u32,
    /// Deepest JFC.
    pub max_jfc_depth: u32,
    /// Deepest send queue.
    pub max_jfs_depth: u32,
    /// Deepest JFR.
    pub max_jfr_depth: u32,
    /// Longest inline payload.
    pub max_jfs_inline_len: u32,
    /// Most local SGEs of a send request.
    pub max_jfs_sge: u32,
    /// Largest [`JfsCfg::max_rsge`](crate::JfsCfg::max_rsge).
    pub max_jfs_rsge: u32,
    /// Most SGEs of a receive.
    pub max_jfr_sge: u32,
    /// Longest reliable SEND. A UM message is limited by the port's MTU.
    pub max_msg_size: u64,
    /// Longest READ.
    pub max_read_size: u32,
    /// Longest WRITE.
    pub max_write_size: u32,
    /// Widest CAS.
    pub max_cas_size: u32,
    /// Widest SWAP.
    pub max_swap_size: u32,
    /// Widest FADD.
    pub max_fetch_and_add_size: u32,
    /// Widest FSUB.
    pub max_fetch_and_sub_size: u32,
    /// Widest FAND.
    pub max_fetch_and_and_size: u32,
    /// Widest FOR.
    pub max_fetch_and_or_size: u32,
    /// Widest FXOR.
    pub max_fetch_and_xor_size: u32,
    /// The atomics that it executes.
    pub atomics: AtomicFeatures,
    /// Its transport modes.
    pub trans_modes: TransModes,
    /// Its congestion control algorithms, as liburma's bits.
    pub congestion_ctrl_alg: u16,
    /// How many completion event queues it has.
    pub ceq_cnt: u32,
    /// Most TPs in a TP group.
    pub max_tp_in_tpg: u32,
    /// Most EIDs.
    pub max_eid_cnt: u32,
    /// Its page sizes, one bit each.
    pub page_size_cap: u64,
    /// The out-of-order window of a user TP, in packets.
    pub max_oor_cnt: u32,
    /// Messages per packet of a user TP.
    pub mn: u32,
    /// Most network addresses.
    pub max_netaddr_cnt: u32,
    /// RM's order types. Hardware may leave this and the next four empty (CAP-6).
    pub rm_order_cap: OrderTypes,
    /// RC's order types.
    pub rc_order_cap: OrderTypes,
    /// RM's transport paths.
    pub rm_tp_cap: TpTypes,
    /// RC's transport paths.
    pub rc_tp_cap: TpTypes,
    /// UM's transport paths.
    pub um_tp_cap: TpTypes,
    /// Multi-path features, as liburma's bits.
    pub tp_feature: u32,
    /// What each priority selects.
    pub priority_info: [PriorityInfo; 16],
}

impl DeviceCap {
    /// The widest operand of this atomic, or `None` if the device lacks it.
    pub fn max_atomic_size(&self, op: AtomicOp) -> Option<u32> {
        let (feature, size) = match op {
            AtomicOp::Swap => (AtomicFeatures::SWAP, self.max_swap_size),
            AtomicOp::Fadd => (AtomicFeatures::FADD, self.max_fetch_and_add_size),
            AtomicOp::Fsub => (AtomicFeatures::FSUB, self.max_fetch_and_sub_size),
            AtomicOp::Fand => (AtomicFeatures::FAND, self.max_fetch_and_and_size),
            AtomicOp::For => (AtomicFeatures::FOR, self.max_fetch_and_or_size),
            AtomicOp::Fxor => (AtomicFeatures::FXOR, self.max_fetch_and_xor_size),
        };
        self.atomics.contains(feature).then_some(size)
    }
}

numbered_enum! {
    /// A port's packet size.
    pub enum Mtu {
        /// 256 bytes.
        Mtu256 = 1 "256",
        /// 512 bytes.
        Mtu512 = 2 "512",
        /// 1 KiB.
        Mtu1024 = 3 "1024",
        /// 2 KiB.
        Mtu2048 = 4 "2048",
        /// 4 KiB.
        Mtu4096 = 5 "4096",
        /// 8 KiB.
        Mtu8192 = 6 "8192",
    }
}

impl Mtu {
    /// The size in bytes.
    pub const fn bytes(self) -> u32 {
        128 << self.raw()
    }
}

numbered_enum! {
    /// The state of a port.
    pub enum PortState {
        /// Not reported.
        Nop = 0 "NOP",
        /// No link.
        Down = 1 "DOWN",
        /// The link is coming up.
        Init = 2 "INIT",
        /// Configured, not yet carrying traffic.
        Armed = 3 "ARMED",
        /// Carrying traffic.
        Active = 4 "ACTIVE",
        /// Recovering from a link error.
        ActiveDefer = 5 "ACTIVE_DEFER",
    }
}

record! {
    /// One port of a device.
    #[derive(Copy)]
    pub struct PortAttr {
        /// Its state.
        pub state: PortState,
        /// The largest MTU that it supports.
        pub max_mtu: Mtu,
        /// The MTU in use.
        pub active_mtu: Mtu,
        /// The number of lanes.
        pub active_width: u32,
        /// The speed, as `urma_speed_t`.
        pub active_speed: u32,
    }
}

/// All that a device reports: `urma_device_attr_t`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceAttr {
    /// Its globally unique id.
    pub guid: [u8; 16],
    /// Its limits.
    pub cap: DeviceCap,
    /// Its ports.
    pub ports: Vec<PortAttr>,
    /// The first well-known jetty id (NEW-16).
    pub reserved_jetty_id_min: u32,
    /// The last well-known jetty id.
    pub reserved_jetty_id_max: u32,
}
