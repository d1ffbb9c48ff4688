//! Configurations and states of JFCs, JFSs, JFRs, jetties and groups.
//!
//! In an `*Attr`, `None` is a clear mask bit: leave that attribute alone. The bits of the flag sets
//! are this crate's own, since liburma's differ between its ABIs.

use crate::{
    JettyGrpHandle, JettyHandle, JettyId, JfcHandle, JfceHandle, JfrHandle, JfsHandle, PortList,
    Token, TokenPolicy,
};

numbered_enum! {
    /// How a queue talks to its peers (IMP-1).
    pub enum TransMode {
        /// Reliable message: each request names its target.
        Rm = 1 "RM",
        /// Reliable connection: a jetty bound to one peer.
        Rc = 2 "RC",
        /// Unreliable message: SENDs of up to one MTU.
        Um = 4 "UM",
    }
}

numbered_enum! {
    /// Who keeps requests in order (ORD-7).
    #[derive(Default)]
    pub enum OrderType {
        /// The mode's own: see [`OrderType::resolve`].
        #[default]
        Default = 0 "default",
        /// The target.
        Ot = 1 "OT",
        /// The initiator.
        Oi = 2 "OI",
        /// The lower layer.
        Ol = 3 "OL",
        /// Nobody.
        No = 4 "NO",
    }
}

impl OrderType {
    /// Replaces the default with OI for RM, OL for RC and NO for UM (NEW-11).
    pub const fn resolve(self, mode: TransMode) -> Self {
        match (self, mode) {
            (Self::Default, TransMode::Rm) => Self::Oi,
            (Self::Default, TransMode::Rc) => Self::Ol,
            (Self::Default, TransMode::Um) => Self::No,
            (chosen, _) => chosen,
        }
    }
}

numbered_enum! {
    /// The state of a JFS or a jetty (ST-2).
    pub enum JettyState {
        /// Empty and idle.
        Reset = 0 "RESET",
        /// Working. Queues start here.
        Ready = 1 "READY",
        /// Takes up no further request.
        Suspended = 2 "SUSPENDED",
        /// Flushed.
        Error = 3 "ERROR",
    }
}

numbered_enum! {
    /// The state of a JFR (ST-4).
    pub enum JfrState {
        /// Empty and idle.
        Reset = 0 "RESET",
        /// Working. Queues start here.
        Ready = 1 "READY",
        /// Flushed.
        Error = 2 "ERROR",
    }
}

flags! {
    /// Options of a JFC.
    pub struct JfcFlags: u32 {
        /// The caller never uses it from two threads at once. A provider may lock all the same.
        const LOCK_FREE = 1 << 0;
        /// Small payloads may travel inside completion entries.
        const JFC_INLINE = 1 << 1;
        /// Deleting it with unacknowledged events fails instead of waiting (DEL-7).
        const NON_BLOCKING = 1 << 2;
    }
}

/// How to create a JFC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JfcCfg {
    /// How many records it holds. Leave one for each attached queue's marker (JFC-6).
    pub depth: u32,
    /// Options.
    pub flags: JfcFlags,
    /// The completion event queue, below the device's `ceq_cnt`.
    pub ceqn: u32,
    /// Where its events go.
    pub jfce: Option<JfceHandle>,
    /// The caller's own.
    pub user_ctx: u64,
    /// For the C libraries. Only a bonding device of soft-urma reads it.
    #[doc(hidden)]
    pub ports: PortList,
}

impl JfcCfg {
    /// A JFC that is only polled.
    pub const fn new(depth: u32) -> Self {
        Self {
            depth,
            flags: JfcFlags::empty(),
            ceqn: 0,
            jfce: None,
            user_ctx: 0,
            ports: PortList::ALL,
        }
    }
}

record! {
    /// Event moderation of a JFC (JFC-17).
    #[derive(Copy, Default)]
    pub struct JfcAttr {
        /// Hold an event back until this many records have come; below 1024.
        pub moderate_count: Option<u16>,
        /// Hold it for at most this many microseconds: 0, or a power of 4 from 4 to 16384.
        pub moderate_period: Option<u16>,
    }
}

