//! Addresses, devices, contexts, events and logging.

use super::*;

declare! {
    /// The version of the API, which is the same in every ABI.
    constants version (u32) {
        URMA_API_VERSION = 9;
    }

    /// The length of a name, address or list.
    constants lengths (usize) {
        URMA_MAX_NAME = 64;
        URMA_MAX_PATH = 4096;
        URMA_EID_SIZE = 16;
        URMA_MAX_EID_CNT = 1024;
        URMA_EID_STR_LEN = 39;
        URMA_MAX_DEV_NAME = 64;
        URMA_GUID_SIZE = 16;
        URMA_IP_ADDR_BYTES = 16;
        URMA_MAC_BYTES = 6;
    }

    /// What precedes the address in an IPv4-mapped EID.
    constants ipv4_prefix (u32) {
        URMA_IPV4_MAP_IPV6_PREFIX = 0xffff;
    }

    /// Arguments to the library's initialisation.
    struct urma_init_attr_t (size = 16) {
        token: u64 = 0;
        uasid: u32 = 8;
    }

    /// An EID read as an IPv4-mapped address.
    inner_struct urma_eid_in4 (size = 16) {
        reserved: u64 = 0;
        prefix: u32 = 8;
        addr: u32 = 12;
    }

    /// An EID read as an IPv6 address.
    inner_struct urma_eid_in6 (size = 16) {
        subnet_prefix: u64 = 0;
        interface_id: u64 = 8;
    }

    /// An endpoint's 16-byte address, in network order.
    union urma_eid_t (size = 16) {
        raw: [u8; 16] = 0;
        in4: urma_eid_in4 = 0;
        in6: urma_eid_in6 = 0;
    }

    /// One EID of a device, and its index.
    struct urma_eid_info_t (size = 24) {
        eid: urma_eid_t = 0;
        eid_index: u32 = 16;
    }

    /// The full address of a queue.
    struct urma_jetty_id_t (size = 24) {
        eid: urma_eid_t = 0;
        uasid: u32 = 16;
        id: u32 = 20;
    }

    /// A secret that guards a queue or segment.
    struct urma_token_t (size = 4) {
        token: u32 = 0;
    }

    /// A reference count, to be accessed atomically.
    struct urma_ref_t (size = 8) {
        atomic_cnt: atomic_ulong = 0;
    }

    /// The kind of a device.
    enum urma_transport_type_t (i32) {
        URMA_TRANSPORT_INVALID = (-1);
        URMA_TRANSPORT_UB = 0;
        URMA_TRANSPORT_IB = 1, B081 = absent, V25_12 = absent;
        URMA_TRANSPORT_IP = 2, B081 = absent, V25_12 = absent;
        URMA_TRANSPORT_SOFTUB = 3, B081 = absent, V25_12 = absent;
        URMA_TRANSPORT_HNS_UB = 5, B081 = absent, V25_12 = absent;
        URMA_TRANSPORT_MAX = 6, B081 = 1, V25_12 = 1;
    }

    /// Reliable one-to-many (RM), reliable one-to-one (RC) or unreliable (UM).
    enum urma_transport_mode_t (u32) {
        URMA_TM_RM = 1;
        URMA_TM_RC = 2;
        URMA_TM_UM = 4;
    }

    /// Who keeps requests in order: the target, the initiator, a lower layer or nobody.
    enum urma_order_type_t (u32) {
        URMA_DEF_ORDER = 0;
        URMA_OT = 1;
        URMA_OI = 2;
        URMA_OL = 3;
        URMA_NO = 4;
    }

    /// A device.
    struct urma_device_t (size = 4184) {
        name: [c_char; URMA_MAX_NAME] = 0;
        path: [c_char; URMA_MAX_PATH] = 64;
        r#type: urma_transport_type_t = 4160;
        ops: *mut urma_provider_ops_t = 4168;
        sysfs_dev: *mut urma_sysfs_dev = 4176;
    }

    /// An option of a context.
    enum urma_opt_name_t (u32) {
        URMA_OPT_AGGR_MODE = 0;
    }

    /// How a bonding device spreads traffic.
    enum urma_context_aggr_mode_t (u32) {
        URMA_AGGR_MODE_STANDALONE = 0;
        URMA_AGGR_MODE_ACTIVE_BACKUP = 1;
        URMA_AGGR_MODE_BALANCE = 2;
    }

    /// An open device, at one of its EIDs.
    struct urma_context_t (size = (104, 112)) {
        dev: *mut urma_device_t = 0;
        ops: *mut urma_ops_t = 8;
        dev_fd: c_int = 16;
        async_fd: c_int = 20;
        mutex: pthread_mutex_t = 24;
        eid: urma_eid_t = (64, 72);
        eid_index: u32 = (80, 88);
        uasid: u32 = (84, 92);
        r#ref: urma_ref_t = (88, 96);
        aggr_mode: urma_context_aggr_mode_t = (96, 104);
    }

    /// The request of a vendor's command.
    struct urma_user_ctl_in_t (size = 16) {
        addr: u64 = 0;
        len: u32 = 8;
        opcode: u32 = 12;
    }

    /// Room for the reply to a vendor's command.
    struct urma_user_ctl_out_t (size = 16) {
        addr: u64 = 0;
        len: u32 = 8;
        reserved: u32 = 12;
    }

    /// What an event is about, by its type.
    inner_union urma_async_event_element (size = 8) {
        jfc: *mut urma_jfc_t = 0;
        jfs: *mut urma_jfs_t = 0;
        jfr: *mut urma_jfr_t = 0;
        jetty: *mut urma_jetty_t = 0;
        jetty_grp: *mut urma_jetty_grp_t = 0;
        port_id: u32 = 0;
        eid_idx: u32 = 0;
    }

    /// An event that belongs to no request.
    struct urma_async_event_t (size = 32) {
        urma_ctx: *const urma_context_t = 0;
        element: urma_async_event_element = 8;
        event_type: urma_async_event_type_t = 16;
        r#priv: *mut c_void = 24;
    }

    /// Receives an asynchronous event.
    callback urma_async_event_cb (event: *mut urma_async_event_t, arg: *mut c_void) {}

    /// The severity of a log message, as in syslog.
    enum urma_vlog_level_t (u32) {
        URMA_VLOG_LEVEL_EMERG = 0;
        URMA_VLOG_LEVEL_ALERT = 1;
        URMA_VLOG_LEVEL_CRIT = 2;
        URMA_VLOG_LEVEL_ERR = 3;
        URMA_VLOG_LEVEL_WARNING = 4;
        URMA_VLOG_LEVEL_NOTICE = 5;
        URMA_VLOG_LEVEL_INFO = 6;
        URMA_VLOG_LEVEL_DEBUG = 7;
        URMA_VLOG_LEVEL_MAX = 8;
    }

    /// Receives log messages.
    callback urma_log_cb_t (level: c_int, message: *mut c_char) {}

    /// Receives log messages with their place in the source.
    callback urma_loc_log_cb (
        level: c_int, file: *const c_char, function: *const c_char, line: c_int, message: *mut c_char
    ) { ; not B081 | V25_12 }
}
