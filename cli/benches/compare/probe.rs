//! The programs that are measured: how to run each one, and read what it prints.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::network::{Host, Link, Networks};
use crate::process::{self, Finished, Running};
use crate::rust_api::Way;

const URMA: &str = env!("CARGO_BIN_EXE_urma");
const PERFTEST_VARIABLE: &str = "URMA_PERFTEST";
const PATIENCE: Duration = Duration::from_secs(60);
/// Under loss, rxd's runs often never end.
const RXD_PATIENCE: Duration = Duration::from_secs(3);

/// What one run measured, by the names of `urma perf --json`.
pub(crate) type Readings = BTreeMap<String, f64>;

pub(crate) fn readings<const N: usize>(values: [(&str, f64); N]) -> Readings {
    values.map(|(key, value)| (key.to_owned(), value)).into()
}

/// A run of `urma perf`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Perf {
    pub test: &'static str,
    pub size: u64,
    pub jetties: u32,
    pub link: Link,
    pub faults: &'static str,
    /// It runs the command that `--against` names.
    pub is_other_build: bool,
}

impl Perf {
    pub(crate) fn new(test: &'static str, size: u64) -> Self {
        Self {
            test,
            size,
            jetties: 1,
            link: Link::Loopback,
            faults: "",
            is_other_build: false,
        }
    }

    pub(crate) fn over(self, link: Link) -> Self {
        Self { link, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Probe {
    Perf(Perf),
    Udp,
    /// A test of `ucx_perftest` over TCP, at 8 bytes.
    Ucx(&'static str),
    /// `fi_pingpong` on `udp;ofi_rxd`, at this size.
    Rxd(u64, Link),
    /// A test of upstream's `urma_perftest` on the drop-in, at this size.
    Perftest(&'static str, u64),
    /// A measurement that this program makes in a process of its own, with its arguments.
    Part(&'static str),
    /// One way of moving bytes from Rust, in pieces of this size.
    RustApi(Way, u64),
}

impl From<Perf> for Probe {
    fn from(perf: Perf) -> Self {
        Self::Perf(perf)
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Perf(Perf {
                test,
                size,
                jetties,
                link,
                faults,
                is_other_build,
            }) => {
                let build = if *is_other_build { "the other " } else { "" };
                write!(
                    f,
                    "{build}urma perf {test} --size {size} --jetties {jetties} --faults={faults} on {link}"
                )
            }
            Self::Udp => write!(f, "raw UDP"),
            Self::Ucx(test) => write!(f, "UCX {test}"),
            Self::Rxd(size, link) => write!(f, "rxd at {size} B on {link}"),
            Self::Perftest(test, size) => write!(f, "urma_perftest {test} at {size} B"),
            Self::Part(arguments) => f.write_str(arguments),
            Self::RustApi(way, size) => write!(f, "{way} at {size} B"),
        }
    }
}

impl Probe {
    pub(crate) fn is_ours(self) -> bool {
        !matches!(
            self,
            Self::Udp | Self::Ucx(_) | Self::Rxd(..) | Self::RustApi(Way::Tcp, _)
        )
    }

    fn link(self) -> Link {
        match self {
            Self::Perf(Perf { link, .. }) | Self::Rxd(_, link) => link,
            _ => Link::Loopback,
        }
    }

    /// Builds the network that it needs, or says what this machine lacks.
    pub(crate) fn prepare(self, networks: &mut Networks) -> Result<()> {
        match self {
            Self::Ucx(_) => process::require("ucx_perftest").context("UCX")?,
            Self::Rxd(..) => process::require("fi_pingpong").context("libfabric")?,
            Self::Perftest(..) => process::require(&perftest()?).context(PERFTEST_VARIABLE)?,
            _ => {}
        }
        networks.hosts(self.link()).map(drop)
    }

    pub(crate) fn run(
        self,
        networks: &mut Networks,
        other_build: Option<&Path>,
    ) -> Result<Readings> {
        let hosts = networks.hosts(self.link())?;
        let this = std::env::current_exe()?;
        let part = |args: &str| {
            read_json(&Running::start(&mut command(&hosts[1], &this, args))?.finish(PATIENCE)?)
        };
        let port = next_port();
        match self {
            Self::Perf(perf) => {
                let urma = other_build.filter(|_| perf.is_other_build);
                run_perf(perf, urma.unwrap_or(URMA.as_ref()), &hosts, port)
            }
            Self::Udp => {
                let sides = ["server", "client"].map(|side| format!("udp-{side} {port}"));
                let pair =
                    [0, 1].map(|side| pinned(command(&hosts[side], &this, &sides[side]), side));
                read_json(&run_pair(pair, port, PATIENCE)?)
            }
            Self::Ucx(test) => run_ucx(test, &hosts, port),
            Self::Rxd(size, _) => run_rxd(size, &hosts, port),
            Self::Perftest(test, size) => run_perftest(test, size, &hosts, port),
            Self::Part(arguments) => part(arguments),
            Self::RustApi(way, size) => part(&format!("rust-api {way} {size}")),
        }
    }
}

/// A new port for each run, since not every peer can bind one that was just closed.
fn next_port() -> u16 {
    static RUNS: AtomicU16 = AtomicU16::new(0);
    14000 + RUNS.fetch_add(1, Ordering::Relaxed) % 4000
}

fn perftest() -> Result<String> {
    let path = std::env::var(PERFTEST_VARIABLE)
        .ok()
        .filter(|path| !path.is_empty());
    path.with_context(|| format!("urma_perftest: {PERFTEST_VARIABLE} does not give its location"))
}

/// Settings in the environment are dropped, since the figures are for the defaults.
fn command(host: &Host, program: impl AsRef<OsStr>, args: &str) -> Command {
    let mut command = host.command(program);
    command.args(args.split_whitespace());
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"SOFT_URMA_") {
            command.env_remove(name);
        }
    }
    command.envs([
        ("URMA_PROVIDER", "soft"),
        ("FI_UDP_IFACE", "lo"),
        ("UCX_TLS", "tcp"),
        ("UCX_NET_DEVICES", "lo"),
    ]);
    command
}

/// The peers spin on one thread, and do best with a core each. soft-urma is left to the scheduler.
fn pinned(mut command: Command, side: usize) -> Command {
    process::pin(&mut command, side);
    command
}

/// Runs a server, and once it listens, its client.
fn run_pair(
    [mut server, mut client]: [Command; 2],
    port: u16,
    patience: Duration,
) -> Result<Finished> {
    let server = Running::start(&mut server)?.wait_for_port(port, PATIENCE)?;
    let finished = Running::start(&mut client)?.finish(patience)?;
    server.finish(patience)?;
    Ok(finished)
}

fn run_perf(perf: Perf, urma: &Path, hosts: &[Host; 2], port: u16) -> Result<Readings> {
    let Perf {
        test,
        size,
        jetties,
        faults,
        ..
    } = perf;
    let [server, client] = hosts;
    let listen = format!(
        "--addr {0} --faults={faults} perf --listen {0}:{port}",
        server.addr
    );
    let connect = format!(
        "--addr {} --faults={faults} perf {test} --size {size} --jetties {jetties} --duration 0.4 --json {}:{port}",
        client.addr, server.addr
    );
    let pair = [
        command(server, urma, &listen),
        command(client, urma, &connect),
    ];
    read_json(&run_pair(pair, port, PATIENCE)?)
}

fn read_json(finished: &Finished) -> Result<Readings> {
    let object: serde_json::Map<_, _> = serde_json::from_str(&finished.stdout)?;
    let numbers = object
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.as_f64()?)));
    Ok(numbers
        .chain([("peak_mib".to_owned(), finished.peak_mib)])
        .collect())
}

