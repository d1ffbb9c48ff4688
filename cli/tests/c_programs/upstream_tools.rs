//! UMDK's `urma_sample` and `urma_perftest`, unmodified, from the folder in `URMA_UPSTREAM_BIN`.
//!
//! `URMA_UPSTREAM_RUNS` keeps only the runs whose command line contains its text.

use std::env;
use std::io::Write;

use crate::network::{Network, Process};
use crate::support::location;

/// Parts of the names of tests, and the options for each run of those tests.
const PERFTEST: &[(&str, &[&str])] = &[
    ("_", &["-p 0", "-p 1", "-b", "-K 1"]),
    // The tool has no events for a WRITE.
    ("read send atomic", &["-e"]),
    (
        "read write send",
        &["--ctp -s 4096", "-a16", "-s 4096 --sge_num 2"],
    ),
    ("read_bw write_bw", &["-a23 -n 20"]),
    ("atomic", &["-A faa"]),
    ("write send", &["--enable_imm", "-I 64 -s 64"]),
    ("write", &["--enable_notify"]),
    ("read_lat write_lat send_lat", &["-b -f"]),
    (
        "_bw",
        &[
            "-B",
            "-J 4",
            "-J 4 --seg_pre_jetty",
            "-l 10 -Q 10",
            "-L",
            "-D 4",
        ],
    ),
    (
        "send_bw",
        &[
            "--enable_credit",
            "-r 8",
            "-R 16",
            "-J 4 --jettys_pre_jfr 2",
        ],
    ),
    (
        "send_lat",
        &["-p 2 -s 1024", "-p 2 -b -s 1024", "--jetty_id 100"],
    ),
    (
        "write_bw",
        &[
            "-p 1 --order_type 1",
            "-p 1 --order_type 3",
            "--order_type 2",
        ],
    ),
    (
        "send_lat",
        &["--tp_aware", "--tp_aware -p 1", "--async_import"],
    ),
    ("write_bw", &["--enable_ipv6"]),
];

/// As [`PERFTEST`]. Those with `send_bw` are the scenes of upstream's own bonding tests.
/// Outside STANDALONE every request must be signalled (BOND-6), which takes `-Q 1`.
const BONDING: &[(&str, &[&str])] = &[
    (
        "_",
        &[
            "--bond_mode standalone --bond_level port -p 1",
            "--bond_mode active_backup --ctp -s 4096 -Q 1",
            "--bond_mode balance --bond_level port --ctp -s 4096 -Q 1",
        ],
    ),
    (
        "send_bw",
        &[
            "--bond_mode active_backup --ctp -s 4096 -p 1 -Q 1",
            "--bond_mode balance --ctp -s 4096 -b -Q 1",
        ],
    ),
];

/// What stands in for liburma, as flags of `urma run`.
struct Library(Vec<String>);

impl Library {
    fn drop_in() -> Self {
        let abi = env::var("SOFT_URMA_ABI").unwrap_or_default();
        Self(vec!["--abi".into(), abi])
    }

    fn real() -> Self {
        let path = location("URMA_UPSTREAM_LIBRARY").display().to_string();
        Self(vec!["--via-liburma".into(), path])
    }

    fn start(&self, network: &Network, addr: &str, tool: &str, arguments: &str) -> Process {
        let tool = location("URMA_UPSTREAM_BIN").join(tool);
        let mut command = network.urma_run();
        command.args(&self.0).args(["--addr", addr, "--"]);
        Process::start(command.arg(tool).args(arguments.split_whitespace()))
    }
}

/// Makes every run, so that one failure hides no other.
fn each(runs: impl IntoIterator<Item = String>, run: impl Fn(&str) -> Result<(), String>) {
    let wanted = env::var("URMA_UPSTREAM_RUNS").unwrap_or_default();
    let runs: Vec<_> = runs.into_iter().filter(|it| it.contains(&wanted)).collect();
    let failed = runs.iter().filter(|arguments| {
        let result = run(arguments);
        println!(
            "{arguments}: {}",
            result.as_ref().err().map_or("ok", |it| it)
        );
        result.is_err()
    });
    let failed: Vec<_> = failed.collect();
    assert!(failed.is_empty(), "{failed:?} of {} runs", runs.len());
    assert!(!runs.is_empty(), "no run contains `{wanted}`");
}

