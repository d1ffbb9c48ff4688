//! Time as the engine sees it: a number that is passed in.

use std::ops::Add;
use std::time::Duration;

/// Nanoseconds since the clock's start, real or virtual.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Instant(u64);

impl Instant {
    /// Always in the past.
    pub(crate) const START: Self = Self(0);
    /// Always in the future: a timer that is off.
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(crate) fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub(crate) fn nanos(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this, or zero.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// Brings a timer forward to `at`, unless it is due sooner.
    pub(crate) fn bring_forward(&mut self, at: Self) {
        *self = at.min(*self);
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(
            self.0
                .saturating_add(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)),
        )
    }
}
