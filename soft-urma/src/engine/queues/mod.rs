//! Active work queues: what is posted to them, and how it completes.

mod buffers;
mod post;
mod recv_queue;
mod send_queue;

pub(super) use buffers::{BufferPools, Buffers};
pub(super) use recv_queue::{Claim, RecvQueue, Unclaimed};
pub(super) use send_queue::{Destination, JettySide, SendQueue, Wqe};
use urma_provider_api::JettyGrpHandle;

slotmap::new_key_type! {
    pub(crate) struct SqKey;
    pub(crate) struct RqKey;
}

/// What a message can be addressed to.
#[derive(Clone, Copy)]
pub(super) enum Endpoint {
    Jfr(RqKey),
    Jetty(SqKey),
    Group(JettyGrpHandle),
}
