//! Machines with several devices, as C programs and scripts see them.

use urma_abi::Abi;

use crate::support::{Sdk, succeed, text, urma};

#[test]
fn sysfs_agrees_with_the_library_on_each_machine() {
    for (abi, machine, names) in [
        (Abi::V25_12, "soft", "soft0 "),
        (Abi::B081, "udma", "udma0 udma1 "),
        (Abi::Current, "bonding", "bonding_dev_0 udma0 udma1 "),
    ] {
        let sdk = Sdk::new(abi);
        let mut run = urma(&["run", "--abi", abi.name(), "--machine", machine, "--"]);
        assert_eq!(text(&succeed(run.arg(sdk.program("sysfs"))).stdout), names);
    }
}

#[test]
fn a_script_reads_sysfs_and_each_process_sees_its_own_settings() {
    let script = "cd /sys/class/ubcore && echo * && cat udma1/ubdev /sys/class/ubcore/*/port_count \
                  && export SOFT_URMA_MACHINE=soft SOFT_URMA_ADDR=127.0.0.9 && ls /dev/uburma \
                  && cat /sys/class/ubcore/soft0/eids/eid0 && ! ls /sys/class/ubcore/udma0";
    let output = succeed(&mut urma(&[
        "run",
        "--machine",
        "udma",
        "--",
        "sh",
        "-c",
        script,
    ]));
    assert_eq!(
        text(&output.stdout),
        "udma0 udma1\nudma1\n2\n2\nsoft0\n0000:0000:0000:0000:0000:ffff:7f00:0009\n"
    );
}

#[test]
fn a_bonding_device_has_its_controls_blobs_affinity_and_paths() {
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("bonding");
    for case in ["controls", "blobs", "affinity", "paths"] {
        succeed(
            urma(&["run", "--machine", "bonding", "--"])
                .arg(&program)
                .arg(case),
        );
    }
}

#[test]
fn a_bonding_device_has_upstreams_restrictions() {
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("bonding_restrictions");
    succeed(urma(&["run", "--machine", "bonding", "--"]).arg(program));
}
