//! The dice of a context: whether, and how far, to take each freedom.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::budget::Budgets;
use super::journal::Journal;
use super::table::Kind;
use crate::time::Instant;

/// Long enough for another process to be woken, and far below the shortest `err_timeout`.
const LONGEST_DELAY: Duration = Duration::from_millis(4);
const SHORTEST_DELAY: Duration = Duration::from_micros(40);
/// A program's first requests are delayed the longest. Later ones share what is earned.
const DELAY_BURST: Duration = Duration::from_millis(128);

/// How many of the requests that are about to start come from a new place in the program.
#[derive(Clone, Default)]
pub(super) struct Newcomers(Arc<AtomicUsize>);

impl Newcomers {
    pub(super) fn announce(&self, count: usize) {
        self.0.fetch_max(count, Relaxed);
    }

    fn take_one(&self) -> bool {
        (self
            .0
            .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)))
        .is_ok()
    }
}

pub(crate) struct Freedoms {
    journal: Journal,
    rng: SmallRng,
    delays: Budgets,
    newcomers: Newcomers,
}

impl Freedoms {
    pub(super) fn new(journal: Journal, seed: u64, newcomers: Newcomers) -> Self {
        Self {
            journal,
            rng: SmallRng::seed_from_u64(seed),
            delays: Budgets::new(DELAY_BURST, true),
            newcomers,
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
        let is_new = self.newcomers.take_one();
        let budget = self.delays.for_place(is_new);
        let longest = budget.available(now.since(Instant::START)) / 32;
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
        self.delays.for_place(is_new).spend(delay);
        Some(delay)
    }
}
