//! Sends soft-urma's log to stderr, or to the callback that the program registered.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::{self, Write as _};
use std::sync::{LazyLock, Once};
use std::time::Instant;

use soft_urma::LogLimit;
use soft_urma::{ForkSafeMutex as Mutex, write_to_stderr};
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
    /// If there is one, lines have liburma's fields with this between them.
    separator: Option<String>,
}

/// liburma reads its two variables as it is loaded, and ignores values that it does not know.
static SETTINGS: LazyLock<Mutex<Settings>> = LazyLock::new(|| {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let separator = variable("URMA_LOG_SEPARATOR");
    let is_valid = |text: &String| {
        (1..8).contains(&text.len()) && text.chars().all(|c| "|,;:-/.~#".contains(c))
    };
    Mutex::new(Settings {
        sink: Sink::Stderr,
        level: level_named(&variable("URMA_LOG_LEVEL")).unwrap_or(URMA_VLOG_LEVEL_WARNING),
        filter: None,
        separator: Some(separator.trim().to_owned()).filter(is_valid),
    })
});

/// The levels that `URMA_LOG_LEVEL` takes.
pub const LEVEL_NAMES: [(urma_vlog_level_t, &CStr); 5] = [
    (URMA_VLOG_LEVEL_CRIT, c"fatal"),
    (URMA_VLOG_LEVEL_ERR, c"error"),
    (URMA_VLOG_LEVEL_WARNING, c"warning"),
    (URMA_VLOG_LEVEL_INFO, c"info"),
    (URMA_VLOG_LEVEL_DEBUG, c"debug"),
];

/// The level with this name, in any case.
pub fn level_named(name: &str) -> Option<urma_vlog_level_t> {
    let name = name.trim().as_bytes();
    let mut levels = LEVEL_NAMES.into_iter();
    let found = levels.find(|(_, known)| known.to_bytes().eq_ignore_ascii_case(name));
    found.map(|(level, _)| level)
}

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
    SETTINGS.lock().sink = sink;
}

pub(crate) fn has_callback() -> bool {
    !matches!(SETTINGS.lock().sink, Sink::Stderr)
}

/// The least severe level that is logged when `SOFT_URMA_LOG` is not set.
pub fn level() -> urma_vlog_level_t {
    SETTINGS.lock().level
}

/// Changes [`level`].
pub fn set_level(level: urma_vlog_level_t) {
    SETTINGS.lock().level = level;
    tracing::callsite::rebuild_interest_cache();
}

pub(crate) fn set_filter(filter: Option<Targets>) {
    SETTINGS.lock().filter = filter;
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
    let mut limits = LIMITS.lock();
    let (limit, mut admitted) = (limits.entry(function.into()).or_default(), None);
    limit.admit(START.elapsed(), |suppressed| admitted = Some(suppressed));
    admitted
}

/// What soft-urma warns of, such as a refused call or a failed request, is an error to liburma.
fn c_level(level: Level) -> urma_vlog_level_t {
    match level {
        Level::ERROR | Level::WARN => URMA_VLOG_LEVEL_ERR,
        Level::INFO => URMA_VLOG_LEVEL_INFO,
        _ => URMA_VLOG_LEVEL_DEBUG,
    }
}

/// One line of the log.
pub struct Line<'a> {
    /// Its severity.
    pub level: urma_vlog_level_t,
    /// The source file that it comes from, if that is known.
    pub file: &'a str,
    /// The function or module that it comes from.
    pub function: &'a str,
    /// Its place in that file.
    pub number: c_int,
    /// What it says.
    pub text: &'a str,
}

