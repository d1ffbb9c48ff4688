//! Requests, receives, events and connections on tokio.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use urma::cm::{Answer, ErrorKind};
use urma::provider::EventType;
use urma::soft::sim::Network;
use urma::{
    AtomicOp, Context, CrStatus, Jetty, Jfc, Jfr, Payload, Pool, RemoteSegment, Request, Segment,
    Status, TransMode, Urma, aio,
};

use crate::fake_peer::{FakePeer, HELLO, JETTY, offer};
use crate::support::{
    ALL_ACCESS, ANY_PORT, BRIEF, LONG, Side, block_on, bytes, cm_config, on_simulated_network,
    pattern, run, soft,
};

pub(crate) struct Pair {
    pub(crate) client: aio::Connection,
    pub(crate) server: aio::Connection,
    /// The server's, and its import by the client.
    pub(crate) served: Segment,
    pub(crate) remote: RemoteSegment,
}

impl Pair {
    pub(crate) async fn new(near: &Urma, far: &Urma, send_depth: u32) -> Self {
        let (near, far) = (near.open().unwrap(), far.open().unwrap());
        let mut config = cm_config();
        config.send_depth = send_depth;
        let listener = aio::Listener::bind(&far, ANY_PORT, &config).await.unwrap();
        let connect = aio::Connection::connect(&near, listener.local_addr(), &config, b"");
        let (client, server) = tokio::try_join!(connect, listener.accept(b"")).unwrap();
        let served = Segment::builder(&far, 1 << 16)
            .access(ALL_ACCESS)
            .build()
            .unwrap();
        let remote = near.import_segment(&served.descriptor()).unwrap();
        Self {
            client,
            server,
            served,
            remote,
        }
    }
}

fn context_of(connection: &aio::Connection) -> &Context {
    connection.jetty().get_ref().context()
}

pub(crate) fn pool_for(connection: &aio::Connection, count: usize, capacity: usize) -> Pool {
    Pool::new(context_of(connection), count, capacity).unwrap()
}

pub(crate) async fn a_batch_may_be_longer_than_the_queue(urma: &Urma) {
    let Pair {
        client,
        server: _server,
        served,
        remote,
    } = Pair::new(urma, urma, 5).await;
    let (pool, data) = (pool_for(&client, 100, 500), pattern(50_000, 4));
    let writes = data.chunks(500).enumerate().map(|(index, chunk)| {
        let mut buffer = pool.try_get().unwrap();
        buffer.copy_from_slice(chunk);
        buffer
            .write_to(remote.at(500 * index))
            .user_ctx(index as u64)
    });
    let written = client.perform_all(writes).await.unwrap();
    assert!(written.iter().map(|done| done.cr.user_ctx).eq(0..100));
    assert_eq!(bytes(&served, 0, 50_000), data);

    let reads = written.into_iter().rev().enumerate();
    let reads = reads.map(|(index, done)| done.buffer.read_from(remote.at(500 * index)));
    let read = client.perform_all(reads).await.unwrap();
    assert_eq!(
        read.iter()
            .map(|done| &done.buffer[..])
            .collect::<Vec<_>>()
            .concat(),
        data
    );
}

pub(crate) async fn messages_keep_their_order_and_precede_the_end(urma: &Urma) {
    let Pair { client, server, .. } = Pair::new(urma, urma, 8).await;
    let pool = pool_for(&server, 3, 64);
    for _ in 0..5 {
        assert!(
            timeout(Duration::from_millis(1), server.recv(&pool))
                .await
                .is_err()
        );
    }
    let send = async {
        let numbers: Vec<_> = (0..100_u32).map(u32::to_be_bytes).collect();
        let sends = numbers
            .iter()
            .map(|number| Request::send(Payload::inline(number)).comp_order(true));
        client.perform_all(sends).await.unwrap();
        client.disconnect().await.unwrap();
    };
    let receive = async {
        for number in 0..100_u32 {
            assert_eq!(
                server.recv(&pool).await.unwrap().buffer[..],
                number.to_be_bytes()
            );
        }
        assert_eq!(
            server.recv(&pool).await.unwrap_err().status(),
            Status::ENOPERM
        );
    };
    tokio::join!(send, receive);
}

