//! A peer that shares no code with the provider: it follows `docs/wire-protocol.md` on a plain socket.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use urma::{CrStatus, Request};

use crate::log;
use crate::node::{Node, real_node};

const PORT_BASE: u16 = 22528;
const FIRST_NUMBER: u32 = 0xffff_fff0;
/// Of the opener's end. The other's is one more.
const INCARNATION: u64 = 0x1234;
const STREAM: u64 = 5;

const VERSION: u8 = 0;
const HELLO: u8 = 1;
const WELCOME: u8 = 2;
const OPEN: u8 = 3;
const DATA: u8 = 4;
const ACK: u8 = 5;
const PING: u8 = 6;
const CLOSE: u8 = 7;

/// Joins integers, little-endian, and byte strings.
macro_rules! bytes {
    ($($part:expr),*) => { [$(&$part.to_le_bytes()[..]),*].concat() };
    ($($part:expr),*; $($tail:expr),*) => { [&bytes![$($part),*][..], $(&$tail[..]),*].concat() };
}

fn port_of(id: u32) -> u16 {
    PORT_BASE
        + if id < 1024 {
            id
        } else {
            1024 + (id - 1024) / 64
        } as u16
}

struct Peer(UdpSocket);

impl Peer {
    /// Listens beside `node`, where the queue with this id would.
    fn new(node: &Node, id: u32) -> Self {
        let socket = UdpSocket::bind((node.ip, port_of(id))).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        Self(socket)
    }

    /// Loopback needs no checksum.
    fn send(&self, to: SocketAddr, version: u8, kind: u8, incarnation: u64, body: &[u8]) {
        let datagram = [
            &b"sURM"[..],
            &bytes![version, kind, 0u16, 0u32, incarnation; body],
        ];
        self.0.send_to(&datagram.concat(), to).unwrap();
    }

    /// The sender, incarnation and body of the next datagram of this kind.
    fn expect(&self, kind: u8) -> (SocketAddr, u64, Vec<u8>) {
        let mut datagram = vec![0; 1 << 16];
        loop {
            let (len, from) = self.0.recv_from(&mut datagram).unwrap();
            assert_eq!(&datagram[..5], b"sURM\x02");
            if datagram[5] == kind {
                let incarnation = u64::from_le_bytes(datagram[12..20].try_into().unwrap());
                return (from, incarnation, datagram[20..len].to_vec());
            }
        }
    }
}

fn frame(kind: u8, detail: u8, op: u32, parts: &[u8], payload: &[u8]) -> Vec<u8> {
    bytes![kind, detail, payload.len() as u16, op, STREAM; parts, payload]
}

