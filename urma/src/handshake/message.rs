//! The three messages of a handshake. Their format is fixed for ever: see `docs/connections.md`.

use zerocopy::network_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::QueueDescriptor;

/// An error says what is wrong with a message.
type Result<T> = std::result::Result<T, String>;

/// The most private data that a request, an acceptance or a rejection can carry, in bytes.
pub const MAX_PRIVATE_DATA: usize = 2048;

const MAGIC: [u8; 4] = *b"URMA";
const VERSION: u16 = 1;
const HEADER_LEN: usize = size_of::<Header>();
const MAX_LEN: usize = 4096;
const MAX_REASON_CHARS: usize = 400;
pub(crate) const MIN_BLOCK_SIZE: u32 = 64;

/// The same in every version, so that peers of different versions can still agree to fall back.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    len: U16,
    version: U16,
    step: u8,
    service: u8,
    verdict: u8,
    reserved: u8,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct OfferBytes {
    send_depth: U32,
    recv_depth: U32,
    block_size: U32,
    jetty: [u8; QueueDescriptor::LEN],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Hello = 1,
    Reply = 2,
    Ack = 3,
}

/// What the connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Jetty = 1,
    Stream = 2,
}

/// The queue and block sizes that a peer announced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sizes {
    /// Its [`Config::send_depth`](crate::cm::Config::send_depth).
    pub send_depth: u32,
    /// Its [`Config::recv_depth`](crate::cm::Config::recv_depth).
    pub recv_depth: u32,
    /// Its [`Config::block_size`](crate::cm::Config::block_size).
    pub block_size: u32,
}

/// One side's jetty.
#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub(crate) sizes: Sizes,
    pub(crate) jetty: QueueDescriptor,
    pub(crate) private_data: Vec<u8>,
}

/// What a message says.
#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    /// Use URMA, with this jetty: in a hello or a reply.
    Offer(Offer),
    /// Use URMA, as offered: in an acknowledgement.
    Confirm,
    /// URMA will not work, for this reason, but TCP may be used.
    Tcp(String),
    /// The application says no.
    Reject(Vec<u8>),
    /// Nothing will work, for this reason.
    Refuse(String),
}

const URMA: u8 = 1;
const TCP: u8 = 2;
const REJECT: u8 = 3;
const REFUSE: u8 = 4;

pub(crate) fn encode(step: Step, service: Service, verdict: &Verdict) -> Vec<u8> {
    let (verdict, body) = match verdict {
        Verdict::Offer(offer) => {
            let fixed = OfferBytes {
                send_depth: offer.sizes.send_depth.into(),
                recv_depth: offer.sizes.recv_depth.into(),
                block_size: offer.sizes.block_size.into(),
                jetty: offer.jetty.to_bytes(),
            };
            (URMA, [fixed.as_bytes(), &offer.private_data].concat())
        }
        Verdict::Confirm => (URMA, Vec::new()),
        Verdict::Tcp(reason) => (TCP, printable(reason).into_bytes()),
        Verdict::Reject(private_data) => (REJECT, private_data.clone()),
        Verdict::Refuse(reason) => (REFUSE, printable(reason).into_bytes()),
    };
    let header = Header {
        magic: MAGIC,
        len: ((HEADER_LEN + body.len()) as u16).into(),
        version: VERSION.into(),
        step: step as u8,
        service: service as u8,
        verdict,
        reserved: 0,
    };
    [header.as_bytes(), &body].concat()
}

/// How many more bytes belong to the message that starts with `bytes`. A wrong magic shows at its
/// first wrong byte.
pub(crate) fn missing(bytes: &[u8]) -> Result<usize> {
    if !bytes.iter().zip(MAGIC).all(|(&byte, magic)| byte == magic) {
        let start = bytes[..bytes.len().min(MAGIC.len())].escape_ascii();
        return Err(format!("the magic is `{start}`, not `URMA`"));
    }
    let Ok((header, _)) = Header::read_from_prefix(bytes) else {
        return Ok(HEADER_LEN - bytes.len());
    };
    match usize::from(header.len.get()) {
        len @ HEADER_LEN..=MAX_LEN => Ok(len.saturating_sub(bytes.len())),
        len => Err(format!(
            "the length is {len}, not from {HEADER_LEN} to {MAX_LEN}"
        )),
    }
}

/// Reads a whole message. An offer that cannot be taken up comes back as [`Verdict::Tcp`].
pub(crate) fn decode(bytes: &[u8], step: Step, service: Service) -> Result<Verdict> {
    let (header, body) = Header::read_from_prefix(bytes).map_err(|_| "the header is cut short")?;
    if header.step != step as u8 {
        let (found, due) = (header.step, step as u8);
        return Err(format!("step {found} came in place of {due}"));
    }
    let reason = || {
        format!(
            "the peer says: {}",
            printable(&String::from_utf8_lossy(body))
        )
    };
    Ok(match header.verdict {
        REFUSE => Verdict::Refuse(reason()),
        _ if header.service != service as u8 => Verdict::Refuse(
            "the services differ: one side wants a byte stream, the other a jetty".into(),
        ),
        TCP => Verdict::Tcp(reason()),
        REJECT if step == Step::Reply => Verdict::Reject(body.to_vec()),
        URMA if header.version != VERSION => Verdict::Tcp(format!(
            "the handshake versions {VERSION} and {} differ",
            header.version
        )),
        URMA if step == Step::Ack && body.is_empty() => Verdict::Confirm,
        URMA if step == Step::Ack => return Err(wrong_length(bytes)),
        URMA => match OfferBytes::read_from_prefix(body) {
            Ok((fixed, data)) if data.len() <= MAX_PRIVATE_DATA => decode_offer(&fixed, data)?,
            _ => return Err(wrong_length(bytes)),
        },
        other => return Err(format!("verdict {other} is out of place")),
    })
}

fn decode_offer(fixed: &OfferBytes, private_data: &[u8]) -> Result<Verdict> {
    let sizes = Sizes {
        send_depth: fixed.send_depth.get(),
        recv_depth: fixed.recv_depth.get(),
        block_size: fixed.block_size.get(),
    };
    if sizes.send_depth == 0 || sizes.recv_depth == 0 || sizes.block_size < MIN_BLOCK_SIZE {
        return Ok(too_small(sizes));
    }
    let jetty =
        QueueDescriptor::from_bytes(&fixed.jetty).map_err(|error| error.reason().to_owned())?;
    Ok(Verdict::Offer(Offer {
        sizes,
        jetty,
        private_data: private_data.to_vec(),
    }))
}

pub(crate) fn too_small(sizes: Sizes) -> Verdict {
    Verdict::Tcp(format!(
        "the sizes offered are too small: {} sends, {} receives, blocks of {} bytes",
        sizes.send_depth, sizes.recv_depth, sizes.block_size
    ))
}

/// A reason that is fit for a log line, whoever wrote it.
fn printable(text: &str) -> String {
    let harmless = text.chars().filter(|character| !character.is_control());
    harmless.take(MAX_REASON_CHARS).collect()
}

fn wrong_length(bytes: &[u8]) -> String {
    let len = bytes.len();
    format!("the length is {len}, which does not suit its kind")
}
