//! libtpsa: the paths between hosts, and their topology.

use super::*;

/// `uvs_types.h`.
pub(super) mod types {
    use super::*;

    declare! {
        /// The length of an EID.
        constants uvs_eid_size (usize) {
            UVS_EID_SIZE = 16;
        }

        /// An EID read as an IPv4-mapped address.
        inner_struct uvs_eid_in4 (size = 16) {
            resv: u64 = 0;
            prefix: u32 = 8;
            addr: u32 = 12;
        }

        /// An endpoint's address, with the layout of `urma_eid_t`.
        union uvs_eid_t (size = 16) {
            raw: [u8; UVS_EID_SIZE] = 0;
            in4: uvs_eid_in4 = 0;
            in6: urma_eid_in6 = 0;
        }
    }
}

pub use types::*;

declare! {
    /// A limit of the topology.
    constants topology_limits (usize) {
        UVS_MAX_ROUTES = (16);
        EID_LEN = (16), V25_12 = absent;
        MAX_PORT_NUM = (9), V25_12 = absent;
        MAX_NODE_NUM = (1024), B081 = 64, V25_12 = absent;
        IODIE_NUM_PER_CHIP = (1), V25_12 = absent;
        PORT_NUM = (9), V25_12 = absent;
        CHIP_NUM = (2), V25_12 = absent;
        DEV_NUM = (256), V25_12 = absent;
        IODIE_NUM = (2), V25_12 = absent;
    }

    /// The most EIDs in one batch.
    constants batch_limit (usize, U) {
        UVS_MAIN_UE_EID_BATCH_EID_MAX = 128, B081 = absent, V25_12 = absent;
    }

    /// A kind of transport path.
    enum uvs_tp_type_t (u32) {
        UVS_RTP = 0, V25_12 = absent;
        UVS_CTP = 1, V25_12 = absent;
        UVS_UTP = 2, V25_12 = absent;
    }

    /// The kinds of transport path that a route takes.
    flags uvs_route_flag_t (u32, size = 4) {
        rtp: 1 @ 0;
        ctp: 1 @ 1;
        utp: 1 @ 2;
    }

    /// A route between two EIDs.
    struct uvs_route_t (size = 48, V25_12 = 40) {
        src: uvs_eid_t = 0;
        dst: uvs_eid_t = 16;
        flag: uvs_route_flag_t = 32;
        hops: u32 = 36;
        chip_id: u32 = 40, V25_12 = absent;
    }

    /// The routes between two bonding devices.
    struct uvs_route_list_t (size = 776, V25_12 = 648) {
        len: u32 = 0;
        buf: [uvs_route_t; UVS_MAX_ROUTES] = 8;
    }

    /// A host's place in the topology.
    struct uvs_node_id_t (size = 8, V25_12 = absent) {
        super_node_id: u32 = 0;
        node_id: u32 = 4;
    }

    /// A port: chip 1 or 2, die 1, and port 0 to 8, or 255 for the die's primary EID.
    union uvs_port_id (size = 8, V25_12 = absent) {
        parts: bondp_port_parts = 0;
        value: u64 = 0;
    }

    /// How hosts are wired.
    enum uvs_topo_type (u32) {
        UVS_TOPO_TYPE_FULLMESH_1D = 0, V25_12 = absent;
        UVS_TOPO_TYPE_CLOS = 1, V25_12 = absent;
    }

    /// A path between two ports.
    struct uvs_path_t (size = 48, V25_12 = absent) {
        src_port: uvs_port_id = 0;
        dst_port: uvs_port_id = 8;
        src_eid: uvs_eid_t = 16;
        dst_eid: uvs_eid_t = 32;
    }

    /// The paths between two bonding devices.
    struct uvs_path_set_t (size = 800, V25_12 = absent) {
        topo_type: uvs_topo_type = 0;
        src_node: uvs_node_id_t = 4;
        dst_node: uvs_node_id_t = 12;
        chip_count: u32 = 20;
        die_count: u32 = 24;
        path_count: u32 = 28;
        paths: [uvs_path_t; UVS_MAX_ROUTES] = 32;
    }

    /// The EIDs of one IO die.
    struct urma_topo_ue (size = 316, B081 = 172, V25_12 = absent) {
        chip_id: u32 = 0;
        die_id: u32 = 4;
        entity_id: u32 = 8;
        primary_eid: [c_char; EID_LEN] = 12;
        port_eid: [[c_char; EID_LEN]; PORT_NUM] = 28;
        cna: [[c_char; EID_LEN]; PORT_NUM] = 172, B081 = absent;
    }

    /// A bonding device and its dies.
    struct urma_topo_agg_dev (size = 648, B081 = 360, V25_12 = absent) {
        agg_eid: [c_char; EID_LEN] = 0;
        ues: [urma_topo_ue; IODIE_NUM] = 16;
    }

    /// The other end of a port's wire.
    struct urma_topo_link (size = 12, Current = absent, V25_12 = absent) {
        peer_node: u32 = 0;
        peer_iodie: u32 = 4;
        peer_port: u32 = 8;
    }

    /// A host, its wires and its bonding devices.
    struct urma_topo_node (size = 166228, B081 = 92392, V25_12 = absent) {
        r#type: u32 = 0;
        super_node_id: u32 = 4;
        node_id: u32 = 8;
        is_current: u32 = 12;
        links: [[bool; 18]; 18] = 16, B081 = absent;
        links__b081: Removed<[[urma_topo_link; 9]; 2]> = 16, Current = absent;
        agg_devs: [urma_topo_agg_dev; DEV_NUM] = 340, B081 = 232;
    }

    /// Every host.
    struct urma_topo_map_t (size = 170217476, B081 = absent, V25_12 = absent) {
        topo_infos: [urma_topo_node; MAX_NODE_NUM] = 0;
        node_num: u32 = 170217472;
    }

    /// An EID, and that of the main entity which serves it.
    struct uvs_main_ue_eid_entry_t (size = 32, B081 = absent, V25_12 = absent) {
        eid: uvs_eid_t = 0;
        main_ue_eid: uvs_eid_t = 16;
    }

    /// The EIDs that one main entity serves.
    struct uvs_main_ue_eid_batch_entry_t (size = 2072, B081 = absent, V25_12 = absent) {
        main_ue_eid: uvs_eid_t = 0;
        eid_num: u32 = 16;
        eids: [uvs_eid_t; UVS_MAIN_UE_EID_BATCH_EID_MAX] = 24;
    }
}

