//! The functions that applications call.

use super::*;

functions! {
    /// Makes the EID of an IPv4 address given in host order.
    "urma_types.h" {
        fn urma_u32_to_eid(ipv4: u32, eid: *mut urma_eid_t);
    }

    /// Parses an EID, an IP address or a number. Returns 0 on success.
    "urma_types.h" {
        fn urma_str_to_eid(buf: *const c_char, eid: *mut urma_eid_t) -> c_int;
    }

    /// Start and stop the library. Calls do not nest.
    "urma_api.h" {
        fn urma_init(conf: *mut urma_init_attr_t) -> urma_status_t;
        fn urma_uninit() -> urma_status_t;
    }

    /// Find and describe devices, which outlive their list.
    "urma_api.h" {
        fn urma_get_device_list(num_devices: *mut c_int) -> *mut *mut urma_device_t;
        fn urma_free_device_list(device_list: *mut *mut urma_device_t);
        fn urma_get_device_by_name(dev_name: *mut c_char) -> *mut urma_device_t;
        fn urma_get_device_by_eid(
            eid: urma_eid_t, transport: urma_transport_type_t,
        ) -> *mut urma_device_t;
        fn urma_query_device(
            dev: *mut urma_device_t, dev_attr: *mut urma_device_attr_t,
        ) -> urma_status_t;
    }

    /// List the EIDs of a device.
    "urma_api.h" {
        fn urma_get_eid_list(dev: *mut urma_device_t, cnt: *mut u32) -> *mut urma_eid_info_t;
        fn urma_free_eid_list(eid_list: *mut urma_eid_info_t);
    }

    /// Open, configure and close a device. It closes only once it owns nothing.
    "urma_api.h" {
        fn urma_create_context(dev: *mut urma_device_t, eid_index: u32) -> *mut urma_context_t;
        fn urma_delete_context(ctx: *mut urma_context_t) -> urma_status_t;
        fn urma_set_context_opt(
            ctx: *mut urma_context_t, opt_name: urma_opt_name_t, opt_value: *const c_void,
            opt_len: usize,
        ) -> urma_status_t;
        fn urma_get_uasid(uasid: *mut u32) -> urma_status_t;
    }

    /// Manage completion queues and their event channels.
    "urma_api.h" {
        fn urma_create_jfc(
            ctx: *mut urma_context_t, jfc_cfg: *mut urma_jfc_cfg_t,
        ) -> *mut urma_jfc_t;
        fn urma_modify_jfc(jfc: *mut urma_jfc_t, attr: *mut urma_jfc_attr_t) -> urma_status_t;
        fn urma_delete_jfc(jfc: *mut urma_jfc_t) -> urma_status_t;
        fn urma_delete_jfc_batch(
            jfc_arr: *mut *mut urma_jfc_t, jfc_num: c_int, bad_jfc: *mut *mut urma_jfc_t,
        ) -> urma_status_t;
        fn urma_create_jfce(ctx: *mut urma_context_t) -> *mut urma_jfce_t;
        fn urma_delete_jfce(jfce: *mut urma_jfce_t) -> urma_status_t;
    }

    /// Manage send queues. A flush returns the number of records.
    "urma_api.h" {
        fn urma_create_jfs(
            ctx: *mut urma_context_t, jfs_cfg: *mut urma_jfs_cfg_t,
        ) -> *mut urma_jfs_t;
        fn urma_modify_jfs(jfs: *mut urma_jfs_t, attr: *mut urma_jfs_attr_t) -> urma_status_t;
        fn urma_query_jfs(
            jfs: *mut urma_jfs_t, cfg: *mut urma_jfs_cfg_t, attr: *mut urma_jfs_attr_t,
        ) -> urma_status_t;
        fn urma_delete_jfs(jfs: *mut urma_jfs_t) -> urma_status_t;
        fn urma_delete_jfs_batch(
            jfs_arr: *mut *mut urma_jfs_t, jfs_num: c_int, bad_jfs: *mut *mut urma_jfs_t,
        ) -> urma_status_t;
        fn urma_flush_jfs(jfs: *mut urma_jfs_t, cr_cnt: c_int, cr: *mut urma_cr_t) -> c_int;
    }

    /// Manage receive queues.
    "urma_api.h" {
        fn urma_create_jfr(
            ctx: *mut urma_context_t, jfr_cfg: *mut urma_jfr_cfg_t,
        ) -> *mut urma_jfr_t;
        fn urma_modify_jfr(jfr: *mut urma_jfr_t, attr: *mut urma_jfr_attr_t) -> urma_status_t;
        fn urma_query_jfr(
            jfr: *mut urma_jfr_t, cfg: *mut urma_jfr_cfg_t, attr: *mut urma_jfr_attr_t,
        ) -> urma_status_t;
        fn urma_delete_jfr(jfr: *mut urma_jfr_t) -> urma_status_t;
        fn urma_delete_jfr_batch(
            jfr_arr: *mut *mut urma_jfr_t, jfr_num: c_int, bad_jfr: *mut *mut urma_jfr_t,
        ) -> urma_status_t;
    }

    /// Manage jetties and their groups. A flush returns the number of records.
    "urma_api.h" {
        fn urma_create_jetty(
            ctx: *mut urma_context_t, jetty_cfg: *mut urma_jetty_cfg_t,
        ) -> *mut urma_jetty_t;
        fn urma_modify_jetty(
            jetty: *mut urma_jetty_t, attr: *mut urma_jetty_attr_t,
        ) -> urma_status_t;
        fn urma_query_jetty(
            jetty: *mut urma_jetty_t, cfg: *mut urma_jetty_cfg_t, attr: *mut urma_jetty_attr_t,
        ) -> urma_status_t;
        fn urma_delete_jetty(jetty: *mut urma_jetty_t) -> urma_status_t;
        fn urma_delete_jetty_batch(
            jetty_arr: *mut *mut urma_jetty_t, jetty_num: c_int, bad_jetty: *mut *mut urma_jetty_t,
        ) -> urma_status_t;
        fn urma_flush_jetty(jetty: *mut urma_jetty_t, cr_cnt: c_int, cr: *mut urma_cr_t) -> c_int;
        fn urma_create_jetty_grp(
            ctx: *mut urma_context_t, cfg: *mut urma_jetty_grp_cfg_t,
        ) -> *mut urma_jetty_grp_t;
        fn urma_delete_jetty_grp(jetty_grp: *mut urma_jetty_grp_t) -> urma_status_t;
    }

    /// Build a queue in steps: allocate it, set its options, activate it.
    "urma_api.h" {
        fn urma_alloc_jfc(
            ctx: *mut urma_context_t, cfg: *mut urma_jfc_cfg_t, jfc: *mut *mut urma_jfc_t,
        ) -> urma_status_t, not V25_12;
        fn urma_set_jfc_opt(
            jfc: *mut urma_jfc_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_active_jfc(jfc: *mut urma_jfc_t) -> urma_status_t, not V25_12;
        fn urma_get_jfc_opt(
            jfc: *mut urma_jfc_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_deactive_jfc(jfc: *mut urma_jfc_t) -> urma_status_t, not V25_12;
        fn urma_free_jfc(jfc: *mut urma_jfc_t) -> urma_status_t, not V25_12;
        fn urma_alloc_jfs(
            ctx: *mut urma_context_t, cfg: *mut urma_jfs_cfg_t, jfs: *mut *mut urma_jfs_t,
        ) -> urma_status_t, not V25_12;
        fn urma_set_jfs_opt(
            jfs: *mut urma_jfs_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_active_jfs(jfs: *mut urma_jfs_t) -> urma_status_t, not V25_12;
        fn urma_get_jfs_opt(
            jfs: *mut urma_jfs_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_deactive_jfs(jfs: *mut urma_jfs_t) -> urma_status_t, not V25_12;
        fn urma_free_jfs(jfs: *mut urma_jfs_t) -> urma_status_t, not V25_12;
        fn urma_alloc_jfr(
            ctx: *mut urma_context_t, cfg: *mut urma_jfr_cfg_t, jfr: *mut *mut urma_jfr_t,
        ) -> urma_status_t, not V25_12;
        fn urma_set_jfr_opt(
            jfr: *mut urma_jfr_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_active_jfr(jfr: *mut urma_jfr_t) -> urma_status_t, not V25_12;
        fn urma_get_jfr_opt(
            jfr: *mut urma_jfr_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_deactive_jfr(jfr: *mut urma_jfr_t) -> urma_status_t, not V25_12;
        fn urma_free_jfr(jfr: *mut urma_jfr_t) -> urma_status_t, not V25_12;
        fn urma_alloc_jetty(
            ctx: *mut urma_context_t, cfg: *mut urma_jetty_cfg_t, jetty: *mut *mut urma_jetty_t,
        ) -> urma_status_t, not V25_12;
        fn urma_set_jetty_opt(
            jetty: *mut urma_jetty_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_active_jetty(jetty: *mut urma_jetty_t) -> urma_status_t, not V25_12;
        fn urma_get_jetty_opt(
            jetty: *mut urma_jetty_t, opt: u64, buf: *mut c_void, len: u32,
        ) -> urma_status_t, not V25_12;
        fn urma_deactive_jetty(jetty: *mut urma_jetty_t) -> urma_status_t, not V25_12;
        fn urma_free_jetty(jetty: *mut urma_jetty_t) -> urma_status_t, not V25_12;
    }

    /// Get a descriptor to send to a peer, and free it.
    "urma_api.h" {
        fn urma_get_rjetty(
            jetty: *mut urma_jetty_t, rjetty: *mut *mut urma_rjetty_t, length: *mut u32,
        ) -> urma_status_t, not B081 | V25_12;
        fn urma_put_rjetty(rjetty: *mut urma_rjetty_t), not B081 | V25_12;
        fn urma_get_seg_ctx(
            tseg: *mut urma_target_seg_t, seg: *mut *mut urma_seg_t, size: *mut u32,
        ) -> urma_status_t, not B081 | V25_12;
        fn urma_put_seg_ctx(seg: *mut urma_seg_t), not B081 | V25_12;
    }

    /// Import a remote queue; with `_ex`, on a path that the caller chose.
    "urma_api.h" {
        fn urma_import_jfr(
            ctx: *mut urma_context_t, rjfr: *mut urma_rjfr_t, token_value: *mut urma_token_t,
        ) -> *mut urma_target_jetty_t;
        fn urma_import_jfr_ex(
            ctx: *mut urma_context_t, rjfr: *mut urma_rjfr_t, token_value: *mut urma_token_t,
            cfg: *mut urma_import_jfr_ex_cfg_t,
        ) -> *mut urma_target_jetty_t;
        fn urma_unimport_jfr(target_jfr: *mut urma_target_jetty_t) -> urma_status_t;
        fn urma_import_jetty(
            ctx: *mut urma_context_t, rjetty: *mut urma_rjetty_t, token_value: *mut urma_token_t,
        ) -> *mut urma_target_jetty_t;
        fn urma_import_jetty_ex(
            ctx: *mut urma_context_t, rjetty: *mut urma_rjetty_t, token_value: *mut urma_token_t,
            cfg: *mut urma_import_jetty_ex_cfg_t,
        ) -> *mut urma_target_jetty_t;
        fn urma_unimport_jetty(tjetty: *mut urma_target_jetty_t) -> urma_status_t;
    }

    /// Tie an RC jetty to its one target.
    "urma_api.h" {
        fn urma_bind_jetty(
            jetty: *mut urma_jetty_t, tjetty: *mut urma_target_jetty_t,
        ) -> urma_status_t;
        fn urma_bind_jetty_ex(
            jetty: *mut urma_jetty_t, tjetty: *mut urma_target_jetty_t,
            cfg: *mut urma_bind_jetty_ex_cfg_t,
        ) -> urma_status_t;
        fn urma_unbind_jetty(jetty: *mut urma_jetty_t) -> urma_status_t;
    }

    /// Announce that a queue will send to a target.
    "urma_api.h" {
        fn urma_advise_jfr(jfs: *mut urma_jfs_t, tjfr: *mut urma_target_jetty_t) -> urma_status_t;
        fn urma_advise_jfr_async(
            jfs: *mut urma_jfs_t, tjfr: *mut urma_target_jetty_t,
            cb_fun: urma_advise_async_cb_func, cb_arg: *mut c_void,
        ) -> urma_status_t;
        fn urma_unadvise_jfr(jfs: *mut urma_jfs_t, tjfr: *mut urma_target_jetty_t) -> urma_status_t;
        fn urma_advise_jetty(
            jetty: *mut urma_jetty_t, tjetty: *mut urma_target_jetty_t,
        ) -> urma_status_t;
        fn urma_unadvise_jetty(
            jetty: *mut urma_jetty_t, tjetty: *mut urma_target_jetty_t,
        ) -> urma_status_t;
    }

    /// Import and bind without waiting. Results arrive on a notifier.
    "urma_api.h" {
        fn urma_import_jetty_async(
            notifier: *mut urma_notifier_t, rjetty: *const urma_rjetty_t,
            token_value: *const urma_token_t, user_ctx: u64, timeout: c_int,
        ) -> *mut urma_target_jetty_t;
        fn urma_unimport_jetty_async(tjetty: *mut urma_target_jetty_t) -> urma_status_t;
        fn urma_bind_jetty_async(
            notifier: *mut urma_notifier_t, jetty: *mut urma_jetty_t,
            tjetty: *mut urma_target_jetty_t, user_ctx: u64, timeout: c_int,
        ) -> urma_status_t;
        fn urma_unbind_jetty_async(jetty: *mut urma_jetty_t) -> urma_status_t;
        fn urma_create_notifier(ctx: *mut urma_context_t) -> *mut urma_notifier_t;
        fn urma_delete_notifier(notifier: *mut urma_notifier_t) -> urma_status_t;
        fn urma_wait_notify(
            notifier: *mut urma_notifier_t, cnt: u32, notify: *mut urma_notify_t, timeout: c_int,
        ) -> c_int;
        fn urma_ack_notify(
            ctx: *mut urma_context_t, cnt: u32, notify: *mut urma_notify_t,
        ) -> urma_status_t;
    }

    /// Register local memory and import remote memory.
    "urma_api.h" {
        fn urma_alloc_token_id(ctx: *mut urma_context_t) -> *mut urma_token_id_t;
        fn urma_alloc_token_id_ex(
            ctx: *mut urma_context_t, flag: urma_token_id_flag_t,
        ) -> *mut urma_token_id_t;
        fn urma_free_token_id(token_id: *mut urma_token_id_t) -> urma_status_t;
        fn urma_register_seg(
            ctx: *mut urma_context_t, seg_cfg: *mut urma_seg_cfg_t,
        ) -> *mut urma_target_seg_t;
        fn urma_unregister_seg(target_seg: *mut urma_target_seg_t) -> urma_status_t;
        fn urma_import_seg(
            ctx: *mut urma_context_t, seg: *mut urma_seg_t, token_value: *mut urma_token_t,
            addr: u64, flag: urma_import_seg_flag_t,
        ) -> *mut urma_target_seg_t;
        fn urma_unimport_seg(tseg: *mut urma_target_seg_t) -> urma_status_t;
    }

    /// Post a list of requests. On failure, `bad_wr` is the first that was not posted.
    "urma_api.h" {
        fn urma_post_jfs_wr(
            jfs: *mut urma_jfs_t, wr: *mut urma_jfs_wr_t, bad_wr: *mut *mut urma_jfs_wr_t,
        ) -> urma_status_t;
        fn urma_post_jfr_wr(
            jfr: *mut urma_jfr_t, wr: *mut urma_jfr_wr_t, bad_wr: *mut *mut urma_jfr_wr_t,
        ) -> urma_status_t;
        fn urma_post_jetty_send_wr(
            jetty: *mut urma_jetty_t, wr: *mut urma_jfs_wr_t, bad_wr: *mut *mut urma_jfs_wr_t,
        ) -> urma_status_t;
        fn urma_post_jetty_recv_wr(
            jetty: *mut urma_jetty_t, wr: *mut urma_jfr_wr_t, bad_wr: *mut *mut urma_jfr_wr_t,
        ) -> urma_status_t;
    }

    /// Post one request with one buffer.
    "urma_api.h" {
        fn urma_write(
            jfs: *mut urma_jfs_t, target_jfr: *mut urma_target_jetty_t,
            dst_tseg: *mut urma_target_seg_t, src_tseg: *mut urma_target_seg_t, dst: u64, src: u64,
            len: u32, flag: urma_jfs_wr_flag_t, user_ctx: u64,
        ) -> urma_status_t;
        fn urma_read(
            jfs: *mut urma_jfs_t, target_jfr: *mut urma_target_jetty_t,
            dst_tseg: *mut urma_target_seg_t, src_tseg: *mut urma_target_seg_t, dst: u64, src: u64,
            len: u32, flag: urma_jfs_wr_flag_t, user_ctx: u64,
        ) -> urma_status_t;
        fn urma_send(
            jfs: *mut urma_jfs_t, target_jfr: *mut urma_target_jetty_t,
            src_tseg: *mut urma_target_seg_t, src: u64, len: u32, flag: urma_jfs_wr_flag_t,
            user_ctx: u64,
        ) -> urma_status_t;
        fn urma_recv(
            jfr: *mut urma_jfr_t, recv_tseg: *mut urma_target_seg_t, buf: u64, len: u32,
            user_ctx: u64,
        ) -> urma_status_t;
    }

    /// Takes completions without waiting. Returns their number, or -1.
    "urma_api.h" {
        fn urma_poll_jfc(jfc: *mut urma_jfc_t, cr_cnt: c_int, cr: *mut urma_cr_t) -> c_int;
    }

    /// Wait for completions: arm a JFC, wait on its channel, acknowledge each event.
    "urma_api.h" {
        fn urma_rearm_jfc(jfc: *mut urma_jfc_t, solicited_only: bool) -> urma_status_t;
        fn urma_wait_jfc(
            jfce: *mut urma_jfce_t, jfc_cnt: u32, time_out: c_int, jfc: *mut *mut urma_jfc_t,
        ) -> c_int;
        fn urma_ack_jfc(jfc: *mut *mut urma_jfc_t, nevents: *mut u32, jfc_cnt: u32);
    }

    /// Take an asynchronous event, and acknowledge it.
    "urma_api.h" {
        fn urma_get_async_event(
            ctx: *mut urma_context_t, event: *mut urma_async_event_t,
        ) -> urma_status_t;
        fn urma_ack_async_event(event: *mut urma_async_event_t);
    }

    /// Find and configure transport paths.
    "urma_api.h" {
        fn urma_get_tpn(jetty: *mut urma_jetty_t) -> c_int;
        fn urma_modify_tp(
            ctx: *mut urma_context_t, tpn: u32, cfg: *mut urma_tp_cfg_t, attr: *mut urma_tp_attr_t,
            mask: urma_tp_attr_mask_t,
        ) -> c_int;
        fn urma_get_tp_list(
            ctx: *mut urma_context_t, cfg: *mut urma_get_tp_cfg_t, tp_cnt: *mut u32,
            tp_list: *mut urma_tp_info_t,
        ) -> urma_status_t;
        fn urma_set_tp_attr(
            ctx: *const urma_context_t, tp_handle: u64, tp_attr_cnt: u8, tp_attr_bitmap: u32,
            tp_attr: *const urma_tp_attr_value_t,
        ) -> urma_status_t;
        fn urma_get_tp_attr(
            ctx: *const urma_context_t, tp_handle: u64, tp_attr_cnt: *mut u8,
            tp_attr_bitmap: *mut u32, tp_attr: *mut urma_tp_attr_value_t,
        ) -> urma_status_t;
    }

    /// Look up network addresses.
    "urma_api.h" {
        fn urma_get_net_addr_list(
            ctx: *mut urma_context_t, cnt: *mut u32,
        ) -> *mut urma_net_addr_info_t;
        fn urma_free_net_addr_list(net_addr_list: *mut urma_net_addr_info_t);
        fn urma_get_eid_by_ip(
            ctx: *const urma_context_t, net_addr: *const urma_net_addr_t, eid: *mut urma_eid_t,
        ) -> urma_status_t, not V25_12;
        fn urma_get_ip_by_eid(
            ctx: *const urma_context_t, eid: *const urma_eid_t, net_addr: *mut urma_net_addr_t,
        ) -> urma_status_t, not V25_12;
        fn urma_get_smac(ctx: *const urma_context_t, mac: *mut u8) -> urma_status_t, not V25_12;
        fn urma_get_dmac(
            ctx: *const urma_context_t, net_addr: *const urma_net_addr_t, mac: *mut u8,
        ) -> urma_status_t, not V25_12;
    }

    /// Runs a vendor's command.
    "urma_api.h" {
        fn urma_user_ctl(
            ctx: *mut urma_context_t, input: *mut urma_user_ctl_in_t,
            output: *mut urma_user_ctl_out_t,
        ) -> urma_status_t;
    }

    /// Direct and filter the library's log.
    "urma_api.h" {
        fn urma_register_log_func(func: urma_log_cb_t) -> urma_status_t;
        fn urma_register_loc_log_func(func: urma_loc_log_cb) -> urma_status_t, not B081 | V25_12;
        fn urma_unregister_log_func() -> urma_status_t;
        fn urma_log_get_level() -> urma_vlog_level_t;
        fn urma_log_set_level(level: urma_vlog_level_t);
        fn urma_log_get_thread_tag() -> *const c_char;
        fn urma_log_set_thread_tag(tag: *const c_char);
    }

    /// Time the data path, and report the result as text.
    "urma_perf.h" {
        fn urma_start_perf() -> urma_status_t, not V25_12;
        fn urma_stop_perf() -> urma_status_t, not V25_12;
        fn urma_get_perf_info(perf_buf: *mut c_char, length: *mut u32) -> urma_status_t, not V25_12;
        fn urma_config_perf_attr(
            perf_attr: *mut urma_perf_attr_t,
        ) -> urma_status_t, not Current | V25_12;
    }
}
