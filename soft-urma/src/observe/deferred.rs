//! Log lines that were made under the engine's lock, and wait to be written outside it.
//!
//! A subscriber is foreign code. It may block on a full pipe, or call the library.

use std::fmt::Arguments;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing::Level;
use tracing::level_filters::LevelFilter;

use crate::check::Journal;
use crate::check::sanitizers::Hidden;
use crate::sync::atomic::AtomicBool;
use crate::sync::{ArrayQueue, Mutex, thread};

/// More than the rate limits let come at once. While a subscriber is stuck, later lines are lost.
const CAPACITY: usize = 256;
/// How long a thread waits for another one to finish writing.
const PATIENCE: Duration = Duration::from_millis(100);

struct Line {
    level: Level,
    /// How many lines a rate limit left out before this one.
    suppressed: Option<u64>,
    text: String,
}

pub(crate) struct DeferredLog {
    lines: ArrayQueue<Line>,
    /// Held while lines are written, which keeps them in order.
    writer: Mutex<()>,
    /// A thread has been started to write them, and has yet to run.
    is_summoned: AtomicBool,
    /// Its findings wait in the same way.
    journal: OnceLock<Journal>,
}

impl DeferredLog {
    pub(crate) fn new() -> Self {
        Self {
            lines: ArrayQueue::new(CAPACITY),
            writer: Mutex::new(()),
            is_summoned: AtomicBool::new(false),
            journal: OnceLock::new(),
        }
    }

    pub(crate) fn set_journal(&self, journal: Journal) {
        _ = self.journal.set(journal);
    }

    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.journal.get()
    }

    #[inline]
    fn has_news(&self) -> bool {
        !self.lines.is_empty() || self.journal().is_some_and(Journal::has_news)
    }

    pub(crate) fn warn(&self, suppressed: Option<u64>, text: Arguments<'_>) {
        self.add(Level::WARN, suppressed, text);
    }

    pub(crate) fn info(&self, suppressed: Option<u64>, text: Arguments<'_>) {
        self.add(Level::INFO, suppressed, text);
    }

    fn add(&self, level: Level, suppressed: Option<u64>, text: Arguments<'_>) {
        // Unlike `enabled!`, this asks no subscriber.
        if level <= LevelFilter::current() {
            let text = text.to_string();
            _ = self.lines.push(Line {
                level,
                suppressed,
                text,
            });
        }
    }

    /// Whether lines wait, and no thread is writing them.
    #[inline]
    fn needs_writer(&self) -> bool {
        self.has_news() && !self.writer.is_locked()
    }

    /// Writes the lines that wait, unless another thread is doing so.
    #[inline]
    pub(crate) fn write(&self) {
        while self.needs_writer() {
            if let Some(_writing) = self.writer.try_lock() {
                self.write_all();
            }
        }
    }

    /// Has a short-lived thread write them, for a caller that must never block. If none can start,
    /// the next call of the API writes them.
    pub(crate) fn write_aside(self: &Arc<Self>) {
        if self.needs_writer() && !self.is_summoned.swap(true, SeqCst) {
            let log = self.clone();
            let write = move || {
                let _hidden = Hidden::enter();
                // Moved in here, it is dropped while the thread is still hidden.
                let log = log;
                log.is_summoned.store(false, SeqCst);
                log.write();
            };
            let builder = thread::Builder::new().name("soft-urma-log".into());
            if builder.spawn(write).is_err() {
                self.is_summoned.store(false, SeqCst);
            }
        }
    }

    /// Returns once all lines so far are written, or another thread is stuck in writing them.
    pub(crate) fn catch_up(&self) {
        if self.has_news() || self.writer.is_locked() {
            drop(self.writer.try_lock_for(PATIENCE));
            self.write();
        }
    }

    #[cold]
    fn write_all(&self) {
        while let Some(Line {
            level,
            suppressed,
            text,
        }) = self.lines.pop()
        {
            match level {
                Level::INFO => tracing::info!(target: "soft_urma", suppressed, "{text}"),
                _ => tracing::warn!(target: "soft_urma", suppressed, "{text}"),
            }
        }
        self.journal().into_iter().for_each(Journal::flush);
    }
}
