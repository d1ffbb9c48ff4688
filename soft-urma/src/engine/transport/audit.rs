//! Recounts what the transport keeps count of, for tests and fuzzers.

use super::handshake::MAX_CHANNELS;
use super::incoming::MAX_HELD_BYTES;
use super::responder::{Inbound, MAX_INBOUND};
use crate::engine::Engine;

impl Engine {
    /// Panics if state is over a limit, or escapes the count that the limit is checked against.
    pub(crate) fn audit(&self) {
        let transport = &self.transport;
        let channels = &transport.channels;
        assert!(channels.len() <= MAX_CHANNELS);
        assert_eq!(transport.by_incarnation.len(), channels.len());
        assert!(
            transport
                .by_peer
                .values()
                .all(|&key| channels.contains_key(key))
        );
        assert!(
            transport
                .routes
                .values()
                .all(|peer| transport.by_peer.contains_key(peer))
        );
        assert_eq!(transport.by_target.len(), transport.streams.len());

        let held = channels
            .values()
            .map(|channel| channel.receiver.held_bytes());
        assert_eq!(transport.held_bytes, held.sum::<usize>());
        assert!(transport.held_bytes <= MAX_HELD_BYTES + (1 << 20));

        assert!(transport.inbound.len() <= MAX_INBOUND);
        assert!(
            transport
                .inbound
                .keys()
                .all(|key| channels.contains_key(key.0))
        );
        for key in self
            .recv_queues
            .values()
            .flat_map(|queue| queue.waiting.values())
        {
            assert!(matches!(
                transport.inbound.get(key),
                Some(Inbound::NotReady(..))
            ));
        }

        for (key, channel) in channels {
            let inbound = transport.inbound.keys().filter(|inbound| inbound.0 == key);
            assert_eq!(channel.inbound as usize, inbound.count());
            let streams = transport
                .streams
                .values()
                .filter(|stream| stream.channel == Some(key));
            assert_eq!(channel.streams as usize, streams.clone().count());
            let listed = streams.filter(|stream| stream.listed).count();
            assert_eq!(channel.ready.len() + channel.throttled.len(), listed);
            assert!(channel.streams > 0 || (channel.unanswered, channel.unfetched) == (0, 0));
            assert!(!channel.is_overrun());
        }
    }
}
