//! The counters, as a line of JSON in a file that processes can share.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use urma_provider_api::{Counters, Error, Result};

const STDERR: &str = "-";

/// Creates the file, so that a wrong path fails at the start of a run and not at its end.
pub(crate) fn check_stats_path(path: &Path) -> Result<()> {
    if path == Path::new(STDERR) {
        return Ok(());
    }
    append(path, "").map_err(|error| {
        Error::invalid(format!(
            "SOFT_URMA_STATS: cannot write to `{}`: {error}; name a file in a writable folder, \
             like `stats.jsonl`, or `-` for stderr",
            path.display()
        ))
    })
}

/// Appends the line in one write, which keeps it whole beside those of other processes.
pub(crate) fn append_stats(path: &Path, counters: &Counters) -> io::Result<()> {
    let fields: String = counters
        .iter()
        .map(|(name, value)| format!(",\"{name}\":{value}"))
        .collect();
    let line = format!("{{\"pid\":{}{fields}}}\n", std::process::id());
    if path == Path::new(STDERR) {
        io::stderr().write_all(line.as_bytes())
    } else {
        append(path, &line)
    }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    let run = std::env::var_os("SOFT_URMA_RUN_DIR");
    match OpenOptions::new().append(true).create(true).open(path) {
        // A daemon outlives `urma run`, whose folder held this file, and nobody is left to read it.
        Err(_) if run.is_some_and(|run| !Path::new(&run).exists()) => Ok(()),
        file => file?.write_all(text.as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_report_adds_a_line_of_json() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("stats.jsonl");
        for sent in [1, u64::MAX] {
            check_stats_path(&path).unwrap();
            append_stats(&path, &[("sent", sent), ("lost", 0)].into_iter().collect()).unwrap();
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let lines: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
        let line = |sent| json!({"pid": std::process::id(), "sent": sent, "lost": 0});
        assert_eq!(lines, [line(1), line(u64::MAX)]);
    }

    #[test]
    fn a_path_that_cannot_be_written_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = check_stats_path(&folder.path().join("missing/s.json")).unwrap_err();
        assert!(error.reason().starts_with("SOFT_URMA_STATS"));
        assert!(error.reason().contains("missing/s.json"));
    }
}
