//! The counters of a run's processes, with those of the ones that were killed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::folder::{self, LIVE, STATS};

/// How the run's total starts, within its last line. A line of its own would be taken for one more
/// process by whoever adds the lines up.
const TOTAL: &str = ",\"total\":";

/// Names with their counts, in the order of the library's lines.
type Counts = Vec<(String, u64)>;

#[derive(Default)]
pub(crate) struct Counters {
    /// An object of JSON each.
    lines: Vec<String>,
    /// The processes that did not write all of their counts themselves.
    unfinished: Vec<u64>,
}

impl Counters {
    pub(super) fn read(dir: &Path) -> io::Result<Self> {
        let written = folder::read(&dir.join(STATS))?;
        let mut counters = Self {
            lines: written.lines().filter_map(without_total).collect(),
            unfinished: Vec::new(),
        };
        for (pid, counts) in read_live(&dir.join(LIVE))? {
            if counts.iter().any(|&(_, count)| count > 0) {
                let line = format!("{{\"pid\":{pid},{}}}", fields(&counts));
                counters.lines.push(line);
                counters.unfinished.push(pid);
            }
        }
        Ok(counters)
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.lines.extend_from_slice(&other.lines);
    }

    /// The processes that wrote all of their counts themselves.
    pub(super) fn finished(&self) -> BTreeSet<u64> {
        let pids = self.iter().map(|(pid, ..)| pid);
        pids.filter(|pid| !self.unfinished.contains(pid)).collect()
    }

    /// Every counter of every line, with its process.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, String, u64)> {
        let lines = self.lines.iter();
        let lines = lines.filter_map(|line| serde_json::from_str::<Map<_, _>>(line).ok());
        lines.flat_map(|mut line| {
            let pid = line.remove("pid").as_ref().and_then(Value::as_u64);
            let counts = line.into_iter();
            counts.filter_map(move |(name, count)| Some((pid?, name, count.as_u64()?)))
        })
    }

    /// Appends the lines to where the user asked for them.
    pub(crate) fn pass_on(&self) -> Result<()> {
        let Some(path) = destination() else {
            return Ok(());
        };
        let written = match path == Path::new("-") {
            true => io::stderr().write_all(self.text().as_bytes()),
            false => folder::append(&path, &self.text()),
        };
        written.with_context(|| format!("cannot write the counters to {}", path.display()))
    }

    fn text(&self) -> String {
        let lines = self.lines.join("\n");
        let Some(unclosed) = lines.strip_suffix('}') else {
            return lines;
        };
        let mut total = Counts::new();
        for (_, name, count) in self.iter() {
            add(&mut total, &name, count);
        }
        format!("{unclosed}{TOTAL}{{{}}}}}\n", fields(&total))
    }
}

pub(super) fn destination() -> Option<PathBuf> {
    folder::path_setting("SOFT_URMA_STATS")
}

/// A whole line, less the total that a run inside this one gave it.
fn without_total(line: &str) -> Option<String> {
    match line.split_once(TOTAL) {
        Some((own, _)) => Some(format!("{own}}}")),
        None => line.ends_with('}').then(|| line.to_owned()),
    }
}

fn fields(counts: &Counts) -> String {
    let field = |(name, count): &(String, u64)| format!("{}:{count}", Value::from(name.as_str()));
    counts.iter().map(field).collect::<Vec<_>>().join(",")
}

fn add(counts: &mut Counts, name: &str, count: u64) {
    match counts.iter_mut().find(|(other, _)| other == name) {
        Some((_, sum)) => *sum = sum.saturating_add(count),
        None => counts.push((name.to_owned(), count)),
    }
}

/// Adds up each process's files. `soft-urma/src/observe/live.rs` has their form.
fn read_live(dir: &Path) -> io::Result<BTreeMap<u64, Counts>> {
    let mut processes = BTreeMap::<u64, Counts>::new();
    let files = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(processes),
        files => files?,
    };
    // A process that is still running may remove its files, or be in the middle of making one.
    for bytes in files.filter_map(|file| fs::read(file.ok()?.path()).ok()) {
        let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else {
            continue;
        };
        let header = String::from_utf8_lossy(&bytes[..end]);
        let mut words = header.split_whitespace();
        let Some(pid) = words.next().and_then(|pid| pid.parse().ok()) else {
            continue;
        };
        let (values, _) = bytes[end + 1..].as_chunks();
        let counts = processes.entry(pid).or_default();
        for (name, &value) in words.zip(values) {
            add(counts, name, u64::from_ne_bytes(value));
        }
    }
    Ok(processes)
}
