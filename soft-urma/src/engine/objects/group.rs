//! Jetty groups: several RM jetties under one id.

use urma_provider_api::{
    Element, Error, EventType, GroupPolicy, JettyGrpCfg, JettyGrpHandle, JettyGrpInfo, JfrCfg,
    Result, Status, TransMode,
};

use super::check_token_policy;
use crate::engine::Engine;
use crate::engine::queues::{Endpoint, SqKey};
use crate::engine::segments::Guard;
use crate::limits::{Feature, Limit, MAX_GROUP_MEMBERS, MAX_GROUPS};
use crate::net::Link;
use crate::wire::Refusal;
use crate::wire::frame::Message;

pub(super) struct Group {
    id: u32,
    policy: GroupPolicy,
    guard: Guard,
    pub(super) members: Vec<SqKey>,
    /// How many messages have been dealt out in turn.
    turns: usize,
}

impl Group {
    /// Checks that a jetty with this JFR may join.
    pub(super) fn check_member(&self, jfr: &JfrCfg) -> Result<()> {
        if jfr.trans_mode != TransMode::Rm {
            return Err(Error::invalid(format!(
                "a member of a jetty group must be RM, not {} [GRP-1]",
                jfr.trans_mode
            )));
        }
        if self.guard
            != (Guard {
                policy: jfr.token_policy,
                token: jfr.token,
            })
        {
            return Err(Error::invalid(format!(
                "the JFR's token or token_policy differs from that of jetty group {} [GRP-1]",
                self.id
            )));
        }
        MAX_GROUP_MEMBERS.check_room("max_jetty_in_jetty_grp", self.members.len())
    }
}

impl Engine {
    pub(super) fn check_group_policy(&self, policy: GroupPolicy) -> Result<()> {
        match policy {
            GroupPolicy::RoundRobin => self.limits.require(Feature::RoundRobinGroups),
            _ => Ok(()),
        }
    }

    pub(crate) fn create_group(
        &mut self,
        cfg: &JettyGrpCfg,
        link: &mut dyn Link,
    ) -> Result<JettyGrpInfo> {
        self.device.check_alive()?;
        Limit::new(63, "GRP-2").check("the length of the name", cfg.name.len() as u64)?;
        check_token_policy(cfg.token_policy)?;
        self.check_group_policy(cfg.policy)?;
        MAX_GROUPS.check_room("max_jetty_grp", self.objects.groups.len())?;
        let id = self.ids.take(cfg.id, &mut self.rng, link)?;
        let guard = Guard {
            policy: cfg.token_policy,
            token: cfg.token,
        };
        let handle = self.objects.groups.insert(Group {
            id,
            policy: cfg.policy,
            guard,
            members: Vec::new(),
            turns: 0,
        });
        self.endpoints.insert(id, Endpoint::Group(handle));
        let mut granted = cfg.clone();
        granted.id = id;
        Ok(JettyGrpInfo::new(handle, self.jetty_id(id), granted))
    }

    /// Gives EAGAIN, and changes nothing, while events about the group are unacknowledged.
    pub(crate) fn delete_group(
        &mut self,
        handle: JettyGrpHandle,
        link: &mut dyn Link,
    ) -> Result<()> {
        let group = self.objects.groups.get(handle)?;
        let (id, members) = (group.id, group.members.len());
        if members > 0 {
            return Err(Error::new(
                Status::ENOPERM,
                format!("jetty group {id} has members ({members}), which must go first [GRP-2]"),
            ));
        }
        self.retire_element(
            Element::JettyGrp(handle),
            0,
            format_args!("jetty group {id}"),
        )?;
        self.endpoints.remove(&id);
        self.ids.release(id, link);
        self.objects.groups.remove(handle).map(drop)
    }

    /// The member that takes a message, of those that can receive (GRP-4, GRP-5).
    pub(in crate::engine) fn pick_member(
        &mut self,
        handle: JettyGrpHandle,
        message: &Message,
    ) -> Result<SqKey, Refusal> {
        let group = self.objects.groups.find(handle).ok_or(Refusal::NoQueue)?;
        if !group.guard.admits(message.token.get()) {
            return Err(Refusal::WrongQueueToken);
        }
        let mut usable = group
            .members
            .iter()
            .copied()
            .filter(|&member| self.jetty_receives(member));
        let choice = match group.policy {
            GroupPolicy::RoundRobin => group.turns,
            _ => message.hint.into(),
        };
        let Some(member) = choice
            .checked_rem(usable.clone().count())
            .and_then(|index| usable.nth(index))
        else {
            self.completions
                .raise(EventType::JettyGrpErr, Element::JettyGrp(handle));
            return Err(Refusal::NoMember);
        };
        if let Some(group) = self.objects.groups.find_mut(handle) {
            group.turns = group.turns.wrapping_add(1);
        }
        Ok(member)
    }
}
