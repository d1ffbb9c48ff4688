//! A provider's state, which its contexts and the exit hook reach too.

use std::sync::Arc;

use urma_provider_api::{ContextTag, Counters, Error, Result, Status};

use super::contexts::Contexts;
use super::plan::Plan;
use super::remote::Listener;
use crate::check::{Checker, Journal, Kind};
use crate::config::Config;
use crate::context::Context;
use crate::counters::Tally;
use crate::faults::{Faults, Ledger};
use crate::machine::{Layout, Placed};
use crate::net::Fabric;
use crate::observe::{self, Capture, LiveCounts, LogLimit, Postponed};
use crate::sync::global::Mutex;
use crate::time::Instant;

pub(super) struct Shared {
    pub(super) config: Config,
    pub(super) layout: Layout,
    pub(super) fabric: Arc<dyn Fabric>,
    pub(super) journal: Journal,
    pub(super) live: LiveCounts,
    /// Taken after the lock of a bonding context, and before that of any engine.
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// What the next `init` starts with.
    pub(super) faults: Faults,
    pub(super) running: Option<Running>,
    /// The counts of closed contexts, and the provider's own.
    pub(super) tally: Tally,
    /// How much of the total the stats file has.
    pub(super) written: Counters,
    log_limit: LogLimit,
}

pub(super) struct Running {
    /// A forked child has the memory of a running provider, but none of its threads.
    pub(super) pid: u32,
    pub(super) uasid: u32,
    pub(super) contexts: Contexts,
    pub(super) plan: Plan,
    pub(super) ledger: Ledger,
    pub(super) capture: Option<Arc<Capture>>,
    pub(super) checker: Option<Checker>,
    pub(super) listener: Option<Listener>,
    /// Whether the stats file has a line of this run.
    pub(super) has_stats: bool,
}

impl Shared {
    pub(super) fn new(fabric: Arc<dyn Fabric>, config: Config) -> Self {
        let state = Mutex::new(State {
            faults: config.faults.clone(),
            ..State::default()
        });
        let findings = Kind::ALL.iter().filter_map(|kind| kind.counter());
        let live = (config.stats.as_deref()).map(|stats| LiveCounts::beside(stats, findings));
        let live = live.unwrap_or_default();
        Self {
            journal: Journal::new(config.check, &config.allow, live.clone()),
            live,
            layout: config.layout(fabric.is_real()),
            config,
            fabric,
            state,
        }
    }

    pub(super) fn now(&self) -> Instant {
        self.fabric.clock().now()
    }

    pub(super) fn device(&self, name: &str) -> Result<&Placed> {
        self.layout.find(name).ok_or_else(|| {
            let names = self.layout.names();
            Error::new(
                Status::ENODEV,
                format!("there is no device `{name}`; the software provider has {names}"),
            )
        })
    }

    pub(super) fn random(&self) -> u64 {
        let bytes = self.fabric.random().into_iter().take(8);
        bytes.fold(0, |number, byte| number << 8 | u64::from(byte))
    }

    pub(super) fn random_uasid(&self) -> u32 {
        (self.random() % 0x00ff_ffff) as u32 + 1
    }

    pub(super) fn fault_seed(&self, faults: &Faults) -> u64 {
        faults.seed.or(self.config.seed).unwrap_or_else(|| {
            let seed = self.random() >> 32;
            if faults.is_random() && self.fabric.is_real() {
                observe::say(format_args!("faults take seed={seed}"));
            }
            seed
        })
    }

    pub(super) fn set_faults(&self, faults: Faults) -> Result<()> {
        faults.validate()?;
        self.layout.check_outages(&faults.outages)?;
        // A fault that strikes at once is logged, and a log callback may call the provider.
        let _postponed = Postponed::begin();
        let mut state = self.state.lock();
        if let Ok(running) = state.running() {
            running.ledger.set(&faults.fail_calls, &faults.quotas);
            running
                .plan
                .replace(faults.clone(), self.fault_seed(&faults), self.now());
            running.contexts.apply(&running.plan, &self.layout);
        }
        state.faults = faults;
        Ok(())
    }

    /// Ends the work of a context, or of one member, before it is closed.
    pub(super) fn wind_up(&self, tag: ContextTag) {
        let engines =
            (self.state.lock().running()).map(|running| running.contexts.engines(Some(tag)));
        engines.iter().flatten().for_each(Context::wind_up);
    }

    /// Counts and logs the refusal of a call that no engine serves.
    pub(super) fn note_refusal(&self, call: &str, error: &Error) {
        let now = self.now().since(Instant::START);
        let mut admitted = None;
        let mut state = self.state.lock();
        state.tally.calls_refused += 1;
        self.live.count(|tally| &mut tally.calls_refused);
        state
            .log_limit
            .admit(now, |suppressed| admitted = Some(suppressed));
        // A C program's log callback may call the provider.
        drop(state);
        match admitted {
            // Clients that cannot know who came first rely on this refusal.
            Some(suppressed) if call == "init" && error.status() == Status::EEXIST => {
                tracing::info!(target: "soft_urma", suppressed, "{call}: {error}")
            }
            Some(suppressed) => tracing::warn!(target: "soft_urma", suppressed, "{call}: {error}"),
            None => {}
        }
    }

    /// Appends the counts since the last line, if there is no line yet or anything to add.
    pub(super) fn write_stats(&self, state: &mut State, has_line: bool) {
        let Some(path) = &self.config.stats else {
            return;
        };
        let total = state.total().named_with(&self.journal);
        let earlier = |name| state.written.get(name).unwrap_or(0);
        let growth = |(name, count): (_, u64)| (name, count.saturating_sub(earlier(name)));
        let news: Counters = total.iter().map(growth).collect();
        state.written = total;
        self.live.clear();
        if has_line && news.iter().all(|(_, count)| count == 0) {
            return;
        }
        if let Err(error) = observe::append_stats(path, &news) {
            observe::say(format_args!(
                "cannot write the counters to `{}`: {error}",
                path.display()
            ));
        }
    }
}

impl State {
    pub(super) fn running(&mut self) -> Result<&mut Running> {
        match &mut self.running {
            Some(running) if running.pid == std::process::id() => Ok(running),
            _ => Err(Error::new(
                Status::ENODEV,
                "the software provider is not started; call init first [INIT-2]",
            )),
        }
    }

    /// In a forked child, lets go of what its parent runs. Returns whether there was any.
    pub(super) fn forget_parent(&mut self, journal: &Journal) -> bool {
        let inherited = (self.running).take_if(|running| running.pid != std::process::id());
        // Its contexts go on in the parent, and their locks may have been held at the fork.
        let was_inherited = inherited.map(std::mem::forget).is_some();
        if was_inherited {
            self.written = self.tally.named_with(journal);
        }
        was_inherited
    }

    pub(super) fn total(&mut self) -> Tally {
        let open = self.running().map(|running| running.contexts.tally(None));
        self.tally.plus(open.unwrap_or_default())
    }
}
