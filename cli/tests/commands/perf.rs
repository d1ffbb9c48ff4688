use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

use crate::{Background, assert_says, fails, succeeds, urma};

fn json_lines(args: &str) -> Vec<Value> {
    let text = succeeds(urma("perf --json").args(args.split(' ')));
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// Sizes on both sides of the inline limit and of a datagram.
fn sweep(test: &str) -> (&'static str, &'static [u64]) {
    match test.starts_with("atomic") {
        true => ("8", &[8]),
        false => ("1,65,100001,8", &[1, 65, 100_001, 8]),
    }
}

#[test]
fn latency_tests_give_ordered_percentiles_for_each_size() {
    for test in ["send_lat", "write_lat", "read_lat", "atomic_lat"] {
        let (text, sizes) = sweep(test);
        let lines = json_lines(&format!("{test} --iters 10 --size {text}"));
        assert_eq!(lines.len(), sizes.len());
        for (line, &size) in lines.iter().zip(sizes) {
            assert!(
                line["test"] == test && line["size"] == size && line["iters"] == 10,
                "{line}"
            );
            let figure = |key: &str| line[key].as_f64().unwrap();
            assert!(figure("min_us") > 0.0, "{line}");
            assert!(
                ["min_us", "median_us", "p99_us", "max_us"]
                    .map(figure)
                    .is_sorted(),
                "{line}"
            );
            assert!(
                ["min_us", "mean_us", "max_us"].map(figure).is_sorted(),
                "{line}"
            );
        }
    }
}

#[test]
fn bandwidth_tests_give_rates_that_agree_for_each_size() {
    for test in ["send_bw", "write_bw", "read_bw", "atomic_bw"] {
        let (text, sizes) = sweep(test);
        let lines = json_lines(&format!("{test} --iters 301 --size {text}"));
        assert_eq!(lines.len(), sizes.len());
        for (line, &size) in lines.iter().zip(sizes) {
            assert!(
                line["test"] == test && line["size"] == size && line["iters"] == 301,
                "{line}"
            );
            let bytes =
                line["mb_per_s"].as_f64().unwrap() * 1e6 / line["msgs_per_s"].as_f64().unwrap();
            assert_eq!(bytes.round() as u64, size);
        }
    }
}

#[test]
fn both_sides_may_name_the_test_and_the_keys_are_the_documented_ones() {
    for (test, size, figures) in [
        (
            "read_lat",
            8,
            "max_us mean_us median_us min_us p999_us p99_us",
        ),
        ("read_bw", 65536, "mb_per_s msgs_per_s"),
    ] {
        let mut server = Background::start(&format!("perf {test} --listen 127.0.0.1:0"));
        let addr = server.word_after("listening on ");
        let line = json_lines(&format!("{test} --iters 3 {addr}")).remove(0);
        let mut keys: Vec<_> = line.as_object().unwrap().keys().cloned().collect();
        keys.sort();
        assert_eq!(
            keys.join(" "),
            format!("iters {figures} provider size test")
        );
        assert_eq!(line["size"], size);
        assert_eq!(server.finish().0, Some(0));
    }
}

#[test]
fn the_data_is_right_on_a_bad_link() {
    for test in ["write_lat", "send_bw", "atomic_bw"] {
        let lines = json_lines(&format!(
            "{test} --iters 50 --faults loss=5%,dup=5%,corrupt=2%,seed=1"
        ));
        assert_eq!(lines[0]["iters"], 50);
    }
}

#[test]
fn a_timed_run_among_idle_jetties_prints_a_table() {
    let text = succeeds(&mut urma(
        "perf send_lat --duration 0.01 --jetties 1100 --size 1K..2K",
    ));
    assert_says(&text, &["median_us", "1 KiB", "2 KiB"]);
}

#[test]
fn wrong_arguments_say_what_is_right() {
    fails(&mut urma("perf"), &["<TEST>"]);
    fails(&mut urma("perf fast"), &["send_lat", "atomic_bw"]);
    fails(&mut urma("perf send_bw --size 0"), &["--size", "4K"]);
    fails(&mut urma("perf send_bw --iters 0"), &["--iters"]);
    fails(
        &mut urma("perf send_bw --duration nan"),
        &["--duration", "0.5"],
    );
    fails(
        &mut urma("perf send_bw --jetties 0"),
        &["--jetties must be from 1 to"],
    );
    fails(
        &mut urma("perf send_bw --jetties 99999999"),
        &["--jetties must be from 1 to"],
    );
    fails(&mut urma("perf atomic_lat --size 64"), &["8 bytes"]);
}

#[test]
fn when_one_side_is_killed_the_other_fails() {
    for (test, victim) in [
        ("write_lat", 0),
        ("send_lat", 1),
        ("read_bw", 0),
        ("read_lat", 1),
    ] {
        let mut server = Background::start("perf --listen 127.0.0.1:0");
        let addr = server.word_after("listening on ");
        let mut client = Background::start(&format!("perf {test} --duration 600 {addr}"));
        client.word_after("to jetty ");
        let mut sides = [server, client];
        sides[victim].process.kill().unwrap();
        let (code, output) = sides[1 - victim].finish();
        assert_eq!(code, Some(1), "{test}: {output}");
        assert_says(&output, &["error: ", "127.0.0.1"]);
    }
}

#[test]
fn even_a_stopped_peer_ends_with_its_killed_parent() {
    let mut parent = Background::start("perf read_lat --duration 600");
    let pid = parent.word_after("(process ");
    succeeds(Command::new("sh").args(["-c", "kill -STOP $0", &pid]));
    drop(parent);
    let deadline = Instant::now() + Duration::from_secs(60);
    while fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z ")) {
        assert!(
            Instant::now() < deadline,
            "process {pid} outlived its parent"
        );
        thread::sleep(Duration::from_millis(10));
    }
}
