//! Datagrams: a header that no version may change, and a body by kind.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use super::frame::Message;
use super::{parts, put, take};

const MAGIC: [u8; 4] = *b"sURM";
pub(crate) const VERSION: u8 = 2;

const CHECKSUM_AT: std::ops::Range<usize> = 8..12;
/// Everything in a DATA datagram before its frames.
pub(crate) const DATA_HEADER_LEN: usize =
    size_of::<Header>() + size_of::<Feedback>() + size_of::<Numbers>();
/// Everything in a PIECE datagram before its bytes.
pub(crate) const PIECE_HEADER_LEN: usize = DATA_HEADER_LEN + size_of::<Extent>();
/// Pieces are cut at multiples of this. One fits the smallest datagram.
pub(crate) const PIECE_UNIT: usize = 448;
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
    pub(super) const UM_READ: u8 = 9;
    pub(super) const PIECE: u8 = 10;
    pub(super) const SIZE: u8 = 11;
    pub(super) const SIZE_SEEN: u8 = 12;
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
        /// When it was made, in nanoseconds on its maker's clock.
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
        /// Rises when the sender takes frames out of packets that it has sent.
        pub(crate) revision: U32,
        /// Non-zero to ask for an acknowledgement at once.
        pub(crate) ack_now: u8,
        /// Non-zero if the sender has more to send.
        pub(crate) more: u8,
        pub(crate) reserved: U16,
    }

    /// Where a piece lies in its packet's frames.
    pub(crate) struct Extent {
        pub(crate) offset: U16,
        pub(crate) total: U16,
    }

    /// What a UM message has in place of a channel.
    pub(crate) struct Envelope {
        pub(crate) sender_uasid: U32,
        /// As it was imported, or 0.
        pub(crate) target_uasid: U32,
        /// Non-zero to ask for a receipt with this mark.
        pub(crate) mark: U32,
    }

    /// Says that a UM message has left its target's socket.
    pub(crate) struct Receipt {
        pub(crate) mark: U32,
        /// The cost that the sender may have sent beyond that message.
        pub(crate) window: U32,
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
    /// Part of a packet that has become too long for its path.
    Piece(Feedback, Numbers, Extent, &'a [u8]),
    /// The ranges are those of this revision.
    Ack(Feedback, U32, &'a [Range]),
    /// Asks for an ACK, under a new stamp.
    Ping(Numbers),
    /// The channel is gone.
    Close,
    /// A whole UM message.
    Um(Envelope, Message, &'a [u8]),
    UmRead(Receipt),
    /// Asks whether a datagram of this length passes. It is padded to that.
    Size(U32),
    SizeSeen(U32),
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
            let (feedback, revision) = (take(rest)?, take(rest)?);
            let ranges = <[Range]>::ref_from_bytes(rest).ok()?;
            (ranges.len() <= MAX_RANGES).then_some(Body::Ack(feedback, revision, ranges))?
        }
        kind::PING => Body::Ping(take(rest)?),
        kind::CLOSE => Body::Close,
        kind::UM => Body::Um(take(rest)?, take(rest)?, rest),
        kind::UM_READ => Body::UmRead(take(rest)?),
        kind::PIECE => Body::Piece(take(rest)?, take(rest)?, take(rest)?, rest),
        kind::SIZE => {
            let whole = size_of::<Header>() + rest.len();
            Body::Size(take::<U32>(rest).filter(|len| len.get() as usize == whole)?)
        }
        kind::SIZE_SEEN => Body::SizeSeen(take(rest)?),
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
    let mut write = |kind, parts: &[&[u8]]| {
        put(out, &header(kind, incarnation));
        parts.iter().for_each(|part| out.extend_from_slice(part));
    };
    match body {
        Body::Version => write(kind::VERSION, &[]),
        Body::Hello => write(kind::HELLO, &[Greeting::default().as_bytes()]),
        Body::Welcome(greeting) => write(kind::WELCOME, &[greeting.as_bytes()]),
        Body::Open(greeting) => write(kind::OPEN, &[greeting.as_bytes()]),
        Body::Data(feedback, numbers, frames) => write(
            kind::DATA,
            &[feedback.as_bytes(), numbers.as_bytes(), frames],
        ),
        Body::Piece(feedback, numbers, extent, bytes) => write(
            kind::PIECE,
            &[
                feedback.as_bytes(),
                numbers.as_bytes(),
                extent.as_bytes(),
                bytes,
            ],
        ),
        Body::Ack(feedback, revision, ranges) => write(
            kind::ACK,
            &[feedback.as_bytes(), revision.as_bytes(), ranges.as_bytes()],
        ),
        Body::Ping(numbers) => write(kind::PING, &[numbers.as_bytes()]),
        Body::Close => write(kind::CLOSE, &[]),
        Body::Um(envelope, message, payload) => write(
            kind::UM,
            &[envelope.as_bytes(), message.as_bytes(), payload],
        ),
        Body::UmRead(receipt) => write(kind::UM_READ, &[receipt.as_bytes()]),
        Body::SizeSeen(len) => write(kind::SIZE_SEEN, &[len.as_bytes()]),
        Body::Size(len) => {
            write(kind::SIZE, &[len.as_bytes()]);
            let padding =
                (len.get() as usize).saturating_sub(size_of::<Header>() + size_of::<U32>());
            out.resize(out.len() + padding, 0);
        }
    }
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
            Body::Piece(feedback, Numbers::default(), Extent::default(), b"fra"),
            Body::Ack(feedback, 7.into(), &ranges),
            Body::Ping(Numbers::default()),
            Body::UmRead(Receipt::default()),
            Body::Size(100.into()),
            Body::SizeSeen(100.into()),
            Body::Close,
            Body::Um(Envelope::default(), Message::default(), b"payload"),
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
