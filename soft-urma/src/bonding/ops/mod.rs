//! `urma_ops_t` for a bonding device. The slots that upstream leaves empty keep their defaults.

mod data_path;
mod events;
mod imports;
mod queues;
mod segments;

use std::time::Instant;

use urma_provider_api::{ContextInfo, ContextOps, Counters, Result, TpOps};

use super::bond::Bond;

impl ContextOps for Bond {
    fn info(&self) -> ContextInfo {
        self.info
    }

    fn counters(&self) -> Counters {
        self.contexts.counters()
    }

    fn now(&self) -> Instant {
        self.directory.ops().now()
    }

    #[allow(unsafe_code)] // None of these opcodes takes an address.
    unsafe fn user_ctl(&self, opcode: u32, input: &[u8], _: &mut [u8]) -> Result<()> {
        self.configure(opcode, input)
    }
}

impl TpOps for Bond {}
