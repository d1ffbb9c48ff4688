//! The `urma` command: try, measure and test URMA, and run C programs on soft-urma.
//!
//! ```sh
//! urma ping --faults loss=10%
//! ```
//!
//! Each subcommand is a module with its `Args` and a `run`. The flags for settings have become
//! variables by then, so `Urma::init` and every child process see them.

#[macro_use]
mod output;

mod check;
mod conformance;
mod devices;
mod fault;
mod manual;
mod perf;
mod ping;
mod run;
mod sdk;
mod session;
mod settings;
mod size;
mod sys;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

/// URMA on UB hardware, or in software over UDP
#[derive(Parser)]
#[command(name = "urma", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: settings::Settings,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices, with their EIDs and limits
    Devices(devices::Args),
    /// Run each kind of operation between two processes, and check every byte
    Ping(ping::Args),
    /// Measure the latency or bandwidth of one kind of operation
    Perf(perf::Args),
    /// Check the provider against the rules of URMA
    Conformance(conformance::Args),
    /// Run a C or C++ program, and its children, on soft-urma
    Run(run::Args),
    /// Run a program with several seeds, and name the bugs that hardware would punish
    Check(check::Args),
    /// Inside `urma run`: give these faults to the run's processes, now
    Fault(fault::Args),
    /// Write out the drop-in liburma, its headers and a pkg-config file
    Sdk(sdk::Args),
    /// Write out the manual pages and shell completions
    Manual(manual::Args),
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    cli.settings.export()?;
    if let Command::Ping(_) | Command::Perf(_) | Command::Conformance(_) | Command::Run(_) =
        cli.command
    {
        settings::share_seed()?;
    }
    match cli.command {
        Command::Devices(args) => devices::run(&args),
        Command::Ping(args) => ping::run(&args),
        Command::Perf(args) => perf::run(&args),
        Command::Conformance(args) => conformance::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Check(args) => check::run(&args, &cli.settings),
        Command::Fault(args) => fault::run(&args),
        Command::Sdk(args) => sdk::run(&args),
        Command::Manual(args) => manual::run(&args, &Cli::command()),
    }
}
