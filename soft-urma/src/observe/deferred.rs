//! Log lines that were made under the engine's lock, and wait to be written outside it.
//!
//! A subscriber is foreign code. It may block on a full pipe, or call the library.

use std::fmt::Arguments;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;
use std::time::Duration;

use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::Line;
use crate::check::sanitizers::Hidden;
use crate::check::{Journal, Kind};
use crate::sync::atomic::AtomicBool;
use crate::sync::{ArrayQueue, Mutex, global, thread};

/// More than the rate limits let come at once. While a subscriber is stuck, later lines are lost.
const CAPACITY: usize = 256;
/// How long a thread waits for another one to finish writing.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct DeferredLog {
    lines: ArrayQueue<Line>,
    /// Held while lines are written, which keeps them in order.
    writer: Mutex<()>,
    /// A thread has been started to write them, and has yet to run.
    is_summoned: AtomicBool,
    /// Findings wait for the thread that made them, which has their stack.
    findings: global::Mutex<Vec<(ThreadId, Kind, String)>>,
    has_findings: global::AtomicBool,
    journal: OnceLock<Journal>,
}

impl DeferredLog {
    pub(crate) fn new() -> Self {
        Self {
            lines: ArrayQueue::new(CAPACITY),
            writer: Mutex::new(()),
            is_summoned: AtomicBool::new(false),
            findings: global::Mutex::default(),
            has_findings: global::AtomicBool::new(false),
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
            _ = self.lines.push(Line::new(level, suppressed, text));
        }
    }

    pub(crate) fn add_finding(&self, kind: Kind, message: Arguments<'_>) {
        let mut findings = self.findings.lock();
        findings.push((std::thread::current().id(), kind, message.to_string()));
        self.has_findings.store(true, SeqCst);
    }

    /// Gives the journal the findings that this thread has made.
    #[inline]
    pub(crate) fn note_findings(&self) {
        if self.has_findings.load(SeqCst) {
            self.note_own_findings();
        }
    }

    #[cold]
    fn note_own_findings(&self) {
        let this = std::thread::current().id();
        let mut findings = self.findings.lock();
        let own: Vec<_> = findings.extract_if(.., |found| found.0 == this).collect();
        self.has_findings.store(!findings.is_empty(), SeqCst);
        drop(findings);
        for (_, kind, message) in own {
            if let Some(journal) = self.journal() {
                journal.note(kind, format_args!("{message}"));
            }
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
        self.note_findings();
        while self.needs_writer() {
            if let Some(_writing) = self.writer.try_lock() {
                self.write_all();
            }
        }
    }

    /// Has a short-lived thread write them, for a caller that must never block. If none can start,
    /// the next call of the API writes them.
    pub(crate) fn write_aside(self: &Arc<Self>) {
        self.note_findings();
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
        self.note_findings();
        if self.has_news() || self.writer.is_locked() {
            drop(self.writer.try_lock_for(PATIENCE));
            self.write();
        }
    }

    #[cold]
    fn write_all(&self) {
        while let Some(line) = self.lines.pop() {
            line.write();
        }
        self.journal().into_iter().for_each(Journal::flush);
    }
}
