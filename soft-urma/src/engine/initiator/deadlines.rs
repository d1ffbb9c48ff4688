//! `err_timeout`: when a stream's peer has been unheard for too long.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::streams::{Course, StreamKey, Streams};
use crate::engine::peers::Peers;
use crate::net::Link;
use crate::time::Instant;

/// Each look visits every stream, so looks are this far apart, and further among many streams.
const GRAIN: Duration = Duration::from_millis(1);
const GRAIN_PER_STREAM: Duration = Duration::from_micros(1);
/// How long datagrams that wait in our own socket may put a deadline off.
const LONGEST_BACKLOG: Duration = Duration::from_secs(1);
/// A NIC answers for a process that is waiting for a core. So a peer on this host that has yet to
/// read our datagrams is waited for this long for each thread that wants a core, within limits.
const UNSCHEDULED: Duration = Duration::from_secs(1);
const HIGHEST_LOAD: u32 = 16;

/// How long a request may go without progress: the longer of the two readings of `err_timeout`.
pub(super) fn timeout(err_timeout: u8) -> Duration {
    const KERNEL_STEPS_MS: [u64; 4] = [128, 1000, 8000, 64_000]; // TMO-2
    let documented = Duration::from_nanos(4096 << err_timeout); // TMO-1
    documented.max(Duration::from_millis(
        KERNEL_STEPS_MS[usize::from(err_timeout / 8)],
    ))
}

fn unheard_since(course: &Course, peers: &Peers) -> Instant {
    let since = course.waiting_since;
    course
        .channel
        .map_or(since, |channel| peers.unheard_since(channel, since))
}

pub(super) struct Deadlines {
    /// No stream's is before this.
    next: Instant,
}

impl Deadlines {
    pub(super) fn new() -> Self {
        Self {
            next: Instant::NEVER,
        }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    pub(super) fn watch(&mut self, course: &Course) {
        self.next
            .bring_forward(course.waiting_since + course.timeout);
    }

    /// This process could not listen for so long, and its peers may have been stopped with it.
    pub(super) fn forgive(&self, pause: Duration, streams: &mut Streams, peers: &Peers) {
        for (_, course) in streams.courses_mut() {
            course.waiting_since = unheard_since(course, peers) + pause;
        }
    }

    /// The streams whose time is up. `drained` says that no datagram waits, which might avert that.
    pub(super) fn expired(
        &mut self,
        streams: &mut Streams,
        peers: &Peers,
        link: &dyn Link,
        drained: bool,
        now: Instant,
    ) -> Vec<StreamKey> {
        let mut expired = Vec::new();
        if self.next > now {
            return expired;
        }
        let mut next = Instant::NEVER;
        let mut loads = FxHashMap::default();
        for (key, course) in streams.courses_mut() {
            let since = unheard_since(course, peers);
            let mut deadline = (since + course.timeout).max(course.spared_until);
            if deadline <= now && now < since + HIGHEST_LOAD * UNSCHEDULED {
                let peer = course.peer(peers);
                let look = || link.load_on_unscheduled(peer);
                if let Some(load) = *loads.entry(peer).or_insert_with(look) {
                    course.spared_until = since + load.clamp(1, HIGHEST_LOAD) * UNSCHEDULED;
                    deadline = deadline.max(course.spared_until);
                }
            }
            match deadline <= now && (drained || now.since(deadline) >= LONGEST_BACKLOG) {
                true => expired.push(key),
                false => next.bring_forward(deadline),
            }
        }
        self.next = next.max(now + GRAIN.max(GRAIN_PER_STREAM * streams.len() as u32));
        expired
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn err_timeout_is_the_longer_of_its_two_readings() {
        let millis = [0, 7, 8, 17, 21, 23, 24, 31].map(|code| timeout(code).as_millis());
        assert_eq!(
            millis,
            [128, 128, 1000, 8000, 8589, 34_359, 68_719, 8_796_093]
        );
    }
}
