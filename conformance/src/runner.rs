//! One run: where each case runs, when, and what its ending means.

use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use socket2::Socket;
use urma_provider_api::{Error, Result, Status};

use crate::check::{Check, Stop};
use crate::pace::{Pace, STALLS_TO_STOP};
use crate::peer::{Peer, Remotes, RunId};
use crate::session::{Ending, Session};
use crate::setup::Setup;
use crate::subject::{Choice, Subject};
use crate::system::lock;
use crate::worker::Worker;
use crate::{Case, CaseResult, Deviation, Outcome, Tier};

/// Held for writing by a case that runs alone. One for the process, as liburma's `init` is.
static TURN: RwLock<()> = RwLock::new(());

/// What a [`Suite`](crate::Suite) was told about how to run and judge each case.
#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) choice: Choice,
    pub(crate) deviations: Vec<Deviation>,
    pub(crate) time_limit: Option<Duration>,
    /// Whether a pick that does not hold fails the run.
    pub(crate) asserts_picks: bool,
    pub(crate) peer: Option<Peer>,
}

impl Terms {
    pub(crate) fn time_limit(&self) -> Duration {
        self.time_limit.unwrap_or(Duration::from_secs(120))
    }

    pub(crate) fn session(&self, subject: Subject, run: RunId, may_start_hosts: bool) -> Session {
        let peer = self.peer.clone().map(|peer| (peer, run));
        let remotes = (may_start_hosts || peer.is_some()).then(|| Remotes::new(peer));
        Session::new(subject, self.time_limit(), remotes)
    }
}

pub(crate) struct Runner {
    terms: Terms,
    run: RunId,
    pub(crate) setup: Setup,
    pub(crate) peer_setup: Option<Setup>,
    pace: Mutex<Pace>,
    venue: Venue,
    /// The listener serves the run for as long as this is open.
    _first_connection: Option<Socket>,
}

enum Venue {
    Here(Session),
    /// The workers that are idle.
    Workers(Mutex<Vec<Worker>>),
}

impl Runner {
    pub(crate) fn open(terms: Terms) -> Result<Self> {
        let subject = {
            let _turn = TURN.read().unwrap_or_else(PoisonError::into_inner);
            Subject::open(&terms.choice)?
        };
        let (setup, run) = (subject.setup(&terms.choice.notes), rand::random());
        let first_connection = terms.peer.as_ref().map(|peer| peer.connect(run));
        let first_connection = first_connection.transpose()?;
        let peer_setup = terms.peer.clone().map(|peer| meet(peer, run, &setup));
        Ok(Self {
            peer_setup: peer_setup.transpose()?,
            venue: Venue::Here(terms.session(subject, run, false)),
            terms,
            run,
            setup,
            pace: Mutex::default(),
            _first_connection: first_connection,
        })
    }

    /// From now on, cases run in worker processes.
    pub(crate) fn isolate(&mut self) -> Result<()> {
        let first = self.start_worker();
        let first = first.map_err(|reason| Error::new(Status::FAIL, reason))?;
        self.venue = Venue::Workers(Mutex::new(vec![first]));
        Ok(())
    }

    fn start_worker(&self) -> Result<Worker, String> {
        let worker = Worker::start(&self.setup, self.run);
        worker.map_err(|why| format!("cannot start a process to run cases in: {why}"))
    }

    pub(crate) fn run(&self, case: &'static Case) -> CaseResult {
        let _alone = case
            .alone
            .then(|| TURN.write().unwrap_or_else(PoisonError::into_inner));
        let _shared = (!case.alone).then(|| TURN.read().unwrap_or_else(PoisonError::into_inner));
        let start = Instant::now();
        let ending = self.end(case);
        let time = start.elapsed();
        let outcome = self.judge(case, &ending.check);
        if ending.check.is_ok() && !case.slow {
            lock(&self.pace).note_pass(time);
        } else if ending.stalled && outcome.is_failure() {
            lock(&self.pace).note_stall();
        }
        CaseResult {
            case,
            outcome,
            time,
            symptom: match ending.check {
                Err(Stop::Failed(how) | Stop::Broke(how)) => Some(how),
                _ => None,
            },
            seen: ending.seen,
        }
    }

    fn end(&self, case: &'static Case) -> Ending {
        let pace = lock(&self.pace);
        if pace.is_hopeless() {
            let why = format!("{STALLS_TO_STOP} cases had waited in vain, and none had passed");
            return Err(Stop::NotRun(why)).into();
        }
        // Whoever sets a time limit decides how long to wait.
        let patience = (pace.patience(case)).filter(|_| self.terms.time_limit.is_none());
        drop(pace);
        let idle = match &self.venue {
            Venue::Here(session) => return session.run(case, patience),
            Venue::Workers(idle) => idle,
        };
        let worker = lock(idle).pop();
        match worker.map_or_else(|| self.start_worker(), Ok) {
            Ok(worker) => {
                let (ending, worker) = worker.run(case, patience, self.terms.time_limit());
                lock(idle).extend(worker);
                ending
            }
            Err(why) => Err(Stop::Broke(why)).into(),
        }
    }

    fn judge(&self, case: &Case, check: &Check) -> Outcome {
        let mut deviations = self.terms.deviations.iter();
        let reason = deviations.find(|known| known.covers(case));
        let reason = reason.map(|known| known.reason.to_owned());
        let is_asserted = case.tier() == Tier::Portable || self.terms.asserts_picks;
        match (check, reason) {
            (Ok(()), Some(reason)) if is_asserted => Outcome::NoLongerDeviates(reason),
            (Ok(()), _) => Outcome::Passed,
            (Err(Stop::Lacks(what)), _) => Outcome::Skipped(what.clone()),
            (Err(Stop::NotRun(why)), _) => Outcome::NotRun(why.clone()),
            (Err(Stop::Failed(_)), Some(reason)) => Outcome::Deviated(reason),
            (Err(Stop::Failed(how)), None) if !is_asserted => Outcome::Differs(how.clone()),
            (Err(Stop::Failed(how) | Stop::Broke(how)), _) => Outcome::Failed(how.clone()),
        }
    }
}

/// Asks the peer what it runs on, and checks that the cases can span the two.
fn meet(peer: Peer, run: RunId, ours: &Setup) -> Result<Setup> {
    let theirs = Remotes::new(Some((peer, run))).start()?.setup().clone();
    for fact in ["suite_version", "page_size"] {
        let (theirs, ours) = (theirs.get(fact), ours.get(fact));
        if theirs != ours {
            let reason = format!("the peer's {fact} is {theirs}, and must be {ours} as here");
            return Err(Error::invalid(reason));
        }
    }
    Ok(theirs)
}
