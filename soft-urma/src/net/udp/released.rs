//! Ports that this process has just given up.
//!
//! While any thread is between fork and exec, its child holds a copy of every socket. A port that
//! was closed meanwhile stays taken until the exec, so whoever wants it back must wait a little.

use std::hash::BuildHasher;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxBuildHasher;

use crate::sync::global::AtomicU64;
use crate::sync::monotonic_nanos;

/// How long after its release a port is waited for.
const GRACE_NANOS: u64 = 1_000_000_000;

/// When the grace of each address ends, by its hash. There is no lock for a forked child to inherit.
static GRACE_ENDS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

fn grace_end(address: SocketAddr) -> &'static AtomicU64 {
    &GRACE_ENDS[FxBuildHasher.hash_one(address) as usize % GRACE_ENDS.len()]
}

pub(super) fn note_released(address: SocketAddr) {
    grace_end(address).store(monotonic_nanos() + GRACE_NANOS, Relaxed);
}

pub(super) fn note_bound(address: SocketAddr) {
    grace_end(address).store(0, Relaxed);
}

/// Whether the address may be held only by a copy of our own closed socket.
pub(super) fn was_just_released(address: SocketAddr) -> bool {
    monotonic_nanos() < grace_end(address).load(Relaxed)
}
