//! The conformance suite, on the hardware provider over the drop-in.

use std::fs;
use std::process::{self, Command};
use std::sync::atomic::{AtomicU8, Ordering};

use urma_abi::Abi;

use crate::support::{Sdk, URMA, in_repository, succeed, text, urma};

pub(crate) const SMALL_BONDING: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/small-bonding.json");

/// Runs both tiers under `run`, an `urma run` whose liburma must turn out to have this ABI.
pub(crate) fn passes(mut run: Command, abi: Abi, arguments: &[&str]) {
    // Cases take well-known ids, so each run has a loopback address of its own.
    static RUNS: AtomicU8 = AtomicU8::new(1);
    let (process, count) = (process::id() % 256, RUNS.fetch_add(1, Ordering::Relaxed));
    run.args(["--addr", &format!("127.78.{process}.{count}")]);
    run.args(["--log", "off", "--", URMA]);
    run.args(["conformance", "--provider", "hw", "--picks"]);
    run.args(["--time-limit", "120"]).args(arguments);
    if cfg!(debug_assertions) {
        // Moving 2 GiB takes minutes without optimisation.
        run.arg("!largest::*_arrives_whole");
    }
    let report = text(&succeed(&mut run).stdout);
    println!("{report}");
    assert!(report.contains(&format!("in the `{abi}` ABI")));
}

fn passes_over_the_drop_in(abi: Abi) {
    passes(urma(&["run", "--abi", abi.name()]), abi, &[]);
}

#[test]
fn passes_in_the_current_abi() {
    passes_over_the_drop_in(Abi::Current);
}

#[test]
fn passes_in_the_b081_abi() {
    passes_over_the_drop_in(Abi::B081);
}

#[test]
fn passes_in_the_25_12_abi() {
    passes_over_the_drop_in(Abi::V25_12);
}

#[test]
fn passes_on_the_bonding_device() {
    let run = urma(&["run", "--machine", SMALL_BONDING]);
    passes(run, Abi::Current, &[]);
}

#[test]
fn a_library_that_crashes_or_never_starts_is_told() {
    let sdk = Sdk::new(Abi::Current);
    let source = in_repository("cli/tests/c_programs/c/broken_library.c");
    let library = sdk.build(&source, &["-shared", "-fPIC", "-Wall", "-Werror"]);
    let junit = sdk.path("results.xml");
    let suite = || {
        let mut run = urma(&["run", "--", URMA, "conformance", "--provider", "hw"]);
        run.current_dir(sdk.path("")).arg("--library").arg(&library);
        run.args(["jfce::arming_is_one_shot", "read::rm::plain", "--junit"]);
        run.arg(&junit);
        run
    };

    let mut hanging = suite();
    hanging.args(["--time-limit", "1"]).env("HANG_AT_INIT", "");
    let output = hanging.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("the provider did not start"));
    assert!(!junit.exists());

    let output = suite().args(["--time-limit", "120"]).output().unwrap();
    let summary = text(&output.stdout);
    assert!(summary.contains("1 passed, 1 failed"), "{summary}");
    assert!(fs::read_to_string(&junit).unwrap().contains("SIGABRT"));
}
