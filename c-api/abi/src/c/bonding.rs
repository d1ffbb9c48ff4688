//! The controls and longer structs of a bonding device.

use super::*;

declare! {
    /// A limit of a bonding device.
    constants bonding_limits (usize) {
        URMA_UBAGG_DEV_MAX_NUM = (20);
        URMA_UBAGG_MAX_CONNECTION = 400, B081 = absent, V25_12 = absent;
        URMA_UBAGG_WR_BUF_SIZE = (3);
        URMA_UBAGG_HDR_BUF_SIZE = 0x1000, Current = absent, B081 = absent;
        URMA_UBAGG_MAX_CR_CNT_PER_DEV = (32), B081 = 16, V25_12 = 16;
        URMA_UBAGG_CHIP_LINK_NUM = (4), B081 = absent, V25_12 = absent;
        URMA_ACTIVE_PORT_PER_DIE = (2), B081 = absent, V25_12 = absent;
        URMA_ACTIVE_PORT_MIN = (4), B081 = absent, V25_12 = absent;
        URMA_ACTIVE_PORT_MAX = (5), B081 = absent, V25_12 = absent;
        URMA_FAILOVER_LINK_NUM = 4, B081 = absent, V25_12 = absent;
    }

    /// A command for `urma_user_ctl`.
    enum bondp_user_ctl_opcode_t (u32) {
        BONDP_USER_CTL_SET_BONDING_MODE_LEGACY = 4, V25_12 = absent;
        BONDP_USER_CTL_ENABLE_SEG_CACHE = 5, V25_12 = absent;
        BONDP_USER_CTL_QUERY_PORT = 6, V25_12 = absent;
        BONDP_USER_CTL_SET_BONDING_MODE = 7, V25_12 = absent;
        BONDP_USER_CTL_GET_JFCE_FD_LIST = 8, B081 = absent, V25_12 = absent;
        BONDP_USER_CTL_OPCODE_GET_RJETTY = 9, B081 = absent, V25_12 = absent;
        BONDP_USER_CTL_OPCODE_GET_SEG_CTX = 10, B081 = absent, V25_12 = absent;
        BONDP_USER_CTL_DISABLE_MSN = 11, B081 = absent, V25_12 = absent;
    }

    /// One path, one path with a spare, or all paths.
    enum bondp_bonding_mode_t (u32) {
        BONDP_BONDING_MODE_STANDALONE = 0, V25_12 = absent;
        BONDP_BONDING_MODE_ACTIVE_BACKUP = 1, V25_12 = absent;
        BONDP_BONDING_MODE_BALANCE = 2, V25_12 = absent;
        BONDP_BONDING_MODE_MAX = 3, V25_12 = absent;
    }

    /// Whether the members are the dies' primary EIDs, or their ports.
    enum bondp_bonding_level_t (u32) {
        BONDP_BONDING_LEVEL_IODIE = 0, V25_12 = absent;
        BONDP_BONDING_LEVEL_PORT = 1, V25_12 = absent;
        BONDP_BONDING_LEVEL_MAX = 2, V25_12 = absent;
    }

    /// The input of SET_BONDING_MODE.
    struct bondp_set_bonding_mode_in_t (size = 8, V25_12 = absent) {
        bonding_mode: bondp_bonding_mode_t = 0;
        bonding_level: bondp_bonding_level_t = 4;
    }

    /// A queue that receives.
    anonymous_union bondp_receiver (size = 8) {
        jfr: *mut urma_jfr_t = 0;
        jetty: *mut urma_jetty_t = 0;
    }

    /// A queue that sends.
    anonymous_union bondp_sender (size = 8) {
        jfs: *mut urma_jfs_t = 0;
        jetty: *mut urma_jetty_t = 0;
    }

    /// The input of QUERY_PORT.
    struct bondp_query_port_in_t (size = 8, V25_12 = absent) {
        queue: bondp_receiver = 0;
    }

    /// The output of QUERY_PORT: the members that a queue may use, and those that it uses.
    struct bondp_query_port_out_t (size = 168, V25_12 = absent) {
        enabled_indices: [u32; URMA_UBAGG_DEV_MAX_NUM] = 0;
        enabled_count: u32 = 80;
        active_indices: [u32; URMA_UBAGG_DEV_MAX_NUM] = 84;
        active_count: u32 = 164;
    }

    /// The input of GET_JFCE_FD_LIST.
    struct bondp_get_jfce_fd_list_in_t (size = 8, B081 = absent, V25_12 = absent) {
        jfce: *mut urma_jfce_t = 0;
    }

    /// The output of GET_JFCE_FD_LIST: the members' descriptors, padded with -1.
    struct bondp_get_jfce_fd_list_out_t (size = 84, B081 = absent, V25_12 = absent) {
        fd_list: [c_int; URMA_UBAGG_DEV_MAX_NUM] = 0;
        count: u32 = 80;
    }

    /// The parts of a port's name.
    anonymous_struct bondp_port_parts (size = 4) {
        chip_id: u8 = 0;
        die_id: u8 = 1;
        port_idx: u8 = 2;
        reserved: u8 = 3;
    }

    /// A port: chip 1 or 2, die 1, and port 0 to 8, or 255 for the die's primary EID.
    union bondp_port_id_t (size = 8, V25_12 = absent) {
        parts: bondp_port_parts = 0;
        value: u64 = 0;
    }

    /// What `urma_create_jfc` is given when `has_drv_ext` is set.
    struct bondp_jfc_cfg_t (size = 48, B081 = absent, V25_12 = absent) {
        base: urma_jfc_cfg_t = 0;
        port_ids: *const bondp_port_id_t = 32;
        port_count: u32 = 40;
    }

    /// What `urma_create_jfs` is given when `has_drv_ext` is set.
    struct bondp_jfs_cfg_t (size = 56, V25_12 = absent) {
        base: urma_jfs_cfg_t = 0;
        port_ids: *const bondp_port_id_t = 40;
        port_count: u32 = 48;
    }

    /// What `urma_create_jfr` is given when `has_drv_ext` is set.
    struct bondp_jfr_cfg_t (size = 64, B081 = 56, V25_12 = absent) {
        base: urma_jfr_cfg_t = 0;
        multi_path: Removed<bool> = 48, Current = absent;
        port_ids: *const bondp_port_id_t = 48, B081 = absent;
        port_count: u32 = 56, B081 = absent;
    }

    /// What `urma_create_jetty` is given when `has_drv_ext` is set.
    struct bondp_jetty_cfg_t (size = 96, V25_12 = absent) {
        base: urma_jetty_cfg_t = 0;
        port_ids: *const bondp_port_id_t = 80;
        port_count: u32 = 88;
    }

    /// A member's part of a segment.
    struct urma_seg_base_t (size = 48, B081 = absent, V25_12 = absent) {
        ubva: urma_ubva_t = 0;
        len: u64 = 32;
        attr: urma_seg_attr_t = 40;
        token_id: u32 = 44;
    }

    /// The segments that health checks write to.
    inner_struct urma_bond_health_check_seg (size = 960, B081 = absent, V25_12 = absent) {
        slaves: [urma_seg_base_t; URMA_UBAGG_DEV_MAX_NUM] = 0;
    }

    /// The members of a remote jetty, by member index.
    struct urma_bond_jetty_ext_t (size = 1488, B081 = absent, V25_12 = absent) {
        version: u8 = 0;
        mask: u64 = 8;
        slave_id: [urma_jetty_id_t; URMA_UBAGG_DEV_MAX_NUM] = 16;
        is_multipath: bool = 496;
        enable_indices: [u8; URMA_UBAGG_DEV_MAX_NUM] = 497;
        enable_count: u32 = 520;
        is_health_check_enable: bool = 524;
        health_check_seg: urma_bond_health_check_seg = 528;
    }

    /// The version of the extension in a jetty's blob.
    enum bondp_rjetty_ext_version_t (u32) {
        BONDP_RJETTY_EXT_VERSION_V0 = 0, B081 = absent, V25_12 = absent;
    }

    /// What the extension in a jetty's blob holds.
    enum bondp_rjetty_ext_mask_t (u32) {
        BONDP_RJETTY_EXT_MASK_MULTI_PATH = 1, B081 = absent, V25_12 = absent;
        BONDP_RJETTY_EXT_MASK_HEALTH_CHECK = 2, B081 = absent, V25_12 = absent;
        BONDP_RJETTY_EXT_MASK_LOCAL_CTX = 4, B081 = absent, V25_12 = absent;
        BONDP_RJETTY_EXT_MASK_TARGET_CTX = 8, B081 = absent, V25_12 = absent;
    }

    /// One member in a jetty's blob.
    struct bondp_rjetty_target_ctx_t (size = 80, B081 = absent, V25_12 = absent) {
        target_idx: u8 = 0;
        slave_id: urma_jetty_id_t = 8;
        health_check_seg: urma_seg_base_t = 32;
    }

    /// The extension in a jetty's blob. `data` has the local member indices, then the members.
    struct urma_bond_jetty_ext_v0_t (size = 32, B081 = absent, V25_12 = absent) {
        version: u8 = 0;
        mask: u64 = 8;
        is_multipath: bool = 16;
        is_health_check_enable: bool = 17;
        local_ctx_cnt: u32 = 20;
        target_ctx_cnt: u32 = 24;
        data: [c_char; 0] = 28;
    }

    /// The extension in a segment's blob, by member index.
    struct urma_bond_seg_ext_t (size = 976, B081 = absent, V25_12 = absent) {
        version: u8 = 0;
        mask: u64 = 8;
        peer_p_seg: [urma_seg_base_t; URMA_UBAGG_DEV_MAX_NUM] = 16;
    }

    /// What `urma_import_jetty` is given when `has_drv_ext` is set, with the queue that will use it.
    struct bondp_rjetty_t (size = 1544, B081 = 80, V25_12 = absent) {
        base: urma_rjetty_t = 0;
        ext: urma_bond_jetty_ext_t = 48, B081 = absent;
        local: bondp_sender = 1536, B081 = 72;
    }

    /// What `urma_import_jfr` is given when `has_drv_ext` is set.
    struct bondp_rjfr_t (size = 48, B081 = 72, V25_12 = absent) {
        base: urma_rjfr_t = 0;
        local: bondp_sender = 40, B081 = 64;
    }

    /// A request with `has_drv_ext` set, and the chips that it should leave and arrive by.
    struct bondp_jfs_wr_t (size = 88, V25_12 = absent) {
        base: urma_jfs_wr_t = 0;
        src_chip_id: u32 = 80;
        dst_chip_id: u32 = 84;
    }

    /// A pair of members, and its load.
    struct bondp_path_t (size = 12, B081 = absent, V25_12 = absent) {
        local_idx: u32 = 0;
        target_idx: u32 = 4;
        least_load: u32 = 8;
    }

    /// A command for `urma_user_ctl`.
    enum urma_bond_user_ctl_opcode_t (u32) {
        URMA_USER_CTL_BOND_GET_ID_INFO = 0, Current = absent, B081 = absent;
        URMA_USER_CTL_BOND_ADD_RJFR_ID_INFO = 1, Current = absent, B081 = absent;
        URMA_USER_CTL_BOND_ADD_RJETTY_ID_INFO = 2, Current = absent, B081 = absent;
        URMA_USER_CTL_BOND_GET_SEG_INFO = 3, Current = absent, B081 = absent;
        URMA_USER_CTL_BOND_ADD_REMOTE_SEG_INFO = 4, Current = absent, B081 = absent;
        URMA_USER_CTL_BOND_SET_AGGR_MODE = 5, Current = absent, B081 = absent;
    }

    /// The input of GET_ID_INFO.
    struct urma_bond_id_info_in_t (size = 16, Current = absent, B081 = absent) {
        queue: bondp_receiver = 0;
        r#type: urma_target_type_t = 8;
    }

    /// The output of GET_ID_INFO: a queue's id on each member.
    struct urma_bond_id_info_out_t (size = 512, Current = absent, B081 = absent) {
        base_id: urma_jetty_id_t = 0;
        slave_id: [urma_jetty_id_t; URMA_UBAGG_DEV_MAX_NUM] = 24;
        dev_num: c_int = 504;
        is_in_matrix_server: bool = 508;
        is_multipath: bool = 509;
    }

    /// The input of ADD_RJFR_ID_INFO.
    alias urma_bond_add_rjfr_id_info_in_t () { urma_bond_id_info_out_t }

    /// The input of ADD_RJETTY_ID_INFO.
    alias urma_bond_add_rjetty_id_info_in_t () { urma_bond_id_info_out_t }

    /// The input of GET_SEG_INFO.
    struct urma_bond_seg_info_in_t (size = 8, Current = absent, B081 = absent) {
        tseg: *mut urma_target_seg_t = 0;
    }

    /// The output of GET_SEG_INFO: a segment on each member.
    struct urma_bond_seg_info_out_t (size = 1016, Current = absent, B081 = absent) {
        base: urma_seg_t = 0;
        slaves: [urma_seg_t; URMA_UBAGG_DEV_MAX_NUM] = 48;
        dev_num: c_int = 1008;
    }

    /// The input of ADD_REMOTE_SEG_INFO.
    alias urma_bond_add_remote_seg_info_in_t () { urma_bond_seg_info_out_t }
}

prototypes! {
    /// `urma_write`, with the chips to leave and arrive by. It is in liburma_ubagg.
    "urma_ubagg.h" {
        fn urma_write_affinity(
            jfs: *mut urma_jfs_t, target_jfr: *mut urma_target_jetty_t,
            dst_tseg: *mut urma_target_seg_t, src_tseg: *mut urma_target_seg_t, dst: u64, src: u64,
            len: u32, flag: urma_jfs_wr_flag_t, user_ctx: u64, src_chip_id: u32, dst_chip_id: u32,
        ) -> urma_status_t, not V25_12;
    }
}
