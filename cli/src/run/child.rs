//! Standing in for a child process: it gets our signals, and we end as it did.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};

const HELD: [c_int; 8] = [
    SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2,
];

/// Those by which a user or a supervisor says to stop.
const STOPPING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Signals that wait to be taken by [`Signals::run`]. The process must have only one thread.
pub(crate) struct Signals {
    held: sigset_t,
    before: sigset_t,
    stop: Cell<Option<c_int>>,
}

fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: the set is initialised before it is added to.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

impl Signals {
    pub(crate) fn hold() -> Self {
        let (held, mut before) = (set_of(&HELD), set_of(&[]));
        // SAFETY: both sets are valid. An ignored SIGCHLD, if inherited, would discard the status.
        unsafe {
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &held, &mut before);
        }
        Self {
            held,
            before,
            stop: Cell::new(None),
        }
    }

    /// The signal that has said to stop, if one has.
    pub(crate) fn stop_request(&self) -> Option<c_int> {
        let mut pending = set_of(&[]);
        // SAFETY: the set is valid.
        unsafe { libc::sigpending(&mut pending) };
        // SAFETY: as above.
        let is_pending = |&signal: &c_int| unsafe { libc::sigismember(&pending, signal) == 1 };
        self.stop.get().or(STOPPING.into_iter().find(is_pending))
    }

    /// Runs the command to its end, passing signals on.
    pub(super) fn run(&self, mut command: Command) -> io::Result<ExitStatus> {
        let before = self.before;
        // SAFETY: both calls are allowed between fork and exec.
        unsafe {
            command.pre_exec(move || {
                // SIGKILL cannot be passed on in any other way.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
                Ok(())
            })
        };
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // SAFETY: the pointers are valid, and the child's id is its own until it is waited for.
            unsafe {
                let mut info: libc::siginfo_t = zeroed();
                let signal = libc::sigwaitinfo(&self.held, &mut info);
                if STOPPING.contains(&signal) {
                    self.stop.set(Some(signal));
                }
                // A terminal sends its keys to the whole process group, so the child has those.
                let typed = info.si_code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
                if signal > 0 && signal != SIGCHLD && !typed {
                    libc::kill(child.id() as libc::pid_t, signal);
                }
            }
        }
    }
}

/// The child's exit code. If a signal ended it, the same signal ends this process here.
pub(super) fn end_like(status: ExitStatus) -> ExitCode {
    match status.signal() {
        Some(signal) => end_by(signal),
        None => ExitCode::from(status.code().unwrap_or(1) as u8),
    }
}

pub(crate) fn end_by(signal: c_int) -> ExitCode {
    // SAFETY: these only change how this process ends. Its core must not replace the child's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of(&[signal]), null_mut());
        libc::raise(signal);
    }
    // The first process of a container cannot signal itself.
    ExitCode::from(128 + signal as u8)
}

/// Whether files in this folder's file system may be mapped as code.
pub(super) fn allows_code(dir: &std::fs::File) -> bool {
    use std::os::fd::AsRawFd;
    // SAFETY: the call fills the struct, which is valid as zeros if it fails.
    let flags = unsafe {
        let mut system: libc::statvfs = zeroed();
        libc::fstatvfs(dir.as_raw_fd(), &mut system);
        system.f_flag
    };
    flags & libc::ST_NOEXEC == 0
}
