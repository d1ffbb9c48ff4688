//! What the processes of a run found, and which freedoms they took.

use std::path::Path;
use std::{fmt, io};

use serde_json::Value;
use urma::soft::check::{Class, Kind, Level};

use super::folder::{self, FINDINGS, RUN_DIR};

/// What one process found at one place, or a freedom that it took.
#[derive(Clone)]
pub(crate) struct Finding {
    pub(crate) kind: Kind,
    pub(crate) pid: u64,
    pub(crate) count: u64,
    message: String,
    /// The role and the stack of each call that led to it, the one at fault first.
    calls: Vec<(String, Vec<String>)>,
}

impl Finding {
    /// For occurrences of which there is only a count.
    pub(super) fn counted(kind: Kind, pid: u64, count: u64) -> Self {
        Self {
            kind,
            pid,
            count,
            message: kind.meaning().to_owned(),
            calls: Vec::new(),
        }
    }

    fn parse(line: &str) -> Option<Self> {
        let line: Value = line.parse().ok()?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let call = |call: &Value| {
            let stack = call["stack"].as_array()?.iter().filter_map(text);
            Some((text(&call["role"])?, stack.collect()))
        };
        Some(Self {
            kind: line["name"].as_str()?.parse().ok()?,
            pid: line["pid"].as_u64()?,
            count: line["count"].as_u64()?,
            message: text(&line["message"])?,
            calls: line["calls"].as_array()?.iter().filter_map(call).collect(),
        })
    }

    /// Whether it fails a strict run.
    pub(crate) fn is_grave(&self, level: Level) -> bool {
        self.kind.class() == Class::Mistake || level == Level::Pedantic
    }

    /// Whether the two are of one kind, at one place in the program.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        self.kind == other.kind && self.calls.first() == other.calls.first()
    }

    /// The innermost frame of the call at fault.
    pub(crate) fn place(&self) -> Option<&str> {
        Some(self.calls.first()?.1.first()?)
    }

    pub(crate) fn headline(&self) -> String {
        let Self { kind, message, .. } = self;
        format!("{}: {message} [{}]", kind.class(), kind.rule())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        write!(f, "\n  remedy for {}: {}", self.kind, self.kind.remedy())?;
        for (role, stack) in &self.calls {
            write!(f, "\n  {role} by")?;
            stack
                .iter()
                .try_for_each(|frame| write!(f, "\n    {frame}"))?;
        }
        Ok(())
    }
}

/// Each line adds its count, so a finding may come several times.
pub(super) fn read(dir: &Path) -> io::Result<Vec<Finding>> {
    let lines = folder::read(&dir.join(FINDINGS))?;
    Ok(lines.lines().filter_map(Finding::parse).collect())
}

/// What a run finds is also found in the run around it, if there is one.
pub(super) fn pass_on(dir: &Path) -> io::Result<()> {
    match folder::path_setting(RUN_DIR).filter(|outer| outer.is_dir()) {
        Some(outer) => folder::append(&outer.join(FINDINGS), &folder::read(&dir.join(FINDINGS))?),
        None => Ok(()),
    }
}
