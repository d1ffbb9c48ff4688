//! Importing remote queues, and binding to them.

use std::ffi::c_void;

use urma_abi::*;
use urma_provider_api::{RJetty, TargetInfo, Token};

use super::queue::OrderField;
use crate::blob;
use crate::boundary::{Failure, Ptr, Result};
use crate::check::check_flags;
use crate::library::{abi, note_foreign_abi};
use crate::object::{Context, Jetty, Jfs, Object, Target};

/// The fields after `flag` move between ABIs, so nonsense in them gives a foreign program away.
pub(super) fn check_tp_type(tp_type: urma_tp_type_t, record: &str) {
    if tp_type > URMA_UTP {
        note_foreign_abi(&format!(
            "a {record} has {tp_type:#x} where its tp_type should be"
        ));
    }
}

fn read_rjetty(remote: Ptr<urma_rjetty_t>) -> Result<RJetty> {
    let c = remote.read_patched(|c| OrderField::of_import(&mut c.flag, c.trans_mode).resolve())?;
    check_tp_type(c.tp_type, "urma_rjetty_t");
    check_flags!(urma_import_jetty_flag_t, c.flag, has_drv_ext);
    Ok((&c).try_into()?)
}

fn read_rjfr(remote: Ptr<urma_rjfr_t>) -> Result<RJetty> {
    let c = remote.read_patched(|c| OrderField::of_import(&mut c.flag, c.trans_mode).resolve())?;
    check_tp_type(c.tp_type, "urma_rjfr_t");
    check_flags!(urma_import_jetty_flag_t, c.flag, has_drv_ext);
    Ok((&c).try_into()?)
}

/// What a plain import asks of the provider. Only the current liburma refuses `share_tp` (IMP-11).
fn plain(mut remote: RJetty) -> RJetty {
    remote.share_tp &= abi() == Abi::Current;
    remote
}

pub(super) fn imported(context: Context, asked: &RJetty, info: &TargetInfo) -> Object<Target> {
    let mut c = urma_target_jetty_t::from(info);
    c.flag = c
        .flag
        .with(urma_import_jetty_flag_t::share_tp, asked.share_tp);
    let was_default = asked.order_type == Default::default();
    OrderField::of_import(&mut c.flag, c.trans_mode).keep_default(was_default);
    let target = Object::<Target>::insert(context, info.handle);
    target.store(abi(), c);
    target
}

pub fn urma_import_jetty(
    ctx: Ptr<urma_context_t>,
    lent: Ptr<urma_rjetty_t>,
    token: Ptr<urma_token_t>,
) -> Result<*mut urma_target_jetty_t> {
    let (context, remote) = (Context::get(ctx)?, read_rjetty(lent)?);
    let import =
        || context.call(|ops| ops.import_jetty(&plain(remote), token.optional().map(Token::from)));
    let Some(bond) = &context.state.bond else {
        return Ok(imported(context, &remote, &import()?).as_ptr());
    };

    type Flag = urma_import_jetty_flag_t;
    let c = lent.read()?;
    let user =
        match c.flag.has(Flag::has_drv_ext) && c.trans_mode == URMA_TM_RM && abi() != Abi::V25_12 {
            true => user_of(lent)?,
            false => None,
        };
    let info = match c.flag.has(Flag::has_user_info) && abi() == Abi::Current {
        true => bond.with_jetty_blob(c.jetty_id.into(), blob::jetty_listing(lent)?, import),
        false => import(),
    }?;
    let target = imported(context, &remote, &info);
    if let Some(jetty) = user {
        if let Err(refusal) = bond.tie(jetty.handle, target.handle) {
            target.destroy(|ops, target| ops.unimport_jetty(target))?;
            return Err(Failure::of_provider(refusal));
        }
        jetty.update(|c| c.remote_jetty = target.as_ptr());
    }
    Ok(target.as_ptr())
}

/// The jetty that ends a `bondp_rjetty_t`. It may be NULL, or a JFS, which has no receives to tie.
fn user_of(remote: Ptr<urma_rjetty_t>) -> Result<Option<Object<Jetty>>> {
    let offset = bondp_rjetty_t::size_in(abi()) - size_of::<usize>();
    let user = remote.at::<*mut urma_jetty_t>(offset).read()?;
    if user.is_null() || Object::<Jfs>::at(user.cast()).is_ok() {
        return Ok(None);
    }
    Object::at(user).map(Some)
}

pub fn urma_import_jfr(
    ctx: Ptr<urma_context_t>,
    remote: Ptr<urma_rjfr_t>,
    token: Ptr<urma_token_t>,
) -> Result<*mut urma_target_jetty_t> {
    let (context, remote) = (Context::get(ctx)?, read_rjfr(remote)?);
    let info =
        context.call(|ops| ops.import_jfr(&plain(remote), token.optional().map(Token::from)))?;
    Ok(imported(context, &remote, &info).as_ptr())
}

