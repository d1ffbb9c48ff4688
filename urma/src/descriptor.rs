//! What peers exchange in order to import each other's queues and segments.
//!
//! The byte formats are fixed for ever; `docs/connections.md` has them.

use urma_provider_api::{OrderType, RJetty, Seg, SegFlags, TargetType, TokenPolicy, TpType};
use zerocopy::network_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Access, Eid, Error, GroupPolicy, JettyId, Result, Token, TransMode};

/// Describes a JFR, jetty or jetty group to a peer. It holds the token, so treat it as a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueDescriptor {
    /// Its address, kind and mode.
    pub queue: RJetty,
    /// What senders must show, if its policy asks for it.
    pub token: Token,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct QueueBytes {
    tag: u8,
    target_type: u8,
    trans_mode: u8,
    order_type: u8,
    token_policy: u8,
    group_policy: u8,
    tp_type: u8,
    share_tp: u8,
    eid: [u8; 16],
    uasid: U32,
    id: U32,
    token: U32,
}

impl QueueDescriptor {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const LEN: usize = 36;
    const TAG: u8 = b'Q';

    /// Describes a queue that is known by other means, such as a well-known id.
    pub const fn new(queue: RJetty, token: Token) -> Self {
        Self { queue, token }
    }

    /// The form to send to a peer, which is the same on every host.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let queue = &self.queue;
        zerocopy::transmute!(QueueBytes {
            tag: Self::TAG,
            target_type: queue.target_type.raw() as u8,
            trans_mode: queue.trans_mode.raw() as u8,
            order_type: queue.order_type.raw() as u8,
            token_policy: queue.token_policy.raw() as u8,
            group_policy: queue.policy.raw() as u8,
            tp_type: queue.tp_type.raw() as u8,
            share_tp: queue.share_tp.into(),
            eid: queue.id.eid.0,
            uasid: queue.id.uasid.into(),
            id: queue.id.id.into(),
            token: self.token.0.into(),
        })
    }

    /// Reads what a peer sent. Anything else is EINVAL.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let raw: QueueBytes = parse("queue", Self::TAG, bytes)?;
        let mut queue = RJetty::new(
            JettyId::new(Eid(raw.eid), raw.uasid.get(), raw.id.get()),
            field("kind", raw.target_type, TargetType::from_raw)?,
            field("mode", raw.trans_mode, TransMode::from_raw)?,
        );
        queue.order_type = field("order type", raw.order_type, OrderType::from_raw)?;
        queue.token_policy = field("token policy", raw.token_policy, TokenPolicy::from_raw)?;
        queue.policy = field("group policy", raw.group_policy, GroupPolicy::from_raw)?;
        queue.tp_type = field("path type", raw.tp_type, TpType::from_raw)?;
        queue.share_tp = raw.share_tp != 0;
        Ok(Self::new(queue, Token(raw.token.get())))
    }
}

/// Describes a segment to a peer. It holds the token, so treat it as a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentDescriptor {
    /// Its owner, range and rights.
    pub seg: Seg,
    /// What peers must show, if its policy asks for it.
    pub token: Token,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct SegmentBytes {
    tag: u8,
    access: u8,
    token_policy: u8,
    flags: u8,
    eid: [u8; 16],
    uasid: U32,
    va: U64,
    len: U64,
    token_id: U32,
    token: U32,
}

impl SegmentDescriptor {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const LEN: usize = 48;
    const TAG: u8 = b'S';

    /// Describes a segment that is known by other means.
    pub const fn new(seg: Seg, token: Token) -> Self {
        Self { seg, token }
    }

    /// The form to send to a peer, which is the same on every host.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let seg = &self.seg;
        zerocopy::transmute!(SegmentBytes {
            tag: Self::TAG,
            access: seg.access.bits() as u8,
            token_policy: seg.token_policy.raw() as u8,
            flags: seg.flags.bits() as u8,
            eid: seg.eid.0,
            uasid: seg.uasid.into(),
            va: seg.va.into(),
            len: seg.len.into(),
            token_id: seg.token_id.into(),
            token: self.token.0.into(),
        })
    }

    /// Reads what a peer sent. Anything else is EINVAL.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let raw: SegmentBytes = parse("segment", Self::TAG, bytes)?;
        let mut seg = Seg::default();
        seg.access = field("access", raw.access, Access::from_bits)?;
        seg.token_policy = field("token policy", raw.token_policy, TokenPolicy::from_raw)?;
        seg.flags = field("flags", raw.flags, SegFlags::from_bits)?;
        seg.eid = Eid(raw.eid);
        seg.uasid = raw.uasid.get();
        seg.va = raw.va.get();
        seg.len = raw.len.get();
        seg.token_id = raw.token_id.get();
        Ok(Self::new(seg, Token(raw.token.get())))
    }
}

