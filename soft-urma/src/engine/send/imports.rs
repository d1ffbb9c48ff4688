//! The remote queues and segments that requests may name.

use urma_provider_api::{
    ContextTag, JettyId, RJetty, Result, TargetHandle, TargetSegHandle, TargetType, Token,
};

use crate::engine::table::Table;
use crate::limits::MAX_IMPORTS;

/// A remote queue, as a request needs it.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Destination {
    pub(in crate::engine) id: JettyId,
    pub(in crate::engine) target_type: TargetType,
    pub(in crate::engine) token: Token,
}

#[derive(Clone, Copy)]
pub(in crate::engine) struct Target {
    pub(in crate::engine) remote: RJetty,
    pub(in crate::engine) token: Token,
    /// An RC jetty is bound to it.
    pub(in crate::engine) is_bound: bool,
}

impl Target {
    pub(in crate::engine) fn destination(&self) -> Destination {
        Destination {
            id: self.remote.id,
            target_type: self.remote.target_type,
            token: self.token,
        }
    }
}

pub(in crate::engine) struct Imports {
    targets: Table<TargetHandle, Target>,
    /// The token id and token of each.
    segs: Table<TargetSegHandle, (u32, Token)>,
}

impl Imports {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            targets: Table::new(tag),
            segs: Table::new(tag),
        }
    }

    pub(in crate::engine) fn census(&self) -> [Option<String>; 2] {
        [self.targets.census(), self.segs.census()]
    }

    pub(in crate::engine) fn add_target(
        &mut self,
        remote: RJetty,
        token: Token,
    ) -> Result<TargetHandle> {
        MAX_IMPORTS.check_room("the number of imported queues", self.targets.len())?;
        Ok(self.targets.insert(Target {
            remote,
            token,
            is_bound: false,
        }))
    }

    pub(in crate::engine) fn target(&self, handle: TargetHandle) -> Result<&Target> {
        self.targets.get(handle)
    }

    pub(in crate::engine) fn set_bound(
        &mut self,
        handle: TargetHandle,
        is_bound: bool,
    ) -> Result<()> {
        self.targets.get_mut(handle)?.is_bound = is_bound;
        Ok(())
    }

    pub(in crate::engine) fn remove_target(&mut self, handle: TargetHandle) -> Result<()> {
        self.targets.remove(handle).map(drop)
    }

    pub(in crate::engine) fn add_seg(
        &mut self,
        token_id: u32,
        token: Token,
    ) -> Result<TargetSegHandle> {
        MAX_IMPORTS.check_room("the number of imported segments", self.segs.len())?;
        Ok(self.segs.insert((token_id, token)))
    }

    /// Its token id and token.
    pub(super) fn seg(&self, handle: TargetSegHandle) -> Result<(u32, Token)> {
        self.segs.get(handle).copied()
    }

    pub(in crate::engine) fn remove_seg(&mut self, handle: TargetSegHandle) -> Result<()> {
        self.segs.remove(handle).map(drop)
    }
}
