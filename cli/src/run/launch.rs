//! One run of a command on a stage of its own.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use urma::Options;
use urma::soft::check::Level;

use super::child::Signals;
use super::counters;
use super::findings;
use super::folder::{LIVE, SUMMED};
use super::report::Report;
use super::stage::{self, Stage};

const PERTURB: &str = "MALLOC_PERTURB_";
const TUNABLES: &str = "GLIBC_TUNABLES";

/// What to run, and on which library.
#[derive(clap::Args)]
pub(crate) struct Launch {
    /// Use this liburma of UMDK's, with soft-urma as its provider, in place of the drop-in
    #[arg(long, value_name = "PATH")]
    pub(crate) via_liburma: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Plain,
    /// A process that is killed must not get away unchecked.
    Strict,
    /// Strict, and the caller prints the findings.
    Check,
    /// Only the exit status is wanted, so the run shows and leaves nothing.
    Experiment,
}

/// The command could not be started.
pub(crate) struct CannotRun {
    program: OsString,
    error: io::Error,
}

impl Launch {
    pub(crate) fn run(
        &self,
        signals: &Signals,
        purpose: Purpose,
        variables: &[(&str, String)],
    ) -> Result<Result<Report, CannotRun>> {
        let stage = Stage::new(self.via_liburma.as_deref())?;
        prepare(stage.dir(), purpose).context("cannot write to the run's folder")?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(stage.variables()?);
        command.envs(variables.iter().cloned());
        let config = Options::from_env()?.soft;
        if config.check != Level::Off && std::env::var_os(PERTURB).is_none() {
            overwrite_freed_blocks(&mut command);
        }
        if purpose == Purpose::Experiment {
            command.stdout(Stdio::null()).stderr(Stdio::null());
            command.env_remove("SOFT_URMA_PCAP");
        }

        let status = match signals.run(command) {
            Ok(status) => status,
            Err(error) => {
                let program = self.command[0].clone();
                return Ok(Err(CannotRun { program, error }));
            }
        };
        if purpose != Purpose::Experiment {
            findings::pass_on(stage.dir())
                .context("cannot tell the enclosing run of the findings")?;
        }
        let report = Report::read(stage.dir(), status, &config.allow);
        report
            .map(Ok)
            .context("cannot read what the run's processes reported")
    }
}

/// Has glibc overwrite a block as it is freed, so that a buffer in flight is seen to change.
fn overwrite_freed_blocks(command: &mut Command) {
    // With this value it hands out zeros, which break no program.
    command.env(PERTURB, "255");
    // It leaves small blocks alone while it caches them. The user's own tunables come later, and win.
    let mut tunables = OsString::from("glibc.malloc.tcache_count=0:");
    tunables.push(std::env::var_os(TUNABLES).unwrap_or_default());
    command.env(TUNABLES, tunables);
}

fn prepare(dir: &Path, purpose: Purpose) -> io::Result<()> {
    // Live counters cost each call a few nanoseconds, which a plain run is spared.
    if purpose != Purpose::Plain || counters::destination().is_some() {
        stage::create_shared_dir(&dir.join(LIVE))?;
    }
    if purpose == Purpose::Check {
        File::create(dir.join(SUMMED))?;
    }
    Ok(())
}

impl CannotRun {
    /// A shell's codes, which no one mistakes for the program's own.
    pub(crate) fn exit_code(&self) -> ExitCode {
        match self.error.kind() {
            ErrorKind::NotFound => 127.into(),
            _ => 126.into(),
        }
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", self.program.display(), self.error)
    }
}
