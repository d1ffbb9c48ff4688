//! What the checked contexts of a provider share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use urma_provider_api::wrap::Wrapped;
use urma_provider_api::{ContextTag, DeviceAttr, Ops};

use super::context::{Checked, Setup};
use super::fork::OpenContext;
use super::freedoms::{Freedoms, Newcomers};
use super::journal::Journal;
use super::memory::Memory;
use crate::observe;
use crate::sync::global::{AtomicU64, Mutex};

/// Checking, from `init` to `uninit`.
pub(crate) struct Checker {
    journal: Journal,
    memory: Arc<Memory>,
    newcomers: Newcomers,
    next_seed: AtomicU64,
    is_real: bool,
    open: Mutex<FxHashMap<ContextTag, Arc<OpenContext>>>,
}

impl Checker {
    /// `None` if checking is off. Without a seed it takes one from `random`.
    pub(crate) fn start(
        journal: &Journal,
        seed: Option<u64>,
        is_real: bool,
        random: impl FnOnce() -> u64,
    ) -> Option<Self> {
        if !journal.is_checking() {
            return None;
        }
        let seed = seed.unwrap_or_else(|| {
            let seed = random() >> 32;
            if is_real {
                observe::say(format_args!("checking takes SOFT_URMA_SEED={seed}"));
            }
            seed
        });
        // Runs with neighbouring seeds must not share the seeds of their contexts.
        let seed = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let pauses = Freedoms::new(journal.clone(), seed, Newcomers::default());
        Some(Self {
            journal: journal.clone(),
            memory: Arc::new(Memory::new(journal.clone(), pauses)),
            newcomers: Newcomers::default(),
            next_seed: AtomicU64::new(seed.wrapping_add(1)),
            is_real,
            open: Mutex::default(),
        })
    }

    /// New dice, for an engine.
    pub(crate) fn freedoms(&self) -> Freedoms {
        let seed = self.next_seed.fetch_add(1, Relaxed);
        Freedoms::new(self.journal.clone(), seed, self.newcomers.clone())
    }

    /// The context as the program gets it.
    pub(crate) fn wrap(&self, context: Arc<dyn Ops>, device: &DeviceAttr) -> Arc<dyn Ops> {
        // A simulated context has nothing that a child could inherit.
        if self.is_real {
            let open = OpenContext::new(self.journal.clone());
            self.open.lock().insert(context.info().tag, open);
        }
        let setup = Setup {
            journal: self.journal.clone(),
            memory: self.memory.clone(),
            freedoms: self.freedoms(),
            newcomers: self.newcomers.clone(),
            is_real: self.is_real,
        };
        Arc::new(Wrapped(Checked::new(context, device, setup)))
    }

    pub(crate) fn note_deleted(&self, context: ContextTag) {
        self.open.lock().remove(&context);
        self.memory.loans.lock().forget_context(context);
    }
}
