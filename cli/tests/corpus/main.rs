//! The measure of `urma check`: small C programs, each with a bug and a corrected twin.
//!
//! `CORPUS_SEEDS` gives the number of seeds, which is 1 unless set. `CORPUS_ONLY` selects the
//! programs whose names contain it. `--nocapture` shows how each bug was caught.

#[allow(dead_code)] // The rest serves `c_programs`.
#[path = "../c_programs/support.rs"]
mod support;

mod catch;
mod corpus;
mod page;

use std::collections::BTreeMap;

use catch::Catch;
use corpus::{Build, Corpus, Level};

#[test]
fn at_least_95_in_100_bugs_are_caught() {
    let corpus = Corpus::new();
    let catches = corpus.each_trial(|trial| {
        let catch = Catch::attempt(&corpus, trial);
        println!("{trial}: {catch}");
        catch
    });

    let mut ways = BTreeMap::<_, usize>::new();
    for catch in &catches {
        *ways.entry(catch.way()).or_default() += 1;
    }
    for (way, count) in ways {
        println!("{count:5} {way}");
    }
    let all = catches.len();
    let caught = catches.iter().filter(|catch| catch.is_caught()).count();
    let named = catches.iter().filter(|catch| catch.is_named()).count();
    println!("{caught} of {all} caught, {named} with the cause named");
    assert!(100 * caught >= 95 * all);
}

fn assert_twins_pass(ways: &[(Build, Level)]) {
    let corpus = Corpus::new();
    let alarms = corpus.each_trial(|trial| {
        let mut runs = (ways.iter()).map(|&(build, level)| corpus.check_twin(trial, build, level));
        let alarm = runs.find(|run| !run.passed || !run.named.is_empty())?;
        println!("{trial}:\n{}", alarm.stderr);
        Some(trial.to_string())
    });
    println!("{} twins ran", alarms.len());
    let alarms: Vec<_> = alarms.into_iter().flatten().collect();
    assert!(alarms.is_empty(), "false alarms: {alarms:#?}");
}

/// A pedantic check finds and takes all that another does.
#[test]
fn no_twin_fails_a_pedantic_check() {
    assert_twins_pass(&[(Build::Plain, Level::Pedantic)]);
}

#[test]
#[ignore = "takes minutes"]
fn no_twin_fails_under_a_sanitizer() {
    assert_twins_pass(&[(Build::Address, Level::On), (Build::Thread, Level::On)]);
}
