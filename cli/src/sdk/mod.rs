//! `urma sdk`: all that a C or C++ program needs to be built and run without UMDK.

mod build_files;
pub(crate) mod libraries;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use urma_abi::Abi;

/// Where UMDK's packages put the headers, under their prefix.
const UMDK_INCLUDE: &str = "include/ub/umdk/urma";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write lib/, include/ and env.sh
    dir: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let abi = chosen_abi();
    let dir = std::path::absolute(&args.dir)?;
    write(&dir, abi).with_context(|| format!("cannot write to {}", args.dir.display()))?;

    let script = build_files::shell_word(&dir.join("env.sh"));
    let script = String::from_utf8_lossy(&script);
    let dir = dir.display();
    say!("Wrote liburma and the headers of its `{abi}` ABI to {dir}. To use them:\n");
    say!("    . {script}");
    say!("    cc program.c -lurma -o program");
    say!("    urma run -- ./program");
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn chosen_abi() -> Abi {
    // The settings have been checked, so only an empty name fails to parse.
    let abi = std::env::var("SOFT_URMA_ABI").unwrap_or_default();
    abi.parse().unwrap_or_default()
}

fn write(dir: &Path, abi: Abi) -> io::Result<()> {
    let file = |path: &str, text: &[u8]| {
        let path = dir.join(path);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        fs::write(path, text)
    };
    file("env.sh", &build_files::shell_script(dir, abi))?;
    file(
        "lib/pkgconfig/urma.pc",
        build_files::pkg_config(abi).as_bytes(),
    )?;
    file(
        "lib/cmake/urma/urma-config.cmake",
        build_files::cmake_package(abi).as_bytes(),
    )?;
    file(
        "lib/cmake/urma/urma-config-version.cmake",
        build_files::CMAKE_VERSION.as_bytes(),
    )?;
    libraries::install_drop_in(&dir.join("lib"))?;
    link_lib64(dir)?;

    let headers = urma_abi::headers(abi);
    for include in ["include", UMDK_INCLUDE] {
        // Scripts tell UMDK's versions apart by the headers that exist.
        for other in urma_abi::header_names() {
            let _absent = fs::remove_file(dir.join(include).join(other));
        }
        for header in &headers {
            file(
                &format!("{include}/{}", header.name),
                header.text.as_bytes(),
            )?;
        }
        file(
            &format!("{include}/soft_urma.h"),
            include_bytes!("soft_urma.h"),
        )?;
    }
    Ok(())
}

/// UMDK installs into `lib64`. A prefix that has such a folder of its own gets the libraries there too.
fn link_lib64(dir: &Path) -> io::Result<()> {
    let lib64 = dir.join("lib64");
    match fs::symlink_metadata(&lib64) {
        Ok(found) if found.is_dir() => libraries::install_drop_in(&lib64),
        Ok(_) => Ok(()),
        Err(_) => symlink("lib", lib64),
    }
}
