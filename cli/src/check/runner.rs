//! Runs the command under check, as often as it takes.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsFd;

use anyhow::{Result, anyhow};
use urma::soft::check::Kind;

use crate::run::{CannotRun, Launch, Purpose, Report, Signals};
use crate::settings::SEED;

pub(super) struct Runner<'a> {
    launch: &'a Launch,
    signals: &'a Signals,
    allowed: Vec<Kind>,
    /// Stdin and where it stood, if it is a file. Each run reads it from there.
    input: Option<(File, u64)>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(launch: &'a Launch, signals: &'a Signals, allowed: Vec<Kind>) -> Self {
        let stdin = io::stdin().as_fd().try_clone_to_owned().map(File::from);
        let input = stdin.and_then(|mut file| file.stream_position().map(|start| (file, start)));
        Self {
            launch,
            signals,
            allowed,
            input: input.ok(),
        }
    }

    pub(super) fn check(&self, seed: u64) -> Result<Result<Report, CannotRun>> {
        self.run(Purpose::Check, &[(SEED, seed.to_string())])
    }

    /// Whether the command fails with only these freedoms.
    pub(super) fn fails(&self, seed: u64, freedoms: &[Kind]) -> Result<bool> {
        let is_left_out = |kind: &&Kind| {
            self.allowed.contains(kind) || kind.class().is_freedom() && !freedoms.contains(kind)
        };
        let left_out = Kind::ALL.iter().filter(is_left_out);
        let names: Vec<_> = left_out.map(|kind| kind.name()).collect();
        let variables = [
            (SEED, seed.to_string()),
            ("SOFT_URMA_ALLOW", names.join(",")),
        ];
        let report = self.run(Purpose::Experiment, &variables)?;
        let report = report.map_err(|cannot| anyhow!("{cannot}"))?;
        Ok(!report.status.success())
    }

    fn run(
        &self,
        purpose: Purpose,
        variables: &[(&str, String)],
    ) -> Result<Result<Report, CannotRun>> {
        if let Some((file, start)) = &self.input {
            (&*file).seek(SeekFrom::Start(*start))?;
        }
        self.launch.run(self.signals, purpose, variables)
    }
}
