//! The timers of a channel.

use crate::time::Instant;

#[derive(Clone, Copy)]
pub(super) enum Timer {
    /// Frames that wait for company must leave.
    Send,
    /// An acknowledgement must leave, whether or not a packet carries it.
    Ack,
    /// The peer is asked what it has.
    Probe,
}

pub(super) struct Timers([Instant; 3]);

impl Timers {
    pub(super) fn new() -> Self {
        Self([Instant::NEVER; 3])
    }

    pub(super) fn get(&self, timer: Timer) -> Option<Instant> {
        Some(self.0[timer as usize]).filter(|&at| at != Instant::NEVER)
    }

    pub(super) fn is_due(&self, timer: Timer, now: Instant) -> bool {
        self.0[timer as usize] <= now
    }

    pub(super) fn set(&mut self, timer: Timer, at: Instant) {
        self.0[timer as usize] = at;
    }

    pub(super) fn bring_forward(&mut self, timer: Timer, at: Instant) {
        self.0[timer as usize].bring_forward(at);
    }

    pub(super) fn make_due(&mut self, timer: Timer) {
        self.set(timer, Instant::START);
    }

    pub(super) fn stop(&mut self, timer: Timer) {
        self.set(timer, Instant::NEVER);
    }

    pub(super) fn first(&self) -> Instant {
        self.0.into_iter().fold(Instant::NEVER, Instant::min)
    }

    /// The first that is still ahead. One that is overdue after sending waits for the window.
    pub(super) fn next_after(&self, now: Instant) -> Instant {
        let ahead = self.0.into_iter().filter(|&at| at > now);
        ahead.fold(Instant::NEVER, Instant::min)
    }
}
