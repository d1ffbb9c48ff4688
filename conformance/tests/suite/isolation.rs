//! Providers that crash, hang or do nothing. Each is run by this program, started again as the
//! test target of that provider's author.

use std::process::{Command, ExitCode};
use std::thread;
use std::time::Duration;

use libtest_mimic::Trial;
use urma_conformance::{Deviation, Filter, Suite};

use crate::soft;
use crate::wrapper::{Flaw, flawed};

pub(crate) const SCENARIO: &str = "CONFORMANCE_SCENARIO";

/// Two that arm a JFC, one that does not, and one that must run alone after them.
const CASES: &str = "jfce::arming_is_one_shot armed_send_queue read::rm::plain init::second_init";

pub(crate) fn trials() -> Vec<Trial> {
    tests![
        "isolation":
        crash_fails_its_case_and_the_run_goes_on,
        crash_fails_only_its_test_in_a_test_target,
        hang_fails_its_case_and_names_the_call,
        provider_that_completes_nothing_stops_the_run,
        case_that_kills_a_process_needs_isolation,
    ]
}

pub(crate) fn own_target(scenario: &str) -> ExitCode {
    let suite = |flaw| Suite::new(flawed(flaw)).filter(Filter::new(CASES));
    let crash = Flaw::Rearm(|_, _, _| std::process::abort());
    let hang = Flaw::Rearm(|_, _, _| {
        thread::sleep(Duration::MAX);
        Ok(())
    });
    let excuse = [Deviation::new("jfce::arming_is_one_shot", "no excuse")];
    let suite = match scenario {
        "test target" => return suite(crash).run_as_tests(),
        "crash" => suite(crash).deviations(&excuse).threads(1),
        "hang" => suite(hang),
        _ => Suite::new(flawed(Flaw::Records(|_, _, _| {}))),
    };
    let report = suite.isolate(true).run(|_| {}).unwrap();
    println!("{report}\n{}", report.junit());
    ExitCode::from(u8::from(!report.passed()))
}

/// The scenario must fail, and print each of `parts`.
fn assert_tells(scenario: &str, parts: &[&str]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.env(SCENARIO, scenario).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() > Some(0), "{}", output.status);
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(words.contains(part), "no `{part}` in:\n{text}");
    }
}

fn crash_fails_its_case_and_the_run_goes_on() {
    let parts = [
        "jfce::arming_is_one_shot (JFC-8) FAILED: its process crashed, by signal: 6 (SIGABRT)",
        "2 passed, 2 failed",
        r#"tests="4" failures="2""#,
    ];
    assert_tells("crash", &parts);
}

fn crash_fails_only_its_test_in_a_test_target() {
    let parts = [
        "test jfce::arming_is_one_shot ... FAILED",
        "2 passed; 2 failed",
    ];
    assert_tells("test target", &parts);
}

fn hang_fails_its_case_and_names_the_call() {
    let parts = [
        "jfce::arming_is_one_shot (JFC-8) FAILED: the case hung: rearm_jfc did not return in 10.0s",
        "2 passed, 2 failed",
    ];
    assert_tells("hang", &parts);
}

fn provider_that_completes_nothing_stops_the_run() {
    let parts = [
        "FAILED: gave up waiting for a send record",
        "x not run: 16 cases had waited in vain, and none had passed",
    ];
    assert_tells("silence", &parts);
}

fn case_that_kills_a_process_needs_isolation() {
    let case = "peer::rm_requests_to_a_killed_process_fail";
    let outcome = crate::mutants::outcome(Suite::new(soft(&[])), case).to_string();
    assert!(outcome.starts_with("not run: it needs a peer"), "{outcome}");
}
