//! Sends soft-urma's log to stderr, or to the callback that the program registered.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use soft_urma::LogLimit;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::filter::Targets;
use urma_abi::convert::name_from_c;
use urma_abi::*;

/// Where messages go.
#[derive(Clone, Copy)]
pub enum Sink {
    /// To standard error.
    Stderr,
    /// To a callback.
    Plain(urma_log_cb_t),
    /// To a callback, with their place in the source.
    Located(urma_loc_log_cb),
}

struct Settings {
    sink: Sink,
    level: urma_vlog_level_t,
    /// The user's filter, which outranks the program's level.
    filter: Option<Targets>,
}

static SETTINGS: RwLock<Settings> = RwLock::new(Settings {
    sink: Sink::Stderr,
    level: URMA_VLOG_LEVEL_WARNING,
    filter: None,
});

const NO_TAG: [c_char; URMA_MAX_NAME] = {
    let mut tag = [0; URMA_MAX_NAME];
    tag[0] = b'-' as c_char;
    tag
};

thread_local! {
    /// A C string that marks this thread's messages, unless it is `-`.
    pub static THREAD_TAG: Cell<[c_char; URMA_MAX_NAME]> = const { Cell::new(NO_TAG) };
}

/// Redirects the log.
///
/// # Safety
/// A callback must be callable from any thread until it is replaced.
pub unsafe fn set_sink(sink: Sink) {
    SETTINGS.write().sink = sink;
}

/// The least severe level that is logged when `SOFT_URMA_LOG` is not set.
pub fn level() -> urma_vlog_level_t {
    SETTINGS.read().level
}

/// Changes [`level`].
pub fn set_level(level: urma_vlog_level_t) {
    SETTINGS.write().level = level;
    tracing::callsite::rebuild_interest_cache();
}

pub(crate) fn set_filter(filter: Option<Targets>) {
    SETTINGS.write().filter = filter;
    tracing::callsite::rebuild_interest_cache();
}

/// A cdylib has its own copy of `tracing`, so this takes nothing from the program.
pub(crate) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(tracing::subscriber::set_global_default(Log)));
}

/// Logs a call that was refused before it reached the provider. Each function has its own limit.
pub(crate) fn refusal(function: &str, error: &dyn fmt::Display) {
    install();
    if let Some(suppressed) = admit(function) {
        tracing::warn!(target: "soft_urma::c_api", suppressed, "{function}: {error}");
    }
}

/// If a line may be logged, how many were left out before it. No lock is held for the logging, as
/// the program's callback may call the library.
fn admit(function: &str) -> Option<Option<u64>> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    static LIMITS: Mutex<BTreeMap<String, LogLimit>> = Mutex::new(BTreeMap::new());
    // In a forked child it may be locked for good.
    let Some(mut limits) = LIMITS.try_lock_for(Duration::from_millis(1)) else {
        return Some(None);
    };
    let (limit, mut admitted) = (limits.entry(function.into()).or_default(), None);
    limit.admit(START.elapsed(), |suppressed| admitted = Some(suppressed));
    admitted
}

fn c_level(level: Level) -> urma_vlog_level_t {
    match level {
        Level::ERROR => URMA_VLOG_LEVEL_ERR,
        Level::WARN => URMA_VLOG_LEVEL_WARNING,
        Level::INFO => URMA_VLOG_LEVEL_INFO,
        _ => URMA_VLOG_LEVEL_DEBUG,
    }
}

struct Log;

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let (settings, level) = (SETTINGS.read(), *metadata.level());
        metadata.is_event()
            && match &settings.filter {
                Some(filter) => filter.would_enable(metadata.target(), &level),
                None => level != Level::TRACE && c_level(level) <= settings.level,
            }
    }

    fn event(&self, event: &Event<'_>) {
        let metadata = event.metadata();
        let (pid, level) = (std::process::id(), metadata.level());
        let mut line = Line(format!("soft-urma[{pid}] {level}"));
        if THREAD_TAG.get() != NO_TAG {
            line.0 += &format!(" [{}]", name_from_c(&THREAD_TAG.get()));
        }
        event.record(&mut line);
        line.0.push('\n');

        let c_text = |text: &str| CString::new(text.replace('\0', " ")).unwrap_or_default();
        let mut message = c_text(&line.0).into_bytes_with_nul();
        let (level, message) = (c_level(*level) as c_int, message.as_mut_ptr().cast());
        // A callback may itself change the settings, so they are not held across it.
        let sink = SETTINGS.read().sink;
        match sink {
            // SAFETY: the promise made to `set_sink`; the message is a C string.
            Sink::Plain(Some(callback)) => unsafe { callback(level, message) },
            Sink::Located(Some(callback)) => {
                let file = c_text(metadata.file().unwrap_or_default());
                let function = c_text(metadata.target());
                let number = metadata.line().unwrap_or(0) as c_int;
                // SAFETY: as above.
                unsafe { callback(level, file.as_ptr(), function.as_ptr(), number, message) }
            }
            _ => drop(std::io::stderr().write_all(line.0.as_bytes())),
        }
    }

    // No span is ever enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.0, " {value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_refused_call_is_cut_short_and_hides_no_other() {
        let admitted = (0..10_000).filter_map(|_| admit("urma_poll_jfc")).count();
        assert!((20..1000).contains(&admitted), "{admitted}");
        assert_eq!(admit("urma_create_jfc"), Some(None));
    }
}
