//! Finds out by experiment whether a command's failure comes from a freedom, and from which.

use std::fmt;

use urma::soft::check::Kind;

/// A seed does not fix the timing of threads and sockets, so one run of an experiment says little.
const TRIES: u64 = 3;
/// Each of these makes one request late, so it fails whatever `late_start` fails.
const OVERTAKING: [Kind; 3] = [
    Kind::RequestOrder,
    Kind::OrderAcrossTargets,
    Kind::FenceSkipsWrites,
];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// The run that failed took no freedom.
    NoneTaken,
    /// So many of the runs without freedoms failed too.
    Regardless { failed: u64 },
    /// It failed with each of these as the only freedom.
    EachOf(Vec<Kind>),
    /// It failed with these together, and with no single one.
    Together(Vec<Kind>),
    /// No further run failed.
    NotRepeated,
}

/// `fails` runs the command with a seed and only the given freedoms, or gives `None` to stop.
pub(super) fn find(
    seed: u64,
    taken: &[Kind],
    mut fails: impl FnMut(u64, &[Kind]) -> Option<bool>,
) -> Option<Cause> {
    if taken.is_empty() {
        return Some(Cause::NoneTaken);
    }
    let seeds = || (0..TRIES).map(|index| seed.wrapping_add(index));
    let mut failed = 0;
    for seed in seeds() {
        failed += u64::from(fails(seed, &[])?);
    }
    if failed > 0 {
        return Some(Cause::Regardless { failed });
    }

    for seed in seeds() {
        let mut guilty = Vec::new();
        for &freedom in taken {
            if fails(seed, &[freedom])? {
                guilty.push(freedom);
            }
        }
        if guilty.contains(&Kind::LateStart) {
            guilty.retain(|freedom| !OVERTAKING.contains(freedom));
        }
        if !guilty.is_empty() {
            return Some(Cause::EachOf(guilty));
        }
    }

    if taken.len() == 1 || !fails(seed, taken)? {
        return Some(Cause::NotRepeated);
    }
    let mut needed = taken.to_vec();
    for freedom in taken {
        let others: Vec<_> = needed.iter().copied().filter(|it| it != freedom).collect();
        if others.len() > 1 && fails(seed, &others)? {
            needed = others;
        }
    }
    Some(Cause::Together(needed))
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (freedoms, how) = match self {
            Self::NoneTaken => {
                return write!(f, "The command fails without any freedom: none was taken.");
            }
            Self::Regardless { failed } => {
                let when = if *failed == TRIES { "always" } else { "also" };
                return write!(
                    f,
                    "The command {when} fails without any freedom: in {failed} of {TRIES} further runs."
                );
            }
            Self::NotRepeated => {
                return write!(
                    f,
                    "The command did not fail again, with freedoms or without. The failure is rare, \
                     or depends on timing."
                );
            }
            Self::EachOf(one) if one.len() == 1 => (one, "this one"),
            Self::EachOf(several) => (several, "each of these"),
            Self::Together(several) => (several, "these together"),
        };
        write!(
            f,
            "The command fails only under a freedom: it passed {TRIES} runs with none, and failed with {how}."
        )?;
        freedoms.iter().try_for_each(|kind| {
            write!(f, "\nfreedom: {} [{}]", kind.meaning(), kind.rule())?;
            write!(f, "\n  remedy for {kind}: {}", kind.remedy())
        })
    }
}

#[cfg(test)]
mod tests {
    use Kind::{ByteOrder, LateStart, RequestOrder};

    use super::*;

    fn cause(fails: impl Fn(u64, &[Kind]) -> bool) -> Cause {
        let taken = [RequestOrder, LateStart, ByteOrder];
        find(7, &taken, |seed, freedoms| Some(fails(seed, freedoms))).unwrap()
    }

    #[test]
    fn no_freedom_is_blamed_for_a_command_that_fails_without_them() {
        assert_eq!(cause(|_, _| true), Cause::Regardless { failed: 3 });
        let flaky = |seed, freedoms: &[Kind]| seed == 9 || freedoms.contains(&LateStart);
        assert_eq!(cause(flaky), Cause::Regardless { failed: 1 });
    }

    #[test]
    fn a_freedom_is_named_even_if_it_shows_with_a_later_seed_only() {
        let late = |seed, freedoms: &[Kind]| seed == 9 && freedoms.contains(&LateStart);
        assert_eq!(cause(late), Cause::EachOf(vec![LateStart]));
    }

    #[test]
    fn order_is_not_blamed_where_a_late_start_is_enough() {
        let held = |_, freedoms: &[Kind]| freedoms.iter().any(|&it| it != ByteOrder);
        assert_eq!(cause(held), Cause::EachOf(vec![LateStart]));
    }

    #[test]
    fn freedoms_that_only_act_together_are_named_without_the_others() {
        let both = |_, freedoms: &[Kind]| {
            [RequestOrder, ByteOrder]
                .iter()
                .all(|it| freedoms.contains(it))
        };
        assert_eq!(cause(both), Cause::Together(vec![RequestOrder, ByteOrder]));
    }

    #[test]
    fn a_failure_that_does_not_come_again_is_blamed_on_nothing() {
        assert_eq!(cause(|_, _| false), Cause::NotRepeated);
    }
}
