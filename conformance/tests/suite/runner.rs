//! The runner: filters, limits, skips, deviations and reports.

use std::process::{Command, ExitCode};
use std::sync::Barrier;
use std::time::Duration;

use libtest_mimic::Trial;
use urma_conformance::{Deviation, Filter, Outcome, Report, Suite, Tier};
use urma_provider_api::{AtomicFeatures, Error, Status};

use crate::mutants::outcome;
use crate::soft;
use crate::wrapper::{Flaw, flawed};

pub(crate) fn trials() -> Vec<Trial> {
    tests![
        "runner":
        filter_takes_names_rules_tiers_and_negations,
        picks_run_only_when_asked_for,
        wrong_setup_is_an_error_that_names_it,
        hung_provider_meets_the_time_limit,
        panicking_provider_fails_only_its_case,
        object_that_cannot_be_deleted_fails_the_case,
        deviation_that_passes_fails_the_run,
        deviation_excuses_no_panic_or_hang,
        summary_counts_by_area_and_gives_each_reason,
        junit_has_each_outcome_and_escapes_text,
        own_test_target_shows_each_case_and_fails_with_one,
    ]
}

fn selected(terms: &str) -> Vec<&'static str> {
    let suite = Suite::new(soft(&[])).picks(true).filter(Filter::new(terms));
    suite.selected().iter().map(|case| case.name()).collect()
}

fn filter_takes_names_rules_tiers_and_negations() {
    assert_eq!(selected("read::rc::plain"), ["read::rc::plain"]);
    assert_eq!(
        selected("READ::*::plain, !_jfs"),
        ["read::rm::plain", "read::rc::plain"]
    );
    assert_eq!(
        selected("imp-14 IMP-15"),
        ["bind::one_sided_bind_sends", "bind::third_jetty_is_refused"]
    );
    assert_eq!(selected("bind:: !portable"), selected("IMP-14,IMP-15"));
    assert!(!selected("IMP-1").contains(&"bind::one_sided_bind_sends"));
    assert_eq!(
        selected("pick").len() + selected("portable").len(),
        selected("").len()
    );
}

fn picks_run_only_when_asked_for() {
    let cases = Suite::new(soft(&[])).selected();
    assert!(cases.iter().all(|case| case.tier() == Tier::Portable));
    assert_eq!(cases.len(), selected("portable").len());
}

fn wrong_setup_is_an_error_that_names_it() {
    let suite = || Suite::new(soft(&[]));
    for (suite, cause) in [
        (
            suite().filter(Filter::new("no_such_case")),
            "selects no case",
        ),
        (
            suite().device("udma9"),
            "no device `udma9` among [\"soft0\"]",
        ),
        (
            suite().deviations(&[Deviation::new("read::rm", "why")]),
            "`read::rm` names no case",
        ),
    ] {
        let error = suite.run(|_| {}).unwrap_err();
        assert!(error.reason().contains(cause), "{error}");
    }
}

fn failure(suite: Suite, case: &str) -> String {
    match outcome(suite, case) {
        Outcome::Failed(how) => how,
        other => panic!("{case} ended as: {other}"),
    }
}

fn hung_provider_meets_the_time_limit() {
    static RELEASE: Barrier = Barrier::new(2);
    let hang = Flaw::Rearm(|_, _, _| {
        RELEASE.wait();
        Err(Error::new(Status::FAIL, "released"))
    });
    let suite = Suite::new(flawed(hang)).time_limit(Duration::from_millis(100));
    assert_eq!(
        failure(suite, "jfce::arming_is_one_shot"),
        "the case passed the time limit of 100ms"
    );
    RELEASE.wait();
}

fn panicking_provider_fails_only_its_case() {
    // Unlike `panic!`, this prints nothing.
    let suite = Suite::new(flawed(Flaw::Rearm(|_, _, _| {
        std::panic::resume_unwind(Box::new("a bug"))
    })));
    assert_eq!(
        failure(suite.clone(), "jfce::arming_is_one_shot"),
        "panicked: a bug"
    );
    assert_eq!(outcome(suite, "read::rm::plain"), Outcome::Passed);
}

fn object_that_cannot_be_deleted_fails_the_case() {
    let flaw = Flaw::DeleteJetty(|_, _| Err(Error::new(Status::FAIL, "it is stuck")));
    let how = failure(Suite::new(flawed(flaw)), "read::rm::plain");
    assert!(
        how.contains("cannot delete a context") && how.contains("it is stuck"),
        "{how}"
    );
}

