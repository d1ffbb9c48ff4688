use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::{assert_says, fails, succeeds, urma};

#[test]
fn devices_lists_the_software_device() {
    let text = succeeds(&mut urma("devices"));
    assert_says(
        &text,
        &[
            "provider soft",
            "soft0 (UB)",
            "127.0.0.1",
            "ACTIVE",
            "RM RC UM",
        ],
    );
}

#[test]
fn a_flag_overrides_its_variable_even_if_that_is_wrong() {
    let mut command = urma("devices --json --addr 127.0.0.7,127.0.0.8");
    let json: Value = succeeds(command.env("SOFT_URMA_ADDR", "nowhere"))
        .parse()
        .unwrap();
    assert_eq!(json["provider"], "soft");
    let eids = json!([{"index": 0, "eid": "127.0.0.7"}, {"index": 1, "eid": "127.0.0.8"}]);
    assert_eq!(json["devices"][0]["eids"], eids);
    assert_eq!(json["devices"][0]["limits"]["max_jfc_depth"], 65536);
}

#[test]
fn only_an_unknown_variable_gets_a_warning() {
    let stderr_with = |variable, value| {
        let output = urma("devices").env(variable, value).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert_says(
        &stderr_with("SOFT_URMA_FAULT", "loss=1%"),
        &["SOFT_URMA_FAULT is no setting", "SOFT_URMA_FAULTS"],
    );
    assert_eq!(stderr_with("SOFT_URMA_ABI", "b081"), "");
    assert_eq!(stderr_with("SOFT_URMA_PROFILE", "udma"), "");
}

#[test]
fn the_sdk_s_instructions_work_from_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let text = succeeds(urma("sdk here").current_dir(&folder));
    assert_says(&text, &[" . /", "/here/env.sh"]);
}

#[test]
fn a_wrong_setting_is_named_with_a_right_value() {
    for (flag, variable, wrong, right) in [
        ("--provider", "URMA_PROVIDER", "fast", "`soft`"),
        ("--addr", "SOFT_URMA_ADDR", "127.0.0.256", "`127.0.0.1`"),
        ("--port-base", "SOFT_URMA_PORT_BASE", "65000", "`22528`"),
        ("--abi", "SOFT_URMA_ABI", "26.03", "25.12"),
        ("--faults", "SOFT_URMA_FAULTS", "loss=5", "`loss=5%`"),
        ("--profile", "SOFT_URMA_PROFILE", "fast", "`udma`"),
        ("--log", "SOFT_URMA_LOG", "loud", "`warn`"),
    ] {
        fails(urma("ping").env(variable, wrong), &[variable, wrong, right]);
        fails(
            urma("ping").args([flag, wrong]),
            &[flag, variable, wrong, right],
        );
        fails(
            urma("devices").env(variable, OsStr::from_bytes(b"\xff")),
            &[variable],
        );
    }
}

#[test]
fn an_address_that_this_host_lacks_is_named() {
    fails(
        &mut urma("devices --addr 203.0.113.77"),
        &["lacks the address 203.0.113.77"],
    );
}

#[test]
fn files_that_cannot_be_written_are_named_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("missing/file");
    for (flag, variable) in [("--pcap", "SOFT_URMA_PCAP"), ("--stats", "SOFT_URMA_STATS")] {
        fails(
            urma("ping").arg(flag).arg(&path),
            &[variable, "missing/file"],
        );
    }
}

#[test]
fn without_hardware_auto_falls_back_and_hw_does_not() {
    let text = succeeds(&mut urma(
        "devices --provider auto --library /no/such/liburma.so",
    ));
    assert_says(&text, &["provider soft", "/no/such/liburma.so"]);
    fails(
        &mut urma("devices --provider hw --library /no/such/liburma.so"),
        &["/no/such/liburma.so"],
    );
}

#[test]
fn both_processes_leave_their_counters_and_their_capture() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = urma("perf send_lat --iters 10 --stats stats.jsonl --pcap run.pcap");
    succeeds(command.current_dir(&folder));
    let stats = fs::read_to_string(folder.path().join("stats.jsonl")).unwrap();
    assert_eq!(stats.lines().count(), 2, "{stats}");
    for line in stats.lines() {
        let counters: Value = line.parse().unwrap();
        let sent = counters["datagrams_sent"].as_u64().unwrap();
        assert!(sent >= 10, "{line}");
        let capture = folder.path().join(format!("run.{}.pcap", counters["pid"]));
        assert!(fs::metadata(capture).unwrap().len() > 10 * 44);
        let mut counters = counters.as_object().unwrap().iter();
        assert!(
            counters.all(|(name, count)| !name.starts_with("mistake_") || count == 0),
            "{line}"
        );
    }
}

#[test]
fn a_full_stdout_is_an_error_and_no_panic() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    fails(urma("devices").stdout(full), &["cannot write to stdout"]);
}
