//! Faults, the log and the counters, for a program that knows nothing of them.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use urma::{Request, Urma};

use crate::ROLE;
use crate::node::{AREA, HALF_A_MINUTE, Node, PATIENCE};
use crate::process::own_address;

/// The program: two contexts, and what it prints of a task between them.
pub(crate) fn program(task: &str) {
    let urma = Urma::init().unwrap();
    if task == "event" {
        let event = urma.open().unwrap().next_event(PATIENCE).unwrap();
        return println!("{}", event.unwrap().event_type);
    }
    // The second id's port is one that Wireshark gives to another protocol.
    let [client, server] = [0, 744].map(|id| Node::on(&urma.open().unwrap(), id, HALF_A_MINUTE));
    let remote = client.import(&server.card());
    let receive = || server.memory.slice(AREA..2 * AREA);
    if task == "statuses" {
        server.jetty.post_recv(receive(), 0).unwrap();
        let data = client.memory.slice(..8);
        let write = Request::write(data, remote.memory.at(0));
        for request in [write, write, write, Request::send(data)] {
            println!("{}", client.attempt(request, &remote));
        }
        return;
    }
    let exchanges = task.parse().unwrap();
    for seed in 0..exchanges {
        server.jetty.post_recv(receive(), 0).unwrap();
        client.exchange(&remote, 0, seed, 1000);
        server.jfc.complete(PATIENCE).unwrap();
    }
    assert_eq!(client.add(&remote, 0, 0), exchanges);
}

/// What a successful run of the program left.
pub(crate) struct Run {
    output: String,
    log: String,
    stats: Value,
    time: Duration,
    pub(crate) capture: PathBuf,
    _directory: TempDir,
}

impl Run {
    pub(crate) fn new(task: &str, faults: &str) -> Self {
        let (directory, start) = (tempfile::tempdir().unwrap(), Instant::now());
        let child = Command::new(std::env::current_exe().unwrap())
            .current_dir(directory.path())
            .env(ROLE, format!("unmodified {task}"))
            .env("URMA_PROVIDER", "soft")
            .env("SOFT_URMA_ADDR", own_address())
            .env("SOFT_URMA_FAULTS", faults)
            .env("SOFT_URMA_LOG", "warn")
            .env("SOFT_URMA_STATS", "stats.jsonl")
            .env("SOFT_URMA_PCAP", "run.pcap")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (pid, ended) = (child.id(), child.wait_with_output().unwrap());
        let [output, log] = [ended.stdout, ended.stderr].map(|s| String::from_utf8(s).unwrap());
        assert!(ended.status.success(), "{faults}: {log}");
        let stats = std::fs::read_to_string(directory.path().join("stats.jsonl"));
        let stats: Value = stats.unwrap().parse().unwrap();
        assert_eq!(stats["pid"], pid);
        Self {
            output,
            log,
            stats,
            time: start.elapsed(),
            capture: directory.path().join(format!("run.{pid}.pcap")),
            _directory: directory,
        }
    }

    pub(crate) fn count(&self, counter: &str) -> u64 {
        self.stats[counter].as_u64().unwrap()
    }
}

pub(crate) fn link_faults_strike_and_the_counters_show_it() {
    let faults = "loss=10%,dup=10%,corrupt=10%,reorder=10%,jitter=50us,seed=1";
    let (clean, faulty) = (Run::new("1", ""), Run::new("50", faults));
    for counter in ["datagrams_dropped_by_faults", "corrupt_datagrams"] {
        assert_eq!(clean.count(counter), 0);
        assert!(faulty.count(counter) > 0, "{counter}");
    }
    assert!(faulty.count("duplicate_datagrams") > 0 && faulty.count("retransmissions") > 0);
    assert_eq!(faulty.count("requests_completed"), 4 * 50 + 1);
    assert_eq!(faulty.count("receives_completed"), 50);
}

pub(crate) fn a_run_prints_its_seed_unless_it_has_one() {
    let log = Run::new("1", "loss=1%").log;
    let seed = log.strip_prefix("soft-urma: faults take ").unwrap();
    assert_eq!(Run::new("1", &format!("loss=1%,{seed}")).log, "");
    assert_eq!(Run::new("1", "delay=1us").log, "");
}

pub(crate) fn delay_rate_and_partitions_take_their_time() {
    // The handshake and three requests are five round trips. The client sends over 2,000 bytes.
    for faults in ["delay=30ms", "rate=50kbit", "partition=0+300ms"] {
        let time = Run::new("1", faults).time;
        assert!(time >= Duration::from_millis(300), "{faults}: {time:?}");
    }
}

pub(crate) fn api_faults_strike_and_the_log_names_them() {
    let run = Run::new("statuses", "fail=write:2:LOC_LEN_ERR,rnr=2");
    assert_eq!(run.output, "SUCCESS\nLOC_LEN_ERR\nSUCCESS\nSUCCESS\n");
    let counts = ["requests_failed", "rnr_retries"].map(|name| run.count(name));
    assert_eq!(counts, [1, 2]);
    assert_eq!(run.log.lines().count(), 1, "{}", run.log);
    assert!(run.log.contains("WRITE of 8 bytes"));
    assert!(run.log.contains("LOC_LEN_ERR: an injected fault"));
}

pub(crate) fn the_device_fails_with_its_events() {
    assert_eq!(Run::new("event", "port_down=50ms").output, "PORT_DOWN\n");
    assert_eq!(Run::new("event", "fatal=50ms").output, "DEV_FATAL\n");
}

pub(crate) fn every_counter_is_documented() {
    const COUNTERS: &str = include_str!("../../../docs/device.md");
    const FINDINGS: &str = include_str!("../../../docs/checking.md");
    let run = Run::new("0", "");
    for key in run.stats.as_object().unwrap().keys() {
        let (page, name) = match key.split_once('_') {
            Some(("mistake" | "hazard", finding)) => (FINDINGS, finding),
            _ => (COUNTERS, key.as_str()),
        };
        assert!(
            name == "pid" || page.contains(&format!("`{name}`")),
            "{name}"
        );
    }
}
