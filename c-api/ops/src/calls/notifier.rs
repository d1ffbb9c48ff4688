//! Asynchronous imports and binds, and the notifiers that report them.

use std::ffi::c_int;

use urma_abi::convert::timeout_from_c;
use urma_abi::*;
use urma_provider_api::{Notify, NotifySubject, RJetty, Status};

use super::target::{check_tp_type, imported};
use crate::boundary::{Count, Ptr, Result};
use crate::object::{Context, Jetty, Notifier, Object, Target};
use crate::waiting::{Step, Waiting};

pub fn urma_create_notifier(ctx: Ptr<urma_context_t>) -> Result<*mut urma_notifier_t> {
    let context = Context::get(ctx)?;
    let info = context.call(|ops| ops.create_notifier())?;
    Ok(Object::<Notifier>::insert(context, info.handle).update(|c| c.fd = info.fd))
}

pub fn urma_delete_notifier(notifier: Ptr<urma_notifier_t>) -> Result<()> {
    let notifier = Object::<Notifier>::get(notifier)?;
    notifier.destroy(|ops, notifier| ops.delete_notifier(notifier))?;
    // The provider has released the imports whose results were never taken (IMP-20).
    let mut pending = notifier.context.state.pending.lock();
    let abandoned = pending.extract_if(.., |(owner, _)| *owner == notifier.handle);
    abandoned.for_each(|(_, target)| target.release());
    Ok(())
}

pub fn urma_import_jetty_async(
    notifier: Ptr<urma_notifier_t>,
    remote: Ptr<urma_rjetty_t>,
    token: Ptr<urma_token_t>,
    user_ctx: u64,
    timeout: c_int,
) -> Result<*mut urma_target_jetty_t> {
    let (notifier, remote) = (Object::<Notifier>::get(notifier)?, remote.read()?);
    check_tp_type(remote.tp_type, "urma_rjetty_t");
    let (remote, token) = (RJetty::try_from(&remote)?, token.read()?.into());
    // Held from before the call, so that a waiting thread finds the target that its result names.
    let mut pending = notifier.context.state.pending.lock();
    let info = notifier.call(|ops, notifier| {
        ops.import_jetty_async(notifier, &remote, token, user_ctx, timeout_from_c(timeout))
    })?;
    let target = imported(notifier.context, &remote, &info);
    pending.push((notifier.handle, target));
    Ok(target.as_ptr())
}

pub fn urma_unimport_jetty_async(target: Ptr<urma_target_jetty_t>) -> Result<()> {
    Object::<Target>::get(target)?.destroy(|ops, target| ops.unimport_jetty_async(target))
}

pub fn urma_bind_jetty_async(
    notifier: Ptr<urma_notifier_t>,
    jetty: Ptr<urma_jetty_t>,
    target: Ptr<urma_target_jetty_t>,
    user_ctx: u64,
    timeout: c_int,
) -> Result<()> {
    let (jetty, target) = (Object::<Jetty>::get(jetty)?, Object::<Target>::get(target)?);
    let timeout = timeout_from_c(timeout);
    Object::<Notifier>::get(notifier)?.call(|ops, notifier| {
        ops.bind_jetty_async(notifier, jetty.handle, target.handle, user_ctx, timeout)
    })?;
    // soft-urma's binds are local, so one that was accepted has happened.
    jetty.update(|c| c.remote_jetty = target.as_ptr());
    Ok(())
}

pub fn urma_unbind_jetty_async(jetty: Ptr<urma_jetty_t>) -> Result<()> {
    let jetty = Object::<Jetty>::get(jetty)?;
    jetty.call(|ops, jetty| ops.unbind_jetty_async(jetty))?;
    jetty.update(|c| c.remote_jetty = std::ptr::null_mut());
    Ok(())
}

pub fn urma_wait_notify(
    notifier: Ptr<urma_notifier_t>,
    capacity: u32,
    out: Ptr<urma_notify_t>,
    timeout: c_int,
) -> Result<Waiting<Count, impl Step<Count>>> {
    let (notifier, out) = (Object::<Notifier>::get(notifier)?, out.required()?);
    let context = notifier.context;
    let step = move |limit| {
        if capacity == 0 {
            return Ok(Some(Count(0)));
        }
        let results =
            context.wait(|ops| ops.wait_notify(notifier.handle, capacity as usize, Some(limit)))?;
        for (out, result) in out.elements(capacity as usize)?.zip(&results) {
            out.write(take_result(context, result))?;
        }
        Ok((!results.is_empty()).then_some(Count(results.len())))
    };
    Ok(Waiting {
        name: "urma_wait_notify",
        fd: notifier.read(|c| c.fd),
        timeout: timeout_from_c(timeout),
        step,
        nothing: || Ok(Count(0)),
    })
}

fn take_result(context: Context, result: &Notify) -> urma_notify_t {
    let mut c = urma_notify_t {
        status: result.status.raw(),
        user_ctx: result.user_ctx,
        ..Default::default()
    };
    match result.subject {
        NotifySubject::Import(handle) => {
            let mut pending = context.state.pending.lock();
            c.r#type = URMA_IMPORT_JETTY_NOTIFY;
            for (_, target) in pending.extract_if(.., |(_, target)| target.handle == handle) {
                c.subject.tjetty = target.as_ptr();
                if result.status != Status::SUCCESS {
                    target.release(); // IMP-20
                }
            }
        }
        NotifySubject::Bind(jetty) => {
            c.r#type = URMA_BIND_JETTY_NOTIFY;
            c.subject.jetty = context.pointer::<Jetty>(jetty);
        }
        _ => {}
    }
    c
}

/// `urma_wait_notify` and `urma_delete_notifier` have released all there is to release (IMP-20).
pub fn ack_notify(_count: u32, results: Ptr<urma_notify_t>) -> Result<()> {
    results.required().map(drop)
}
