//! The state of a send queue on each member: whether it works there, and how busy it is.

use std::time::{Duration, Instant};

use super::topology::MAX_MEMBERS;

/// How long after a failover upstream rebuilds a jetty on the member that failed.
const REBUILD_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Condition {
    #[default]
    Working,
    /// Until it is rebuilt, if it ever is.
    Failed(Option<Instant>),
    /// Working, and yet to carry a request again.
    Rebuilt,
}

#[derive(Default)]
pub(super) struct Paths {
    conditions: [Condition; MAX_MEMBERS],
    loads: [u32; MAX_MEMBERS],
}

impl Paths {
    pub(super) fn works(&self, member: u8) -> bool {
        !matches!(self.conditions[usize::from(member)], Condition::Failed(_))
    }

    pub(super) fn fail(&mut self, member: u8) {
        self.conditions[usize::from(member)] = Condition::Failed(None);
    }

    pub(super) fn schedule_rebuild(&mut self, member: u8, now: Instant) {
        self.conditions[usize::from(member)] = Condition::Failed(Some(now + REBUILD_DELAY));
    }

    pub(super) fn rebuild_due(&mut self, now: impl Fn() -> Instant) {
        for condition in &mut self.conditions {
            if matches!(*condition, Condition::Failed(Some(at)) if at <= now()) {
                *condition = Condition::Rebuilt;
            }
        }
    }

    /// Notes that a request takes this member, and says whether that is a failback.
    pub(super) fn enter(&mut self, member: u8) -> bool {
        let condition = &mut self.conditions[usize::from(member)];
        std::mem::take(condition) == Condition::Rebuilt
    }

    pub(super) fn load(&self, member: u8) -> u32 {
        self.loads[usize::from(member)]
    }

    pub(super) fn add_load(&mut self, member: u8, change: i32) {
        let load = &mut self.loads[usize::from(member)];
        *load = load.saturating_add_signed(change);
    }

    pub(super) fn clear_loads(&mut self) {
        self.loads = [0; _];
    }
}
