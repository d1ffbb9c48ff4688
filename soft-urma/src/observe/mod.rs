//! The means to see what happened: a log, a packet capture, and counters.

mod capture;
mod log;
mod stats;

pub(crate) use capture::Capture;
pub(crate) use log::{check_log_filter, install_logger};
pub(crate) use stats::{append_stats, check_stats_path};
