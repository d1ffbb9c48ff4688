//! Work requests and completion records.

use super::*;

declare! {
    /// One range of memory.
    struct urma_sge_t (size = 32) {
        addr: u64 = 0;
        len: u32 = 8;
        tseg: *mut urma_target_seg_t = 16;
        user_tseg: *mut urma_user_tseg_t = 24;
    }

    /// A list of ranges.
    struct urma_sg_t (size = 16) {
        sge: *mut urma_sge_t = 0;
        num_sge: u32 = 8;
    }

    /// The flags of a send-queue request. `has_drv_ext` moves between ABIs.
    flags urma_jfs_wr_flag_t (u32, size = 4) {
        place_order: 2 @ 0;
        comp_order: 1 @ 2;
        fence: 1 @ 3;
        solicited_enable: 1 @ 4;
        complete_enable: 1 @ 5;
        inline_flag: 1 @ 6;
        db_bypass: 1 @ 7, V25_12 = absent;
        udf: 1 @ 8, B081 = absent, V25_12 = absent;
        has_drv_ext: 1 @ 9, B081 = 8, V25_12 = absent;
    }

    /// The flags of a receive.
    flags urma_jfr_wr_flag_t (u32, size = 4) {
        complete_type: 1 @ 0;
    }

    /// A READ or WRITE.
    struct urma_rw_wr_t (size = 48) {
        src: urma_sg_t = 0;
        dst: urma_sg_t = 16;
        target_hint: u8 = 32;
        notify_data: u64 = 40;
    }

    /// A SEND.
    struct urma_send_wr_t (size = 40) {
        src: urma_sg_t = 0;
        target_hint: u8 = 16;
        imm_data: u64 = 24;
        tseg: *mut urma_target_seg_t = 32;
    }

    /// The value to compare with, or its address if it exceeds 8 bytes.
    anonymous_union urma_cas_wr_cmp (size = 8) {
        cmp_data: u64 = 0;
        cmp_addr: u64 = 0;
    }

    /// The value to store, or its address if it exceeds 8 bytes.
    anonymous_union urma_cas_wr_swap (size = 8) {
        swap_data: u64 = 0;
        swap_addr: u64 = 0;
    }

    /// A compare-and-swap of `dst`, whose old value goes to `src`.
    struct urma_cas_wr_t (size = 32) {
        dst: *mut urma_sge_t = 0;
        src: *mut urma_sge_t = 8;
        cmp: urma_cas_wr_cmp = 16;
        swap: urma_cas_wr_swap = 24;
    }

    /// The operand, or its address if it exceeds 8 bytes.
    anonymous_union urma_faa_wr_arg (size = 8) {
        operand: u64 = 0;
        operand_addr: u64 = 0;
    }

    /// A fetch-and-modify of `dst`, whose old value goes to `src`.
    struct urma_faa_wr_t (size = 24) {
        dst: *mut urma_sge_t = 0;
        src: *mut urma_sge_t = 8;
        arg: urma_faa_wr_arg = 16;
    }

    /// The part of a request that depends on its opcode.
    anonymous_union urma_jfs_wr_op (size = 48) {
        rw: urma_rw_wr_t = 0;
        send: urma_send_wr_t = 0;
        cas: urma_cas_wr_t = 0;
        faa: urma_faa_wr_t = 0;
    }

    /// A request for a send queue, and the link to the next.
    struct urma_jfs_wr_t (size = 80) {
        opcode: urma_opcode_t = 0;
        flag: urma_jfs_wr_flag_t = 4;
        tjetty: *mut urma_target_jetty_t = 8;
        user_ctx: u64 = 16;
        op: urma_jfs_wr_op = 24;
        next: *mut urma_jfs_wr_t = 72;
    }

    /// A receive, and the link to the next.
    struct urma_jfr_wr_t (size = 32) {
        src: urma_sg_t = 0;
        user_ctx: u64 = 16;
        next: *mut urma_jfr_wr_t = 24;
    }

    /// The flags of a completion: `s_r` marks a receive, `jetty` says that `local_id` is a jetty.
    flags urma_cr_flag_t (u8, size = 1) {
        s_r: 1 @ 0;
        jetty: 1 @ 1;
        suspend_done: 1 @ 2;
        flush_err_done: 1 @ 3;
    }

    /// The token that a SEND invalidated.
    struct urma_cr_token_t (size = 8) {
        token_id: u32 = 0;
        token_value: urma_token_t = 4;
    }

    /// What a receive carries besides its payload, by opcode.
    anonymous_union urma_cr_extra (size = 8) {
        imm_data: u64 = 0;
        invalid_token: urma_cr_token_t = 0;
    }

    /// A completion record.
    struct urma_cr_t (size = 80) {
        status: urma_cr_status_t = 0;
        user_ctx: u64 = 8;
        opcode: urma_cr_opcode_t = 16;
        flag: urma_cr_flag_t = 20;
        completion_len: u32 = 24;
        local_id: u32 = 28;
        remote_id: urma_jetty_id_t = 32;
        extra: urma_cr_extra = 56;
        tpn: u32 = 64;
        user_data: uintptr_t = 72;
    }
}
