//! The portable tier on a device that takes every documented freedom. Only there does it show
//! whether a provider passes on the flags of order.

use std::sync::Arc;
use std::time::Duration;

use libtest_mimic::Trial;
use soft_urma::check::Kind;
use urma_conformance::{Filter, Outcome, Suite};
use urma_provider_api::{PlaceOrder, Provider, WrFlags};

use crate::mutants::outcome;
use crate::wrapper::{Flaw, with_flaw};
use crate::{soft, trial};

const SEEDS: u64 = 20;

/// Cases make mistakes on purpose, so the findings are left out.
fn taking_freedoms(seed: u64) -> Arc<dyn Provider> {
    let findings = Kind::ALL.iter().filter(|kind| !kind.class().is_freedom());
    let findings: Vec<_> = findings.map(|kind| kind.name()).collect();
    soft(&[
        ("SOFT_URMA_CHECK", "on"),
        ("SOFT_URMA_SEED", &seed.to_string()),
        ("SOFT_URMA_ALLOW", &findings.join(",")),
    ])
}

/// Some seed fails the case with the flaw, and none up to there fails it without.
fn is_caught(flaw: Flaw, case: &str, symptom: &str) {
    let run = |seed, flaw| outcome(Suite::new(with_flaw(taking_freedoms(seed), flaw)), case);
    for seed in 0..SEEDS {
        assert_eq!(run(seed, Flaw::None), Outcome::Passed, "with seed {seed}");
        if let Outcome::Failed(how) = run(seed, flaw) {
            return assert!(how.contains(symptom), "another failure: {how}");
        }
    }
    panic!("{case} missed it with {SEEDS} seeds");
}

pub(crate) fn trials() -> Vec<Trial> {
    let drops_place_order = Flaw::Request(|wr| wr.place_order = PlaceOrder::None);
    let drops_comp_order = Flaw::Request(|wr| wr.flags -= WrFlags::COMP_ORDER);
    let mutants = [
        (
            "drops_place_order",
            drops_place_order,
            "order::rm_strong_write_lands_after_a_relaxed_one",
            "byte",
        ),
        (
            "drops_comp_order_on_rm",
            drops_comp_order,
            "order::rm_comp_order_keeps_the_receivers_records",
            "immediates",
        ),
        (
            "drops_comp_order_on_rc",
            drops_comp_order,
            "order::rc_comp_order_keeps_the_receivers_records",
            "immediates",
        ),
    ];
    // The freedoms make no difference to how many objects fit, or to a process that is killed.
    let suite = Suite::new(taking_freedoms(1)).filter(Filter::new("!largest:: !peer::"));
    let mut trials = (suite
        .time_limit(Duration::from_secs(120))
        .trials("checked::"))
    .unwrap();
    trials.extend(mutants.map(|(name, flaw, case, symptom)| {
        trial(&format!("mutant::{name}"), move || {
            is_caught(flaw, case, symptom)
        })
    }));
    trials
}
