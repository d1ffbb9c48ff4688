//! The files in which a run's processes report.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// The variable that names the folder to the run's processes.
pub(crate) const RUN_DIR: &str = "SOFT_URMA_RUN_DIR";

/// A line of counters from each provider that stopped in order.
pub(super) const STATS: &str = "stats";
/// A folder in which processes keep the counts that [`STATS`] does not have yet.
pub(super) const LIVE: &str = "stats.live";
/// A line for each finding and each freedom taken, written at once.
pub(super) const FINDINGS: &str = "findings";
/// A process id for each context that the C libraries opened, written at once.
pub(super) const OPENED: &str = "opened";
/// While this exists, processes keep their findings off stderr.
pub(super) const SUMMED: &str = "summed";

/// The file's text, which is empty if no process wrote it.
pub(super) fn read(path: &Path) -> io::Result<String> {
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(error),
    }
}

pub(super) fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    file.write_all(text.as_bytes())
}

/// A setting that is a path. As for all settings, spaces around it and an empty value don't count.
pub(super) fn path_setting(variable: &str) -> Option<PathBuf> {
    let value = std::env::var(variable).ok()?;
    Some(value.trim())
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}
