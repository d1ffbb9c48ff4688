//! The channels of a context, and the ways to find one.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use rustc_hash::{FxHashMap, FxHashMapSeed, FxSeededState};
use slotmap::SlotMap;

use super::channel::Channel;
use crate::time::Instant;

slotmap::new_key_type! { pub(in crate::engine) struct ChannelKey; }

/// Most channels of a context.
pub(super) const MAX_CHANNELS: usize = 4096;
/// How many channels one search for an idle one looks at.
const SEARCH: usize = 32;

struct Entry {
    channel: Channel,
    /// The ports whose routes have led to it.
    routed_ports: Vec<u16>,
    /// Another channel may lead to the same context, because both sides opened at once.
    has_twin: bool,
    is_touched: bool,
}

pub(super) struct Directory {
    entries: SlotMap<ChannelKey, Entry>,
    /// Peers choose the keys of this map, so its hash is seeded.
    by_incarnation: FxHashMapSeed<u64, ChannelKey>,
    by_first_port: FxHashMap<SocketAddr, Vec<ChannelKey>>,
    /// Who answered, or opened a channel, from the port of a queue.
    routes: FxHashMap<SocketAddr, ChannelKey>,
    /// The order in which channels are searched for an idle one. Some keys are stale.
    rotation: VecDeque<ChannelKey>,
    /// Channels that may have something to send.
    touched: Vec<ChannelKey>,
}

