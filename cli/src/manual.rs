//! `urma manual`: manual pages and shell completions, laid out as in `/usr/share`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "urma"),
    (Shell::Fish, "fish/vendor_completions.d", "urma.fish"),
    (Shell::Zsh, "zsh/site-functions", "_urma"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write to, such as ~/.local/share
    dir: PathBuf,
}

pub(crate) fn run(args: &Args, urma: &Command) -> Result<ExitCode> {
    write(&args.dir, urma).with_context(|| format!("cannot write to {}", args.dir.display()))?;
    let dir = args.dir.display();
    say!("Wrote manual pages, and completions for bash, fish and zsh, to {dir}.");
    Ok(ExitCode::SUCCESS)
}

fn write(dir: &Path, urma: &Command) -> io::Result<()> {
    let pages = dir.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(urma.clone(), &pages)?;

    for (shell, folder, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut urma.clone(), "urma", &mut script);
        fs::create_dir_all(dir.join(folder))?;
        fs::write(dir.join(folder).join(name), script)?;
    }
    Ok(())
}
