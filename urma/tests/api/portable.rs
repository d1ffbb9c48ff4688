//! The same programs on udma's limits, on a bonding device and its members, and under the checker.

use std::sync::Arc;

use parking_lot::Mutex;
use urma::provider::wrap::{WrapOps, WrapProvider, Wrapped};
use urma::provider::{JfcHandle, Ops, Provider, QueueHandle};
use urma::soft::SoftProvider;
use urma::soft::check::Kind;
use urma::stream::Transport;
use urma::{
    Buffers, Cr, CrStatus, Device, DeviceAttr, JfrState, Memory, Options, Payload, Request, Result,
    Segment, Status, TpType, TransMode, Urma,
};

use crate::async_requests::{
    a_batch_may_be_longer_than_the_queue, messages_keep_their_order_and_precede_the_end,
};
use crate::async_streams::echo;
use crate::fake_peer::{ACK, FakePeer, HELLO, REPLY, STREAM, TCP, message, offer};
use crate::streams::{a_blocked_reader_is_woken, exchange};
use crate::support::{
    ANY_PORT, LONG, PROCESS, Side, block_on, endpoint, next_record, run, soft, stream_pair,
};

fn with(settings: &[(&str, &str)]) -> Options {
    let mut options = soft();
    for (variable, value) in settings {
        options.set(variable, value).unwrap();
    }
    options
}

fn bonding() -> Options {
    with(&[("SOFT_URMA_MACHINE", "bonding")])
}

/// Connections and streams of both kinds, which must leave the checker nothing to say.
fn use_everything(urma: &Urma, seed: u64) {
    let both = endpoint(urma, |config| config.fallback = false);
    exchange(&stream_pair(&both, &both), 300_000, seed);
    a_blocked_reader_is_woken(&stream_pair(&both, &both).0, std::net::Shutdown::Read);
    block_on(async {
        a_batch_may_be_longer_than_the_queue(urma).await;
        echo(&both, &both, 300_000).await;
    });
    let soft = urma.soft().unwrap();
    assert_eq!(soft.findings(), []);

    // This one sends more than there are receives, which is a hazard whenever its receiver is slow.
    block_on(messages_keep_their_order_and_precede_the_end(urma));
    let mut findings = soft.findings();
    findings.retain(|finding| finding.kind != Kind::ReliesOnEndlessRetries);
    assert_eq!(findings, []);
}

#[test]
fn a_bonding_device_is_the_default_and_carries_connections_and_streams() {
    run(&bonding(), |urma| {
        let context = urma.open().unwrap();
        assert_eq!(
            (&*context.device().name, context.tp_type()),
            ("bonding_dev_0", TpType::Rtp)
        );
        use_everything(urma, 1);
    });
}

#[test]
fn a_members_primary_eid_works_by_default() {
    let options = [
        ("SOFT_URMA_MACHINE", "bonding"),
        ("URMA_DEVICE", "udma1"),
        ("URMA_EID", "2"),
    ];
    run(&with(&options), |urma| {
        assert_eq!(urma.open().unwrap().tp_type(), TpType::Ctp);
        use_everything(urma, 2);
    });
}

#[test]
fn connections_and_streams_hold_under_every_freedom() {
    for (seed, machine) in [(1, "udma"), (2, "udma"), (3, "bonding")] {
        let text = seed.to_string();
        let options = [
            ("SOFT_URMA_MACHINE", machine),
            ("SOFT_URMA_CHECK", "pedantic"),
            ("SOFT_URMA_SEED", &text),
        ];
        run(&with(&options), |urma| use_everything(urma, seed));
    }
}

#[test]
fn a_bonding_device_takes_lists_of_several_targets_and_names_its_own_queues() {
    run(&bonding(), |urma| {
        let [a, b, c] = [(); 3].map(|()| Side::new(urma, TransMode::Rm));
        let [(to_b, at_b), (to_c, at_c)] = [&b, &c].map(|peer| a.reach(peer));
        b.jetty.post_recv(Buffers::NONE, 0).unwrap();
        let list = [
            Request::write(a.memory.slice(..8), at_c.at(0))
                .to(&to_c)
                .signalled(false),
            Request::send(Buffers::NONE).to(&to_b).user_ctx(1),
            Request::send_invalidate(Buffers::NONE, &at_b).to(&to_b),
        ];
        let refused = a.jetty.post_list(&list).unwrap_err();
        assert_eq!((refused.index, refused.error.status()), (2, Status::EINVAL));
        assert!(refused.error.reason().contains("revokes nothing"));
        for side in [&a, &b] {
            assert_eq!(
                next_record(&side.jfc).queue,
                Some(QueueHandle::Jetty(side.jetty.handle()))
            );
        }
        let findings = urma.soft().unwrap().findings();
        assert!(
            findings
                .iter()
                .all(|finding| finding.kind.name() != "bond_mixed_targets")
        );
    });
}

