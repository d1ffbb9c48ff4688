//! The streams that wait to hear who owns their target's port.

use std::net::SocketAddr;

use rustc_hash::FxHashMap;

use super::streams::StreamKey;

#[derive(Default)]
pub(super) struct Dialing {
    /// With whether the answer will be newer than the stream's import.
    by_port: FxHashMap<SocketAddr, FxHashMap<StreamKey, bool>>,
}

impl Dialing {
    pub(super) fn add(&mut self, port: SocketAddr, stream: StreamKey, trusts_answer: bool) {
        self.by_port
            .entry(port)
            .or_default()
            .insert(stream, trusts_answer);
    }

    /// Returns whether it was the last that waited for the port.
    pub(super) fn remove(&mut self, port: SocketAddr, stream: StreamKey) -> bool {
        let was_last = (self.by_port.get_mut(&port)).is_some_and(|streams| {
            streams.remove(&stream);
            streams.is_empty()
        });
        was_last && self.by_port.remove(&port).is_some()
    }

    pub(super) fn take(&mut self, port: SocketAddr) -> FxHashMap<StreamKey, bool> {
        self.by_port.remove(&port).unwrap_or_default()
    }
}
