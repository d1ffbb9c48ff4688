//! The segments and imports that requests name, and those that have been released.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use urma_provider_api::{
    Eid, Op, QueueHandle, RJetty, RemoteSeg, RemoteSge, SegHandle, TargetHandle, TargetSegHandle,
};

use crate::check::memory::Watch;
use crate::check::request::Remote;
use crate::check::stack::Stack;

/// How many releases are remembered.
const MAX_RELEASED: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Object {
    Queue(QueueHandle),
    Segment(SegHandle),
    Target(TargetHandle),
    RemoteSegment(TargetSegHandle),
}

impl Object {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Queue(_) => "queue",
            Self::Segment(_) => "segment",
            Self::Target(_) => "target",
            Self::RemoteSegment(_) => "remote segment",
        }
    }

    pub(super) fn release(self) -> &'static str {
        match self {
            Self::Queue(_) => "deleted",
            Self::Segment(_) => "unregistered",
            Self::Target(_) | Self::RemoteSegment(_) => "unimported",
        }
    }
}

#[derive(Default)]
pub(super) struct Objects {
    pub(super) segments: FxHashMap<SegHandle, Arc<Watch>>,
    pub(super) targets: FxHashMap<TargetHandle, RJetty>,
    /// The owner and token id of each.
    pub(super) remote_segments: FxHashMap<TargetSegHandle, (Eid, u32)>,
    released: FxHashMap<Object, Stack>,
    oldest_first: VecDeque<Object>,
}

impl Objects {
    pub(super) fn release(&mut self, object: Object, by: Stack) {
        match object {
            Object::Queue(_) => {}
            Object::Segment(seg) => _ = self.segments.remove(&seg),
            Object::Target(target) => _ = self.targets.remove(&target),
            Object::RemoteSegment(seg) => _ = self.remote_segments.remove(&seg),
        }
        self.released.insert(object, by);
        self.oldest_first.push_back(object);
        if self.oldest_first.len() > MAX_RELEASED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.released.remove(&oldest);
        }
    }

    /// The call that released it, if one did.
    pub(super) fn released_by(&self, object: Object) -> Option<&Stack> {
        self.released.get(&object)
    }

    /// The bytes that a request touches at its target.
    pub(super) fn remote_bytes(&self, op: &Op<'_>, target: Option<TargetHandle>) -> Option<Remote> {
        let sge = remote_sge(op)?;
        let segment = match sge.seg {
            RemoteSeg::Imported(seg) => *self.remote_segments.get(&seg)?,
            RemoteSeg::User { token_id, .. } => (self.targets.get(&target?)?.id.eid, token_id),
            _ => return None,
        };
        let end = sge.addr.checked_add(length(op))?;
        let range = sge.addr as usize..end as usize;
        Some(Remote { segment, range })
    }
}

pub(super) fn length(op: &Op<'_>) -> u64 {
    op.local().iter().map(|sge| u64::from(sge.len)).sum()
}

pub(super) fn imported_segment(op: &Op<'_>) -> Option<TargetSegHandle> {
    match (op, remote_sge(op).map(|sge| sge.seg)) {
        (&Op::SendInvalidate { seg, .. }, _) | (_, Some(RemoteSeg::Imported(seg))) => Some(seg),
        _ => None,
    }
}

fn remote_sge<'a>(op: &'a Op<'_>) -> Option<&'a RemoteSge> {
    match op {
        Op::Write { dst, .. } | Op::WriteImm { dst, .. } | Op::WriteNotify { dst, .. } => Some(dst),
        Op::Read { src, .. } => Some(src),
        Op::Cas { remote, .. } | Op::Atomic { remote, .. } => Some(remote),
        _ => None,
    }
}