fn run_ucx(test: &str, hosts: &[Host; 2], port: u16) -> Result<Readings> {
    let one_at_a_time = if test == "tag_bw" { "" } else { "-O 1" };
    let sides = [
        format!("-p {port}"),
        format!("-p {port} 127.0.0.1 -t {test} -s 8 -n 20000 -w 1000 -f -v {one_at_a_time}"),
    ];
    let pair = [0, 1].map(|side| pinned(command(&hosts[side], "ucx_perftest", &sides[side]), side));
    let [_iterations, median, _, _mean, _, _, _, rate] =
        last_numbers(&run_pair(pair, port, PATIENCE)?.stdout)?;
    Ok(readings([("median_us", median), ("msgs_per_s", rate)]))
}

fn run_rxd(size: u64, hosts: &[Host; 2], port: u16) -> Result<Readings> {
    let iterations = if size > 4096 { 40 } else { 4000 };
    let common = format!("-p udp;ofi_rxd -e rdm -d lo -S {size} -I {iterations}");
    let sides = [
        format!("{common} -B {port}"),
        format!("{common} -P {port} 127.0.0.1"),
    ];
    let pair = [0, 1].map(|side| pinned(command(&hosts[side], "fi_pingpong", &sides[side]), side));
    let [_, mean, _] = last_numbers(&run_pair(pair, port, RXD_PATIENCE)?.stdout)?;
    Ok(readings([
        ("mean_us", mean),
        ("mb_per_s", size as f64 / mean),
    ]))
}

fn run_perftest(test: &str, size: u64, hosts: &[Host; 2], port: u16) -> Result<Readings> {
    let is_latency = test.ends_with("_lat");
    // `urma perf` sends small messages inline too.
    let options = if is_latency {
        "-n 20000 -I 8"
    } else {
        "-n 1500 -N"
    };
    let common = format!("{test} -d soft0 -P {port} -s {size} {options}");
    let program = perftest()?;
    let pair = [(0, ""), (1, "-S 127.0.0.1")].map(|(side, server)| {
        let mut run = command(&hosts[side], URMA, "run --");
        run.arg(&program)
            .args(common.split(' '))
            .args(server.split_whitespace());
        run
    });
    let output = run_pair(pair, port, PATIENCE)?.stdout;
    Ok(if is_latency {
        let [_bytes, _iterations, _min, _max, median, _, _, _, _, _, _] = last_numbers(&output)?;
        readings([("median_us", median)])
    } else {
        // Its megabytes are binary, so go by its millions of messages per second.
        let [_bytes, _iterations, _peak, _average, rate] = last_numbers(&output)?;
        readings([("mb_per_s", rate * size as f64)])
    })
}

/// The last `N` columns of the last line that ends in so many numbers.
fn last_numbers<const N: usize>(output: &str) -> Result<[f64; N]> {
    let numbers = output.lines().rev().find_map(|line| {
        let columns = line
            .split([' ', '\t', ','])
            .filter(|column| !column.is_empty());
        let mut numbers: Vec<f64> = columns.rev().map_while(|text| text.parse().ok()).collect();
        numbers.reverse();
        numbers.last_chunk().copied()
    });
    let numbers: [f64; N] =
        numbers.with_context(|| format!("no result in its output: {output}"))?;
    ensure!(
        numbers.iter().all(|number| number.is_finite()),
        "a result is not a number: {output}"
    );
    Ok(numbers)
}
