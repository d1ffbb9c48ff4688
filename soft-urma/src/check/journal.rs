//! Where findings go: to the log and the run's folder as they happen, so that a kill loses none.
//!
//! A finding is noted under any lock, and logged by the next [`Journal::flush`] under none, since a
//! C program's log callback may call the library.

use std::fmt::Arguments;
use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tracing::subscriber::NoSubscriber;
use urma_provider_api::QueueHandle;

use super::finding::{Call, Finding};
use super::level::Level;
use super::stack::Stack;
use super::table::{Class, Kind};
use crate::observe::{self, Line, LiveCounts};
use crate::sync::global::{AtomicBool, AtomicU64, Mutex, MutexGuard};

/// The places that are told apart for each kind. Further ones count as repeats of the last.
const MAX_PLACES: usize = 8;
/// The exiting thread may have been interrupted while it held a lock.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a call of the program's did, and its stack if that is known.
pub(super) type Role<'a> = (&'static str, Option<&'a Stack>);

/// The findings of one provider. Clones share them.
#[derive(Clone)]
pub(crate) struct Journal(Arc<Shared>);

struct Shared {
    level: Level,
    allowed: Vec<Kind>,
    /// The folder of the `urma run` that started this process.
    run_dir: Option<PathBuf>,
    counts: [AtomicU64; Kind::ALL.len()],
    live: LiveCounts,
    noted: Mutex<Vec<Noted>>,
    /// Where each send queue last posted a message, for what is found long after a post.
    senders: Mutex<FxHashMap<QueueHandle, Stack>>,
    /// The rules that have had their one warning.
    mentioned: Mutex<Vec<&'static str>>,
    has_news: AtomicBool,
    /// Locked before `noted`.
    written: Mutex<Written>,
}

#[derive(Default)]
struct Written {
    /// One for each that has been noted, with the count that the file has.
    findings: Vec<Finding>,
    /// Those that the log lacks.
    untold: Vec<String>,
}

#[derive(Clone)]
struct Noted {
    kind: Kind,
    message: String,
    calls: Vec<(&'static str, Stack)>,
    count: u64,
}

impl Journal {
    pub(crate) fn new(level: Level, allowed: &[Kind], live: LiveCounts) -> Self {
        Self(Arc::new(Shared {
            level,
            allowed: allowed.to_vec(),
            run_dir: std::env::var_os("SOFT_URMA_RUN_DIR").map(PathBuf::from),
            counts: [const { AtomicU64::new(0) }; Kind::ALL.len()],
            live,
            noted: Mutex::default(),
            senders: Mutex::default(),
            mentioned: Mutex::default(),
            has_news: AtomicBool::new(false),
            written: Mutex::default(),
        }))
    }

    pub(crate) fn is_checking(&self) -> bool {
        self.0.level != Level::Off
    }

    pub(super) fn is_pedantic(&self) -> bool {
        self.0.level == Level::Pedantic
    }

    pub(crate) fn allows(&self, kind: Kind) -> bool {
        self.0.allowed.contains(&kind)
    }

    /// The counter of each finding.
    pub(crate) fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let count = |kind: Kind| self.0.counts[kind as usize].load(Relaxed);
        (Kind::ALL.iter()).filter_map(move |&kind| Some((kind.counter()?, count(kind))))
    }

