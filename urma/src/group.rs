//! Jetty groups.

use std::sync::Arc;

use urma_provider_api::{
    JettyGrpCfg, JettyGrpHandle, JettyGrpInfo, RJetty, TargetType, TokenPolicy,
};

use crate::token::{policy_of, random_token};
use crate::{Context, GroupPolicy, JettyId, QueueDescriptor, Result, Token, TransMode};

/// Several RM jetties under one address. They [join](crate::JettyBuilder::group) as they are built.
#[derive(Clone)]
pub struct JettyGroup(Arc<Inner>);

struct Inner {
    info: JettyGrpInfo,
    context: Context,
}

impl JettyGroup {
    /// Prepares an empty group, which picks a member for each request by `policy`.
    pub fn builder(context: &Context, policy: GroupPolicy) -> JettyGroupBuilder<'_> {
        let cfg = JettyGrpCfg::new("group", policy);
        JettyGroupBuilder { context, cfg }.token(Some(random_token()))
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Its token, for the [builders](crate::JfrBuilder::token) of its members' JFRs.
    pub fn token(&self) -> Option<Token> {
        let cfg = &self.0.info.cfg;
        (cfg.token_policy != TokenPolicy::None).then_some(cfg.token)
    }

    /// Its address.
    pub fn id(&self) -> JettyId {
        self.0.info.id
    }

    /// How events name it.
    pub fn handle(&self) -> JettyGrpHandle {
        self.0.info.handle
    }

    /// What a peer needs to import it, including its token.
    pub fn descriptor(&self) -> QueueDescriptor {
        let cfg = &self.0.info.cfg;
        let mut queue = RJetty::new(self.id(), TargetType::JettyGroup, TransMode::Rm);
        queue.policy = cfg.policy;
        queue.tp_type = self.context().tp_type();
        queue.token_policy = cfg.token_policy;
        QueueDescriptor::new(queue, cfg.token)
    }
}

debug_as!(JettyGroup, |group| group.id());

impl Drop for Inner {
    fn drop(&mut self) {
        let deleted = self.context.ops().delete_jetty_grp(self.info.handle);
        leak_on_error!(deleted, "a jetty group", self.context);
    }
}

/// How to create a [`JettyGroup`].
#[derive(Clone, Debug)]
#[must_use]
pub struct JettyGroupBuilder<'a> {
    context: &'a Context,
    cfg: JettyGrpCfg,
}

impl JettyGroupBuilder<'_> {
    /// A name for people; `group` unless set.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.cfg.name = name.into();
        self
    }

    /// The token that senders must show, or `None` to ask for none; a random one unless set.
    pub fn token(mut self, token: Option<Token>) -> Self {
        self.cfg.token_policy = policy_of(token);
        self.cfg.token = token.unwrap_or_default();
        self
    }

    /// The id to take, such as a well-known one. Creation fails if it is taken (NEW-15).
    pub fn id(mut self, id: u32) -> Self {
        self.cfg.id = id;
        self
    }

    /// Creates it.
    pub fn build(self) -> Result<JettyGroup> {
        Ok(JettyGroup(Arc::new(Inner {
            info: self.context.ops().create_jetty_grp(&self.cfg)?,
            context: self.context.clone(),
        })))
    }
}