impl Line<'_> {
    /// Logs a line of the program's own. The program has filtered it by level, as liburma expects.
    pub fn log(&self) {
        let (severity, source) = match self.level {
            ..=URMA_VLOG_LEVEL_ERR => (Level::ERROR, "ERROR"),
            URMA_VLOG_LEVEL_WARNING => (Level::WARN, "WARN"),
            URMA_VLOG_LEVEL_NOTICE | URMA_VLOG_LEVEL_INFO => (Level::INFO, "INFO"),
            _ => (Level::DEBUG, "DEBUG"),
        };
        let settings = SETTINGS.lock();
        let filter = settings.filter.as_ref();
        let silenced = matches!(settings.sink, Sink::Stderr)
            && filter.is_some_and(|filter| !filter.would_enable("liburma", &severity));
        drop(settings);
        if !silenced {
            let place = format!(" {}:{}:", self.function, self.number);
            self.deliver(&format!("liburma[{}] {source}", std::process::id()), &place);
        }
    }

    fn deliver(&self, source: &str, place: &str) {
        // A callback may itself change the settings, so they are not held across it.
        let (sink, separator) = {
            let settings = SETTINGS.lock();
            (settings.sink, settings.separator.clone())
        };
        let (tag, text) = (
            name_from_c(&THREAD_TAG.get()),
            self.text.trim_end_matches('\n'),
        );
        let line = match separator {
            Some(separator) => {
                // SAFETY: it takes no arguments.
                let thread = unsafe { libc::syscall(libc::SYS_gettid) }.to_string();
                let place = format!("{}[{}]", self.function, self.number);
                ["URMA", "liburma", &thread, &tag, &place, text].join(&separator) + "\n"
            }
            None if tag == "-" => format!("{source}{place} {text}\n"),
            None => format!("{source} [{tag}]{place} {text}\n"),
        };

        let c_text = |text: &str| CString::new(text.replace('\0', " ")).unwrap_or_default();
        let mut message = c_text(&line).into_bytes_with_nul();
        let (level, message) = (self.level as c_int, message.as_mut_ptr().cast());
        match sink {
            // SAFETY: the promise made to `set_sink`; the message is a C string.
            Sink::Plain(Some(callback)) => unsafe { callback(level, message) },
            Sink::Located(Some(callback)) => {
                let (file, function) = (c_text(self.file), c_text(self.function));
                // SAFETY: as above.
                unsafe {
                    callback(
                        level,
                        file.as_ptr(),
                        function.as_ptr(),
                        self.number,
                        message,
                    )
                }
            }
            _ if is_finding(text) && soft_urma::check::is_summed_up_by_run() => {}
            _ => write_to_stderr(&line),
        }
    }
}

fn is_finding(text: &str) -> bool {
    text.starts_with("mistake: ") || text.starts_with("hazard: ")
}

/// Returns the log to stderr. As in liburma, the callback first gets a line that says so: at the
/// level INFO, and at any level if there is a separator.
pub fn reset_sink() {
    let settings = SETTINGS.lock();
    let wanted = settings.level >= URMA_VLOG_LEVEL_INFO || settings.separator.is_some();
    drop(settings);
    if wanted && has_callback() {
        let farewell = Line {
            level: URMA_VLOG_LEVEL_INFO,
            file: file!(),
            function: "urma_unregister_log_func",
            number: line!() as c_int,
            text: "the callback is unregistered",
        };
        farewell.log();
    }
    SETTINGS.lock().sink = Sink::Stderr;
}

struct Log;

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let (settings, level) = (SETTINGS.lock(), *metadata.level());
        metadata.is_event()
            && match &settings.filter {
                Some(filter) => filter.would_enable(metadata.target(), &level),
                None => level != Level::TRACE && c_level(level) <= settings.level,
            }
    }

    fn event(&self, event: &Event<'_>) {
        let (metadata, mut fields) = (event.metadata(), Fields(String::new()));
        event.record(&mut fields);
        let text = fields.0.trim_start();
        let level = match text.starts_with("hazard:") {
            true => URMA_VLOG_LEVEL_WARNING,
            false => c_level(*metadata.level()),
        };
        let settings = SETTINGS.lock();
        if settings.filter.is_none() && level > settings.level {
            return;
        }
        drop(settings);
        let line = Line {
            level,
            file: metadata.file().unwrap_or_default(),
            function: metadata.target(),
            number: metadata.line().unwrap_or(0) as c_int,
            text,
        };
        line.deliver(
            &format!("soft-urma[{}] {}", std::process::id(), metadata.level()),
            "",
        );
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

struct Fields(String);

impl Visit for Fields {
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
