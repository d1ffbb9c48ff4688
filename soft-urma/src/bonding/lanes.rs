//! The members that a bonding context has open.

use std::sync::Arc;

use urma_provider_api::{Counters, Error, Ops, PortList, Result};

use super::mode::Settings;
use super::spread::Lane;
use super::topology::Member;

/// Opens, closes and counts the contexts of one bonding context's members.
pub(crate) trait MemberContexts: Send + Sync {
    fn open(&self, member: &Member) -> Result<Arc<dyn Ops>>;

    /// Closes a member's context, whatever it still owns.
    fn close(&self, context: &dyn Ops);

    /// The sums of the bonding context and of all members that it has had.
    fn counters(&self) -> Counters;
}

pub(super) struct Lanes {
    contexts: Arc<dyn MemberContexts>,
    members: Vec<Member>,
    open: Vec<Arc<Lane>>,
}

impl Lanes {
    pub(super) fn new(contexts: Arc<dyn MemberContexts>, members: Vec<Member>) -> Self {
        Self {
            contexts,
            members,
            open: Vec::new(),
        }
    }

    /// Opens the members that `settings` enable, and hands them to `prepare`. Only when all that has
    /// worked do they take the place of the open ones.
    pub(super) fn reopen<T>(
        &mut self,
        settings: Settings,
        prepare: impl FnOnce(&[Arc<Lane>]) -> Result<T>,
    ) -> Result<T> {
        let mut lanes = Vec::new();
        let mut enabled = self
            .members
            .iter()
            .filter(|member| settings.enables(member));
        let opened = enabled.try_for_each(|member| {
            let ops = self.contexts.open(member)?;
            let member = member.clone();
            lanes.push(Arc::new(Lane { member, ops }));
            Ok(())
        });
        let prepared = opened.and_then(|()| prepare(&lanes));
        if prepared.is_ok() {
            std::mem::swap(&mut self.open, &mut lanes);
        }
        lanes
            .iter()
            .for_each(|lane| self.contexts.close(&*lane.ops));
        prepared
    }

    pub(super) fn all(&self) -> &[Arc<Lane>] {
        &self.open
    }

    pub(super) fn indices(&self) -> Vec<u8> {
        self.open.iter().map(|lane| lane.index()).collect()
    }

    pub(super) fn select(&self, ports: &PortList) -> Result<Vec<Arc<Lane>>> {
        let lane = |&index: &u8| {
            let lane = self.open.iter().find(|lane| lane.index() == index);
            lane.cloned().ok_or_else(|| {
                Error::invalid(format!(
                    "the port list names member {index}, and in its mode and level the context has {:?} [BOND-3]",
                    self.indices()
                ))
            })
        };
        match ports.indices() {
            [] => Ok(self.open.clone()),
            indices => indices.iter().map(lane).collect(),
        }
    }
}
