//! Why a request failed: its status, and the cause for the log.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use urma_provider_api::CrStatus;

use super::report::Topic;
use crate::limits::Limit;
use crate::wire::Refusal;
use crate::wire::datagram::VERSION;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    Refused(Refusal),
    TooLong(Limit),
    NoLocalSegment,
    OutsideLocalSegment {
        addr: u64,
        len: u32,
    },
    Unregistered,
    OneSidedOnUm,
    ImpossibleId,
    OtherUasid {
        imported: u32,
        found: u32,
    },
    ReceiveTooShort {
        message: u32,
        receive: u64,
    },
    RnrExhausted {
        retries: u8,
    },
    TimedOut {
        peer: SocketAddr,
        after: Duration,
    },
    PeerGone {
        peer: SocketAddr,
    },
    OtherVersion {
        peer: SocketAddr,
        version: u8,
    },
    BadAnswer,
    Flushed,
    PortDown,
    Injected(CrStatus),
    /// An injected fault that its whole queue shares.
    QueueBroken,
}

impl Failure {
    pub(super) fn status(self) -> CrStatus {
        match self {
            Self::Refused(refusal) => refusal.status(),
            Self::TooLong(_) | Self::ReceiveTooShort { .. } => CrStatus::LOC_LEN_ERR,
            Self::NoLocalSegment | Self::OutsideLocalSegment { .. } | Self::Unregistered => {
                CrStatus::LOC_ACCESS_ERR
            }
            Self::OneSidedOnUm => CrStatus::UNSUPPORTED_OPCODE_ERR,
            Self::ImpossibleId | Self::OtherUasid { .. } => CrStatus::REM_ACCESS_ABORT_ERR,
            Self::RnrExhausted { .. } => CrStatus::RNR_RETRY_CNT_EXC_ERR,
            Self::TimedOut { .. } | Self::PeerGone { .. } => CrStatus::ACK_TIMEOUT_ERR,
            Self::OtherVersion { .. } => CrStatus::REM_UNSUPPORTED_REQ_ERR,
            Self::BadAnswer => CrStatus::REM_RESP_LEN_ERR,
            Self::Flushed | Self::QueueBroken => CrStatus::WR_FLUSH_ERR,
            Self::PortDown => CrStatus::LOC_ACCESS_ERR,
            Self::Injected(status) => status,
        }
    }

    pub(super) fn topic(self) -> Topic {
        if self == Self::Flushed {
            Topic::Flush
        } else {
            Topic::Completion
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.status())?;
        match *self {
            Self::Refused(refusal) => f.write_str(refusal.text()),
            Self::TooLong(Limit { max, rule }) => {
                write!(f, "it is longer than the maximum of {max} bytes [{rule}]")
            }
            Self::NoLocalSegment => f.write_str("a local SGE names no segment, and is not inline"),
            Self::OutsideLocalSegment { addr, len } => write!(
                f,
                "the local SGE of {len} bytes at {addr:#x} is outside its segment"
            ),
            Self::Unregistered => f.write_str("a local segment has been unregistered"),
            Self::OneSidedOnUm => f.write_str("UM has only SENDs"),
            Self::ImpossibleId => f.write_str("no queue has that id: ids run from 1 to 65535"),
            Self::OtherUasid { imported, found } => write!(
                f,
                "the import has uasid {imported:#x}, but that id now belongs to a context with uasid {found:#x}; the imported queue has gone"
            ),
            Self::ReceiveTooShort { message, receive } => {
                write!(f, "a message of {message} bytes met a receive of {receive}")
            }
            Self::RnrExhausted { retries } => write!(
                f,
                "the target had no receive posted, through rnr_retry={retries}"
            ),
            Self::TimedOut { peer, after } => write!(
                f,
                "UDP {peer} did not answer for {after:?}; check that the peer runs, has the same port base, and is not behind a firewall"
            ),
            Self::PeerGone { peer } => {
                write!(f, "the context at UDP {peer} has been deleted or restarted")
            }
            Self::OtherVersion { peer, version } => write!(
                f,
                "UDP {peer} speaks wire version {version} and this side {VERSION}; use the same soft-urma release on both"
            ),
            Self::BadAnswer => f.write_str("the target's answer does not fit the request"),
            Self::Flushed => f.write_str("its queue was stopped"),
            Self::PortDown => f.write_str("the local port is down [udma: TMO-7]"),
            Self::Injected(_) | Self::QueueBroken => f.write_str("an injected fault"),
        }
    }
}
