//! How calls fail.

use std::borrow::Cow;

use crate::Cr;

status_code! {
    /// `urma_status_t`: an errno value, or [`FAIL`](Self::FAIL). Always positive.
    pub struct Status(i32) {
        /// The call succeeded.
        SUCCESS = 0,
        /// The object's mode or state forbids the call (`EPERM`).
        ENOPERM = 1,
        /// The device could not be read.
        EIO = 5,
        /// The call may succeed later.
        EAGAIN = 11,
        /// A queue is full, or a resource has run out.
        ENOMEM = 12,
        /// It exists already.
        EEXIST = 17,
        /// There is no such device.
        ENODEV = 19,
        /// An argument is wrong, or the provider lacks the call (INIT-6).
        EINVAL = 22,
        /// The time ran out (`ETIMEDOUT`).
        ETIMEOUT = 110,
        /// The call goes on in the background.
        EINPROGRESS = 115,
        /// Any other failure.
        FAIL = 0x1000,
    }
}

/// A refused call or a failed request: the status that liburma would return, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason} ({status})")]
pub struct Error {
    status: Status,
    reason: Cow<'static, str>,
    record: Option<Box<Cr>>,
}

impl Error {
    /// An error with this status. A `&'static str` reason allocates nothing.
    pub fn new(status: Status, reason: impl Into<Cow<'static, str>>) -> Self {
        Self {
            status,
            reason: reason.into(),
            record: None,
        }
    }

    /// The [`FAIL`](Status::FAIL) of a request or a receive that ended with this record.
    pub fn failed(cr: Cr) -> Self {
        let kind = if cr.is_recv() { "receive" } else { "request" };
        let reason = format!("{kind} {} ended with {}", cr.user_ctx, cr.status);
        Self {
            record: Some(Box::new(cr)),
            ..Self::new(Status::FAIL, reason)
        }
    }

    /// An [`EINVAL`](Status::EINVAL).
    pub fn invalid(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Status::EINVAL, reason)
    }

    /// What a call gives when the provider lacks its slot (INIT-6).
    pub fn unsupported(slot: &str) -> Self {
        Self::invalid(format!("this provider does not support {slot}"))
    }

    /// The status that a C caller would see.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The cause, in the caller's terms.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The record of the request that failed, whose status says how. A refused call has none.
    pub fn record(&self) -> Option<&Cr> {
        self.record.as_deref()
    }

    /// This error, as that of element `index` of a list.
    pub fn at(self, index: usize) -> ListError {
        ListError { index, error: self }
    }
}

/// A post or a batch delete that stopped part-way. The elements before `index` took effect.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("element {index} of the list: {error}")]
#[non_exhaustive]
pub struct ListError {
    /// The first element that did not take effect: C's `bad_wr`.
    pub index: usize,
    /// Why it was refused.
    pub error: Error,
}

impl From<ListError> for Error {
    fn from(list: ListError) -> Self {
        match list.index {
            0 => list.error,
            _ => Self::new(
                list.error.status,
                format!("element {}: {}", list.index, list.error.reason),
            ),
        }
    }
}

/// The result of a URMA call.
pub type Result<T, E = Error> = std::result::Result<T, E>;
