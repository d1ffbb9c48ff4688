//! The tables of function pointers through which liburma, and some programs, call a provider.

use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering};

use urma_abi::*;

use crate::boundary::Entry;
use crate::calls::*;

/// A table that lives as long as the process. `init` is the caller's, since it chooses the ABI.
pub fn provider_ops(
    driver: &'static CStr,
    init: Option<signature::urma_init>,
) -> *mut urma_provider_ops_t {
    Box::into_raw(Box::new(urma_provider_ops_t {
        name: driver.as_ptr(),
        attr: urma_provider_attr_t {
            version: 1,
            transport_type: URMA_TRANSPORT_UB,
        },
        match_table: std::ptr::null_mut(),
        init,
        uninit: Entry::to(urma_uninit),
        query_device: Entry::to(urma_query_device),
        create_context: Entry::to(create_context),
        delete_context: Entry::to(urma_delete_context),
        get_uasid: Entry::to(urma_get_uasid),
    }))
}

/// What `ctx->ops` points to.
pub(crate) fn context_ops(abi: Abi, is_bonding: bool) -> *mut urma_ops_t {
    static TABLES: [[AtomicPtr<urma_ops_t>; 2]; Abi::ALL.len()] =
        [const { [const { AtomicPtr::new(std::ptr::null_mut()) }; 2] }; Abi::ALL.len()];
    let table = &TABLES[abi as usize][usize::from(is_bonding)];
    // Threads that race here each make a table, and either serves.
    if table.load(Ordering::Acquire).is_null() {
        let slots = if is_bonding { bonding_slots() } else { slots() };
        let made = Box::leak(Box::new(InAbi::new(abi, slots)));
        table.store(made.as_mut_ptr(), Ordering::Release);
    }
    table.load(Ordering::Acquire)
}

/// A bonding device leaves the slots of its missing calls empty. A function that refuses would not
/// do: liburma follows the null result of a refused `alloc_jfs` or `alloc_jfr`.
fn bonding_slots() -> urma_ops_t {
    let all = slots();
    macro_rules! only {
        ($($slot:ident)*) => { urma_ops_t { $($slot: all.$slot,)* ..Default::default() } };
    }
    only! {
        name user_ctl get_async_event ack_async_event
        create_jfce delete_jfce create_jfc modify_jfc delete_jfc poll_jfc rearm_jfc wait_jfc ack_jfc
        create_jfs modify_jfs delete_jfs post_jfs_wr
        create_jfr modify_jfr query_jfr delete_jfr import_jfr unimport_jfr post_jfr_wr
        create_jetty modify_jetty flush_jetty delete_jetty import_jetty unimport_jetty
        bind_jetty unbind_jetty post_jetty_send_wr post_jetty_recv_wr
        alloc_token_id free_token_id register_seg unregister_seg import_seg unimport_seg
    }
}

