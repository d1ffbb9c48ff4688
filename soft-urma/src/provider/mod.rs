//! The provider: its one device, the life of its contexts, and their faults and counters.

mod exit;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use urma_provider_api::{
    ContextOps, Counters, Device, DeviceAttr, EidInfo, Error, InitAttr, Ops, PortState, Provider,
    Result, Status, TransportType,
};

use crate::check::{Checker, Finding, Journal, Kind};
use crate::config::Config;
use crate::context::Context;
use crate::counters::Tally;
use crate::engine::Setup;
use crate::faults::Faults;
use crate::limits::Limits;
use crate::net::Fabric;
use crate::net::udp::UdpFabric;
use crate::observe::{self, Capture, LogLimit};
use crate::runner;
use crate::time::Instant;

const DEVICE: &str = "soft0";

/// The software provider. Dropping it stops it, as [`uninit`](Provider::uninit) does.
pub struct SoftProvider(Arc<Shared>);

/// What the exit hook needs too. Its lock is taken before that of any engine.
struct Shared {
    config: Config,
    fabric: Arc<dyn Fabric>,
    journal: Journal,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    faults: Faults,
    running: Option<Running>,
    /// The counts of closed contexts, and the provider's own.
    tally: Tally,
    /// How much of the total the stats file has.
    written: Tally,
    log_limit: LogLimit,
}

struct Running {
    /// A forked child has the memory of a running provider, but none of its threads.
    pid: u32,
    uasid: u32,
    contexts: Vec<Context>,
    /// How many have been opened. Each has its own sequence of faults.
    opened: u64,
    fault_seed: u64,
    faults_since: Instant,
    capture: Option<Arc<Capture>>,
    checker: Option<Checker>,
    /// Whether the stats file has a line of this run.
    has_stats: bool,
}

impl SoftProvider {
    /// A provider on this machine's UDP. The settings are checked by [`init`](Provider::init).
    pub fn new(config: Config) -> Self {
        Self::on(Arc::new(UdpFabric::new()), config)
    }

    pub(crate) fn on(fabric: Arc<dyn Fabric>, config: Config) -> Self {
        let state = Mutex::new(State {
            faults: config.faults.clone(),
            ..State::default()
        });
        Self(Arc::new(Shared {
            journal: Journal::new(config.check, &config.allow),
            config,
            fabric,
            state,
        }))
    }

    /// Replaces the faults, in open contexts too. Their times and counts start anew.
    pub fn set_faults(&self, faults: Faults) -> Result<()> {
        faults.validate()?;
        let State {
            faults: current,
            running,
            ..
        } = &mut *self.0.state.lock();
        if let Some(running) = running {
            (running.fault_seed, running.faults_since) =
                (self.0.fault_seed(&faults), self.0.fabric.clock().now());
            for (index, context) in (0..).zip(&running.contexts) {
                let seed = running.fault_seed.wrapping_add(index);
                context.set_faults(&faults, seed, running.faults_since);
            }
        }
        *current = faults;
        Ok(())
    }

    /// The sums over all the contexts that it has had.
    pub fn counters(&self) -> Counters {
        self.0.state.lock().total().named()
    }

