//! Peers' queues and segments.

use std::sync::Arc;

use urma_provider_api::{
    ActiveTpCfg, ImportSegCfg, RemoteSeg, RemoteSge, TargetHandle, TargetInfo, TargetSegHandle,
    TargetType,
};

use crate::{Context, JettyId, QueueDescriptor, Result, SegmentDescriptor};

impl Context {
    /// Imports a peer's JFR, jetty or jetty group. A queue that is missing, or a wrong token, shows
    /// only in the records of requests to it (IMP-7).
    pub fn import(&self, peer: &QueueDescriptor) -> Result<Target> {
        let info = match peer.queue.target_type {
            TargetType::Jfr => self.ops().import_jfr(&peer.queue, Some(peer.token)),
            _ => self.ops().import_jetty(&peer.queue, Some(peer.token)),
        }?;
        Ok(Target::new(self, info, false))
    }

    /// [`import`](Self::import) over a transport path of your choice (IMP-19).
    pub fn import_over(&self, peer: &QueueDescriptor, path: &ActiveTpCfg) -> Result<Target> {
        let info = match peer.queue.target_type {
            TargetType::Jfr => self.ops().import_jfr_ex(&peer.queue, peer.token, path),
            _ => self.ops().import_jetty_ex(&peer.queue, peer.token, path),
        }?;
        Ok(Target::new(self, info, false))
    }

    /// Imports a peer's segment. Its owner checks each access, and nothing checks this (SEG-10).
    pub fn import_segment(&self, peer: &SegmentDescriptor) -> Result<RemoteSegment> {
        let mut cfg = ImportSegCfg::default();
        cfg.access = peer.seg.access;
        let info = self.ops().import_seg(&peer.seg, Some(peer.token), &cfg)?;
        Ok(RemoteSegment(Arc::new(SegmentImport {
            handle: info.handle,
            descriptor: *peer,
            context: self.clone(),
        })))
    }
}

/// An imported JFR, jetty or jetty group, which requests are sent [`to`](crate::Request::to).
///
/// It stays imported until the requests to it have been polled (IMP-9).
#[derive(Clone)]
pub struct Target(pub(crate) Arc<QueueImport>);

pub(crate) struct QueueImport {
    info: TargetInfo,
    asynchronous: bool,
    context: Context,
}

impl Target {
    pub(crate) fn new(context: &Context, info: TargetInfo, asynchronous: bool) -> Self {
        Self(Arc::new(QueueImport {
            info,
            asynchronous,
            context: context.clone(),
        }))
    }

    /// The address of the peer's queue.
    pub fn id(&self) -> JettyId {
        self.0.info.remote.id
    }

    /// How [`Context::raw_ops`] names it.
    #[inline]
    pub fn handle(&self) -> TargetHandle {
        self.0.info.handle
    }
}

debug_as!(Target, |target| target.id());

impl Drop for QueueImport {
    fn drop(&mut self) {
        let (ops, handle) = (self.context.ops(), self.info.handle);
        let released = match self.info.remote.target_type {
            _ if self.asynchronous => ops.unimport_jetty_async(handle),
            TargetType::Jfr => ops.unimport_jfr(handle),
            _ => ops.unimport_jetty(handle),
        };
        leak_on_error!(released, "an imported queue", self.context);
    }
}

/// An imported segment. It stays imported until the requests that name it have been polled.
#[derive(Clone)]
pub struct RemoteSegment(pub(crate) Arc<SegmentImport>);

pub(crate) struct SegmentImport {
    handle: TargetSegHandle,
    descriptor: SegmentDescriptor,
    context: Context,
}

impl RemoteSegment {
    /// What was imported.
    pub fn descriptor(&self) -> &SegmentDescriptor {
        &self.0.descriptor
    }

    /// The place `offset` bytes into it. The owner refuses a request that reaches outside.
    #[inline]
    pub fn at(&self, offset: usize) -> RemoteAddr<'_> {
        RemoteAddr {
            seg: self.handle().into(),
            import: Some(self),
            ..self.0.descriptor.at(offset)
        }
    }

    /// How [`Context::raw_ops`] names it.
    #[inline]
    pub fn handle(&self) -> TargetSegHandle {
        self.0.handle
    }
}

debug_as!(RemoteSegment, |segment| segment.descriptor().seg);

impl Drop for SegmentImport {
    fn drop(&mut self) {
        let released = self.context.ops().unimport_seg(self.handle);
        leak_on_error!(released, "an imported segment", self.context);
    }
}

impl SegmentDescriptor {
    /// The place `offset` bytes into the segment, without importing it: C's `user_tseg`. It serves
    /// for the data of a WRITE or a READ, and not for atomics (SEG-11), nor on a bonding device.
    #[inline]
    pub fn at(&self, offset: usize) -> RemoteAddr<'static> {
        RemoteAddr {
            addr: self.seg.va.wrapping_add(offset as u64),
            seg: RemoteSeg::User {
                token_id: self.seg.token_id,
                token_policy: self.seg.token_policy,
                token: self.token,
            },
            import: None,
        }
    }
}

/// A place in a peer's segment.
#[derive(Clone, Copy, Debug)]
pub struct RemoteAddr<'a> {
    addr: u64,
    seg: RemoteSeg,
    pub(crate) import: Option<&'a RemoteSegment>,
}

impl RemoteAddr<'_> {
    #[inline]
    pub(crate) fn sge(self, len: u32) -> RemoteSge {
        RemoteSge::new(self.addr, len, self.seg)
    }
}
