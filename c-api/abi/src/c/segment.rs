//! Registered and imported memory.

use super::*;

declare! {
    /// Stands for no token id.
    constants no_token_id (u32, U) {
        URMA_SEG_TOKEN_ID_INVALID = 0xffffffff;
    }

    /// An address in some context's memory.
    packed_struct urma_ubva_t (size = 28) {
        eid: urma_eid_t = 0;
        uasid: u32 = 16;
        va: u64 = 20;
    }

    /// The flags of a token id.
    flags urma_token_id_flag_t (u32, size = 4) {
        multi_seg: 1 @ 0;
    }

    /// The key by which peers name segments.
    struct urma_token_id_t (size = 40) {
        urma_ctx: *mut urma_context_t = 0;
        token_id: u32 = 8;
        handle: u64 = 16;
        r#ref: urma_ref_t = 24;
        flag: urma_token_id_flag_t = 32;
    }

    /// The flags of a registration.
    flags urma_reg_seg_flag_t (u32, size = 4) {
        token_policy: 3 @ 0;
        cacheable: 1 @ 3;
        dsva: 1 @ 4;
        access: 6 @ 5;
        non_pin: 1 @ 11;
        user_iova: 1 @ 12;
        token_id_valid: 1 @ 13;
    }

    /// The memory to register.
    struct urma_seg_cfg_t (size = 48) {
        va: u64 = 0;
        len: u64 = 8;
        token_id: *mut urma_token_id_t = 16;
        token_value: urma_token_t = 24;
        flag: urma_reg_seg_flag_t = 28;
        user_ctx: u64 = 32;
        iova: u64 = 40;
    }

    /// The attributes of a segment.
    flags urma_seg_attr_t (u32, size = 4) {
        token_policy: 3 @ 0;
        cacheable: 1 @ 3;
        dsva: 1 @ 4;
        access: 6 @ 5;
        non_pin: 1 @ 11;
        user_iova: 1 @ 12;
        user_token_id: 1 @ 13;
        has_user_info: 1 @ 14, B081 = absent, V25_12 = absent;
    }

    /// Describes a segment to a peer.
    struct urma_seg_t (size = 48) {
        ubva: urma_ubva_t = 0;
        len: u64 = 32;
        attr: urma_seg_attr_t = 40;
        token_id: u32 = 44;
    }

    /// The flags of a segment's import.
    flags urma_import_seg_flag_t (u32, size = 4) {
        cacheable: 1 @ 0;
        access: 6 @ 1;
        mapping: 1 @ 7;
    }

    /// A registered or imported segment.
    struct urma_target_seg_t (size = 88) {
        seg: urma_seg_t = 0;
        user_ctx: u64 = 48;
        mva: u64 = 56;
        urma_ctx: *mut urma_context_t = 64;
        token_id: *mut urma_token_id_t = 72;
        handle: u64 = 80;
    }

    /// Names a remote segment that was not imported.
    struct urma_user_tseg_t (size = 12) {
        attr: urma_seg_attr_t = 0;
        token_id: u32 = 4;
        token_value: urma_token_t = 8;
    }

    /// A limit on named regions and queues, which no function takes.
    constants region_limits (usize) {
        UR_NAME_MAX_LEN = 256;
        JFR_NAME_MAX_LEN = 256;
        URMA_MAX_SEGS_PER_UR_OPT = 64;
    }

    /// The attributes of a named region.
    flags urma_ur_attr_t (u32, size = 4) {}

    /// The flags of a named region's import.
    flags urma_import_ur_flag_t (u32, size = 4) {
        mapping: 2 @ 0;
    }

    /// A named region.
    struct urma_ur_t (size = 288) {
        name: [c_char; 256] = 0;
        size: u64 = 256;
        attr: urma_ur_attr_t = 264;
        token: u64 = 272;
        user_ctx: u64 = 280;
    }

    /// An imported named region.
    struct urma_target_ur_t (size = 288) {
        name: [c_char; 256] = 0;
        size: u64 = 256;
        flag: urma_import_ur_flag_t = 264;
        tseg_list: *mut *mut urma_target_seg_t = 272;
        cnt: u32 = 280;
    }

    /// One segment of a named region.
    struct urma_seg_info_t (size = 56) {
        seg: urma_seg_t = 0;
        idx_in_ur: u32 = 48;
    }

    /// Describes a named region.
    struct urma_ur_info_t (size = 272) {
        name: [c_char; 256] = 0;
        size: u64 = 256;
        attr: urma_ur_attr_t = 264;
        cnt: u32 = 268;
        seg_list: [urma_seg_info_t; 0] = 272;
    }

    /// Describes a named JFR.
    struct urma_jfr_info_t (size = 280) {
        name: [c_char; 256] = 0;
        eid: urma_eid_t = 256;
        uasid: u32 = 272;
        id: u32 = 276;
    }
}