fn slots() -> urma_ops_t {
    urma_ops_t {
        name: sysfs::DRIVER.as_ptr(),
        create_jfc: Entry::to(urma_create_jfc),
        modify_jfc: Entry::to(urma_modify_jfc),
        delete_jfc: Entry::to(urma_delete_jfc),
        delete_jfc_batch: Entry::to(urma_delete_jfc_batch),
        alloc_jfc: Entry::to(urma_alloc_jfc),
        set_jfc_opt: Entry::to(urma_set_jfc_opt),
        active_jfc: Entry::to(urma_active_jfc),
        get_jfc_opt: Entry::to(urma_get_jfc_opt),
        deactive_jfc: Entry::to(urma_deactive_jfc),
        free_jfc: Entry::to(urma_free_jfc),
        create_jfs: Entry::to(urma_create_jfs),
        modify_jfs: Entry::to(urma_modify_jfs),
        query_jfs: Entry::to(urma_query_jfs),
        flush_jfs: Entry::to(urma_flush_jfs),
        delete_jfs: Entry::to(urma_delete_jfs),
        delete_jfs_batch: Entry::to(urma_delete_jfs_batch),
        alloc_jfs: Entry::to(urma_alloc_jfs),
        set_jfs_opt: Entry::to(urma_set_jfs_opt),
        active_jfs: Entry::to(urma_active_jfs),
        get_jfs_opt: Entry::to(urma_get_jfs_opt),
        deactive_jfs: Entry::to(urma_deactive_jfs),
        free_jfs: Entry::to(urma_free_jfs),
        create_jfr: Entry::to(urma_create_jfr),
        modify_jfr: Entry::to(urma_modify_jfr),
        query_jfr: Entry::to(urma_query_jfr),
        delete_jfr: Entry::to(urma_delete_jfr),
        delete_jfr_batch: Entry::to(urma_delete_jfr_batch),
        import_jfr: Entry::to(urma_import_jfr),
        unimport_jfr: Entry::to(urma_unimport_jfr),
        advise_jfr: Entry::to(urma_advise_jfr),
        unadvise_jfr: Entry::to(urma_unadvise_jfr),
        advise_jfr_async: Entry::to(urma_advise_jfr_async),
        alloc_jfr: Entry::to(urma_alloc_jfr),
        set_jfr_opt: Entry::to(urma_set_jfr_opt),
        active_jfr: Entry::to(urma_active_jfr),
        get_jfr_opt: Entry::to(urma_get_jfr_opt),
        deactive_jfr: Entry::to(urma_deactive_jfr),
        free_jfr: Entry::to(urma_free_jfr),
        create_jetty: Entry::to(urma_create_jetty),
        modify_jetty: Entry::to(urma_modify_jetty),
        query_jetty: Entry::to(urma_query_jetty),
        flush_jetty: Entry::to(urma_flush_jetty),
        delete_jetty: Entry::to(urma_delete_jetty),
        delete_jetty_batch: Entry::to(urma_delete_jetty_batch),
        import_jetty: Entry::to(urma_import_jetty),
        unimport_jetty: Entry::to(urma_unimport_jetty),
        advise_jetty: Entry::to(urma_advise_jetty),
        unadvise_jetty: Entry::to(urma_unadvise_jetty),
        advise_jetty_async: Entry::to(advise_jetty_async),
        bind_jetty: Entry::to(urma_bind_jetty),
        unbind_jetty: Entry::to(urma_unbind_jetty),
        alloc_jetty: Entry::to(urma_alloc_jetty),
        set_jetty_opt: Entry::to(urma_set_jetty_opt),
        active_jetty: Entry::to(urma_active_jetty),
        get_jetty_opt: Entry::to(urma_get_jetty_opt),
        deactive_jetty: Entry::to(urma_deactive_jetty),
        free_jetty: Entry::to(urma_free_jetty),
        create_jetty_grp: Entry::to(urma_create_jetty_grp),
        delete_jetty_grp: Entry::to(urma_delete_jetty_grp),
        create_jfce: Entry::to(urma_create_jfce),
        delete_jfce: Entry::to(urma_delete_jfce),
        get_tpn: Entry::to(urma_get_tpn),
        modify_tp: Entry::to(urma_modify_tp),
        get_tp_list: Entry::to(urma_get_tp_list),
        set_tp_attr: Entry::to(urma_set_tp_attr),
        get_tp_attr: Entry::to(urma_get_tp_attr),
        import_jetty_ex: Entry::to(urma_import_jetty_ex),
        import_jfr_ex: Entry::to(urma_import_jfr_ex),
        bind_jetty_ex: Entry::to(urma_bind_jetty_ex),
        alloc_token_id: Entry::to(urma_alloc_token_id),
        alloc_token_id_ex: Entry::to(urma_alloc_token_id_ex),
        free_token_id: Entry::to(urma_free_token_id),
        register_seg: Entry::to(urma_register_seg),
        unregister_seg: Entry::to(urma_unregister_seg),
        import_seg: Entry::to(urma_import_seg),
        unimport_seg: Entry::to(urma_unimport_seg),
        get_async_event: Entry::to(urma_get_async_event),
        ack_async_event: Entry::to(urma_ack_async_event),
        user_ctl: Entry::to(urma_user_ctl),
        post_jfs_wr: Entry::to(urma_post_jfs_wr),
        post_jfr_wr: Entry::to(urma_post_jfr_wr),
        post_jetty_send_wr: Entry::to(urma_post_jetty_send_wr),
        post_jetty_recv_wr: Entry::to(urma_post_jetty_recv_wr),
        poll_jfc: Entry::to(urma_poll_jfc),
        rearm_jfc: Entry::to(urma_rearm_jfc),
        wait_jfc: Entry::to(urma_wait_jfc),
        ack_jfc: Entry::to(urma_ack_jfc),
        import_jetty_async: Entry::to(urma_import_jetty_async),
        unimport_jetty_async: Entry::to(urma_unimport_jetty_async),
        bind_jetty_async: Entry::to(urma_bind_jetty_async),
        unbind_jetty_async: Entry::to(urma_unbind_jetty_async),
        create_notifier: Entry::to(urma_create_notifier),
        delete_notifier: Entry::to(urma_delete_notifier),
        wait_notify: Entry::to(urma_wait_notify),
        ack_notify: Entry::to(ack_notify),
        get_eid_by_ip: Entry::to(urma_get_eid_by_ip),
        get_ip_by_eid: Entry::to(urma_get_ip_by_eid),
        get_smac: Entry::to(urma_get_smac),
        get_dmac: Entry::to(urma_get_dmac),
    }
}
