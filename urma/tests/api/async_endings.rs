//! No future waits for ever, and none keeps the other tasks of its thread from running.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use urma::provider::wrap::{WrapOps, WrapProvider, Wrapped};
use urma::provider::{JettyCfg, JettyHandle, JettyInfo, Ops, Provider, RJetty, TargetInfo};
use urma::soft::SoftProvider;
use urma::{
    CrStatus, Device, Jetty, Jfc, Jfr, Payload, Pool, Request, Result, Status, Token, TransMode,
    Urma, aio,
};

use crate::async_requests::{Pair, node, pool_for};
use crate::async_streams::pair;
use crate::fake_peer::{FakePeer, HELLO, JETTY, offer};
use crate::support::{ANY_PORT, LONG, Side, cm_config, endpoint, on_simulated_network, run, soft};

const SECOND: Duration = Duration::from_secs(1);
/// More turns than tokio gives a task before it must yield.
const MANY: usize = 1000;

#[test]
fn a_send_that_finds_no_receive_ends_when_the_peer_disconnects() {
    on_simulated_network(1, async |network| {
        let pair = Pair::new(&node(network, 1), &node(network, 2), 4).await;
        let pool = pool_for(&pair.client, 1, 8);
        let send = pair.client.perform(pool.get().await.send());
        let disconnect = async {
            sleep(SECOND).await;
            pair.server.disconnect().await.unwrap();
        };
        let (sent, ()) = tokio::join!(send, disconnect);
        assert!(sent.unwrap_err().returned.is_some());
    });
}

#[test]
fn a_dead_device_ends_all_that_waits() {
    on_simulated_network(1, async |network| {
        let near = node(network, 1);
        let Pair { client, server, .. } = Pair::new(&near, &node(network, 2), 2).await;
        let (pool, inbox) = (pool_for(&client, 5, 8), pool_for(&client, 1, 8));
        let soft = near.soft().unwrap();
        soft.set_faults("fatal=1s".parse().unwrap()).unwrap();

        let sends = std::iter::from_fn(|| Some(pool.try_get()?.send()));
        let (sent, received) = tokio::join!(client.perform_all(sends), client.recv(&inbox));
        assert_eq!(sent.unwrap_err().returned.unwrap().len(), 5);
        let flushed = received.unwrap_err().record().map(|cr| cr.status);
        assert_eq!(flushed, Some(CrStatus::WR_FLUSH_ERR));
        let later = client.recv(&inbox).await;
        assert_eq!(later.unwrap_err().status(), Status::ENOPERM);
        drop(server);
    });
}

#[test]
fn a_failure_that_suspends_the_jetty_ends_the_requests_behind_it() {
    on_simulated_network(1, async |network| {
        let near = Side::with(&node(network, 1), TransMode::Rm, |jetty| {
            jetty.depth(4).error_suspend(true)
        });
        let far = Side::new(&node(network, 2), TransMode::Rm);
        let (target, remote) = near.reach(&far);
        let jetty = aio::Jetty::new(near.jetty.clone()).unwrap();
        let read = |offset| Request::read(near.memory.slice(..8), remote.at(offset)).to(&target);

        let failure = jetty.perform(read(1 << 20)).await.unwrap_err();
        let status = failure.error.record().map(|cr| cr.status);
        assert_eq!(status, Some(CrStatus::REM_ACCESS_ABORT_ERR));
        jetty.perform_all([0; 10].map(read)).await.unwrap_err();
        let later = jetty.perform(read(0)).await.unwrap_err();
        assert_eq!(later.error.status(), Status::ENOPERM);
    });
}

#[test]
fn a_jfc_that_is_shorter_than_its_queues_does_not_overflow() {
    const MESSAGES: usize = 200;
    on_simulated_network(1, async |network| {
        let [near, far] = [1, 2].map(|last| {
            let jfc = Jfc::new(&node(network, last).open().unwrap(), 8).unwrap();
            let jfr = Jfr::builder(&jfc, TransMode::Rm).depth(256).build();
            let jetty = Jetty::builder(&jfc, &jfr.unwrap()).depth(256).build();
            aio::Jetty::new(jetty.unwrap()).unwrap()
        });
        let talk = async |own: &aio::Jetty, peer: &aio::Jetty| {
            let context = own.get_ref().context();
            let target = context.import(&peer.get_ref().descriptor()).unwrap();
            let pool = Pool::new(context, MESSAGES, 8).unwrap();
            let receive = async {
                for _ in 0..MESSAGES {
                    assert_eq!(&own.recv(&pool).await.unwrap().buffer[..], b"hi");
                }
            };
            let send = Request::send(Payload::inline(b"hi")).to(&target);
            let (sent, ()) = tokio::join!(own.perform_all([send; MESSAGES]), receive);
            assert_eq!(sent.unwrap().len(), MESSAGES);
        };
        tokio::join!(talk(&near, &far), talk(&far, &near));
    });
}

