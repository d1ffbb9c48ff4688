//! Builds the programs, and runs them under `urma check`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fmt, fs, thread};

use urma::soft::check::Kind;
pub(crate) use urma::soft::check::Level;
use urma_abi::Abi;

use crate::support::{Sdk, in_repository, succeed, text, urma};

#[derive(Clone, Copy)]
pub(crate) enum Build {
    Plain,
    Address,
    Thread,
}

/// A program, in one process or in two.
pub(crate) struct Trial {
    name: String,
    processes: &'static str,
    /// Its own, so that no datagram of a trial that crashed reaches another.
    address: String,
}

/// What `urma check` said.
pub(crate) struct Run {
    pub(crate) passed: bool,
    /// The findings and the freedoms in its summary.
    pub(crate) named: Vec<Kind>,
    pub(crate) stderr: String,
}

pub(crate) struct Corpus {
    sdk: Sdk,
    builds: [OnceLock<PathBuf>; 3],
}

impl Corpus {
    pub(crate) fn new() -> Self {
        Self {
            sdk: Sdk::new(Abi::Current),
            builds: Default::default(),
        }
    }

    fn program(&self, build: Build) -> &PathBuf {
        self.builds[build as usize].get_or_init(|| {
            let (name, sanitizer) = match build {
                Build::Plain => ("plain", None),
                Build::Address => ("asan", Some("-fsanitize=address")),
                Build::Thread => ("tsan", Some("-fsanitize=thread")),
            };
            let files = fs::read_dir(in_repository("cli/tests/corpus/programs")).unwrap();
            let files = files.map(|file| file.unwrap().path());
            let mut sources: Vec<_> = files
                .filter(|file| file.extension() == Some("c".as_ref()))
                .collect();
            sources.sort();
            let program = self.sdk.path(name);
            let mut cc = Command::new("cc");
            cc.args(["-g", "-Wall", "-Werror"])
                .args(sanitizer)
                .args(sources);
            cc.arg("-I").arg(self.sdk.path("include"));
            cc.arg("-L").arg(self.sdk.path("lib"));
            succeed(cc.args(["-lurma", "-pthread", "-o"]).arg(&program));
            program
        })
    }

    fn trials(&self) -> Vec<Trial> {
        let list = succeed(urma(&["run", "--"]).arg(self.program(Build::Plain)));
        let only = env::var("CORPUS_ONLY").unwrap_or_default();
        let mut trials = Vec::new();
        for (index, line) in text(&list.stdout).lines().enumerate() {
            let (name, nodes) = line.split_once(' ').unwrap();
            let layouts: &[_] = if nodes == "1" { &["1"] } else { &["1", "2"] };
            for &processes in layouts.iter().filter(|_| name.contains(&only)) {
                trials.push(Trial {
                    name: name.into(),
                    processes,
                    address: format!("127.12{processes}.{index}.1"),
                });
            }
        }
        assert!(!trials.is_empty(), "no program's name contains `{only}`");
        trials
    }

    /// Gives the results in no particular order.
    pub(crate) fn each_trial<T: Send>(&self, judge: impl Fn(&Trial) -> T + Sync) -> Vec<T> {
        let trials = self.trials();
        let taken = AtomicUsize::new(0);
        let next = || trials.get(taken.fetch_add(1, Ordering::Relaxed));
        let work = || std::iter::from_fn(next).map(&judge).collect::<Vec<_>>();
        thread::scope(|scope| {
            let cores = thread::available_parallelism().unwrap().get();
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            let results = workers.into_iter().map(|worker| worker.join().unwrap());
            results.flatten().collect()
        })
    }

    pub(crate) fn check_bug(&self, trial: &Trial, build: Build, level: Level) -> Run {
        self.check(trial, "bug", build, level)
    }

    pub(crate) fn check_twin(&self, trial: &Trial, build: Build, level: Level) -> Run {
        self.check(trial, "twin", build, level)
    }

    fn check(&self, trial: &Trial, variant: &str, build: Build, level: Level) -> Run {
        let seeds = env::var("CORPUS_SEEDS").unwrap_or("1".into());
        let mut check = urma(&["check", "--seeds", &seeds, "--addr", &trial.address]);
        check.args((level == Level::Pedantic).then_some("--pedantic"));
        check.arg("--").arg(self.program(build));
        // Only a report's summary is read, and naming its frames takes a second.
        check.envs(["ASAN_OPTIONS", "TSAN_OPTIONS"].map(|name| (name, "symbolize=0")));
        let output = check
            .args([&trial.name, variant, trial.processes])
            .output()
            .unwrap();
        let stderr = text(&output.stderr);
        let ran = matches!(output.status.code(), Some(0 | 1)) && !stderr.contains("nothing opened");
        assert!(
            ran && stderr.contains("running seed 1 "),
            "{check:?}: {stderr}"
        );
        let named = stderr.lines().filter_map(|line| {
            let (name, _) = line.strip_prefix("  remedy for ")?.split_once(':')?;
            Some(name.parse::<Kind>().unwrap())
        });
        Run {
            passed: output.status.success(),
            named: named.collect(),
            stderr,
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.name, self.processes)
    }
}
