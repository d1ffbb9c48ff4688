//! A network namespace for servers that listen on every address, and `urma run` inside it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::panic::Location;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{URMA, text, without_settings};

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Has only loopback, and lasts as long as the process that holds it.
pub(crate) struct Network(Child);

impl Network {
    pub(crate) fn new() -> Self {
        let script = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && echo up && exec cat";
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--net", "sh", "-c", script]);
        unshare.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = unshare.spawn().expect("unshare is needed");
        let ready = BufReader::new(holder.stdout.take().unwrap()).lines().next();
        let network = Self(holder);
        assert!(ready.is_some(), "cannot make a network namespace");
        network
    }

    pub(crate) fn urma_run(&self) -> Command {
        let mut command = without_settings("nsenter");
        command.args(["--target", &self.0.id().to_string()]);
        command.args(["--user", "--net", "--preserve-credentials"]);
        command.args([URMA, "run", "--stats", "-"]);
        command
    }

    pub(crate) fn await_listener(&self, server: &mut Process) -> Result<(), String> {
        let listens = |table| {
            let sockets = fs::read_to_string(format!("/proc/{}/net/{table}", self.0.id()));
            sockets.is_ok_and(|sockets| sockets.contains(":0000 0A "))
        };
        server.wait_until(|child| listens("tcp") || listens("tcp6") || has_ended(child))?;
        match has_ended(&mut server.child) {
            true => Err(format!("it never listened\n{}", server.output())),
            false => Ok(()),
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.0.wait();
    }
}

/// An `urma run`, which is ended if it is dropped.
pub(crate) struct Process {
    child: Child,
    output: NamedTempFile,
}

fn has_ended(child: &mut Child) -> bool {
    child.try_wait().unwrap().is_some()
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || output.as_file().try_clone().unwrap();
        command.stdin(Stdio::piped()).stdout(file()).stderr(file());
        let child = command.spawn().unwrap();
        Self { child, output }
    }

    pub(crate) fn stdin(&mut self) -> &mut ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    /// Waits for it to succeed.
    pub(crate) fn finish(mut self) -> Result<Ended, String> {
        self.wait_until(has_ended)?;
        match self.child.wait().unwrap() {
            status if status.success() => Ok(Ended(self.output())),
            status => Err(format!("{status}\n{}", self.output())),
        }
    }

    fn wait_until(&mut self, done: impl Fn(&mut Child) -> bool) -> Result<(), String> {
        let start = Instant::now();
        while !done(&mut self.child) {
            if start.elapsed() > TIME_LIMIT {
                return Err(format!("it hangs\n{}", self.output()));
            }
            sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn output(&self) -> String {
        text(&fs::read(self.output.path()).unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !has_ended(&mut self.child) {
            // Not SIGKILL, so that it removes its folder.
            let kill = format!("kill -TERM {}", self.child.id());
            let _ = Command::new("sh").args(["-c", &kill]).status();
            let _ = self.child.wait();
        }
    }
}

/// All that a process printed, with its counters.
pub(crate) struct Ended(String);

impl Ended {
    pub(crate) fn printed(&self, words: &str) -> bool {
        self.0.contains(words)
    }

    pub(crate) fn counter(&self, name: &str) -> u64 {
        let lines = self.0.lines().filter_map(|line| line.parse::<Value>().ok());
        lines.filter_map(|line| line[name].as_u64()).sum()
    }

    #[track_caller]
    pub(crate) fn require(&self, holds: bool) -> Result<(), String> {
        match holds {
            true => Ok(()),
            false => Err(format!("{} does not hold\n{}", Location::caller(), self.0)),
        }
    }
}
