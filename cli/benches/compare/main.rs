//! soft-urma side by side with raw UDP, UCX and libfabric.
//!
//! ```sh
//! cargo bench --bench compare -- [ROW]... [--rounds N] [--against URMA] [--out DIR]
//! ```

mod chart;
mod footprint;
mod load;
mod network;
mod node;
mod objects;
mod probe;
mod process;
mod results;
mod rows;
mod rust_api;
mod table;
mod udp_floor;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

use network::Networks;
use probe::{Probe, Readings};
use results::Results;
use rows::Row;

/// Measures soft-urma and its peers in interleaved rounds, and gives each ratio with its interval
#[derive(Parser)]
struct Args {
    /// The rows to measure [default: all]
    #[arg(value_name = "ROW", value_parser = rows::names())]
    rows: Vec<String>,
    /// How many times to run each measurement
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Another build of the `urma` command, to compare each run of the command with
    #[arg(long, value_name = "URMA")]
    against: Option<PathBuf>,
    /// Where to write benchmark.md and benchmark.svg, from the root of the workspace
    #[arg(long, value_name = "DIR", default_value = env!("CARGO_TARGET_TMPDIR"))]
    out: PathBuf,
    /// Passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
    /// Set once the benchmark has a network namespace of its own
    #[arg(long, hide = true)]
    isolated: bool,
    #[command(subcommand)]
    part: Option<Part>,
}

/// What the benchmark runs in processes of their own.
#[derive(Subcommand)]
enum Part {
    #[command(hide = true)]
    UdpServer { port: u16 },
    #[command(hide = true)]
    UdpClient { port: u16 },
    #[command(hide = true)]
    Target,
    #[command(hide = true)]
    Peers { count: usize },
    #[command(hide = true)]
    Jetties { count: usize },
    #[command(hide = true)]
    Start,
    #[command(hide = true)]
    Crowd { count: usize },
    #[command(hide = true)]
    CrowdClient,
    #[command(hide = true)]
    SlowReceiver,
    #[command(hide = true)]
    Threads { count: usize },
    #[command(hide = true)]
    Objects { count: usize },
    #[command(hide = true)]
    RustApiServer { way: rust_api::Way, size: usize },
    #[command(hide = true)]
    RustApi { way: rust_api::Way, size: usize },
}

fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = match args.part {
        Some(Part::UdpServer { port }) => udp_floor::serve(port),
        Some(Part::UdpClient { port }) => udp_floor::measure(port).map(print_readings),
        Some(Part::Target) => node::serve(),
        Some(Part::Crowd { count }) => load::crowd(count).map(print_readings),
        Some(Part::CrowdClient) => load::crowd_client(),
        Some(Part::SlowReceiver) => load::slow_receiver().map(print_readings),
        Some(Part::Threads { count }) => load::threads(count).map(print_readings),
        Some(Part::Objects { count }) => objects::measure(count).map(print_readings),
        Some(Part::Peers { count }) => footprint::peers(count).map(print_readings),
        Some(Part::Jetties { count }) => footprint::jetties(count).map(print_readings),
        Some(Part::Start) => footprint::start_and_idle().map(print_readings),
        Some(Part::RustApiServer { way, size }) => rust_api::serve(way, size),
        Some(Part::RustApi { way, size }) => rust_api::measure(way, size).map(print_readings),
        None if args.bench => compare(&args),
        None => Ok(()),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn print_readings(readings: Readings) {
    println!("{}", serde_json::Value::from_iter(readings));
}

fn compare(args: &Args) -> Result<()> {
    if !args.isolated {
        network::isolate_if_possible()?;
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    let out = root.context("no workspace")?.join(&args.out);
    std::fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;

    let mut rows = rows::all();
    rows.retain(|row| args.rows.is_empty() || args.rows.iter().any(|name| name == row.name));
    if args.against.is_some() {
        rows.iter_mut().for_each(Row::add_other_build);
    }
    let results = measure(&rows, args, &mut Networks::new(args.isolated)?);

    let table = table::render(&rows, &results, args.rounds);
    println!("{table}");
    let page = format!(
        "# Benchmark results\n\n\
         [Commands](commands.md#the-benchmark) has the method, and \
         [Architecture](architecture.md#where-the-time-goes) what limits the speed.\n\n\
         ![The table as a chart](benchmark.svg)\n\n{table}"
    );
    std::fs::write(out.join("benchmark.md"), page)?;
    std::fs::write(out.join("benchmark.svg"), chart::render(&rows, &results))?;
    eprintln!("wrote benchmark.md and benchmark.svg in {}", out.display());
    ensure!(!results.ours_failed(), "a run of soft-urma failed");
    Ok(())
}

/// Runs each probe once a round, so that the machine's drift falls on all of them alike.
fn measure(rows: &[Row], args: &Args, networks: &mut Networks) -> Results {
    let rounds = args.rounds;
    let mut results = Results::default();
    let mut probes: Vec<Probe> = Vec::new();
    for figure in rows.iter().flat_map(Row::figures) {
        if !probes.contains(&figure.probe) {
            probes.push(figure.probe);
        }
    }
    probes.retain(|&probe| {
        let prepared = probe.prepare(networks);
        prepared
            .map_err(|why| results.set_missing(probe, &why))
            .is_ok()
    });
    for round in 1..=rounds {
        for &probe in &probes {
            let outcome = probe.run(networks, args.against.as_deref());
            match &outcome {
                Ok(readings) => eprintln!("[{round}/{rounds}] {probe}: {readings:.2?}"),
                Err(error) => eprintln!("[{round}/{rounds}] {probe}: {error:#}"),
            }
            results.add(probe, outcome);
        }
    }
    results
}
