//! Decides when the background thread leaves the busy socket to pollers.
//!
//! A thread that is woken for each datagram adds half to a poller's latency. So while callers poll,
//! it only looks now and then to see that they still do.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::atomic::{AtomicBool, AtomicU32};

/// More polls than an event-driven caller makes between two waits.
pub(crate) const POLLS_THAT_PARK: u32 = 8;

#[derive(Default)]
pub(super) struct Parking {
    parked: AtomicBool,
    /// Since the thread last looked. Concurrent pollers may lose counts, which does no harm.
    polls: AtomicU32,
}

impl Parking {
    pub(super) fn is_parked(&self) -> bool {
        self.parked.load(SeqCst)
    }

    /// Returns whether the thread must be woken, to park.
    pub(super) fn note_poll(&self) -> bool {
        let polls = self.polls.load(Relaxed).saturating_add(1);
        self.polls.store(polls, Relaxed);
        polls >= POLLS_THAT_PARK && !self.is_parked() && !self.parked.swap(true, SeqCst)
    }

    /// Returns whether the thread must be woken, to take over.
    pub(super) fn unpark(&self) -> bool {
        self.polls.store(0, Relaxed);
        self.is_parked() && self.parked.swap(false, SeqCst)
    }

    /// Whether anyone has polled since this was last asked.
    pub(super) fn saw_polls(&self) -> bool {
        self.polls.swap(0, Relaxed) > 0
    }
}
