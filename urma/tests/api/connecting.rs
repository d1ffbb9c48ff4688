//! The connection manager between well-behaved peers.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use mio::unix::SourceFd;
use socket2::{Domain, Socket, Type};
use urma::cm::{self, Config, Connection, ErrorKind, Event, EventChannel, Listener};
use urma::{Context, CrStatus, Jfce, Payload, Request, Segment, SegmentDescriptor, TransMode};

use crate::support::{
    ALL_ACCESS, ANY_PORT, BRIEF, LONG, bytes, cm_config, endpoint, next_record, pattern,
};

/// A port of ours that refuses connections: bound, so that nobody else takes it, but not listening.
fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket
        .bind(&ANY_PORT.parse::<SocketAddr>().unwrap().into())
        .unwrap();
    let addr = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, addr)
}

fn pair(context: &Context, config: &Config) -> (Connection, Connection) {
    let listener = Listener::bind(context, ANY_PORT, config).unwrap();
    thread::scope(|scope| {
        let accepted = scope.spawn(|| listener.accept(b"", LONG).unwrap());
        let connected = cm::connect(context, listener.local_addr(), config, b"").unwrap();
        (connected, accepted.join().unwrap())
    })
}

on_both_providers!(
    fn a_server_inspects_and_accepts_a_client_in_the_clients_mode(urma: &Urma) {
        for mode in [TransMode::Rc, TransMode::Rm] {
            let (near, far) = (urma.open().unwrap(), urma.open().unwrap());
            let served = Segment::builder(&far, 64)
                .access(ALL_ACCESS)
                .build()
                .unwrap();
            let listener = Listener::bind(&far, ANY_PORT, &cm_config()).unwrap();
            let (greeting, mut config) = (pattern(cm::MAX_PRIVATE_DATA, 2), cm_config());
            config.mode = mode;
            config.send_depth = 7;
            config.block_size = 100;

            let (client, server) = thread::scope(|scope| {
                let name = ("localhost", listener.local_addr().port());
                let (near, config, greeting) = (&near, &config, &greeting);
                let client =
                    scope.spawn(move || cm::connect(near, name, config, greeting).unwrap());
                let mut request = listener.request(LONG).unwrap();
                assert_eq!(
                    (request.private_data(), request.mode()),
                    (&greeting[..], mode)
                );
                assert_eq!(
                    (
                        request.peer_sizes().send_depth,
                        request.peer_sizes().block_size
                    ),
                    (7, 100)
                );
                request.config_mut().recv_depth = 9;
                let server = request.accept(&served.descriptor().to_bytes()).unwrap();
                (client.join().unwrap(), server)
            });
            assert_eq!(
                (client.peer_sizes().recv_depth, client.local_addr()),
                (9, server.peer_addr())
            );

            let remote = SegmentDescriptor::from_bytes(client.private_data()).unwrap();
            client
                .post(Request::write(Payload::inline(b"there"), remote.at(0)))
                .unwrap();
            client.send_jfc().complete(LONG).unwrap();
            let local = Segment::new(&near, 5).unwrap();
            server.post(Request::send(served.slice(..5))).unwrap();
            client.jetty().post_recv(&local, 0).unwrap();
            client.recv_jfc().complete(LONG).unwrap();
            assert_eq!(bytes(&local, 0, 5), b"there");
        }
    }

    fn a_rejection_carries_private_data_and_a_dropped_request_closes(urma: &Urma) {
        let context = urma.open().unwrap();
        let listener = Listener::bind(&context, ANY_PORT, &cm_config()).unwrap();
        let connect =
            || cm::connect(&context, listener.local_addr(), &cm_config(), b"").unwrap_err();
        thread::scope(|scope| {
            let client = scope.spawn(|| [connect(), connect()]);
            listener.request(LONG).unwrap().reject(b"busy").unwrap();
            drop(listener.request(LONG).unwrap());
            let [rejected, dropped] = client.join().unwrap();
            assert_eq!(
                (rejected.kind(), rejected.private_data()),
                (ErrorKind::Rejected, &b"busy"[..])
            );
            assert_eq!(dropped.kind(), ErrorKind::Closed);
        });
        assert_eq!(
            listener.request(BRIEF).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
    }

    fn each_address_of_a_name_is_tried_in_turn(urma: &Urma) {
        let (context, (_closed, refusing)) = (urma.open().unwrap(), closed_port());
        let error = cm::connect(&context, refusing, &cm_config(), b"").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unreachable);
        assert!(error.to_string().contains(&refusing.to_string()), "{error}");
        assert_eq!(
            std::io::Error::from(error).kind(),
            std::io::ErrorKind::ConnectionRefused
        );

        let listener = Listener::bind(
            &context,
            &[refusing, ANY_PORT.parse().unwrap()][..],
            &cm_config(),
        )
        .unwrap();
        thread::scope(|scope| {
            scope.spawn(|| listener.accept(b"", LONG).unwrap());
            let addrs = [refusing, listener.local_addr()];
            let connection = cm::connect(&context, &addrs[..], &cm_config(), b"").unwrap();
            assert_eq!(connection.peer_addr(), listener.local_addr());
        });
    }

    fn disconnecting_flushes_requests_and_tells_the_peer(urma: &Urma) {
        let context = urma.open().unwrap();
        let (client, server) = pair(&context, &cm_config());
        client
            .post(Request::send(Payload::inline(b"never received")).user_ctx(5))
            .unwrap();
        client.disconnect().unwrap();
        assert!(server.wait_disconnect(LONG).unwrap());
        let cr = next_record(client.send_jfc());
        assert_eq!((cr.user_ctx, cr.status), (5, CrStatus::WR_FLUSH_ERR));
        client.disconnect().unwrap();

        let (client, server) = pair(&context, &cm_config());
        drop(server);
        assert!(client.wait_disconnect(LONG).unwrap());
    }

    fn connections_have_fresh_tokens_and_may_share_a_jfce(urma: &Urma) {
        let (context, mut config) = (urma.open().unwrap(), cm_config());
        let jfce = Jfce::new(&context).unwrap();
        config.jfce = Some(jfce.clone());
        let pairs = [(); 4].map(|()| pair(&context, &config));
        let tokens: HashSet<_> = pairs
            .iter()
            .flat_map(|(a, b)| [a, b])
            .map(|end| end.jetty().descriptor().token)
            .collect();
        assert_eq!(tokens.len(), 8);

        let client = &pairs[2].0;
        client.send_jfc().arm(false).unwrap();
        client.post(Request::nop()).unwrap();
        assert_eq!(jfce.wait(LONG), Ok(Some(client.send_jfc().handle())));
    }

    fn invalid_settings_are_refused_by_name_before_anything_is_sent(urma: &Urma) {
        let context = urma.open().unwrap();
        let foreign = Jfce::new(&urma.open().unwrap()).unwrap();
        type Spoiler<'a> = &'a dyn Fn(&mut Config);
        let spoilers: [(&str, Spoiler<'_>); 12] = [
            ("mode", &|config| config.mode = TransMode::Um),
            ("send_depth", &|config| config.send_depth = 0),
            ("send_depth", &|config| config.send_depth = u32::MAX),
            ("recv_depth", &|config| config.recv_depth = 0),
            ("block_size", &|config| config.block_size = 63),
            ("max_sge", &|config| config.max_sge = 255),
            ("max_inline_data", &|config| {
                config.max_inline_data = 1 << 20
            }),
            ("rnr_retry", &|config| config.rnr_retry = 8),
            ("err_timeout", &|config| config.err_timeout = 32),
            ("timeout", &|config| config.timeout = Duration::ZERO),
            ("backlog", &|config| config.backlog = 0),
            ("jfce", &|config| config.jfce = Some(foreign.clone())),
        ];
        let (_closed, addr) = closed_port();
        for (name, spoil) in spoilers {
            let mut config = cm_config();
            spoil(&mut config);
            let listening = Listener::bind(&context, ANY_PORT, &config).unwrap_err();
            for error in [
                listening,
                cm::connect(&context, addr, &config, b"").unwrap_err(),
            ] {
                assert_eq!(error.kind(), ErrorKind::InvalidInput);
                assert!(error.to_string().starts_with(name), "{error}");
            }
        }
        let too_long = cm::connect(&context, addr, &cm_config(), &[0; cm::MAX_PRIVATE_DATA + 1]);
        let no_port = cm::connect(&context, "127.0.0.1", &cm_config(), b"");
        assert_eq!(
            [too_long, no_port].map(|result| result.unwrap_err().kind()),
            [ErrorKind::InvalidInput; 2]
        );
    }

    fn a_stream_and_a_jetty_tell_each_other_apart(urma: &Urma) {
        let context = urma.open().unwrap();
        let channel = EventChannel::new().unwrap();
        let (_listening, addr) = channel.listen(&context, ANY_PORT, &cm_config()).unwrap();
        thread::scope(|scope| {
            let client = scope.spawn(|| endpoint(urma, |_| {}).connect(addr).unwrap_err());
            let Some(Event::Error { error, .. }) = channel.next_event(LONG).unwrap() else {
                panic!()
            };
            for error in [error, client.join().unwrap()] {
                assert_eq!(error.kind(), ErrorKind::Incompatible);
                assert!(error.to_string().contains("byte stream"), "{error}");
            }
        });
    }

    fn one_thread_runs_every_kind_of_event_from_mio(urma: &Urma) {
        let (context, config) = (urma.open().unwrap(), cm_config());
        let (channel, mut poll) = (EventChannel::new().unwrap(), mio::Poll::new().unwrap());
        poll.registry()
            .register(
                &mut SourceFd(&channel.as_raw_fd()),
                mio::Token(1),
                mio::Interest::READABLE,
            )
            .unwrap();
        let (listening, addr) = channel.listen(&context, ANY_PORT, &config).unwrap();
        let (_closed, refusing) = closed_port();
        let deaf = std::net::TcpListener::bind(ANY_PORT).unwrap();
        let mut hasty = cm_config();
        hasty.timeout = BRIEF;
        let mut operations = vec![
            (
                "good",
                channel.connect(&context, addr, &config, b"good").unwrap(),
            ),
            (
                "bad",
                channel.connect(&context, addr, &config, b"bad").unwrap(),
            ),
            (
                "lost",
                channel.connect(&context, refusing, &config, b"").unwrap(),
            ),
            (
                "ignored",
                channel
                    .connect(&context, deaf.local_addr().unwrap(), &hasty, b"")
                    .unwrap(),
            ),
            ("listener", listening),
        ];

        let (mut log, mut connections) = (Vec::new(), HashMap::new());
        let mut events = mio::Events::with_capacity(4);
        while log.len() < 8 {
            poll.poll(&mut events, Some(LONG)).unwrap();
            assert!(
                !events.is_empty(),
                "the descriptor stayed quiet after {log:?}"
            );
            while let Some(event) = channel.next_event(Duration::ZERO).unwrap() {
                let (id, what) = match event {
                    Event::Request { id, request, .. } => {
                        match request.private_data() {
                            b"good" => {
                                operations.push(("accepted", channel.accept(request, b"").unwrap()))
                            }
                            _ => request.reject(b"no").unwrap(),
                        }
                        (id, "request".into())
                    }
                    Event::Established { id, connection, .. } => {
                        connections.insert(id, connection);
                        if connections.len() == 2 {
                            connections.remove(&operations[0].1.id());
                        }
                        (id, "established".into())
                    }
                    Event::Rejected { id, error, .. } => (
                        id,
                        format!("rejected: {}", error.private_data().escape_ascii()),
                    ),
                    Event::Unreachable { id, .. } => (id, "unreachable".into()),
                    Event::Error { id, error, .. } => (id, format!("{:?}", error.kind())),
                    Event::Disconnected { id, .. } => (id, "disconnected".into()),
                    other => panic!("{other:?}"),
                };
                let (name, _) = operations
                    .iter()
                    .find(|(_, operation)| operation.id() == id)
                    .unwrap();
                log.push(format!("{name} {what}"));
            }
        }
        log.sort();
        assert_eq!(
            log,
            [
                "accepted disconnected",
                "accepted established",
                "bad rejected: no",
                "good established",
                "ignored TimedOut",
                "listener request",
                "listener request",
                "lost unreachable",
            ]
        );
    }

    fn dropping_an_operation_stops_it(urma: &Urma) {
        let (context, channel) = (urma.open().unwrap(), EventChannel::new().unwrap());
        let (listening, addr) = channel.listen(&context, ANY_PORT, &cm_config()).unwrap();
        let connecting = channel.connect(&context, addr, &cm_config(), b"").unwrap();
        let Some(Event::Request { request, .. }) = channel.next_event(LONG).unwrap() else {
            panic!()
        };
        drop((connecting, listening));
        assert_eq!(request.accept(b"").unwrap_err().kind(), ErrorKind::Closed);
        assert!(channel.next_event(BRIEF).unwrap().is_none());
    }
);
