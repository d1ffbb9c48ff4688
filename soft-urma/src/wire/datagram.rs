//! Datagrams: a header that no version may change, and a body by kind.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use super::frame::Message;
use super::{parts, put, take};

const MAGIC: [u8; 4] = *b"sURM";
pub(crate) const VERSION: u8 = 1;

const CHECKSUM_AT: std::ops::Range<usize> = 8..12;
/// Everything in a DATA datagram before its frames.
pub(crate) const DATA_HEADER_LEN: usize =
    size_of::<Header>() + size_of::<Feedback>() + size_of::<Numbers>();
/// Most ranges in an ACK; they fit the smallest datagram.
pub(crate) const MAX_RANGES: usize = 56;

mod kind {
    pub(super) const VERSION: u8 = 0;
    pub(super) const HELLO: u8 = 1;
    pub(super) const WELCOME: u8 = 2;
    pub(super) const OPEN: u8 = 3;
    pub(super) const DATA: u8 = 4;
    pub(super) const ACK: u8 = 5;
    pub(super) const PING: u8 = 6;
    pub(super) const CLOSE: u8 = 7;
    pub(super) const UM: u8 = 8;
}

parts! {
    struct Header {
        magic: [u8; 4],
        version: u8,
        kind: u8,
        reserved: U16,
        checksum: U32,
        incarnation: U64,
    }

    /// Who a context is, and the proof that it answered a HELLO.
    pub(crate) struct Greeting {
        pub(crate) identity: U64,
        pub(crate) uasid: U32,
        /// The port that carries all its reliable traffic.
        pub(crate) first_port: U16,
        pub(crate) reserved: U16,
        pub(crate) cookie: Cookie,
    }

    pub(crate) struct Cookie {
        /// When it was made, in milliseconds on its maker's clock.
        pub(crate) made_at: U64,
        pub(crate) mac: U64,
    }

    /// What a receiver tells its sender.
    pub(crate) struct Feedback {
        /// The first packet that it lacks.
        pub(crate) ack: U32,
        /// The highest stamp that it has seen.
        pub(crate) echo: U32,
        /// The cost that the sender may have in flight.
        pub(crate) window: U32,
        /// Microseconds since that stamp came.
        pub(crate) delay: U16,
        /// Non-zero if it holds packets beyond those that this datagram lists.
        pub(crate) truncated: u8,
        pub(crate) reserved: u8,
    }

    pub(crate) struct Numbers {
        pub(crate) packet: U32,
        /// Counts transmissions, so that a repeated packet can be told from the first.
        pub(crate) stamp: U32,
        /// Non-zero to ask for an acknowledgement at once.
        pub(crate) ack_now: u8,
        /// Non-zero if another packet follows at once.
        pub(crate) more: u8,
        pub(crate) reserved: U16,
    }

    /// Packets received beyond a gap: `start..end`.
    pub(crate) struct Range {
        pub(crate) start: U32,
        pub(crate) end: U32,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Body<'a> {
    /// Answers a HELLO of another version.
    Version,
    /// Asks who owns a port.
    Hello,
    Welcome(Greeting),
    Open(Greeting),
    Data(Feedback, Numbers, &'a [u8]),
    Ack(Feedback, &'a [Range]),
    /// Asks for an ACK, under a new stamp.
    Ping(U32),
    /// The channel is gone.
    Close,
    /// A whole UM message, after its sender's uasid.
    Um(U32, Message, &'a [u8]),
}

/// Why a datagram cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unusable {
    /// Not this protocol, or not well formed.
    Stray,
    Corrupt,
    OtherVersion {
        version: u8,
        incarnation: u64,
        is_hello: bool,
    },
}

/// Reads a datagram's incarnation and body.
pub(crate) fn parse(datagram: &[u8], needs_checksum: bool) -> Result<(u64, Body<'_>), Unusable> {
    let mut bytes = datagram;
    let header = take::<Header>(&mut bytes)
        .filter(|header| header.magic == MAGIC)
        .ok_or(Unusable::Stray)?;
    if (needs_checksum || header.checksum != 0) && header.checksum != checksum(datagram) {
        return Err(Unusable::Corrupt);
    }
    let incarnation = header.incarnation.get();
    if header.version != VERSION {
        let is_hello = header.kind == kind::HELLO;
        return Err(Unusable::OtherVersion {
            version: header.version,
            incarnation,
            is_hello,
        });
    }
    Ok((
        incarnation,
        parse_body(header.kind, bytes).ok_or(Unusable::Stray)?,
    ))
}

fn parse_body(kind: u8, mut bytes: &[u8]) -> Option<Body<'_>> {
    let rest = &mut bytes;
    Some(match kind {
        kind::VERSION => Body::Version,
        // The padding keeps the WELCOME no longer than what asked for it.
        kind::HELLO => take::<Greeting>(rest).map(|_| Body::Hello)?,
        kind::WELCOME => Body::Welcome(take(rest)?),
        kind::OPEN => Body::Open(take(rest)?),
        kind::DATA => Body::Data(take(rest)?, take(rest)?, rest),
        kind::ACK => {
            let feedback = take(rest)?;
            let ranges = <[Range]>::ref_from_bytes(rest).ok()?;
            (ranges.len() <= MAX_RANGES).then_some(Body::Ack(feedback, ranges))?
        }
        kind::PING => Body::Ping(take(rest)?),
        kind::CLOSE => Body::Close,
        kind::UM => Body::Um(take(rest)?, take(rest)?, rest),
        _ => return None,
    })
}

fn header(kind: u8, incarnation: u64) -> Header {
    Header {
        magic: MAGIC,
        version: VERSION,
        kind,
        incarnation: incarnation.into(),
        ..Header::default()
    }
}

/// Appends a datagram without its checksum; [`seal`] adds that.
pub(crate) fn emit(incarnation: u64, body: &Body<'_>, out: &mut Vec<u8>) {
    let padding = Greeting::default();
    let (kind, parts): (u8, [&[u8]; 3]) = match body {
        Body::Version => (kind::VERSION, [&[]; 3]),
        Body::Hello => (kind::HELLO, [padding.as_bytes(), &[], &[]]),
        Body::Welcome(greeting) => (kind::WELCOME, [greeting.as_bytes(), &[], &[]]),
        Body::Open(greeting) => (kind::OPEN, [greeting.as_bytes(), &[], &[]]),
        Body::Data(feedback, numbers, frames) => (
            kind::DATA,
            [feedback.as_bytes(), numbers.as_bytes(), frames],
        ),
        Body::Ack(feedback, ranges) => (kind::ACK, [feedback.as_bytes(), ranges.as_bytes(), &[]]),
        Body::Ping(stamp) => (kind::PING, [stamp.as_bytes(), &[], &[]]),
        Body::Close => (kind::CLOSE, [&[]; 3]),
        Body::Um(uasid, message, payload) => {
            (kind::UM, [uasid.as_bytes(), message.as_bytes(), payload])
        }
    };
    put(out, &header(kind, incarnation));
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Fills in the first [`DATA_HEADER_LEN`] bytes of a packet, anew for each transmission.
pub(crate) fn write_data_header(
    packet: &mut [u8],
    incarnation: u64,
    feedback: &Feedback,
    numbers: &Numbers,
) {
    let (first, rest) = packet[..DATA_HEADER_LEN].split_at_mut(size_of::<Header>());
    let (second, third) = rest.split_at_mut(size_of::<Feedback>());
    first.copy_from_slice(header(kind::DATA, incarnation).as_bytes());
    second.copy_from_slice(feedback.as_bytes());
    third.copy_from_slice(numbers.as_bytes());
}

/// Writes the checksum into a whole datagram.
pub(crate) fn seal(datagram: &mut [u8]) {
    let checksum = checksum(datagram);
    datagram[CHECKSUM_AT].copy_from_slice(&checksum.to_le_bytes());
}

/// The CRC32C of what follows the checksum, XOR the header's second word. Never 0, which means none.
fn checksum(datagram: &[u8]) -> u32 {
    let version_and_kind = u32::from_le_bytes([datagram[4], datagram[5], datagram[6], datagram[7]]);
    (crc32c::crc32c(&datagram[CHECKSUM_AT.end..]) ^ version_and_kind).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(body: &Body<'_>) -> Vec<u8> {
        let mut bytes = Vec::new();
        emit(0x0102_0304_0506_0708, body, &mut bytes);
        seal(&mut bytes);
        bytes
    }

    #[test]
    fn every_kind_reads_back() {
        let feedback = Feedback {
            ack: 1.into(),
            echo: 2.into(),
            window: 3.into(),
            ..Feedback::default()
        };
        let greeting = Greeting {
            identity: 9.into(),
            ..Greeting::default()
        };
        let ranges = [Range {
            start: 4.into(),
            end: 6.into(),
        }];
        for body in [
            Body::Version,
            Body::Hello,
            Body::Welcome(greeting),
            Body::Open(greeting),
            Body::Data(feedback, Numbers::default(), b"frames"),
            Body::Ack(feedback, &ranges),
            Body::Ping(7.into()),
            Body::Close,
            Body::Um(5.into(), Message::default(), b"payload"),
        ] {
            assert!(parse(&sealed(&body), true) == Ok((0x0102_0304_0506_0708, body)));
        }
    }

    #[test]
    fn any_flipped_bit_is_noticed() {
        let good = sealed(&Body::Data(
            Feedback::default(),
            Numbers::default(),
            b"frames",
        ));
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(
                matches!(parse(&bad, false), Err(Unusable::Stray | Unusable::Corrupt)),
                "bit {bit}"
            );
        }
    }

    #[test]
    fn a_welcome_is_no_longer_than_a_hello() {
        assert_eq!(
            sealed(&Body::Hello).len(),
            sealed(&Body::Welcome(Greeting::default())).len()
        );
    }
}
