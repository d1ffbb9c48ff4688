//! The byte stream on tokio.

use std::convert::Infallible;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep};
use urma::Urma;
use urma::aio::{Stream, StreamListener};
use urma::stream::{Endpoint, Transport};

use crate::support::{
    ANY_PORT, LONG, block_on, bounded, endpoint, on_simulated_network, pattern, run, soft_with,
    stream_config,
};

pub(crate) async fn pair(client: &Endpoint, server: &Endpoint) -> (Stream, Stream) {
    let listener = StreamListener::bind(server, ANY_PORT).await.unwrap();
    tokio::try_join!(
        Stream::connect(client, listener.local_addr()),
        listener.accept()
    )
    .unwrap()
}

/// Has the server echo `len` bytes, while the client writes and reads in tasks of their own.
pub(crate) async fn echo(client: &Endpoint, server: &Endpoint, len: usize) -> Transport {
    let (client, server) = pair(client, server).await;
    let transport = client.transport();
    let echo = tokio::spawn(async {
        let (mut from, mut to) = tokio::io::split(server);
        tokio::io::copy(&mut from, &mut to).await
    });
    let (mut from, mut to) = tokio::io::split(client);
    let write = tokio::spawn(async move {
        to.write_all(&pattern(len, 1)).await?;
        to.shutdown().await
    });
    let mut echoed = Vec::new();
    from.read_to_end(&mut echoed).await.unwrap();
    assert!(echoed == pattern(len, 1), "the bytes differ");
    write.await.unwrap().unwrap();
    assert_eq!(echo.await.unwrap().unwrap(), len as u64);
    transport
}

on_both_providers!(
    fn bytes_are_echoed_over_urma_and_over_tcp(urma: &Urma) {
        let usual = endpoint(urma, |_| {});
        let narrow = endpoint(urma, |config| config.window = 1);
        let without = Endpoint::new(None, &stream_config()).unwrap();
        block_on(async {
            assert_eq!(echo(&usual, &usual, 2 << 20).await, Transport::Urma);
            assert_eq!(echo(&usual, &narrow, 1 << 18).await, Transport::Urma);
            assert_eq!(echo(&without, &usual, 1 << 18).await, Transport::Tcp);
        });
        assert_eq!((usual.blocks_in_use(), narrow.blocks_in_use()), (0, 0));
    }

    fn hyper_sends_http_over_a_stream(urma: &Urma) {
        let both = endpoint(urma, |config| config.fallback = false);
        block_on(async {
            let (client, server) = pair(&both, &both).await;
            let reverse = hyper::service::service_fn(|request: hyper::Request<Incoming>| async {
                let mut body = request
                    .into_body()
                    .collect()
                    .await
                    .unwrap()
                    .to_bytes()
                    .to_vec();
                body.reverse();
                Ok::<_, Infallible>(hyper::Response::new(Full::new(Bytes::from(body))))
            });
            let server = hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(server), reverse);
            let server = tokio::spawn(server);
            let (mut sender, client) = hyper::client::conn::http1::handshake(TokioIo::new(client))
                .await
                .unwrap();
            let client = tokio::spawn(client);
            for len in [0, 5, 1 << 20] {
                let mut body = pattern(len, 0);
                let request = hyper::Request::post("/").body(Full::new(Bytes::from(body.clone())));
                sender.ready().await.unwrap();
                let response = sender.send_request(request.unwrap()).await.unwrap();
                assert_eq!(response.status(), 200);
                body.reverse();
                assert!(response.collect().await.unwrap().to_bytes() == body);
            }
            drop(sender);
            client.await.unwrap().unwrap();
            server.await.unwrap().unwrap();
        });
    }
);

#[test]
fn what_was_written_reaches_a_blocking_peer_though_the_runtime_ends_at_once() {
    run(
        &soft_with("SOFT_URMA_FAULTS", "loss=10%,delay=5ms,seed=1"),
        |urma| {
            let listener = endpoint(urma, |_| {}).listen(ANY_PORT).unwrap();
            std::thread::scope(|scope| {
                let server = scope.spawn(|| bounded(listener.accept_timeout(LONG).unwrap()));
                block_on(async {
                    let client = endpoint(urma, |config| config.fallback = false);
                    let mut stream = Stream::connect(&client, listener.local_addr())
                        .await
                        .unwrap();
                    stream.write_all(&pattern(400_000, 2)).await.unwrap();
                });
                let mut received = Vec::new();
                server.join().unwrap().read_to_end(&mut received).unwrap();
                assert!(received == pattern(400_000, 2));
            });
        },
    );
}

#[test]
fn a_stream_runs_on_a_simulated_network_and_is_dropped_in_no_time() {
    on_simulated_network(5, async |network| {
        let [near, far] = [1, 2].map(|last| {
            let node = network.node([10, 0, 0, last]);
            node.set_faults("loss=5%".parse().unwrap()).unwrap();
            endpoint(&Urma::with_provider(Arc::new(node)).unwrap(), |_| {})
        });
        assert_eq!(echo(&near, &far, 1 << 18).await, Transport::Urma);

        let (mut client, mut server) = pair(&near, &far).await;
        network.partition([10, 0, 0, 1], [10, 0, 0, 2]);
        client.write_all(b"lost").await.unwrap();
        let before = (Instant::now(), network.elapsed());
        drop(client);
        assert_eq!((Instant::now(), network.elapsed()), before);
        sleep(Duration::from_secs(1)).await;
        assert!(near.blocks_in_use() > 0, "it did not wait for its bytes");

        let error = server.read_u8().await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        sleep(Duration::from_secs(1)).await;
        assert_eq!(near.blocks_in_use(), 0);
    });
}
