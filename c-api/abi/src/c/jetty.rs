//! Jetties, their groups, and the import of remote queues.

use super::*;

declare! {
    /// The flags of a jetty.
    flags urma_jetty_flag_t (u32, size = 4) {
        share_jfr: 1 @ 0;
        non_blocking: 1 @ 1, V25_12 = absent;
        has_drv_ext: 1 @ 2, V25_12 = absent;
        has_user_info: 1 @ 3, B081 = absent, V25_12 = absent;
    }

    /// A shared JFR, and optionally another JFC for its completions.
    inner_struct urma_jetty_cfg_shared (size = 16) {
        jfr: *mut urma_jfr_t = 0;
        jfc: *mut urma_jfc_t = 8;
    }

    /// Where a jetty's receives go: a shared JFR, or a private one.
    anonymous_union urma_jetty_cfg_recv (size = 16) {
        shared: urma_jetty_cfg_shared = 0;
        jfr_cfg: *mut urma_jfr_cfg_t = 0;
    }

    /// The configuration of a jetty.
    struct urma_jetty_cfg_t (size = 80) {
        id: u32 = 0;
        flag: urma_jetty_flag_t = 4;
        jfs_cfg: urma_jfs_cfg_t = 8;
        recv: urma_jetty_cfg_recv = 48;
        jetty_grp: *mut urma_jetty_grp_t = 64;
        user_ctx: u64 = 72;
    }

    /// Selects the attributes of a jetty to change.
    enum urma_jetty_attr_mask_t (u32) {
        JETTY_RX_THRESHOLD = 1;
        JETTY_STATE = 2;
    }

    /// The changeable attributes of a jetty.
    struct urma_jetty_attr_t (size = 12) {
        mask: u32 = 0;
        rx_threshold: u32 = 4;
        state: urma_jetty_state_t = 8;
    }

    /// A send queue and a receive queue under one address.
    struct urma_jetty_t (size = (344, 352), V25_12 = (224, 232)) {
        urma_ctx: *mut urma_context_t = 0;
        jetty_id: urma_jetty_id_t = 8;
        remote_jetty: *mut urma_target_jetty_t = 32;
        jetty_cfg: urma_jetty_cfg_t = 40;
        handle: u64 = 120;
        event_mutex: pthread_mutex_t = 128;
        event_cond: pthread_cond_t = (168, 176);
        async_events_acked: u32 = (216, 224);
        urma_jetty_opt: urma_jetty_opt_t = (224, 232), V25_12 = absent;
    }

    /// The most members that a group can have.
    constants group_size (u32, U) {
        URMA_MAX_JETTY_IN_JETTY_GRP = 32;
    }

    /// How a group picks the member for a message.
    enum urma_jetty_grp_policy_t (u32) {
        URMA_JETTY_GRP_POLICY_RR = 0;
        URMA_JETTY_GRP_POLICY_HASH_HINT = 1;
    }

    /// The flags of a jetty group.
    flags urma_jetty_grp_flag_t (u32, size = 4) {
        token_policy: 3 @ 0;
    }

    /// The configuration of a jetty group.
    struct urma_jetty_grp_cfg_t (size = 88) {
        name: [c_char; URMA_MAX_NAME] = 0;
        flag: urma_jetty_grp_flag_t = 64;
        token_value: urma_token_t = 68;
        id: u32 = 72;
        policy: urma_jetty_grp_policy_t = 76;
        user_ctx: u64 = 80;
    }

    /// Several jetties under one address.
    struct urma_jetty_grp_t (size = (280, 296)) {
        urma_ctx: *mut urma_context_t = 0;
        jetty_grp_id: urma_jetty_id_t = 8;
        cfg: urma_jetty_grp_cfg_t = 32;
        jetty_cnt: u32 = 120;
        jetty_list: *mut *mut urma_jetty_t = 128;
        list_mutex: pthread_mutex_t = 136;
        handle: u64 = (176, 184);
        event_mutex: pthread_mutex_t = (184, 192);
        event_cond: pthread_cond_t = (224, 240);
        async_events_acked: u32 = (272, 288);
    }

    /// The kind of a remote queue.
    enum urma_target_type_t (u32) {
        URMA_JFR = 0;
        URMA_JETTY = 1;
        URMA_JETTY_GROUP = 2;
    }

    /// Tags that overlay the import flags in one ABI.
    inner_struct urma_import_user_tag (size = 24) {
        reserved: u64 = 0;
        stag: u64 = 8;
        dtag: u64 = 16;
    }

    /// The flags of an import. Their size differs between ABIs.
    flags urma_import_jetty_flag_t (u32, size = 4, B081 = 24) {
        token_policy: 3 @ 0;
        order_type: 8 @ 3;
        share_tp: 1 @ 11;
        has_drv_ext: 1 @ 12, V25_12 = absent;
        has_user_info: 1 @ 13, B081 = absent, V25_12 = absent;
        | user_tag: urma_import_user_tag = 0, Current = absent, V25_12 = absent;
    }

    /// Describes a remote JFR. Its layout differs between ABIs.
    struct urma_rjfr_t (size = 40, B081 = 64) {
        jfr_id: urma_jfr_id_t = 0;
        trans_mode: urma_transport_mode_t = 24;
        flag: urma_import_jetty_flag_t = 28, B081 = 32;
        tp_type: urma_tp_type_t = 32, B081 = 56;
    }

    /// Describes a remote jetty or group. Its layout differs between ABIs.
    struct urma_rjetty_t (size = 48, B081 = 72) {
        jetty_id: urma_jetty_id_t = 0;
        trans_mode: urma_transport_mode_t = 24;
        policy: urma_jetty_grp_policy_t = 28;
        r#type: urma_target_type_t = 32;
        flag: urma_import_jetty_flag_t = 36, B081 = 40;
        tp_type: urma_tp_type_t = 40, B081 = 64;
    }

    /// An imported queue. From `flag` on, its layout differs between ABIs.
    struct urma_target_jetty_t (size = 64, B081 = 88) {
        urma_ctx: *mut urma_context_t = 0;
        id: urma_jetty_id_t = 8;
        handle: u64 = 32;
        trans_mode: urma_transport_mode_t = 40;
        tp: urma_tp_t = 44;
        r#type: urma_target_type_t = 48;
        flag: urma_import_jetty_flag_t = 52, B081 = 56;
        policy: urma_jetty_grp_policy_t = 56, B081 = 80;
        tp_type: urma_tp_type_t = 60, B081 = 84;
    }

    /// Says whether a descriptor has an extension.
    flags urma_ext_flag_t (u32, size = 4, B081 = absent, V25_12 = absent) {
        enable: 1 @ 0;
    }

    /// A vendor's extension, which follows a descriptor.
    struct urma_ext_t (size = 8, B081 = absent, V25_12 = absent) {
        flag: urma_ext_flag_t = 0;
        length: u32 = 4;
        buf: [c_char; 0] = 8;
    }

    /// Receives the result of asynchronous advice.
    callback urma_advise_async_cb_func (result: urma_status_t, arg: *mut c_void) {}

    /// A channel for the results of asynchronous imports and binds.
    struct urma_notifier_t (size = 24) {
        urma_ctx: *mut urma_context_t = 0;
        fd: c_int = 8;
        incomplete_tjetty_list: *mut c_void = 16;
    }

    /// Which asynchronous call has finished.
    enum urma_notify_type_t (u32) {
        URMA_IMPORT_JETTY_NOTIFY = 0;
        URMA_BIND_JETTY_NOTIFY = 1;
    }

    /// What a notification is about.
    anonymous_union urma_notify_subject (size = 8) {
        tjetty: *mut urma_target_jetty_t = 0;
        jetty: *mut urma_jetty_t = 0;
    }

    /// The result of an asynchronous import or bind.
    struct urma_notify_t (size = 24) {
        r#type: urma_notify_type_t = 0;
        status: urma_status_t = 4;
        user_ctx: u64 = 8;
        subject: urma_notify_subject = 16;
    }
}
