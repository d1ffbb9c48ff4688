//! A report as JUnit XML.

use std::fmt::{self, Write};

use crate::report::Tally;
use crate::{CaseResult, Outcome, Report};

pub(crate) struct Junit<'a>(pub(crate) &'a Report);

impl fmt::Display for Junit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        writeln!(f, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(
            f,
            r#"<testsuites name="URMA conformance of {}" tests="{}" failures="{}" time="{:.3}">"#,
            Escaped(&report.device),
            report.results.len(),
            Tally::of(&report.results).failed,
            report.time.as_secs_f64()
        )?;
        for (area, results) in report.by_area() {
            let tally = Tally::of(results.iter().copied());
            writeln!(
                f,
                r#"  <testsuite name="{area}" tests="{}" failures="{}" errors="0" skipped="{}">"#,
                results.len(),
                tally.failed,
                tally.skipped + tally.deviated
            )?;
            results.iter().try_for_each(|result| testcase(f, result))?;
            writeln!(f, "  </testsuite>")?;
        }
        writeln!(f, "</testsuites>")
    }
}

fn testcase(f: &mut fmt::Formatter<'_>, result: &CaseResult) -> fmt::Result {
    let CaseResult {
        case,
        outcome,
        time,
    } = result;
    write!(
        f,
        r#"    <testcase name="{}" classname="{}.{}" time="{:.3}""#,
        case.name(),
        case.tier(),
        case.area(),
        time.as_secs_f64()
    )?;
    if *outcome == Outcome::Passed {
        return writeln!(f, "/>");
    }
    let element = if outcome.is_failure() {
        "failure"
    } else {
        "skipped"
    };
    writeln!(
        f,
        r#"><{element} message="{}"/></testcase>"#,
        Escaped(&outcome.to_string())
    )
}

/// Text for an attribute.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\n' | '\t' => write!(f, "&#{};", u32::from(character)),
            // XML 1.0 cannot hold these at all.
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(character),
        })
    }
}
