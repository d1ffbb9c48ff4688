//! `urma check` itself. The corpus measures what it finds.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use urma_abi::Abi;

use crate::support::{GREETING, Sdk, URMA, succeed, text, urma, without_settings};

fn shell(flags: &[&str], script: &str) -> Command {
    urma(&[&["check"], flags, &["--", "sh", "-c", script]].concat())
}

/// Its stdout and its stderr.
#[track_caller]
fn fail(command: &mut Command) -> (Vec<u8>, Vec<u8>) {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", text(&output.stderr));
    (output.stdout, output.stderr)
}

#[test]
fn five_seeds_run_as_udma_with_checking_on() {
    let sdk = Sdk::new(Abi::Current);
    let hello = sdk.quick_start(&[]);
    let script = format!("echo $SOFT_URMA_SEED $SOFT_URMA_CHECK $SOFT_URMA_PROFILE; {hello:?}");
    let output = succeed(shell(&[], &script).env("SOFT_URMA_CHECK", "off"));
    let runs = (1..=5).map(|seed| format!("{seed} on udma\n{GREETING}"));
    assert_eq!(text(&output.stdout), runs.collect::<String>());
    assert!(text(&output.stderr).ends_with("urma check: 5 of 5 seeds passed\n"));

    let flags = ["--seed", "41", "--seeds", "2", "--profile", "full"];
    let output = succeed(&mut shell(&flags, &script));
    let runs = format!("41 on full\n{GREETING}42 on full\n{GREETING}");
    assert_eq!(text(&output.stdout), runs);
}

#[test]
fn a_finding_is_summed_up_over_processes_and_seeds() {
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("mistakes");
    let script = format!("for i in 1 2 3; do {program:?} alive_at_uninit; done");
    let stderr = text(&fail(&mut shell(&["--seeds", "2"], &script)).1);
    assert_eq!(stderr.matches("remedy for alive_at_uninit").count(), 1);
    assert!(stderr.contains("seen 6 times, in 2 of 2 runs"), "{stderr}");

    succeed(&mut shell(
        &["--seeds", "1", "--allow", "alive_at_uninit"],
        &script,
    ));
}

#[test]
fn the_last_line_repeats_the_failure_in_any_shell() {
    let sdk = Sdk::new(Abi::Current);
    let hello = sdk.quick_start(&[]);
    let script = format!(
        "{hello:?} >/dev/null; [ $SOFT_URMA_SEED != 2 ] && exit; \
         printf '[%s]' \"$SOFT_URMA_FAULTS\" \"$@\"; exit 3"
    );
    let mut check = shell(&["--seeds", "2"], &script);
    check.args([
        "sh",
        "",
        "two words",
        "it's",
        "$HOME `id` \"\\",
        "*",
        "a\nb",
        "--seed",
        "#!~",
    ]);
    check.arg(OsStr::from_bytes(b"caf\xe9"));
    let (first, stderr) = fail(check.env("SOFT_URMA_FAULTS", "dup=1%, delay=1us"));
    assert!(first.starts_with(b"[dup=1%, delay=1us][][two words]"));

    let mark = b"To repeat the first failure:\n";
    let start = stderr
        .windows(mark.len())
        .position(|it| it == mark)
        .unwrap();
    let line = OsStr::from_bytes(&stderr[start + mark.len()..]);
    let (again, stderr) = fail(without_settings("sh").arg("-c").arg(line));
    assert_eq!(again, first);
    assert!(text(&stderr).contains("1 of 1 seed FAILED"));
}

#[test]
fn junit_has_each_seed_and_each_finding_and_keeps_text_as_text() {
    let sdk = Sdk::new(Abi::Current);
    let (hello, program) = (sdk.quick_start(&[]), sdk.program("mistakes"));
    let script = format!(
        "if [ $SOFT_URMA_SEED = 2 ]; then {program:?} alive_at_uninit; else {hello:?}; fi # <b>&]]>\x1b"
    );
    let file = sdk.path("junit.xml");
    fail(&mut shell(
        &["--seeds", "3", "--junit", file.to_str().unwrap()],
        &script,
    ));
    let xml = fs::read_to_string(file).unwrap();
    for part in [
        r#"<testsuite name="seeds" tests="3" failures="1""#,
        r#"<testcase name="alive_at_uninit"#,
        "check --seed 2 -- sh -c",
        "&#60;b&#62;&#38;]]&#62;\u{fffd}",
    ] {
        assert!(xml.contains(part), "`{part}` in:\n{xml}");
    }
}