    /// The mistakes and hazards so far, each once for each place in the program.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.journal.findings()
    }

    /// For the C library: reports a sign that the program was built with other struct layouts.
    #[doc(hidden)]
    pub fn note_foreign_abi(&self, sign: &str) {
        self.0.state.lock().tally.mistake_foreign_abi += 1;
        self.0
            .journal
            .report(Kind::ForeignAbi, format_args!("{sign}"));
    }

    /// For the C library: reports what only it can see, if checking is on.
    #[doc(hidden)]
    pub fn note_finding(&self, kind: Kind, message: impl FnOnce() -> Option<String>) {
        if let Some(message) = self.0.journal.is_checking().then(message).flatten() {
            self.0.journal.report(kind, format_args!("{message}"));
        }
    }

    /// Counts and logs the refusal of a call that no context serves.
    fn logged<T>(&self, call: &str, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            let (now, mut admitted) = (self.0.fabric.clock().now().since(Instant::START), None);
            let mut state = self.0.state.lock();
            state.tally.calls_refused += 1;
            state
                .log_limit
                .admit(now, |suppressed| admitted = Some(suppressed));
            // A C program's log callback may call the provider.
            drop(state);
            match admitted {
                // Clients that cannot know who came first rely on this refusal.
                Some(suppressed) if error.status() == Status::EEXIST => {
                    tracing::info!(target: "soft_urma", suppressed, "{call}: {error}")
                }
                Some(suppressed) => {
                    tracing::warn!(target: "soft_urma", suppressed, "{call}: {error}")
                }
                None => {}
            }
        })
    }

    fn start(&self, attr: &InitAttr) -> Result<()> {
        let (shared, config) = (&self.0, &self.0.config);
        let mut state = shared.state.lock();
        if state.running.is_some() {
            return Err(Error::new(
                Status::EEXIST,
                "the software provider is started already [INIT-1]",
            ));
        }
        // The log comes first, to tell of a wrong setting. `validate` reports a wrong filter.
        _ = config.log.as_deref().map(observe::install_logger);
        config.validate(shared.fabric.is_real())?;
        config
            .stats
            .as_deref()
            .map(observe::check_stats_path)
            .transpose()?;
        state.running = Some(Running {
            pid: std::process::id(),
            uasid: if attr.uasid == 0 {
                shared.random_uasid()
            } else {
                attr.uasid
            },
            contexts: Vec::new(),
            opened: 0,
            capture: config.pcap.as_deref().map(Capture::open).transpose()?,
            checker: shared.start_checker(),
            fault_seed: shared.fault_seed(&state.faults),
            faults_since: shared.fabric.clock().now(),
            has_stats: false,
        });
        if shared.fabric.is_real() {
            exit::watch(shared);
        }
        Ok(())
    }

    fn device_attr(&self, device: &Device) -> Result<DeviceAttr> {
        self.check_device(device)?;
        let mut state = self.0.state.lock();
        let elapsed = self
            .0
            .fabric
            .clock()
            .now()
            .since(state.running()?.faults_since);
        let port = if state.faults.port_is_down(elapsed) {
            PortState::Down
        } else {
            PortState::Active
        };
        Ok(Limits::of(self.0.config.profile).device_attr(self.0.config.addrs.len(), port))
    }

    fn open_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        let attr = self.device_attr(device)?;
        let Shared {
            config,
            fabric,
            state,
            ..
        } = &*self.0;
        let mut state = state.lock();
        let faults = state.faults.clone();
        let running = state.running()?;
        let &ip = config.addrs.get(eid_index as usize).ok_or_else(|| {
            let count = config.addrs.len();
            Error::new(Status::EIO, format!("{DEVICE} has no EID with index {eid_index}; SOFT_URMA_ADDR gives it {count}, from 0 [INIT-3]"))
        })?;
        let setup = Setup {
            eid: ip.into(),
            eid_index,
            uasid: if running.opened == 0 {
                running.uasid
            } else {
                self.0.random_uasid()
            },
            port_base: config.port_base,
            limits: Limits::of(config.profile),
            seed: fabric.random(),
        };
        let context = Context::open(&**fabric, &setup, running.capture.clone())?;
        let seed = running.fault_seed.wrapping_add(running.opened);
        context.set_faults(&faults, seed, running.faults_since);
        running.opened += 1;
        running.contexts.push(context.clone());
        Ok(match &running.checker {
            Some(checker) => checker.wrap(Arc::new(context), &attr),
            None => Arc::new(context),
        })
    }

    fn check_device(&self, device: &Device) -> Result<()> {
        match device.name == DEVICE {
            true => Ok(()),
            false => Err(Error::new(
                Status::ENODEV,
                format!(
                    "there is no device `{}`; the software provider has {DEVICE}",
                    device.name
                ),
            )),
        }
    }
}

