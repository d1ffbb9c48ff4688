//! `urma_ops_t` for the software device: each call, passed to the engine through its runner.

/// Implements methods that are each one call of the control room, named `$control` in them. `$run`
/// is the method of the runner that makes the call.
macro_rules! calls {
    ($run:ident |$control:ident| $(fn $slot:ident($($argument:ident: $ty:ty),*) -> $result:ty { $body:expr })*) => {$(
        fn $slot(&self, $($argument: $ty),*) -> Result<$result> {
            self.runner.$run(stringify!($slot), |$control| $body)
        }
    )*};
}

mod data_path;
mod events;
mod queues;
mod segments;
mod transport_paths;

use std::sync::Arc;
use std::time::Instant;

use urma_provider_api::{ContextInfo, ContextOps, Counters, Eid, Error, NetAddr, Result, Status};

use crate::check::{Freedoms, Journal};
use crate::counters::Tally;
use crate::engine::Setup;
use crate::faults::Faults;
use crate::limits::check_memory;
use crate::net::{Captured, Fabric};
use crate::observe::{Capture, DeferredLog, Mirror};
use crate::runner::{Pump, Runner};
use crate::time;

/// Most of what a new context takes.
const THREAD_STACK: usize = 2 << 20;

#[derive(Clone)]
pub(crate) struct Context {
    info: ContextInfo,
    runner: Arc<Runner>,
}

impl Context {
    /// Binds a first port on the setup's EID, and starts serving it.
    pub(crate) fn open(
        fabric: &dyn Fabric,
        setup: &Setup,
        capture: Option<Arc<Capture>>,
    ) -> Result<Self> {
        let ip = setup.eid.ip();
        let clock = fabric.clock();
        let cannot = |error| {
            Error::new(
                Status::ENOMEM,
                format!("cannot start a context on {ip}: {error}"),
            )
        };
        check_memory(THREAD_STACK)?;
        let log = Arc::new(DeferredLog::new());
        let (mut link, scheduler) = fabric.open(ip, &log).map_err(cannot)?;
        if let Some(capture) = capture {
            link = Box::new(Captured::new(link, ip, capture, clock.clone(), log.clone()));
        }
        let mut pump =
            Pump::new(setup, clock.now(), link, log.clone()).inspect_err(|_| scheduler.stop())?;
        let info = pump.engine().info();
        let runner = Runner::start(pump, log, clock.clone(), scheduler).map_err(cannot)?;
        Ok(Self { info, runner })
    }

    #[cfg(all(test, not(loom)))]
    pub(crate) fn runner(&self) -> &Runner {
        &self.runner
    }

    /// Says where its findings go, and which freedoms it takes.
    pub(crate) fn set_checking(&self, journal: Journal, freedoms: Option<Freedoms>) {
        _ = self
            .runner
            .with(|pump| pump.engine().set_checking(journal, freedoms));
    }

    /// Replaces its faults, whose times count from `since`.
    pub(crate) fn set_faults(&self, faults: &Faults, seed: u64, since: time::Instant) {
        _ = self
            .runner
            .with(|pump| pump.set_faults(faults, seed, since));
    }

    pub(crate) fn set_mirror(&self, mirror: Mirror) {
        _ = self.runner.with(|pump| pump.set_mirror(mirror));
    }

    /// Its counts so far, even while the process exits.
    pub(crate) fn tally(&self) -> Tally {
        self.runner
            .with_quietly(|pump| pump.tally())
            .unwrap_or_default()
    }

    /// The objects that it still owns, in words, if any.
    pub(crate) fn census(&self) -> Option<String> {
        self.runner.with(|pump| pump.control().census()).ok()?
    }

    /// Lets peers have the answers that they are owed.
    pub(crate) fn linger(&self) {
        self.runner.linger();
    }

    /// Ends its work. This waits for its peers, and writes the log.
    pub(crate) fn wind_up(&self) {
        self.runner.wind_up();
    }

    /// Frees the ports of a context that is wound up, and gives its last counts.
    pub(crate) fn close(&self) -> Tally {
        self.runner.close()
    }

    /// Refuses a call that has no meaning in software.
    fn refuse<T>(&self, name: &str, why: &'static str) -> Result<T> {
        self.runner.call(name, |_| Err(Error::invalid(why)))
    }
}

const NO_MAC: &str = "the software device sends through UDP sockets, and has no MAC addresses";

impl ContextOps for Context {
    fn info(&self) -> ContextInfo {
        self.info
    }

    fn counters(&self) -> Counters {
        self.runner
            .with(|pump| pump.tally().named())
            .unwrap_or_default()
    }

    fn now(&self) -> Instant {
        self.runner.clock().now_as_std()
    }

    #[allow(unsafe_code)] // Reads neither buffer.
    unsafe fn user_ctl(&self, _: u32, _: &[u8], _: &mut [u8]) -> Result<()> {
        self.refuse(
            "user_ctl",
            "the software device has no vendor calls, and is not bonded",
        )
    }

    fn get_eid_by_ip(&self, addr: &NetAddr) -> Result<Eid> {
        self.runner.call("get_eid_by_ip", |_| Ok(addr.ip.into()))
    }

    fn get_ip_by_eid(&self, eid: Eid) -> Result<NetAddr> {
        self.runner
            .call("get_ip_by_eid", |_| Ok(NetAddr::new(eid.ip())))
    }

    fn get_smac(&self) -> Result<[u8; 6]> {
        self.refuse("get_smac", NO_MAC)
    }

    fn get_dmac(&self, _: &NetAddr) -> Result<[u8; 6]> {
        self.refuse("get_dmac", NO_MAC)
    }
}
