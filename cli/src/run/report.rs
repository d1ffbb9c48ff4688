//! What the processes of a run left in its folder.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

/// A line of counters from each provider that stopped in order.
pub(super) const STATS: &str = "stats";
/// A process id for each context that the C libraries opened, written at once.
const OPENED: &str = "opened";

pub(super) struct Report {
    stats: String,
    opened: String,
}

impl Report {
    pub(super) fn read(dir: &Path) -> Result<Self> {
        let read = |name| match fs::read_to_string(dir.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            other => other.context("cannot read the run's counters"),
        };
        Ok(Self {
            stats: read(STATS)?,
            opened: read(OPENED)?,
        })
    }

    /// Every counter that is not zero, with its process.
    fn counted(&self) -> impl Iterator<Item = (u64, String, u64)> {
        let lines = self.stats.lines();
        let lines = lines.filter_map(|line| serde_json::from_str::<Map<_, _>>(line).ok());
        lines.flat_map(|line| {
            let pid = line.get("pid").and_then(Value::as_u64).unwrap_or(0);
            line.into_iter().filter_map(move |(name, count)| {
                Some((pid, name, count.as_u64().filter(|&n| n > 0)?))
            })
        })
    }

    /// The reasons why a pass here would not predict one on hardware.
    pub(super) fn findings(&self) -> Vec<String> {
        let mut mistakes = BTreeMap::<_, u64>::new();
        for (pid, name, count) in self
            .counted()
            .filter(|(_, name, _)| name.starts_with("mistake_"))
        {
            let total = mistakes.entry((name, pid)).or_default();
            *total = total.saturating_add(count);
        }
        let describe = |((name, pid), count)| format!("process {pid} counted {name}={count}");
        let mut findings: Vec<_> = mistakes.into_iter().map(describe).collect();
        if self.opened.is_empty() && !self.counted().any(|(_, name, _)| name == "contexts_opened") {
            findings.push(
                "nothing opened the URMA device; the program may have fallen back to a mock or to TCP"
                    .to_owned(),
            );
        }
        findings
    }

    /// Names the processes that opened the device and wrote no counters.
    pub(super) fn unchecked(&self) -> Option<String> {
        let mut unreported = BTreeMap::<u64, u64>::new();
        for pid in self.opened.lines().filter_map(|pid| pid.parse().ok()) {
            *unreported.entry(pid).or_default() += 1;
        }
        // Counted by context, since a process may have reported an earlier `urma_init`.
        for (pid, _, count) in self
            .counted()
            .filter(|(_, name, _)| name == "contexts_opened")
        {
            unreported
                .entry(pid)
                .and_modify(|left| *left = left.saturating_sub(count));
        }
        unreported.retain(|_, left| *left > 0);
        let silent: Vec<_> = unreported.keys().map(u64::to_string).collect();
        (!silent.is_empty()).then(|| {
            format!(
                "process {} wrote no counters, so it was not checked: it was killed, called _exit, \
                 or is still running",
                silent.join(", ")
            )
        })
    }

    /// Appends the counters to where the user asked for them.
    pub(super) fn pass_on(&self) -> Result<()> {
        let Some(path) = path_setting("SOFT_URMA_STATS") else {
            return Ok(());
        };
        let written = if path == Path::new("-") {
            io::stderr().write_all(self.stats.as_bytes())
        } else {
            let file = OpenOptions::new().append(true).create(true).open(&path);
            file.and_then(|mut file| file.write_all(self.stats.as_bytes()))
        };
        written.with_context(|| format!("cannot write the counters to {}", path.display()))
    }
}

/// A setting that is a path. As for all settings, spaces around it and an empty value don't count.
pub(super) fn path_setting(variable: &str) -> Option<PathBuf> {
    let value = std::env::var(variable).ok()?;
    Some(value.trim())
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}