on_both_providers!(
    fn batches(urma: &Urma) {
        block_on(a_batch_may_be_longer_than_the_queue(urma));
    }

    fn messages(urma: &Urma) {
        block_on(messages_keep_their_order_and_precede_the_end(urma));
    }

    fn many_tasks_share_a_short_queue_and_a_small_pool(urma: &Urma) {
        block_on(async {
            let pair = Pair::new(urma, urma, 4).await;
            let (pool, mut tasks) = (pool_for(&pair.client, 10, 8), JoinSet::new());
            for _ in 0..50 {
                let (client, remote, pool) =
                    (pair.client.clone(), pair.remote.clone(), pool.clone());
                tasks.spawn(async move {
                    let mut seen = Vec::new();
                    for _ in 0..10 {
                        let add = pool.get().await.atomic(AtomicOp::Fadd, remote.at(0), 1);
                        let old = client.perform_all([add]).await.unwrap().remove(0).buffer;
                        seen.push(u64::from_ne_bytes(old[..].try_into().unwrap()));
                    }
                    seen
                });
            }
            let mut seen = tasks.join_all().await.concat();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..500));
            assert_eq!(pair.served.words()[0].load(Ordering::Acquire), 500);
        });
    }

    fn a_failure_has_its_record_and_gives_the_buffers_back(urma: &Urma) {
        block_on(async {
            let Pair {
                client,
                server: _server,
                remote,
                served: _served,
            } = Pair::new(urma, urma, 8).await;
            let pool = pool_for(&client, 4, 8);
            let read = |len, at| {
                pool.try_get()
                    .unwrap()
                    .with_len(len)
                    .read_from(remote.at(at))
                    .user_ctx(len as u64)
            };
            let failure = client.perform(read(8, 1 << 20)).await.unwrap_err();
            assert_eq!(
                failure.error.record().unwrap().status,
                CrStatus::REM_ACCESS_ABORT_ERR
            );
            drop(failure.returned.unwrap());

            let batch = [read(1, 0), read(2, 1 << 20), read(3, 0), read(4, 1 << 20)];
            let failure = client.perform_all(batch).await.unwrap_err();
            assert_eq!(failure.error.record().unwrap().user_ctx, 2);
            assert!(
                failure
                    .returned
                    .unwrap()
                    .iter()
                    .map(|buffer| buffer.len())
                    .eq(1..5)
            );

            let foreign = Pool::new(&urma.open().unwrap(), 1, 2)
                .unwrap()
                .try_get()
                .unwrap();
            let batch = [read(1, 0), foreign.read_from(remote.at(0)), read(3, 0)];
            let failure = client.perform_all(batch).await.unwrap_err();
            assert_eq!(failure.error.status(), Status::EINVAL);
            assert!(
                failure
                    .returned
                    .unwrap()
                    .iter()
                    .map(|buffer| buffer.len())
                    .eq(1..4)
            );
            client
                .perform_all((0..20).map(|_| Request::nop()))
                .await
                .unwrap();
        });
    }

    fn a_disconnect_ends_all_that_waits_on_both_sides(urma: &Urma) {
        block_on(async {
            let Pair { client, server, .. } = Pair::new(urma, urma, 4).await;
            let (pool, inbox) = (pool_for(&client, 10, 8), pool_for(&client, 1, 8));
            let mut sends = JoinSet::new();
            while let Some(buffer) = pool.try_get() {
                let client = client.clone();
                sends.spawn(async move { client.perform(buffer.send()).await }); // It finds no receive.
            }
            let disconnect = async {
                sleep(BRIEF).await;
                client.disconnect().await.unwrap();
            };
            let (received, ()) = tokio::join!(client.recv(&inbox), disconnect);
            assert_eq!(received.unwrap_err().status(), Status::ENOPERM);
            assert!(
                sends
                    .join_all()
                    .await
                    .into_iter()
                    .all(|sent| sent.unwrap_err().returned.is_some())
            );
            for end in [client, server] {
                end.closed().await.unwrap();
                let late = end.perform(Request::send(Payload::inline(b"late"))).await;
                assert_eq!(late.unwrap_err().error.status(), Status::ENOPERM);
            }
        });
    }

    fn a_listener_decides_and_no_silent_client_or_dropped_call_holds_it_up(urma: &Urma) {
        let (side, config) = (Side::new(urma, TransMode::Rc), cm_config());
        block_on(async {
            let listener = aio::Listener::bind(&side.context, ANY_PORT, &config)
                .await
                .unwrap();
            let mut silent = FakePeer::connect(listener.local_addr());
            silent.send(&offer(HELLO, JETTY, &side.jetty.descriptor()));
            let serve = async {
                loop {
                    let accept = listener.accept_with(|request| match request.private_data() {
                        b"old" => Answer::Reject(b"upgrade".into()),
                        _ => Answer::Accept(b"welcome".into()),
                    });
                    if let Ok(accepted) = timeout(Duration::from_micros(100), accept).await {
                        return accepted.unwrap();
                    }
                }
            };
            let connect = |data| {
                aio::Connection::connect(&side.context, listener.local_addr(), &config, data)
            };
            let clients = async {
                (
                    connect(b"old").await.unwrap_err(),
                    connect(b"new").await.unwrap(),
                )
            };
            let (server, (error, client)) = tokio::join!(serve, clients);
            assert_eq!(
                (error.kind(), error.private_data()),
                (ErrorKind::Rejected, &b"upgrade"[..])
            );
            assert_eq!(
                (client.private_data(), server.private_data()),
                (&b"welcome"[..], &b"new"[..])
            );
            assert!(!silent.is_dropped());
        });
    }

    fn a_jfc_serves_one_async_jetty_and_needs_events(urma: &Urma) {
        let context = urma.open().unwrap();
        let jetty = |jfc: &Jfc| {
            let jfr = Jfr::builder(jfc, TransMode::Rm).build().unwrap();
            aio::Jetty::new(Jetty::builder(jfc, &jfr).build().unwrap())
        };
        block_on(async {
            let error = jetty(&Jfc::polled(&context, 512).unwrap()).unwrap_err();
            assert!(error.reason().contains("Jfc::new"), "{error}");
            let jfc = Jfc::new(&context, 512).unwrap();
            let first = jetty(&jfc).unwrap();
            assert!(
                jetty(&jfc)
                    .unwrap_err()
                    .reason()
                    .contains("another async jetty")
            );
            first.perform(Request::nop()).await.unwrap();
        });
    }

    fn a_jetty_that_outlives_its_runtime_fails_and_does_not_hang(urma: &Urma) {
        let side = Side::new(urma, TransMode::Rm);
        let jetty = block_on(async { aio::Jetty::new(side.jetty.clone()).unwrap() });
        let failure = block_on(jetty.perform(Request::nop())).unwrap_err();
        assert!(failure.to_string().contains("shut down"), "{failure}");
    }
);

