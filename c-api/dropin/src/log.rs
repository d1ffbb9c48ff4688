//! The functions that direct and filter the log, and those by which UMDK's components write to it.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::SystemTime;

use urma_abi::convert::name_to_c;
use urma_abi::*;
use urma_c_ops::boundary::{Argument, Failure, Ptr, Result, guard};
use urma_c_ops::log::{self, Line, Sink};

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
    log::reset_sink();
    Ok(())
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

pub(crate) fn urma_log_drop(level: urma_vlog_level_t) -> Result<bool> {
    Ok(level > log::level())
}

pub(crate) fn urma_get_level_print(level: urma_vlog_level_t) -> Result<*const c_char> {
    let known = log::LEVEL_NAMES.iter().find(|(known, _)| *known == level);
    Ok(known.map_or(c"Unknown", |(_, name)| name).as_ptr())
}

pub(crate) fn urma_log_get_level_from_string(name: Ptr<c_char>) -> Result<urma_vlog_level_t> {
    let level = name.text().ok().and_then(|name| log::level_named(&name));
    Ok(level.unwrap_or(URMA_VLOG_LEVEL_MAX))
}

variadic!(urma_log => log_in_function);
variadic!(urma_log_loc => log_in_file);

/// # Safety
/// The arguments are a file's name, and then those of [`write`].
unsafe fn log_in_file(arguments: &mut Arguments) {
    // SAFETY: the caller's promise.
    unsafe { write((arguments.word() as *const c_char).lend(), arguments) }
}

/// # Safety
/// The arguments are those of [`write`].
unsafe fn log_in_function(arguments: &mut Arguments) {
    // SAFETY: the caller's promise.
    unsafe { write(std::ptr::null::<c_char>().lend(), arguments) }
}

/// # Safety
/// The next arguments are a function's name, a line, a level, a format, and what that takes.
unsafe fn write(file: Ptr<c_char>, arguments: &mut Arguments) {
    // SAFETY: the caller's promise.
    let (function, number, level, text) = unsafe {
        let function = (arguments.word() as *const c_char).lend();
        (
            function,
            arguments.word(),
            arguments.word(),
            arguments.formatted(),
        )
    };
    guard("urma_log", || {
        let text = text.ok_or_else(|| Failure::invalid("the message cannot be formatted"))?;
        let line = Line {
            level: level as urma_vlog_level_t,
            file: &file.text().unwrap_or_default(),
            function: &function.text().unwrap_or_default(),
            number: number as c_int,
            text: &String::from_utf8_lossy(&text),
        };
        line.log();
        Ok(())
    })
}

/// The start of what each of UMDK's rate-limited log statements keeps in a static.
#[repr(C)]
pub(crate) struct RateLimit {
    lock: c_int,
    lines_left: AtomicU64,
    missed: AtomicU64,
    second: AtomicI64,
}

/// Whether the statement may log now. As in liburma, it has 20 lines in each second.
pub(crate) fn urma_log_rl_check(limit: Ptr<RateLimit>) -> Result<bool> {
    // SAFETY: the caller lends a static of this layout, which only this function changes.
    let limit = unsafe { &*limit.required()?.raw() };
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs() as i64;
    if limit.second.swap(now, Ordering::Relaxed) != now {
        limit.lines_left.store(20, Ordering::Relaxed);
    }
    let take = |left: u64| left.checked_sub(1);
    let taken = limit
        .lines_left
        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take);
    Ok(taken.is_ok())
}
