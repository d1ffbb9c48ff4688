//! Ports that this process has just given up.
//!
//! While any thread is between fork and exec, its child holds a copy of every socket. A port that
//! was closed meanwhile stays taken until the exec, so whoever wants it back must wait a little.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long after its release a port is waited for.
const GRACE: Duration = Duration::from_secs(1);

/// Only ever tried, since a forked child may have inherited it locked.
static RELEASED: Mutex<Vec<(SocketAddr, Instant)>> = Mutex::new(Vec::new());

pub(super) fn note_released(address: SocketAddr) {
    if let Some(mut released) = RELEASED.try_lock_for(GRACE) {
        let now = Instant::now();
        released.retain(|&(_, until)| now < until);
        released.push((address, now + GRACE));
    }
}

pub(super) fn note_bound(address: SocketAddr) {
    if let Some(mut released) = RELEASED.try_lock_for(GRACE) {
        released.retain(|&(other, _)| other != address);
    }
}

fn was_just_released(address: SocketAddr) -> bool {
    RELEASED.try_lock_for(GRACE).is_some_and(|released| {
        let now = Instant::now();
        (released.iter()).any(|&(other, until)| other == address && now < until)
    })
}

/// Repeats `bind` while the address may be held only by a copy of our own closed socket.
pub(super) fn reclaim(
    address: SocketAddr,
    mut bind: impl FnMut() -> io::Result<()>,
) -> io::Result<()> {
    loop {
        match bind() {
            Err(error) if error.kind() == ErrorKind::AddrInUse && was_just_released(address) => {
                std::thread::sleep(Duration::from_micros(200))
            }
            result => return result,
        }
    }
}
