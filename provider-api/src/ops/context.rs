#![allow(unsafe_code)] // Declares an unsafe method; runs no unsafe code.

use std::time::Instant;

use crate::{ContextInfo, Counters, Eid, Error, NetAddr, Result};

/// A context's identity, its address look-ups and its vendor calls.
pub trait ContextOps: Send + Sync {
    /// Who this context is.
    fn info(&self) -> ContextInfo;

    /// What the provider has counted for this context. Not part of URMA; empty by default.
    fn counters(&self) -> Counters {
        Counters::default()
    }

    /// The clock that its timeouts run on. Not part of URMA; only a simulation has its own.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// A vendor's own call.
    ///
    /// # Safety
    /// `input` and `output` must be what the vendor specifies for `opcode`. They may hold addresses.
    unsafe fn user_ctl(&self, opcode: u32, input: &[u8], output: &mut [u8]) -> Result<()> {
        let _ = (opcode, input, output);
        Err(Error::unsupported("user_ctl"))
    }

    optional! {
        /// The EID behind a network address.
        fn get_eid_by_ip(&self, addr: &NetAddr) -> Result<Eid>;

        /// The network address behind an EID.
        fn get_ip_by_eid(&self, eid: Eid) -> Result<NetAddr>;

        /// The MAC address that this context sends from.
        fn get_smac(&self) -> Result<[u8; 6]>;

        /// The MAC address of the next hop towards `addr`.
        fn get_dmac(&self, addr: &NetAddr) -> Result<[u8; 6]>;
    }
}