fn sample(library: &Library, options: &str, clients: usize) -> Result<(), String> {
    let network = Network::new();
    let start = |more: &str| {
        let arguments = format!("-d soft0 {options} {more}");
        library.start(&network, "127.0.0.1", "urma_sample", &arguments)
    };
    let mut server = start("");
    network.await_listener(&mut server)?;
    let clients: Vec<_> = (0..clients).map(|_| start("-i 127.0.0.1")).collect();
    for client in clients {
        let ended = client.finish()?;
        ended.require(ended.printed("Msg read: hello,this is user"))?;
        ended.require(ended.printed("Response received: Send response from server"))?;
        ended.require(ended.counter("requests_completed") == 3)?;
    }
    // With events it waits for ever for one more, and is ended by being dropped.
    if !options.contains("-e") {
        server.stdin().write_all(b"\n").unwrap();
        let ended = server.finish()?;
        ended.require(ended.printed("Msg received: Send message from user"))?;
    }
    Ok(())
}

fn perftest(library: &Library, run: &str) -> Result<(), String> {
    // A bonding device's two ends are two hosts.
    let (device, addr, client_addr) = match run {
        _ if run.contains("ipv6") => ("soft0", "::1", "::1"),
        _ if run.contains("--bond_mode") => ("bonding_dev_0", "127.0.0.1", "127.0.0.2"),
        _ => ("soft0", "127.0.0.1", "127.0.0.1"),
    };
    let counted = run.contains("-n ") || run.contains("-D ");
    let arguments = format!("{run} -d {device} {}", if counted { "" } else { "-n 1000" });
    let network = Network::new();
    let mut server = library.start(&network, addr, "urma_perftest", &arguments);
    network.await_listener(&mut server)?;
    let arguments = arguments.replace("--jetty_id 100", "--jetty_id 101") + " -S " + addr;
    let client = library.start(&network, client_addr, "urma_perftest", &arguments);

    let client = client.finish()?;
    let server = server.finish()?;
    client.require(client.printed("iterations"))?;
    client.require(client.counter("requests_completed") >= if counted { 20 } else { 1000 })?;
    client.require(client.counter("requests_failed") + server.counter("requests_failed") == 0)
}

fn perftest_runs(table: &[(&str, &[&str])]) -> Vec<String> {
    let tests =
        ["read", "write", "send", "atomic"].map(|op| [format!("{op}_lat"), format!("{op}_bw")]);
    let mut runs = Vec::new();
    for (patterns, options) in table {
        for test in tests.as_flattened() {
            if patterns.split(' ').any(|pattern| test.contains(pattern)) {
                runs.extend(options.iter().map(|options| format!("{test} {options}")));
            }
        }
    }
    runs
}

#[test]
#[ignore = "needs URMA_UPSTREAM_BIN, and network namespaces"]
fn sample_runs_on_the_drop_in() {
    let runs = [0, 1, 3].map(|mode| {
        ["-t 0", "-t 1", "-t 0 -e", "-t 1 -e"].map(|options| format!("-m {mode} {options}"))
    });
    each(runs.into_iter().flatten(), |run| {
        sample(&Library::drop_in(), run, 1)
    });
}

#[test]
#[ignore = "needs URMA_UPSTREAM_BIN, and network namespaces"]
fn sample_serves_two_clients_on_the_drop_in() {
    each(["-m 0".into()], |run| sample(&Library::drop_in(), run, 2));
}

#[test]
#[ignore = "needs URMA_UPSTREAM_BIN, and network namespaces"]
fn perftest_runs_on_the_drop_in() {
    each(perftest_runs(PERFTEST), |run| {
        perftest(&Library::drop_in(), run)
    });
}

#[test]
#[ignore = "needs URMA_UPSTREAM_BIN, and network namespaces"]
fn perftest_runs_on_a_bonding_device() {
    let mut bonding = Library::drop_in();
    bonding.0.extend(["--machine".into(), "bonding".into()]);
    each(perftest_runs(BONDING), |run| perftest(&bonding, run));
}

#[test]
#[ignore = "needs URMA_UPSTREAM_BIN, and network namespaces"]
fn perftest_makes_no_mistake() {
    let mut strict = Library::drop_in();
    strict.0.push("--strict".into());
    each(perftest_runs(&[("_", &["-n 20"])]), |run| {
        perftest(&strict, run)
    });
}

#[test]
#[ignore = "needs URMA_UPSTREAM_BIN, URMA_UPSTREAM_LIBRARY, and network namespaces"]
fn sample_runs_through_the_real_liburma() {
    let runs = ["-m 0", "-m 1", "-m 0 -e"].map(String::from);
    each(runs, |run| sample(&Library::real(), run, 1));
}

#[test]
#[ignore = "needs URMA_UPSTREAM_BIN, URMA_UPSTREAM_LIBRARY, and network namespaces"]
fn perftest_runs_through_the_real_liburma() {
    let runs = perftest_runs(&[("_", &["-p 0", "-p 1"]), ("send", &["-e"])]);
    each(runs, |run| perftest(&Library::real(), run));
}
