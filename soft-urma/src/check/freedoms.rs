//! The dice of a context: whether, and how far, to take each freedom.

use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::budget::Budget;
use super::journal::Journal;
use super::table::Kind;
use crate::time::Instant;

/// Long enough for another process to be woken, and far below the shortest `err_timeout`.
const LONGEST_DELAY: Duration = Duration::from_millis(4);
const SHORTEST_DELAY: Duration = Duration::from_micros(40);
/// A program's first requests are delayed the longest. Later ones share what is earned.
const DELAY_BURST: Duration = Duration::from_millis(128);

pub(crate) struct Freedoms {
    journal: Journal,
    rng: SmallRng,
    delays: Budget,
}

impl Freedoms {
    pub(super) fn new(journal: Journal, seed: u64) -> Self {
        Self {
            journal,
            rng: SmallRng::seed_from_u64(seed),
            delays: Budget::new(DELAY_BURST, true),
        }
    }

    /// Whether this run may take the freedom at all.
    pub(crate) fn has(&self, freedom: Kind) -> bool {
        self.journal.takes(freedom)
    }

    /// Takes the freedom, `eighths` times in eight.
    pub(crate) fn take(&mut self, freedom: Kind, eighths: u32) -> bool {
        let taken = self.has(freedom) && self.rng.random_ratio(eighths, 8);
        if taken {
            self.journal.note_taken(freedom);
        }
        taken
    }

    /// Which of `count` things to take in place of the first.
    pub(crate) fn pick(&mut self, freedom: Kind, count: usize) -> usize {
        if count > 1 && self.take(freedom, 7) {
            self.rng.random_range(1..count)
        } else {
            0
        }
    }

    /// For how long to hold something back, `eighths` times in eight.
    pub(crate) fn delay(&mut self, freedom: Kind, eighths: u32, now: Instant) -> Option<Duration> {
        let longest = self.delays.available(now.since(Instant::START)) / 32;
        if longest < SHORTEST_DELAY || !self.take(freedom, eighths) {
            return None;
        }
        // When delays have become short, a few must still outlast a peer's waking.
        let longest = if self.rng.random_ratio(1, 8) {
            8 * longest
        } else {
            longest
        };
        let delay = longest.min(LONGEST_DELAY) * self.rng.random_range(16..=64) / 64;
        self.delays.spend(delay);
        Some(delay)
    }
}
