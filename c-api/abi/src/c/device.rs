//! What a device reports about itself.

use super::*;

declare! {
    /// The length of a table in the device's attributes.
    constants table_sizes (usize) {
        MAX_PORT_CNT = 8;
        URMA_MAX_PRIORITY_CNT = 16, V25_12 = absent;
    }

    /// A packet size.
    enum urma_mtu_t (u32) {
        URMA_MTU_256 = 1;
        URMA_MTU_512 = 2;
        URMA_MTU_1024 = 3;
        URMA_MTU_2048 = 4;
        URMA_MTU_4096 = 5;
        URMA_MTU_8192 = 6;
    }

    /// The state of a port.
    enum urma_port_state_t (u32) {
        URMA_PORT_NOP = 0;
        URMA_PORT_DOWN = 1;
        URMA_PORT_INIT = 2;
        URMA_PORT_ARMED = 3;
        URMA_PORT_ACTIVE = 4;
        URMA_PORT_ACTIVE_DEFER = 5;
    }

    /// The speed of one lane.
    enum urma_speed_t (u32) {
        URMA_SP_10M = 0;
        URMA_SP_100M = 1;
        URMA_SP_1G = 2;
        URMA_SP_2_5G = 3;
        URMA_SP_5G = 4;
        URMA_SP_10G = 5;
        URMA_SP_14G = 6;
        URMA_SP_25G = 7;
        URMA_SP_40G = 8;
        URMA_SP_50G = 9;
        URMA_SP_100G = 10;
        URMA_SP_200G = 11;
        URMA_SP_400G = 12;
        URMA_SP_800G = 13;
    }

    /// The number of lanes.
    enum urma_link_width_t (u32) {
        URMA_LINK_X1 = 1;
        URMA_LINK_X2 = 2;
        URMA_LINK_X4 = 4;
        URMA_LINK_X8 = 8;
        URMA_LINK_X16 = 16;
        URMA_LINK_X32 = 32;
    }

    /// One port of a device.
    struct urma_port_attr_t (size = 20) {
        max_mtu: urma_mtu_t = 0;
        state: urma_port_state_t = 4;
        active_width: urma_link_width_t = 8;
        active_speed: urma_speed_t = 12;
        active_mtu: urma_mtu_t = 16;
    }

    /// A device's unique id.
    struct urma_guid_t (size = 16) {
        raw: [u8; 16] = 0;
    }

    /// The optional features of a device.
    flags urma_device_feature_t (u32, size = 4) {
        oor: 1 @ 0;
        jfc_per_wr: 1 @ 1;
        stride_op: 1 @ 2;
        load_store_op: 1 @ 3;
        non_pin: 1 @ 4;
        pmem: 1 @ 5;
        jfc_inline: 1 @ 6;
        spray_en: 1 @ 7;
        selective_retrans: 1 @ 8;
        live_migrate: 1 @ 9;
        dca: 1 @ 10;
        jetty_grp: 1 @ 11;
        error_suspend: 1 @ 12;
        outorder_comp: 1 @ 13;
        mn: 1 @ 14;
        clan: 1 @ 15;
        muti_seg_per_token_id: 1 @ 16;
        ipourma_en: 1 @ 17, V25_12 = absent;
        ctp_en: 1 @ 18, V25_12 = absent;
        uboe: 1 @ 19, V25_12 = absent;
    }

    /// The atomic operations of a device.
    flags urma_atomic_feature_t (u32, size = 4) {
        cas: 1 @ 0;
        swap: 1 @ 1;
        fetch_and_add: 1 @ 2;
        fetch_and_sub: 1 @ 3;
        fetch_and_and: 1 @ 4;
        fetch_and_or: 1 @ 5;
        fetch_and_xor: 1 @ 6;
    }

    /// The order types of a transport mode.
    flags urma_order_type_cap_t (u32, size = 4) {
        ot: 1 @ 0;
        oi: 1 @ 1;
        ol: 1 @ 2;
        no: 1 @ 3;
    }

    /// The path types of a transport mode.
    flags urma_tp_type_cap_t (u32, size = 4) {
        rtp: 1 @ 0;
        ctp: 1 @ 1;
        utp: 1 @ 2;
    }

    /// The transport modes that can use several paths.
    flags urma_tp_feature_t (u32, size = 4) {
        rm_multi_path: 1 @ 0;
        rc_multi_path: 1 @ 1;
    }

    /// The path type of a priority.
    flags urma_tp_type_en (u32, size = 4, V25_12 = absent) {
        rtp: 1 @ 0;
        ctp: 1 @ 1;
        utp: 1 @ 2;
    }

    /// The service level of a priority.
    struct urma_sl_info (size = 8, V25_12 = absent) {
        SL: u32 = 0;
        tp_type: urma_tp_type_en = 4;
    }

    /// The variants of RC that a device has.
    enum urma_sub_trans_mode_cap_t (u32) {
        URMA_RC_TP_DST_ORDERING = 1, Current = absent, B081 = absent;
        URMA_RC_TA_DST_ORDERING = 2, Current = absent, B081 = absent;
        URMA_RC_USER_TP = 4, Current = absent, B081 = absent;
    }

    /// A variant of RC.
    constants sub_modes (u32) {
        URMA_SUB_TRANS_MODE_TA_DST_ORDERING_ENABLE = 1, Current = absent, B081 = absent;
        URMA_SUB_TRANS_MODE_USER_TP = 2, Current = absent, B081 = absent;
    }

    /// The limits and features of a device. Its layout differs in every ABI.
    struct urma_device_cap_t (size = 304, B081 = 296, V25_12 = 176) {
        feature: urma_device_feature_t = 0;
        max_jfc: u32 = 4;
        max_jfs: u32 = 8;
        max_jfr: u32 = 12;
        max_jetty: u32 = 16;
        max_jetty_grp: u32 = 20;
        max_jetty_in_jetty_grp: u32 = 24;
        max_jfc_depth: u32 = 28;
        max_jfs_depth: u32 = 32;
        max_jfr_depth: u32 = 36;
        max_jfs_inline_len: u32 = 40;
        max_jfs_sge: u32 = 44;
        max_jfs_rsge: u32 = 48;
        max_jfr_sge: u32 = 52;
        max_msg_size: u64 = 56;
        max_read_size: u32 = 64;
        max_write_size: u32 = 68;
        max_cas_size: u32 = 72;
        max_swap_size: u32 = 76;
        max_fetch_and_add_size: u32 = 80;
        max_fetch_and_sub_size: u32 = 84;
        max_fetch_and_and_size: u32 = 88;
        max_fetch_and_or_size: u32 = 92;
        max_fetch_and_xor_size: u32 = 96;
        atomic_feat: urma_atomic_feature_t = 100;
        trans_mode: u16 = 104;
        reserved: u16 = 106, B081 = absent, V25_12 = absent;
        sub_trans_mode_cap: Removed<u16> = 106, Current = absent, B081 = absent;
        congestion_ctrl_alg: u16 = 108, B081 = 106;
        ceq_cnt: u32 = 112, B081 = 108;
        max_tp_in_tpg: u32 = 116, B081 = 112;
        max_eid_cnt: u32 = 120, B081 = 116;
        page_size_cap: u64 = 128, B081 = 120;
        max_oor_cnt: u32 = 136, B081 = 128;
        mn: u32 = 140, B081 = 132;
        max_netaddr_cnt: u32 = 144, B081 = 136;
        rm_order_cap: urma_order_type_cap_t = 148, B081 = 140;
        rc_order_cap: urma_order_type_cap_t = 152, B081 = 144;
        rm_tp_cap: urma_tp_type_cap_t = 156, B081 = 148;
        rc_tp_cap: urma_tp_type_cap_t = 160, B081 = 152;
        um_tp_cap: urma_tp_type_cap_t = 164, B081 = 156;
        tp_feature: urma_tp_feature_t = 168, B081 = 160;
        priority_info: [urma_sl_info; URMA_MAX_PRIORITY_CNT] = 172, B081 = 164, V25_12 = absent;
    }

    /// All that a device reports. Its layout differs in every ABI.
    struct urma_device_attr_t (size = 496, B081 = 488, V25_12 = 368) {
        guid: urma_guid_t = 0;
        dev_cap: urma_device_cap_t = 16;
        port_cnt: u8 = 320, B081 = 312, V25_12 = 192;
        port_attr: [urma_port_attr_t; MAX_PORT_CNT] = 324, B081 = 316, V25_12 = 196;
        reserved_jetty_id_min: u32 = 484, B081 = 476, V25_12 = 356;
        reserved_jetty_id_max: u32 = 488, B081 = 480, V25_12 = 360;
    }
}
