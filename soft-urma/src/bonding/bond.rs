//! A context of a bonding device: its state, its lock, and the calls that only it has.

use std::os::fd::RawFd;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use urma_provider_api::{
    AsyncEvent, ContextInfo, Eid, Error, JettyHandle, JettyId, JfceHandle, ListError, Ops,
    QueueHandle, Result, Seg, SegHandle, Status, TargetHandle,
};

use super::completions::{Completions, Gathered};
use super::directory::Directory;
use super::health::Health;
use super::lanes::{Lanes, MemberContexts};
use super::listing::{QueueListing, SegListing};
use super::mode::Settings;
use super::queues::Queues;
use super::report::Report;
use super::route::Router;
use super::segments::{SegCache, Segments};
use super::send_queue::Targets;
use super::shared::Shared;
use super::spread::Lane;
use super::topology::Member;
use crate::check::Journal;
use crate::config::BondTuning;
use crate::counters::Tally;
use crate::observe::{LiveCounts, Postponed};
use crate::sync::global::Mutex;

/// What the provider gives a new bonding context.
pub(crate) struct Parts {
    /// A plain context on the bonding EID, with the limits of a directory.
    pub(crate) directory: Arc<dyn Ops>,
    pub(crate) members: Vec<Member>,
    pub(crate) contexts: Arc<dyn MemberContexts>,
    pub(crate) tuning: BondTuning,
    pub(crate) journal: Journal,
    pub(crate) tally: Arc<Mutex<Tally>>,
    pub(crate) live: LiveCounts,
    pub(crate) seed: u64,
    /// Whether time passes while a thread sleeps on a descriptor.
    pub(crate) is_real: bool,
}

/// A context of a bonding device.
pub struct Bond {
    pub(super) info: ContextInfo,
    pub(super) directory: Directory,
    pub(super) contexts: Arc<dyn MemberContexts>,
    pub(super) report: Arc<Report>,
    pub(super) async_events: Gathered,
    pub(super) is_real: bool,
    /// Taken before any lock of the provider or of a member, and never held while waiting.
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) queues: Queues,
    pub(super) completions: Completions,
    pub(super) targets: Targets,
    pub(super) shared: Shared,
    pub(super) lanes: Lanes,
    /// Each event that the application has, with the member's that it stands for.
    pub(super) unacknowledged: Vec<(AsyncEvent, Arc<Lane>, AsyncEvent)>,
    /// What the blobs of the imports that are under way say.
    pub(super) jetty_blobs: Vec<(JettyId, QueueListing)>,
    pub(super) seg_blobs: Vec<((Eid, u32), SegListing)>,
    pub(super) seg_cache: SegCache,
    pub(super) rng: SmallRng,
}

impl State {
    fn census(&self) -> Option<String> {
        let kinds = (self.queues.census().into_iter())
            .chain(self.completions.census())
            .chain(self.shared.segments.census())
            .chain([self.targets.census()]);
        Some(Vec::from_iter(kinds.flatten()).join(", ")).filter(|census| !census.is_empty())
    }
}

impl Bond {
    pub(crate) fn open(parts: Parts) -> Result<Self> {
        let mut info = parts.directory.info();
        info.uasid = 0;
        let report = Arc::new(Report::new(
            parts.journal,
            parts.tally,
            parts.live,
            parts.directory.now(),
        ));
        let mut rng = SmallRng::seed_from_u64(parts.seed);
        let shared = Shared {
            eid: info.eid,
            settings: Settings::AT_FIRST,
            router: Router::new(parts.tuning.clone(), rng.random()),
            health: Health::new(&[], parts.tuning.probe_interval)?,
            tuning: parts.tuning,
            segments: Segments::new(info.tag),
            report: report.clone(),
            stranded: Default::default(),
        };
        let state = State {
            queues: Queues::new(info.tag),
            completions: Completions::new(info.tag),
            targets: Targets::new(info.tag),
            shared,
            lanes: Lanes::new(parts.contexts.clone(), parts.members),
            unacknowledged: Vec::new(),
            jetty_blobs: Vec::new(),
            seg_blobs: Vec::new(),
            seg_cache: SegCache::default(),
            rng,
        };
        let bond = Self {
            info,
            directory: Directory::new(parts.directory)?,
            contexts: parts.contexts,
            report,
            async_events: Gathered::new()?,
            is_real: parts.is_real,
            state: Mutex::new(state),
        };
        bond.open_members(&mut bond.state.lock(), Settings::AT_FIRST)?;
        Ok(bond)
    }

