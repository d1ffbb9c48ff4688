//! Under checking, the life cycle of objects and the arguments of calls are judged.

use std::time::Duration;

use soft_urma::check::Kind;
use urma_provider_api::*;

use crate::pair::*;

#[test]
fn an_import_goes_only_after_the_records_of_its_requests() {
    let unimports: [fn(&Pair) -> Result<()>; 2] = [
        |pair| pair.a.ops.unimport_jetty(pair.target),
        |pair| pair.a.ops.unimport_seg(pair.remote),
    ];
    for unimport in unimports {
        for (how, polls, expected) in [
            (PLAIN, 1, &[][..]),
            (PLAIN, 0, &[Kind::UnimportedInUse]),
            (UNSIGNALLED, 0, &[Kind::UnimportedUnconfirmed]),
        ] {
            finds(expected, |pair| {
                pair.write(0..8, 0, how);
                pair.a.take(polls);
                unimport(pair).unwrap();
            });
        }
    }
}

#[test]
fn a_target_may_tell_of_an_unsignalled_write_but_not_of_a_read() {
    for (reads, expected) in [(false, &[][..]), (true, &[Kind::UnimportedUnconfirmed])] {
        finds(expected, |pair| {
            match reads {
                true => pair.read(0..8, 0, UNSIGNALLED),
                false => pair.write(0..8, 0, UNSIGNALLED),
            }
            pair.network.advance(Duration::from_millis(10));
            pair.a.ops.unimport_jetty(pair.target).unwrap();
        });
    }
}

#[test]
fn a_queue_in_error_gives_back_its_requests_buffers_and_imports() {
    finds(&[], |pair| {
        (1..=8).for_each(|slot| pair.read(8 * slot..8 * slot + 8, 0, PLAIN.numbered(slot as u64)));
        let (jetty, error) = (
            pair.a.jetty.handle,
            JettyAttr::new(Some(JettyState::Error), None),
        );
        pair.a.ops.modify_jetty(jetty, &error).unwrap();
        let mut crs: Vec<_> = std::iter::repeat_with(|| pair.a.next())
            .take_while(|cr| !cr.status.is_marker())
            .collect();
        let mut rest = [Cr::default(); 8];
        let count = pair.a.ops.flush_jetty(jetty, &mut rest).unwrap();
        crs.extend(&rest[..count]);
        assert!(crs.iter().map(|cr| cr.user_ctx).eq(1..=8), "{crs:?}");
        assert!(pair.a.memory.holds(0..128, 0));
        pair.a.ops.unimport_jetty(pair.target).unwrap();
    });
}

#[test]
fn a_request_that_fails_unsignalled_keeps_its_user_ctx() {
    finds(&[], |pair| {
        pair.write(0..8, SIZE, UNSIGNALLED.numbered(77));
        let cr = pair.a.next();
        assert_eq!(
            (cr.status, cr.user_ctx),
            (CrStatus::REM_ACCESS_ABORT_ERR, 77)
        );
        pair.a.memory.fill(0..8, 1);
        pair.write(0..8, 0, PLAIN);
        pair.a.take(1);
    });
}

#[test]
fn a_released_object_is_named_with_its_release() {
    let releases: [fn(&Pair) -> Result<()>; 4] = [
        |pair| pair.a.ops.unimport_jetty(pair.target),
        |pair| pair.a.ops.unimport_seg(pair.remote),
        |pair| pair.a.ops.unregister_seg(pair.a.seg.handle),
        |pair| pair.a.ops.delete_jetty(pair.a.jetty.handle),
    ];
    for release in releases {
        finds(&[Kind::UseAfterRelease], |pair| {
            release(pair).unwrap();
            _ = pair.a.post(
                Op::Write {
                    src: &[pair.a.sge(&(0..8))],
                    dst: pair.at(0),
                },
                pair.target,
                PLAIN,
            );
            assert_eq!(pair.a.provider.findings()[0].calls.len(), 2);
        });
        finds(&[Kind::UseAfterRelease], |pair| {
            release(pair).unwrap();
            release(pair).unwrap_err();
        });
    }
}

