//! Jetty groups: several RM jetties under one id.

use urma_provider_api::{Error, GroupPolicy, JettyGrpCfg, JfrCfg, Result, TransMode};

use crate::engine::memory::Guard;
use crate::limits::Limit;
use crate::wire::Refusal;
use crate::wire::frame::Message;

/// A group whose members are named by `M`.
pub(super) struct Group<M> {
    id: u32,
    policy: GroupPolicy,
    guard: Guard,
    members: Vec<M>,
    /// How many messages have been dealt out in turn.
    turns: usize,
}

impl<M: Copy + PartialEq> Group<M> {
    pub(super) fn new(id: u32, cfg: &JettyGrpCfg) -> Self {
        Self {
            id,
            policy: cfg.policy,
            guard: Guard {
                policy: cfg.token_policy,
                token: cfg.token,
            },
            members: Vec::new(),
            turns: 0,
        }
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    /// Checks that a jetty with this JFR may join.
    pub(super) fn check_member(&self, jfr: &JfrCfg, most: Limit) -> Result<()> {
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
        most.check_room("max_jetty_in_jetty_grp", self.members.len())
    }

    pub(super) fn join(&mut self, member: M) {
        self.members.push(member);
    }

    pub(super) fn leave(&mut self, member: M) {
        self.members.retain(|&other| other != member);
    }

    /// The member that takes a message, of those that can receive (GRP-4, GRP-5).
    pub(super) fn pick(
        &mut self,
        message: &Message,
        receives: impl Fn(M) -> bool,
    ) -> Result<M, Refusal> {
        if !self.guard.admits(message.token.get()) {
            return Err(Refusal::WrongQueueToken);
        }
        let usable = || {
            self.members
                .iter()
                .copied()
                .filter(|&member| receives(member))
        };
        let choice = match self.policy {
            GroupPolicy::RoundRobin => self.turns,
            _ => message.hint.into(),
        };
        let index = choice.checked_rem(usable().count());
        let member = index
            .and_then(|index| usable().nth(index))
            .ok_or(Refusal::NoMember)?;
        self.turns = self.turns.wrapping_add(1);
        Ok(member)
    }
}
