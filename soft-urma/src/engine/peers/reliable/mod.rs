//! Reliable, ordered delivery of packets between two contexts. Knows nothing of what they carry.

mod congestion;
mod packet;
mod pieces;
mod receiver;
mod rtt;
mod sender;

pub(in crate::engine) use packet::Draft;
pub(super) use packet::Packet;
pub(super) use receiver::{Accepted, Receiver};
pub(super) use sender::{News, Sender};

/// How far packet numbers may run ahead of the first missing one.
const MAX_SPAN_PACKETS: usize = 8192;
/// The same, in bytes.
const MAX_SPAN_BYTES: usize = 8 << 20;
/// The most that is in flight on a short path. More would only push the data out of the CPU's caches.
const MAX_WINDOW: usize = 2 << 20;

/// What a datagram is taken to cost in a socket buffer, which also pays for its bookkeeping.
pub(in crate::engine) fn cost(len: usize) -> usize {
    len + len.min(1024) + 768
}
