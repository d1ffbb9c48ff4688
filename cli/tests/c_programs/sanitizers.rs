//! Sanitizers see the program's bugs, and nothing of the library.

use urma_abi::Abi;

use crate::support::{Sdk, in_repository, text, urma};

/// Runs each case under a sanitizer, which must report the case's bad line or nothing.
fn assert_reports(sanitizer: &str, cases: &[(&str, &str, bool)]) {
    let sdk = Sdk::new(Abi::Current);
    let source = in_repository("cli/tests/c_programs/c/sanitized.c");
    let program = sdk.build(&source, &["-g", &format!("-fsanitize={sanitizer}")]);
    let listing = std::fs::read_to_string(&source).unwrap();
    let is_bad = |report: &str| {
        let mut bad = (1..)
            .zip(listing.lines())
            .filter(|(_, line)| line.ends_with("/* bad */"));
        bad.any(|(number, _)| report.contains(&format!("sanitized.c:{number} ")))
    };
    for &(case, check, is_reported) in cases {
        // Older runtimes fail on kernels that randomise more bits of an address than they expect.
        let mut run = urma(&["run", "--check", check, "--", "setarch", "-R"]);
        let output = run.arg(&program).arg(case).output().unwrap();
        let stderr = text(&output.stderr);
        let reports: Vec<_> = stderr
            .lines()
            .filter(|line| line.starts_with("SUMMARY: "))
            .collect();
        assert_eq!(reports.len(), usize::from(is_reported), "{case}: {stderr}");
        assert!(reports.into_iter().all(is_bad), "{case}: {stderr}");
        assert_eq!(output.status.success(), !is_reported, "{case}: {stderr}");
    }
}

#[test]
fn thread_sanitizer_sees_the_programs_races_and_none_of_the_librarys() {
    let cases = [
        ("correct", "off", false),
        ("correct", "pedantic", false),
        ("exits_with_everything_open", "off", false),
        ("races_with_itself", "off", true),
        ("loads_a_destination", "on", true),
        ("stores_to_a_source", "on", true),
    ];
    assert_reports("thread", &cases);
}

#[test]
fn address_sanitizer_sees_a_load_from_a_destination_in_flight() {
    assert_reports(
        "address",
        &[
            ("correct", "on", false),
            ("loads_a_destination", "on", true),
        ],
    );
}