flags! {
    /// Options of a send queue.
    pub struct JfsFlags: u32 {
        /// The caller never uses it from two threads at once. A provider may lock all the same.
        const LOCK_FREE = 1 << 0;
        /// A failed request suspends the queue (ST-7).
        const ERROR_SUSPEND = 1 << 1;
        /// Records may come out of posting order (ORD-5).
        const OUTORDER_COMP = 1 << 2;
        /// Deleting it with unacknowledged events fails instead of waiting (DEL-7).
        const NON_BLOCKING = 1 << 3;
        /// Spread over the paths of a bonded device.
        const MULTI_PATH = 1 << 4;
        /// Spread RC over several CTP paths.
        const CTP_RC_MULTI_PATH = 1 << 5;
    }
}

/// How to create a JFS, or a jetty's send queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JfsCfg {
    /// How many requests it holds. Polling a record frees its slot and all earlier ones (POST-5).
    pub depth: u32,
    /// Options.
    pub flags: JfsFlags,
    /// Its mode. Only a jetty can be RC.
    pub trans_mode: TransMode,
    /// Its order type.
    pub order_type: OrderType,
    /// 0 to 15: an index into the device's `priority_info`.
    pub priority: u8,
    /// Most local SGEs of a request. State it: hardware takes 0 literally (NEW-5).
    pub max_sge: u8,
    /// Most remote SGEs of a request. Only the first is ever used (OP-6).
    pub max_rsge: u8,
    /// Longest inline payload. State it: hardware takes 0 literally (NEW-5).
    pub max_inline_data: u32,
    /// Retries of a message that finds no receive: 0 to 6, or 7 for ever (RNR-1, RNR-2).
    pub rnr_retry: u8,
    /// 0 to 31: how long a request may go without progress (TMO-1, TMO-2).
    pub err_timeout: u8,
    /// Where its records go. Needed by the time it is active.
    pub jfc: Option<JfcHandle>,
    /// The caller's own.
    pub user_ctx: u64,
    /// For the C libraries. Only a bonding device of soft-urma reads it.
    #[doc(hidden)]
    pub ports: PortList,
}

impl JfsCfg {
    /// One SGE, and URMA's typical `rnr_retry` of 7 and `err_timeout` of 17.
    pub const fn new(jfc: JfcHandle, trans_mode: TransMode, depth: u32) -> Self {
        Self {
            depth,
            flags: JfsFlags::empty(),
            trans_mode,
            order_type: OrderType::Default,
            priority: 15,
            max_sge: 1,
            max_rsge: 1,
            max_inline_data: 0,
            rnr_retry: 7,
            err_timeout: 17,
            jfc: Some(jfc),
            user_ctx: 0,
            ports: PortList::ALL,
        }
    }
}

record! {
    /// The changeable attributes of a JFS.
    #[derive(Copy, Default)]
    pub struct JfsAttr {
        /// Its state.
        pub state: Option<JettyState>,
    }
}

flags! {
    /// Options of a JFR.
    pub struct JfrFlags: u32 {
        /// The caller never uses it from two threads at once. A provider may lock all the same.
        const LOCK_FREE = 1 << 0;
        /// Match messages to receives by tag.
        const TAG_MATCHING = 1 << 1;
        /// Deleting it with unacknowledged events fails instead of waiting.
        const NON_BLOCKING = 1 << 2;
    }
}

/// How to create a JFR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JfrCfg {
    /// The id to take, or 0 for any (NEW-14).
    pub id: u32,
    /// How many receives it holds.
    pub depth: u32,
    /// Options.
    pub flags: JfrFlags,
    /// Its mode.
    pub trans_mode: TransMode,
    /// Its order type.
    pub order_type: OrderType,
    /// Most SGEs of a receive.
    pub max_sge: u8,
    /// 0 to 31: how long a sender waits after finding no receive (RNR-3, RNR-4).
    pub min_rnr_timer: u8,
    /// Where its records go. Needed by the time it is active.
    pub jfc: Option<JfcHandle>,
    /// Whether senders must show `token`.
    pub token_policy: TokenPolicy,
    /// What senders must show, here and at the jetties that share it (NEW-9).
    pub token: Token,
    /// The caller's own.
    pub user_ctx: u64,
    /// For the C libraries. Only a bonding device of soft-urma reads it.
    #[doc(hidden)]
    pub ports: PortList,
}

impl JfrCfg {
    /// One SGE, no token, and URMA's typical `min_rnr_timer` of 12.
    pub const fn new(jfc: JfcHandle, trans_mode: TransMode, depth: u32) -> Self {
        Self {
            id: 0,
            depth,
            flags: JfrFlags::empty(),
            trans_mode,
            order_type: OrderType::Default,
            max_sge: 1,
            min_rnr_timer: 12,
            jfc: Some(jfc),
            token_policy: TokenPolicy::None,
            token: Token(0),
            user_ctx: 0,
            ports: PortList::ALL,
        }
    }
}

