//! Keeps each request of a send queue until its record comes, and moves it when its path fails.

use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use tracing::Level;
use urma_provider_api::{
    Cr, CrFlags, CrStatus, Error, JettyAttr, JettyState, JfcHandle, JfsAttr, Op, Ops, QueueHandle,
    Result, SegHandle, Status, WrFlags,
};

use super::mode::Mode;
use super::paths::Paths;
use super::request::{Promise, Request, message_of, shown_ctx};
use super::route::Path;
use super::shared::Shared;
use super::spread::Spread;
use super::target::Target;
use super::topology::MAX_MEMBERS;
use crate::check::Kind;
use crate::observe::Line;

/// How long a post with no other path waits for a probe that upstream would have sent earlier.
const PROBE_PATIENCE: Duration = Duration::from_millis(20);

/// How a send queue appears in records and messages.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub(super) handle: QueueHandle,
    pub(super) id: u32,
    pub(super) jfc: JfcHandle,
}

impl Name {
    fn is_jetty(self) -> bool {
        matches!(self.handle, QueueHandle::Jetty(_))
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.is_jetty() { "jetty" } else { "JFS" };
        write!(f, "{kind} {}", self.id)
    }
}

/// Moves a member's jetty or JFS to `state`.
pub(super) fn modify(ops: &dyn Ops, queue: QueueHandle, state: Option<JettyState>) -> Result<()> {
    match queue {
        QueueHandle::Jetty(jetty) => ops.modify_jetty(jetty, &JettyAttr::new(state, None)),
        QueueHandle::Jfs(jfs) => ops.modify_jfs(jfs, &JfsAttr::new(state)),
        _ => Err(Error::invalid("this is no send queue")),
    }
}

pub(super) struct Carrier {
    name: Name,
    members: Spread<QueueHandle>,
    /// A failed request suspends the member's queue.
    suspends: bool,
    paths: Paths,
    /// With their members, by the `user_ctx` that they have there. Those rise, and are never used
    /// twice, so a record from before a move finds nothing.
    stored: FxHashMap<u64, (u8, Request)>,
    last_key: u64,
}

impl Carrier {
    pub(super) fn new(name: Name, members: Spread<QueueHandle>, suspends: bool) -> Self {
        Self {
            name,
            members,
            suspends,
            paths: Paths::default(),
            stored: FxHashMap::default(),
            last_key: 0,
        }
    }

    pub(super) fn members(&self) -> &Spread<QueueHandle> {
        &self.members
    }

    pub(super) fn stored(&self) -> usize {
        self.stored.len()
    }

    /// The requests that no record will ever free.
    pub(super) fn unsignalled(&self) -> usize {
        let requests = self.stored.values();
        requests
            .filter(|(_, request)| !request.wr().flags.contains(WrFlags::SIGNALLED))
            .count()
    }

    pub(super) fn uses(&self, seg: SegHandle) -> bool {
        self.stored.values().any(|(_, request)| request.uses(seg))
    }

    pub(super) fn clear(&mut self) {
        self.stored.clear();
        self.paths.clear_loads();
    }

    /// The member that a new list takes. This is when traffic returns to one that has recovered.
    pub(super) fn route_list(
        &mut self,
        target: &Arc<Target>,
        chips: Option<[u8; 2]>,
        shared: &mut Shared,
    ) -> Result<u8> {
        let members = &self.members;
        let now = || members.now();
        self.paths.rebuild_due(now);
        let mut is_probing = shared.health.check();
        let mut route = self.route(target, chips, shared);
        if route.is_none() && is_probing {
            let deadline = self.members.now() + PROBE_PATIENCE;
            while route.is_none() && is_probing && self.members.now() < deadline {
                is_probing = shared.health.check();
                route = self.route(target, chips, shared);
            }
        }
        let Some(member) = route else {
            let (name, to) = (self.name, target.remote.id);
            return Err(Error::new(
                Status::FAIL,
                format!(
                    "{name} has no working path to queue {to}: they share no port, or all have failed [BOND-7]"
                ),
            ));
        };
        if self.paths.enter(member) {
            self.fail_back(member, shared);
        }
        Ok(member)
    }

    fn route(
        &self,
        target: &Arc<Target>,
        chips: Option<[u8; 2]>,
        shared: &mut Shared,
    ) -> Option<u8> {
        let is_open = |&member: &u8| {
            self.paths.works(member)
                && target.is_on(member)
                && !shared.health.is_down(target, member)
        };
        let path = |member| Path {
            member,
            load: self.paths.load(member),
        };
        let paths: ArrayVec<_, MAX_MEMBERS> =
            self.members.indices().filter(is_open).map(path).collect();
        shared.router.choose(shared.settings, &paths, chips)
    }

    /// Posts a new request on `member`, and keeps it if the mode has failover.
    pub(super) fn post(
        &mut self,
        mut request: Request,
        member: u8,
        shared: &Shared,
        promise: &Promise,
    ) -> Result<()> {
        if !shared.settings.fails_over() {
            return self.post_on(member, &request, request.wr().user_ctx, shared);
        }
        self.post_on(member, &request, self.last_key + 1, shared)?;
        request.keep_inline_data(promise);
        self.keep(request, member);
        Ok(())
    }

    fn post_on(&self, member: u8, request: &Request, user_ctx: u64, shared: &Shared) -> Result<()> {
        let (lane, queue) = self
            .members
            .find(member)
            .ok_or(Error::invalid("no such member"))?;
        request.post(lane, queue, user_ctx, &shared.segments)?;
        shared.report.count_request(&lane.member);
        Ok(())
    }