prototypes! {
    /// Find paths and devices. Each returns 0, or a negated `errno` value.
    "uvs_api.h" {
        fn uvs_get_path_set(
            src: *const uvs_eid_t, dst: *const uvs_eid_t, tp_type: uvs_tp_type_t, iodie_level: bool,
            paths: *mut uvs_path_set_t,
        ) -> c_int, not V25_12;
        fn uvs_get_route_list(
            route: *const uvs_route_t, routes: *mut uvs_route_list_t,
        ) -> c_int, not Current;
        fn uvs_get_device_name_by_eid(
            eid: *mut uvs_eid_t, buf: *mut c_char, len: usize,
        ) -> c_int, not V25_12;
        fn uvs_get_topo_info(topo: *mut c_void) -> c_int, not V25_12;
    }

    /// Change the host, as its administrator.
    "uvs_api.h" {
        fn uvs_create_agg_dev(agg_eid: *mut uvs_eid_t, dev_name: *const c_char) -> c_int, not V25_12;
        fn uvs_delete_agg_dev(agg_eid: *mut uvs_eid_t) -> c_int, not V25_12;
        fn uvs_set_topo_info(topo: *mut c_void, node_size: u32, node_num: u32) -> c_int, not V25_12;
        fn uvs_set_topo_info__25_12(topo: *mut c_void, topo_num: u32) -> c_int, not Current | B081;
        fn uvs_set_share_topo_info(
            topo: *mut c_void, node_size: u32, node_num: u32,
        ) -> c_int, not B081 | V25_12;
        fn uvs_insert_main_ue_eid(entry: *const uvs_main_ue_eid_entry_t) -> c_int, not B081 | V25_12;
        fn uvs_insert_main_ue_eid_batch(
            entry: *const uvs_main_ue_eid_batch_entry_t,
        ) -> c_int, not B081 | V25_12;
        fn uvs_delete_main_ue_eid(eid: *const uvs_eid_t) -> c_int, not B081 | V25_12;
        fn uvs_lookup_main_ue_eid(
            eid: *const uvs_eid_t, main_ue_eid: *mut uvs_eid_t,
        ) -> c_int, not B081 | V25_12;
        fn uvs_flush_main_ue_eid() -> c_int, not B081 | V25_12;
    }
}