    fn open_members(&self, state: &mut State, settings: Settings) -> Result<()> {
        let tuning = &state.shared.tuning;
        state.shared.health = state.lanes.reopen(settings, |lanes| {
            for lane in lanes {
                self.async_events.add(lane.ops.async_fd()?)?;
            }
            let is_checked = settings.fails_over() && tuning.health_check;
            Health::new(if is_checked { lanes } else { &[] }, tuning.probe_interval)
        })?;
        Ok(())
    }

    /// Makes one of the `user_ctl` calls that change the settings.
    pub(super) fn configure(&self, opcode: u32, input: &[u8]) -> Result<()> {
        self.call("user_ctl", |state| {
            let old = state.shared.settings;
            let new = old.after_user_ctl(opcode, input)?;
            if let Some(census) = state.census() {
                let reason =
                    format!("the settings are fixed while the context owns: {census} [BOND-2]");
                return Err(Error::new(Status::EAGAIN, reason));
            }
            if (new.mode, new.level) != (old.mode, old.level) {
                self.open_members(state, new)?;
            }
            state.shared.settings = new;
            Ok(())
        })
    }

    /// Makes a call of the API, and logs its refusal.
    pub(super) fn call<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let result = self.with(work);
        self.logged(name, result)
    }

    pub(super) fn post(
        &self,
        name: &str,
        work: impl FnOnce(&mut State) -> Result<(), ListError>,
    ) -> Result<(), ListError> {
        self.with(work)
            .inspect_err(|stopped| self.note_refusal(name, &stopped.error))
    }

    /// Log lines wait until the lock is released, since a log callback may call this context.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let _postponed = Postponed::begin();
        let mut state = self.state.lock();
        work(&mut state)
    }

    pub(super) fn logged<T>(&self, name: &str, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.note_refusal(name, error))
    }

    fn note_refusal(&self, name: &str, error: &Error) {
        self.report.refusal(name, error, self.directory.ops().now());
    }

    /// The objects that it still owns, in words, if any.
    pub(crate) fn census(&self) -> Option<String> {
        self.state.lock().census()
    }

    /// The indices of the members that a queue uses: `BONDP_USER_CTL_QUERY_PORT`.
    pub fn members_of(&self, queue: QueueHandle) -> Result<Vec<u8>> {
        let parts = self.call("user_ctl", |state| state.queues.parts(queue))?;
        Ok(parts.into_iter().map(|(index, _)| index).collect())
    }

    /// The members' descriptors behind a JFCE: `BONDP_USER_CTL_GET_JFCE_FD_LIST`.
    pub fn jfce_fds(&self, jfce: JfceHandle) -> Result<Vec<RawFd>> {
        self.call("user_ctl", |state| {
            let members = state.completions.jfce(jfce)?.members.iter();
            Ok(members.map(|(_, jfce)| jfce.fd).collect())
        })
    }

    /// What goes into the blob of `urma_get_rjetty`.
    pub fn describe_jetty(&self, jetty: JettyHandle) -> Result<QueueListing> {
        self.call("get_rjetty", |state| {
            Ok(state.queues.jetty(jetty)?.listing().clone())
        })
    }

    /// What goes into the blob of `urma_get_seg_ctx`.
    pub fn describe_seg(&self, seg: SegHandle) -> Result<SegListing> {
        self.call("get_seg_ctx", |state| state.shared.segments.listing(seg))
    }

    /// Runs `import`, in which the jetty with this id is taken from its blob, and nobody is asked.
    pub fn with_jetty_blob<T>(
        &self,
        id: JettyId,
        blob: QueueListing,
        import: impl FnOnce() -> T,
    ) -> T {
        self.with_blob(|state| &mut state.jetty_blobs, id, blob, import)
    }

    /// Runs `import`, in which this segment is taken from its blob, and nobody is asked.
    pub fn with_seg_blob<T>(&self, seg: &Seg, blob: SegListing, import: impl FnOnce() -> T) -> T {
        self.with_blob(
            |state| &mut state.seg_blobs,
            (seg.eid, seg.token_id),
            blob,
            import,
        )
    }

    fn with_blob<K: Copy + PartialEq, B, T>(
        &self,
        blobs: fn(&mut State) -> &mut Vec<(K, B)>,
        key: K,
        blob: B,
        import: impl FnOnce() -> T,
    ) -> T {
        self.with(|state| blobs(state).push((key, blob)));
        let imported = import();
        self.with(|state| {
            let position = blobs(state).iter().position(|(known, _)| *known == key);
            position.map(|position| blobs(state).swap_remove(position));
        });
        imported
    }

    /// On RM, sends the jetty's receives to the port that faces this target: `bondp_rjetty_t`.
    pub fn tie(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.call("import_jetty", |state| {
            state.queues.jetty(jetty)?.tie(state.targets.get(target)?);
            Ok(())
        })
    }
}
