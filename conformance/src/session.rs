//! Running one case: on a thread of its own, under a time limit, and cleaning up after it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, mpsc};
use std::thread;
use std::time::Instant;

use urma_provider_api::{Device, DeviceAttr, Error, InitAttr, Provider, Result, Status};

use crate::check::{Check, Stop};
use crate::fixture::Bench;
use crate::{Case, CaseResult, Outcome, Suite};

/// Held for writing by a case that runs alone. One for the process, as liburma's `init` is.
static TURN: RwLock<()> = RwLock::new(());

/// A started provider, and the device under test.
pub(crate) struct Session {
    suite: Suite,
    device: Device,
    attr: Arc<DeviceAttr>,
    /// A case ran out of time inside the provider, which must not be stopped under it (THR-1).
    stuck: AtomicBool,
}

impl Session {
    pub(crate) fn open(suite: Suite) -> Result<Self> {
        let _turn = TURN.read().unwrap_or_else(PoisonError::into_inner);
        start(&*suite.provider)?;
        let devices = suite.provider.devices()?;
        let wanted = |device: &&Device| {
            suite
                .device
                .as_ref()
                .is_none_or(|name| *name == device.name)
        };
        let Some(device) = devices.iter().find(wanted).cloned() else {
            let name = suite.device.unwrap_or_default();
            let names: Vec<_> = devices.iter().map(|device| &device.name).collect();
            return Err(Error::new(
                Status::ENODEV,
                format!("no device `{name}` among {names:?}"),
            ));
        };
        let attr = Arc::new(suite.provider.query_device(&device)?);
        Ok(Self {
            suite,
            device,
            attr,
            stuck: AtomicBool::new(false),
        })
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn run(&self, case: &'static Case) -> CaseResult {
        let _alone = case
            .alone
            .then(|| TURN.write().unwrap_or_else(PoisonError::into_inner));
        let _shared = (!case.alone).then(|| TURN.read().unwrap_or_else(PoisonError::into_inner));
        let start = Instant::now();
        let deviation = self
            .suite
            .deviations
            .iter()
            .find(|known| known.covers(case));
        let outcome = match (self.supervise(case, start), deviation) {
            (Ok(()), None) => Outcome::Passed,
            (Ok(()), Some(known)) => Outcome::NoLongerDeviates(known.reason.to_owned()),
            (Err(Stop::Lacks(what)), _) => Outcome::Skipped(what),
            (Err(Stop::Broke(how)), _) | (Err(Stop::Failed(how)), None) => Outcome::Failed(how),
            (Err(Stop::Failed(_)), Some(known)) => Outcome::Deviated(known.reason.to_owned()),
        };
        CaseResult {
            case,
            outcome,
            time: start.elapsed(),
        }
    }

    fn supervise(&self, case: &'static Case, began: Instant) -> Check {
        if case.alone && self.stuck.load(Ordering::Relaxed) {
            return Err(Stop::Broke(
                "it must run alone, but an earlier case never ended".into(),
            ));
        }
        let limit = self.suite.time_limit;
        // A wait gives up first, since it can say what it was waiting for.
        let bench = Bench::new(
            Arc::clone(&self.suite.provider),
            self.device.clone(),
            Arc::clone(&self.attr),
            began + limit / 2,
        );
        let (sender, results) = mpsc::channel();
        let work = move || {
            let _ = sender.send(contained(&|| (case.body)(&bench)));
            let _ = sender.send(contained(&|| {
                let cleaned = bench.tear_down();
                if case.alone {
                    start(&*bench.provider)?;
                }
                cleaned
            }));
        };
        let thread = thread::Builder::new()
            .name(case.name().to_owned())
            .spawn(work);
        thread.map_err(|error| Stop::Broke(format!("cannot start its thread: {error}")))?;

        let next = |stage: &str| {
            results
                .recv_timeout(limit.saturating_sub(began.elapsed()))
                .unwrap_or_else(|_| {
                    self.stuck.store(true, Ordering::Relaxed);
                    Err(Stop::Broke(format!(
                        "{stage} passed the time limit of {limit:?}"
                    )))
                })
        };
        match (next("the case"), next("cleaning up")) {
            (Err(Stop::Failed(how)), Err(Stop::Broke(then))) => {
                Err(Stop::Broke(format!("{how}; then {then}")))
            }
            (Err(stop @ (Stop::Failed(_) | Stop::Broke(_))), _) => Err(stop),
            (body, cleaned) => cleaned.and(body),
        }
    }
}

fn start(provider: &dyn Provider) -> Result<()> {
    match provider.init(&InitAttr::default()) {
        Err(error) if error.status() != Status::EEXIST => Err(error),
        _ => Ok(()),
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
