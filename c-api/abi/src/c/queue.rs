//! Completion queues (JFC), send queues (JFS) and receive queues (JFR).

use super::*;

declare! {
    /// The address of a JFC.
    alias urma_jfc_id_t () { urma_jetty_id_t }

    /// The configuration of an event channel.
    struct urma_jfce_cfg_t (size = 16) {
        depth: u32 = 0;
        user_ctx: u64 = 8;
    }

    /// A channel for completion events.
    struct urma_jfce_t (size = 24) {
        urma_ctx: *mut urma_context_t = 0;
        fd: c_int = 8;
        r#ref: urma_ref_t = 16;
    }

    /// The flags of a JFC.
    flags urma_jfc_flag_t (u32, size = 4) {
        lock_free: 1 @ 0;
        jfc_inline: 1 @ 1;
        non_blocking: 1 @ 2, V25_12 = absent;
        has_drv_ext: 1 @ 3, B081 = absent, V25_12 = absent;
    }

    /// The configuration of a JFC.
    struct urma_jfc_cfg_t (size = 32) {
        depth: u32 = 0;
        flag: urma_jfc_flag_t = 4;
        ceqn: u32 = 8;
        jfce: *mut urma_jfce_t = 16;
        user_ctx: u64 = 24;
    }

    /// Selects the attributes of a JFC to change.
    enum urma_jfc_attr_mask_t (u32) {
        JFC_MODERATE_COUNT = 1;
        JFC_MODERATE_PERIOD = 2;
    }

    /// The changeable attributes of a JFC.
    struct urma_jfc_attr_t (size = 8) {
        mask: u32 = 0;
        moderate_count: u16 = 4;
        moderate_period: u16 = 6;
    }

    /// A completion queue.
    struct urma_jfc_t (size = (248, 256), V25_12 = (168, 176)) {
        urma_ctx: *mut urma_context_t = 0;
        jfc_id: urma_jfc_id_t = 8;
        jfc_cfg: urma_jfc_cfg_t = 32;
        handle: u64 = 64;
        event_mutex: pthread_mutex_t = 72;
        event_cond: pthread_cond_t = (112, 120);
        comp_events_acked: u32 = (160, 168);
        async_events_acked: u32 = (164, 172);
        urma_jfc_opt: urma_jfc_opt_t = (168, 176), V25_12 = absent;
    }

    /// The address of a JFS.
    alias urma_jfs_id_t () { urma_jetty_id_t }

    /// The state of a JFS.
    alias urma_jfs_state_t () { urma_jetty_state_t }

    /// The flags of a JFS.
    flags urma_jfs_flag_t (u32, size = 4) {
        lock_free: 1 @ 0;
        error_suspend: 1 @ 1;
        outorder_comp: 1 @ 2;
        order_type: 8 @ 3;
        multi_path: 1 @ 11;
        ctp_rc_mul_path_mode: 1 @ 12;
        non_blocking: 1 @ 13, V25_12 = absent;
        has_drv_ext: 1 @ 14, V25_12 = absent;
    }

    /// The configuration of a JFS.
    struct urma_jfs_cfg_t (size = 40) {
        depth: u32 = 0;
        flag: urma_jfs_flag_t = 4;
        trans_mode: urma_transport_mode_t = 8;
        priority: u8 = 12;
        max_sge: u8 = 13;
        max_rsge: u8 = 14;
        max_inline_data: u32 = 16;
        rnr_retry: u8 = 20;
        err_timeout: u8 = 21;
        jfc: *mut urma_jfc_t = 24;
        user_ctx: u64 = 32;
    }

    /// Selects the attributes of a JFS to change.
    enum urma_jfs_attr_mask_t (u32) {
        JFS_STATE = 1;
    }

    /// The changeable attributes of a JFS.
    struct urma_jfs_attr_t (size = 8) {
        mask: u32 = 0;
        state: urma_jfs_state_t = 4;
    }

    /// A send queue.
    struct urma_jfs_t (size = (256, 264), V25_12 = (176, 184)) {
        urma_ctx: *mut urma_context_t = 0;
        jfs_id: urma_jfs_id_t = 8;
        jfs_cfg: urma_jfs_cfg_t = 32;
        handle: u64 = 72;
        event_mutex: pthread_mutex_t = 80;
        event_cond: pthread_cond_t = (120, 128);
        async_events_acked: u32 = (168, 176);
        urma_jfs_opt: urma_jfs_opt_t = (176, 184), V25_12 = absent;
    }

    /// The address of a JFR.
    alias urma_jfr_id_t () { urma_jetty_id_t }

    /// The flags of a JFR. Its last two bits change places between ABIs.
    flags urma_jfr_flag_t (u32, size = 4) {
        token_policy: 3 @ 0;
        tag_matching: 1 @ 3;
        lock_free: 1 @ 4;
        order_type: 8 @ 5;
        has_drv_ext: 1 @ 13, B081 = 14, V25_12 = absent;
        non_blocking: 1 @ 14, B081 = 13, V25_12 = absent;
    }

    /// The configuration of a JFR.
    struct urma_jfr_cfg_t (size = 48) {
        id: u32 = 0;
        depth: u32 = 4;
        flag: urma_jfr_flag_t = 8;
        trans_mode: urma_transport_mode_t = 12;
        max_sge: u8 = 16;
        min_rnr_timer: u8 = 17;
        jfc: *mut urma_jfc_t = 24;
        token_value: urma_token_t = 32;
        user_ctx: u64 = 40;
    }

    /// Selects the attributes of a JFR to change.
    enum urma_jfr_attr_mask_t (u32) {
        JFR_RX_THRESHOLD = 1;
        JFR_STATE = 2;
    }

    /// The changeable attributes of a JFR.
    struct urma_jfr_attr_t (size = 12) {
        mask: u32 = 0;
        rx_threshold: u32 = 4;
        state: urma_jfr_state_t = 8;
    }

    /// A receive queue.
    struct urma_jfr_t (size = (264, 272), V25_12 = (184, 192)) {
        urma_ctx: *mut urma_context_t = 0;
        jfr_id: urma_jfr_id_t = 8;
        jfr_cfg: urma_jfr_cfg_t = 32;
        handle: u64 = 80;
        event_mutex: pthread_mutex_t = 88;
        event_cond: pthread_cond_t = (128, 136);
        async_events_acked: u32 = (176, 184);
        urma_jfr_opt: urma_jfr_opt_t = (184, 192), V25_12 = absent;
    }
}
