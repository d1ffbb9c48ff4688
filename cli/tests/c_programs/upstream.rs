//! With UMDK's own code, whose location a variable gives.

use std::fs;
use std::path::Path;
use std::process::Command;

use urma_abi::Abi;

use crate::conformance::{SMALL_BONDING, passes};
use crate::support::{Sdk, URMA, location, succeed, text, urma};

fn via(liburma: &Path) -> Command {
    let mut command = urma(&["run", "--via-liburma"]);
    command.arg(liburma);
    // Without a syslog daemon, liburma writes each line to the console.
    command.env("URMA_LOG_LEVEL", "fatal");
    command
}

fn via_liburma() -> Command {
    via(&location("URMA_UPSTREAM_LIBRARY"))
}

fn upstream_abi() -> Abi {
    let library = fs::read(location("URMA_UPSTREAM_LIBRARY")).unwrap();
    let symbols = String::from_utf8_lossy(&library);
    let has_all = |abi: &Abi| abi.functions().all(|name| symbols.contains(name));
    Abi::ALL.iter().copied().find(has_all).unwrap()
}

#[test]
#[ignore = "needs URMA_UPSTREAM_LIBRARY, the path of UMDK's liburma.so.0"]
fn the_conformance_suite_passes_through_the_real_liburma() {
    passes(via_liburma(), upstream_abi(), &[]);
}

#[test]
#[ignore = "needs URMA_UPSTREAM_LIBRARY, with UMDK's liburma_ubagg.so in urma/ beside it"]
fn our_bonding_device_does_what_upstreams_does() {
    // A liburma that has no bonding provider beside it gets ours.
    let liburma = location("URMA_UPSTREAM_LIBRARY");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let alone = folder.path().join("liburma.so.0");
    fs::copy(&liburma, &alone).unwrap();
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("bonding_restrictions");

    let devices = [
        (&liburma, "liburma_ubagg.so\n", "theirs.json"),
        (&alone, "soft-urma's own", "ours.json"),
    ];
    for (library, device, report) in devices {
        let run = || {
            let mut run = via(library);
            run.args(["--machine", SMALL_BONDING]).current_dir(&folder);
            run.env("LD_LIBRARY_PATH", liburma.parent().unwrap());
            // Upstream's thread for probes spins once the first has completed.
            run.env("BOND_ENABLE_HEALTH_CHECK", "false");
            run
        };
        let ping = succeed(run().args(["--", URMA, "ping", "--provider", "hw"]));
        assert!(text(&ping.stderr).contains(device), "it is not {device}");
        succeed(run().arg("--").arg(&program));
        passes(run(), Abi::Current, &["--report", report]);
    }
    let mut compare = urma(&["conformance", "--compare", "theirs.json", "ours.json"]);
    succeed(compare.current_dir(&folder));
}

/// This shows that what the drop-in is tested for is what the real front end does.
#[test]
#[ignore = "needs URMA_UPSTREAM_LIBRARY, the path of UMDK's liburma.so.0"]
fn what_c_programs_rely_on_holds_with_the_real_liburma() {
    let sdk = Sdk::new(upstream_abi());
    succeed(
        via_liburma()
            .args(["--strict", "--"])
            .arg(sdk.program("portable")),
    );
}

#[test]
#[ignore = "needs URMA_UPSTREAM_SAMPLE, the path of UMDK's urma_sample.c"]
fn upstreams_sample_compiles_against_the_sdk() {
    let source = location("URMA_UPSTREAM_SAMPLE");
    Sdk::new(Abi::Current).build(&source, &["-Werror=implicit-function-declaration"]);
}
