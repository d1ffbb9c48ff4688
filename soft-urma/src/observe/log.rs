//! Logging to stderr, for programs that have no `tracing` subscriber.

use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use urma_provider_api::{Error, Result};

use crate::Config;

impl Config {
    /// [`Config::log`], parsed, for the C libraries: their log goes where the program says.
    #[doc(hidden)]
    pub fn log_filter(&self) -> Result<Option<Targets>> {
        self.log.as_deref().map(parse_filter).transpose()
    }
}

pub(crate) fn check_log_filter(filter: &str) -> Result<()> {
    parse_filter(filter).map(drop)
}

/// Sends the process's log to stderr, unless it has a subscriber already.
pub(crate) fn install_logger(filter: &str) -> Result<()> {
    let targets = parse_filter(filter)?;
    // Reporting a failed write would print to the same closed stderr, and panic.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry().with(targets).with(lines);
    let _already_set = tracing::subscriber::set_global_default(subscriber);
    Ok(())
}

/// Stricter than `Targets::from_str`, which takes a misspelt level for a target and logs nothing.
fn parse_filter(filter: &str) -> Result<Targets> {
    let mut targets = Targets::new();
    for item in filter
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let wrong = || {
            Error::invalid(format!(
                "`{item}` is not a log filter; write a level (off, error, warn, info, debug, \
                 trace) or target=level, like `warn` or `warn,soft_urma=debug`"
            ))
        };
        let lower = item.to_ascii_lowercase().replace('-', "_");
        targets = match lower.split_once('=') {
            None => targets.with_default(parse_level(&lower).ok_or_else(wrong)?),
            Some((target, _)) if !is_module_path(target.trim()) => return Err(wrong()),
            Some((target, level)) => {
                targets.with_target(target.trim(), parse_level(level).ok_or_else(wrong)?)
            }
        };
    }
    Ok(targets)
}

fn is_module_path(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "_:".contains(c))
}

fn parse_level(text: &str) -> Option<LevelFilter> {
    Some(match text.trim() {
        "off" => LevelFilter::OFF,
        "error" => LevelFilter::ERROR,
        "warn" | "warning" => LevelFilter::WARN,
        "info" => LevelFilter::INFO,
        "debug" => LevelFilter::DEBUG,
        "trace" => LevelFilter::TRACE,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn a_target_overrides_the_default_level() {
        let targets = parse_filter(" WARN , Soft-Urma = debug ").unwrap();
        assert!(targets.would_enable("soft_urma::engine", &Level::DEBUG));
        assert!(!targets.would_enable("soft_urma::engine", &Level::TRACE));
        assert!(targets.would_enable("app", &Level::WARN));
        assert!(!targets.would_enable("app", &Level::INFO));
    }

    #[test]
    fn what_would_silently_log_nothing_is_refused() {
        for filter in ["wran", "1", "=warn", "a=", "a b=warn", "a=b=warn"] {
            assert!(install_logger(filter).is_err(), "{filter}");
        }
    }
}