#[test]
fn a_dead_device_ends_both_sides_of_a_stream() {
    on_simulated_network(1, async |network| {
        let (near, far) = (node(network, 1), node(network, 2));
        let (mut client, mut server) =
            pair(&endpoint(&near, |_| {}), &endpoint(&far, |_| {})).await;
        let soft = near.soft().unwrap();
        soft.set_faults("fatal=1s".parse().unwrap()).unwrap();
        let (here, there) = tokio::join!(client.read_u8(), server.read_u8());
        for error in [here.unwrap_err(), there.unwrap_err()] {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
    });
}

#[test]
fn a_shutdown_waits_until_the_bytes_have_arrived() {
    on_simulated_network(1, async |network| {
        let [near, far] = [1, 2].map(|last| endpoint(&node(network, last), |_| {}));
        let (mut client, mut server) = pair(&near, &far).await;
        network.set_latency(SECOND);
        client.write_all(b"last words").await.unwrap();
        assert!(timeout(SECOND / 2, client.shutdown()).await.is_err());
        client.shutdown().await.unwrap();

        network.partition([10, 0, 0, 1], [10, 0, 0, 2]);
        let mut received = Vec::new();
        server.read_to_end(&mut received).await.unwrap();
        assert_eq!(received, b"last words");
        server.shutdown().await.unwrap(); // It cannot arrive, and the wait ends all the same.
    });
}

/// Whether `work`, which never has to wait, yields before it is done.
async fn yields(work: impl Future<Output = ()>) -> bool {
    let mut work = pin!(work);
    let first_turn = work.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    if first_turn.is_pending() {
        work.await;
    }
    first_turn.is_pending()
}

#[test]
fn a_reader_that_always_finds_bytes_yields() {
    on_simulated_network(1, async |network| {
        let [near, far] = [1, 2].map(|last| endpoint(&node(network, last), |_| {}));
        let (mut client, mut server) = pair(&near, &far).await;
        client.write_all(&[7; MANY]).await.unwrap();
        sleep(SECOND).await;
        let read = async {
            for _ in 0..MANY {
                assert_eq!(server.read_u8().await.unwrap(), 7);
            }
        };
        assert!(yields(read).await);
    });
}

#[test]
fn a_task_that_retries_on_a_closed_connection_yields() {
    on_simulated_network(1, async |network| {
        let Pair { client, .. } = Pair::new(&node(network, 1), &node(network, 2), 4).await;
        let pool = pool_for(&client, 1, 8);
        client.closed().await.unwrap();
        let send = async {
            for _ in 0..MANY {
                let late = Request::send(Payload::inline(b"late"));
                client.perform(late).await.unwrap_err();
            }
        };
        assert!(yields(send).await);
        let receive = async {
            for _ in 0..MANY {
                client.recv(&pool).await.unwrap_err();
            }
        };
        assert!(yields(receive).await);
    });
}

/// The calls that may wait on hardware, each with the thread that made it.
type Calls = Arc<Mutex<Vec<(&'static str, ThreadId)>>>;

struct Noting<T>(T, Calls);

impl<T> Noting<T> {
    fn note(&self, call: &'static str) -> &T {
        self.1.lock().push((call, thread::current().id()));
        &self.0
    }
}

impl WrapProvider for Noting<SoftProvider> {
    fn inner(&self) -> &dyn Provider {
        &self.0
    }

    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        let ops = self.0.create_context(device, eid_index)?;
        Ok(Arc::new(Wrapped(Noting(ops, self.1.clone()))))
    }
}

impl WrapOps for Noting<Arc<dyn Ops>> {
    fn inner(&self) -> &dyn Ops {
        &*self.0
    }

    fn create_jetty(&self, cfg: &JettyCfg) -> Result<JettyInfo> {
        self.note("create").create_jetty(cfg)
    }

    fn import_jetty(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        self.note("import").import_jetty(remote, token)
    }

    fn delete_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.note("delete").delete_jetty(jetty)
    }
}

#[test]
fn the_runtimes_thread_makes_no_call_that_may_wait() {
    run(&soft(), |plain| {
        let calls = Calls::default();
        let noting = Noting(SoftProvider::new(Default::default()), calls.clone());
        let urma = Urma::with_provider(Arc::new(Wrapped(noting))).unwrap();
        let stranger = Side::new(plain, TransMode::Rc);
        let scenario = async {
            drop(Pair::new(&urma, &urma, 4).await);
            let both = endpoint(&urma, |config| config.fallback = false);
            drop(pair(&both, &both).await);

            let (context, config) = (urma.open().unwrap(), cm_config());
            let listener = aio::Listener::bind(&context, ANY_PORT, &config)
                .await
                .unwrap();
            let mut leaves_early = FakePeer::connect(listener.local_addr());
            leaves_early.send(&offer(HELLO, JETTY, &stranger.jetty.descriptor()));
            leaves_early.close();
            // Each of the five jetties is created, imports its peer, and is deleted.
            while calls.lock().len() < 5 * 3 {
                let accept = timeout(Duration::from_millis(1), listener.accept(b""));
                assert!(accept.await.is_err());
            }
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime
            .block_on(async { timeout(LONG, scenario).await })
            .unwrap();
        for (call, caller) in calls.lock().iter() {
            assert_ne!(*caller, thread::current().id(), "{call}");
        }
    });
}
