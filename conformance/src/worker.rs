//! Running cases in a process of their own, so that a crash or a hang costs one case.

use std::io;
use std::net::Shutdown;
use std::process::Child;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;

use crate::check::Stop;
use crate::codec::{receive, send};
use crate::helper::{self, Role};
use crate::peer::RunId;
use crate::session::{Ending, Session};
use crate::setup::Setup;
use crate::{Case, cases, system};

/// How long after the time limit a worker must have said so.
const GRACE: Duration = Duration::from_secs(5);

/// A case's name, and its patience.
type Job = (String, Option<Duration>);

pub(crate) struct Worker {
    child: Child,
    socket: Socket,
}

impl Worker {
    /// Starts one, which must come to the same device as this process.
    pub(crate) fn start(expected: &Setup, run: RunId) -> Result<Self, String> {
        let (child, socket) = helper::start(Role::Worker).map_err(|error| error.to_string())?;
        let mut worker = Self { child, socket };
        let greet = || {
            worker.socket.set_read_timeout(Some(helper::START_TIME))?;
            let greeting: Result<Setup, String> = receive(&worker.socket)?;
            let _ = send(&worker.socket, &run);
            Ok(greeting)
        };
        let setup = greet().map_err(|error| worker.fate(&error))??;
        for fact in ["provider", "device"] {
            let (theirs, ours) = (setup.get(fact), expected.get(fact));
            if theirs != ours {
                return Err(format!("it came to the {fact} {theirs}, not {ours}"));
            }
        }
        Ok(worker)
    }

    /// Runs a case, and returns itself if it is fit for another.
    pub(crate) fn run(
        mut self,
        case: &Case,
        patience: Option<Duration>,
        time_limit: Duration,
    ) -> (Ending, Option<Self>) {
        let ask = || {
            self.socket.set_read_timeout(Some(time_limit + GRACE))?;
            send(&self.socket, &(case.name(), patience))?;
            receive::<Ending>(&self.socket)
        };
        match ask() {
            Ok(ending) if ending.stuck => {
                let _ = self.child.kill();
                (ending, None)
            }
            // What a failed case has left behind must not fail the next.
            Ok(ending) if matches!(ending.check, Err(Stop::Broke(_))) => (ending, None),
            Ok(ending) => (ending, Some(self)),
            Err(error) => {
                let mut ending = Ending::from(Err(Stop::Broke(self.fate(&error))));
                ending.stalled = !system::is_hang_up(&error);
                (ending, None)
            }
        }
    }

    fn fate(&mut self, error: &io::Error) -> String {
        if !system::is_hang_up(error) {
            let _ = self.child.kill();
            return format!("its process was killed, because {}", helper::explain(error));
        }
        match helper::reap(&mut self.child, Instant::now() + helper::EXIT_TIME) {
            Some(status) if status.code().is_none() => format!("its process crashed, by {status}"),
            Some(status) => format!("its process ended, with {status}"),
            None => "its process closed its standard input".into(),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        helper::reap(&mut self.child, Instant::now() + helper::EXIT_TIME);
    }
}

/// The worker's side, after its greeting: runs cases until the socket closes.
pub(crate) fn serve(socket: Socket, session: impl FnOnce(RunId) -> Session) -> io::Result<()> {
    let session = session(receive(&socket)?);
    let (sender, jobs) = mpsc::channel();
    let incoming = socket.try_clone()?;
    thread::Builder::new().spawn(move || {
        while let Ok(job) = receive::<Job>(&incoming) {
            let _ = sender.send(job);
        }
        drop(sender);
        // If the run was killed during a case, nobody else ends this process.
        thread::sleep(helper::EXIT_TIME);
        system::exit_at_once();
    })?;
    for (name, patience) in jobs {
        let case = cases().iter().find(|case| case.name() == name);
        let case = case.ok_or_else(|| io::Error::other(format!("there is no case {name}")))?;
        send(&socket, &session.run(case, patience))?;
    }
    Ok(())
}
