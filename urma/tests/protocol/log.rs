//! Collects the log. A simulated network logs on the thread of its test.

use std::io;
use std::sync::Once;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;
use tracing::Level;

static LINES: Mutex<Vec<(ThreadId, String)>> = Mutex::new(Vec::new());

/// A line with this text sticks, as on a full pipe, until the gate opens.
pub(crate) const STICKY: &str = "refused a WRITE of 4321 bytes";
pub(crate) static GATE: Mutex<()> = Mutex::new(());

struct Collector;

impl io::Write for Collector {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text: String = String::from_utf8_lossy(line).trim().into();
        let is_sticky = text.contains(STICKY);
        LINES.lock().push((thread::current().id(), text));
        drop(is_sticky.then(|| GATE.lock()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn start() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(Level::TRACE)
            .with_writer(|| Collector)
            .without_time()
            .with_target(false);
        tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    });
    take();
}

/// What this thread has logged since it last asked.
pub(crate) fn take() -> Vec<String> {
    let mut lines = LINES.lock();
    let ours = lines.extract_if(.., |(thread, _)| *thread == thread::current().id());
    ours.map(|(_, line)| line).collect()
}

pub(crate) fn any_thread_has(text: &str) -> bool {
    LINES.lock().iter().any(|(_, line)| line.contains(text))
}
