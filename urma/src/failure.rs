//! Errors that give back what the call was handed.

use std::fmt;

use crate::Error;

/// An [`Error`] from a call that took something by value, such as a buffer. `?` turns it into the
/// plain error.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure<T> {
    /// What went wrong. For a request that was posted, this has its [record](Error::record).
    pub error: Error,
    /// What the call was handed, unless the device may still be using it.
    pub returned: Option<T>,
}

impl<T> Failure<T> {
    pub(crate) fn new(error: Error, returned: impl Into<Option<T>>) -> Self {
        let returned = returned.into();
        Self { error, returned }
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Failure<U> {
        Failure::new(self.error, self.returned.map(change))
    }
}

impl<T> fmt::Display for Failure<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T: fmt::Debug> std::error::Error for Failure<T> {}

impl<T> From<Failure<T>> for Error {
    fn from(failure: Failure<T>) -> Self {
        failure.error
    }
}
