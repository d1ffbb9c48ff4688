//! The provider: its devices, the life of its contexts, and their faults and counters.

mod contexts;
mod exit;
mod open;
mod plan;
mod remote;
mod shared;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use urma_provider_api::{
    ContextTag, Counters, Device, DeviceAttr, Error, InitAttr, Ops, Provider, Result, Status,
};

use self::contexts::Contexts;
use self::plan::Plan;
use self::remote::Listener;
pub use self::remote::give_faults_to_run;
use self::shared::{Running, Shared};
use crate::bonding::Bond;
use crate::check::sanitizers::Hidden;
use crate::check::{Checker, Finding, Kind};
use crate::config::Config;
use crate::faults::{Faults, Ledger};
use crate::machine;
use crate::net::Fabric;
use crate::net::udp::UdpFabric;
use crate::observe::{self, Capture};
use crate::runner;

/// The software provider. Dropping it stops it, as [`uninit`](Provider::uninit) does.
pub struct SoftProvider(Arc<Shared>);

impl SoftProvider {
    /// A provider on this machine's UDP. The settings are checked by [`init`](Provider::init).
    pub fn new(config: Config) -> Self {
        Self::on(Arc::new(UdpFabric::new()), config)
    }

    pub(crate) fn on(fabric: Arc<dyn Fabric>, config: Config) -> Self {
        Self(Arc::new(Shared::new(fabric, config)))
    }

    /// Whether it is a node of a simulated network, where nothing happens in real time.
    #[doc(hidden)] // For the futures of the `urma` crate.
    pub fn is_simulated(&self) -> bool {
        !self.0.fabric.is_real()
    }

    /// Replaces the faults, in open contexts too. Their times and counts start anew.
    pub fn set_faults(&self, faults: Faults) -> Result<()> {
        self.0.set_faults(faults)
    }

    /// The sums over all the contexts that it has had.
    pub fn counters(&self) -> Counters {
        self.0.state.lock().total().named_with(&self.0.journal)
    }

