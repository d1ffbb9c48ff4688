//! Values for flag bits, and the names of queue options.

use super::*;

declare! {
    /// A token policy.
    constants token_policies (u32) {
        URMA_TOKEN_NONE = 0;
        URMA_TOKEN_PLAIN_TEXT = 1;
        URMA_TOKEN_SIGNED = 2;
        URMA_TOKEN_ALL_ENCRYPTED = 3;
        URMA_TOKEN_RESERVED = 4;
    }

    /// A right of access to a segment.
    constants access (u32) {
        URMA_ACCESS_LOCAL_ONLY = 0x1;
        URMA_ACCESS_READ = 0x2;
        URMA_ACCESS_WRITE = 0x4;
        URMA_ACCESS_ATOMIC = 0x8;
    }

    /// A value for a segment's flags.
    constants segment_flags (u32) {
        URMA_TOKEN_ID_INVALID = 0;
        URMA_TOKEN_ID_VALID = 1;
        URMA_DSVA_DISABLE = 0;
        URMA_DSVA_ENABLE = 1;
        URMA_NON_CACHEABLE = 0;
        URMA_CACHEABLE = 1;
        URMA_LOCAL_MEMORY = 0;
        URMA_REMOTE_MEMORY = 1;
        URMA_SEG_NOMAP = 0;
        URMA_SEG_MAPPED = 1;
        URMA_ADDR_TYPE_MVA = 0;
        URMA_ADDR_TYPE_UBVA = 1;
    }

    /// A value for a request's flags.
    constants request_flags (u32) {
        URMA_COMPLETE_ENABLE = 1;
        URMA_COMPLETE_DISABLE = 0;
        URMA_COMPLETE_TYPE_JFC = 0;
        URMA_COMPLETE_TYPE_CF = 1;
        URMA_DEPENDENCY_NONE = 0;
        URMA_DEPENDENCY_FIRST = 1;
        URMA_DEPENDENCY_DELAY = 2;
        URMA_NOTIFY_DISABLE = 0;
        URMA_NOTIFY_ENABLE = 1;
        URMA_NOTIFY_TYPE_JFC = 0;
        URMA_NOTIFY_TYPE_RVA = 1;
        URMA_INLINE_DISABLE = 0;
        URMA_INLINE_ENABLE = 1;
        URMA_SOLICITED_DISABLE = 0;
        URMA_SOLICITED_ENABLE = 1;
        URMA_FENCE_DISABLE = 0;
        URMA_FENCE_ENABLE = 1;
        URMA_REGULAR = 1;
        URMA_IRREGULAR = 0;
        URMA_NONPOST_LS = 0;
        URMA_POST_LS = 1;
    }

    /// A value for a queue's flags.
    constants queue_flags (u32) {
        URMA_NO_TAG_MATCHING = 0;
        URMA_WITH_TAG_MATCHING = 1;
        URMA_NO_SHARE_JFR = 0;
        URMA_SHARE_JFR = 1;
    }

    /// A usual value for a queue's configuration.
    constants queue_settings (u8) {
        URMA_TYPICAL_RNR_RETRY = 7;
        URMA_TYPICAL_ERR_TIMEOUT = 17;
        URMA_TYPICAL_MIN_RNR_TIMER = 12;
        URMA_MAX_PRIORITY = 15;
    }

    /// An option of a JFS, or of a jetty's send side.
    constants jfs_options (u64) {
        URMA_JFS_DEPTH = 0x1, V25_12 = absent;
        URMA_JFS_FLAG = 0x2, V25_12 = absent;
        URMA_JFS_TRANS_MODE = 0x3, V25_12 = absent;
        URMA_JFS_PRIORITY = 0x4, V25_12 = absent;
        URMA_JFS_MAX_SGE = 0x5, V25_12 = absent;
        URMA_JFS_MAX_RSGE = 0x6, V25_12 = absent;
        URMA_JFS_MAX_INLINE_DATA = 0x7, V25_12 = absent;
        URMA_JFS_RNR_RETRY = 0x8, V25_12 = absent;
        URMA_JFS_ERR_TIMEOUT = 0x9, V25_12 = absent;
        URMA_JFS_BIND_JFC = 0xa, V25_12 = absent;
        URMA_JFS_USER_CTX = 0xb, V25_12 = absent;
        URMA_JFS_SQE_BASE_ADDR = 0xc, V25_12 = absent;
        URMA_JFS_ID = 0xd, V25_12 = absent;
        URMA_JFS_DB_ADDR = 0xe, V25_12 = absent;
        URMA_JFS_DB_STATUS = 0xf, V25_12 = absent;
        URMA_JFS_PI = 0x10, V25_12 = absent;
        URMA_JFS_PI_TYPE = 0x11, V25_12 = absent;
        URMA_JFS_CI = 0x12, V25_12 = absent;
        URMA_JFS_FULL_CTX = 0x13, V25_12 = absent;
    }

    /// An option of a JFR.
    constants jfr_options (u64) {
        URMA_JFR_DEPTH = 0x1001, V25_12 = absent;
        URMA_JFR_FLAG = 0x1002, V25_12 = absent;
        URMA_JFR_TRANS_MODE = 0x1003, V25_12 = absent;
        URMA_JFR_MAX_SGE = 0x1004, V25_12 = absent;
        URMA_JFR_MIN_RNR_TIMER = 0x1005, V25_12 = absent;
        URMA_JFR_BIND_JFC = 0x1006, V25_12 = absent;
        URMA_JFR_TOKEN_VALUE = 0x1007, V25_12 = absent;
        URMA_JFR_USER_CTX = 0x1008, V25_12 = absent;
        URMA_JFR_RQE_BASE_ADDR = 0x1009, V25_12 = absent;
        URMA_JFR_ID = 0x100a, V25_12 = absent;
        URMA_JFR_DB_ADDR = 0x100b, V25_12 = absent;
        URMA_JFR_DB_STATUS = 0x100c, V25_12 = absent;
        URMA_JFR_PI = 0x100d, V25_12 = absent;
        URMA_JFR_PI_TYPE = 0x100e, V25_12 = absent;
        URMA_JFR_CI = 0x100f, V25_12 = absent;
        URMA_JFR_FULL_CTX = 0x1010, V25_12 = absent;
    }

    /// An option of a JFC.
    constants jfc_options (u64) {
        URMA_JFC_DEPTH = 0x2001, V25_12 = absent;
        URMA_JFC_CEQN = 0x2002, V25_12 = absent;
        URMA_JFC_FLAG = 0x2003, V25_12 = absent;
        URMA_JFC_BIND_JFCE = 0x2004, V25_12 = absent;
        URMA_JFC_USER_CTX = 0x2005, V25_12 = absent;
        URMA_JFC_CQE_BASE_ADDR = 0x2006, V25_12 = absent;
        URMA_JFC_ID = 0x2007, V25_12 = absent;
        URMA_JFC_DB_ADDR = 0x2008, V25_12 = absent;
        URMA_JFC_DB_STATUS = 0x2009, V25_12 = absent;
        URMA_JFC_PI = 0x200a, V25_12 = absent;
        URMA_JFC_PI_TYPE = 0x200b, V25_12 = absent;
        URMA_JFC_CI = 0x200c, V25_12 = absent;
        URMA_JFC_FULL_CTX = 0x200d, V25_12 = absent;
    }

    /// An option of a jetty.
    constants jetty_options (u64) {
        URMA_JETTY_ID = 0x3001, V25_12 = absent;
        URMA_JETTY_FLAG = 0x3002, V25_12 = absent;
        URMA_JETTY_BIND_JFR = 0x3003, V25_12 = absent;
        URMA_JETTY_BIND_RX_JFC = 0x3004, V25_12 = absent;
        URMA_JETTY_BIND_JTG = 0x3005, V25_12 = absent;
        URMA_JETTY_USER_CTX = 0x3006, V25_12 = absent;
        URMA_JETTY_FULL_CTX = 0x3007, V25_12 = absent;
    }
}
