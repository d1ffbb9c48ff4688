//! Completion records.

use crate::{JettyId, QueueHandle, Token};

status_code! {
    /// How a request ended: `urma_cr_status_t`.
    pub struct CrStatus(u32) {
        /// It took effect.
        SUCCESS = 0,
        /// The queue's mode lacks the operation.
        UNSUPPORTED_OPCODE_ERR = 1,
        /// The message is too long, for the device or for the receive.
        LOC_LEN_ERR = 2,
        /// The local queue failed.
        LOC_OPERATION_ERR = 3,
        /// A local SGE lies outside a registered segment.
        LOC_ACCESS_ERR = 4,
        /// The reply had the wrong length.
        REM_RESP_LEN_ERR = 5,
        /// The target cannot do this: a misaligned atomic, or a receive that is too short.
        REM_UNSUPPORTED_REQ_ERR = 6,
        /// The target failed to carry it out.
        REM_OPERATION_ERR = 7,
        /// The target refused the token, the range, the right or the queue.
        REM_ACCESS_ABORT_ERR = 8,
        /// The peer did not answer within `err_timeout`. The effect is unknown (TMO-4).
        ACK_TIMEOUT_ERR = 9,
        /// The target had no receive posted, through all of `rnr_retry`.
        RNR_RETRY_CNT_EXC_ERR = 10,
        /// The queue went to ERROR after taking the request up. The effect is unknown (ST-15).
        WR_FLUSH_ERR = 11,
        /// Not a request: marks that the queue is SUSPENDED (ST-8).
        WR_SUSPEND_DONE = 12,
        /// Not a request: marks that the queue is in ERROR and flushed (ST-8).
        WR_FLUSH_ERR_DONE = 13,
        /// The queue never took the request up. Only `flush_*` returns this (ST-10).
        WR_UNHANDLED = 14,
        /// Local memory is corrupt.
        LOC_DATA_POISON = 15,
        /// The target's memory is corrupt.
        REM_DATA_POISON = 16,
    }
}

impl CrStatus {
    /// Whether the record marks a state change, and so belongs to no request.
    pub const fn is_marker(self) -> bool {
        matches!(self, Self::WR_SUSPEND_DONE | Self::WR_FLUSH_ERR_DONE)
    }
}

numbered_enum! {
    /// What consumed a receive.
    pub enum CrOpcode {
        /// A SEND.
        Send = 0 "SEND",
        /// A SEND_IMM.
        SendWithImm = 1 "SEND_WITH_IMM",
        /// A SEND_INVALIDATE.
        SendWithInv = 2 "SEND_WITH_INV",
        /// A WRITE_IMM.
        WriteWithImm = 3 "WRITE_WITH_IMM",
    }
}

flags! {
    /// What a record is about, with the bits of `urma_cr_flag_t`.
    pub struct CrFlags: u8 {
        /// A receive, not a send request: C's `s_r`.
        const RECV = 1 << 0;
        /// `local_id` is a jetty's, not a JFS's or JFR's.
        const JETTY = 1 << 1;
        /// A real record that doubles as the SUSPENDED marker (ST-20).
        const SUSPEND_DONE = 1 << 2;
        /// A real record that doubles as the ERROR marker (ST-20).
        const FLUSH_ERR_DONE = 1 << 3;
    }
}

/// A completion record: `urma_cr_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cr {
    /// How the request ended.
    pub status: CrStatus,
    /// The request's. Meaningless in a marker.
    pub user_ctx: u64,
    /// Direction and kind of queue.
    pub flags: CrFlags,
    /// What consumed the receive; `None` for send requests (CR-4).
    pub opcode: Option<CrOpcode>,
    /// The bytes transferred, on success (CR-6).
    pub completion_len: u32,
    /// The id of the local queue.
    pub local_id: u32,
    /// The local queue: C's `user_data` (CR-3).
    pub queue: Option<QueueHandle>,
    /// The sender, for a receive (CR-8).
    pub remote_id: JettyId,
    /// The value of a SEND_IMM or WRITE_IMM.
    pub imm_data: u64,
    /// The token id that a SEND_INVALIDATE named.
    pub invalid_token_id: u32,
    /// The token that a SEND_INVALIDATE showed.
    pub invalid_token: Token,
    /// The number of the transport path; opaque (CR-9).
    pub tpn: u32,
}

impl Cr {
    /// Whether this completes a receive.
    pub const fn is_recv(&self) -> bool {
        self.flags.contains(CrFlags::RECV)
    }
}
