//! Helper processes: this program again, with the same arguments, a role, and a socket as its
//! standard input. A helper greets with its [`Setup`](crate::setup::Setup), and ends when the
//! socket closes.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;

use crate::system::is_hang_up;

const ROLE: &str = "URMA_CONFORMANCE_ROLE";

/// The time that a helper has to start its provider.
pub(crate) const START_TIME: Duration = Duration::from_secs(60);
/// The time that it has to end by itself.
pub(crate) const EXIT_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Runs cases, one at a time.
    Worker,
    /// Holds the far end of cases.
    Host,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Host => "host",
        }
    }

    /// This process's role and socket, if it is a helper.
    pub(crate) fn assigned() -> Option<(Self, Socket)> {
        let name = std::env::var(ROLE).ok()?;
        let role = [Self::Worker, Self::Host]
            .into_iter()
            .find(|role| role.name() == name)?;
        Some((role, io::stdin().as_fd().try_clone_to_owned().ok()?.into()))
    }
}

pub(crate) fn command(role: Role, socket: OwnedFd) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1));
    // What a provider prints must not land in a report.
    command.stdin(socket).stdout(io::stderr());
    command.env(ROLE, role.name());
    Ok(command)
}

pub(crate) fn start(role: Role) -> io::Result<(Child, Socket)> {
    let (ours, theirs) = UnixStream::pair()?;
    let child = command(role, theirs.into())?.spawn()?;
    Ok((child, OwnedFd::from(ours).into()))
}

/// Waits for a helper to end, and kills it at the deadline.
pub(crate) fn reap(child: &mut Child, deadline: Instant) -> Option<ExitStatus> {
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait().ok()? {
            return Some(status);
        }
        thread::sleep(Duration::from_millis(2));
    }
    let _ = child.kill();
    // A process that is stuck in a driver cannot be killed, so this does not wait for long.
    let deadline = Instant::now() + EXIT_TIME;
    while Instant::now() < deadline && matches!(child.try_wait(), Ok(None)) {
        thread::sleep(Duration::from_millis(2));
    }
    None
}

/// An error of a socket to another process, in terms of that process.
pub(crate) fn explain(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => "it does not answer".into(),
        _ if is_hang_up(error) => "it hung up".into(),
        _ => error.to_string(),
    }
}
