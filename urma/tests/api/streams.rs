//! One stream at a time: bytes, timeouts, half-close, credits, the pool and the fallback.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use urma::cm::ErrorKind;
use urma::stream::{Config, Endpoint, Stream, Transport};
use urma::{Buffers, Payload, QueueDescriptor, Request, TransMode, Urma};

use crate::handshake::accept_fake;
use crate::support::{
    ANY_PORT, BRIEF, LONG, Side, endpoint, pattern, run, soft, soft_with, stream_config,
    stream_pair,
};

fn without_urma() -> Endpoint {
    Endpoint::new(None, &stream_config()).unwrap()
}

/// A pair over URMA and a pair over TCP, which must behave alike.
fn both_transports(urma: &Urma) -> [(Stream, Stream); 2] {
    let with_urma = endpoint(urma, |_| {});
    let pairs = [&with_urma, &without_urma()].map(|client| stream_pair(client, &with_urma));
    let transports = pairs
        .each_ref()
        .map(|(client, server)| [client.transport(), server.transport()]);
    assert_eq!(transports, [[Transport::Urma; 2], [Transport::Tcp; 2]]);
    pairs
}

fn read_all(mut stream: &Stream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

/// Sends `len` bytes each way at once, in writes and reads of random sizes.
pub(crate) fn exchange((client, server): &(Stream, Stream), len: usize, seed: u64) {
    println!("seed {seed}");
    let piece = |rng: &mut SmallRng| {
        let magnitude = rng.random_range(1..17);
        rng.random_range(1..1 << magnitude)
    };
    thread::scope(|scope| {
        for (direction, (mut from, mut to)) in
            [(client, server), (server, client)].into_iter().enumerate()
        {
            let mut rng = SmallRng::seed_from_u64(seed + direction as u64);
            let mut reader_rng = SmallRng::from_rng(&mut rng);
            scope.spawn(move || {
                let (data, mut at) = (pattern(len, direction), 0);
                while at < len {
                    at += from
                        .write(&data[at..len.min(at + piece(&mut rng))])
                        .unwrap();
                }
                from.shutdown(Shutdown::Write).unwrap();
            });
            scope.spawn(move || {
                let (mut received, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
                while let count @ 1.. = to.read(&mut buffer[..piece(&mut reader_rng)]).unwrap() {
                    received.extend_from_slice(&buffer[..count]);
                }
                assert!(received == pattern(len, direction), "the bytes differ");
            });
        }
    });
}

pub(crate) fn a_blocked_reader_is_woken(stream: &Stream, how: Shutdown) {
    // With a timeout, the reader would wake and find the shutdown by itself.
    stream.set_read_timeout(None).unwrap();
    thread::scope(|scope| {
        let reader = scope.spawn(|| read_all(stream));
        thread::sleep(BRIEF);
        stream.shutdown(how).unwrap();
        assert_eq!(reader.join().unwrap(), b"");
    });
}

/// Writes until the peer's window is full, and returns how much that took.
fn fill(mut stream: &Stream, data: &[u8]) -> usize {
    stream.set_write_timeout(Some(BRIEF)).unwrap();
    let mut written = 0;
    loop {
        match stream.write(&data[written..]) {
            Ok(0) => panic!("the stream took {written} bytes that nobody read"),
            Ok(count) => written += count,
            Err(error) => {
                assert_eq!(error.kind(), io::ErrorKind::TimedOut);
                stream.set_write_timeout(Some(LONG)).unwrap();
                return written;
            }
        }
    }
}

on_both_providers!(
    fn bytes_flow_both_ways_at_once_whatever_the_sizes(urma: &Urma) {
        for (seed, sizes) in [
            [(16, 32768), (16, 32768)],
            [(1, 64), (1, 64)],
            [(2, 65536), (5, 1001)],
            [(301, 64), (1000, 700)], // Credits of several receives each.
        ]
        .into_iter()
        .enumerate()
        {
            let [client, server] = sizes.map(|sizes| {
                endpoint(urma, |config| {
                    config.window = sizes.0;
                    config.block_size = sizes.1;
                })
            });
            let pair = stream_pair(&client, &server);
            assert_eq!(
                (pair.0.transport(), pair.0.fallback_reason()),
                (Transport::Urma, None)
            );
            exchange(&pair, 100 * sizes[1].1 as usize, seed as u64);
            drop(pair);
            assert_eq!((client.blocks_in_use(), server.blocks_in_use()), (0, 0));
        }
    }

    fn a_half_closed_stream_still_answers(urma: &Urma) {
        for (mut client, mut server) in both_transports(urma) {
            client.write_all(b"question").unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            assert_eq!(
                client.write(b"more").unwrap_err().kind(),
                io::ErrorKind::BrokenPipe
            );
            assert_eq!(read_all(&server), b"question");
            server.write_all(b"answer").unwrap();
            drop(server);
            assert_eq!(read_all(&client), b"answer");
        }
    }

    fn writing_to_a_stream_that_the_peer_has_dropped_is_a_broken_pipe(urma: &Urma) {
        let both = endpoint(urma, |_| {});
        let (mut client, mut server) = stream_pair(&both, &both);
        client.write_all(b"last words").unwrap();
        drop(client);
        assert_eq!(
            server.write(b"x").unwrap_err().kind(),
            io::ErrorKind::BrokenPipe
        );
        assert_eq!(read_all(&server), b"last words");
    }

    fn a_stream_outlasts_its_timeouts(urma: &Urma) {
        for (mut client, server) in both_transports(urma) {
            assert!(client.set_read_timeout(Some(Duration::ZERO)).is_err());
            client.set_read_timeout(Some(BRIEF)).unwrap();
            assert_eq!(
                client.read(&mut [0]).unwrap_err().kind(),
                io::ErrorKind::TimedOut
            );
            assert_eq!(
                (client.read(&mut []).unwrap(), client.write(&[]).unwrap()),
                (0, 0)
            );

            let data = pattern(48 << 20, 0);
            let written = fill(&client, &data);
            thread::scope(|scope| {
                let received = scope.spawn(|| read_all(&server));
                client.write_all(&data[written..][..100]).unwrap();
                client.shutdown(Shutdown::Write).unwrap();
                assert!(received.join().unwrap() == data[..written + 100]);
            });
        }
    }

    fn calls_too_hasty_to_sleep_still_notice_that_the_peer_has_gone(urma: &Urma) {
        let listener = endpoint(urma, |_| {}).listen(ANY_PORT).unwrap();
        let side = Side::new(urma, TransMode::Rc);
        let (mut stream, mut fake) = accept_fake(&listener, &side.jetty.descriptor());
        stream
            .set_read_timeout(Some(Duration::from_nanos(1)))
            .unwrap();
        fake.close();
        let start = Instant::now();
        let error = loop {
            let error = stream.read(&mut [0]).unwrap_err();
            if error.kind() != io::ErrorKind::TimedOut || start.elapsed() > LONG {
                break error;
            }
        };
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }

    fn shutting_down_wakes_a_blocked_reader(urma: &Urma) {
        for how in [Shutdown::Read, Shutdown::Both] {
            for (client, _server) in both_transports(urma) {
                a_blocked_reader_is_woken(&client, how);
            }
        }
    }

    fn a_writer_stops_at_the_readers_window(urma: &Urma) {
        let small = endpoint(urma, |config| {
            config.window = 4;
            config.block_size = 1000;
        });
        let (mut client, _server) = stream_pair(&endpoint(urma, |_| {}), &small);
        client.write_all(&[0; 4000]).unwrap();
        assert_eq!(fill(&client, &[0; 1000]), 0);
    }

    fn peers_that_both_write_many_small_pieces_first_do_not_deadlock(urma: &Urma) {
        let both = endpoint(urma, |_| {});
        let (mut client, mut server) = stream_pair(&both, &both);
        let data = pattern(1024 * 8, 5);
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut request = [0; 8];
                while server.read_exact(&mut request).is_ok() {
                    server.write_all(&request).unwrap();
                }
            });
            data.chunks(8)
                .for_each(|request| client.write_all(request).unwrap());
            client.shutdown(Shutdown::Write).unwrap();
            assert_eq!(read_all(&client), data);
        });
    }

    fn what_was_written_survives_the_writers_whole_context(urma: &Urma) {
        let (mut client, server) = stream_pair(&endpoint(urma, |_| {}), &endpoint(urma, |_| {}));
        client.write_all(&pattern(400_000, 1)).unwrap();
        drop(client);
        assert!(read_all(&server) == pattern(400_000, 1));
    }

    fn either_side_without_urma_falls_back_unless_forbidden(urma: &Urma) {
        let (with, without) = (endpoint(urma, |_| {}), without_urma());
        for (client, server) in [(&with, &without), (&without, &with), (&without, &without)] {
            let pair = stream_pair(client, server);
            for end in [&pair.0, &pair.1] {
                assert_eq!(end.transport(), Transport::Tcp);
                assert!(end.fallback_reason().unwrap().contains("no URMA device"));
            }
            assert_eq!(with.blocks_in_use(), 0);
            exchange(&pair, 100_000, 9);
        }

        let strict = endpoint(urma, |config| config.fallback = false);
        for (client, server) in [(&strict, &without), (&without, &strict)] {
            let listener = server.listen(ANY_PORT).unwrap();
            let error = thread::scope(|scope| {
                let client = scope.spawn(|| client.connect(listener.local_addr()).unwrap_err());
                while !client.is_finished() {
                    assert!(listener.accept_timeout(BRIEF).is_err());
                }
                client.join().unwrap()
            });
            assert_eq!(error.kind(), ErrorKind::Incompatible);
            assert!(error.to_string().contains("no URMA device"), "{error}");
            assert!(listener.accept_timeout(BRIEF).is_err());
        }
    }

    fn invalid_settings_are_refused_by_name(urma: &Urma) {
        let context = urma.open().unwrap();
        type Spoiler = fn(&mut Config);
        let spoilers: [(&str, Spoiler); 8] = [
            ("block_size", |config| config.block_size = 0),
            ("block_size", |config| config.block_size = u32::MAX),
            ("window", |config| config.window = 0),
            ("window", |config| config.window = u32::MAX),
            ("pool_blocks", |config| {
                config.pool_blocks = config.window + 3
            }),
            ("err_timeout", |config| config.err_timeout = 32),
            ("timeout", |config| config.timeout = Duration::ZERO),
            ("backlog", |config| config.backlog = 0),
        ];
        for (name, spoil) in spoilers {
            let mut config = Config::default();
            spoil(&mut config);
            for context in [Some(&context), None] {
                let error = Endpoint::new(context, &config).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::InvalidInput);
                assert!(error.to_string().starts_with(name), "{error}");
            }
        }
        let mut strict = Config::default();
        strict.fallback = false;
        assert_eq!(
            Endpoint::new(None, &strict).unwrap_err().kind(),
            ErrorKind::Device
        );
    }

    fn an_empty_pool_pushes_back_and_recovers(urma: &Urma) {
        let roomy = endpoint(urma, |_| {});
        let [strict, lenient] = [false, true].map(|fallback| {
            endpoint(urma, |config| {
                config.pool_blocks = 40;
                config.fallback = fallback;
            })
        });
        let [mut first, second] = [(); 2].map(|()| stream_pair(&strict, &roomy));
        assert_eq!(strict.blocks_in_use(), 40);
        let listener = roomy.listen(ANY_PORT).unwrap();
        assert_eq!(
            strict.connect(listener.local_addr()).unwrap_err().kind(),
            ErrorKind::Exhausted
        );

        // With nothing to borrow, a write takes only the stream's own block, and still gets through.
        assert_eq!(first.0.write(&[0; 100_000]).unwrap(), 32768);
        exchange(&second, 1 << 20, 4);
        assert_eq!(strict.blocks_in_use(), 40);
        drop(second);
        assert_eq!(stream_pair(&strict, &roomy).0.transport(), Transport::Urma);

        let mut pairs: Vec<_> = (0..3).map(|_| stream_pair(&roomy, &lenient)).collect();
        assert!(
            pairs[2]
                .0
                .fallback_reason()
                .unwrap()
                .contains("pool is exhausted")
        );
        pairs.remove(0);
        assert_eq!(stream_pair(&roomy, &lenient).0.transport(), Transport::Urma);
    }

    fn blocks_that_an_idle_writer_borrowed_go_to_a_new_stream(urma: &Urma) {
        let (tight, roomy) = (
            endpoint(urma, |config| config.pool_blocks = 40),
            endpoint(urma, |_| {}),
        );
        let (mut client, mut server) = stream_pair(&tight, &roomy);
        let written = client.write(&[0; 500_000]).unwrap();
        assert_eq!((written, tight.blocks_in_use()), (11 * 32768, 30));
        server.read_exact(&mut vec![0; written]).unwrap();
        let start = Instant::now();
        // The writer's records may come a moment after the data.
        while stream_pair(&tight, &roomy).0.transport() != Transport::Urma {
            assert!(start.elapsed() < LONG);
        }
    }

    fn a_failed_completion_closes_that_stream_only(urma: &Urma) {
        let server = endpoint(urma, |_| {});
        let healthy = stream_pair(&endpoint(urma, |_| {}), &server);
        let side = Side::new(urma, TransMode::Rc);
        let mut wrong = side.jetty.descriptor();
        wrong.token.0 ^= 1;
        let (mut doomed, mut fake) = accept_fake(&server.listen(ANY_PORT).unwrap(), &wrong);

        doomed.write_all(b"refused").unwrap();
        let error = doomed.read(&mut [0]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        assert!(
            error.to_string().contains("REM_ACCESS_ABORT_ERR"),
            "{error}"
        );
        fake.expect_dropped();
        exchange(&healthy, 100_000, 2);
    }

    fn a_peer_that_breaks_the_message_format_is_cut_off(urma: &Urma) {
        let server = endpoint(urma, |_| {});
        let listener = server.listen(ANY_PORT).unwrap();
        let breaches = [
            (Request::send(Buffers::NONE), "something other"),
            (Request::send_imm(Buffers::NONE, 5 << 32), "out of order"),
            (
                Request::send_imm(Buffers::NONE, 1 << 32 | 1),
                "more credits",
            ),
        ];
        for (breach, complaint) in breaches {
            let side = Side::new(urma, TransMode::Rc);
            let (mut stream, mut fake) = accept_fake(&listener, &side.jetty.descriptor());
            let offered = QueueDescriptor::from_bytes(&fake.receive()[24..60]).unwrap();
            side.jetty
                .bind(&side.context.import(&offered).unwrap())
                .unwrap();
            side.perform(Request::send_imm(Payload::inline(b"fine"), 0));
            side.perform(breach);

            let mut received = Vec::new();
            let error = stream.read_to_end(&mut received).unwrap_err();
            assert_eq!(
                (&received[..], error.kind()),
                (&b"fine"[..], io::ErrorKind::InvalidData)
            );
            assert!(error.to_string().contains(complaint), "{error}");
        }
    }
);

