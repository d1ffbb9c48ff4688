//! With UMDK's own code, whose location a variable gives.

use std::fs;

use urma_abi::Abi;

use crate::conformance::passes;
use crate::support::{Sdk, location, succeed, urma};

fn via_liburma() -> std::process::Command {
    let mut command = urma(&["run", "--via-liburma"]);
    command.arg(location("URMA_UPSTREAM_LIBRARY"));
    command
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
    passes(via_liburma(), upstream_abi());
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
