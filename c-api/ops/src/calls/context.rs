//! The provider's own slots, and the calls about a whole context.

use std::ffi::{c_char, c_int};

use urma_abi::*;
use urma_provider_api::{Device, NetAddr, Provider};

use crate::boundary::{Failure, Ptr, Result};
use crate::object::Context;
use crate::{library, table};

pub fn urma_uninit() -> Result<()> {
    library::stop()
}

pub fn urma_query_device(dev: Ptr<urma_device_t>, attr: Ptr<urma_device_attr_t>) -> Result<()> {
    attr.write((&library::device_attr(&device_of(dev)?)?).into())
}

/// What the provider knows of a device that C names. The struct may be liburma's, and starts with the name.
pub fn device_of(dev: Ptr<urma_device_t>) -> Result<Device> {
    library::device(&dev.required()?.cast::<c_char>().text()?)
}

pub fn urma_get_uasid(uasid: Ptr<u32>) -> Result<()> {
    let uasid = uasid.required()?;
    uasid.write(
        library::provider()?
            .get_uasid()
            .map_err(Failure::of_provider)?,
    )
}

pub fn create_context(
    dev: Ptr<urma_device_t>,
    eid_index: u32,
    dev_fd: c_int,
) -> Result<*mut urma_context_t> {
    let device = device_of(dev)?;
    let provider = library::provider()?;
    let ops = provider.create_context(&device, eid_index);
    let ops = ops.map_err(Failure::of_provider)?;
    let info = ops.info();
    let c = urma_context_t {
        dev: dev.raw(),
        ops: table::context_ops(library::abi(), provider.bond(&*ops).is_some()),
        dev_fd,
        async_fd: ops.async_fd()?,
        eid: info.eid.into(),
        eid_index: info.eid_index,
        uasid: info.uasid,
        r#ref: urma_ref_t { atomic_cnt: 1 },
        ..Default::default()
    };
    library::report_opened();
    Ok(Context::insert(provider, device.name, ops, c))
}

pub fn urma_delete_context(ctx: Ptr<urma_context_t>) -> Result<()> {
    let context = Context::get(ctx)?;
    context.call(|ops| context.state.provider.delete_context(ops))?;
    context.release();
    Ok(())
}

/// The device of an open context.
pub fn device_of_context(ctx: Ptr<urma_context_t>) -> Result<Device> {
    library::device(&Context::get(ctx)?.state.device)
}

/// EINVAL unless this is an open context, for the functions that have no slot.
pub fn check_context(ctx: Ptr<urma_context_t>) -> Result<()> {
    Context::get(ctx).map(drop)
}

pub fn urma_get_eid_by_ip(
    ctx: Ptr<urma_context_t>,
    addr: Ptr<urma_net_addr_t>,
    eid: Ptr<urma_eid_t>,
) -> Result<()> {
    let addr = NetAddr::try_from(&addr.read()?)?;
    eid.write(
        Context::get(ctx)?
            .call(|ops| ops.get_eid_by_ip(&addr))?
            .into(),
    )
}

pub fn urma_get_ip_by_eid(
    ctx: Ptr<urma_context_t>,
    eid: Ptr<urma_eid_t>,
    addr: Ptr<urma_net_addr_t>,
) -> Result<()> {
    let eid = eid.read()?.into();
    addr.write((&Context::get(ctx)?.call(|ops| ops.get_ip_by_eid(eid))?).into())
}

pub fn urma_get_smac(ctx: Ptr<urma_context_t>, mac: Ptr<u8>) -> Result<()> {
    mac.cast()
        .write(Context::get(ctx)?.call(|ops| ops.get_smac())?)
}

pub fn urma_get_dmac(
    ctx: Ptr<urma_context_t>,
    addr: Ptr<urma_net_addr_t>,
    mac: Ptr<u8>,
) -> Result<()> {
    let addr = NetAddr::try_from(&addr.read()?)?;
    mac.cast()
        .write(Context::get(ctx)?.call(|ops| ops.get_dmac(&addr))?)
}
