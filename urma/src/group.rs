//! Jetty groups.

use std::sync::Arc;

use urma_provider_api::{JettyGrpCfg, JettyGrpHandle, JettyGrpInfo, RJetty, TargetType};

use crate::{Context, JettyId, QueueDescriptor, Result, TransMode};

/// Several RM jetties under one address. They [join](crate::JettyBuilder::group) as they are built.
#[derive(Clone)]
pub struct JettyGroup(Arc<Inner>);

struct Inner {
    info: JettyGrpInfo,
    context: Context,
}

impl JettyGroup {
    /// Creates an empty group.
    pub fn new(context: &Context, cfg: &JettyGrpCfg) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            info: context.ops().create_jetty_grp(cfg)?,
            context: context.clone(),
        })))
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
