//! `urma devices`, `urma ping` and `urma perf`, run as a user runs them.

mod conformance;
mod manual;
mod perf;
mod ping;
mod settings;

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

/// The command on the software provider, whatever the settings of the test run.
fn urma(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_urma"));
    command
        .env_clear()
        .env("URMA_PROVIDER", "soft")
        .args(args.split_whitespace());
    command
}

/// Its stdout.
#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stdout}\n{stderr}",
        output.status
    );
    stdout
}

/// It must end with an error of its own, not a panic or a signal, and say all of `parts`.
#[track_caller]
fn fails(command: &mut Command, parts: &[&str]) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(1 | 2)),
        "{command:?}: {}\n{stderr}",
        output.status
    );
    assert_says(&stderr, parts);
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// A command in the background, which is killed if the test ends first.
struct Background {
    process: Child,
    stdout: BufReader<ChildStdout>,
}

impl Background {
    fn start(args: &str) -> Self {
        Self::spawn(&mut urma(args))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        Self { process, stdout }
    }

    /// Reads on to `marker`, and gives the word after it.
    fn word_after(&mut self, marker: &str) -> String {
        for line in (&mut self.stdout).lines() {
            if let Some((_, rest)) = line.unwrap().split_once(marker) {
                return rest.split([' ', ')']).next().unwrap().to_owned();
            }
        }
        panic!("it never said `{marker}`: {:?}", self.finish());
    }

    /// Its exit code, and the rest of its output.
    fn finish(&mut self) -> (Option<i32>, String) {
        let mut output = String::new();
        self.stdout.read_to_string(&mut output).unwrap();
        self.process
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut output)
            .unwrap();
        (self.process.wait().unwrap().code(), output)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
