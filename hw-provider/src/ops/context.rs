//! A context's identity, address look-ups and vendor calls.
#![allow(unsafe_code)]

use urma_abi::*;
use urma_provider_api::*;

use crate::context::Context;

impl ContextOps for Context {
    fn info(&self) -> ContextInfo {
        self.info
    }

    unsafe fn user_ctl(&self, opcode: u32, input: &[u8], output: &mut [u8]) -> Result<()> {
        let (Ok(input_len), Ok(output_len)) = (input.len().try_into(), output.len().try_into())
        else {
            return Err(Error::invalid(
                "a vendor call's buffers must be under 4 GiB",
            ));
        };
        // Drivers take address 0, not length 0, to mean that there is no buffer.
        let address = |start: *const u8, len| {
            if len == 0 {
                0
            } else {
                start.expose_provenance() as u64
            }
        };
        let mut input = urma_user_ctl_in_t {
            addr: address(input.as_ptr(), input_len),
            len: input_len,
            opcode,
        };
        let mut output = urma_user_ctl_out_t {
            addr: address(output.as_mut_ptr(), output_len),
            len: output_len,
            reserved: 0,
        };
        let (control, call) = (self.control()?, function!(self.library, urma_user_ctl));
        // SAFETY: the context is live, and the caller vouches for the buffers.
        call.status(|f| unsafe { f(control.raw, &mut input, &mut output) })
    }

    fn get_eid_by_ip(&self, addr: &NetAddr) -> Result<Eid> {
        let (control, get) = (self.control()?, function!(self.library, urma_get_eid_by_ip));
        let mut eid = urma_eid_t::default();
        // SAFETY: the context is live, and the rest are locals.
        get.status(|f| unsafe { f(control.raw, &addr.into(), &mut eid) })?;
        Ok(eid.into())
    }

    fn get_ip_by_eid(&self, eid: Eid) -> Result<NetAddr> {
        let (control, get) = (self.control()?, function!(self.library, urma_get_ip_by_eid));
        let mut addr = urma_net_addr_t::default();
        // SAFETY: the context is live, and the rest are locals.
        get.status(|f| unsafe { f(control.raw, &eid.into(), &mut addr) })?;
        (&addr).try_into()
    }

    fn get_smac(&self) -> Result<[u8; 6]> {
        let (control, get) = (self.control()?, function!(self.library, urma_get_smac));
        let mut mac = [0; URMA_MAC_BYTES];
        // SAFETY: the context is live, and `mac` has room for an address.
        get.status(|f| unsafe { f(control.raw, mac.as_mut_ptr()) })?;
        Ok(mac)
    }

    fn get_dmac(&self, addr: &NetAddr) -> Result<[u8; 6]> {
        let (control, get) = (self.control()?, function!(self.library, urma_get_dmac));
        let mut mac = [0; URMA_MAC_BYTES];
        // SAFETY: the context is live, and `mac` has room for an address.
        get.status(|f| unsafe { f(control.raw, &addr.into(), mac.as_mut_ptr()) })?;
        Ok(mac)
    }
}
