//! `urma conformance`: its files, and a run between two hosts.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::{Background, assert_says, fails, succeeds, urma};

const URMA: &str = env!("CARGO_BIN_EXE_urma");

/// A network namespace with only loopback, made by `unshare`, in which `then` runs.
fn namespace(mut unshare: Command, then: &str) -> Background {
    let script = format!("ip link set lo up && echo namespace up && exec {then}");
    let mut holder = Background::spawn(unshare.args(["--net", "sh", "-c", &script, URMA]));
    holder.word_after("namespace ");
    holder
}

fn with_path(program: &str) -> Command {
    let path = std::env::var("PATH").unwrap() + ":/usr/sbin:/sbin";
    let mut command = Command::new(program);
    command.env_clear().env("PATH", path);
    command.env("URMA_PROVIDER", "soft");
    command
}

fn inside(namespace: &Background, program: &str) -> Command {
    let mut command = with_path("nsenter");
    command.args(["--target", &namespace.process.id().to_string()]);
    command.args(["--user", "--net", "--preserve-credentials", program]);
    command
}

#[test]
fn suite_passes_between_two_network_namespaces() {
    let mut unshare = with_path("unshare");
    unshare.arg("--map-root-user");
    let near = namespace(unshare, "sleep 3600");
    let listen = "\"$0\" conformance --listen 0.0.0.0:7471";
    let mut far = namespace(inside(&near, "unshare"), listen);
    let secret = far.word_after("--secret ");
    let cable = format!(
        "ip link add ub type veth peer name ub netns {}",
        far.process.id()
    );
    succeeds(inside(&near, "sh").args(["-c", &cable]));
    for (side, host) in [(&near, 1), (&far, 2)] {
        let plug = format!("ip addr add 10.7.0.{host}/24 dev ub && ip link set ub up");
        succeeds(inside(side, "sh").args(["-c", &plug]));
    }

    let folder = tempfile::tempdir().unwrap();
    let mut client = inside(&near, URMA);
    client.args([
        "conformance",
        "--peer",
        "10.7.0.2:7471",
        "--secret",
        &secret,
    ]);
    client.args(["--time-limit", "120", "--report", "report.json"]);
    // These need a port that is down, and a udma device.
    client.args(["!TMO-7", "!udma_reports"]);
    if cfg!(debug_assertions) {
        // Moving 2 GiB takes minutes without optimisation.
        client.arg("!largest::*_arrives_whole");
    }
    let summary = succeeds(client.current_dir(&folder));
    assert_says(&summary, &[" 0 failed, 0 skipped, 0 known deviations"]);
    let report = fs::read_to_string(folder.path().join("report.json")).unwrap();
    let report: serde_json::Value = report.parse().unwrap();
    assert_eq!(report["setup"]["eid"], "10.7.0.1");
    assert_eq!(report["peer"]["eid"], "10.7.0.2");
    let (code, output) = far.finish();
    assert_eq!(code, Some(0), "{output}");
}

/// Cases take well-known ids, so each run has a loopback address of its own.
fn on_machine(machine: &str, host: u8, rest: &str) -> String {
    let address = format!("127.79.{}.{host}", std::process::id() % 256);
    let settings = format!("--addr {address} --log off --time-limit 120");
    succeeds(urma(&format!("conformance {settings} {rest}")).args(["--machine", machine]))
}

#[test]
fn suite_passes_on_the_bonding_device() {
    let machine = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/small-bonding.json");
    let summary = on_machine(machine, 1, "");
    assert_says(&summary, &["bonding_dev_0 of provider soft", " 0 failed"]);
}

/// No other run has a udma device by name, or a port that is down.
#[test]
fn cases_that_need_a_udma_device_pass_on_one() {
    let passed = ["1 passed, 0 failed, 0 skipped"];
    assert_says(&on_machine("udma", 2, "udma_reports"), &passed);
    let down = "--device udma0 --faults port_down=0@udma0 TMO-7";
    assert_says(&on_machine("udma", 3, down), &passed);
}

#[test]
fn listener_serves_one_run_and_only_with_the_secret() {
    let mut listener = Background::start("conformance --listen 127.0.0.1:0 --secret right");
    let address = listener.word_after("listening on ");
    let client = |rest: &str| urma(&format!("conformance --peer {address} {rest}"));
    let _silent = TcpStream::connect(&address).unwrap();
    let mut noisy = TcpStream::connect(&address).unwrap();
    noisy.write_all(&[0xff; 64]).unwrap();
    let mut answer = Vec::new();
    noisy.read_to_end(&mut answer).unwrap();
    assert_eq!(answer.len(), 26, "it gets a challenge and a refusal");
    fails(&mut client(""), &["--peer needs --secret"]);
    fails(&mut client("--secret wrong"), &["it has another secret"]);

    let summary = succeeds(&mut client("--secret right read::rm::plain killed_process"));
    assert_says(&summary, &["4 passed, 0 failed"]);
    let (code, output) = listener.finish();
    assert_eq!(code, Some(0));
    assert_says(&output, &["its secret is wrong", "the run has ended"]);
    assert!(!output.contains("right"), "it shows the secret: {output}");
    fails(&mut client("--secret right"), &["cannot use the peer"]);
}

/// Only the listener has the lower limits.
#[test]
fn far_end_runs_on_the_listeners_device() {
    let mut listener = Background::start("conformance --listen 127.0.0.1:0 --profile udma");
    let address = listener.word_after("listening on ");
    let secret = listener.word_after("--secret ");
    let cases = "limits::send_takes_the_most_inline";
    let mut client = urma(&format!("conformance --peer {address} {cases}"));
    let output = client.env("URMA_CONFORMANCE_SECRET", secret).output();
    let summary = String::from_utf8(output.unwrap().stdout).unwrap();
    let parts = [
        "send_takes_the_most_inline_data (CAP-4 OP-19) FAILED: a call was refused",
        "note: the peer's limit.max_jfs_inline_len is 208",
    ];
    assert_says(&summary, &parts);
}

#[test]
fn reports_compare_and_deviations_excuse() {
    let folder = tempfile::tempdir().unwrap();
    let run = |args: &str| {
        let mut command = urma(&format!("conformance {args}"));
        command.current_dir(&folder);
        command
    };
    let cases = "--jobs 1 read::rm::plain jetty_suspended_to_ready";
    succeeds(&mut run(&format!("{cases} --report full.json")));
    succeeds(&mut run(&format!(
        "{cases} --report udma.json --profile udma"
    )));
    let same = succeeds(&mut run("--compare full.json full.json"));
    assert_says(&same, &["0 of 2 cases differ"]);
    let output = run("--compare full.json udma.json").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let parts = [
        "states::jetty_suspended_to_ready (ST-3)",
        "modify_jetty gives FAIL",
        "profile: A has none, B has udma",
        "1 of 2 cases differ",
    ];
    assert_says(&String::from_utf8(output.stdout).unwrap(), &parts);

    fs::write(folder.path().join("known"), "read::rm::* it is slow\n").unwrap();
    let output = run(&format!("{cases} --deviations known"))
        .output()
        .unwrap();
    let stale = ["passes now, so remove its deviation (it is slow)"];
    assert_says(&String::from_utf8(output.stdout).unwrap(), &stale);
    fails(
        &mut run("--compare known full.json"),
        &["known", "not a whole report"],
    );
    fails(&mut run("--deviations full.json"), &["full.json: line 1"]);
    fails(&mut run("--deviations /dev/zero"), &["larger than"]);
    fails(&mut run("--report no/such"), &["--report: cannot create"]);
}
