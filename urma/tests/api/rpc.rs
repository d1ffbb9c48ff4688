//! Streams under the loads of an RPC framework.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;
use urma::Urma;
use urma::stream::{Endpoint, Stream, Transport};

use crate::support::{ANY_PORT, LONG, allow_descriptors, bounded, endpoint, pattern, stream_pair};

const CALLS: usize = 1024;

/// Numbered frames of one size, whose payloads differ from call to call.
struct Frames {
    len: usize,
    bytes: Vec<u8>,
}

impl Frames {
    fn new(len: usize) -> Self {
        let bytes = pattern(len + 251, 0);
        Self { len, bytes }
    }

    fn payload(&self, call: usize) -> &[u8] {
        &self.bytes[call % 251..][..self.len]
    }

    fn write(&self, mut stream: &Stream, call: usize) -> io::Result<()> {
        stream.write_all(
            [call as u32, self.len as u32]
                .map(u32::to_be_bytes)
                .as_flattened(),
        )?;
        stream.write_all(self.payload(call))
    }

    /// Reads the reply to `call`. It may fail, but must not be wrong.
    fn check(&self, stream: &Stream, call: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        read_frame(stream, buffer)?;
        assert_eq!(buffer[..4], (call as u32).to_be_bytes());
        assert!(&buffer[8..] == self.payload(call), "reply {call} is wrong");
        Ok(())
    }

    fn call(&self, stream: &Stream, call: usize) {
        self.write(stream, call).unwrap();
        self.check(stream, call, &mut Vec::new()).unwrap();
    }

    /// Writes all calls from one thread while this one reads, and returns how each call ended.
    fn pipeline(&self, stream: &Stream, mut after: impl FnMut(usize)) -> Vec<io::Result<()>> {
        thread::scope(|scope| {
            scope.spawn(|| (0..CALLS).try_for_each(|call| self.write(stream, call)));
            let mut buffer = Vec::new();
            let outcome = |call| {
                self.check(stream, call, &mut buffer)
                    .inspect(|()| after(call))
            };
            (0..CALLS).map(outcome).collect()
        })
    }
}

fn read_frame(mut stream: &Stream, frame: &mut Vec<u8>) -> io::Result<()> {
    let mut header = [0; 8];
    stream.read_exact(&mut header)?;
    frame.resize(
        8 + u32::from_be_bytes(header[4..].try_into().unwrap()) as usize,
        0,
    );
    frame[..8].copy_from_slice(&header);
    stream.read_exact(&mut frame[8..])
}

/// Echoes up to `limit` frames, or until the stream ends, and returns how many.
fn echo(mut stream: &Stream, limit: usize) -> usize {
    let mut frame = Vec::new();
    let mut answer = || read_frame(stream, &mut frame).and_then(|()| stream.write_all(&frame));
    let ended = |error: &io::Error| assert_ne!(error.kind(), io::ErrorKind::TimedOut);
    (0..limit)
        .take_while(|_| answer().inspect_err(ended).is_ok())
        .count()
}

fn strict(urma: &Urma) -> Endpoint {
    endpoint(urma, |config| config.fallback = false)
}

/// Runs `client` beside `count` echo servers, and returns how many streams those accepted.
fn with_servers(
    server: &Endpoint,
    count: usize,
    client: impl FnOnce(&[SocketAddr]) + Send,
) -> usize {
    let listeners: Vec<_> = (0..count)
        .map(|_| server.listen(ANY_PORT).unwrap())
        .collect();
    let addrs: Vec<_> = listeners
        .iter()
        .map(|listener| listener.local_addr())
        .collect();
    let (stop, accepted) = (&AtomicBool::new(false), &AtomicUsize::new(0));
    thread::scope(|scope| {
        for listener in listeners {
            scope.spawn(move || {
                loop {
                    let stream = listener.accept().unwrap();
                    if stop.load(Ordering::Acquire) {
                        return;
                    }
                    accepted.fetch_add(1, Ordering::Relaxed);
                    // With no timeout: it idles while the others connect, and ends with its client.
                    scope.spawn(move || echo(&stream, usize::MAX));
                }
            });
        }
        let outcome = scope.spawn(|| client(&addrs)).join();
        stop.store(true, Ordering::Release);
        for addr in &addrs {
            scope.spawn(move || server.connect(addr).map(drop));
        }
        outcome.unwrap();
    });
    assert_eq!(server.blocks_in_use(), 0);
    accepted.load(Ordering::Relaxed)
}

