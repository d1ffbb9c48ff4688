//! Where results go: to stdout, and to files.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

/// Prints a line to stdout, or returns from the enclosing function with an error. `println!` would
/// panic on a closed pipe.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write;
        let written = writeln!(std::io::stdout(), $($format)*);
        anyhow::Context::context(written, "cannot write to stdout")?
    }};
}

/// The file that a flag names for a result.
pub(crate) struct ResultFile<'a> {
    flag: &'static str,
    path: &'a Path,
}

impl<'a> ResultFile<'a> {
    /// Tries the path before the run, so that a wrong one costs no time. A run that cannot start
    /// leaves no empty file, and does not destroy an earlier result.
    pub(crate) fn new(flag: &'static str, path: &'a Path) -> Result<Self> {
        let existed = path.symlink_metadata().is_ok();
        let tried = File::options().append(true).create(true).open(path);
        tried.with_context(|| format!("{flag}: cannot create {}", path.display()))?;
        if !existed {
            fs::remove_file(path)?;
        }
        Ok(Self { flag, path })
    }

    pub(crate) fn write(&self, text: &str) -> Result<()> {
        let Self { flag, path } = self;
        fs::write(path, text).with_context(|| format!("{flag}: cannot write {}", path.display()))
    }
}
