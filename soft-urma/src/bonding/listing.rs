//! What a peer must know of a bonding device's queue or segment to reach it on each member.

use urma_provider_api::{Access, Eid, JettyId, Seg, TokenPolicy};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// The length of the segment that probes write to.
pub(super) const HEALTH_SEG_LEN: u64 = 4096;

/// A jetty or JFR of a bonding device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueListing {
    /// Whether its context numbers messages, and filters repeats.
    pub msn: bool,
    /// The members that its context has open.
    pub context_members: Vec<u8>,
    /// The members that it uses.
    pub members: Vec<MemberQueue>,
}

/// A queue on one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemberQueue {
    /// The member's index.
    pub index: u8,
    /// The queue's address there.
    pub id: JettyId,
    /// Where probes of that path may write.
    pub health: Option<Seg>,
}

/// A segment of a bonding device, by member index.
pub type SegListing = Vec<(u8, Seg)>;

/// Either kind of listing, as the directory holds it. Peers supply these bytes.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Record {
    /// A queue's `msn`, or a segment's token policy.
    mode: u8,
    count: u8,
    entries: [Entry; 6],
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Entry {
    index: u8,
    eid: [u8; 16],
    queue_id: U32,
    /// Of the segment, or of a queue's segment for probes.
    token_id: U32,
    /// 0 if there is no such segment.
    va: U64,
}

impl Record {
    fn new(mode: u8, entries: impl Iterator<Item = (u8, JettyId, Option<Seg>)>) -> Self {
        let mut record = Self::new_zeroed();
        record.mode = mode;
        for (slot, (index, id, seg)) in record.entries.iter_mut().zip(entries) {
            let seg = seg.unwrap_or_default();
            *slot = Entry {
                index,
                eid: id.eid.0,
                queue_id: id.id.into(),
                token_id: seg.token_id.into(),
                va: seg.va.into(),
            };
            record.count += 1;
        }
        record
    }

    pub(super) fn of_queue(listing: &QueueListing) -> Self {
        let members = listing.members.iter();
        let entries = members.map(|queue| (queue.index, queue.id, queue.health));
        Self::new(listing.msn.into(), entries)
    }

    pub(super) fn of_seg(listing: &SegListing, policy: TokenPolicy) -> Self {
        let entry = |&(index, seg): &(u8, Seg)| (index, JettyId::new(seg.eid, 0, 0), Some(seg));
        Self::new(policy.raw() as u8, listing.iter().map(entry))
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().take(self.count.into())
    }

    pub(super) fn to_queue(self) -> QueueListing {
        let mut health = Seg::default();
        health.len = HEALTH_SEG_LEN;
        health.access = Access::READ | Access::WRITE;
        let member = |entry: &Entry| MemberQueue {
            index: entry.index,
            id: JettyId::new(Eid(entry.eid), 0, entry.queue_id.get()),
            health: (entry.va != 0).then(|| entry.locate(health)),
        };
        QueueListing {
            msn: self.mode != 0,
            context_members: Vec::new(),
            members: self.entries().map(member).collect(),
        }
    }

    /// `seg` is the importer's copy of the bonding device's own descriptor.
    pub(super) fn to_seg(self, mut seg: Seg) -> SegListing {
        seg.token_policy = TokenPolicy::from_raw(self.mode.into()).unwrap_or_default();
        let entries = self.entries();
        entries
            .map(|entry| (entry.index, entry.locate(seg)))
            .collect()
    }
}

impl Entry {
    fn locate(&self, mut seg: Seg) -> Seg {
        seg.eid = Eid(self.eid);
        seg.token_id = self.token_id.get();
        seg.va = self.va.get();
        seg
    }
}