fn deviation_that_passes_fails_the_run() {
    let suite = Suite::new(soft(&[])).deviations(&[Deviation::new("read::*::plain", "old news")]);
    let report = suite
        .filter(Filter::new("read::rm::plain"))
        .run(|_| {})
        .unwrap();
    assert_eq!(
        report.results[0].outcome,
        Outcome::NoLongerDeviates("old news".into())
    );
    assert!(!report.passed());
}

fn deviation_excuses_no_panic_or_hang() {
    static RELEASE: Barrier = Barrier::new(2);
    const CASE: &str = "jfce::arming_is_one_shot";
    let excused = |flaw| Suite::new(flawed(flaw)).deviations(&[Deviation::new(CASE, "no arming")]);
    let panic = Flaw::Rearm(|_, _, _| std::panic::resume_unwind(Box::new("a bug")));
    assert_eq!(failure(excused(panic), CASE), "panicked: a bug");
    let hang = Flaw::Rearm(|_, _, _| {
        RELEASE.wait();
        Err(Error::new(Status::FAIL, "released"))
    });
    let how = failure(excused(hang).time_limit(Duration::from_millis(100)), CASE);
    assert!(how.contains("passed the time limit"), "{how}");
    RELEASE.wait();
}

/// One pass, one skip, one deviation and one failure.
fn mixed_suite() -> Suite {
    let flaw = Flaw::Report(|cap| {
        cap.atomics -= AtomicFeatures::FXOR;
        cap.max_jfs_inline_len += 1;
    });
    Suite::new(flawed(flaw))
        .deviations(&[Deviation::new(
            "limits::send_*_inline_data",
            "a <known> \"lie\" & more",
        )])
        .filter(Filter::new(
            "read::rm::plain fxor64::rm::plain most_inline_data",
        ))
}

fn mixed_report() -> Report {
    let mut seen = 0;
    let report = mixed_suite().threads(1).run(|_| seen += 1).unwrap();
    assert_eq!((seen, report.results.len(), report.passed()), (4, 4, false));
    report
}

fn summary_counts_by_area_and_gives_each_reason() {
    let summary = mixed_report().to_string();
    let words = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "atomic 0 0 1 0 limits 0 1 0 1 read 1 0 0 0 all portable 1 1 1 1 all picks 0 0 0 0",
        "1 x skipped: the device lacks the atomic fxor64",
        "1 x known deviation: a <known>",
        "limits::write_takes_the_most_inline_data (CAP-4 OP-19) FAILED: a call was refused",
        "soft0 of provider soft: 1 passed, 1 failed, 1 skipped, 1 known deviations",
    ] {
        assert!(words.contains(part), "no `{part}` in:\n{summary}");
    }
}

fn junit_has_each_outcome_and_escapes_text() {
    let xml = mixed_report().junit();
    for (part, count) in [
        (r#" tests="4" failures="1" "#, 1),
        (
            r#"<testsuite name="limits" tests="2" failures="1" errors="0" skipped="1">"#,
            1,
        ),
        (
            r#"<testcase name="read::rm::plain" classname="portable.read""#,
            1,
        ),
        ("<testcase ", 4),
        ("<failure ", 1),
        ("<skipped ", 2),
        ("</testsuite>", 3),
        ("a &#60;known&#62; &#34;lie&#34; &#38; more", 1),
    ] {
        assert_eq!(xml.matches(part).count(), count, "`{part}` in:\n{xml}");
    }
}

/// Makes this program the test target of someone with a provider of their own.
pub(crate) const AS_OWN_TARGET: &str = "CONFORMANCE_AS_OWN_TARGET";

pub(crate) fn own_target() -> ExitCode {
    mixed_suite().run_as_tests()
}

fn own_test_target_shows_each_case_and_fails_with_one() {
    let run = |arguments: &[&str]| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command
            .env(AS_OWN_TARGET, "1")
            .args(arguments)
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        (
            output.status.success(),
            text.split_whitespace().collect::<Vec<_>>().join(" "),
        )
    };
    let (passed, words) = run(&[]);
    assert!(!passed, "{words}");
    for part in [
        "test read::rm::plain ... ok",
        "test limits::write_takes_the_most_inline_data ... FAILED",
        "the device lacks the atomic fxor64",
        "1 passed; 1 failed; 2 ignored",
    ] {
        assert!(words.contains(part), "no `{part}` in: {words}");
    }
    assert!(run(&["--skip", "limits::write"]).0);
}
