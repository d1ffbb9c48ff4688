//! Odd threads and processes.

use urma_abi::Abi;

use crate::support::{Sdk, succeed, text, urma};

fn run(case: &str) -> std::process::Output {
    let sdk = Sdk::new(Abi::Current);
    let mut run = urma(&["run", "--strict", "--stats", "-", "--"]);
    succeed(run.env("TMPDIR", "").arg(sdk.program("threads")).arg(case))
}

#[test]
fn each_blocking_call_can_be_cancelled() {
    run("cancelled");
}

#[test]
fn a_signal_ends_a_wait() {
    run("interrupted");
}

#[test]
fn calls_work_on_a_stack_of_24_kib() {
    run("small_stack");
}

#[test]
fn a_run_goes_on_after_a_change_of_user() {
    let output = run("another_user");
    let (out, log) = (text(&output.stdout), text(&output.stderr));
    assert!(out.starts_with("soft0\n"), "{out}{log}");
    assert_eq!(
        (out + &log).matches("\"requests_completed\":1,").count(),
        2,
        "{log}"
    );
}

fn survive(case: &str) -> String {
    let sdk = Sdk::new(Abi::Current);
    let mut run = urma(&["run", "--"]);
    text(&succeed(run.arg(sdk.program("survival")).arg(case)).stderr)
}

#[test]
fn a_lack_of_descriptors_is_an_error_that_leaks_none_and_stops_no_context() {
    survive("no_descriptors");
}

#[test]
fn a_lack_of_memory_is_an_error_that_stops_no_context() {
    survive("no_memory");
}

#[test]
fn a_forked_child_cleans_up_and_opens_its_own_without_harming_its_parent() {
    survive("forked");
}

#[test]
fn a_child_forked_among_busy_threads_finds_no_lock_held() {
    survive("forked_among_threads");
}

#[test]
fn a_daemon_is_told_why_its_old_context_is_silent() {
    let log = survive("daemonised");
    assert!(log.contains("opened before a fork"), "{log}");
}

#[test]
fn a_daemon_that_outlives_the_run_opens_its_own_context_and_its_callback_hears_of_the_old() {
    let sdk = Sdk::new(Abi::Current);
    let mut run = urma(&["run", "--"]);
    let output = succeed(run.arg(sdk.program("survival")).arg("outlives_the_run"));
    let (out, log) = (text(&output.stdout), text(&output.stderr));
    assert!(out.contains("opened before a fork"), "{out}{log}");
    assert!(
        out.contains("served") && !log.contains("cannot"),
        "{out}{log}"
    );
}

#[test]
fn a_test_sets_faults_and_reads_counters_through_weak_symbols() {
    let sdk = Sdk::new(Abi::Current);
    succeed(urma(&["run", "--"]).arg(sdk.program("hooks")));
}
