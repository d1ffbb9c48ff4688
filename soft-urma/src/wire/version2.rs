//! Holds the codec to `version2.hex`. A change that fails here needs a new wire version.

use urma_provider_api::AtomicOp;

use super::datagram::{
    self, Body, Cookie, Envelope, Extent, Feedback, Greeting, Numbers, Range, Receipt,
};
use super::frame::{self, Access, Answer, Chunk, Frame, Message, Operands, Request};
use super::{FIRST_NUMBER, Refusal};

/// The names and bytes of the datagrams or the frames.
fn golden(layer: &str) -> Vec<(&'static str, Vec<u8>)> {
    let paragraphs = include_str!("version2.hex").split("\n\n");
    let entries = paragraphs.filter_map(|text| text.strip_prefix(layer)?.split_once('\n'));
    let decode = |hex: &str| {
        let hex: String = hex.split_whitespace().collect();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (0..hex.len()).step_by(2).map(byte).collect()
    };
    entries.map(|(name, hex)| (name, decode(hex))).collect()
}

fn message(opcode: u8, trans_mode: u8) -> Message {
    Message {
        target_id: 2000.into(),
        token: 0x4142_4344.into(),
        sender_id: 3000.into(),
        value: 0x5152_5354_5556_5758.into(),
        target_type: 2,
        trans_mode,
        opcode,
        hint: 7,
        solicited: 1,
        ordered: 1,
        knocks: 0,
        reserved: 0,
    }
}

fn frame(body: frame::Body) -> Frame {
    let has_op = !matches!(
        body,
        frame::Body::Cancel | frame::Body::Resume | frame::Body::Answer(Answer::Invite(_))
    );
    Frame {
        stream: 0x1_0000_0002,
        op: if has_op { 0xffff_fff5 } else { 0 },
        body,
    }
}

#[test]
fn every_datagram_has_its_golden_bytes() {
    let greeting = Greeting {
        identity: 0x1112_1314_1516_1718.into(),
        uasid: 0x21_2223.into(),
        first_port: 23600.into(),
        reserved: 0.into(),
        cookie: Cookie {
            made_at: 1000.into(),
            mac: 0x3132_3334_3536_3738.into(),
        },
    };
    let feedback = Feedback {
        ack: 0xffff_fff1.into(),
        echo: 0xffff_fff2.into(),
        window: 65536.into(),
        delay: 50.into(),
        truncated: 1,
        reserved: 0,
    };
    let numbers = Numbers {
        packet: 0xffff_fff3.into(),
        stamp: 0xffff_fff4.into(),
        revision: 6.into(),
        ack_now: 1,
        more: 0,
        reserved: 0.into(),
    };
    let ranges = [(0xffff_fff3, 2), (4, 5)].map(|(start, end): (u32, u32)| Range {
        start: start.into(),
        end: end.into(),
    });
    let mut done = Vec::new();
    frame(frame::Body::Answer(Answer::Done(3))).emit(0, &mut done);
    let envelope = Envelope {
        sender_uasid: greeting.uasid,
        target_uasid: 0x24_2526.into(),
        mark: 6000.into(),
    };
    let bodies = [
        Body::Version,
        Body::Hello,
        Body::Welcome(greeting),
        Body::Open(greeting),
        Body::Data(feedback, numbers, &done),
        Body::Ack(feedback, numbers.revision, &ranges),
        Body::Ping(Numbers {
            packet: 0.into(),
            ..numbers
        }),
        Body::Close,
        Body::Um(envelope, message(1, 4), b"hi"),
        Body::UmRead(Receipt {
            mark: envelope.mark,
            window: 65536.into(),
        }),
        Body::Piece(
            feedback,
            numbers,
            Extent {
                offset: 448.into(),
                total: 450.into(),
            },
            b"hi",
        ),
        Body::Size(28.into()),
        Body::SizeSeen(28.into()),
    ];
    let golden = golden("datagram ");
    assert_eq!(golden.len(), bodies.len());
    for ((name, bytes), body) in golden.into_iter().zip(bodies) {
        let incarnation = match body {
            Body::Um(..) | Body::UmRead(_) => 0,
            _ => 0x0102_0304_0506_0708,
        };
        let mut emitted = Vec::new();
        datagram::emit(incarnation, &body, &mut emitted);
        datagram::seal(&mut emitted);
        assert_eq!(emitted, bytes, "{name}");
        assert!(
            datagram::parse(&bytes, true) == Ok((incarnation, body)),
            "{name}"
        );
    }
}

#[test]
fn every_frame_has_its_golden_bytes() {
    use frame::Body;
    let access = |addr: u64, token_id: u32, token: u32| Access {
        addr: addr.into(),
        token_id: token_id.into(),
        token: token.into(),
    };
    let place = access(0x7f00_0000_1000, 0x1_2345, 0x6162_6364);
    let word = access(0x7f00_0000_2000, 0x5_4321, 0x7172_7374);
    let chunk = Chunk {
        offset: 0x10_0000.into(),
        len: 16.into(),
    };
    let atomic = |op, compare: u128| {
        let (operand, compare) = (0x81.into(), compare.into());
        Request::Atomic(place, op, Operands { operand, compare })
    };
    let frames = [
        (Body::Request(4, Request::Send(message(1, 1))), "hi"),
        (Body::Request(4, Request::Write(place)), "hi"),
        (
            Body::Request(4, Request::WriteImm(place, message(3, 1))),
            "hi",
        ),
        (
            Body::Request(4, Request::WriteNotify(place, word, 0x91.into())),
            "hi",
        ),
        (Body::Request(0x10_0010, Request::Read(place, chunk)), ""),
        (Body::Request(16, atomic(None, 0x82)), ""),
        (Body::Request(8, atomic(Some(AtomicOp::Fadd), 0)), ""),
        (Body::More, "hi"),
        (Body::Cancel, ""),
        (Body::Resume, ""),
        (Body::Answer(Answer::Done(3)), ""),
        (Body::Answer(Answer::Refused(Refusal::WrongToken)), ""),
        (Body::Answer(Answer::NotReady(12)), ""),
        (Body::Answer(Answer::Invite(4)), ""),
        (Body::Answer(Answer::Fetched), "hi"),
        (Body::Answer(Answer::Claimed), ""),
        (Body::Answer(Answer::Again), ""),
    ];
    let golden = golden("frame ");
    assert_eq!(golden.len(), frames.len());
    for ((name, bytes), (body, payload)) in golden.into_iter().zip(frames) {
        let (frame, payload, mut emitted) = (frame(body), payload.as_bytes(), Vec::new());
        frame.emit(payload.len(), &mut emitted);
        emitted.extend(payload);
        assert_eq!(emitted, bytes, "{name}");
        assert!(
            Frame::parse(&mut &bytes[..]) == Some((frame, payload)),
            "{name}"
        );
    }
}

#[test]
fn causes_and_first_numbers_keep_their_values() {
    use Refusal::*;
    let causes = [
        Other,
        NoSegment,
        WrongToken,
        OutOfRange,
        NoReadRight,
        NoWriteRight,
        NoAtomicRight,
        Revoked,
        Misaligned,
        NoQueue,
        WrongQueueToken,
        WrongMode,
        QueueStopped,
        BoundElsewhere,
        NoMember,
        ReceiveTooShort,
        ReceiveUnregistered,
    ];
    assert!((0..=16).map(Refusal::from_wire).eq(causes));
    assert_eq!(Refusal::from_wire(u8::MAX), Other);
    assert_eq!(FIRST_NUMBER as u32, 0xffff_fff0);
}