#[test]
fn closing_sends_nothing_to_a_jetty_that_has_gone() {
    run(&soft(), |urma| {
        let [client, server] = [(); 2].map(|()| endpoint(urma, |config| config.block_size = 4096));
        for half_close_first in [false, true] {
            let (mut first, second) = stream_pair(&client, &server);
            // Enough for the reader to owe credits.
            first.write_all(&[0; 12 * 4096]).unwrap();
            if half_close_first {
                first.shutdown(Shutdown::Write).unwrap();
            }
            drop(first);
            assert_eq!(read_all(&second).len(), 12 * 4096);
        }
        let counters = server.context().unwrap().counters();
        assert_eq!(counters.get("requests_failed"), Some(0));
    });
}

#[test]
fn streams_keep_to_the_limits_of_udma() {
    run(&soft_with("SOFT_URMA_PROFILE", "udma"), |urma| {
        for block_size in [Config::default().block_size, 65536] {
            let both = endpoint(urma, |config| {
                config.block_size = block_size;
                config.fallback = false;
            });
            exchange(&stream_pair(&both, &both), 4 << 20, 6);
        }
        let mut config = Config::default();
        config.block_size = 65537;
        let error = Endpoint::new(Some(&urma.open().unwrap()), &config).unwrap_err();
        assert_eq!(
            error.to_string(),
            "block_size is 65537, but must be from 64 to 65536"
        );
    });
}

#[test]
fn streams_survive_a_lossy_network() {
    let faults = "loss=5%,dup=1%,reorder=2%,seed=7";
    run(&soft_with("SOFT_URMA_FAULTS", faults), |urma| {
        let [client, server] = [(); 2].map(|()| endpoint(urma, |config| config.fallback = false));
        exchange(&stream_pair(&client, &server), 4 << 20, 8);
        let counters = client.context().unwrap().counters();
        assert!(counters.get("retransmissions") > Some(0));
    });
}