fn pipelined(urma: &Urma, len: usize) {
    // Larger blocks keep the 2 GiB of the largest case to seconds in a debug build.
    let block_size = (len as u32 / 4).max(urma::stream::Config::default().block_size);
    let [client, server] = [(); 2].map(|()| {
        endpoint(urma, |config| {
            config.fallback = false;
            config.block_size = block_size;
        })
    });
    let (client, server) = stream_pair(&client, &server);
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(echo(&server, CALLS), CALLS));
        let outcomes = Frames::new(len).pipeline(&client, |_| {});
        outcomes.into_iter().for_each(Result::unwrap);
    });
}

/// Checks that some first calls got their replies and the rest an error, and returns how many did.
fn replies_then_errors(outcomes: &[io::Result<()>]) -> usize {
    let replies = outcomes
        .iter()
        .take_while(|outcome| outcome.is_ok())
        .count();
    for outcome in &outcomes[replies..] {
        assert_ne!(
            outcome.as_ref().unwrap_err().kind(),
            io::ErrorKind::TimedOut
        );
    }
    replies
}

on_both_providers!(
    fn a_thousand_pipelined_empty_requests(urma: &Urma) {
        pipelined(urma, 0);
    }

    fn a_thousand_pipelined_requests_of_4_kib(urma: &Urma) {
        pipelined(urma, 4096);
    }

    fn a_thousand_pipelined_requests_of_1_mib(urma: &Urma) {
        pipelined(urma, 1 << 20);
    }

    fn a_thousand_connections_over_a_hundred_servers(urma: &Urma) {
        allow_descriptors(16_384);
        let (client, frames) = (strict(urma), Frames::new(100));
        let accepted = with_servers(&strict(urma), 100, |addrs| {
            let connect = &|n: usize| bounded(client.connect(addrs[n % addrs.len()]).unwrap());
            let streams: Vec<_> = thread::scope(|scope| {
                let share = |first| {
                    scope.spawn(move || (first..CALLS).step_by(8).map(connect).collect::<Vec<_>>())
                };
                [0, 1, 2, 3, 4, 5, 6, 7]
                    .map(share)
                    .into_iter()
                    .flat_map(|share| share.join().unwrap())
                    .collect()
            });
            for (call, stream) in streams.iter().enumerate() {
                assert_eq!(stream.transport(), Transport::Urma);
                frames.write(stream, call).unwrap();
            }
            for (call, stream) in streams.iter().enumerate() {
                frames.check(stream, call, &mut Vec::new()).unwrap();
            }
        });
        assert_eq!((accepted, client.blocks_in_use()), (CALLS, 0));
    }

    fn threads_take_turns_with_pooled_connections(urma: &Urma) {
        let (client, frames) = (strict(urma), Frames::new(4096));
        let accepted = with_servers(&strict(urma), 1, |addrs| {
            let (idle, next) = (Mutex::new(Vec::new()), AtomicUsize::new(0));
            let work = || {
                while let call @ ..CALLS = next.fetch_add(1, Ordering::Relaxed) {
                    let pooled = idle.lock().pop();
                    let stream =
                        pooled.unwrap_or_else(|| bounded(client.connect(addrs[0]).unwrap()));
                    frames.call(&stream, call);
                    idle.lock().push(stream);
                }
            };
            thread::scope(|scope| drop([(); 8].map(|()| scope.spawn(work))));
        });
        assert!((1..=8).contains(&accepted));
    }

    fn each_request_has_a_short_lived_connection(urma: &Urma) {
        // The pool holds four streams, so anything that a stream failed to return would show.
        let client = endpoint(urma, |config| {
            config.fallback = false;
            config.pool_blocks = 80;
        });
        let frames = Frames::new(100);
        let accepted = with_servers(&strict(urma), 1, |addrs| {
            let work = || {
                for call in 0..CALLS / 2 {
                    frames.call(&bounded(client.connect(addrs[0]).unwrap()), call);
                }
            };
            thread::scope(|scope| drop([(); 2].map(|()| scope.spawn(work))));
        });
        assert_eq!((accepted, client.blocks_in_use()), (CALLS, 0));
    }

    fn one_request_fans_out_to_eight_servers(urma: &Urma) {
        let (client, frames) = (strict(urma), Frames::new(200_000));
        let pairs = [(); 8].map(|()| stream_pair(&client, &strict(urma)));
        thread::scope(|scope| {
            for (_, server) in &pairs {
                scope.spawn(move || assert_eq!(echo(server, 1), 1));
            }
            pairs
                .iter()
                .for_each(|(stream, _)| frames.write(stream, 3).unwrap());
            pairs
                .iter()
                .for_each(|(stream, _)| frames.check(stream, 3, &mut Vec::new()).unwrap());
        });
    }

    fn the_server_stops_amid_a_thousand_requests(urma: &Urma) {
        let (client, server) = (strict(urma), strict(urma));
        let (stream, served) = stream_pair(&client, &server);
        let listener = server.listen(ANY_PORT).unwrap();
        let outcomes = thread::scope(|scope| {
            scope.spawn(move || {
                assert_eq!(echo(&served, 300), 300);
                drop((listener, server, served)); // The last users of its context.
            });
            Frames::new(4096).pipeline(&stream, |_| {})
        });
        assert_eq!(replies_then_errors(&outcomes), 300);
    }

    fn the_server_is_killed_amid_a_thousand_requests(urma: &Urma) {
        // The server is this same test in another process, and dials in so that it needs no port.
        const CLIENT: &str = "URMA_TEST_CLIENT";
        if let Ok(addr) = std::env::var(CLIENT) {
            echo(&bounded(strict(urma).connect(addr).unwrap()), CALLS);
            return;
        }
        let listener = strict(urma).listen(ANY_PORT).unwrap();
        let provider = urma.provider().name();
        let mut server = Command::new(std::env::current_exe().unwrap())
            .arg(format!(
                "the_server_is_killed_amid_a_thousand_requests::{provider}"
            ))
            .env(CLIENT, listener.local_addr().to_string())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let stream = bounded(listener.accept_timeout(LONG).unwrap());
        let kill = |call| {
            if call == 99 {
                server.kill().unwrap()
            }
        };
        let outcomes = Frames::new(40_000).pipeline(&stream, kill);
        server.wait().unwrap();
        assert!((100..CALLS).contains(&replies_then_errors(&outcomes)));
        let last = outcomes[CALLS - 1].as_ref().unwrap_err();
        assert_eq!(last.kind(), io::ErrorKind::ConnectionReset, "{last}");
    }

    fn the_server_closes_one_connection_amid_a_thousand_requests(urma: &Urma) {
        let (client, server) = (strict(urma), strict(urma));
        let [(stream, served), (other, other_served)] =
            [(); 2].map(|()| stream_pair(&client, &server));
        let frames = Frames::new(4096);
        thread::scope(|scope| {
            scope.spawn(move || echo(&served, 500));
            scope.spawn(|| echo(&other_served, 1));
            assert_eq!(replies_then_errors(&frames.pipeline(&stream, |_| {})), 500);
            frames.call(&other, 0);
        });
    }

    fn the_client_closes_amid_a_thousand_requests(urma: &Urma) {
        let (stream, served) = stream_pair(&strict(urma), &strict(urma));
        thread::scope(|scope| {
            let server = scope.spawn(|| echo(&served, CALLS));
            let close = |call| {
                if call == 199 {
                    stream.shutdown(Shutdown::Both).unwrap()
                }
            };
            assert_eq!(
                replies_then_errors(&Frames::new(40_000).pipeline(&stream, close)),
                200
            );
            drop(stream);
            assert!((200..CALLS).contains(&server.join().unwrap()));
        });
    }
);
