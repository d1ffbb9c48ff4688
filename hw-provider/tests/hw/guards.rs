//! Calls that would crash or hang liburma must not reach it.

use std::{thread, time::Duration};

use urma_hw_provider::Abi;
use urma_provider_api::*;

use crate::fake::{Bench, Fake, assert_fails, send};

const LONG: Option<Duration> = Some(Duration::from_secs(60));

#[test]
fn rc_posts_only_while_bound() {
    let bench = Bench::new();
    let (jetty, target) = bench.pair(TransMode::Rc, 4);
    assert_fails(
        bench.post(jetty, &[send(Some(target), 0)]),
        Status::EINVAL,
        "not bound",
    );
    bench.context.bind_jetty(jetty, target).unwrap();
    bench
        .post(jetty, &[send(Some(TargetHandle::default()), 0)])
        .unwrap();
    assert_fails(
        bench.context.unimport_jetty(target),
        Status::FAIL,
        "bound jetty",
    );
    bench.context.unbind_jetty(jetty).unwrap();
    assert_fails(
        bench.post(jetty, &[send(None, 0)]),
        Status::EINVAL,
        "not bound",
    );
    bench.context.unimport_jetty(target).unwrap();
    assert_eq!(
        bench.fake.notes(),
        ["opcode 0x40 to 1030", "unbind_jetty", "unimport_jetty"]
    );
}

#[test]
fn import_needs_the_token_that_its_policy_asks_for() {
    let bench = Bench::new();
    let mut remote = RJetty::new(JettyId::default(), TargetType::Jetty, TransMode::Rm);
    remote.token_policy = TokenPolicy::PlainText;
    assert_fails(
        bench.context.import_jetty(&remote, None),
        Status::EINVAL,
        "needs a token",
    );
}

#[test]
fn object_in_use_stays_and_a_deleted_one_is_stale() {
    let bench = Bench::new();
    let (context, (jetty, _)) = (&bench.context, bench.pair(TransMode::Rm, 1));
    assert_fails(
        context.delete_jfr(bench.jfr),
        Status::FAIL,
        "JFR is still used",
    );
    context.delete_jetty(jetty).unwrap();
    assert_fails(
        context.delete_jfc(bench.jfc),
        Status::FAIL,
        "JFC is still used",
    );
    assert_fails(
        bench.provider.delete_context(&**context),
        Status::EAGAIN,
        "still owns 4",
    );
    assert_eq!(bench.fake.notes(), ["delete_jetty"]);

    let (reborn, _) = bench.pair(TransMode::Rm, 1);
    assert_fails(
        context.delete_jetty(jetty),
        Status::EINVAL,
        "no longer exists",
    );
    assert_eq!(
        context.query_jetty(reborn).unwrap().1.state,
        Some(JettyState::Ready)
    );
    let foreign = JettyHandle::new(ContextTag::unique(), reborn.key());
    assert_fails(
        context.delete_jetty(foreign),
        Status::EINVAL,
        "this context",
    );
}

#[test]
fn lock_free_never_reaches_the_library() {
    let bench = Bench::new();
    let mut cfg = JfcCfg::new(8);
    cfg.flags = JfcFlags::LOCK_FREE;
    assert_eq!(bench.context.create_jfc(&cfg).unwrap().cfg.depth, 64);
    assert_eq!(bench.fake.notes(), ["create_jfc lock_free=0"]);
}

#[test]
fn completion_events_are_acknowledged_exactly() {
    let bench = Bench::new();
    let (context, mut jfcs) = (&bench.context, [JfcHandle::default(); 2]);
    let mut cfg = JfcCfg::new(8);
    (cfg.jfce, cfg.flags) = (Some(bench.jfce), JfcFlags::NON_BLOCKING);
    let jfc = context.create_jfc(&cfg).unwrap().handle;
    assert_eq!(
        context.wait_jfc(bench.jfce, &mut jfcs, Some(Duration::from_millis(1))),
        Ok(0)
    );
    context.rearm_jfc(jfc, false).unwrap();
    assert_eq!(context.wait_jfc(bench.jfce, &mut jfcs, LONG), Ok(1));
    assert_eq!(jfcs[0], jfc);

    assert_fails(context.delete_jfc(jfc), Status::EAGAIN, "unacknowledged");
    assert_fails(
        context.ack_jfc(&[(jfc, 2)]),
        Status::EINVAL,
        "has 1 outstanding",
    );
    context.ack_jfc(&[(jfc, 1)]).unwrap();
    context.delete_jfc(jfc).unwrap();
    assert_eq!(bench.fake.notes()[1..], ["ack_jfc 1", "delete_jfc"]);
}

