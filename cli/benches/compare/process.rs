//! Child processes that end with the benchmark, and within a deadline.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use anyhow::{Context, Result, bail, ensure};

/// Fails unless `program` is a path to a file, or is in `PATH`.
pub(crate) fn require(program: &str) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|folder| folder.join(program).is_file());
    ensure!(found, "{program} is not installed");
    Ok(())
}

/// Has the kernel kill the child when this thread ends, however that happens.
pub(crate) fn tie(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) }
}

/// Confines the child to the `nth` of the CPUs that this process may use, if there are so many.
pub(crate) fn pin(command: &mut Command, nth: usize) {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: an all-zero set is empty, each call gets a whole set with its size and an index within
    // it, and the hook makes one system call.
    unsafe {
        let [mut allowed, mut chosen] = [mem::zeroed::<libc::cpu_set_t>(); 2];
        libc::sched_getaffinity(0, SIZE, &mut allowed);
        if let Some(cpu) = (0..8 * SIZE)
            .filter(|&cpu| libc::CPU_ISSET(cpu, &allowed))
            .nth(nth)
        {
            libc::CPU_SET(cpu, &mut chosen);
            command.pre_exec(move || check(libc::sched_setaffinity(0, SIZE, &chosen)));
        }
    }
}

fn check(returned: libc::c_int) -> io::Result<()> {
    if returned < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

pub(crate) struct Finished {
    pub stdout: String,
    pub peak_mib: f64,
}

/// A child that is killed when this is dropped.
pub(crate) struct Running {
    child: Child,
    stdout: File,
    stderr: File,
    /// Its status and peak memory in KiB, once it has been reaped.
    ended: Option<(ExitStatus, libc::c_long)>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        tie(command)
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self {
            child,
            stdout,
            stderr,
            ended: None,
        })
    }

    /// Waits until a socket in the child's network namespace is bound to `port` and unconnected.
    pub(crate) fn wait_for_port(mut self, port: u16, patience: Duration) -> Result<Self> {
        let (pid, deadline) = (self.child.id(), Instant::now() + patience);
        let wanted = format!(":{port:04X} 00000000:0000");
        let is_listed = |table| {
            fs::read_to_string(format!("/proc/{pid}/net/{table}"))
                .is_ok_and(|text| text.contains(&wanted))
        };
        while !["tcp", "udp"].into_iter().any(is_listed) {
            self.reap()?;
            ensure!(
                self.ended.is_none(),
                "the server ended early: {}",
                read_all(&mut self.stderr)?
            );
            ensure!(Instant::now() < deadline, "the server never listened");
            thread::sleep(Duration::from_millis(2));
        }
        Ok(self)
    }

    pub(crate) fn finish(mut self, patience: Duration) -> Result<Finished> {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            self.reap()?;
            if let Some((status, peak_kib)) = self.ended {
                ensure!(
                    status.success(),
                    "{status}: {}",
                    read_all(&mut self.stderr)?
                );
                let stdout = read_all(&mut self.stdout)?;
                return Ok(Finished {
                    stdout,
                    peak_mib: peak_kib as f64 / 1024.0,
                });
            }
            // Seldom, since each look takes a core from the programs being measured.
            thread::sleep(Duration::from_millis(40));
        }
        bail!("it did not end in {patience:?}")
    }

    /// `Child::try_wait`, but with the child's peak memory.
    fn reap(&mut self) -> io::Result<()> {
        let mut status = 0;
        // SAFETY: `rusage` is plain integers, and both pointers are to live locals.
        let (pid, usage) = unsafe {
            let mut usage: libc::rusage = mem::zeroed();
            let pid = libc::wait4(
                self.child.id() as i32,
                &mut status,
                libc::WNOHANG,
                &mut usage,
            );
            (pid, usage)
        };
        self.ended = (pid > 0).then(|| (ExitStatus::from_raw(status), usage.ru_maxrss));
        check(pid)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.ended.is_none() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

fn read_all(file: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
