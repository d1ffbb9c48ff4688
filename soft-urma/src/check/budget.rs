//! Keeps checking to a share of a program's time.

use std::time::Duration;

/// The reserve earns one part in this many of the time that passes. Few calls can draw on it.
const RESERVE_SHARE: u32 = 3;
/// The same for all other calls. Watching, holding back and pausing each have a budget in both
/// processes, and each costs a few times its price, so a stream leaves them about half of its time.
const USUAL_SHARE: u32 = 32;

/// Credit is brought up to date this often, since dividing is slow for a call that asks each time.
const GRAIN: Duration = Duration::from_micros(16);

/// Time that checking may spend. Unless it is limited, it never runs out.
pub(super) struct Budget {
    credit: Duration,
    burst: Duration,
    share: u32,
    /// When the credit was last brought up to date. `None` if there is no limit.
    updated: Option<Duration>,
    is_saving: bool,
}

impl Budget {
    fn new(burst: Duration, share: u32, is_limited: bool) -> Self {
        Self {
            credit: burst,
            burst,
            share,
            updated: is_limited.then_some(Duration::ZERO),
            is_saving: false,
        }
    }

    /// What may be spent. Once it is gone it saves up for a while, so that work comes in long runs.
    pub(super) fn available(&mut self, now: Duration) -> Duration {
        if let Some(updated) = self.updated.as_mut().filter(|at| now >= **at + GRAIN) {
            let earned = now.saturating_sub(*updated) / self.share;
            self.credit = self.burst.min(self.credit + earned);
            *updated = now;
            self.is_saving &= self.credit < self.burst / 8;
        }
        if self.is_saving {
            Duration::ZERO
        } else {
            self.credit
        }
    }

    pub(super) fn spend(&mut self, cost: Duration) {
        if self.updated.is_some() {
            self.credit = self.credit.saturating_sub(cost);
            self.is_saving = self.credit.is_zero();
        }
    }
}

/// Keeps a reserve for the first calls from each place in the program, so that code which runs
/// behind a long stream is checked as closely as the program's start.
pub(super) struct Budgets {
    usual: Budget,
    reserve: Budget,
}

impl Budgets {
    pub(super) fn new(burst: Duration, is_limited: bool) -> Self {
        Self {
            usual: Budget::new(burst, USUAL_SHARE, is_limited),
            reserve: Budget::new(burst, RESERVE_SHARE, is_limited),
        }
    }

    pub(super) fn for_place(&mut self, is_new: bool) -> &mut Budget {
        match is_new {
            true => &mut self.reserve,
            false => &mut self.usual,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds that a program gets in three seconds, if it always asks.
    fn millis_spent(is_new_place: bool) -> u128 {
        let (burst, cost) = (Duration::from_millis(48), Duration::from_micros(10));
        let mut budgets = Budgets::new(burst, true);
        let budget = budgets.for_place(is_new_place);
        let mut spent = Duration::ZERO;
        for now in (0..1_000_000).map(|step| Duration::from_micros(3 * step)) {
            if !budget.available(now).is_zero() {
                budget.spend(cost);
                spent += cost;
            }
        }
        spent.as_millis()
    }

    #[test]
    fn new_places_get_the_burst_and_a_third_of_the_time() {
        let spent = millis_spent(true);
        assert!((1040..1055).contains(&spent), "{spent} ms");
    }

    #[test]
    fn other_places_get_the_burst_and_one_part_in_32() {
        let spent = millis_spent(false);
        assert!((133..145).contains(&spent), "{spent} ms");
    }
}