#[test]
fn a_command_that_always_fails_is_not_blamed_on_a_freedom() {
    let sdk = Sdk::new(Abi::Current);
    let script = format!("{:?}; exit 3", sdk.quick_start(&[]));
    let stderr = text(&fail(&mut shell(&["--seeds", "1"], &script)).1);
    assert!(stderr.contains("fails without any freedom"), "{stderr}");
}

#[test]
fn each_run_reads_a_file_on_stdin_from_its_start() {
    let sdk = Sdk::new(Abi::Current);
    let script = format!("cat; {:?} >/dev/null", sdk.quick_start(&[]));
    fs::write(sdk.path("input"), "all of it\n").unwrap();
    let input = fs::File::open(sdk.path("input")).unwrap();
    let output = succeed(shell(&["--seeds", "2"], &script).stdin(input));
    assert_eq!(text(&output.stdout), "all of it\nall of it\n");
}

#[test]
fn a_command_that_does_not_use_the_device_is_run_once() {
    let (stdout, stderr) = fail(&mut shell(&[], "echo ran"));
    assert_eq!(text(&stdout), "ran\n");
    assert!(text(&stderr).contains("nothing opened the URMA device"));
    let missing = urma(&["check", "--", "./no-such-program"])
        .output()
        .unwrap();
    assert_eq!(missing.status.code(), Some(127));
}

#[test]
fn a_signal_ends_the_check_with_what_it_has_found() {
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("mistakes");
    let script = format!("{program:?} alive_at_uninit; echo ready; exec sleep 120");
    let mut check = shell(&[], &script);
    let mut check = (check.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()).unwrap();
    BufReader::new(check.stdout.take().unwrap()).lines().next();
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", check.id())]));
    let output = check.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGTERM));
    let stderr = text(&output.stderr);
    assert!(
        stderr.contains("1 of 5 seeds FAILED, with 4 left untried"),
        "{stderr}"
    );
}

/// Checks the quick start with a line added behind the one that has `call`, whose number it gives too.
fn check_quick_start_with(call: &str, added: &str) -> (String, usize) {
    let sdk = Sdk::new(Abi::Current);
    sdk.quick_start(&[]);
    let source = fs::read_to_string(sdk.path("hello.c")).unwrap();
    let mut lines: Vec<_> = source.lines().collect();
    let number = 1 + lines.iter().position(|line| line.contains(call)).unwrap();
    lines.insert(number, added);
    fs::write(sdk.path("hello.c"), lines.join("\n")).unwrap();
    let hello = sdk.build(&sdk.path("hello.c"), &["-g"]);
    (text(&fail(urma(&["check", "--"]).arg(hello)).1), number)
}

#[test]
fn the_manuals_bug_is_named_with_its_line() {
    let (stderr, line) =
        check_quick_start_with("post_jetty_send_wr", r#"strcpy(out, "the next message");"#);
    assert!(stderr.contains("remedy for source_changed"), "{stderr}");
    assert!(stderr.contains(&format!("/hello.c:{line}\n")), "{stderr}");
}

#[test]
fn the_freedom_that_makes_a_command_fail_is_named() {
    let (stderr, _) = check_quick_start_with("post_jetty_recv_wr", "MUST(in[0] == 0);");
    assert!(stderr.contains("fails only under a freedom"), "{stderr}");
    assert!(
        stderr.contains("remedy for destination_rubbish"),
        "{stderr}"
    );
    assert_eq!(stderr.matches("remedy for").count(), 1, "{stderr}");
}

#[test]
fn a_log_callback_may_call_the_library() {
    let sdk = Sdk::new(Abi::Current);
    let (program, case) = (sdk.program("checked"), "log_callback_calls_the_library");
    let mut check = urma(&["check", "--seeds", "1", "--"]);
    succeed(check.arg(&program).arg(case));
    let mut run = urma(&["run", "--"]);
    succeed(run.arg(&program).arg(format!("{case}_while_init_fails")));
}

#[test]
fn a_record_keeps_its_user_ctx_while_another_thread_deletes_its_queue() {
    let sdk = Sdk::new(Abi::Current);
    // Requests that are held back would vanish with their queue.
    let mut check = urma(&[
        "run",
        "--check=on",
        "--allow=late_start,request_order",
        "--",
    ]);
    succeed((check.arg(sdk.program("checked"))).arg("queues_go_while_threads_poll"));
}

#[test]
fn ping_and_perf_make_no_mistake_themselves() {
    let bandwidth = ["send_bw", "write_bw", "read_bw", "atomic_bw"];
    let runs = bandwidth.map(|test| format!("{URMA} perf {test} --iters 20 --size 8"));
    let script = format!("{URMA} ping && {}", runs.join(" && "));
    succeed(&mut shell(&["--seeds", "1"], &script));
}
