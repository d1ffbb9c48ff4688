//! The peer process that a client starts for itself.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{self, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::server::LISTENING;

const PATIENCE: Duration = Duration::from_secs(30);

/// It ends when this is dropped, or this process dies.
pub(super) struct Child {
    process: process::Child,
    /// Kept open, or the child could not print its last line.
    stdout: BufReader<ChildStdout>,
}

impl Child {
    /// Starts this program as a listener, with the same settings, and gives its address.
    pub(super) fn start() -> Result<(Self, SocketAddr)> {
        const FAILED: &str = "cannot start a peer process";
        let mut command = Command::new(std::env::current_exe().context(FAILED)?);
        command
            .args(["ping", "--listen", "127.0.0.1:0", "--child-of"])
            .arg(process::id().to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        // A `pre_exec` hook would take a fork, which is a mistake while a context is open (THR-3).
        let mut process = command.spawn().context(FAILED)?;
        let stdout = BufReader::new(process.stdout.take().context(FAILED)?);
        let mut child = Self { process, stdout };
        let mut line = String::new();
        child.stdout.read_line(&mut line).context(FAILED)?;
        let addr = line
            .strip_prefix(LISTENING)
            .and_then(|rest| rest.split(' ').next()?.parse().ok());
        Ok((child, addr.context(FAILED)?))
    }

    pub(super) fn id(&self) -> u32 {
        self.process.id()
    }

    /// Waits for it to end by itself, and to succeed.
    pub(super) fn finish(mut self) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Some(status) = self.process.try_wait()? {
                ensure!(status.success(), "the peer process failed ({status})");
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        bail!("the peer process did not end")
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
