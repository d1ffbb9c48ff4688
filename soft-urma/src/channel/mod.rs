//! Reliable, ordered delivery of packets between two contexts. Knows nothing of what they carry.

mod congestion;
mod receiver;
mod rtt;
mod sender;

pub(crate) use receiver::{Accepted, Receiver};
pub(crate) use sender::{Packet, Sender};

/// How far packet numbers may run ahead of the first missing one.
const MAX_SPAN_PACKETS: usize = 8192;
/// The same, in bytes.
const MAX_SPAN_BYTES: usize = 8 << 20;
/// The most that is ever in flight. More would only push the data out of the CPU's caches.
pub(crate) const MAX_WINDOW: usize = 2 << 20;

/// What a datagram is taken to cost in a socket buffer, which also pays for its bookkeeping.
fn cost(len: usize) -> usize {
    len + len.min(1024) + 768
}
