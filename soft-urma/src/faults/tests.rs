use std::time::Duration;

use proptest::prelude::*;
use urma_provider_api::{CrStatus, EventType, Status};

use super::syntax::{KEYS, example};
use super::*;

#[test]
fn every_key_reaches_its_field() {
    let ms = Duration::from_millis;
    let text = "LOSS = 0.5 %, dup=1%, reorder=2%, corrupt=3%, delay=1.5ms, jitter=200µs, \
            rate=2.5 Gbit/s, partition=1s+500ms@FD00::2, partition=2min, \
        fail=Read:2:URMA_CR_ACK_TIMEOUT_ERR, rnr=3, port-down=0+1s, fatal=9s, seed=7, \
        fail=recv:4:urma_event_jfr_err, fail=urma_import_seg:1:URMA_ENOMEM, quota=registered:1.5 GiB, \
        quota=Jetty-Grp:100, port_down=1s@UDMA0:1, port_down=0+1s@udma1, eid-change=2s";
    let expected = Faults {
        loss: 0.5,
        dup: 1.0,
        reorder: 2.0,
        corrupt: 3.0,
        delay: Duration::from_micros(1500),
        jitter: Duration::from_micros(200),
        rate: Some(2_500_000_000),
        partitions: vec![
            Partition::new(Period::new(ms(1000), Some(ms(500))), "fd00::2".parse().ok()),
            Partition::new(Period::new(ms(120_000), None), None),
        ],
        fail: vec![FailedOp::new(OpKind::Read, 2, CrStatus::ACK_TIMEOUT_ERR)],
        rnr: 3,
        port_down: vec![Period::new(ms(0), Some(ms(1000)))],
        fatal: Some(ms(9000)),
        seed: Some(7),
        fail_queues: vec![FailedQueue::new(OpKind::Recv, 4, EventType::JfrErr)],
        fail_calls: vec![FailedCall::new("import_seg", 1, Status::ENOMEM)],
        quotas: vec![
            Quota::new(Resource::Registered, 3 << 29),
            Quota::new(Resource::JettyGrp, 100),
        ],
        outages: vec![
            Outage::new(Period::new(ms(1000), None), "udma0", Some(1)),
            Outage::new(Period::new(ms(0), Some(ms(1000))), "udma1", None),
        ],
        eid_change: Some(ms(2000)),
    };
    assert_eq!(text.parse().as_ref(), Ok(&expected));
    assert_eq!(expected.to_string().parse(), Ok(expected));
}

#[test]
fn each_example_prints_as_it_is_written() {
    for (.., example) in KEYS {
        assert_eq!(example.parse::<Faults>().unwrap().to_string(), example);
    }
}

#[test]
fn zero_needs_no_unit() {
    assert_eq!("loss=0,delay=0".parse(), Ok(Faults::default()));
}

#[test]
fn a_wrong_or_ambiguous_value_shows_a_right_one() {
    let wrong = "loss=5 loss=0.05 loss=101% loss=-1% loss=nan% loss loss= dup=1%,dup=2% \
            delay=5 delay=5m delay=61s jitter=1e3ms rate=10mb/s rate=0 partition=1s+0s \
            partition=1s@host partition=99999999999999999999999min fail=write:0:LOC_LEN_ERR \
        fail=write:1:SUCCESS fail=write:1:WR_SUSPEND_DONE fail=poke:1:LOC_LEN_ERR fail=write \
        fail=send:1:LOC_LEN_ERR,fail=send:1:WR_FLUSH_ERR rnr=5% port_down=1 fatal=soon seed=-1 \
        fail=write:1:JFR_ERR fail=recv:1:JETTY_ERR fail=write:1:ENOMEM fail=import_seg:1:SUCCESS \
        fail=import_seg:0:FAIL fail=import_seg:1:LOC_LEN_ERR fail=import_sag:1:FAIL \
        fail=read:1:JFS_ERR,fail=read:1:LOC_LEN_ERR quota=jetty quota=jetty:1k quota=ram:1M \
        quota=registered:1Q quota=jfc:1,quota=jfc:2 port_down=0@ port_down=0@udma0: \
        port_down=0+0@udma0 eid_change=1";
    for text in wrong.split(' ').chain(["loss=1 5%", "loss=5% dup=1%"]) {
        let error = text.parse::<Faults>().expect_err(text);
        let key = text.split('=').next().unwrap();
        assert!(
            error.reason().contains(example(key).unwrap()),
            "{text}: {error}"
        );
    }
}

#[test]
fn an_unknown_key_lists_the_known_ones() {
    let error = "drop=5%".parse::<Faults>().unwrap_err();
    assert!(
        error
            .reason()
            .contains("`drop=5%` is not a fault; there are loss, dup")
    );
}

proptest! {
    #[test]
    fn numbers_survive_printing(
        loss in 0.0..=100.0f64,
        nanos in 0..2_000_000_000_000_000u64,
        rate in 1000..=u64::MAX,
        seed: u64,
    ) {
        let faults = Faults {
            loss,
            fatal: Some(Duration::from_nanos(nanos)),
            rate: Some(rate),
            seed: Some(seed),
            ..Faults::default()
        };
        prop_assert_eq!(faults.to_string().parse(), Ok(faults));
    }
}