pub fn urma_import_jetty_ex(
    ctx: Ptr<urma_context_t>,
    remote: Ptr<urma_rjetty_t>,
    token: Ptr<urma_token_t>,
    tp: Ptr<urma_active_tp_cfg_t>,
) -> Result<*mut urma_target_jetty_t> {
    let (context, remote) = (Context::get(ctx)?, read_rjetty(remote)?);
    let (token, tp) = (token.read()?.into(), (&tp.read()?).into());
    let info = context.call(|ops| ops.import_jetty_ex(&remote, token, &tp))?;
    Ok(imported(context, &remote, &info).as_ptr())
}

pub fn urma_import_jfr_ex(
    ctx: Ptr<urma_context_t>,
    remote: Ptr<urma_rjfr_t>,
    token: Ptr<urma_token_t>,
    tp: Ptr<urma_active_tp_cfg_t>,
) -> Result<*mut urma_target_jetty_t> {
    let (context, remote) = (Context::get(ctx)?, read_rjfr(remote)?);
    let (token, tp) = (token.read()?.into(), (&tp.read()?).into());
    let info = context.call(|ops| ops.import_jfr_ex(&remote, token, &tp))?;
    Ok(imported(context, &remote, &info).as_ptr())
}

pub fn urma_unimport_jetty(target: Ptr<urma_target_jetty_t>) -> Result<()> {
    Object::<Target>::get(target)?.destroy(|ops, target| ops.unimport_jetty(target))
}

pub fn urma_unimport_jfr(target: Ptr<urma_target_jetty_t>) -> Result<()> {
    Object::<Target>::get(target)?.destroy(|ops, target| ops.unimport_jfr(target))
}

pub fn urma_bind_jetty(jetty: Ptr<urma_jetty_t>, target: Ptr<urma_target_jetty_t>) -> Result<()> {
    let (jetty, target) = (Object::<Jetty>::get(jetty)?, Object::<Target>::get(target)?);
    jetty.call(|ops, jetty| ops.bind_jetty(jetty, target.handle))?;
    jetty.update(|c| c.remote_jetty = target.as_ptr());
    Ok(())
}

pub fn urma_bind_jetty_ex(
    jetty: Ptr<urma_jetty_t>,
    target: Ptr<urma_target_jetty_t>,
    tp: Ptr<urma_active_tp_cfg_t>,
) -> Result<()> {
    let (jetty, target) = (Object::<Jetty>::get(jetty)?, Object::<Target>::get(target)?);
    let tp = (&tp.read()?).into();
    jetty.call(|ops, jetty| ops.bind_jetty_ex(jetty, target.handle, &tp))?;
    jetty.update(|c| c.remote_jetty = target.as_ptr());
    Ok(())
}

pub fn urma_unbind_jetty(jetty: Ptr<urma_jetty_t>) -> Result<()> {
    let jetty = Object::<Jetty>::get(jetty)?;
    jetty.call(|ops, jetty| ops.unbind_jetty(jetty))?;
    jetty.update(|c| c.remote_jetty = std::ptr::null_mut());
    Ok(())
}

macro_rules! advice {
    ($($name:ident = $method:ident($kind:ident, $c:ty);)*) => {$(
        pub fn $name(queue: Ptr<$c>, target: Ptr<urma_target_jetty_t>) -> Result<()> {
            let target = Object::<Target>::get(target)?.handle;
            Object::<$kind>::get(queue)?.call(|ops, queue| ops.$method(queue, target))
        }
    )*};
}

advice! {
    urma_advise_jetty = advise_jetty(Jetty, urma_jetty_t);
    urma_unadvise_jetty = unadvise_jetty(Jetty, urma_jetty_t);
    urma_advise_jfr = advise_jfr(Jfs, urma_jfs_t);
    urma_unadvise_jfr = unadvise_jfr(Jfs, urma_jfs_t);
}

/// On UB the callback is required, and never called (IMP-18).
fn check_callback(callback: urma_advise_async_cb_func, argument: Ptr<c_void>) -> Result<()> {
    callback.ok_or_else(|| Failure::invalid("the callback is NULL"))?;
    argument.required().map(drop)
}

pub fn urma_advise_jfr_async(
    jfs: Ptr<urma_jfs_t>,
    target: Ptr<urma_target_jetty_t>,
    callback: urma_advise_async_cb_func,
    argument: Ptr<c_void>,
) -> Result<()> {
    check_callback(callback, argument)?;
    urma_advise_jfr(jfs, target)
}

pub fn advise_jetty_async(
    jetty: Ptr<urma_jetty_t>,
    target: Ptr<urma_target_jetty_t>,
    callback: urma_advise_async_cb_func,
    argument: Ptr<c_void>,
) -> Result<()> {
    check_callback(callback, argument)?;
    urma_advise_jetty(jetty, target)
}
