//! Notices forks: a mistake while a context is open, and a reason for the child to check nothing.

#![allow(unsafe_code)] // Installs the handlers.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use super::journal::Journal;
use super::stack::Stack;
use super::table::Kind;
use crate::sync::global::{AtomicU32, Mutex};

static PID: AtomicU32 = AtomicU32::new(0);
static OPEN: Mutex<Vec<Weak<OpenContext>>> = Mutex::new(Vec::new());

/// This process's id, without the system call.
pub(super) fn pid() -> u32 {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        note_pid();
        // SAFETY: the handlers are this library's, and libc forgets them before unloading that.
        unsafe { libc::pthread_atfork(Some(before_fork), None, Some(note_pid)) };
    });
    PID.load(Relaxed)
}

/// While it lives, a fork is a mistake.
pub(super) struct OpenContext {
    pid: u32,
    journal: Journal,
    opened: Stack,
}

impl OpenContext {
    pub(super) fn new(journal: Journal) -> Arc<Self> {
        let opened = Stack::capture();
        let context = Arc::new(Self {
            pid: pid(),
            journal,
            opened,
        });
        // In a forked child it may be locked for good.
        if let Some(mut open) = OPEN.try_lock_for(Duration::from_millis(100)) {
            open.retain(|other| other.strong_count() > 0);
            open.push(Arc::downgrade(&context));
        }
        context
    }
}

extern "C" fn note_pid() {
    PID.store(std::process::id(), Relaxed);
}

extern "C" fn before_fork() {
    let _hidden = super::sanitizers::Hidden::enter();
    let Some(open) = OPEN.try_lock_for(Duration::from_millis(100)) else {
        return;
    };
    let is_ours = |context: &Arc<OpenContext>| context.pid == PID.load(Relaxed);
    let Some(context) = open.iter().filter_map(Weak::upgrade).find(is_ours) else {
        return;
    };
    drop(open);
    let forked = Stack::capture();
    context.journal.note_calls(
        Kind::ForkWithObjects,
        format_args!("the process forked while it had a context open"),
        &[("forked", Some(&forked)), ("opened", Some(&context.opened))],
    );
    context.journal.flush();
}
