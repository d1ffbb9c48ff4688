//! `urma fault`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use urma::soft::{Config, give_faults_to_run};

use crate::run::RUN_DIR;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The faults, as for --faults. They replace the earlier ones, and "" ends all
    #[arg(value_name = "LIST")]
    list: String,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut config = Config::from_env()?;
    config.faults = args.list.parse()?;
    let dir = std::env::var_os(RUN_DIR).context(
        "this command works only inside `urma run`, as in: urma run -- sh -c './server & sleep 1; urma fault partition=0; wait'",
    )?;
    for warning in give_faults_to_run(Path::new(&dir), &config)? {
        let _ = writeln!(io::stderr(), "urma fault: warning: {warning}");
    }
    Ok(ExitCode::SUCCESS)
}