#[test]
fn a_jfr_knows_its_state_where_a_bonding_device_does_not_tell() {
    run(&bonding(), |urma| {
        let side = Side::new(urma, TransMode::Rm);
        let lent = Segment::builder_with(&side.context, Memory::zeroed(8).unwrap());
        let mut lent = lent.build().unwrap();
        side.jetty.post_recv(&lent, 0).unwrap();
        let jfr = side.jetty.jfr();
        assert_eq!(jfr.state(), Ok(JfrState::Ready));
        for state in [JfrState::Error, JfrState::Reset, JfrState::Ready] {
            lent = lent.into_memory().unwrap_err().returned.unwrap();
            jfr.set_state(state).unwrap();
            assert_eq!(jfr.state(), Ok(state));
        }
        lent.into_memory().unwrap();
    });
}

#[test]
fn a_stream_of_the_first_release_gets_tcp_from_a_bonding_device() {
    run(&bonding(), |urma| {
        let listener = endpoint(urma, |_| {}).listen(ANY_PORT).unwrap();
        let side = Side::new(urma, TransMode::Rc);
        let mut client = FakePeer::connect(listener.local_addr());
        client.send(&offer(HELLO, STREAM, &side.jetty.descriptor()));
        client.send(&message(ACK, STREAM, TCP, b""));
        let stream = listener.accept_timeout(LONG).unwrap();
        assert_eq!(
            (stream.transport(), client.receive_verdict()),
            (Transport::Tcp, (REPLY, TCP))
        );
        assert!(stream.fallback_reason().unwrap().contains("64 bits"));
    });
}

/// A bonding device by its name, whose first request is on a slow port.
struct SlowPort(SoftProvider);

impl SlowPort {
    fn real_device(&self) -> Device {
        self.0.devices().unwrap().remove(0)
    }
}

impl WrapProvider for SlowPort {
    fn inner(&self) -> &dyn Provider {
        &self.0
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let mut device = self.real_device();
        device.name = "bonding_dev_9".into();
        Ok(vec![device])
    }

    fn query_device(&self, _: &Device) -> Result<DeviceAttr> {
        self.0.query_device(&self.real_device())
    }

    fn create_context(&self, _: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        let ops = self.0.create_context(&self.real_device(), eid_index)?;
        Ok(Arc::new(Wrapped(Overtaking(ops, Mutex::default()))))
    }
}

/// Gives out its first two records in reverse, a poll apart.
struct Overtaking(Arc<dyn Ops>, Mutex<(Vec<Cr>, usize)>);

impl WrapOps for Overtaking {
    fn inner(&self) -> &dyn Ops {
        &*self.0
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        let (held, seen) = &mut *self.1.lock();
        while self.0.poll_jfc(jfc, &mut crs[..1])? == 1 {
            held.push(crs[0]);
            *seen += 1;
        }
        let next = held.pop_if(|_| *seen >= 2);
        Ok(next.map(|cr| crs[0] = cr).into_iter().count())
    }
}

#[test]
fn a_record_from_one_port_frees_nothing_of_another() {
    let _shared = PROCESS.read();
    for signalled in [true, false] {
        let urma = Urma::with_provider(Arc::new(Wrapped(SlowPort(SoftProvider::new(
            Default::default(),
        )))))
        .unwrap();
        let [a, b] = [(); 2].map(|()| Side::new(&urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let first = Segment::builder_with(&a.context, Memory::zeroed(8).unwrap())
            .build()
            .unwrap();
        let slow = Request::read(&first, remote.at(0))
            .signalled(signalled)
            .user_ctx(1);
        let fast = Request::write(Payload::inline(b"x"), remote.at(8)).user_ctx(2);
        a.jetty
            .post_list(&[slow.to(&peer), fast.to(&peer)])
            .unwrap();

        assert_eq!(next_record(&a.jfc).user_ctx, 2);
        let first = first.into_memory().unwrap_err().returned.unwrap();
        let mut crs = [Cr::default()];
        assert_eq!(a.jfc.poll(&mut crs), Ok(usize::from(signalled)));
        assert!(!signalled || (crs[0].user_ctx, crs[0].status) == (1, CrStatus::SUCCESS));
        first.into_memory().unwrap();
    }
}
