//! Completion events and asynchronous events.
#![allow(unsafe_code)]

use std::ffi::c_int;

use urma_abi::convert::timeout_from_c;
use urma_abi::*;
use urma_provider_api::{AsyncEvent, Element, Error, EventType, JfcHandle, Status};

use crate::boundary::{Count, Failure, Ptr, Result};
use crate::object::{Context, Group, Jetty, Jfc, Jfce, Jfr, Jfs, Object};
use crate::waiting::{Step, Waiting};

/// The most events that one wait returns, as on hardware (JFC-12).
const MAX_EVENTS: usize = 16;

pub fn urma_create_jfce(ctx: Ptr<urma_context_t>) -> Result<*mut urma_jfce_t> {
    let context = Context::get(ctx)?;
    let info = context.call(|ops| ops.create_jfce())?;
    Ok(Object::<Jfce>::insert(context, info.handle).update(|c| c.fd = info.fd))
}

pub fn urma_delete_jfce(jfce: Ptr<urma_jfce_t>) -> Result<()> {
    Object::<Jfce>::get(jfce)?.destroy(|ops, jfce| ops.delete_jfce(jfce))
}

pub fn urma_rearm_jfc(jfc: Ptr<urma_jfc_t>, solicited_only: bool) -> Result<()> {
    Object::<Jfc>::get(jfc)?.call(|ops, jfc| ops.rearm_jfc(jfc, solicited_only))
}

pub fn urma_wait_jfc(
    jfce: Ptr<urma_jfce_t>,
    capacity: u32,
    timeout: c_int,
    out: Ptr<*mut urma_jfc_t>,
) -> Result<Waiting<Count, impl Step<Count>>> {
    let (jfce, out) = (Object::<Jfce>::get(jfce)?, out.required()?);
    let (context, capacity) = (jfce.context, MAX_EVENTS.min(capacity as usize));
    let step = move |limit| {
        let mut jfcs = [JfcHandle::default(); MAX_EVENTS];
        let count =
            context.wait(|ops| ops.wait_jfc(jfce.handle, &mut jfcs[..capacity], Some(limit)))?;
        for (out, &jfc) in out.elements(count)?.zip(&jfcs) {
            out.write(context.pointer::<Jfc>(jfc))?;
        }
        Ok((count > 0).then_some(Count(count)))
    };
    Ok(Waiting {
        name: "urma_wait_jfc",
        fd: jfce.read(|c| c.fd),
        timeout: timeout_from_c(timeout),
        step,
        nothing: || Ok(Count(0)),
    })
}

pub fn urma_ack_jfc(jfcs: Ptr<*mut urma_jfc_t>, events: Ptr<u32>, count: u32) -> Result<()> {
    let acks = jfcs
        .elements(count as usize)?
        .zip(events.elements(count as usize)?);
    let mut outcome = Ok(());
    // The caller cannot learn of a failure, so one must not cost the other JFCs their acks.
    for (jfc, events) in acks {
        let events = events.read()?;
        let ack = |jfc: Object<Jfc>| jfc.call(|ops, jfc| ops.ack_jfc(&[(jfc, events)]));
        outcome = outcome.and(Object::at(jfc.read()?).and_then(ack));
    }
    outcome
}

pub fn urma_get_async_event(
    ctx: Ptr<urma_context_t>,
    out: Ptr<urma_async_event_t>,
) -> Result<Waiting<(), impl Step<()>>> {
    let (context, out) = (Context::get(ctx)?, out.required()?);
    let fd = context.call(|ops| ops.async_fd())?;
    // SAFETY: this only reads the descriptor's flags.
    let is_blocking = unsafe { libc::fcntl(fd, libc::F_GETFL) } & libc::O_NONBLOCK == 0;
    let blocks = is_blocking && context.state.bond.is_none();
    let step = move |limit| {
        let event = context.wait(|ops| match blocks {
            true => ops.wait_async_event(Some(limit)),
            false => ops.get_async_event().map(Some),
        });
        // As from the kernel, where the failure of a non-blocking descriptor leaves EAGAIN (EVT-1).
        let event = event.map_err(|failure| failure.with_errno_for_fail(libc::EAGAIN))?;
        event
            .map(|event| out.write(event_to_c(context, &event)))
            .transpose()
    };
    Ok(Waiting {
        name: "urma_get_async_event",
        fd,
        timeout: None,
        step,
        nothing: || {
            let error = Error::new(Status::FAIL, "a signal ended the wait");
            Err(Failure::of_provider(error).with_errno_for_fail(libc::EAGAIN))
        },
    })
}

fn event_to_c(context: Context, event: &AsyncEvent) -> urma_async_event_t {
    let mut element = urma_async_event_element::default();
    match event.element {
        Element::Jfc(jfc) => element.jfc = context.pointer::<Jfc>(jfc),
        Element::Jfs(jfs) => element.jfs = context.pointer::<Jfs>(jfs),
        Element::Jfr(jfr) => element.jfr = context.pointer::<Jfr>(jfr),
        Element::Jetty(jetty) => element.jetty = context.pointer::<Jetty>(jetty),
        Element::JettyGrp(group) => element.jetty_grp = context.pointer::<Group>(group),
        Element::Port(port) => element.port_id = port,
        Element::Eid(index) => element.eid_idx = index,
        _ => {}
    }
    urma_async_event_t {
        urma_ctx: context.as_ptr(),
        element,
        event_type: event.event_type.raw(),
        ..Default::default()
    }
}

pub fn urma_ack_async_event(event: Ptr<urma_async_event_t>) -> Result<()> {
    use EventType::*;
    let c = event.read()?;
    let context = Context::at(c.urma_ctx)?;
    let unknown = || Failure::invalid(format!("{} is not a valid event_type", c.event_type));
    let event_type = EventType::from_raw(c.event_type).ok_or_else(unknown)?;
    // SAFETY: the event's type says which member is in use.
    let element = unsafe {
        match event_type {
            JfcErr => Element::Jfc(Object::<Jfc>::at(c.element.jfc)?.handle),
            JfsErr => Element::Jfs(Object::<Jfs>::at(c.element.jfs)?.handle),
            JfrErr | JfrLimit => Element::Jfr(Object::<Jfr>::at(c.element.jfr)?.handle),
            JettyErr | JettyLimit => Element::Jetty(Object::<Jetty>::at(c.element.jetty)?.handle),
            JettyGrpErr => Element::JettyGrp(Object::<Group>::at(c.element.jetty_grp)?.handle),
            PortActive | PortDown => Element::Port(c.element.port_id),
            EidChange => Element::Eid(c.element.eid_idx),
            _ => Element::Device,
        }
    };
    context.call(|ops| ops.ack_async_event(&AsyncEvent::new(event_type, element)))
}
