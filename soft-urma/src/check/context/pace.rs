//! Whether a program had time, between two posts, to learn of the first one's end by other means.
//!
//! The library does not see a TCP message or a barrier, but it sees the wait for one.

use std::time::Duration;

/// Less than a request and a word from its target take together.
const PAUSE: Duration = Duration::from_micros(20);

thread_local! {
    /// Its address tells threads apart, and unlike `thread::current` it serves any thread.
    static THREAD: u8 = const { 0 };
}

/// Requests of one moment were posted by one thread, with no pause between them.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    thread: usize,
    pauses: u64,
}

impl Moment {
    pub(super) fn is_same_thread(self, other: Self) -> bool {
        self.thread == other.thread
    }
}

/// The pauses between a queue's posts.
#[derive(Default)]
pub(super) struct Pace {
    last_post: Duration,
    pauses: u64,
    /// Requests that are held back make a waiting program pause. Others may be too quick for that.
    has_waited: bool,
}

impl Pace {
    pub(super) fn begin_post(&mut self, now: Duration) {
        self.pauses += u64::from(self.is_pausing(now));
    }

    pub(super) fn is_pausing(&self, now: Duration) -> bool {
        now.saturating_sub(self.last_post) > PAUSE
    }

    pub(super) fn end_post(&mut self, now: Duration) {
        self.last_post = now;
    }

    pub(super) fn moment(&self) -> Moment {
        Moment {
            thread: THREAD.with(|byte| std::ptr::from_ref(byte).addr()),
            pauses: self.pauses,
        }
    }

    /// Once a program has paused between two requests in conflict, it is taken to wait each time.
    pub(super) fn may_have_waited_since(&mut self, earlier: Moment) -> bool {
        self.has_waited |= earlier.pauses != self.pauses;
        self.has_waited
    }
}