impl Directory {
    pub(super) fn new(seed: usize) -> Self {
        Self {
            entries: SlotMap::default(),
            by_incarnation: FxHashMapSeed::with_hasher(FxSeededState::with_seed(seed)),
            by_first_port: FxHashMap::default(),
            routes: FxHashMap::default(),
            rotation: VecDeque::new(),
            touched: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn keys(&self) -> Vec<ChannelKey> {
        self.entries.keys().collect()
    }

    pub(super) fn get(&self, key: ChannelKey) -> Option<&Channel> {
        self.entries.get(key).map(|entry| &entry.channel)
    }

    pub(super) fn get_mut(&mut self, key: ChannelKey) -> Option<&mut Channel> {
        self.entries.get_mut(key).map(|entry| &mut entry.channel)
    }

    /// The channel, which will be looked at by the next transmission.
    #[inline]
    pub(super) fn touch(&mut self, key: ChannelKey) -> Option<&mut Channel> {
        let entry = self.entries.get_mut(key)?;
        if !std::mem::replace(&mut entry.is_touched, true) {
            self.touched.push(key);
        }
        Some(&mut entry.channel)
    }

    pub(super) fn any_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    pub(super) fn next_touched(&mut self) -> Option<ChannelKey> {
        loop {
            let key = self.touched.pop()?;
            if let Some(entry) = self.entries.get_mut(key) {
                entry.is_touched = false;
                return Some(key);
            }
        }
    }

    pub(super) fn with_incarnation(&self, incarnation: u64) -> Option<ChannelKey> {
        self.by_incarnation.get(&incarnation).copied()
    }

    /// The channels to all who have had this first port.
    fn at(&self, address: SocketAddr) -> impl Iterator<Item = ChannelKey> {
        self.by_first_port
            .get(&address)
            .into_iter()
            .flatten()
            .copied()
    }

    /// Those of them that were open before `time`, and that `is_stale` picks by their identity.
    pub(super) fn open_before(
        &self,
        address: SocketAddr,
        time: Instant,
        is_stale: impl Fn(u64) -> bool,
    ) -> Vec<ChannelKey> {
        let is_old = |channel: &Channel| {
            channel.open_since().is_some_and(|since| since < time)
                && is_stale(channel.peer().identity)
        };
        self.at(address).filter(|&key| is_old(&self[key])).collect()
    }

    /// The channel that new streams to a context take.
    ///
    /// Of twins, both sides settle on the lower, so that answers find rides. But a request must not
    /// overtake an earlier one (TMO-8), so a channel is left only once none can be on its way there.
    pub(super) fn to_context(&self, address: SocketAddr, identity: u64) -> Option<ChannelKey> {
        (self
            .at(address)
            .filter(|&key| self[key].peer().identity == identity))
        .min_by_key(|&key| (!self[key].carries_requests(), self[key].incarnation()))
    }

    /// The channel to whoever was last seen to own a queue's port.
    #[inline]
    pub(super) fn route(&self, port: SocketAddr) -> Option<ChannelKey> {
        let key = *self.routes.get(&port)?;
        let Entry {
            channel, has_twin, ..
        } = &self.entries[key];
        match has_twin {
            true => self.to_context(channel.peer().address, channel.peer().identity),
            false => Some(key),
        }
    }

    pub(super) fn add_route(&mut self, port: SocketAddr, key: ChannelKey) {
        let ports = &mut self.entries[key].routed_ports;
        if let Err(index) = ports.binary_search(&port.port()) {
            ports.insert(index, port.port());
        }
        self.routes.insert(port, key);
    }

    pub(super) fn forget_route(&mut self, port: SocketAddr) {
        self.routes.remove(&port);
    }

    pub(super) fn insert(&mut self, channel: Channel) -> ChannelKey {
        let (peer, incarnation) = (channel.peer(), channel.incarnation());
        let twin = self.to_context(peer.address, peer.identity);
        if let Some(twin) = twin {
            self.entries[twin].has_twin = true;
        }
        let key = self.entries.insert(Entry {
            channel,
            routed_ports: Vec::new(),
            has_twin: twin.is_some(),
            is_touched: false,
        });
        self.by_incarnation.insert(incarnation, key);
        self.by_first_port
            .entry(peer.address)
            .or_default()
            .push(key);
        if self.rotation.len() > 2 * self.entries.len() {
            self.rotation.retain(|&key| self.entries.contains_key(key));
        }
        self.rotation.push_back(key);
        self.touch(key);
        key
    }

    pub(super) fn remove(&mut self, key: ChannelKey) -> Option<Channel> {
        let Entry {
            channel,
            routed_ports,
            ..
        } = self.entries.remove(key)?;
        let address = channel.peer().address;
        self.by_incarnation.remove(&channel.incarnation());
        if let Some(keys) = self.by_first_port.get_mut(&address) {
            keys.retain(|&other| other != key);
            if keys.is_empty() {
                self.by_first_port.remove(&address);
            }
        }
        for port in routed_ports
            .into_iter()
            .map(|port| SocketAddr::new(address.ip(), port))
        {
            if self.routes.get(&port) == Some(&key) {
                self.routes.remove(&port);
            }
        }
        Some(channel)
    }

    /// The one that `rank` puts highest, among the next few in turn. `None` rules one out.
    pub(super) fn find_idle<R: Ord>(
        &mut self,
        rank: impl Fn(ChannelKey, &Channel) -> Option<R>,
    ) -> Option<ChannelKey> {
        let mut best = None;
        for _ in 0..SEARCH.min(self.rotation.len()) {
            let key = self.rotation.pop_front()?;
            if let Some(entry) = self.entries.get(key) {
                self.rotation.push_back(key);
                best = best.max(rank(key, &entry.channel).map(|rank| (rank, key)));
            }
        }
        best.map(|(_, key)| key)
    }

    #[cfg(any(test, fuzzing))]
    pub(super) fn audit(&self) {
        assert!(self.len() <= MAX_CHANNELS);
        assert_eq!(self.by_incarnation.len(), self.len());
        assert_eq!(
            self.by_first_port.values().map(Vec::len).sum::<usize>(),
            self.len()
        );
        assert!(
            self.routes
                .values()
                .all(|&key| self.entries.contains_key(key))
        );
        assert!(self.rotation.len() <= 2 * MAX_CHANNELS + 1);
    }
}

impl Index<ChannelKey> for Directory {
    type Output = Channel;

    fn index(&self, key: ChannelKey) -> &Channel {
        &self.entries[key].channel
    }
}

impl IndexMut<ChannelKey> for Directory {
    fn index_mut(&mut self, key: ChannelKey) -> &mut Channel {
        &mut self.entries[key].channel
    }
}
