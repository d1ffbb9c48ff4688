//! The files: saved reports, and tables of deviations.

use libtest_mimic::Trial;
use urma_conformance::{Deviation, Filter, Report, SavedReport, Suite};
use urma_provider_api::CrStatus;

use crate::wrapper::{Flaw, flawed};

pub(crate) fn trials() -> Vec<Trial> {
    tests![
        "reports":
        observed_pick_that_differs_is_recorded_and_fails_nothing,
        comparison_names_the_case_the_rule_and_both_behaviours,
        comparison_looks_past_deviations,
        what_is_no_report_is_refused,
        table_reads_the_same_however_it_is_typed,
        wrong_table_names_its_line,
    ]
}

const PICK: &str = "write::rm::wrong_token_aborts_unseen";

/// Gives another status for a wrong token, as hardware may (TOK-6).
const OTHER_STATUS: Flaw = Flaw::Record(|cr| {
    if cr.status == CrStatus::REM_ACCESS_ABORT_ERR {
        cr.status = CrStatus::REM_UNSUPPORTED_REQ_ERR;
    }
});

fn observed(flaw: Flaw, deviations: &[Deviation]) -> Report {
    let suite = Suite::new(flawed(flaw)).observe_picks(true);
    let suite = suite.filter(Filter::new("write::rm::wrong_token !_id"));
    let suite = suite.note("library", "a \"quoted\"\nname");
    suite.deviations(deviations).run(|_| {}).unwrap()
}

fn saved(report: &Report) -> SavedReport {
    report.json().parse().unwrap()
}

fn observed_pick_that_differs_is_recorded_and_fails_nothing() {
    let report = observed(OTHER_STATUS, &[]);
    assert!(report.passed(), "{report}");
    let json = report.json();
    let line = |start: &str| json.lines().find(|line| line.starts_with(start)).unwrap();
    for (start, part) in [
        (r#""setup""#, r#""device":"soft0""#),
        (r#""setup""#, r#""library":"a \"quoted\"\nname""#),
        (r#""setup""#, r#""limit.max_jfs_sge":""#),
        (r#"{"rule":"TOK-6""#, r#""verdict":"differs""#),
        (
            r#"{"rule":"TOK-6""#,
            "seen: polled send record REM_UNSUPPORTED_REQ_ERR",
        ),
        (r#"{"rule":"TOK-5""#, r#""verdict":"as picked""#),
        (r#"{"rule":"TOK-7""#, r#""verdict":"not observed""#),
        (
            r#"{"case":"write::rm::wrong_token""#,
            r#""outcome":"passed""#,
        ),
    ] {
        assert!(line(start).contains(part), "no {part} in {}", line(start));
    }
}

fn comparison_names_the_case_the_rule_and_both_behaviours() {
    let ours = saved(&observed(Flaw::None, &[]));
    assert_eq!(ours.compare(&saved(&observed(Flaw::None, &[]))).1, 0);
    let (text, count) = ours.compare(&saved(&observed(OTHER_STATUS, &[])));
    assert_eq!(count, 1);
    for part in [
        PICK,
        "A: as expected (seen: ",
        "B: the request ended with REM_UNSUPPORTED_REQ_ERR, expected REM_ACCESS_ABORT_ERR (seen",
        "open rules that differ: TOK-6 EVT-7",
        "1 of 2 cases differ",
    ] {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

fn comparison_looks_past_deviations() {
    let excused = saved(&observed(OTHER_STATUS, &[Deviation::new(PICK, "known")]));
    assert_eq!(excused.compare(&saved(&observed(OTHER_STATUS, &[]))).1, 0);
    assert_eq!(excused.compare(&saved(&observed(Flaw::None, &[]))).1, 1);
}

fn what_is_no_report_is_refused() {
    let json = observed(Flaw::None, &[]).json();
    let (later, deep) = (json.replacen(":1,", ":2,", 1), "[".repeat(100_000));
    for (text, cause) in [
        ("", "not a whole report"),
        (&json[..json.len() / 2], "not a whole report"),
        (&deep, "not a whole report"),
        (&later, "needs a later release"),
    ] {
        let error = text.parse::<SavedReport>().unwrap_err();
        assert!(error.reason().contains(cause), "{error}");
    }
    let resaved = format!("\u{feff}{}", json.replace('\n', "\r\n"));
    resaved.parse::<SavedReport>().unwrap();
}

fn table_reads_the_same_however_it_is_typed() {
    let expected = [
        Deviation::new("notifier::*", "none yet, see #12"),
        Deviation::new("read::rm::plain", "slow"),
    ];
    for text in [
        "notifier::* none yet, see #12\nread::rm::plain slow",
        "\u{feff}# known\r\n\r\n  Notifier::*\tnone yet, see #12 \r\nread::rm::plain: slow\r\n",
        "\"notifier::*\",\"none yet, see #12\"\rread::rm::plain;slow\r",
        "`notifier::*` - none yet, see #12\nread::rm::plain\u{a0}# slow\n\n",
    ] {
        assert_eq!(Deviation::parse(text).unwrap(), expected, "{text:?}");
    }
}

fn wrong_table_names_its_line() {
    for (text, message) in [
        ("\nnotifier::*", "line 2: `notifier::*` needs a reason"),
        (
            "#\r\nnotifier why",
            "line 2: the deviation `notifier` names no case; `notifier::*` would",
        ),
    ] {
        let error = Deviation::parse(text).unwrap_err();
        assert!(error.reason().starts_with(message), "{error}");
    }
}
