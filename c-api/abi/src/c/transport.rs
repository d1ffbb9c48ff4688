//! Transport paths (TP) and network addresses.

use super::*;

declare! {
    /// Reliable (RTP), compact (CTP) or unreliable (UTP) transport.
    enum urma_tp_type_t (u32) {
        URMA_RTP = 0;
        URMA_CTP = 1;
        URMA_UTP = 2;
    }

    /// The number of a path.
    struct urma_tp_t (size = 4) {
        tpn: u32 = 0;
    }

    /// The state of a path.
    enum urma_tp_state_t (u32) {
        URMA_TP_STATE_RESET = 0;
        URMA_TP_STATE_PASSIVE = 1;
        URMA_TP_STATE_ACTIVE = 2;
        URMA_TP_STATE_BRAKE = 3;
        URMA_TP_STATE_ERROR = 4;
    }

    /// A congestion control algorithm. The numbers differ between ABIs.
    enum urma_tp_cc_alg_t (u32) {
        URMA_TP_CC_NONE = 0;
        URMA_TP_CC_DCQCN = 1;
        URMA_TP_CC_CAQM = 2, B081 = absent, V25_12 = absent;
        URMA_TP_CC_LDCP = 3;
        URMA_TP_CC_LDCP_L2_HEADER = 4, B081 = absent, V25_12 = absent;
        URMA_TP_CC_LDCP_TP_HEADER = 5, B081 = absent, V25_12 = absent;
        URMA_TP_CC_DIP = 6, B081 = 7, V25_12 = 7;
        URMA_TP_CC_ACC = 7, B081 = 8, V25_12 = 8;
        URMA_TP_CC_CUSTOM_1 = 8, B081 = absent, V25_12 = absent;
        URMA_TP_CC_CUSTOM_2 = 9, B081 = absent, V25_12 = absent;
        URMA_TP_CC_NUM = 10, B081 = 9, V25_12 = 9;
        URMA_TP_CC_DCQCN_AND_NETWORK_CC = 2, Current = absent;
        URMA_TP_CC_LDCP_AND_CAQM = 4, Current = absent;
        URMA_TP_CC_LDCP_AND_OPEN_CC = 5, Current = absent;
        URMA_TP_CC_HC3 = 6, Current = absent;
    }

    /// A congestion control algorithm as a capability bit. The bits differ between ABIs.
    enum urma_congestion_ctrl_alg_t (u32) {
        URMA_CC_NONE = 0x1;
        URMA_CC_DCQCN = 0x2;
        URMA_CC_CAQM = 0x4, B081 = absent, V25_12 = absent;
        URMA_CC_LDCP = 0x8;
        URMA_CC_LDCP_L2_HEADER = 0x10, B081 = absent, V25_12 = absent;
        URMA_CC_LDCP_TP_HEADER = 0x20, B081 = absent, V25_12 = absent;
        URMA_CC_DIP = 0x40, B081 = 0x80, V25_12 = 0x80;
        URMA_CC_ACC = 0x80, B081 = 0x100, V25_12 = 0x100;
        URMA_CC_CUSTOM_1 = 0x100, B081 = absent, V25_12 = absent;
        URMA_CC_CUSTOM_2 = 0x200, B081 = absent, V25_12 = absent;
        URMA_CC_DCQCN_AND_NETWORK_CC = 0x4, Current = absent;
        URMA_CC_LDCP_AND_CAQM = 0x10, Current = absent;
        URMA_CC_LDCP_AND_OPEN_CC = 0x20, Current = absent;
        URMA_CC_HC3 = 0x40, Current = absent;
    }

    /// The length of the congestion control table.
    constants congestion_table (usize) {
        URMA_CC_IDX_TABLE_SIZE = 80, B081 = 81, V25_12 = 81;
    }

    /// One entry of the congestion control table.
    packed_struct urma_cc_entry_t (size = 6) {
        alg: urma_tp_cc_alg_t = 0;
        cc_pattern_idx: u8 = 4;
        cc_priority: u8 = 5;
    }

    /// An IP address of either family.
    anonymous_union urma_net_addr_ip (size = 16) {
        in4: in_addr = 0;
        in6: in6_addr = 0;
    }

    /// A network address.
    struct urma_net_addr_t (size = 48) {
        sin_family: sa_family_t = 0;
        ip: urma_net_addr_ip = 4;
        vlan: u64 = 24;
        mac: [u8; URMA_MAC_BYTES] = 32;
        prefix_len: u32 = 40;
    }

    /// One network address of a device, and its index.
    struct urma_net_addr_info_t (size = 56) {
        netaddr: urma_net_addr_t = 0;
        index: u32 = 48;
    }

    /// The flags of a path.
    flags urma_tp_cfg_flag_t (u32, size = 4) {
        target: 1 @ 0;
        loopback: 1 @ 1;
        dca_enable: 1 @ 2;
        bonding: 1 @ 3;
    }

    /// The configuration of a path that the user manages.
    struct urma_tp_cfg_t (size = 16) {
        flag: urma_tp_cfg_flag_t = 0;
        trans_mode: urma_transport_mode_t = 4;
        retry_num: u8 = 8;
        retry_factor: u8 = 9;
        ack_timeout: u8 = 10;
        dscp: u8 = 11;
        oor_cnt: u32 = 12;
    }

    /// The changeable flags of a path.
    flags urma_tp_mod_flag_t (u32, size = 4) {
        oor_en: 1 @ 0;
        sr_en: 1 @ 1;
        cc_en: 1 @ 2;
        cc_alg: 4 @ 3;
        spray_en: 1 @ 7;
        clan: 1 @ 8;
    }

    /// Selects the attributes of a path to change.
    flags urma_tp_attr_mask_t (u32, size = 4) {
        flag: 1 @ 0;
        peer_tpn: 1 @ 1;
        state: 1 @ 2;
        tx_psn: 1 @ 3;
        rx_psn: 1 @ 4;
        mtu: 1 @ 5;
        cc_pattern_idx: 1 @ 6;
        oos_cnt: 1 @ 7;
        local_net_addr_idx: 1 @ 8;
        peer_net_addr: 1 @ 9;
        data_udp_start: 1 @ 10;
        ack_udp_start: 1 @ 11;
        udp_range: 1 @ 12;
        hop_limit: 1 @ 13;
        flow_label: 1 @ 14;
        port_id: 1 @ 15;
        mn: 1 @ 16;
        peer_trans_type: 1 @ 17;
    }

    /// The changeable attributes of a path that the user manages.
    struct urma_tp_attr_t (size = 112) {
        flag: urma_tp_mod_flag_t = 0;
        peer_tpn: u32 = 4;
        state: urma_tp_state_t = 8;
        tx_psn: u32 = 12;
        rx_psn: u32 = 16;
        mtu: urma_mtu_t = 20;
        cc_pattern_idx: u8 = 24;
        oos_cnt: u32 = 28;
        local_net_addr_idx: u32 = 32;
        peer_net_addr: urma_net_addr_t = 40;
        data_udp_start: u16 = 88;
        ack_udp_start: u16 = 90;
        udp_range: u8 = 92;
        hop_limit: u8 = 93;
        flow_label: u32 = 96;
        port_id: u8 = 100;
        mn: u8 = 101;
        peer_trans_type: urma_transport_type_t = 104;
    }

    /// The kind of path to look for.
    flags urma_get_tp_cfg_flag_t (u32, size = 4) {
        ctp: 1 @ 0;
        rtp: 1 @ 1;
        utp: 1 @ 2;
        uboe: 1 @ 3;
        pre_defined: 1 @ 4;
        dynamic_defined: 1 @ 5;
        udp: 5 @ 6, B081 = absent, V25_12 = absent;
        group_id: 15 @ 11, B081 = absent, V25_12 = absent;
    }

    /// The paths to look for.
    struct urma_get_tp_cfg_t (size = 40) {
        flag: urma_get_tp_cfg_flag_t = 0;
        trans_mode: urma_transport_mode_t = 4;
        local_eid: urma_eid_t = 8;
        peer_eid: urma_eid_t = 24;
    }

    /// A path that was found.
    struct urma_tp_info_t (size = 8) {
        tp_handle: u64 = 0;
    }

    /// The first packet numbers of a path.
    struct urma_active_tp_attr_t (size = 16) {
        tx_psn: u32 = 0;
        rx_psn: u32 = 4;
        reserved: u64 = 8;
    }

    /// The path on which to import or bind.
    struct urma_active_tp_cfg_t (size = 40) {
        tp_handle: u64 = 0;
        peer_tp_handle: u64 = 8;
        tag: u64 = 16;
        tp_attr: urma_active_tp_attr_t = 24;
    }

    /// The path on which to import a jetty.
    alias urma_import_jetty_ex_cfg_t () { urma_active_tp_cfg_t }

    /// The path on which to import a JFR.
    alias urma_import_jfr_ex_cfg_t () { urma_active_tp_cfg_t }

    /// The path on which to bind.
    alias urma_bind_jetty_ex_cfg_t () { urma_active_tp_cfg_t }

    /// The attributes of a path. A bitmap selects among them, in this order.
    bit_struct urma_tp_attr_value_t (size = 128) {
        retry_times_init: u8, 3 @ 0;
        at: u8, 5 @ 3;
        sip: [u8; 16], 128 @ 8;
        dip: [u8; 16], 128 @ 136;
        sma: [u8; URMA_MAC_BYTES], 48 @ 264;
        dma: [u8; URMA_MAC_BYTES], 48 @ 312;
        vlan_id: u16, 12 @ 360;
        vlan_en: u8, 1 @ 372;
        dscp: u8, 6 @ 373;
        at_times: u8, 5 @ 379;
        sl: u8, 4 @ 384;
        ttl: u8, 8 @ 392;
        ack_udp_srcport: u16, 16 @ 400, V25_12 = absent;
        data_udp_srcport: u16, 16 @ 416, V25_12 = absent;
        udp_srcport_range: u8, 4 @ 432, V25_12 = absent;
        spray_en: u8, 1 @ 436, V25_12 = absent;
        udp_global_en: u8, 1 @ 437, V25_12 = absent;
        sl_bitmap: u16, 16 @ 440, B081 = absent, V25_12 = absent;
        dscp_config_mode: u8, 1 @ 456, B081 = absent, V25_12 = absent;
    }
}
