//! The means to see what happened: a log, a packet capture, and counters.

mod capture;
mod deferred;
mod limit;
mod line;
mod live;
mod log;
mod stats;

pub(crate) use capture::Capture;
pub(crate) use deferred::DeferredLog;
pub use limit::LogLimit;
pub(crate) use line::{Line, Postponed};
pub(crate) use live::{LiveCounts, Mirror};
pub(crate) use log::{check_log_filter, install_logger};
pub(crate) use stats::{append_stats, check_stats_path};

/// Tells the user something, whatever is being logged. Unlike `eprintln!`, it cannot panic.
pub(crate) fn say(line: std::fmt::Arguments<'_>) {
    write_to_stderr(&format!("soft-urma: {line}\n"));
}

/// Writes without the standard library's lock, which a forked child may have inherited held.
pub fn write_to_stderr(text: &str) {
    let mut rest = text.as_bytes();
    while let Ok(written @ 1..) =
        rustix::io::retry_on_intr(|| rustix::io::write(std::io::stderr(), rest))
        && written < rest.len()
    {
        rest = &rest[written..];
    }
}
