//! The files that `urma conformance` reads.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use urma_conformance::{Deviation, SavedReport};

/// Far above a table that names every case, and a report of them all.
const MAX_LEN: u64 = 16 << 20;

fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_LEN + 1)
        .read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_LEN, "it is larger than 16 MiB");
    String::from_utf8(bytes).context("it is not UTF-8 text; save it as that")
}

pub(super) fn deviations(path: &Path) -> Result<Vec<Deviation>> {
    let table = read(path).and_then(|text| Ok(Deviation::parse(&text)?));
    table.with_context(|| format!("--deviations: {}", path.display()))
}

/// Like `diff`, it exits with 1 if they differ.
pub(super) fn compare(a: &Path, b: &Path) -> Result<ExitCode> {
    let load = |path: &Path| {
        let report = read(path).and_then(|text| Ok(text.parse::<SavedReport>()?));
        report.with_context(|| format!("--compare: {}", path.display()))
    };
    let (text, different) = load(a)?.compare(&load(b)?);
    say!("A is {}, and B is {}\n{text}", a.display(), b.display());
    Ok(ExitCode::from(u8::from(different > 0)))
}
