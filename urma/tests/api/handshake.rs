//! Handshakes with a peer that closes, goes silent or sends the wrong thing, at every stage.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use urma::cm::{self, ErrorKind, Event, EventChannel};
use urma::stream::{Listener, Stream, Transport};
use urma::{QueueDescriptor, TransMode, Urma};

use crate::fake_peer::{
    ACK, FakePeer, HELLO, JETTY, REFUSE, REPLY, STREAM, TCP, URMA, message, offer,
};
use crate::support::{
    ANY_PORT, BRIEF, LONG, PROCESS, Side, bounded, cm_config, endpoint, hw, soft,
};

/// What a peer sends in place of a right message, and how that must end.
#[derive(Debug)]
struct Fault {
    bytes: Vec<u8>,
    then_close: bool,
    outcome: ErrorKind,
}

impl Fault {
    /// Only silence may run into the timeout.
    fn timeout(&self) -> Duration {
        match self.outcome {
            ErrorKind::TimedOut => BRIEF,
            _ => LONG,
        }
    }

    fn commit(&self, peer: &mut FakePeer) {
        peer.send(&self.bytes);
        if self.then_close {
            peer.close();
        }
    }
}

/// Every way to spoil `right`, which is an offer or an acknowledgement.
fn faults(right: &[u8]) -> Vec<Fault> {
    let mut faults = Vec::new();
    // Before, inside and after the magic; inside and after the header; inside the rest.
    for cut in [0, 2, 4, 11, 12, 30, 59]
        .into_iter()
        .filter(|&cut| cut < right.len())
    {
        for (then_close, outcome) in [(true, ErrorKind::Closed), (false, ErrorKind::TimedOut)] {
            let bytes = right[..cut].to_vec();
            faults.push(Fault {
                bytes,
                then_close,
                outcome,
            });
        }
    }
    let unsuitable_len = if right.len() == 12 { 13 } else { 59 };
    let patches: [(usize, &[u8], ErrorKind); 14] = [
        (0, b"G", ErrorKind::Protocol),
        (3, b"B", ErrorKind::Protocol),
        (4, &[0, 0], ErrorKind::Protocol),
        (4, &[0, 11], ErrorKind::Protocol),
        (4, &[0x10, 1], ErrorKind::Protocol),
        (4, &[0, unsuitable_len], ErrorKind::Protocol),
        (8, &[9], ErrorKind::Protocol),                // step
        (10, &[9], ErrorKind::Protocol),               // verdict
        (24, b"?", ErrorKind::Protocol),               // descriptor
        (6, &[0, 2], ErrorKind::Incompatible),         // version
        (12, &[0; 4], ErrorKind::Incompatible),        // send depth
        (16, &[0; 4], ErrorKind::Incompatible),        // receive depth
        (20, &[0; 4], ErrorKind::Incompatible),        // block size
        (20, &[0, 0, 0, 63], ErrorKind::Incompatible), // block size
    ];
    let window_of_none = (16, &[0, 0, 0, 3][..], ErrorKind::Incompatible);
    let for_streams = (right[9] == STREAM).then_some(window_of_none);
    for (at, patch, outcome) in patches.into_iter().chain(for_streams) {
        if at < right.len() {
            let mut bytes = right.to_vec();
            bytes[at..at + patch.len()].copy_from_slice(patch);
            if patch == [0, 13] {
                bytes.push(0);
            }
            faults.push(Fault {
                bytes,
                then_close: false,
                outcome,
            });
        }
    }
    faults
}

fn next_event(channel: &EventChannel) -> Event {
    channel.next_event(LONG).unwrap().expect("no event came")
}

fn next_error(channel: &EventChannel) -> ErrorKind {
    match next_event(channel) {
        Event::Error { error, .. } => error.kind(),
        other => panic!("{other:?}"),
    }
}

fn next_request(channel: &EventChannel) -> cm::ConnectRequest {
    match next_event(channel) {
        Event::Request { request, .. } => request,
        other => panic!("{other:?}"),
    }
}

/// Runs a stream listener, which must not yield a stream, until `done`.
#[track_caller]
fn drive(listener: &Listener, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        let error = listener
            .accept_timeout(Duration::from_millis(2))
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(start.elapsed() < LONG);
    }
}

