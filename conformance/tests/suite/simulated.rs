//! The suite on the simulated network, off loopback: datagrams of 1,500 bytes, with checksums.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use libtest_mimic::Trial;
use soft_urma::sim::Network;
use urma_conformance::{Case, Filter, Outcome, Suite, cases};

use crate::mutants::outcome;
use crate::trial;

const FAULTS: &str = "loss=3%,dup=1%,reorder=2%,corrupt=1%";
const TICK: Duration = Duration::from_millis(1);

/// Each case has a network of its own, so that no other case's polls move its clock.
fn passes(case: &Case, seed: u64) {
    let network = Network::new(seed);
    let node = network.node([10, 0, 0, 1]);
    node.set_faults(FAULTS.parse().unwrap()).unwrap();
    let (running, ended) = mpsc::channel::<()>();
    // A case that sleeps, or watches a descriptor or a byte, makes no call that would move it.
    let ticker = thread::spawn(move || {
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            network.advance(TICK);
        }
    });
    let outcome = outcome(
        Suite::new(Arc::new(node)).time_limit(Duration::from_secs(120)),
        case.name(),
    );
    drop(running);
    ticker.join().unwrap();
    assert_eq!(outcome, Outcome::Passed, "with seed {seed}");
}

pub(crate) fn trials() -> Vec<Trial> {
    // The network makes no difference to how many objects fit, and gigabytes would take minutes.
    // It has no second process to kill, no port that is down, and no udma device.
    let filter = Filter::new("!largest:: !peer:: !TMO-7 !udma_reports");
    (0..)
        .zip(cases())
        .filter(|(_, case)| filter.selects(case))
        .map(|(seed, case)| {
            trial(&format!("simulated::{}", case.name()), move || {
                passes(case, seed)
            })
        })
        .collect()
}
