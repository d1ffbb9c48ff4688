//! Why a target refused an operation. The cause travels, so that the initiator's log can name it.

use urma_provider_api::CrStatus;

macro_rules! refusals {
    ($($name:ident = $code:literal, $status:ident, $text:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Refusal {
            $($name = $code,)*
        }

        impl Refusal {
            pub(crate) fn from_wire(code: u8) -> Self {
                match code {
                    $($code => Self::$name,)*
                    _ => Self::Other,
                }
            }

            pub(crate) fn status(self) -> CrStatus {
                match self {
                    $(Self::$name => CrStatus::$status,)*
                }
            }

            pub(crate) fn text(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

refusals! {
    Other = 0, REM_OPERATION_ERR, "the target could not carry it out";
    NoSegment = 1, REM_ACCESS_ABORT_ERR, "the target's context has no segment with that token id";
    WrongToken = 2, REM_ACCESS_ABORT_ERR, "the token does not match the segment's";
    OutOfRange = 3, REM_ACCESS_ABORT_ERR, "the range is outside the segment";
    NoReadRight = 4, REM_ACCESS_ABORT_ERR, "the segment does not grant the READ right";
    NoWriteRight = 5, REM_ACCESS_ABORT_ERR, "the segment does not grant the WRITE right";
    NoAtomicRight = 6, REM_ACCESS_ABORT_ERR, "the segment does not grant the ATOMIC right";
    Revoked = 7, REM_ACCESS_ABORT_ERR, "a SEND_INVALIDATE has revoked the segment's token id";
    Misaligned = 8, REM_UNSUPPORTED_REQ_ERR, "an atomic's address must be a multiple of its width";
    NoQueue = 9, REM_ACCESS_ABORT_ERR, "the target has no queue of that kind with that id";
    WrongQueueToken = 10, REM_ACCESS_ABORT_ERR, "the token does not match the receiving queue's";
    WrongMode = 11, REM_ACCESS_ABORT_ERR, "the receiving queue has another transport mode";
    QueueStopped = 12, REM_ACCESS_ABORT_ERR, "the receiving queue is in ERROR or RESET";
    BoundElsewhere = 13, REM_ACCESS_ABORT_ERR, "the receiving jetty is bound to another";
    NoMember = 14, REM_ACCESS_ABORT_ERR, "the jetty group has no member that can receive";
    ReceiveTooShort = 15, REM_UNSUPPORTED_REQ_ERR, "the posted receive is shorter than the message";
    ReceiveUnregistered = 16, REM_ACCESS_ABORT_ERR, "the posted receive is outside a registered segment";
}
