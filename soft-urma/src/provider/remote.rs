//! `urma fault`: gives faults to the processes of an `urma run` while they run.
//!
//! The run's folder has the latest list in a file, and a socket for each provider. A connection makes
//! the provider read the file, and its answer is empty or the reason for a refusal.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use socket2::SockRef;
use urma_provider_api::{Error, Result, Status};

use crate::config::Config;
use crate::faults::Faults;
use crate::sync::global::{AtomicBool, AtomicU32};
use crate::sys;

const LIST: &str = "faults";
const SOCKET_PREFIX: &str = "faults.socket.";
/// The longest list or answer. A command line cannot hold more.
const MAX_BYTES: u64 = 1 << 20;
/// A process that is stopped takes the faults when it goes on.
const PATIENCE: Duration = Duration::from_secs(5);
/// The pause after a failed `accept`, which is usually for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A run's folder, by a path that is short enough for a socket however long its own is.
struct Folder(File);

impl Folder {
    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.0.as_raw_fd())).join(name)
    }
}

/// The faults that `urma fault` last gave the run, if it has given any.
pub(super) fn latest(dir: &Path) -> Option<Result<Faults>> {
    let mut text = String::new();
    File::open(dir.join(LIST))
        .ok()?
        .take(MAX_BYTES)
        .read_to_string(&mut text)
        .ok()?;
    Some(text.parse())
}

/// Serves `urma fault` on a thread of its own, until it is dropped.
pub(super) struct Listener {
    socket: Arc<UnixListener>,
    path: PathBuf,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub(super) fn start(
        dir: &Path,
        apply: impl Fn(Faults) -> Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "{SOCKET_PREFIX}{}.{}",
            std::process::id(),
            STARTED.fetch_add(1, Relaxed)
        );
        let path = dir.join(&name);
        // A process that was killed, or that ran another program, may have left one.
        _ = fs::remove_file(&path);
        let socket = Arc::new(UnixListener::bind(Folder(File::open(dir)?).path(name))?);
        let (dir, listening) = (dir.to_owned(), socket.clone());
        let is_stopping = Arc::new(AtomicBool::new(false));
        let stopping = is_stopping.clone();
        let serve = move || {
            loop {
                match listening.accept() {
                    Ok((mut caller, _)) => {
                        if let Some(Err(error)) = latest(&dir).map(|faults| faults.and_then(&apply))
                        {
                            _ = caller.write_all(error.reason().as_bytes());
                        }
                    }
                    Err(_) if stopping.load(SeqCst) => return,
                    Err(_) => std::thread::sleep(ACCEPT_PAUSE),
                }
            }
        };
        let builder = std::thread::Builder::new().name("urma-faults".into());
        let thread = Some(sys::with_signals_blocked(|| builder.spawn(serve))?);
        Ok(Self {
            socket,
            path,
            is_stopping,
            thread,
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
        self.is_stopping.store(true, SeqCst);
        if SockRef::from(&*self.socket)
            .shutdown(Shutdown::Both)
            .is_ok()
        {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

/// Gives the faults of `config` to the run with this folder, and returns once its processes have
/// them. The result has a line for each that did not answer.
pub fn give_faults_to_run(dir: &Path, config: &Config) -> Result<Vec<String>> {
    let faults = &config.faults;
    config.layout(true).check_outages(&faults.outages)?;
    let cannot = |error| {
        Error::new(
            Status::FAIL,
            format!("cannot use the run's folder {}: {error}", dir.display()),
        )
    };
    let draft = dir.join(format!("{LIST}.draft.{}", std::process::id()));
    fs::write(&draft, faults.to_string())
        .and_then(|()| fs::rename(&draft, dir.join(LIST)))
        .map_err(cannot)?;

    let folder = Folder(File::open(dir).map_err(cannot)?);
    let mut calls = Vec::new();
    for entry in fs::read_dir(dir).map_err(cannot)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some((pid, _)) = name
            .strip_prefix(SOCKET_PREFIX)
            .and_then(|rest| rest.split_once('.'))
        {
            calls.push((pid.to_owned(), UnixStream::connect(folder.path(&name))));
        }
    }
    let mut silent = Vec::new();
    for (pid, call) in calls {
        match call.and_then(read_answer) {
            Ok(answer) if answer.is_empty() => {}
            Ok(refusal) => return Err(Error::invalid(format!("process {pid}: {refusal}"))),
            // It has ended.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::NotFound
                ) => {}
            Err(error) => silent.push(format!(
                "process {pid} has not taken the faults yet: {error}"
            )),
        }
    }
    Ok(silent)
}

fn read_answer(call: UnixStream) -> io::Result<String> {
    call.set_read_timeout(Some(PATIENCE))?;
    io::read_to_string(call.take(MAX_BYTES))
}
