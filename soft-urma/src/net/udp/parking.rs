//! Decides when the background thread leaves the busy socket to pollers.
//!
//! A thread that is woken for each datagram adds half to a poller's latency. So while callers poll,
//! it only looks now and then to see that they still do.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::atomic::{AtomicBool, AtomicU32};

/// More polls than an event-driven caller makes between two waits.
pub(crate) const POLLS_THAT_PARK: u32 = 8;
/// The same for posts. One who posts long bursts polls too seldom to be known by that.
const POSTS_THAT_PARK: u32 = 128;
/// So many posts between two looks are a burst, after which the caller will poll again.
const POSTS_OF_A_BURST: u32 = 8;

#[derive(Default)]
pub(super) struct Parking {
    parked: AtomicBool,
    /// Since the thread last looked. Concurrent pollers may lose counts, which does no harm.
    polls: AtomicU32,
    posts: AtomicU32,
}

impl Parking {
    pub(super) fn is_parked(&self) -> bool {
        self.parked.load(SeqCst)
    }

    /// Returns whether the thread must be woken, to park.
    pub(super) fn note_poll(&self) -> bool {
        let polls = self.polls.load(Relaxed).saturating_add(1);
        self.polls.store(polls, Relaxed);
        polls >= POLLS_THAT_PARK && self.park()
    }

    /// As [`note_poll`](Self::note_poll).
    #[inline]
    pub(super) fn note_post(&self) -> bool {
        let posts = self.posts.load(Relaxed).saturating_add(1);
        self.posts.store(posts, Relaxed);
        posts >= POSTS_THAT_PARK && self.park()
    }

    fn park(&self) -> bool {
        !self.is_parked() && !self.parked.swap(true, SeqCst)
    }

    /// Returns whether the thread must be woken, to take over.
    pub(super) fn unpark(&self) -> bool {
        self.polls.store(0, Relaxed);
        self.posts.store(0, Relaxed);
        self.is_parked() && self.parked.swap(false, SeqCst)
    }

    /// Whether anyone has polled since this was last asked.
    pub(super) fn saw_polls(&self) -> bool {
        self.polls.swap(0, Relaxed) > 0
    }

    /// Whether there has been a burst of posts since this was last asked.
    pub(super) fn saw_burst(&self) -> bool {
        self.posts.swap(0, Relaxed) >= POSTS_OF_A_BURST
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_long_burst_of_posts_parks_the_thread_but_not_one_that_a_wait_cuts() {
        let parking = Parking::default();
        let wakes = |posts| (0..posts).filter(|_| parking.note_post()).count();
        assert_eq!(wakes(POSTS_THAT_PARK - 1), 0);
        assert!(!parking.unpark());
        assert_eq!(
            (wakes(POSTS_THAT_PARK - 1), parking.is_parked()),
            (0, false)
        );
        assert_eq!((wakes(POSTS_THAT_PARK), parking.is_parked()), (1, true));

        assert!(parking.saw_burst());
        wakes(POSTS_OF_A_BURST - 1);
        assert!(!parking.saw_burst());
    }
}