#[test]
fn deletion_waits_for_another_threads_acknowledgement() {
    let bench = Bench::new();
    let (context, jfr) = (&*bench.context, bench.jfr);
    context
        .modify_jfr(jfr, &JfrAttr::new(None, Some(1)))
        .unwrap();
    let event = context.get_async_event().unwrap();
    assert_eq!(
        event,
        AsyncEvent::new(EventType::JfrLimit, Element::Jfr(jfr))
    );
    thread::scope(|scope| {
        // On a starved machine its patience may run out first.
        scope.spawn(|| {
            while context
                .delete_jfr(jfr)
                .is_err_and(|e| e.status() == Status::EAGAIN)
            {}
        });
        thread::sleep(Duration::from_millis(20));
        context.async_fd().unwrap();
        context.ack_async_event(&event).unwrap();
    });
    assert_fails(
        context.ack_async_event(&event),
        Status::EINVAL,
        "already acknowledged",
    );
    assert_eq!(
        bench.fake.notes(),
        ["ack_async_event private", "delete_jfr"]
    );
}

#[test]
fn inactive_jetty_takes_no_posts_and_activates_without_a_receive_jfc() {
    let bench = Bench::new();
    let jetty = bench
        .context
        .alloc_jetty(&bench.jetty_cfg(TransMode::Rm, 1))
        .unwrap();
    assert_fails(
        bench.post(jetty, &[send(None, 0)]),
        Status::EINVAL,
        "not active",
    );
    let ring = Opt::from_raw(urma_abi::URMA_JFS_SQE_BASE_ADDR);
    assert_fails(
        bench.context.set_jetty_opt(jetty, ring, OptValue::Int(8)),
        Status::EINVAL,
        "any address",
    );
    assert_eq!(
        bench.context.active_jetty(jetty).unwrap().cfg.recv_jfc,
        Some(bench.jfc)
    );
    assert_fails(bench.context.free_jetty(jetty), Status::EINVAL, "is active");
}

#[test]
fn batch_that_stops_half_way_keeps_the_rest() {
    let bench = Bench::new();
    let [a, b] = [(); 2].map(|()| bench.context.create_jfc(&JfcCfg::new(1)).unwrap().handle);
    assert_eq!(
        bench.context.delete_jfc_batch(&[a, b]).unwrap_err().index,
        1
    );
    assert_fails(
        bench.context.delete_jfc(a),
        Status::EINVAL,
        "no longer exists",
    );
    assert_fails(
        bench.context.delete_jfc_batch(&[b, b]),
        Status::EINVAL,
        "element 1: the JFC no longer exists",
    );
}

#[test]
fn failed_asynchronous_import_is_released_by_its_notification() {
    let bench = Bench::new();
    let (context, notifier) = (
        &bench.context,
        bench.context.create_notifier().unwrap().handle,
    );
    let remote = RJetty::new(JettyId::default(), TargetType::Jetty, TransMode::Rm);
    let target = context
        .import_jetty_async(notifier, &remote, Token(0), 9, None)
        .unwrap()
        .handle;
    assert_fails(
        context.unimport_jetty_async(target),
        Status::EAGAIN,
        "notification",
    );
    let expected = Notify::new(NotifySubject::Import(target), Status::ETIMEOUT, 9);
    assert_eq!(context.wait_notify(notifier, 4, LONG), Ok(vec![expected]));
    assert_fails(
        context.unimport_jetty_async(target),
        Status::EINVAL,
        "no longer exists",
    );
}

#[test]
fn uninit_takes_everything_back_and_ends_waits() {
    let bench = Bench::new();
    let (context, (jetty, target)) = (&*bench.context, bench.pair(TransMode::Rc, 1));
    context.bind_jetty(jetty, target).unwrap();
    // SAFETY: the fake never touches the memory.
    unsafe { context.register_seg(&SegCfg::new(4096, 1, Access::READ)) }.unwrap();
    context.rearm_jfc(bench.jfc, false).unwrap();
    context
        .wait_jfc(bench.jfce, &mut [JfcHandle::default()], LONG)
        .unwrap();
    thread::scope(|scope| {
        let completion =
            scope.spawn(|| context.wait_jfc(bench.jfce, &mut [JfcHandle::default()], None));
        let event = scope.spawn(|| context.get_async_event());
        thread::sleep(Duration::from_millis(20));
        bench.provider.uninit().unwrap();
        assert_fails(
            completion.join().unwrap(),
            Status::EINVAL,
            "no longer exists",
        );
        assert_fails(event.join().unwrap(), Status::EINVAL, "closed");
    });
    assert_eq!(
        bench.fake.notes().join(", "),
        "unbind_jetty, delete_jetty, delete_jfr, ack_jfc 1, delete_jfc, delete_jfce, \
         unimport_jetty, unregister_seg, delete_context, uninit"
    );
}

#[test]
fn deletion_gives_up_when_nobody_acknowledges() {
    let bench = Bench::new();
    let attr = JfrAttr::new(None, Some(1));
    bench.context.modify_jfr(bench.jfr, &attr).unwrap();
    bench.context.get_async_event().unwrap();
    let result = bench.context.delete_jfr(bench.jfr);
    assert_fails(result, Status::EAGAIN, "unacknowledged");
}

#[test]
fn a_context_closes_although_b081_miscounts_its_objects() {
    let close = |abi| {
        let bench = Bench::over(Fake::build(abi, &["-DLEAKED_REFERENCES=1"], ""));
        bench.provider.uninit()
    };
    close(Abi::B081).unwrap();
    assert_fails(close(Abi::Current), Status::EAGAIN, "urma_delete_context");
}