#[test]
fn an_idle_connection_never_wakes_its_runtime() {
    run(&soft(), |urma| {
        let wakes = Arc::new(std::sync::atomic::AtomicU64::new(0));
        let counter = wakes.clone();
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.on_thread_unpark(move || _ = counter.fetch_add(1, Ordering::Relaxed));
        runtime.enable_all().build().unwrap().block_on(async {
            let pair = Pair::new(urma, urma, 4).await;
            let pool = pool_for(&pair.server, 1, 8);
            pair.client.perform(Request::nop()).await.unwrap();
            assert!(timeout(10 * BRIEF, pair.server.recv(&pool)).await.is_err());
            let before = wakes.load(Ordering::Relaxed);
            assert!(timeout(10 * BRIEF, pair.server.recv(&pool)).await.is_err());
            // A runtime that spins never parks, and the timer itself takes a wake-up or two.
            assert!((1..=3).contains(&(wakes.load(Ordering::Relaxed) - before)));
        });
    });
}

pub(crate) fn node(network: &Network, last: u8) -> Urma {
    Urma::with_provider(Arc::new(network.node([10, 0, 0, last]))).unwrap()
}

#[test]
fn a_read_that_was_given_up_keeps_its_buffer_until_the_device_is_done() {
    on_simulated_network(1, async |network| {
        let pair = Pair::new(&node(network, 1), &node(network, 2), 4).await;
        let pool = pool_for(&pair.client, 1, 8);
        pair.served.write(0, b"too late");
        network.set_latency(Duration::from_secs(1));
        let read = pair
            .client
            .perform(pool.get().await.read_from(pair.remote.at(0)));
        assert!(timeout(Duration::from_millis(100), read).await.is_err());
        assert_eq!(pool.available(), 0);

        let mut reused = pool.get().await;
        assert_eq!(&reused[..], b"too late");
        reused.fill(0);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(reused[..], [0; 8]);
    });
}

#[test]
fn a_simulated_network_has_timeouts_and_events_and_replays_a_seed() {
    let [first, again, other] = [3, 3, 4].map(|seed| {
        on_simulated_network(seed, async |network| {
            let (near, far) = (node(network, 1), node(network, 2));
            let pair = Pair::new(&near, &far, 4).await;
            let pool = pool_for(&pair.client, 1, 8192);
            let write = async || {
                pair.client
                    .perform(pool.get().await.write_to(pair.remote.at(0)))
                    .await
            };
            near.soft()
                .unwrap()
                .set_faults("loss=20%,jitter=100us".parse().unwrap())
                .unwrap();
            for _ in 0..20 {
                write().await.unwrap();
            }
            network.partition([10, 0, 0, 1], [10, 0, 0, 2]);
            let failure = write().await.unwrap_err();
            assert_eq!(
                failure.error.record().unwrap().status,
                CrStatus::ACK_TIMEOUT_ERR
            );
            assert_eq!(network.elapsed().as_secs(), 8);

            far.soft()
                .unwrap()
                .set_faults("port_down=2s".parse().unwrap())
                .unwrap();
            let context = context_of(&pair.server);
            assert!(
                timeout(Duration::from_secs(1), aio::next_event(context))
                    .await
                    .is_err()
            );
            let event = timeout(LONG, aio::next_event(context))
                .await
                .unwrap()
                .unwrap();
            assert_eq!(event.event_type, EventType::PortDown);
            (network.elapsed(), context_of(&pair.client).counters())
        })
    });
    assert_eq!(first, again);
    assert_ne!(first, other);
}
