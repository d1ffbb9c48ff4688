//! Picks the member that a request takes.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;

use super::mode::{Level, Mode, Settings};
use super::topology::port_index;
use crate::config::BondTuning;

/// A member that works, for both the queue and the target.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) member: u8,
    /// The queue's outstanding requests on it.
    pub(super) load: u32,
}

pub(super) struct Router {
    tuning: BondTuning,
    rng: SmallRng,
}

impl Router {
    pub(super) fn new(tuning: BondTuning, seed: u64) -> Self {
        let rng = SmallRng::seed_from_u64(seed);
        Self { tuning, rng }
    }

    /// `paths` are in the queue's order of preference, and each of `chips` is 1 or 2.
    pub(super) fn choose(
        &mut self,
        settings: Settings,
        paths: &[Path],
        chips: Option<[u8; 2]>,
    ) -> Option<u8> {
        if settings.mode != Mode::Balance {
            return paths.first().map(|path| path.member);
        }
        let Some([from, to]) = chips.map(|chips| chips.map(|chip| chip - 1)) else {
            return self.least_loaded(paths);
        };
        let path = |member: u8| paths.iter().copied().find(|path| path.member == member);
        let routed = |route: &Vec<u8>| route.iter().find_map(|&number| path(member_of(number)?));
        let preferred = match settings.level {
            Level::Iodie => [path(from).or(path(to)), None],
            Level::Port => self.tuning.routes[usize::from(from)][usize::from(to)]
                .each_ref()
                .map(routed),
        };
        match preferred {
            [Some(first), Some(second)] => self.least_loaded(&[first, second]),
            [Some(only), None] | [None, Some(only)] => Some(only.member),
            [None, None] if self.tuning.failover => self.least_loaded(paths),
            [None, None] => None,
        }
    }

    fn least_loaded(&mut self, paths: &[Path]) -> Option<u8> {
        let least = paths.iter().map(|path| path.load).min()?;
        let ties = paths.iter().filter(|path| path.load == least);
        ties.choose(&mut self.rng).map(|path| path.member)
    }
}

/// The paths from 5 on lead from one die to the other, and parallel planes have none of those.
fn member_of(path_number: u8) -> Option<u8> {
    let n = path_number - 1;
    (n < 4).then(|| port_index(n / 2, n % 2))
}