fn assert_works_over_tcp(stream: Stream, peer: &mut FakePeer) {
    let (mut stream, mut bytes) = (bounded(stream), [0; 4]);
    assert_eq!(stream.transport(), Transport::Tcp);
    peer.send(b"ping");
    stream.read_exact(&mut bytes).unwrap();
    stream.write_all(&bytes).unwrap();
    bytes = [0; 4];
    peer.0.read_exact(&mut bytes).unwrap();
    assert_eq!(&bytes, b"ping");
}

/// A jetty for a fake peer to offer, which takes a few messages.
fn bait(urma: &Urma) -> (Side, QueueDescriptor) {
    let side = Side::new(urma, TransMode::Rc);
    for _ in 0..19 {
        side.jetty.post_recv(side.memory.slice(..4096), 0).unwrap();
    }
    let descriptor = side.jetty.descriptor();
    (side, descriptor)
}

/// A real server's end of a stream to a fake client.
pub(crate) fn accept_fake(listener: &Listener, jetty: &QueueDescriptor) -> (Stream, FakePeer) {
    let mut client = FakePeer::connect(listener.local_addr());
    client.send(&offer(HELLO, STREAM, jetty));
    client.send(&message(ACK, STREAM, URMA, b""));
    let stream = listener.accept_timeout(LONG).unwrap();
    assert_eq!(stream.transport(), Transport::Urma);
    (bounded(stream), client)
}

