//! Transport paths (TPs), for programs that manage their own.

use crate::{Eid, Mtu, NetAddr, TpTypes, TransMode};

/// Which paths to list: `urma_get_tp_cfg_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TpQuery {
    /// The mode that they serve.
    pub trans_mode: TransMode,
    /// Their kinds.
    pub tp_types: TpTypes,
    /// This end.
    pub local_eid: Eid,
    /// The other end.
    pub peer_eid: Eid,
    /// The bits of liburma's flag word beyond the three kinds, in place: UBoE and path groups.
    pub other_flags: u32,
}

impl TpQuery {
    /// The paths of these kinds between two EIDs.
    pub const fn new(
        trans_mode: TransMode,
        tp_types: TpTypes,
        local_eid: Eid,
        peer_eid: Eid,
    ) -> Self {
        Self {
            trans_mode,
            tp_types,
            local_eid,
            peer_eid,
            other_flags: 0,
        }
    }
}

/// The path that an `_ex` import or bind activates. Peers exchange these themselves (IMP-19).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActiveTpCfg {
    /// This end's path, from `get_tp_list`, or 0 to let the provider choose (IMP-11).
    pub tp_handle: u64,
    /// The peer's path.
    pub peer_tp_handle: u64,
    /// The caller's own.
    pub tag: u64,
    /// The first packet number sent.
    pub tx_psn: u32,
    /// The first packet number expected.
    pub rx_psn: u32,
}

record! {
    /// The UB-over-Ethernet attributes of a path, as liburma packs them.
    #[derive(Copy)]
    pub struct TpAttrValue {
        /// How many attributes are meant.
        pub count: u8,
        /// Which.
        pub bitmap: u32,
        /// The bytes of `urma_tp_attr_value_t`.
        pub bytes: [u8; 128],
    }
}

/// The configuration of a user TP: `urma_tp_cfg_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TpCfg {
    /// liburma's flag word.
    pub flag: u32,
    /// The mode that it serves.
    pub trans_mode: Option<TransMode>,
    /// Retransmissions before it fails.
    pub retry_num: u8,
    /// The growth of the gap between them.
    pub retry_factor: u8,
    /// The acknowledgement timeout.
    pub ack_timeout: u8,
    /// The DSCP of its packets.
    pub dscp: u8,
    /// The out-of-order window, in packets.
    pub oor_cnt: u32,
}

/// Changes to a user TP: `urma_tp_attr_t` and its mask. `None` leaves an attribute alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TpAttr {
    /// liburma's flag word.
    pub flag: Option<u32>,
    /// The peer's TP number.
    pub peer_tpn: Option<u32>,
    /// The state, as `urma_tp_state_t`.
    pub state: Option<u32>,
    /// The next packet number sent.
    pub tx_psn: Option<u32>,
    /// The next packet number expected.
    pub rx_psn: Option<u32>,
    /// The packet size.
    pub mtu: Option<Mtu>,
    /// The congestion control pattern.
    pub cc_pattern_idx: Option<u8>,
    /// Most packets outstanding.
    pub oos_cnt: Option<u32>,
    /// The index of the local network address.
    pub local_net_addr_idx: Option<u32>,
    /// The peer's network address.
    pub peer_net_addr: Option<NetAddr>,
    /// The first UDP source port for data.
    pub data_udp_start: Option<u16>,
    /// The first UDP source port for acknowledgements.
    pub ack_udp_start: Option<u16>,
    /// The size of those port ranges.
    pub udp_range: Option<u8>,
    /// The hop limit.
    pub hop_limit: Option<u8>,
    /// The flow label.
    pub flow_label: Option<u32>,
    /// The port.
    pub port_id: Option<u8>,
    /// Messages per packet.
    pub mn: Option<u8>,
    /// The peer's kind of device, as `urma_transport_type_t`.
    pub peer_trans_type: Option<i32>,
}