#[test]
fn a_send_on_ctp_stops_at_4_kib() {
    for (tp_type, len, expected) in [
        (TpType::Ctp, 4096, &[][..]),
        (TpType::Ctp, 4097, &[Kind::LongSendOnCtp]),
        (TpType::Rtp, 4097, &[]),
    ] {
        finds_with(
            Plan {
                tp_type,
                ..Plan::new(0)
            },
            expected,
            |pair| {
                pair.send(0..len, PLAIN);
                pair.write(0..SIZE, 0, PLAIN);
            },
        );
    }
}

#[test]
fn a_priority_serves_one_transport_type() {
    finds(&[Kind::WrongPriority], |pair| {
        let on_ctp = pair.a.import(
            &pair.b,
            &Plan {
                tp_type: TpType::Ctp,
                ..Plan::new(0)
            },
        );
        (0..2).for_each(|_| pair.a.post(Op::Send { src: &[] }, on_ctp, PLAIN).unwrap());
    });
}

#[test]
fn eight_rnr_retries_are_too_many() {
    finds(&[Kind::TooManyRnrRetries], |pair| {
        let mut cfg = pair.a.jetty.cfg;
        cfg.jfs.rnr_retry = 8;
        pair.a.ops.create_jetty(&cfg).unwrap_err();
    });
}

#[test]
fn a_message_that_needs_an_eighth_retry_is_a_hazard() {
    // The gap between retries is 8 ms.
    for (milliseconds, expected) in [(40, &[][..]), (100, &[Kind::ReliesOnEndlessRetries])] {
        finds(expected, |pair| {
            pair.send(0..8, PLAIN);
            let posted = match cfg!(debug_assertions) {
                true => format!("{}:{}\n", file!(), line!() - 2),
                false => "Pair::send\n".into(), // A release build has no lines.
            };
            pair.network.advance(Duration::from_millis(milliseconds));
            pair.b.receive(0..8, 0);
            pair.a.take(1);
            for finding in pair.a.provider.findings() {
                assert!(finding.to_string().contains(&posted), "{finding}");
            }
        });
    }
}

#[test]
fn a_jfc_needs_room_for_a_marker_too() {
    for (depth, expected) in [(9, &[][..]), (8, &[Kind::JfcMayOverflow])] {
        finds(expected, |pair| {
            let jfc = pair.a.ops.create_jfc(&JfcCfg::new(depth)).unwrap().handle;
            pair.a
                .ops
                .create_jfs(&JfsCfg::new(jfc, TransMode::Rm, 8))
                .unwrap();
        });
    }
}

#[test]
fn a_late_rearm_needs_a_poll_before_the_wait() {
    for (polls, expected) in [(1, &[][..]), (0, &[Kind::LateRearm])] {
        finds(expected, |pair| {
            pair.write(0..8, 0, PLAIN);
            pair.network.advance(Duration::from_secs(1));
            pair.a.ops.rearm_jfc(pair.a.jfc, false).unwrap();
            pair.a.take(polls);
            pair.a
                .ops
                .wait_jfc(
                    pair.a.jfce,
                    &mut [JfcHandle::default()],
                    Some(Duration::from_secs(1)),
                )
                .unwrap();
        });
    }
}

#[test]
fn a_half_filled_receive_is_flushed_although_its_sender_has_died() {
    for seed in 0..8 {
        let pair = Plan::new(seed).start();
        pair.b.receive(0..SIZE, 7);
        // The first packets arrive, and then nothing more.
        pair.network.set_latency(Duration::from_millis(20));
        pair.send(0..SIZE, PLAIN);
        let received = || pair.b.provider.counters().get("bytes_received").unwrap();
        while received() < PAGE as u64 {
            pair.network.advance(Duration::from_millis(1));
        }
        pair.network.crash([10, 0, 0, 1]);
        pair.network.advance(Duration::from_millis(100));

        let error = JfrAttr::new(Some(JfrState::Error), None);
        let jfr = pair.b.jetty.cfg.jfr.unwrap();
        pair.b.ops.modify_jfr(jfr, &error).unwrap();
        let cr = pair.b.next();
        assert_eq!((cr.status, cr.user_ctx), (CrStatus::WR_FLUSH_ERR, 7));
    }
}
