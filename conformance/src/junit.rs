//! JUnit XML, for the suite's reports and for `urma check`.

use std::fmt::{self, Write};
use std::time::Duration;

/// A document, which displays as XML. Any text may go into any field.
pub struct Junit {
    /// What was tested.
    pub name: String,
    /// How long it all took.
    pub time: Duration,
    /// The test suites, by name.
    pub suites: Vec<(String, Vec<TestCase>)>,
}

/// One result.
pub struct TestCase {
    /// Its name.
    pub name: String,
    /// The name of its group.
    pub class: String,
    /// How long it took.
    pub time: Duration,
    /// How it ended.
    pub verdict: Verdict,
    /// Unless it passed, a line that says why.
    pub message: String,
    /// More lines on that, if there are any.
    pub detail: String,
}

/// How a test case ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It passed.
    Passed,
    /// It fails the run.
    Failed,
    /// Neither.
    Skipped,
}

impl fmt::Display for Junit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = || self.suites.iter().flat_map(|(_, cases)| cases);
        writeln!(f, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(
            f,
            r#"<testsuites name="{}" tests="{}" failures="{}" time="{:.3}">"#,
            Escaped(&self.name),
            all().count(),
            count(all(), Verdict::Failed),
            self.time.as_secs_f64()
        )?;
        for (name, cases) in &self.suites {
            writeln!(
                f,
                r#"  <testsuite name="{}" tests="{}" failures="{}" errors="0" skipped="{}">"#,
                Escaped(name),
                cases.len(),
                count(cases.iter(), Verdict::Failed),
                count(cases.iter(), Verdict::Skipped)
            )?;
            cases.iter().try_for_each(|case| testcase(f, case))?;
            writeln!(f, "  </testsuite>")?;
        }
        writeln!(f, "</testsuites>")
    }
}

fn count<'a>(cases: impl Iterator<Item = &'a TestCase>, verdict: Verdict) -> usize {
    cases.filter(|case| case.verdict == verdict).count()
}

fn testcase(f: &mut fmt::Formatter<'_>, case: &TestCase) -> fmt::Result {
    write!(
        f,
        r#"    <testcase name="{}" classname="{}" time="{:.3}""#,
        Escaped(&case.name),
        Escaped(&case.class),
        case.time.as_secs_f64()
    )?;
    let element = match case.verdict {
        Verdict::Passed => return writeln!(f, "/>"),
        Verdict::Failed => "failure",
        Verdict::Skipped => "skipped",
    };
    write!(f, r#"><{element} message="{}""#, Escaped(&case.message))?;
    match case.detail.as_str() {
        "" => writeln!(f, "/></testcase>"),
        detail => writeln!(f, ">{}</{element}></testcase>", Escaped(detail)),
    }
}

/// Text for an attribute or an element.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\n' | '\r' | '\t' => write!(f, "&#{};", u32::from(character)),
            // XML 1.0 cannot hold these at all.
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(character),
        })
    }
}
