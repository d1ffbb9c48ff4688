//! `urma check`: runs a program once for each seed with checking on, and sums up what was found.

mod cause;
mod runner;
mod summary;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use urma::Options;
use urma::soft::check::Level;

use crate::output::ResultFile;
use crate::run::{self, Counters, Launch, Signals};
use crate::settings::Settings;
use crate::sys;
use runner::Runner;
use summary::Summary;

const DEFAULT_SEEDS: u64 = 5;
const CHECK: &str = "SOFT_URMA_CHECK";
const PROFILE: &str = "SOFT_URMA_PROFILE";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many seeds to try [default: 5, or 1 with --seed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// The first seed (default 1) [env: SOFT_URMA_SEED]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Also fail on hazards, and take the freedoms on which upstream is silent
    #[arg(long)]
    pedantic: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// As for `urma run`; a check is always strict
    #[arg(long, hide = true)]
    strict: bool,
    #[command(flatten)]
    launch: Launch,
}

pub(crate) fn run(args: &Args, settings: &Settings) -> Result<ExitCode> {
    let signals = Signals::hold();
    let junit = args.junit.as_deref();
    let junit = junit.map(|path| ResultFile::new("--junit", path));
    let junit = junit.transpose()?;
    let replay = replay_arguments(args, settings);
    turn_checking_on(args.pedantic);
    let config = Options::from_env()?.soft;
    let first = args.seed.or(config.seed);
    let count = (args.seeds).unwrap_or(if first.is_some() { 1 } else { DEFAULT_SEEDS });

    let runner = Runner::new(&args.launch, &signals, config.allow);
    let mut summary = Summary::new(config.check, count, replay);
    let mut counters = Counters::default();
    for index in 0..count {
        let seed = first.unwrap_or(1).wrapping_add(index);
        tell(&format!("running seed {seed} ({} of {count})", index + 1));
        let start = Instant::now();
        let report = match runner.check(seed)? {
            Ok(report) => report,
            Err(cannot) => {
                tell(&format!("error: {cannot}"));
                return Ok(cannot.exit_code());
            }
        };
        counters.extend(&report.counters);
        if let Some(note) = report.still_running() {
            tell(&format!("warning: {note}"));
        }
        let is_stopped = signals.stop_request().is_some();
        tell(&summary.add(seed, &report, start.elapsed(), is_stopped));
        // No seed makes a difference to a program that does not use the device.
        if is_stopped || report.unused().is_some() {
            break;
        }
    }
    if let Some((seed, taken)) = summary.unexplained()
        && signals.stop_request().is_none()
    {
        if !taken.is_empty() {
            tell("running the command again, silently, to see which freedom makes it fail");
        }
        let cause = cause::find(seed, taken, |seed, freedoms| {
            let failed = runner.fails(seed, freedoms);
            let failed = failed.inspect_err(|error| tell(&format!("error: {error:#}")));
            failed.ok().filter(|_| signals.stop_request().is_none())
        });
        summary.explain(cause);
    }

    let _ = io::stderr().write_all(&summary.text());
    if let Some(file) = junit {
        file.write(&summary.junit().to_string())?;
    }
    counters.pass_on()?;
    Ok(match signals.stop_request() {
        _ if summary.passed() => ExitCode::SUCCESS,
        Some(signal) => run::end_by(signal),
        None => ExitCode::FAILURE,
    })
}

fn turn_checking_on(pedantic: bool) {
    let value = |variable| std::env::var(variable).unwrap_or_default();
    let level = match value(CHECK).parse() {
        _ if pedantic => Level::Pedantic,
        Ok(Level::Off) | Err(_) => Level::On,
        Ok(level) => level,
    };
    sys::set_variable(CHECK, &level.to_string());
    if value(PROFILE).trim().is_empty() {
        sys::set_variable(PROFILE, "udma");
    }
}

/// What follows the seed in the line that repeats a run. Variables become flags, so that the line
/// also works in another shell.
fn replay_arguments(args: &Args, settings: &Settings) -> Vec<OsString> {
    let mut words = Vec::<OsString>::new();
    if args.pedantic {
        words.push("--pedantic".into());
    }
    let library = args.launch.via_liburma.as_ref();
    let library = library.map(|path| ("--via-liburma", path.into()));
    for (flag, value) in settings.in_force().chain(library) {
        if !["--stats", "--pcap"].contains(&flag) {
            words.extend([flag.into(), value]);
        }
    }
    words.push("--".into());
    words.extend_from_slice(&args.launch.command);
    words
}

fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "urma check: {message}");
}