    /// Whether a [`flush`](Self::flush) has work.
    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.0.has_news.load(Relaxed)
    }

    pub(super) fn takes(&self, freedom: Kind) -> bool {
        freedom.class().is_taken_at(self.0.level) && !self.allows(freedom)
    }

    /// True once for each rule, among all the processes of a run.
    pub(crate) fn is_first_mention(&self, rule: &'static str) -> bool {
        let mut mentioned = self.0.mentioned.lock();
        if mentioned.contains(&rule) {
            return false;
        }
        mentioned.push(rule);
        let mark = (self.0.run_dir.as_ref()).map(|dir| File::create_new(dir.join(rule)));
        !matches!(mark, Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists)
    }

    /// Notes what the program did in the call that is under way, and tells of it.
    #[cold]
    pub(crate) fn report(&self, kind: Kind, message: Arguments<'_>) {
        self.note(kind, message);
        self.flush();
    }

    /// As [`report`](Self::report), for a caller that holds a lock.
    #[cold]
    pub(crate) fn note(&self, kind: Kind, message: Arguments<'_>) {
        let stack = self.is_checking().then(Stack::capture);
        self.note_calls(kind, message, &[("called", stack.as_ref())]);
    }

    /// As [`note`](Self::note), for a message that `queue` has in flight.
    #[cold]
    pub(crate) fn note_of_message(&self, kind: Kind, queue: QueueHandle, message: Arguments<'_>) {
        let stack = self.0.senders.lock().get(&queue).cloned();
        let role = "the queue's latest message was posted";
        self.note_calls(kind, message, &[(role, stack.as_ref())]);
    }

    pub(super) fn remember_sender(&self, queue: QueueHandle, posted: &Stack) {
        self.0.senders.lock().insert(queue, posted.clone());
    }

    pub(super) fn forget_sender(&self, queue: QueueHandle) {
        self.0.senders.lock().remove(&queue);
    }

    /// Notes a finding with the calls that led to it. The first one tells repeats apart.
    pub(super) fn note_calls(&self, kind: Kind, message: Arguments<'_>, calls: &[Role<'_>]) {
        if self.allows(kind) {
            return;
        }
        self.0.counts[kind as usize].fetch_add(1, Relaxed);
        self.0.live.count_named(kind.counter().unwrap_or_default());
        let known = calls
            .iter()
            .filter_map(|&(role, stack)| Some((role, stack?)));
        let place = known.clone().next().map(|(_, stack)| stack);
        let mut noted = self.0.noted.lock();
        let of_kind = noted.iter_mut().filter(|earlier| earlier.kind == kind);
        for (places, earlier) in (1..).zip(of_kind) {
            if earlier.calls.first().map(|(_, stack)| stack) == place || places == MAX_PLACES {
                earlier.count += 1;
                self.0
                    .has_news
                    .fetch_or(earlier.count.is_power_of_two(), Relaxed);
                return;
            }
        }
        noted.push(Noted {
            kind,
            message: message.to_string(),
            calls: known.map(|(role, stack)| (role, stack.clone())).collect(),
            count: 1,
        });
        drop(noted);
        // Resolving a stack is slow, so a hazard waits. A mistake may be about to end the process.
        if kind.class() == Class::Mistake {
            self.write_news();
        }
        self.0.has_news.store(true, Relaxed);
    }

    /// Notes that a freedom was taken.
    pub(super) fn note_taken(&self, freedom: Kind) {
        if self.0.counts[freedom as usize].fetch_add(1, Relaxed) == 0 {
            let taken = Finding {
                kind: freedom,
                message: freedom.meaning().into(),
                calls: Vec::new(),
                count: 1,
            };
            self.append(&taken.to_json(1));
        }
    }

    /// Tells of new findings. The counts of repeats are told each time that they have doubled.
    #[inline]
    pub(crate) fn flush(&self) {
        if self.has_news() {
            self.finish();
        }
    }

    /// Tells of new findings, and of every repeat so far.
    #[cold]
    pub(crate) fn finish(&self) {
        self.0.has_news.store(false, Relaxed);
        let untold = self
            .write_news()
            .map(|mut written| std::mem::take(&mut written.untold));
        untold.iter().flatten().for_each(|text| self.tell(text));
    }

    fn write_news(&self) -> Option<MutexGuard<'_, Written>> {
        let mut written = self.0.written.try_lock_for(PATIENCE)?;
        let noted = self.0.noted.try_lock_for(PATIENCE)?.clone();
        let Written { findings, untold } = &mut *written;
        for (index, noted) in noted.into_iter().enumerate() {
            let count = noted.count;
            if index == findings.len() {
                let finding = noted.resolve();
                if !findings.iter().any(|first| first.is_repeated_by(&finding)) {
                    untold.push(finding.to_string());
                }
                findings.push(finding);
            }
            let news = count - std::mem::replace(&mut findings[index].count, count);
            if news > 0 {
                self.append(&findings[index].to_json(news));
            }
        }
        Some(written)
    }

    fn tell(&self, text: &str) {
        if tracing::dispatcher::get_default(|subscriber| !subscriber.is::<NoSubscriber>()) {
            Line::new(tracing::Level::WARN, None, format_args!("{text}")).write();
        } else if self.is_checking() && !is_summed_up_by_run() {
            observe::say(format_args!("{text}"));
        }
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        self.finish();
        let mut findings = Vec::<Finding>::new();
        for finding in &self.0.written.lock().findings {
            match findings
                .iter_mut()
                .find(|first| first.is_repeated_by(finding))
            {
                Some(first) => first.count += finding.count,
                None => findings.push(finding.clone()),
            }
        }
        findings
    }

    /// One write keeps the line whole beside those of other processes.
    fn append(&self, line: &str) {
        let Some(dir) = &self.0.run_dir else { return };
        let file = OpenOptions::new()
            .append(true)
            .create(true)
            .open(dir.join("findings"));
        // The run may be over, and its folder gone.
        _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    }
}

impl Noted {
    fn resolve(self) -> Finding {
        let calls = self.calls.iter().map(|(role, stack)| Call {
            role,
            frames: stack.resolve(),
        });
        Finding {
            kind: self.kind,
            message: self.message,
            calls: calls.filter(|call| !call.frames.is_empty()).collect(),
            count: 0,
        }
    }
}

/// Whether the command that started this process prints its findings, so that stderr need not.
#[doc(hidden)]
pub fn is_summed_up_by_run() -> bool {
    std::env::var_os("SOFT_URMA_RUN_DIR")
        .is_some_and(|dir| PathBuf::from(dir).join("summed").exists())
}
