//! `urma sdk`: all that a C or C++ program needs to be built and run without UMDK.

pub(crate) mod libraries;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use urma_abi::Abi;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write lib/, include/ and lib/pkgconfig/urma.pc
    dir: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    // The settings have been checked, so only an empty name fails to parse.
    let abi = std::env::var("SOFT_URMA_ABI").unwrap_or_default();
    let abi: Abi = abi.parse().unwrap_or_default();
    write(&args.dir, abi).with_context(|| format!("cannot write to {}", args.dir.display()))?;

    let dir = std::path::absolute(&args.dir)?;
    let dir = dir.display();
    let flag = match abi {
        Abi::Current => String::new(),
        _ => format!(" --abi {abi}"),
    };
    say!("Wrote liburma and the headers of its `{abi}` ABI to {dir}. To use them:\n");
    say!("    export PKG_CONFIG_PATH={dir}/lib/pkgconfig");
    say!("    cc program.c $(pkg-config --cflags --libs urma) -o program");
    say!("    urma run{flag} -- ./program");
    Ok(ExitCode::SUCCESS)
}

fn write(dir: &Path, abi: Abi) -> std::io::Result<()> {
    let (lib, include) = (dir.join("lib"), dir.join("include"));
    fs::create_dir_all(lib.join("pkgconfig"))?;
    libraries::install_drop_in(&lib)?;
    fs::write(lib.join("pkgconfig/urma.pc"), pkg_config(abi))?;

    fs::create_dir_all(&include)?;
    for header in urma_abi::headers(abi) {
        fs::write(include.join(header.name), header.text)?;
    }
    Ok(())
}

/// Paths are relative to the file, so that the folder can be moved or cached.
fn pkg_config(abi: Abi) -> String {
    format!(
        "prefix=${{pcfiledir}}/../..\n\
         libdir=${{prefix}}/lib\n\
         includedir=${{prefix}}/include\n\
         abi={abi}\n\
         \n\
         Name: urma\n\
         Description: soft-urma's drop-in liburma\n\
         Version: {}\n\
         Cflags: -I${{includedir}}\n\
         Libs: -L${{libdir}} -lurma\n",
        env!("CARGO_PKG_VERSION")
    )
}
