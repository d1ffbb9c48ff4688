//! The means to see what happened: a log, a packet capture, and counters.

mod capture;
mod deferred;
mod limit;
mod live;
mod log;
mod stats;

pub(crate) use capture::Capture;
pub(crate) use deferred::DeferredLog;
pub use limit::LogLimit;
pub(crate) use live::{LiveCounts, Mirror};
pub(crate) use log::{check_log_filter, install_logger};
pub(crate) use stats::{append_stats, check_stats_path};

/// Tells the user something, whatever is being logged. Unlike `eprintln!`, it cannot panic.
pub(crate) fn say(line: std::fmt::Arguments<'_>) {
    _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("soft-urma: {line}\n").as_bytes(),
    );
}