/// A descriptor is the sequence of its bytes, whose format never changes.
#[cfg(feature = "serde")]
macro_rules! serde_as_bytes {
    ($($name:ident),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.to_bytes()[..].serialize(serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let bytes = Vec::<u8>::deserialize(deserializer)?;
                Self::from_bytes(&bytes).map_err(|error| serde::de::Error::custom(error.reason()))
            }
        }
    )*};
}

#[cfg(feature = "serde")]
serde_as_bytes!(QueueDescriptor, SegmentDescriptor);

fn parse<T: FromBytes>(kind: &str, tag: u8, bytes: &[u8]) -> Result<T> {
    let raw = T::read_from_bytes(bytes).map_err(|_| {
        let (expected, found) = (size_of::<T>(), bytes.len());
        Error::invalid(format!(
            "a {kind} descriptor has {expected} bytes, not {found}"
        ))
    })?;
    match bytes.first() == Some(&tag) {
        true => Ok(raw),
        false => Err(Error::invalid(format!("this is no {kind} descriptor"))),
    }
}

fn field<T>(name: &str, raw: u8, decode: fn(u32) -> Option<T>) -> Result<T> {
    decode(raw.into())
        .ok_or_else(|| Error::invalid(format!("the descriptor has an unknown {name}, {raw}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EID: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 10, 0, 0, 1];

    fn queue_bytes() -> Vec<u8> {
        let numbers = [0, 0, 0, 7, 0, 0, 4, 1, 1, 2, 3, 4];
        [&[b'Q', 1, 2, 3, 1, 0, 0, 0][..], &EID, &numbers].concat()
    }

    #[test]
    fn a_queue_descriptor_has_the_documented_bytes() {
        let id = JettyId::new(Eid(EID), 7, 1025);
        let mut queue = RJetty::new(id, TargetType::Jetty, TransMode::Rc);
        queue.order_type = OrderType::Ol;
        queue.token_policy = TokenPolicy::PlainText;
        let descriptor = QueueDescriptor::new(queue, Token(0x0102_0304));
        assert_eq!(descriptor.to_bytes()[..], queue_bytes());
        assert_eq!(QueueDescriptor::from_bytes(&queue_bytes()), Ok(descriptor));
    }

    #[test]
    fn a_segment_descriptor_has_the_documented_bytes() {
        let mut seg = Seg::default();
        seg.eid = Eid(EID);
        seg.uasid = 7;
        seg.va = 0x1000;
        seg.len = 0x20;
        seg.access = Access::READ | Access::WRITE;
        seg.token_policy = TokenPolicy::PlainText;
        seg.token_id = 9;
        let descriptor = SegmentDescriptor::new(seg, Token(0x0102_0304));
        let bytes = [
            &[b'S', 6, 1, 0][..],
            &EID,
            &[0, 0, 0, 7],
            &[0, 0, 0, 0, 0, 0, 0x10, 0],
            &[0, 0, 0, 0, 0, 0, 0, 0x20],
            &[0, 0, 0, 9, 1, 2, 3, 4],
        ]
        .concat();
        assert_eq!(descriptor.to_bytes()[..], bytes);
        assert_eq!(SegmentDescriptor::from_bytes(&bytes), Ok(descriptor));
    }

    #[test]
    fn a_damaged_descriptor_is_refused_with_its_fault() {
        let reason = |bytes: &[u8]| QueueDescriptor::from_bytes(bytes).unwrap_err().to_string();
        let mut bytes = queue_bytes();
        assert!(reason(&bytes[..35]).contains("36 bytes, not 35"));
        bytes[2] = 3;
        assert!(reason(&bytes).contains("unknown mode, 3"));
        bytes[0] = b'S';
        assert!(reason(&bytes).contains("no queue descriptor"));
    }
}
