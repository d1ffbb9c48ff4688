//! How a run ended, and what its processes left in its folder.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use urma::soft::check::{Kind, Level};

use super::counters::Counters;
use super::findings::{self, Finding};
use super::folder::{self, OPENED};

/// The status with which `timeout` says that it has killed its command.
const TIMED_OUT: i32 = 124;

pub(crate) struct Report {
    pub(crate) status: ExitStatus,
    pub(crate) counters: Counters,
    /// Mistakes and hazards.
    pub(crate) findings: Vec<Finding>,
    /// The freedoms that were taken, in the order of the table.
    pub(crate) freedoms: Vec<Kind>,
    /// The processes that opened the device.
    users: BTreeSet<u64>,
}

impl Report {
    pub(super) fn read(dir: &Path, status: ExitStatus, allowed: &[Kind]) -> io::Result<Self> {
        let counters = Counters::read(dir)?;
        let (taken, mut findings): (Vec<_>, Vec<_>) =
            (findings::read(dir)?.into_iter()).partition(|line| line.kind.class().is_freedom());
        complete_counts(&mut findings, &counters);
        findings.retain(|finding| !allowed.contains(&finding.kind));
        let is_taken = |&kind: &Kind| taken.iter().any(|line| line.kind == kind);
        let opened = folder::read(&dir.join(OPENED))?;
        let mut users: BTreeSet<_> = opened.lines().filter_map(|pid| pid.parse().ok()).collect();
        let opens =
            (counters.iter()).filter(|(_, name, count)| name == "contexts_opened" && *count > 0);
        users.extend(opens.map(|(pid, ..)| pid));
        Ok(Self {
            status,
            counters,
            findings,
            freedoms: Kind::ALL.iter().copied().filter(is_taken).collect(),
            users,
        })
    }

    /// Why a pass here would not predict one on hardware, and whether each fails a strict run.
    pub(super) fn complaints(&self, level: Level) -> Vec<(String, bool)> {
        let mut by_counter = BTreeMap::<_, Vec<_>>::new();
        for finding in &self.findings {
            let counter = finding.kind.counter().unwrap_or_default();
            by_counter.entry(counter).or_default().push(finding);
        }
        let describe = |(counter, findings): (&str, Vec<&Finding>)| {
            let processes = list(findings.iter().map(|finding| finding.pid).collect());
            let count: u128 = (findings.iter().map(|finding| u128::from(finding.count))).sum();
            let message = format!("{processes} counted {counter}={count}");
            (message, findings[0].is_grave(level))
        };
        let unused = self.unused().map(|message| (message.to_owned(), true));
        by_counter.into_iter().map(describe).chain(unused).collect()
    }

    /// What to say if nothing opened the device.
    pub(crate) fn unused(&self) -> Option<&'static str> {
        self.users.is_empty().then(|| match self.status.code() {
            Some(0) => {
                "nothing opened the URMA device; the program may have fallen back to a mock or to TCP"
            }
            Some(127) => {
                "nothing opened the URMA device; status 127 is how a shell or the loader says that \
                 a program, a library or a symbol is missing"
            }
            _ => "nothing opened the URMA device before the command failed",
        })
    }

    /// What to say of processes that have outlived the command.
    pub(crate) fn still_running(&self) -> Option<String> {
        let pids: BTreeSet<_> = self.unfinished().filter(is_running).collect();
        (!pids.is_empty()).then(|| {
            let processes = list(pids);
            format!("{processes} outlived the command, and will not be checked any further")
        })
    }

    /// What to say if the command failed, and a memory fault may be why. `is_stopped` says that
    /// the run itself got a signal to stop, which a script may turn into a status of its own.
    pub(super) fn crash(&self, is_stopped: bool) -> Option<String> {
        let was_killed = is_stopped || self.status.code() == Some(TIMED_OUT);
        // A shell whose command was ended by a signal exits with 128 more than its number.
        let by_shell = self.status.code().map(|code| code - 128);
        match self
            .status
            .signal()
            .or(by_shell.filter(|&signal| signal > 0))
        {
            Some(libc::SIGSEGV) => Some("a process died of SIGSEGV".into()),
            Some(libc::SIGBUS) => Some("a process died of SIGBUS".into()),
            None if !self.status.success() && !was_killed => {
                // Only its own parent learns how a process ended.
                let pids: BTreeSet<_> = self.unfinished().filter(|pid| !is_running(pid)).collect();
                (!pids.is_empty())
                    .then(|| format!("{} ended abruptly, perhaps by a crash", list(pids)))
            }
            _ => None,
        }
    }

    /// The processes that opened the device, and have neither exited nor stopped the library.
    fn unfinished(&self) -> impl Iterator<Item = u64> {
        let finished = self.counters.finished();
        self.users
            .iter()
            .copied()
            .filter(move |pid| !finished.contains(pid))
    }
}

/// A process that has ended keeps its folder there until it is waited for, but not this link.
fn is_running(pid: &u64) -> bool {
    Path::new(&format!("/proc/{pid}/exe")).exists()
}

/// A process writes a repeated finding less and less often, but its counters miss none.
fn complete_counts(findings: &mut Vec<Finding>, counters: &Counters) {
    let kinds = Kind::ALL.iter();
    let kinds: HashMap<_, _> = (kinds.filter_map(|&kind| Some((kind.counter()?, kind)))).collect();
    let mut counted = BTreeMap::<_, u64>::new();
    for (pid, name, count) in counters.iter() {
        if let Some((&counter, _)) = kinds.get_key_value(name.as_str()).filter(|_| count > 0) {
            let sum = counted.entry((pid, counter)).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    for ((pid, counter), mut missing) in counted {
        let kind = kinds[counter];
        let mut last = None;
        for finding in (findings.iter_mut()).filter(|it| it.pid == pid && it.kind == kind) {
            missing = missing.saturating_sub(finding.count);
            last = Some(finding);
        }
        match last {
            Some(finding) => finding.count += missing,
            None => findings.push(Finding::counted(kind, pid, missing)),
        }
    }
}

fn list(pids: BTreeSet<u64>) -> String {
    let first = pids.first().copied().unwrap_or_default();
    match pids.len() {
        0 | 1 => format!("process {first}"),
        count => format!("process {first} and {} more", count - 1),
    }
}
