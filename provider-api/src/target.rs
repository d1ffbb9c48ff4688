//! Remote queues.

use crate::{GroupPolicy, JettyId, OrderType, TargetHandle, TokenPolicy, TransMode};

numbered_enum! {
    /// The kind of a remote queue.
    pub enum TargetType {
        /// A JFR, addressed by a JFS.
        Jfr = 0 "JFR",
        /// A jetty.
        Jetty = 1 "jetty",
        /// A jetty group.
        JettyGroup = 2 "jetty group",
    }
}

numbered_enum! {
    /// The kind of transport path to a remote queue.
    pub enum TpType {
        /// Reliable, for RM and RC.
        Rtp = 0 "RTP",
        /// Compact, for RM and RC. On hardware it may not survive loss (TMO-6).
        Ctp = 1 "CTP",
        /// Unreliable, for UM.
        Utp = 2 "UTP",
    }
}

/// Describes a remote queue for import: `urma_rjetty_t`, and `urma_rjfr_t` for a JFR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RJetty {
    /// Its address.
    pub id: JettyId,
    /// Its kind. `import_jfr` ignores this.
    pub target_type: TargetType,
    /// Its mode.
    pub trans_mode: TransMode,
    /// Its order type.
    pub order_type: OrderType,
    /// Its token policy. Hardware sends the token only if this asks for it (TOK-8).
    pub token_policy: TokenPolicy,
    /// Its policy, if it is a group.
    pub policy: GroupPolicy,
    /// The path to use (IMP-3).
    pub tp_type: TpType,
    /// Share one path between imports.
    pub share_tp: bool,
}

impl RJetty {
    /// A queue with no token, over UTP for UM and RTP otherwise.
    pub const fn new(id: JettyId, target_type: TargetType, trans_mode: TransMode) -> Self {
        Self {
            id,
            target_type,
            trans_mode,
            order_type: OrderType::Default,
            token_policy: TokenPolicy::None,
            policy: GroupPolicy::RoundRobin,
            tp_type: match trans_mode {
                TransMode::Um => TpType::Utp,
                TransMode::Rm | TransMode::Rc => TpType::Rtp,
            },
            share_tp: false,
        }
    }
}

record! {
    /// An imported queue.
    #[derive(Copy)]
    pub struct TargetInfo {
        /// Names it in requests.
        pub handle: TargetHandle,
        /// What was imported, with the order type resolved.
        pub remote: RJetty,
        /// The number of its transport path; opaque (CR-9).
        pub tpn: u32,
    }
}
