//! What the library keeps of the options that were set on a queue before its activation.

use super::*;

declare! {
    /// The number of spare words after a queue's options.
    constants spare_words (usize) {
        URMA_OPT_REVERSED_NUM = 4, V25_12 = absent;
    }

    /// Marks an option as set.
    constants option_masks (u64, ULL) {
        URMA_JFS_SQE_BASE_ADDR_MASK = 0x1, V25_12 = absent;
        URMA_JFS_ID_MASK = 0x2, V25_12 = absent;
        URMA_JFS_DB_ADDR_MASK = 0x4, V25_12 = absent;
        URMA_JFS_DB_STATUS_MASK = 0x8, V25_12 = absent;
        URMA_JFS_PI_MASK = 0x10, V25_12 = absent;
        URMA_JFS_PI_TYPE_MASK = 0x20, V25_12 = absent;
        URMA_JFS_CI_MASK = 0x40, V25_12 = absent;
        URMA_JFR_RQE_BASE_ADDR_MASK = 0x1, V25_12 = absent;
        URMA_JFR_ID_MASK = 0x2, V25_12 = absent;
        URMA_JFR_DB_ADDR_MASK = 0x4, V25_12 = absent;
        URMA_JFR_DB_STATUS_MASK = 0x8, V25_12 = absent;
        URMA_JFR_PI_MASK = 0x10, V25_12 = absent;
        URMA_JFR_PI_TYPE_MASK = 0x20, V25_12 = absent;
        URMA_JFR_CI_MASK = 0x40, V25_12 = absent;
        URMA_JFC_CQE_BASE_ADDR_MASK = 0x1, V25_12 = absent;
        URMA_JFC_ID_MASK = 0x2, V25_12 = absent;
        URMA_JFC_DB_ADDR_MASK = 0x4, V25_12 = absent;
        URMA_JFC_DB_STATUS_MASK = 0x8, V25_12 = absent;
        URMA_JFC_PI_MASK = 0x10, V25_12 = absent;
        URMA_JFC_PI_TYPE_MASK = 0x20, V25_12 = absent;
        URMA_JFC_CI_MASK = 0x40, V25_12 = absent;
    }

    /// The options that were set on a JFC.
    flags urma_jfc_opt_mask (u64, size = 8, V25_12 = absent) {
        urma_jfc_cqe_base_addr: 1 @ 0;
        urma_jfc_db_addr: 1 @ 1;
        urma_jfc_id: 1 @ 2;
        urma_jfc_pi: 1 @ 3;
        urma_jfc_pi_type: 1 @ 4;
        urma_jfc_ci: 1 @ 5;
        urma_jfc_db_status: 1 @ 6;
    }

    /// The options of a JFC.
    struct urma_jfc_opt_t (size = 80, V25_12 = absent) {
        jfc_opt_mask: urma_jfc_opt_mask = 0;
        is_actived: bool = 8;
        urma_jfc_cqe_base_addr: u64 = 16;
        urma_jfc_id: u32 = 24;
        urma_jfc_db_addr: u64 = 32;
        urma_jfc_db_status: u8 = 40;
        urma_jfc_pi: u16 = 42;
        urma_jfc_pi_type: u16 = 44;
        urma_jfc_ci: u16 = 46;
        reserved: [u64; 4] = 48;
    }

    /// The options that were set on a JFS.
    flags urma_jfs_opt_mask (u64, size = 8, V25_12 = absent) {
        urma_jfs_cqe_base_addr: 1 @ 0;
        urma_jfs_db_addr: 1 @ 1;
        urma_jfs_id: 1 @ 2;
        urma_jfs_pi: 1 @ 3;
        urma_jfs_pi_type: 1 @ 4;
        urma_jfs_ci: 1 @ 5;
        urma_jfs_db_status: 1 @ 6;
    }

    /// The options of a JFS.
    struct urma_jfs_opt_t (size = 80, V25_12 = absent) {
        jfs_opt_mask: urma_jfs_opt_mask = 0;
        is_actived: bool = 8;
        urma_jfs_sqe_base_addr: u64 = 16;
        urma_jfs_id: u32 = 24;
        urma_jfs_db_addr: u64 = 32;
        urma_jfs_db_status: u8 = 40;
        urma_jfs_pi: u16 = 42;
        urma_jfs_pi_type: u16 = 44;
        urma_jfs_ci: u16 = 46;
        reserved: [u64; 4] = 48;
    }

    /// The options that were set on a JFR.
    flags urma_jfr_opt_mask (u64, size = 8, V25_12 = absent) {
        urma_jfr_cqe_base_addr: 1 @ 0;
        urma_jfr_db_addr: 1 @ 1;
        urma_jfr_id: 1 @ 2;
        urma_jfr_pi: 1 @ 3;
        urma_jfr_pi_type: 1 @ 4;
        urma_jfr_ci: 1 @ 5;
        urma_jfr_db_status: 1 @ 6;
    }

    /// The options of a JFR.
    struct urma_jfr_opt_t (size = 80, V25_12 = absent) {
        jfr_opt_mask: urma_jfr_opt_mask = 0;
        is_actived: bool = 8;
        urma_jfr_rqe_base_addr: u64 = 16;
        urma_jfr_id: u32 = 24;
        urma_jfr_db_addr: u64 = 32;
        urma_jfr_db_status: u8 = 40;
        urma_jfr_pi: u16 = 42;
        urma_jfr_pi_type: u16 = 44;
        urma_jfr_ci: u16 = 46;
        reserved: [u64; 4] = 48;
    }

    /// The options of a jetty.
    struct urma_jetty_opt_t (size = 120, V25_12 = absent) {
        is_actived: bool = 0;
        jfs_opt: urma_jfs_opt_t = 8;
        reserved: [u64; 4] = 88;
    }
}