    fn keep(&mut self, request: Request, member: u8) {
        self.last_key += 1;
        self.stored.insert(self.last_key, (member, request));
        self.paths.add_load(member, 1);
    }

    fn release(&mut self, key: u64) -> Option<Request> {
        let (member, request) = self.stored.remove(&key)?;
        self.paths.add_load(member, -1);
        Some(request)
    }

    /// Takes a member's record of a stored request. Gives the application's `user_ctx`, unless the
    /// record is stale or the request goes on by another path.
    pub(super) fn settle(&mut self, cr: &Cr, may_move: bool, shared: &mut Shared) -> Option<u64> {
        let is_path_failure = matches!(
            cr.status,
            CrStatus::LOC_LEN_ERR | CrStatus::LOC_ACCESS_ERR | CrStatus::ACK_TIMEOUT_ERR
        );
        if is_path_failure && may_move && self.fail_over(cr, shared)? {
            return None;
        }
        self.release(cr.user_ctx)
            .map(|request| request.wr().user_ctx)
    }

    /// Closes the path of a failed request, and says whether its requests found another.
    fn fail_over(&mut self, cr: &Cr, shared: &mut Shared) -> Option<bool> {
        let &(member, ref request) = self.stored.get(&cr.user_ctx)?;
        self.paths.fail(member);
        shared.health.mark_down(request.target(), member);
        let other = self.route(request.target(), request.wr().chips, shared);
        let Some(other) = other.filter(|_| shared.tuning.failover) else {
            return Some(false);
        };
        let (name, status) = (self.name, cr.status);
        let text = format_args!(
            "bonding: {name} fails over from member {member} to {other}, after {status}"
        );
        Line::new(Level::WARN, None, text).write();
        shared.report.count(|tally| &mut tally.bond_failovers);
        if name.is_jetty() && shared.tuning.failback {
            self.paths.schedule_rebuild(member, self.members.now());
        }
        self.evacuate(member, status, shared);
        Some(true)
    }

    fn fail_back(&mut self, member: u8, shared: &mut Shared) {
        let text = format_args!("bonding: {} fails back to member {member}", self.name);
        Line::new(Level::INFO, None, text).write();
        shared.report.count(|tally| &mut tally.bond_failbacks);
        if shared.settings.mode == Mode::ActiveBackup {
            for backup in self
                .members
                .clone()
                .indices()
                .skip_while(|&other| other != member)
                .skip(1)
            {
                if self.paths.load(backup) > 0 && self.paths.works(backup) {
                    self.evacuate(backup, CrStatus::WR_FLUSH_ERR, shared);
                }
            }
        }
    }

    /// Takes back all that is on a member, and posts it again in order, whether or not it has had
    /// its effect. A request with nowhere to go ends with `status`.
    fn evacuate(&mut self, from: u8, status: CrStatus, shared: &mut Shared) {
        self.empty(from);
        let on_it = self
            .stored
            .iter()
            .filter(|(_, (member, _))| *member == from);
        let mut keys: Vec<_> = on_it.map(|(&key, _)| key).collect();
        keys.sort_unstable();
        let requests: Vec<_> = keys
            .into_iter()
            .filter_map(|key| self.release(key))
            .collect();
        // Requests that shared a path go on sharing one, which keeps their order.
        let mut last: Option<(Arc<Target>, u8)> = None;
        for request in requests {
            let same = last
                .take()
                .filter(|(target, _)| Arc::ptr_eq(target, request.target()));
            let routed = || {
                Some((
                    request.target().clone(),
                    self.route(request.target(), request.wr().chips, shared)?,
                ))
            };
            last = same.or_else(routed);
            match last {
                Some((_, to))
                    if self
                        .post_on(to, &request, self.last_key + 1, shared)
                        .is_ok() =>
                {
                    self.note_repeat(&request, shared);
                    self.keep(request, to);
                }
                _ => shared
                    .stranded
                    .push_back((self.name.jfc, self.record_of(&request, status))),
            }
        }
    }

    /// Stops the member from sending any more from buffers that the application will get back.
    fn empty(&self, member: u8) {
        use JettyState::{Error, Ready, Reset};
        let Some((lane, queue)) = self.members.find(member) else {
            return;
        };
        // READY empties a working queue, and does not disturb its receives (ST-5).
        let states: &[_] = if self.suspends {
            &[Error, Reset, Ready]
        } else {
            &[Ready]
        };
        for &state in states {
            _ = modify(&*lane.ops, queue, Some(state));
        }
    }

    fn note_repeat(&self, request: &Request, shared: &Shared) {
        shared
            .report
            .count(|tally| &mut tally.bond_requests_repeated);
        let wr = request.wr();
        let harm = match wr.op {
            Op::Cas { .. } | Op::Atomic { .. } => "an atomic, which may run twice",
            op if message_of(&op).is_some() && !request.target().msn => {
                "a message without an MSN, which may arrive twice"
            }
            _ if request.is_inline() => "an inline request, whose buffer upstream would read anew",
            _ => return,
        };
        let (name, user_ctx) = (self.name, shown_ctx(wr));
        shared.report.finding(
            Kind::BondRepeated,
            format_args!("{name} changed paths and posted again {harm} (user_ctx {user_ctx:#x})"),
        );
    }

    fn record_of(&self, request: &Request, status: CrStatus) -> Cr {
        let mut cr = Cr::default();
        cr.status = status;
        cr.user_ctx = request.wr().user_ctx;
        cr.flags.set(CrFlags::JETTY, self.name.is_jetty());
        cr.local_id = self.name.id;
        cr.queue = Some(self.name.handle);
        cr
    }
}
