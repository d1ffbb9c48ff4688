//! Statuses, opcodes, states and event types.

use super::*;

declare! {
    /// The result of a call: 0, or a positive code.
    alias urma_status_t () { c_int }

    /// A result of a call.
    constants statuses (urma_status_t) {
        URMA_SUCCESS = 0;
        URMA_EAGAIN = 11;
        URMA_ENOMEM = 12;
        URMA_ENOPERM = 1;
        URMA_ETIMEOUT = 110;
        URMA_EINVAL = 22;
        URMA_EEXIST = 17;
        URMA_EINPROGRESS = 115, V25_12 = absent;
        URMA_FAIL = 0x1000;
    }

    /// How a request is ordered against earlier ones.
    enum urma_place_order_t (u32) {
        URMA_NO_ORDER = 0;
        URMA_RELAX_ORDER = 1;
        URMA_STRONG_ORDER = 2;
    }

    /// What a send-queue request does.
    enum urma_opcode_t (u32) {
        URMA_OPC_WRITE = 0;
        URMA_OPC_WRITE_IMM = 0x1;
        URMA_OPC_WRITE_NOTIFY = 0x2;
        URMA_OPC_READ = 0x10;
        URMA_OPC_CAS = 0x20;
        URMA_OPC_SWAP = 0x21;
        URMA_OPC_FADD = 0x22;
        URMA_OPC_FSUB = 0x23;
        URMA_OPC_FAND = 0x24;
        URMA_OPC_FOR = 0x25;
        URMA_OPC_FXOR = 0x26;
        URMA_OPC_SEND = 0x40;
        URMA_OPC_SEND_IMM = 0x41;
        URMA_OPC_SEND_INVALIDATE = 0x42;
        URMA_OPC_NOP = 0x51;
        URMA_OPC_WRITE_ATOMIC = 0x60;
        URMA_OPC_FLUSH_DMA = 0x80, B081 = absent, V25_12 = absent;
        URMA_OPC_LAST = 0x81, B081 = 0x61, V25_12 = 0x61;
    }

    /// How a request ended.
    enum urma_cr_status_t (u32) {
        URMA_CR_SUCCESS = 0;
        URMA_CR_UNSUPPORTED_OPCODE_ERR = 1;
        URMA_CR_LOC_LEN_ERR = 2;
        URMA_CR_LOC_OPERATION_ERR = 3;
        URMA_CR_LOC_ACCESS_ERR = 4;
        URMA_CR_REM_RESP_LEN_ERR = 5;
        URMA_CR_REM_UNSUPPORTED_REQ_ERR = 6;
        URMA_CR_REM_OPERATION_ERR = 7;
        URMA_CR_REM_ACCESS_ABORT_ERR = 8;
        URMA_CR_ACK_TIMEOUT_ERR = 9;
        URMA_CR_RNR_RETRY_CNT_EXC_ERR = 10;
        URMA_CR_WR_FLUSH_ERR = 11;
        URMA_CR_WR_SUSPEND_DONE = 12;
        URMA_CR_WR_FLUSH_ERR_DONE = 13;
        URMA_CR_WR_UNHANDLED = 14;
        URMA_CR_LOC_DATA_POISON = 15;
        URMA_CR_REM_DATA_POISON = 16;
    }

    /// What kind of message a receive took.
    enum urma_cr_opcode_t (u32) {
        URMA_CR_OPC_SEND = 0;
        URMA_CR_OPC_SEND_WITH_IMM = 1;
        URMA_CR_OPC_SEND_WITH_INV = 2;
        URMA_CR_OPC_WRITE_WITH_IMM = 3;
        URMA_CR_OPC_FLUSH_WRITE = 4, B081 = absent, V25_12 = absent;
    }

    /// What an asynchronous event reports.
    enum urma_async_event_type_t (u32) {
        URMA_EVENT_JFC_ERR = 0;
        URMA_EVENT_JFS_ERR = 1;
        URMA_EVENT_JFR_ERR = 2;
        URMA_EVENT_JFR_LIMIT = 3;
        URMA_EVENT_JETTY_ERR = 4;
        URMA_EVENT_JETTY_LIMIT = 5;
        URMA_EVENT_JETTY_GRP_ERR = 6;
        URMA_EVENT_PORT_ACTIVE = 7;
        URMA_EVENT_PORT_DOWN = 8;
        URMA_EVENT_DEV_FATAL = 9;
        URMA_EVENT_EID_CHANGE = 10;
        URMA_EVENT_ELR_ERR = 11;
        URMA_EVENT_ELR_DONE = 12;
    }

    /// The state of a JFC.
    enum urma_jfc_state_t (u32) {
        URMA_JFC_STATE_INVALID = 0;
        URMA_JFC_STATE_VALID = 1;
        URMA_JFC_STATE_ERROR = 2;
    }

    /// The state of a jetty or JFS.
    enum urma_jetty_state_t (u32) {
        URMA_JETTY_STATE_RESET = 0;
        URMA_JETTY_STATE_READY = 1;
        URMA_JETTY_STATE_SUSPENDED = 2;
        URMA_JETTY_STATE_ERROR = 3;
    }

    /// The state of a JFR.
    enum urma_jfr_state_t (u32) {
        URMA_JFR_STATE_RESET = 0;
        URMA_JFR_STATE_READY = 1;
        URMA_JFR_STATE_ERROR = 2;
    }
}
