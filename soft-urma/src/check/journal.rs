//! Where findings go: to the log and the run's folder as they happen, so that a kill loses none.

use std::fmt::Arguments;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::finding::{Call, Finding};
use super::level::Level;
use super::stack::Stack;
use super::table::Kind;
use crate::observe;

/// The places that are told apart for each kind. Further ones count as repeats of the last.
const MAX_PLACES: usize = 32;

/// The findings of one provider. Clones share them.
#[derive(Clone)]
pub(crate) struct Journal(Arc<Shared>);

struct Shared {
    level: Level,
    allowed: Vec<Kind>,
    /// The `findings` file of the `urma run` that started this process.
    file: Option<PathBuf>,
    counts: [AtomicU64; Kind::ALL.len()],
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    list: Vec<Entry>,
    by_stack: FxHashMap<(Kind, Option<Stack>), usize>,
}

struct Entry {
    finding: Finding,
    /// How much of its count the file has.
    written: u64,
}

impl Journal {
    pub(crate) fn new(level: Level, allowed: &[Kind]) -> Self {
        let run_dir = std::env::var_os("SOFT_URMA_RUN_DIR");
        Self(Arc::new(Shared {
            level,
            allowed: allowed.to_vec(),
            file: run_dir.map(|dir| PathBuf::from(dir).join("findings")),
            counts: [const { AtomicU64::new(0) }; Kind::ALL.len()],
            entries: Mutex::default(),
        }))
    }

    /// Reports what the program did in the call that is under way.
    #[cold]
    pub(crate) fn report(&self, kind: Kind, message: Arguments<'_>) {
        let stack = (self.0.level != Level::Off).then(Stack::capture);
        self.report_calls(kind, message, &[("called", stack.as_ref())]);
    }

    /// Reports a finding with the calls that led to it. The first one tells repeats apart.
    #[cold]
    pub(super) fn report_calls(
        &self,
        kind: Kind,
        message: Arguments<'_>,
        calls: &[(&'static str, Option<&Stack>)],
    ) {
        if self.0.allowed.contains(&kind) {
            return;
        }
        self.0.counts[kind as usize].fetch_add(1, Relaxed);
        let mut entries = self.0.entries.lock();
        let stack = calls.iter().find_map(|&(_, stack)| stack.cloned());
        let entry = entries.find_or_add(kind, stack, || Finding {
            kind,
            message: message.to_string(),
            calls: calls.iter().filter_map(resolve).collect(),
            count: 0,
        });
        entry.finding.count += 1;
        if entry.finding.count.is_power_of_two() {
            self.write_news(entry);
        }
        if entry.finding.count == 1 {
            let text = entry.finding.to_string();
            // A C program's log callback may call the library.
            drop(entries);
            self.tell(&text);
        }
    }

    fn tell(&self, text: &str) {
        let has_subscriber = tracing::dispatcher::get_default(|subscriber| {
            !subscriber.is::<tracing::subscriber::NoSubscriber>()
        });
        if has_subscriber || self.0.level == Level::Off {
            tracing::warn!(target: "soft_urma", "{text}");
        } else {
            observe::say(format_args!("{text}"));
        }
    }

    /// Notes that a freedom made a difference.
    #[expect(dead_code)]
    pub(crate) fn note_taken(&self, freedom: Kind) {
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

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let entries = self.0.entries.lock();
        (entries.list.iter().map(|entry| entry.finding.clone())).collect()
    }

    /// Brings the file's counts up to date. Until then they are right to within a factor of two.
    pub(crate) fn finish(&self) {
        // The exiting thread may have been interrupted inside a report.
        if let Some(mut entries) = self.0.entries.try_lock() {
            (entries.list.iter_mut()).for_each(|entry| self.write_news(entry));
        }
    }

    fn write_news(&self, entry: &mut Entry) {
        let news = entry.finding.count - entry.written;
        entry.written = entry.finding.count;
        if news > 0 {
            self.append(&entry.finding.to_json(news));
        }
    }

    /// One write keeps the line whole beside those of other processes.
    fn append(&self, line: &str) {
        let Some(path) = &self.0.file else { return };
        let file = OpenOptions::new().append(true).create(true).open(path);
        // The run may be over, and its folder gone.
        _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    }
}

impl Entries {
    fn find_or_add(
        &mut self,
        kind: Kind,
        stack: Option<Stack>,
        describe: impl FnOnce() -> Finding,
    ) -> &mut Entry {
        let key = (kind, stack);
        if let Some(&index) = self.by_stack.get(&key) {
            return &mut self.list[index];
        }
        let stacks = self.by_stack.keys().filter(|(other, _)| *other == kind);
        let last = (self.list.iter()).rposition(|entry| entry.finding.kind == kind);
        if let Some(last) = last.filter(|_| stacks.count() >= MAX_PLACES) {
            return &mut self.list[last];
        }
        // Stacks that differ only inside the library are one place of the program's.
        let finding = describe();
        let is_same = |entry: &Entry| {
            entry.finding.kind == kind && entry.finding.calls.first() == finding.calls.first()
        };
        let index = self.list.iter().position(is_same).unwrap_or_else(|| {
            self.list.push(Entry {
                finding,
                written: 0,
            });
            self.list.len() - 1
        });
        self.by_stack.insert(key, index);
        &mut self.list[index]
    }
}

fn resolve(&(role, stack): &(&'static str, Option<&Stack>)) -> Option<Call> {
    let frames = stack?.resolve();
    (!frames.is_empty()).then_some(Call { role, frames })
}
