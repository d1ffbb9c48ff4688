//! `urma run`: runs a program and its children on soft-urma, and says what they did with it.

mod child;
mod counters;
mod findings;
mod folder;
mod launch;
mod report;
mod stage;
mod ubagg;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use urma::Options;
use urma::soft::check::Level;

pub(crate) use child::{Signals, end_by};
pub(crate) use counters::Counters;
pub(crate) use findings::Finding;
pub(crate) use folder::RUN_DIR;
pub(crate) use launch::{CannotRun, Launch, Purpose};
pub(crate) use report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fail on a mistake that hardware punishes silently, or if nothing opens the device
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    launch: Launch,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    // Held from the start, so that no signal ends this process with its folder left behind.
    let signals = Signals::hold();
    let config = Options::from_env()?.soft;
    let purpose = match args.strict {
        true => Purpose::Strict,
        false => Purpose::Plain,
    };
    let report = match args.launch.run(&signals, purpose, &[])? {
        Ok(report) => report,
        Err(cannot) => {
            tell("error", &cannot.to_string());
            return Ok(cannot.exit_code());
        }
    };

    let mut failed = false;
    for (message, is_grave) in report.complaints(config.check) {
        let fails = args.strict && is_grave;
        tell(if fails { "error" } else { "warning" }, &message);
        failed |= fails;
    }
    if let Some(note) = report.still_running() {
        tell("warning", &note);
    }
    let crash = report.crash(signals.stop_request().is_some());
    if let Some(crash) = crash.filter(|_| config.check == Level::Off) {
        let advice = "`urma check` in place of `urma run` names a request that meets freed, \
                      unmapped or protected memory";
        tell("note", &format!("{crash}; {advice}"));
    }
    report.counters.pass_on()?;
    if failed && report.status.success() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(child::end_like(report.status))
}

fn tell(severity: &str, message: &str) {
    let _ = writeln!(io::stderr(), "urma run: {severity}: {message}");
}