record! {
    /// The changeable attributes of a JFR.
    #[derive(Copy, Default)]
    pub struct JfrAttr {
        /// Its state.
        pub state: Option<JfrState>,
        /// Raise JFR_LIMIT when fewer receives than this are posted; 0 is off (EVT-4).
        pub rx_threshold: Option<u32>,
    }
}

flags! {
    /// Options of a jetty.
    pub struct JettyFlags: u32 {
        /// Deleting it with unacknowledged events fails instead of waiting (DEL-7).
        const NON_BLOCKING = 1 << 0;
    }
}

/// How to create a jetty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JettyCfg {
    /// The id to take, or 0 for any (NEW-14).
    pub id: u32,
    /// Options.
    pub flags: JettyFlags,
    /// Its send queue.
    pub jfs: JfsCfg,
    /// The JFR that it shares. `None` is a clear `share_jfr`, which UB refuses (NEW-8).
    pub jfr: Option<JfrHandle>,
    /// Where its receive records go, if not to the JFR's JFC (NEW-9).
    pub recv_jfc: Option<JfcHandle>,
    /// The group that it joins (GRP-1).
    pub group: Option<JettyGrpHandle>,
    /// The caller's own.
    pub user_ctx: u64,
    /// For the C libraries. Only a bonding device of soft-urma reads it.
    #[doc(hidden)]
    pub ports: PortList,
}

impl JettyCfg {
    /// A jetty with this send queue that receives through `jfr`.
    pub const fn new(jfs: JfsCfg, jfr: JfrHandle) -> Self {
        Self {
            id: 0,
            flags: JettyFlags::empty(),
            jfs,
            jfr: Some(jfr),
            recv_jfc: None,
            group: None,
            user_ctx: 0,
            ports: PortList::ALL,
        }
    }
}

record! {
    /// The changeable attributes of a jetty.
    #[derive(Copy, Default)]
    pub struct JettyAttr {
        /// Its state. A modification must give one (ST-6).
        pub state: Option<JettyState>,
        /// Ignored on UB, where the threshold belongs to the shared JFR.
        pub rx_threshold: Option<u32>,
    }
}

numbered_enum! {
    /// How a group picks the member that takes a message.
    #[derive(Default)]
    pub enum GroupPolicy {
        /// Each in turn.
        #[default]
        RoundRobin = 0 "RR",
        /// By the request's `target_hint` (GRP-4).
        HashHint = 1 "HASH_HINT",
    }
}

/// How to create a jetty group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JettyGrpCfg {
    /// Under 64 bytes. Need not be unique (GRP-6).
    pub name: String,
    /// The id to take, or 0 for any.
    pub id: u32,
    /// How it picks a member.
    pub policy: GroupPolicy,
    /// Whether senders must show `token`. Members' JFRs must agree (GRP-1).
    pub token_policy: TokenPolicy,
    /// What senders must show.
    pub token: Token,
    /// The caller's own.
    pub user_ctx: u64,
}

impl JettyGrpCfg {
    /// A group with no token.
    pub fn new(name: impl Into<String>, policy: GroupPolicy) -> Self {
        Self {
            name: name.into(),
            id: 0,
            policy,
            token_policy: TokenPolicy::None,
            token: Token(0),
            user_ctx: 0,
        }
    }
}

macro_rules! created {
    ($($(#[$meta:meta])* $name:ident($handle:ty, $cfg:ty),)*) => {$(
        record! {
            $(#[$meta])*
            pub struct $name {
                /// Names it in calls.
                pub handle: $handle,
                /// Its address.
                pub id: JettyId,
                /// What was granted: at least what was asked, with defaults resolved (NEW-3).
                pub cfg: $cfg,
            }
        }
    )*};
}

created! {
    /// An active JFC.
    #[derive(Copy)]
    JfcInfo(JfcHandle, JfcCfg),
    /// An active JFS.
    #[derive(Copy)]
    JfsInfo(JfsHandle, JfsCfg),
    /// An active JFR.
    #[derive(Copy)]
    JfrInfo(JfrHandle, JfrCfg),
    /// An active jetty.
    #[derive(Copy)]
    JettyInfo(JettyHandle, JettyCfg),
    /// A jetty group.
    JettyGrpInfo(JettyGrpHandle, JettyGrpCfg),
}
