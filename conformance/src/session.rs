//! Running one case in this process: on a thread of its own, under a time limit, and cleaning up
//! after it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::Case;
use crate::check::{Check, Stop};
use crate::codec::travels_by_field;
use crate::fixture::{Bench, Limits};
use crate::peer::Remotes;
use crate::subject::{self, Subject};
use crate::watch::Watch;

/// No call counts as hung before this, however short the waits are.
const LEAST_CALL_TIME: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_millis(50);

/// How a case ended, before deviations are considered.
pub(crate) struct Ending {
    pub(crate) check: Check,
    /// What the provider did, from [`Watch::seen`].
    pub(crate) seen: Vec<String>,
    /// It lost time to a wait or a call that never ended.
    pub(crate) stalled: bool,
    /// Its thread is still inside the provider.
    pub(crate) stuck: bool,
}

travels_by_field!(Ending = Self::from(Ok(())) => check seen stalled stuck;);

impl From<Check> for Ending {
    fn from(check: Check) -> Self {
        Self {
            check,
            seen: Vec::new(),
            stalled: false,
            stuck: false,
        }
    }
}

pub(crate) struct Session {
    subject: Subject,
    time_limit: Duration,
    /// `None` if this process may not start others.
    remotes: Option<Arc<Remotes>>,
    /// A case ran out of time inside the provider, which must not be stopped under it (THR-1).
    stuck: AtomicBool,
}

impl Session {
    pub(crate) fn new(subject: Subject, time_limit: Duration, remotes: Option<Remotes>) -> Self {
        Self {
            subject,
            time_limit,
            remotes: remotes.map(Arc::new),
            stuck: AtomicBool::new(false),
        }
    }

    /// `patience` bounds each wait and each call. Without it only the time limit does.
    pub(crate) fn run(&self, case: &'static Case, patience: Option<Duration>) -> Ending {
        if case.alone && self.stuck.load(Ordering::Relaxed) {
            let how = "it must run alone, but an earlier case never ended";
            return Err(Stop::Broke(how.into())).into();
        }
        let (began, watch) = (Instant::now(), Arc::<Watch>::default());
        let limits = Limits {
            // A wait gives up first, since it can say what it was waiting for.
            deadline: began + self.time_limit / 2,
            patience,
        };
        let bench = Bench::new(&self.subject, self.remotes.clone(), &watch, limits);
        let seen = Arc::<OnceLock<_>>::default();
        let (sender, results) = mpsc::channel();
        let (watched, seen_by_body) = (Arc::clone(&watch), Arc::clone(&seen));
        let work = move || {
            let body = contained(&|| (case.body)(&bench));
            seen_by_body.get_or_init(|| watched.seen());
            let _ = sender.send(bench.check_links().and(body));
            let _ = sender.send(contained(&|| {
                let cleaned = bench.tear_down();
                if case.alone {
                    subject::start(&*bench.provider)?;
                }
                cleaned
            }));
        };
        let thread = thread::Builder::new().name(case.name().to_owned());
        if let Err(error) = thread.spawn(work) {
            return Err(Stop::Broke(format!("cannot start its thread: {error}"))).into();
        }

        let next = |stage| self.supervise(stage, &results, &watch, began, patience);
        let body = next("the case");
        let cleaned = body.as_ref().map_err(String::clone);
        let cleaned = cleaned.and_then(|_| next("cleaning up"));
        let stuck = cleaned.is_err();
        self.stuck.fetch_or(stuck, Ordering::Relaxed);
        let broken = |how| Err(Stop::Broke(how));
        Ending {
            check: combined(body.unwrap_or_else(broken), cleaned.unwrap_or_else(broken)),
            seen: seen.get().cloned().unwrap_or_else(|| watch.seen()),
            stalled: stuck || watch.gave_up(),
            stuck,
        }
    }

    /// Waits for a stage's result, or says how it hung.
    fn supervise(
        &self,
        stage: &str,
        results: &mpsc::Receiver<Check>,
        watch: &Watch,
        began: Instant,
        patience: Option<Duration>,
    ) -> Result<Check, String> {
        let limit = self.time_limit;
        loop {
            let left = limit.saturating_sub(began.elapsed());
            match results.recv_timeout(left.min(RECHECK)) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) if !left.is_zero() => {}
                Err(_) => return Err(format!("{stage} passed the time limit of {limit:?}")),
            }
            if let Some(time) = patience.map(|patience| patience.max(LEAST_CALL_TIME))
                && let Some(call) = watch.hung(time)
            {
                return Err(format!("{stage} hung: {call} did not return in {time:.1?}"));
            }
        }
    }
}

fn combined(body: Check, cleaned: Check) -> Check {
    match (body, cleaned) {
        (Err(Stop::Failed(how)), Err(Stop::Broke(then))) => {
            Err(Stop::Broke(format!("{how}; then {then}")))
        }
        (Err(stop @ (Stop::Failed(_) | Stop::Broke(_))), _) => Err(stop),
        (body, cleaned) => cleaned.and(body),
    }
}

/// Turns a panic into a failure.
fn contained(work: &dyn Fn() -> Check) -> Check {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Stop::Broke(format!(
            "panicked: {}",
            text.unwrap_or("no message")
        )))
    })
}