#[test]
fn a_second_implementation_opens_a_channel_and_gets_the_specified_answers() {
    let node = real_node(0);
    let (peer, queue) = (Peer::new(&node, 7), node.jetty.descriptor());
    let (queue_id, segment) = (node.jetty.id().id, node.memory.descriptor());

    let queue_port = SocketAddr::new(node.ip, port_of(queue_id));
    peer.send(queue_port, 2, HELLO, INCARNATION + 1, &[0; 32]);
    let (from, incarnation, welcome) = peer.expect(WELCOME);
    assert_eq!((from, incarnation), (queue_port, INCARNATION));
    let first_port = SocketAddr::new(node.ip, u16::from_le_bytes([welcome[12], welcome[13]]));
    let send = |kind, body: &[u8]| peer.send(first_port, 2, kind, INCARNATION + 1, body);
    send(OPEN, &bytes![1u64, 99u32, port_of(7), 0u16; welcome[16..]]);
    let acknowledged = &peer.expect(ACK).2[..8];
    assert_eq!(acknowledged, bytes![FIRST_NUMBER, FIRST_NUMBER - 1]);

    // Each packet gets one back, which the next acknowledges.
    let mut number = FIRST_NUMBER;
    let mut ask = |frames: &[Vec<u8>]| {
        let feedback = bytes![number, FIRST_NUMBER - 1, 1u32 << 20, 0u16, 0u8, 0u8];
        let numbers = bytes![number, number, 0u32, 0u8, 0u8, 0u16];
        send(DATA, &[feedback, numbers, frames.concat()].concat());
        let (.., packet) = peer.expect(DATA);
        assert_eq!(packet[16..20], number.to_le_bytes());
        number += 1;
        assert_eq!(packet[..4], number.to_le_bytes());
        packet[32..].to_vec()
    };
    let access = |len: u32, token: u32| bytes![len, segment.seg.va, segment.seg.token_id, token];
    let word = access(8, segment.token.0);
    let answer = |kind, detail, op| frame(kind, detail, op, &[], &[]);
    let fetched = |op, value: u64| frame(20, 0, op, &[], &value.to_le_bytes());

    let write = [
        frame(2, 0, 1, &word, &[40, 0, 0]),
        frame(7, 0, 1, &[], &[0; 5]),
    ];
    assert_eq!(ask(&write), answer(16, 0, 1));
    let add = frame(
        6,
        0x22,
        2,
        &[word.clone(), bytes![2u128, 0u128]].concat(),
        &[],
    );
    assert_eq!(ask(&[add]), fetched(2, 40));
    let read = frame(5, 0, 3, &[word, bytes![0u32, 8u32]].concat(), &[]);
    assert_eq!(ask(&[read]), fetched(3, 42));
    let forged = frame(2, 0, 4, &access(1, !segment.token.0), &[0]);
    assert_eq!(ask(&[forged]), answer(17, 2, 4));

    let message = bytes![2u32, queue_id, queue.token.0, 7u32, 0xabcu64; [1, 1, 1, 0, 0, 0, 0, 0]];
    let message = frame(1, 0, 5, &message, b"hi");
    assert_eq!(ask(std::slice::from_ref(&message)), answer(18, 12, 5));
    assert_eq!(
        ask(&[
            frame(9, 0, 0, &[], &[]),
            frame(2, 0, 6, &access(0, segment.token.0), &[])
        ]),
        answer(16, 0, 6)
    );
    node.jetty.post_recv(node.memory.slice(8..16), 0).unwrap();
    let again = [&message[..4], &7u32.to_le_bytes(), &message[8..]].concat();
    assert_eq!(ask(&[again]), answer(16, 0, 7));
    let cr = node.next_record();
    assert_eq!((cr.status, cr.imm_data), (CrStatus::SUCCESS, 0xabc));
    assert_eq!((cr.remote_id.uasid, cr.remote_id.id), (99, 7));
    assert_eq!(&node.bytes()[..10], b"\x2a\0\0\0\0\0\0\0hi");

    send(CLOSE, &[]);
    send(PING, &[0; 16]);
    assert_eq!(peer.expect(CLOSE).1, INCARNATION);
}

#[test]
fn a_hello_of_another_version_is_told_ours() {
    let node = real_node(1);
    let queue_port = SocketAddr::new(node.ip, port_of(node.jetty.id().id));
    let peer = Peer::new(&node, 7);
    peer.send(queue_port, 1, HELLO, INCARNATION + 1, &[]);
    assert_eq!(peer.expect(VERSION), (queue_port, INCARNATION, Vec::new()));
}

#[test]
fn a_peer_of_another_version_fails_the_request_and_the_log_says_what_to_do() {
    log::start();
    let node = real_node(2);
    let (peer, mut queue) = (Peer::new(&node, 7), node.jetty.descriptor());
    queue.queue.id.id = 7;
    let target = node.context.import(&queue).unwrap();
    let request = Request::send(node.memory.slice(..8)).to(&target);
    node.jetty.post(request).unwrap();
    let (from, incarnation, _) = peer.expect(HELLO);
    peer.send(from, 1, VERSION, incarnation - 1, &[]);

    assert_eq!(node.next_record().status, CrStatus::REM_UNSUPPORTED_REQ_ERR);
    let cause = format!(
        "REM_UNSUPPORTED_REQ_ERR: UDP {}:22535 speaks wire version 1 and this side 2; use the same soft-urma release on both",
        node.ip
    );
    assert!(log::any_thread_has(&cause));
}
