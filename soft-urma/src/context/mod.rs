//! `urma_ops_t` for the software device: each call, passed to the engine through the driver.

mod data_path;
mod events;
mod queues;
mod segments;
mod transport_paths;

use std::sync::Arc;
use std::time::Instant;

use urma_provider_api::{ContextInfo, ContextOps, Counters, Eid, Error, NetAddr, Result};

use crate::driver::Driver;

pub(crate) struct Context {
    pub(crate) info: ContextInfo,
    pub(crate) driver: Arc<Driver>,
}

impl Context {
    /// Refuses a call that has no meaning in software.
    fn refuse<T>(&self, name: &str, why: &'static str) -> Result<T> {
        self.driver.call(name, |_| Err(Error::invalid(why)))
    }
}

const NO_MAC: &str = "the software device sends through UDP sockets, and has no MAC addresses";

impl ContextOps for Context {
    fn info(&self) -> ContextInfo {
        self.info
    }

    fn counters(&self) -> Counters {
        self.driver
            .with(|machine| machine.tally().named())
            .unwrap_or_default()
    }

    fn now(&self) -> Instant {
        self.driver.clock.now_as_std()
    }

    #[allow(unsafe_code)] // Reads neither buffer.
    unsafe fn user_ctl(&self, _: u32, _: &[u8], _: &mut [u8]) -> Result<()> {
        self.refuse(
            "user_ctl",
            "the software device has no vendor calls, and is not bonded",
        )
    }

    fn get_eid_by_ip(&self, addr: &NetAddr) -> Result<Eid> {
        self.driver.call("get_eid_by_ip", |_| Ok(addr.ip.into()))
    }

    fn get_ip_by_eid(&self, eid: Eid) -> Result<NetAddr> {
        self.driver
            .call("get_ip_by_eid", |_| Ok(NetAddr::new(eid.ip())))
    }

    fn get_smac(&self) -> Result<[u8; 6]> {
        self.refuse("get_smac", NO_MAC)
    }

    fn get_dmac(&self, _: &NetAddr) -> Result<[u8; 6]> {
        self.refuse("get_dmac", NO_MAC)
    }
}
