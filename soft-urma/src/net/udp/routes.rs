//! What this host's routes say of each peer address.

use std::io;
use std::net::{IpAddr, UdpSocket};

use rustc_hash::FxHashMap;

use crate::net::link::udp_payload;
use crate::sync::monotonic_nanos;
use crate::sys;

/// The smallest MTU of IPv6, for a kernel that does not tell.
const SAFE_MTU: usize = 1280;
/// A route is looked up again after this long.
const LIFE_NANOS: u64 = 100_000_000;
/// Beyond this many addresses, all are forgotten.
const MAX_ROUTES: usize = 4096;

#[derive(Default)]
struct Route {
    /// The longest datagram, and when that was looked up.
    max_datagram: Option<(usize, u64)>,
    refuses_gso: bool,
}

pub(super) struct Routes {
    from: IpAddr,
    routes: FxHashMap<IpAddr, Route>,
    /// Some route refuses segmented sends.
    any_refuses_gso: bool,
}

impl Routes {
    pub(super) fn new(from: IpAddr) -> Self {
        Self {
            from,
            routes: FxHashMap::default(),
            any_refuses_gso: false,
        }
    }

    fn route(&mut self, to: IpAddr) -> &mut Route {
        if self.routes.len() >= MAX_ROUTES {
            self.routes.clear();
        }
        self.routes.entry(to).or_default()
    }

    pub(super) fn max_datagram(&mut self, to: IpAddr) -> io::Result<usize> {
        let (from, now) = (self.from, monotonic_nanos());
        let known = &mut self.route(to).max_datagram;
        if let Some((len, _)) = known.filter(|&(_, at)| now - at < LIFE_NANOS) {
            return Ok(len);
        }
        match look_up(from, to) {
            Ok(len) => Ok(known.insert((len, now)).0),
            // A process that has run out of descriptors must still meet new peers.
            Err(error) if is_shortage(&error) => {
                Ok(known.map_or(udp_payload(SAFE_MTU, to), |(len, _)| len))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn takes_gso(&self, to: IpAddr) -> bool {
        !(self.any_refuses_gso && self.routes.get(&to).is_some_and(|route| route.refuses_gso))
    }

    pub(super) fn note_gso_refused(&mut self, to: IpAddr) {
        self.any_refuses_gso = true;
        self.route(to).refuses_gso = true;
    }
}

fn look_up(from: IpAddr, to: IpAddr) -> io::Result<usize> {
    let socket = UdpSocket::bind((from, 0))?;
    if from.is_loopback()
        && !to.is_loopback()
        && UdpSocket::bind((to, 0)).is_err_and(|error| !is_shortage(&error))
    {
        return Err(io::Error::other(
            "a loopback address reaches only this host",
        ));
    }
    // Connecting only looks up the route.
    socket.connect((to, 9))?;
    Ok(udp_payload(
        sys::path_mtu(&socket, to.is_ipv4()).unwrap_or(SAFE_MTU),
        to,
    ))
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS)
    )
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_refused_batch_turns_gso_off_for_its_peer_alone() {
        let [own, refusing, other] = [1, 2, 3].map(|last| IpAddr::from([127, 0, 0, last]));
        let mut routes = Routes::new(own);
        routes.note_gso_refused(refusing);
        assert_eq!(
            [refusing, other].map(|to| routes.takes_gso(to)),
            [false, true]
        );
    }
}
