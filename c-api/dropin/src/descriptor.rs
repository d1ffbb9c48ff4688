//! EIDs from text, and the descriptors that a program sends to its peers.

use std::ffi::c_char;
use std::net::{IpAddr, Ipv4Addr};

use urma_abi::*;
use urma_c_ops::allocation::allocate_bytes;
use urma_c_ops::boundary::{Failure, OrNegated, Ptr, Result};
use urma_c_ops::calls;
use urma_provider_api::Eid;

pub(crate) fn free<T>(memory: Ptr<T>) -> Result<()> {
    // SAFETY: the caller gives up memory from libc's allocator, or passes null.
    unsafe { libc::free(memory.raw().cast()) };
    Ok(())
}

fn hand_out<T>(bytes: Vec<u8>, out: Ptr<*mut T>, len: Ptr<u32>) -> Result<()> {
    let out = out.required()?;
    len.write(bytes.len() as u32)?;
    out.write(allocate_bytes(&bytes)?.cast())
}

pub(crate) fn urma_get_rjetty(
    jetty: Ptr<urma_jetty_t>,
    out: Ptr<*mut urma_rjetty_t>,
    len: Ptr<u32>,
) -> Result<()> {
    hand_out(calls::describe_jetty(jetty)?, out, len)
}

pub(crate) fn urma_put_rjetty(rjetty: Ptr<urma_rjetty_t>) -> Result<()> {
    free(rjetty)
}

pub(crate) fn urma_get_seg_ctx(
    seg: Ptr<urma_target_seg_t>,
    out: Ptr<*mut urma_seg_t>,
    len: Ptr<u32>,
) -> Result<()> {
    hand_out(calls::describe_seg(seg)?, out, len)
}

pub(crate) fn urma_put_seg_ctx(seg: Ptr<urma_seg_t>) -> Result<()> {
    free(seg)
}

pub(crate) fn urma_u32_to_eid(ipv4: u32, eid: Ptr<urma_eid_t>) -> Result<()> {
    eid.write(Eid::from(IpAddr::from(Ipv4Addr::from(ipv4))).into())
}

/// Takes an IPv6 or IPv4 address, or the latter as a C integer of at least three characters.
pub(crate) fn urma_str_to_eid(text: Ptr<c_char>, eid: Ptr<urma_eid_t>) -> Result<OrNegated> {
    let text = text.text()?;
    let number = || match (
        text.strip_prefix("0x").or(text.strip_prefix("0X")),
        text.strip_prefix('0'),
    ) {
        (Some(hex), _) => u32::from_str_radix(hex, 16),
        (None, Some(octal)) => u32::from_str_radix(octal, 8),
        (None, None) => text.parse(),
    };
    let ip = text
        .parse::<IpAddr>()
        .or_else(|_| number().map(|n| Ipv4Addr::from(n).into()));
    match ip {
        Ok(ip) if text.len() >= 3 => eid.write(Eid::from(ip).into()).map(|()| OrNegated(0)),
        _ => Err(Failure::invalid(format!("{text:?} is not an EID"))),
    }
}
