//! The time of a context: the real one, or a simulation's.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{self, Duration, SystemTime};

use crate::sync::atomic::AtomicU64;
use crate::sync::monotonic_nanos;
use crate::time::Instant;

#[derive(Clone)]
pub(crate) struct Clock {
    start: time::Instant,
    /// The same moment, as [`monotonic_nanos`] gives it.
    start_nanos: u64,
    /// Its start, as the time since 1970.
    start_date: Duration,
    /// Nanoseconds of virtual time.
    simulated: Option<Arc<AtomicU64>>,
}

impl Clock {
    pub(crate) fn real() -> Self {
        let start_date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            start: time::Instant::now(),
            start_nanos: monotonic_nanos(),
            start_date,
            simulated: None,
        }
    }

    pub(crate) fn simulated() -> Self {
        Self {
            start: time::Instant::now(),
            start_nanos: monotonic_nanos(),
            start_date: Duration::ZERO,
            simulated: Some(Arc::default()),
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        match &self.simulated {
            Some(nanos) => Instant::from_nanos(nanos.load(Ordering::Relaxed)),
            None => Instant::from_nanos(monotonic_nanos() - self.start_nanos),
        }
    }

    /// Moves a simulated clock forward.
    pub(crate) fn advance_to(&self, time: Instant) {
        if let Some(nanos) = &self.simulated {
            nanos.fetch_max(time.nanos(), Ordering::Relaxed);
        }
    }

    pub(crate) fn now_as_std(&self) -> time::Instant {
        self.start + self.now().since(Instant::START)
    }

    /// The time since 1970.
    pub(crate) fn date(&self) -> Duration {
        self.start_date + self.now().since(Instant::START)
    }
}
