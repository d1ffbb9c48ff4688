//! The library's own latency statistics.

use super::*;

declare! {
    /// A limit of the statistics.
    constants perf_limits (u32, U) {
        URMA_PERF_THREAD_MAX_NUM = 128, V25_12 = absent;
        URMA_PERF_BUCKET_MAX_NUM = 32, Current = absent, V25_12 = absent;
        URMA_PERF_MAX_THRESH_NS = 1000000, Current = absent, V25_12 = absent;
    }

    /// A kind of call that is timed.
    enum urma_perf_record_type_t (u32) {
        UB_JETTY_POST_SEND = 0, V25_12 = absent;
        BOND_JETTY_POST_SEND = 1, V25_12 = absent;
        UB_JFS_POST_SEND = 2, V25_12 = absent;
        BOND_JFS_POST_SEND = 3, V25_12 = absent;
        UB_JETTY_POST_RECV = 4, V25_12 = absent;
        BOND_JETTY_POST_RECV = 5, V25_12 = absent;
        UB_POST_JFR_RECV = 6, V25_12 = absent;
        BOND_POST_JFR_RECV = 7, V25_12 = absent;
        UB_POLL_JFC = 8, V25_12 = absent;
        BOND_POLL_JFC = 9, V25_12 = absent;
        UB_WAIT_JFC = 10, V25_12 = absent;
        BOND_WAIT_JFC = 11, V25_12 = absent;
        UB_ACK_JFC = 12, V25_12 = absent;
        UB_REARM_JFC = 13, V25_12 = absent;
        BOND_REARM_JFC = 14, V25_12 = absent;
        URMA_PERF_RECORD_TYPE_MAX = 15, V25_12 = absent;
    }

    /// The latencies of one kind of call.
    inner_struct urma_perf_stats_type_record (size = 64) {
        r#type: urma_perf_record_type_t = 0;
        sample_num: u64 = 8;
        average: u64 = 16;
        mininum: u64 = 24;
        maxinum: u64 = 32;
        p90: u64 = 40;
        p99: u64 = 48;
        p9999: u64 = 56;
    }

    /// The latencies of every kind of call.
    struct urma_perf_stats_t (size = 968, V25_12 = absent) {
        retry_count: u64 = 0;
        type_record: [urma_perf_stats_type_record; 15] = 8;
    }

    /// The bounds of the latency buckets.
    struct urma_perf_attr_t (size = 264, Current = absent, V25_12 = absent) {
        thresh_num: u32 = 0;
        thresh_array: [u64; 32] = 8;
    }
}
