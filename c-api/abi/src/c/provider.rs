//! The tables through which liburma calls a provider.

use super::*;

declare! {
    /// The `advise_jetty_async` slot, which no application function calls.
    inner_callback urma_advise_jetty_async_op (
        jetty: *mut urma_jetty_t, tjetty: *mut urma_target_jetty_t,
        callback: urma_advise_async_cb_func, arg: *mut c_void
    ) { urma_status_t }

    /// The `ack_notify` slot.
    inner_callback urma_ack_notify_op (cnt: u32, notify: *mut urma_notify_t) {}

    /// The `create_context` slot.
    inner_callback urma_create_context_op (dev: *mut urma_device_t, eid_index: u32, dev_fd: c_int) {
        *mut urma_context_t
    }

    /// The operations of a context. The oldest ABI has fewer slots, so the rest move.
    struct urma_ops_t (size = 800, V25_12 = 576) {
        name: *const c_char = 0;
        create_jfc: Option<signature::urma_create_jfc> = 8;
        modify_jfc: Option<signature::urma_modify_jfc> = 16;
        delete_jfc: Option<signature::urma_delete_jfc> = 24;
        delete_jfc_batch: Option<signature::urma_delete_jfc_batch> = 32;
        alloc_jfc: Option<signature::urma_alloc_jfc> = 40, V25_12 = absent;
        set_jfc_opt: Option<signature::urma_set_jfc_opt> = 48, V25_12 = absent;
        active_jfc: Option<signature::urma_active_jfc> = 56, V25_12 = absent;
        get_jfc_opt: Option<signature::urma_get_jfc_opt> = 64, V25_12 = absent;
        deactive_jfc: Option<signature::urma_deactive_jfc> = 72, V25_12 = absent;
        free_jfc: Option<signature::urma_free_jfc> = 80, V25_12 = absent;
        create_jfs: Option<signature::urma_create_jfs> = 88, V25_12 = 40;
        modify_jfs: Option<signature::urma_modify_jfs> = 96, V25_12 = 48;
        query_jfs: Option<signature::urma_query_jfs> = 104, V25_12 = 56;
        flush_jfs: Option<signature::urma_flush_jfs> = 112, V25_12 = 64;
        delete_jfs: Option<signature::urma_delete_jfs> = 120, V25_12 = 72;
        delete_jfs_batch: Option<signature::urma_delete_jfs_batch> = 128, V25_12 = 80;
        alloc_jfs: Option<signature::urma_alloc_jfs> = 136, V25_12 = absent;
        set_jfs_opt: Option<signature::urma_set_jfs_opt> = 144, V25_12 = absent;
        active_jfs: Option<signature::urma_active_jfs> = 152, V25_12 = absent;
        get_jfs_opt: Option<signature::urma_get_jfs_opt> = 160, V25_12 = absent;
        deactive_jfs: Option<signature::urma_deactive_jfs> = 168, V25_12 = absent;
        free_jfs: Option<signature::urma_free_jfs> = 176, V25_12 = absent;
        create_jfr: Option<signature::urma_create_jfr> = 184, V25_12 = 88;
        modify_jfr: Option<signature::urma_modify_jfr> = 192, V25_12 = 96;
        query_jfr: Option<signature::urma_query_jfr> = 200, V25_12 = 104;
        delete_jfr: Option<signature::urma_delete_jfr> = 208, V25_12 = 112;
        delete_jfr_batch: Option<signature::urma_delete_jfr_batch> = 216, V25_12 = 120;
        import_jfr: Option<signature::urma_import_jfr> = 224, V25_12 = 128;
        unimport_jfr: Option<signature::urma_unimport_jfr> = 232, V25_12 = 136;
        advise_jfr: Option<signature::urma_advise_jfr> = 240, V25_12 = 144;
        unadvise_jfr: Option<signature::urma_unadvise_jfr> = 248, V25_12 = 152;
        advise_jfr_async: Option<signature::urma_advise_jfr_async> = 256, V25_12 = 160;
        alloc_jfr: Option<signature::urma_alloc_jfr> = 264, V25_12 = absent;
        set_jfr_opt: Option<signature::urma_set_jfr_opt> = 272, V25_12 = absent;
        active_jfr: Option<signature::urma_active_jfr> = 280, V25_12 = absent;
        get_jfr_opt: Option<signature::urma_get_jfr_opt> = 288, V25_12 = absent;
        deactive_jfr: Option<signature::urma_deactive_jfr> = 296, V25_12 = absent;
        free_jfr: Option<signature::urma_free_jfr> = 304, V25_12 = absent;
        create_jetty: Option<signature::urma_create_jetty> = 312, V25_12 = 168;
        modify_jetty: Option<signature::urma_modify_jetty> = 320, V25_12 = 176;
        query_jetty: Option<signature::urma_query_jetty> = 328, V25_12 = 184;
        flush_jetty: Option<signature::urma_flush_jetty> = 336, V25_12 = 192;
        delete_jetty: Option<signature::urma_delete_jetty> = 344, V25_12 = 200;
        delete_jetty_batch: Option<signature::urma_delete_jetty_batch> = 352, V25_12 = 208;
        import_jetty: Option<signature::urma_import_jetty> = 360, V25_12 = 216;
        unimport_jetty: Option<signature::urma_unimport_jetty> = 368, V25_12 = 224;
        advise_jetty: Option<signature::urma_advise_jetty> = 376, V25_12 = 232;
        unadvise_jetty: Option<signature::urma_unadvise_jetty> = 384, V25_12 = 240;
        advise_jetty_async: urma_advise_jetty_async_op = 392, V25_12 = 248;
        bind_jetty: Option<signature::urma_bind_jetty> = 400, V25_12 = 256;
        unbind_jetty: Option<signature::urma_unbind_jetty> = 408, V25_12 = 264;
        alloc_jetty: Option<signature::urma_alloc_jetty> = 416, V25_12 = absent;
        set_jetty_opt: Option<signature::urma_set_jetty_opt> = 424, V25_12 = absent;
        active_jetty: Option<signature::urma_active_jetty> = 432, V25_12 = absent;
        get_jetty_opt: Option<signature::urma_get_jetty_opt> = 440, V25_12 = absent;
        deactive_jetty: Option<signature::urma_deactive_jetty> = 448, V25_12 = absent;
        free_jetty: Option<signature::urma_free_jetty> = 456, V25_12 = absent;
        create_jetty_grp: Option<signature::urma_create_jetty_grp> = 464, V25_12 = 272;
        delete_jetty_grp: Option<signature::urma_delete_jetty_grp> = 472, V25_12 = 280;
        create_jfce: Option<signature::urma_create_jfce> = 480, V25_12 = 288;
        delete_jfce: Option<signature::urma_delete_jfce> = 488, V25_12 = 296;
        get_tpn: Option<signature::urma_get_tpn> = 496, V25_12 = 304;
        modify_tp: Option<signature::urma_modify_tp> = 504, V25_12 = 312;
        get_tp_list: Option<signature::urma_get_tp_list> = 512, V25_12 = 320;
        set_tp_attr: Option<signature::urma_set_tp_attr> = 520, V25_12 = 328;
        get_tp_attr: Option<signature::urma_get_tp_attr> = 528, V25_12 = 336;
        import_jetty_ex: Option<signature::urma_import_jetty_ex> = 536, V25_12 = 344;
        import_jfr_ex: Option<signature::urma_import_jfr_ex> = 544, V25_12 = 352;
        bind_jetty_ex: Option<signature::urma_bind_jetty_ex> = 552, V25_12 = 360;
        alloc_token_id: Option<signature::urma_alloc_token_id> = 560, V25_12 = 368;
        alloc_token_id_ex: Option<signature::urma_alloc_token_id_ex> = 568, V25_12 = 376;
        free_token_id: Option<signature::urma_free_token_id> = 576, V25_12 = 384;
        register_seg: Option<signature::urma_register_seg> = 584, V25_12 = 392;
        unregister_seg: Option<signature::urma_unregister_seg> = 592, V25_12 = 400;
        import_seg: Option<signature::urma_import_seg> = 600, V25_12 = 408;
        unimport_seg: Option<signature::urma_unimport_seg> = 608, V25_12 = 416;
        get_async_event: Option<signature::urma_get_async_event> = 616, V25_12 = 424;
        ack_async_event: Option<signature::urma_ack_async_event> = 624, V25_12 = 432;
        user_ctl: Option<signature::urma_user_ctl> = 632, V25_12 = 440;
        post_jfs_wr: Option<signature::urma_post_jfs_wr> = 640, V25_12 = 448;
        post_jfr_wr: Option<signature::urma_post_jfr_wr> = 648, V25_12 = 456;
        post_jetty_send_wr: Option<signature::urma_post_jetty_send_wr> = 656, V25_12 = 464;
        post_jetty_recv_wr: Option<signature::urma_post_jetty_recv_wr> = 664, V25_12 = 472;
        poll_jfc: Option<signature::urma_poll_jfc> = 672, V25_12 = 480;
        rearm_jfc: Option<signature::urma_rearm_jfc> = 680, V25_12 = 488;
        wait_jfc: Option<signature::urma_wait_jfc> = 688, V25_12 = 496;
        ack_jfc: Option<signature::urma_ack_jfc> = 696, V25_12 = 504;
        import_jetty_async: Option<signature::urma_import_jetty_async> = 704, V25_12 = 512;
        unimport_jetty_async: Option<signature::urma_unimport_jetty_async> = 712, V25_12 = 520;
        bind_jetty_async: Option<signature::urma_bind_jetty_async> = 720, V25_12 = 528;
        unbind_jetty_async: Option<signature::urma_unbind_jetty_async> = 728, V25_12 = 536;
        create_notifier: Option<signature::urma_create_notifier> = 736, V25_12 = 544;
        delete_notifier: Option<signature::urma_delete_notifier> = 744, V25_12 = 552;
        wait_notify: Option<signature::urma_wait_notify> = 752, V25_12 = 560;
        ack_notify: urma_ack_notify_op = 760, V25_12 = 568;
        get_eid_by_ip: Option<signature::urma_get_eid_by_ip> = 768, V25_12 = absent;
        get_ip_by_eid: Option<signature::urma_get_ip_by_eid> = 776, V25_12 = absent;
        get_smac: Option<signature::urma_get_smac> = 784, V25_12 = absent;
        get_dmac: Option<signature::urma_get_dmac> = 792, V25_12 = absent;
    }

    /// Hardware that a provider drives.
    struct urma_match_entry_t (size = 4) {
        vendor_id: u16 = 0;
        device_id: u16 = 2;
    }

    /// The version and kind of a provider.
    struct urma_provider_attr_t (size = 8) {
        version: u32 = 0;
        transport_type: urma_transport_type_t = 4;
    }

    /// The operations of a provider.
    struct urma_provider_ops_t (size = 72) {
        name: *const c_char = 0;
        attr: urma_provider_attr_t = 8;
        match_table: *mut urma_match_entry_t = 16;
        init: Option<signature::urma_init> = 24;
        uninit: Option<signature::urma_uninit> = 32;
        query_device: Option<signature::urma_query_device> = 40;
        create_context: urma_create_context_op = 48;
        delete_context: Option<signature::urma_delete_context> = 56;
        get_uasid: Option<signature::urma_get_uasid> = 64;
    }

    /// Which struct holds an option.
    enum urma_field_target_t (u32) {
        TARGET_CFG = 0, V25_12 = absent;
        TARGET_OPT = 1, V25_12 = absent;
        TARGET_JFS_CFG = 2, V25_12 = absent;
    }

    /// Where an option is kept. liburma's private headers name this type.
    struct opt_map_t (size = 40, V25_12 = absent) {
        opt: u64 = 0;
        mask: u64 = 8;
        tgt: urma_field_target_t = 16;
        offset: usize = 24;
        size: usize = 32;
    }
}

prototypes! {
    /// Lists the EIDs of the device whose node `dev_fd` has open. Returns 0 on success.
    "urma_provider.h" {
        fn urma_cmd_get_eid_list(
            dev_fd: c_int, max_eid_cnt: u32, eid_list: *mut urma_eid_info_t, eid_cnt: *mut u32,
        ) -> c_int;
    }
}
