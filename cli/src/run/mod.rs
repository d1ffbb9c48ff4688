//! `urma run`: runs a program and its children on soft-urma, and says what they did with it.

mod child;
mod report;
mod stage;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Result;

use child::Signals;
use report::Report;
use stage::Stage;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Use this liburma of UMDK's, with soft-urma as its provider, in place of the drop-in
    #[arg(long, value_name = "PATH")]
    via_liburma: Option<PathBuf>,
    /// Fail on a mistake that hardware punishes silently, or if nothing opens the device
    #[arg(long)]
    strict: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    // Held from the start, so that no signal ends this process with its folder left behind.
    let signals = Signals::hold();
    let stage = Stage::new(args.via_liburma.as_deref())?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(stage.variables()?);

    let status = match signals.run(command) {
        Ok(status) => status,
        Err(error) => {
            tell(
                "error",
                &format!("cannot run {}: {error}", args.command[0].display()),
            );
            // A shell's codes, which no one mistakes for the program's own.
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };
    let report = Report::read(stage.dir())?;
    drop(stage);

    let findings = report.findings();
    for finding in &findings {
        tell(if args.strict { "error" } else { "warning" }, finding);
    }
    if let Some(note) = report.unchecked().filter(|_| args.strict) {
        tell("warning", &note);
    }
    report.pass_on()?;
    if args.strict && !findings.is_empty() && status.success() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(child::end_like(status))
}

fn tell(severity: &str, message: &str) {
    let _ = writeln!(io::stderr(), "urma run: {severity}: {message}");
}
