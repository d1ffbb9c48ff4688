//! A program may exit straight after its last receive. On hardware the sender would have had its
//! answer by then, so the answers that are being held leave now.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use super::shared::Shared;
use crate::check::sanitizers::Hidden;
use crate::context::Context;
use crate::sync::global::{AtomicU32, Mutex};
use crate::sys;

/// The exiting thread may have been interrupted while it held a lock.
const PATIENCE: Duration = Duration::from_millis(500);

static STARTED: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());
/// The process that last started a provider.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub(super) fn watch(provider: &Arc<Shared>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| sys::at_exit(finish));
    OWNER.store(std::process::id(), Relaxed);
    let mut started = STARTED.lock();
    started.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(provider));
    started.push(Arc::downgrade(provider));
}

/// Leaves the contexts open, since later exit handlers may still use them.
extern "C" fn finish() {
    let _hidden = Hidden::enter();
    if OWNER.load(Relaxed) != std::process::id() {
        return;
    }
    let started = STARTED
        .try_lock_for(PATIENCE)
        .map(|started| started.clone())
        .unwrap_or_default();
    for provider in started.iter().filter_map(Weak::upgrade) {
        finish_provider(&provider);
    }
}

fn finish_provider(provider: &Shared) -> Option<()> {
    let lock = || provider.state.try_lock_for(PATIENCE);
    let engines = lock()?.running().ok()?.contexts.engines(None);
    engines.iter().for_each(Context::linger);
    provider.journal.finish();
    let mut state = lock()?;
    let has_line = std::mem::replace(&mut state.running().ok()?.has_stats, true);
    provider.write_stats(&mut state, has_line);
    provider.live.withdraw();
    Some(())
}
