//! The streams of a context, and where each stands. One lasts only while it has requests.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use rustc_hash::FxHashMap;
use slotmap::{Key, KeyData, SecondaryMap, SlotMap};
use urma_provider_api::JettyId;

use super::stream::Stream;
use crate::engine::peers::{ChannelKey, Peers};
use crate::engine::send::SqKey;
use crate::time::Instant;

slotmap::new_key_type! {
    /// Also a stream's id on the wire, since its generation keeps it from being reused.
    pub(super) struct StreamKey;
}

/// So many ended streams keep their memory for new ones.
const MAX_SPARE: usize = 1024;

impl StreamKey {
    pub(super) fn from_wire(id: u64) -> Self {
        KeyData::from_ffi(id).into()
    }

    pub(super) fn to_wire(self) -> u64 {
        self.data().as_ffi()
    }
}

/// Where a stream goes, and how it stands there.
#[derive(Clone, Copy)]
pub(super) struct Course {
    pub(super) queue: SqKey,
    pub(super) target: JettyId,
    /// That of the target's id.
    pub(super) port: SocketAddr,
    /// `None` while its HELLO is out.
    pub(super) channel: Option<ChannelKey>,
    /// Among the streams of its channel.
    pub(super) place: usize,
    /// It has a turn on its channel, or waits for the channel's caps.
    pub(super) is_listed: bool,
    /// It fails once its peer has been unheard for `timeout`, from here at the earliest.
    pub(super) waiting_since: Instant,
    pub(super) timeout: Duration,
    /// Not before this, if its peer was found to be waiting for a core.
    pub(super) spared_until: Instant,
    /// A WELCOME has counted as progress. Only the first does, or handshakes could go on for ever.
    pub(super) was_welcomed: bool,
}

impl Course {
    /// One that starts `now`, and has no channel yet.
    pub(super) fn new(
        queue: SqKey,
        target: JettyId,
        port: SocketAddr,
        timeout: Duration,
        now: Instant,
    ) -> Self {
        Self {
            queue,
            target,
            port,
            channel: None,
            place: 0,
            is_listed: false,
            waiting_since: now,
            timeout,
            spared_until: Instant::START,
            was_welcomed: false,
        }
    }

    /// The port from which it expects to hear.
    pub(super) fn peer(&self, peers: &Peers) -> SocketAddr {
        (self.channel.and_then(|channel| peers.peer(channel)))
            .map_or(self.port, |(address, _)| address)
    }
}

pub(super) struct Entry {
    pub(super) course: Course,
    pub(super) stream: Stream,
}

/// The streams of one queue. Most have one at a time, which needs no hashing.
#[derive(Default)]
struct OfQueue {
    first: Option<(JettyId, StreamKey)>,
    others: FxHashMap<JettyId, StreamKey>,
}

#[derive(Default)]
pub(super) struct Streams {
    entries: SlotMap<StreamKey, Entry>,
    by_queue: SecondaryMap<SqKey, OfQueue>,
    spare: Vec<Stream>,
}

impl Streams {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn get(&self, key: StreamKey) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(super) fn get_mut(&mut self, key: StreamKey) -> Option<&mut Entry> {
        self.entries.get_mut(key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (StreamKey, &Entry)> {
        self.entries.iter()
    }

    pub(super) fn courses_mut(&mut self) -> impl Iterator<Item = (StreamKey, &mut Course)> {
        self.entries
            .iter_mut()
            .map(|(key, entry)| (key, &mut entry.course))
    }

    #[inline]
    pub(super) fn find(&self, queue: SqKey, target: &JettyId) -> Option<StreamKey> {
        let streams = self.by_queue.get(queue)?;
        match &streams.first {
            Some((first, key)) if first == target => Some(*key),
            _ if streams.others.is_empty() => None,
            _ => streams.others.get(target).copied(),
        }
    }

    pub(super) fn of_queue(&self, queue: SqKey) -> Vec<StreamKey> {
        let Some(OfQueue { first, others }) = self.by_queue.get(queue) else {
            return Vec::new();
        };
        first
            .iter()
            .map(|&(_, key)| key)
            .chain(others.values().copied())
            .collect()
    }

    #[inline]
    pub(super) fn insert(&mut self, course: Course) -> StreamKey {
        let stream = self.spare.pop().unwrap_or_default();
        let key = self.entries.insert(Entry { course, stream });
        if let Some(streams) = self.by_queue.entry(course.queue) {
            match streams.or_default() {
                OfQueue {
                    first: first @ None,
                    ..
                } => *first = Some((course.target, key)),
                OfQueue { others, .. } => _ = others.insert(course.target, key),
            }
        }
        key
    }

    #[inline]
    pub(super) fn remove(&mut self, key: StreamKey) {
        let Some(Entry { course, mut stream }) = self.entries.remove(key) else {
            return;
        };
        let streams = &mut self.by_queue[course.queue];
        if streams.first.take_if(|(_, first)| *first == key).is_none() {
            streams.others.remove(&course.target);
        }
        if self.spare.len() < MAX_SPARE {
            stream.reset();
            self.spare.push(stream);
        }
    }
}

impl Index<StreamKey> for Streams {
    type Output = Entry;

    fn index(&self, key: StreamKey) -> &Entry {
        &self.entries[key]
    }
}

impl IndexMut<StreamKey> for Streams {
    fn index_mut(&mut self, key: StreamKey) -> &mut Entry {
        &mut self.entries[key]
    }
}