on_both_providers!(
    fn a_client_names_each_fault_of_a_reply(urma: &Urma) {
        let (side, jetty) = bait(urma);
        for fault in faults(&offer(REPLY, JETTY, &jetty)) {
            let mut config = cm_config();
            config.timeout = fault.timeout();
            let connect = |addr| cm::connect(&side.context, addr, &config, b"");
            let (result, mut server) = FakePeer::serve(connect, |server, _| fault.commit(server));
            assert_eq!(result.unwrap_err().kind(), fault.outcome, "{fault:?}");
            server.expect_dropped();
        }
    }

    fn a_server_names_each_fault_of_a_hello(urma: &Urma) {
        let ((side, jetty), channel) = (bait(urma), EventChannel::new().unwrap());
        for fault in faults(&offer(HELLO, JETTY, &jetty)) {
            let mut config = cm_config();
            config.timeout = fault.timeout();
            let (_listening, addr) = channel.listen(&side.context, ANY_PORT, &config).unwrap();
            let mut client = FakePeer::connect(addr);
            fault.commit(&mut client);
            assert_eq!(next_error(&channel), fault.outcome, "{fault:?}");
            if fault.outcome == ErrorKind::Incompatible {
                assert_eq!(client.receive_verdict(), (REPLY, REFUSE));
            }
            client.expect_dropped();
        }
    }

    fn a_server_names_each_fault_of_an_acknowledgement(urma: &Urma) {
        let (side, jetty) = bait(urma);
        let listener = cm::Listener::bind(&side.context, ANY_PORT, &cm_config()).unwrap();
        for fault in faults(&message(ACK, JETTY, URMA, b"")) {
            let mut client = FakePeer::connect(listener.local_addr());
            client.send(&offer(HELLO, JETTY, &jetty));
            let mut request = listener.request(LONG).unwrap();
            request.config_mut().timeout = fault.timeout();
            fault.commit(&mut client);
            assert_eq!(
                request.accept(b"").unwrap_err().kind(),
                fault.outcome,
                "{fault:?}"
            );
            assert_eq!(client.receive_verdict(), (REPLY, URMA));
            client.expect_dropped();
        }
    }

    fn a_stream_client_fails_or_falls_back_on_each_fault_of_a_reply(urma: &Urma) {
        let (side, jetty) = bait(urma);
        for fault in faults(&offer(REPLY, STREAM, &jetty)) {
            for fallback in [true, false] {
                let mut config = crate::support::stream_config();
                config.timeout = fault.timeout();
                config.fallback = fallback;
                let client = urma::stream::Endpoint::new(Some(&side.context), &config).unwrap();
                let connect = |addr| client.connect(addr);
                let (result, mut server) =
                    FakePeer::serve(connect, |server, _| fault.commit(server));
                if fallback && fault.outcome == ErrorKind::Incompatible {
                    assert_eq!(server.receive_verdict(), (ACK, TCP));
                    assert_works_over_tcp(result.unwrap(), &mut server);
                } else {
                    assert_eq!(result.unwrap_err().kind(), fault.outcome, "{fault:?}");
                }
                server.expect_dropped();
                assert_eq!(client.blocks_in_use(), 0);
            }
        }
    }

    fn a_stream_server_drops_or_falls_back_on_each_fault_of_a_hello(urma: &Urma) {
        let (_side, jetty) = bait(urma);
        for fault in faults(&offer(HELLO, STREAM, &jetty)) {
            for fallback in [true, false] {
                let server = endpoint(urma, |config| {
                    config.timeout = fault.timeout();
                    config.fallback = fallback;
                });
                let listener = server.listen(ANY_PORT).unwrap();
                let mut client = FakePeer::connect(listener.local_addr());
                fault.commit(&mut client);
                if fallback && fault.outcome == ErrorKind::Incompatible {
                    drive(&listener, || client.has_input());
                    assert_eq!(client.receive_verdict(), (REPLY, TCP));
                    client.send(&message(ACK, STREAM, TCP, b""));
                    assert_works_over_tcp(listener.accept_timeout(LONG).unwrap(), &mut client);
                }
                drive(&listener, || client.is_dropped());
                assert_eq!(server.blocks_in_use(), 0);
            }
        }
    }

    fn a_stream_server_drops_a_client_on_each_fault_of_an_acknowledgement(urma: &Urma) {
        let (_side, jetty) = bait(urma);
        for fault in faults(&message(ACK, STREAM, URMA, b"")) {
            let server = endpoint(urma, |config| {
                config.timeout = fault.timeout();
                config.fallback = false;
            });
            let listener = server.listen(ANY_PORT).unwrap();
            let mut client = FakePeer::connect(listener.local_addr());
            client.send(&offer(HELLO, STREAM, &jetty));
            fault.commit(&mut client);
            drive(&listener, || client.has_input());
            assert_eq!(client.receive_verdict(), (REPLY, URMA));
            drive(&listener, || client.is_dropped());
            assert_eq!(server.blocks_in_use(), 0);
        }
    }

    fn a_hello_has_the_documented_bytes_and_a_reply_may_trickle(urma: &Urma) {
        let (side, jetty) = bait(urma);
        let connect = |addr| cm::connect(&side.context, addr, &cm_config(), b"data").unwrap();
        let mut hello = Vec::new();
        let (connection, mut server) = FakePeer::serve(connect, |server, bytes| {
            hello = bytes.to_vec();
            offer(REPLY, JETTY, &jetty)
                .chunks(1)
                .for_each(|byte| server.send(byte));
        });
        let header = b"URMA\x00\x40\x00\x01\x01\x01\x01\x00";
        let sizes = b"\0\0\0\x40\0\0\0\x40\0\0\x10\0";
        let own = connection.jetty().descriptor().to_bytes();
        assert_eq!(hello, [&header[..], sizes, &own, b"data"].concat());
        assert_eq!(server.receive(), b"URMA\x00\x0c\x00\x01\x03\x01\x01\x00");
    }

    fn after_the_acknowledgement_a_client_sees_silence_a_close_or_stray_data(urma: &Urma) {
        let (side, jetty) = bait(urma);
        for stray in [false, true] {
            let connect = |addr| cm::connect(&side.context, addr, &cm_config(), b"").unwrap();
            let reply = offer(REPLY, JETTY, &jetty);
            let (connection, mut server) =
                FakePeer::serve(connect, |server, _| server.send(&reply));
            assert!(!connection.wait_disconnect(BRIEF).unwrap());
            if stray {
                server.send(b"stray");
                assert_eq!(
                    connection.wait_disconnect(LONG).unwrap_err().kind(),
                    ErrorKind::Protocol
                );
                server.expect_dropped();
            } else {
                server.close();
                assert!(connection.wait_disconnect(LONG).unwrap());
            }
        }
    }

    fn after_the_acknowledgement_a_server_sees_silence_a_close_or_stray_data(urma: &Urma) {
        let ((side, jetty), channel) = (bait(urma), EventChannel::new().unwrap());
        let (_listening, addr) = channel
            .listen(&side.context, ANY_PORT, &cm_config())
            .unwrap();
        for stray in [false, true] {
            let mut client = FakePeer::connect(addr);
            client.send(&[offer(HELLO, JETTY, &jetty), message(ACK, JETTY, URMA, b"")].concat());
            let accepting = channel.accept(next_request(&channel), b"").unwrap();
            let established = next_event(&channel);
            assert!(
                matches!(established, Event::Established { .. }),
                "{established:?}"
            );
            assert!(channel.next_event(BRIEF).unwrap().is_none());
            if stray {
                client.send(b"stray");
                assert_eq!(next_error(&channel), ErrorKind::Protocol);
                client.expect_dropped();
            } else {
                client.close();
                assert!(
                    matches!(next_event(&channel), Event::Disconnected { id, .. } if id == accepting.id())
                );
            }
        }
    }

    fn after_the_acknowledgement_either_end_of_a_stream_sees_silence_a_close_or_stray_data(
        urma: &Urma,
    ) {
        let real = endpoint(urma, |_| {});
        let listener = real.listen(ANY_PORT).unwrap();
        for (as_server, stray) in [(true, true), (true, false), (false, true), (false, false)] {
            let (_side, jetty) = bait(urma);
            let (mut stream, mut fake) = match as_server {
                true => accept_fake(&listener, &jetty),
                false => FakePeer::serve(
                    |addr| real.connect(addr).unwrap(),
                    |server, _| server.send(&offer(REPLY, STREAM, &jetty)),
                ),
            };
            assert_eq!(stream.transport(), Transport::Urma);
            stream.set_read_timeout(Some(BRIEF)).unwrap();
            assert_eq!(
                stream.read(&mut [0]).unwrap_err().kind(),
                io::ErrorKind::TimedOut
            );

            let expected = if stray {
                io::ErrorKind::InvalidData
            } else {
                io::ErrorKind::ConnectionReset
            };
            if stray {
                fake.send(b"stray")
            } else {
                fake.close()
            }
            stream.set_read_timeout(Some(LONG)).unwrap();
            assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), expected);
            assert_eq!(stream.write(b"x").unwrap_err().kind(), expected);
            fake.expect_dropped();
        }
        assert_eq!(real.blocks_in_use(), 0);
    }

    fn a_client_falls_back_when_the_servers_device_does_not_answer(urma: &Urma) {
        let (_side, mut jetty) = bait(urma);
        jetty.token.0 ^= 1;
        let client = endpoint(urma, |_| {});
        let reply = offer(REPLY, STREAM, &jetty);
        let connect = |addr| client.connect(addr).unwrap();
        let (stream, mut server) = FakePeer::serve(connect, |server, _| server.send(&reply));
        assert!(
            stream
                .fallback_reason()
                .unwrap()
                .contains("cannot be reached")
        );
        assert_eq!(server.receive_verdict(), (ACK, TCP));
        assert_works_over_tcp(stream, &mut server);
    }

    fn a_listener_that_times_out_names_the_client_that_failed(urma: &Urma) {
        let jetties = cm::Listener::bind(&urma.open().unwrap(), ANY_PORT, &cm_config()).unwrap();
        let streams = endpoint(urma, |_| {}).listen(ANY_PORT).unwrap();
        let waits: [(_, &dyn Fn() -> cm::Error); 3] = [
            (jetties.local_addr(), &|| {
                jetties.request(BRIEF).unwrap_err()
            }),
            (jetties.local_addr(), &|| {
                jetties.accept(b"", BRIEF).unwrap_err()
            }),
            (streams.local_addr(), &|| {
                streams.accept_timeout(BRIEF).unwrap_err()
            }),
        ];
        for (addr, wait) in waits {
            let quiet = format!("no client connected to {addr} in time");
            assert_eq!(wait().to_string(), quiet);
            let mut client = FakePeer::connect(addr);
            client.send(b"GET / HTTP/1.1");
            let start = Instant::now();
            let error = std::iter::repeat_with(wait)
                .find(|error| error.to_string() != quiet || start.elapsed() > LONG)
                .unwrap();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
            let cause = format!(
                "{} does not speak the URMA handshake: the magic is `GET `",
                client.0.local_addr().unwrap()
            );
            assert!(error.to_string().contains(&cause), "{error}");
        }
    }

    fn a_stream_whose_tcp_connection_breaks_names_the_error(urma: &Urma) {
        let (_side, jetty) = bait(urma);
        let listener = endpoint(urma, |_| {}).listen(ANY_PORT).unwrap();
        let (mut stream, fake) = accept_fake(&listener, &jetty);
        let socket = socket2::Socket::from(fake.0);
        socket.set_linger(Some(Duration::ZERO)).unwrap();
        drop(socket); // This resets the connection.
        let error = stream.read(&mut [0]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        let cause = io::Error::from_raw_os_error(libc::ECONNRESET).to_string();
        assert!(error.to_string().contains(&cause), "{error}");
    }

    fn silent_clients_hold_up_no_other(urma: &Urma) {
        let (side, jetty) = bait(urma);
        let silent = |addr, service| {
            [0, 2, 30, 60].map(|cut| {
                let mut client = FakePeer::connect(addr);
                client.send(&offer(HELLO, service, &jetty)[..cut]);
                client
            })
        };
        let mut config = cm_config();
        config.timeout = Duration::MAX;
        config.backlog = 8;
        let listener = cm::Listener::bind(&side.context, ANY_PORT, &config).unwrap();
        let server = endpoint(urma, |config| config.timeout = Duration::MAX);
        let streams = server.listen(ANY_PORT).unwrap();
        let mut waiting = [
            silent(listener.local_addr(), JETTY),
            silent(streams.local_addr(), STREAM),
        ];

        std::thread::scope(|scope| {
            let accepted =
                scope.spawn(|| (listener.accept(b"", LONG), streams.accept_timeout(LONG)));
            let connection =
                cm::connect(&side.context, listener.local_addr(), &cm_config(), b"").unwrap();
            let stream = endpoint(urma, |_| {})
                .connect(streams.local_addr())
                .unwrap();
            let (accepted, accepted_stream) = accepted.join().unwrap();
            assert_eq!(accepted.unwrap().peer_addr(), connection.local_addr());
            assert_eq!(accepted_stream.unwrap().peer_addr(), stream.local_addr());
        });
        assert!(!waiting.iter_mut().flatten().any(FakePeer::is_dropped));
        drop((listener, streams));
        waiting
            .iter_mut()
            .flatten()
            .for_each(FakePeer::expect_dropped);
    }

    fn a_flood_of_silent_clients_loses_its_oldest(urma: &Urma) {
        crate::support::allow_descriptors(4096);
        let (context, channel) = (urma.open().unwrap(), EventChannel::new().unwrap());
        let mut config = cm_config();
        config.timeout = Duration::MAX;
        let (_listening, addr) = channel.listen(&context, ANY_PORT, &config).unwrap();
        let mut clients = Vec::new();
        for _ in 0..512 {
            clients.push(FakePeer::connect(addr));
            assert!(channel.next_event(Duration::ZERO).unwrap().is_none());
        }
        clients.push(FakePeer::connect(addr));
        assert_eq!(next_error(&channel), ErrorKind::TimedOut);
        clients[0].expect_dropped();
        assert!(!clients[1].is_dropped());
    }
);

#[test]
fn failed_handshakes_leak_no_descriptor() {
    let _alone = PROCESS.write();
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    for options in [soft(), hw()] {
        let urma = Urma::with_options(&options).unwrap();
        let before = descriptors();
        a_client_names_each_fault_of_a_reply(&urma);
        a_server_names_each_fault_of_an_acknowledgement(&urma);
        a_stream_server_drops_a_client_on_each_fault_of_an_acknowledgement(&urma);
        // Threads of tests that have just ended may still be closing theirs.
        assert!(descriptors() <= before);
    }
}
