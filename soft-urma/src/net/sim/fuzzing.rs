//! What the targets in `fuzz/` need beyond the API. It exists only under `--cfg fuzzing`.

use std::net::SocketAddr;

use super::Network;
use crate::wire::datagram::{self, Body};
use crate::wire::frame::Frame;

/// A datagram's source, destination and bytes.
pub type Datagram = (SocketAddr, SocketAddr, Vec<u8>);

/// Takes all datagrams off the wires.
pub fn intercept(network: &Network) -> Vec<Datagram> {
    network.0.wires.lock().intercept().collect()
}

/// Puts a datagram on the wires.
pub fn inject(network: &Network, (from, to, bytes): Datagram) {
    let now = network.0.clock.now();
    network.0.wires.lock().send(now, from, to, bytes);
}

/// Panics if a context's state is over its limits, or miscounted.
pub fn audit(network: &Network) {
    for context in network.0.contexts() {
        context.audit();
    }
}

/// Decodes a datagram and its frames. Panics unless all that decodes survives being encoded again.
pub fn decode(bytes: &[u8]) {
    _ = datagram::parse(bytes, true);
    let Ok((incarnation, body)) = datagram::parse(bytes, false) else {
        return;
    };
    let mut again = Vec::new();
    datagram::emit(incarnation, &body, &mut again);
    datagram::seal(&mut again);
    assert!(again.len() <= bytes.len());
    assert!(datagram::parse(&again, true) == Ok((incarnation, body)));

    let Body::Data(_, _, mut frames) = body else {
        return;
    };
    let mut left = frames.len();
    while let Some((frame, payload)) = Frame::parse(&mut frames) {
        again.clear();
        frame.emit(payload.len(), &mut again);
        assert_eq!(again.len(), frame.head_len());
        again.extend_from_slice(payload);
        assert_eq!(again.len(), left - frames.len());
        assert!(Frame::parse(&mut &again[..]) == Some((frame, payload)));
        left = frames.len();
    }
}
