//! Transport paths.

use urma_abi::convert::tp_attr_from_c;
use urma_abi::*;
use urma_provider_api::{TpAttrValue, TpQuery};

use crate::boundary::{OrNegated, Ptr, Result};
use crate::object::{Context, Jetty, Object};

pub fn urma_get_tpn(jetty: Ptr<urma_jetty_t>) -> Result<OrNegated> {
    let tpn = Object::<Jetty>::get(jetty)?.call(|ops, jetty| ops.get_tpn(jetty))?;
    Ok(OrNegated(tpn as usize))
}

pub fn urma_modify_tp(
    ctx: Ptr<urma_context_t>,
    tpn: u32,
    cfg: Ptr<urma_tp_cfg_t>,
    attr: Ptr<urma_tp_attr_t>,
    mask: urma_tp_attr_mask_t,
) -> Result<()> {
    let (cfg, attr) = ((&cfg.read()?).into(), tp_attr_from_c(&attr.read()?, mask)?);
    Context::get(ctx)?.call(|ops| ops.modify_tp(tpn, &cfg, &attr))
}

pub fn urma_get_tp_list(
    ctx: Ptr<urma_context_t>,
    cfg: Ptr<urma_get_tp_cfg_t>,
    count: Ptr<u32>,
    list: Ptr<urma_tp_info_t>,
) -> Result<()> {
    let (query, capacity) = (TpQuery::try_from(&cfg.read()?)?, count.read()?);
    let list = list.elements(capacity as usize)?;
    let paths = Context::get(ctx)?.call(|ops| ops.get_tp_list(&query, capacity))?;
    for (out, &tp_handle) in list.zip(&paths) {
        out.write(urma_tp_info_t { tp_handle })?;
    }
    count.write(paths.len() as u32)
}

pub fn urma_set_tp_attr(
    ctx: Ptr<urma_context_t>,
    tp_handle: u64,
    count: u8,
    bitmap: u32,
    attr: Ptr<urma_tp_attr_value_t>,
) -> Result<()> {
    let value = TpAttrValue::new(count, bitmap, attr.read()?.raw);
    Context::get(ctx)?.call(|ops| ops.set_tp_attr(tp_handle, &value))
}

pub fn urma_get_tp_attr(
    ctx: Ptr<urma_context_t>,
    tp_handle: u64,
    count: Ptr<u8>,
    bitmap: Ptr<u32>,
    attr: Ptr<urma_tp_attr_value_t>,
) -> Result<()> {
    let value = Context::get(ctx)?.call(|ops| ops.get_tp_attr(tp_handle))?;
    count.write(value.count)?;
    bitmap.write(value.bitmap)?;
    attr.write(urma_tp_attr_value_t { raw: value.bytes })
}
