//! `urma run` itself.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use urma_abi::Abi;

use crate::support::{Sdk, URMA, succeed, text, urma};

const NOTHING_OPENED: &str = "nothing opened the URMA device";

fn shell(flags: &[&str], script: &str) -> Command {
    urma(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
}

#[test]
fn the_command_ends_as_its_child_did() {
    let status = |mut command: Command| command.output().unwrap().status;
    assert_eq!(status(shell(&["--strict"], "exit 42")).code(), Some(42));
    assert_eq!(
        status(shell(&[], "kill -TERM $$")).signal(),
        Some(libc::SIGTERM)
    );
    assert_eq!(
        status(urma(&["run", "--", "./no-such-program"])).code(),
        Some(127)
    );
    assert_eq!(status(urma(&["run", "--", "/"])).code(), Some(126));
}

#[test]
fn a_signal_is_passed_on_and_the_folder_removed() {
    let script =
        "trap 'exit 7' TERM; echo $SOFT_URMA_RUN_DIR; for i in $(seq 1200); do sleep 0.1; done";
    let mut run = shell(&[], script)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let dir = BufReader::new(run.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(Path::new(&dir).join("lib/liburma.so").exists());
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", run.id())]));
    assert_eq!(run.wait().unwrap().code(), Some(7));
    assert!(!Path::new(&dir).exists());
}

#[test]
fn a_run_that_never_opens_the_device_warns_and_fails_if_strict() {
    assert!(text(&succeed(&mut shell(&[], "true")).stderr).contains(NOTHING_OPENED));
    let strict = shell(&["--strict"], "true").output().unwrap();
    assert!(text(&strict.stderr).contains(NOTHING_OPENED));
    assert_eq!(strict.status.code(), Some(1));
}

#[test]
fn each_mistake_in_a_child_is_named_and_fails_a_strict_run() {
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("mistakes");
    for mistake in [
        "unsignalled_queue_full",
        "jfc_too_small",
        "unregistered_in_use",
        "unacknowledged_events",
        "alive_at_uninit",
    ] {
        let script = format!("{program:?} {mistake} && true");
        let lenient = text(&succeed(&mut shell(&[], &script)).stderr);
        let named: Vec<_> = lenient.split("counted mistake_").skip(1).collect();
        assert!(
            lenient.contains("mistake: ") && named.len() == 1 && named[0].starts_with(mistake),
            "{mistake}: {lenient}"
        );
        let strict = shell(&["--strict"], &script).output().unwrap();
        assert!(text(&strict.stderr).contains("urma run: error: process "));
        assert_eq!(strict.status.code(), Some(1));
    }
}

#[test]
fn scripts_find_the_device_in_sysfs() {
    let script = "ls /sys/class/ubcore && test -d /sys/class/ubcore/soft0 \
                  && ! test -e /sys/class/ubcore/udma0";
    assert_eq!(text(&succeed(&mut shell(&[], script)).stdout), "soft0\n");
}

#[test]
fn a_killed_process_counts_as_having_opened_the_device() {
    let sdk = Sdk::new(Abi::Current);
    let dying = sdk.program("killed");
    let stderr = text(&succeed(&mut shell(&["--strict"], &format!("{dying:?} kill; true"))).stderr);
    assert!(!stderr.contains(NOTHING_OPENED), "{stderr}");
}

#[test]
fn settings_reach_children_in_any_folder_and_each_reports_its_counters() {
    let sdk = Sdk::new(Abi::Current);
    let script = format!(
        "cd /; echo $SOFT_URMA_FAULTS; {0:?} && {0:?}",
        sdk.quick_start(&[])
    );
    let flags = [
        "--faults",
        "dup=50%",
        "--stats",
        "stats.jsonl",
        "--pcap",
        "wire.pcap",
    ];
    let output = succeed(shell(&flags, &script).current_dir(sdk.path("")));
    assert!(text(&output.stdout).starts_with("dup=50%\n"));

    let stats = fs::read_to_string(sdk.path("stats.jsonl")).unwrap();
    assert_eq!(
        stats
            .lines()
            .filter(|line| line.contains("\"contexts_opened\":1,"))
            .count(),
        2
    );
    let files = fs::read_dir(sdk.path(""))
        .unwrap()
        .map(|file| file.unwrap().file_name());
    assert_eq!(
        files
            .filter(|name| text(name.as_encoded_bytes()).starts_with("wire"))
            .count(),
        2
    );
}

#[test]
fn an_rpath_to_another_liburma_is_overridden() {
    let sdk = Sdk::new(Abi::Current);
    let other = sdk.path("other");
    fs::create_dir(&other).unwrap();
    fs::write(other.join("liburma.so.0"), "not a library").unwrap();
    let hello = sdk.quick_start(&[&format!(
        "-Wl,--disable-new-dtags,-rpath,{}",
        other.display()
    )]);
    succeed(urma(&["run", "--strict", "--"]).arg(hello));
}

#[test]
fn the_folder_of_the_real_liburma_hides_none_of_the_users_libraries() {
    // The shell never loads it, so any ELF file will do.
    let mut run = shell(&["--via-liburma", URMA], "echo ${LD_LIBRARY_PATH#*:}");
    let after_ours = text(&succeed(run.env("LD_LIBRARY_PATH", "/opt/mine")).stdout);
    let folder = fs::canonicalize(URMA).unwrap().with_file_name("");
    let last = after_ours.trim_end().strip_prefix("/opt/mine:");
    assert_eq!(last.map(Path::new), Some(&*folder), "{after_ours}");
}

#[test]
fn a_run_inside_a_run_has_its_own_library_and_counts_for_both() {
    let sdk = Sdk::new(Abi::B081);
    let inner = [URMA, "run", "--strict", "--abi", "b081", "--"];
    succeed(
        urma(&["run", "--strict", "--"])
            .args(inner)
            .arg(sdk.quick_start(&[])),
    );
}

#[test]
fn what_cannot_be_set_up_is_explained() {
    let dir = tempfile::Builder::new()
        .prefix("with space")
        .tempdir()
        .unwrap();
    let mut spaced = shell(&[], "true");
    spaced.env("TMPDIR", dir.path());
    let missing = shell(&["--via-liburma", "no-such-liburma"], "true");
    for (mut command, advice) in [
        (spaced, "set TMPDIR"),
        (missing, "cannot use no-such-liburma"),
    ] {
        let output = command.output().unwrap();
        assert!(
            !output.status.success() && text(&output.stderr).contains(advice),
            "{output:?}"
        );
    }
}

#[test]
fn no_mock_is_blamed_when_the_loader_fails() {
    let sdk = Sdk::new(Abi::Current);
    fs::write(sdk.path("gone.c"), "int gone;").unwrap();
    let library = sdk.build(&sdk.path("gone.c"), &["-shared"]);
    let hello = sdk.quick_start(&["-Wl,--no-as-needed", library.to_str().unwrap()]);
    fs::remove_file(library).unwrap();
    let output = urma(&["run", "--strict", "--"])
        .arg(hello)
        .output()
        .unwrap();
    let stderr = text(&output.stderr);
    assert!(
        stderr.contains("the loader") && !stderr.contains("mock"),
        "{stderr}"
    );
    assert_eq!(output.status.code(), Some(127));
}

#[test]
fn a_memory_fault_brings_the_advice_to_check() {
    let advises =
        |script| text(&shell(&[], script).output().unwrap().stderr).contains("`urma check`");
    assert!(advises("ulimit -c 0; kill -SEGV $$"));
    assert!(advises("ulimit -c 0; sh -c 'kill -BUS $$'; exit $?"));
    assert!(!advises("kill -TERM $$") && !advises("exit 11"));
}

#[test]
fn all_processes_share_one_seed() {
    let sdk = Sdk::new(Abi::Current);
    let script = format!(
        "{0:?} && {0:?} && echo $SOFT_URMA_SEED",
        sdk.quick_start(&[])
    );
    let output = succeed(&mut shell(&["--faults", "dup=5%"], &script));
    let stdout = text(&output.stdout);
    let told = format!(
        "soft-urma: faults take seed={}\n",
        stdout.lines().last().unwrap()
    );
    let stderr = text(&output.stderr);
    assert!(
        stderr.starts_with(&told) && stderr.matches("seed").count() == 1,
        "{stderr}"
    );
}

#[test]
fn the_last_line_of_counters_has_the_total_of_all_and_of_inner_runs() {
    let sdk = Sdk::new(Abi::Current);
    let script = format!(
        "{0:?} && {URMA:?} run -- {0:?} && {0:?}",
        sdk.quick_start(&[])
    );
    succeed(shell(&["--stats", "stats"], &script).current_dir(sdk.path("")));
    let lines = counter_lines(&sdk);
    assert_eq!(lines.len(), 3);
    for line in &lines {
        assert!(line["pid"].is_u64() && line["requests_completed"] == 1);
    }
    assert!(lines[0]["total"].is_null() && lines[1]["total"].is_null());
    assert_eq!(lines[2]["total"]["requests_completed"], 3);
}

#[test]
fn findings_and_counters_survive_a_kill_and_an_abrupt_exit() {
    let sdk = Sdk::new(Abi::Current);
    let dying = sdk.program("killed");
    for ending in ["kill", "_exit"] {
        let script = format!("rm -f stats; {dying:?} {ending} mistaken; true");
        let mut run = shell(&["--strict", "--stats", "stats"], &script);
        let output = run.current_dir(sdk.path("")).output().unwrap();
        let stderr = text(&output.stderr);
        assert!(
            stderr.contains("counted mistake_unacknowledged_events=3\n"),
            "{stderr}"
        );
        assert_eq!(output.status.code(), Some(1));

        let [line] = &counter_lines(&sdk)[..] else {
            panic!("not one line after {ending}");
        };
        assert_eq!(line["contexts_opened"], 2);
        assert_eq!(line["requests_completed"], 2);
        assert_eq!(line["mistake_unacknowledged_events"], 3);
    }
}

#[test]
fn processes_that_end_unseen_or_not_at_all_are_named() {
    let sdk = Sdk::new(Abi::Current);
    let dying = sdk.program("killed");
    let output = shell(&[], &format!("{dying:?} kill; exit 1"))
        .output()
        .unwrap();
    let stderr = text(&output.stderr);
    assert!(
        stderr.contains("ended abruptly") && stderr.contains("`urma check`"),
        "{stderr}"
    );

    // It stays until the run's folder is gone.
    let script = format!("{{ {dying:?} stay & }} | head -1");
    let stderr = text(&succeed(&mut shell(&["--strict"], &script)).stderr);
    assert!(stderr.contains("outlived the command"), "{stderr}");
}

#[test]
fn no_crash_is_suspected_in_a_run_that_a_signal_is_known_to_have_ended() {
    let sdk = Sdk::new(Abi::Current);
    let dying = sdk.program("killed");
    let stopped = "trap '' TERM; kill -TERM $PPID; exit 1";
    // Then how a shell reports SIGKILL, and how `timeout` reports its own signal.
    for ending in [stopped, "exit 137", "exit 124"] {
        let script = format!("{dying:?} kill; {ending}");
        let stderr = text(&shell(&[], &script).output().unwrap().stderr);
        assert!(!stderr.contains("crash"), "{ending}: {stderr}");
    }
}

fn counter_lines(sdk: &Sdk) -> Vec<serde_json::Value> {
    let stats = fs::read_to_string(sdk.path("stats")).unwrap();
    stats.lines().map(|line| line.parse().unwrap()).collect()
}
