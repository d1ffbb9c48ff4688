//! `urma conformance`.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use urma::soft::Profile;
use urma::{Options, Urma};
use urma_abi::Abi;
use urma_conformance::{CaseResult, Deviation, Filter, Suite, cases};
use urma_hw_provider::HwProvider;

/// The cases that need functions which v25.12.0 does not have.
const LIBURMA_25_12: &[Deviation] = &[
    Deviation::new("options::*", "the 25.12 ABI has no alloc or option calls"),
    Deviation::new(
        "init::eid_and_ip_address_*",
        "the 25.12 ABI has no address look-ups",
    ),
];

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
    /// The device to test, if not the first
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// Fail a case that takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    time_limit: u64,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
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

    let options = Options::from_env()?;
    let urma = Urma::with_options(&options)?;
    let abi = match urma.provider().name() {
        "hw" => Some(HwProvider::load(options.library.as_deref())?.abi()),
        _ => None,
    };
    let suite = configure(args, &urma, options.soft.profile, abi)?.filter(filter);
    let total = suite.selected().len();
    ensure!(
        total > 0,
        "only picks match `{terms}`; add --picks to run them"
    );
    // Before the run, so that a wrong path costs no time.
    let junit = args.junit.as_ref().map(|path| {
        File::create(path).with_context(|| format!("--junit: cannot create {}", path.display()))
    });
    let junit = junit.transpose()?;

    say!(
        "{total} cases on provider {} ({}){}",
        urma.provider().name(),
        urma.reason(),
        abi.map_or(String::new(), |abi| format!(", in the `{abi}` ABI"))
    );
    let bar = ProgressBar::new(total as u64);
    bar.set_style(ProgressStyle::with_template(
        "{bar:30} {pos}/{len} {wide_msg}",
    )?);
    let report = suite.run(|result| advance(&bar, result));
    bar.finish_and_clear();
    let report = report?;
    if let Some(mut file) = junit {
        file.write_all(report.junit().as_bytes())
            .context("--junit: cannot write the file")?;
    }
    say!("\n{report}");
    Ok(if report.passed() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Chooses the device, the tiers and the tables of deviations.
fn configure(args: &Args, urma: &Urma, profile: Profile, abi: Option<Abi>) -> Result<Suite> {
    let device = match &args.device {
        Some(name) => name.clone(),
        None => urma.devices()?.remove(0).name,
    };
    let is_soft = urma.provider().name() == "soft";
    // `soft0` is also what the hardware provider finds under `urma run`.
    let is_udma = device.starts_with("udma") || (device == "soft0" && profile == Profile::Udma);
    let is_25_12 = abi == Some(Abi::V25_12);
    Ok(Suite::new(Arc::clone(urma.provider()))
        .device(device)
        .picks(is_soft || args.picks)
        .deviations(if is_udma { Deviation::UDMA } else { &[] })
        .deviations(if is_soft { &[] } else { Deviation::LIBURMA })
        .deviations(if is_25_12 { LIBURMA_25_12 } else { &[] })
        .time_limit(Duration::from_secs(args.time_limit)))
}

/// Shows failures as they come, and progress: a bar on a terminal, else a line now and then.
fn advance(bar: &ProgressBar, result: &CaseResult) {
    let note = |line: String| bar.suspend(|| drop(writeln!(io::stderr(), "{line}")));
    bar.set_message(result.case.name());
    bar.inc(1);
    if result.outcome.is_failure() {
        note(format!("{} failed", result.case.name()));
    }
    if bar.is_hidden() && bar.position().is_multiple_of(200) {
        note(format!("{} cases done", bar.position()));
    }
}
