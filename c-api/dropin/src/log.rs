//! The functions that direct and filter the log.

use std::cell::Cell;
use std::ffi::c_char;

use urma_abi::convert::name_to_c;
use urma_abi::*;
use urma_c_ops::boundary::{Failure, Ptr, Result};
use urma_c_ops::log::{self, Sink};

fn redirect(given: bool, sink: Sink) -> Result<()> {
    if !given {
        return Err(Failure::invalid("the callback is NULL"));
    }
    // SAFETY: liburma too calls a log function from any thread, until it is replaced.
    unsafe { log::set_sink(sink) };
    Ok(())
}

pub(crate) fn urma_register_log_func(callback: urma_log_cb_t) -> Result<()> {
    redirect(callback.is_some(), Sink::Plain(callback))
}

pub(crate) fn urma_register_loc_log_func(callback: urma_loc_log_cb) -> Result<()> {
    redirect(callback.is_some(), Sink::Located(callback))
}

pub(crate) fn urma_unregister_log_func() -> Result<()> {
    redirect(true, Sink::Stderr)
}

pub(crate) fn urma_log_get_level() -> Result<urma_vlog_level_t> {
    Ok(log::level())
}

pub(crate) fn urma_log_set_level(level: urma_vlog_level_t) -> Result<()> {
    if level >= URMA_VLOG_LEVEL_MAX {
        return Err(Failure::invalid(format!("{level} is not a log level")));
    }
    log::set_level(level);
    Ok(())
}

pub(crate) fn urma_log_get_thread_tag() -> Result<*const c_char> {
    Ok(log::THREAD_TAG.with(Cell::as_ptr).cast_const().cast())
}

pub(crate) fn urma_log_set_thread_tag(tag: Ptr<c_char>) -> Result<()> {
    log::THREAD_TAG.set(name_to_c(&tag.text()?)?);
    Ok(())
}
