//! `urma conformance`.

mod bed;
mod files;

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use urma_conformance::{CaseResult, Filter, Outcome, Suite, cases};

use self::bed::Bed;
use crate::output::ResultFile;
use crate::{session, sys};

/// As long as one call of a case may take.
const START_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Parts of names, rule ids, `portable` or `pick`; `!` before a term leaves its cases out
    filter: Vec<String>,
    /// List the cases with their tiers and rules, and run none
    #[arg(long, conflicts_with = "junit")]
    list: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run the pick tier too, as on the software provider
    #[arg(long)]
    picks: bool,
    /// Also write a report: the device, each result, and what it did where the rules are open
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    report: Option<PathBuf>,
    /// Show where two reports differ, and run nothing
    #[arg(long, value_name = "REPORT", num_args = 2, conflicts_with_all = RUN_FLAGS)]
    #[arg(conflicts_with_all = ["listen", "list"], action = clap::ArgAction::Set)]
    compare: Vec<PathBuf>,
    /// Cases that are known to fail: on each line a name, where * is any text, and a reason
    #[arg(long, value_name = "FILE")]
    deviations: Option<PathBuf>,
    /// How many cases run at once, each in a process of its own
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=24))]
    jobs: u8,
    /// Fail a case that takes longer than this [default: 120, and 10 for one wait or call]
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    time_limit: Option<u64>,
    /// Put the far end of each case on the host that listens here
    #[arg(long, value_name = "ADDR:PORT")]
    peer: Option<String>,
    /// Be that host: lend the device to one run of a client that knows the secret
    #[arg(long, value_name = "ADDR:PORT", conflicts_with_all = RUN_FLAGS)]
    listen: Option<String>,
    /// What both hosts must know [default for --listen: a new one, which it prints]
    #[arg(long, value_name = "TEXT")]
    #[arg(env = "URMA_CONFORMANCE_SECRET", hide_env_values = true)]
    secret: Option<String>,
}

/// What only the side that runs the cases takes.
const RUN_FLAGS: [&str; 8] = [
    "filter",
    "junit",
    "picks",
    "report",
    "deviations",
    "jobs",
    "time_limit",
    "peer",
];

impl Args {
    /// Space round it comes from pasting.
    fn secret(&self) -> Option<&str> {
        let secret = self.secret.as_deref().map(str::trim);
        secret.filter(|secret| !secret.is_empty())
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    if let [a, b] = &args.compare[..] {
        return files::compare(a, b);
    }
    if let Some(address) = &args.listen {
        return listen(args, session::resolve(address)?);
    }
    let terms = args.filter.join(" ");
    let filter = Filter::new(&terms);
    let matching: Vec<_> = cases().iter().filter(|case| filter.selects(case)).collect();
    ensure!(
        !matching.is_empty(),
        "no case matches `{terms}`; --list alone shows them all"
    );
    if args.list {
        for case in matching {
            let rules = case.rules().collect::<Vec<_>>().join(" ");
            say!("{:<76} {:<9} {rules}", case.name(), case.tier());
        }
        return Ok(ExitCode::SUCCESS);
    }

    let peer = args.peer.as_deref().map(session::resolve).transpose()?;
    let (bed, suite) = start(args, peer.map(session::source_for).transpose()?)?;
    let mut suite = (suite.filter(filter))
        .picks(bed.is_soft() || args.picks)
        .observe_picks(args.report.is_some())
        .threads(args.jobs.into())
        .isolate(true);
    if let Some(seconds) = args.time_limit {
        suite = suite.time_limit(Duration::from_secs(seconds));
    }
    if let Some(peer) = peer {
        let lacking = "--peer needs --secret, with the secret that the listener printed";
        suite = suite.peer(peer, args.secret().context(lacking)?);
    }
    suite.serve_if_helper();

    if let Some(path) = &args.deviations {
        suite = suite.deviations(&files::deviations(path)?);
    }
    let total = suite.selected().len();
    ensure!(
        total > 0,
        "only picks match `{terms}`; add --picks to run them"
    );
    let junit = args
        .junit
        .as_deref()
        .map(|path| ResultFile::new("--junit", path));
    let saved = args
        .report
        .as_deref()
        .map(|path| ResultFile::new("--report", path));
    let (junit, saved) = (junit.transpose()?, saved.transpose()?);

    let between = peer.map(|peer| format!(", with the peer at {peer}"));
    say!("{total} cases on {bed}{}", between.unwrap_or_default());
    let bar = ProgressBar::new(total as u64);
    bar.set_style(ProgressStyle::with_template(
        "{bar:30} {pos}/{len} {wide_msg}",
    )?);
    let report = suite.run(|result| advance(&bar, result));
    bar.finish_and_clear();
    let report = report?;
    let written = [
        junit.map(|file| file.write(&report.junit())),
        saved.map(|file| file.write(&report.json())),
    ];
    say!("\n{report}");
    written.into_iter().flatten().collect::<Result<()>>()?;
    Ok(ExitCode::from(u8::from(!report.passed())))
}

/// Starts the provider. No case is watching yet, so this ends the process if the provider hangs.
fn start(args: &Args, local: Option<IpAddr>) -> Result<(Bed, Suite)> {
    let limit = args.time_limit.map_or(START_TIME, Duration::from_secs);
    let (_starting, started) = mpsc::channel::<()>();
    thread::Builder::new().spawn(move || {
        if started.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
            let _ = writeln!(
                io::stderr(),
                "error: the provider did not start and list its devices within {limit:?}; \
                 --time-limit gives it longer"
            );
            sys::fail_at_once();
        }
    })?;
    let bed = Bed::new(local)?;
    let suite = bed.suite()?;
    Ok((bed, suite))
}

fn listen(args: &Args, address: SocketAddr) -> Result<ExitCode> {
    let (bed, suite) = start(args, Some(address.ip()))?;
    let invented = format!("{:032x}", rand::random::<u128>());
    let secret = args.secret().unwrap_or(&invented);
    let listener = suite.listen(address, secret)?;
    let address = listener.local_addr();
    say!("listening on {address} with {bed}");
    let shown = args.secret().map_or(secret, |_| "SECRET");
    let reachable = match address.ip().is_unspecified() {
        true => format!("THIS_HOST:{}", address.port()),
        false => address.to_string(),
    };
    say!("on the other host: urma conformance --peer {reachable} --secret {shown}");
    // On a wildcard address, only a connection tells which address the client can reach.
    let follows_client = bed.is_soft() && !session::has_addresses();
    listener.serve(|host, local| {
        if follows_client {
            host.env("SOFT_URMA_ADDR", local.to_string());
        }
    });
    say!("the run has ended; its client has the results");
    Ok(ExitCode::SUCCESS)
}

/// Shows failures as they come, and progress: a bar on a terminal, else a line now and then.
fn advance(bar: &ProgressBar, result: &CaseResult) {
    let note = |line: String| bar.suspend(|| drop(writeln!(io::stderr(), "{line}")));
    bar.set_message(result.case.name());
    bar.inc(1);
    match &result.outcome {
        Outcome::Failed(how) => note(format!("{} failed: {how}", result.case.name())),
        outcome if outcome.is_failure() => note(format!("{} failed", result.case.name())),
        _ => {}
    }
    if bar.is_hidden() && bar.position().is_multiple_of(200) {
        note(format!("{} cases done", bar.position()));
    }
}
