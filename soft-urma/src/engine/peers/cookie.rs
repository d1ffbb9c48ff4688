//! Proof that a peer receives at its address, before it costs us any state.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::net::SocketAddr;
use std::time::Duration;

use rustc_hash::FxHashSet;
use siphasher::sip::SipHasher24;

use crate::time::Instant;
use crate::wire::datagram::Cookie;

pub(in crate::engine) const COOKIE_LIFE: Duration = Duration::from_secs(15);
/// Most channels that may be opened to us within one cookie's life.
const MAX_SPENT: usize = 65_536;

pub(super) struct Cookies {
    key: [u8; 16],
    /// A cookie opens one channel, once: otherwise a late OPEN could replay its requests.
    spent: FxHashSet<u64>,
    expiries: VecDeque<(Instant, u64)>,
}

impl Cookies {
    pub(super) fn new(key: [u8; 16]) -> Self {
        Self {
            key,
            spent: FxHashSet::default(),
            expiries: VecDeque::new(),
        }
    }

    pub(super) fn make(&self, peer: SocketAddr, incarnation: u64, now: Instant) -> Cookie {
        self.sign(peer, incarnation, now.nanos())
    }

    fn sign(&self, peer: SocketAddr, incarnation: u64, made_at: u64) -> Cookie {
        let mut mac = SipHasher24::new_with_key(&self.key);
        (peer.ip(), peer.port(), incarnation, made_at).hash(&mut mac);
        Cookie {
            made_at: made_at.into(),
            mac: mac.finish().into(),
        }
    }

    pub(super) fn is_good(
        &self,
        cookie: &Cookie,
        peer: SocketAddr,
        incarnation: u64,
        now: Instant,
    ) -> bool {
        *cookie == self.sign(peer, incarnation, cookie.made_at.get())
            && now < made_at(cookie) + COOKIE_LIFE
            && !self.spent.contains(&cookie.mac.get())
    }

    /// False if too many have been spent lately to remember another.
    pub(super) fn spend(&mut self, cookie: &Cookie, now: Instant) -> bool {
        while let Some(&(_, mac)) = self.expiries.front().filter(|(expiry, _)| *expiry <= now) {
            self.spent.remove(&mac);
            self.expiries.pop_front();
        }
        let has_room = self.expiries.len() < MAX_SPENT;
        if has_room {
            self.spent.insert(cookie.mac.get());
            self.expiries
                .push_back((now + COOKIE_LIFE, cookie.mac.get()));
        }
        has_room
    }
}

pub(super) fn made_at(cookie: &Cookie) -> Instant {
    Instant::from_nanos(cookie.made_at.get())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_is_good_for_one_address_and_incarnation_once_and_briefly() {
        let (peer, other) = (
            "127.0.0.1:1".parse().unwrap(),
            "127.0.0.1:2".parse().unwrap(),
        );
        let (mut cookies, now) = (Cookies::new([7; 16]), Instant::START);
        let cookie = cookies.make(peer, 5, now);
        assert!(cookies.is_good(&cookie, peer, 5, now));
        assert!(!cookies.is_good(&cookie, other, 5, now));
        assert!(!cookies.is_good(&cookie, peer, 7, now));
        assert!(!cookies.is_good(&cookie, peer, 5, now + COOKIE_LIFE));
        assert!(!Cookies::new([8; 16]).is_good(&cookie, peer, 5, now));
        assert!(cookies.spend(&cookie, now));
        assert!(!cookies.is_good(&cookie, peer, 5, now));
    }

    #[test]
    fn at_most_65536_are_spent_in_15_seconds() {
        let mut cookies = Cookies::new([7; 16]);
        let mut spend = |mac: u64, now| {
            cookies.spend(
                &Cookie {
                    mac: mac.into(),
                    ..Cookie::default()
                },
                now,
            )
        };
        assert!((0..65_536).all(|mac| spend(mac, Instant::START)));
        assert!(!spend(65_536, Instant::START));
        assert!(spend(65_536, Instant::START + Duration::from_secs(15)));
    }
}
