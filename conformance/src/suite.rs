//! Running many cases.

use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::{self, ExitCode};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Completion, Trial};
use urma_provider_api::{Error, Provider, Result, TpType};

use crate::helper::Role;
use crate::peer::{Peer, host};
use crate::runner::{Runner, Terms};
use crate::setup::Setup;
use crate::subject::{Choice, Subject};
use crate::{
    Case, CaseResult, Deviation, Filter, Listener, Outcome, Report, Tier, cases, codec, worker,
};

/// The cases to run on a provider, and how.
///
/// A run starts the provider if need be, and leaves it started. The `init` cases stop and restart
/// it, so hold no context of your own on it meanwhile.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    terms: Terms,
    filter: Filter,
    observes_picks: bool,
    threads: usize,
    isolate: Option<bool>,
}

impl Suite {
    /// Every portable case, on the provider's first device.
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        let choice = Choice {
            provider,
            device: None,
            eid_index: None,
            tp_type: TpType::Rtp,
            notes: Setup::default(),
        };
        Self {
            terms: Terms {
                choice,
                deviations: Vec::new(),
                time_limit: None,
                asserts_picks: false,
                peer: None,
            },
            filter: Filter::default(),
            observes_picks: false,
            threads: 4,
            isolate: None,
        }
    }

    /// Runs on the device with this name.
    pub fn device(mut self, name: impl Into<String>) -> Self {
        self.terms.choice.device = Some(name.into());
        self
    }

    /// Opens contexts on the device's EID with this index, not on its first.
    pub fn eid_index(mut self, index: u32) -> Self {
        self.terms.choice.eid_index = Some(index);
        self
    }

    /// Connects RM and RC queues by this type of path; RTP by default.
    pub fn tp_type(mut self, tp_type: TpType) -> Self {
        self.terms.choice.tp_type = tp_type;
        self
    }

    /// Adds a fact to [`Report::json`], such as the library behind the provider.
    pub fn note(mut self, name: &str, value: impl Display) -> Self {
        self.terms.choice.notes.set(name, value);
        self
    }

    /// Whether to run the [`Tier::Pick`] cases too.
    pub fn picks(mut self, picks: bool) -> Self {
        self.terms.asserts_picks = picks;
        self
    }

    /// Whether to run the picks even without [`picks`](Self::picks), only to see what the provider
    /// does. One that does not hold is then [`Outcome::Differs`], and no failure.
    pub fn observe_picks(mut self, observe: bool) -> Self {
        self.observes_picks = observe;
        self
    }

    /// Runs only the cases that this selects.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter = filter;
        self
    }

    /// Adds a table of known deviations.
    pub fn deviations(mut self, table: &[Deviation]) -> Self {
        self.terms.deviations.extend(table);
        self
    }

    /// Fails a case that takes longer than this; two minutes by default, a day at most.
    ///
    /// By default one wait or call gets 10 s, and less once four have taken that long. With a limit
    /// of your own, a call may take all of it, and waits give up at half of it.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.terms.time_limit = Some(limit.min(Duration::from_secs(24 * 60 * 60)));
        self
    }

    /// How many cases [`run`](Self::run) runs at once; four by default.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads.max(1);
        self
    }

    /// Whether cases run in processes of their own, so that a crash or a hang fails one case and
    /// the run goes on. By default they do in [`run_as_tests`](Self::run_as_tests) only.
    ///
    /// Each process is this program again, with the same arguments. It must come to a suite that is
    /// set up alike, and call the same method or [`serve_if_helper`](Self::serve_if_helper).
    pub fn isolate(mut self, isolate: bool) -> Self {
        self.isolate = Some(isolate);
        self
    }

    /// Opens every second context of a case on the host that [listens](Self::listen) there.
    pub fn peer(mut self, address: SocketAddr, secret: &str) -> Self {
        let secret = secret.to_owned();
        self.terms.peer = Some(Peer { address, secret });
        self
    }

    /// Gets ready to lend the device to one client that knows the secret. It runs no case itself.
    ///
    /// The listener starts this program again, as for [`isolate`](Self::isolate).
    pub fn listen(&self, address: SocketAddr, secret: &str) -> Result<Listener> {
        self.serve_if_helper();
        if secret.is_empty() {
            return Err(Error::invalid("the secret is empty"));
        }
        Subject::open(&self.terms.choice)?;
        Listener::bind(address, secret)
    }

    /// In a process that a run or a listener has started, does that process's work and exits.
    /// Elsewhere it does nothing. Call it before anything that must happen only once.
    pub fn serve_if_helper(&self) {
        let Some((role, socket)) = Role::assigned() else {
            return;
        };
        let serve = || {
            let (terms, subject) = (&self.terms, Subject::open(&self.terms.choice));
            let greeting = subject.as_ref().map(|it| it.setup(&terms.choice.notes));
            codec::send(&socket, &greeting.map_err(Error::to_string))?;
            match (role, subject) {
                (_, Err(_)) => Ok(()),
                (Role::Host, Ok(subject)) => host::serve(socket, subject),
                (Role::Worker, Ok(it)) => worker::serve(socket, |run| terms.session(it, run, true)),
            }
        };
        let result = serve().inspect_err(|error| {
            let _ = writeln!(io::stderr(), "a process of the suite gives up: {error}");
        });
        process::exit(result.is_err().into())
    }

    /// The cases that a run would take.
    pub fn selected(&self) -> Vec<&'static Case> {
        let picks = self.terms.asserts_picks || self.observes_picks;
        let wanted =
            |case: &&Case| (picks || case.tier() == Tier::Portable) && self.filter.selects(case);
        cases().iter().filter(wanted).collect()
    }

    /// Runs the cases, and tells `progress` of each as it ends.
    ///
    /// It is an error if the provider does not start or lacks the device, if the filter selects
    /// nothing, if a deviation names no case, or if the peer cannot be used.
    pub fn run(&self, mut progress: impl FnMut(&CaseResult)) -> Result<Report> {
        let start = Instant::now();
        let (runner, cases) = self.open()?;
        let next = AtomicUsize::new(0);
        let (sender, finished) = mpsc::channel();
        let mut results: Vec<_> = thread::scope(|scope| {
            for sender in vec![sender; self.threads.min(cases.len())] {
                let (runner, cases, next) = (&runner, &cases, &next);
                scope.spawn(move || {
                    while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                        if sender.send(runner.run(case)).is_err() {
                            break;
                        }
                    }
                });
            }
            finished
                .into_iter()
                .inspect(|result| progress(result))
                .collect()
        });
        results.sort_by_key(|result| result.case.name());
        Ok(Report {
            provider: runner.setup.get("provider").to_owned(),
            device: runner.setup.get("device").to_owned(),
            setup: runner.setup.clone(),
            peer_setup: runner.peer_setup.clone(),
            results,
            time: start.elapsed(),
        })
    }

    /// For this crate's own tests: the cases as `libtest-mimic`'s, each name after `prefix`. Hidden,
    /// so that the version of that crate is no part of this one's interface.
    #[doc(hidden)]
    pub fn trials(&self, prefix: &str) -> Result<Vec<Trial>> {
        let (runner, cases) = self.open()?;
        Ok(trials(runner, cases, prefix))
    }

    /// The whole `main` of a test target with `harness = false`. It takes `cargo test`'s arguments.
    /// Skipped cases and known deviations show as ignored, with the reason.
    #[must_use]
    pub fn run_as_tests(&self) -> ExitCode {
        static IS_FIRST: AtomicBool = AtomicBool::new(true);
        let (mut runner, cases) = match self.open() {
            Ok(opened) => opened,
            Err(error) => {
                eprintln!("the conformance suite cannot start: {error}");
                return ExitCode::FAILURE;
            }
        };
        let arguments = Arguments::from_args();
        // A new process would stop at the program's first suite, so a later one stays here. So does
        // one whose program cannot be started twice.
        if IS_FIRST.swap(false, Ordering::Relaxed)
            && self.isolate.is_none()
            && !arguments.list
            && let Err(error) = runner.isolate()
        {
            eprintln!("a crash will end the whole run: {error}");
        }
        libtest_mimic::run(&arguments, trials(runner, cases, "")).exit_code()
    }

    fn open(&self) -> Result<(Runner, Vec<&'static Case>)> {
        self.serve_if_helper();
        self.terms
            .deviations
            .iter()
            .try_for_each(Deviation::check)?;
        let mut cases = self.selected();
        if cases.is_empty() {
            return Err(Error::invalid("the filter selects no case"));
        }
        cases.sort_by_key(|case| case.alone);
        let mut runner = Runner::open(self.terms.clone())?;
        if self.isolate == Some(true) {
            runner.isolate()?;
        }
        Ok((runner, cases))
    }
}

fn trials(runner: Runner, cases: Vec<&'static Case>, prefix: &str) -> Vec<Trial> {
    let runner = Arc::new(runner);
    let trial = |case: &'static Case| {
        let runner = Arc::clone(&runner);
        let run = move || {
            let result = runner.run(case);
            match &result.outcome {
                Outcome::Passed => Ok(Completion::Completed),
                outcome if outcome.is_failure() => Err(result.to_string().into()),
                outcome => Ok(Completion::ignored_with(outcome)),
            }
        };
        let kind = if case.tier() == Tier::Pick {
            "pick"
        } else {
            ""
        };
        Trial::ignorable_test(format!("{prefix}{}", case.name()), run).with_kind(kind)
    };
    cases.into_iter().map(trial).collect()
}
