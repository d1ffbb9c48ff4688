//! The handles of an event channel's jobs.

use std::sync::{Arc, Weak};

use super::queues::Queues;
use crate::handshake::{Handshakes, Key};

/// Names an [`Operation`], and the connection that comes of it, in the events of its channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(super) Key);

/// A listen, connect or accept on an [`EventChannel`](super::EventChannel). Dropping it stops it,
/// and discards its events; that does not affect a connection that has been reported.
#[must_use = "dropping it cancels the operation"]
pub struct Operation {
    key: Key,
    handshakes: Weak<Handshakes<Queues>>,
}

impl Operation {
    pub(super) fn new(handshakes: &Arc<Handshakes<Queues>>, key: Key) -> Self {
        let handshakes = Arc::downgrade(handshakes);
        Self { key, handshakes }
    }

    /// The id in its events.
    pub fn id(&self) -> Id {
        Id(self.key)
    }
}

debug_as!(Operation, |operation| operation.key);

impl Drop for Operation {
    fn drop(&mut self) {
        if let Some(handshakes) = self.handshakes.upgrade() {
            handshakes.cancel(self.key);
        }
    }
}
