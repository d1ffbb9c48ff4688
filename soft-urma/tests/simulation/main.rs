//! The whole system under random use and faults, against a model. See `docs/verification.md`.

#![allow(unsafe_code)] // Lends memory to the provider, as any user of the traits must.

mod ledger;
mod memory;
mod model;
mod posting;
mod races;
mod scenario;
mod system;

use std::cell::RefCell;
use std::collections::BTreeMap;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestError, TestRng, TestRunner};

use self::scenario::scenarios;
use self::system::run;

const QUICK_SEEDS: u64 = 300;

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name)
        .ok()
        .filter(|text| !text.trim().is_empty())?;
    Some(
        text.trim()
            .parse()
            .unwrap_or_else(|_| panic!("{name} is `{text}`; write a whole number")),
    )
}

fn runner(seed: u64) -> TestRunner {
    let config = Config {
        cases: 1,
        failure_persistence: None,
        ..Config::default()
    };
    let config = Config {
        max_shrink_iters: config.max_shrink_iters().max(2000),
        ..config
    };
    let key = seed.to_le_bytes().repeat(4);
    TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &key))
}

#[test]
fn the_model_holds() {
    let first = variable("SIMULATION_SEED");
    let count = variable("SIMULATION_COUNT").unwrap_or(first.map_or(QUICK_SEEDS, |_| 1));
    let first = first.unwrap_or(0);
    println!("SIMULATION_SEED={first} SIMULATION_COUNT={count}");

    let (strategy, totals) = (scenarios(), RefCell::new(BTreeMap::<String, u64>::new()));
    for seed in (0..count).map(|index| first.wrapping_add(index)) {
        let result = runner(seed).run(&strategy, |scenario| {
            let (trace, mut totals) = (run(&scenario), totals.borrow_mut());
            let statuses = trace
                .records
                .iter()
                .map(|record| (record.2.name().unwrap(), 1));
            for (name, count) in statuses.chain(trace.counters.iter().flat_map(|all| all.iter())) {
                *totals.entry(name.into()).or_default() += count;
            }
            Ok(())
        });
        match result {
            Ok(()) => {}
            Err(TestError::Fail(why, least)) => {
                panic!("SIMULATION_SEED={seed} fails: {why}\n{least}")
            }
            Err(error) => panic!("SIMULATION_SEED={seed}: {error}"),
        }
    }

    let totals = totals.into_inner();
    println!("{totals:#?}");
    let wanted = "SUCCESS LOC_LEN_ERR LOC_ACCESS_ERR REM_ACCESS_ABORT_ERR ACK_TIMEOUT_ERR \
        RNR_RETRY_CNT_EXC_ERR WR_FLUSH_ERR WR_SUSPEND_DONE WR_UNHANDLED retransmissions \
        duplicate_datagrams corrupt_datagrams datagrams_dropped_by_faults rnr_retries um_dropped";
    for name in wanted.split_whitespace().filter(|_| count >= QUICK_SEEDS) {
        assert!(totals.get(name) > Some(&0), "no scenario led to {name}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| run(&scenarios().new_tree(&mut runner(seed)).unwrap().current());
    for seed in 0..30 {
        assert!(trace(seed) == trace(seed), "seed {seed} ran in two ways");
    }
    assert!(trace(0) != trace(1));
}