    /// The mistakes and hazards so far, each once for each place in the program.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.journal.findings()
    }

    /// For the C library: reports a sign that the program was built with other struct layouts.
    #[doc(hidden)]
    pub fn note_foreign_abi(&self, sign: &str) {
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

    /// For the C library: the calls that `context` has beyond `Ops`, if it is on a bonding device.
    #[doc(hidden)]
    pub fn bond(&self, context: &dyn Ops) -> Option<Arc<Bond>> {
        let mut state = self.0.state.lock();
        state
            .running()
            .ok()?
            .contexts
            .bond(context.info().tag)
            .cloned()
    }

    /// For `urma devices`: a device as [`Machine::from_json`](crate::Machine::from_json) reads it.
    /// `soft` is its provider, if that is this one.
    #[doc(hidden)]
    pub fn describe(soft: Option<&Self>, device: &Device, attr: &DeviceAttr) -> String {
        let placed = soft.and_then(|soft| soft.0.layout.find(&device.name));
        machine::describe(device, attr, placed.map(|placed| &placed.spec))
    }

    fn logged<T>(&self, call: &str, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.0.note_refusal(call, error))
    }

    fn with_running<T>(&self, work: impl FnOnce(&mut Running) -> T) -> Result<T> {
        self.0.state.lock().running().map(work)
    }

    /// A forked child finds the provider started, as with liburma, but with none of the contexts.
    fn restart_if_forked(&self) {
        if self.0.state.lock().forget_parent(&self.0.journal) {
            _ = self.logged("init", self.start(&InitAttr::default()));
        }
    }

    /// Makes a call that faults and quotas apply to.
    fn rationed<T>(&self, call: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.restart_if_forked();
        let ledger = self.with_running(|running| running.ledger.clone());
        self.logged(call, ledger.unwrap_or_default().provider_call(call, work))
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
        let capture = config.pcap.as_deref().map(Capture::open).transpose()?;
        let listener = self.join_run(&mut state.faults);
        let ledger = Ledger::default();
        ledger.set(&state.faults.fail_calls, &state.faults.quotas);
        state.running = Some(Running {
            pid: std::process::id(),
            uasid: if attr.uasid == 0 {
                shared.random_uasid()
            } else {
                attr.uasid
            },
            contexts: Contexts::default(),
            checker: Checker::start(
                &shared.journal,
                config.seed,
                shared.fabric.is_real(),
                || shared.random(),
            ),
            plan: Plan::new(
                state.faults.clone(),
                shared.fault_seed(&state.faults),
                shared.now(),
            ),
            ledger,
            capture,
            listener,
            has_stats: false,
        });
        if shared.fabric.is_real() {
            exit::watch(shared);
        }
        Ok(())
    }

    /// Under `urma run`, takes the faults that `urma fault` has given, and listens for more.
    fn join_run(&self, faults: &mut Faults) -> Option<Listener> {
        let dir = std::env::var_os("SOFT_URMA_RUN_DIR").filter(|_| self.0.fabric.is_real());
        let dir = PathBuf::from(dir?);
        let shared = Arc::downgrade(&self.0);
        let apply = move |faults| {
            let _hidden = Hidden::enter();
            shared
                .upgrade()
                .map_or(Ok(()), |shared| shared.set_faults(faults))
        };
        // The run may be over, and its folder gone.
        let listener = Listener::start(&dir, apply).ok()?;
        if let Some(Ok(latest)) = remote::latest(&dir) {
            *faults = latest;
        }
        Some(listener)
    }

    fn close(&self, tag: ContextTag) -> Result<()> {
        self.0.wind_up(tag);
        let mut state = self.0.state.lock();
        let running = state.running().map_err(|_| runner::closed())?;
        let counts = running.contexts.close(tag);
        if let Some(checker) = &running.checker {
            checker.note_deleted(tag);
        }
        state.tally = state.tally.plus(counts);
        Ok(())
    }

    /// The objects that a context still owns, in words, if any. Its lock comes before ours.
    fn census(&self, tag: ContextTag) -> Result<Option<String>> {
        let found = self.with_running(|running| {
            (
                running.contexts.plain(tag).cloned(),
                running.contexts.bond(tag).cloned(),
            )
        });
        match found {
            Ok((Some(plain), _)) => Ok(plain.census()),
            Ok((_, Some(bond))) => Ok(bond.census()),
            _ => Err(runner::closed()),
        }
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
        // Its thread may be waiting for the lock, so it is joined without.
        drop(self.with_running(|running| running.listener.take()));
        for tag in self
            .with_running(|running| running.contexts.tags())
            .unwrap_or_default()
        {
            let census = self.census(tag).ok().flatten();
            let holding = census
                .map(|census| format!(", with {census}"))
                .unwrap_or_default();
            let line = format_args!("a context was still open at uninit{holding}");
            self.0.journal.report(Kind::AliveAtUninit, line);
            _ = self.close(tag);
        }
        if self.with_running(|_| ()).is_ok() {
            self.0.journal.finish();
        }
        let mut state = self.0.state.lock();
        state.forget_parent(&self.0.journal);
        if let Some(running) = state.running.take() {
            self.0.write_stats(&mut state, running.has_stats);
        }
        Ok(())
    }

    fn devices(&self) -> Result<Vec<Device>> {
        self.restart_if_forked();
        let layout = &self.0.layout;
        let list = |running: &mut Running| {
            let listed = |device| running.plan.listed(layout, device, self.0.now());
            layout.devices().iter().map(listed).collect()
        };
        self.logged("devices", self.with_running(list))
    }

    fn query_device(&self, device: &Device) -> Result<DeviceAttr> {
        self.rationed("query_device", || {
            let device = self.0.device(&device.name)?;
            self.with_running(|running| running.plan.attr(&self.0.layout, device, self.0.now()))
        })
    }

    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        self.rationed("create_context", || {
            open::open(&self.0, &device.name, eid_index)
        })
    }

    fn delete_context(&self, context: &dyn Ops) -> Result<()> {
        let tag = context.info().tag;
        self.rationed("delete_context", || match self.census(tag)? {
            Some(census) => Err(Error::new(
                Status::EAGAIN,
                format!("the context still owns: {census} [DEL-1]"),
            )),
            None => self.close(tag),
        })
    }

    fn get_uasid(&self) -> Result<u32> {
        self.restart_if_forked();
        let uasid = self.logged("get_uasid", self.with_running(|running| running.uasid))?;
        Ok(uasid & self.0.layout.devices()[0].spec.limits().uasid_mask)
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