impl Shared {
    fn random(&self) -> u64 {
        self.fabric
            .random()
            .iter()
            .take(8)
            .fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn random_uasid(&self) -> u32 {
        (self.random() % 0x00ff_ffff) as u32 + 1
    }

    fn start_checker(&self) -> Option<Checker> {
        let is_real = self.fabric.is_real();
        Checker::start(&self.journal, self.config.seed, is_real, || self.random())
    }

    fn fault_seed(&self, faults: &Faults) -> u64 {
        faults.seed.or(self.config.seed).unwrap_or_else(|| {
            let seed = self.random() >> 32;
            if faults.is_random() && self.fabric.is_real() {
                observe::say(format_args!("faults take seed={seed}"));
            }
            seed
        })
    }

    /// Appends the counts since the last line, if there is no line yet or anything to add.
    fn write_stats(&self, state: &mut State, has_line: bool) {
        self.journal.finish();
        let Some(path) = &self.config.stats else {
            return;
        };
        let total = state.total();
        let news = total.minus(std::mem::replace(&mut state.written, total));
        if has_line && news == Tally::default() {
            return;
        }
        if let Err(error) = observe::append_stats(path, &news.named()) {
            observe::say(format_args!(
                "cannot write the counters to `{}`: {error}",
                path.display()
            ));
        }
    }
}

impl State {
    fn running(&mut self) -> Result<&mut Running> {
        match &mut self.running {
            Some(running) if running.pid == std::process::id() => Ok(running),
            Some(_) => Err(Error::new(
                Status::ENODEV,
                "this process was forked after init; call uninit and init in it [THR-3]",
            )),
            None => Err(Error::new(
                Status::ENODEV,
                "the software provider is not started; call init first [INIT-2]",
            )),
        }
    }

    fn total(&mut self) -> Tally {
        let closed = self.tally;
        let open = self
            .running()
            .into_iter()
            .flat_map(|running| &running.contexts);
        open.map(Context::tally).fold(closed, Tally::plus)
    }
}

impl Provider for SoftProvider {
    fn name(&self) -> &str {
        "soft"
    }

    fn init(&self, attr: &InitAttr) -> Result<()> {
        self.logged("init", self.start(attr))
    }

    fn uninit(&self) -> Result<()> {
        let mut state = self.0.state.lock();
        let Some(running) = state.running.take() else {
            return Ok(());
        };
        if running.pid != std::process::id() {
            // The parent's contexts go on, and their locks may have been held at the fork.
            std::mem::forget(running);
            state.written = state.tally;
            return Ok(());
        }
        for context in &running.contexts {
            let census = context.census();
            let holding = census
                .map(|census| format!(", with {census}"))
                .unwrap_or_default();
            let line = format_args!("a context was still open at uninit{holding}");
            self.0.journal.report(Kind::AliveAtUninit, line);
            state.tally.mistake_alive_at_uninit += 1;
            state.tally = state.tally.plus(context.close());
        }
        self.0.write_stats(&mut state, running.has_stats);
        Ok(())
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let is_running = self.0.state.lock().running().map(drop);
        self.logged("devices", is_running)?;
        let eids = (0..)
            .zip(&self.0.config.addrs)
            .map(|(index, &ip)| EidInfo::new(ip.into(), index));
        Ok(vec![Device::new(
            DEVICE.into(),
            TransportType::Ub,
            eids.collect(),
        )])
    }

    fn query_device(&self, device: &Device) -> Result<DeviceAttr> {
        self.logged("query_device", self.device_attr(device))
    }

    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        self.logged("create_context", self.open_context(device, eid_index))
    }

    fn delete_context(&self, context: &dyn Ops) -> Result<()> {
        let mut state = self.0.state.lock();
        let contexts = &mut state.running().map_err(|_| runner::closed())?.contexts;
        let index = contexts
            .iter()
            .position(|open| open.info().tag == context.info().tag)
            .ok_or_else(runner::closed)?;
        contexts[index].check_empty()?;
        let counts = contexts.remove(index).close();
        if let Some(checker) = &state.running()?.checker {
            checker.note_deleted(context.info().tag);
        }
        state.tally = state.tally.plus(counts);
        Ok(())
    }

    fn get_uasid(&self) -> Result<u32> {
        let uasid = self.0.state.lock().running().map(|running| running.uasid);
        Ok(self.logged("get_uasid", uasid)? & Limits::of(self.0.config.profile).uasid_mask)
    }
}

impl Drop for SoftProvider {
    fn drop(&mut self) {
        _ = self.uninit();
    }
}

impl fmt::Debug for SoftProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SoftProvider")
            .field("config", &self.0.config)
            .finish_non_exhaustive()
    }
}
