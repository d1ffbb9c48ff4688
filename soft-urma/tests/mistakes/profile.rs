//! What the full profile allows and the udma profile refuses, naming the rule in the log.

use std::time::Duration;

use soft_urma::Profile;
use urma_provider_api::*;

use crate::program::{Loop, Program};

const PROFILES: [Profile; 2] = [Profile::Full, Profile::Udma];

/// The log has one line for each of these rules, and no other.
#[track_caller]
fn logs(program: &Program, rules: &[&str]) {
    let lines = program.warnings();
    assert_eq!(lines.len(), rules.len(), "{lines:#?}");
    for (line, rule) in lines.iter().zip(rules) {
        assert!(line.contains(&format!("[udma: {rule}]")), "{rule}: {line}");
    }
}

#[track_caller]
fn only_udma_refuses<T>(rule: &str, call: impl Fn(&mut Program) -> Result<T>) {
    call(&mut Program::start(Profile::Full)).unwrap();
    let mut program = Program::start(Profile::Udma);
    let error = call(&mut program).err().expect("udma must refuse it");
    assert!(error.reason().contains(rule), "{error}");
    logs(&program, &[rule]);
}

/// `call` works with `max` in both profiles, and with one more only in the full one.
#[track_caller]
fn udma_stops_at<T>(max: u32, rule: &str, call: impl Fn(&mut Program, u32) -> Result<T>) {
    call(&mut Program::start(Profile::Udma), max).unwrap();
    only_udma_refuses(rule, |program| call(program, max + 1));
}

fn make_loop(program: &mut Program, adjust: impl FnOnce(&mut JfsCfg, &mut JfrCfg)) -> Result<Loop> {
    program.make_loop(JfcCfg::new(16_384), adjust)
}

/// The widest loop that udma grants, and a word of its segment.
fn wide_loop(program: &mut Program) -> Result<(Loop, RemoteSge)> {
    let on = make_loop(program, |jfs, _| {
        (jfs.max_sge, jfs.max_inline_data) = (13, 208)
    })?;
    let seg = program
        .ops
        .import_seg(&on.seg.seg, None, &ImportSegCfg::default())?;
    let word = RemoteSge::new(on.seg.seg.va + 4096, 8, seg.handle.into());
    Ok((on, word))
}

type MakeOp = fn(&[Sge], RemoteSge) -> Op<'_>;
const READ: MakeOp = |dst, src| Op::Read { src, dst };
const WRITE_IMM: MakeOp = |src, dst| Op::WriteImm { src, dst, imm: 1 };
const WRITE_NOTIFY: MakeOp = |src, dst| Op::WriteNotify {
    src,
    dst,
    notify: dst,
    value: 1,
};

#[test]
fn sizes_of_queues() {
    type Set = fn(&mut JfsCfg, u32);
    let table: [(u32, &str, Set); 4] = [
        (8192, "CAP-3", |jfs, count| jfs.depth = count),
        (1, "CAP-3", |jfs, count| jfs.max_rsge = count as u8),
        (13, "CAP-4", |jfs, count| jfs.max_sge = count as u8),
        (208, "CAP-4", |jfs, count| jfs.max_inline_data = count),
    ];
    for (max, rule, set) in table {
        udma_stops_at(max, rule, |program, count| {
            make_loop(program, |jfs, _| set(jfs, count))
        });
    }
    only_udma_refuses("NEW-4", |program| {
        make_loop(program, |_, jfr| jfr.max_sge = 0)
    });
}

#[test]
fn zero_sizes_are_taken_literally() {
    for flags in [WrFlags::SIGNALLED, WrFlags::INLINE] {
        only_udma_refuses("NEW-5", |program| {
            let on = make_loop(program, |jfs, _| {
                (jfs.max_sge, jfs.max_inline_data) = ((flags == WrFlags::INLINE).into(), 0)
            })?;
            program.post(&on, Op::Send { src: &[on.sge(8)] }, flags)
        });
    }
}

#[test]
fn sges_of_each_operation() {
    for (max, op) in [(6, READ), (12, WRITE_IMM), (11, WRITE_NOTIFY)] {
        udma_stops_at(max, "OP-17", |program, count| {
            let (on, word) = wide_loop(program)?;
            program.post(
                &on,
                op(&vec![on.sge(1); count as usize], word),
                WrFlags::SIGNALLED,
            )
        });
    }
}

#[test]
fn inline_data_of_each_operation() {
    for (max, op) in [(192, WRITE_IMM), (176, WRITE_NOTIFY)] {
        udma_stops_at(max, "OP-19", |program, len| {
            let (on, word) = wide_loop(program)?;
            program.post(&on, op(&[on.sge(len)], word), WrFlags::INLINE)
        });
    }
}

#[test]
fn message_above_64_kib() {
    for (profile, len, status) in [
        (Profile::Full, 65_537, CrStatus::SUCCESS),
        (Profile::Udma, 65_536, CrStatus::SUCCESS),
        (Profile::Udma, 65_537, CrStatus::LOC_LEN_ERR),
    ] {
        let mut program = Program::start(profile);
        let (on, _) = wide_loop(&mut program).unwrap();
        program.post_receive(&on);
        program
            .post(
                &on,
                Op::Send {
                    src: &[on.sge(len)],
                },
                WrFlags::SIGNALLED,
            )
            .unwrap();
        assert_eq!(program.next(&on).status, status);
        if status != CrStatus::SUCCESS {
            logs(&program, &["CAP-1"]);
        }
    }
}

#[test]
fn missing_atomics() {
    use AtomicOp::{Fand, For, Fsub, Fxor, Swap};
    for op in [Swap, Fsub, Fand, For, Fxor] {
        only_udma_refuses("OP-11", |program| {
            let (on, remote) = wide_loop(program)?;
            let local = on.sge(8);
            program.post(
                &on,
                Op::Atomic {
                    op,
                    remote,
                    local,
                    operand: 1,
                },
                WrFlags::SIGNALLED,
            )
        });
    }
}

#[test]
fn missing_calls_and_flags() {
    only_udma_refuses("INIT-6", |program| program.ops.create_notifier());
    only_udma_refuses("INIT-6", |program| {
        let jfc = program.ops.create_jfc(&JfcCfg::new(1))?;
        Ok(program.ops.delete_jfc_batch(&[jfc.handle])?)
    });
    only_udma_refuses("INIT-6", |program| {
        let target = wide_loop(program)?.0.target.handle;
        program.ops.unimport_jetty_async(target)
    });
    only_udma_refuses("INIT-6", |program| {
        let on = make_loop(program, |jfs, jfr| {
            (jfs.trans_mode, jfr.trans_mode) = (TransMode::Rc, TransMode::Rc)
        })?;
        program.ops.bind_jetty(on.jetty, on.target.handle)?;
        program.ops.unbind_jetty_async(on.jetty)
    });
    only_udma_refuses("GRP-3", |program| {
        let mut remote = wide_loop(program)?.0.target.remote;
        (remote.target_type, remote.policy) = (TargetType::JettyGroup, GroupPolicy::RoundRobin);
        program.ops.import_jetty(&remote, None)
    });
    only_udma_refuses("GRP-3", |program| {
        program
            .ops
            .create_jetty_grp(&JettyGrpCfg::new("turns", GroupPolicy::RoundRobin))
    });
    only_udma_refuses("IMP-11", |program| {
        let mut remote = wide_loop(program)?.0.target.remote;
        remote.share_tp = true;
        program.ops.import_jetty(&remote, None)
    });
    only_udma_refuses("SEG-9", |program| {
        program.register(|cfg| (cfg.flags, cfg.iova) = (SegFlags::USER_IOVA, 4096))
    });
}

#[test]
fn token_is_not_sent_under_policy_none() {
    const TOKEN: Token = Token(7);
    type Attempt = fn(&Program, &mut Loop, Seg) -> Result<()>;
    fn write(program: &Program, on: &Loop, va: u64, seg: RemoteSeg) -> Result<()> {
        let (src, dst) = (&[on.sge(8)], RemoteSge::new(va + 64, 8, seg));
        program.post(on, Op::Write { src, dst }, WrFlags::SIGNALLED)
    }
    let to_a_queue: Attempt = |program, on, _| {
        on.target = program.ops.import_jetty(&on.target.remote, Some(TOKEN))?;
        program.post_receive(on);
        program.post(on, Op::Send { src: &[] }, WrFlags::SIGNALLED)
    };
    let to_a_segment: Attempt = |program, on, seg| {
        let imported = (program.ops).import_seg(&seg, Some(TOKEN), &ImportSegCfg::default())?;
        write(program, on, seg.va, imported.handle.into())
    };
    let by_user_tseg: Attempt = |program, on, seg| {
        let named = RemoteSeg::User {
            token_id: seg.token_id,
            token_policy: seg.token_policy,
            token: TOKEN,
        };
        write(program, on, seg.va, named)
    };
    let statuses = [CrStatus::SUCCESS, CrStatus::REM_ACCESS_ABORT_ERR];
    for (attempt, imports) in [
        (to_a_queue, true),
        (to_a_segment, true),
        (by_user_tseg, false),
    ] {
        for (profile, status) in PROFILES.into_iter().zip(statuses) {
            let mut program = Program::start(profile);
            let guarded = (TokenPolicy::PlainText, TOKEN);
            let mut on = make_loop(&mut program, |_, jfr| {
                (jfr.token_policy, jfr.token) = guarded
            })
            .unwrap();
            let owned = program.register(|cfg| (cfg.token_policy, cfg.token) = guarded);
            let mut seg = owned.unwrap().seg;
            seg.token_policy = TokenPolicy::None;
            attempt(&program, &mut on, seg).unwrap();
            assert_eq!(program.next(&on).status, status);
            let logged = program
                .warnings()
                .concat()
                .contains("is not sent [udma: TOK-8]");
            assert_eq!(logged, imports && profile == Profile::Udma);
        }
    }
}

#[test]
fn a_token_that_no_policy_asks_for_is_mentioned_once_and_is_no_finding() {
    let mut program = Program::start(Profile::Udma);
    let seg = program.register(|_| {}).unwrap().seg;
    let device = &program.provider.devices().unwrap()[0];
    let other = program.provider.create_context(device, 0).unwrap();
    for ops in [&program.ops, &program.ops, &other] {
        let import = ops.import_seg(&seg, Some(Token(7)), &ImportSegCfg::default());
        import.unwrap();
    }
    assert_eq!(program.warnings().concat().matches("TOK-8").count(), 1);
    assert_eq!(program.provider.findings(), []);
}

#[test]
fn suspended_queue() {
    for (profile, marker, rules) in [
        (Profile::Full, CrStatus::WR_SUSPEND_DONE, &[][..]),
        (
            Profile::Udma,
            CrStatus::WR_FLUSH_ERR_DONE,
            &["ST-14", "ST-3"],
        ),
    ] {
        let mut program = Program::start(profile);
        let (on, _) = wide_loop(&mut program).unwrap();
        program.enter(&on, JettyState::Suspended).unwrap();
        assert_eq!(program.next(&on).status, marker);
        let resumed = program.enter(&on, JettyState::Ready);
        assert_eq!(resumed.is_ok(), profile == Profile::Full);
        logs(&program, rules);
    }
}

#[test]
fn threshold_is_rounded_down() {
    for (asked, rounded) in [(63, 0), (511, 64), (513, 512), (5000, 4096)] {
        for (profile, expected) in PROFILES.into_iter().zip([asked, rounded]) {
            let mut program = Program::start(profile);
            let on = make_loop(&mut program, |_, jfr| jfr.depth = 8192).unwrap();
            program
                .ops
                .modify_jfr(on.jfr, &JfrAttr::new(None, Some(asked)))
                .unwrap();
            assert_eq!(
                program.ops.query_jfr(on.jfr).unwrap().1.rx_threshold,
                Some(expected)
            );
            if profile == Profile::Udma {
                logs(&program, &["EVT-5"]);
            }
        }
    }
}

#[test]
fn one_wait_returns_at_most_16_events() {
    for (profile, expected) in PROFILES.into_iter().zip([[20, 0], [16, 4]]) {
        let mut program = Program::start(profile);
        let (jfce, mut jfc) = (program.ops.create_jfce().unwrap().handle, JfcCfg::new(64));
        jfc.jfce = Some(jfce);
        for _ in 0..20 {
            let on = program.make_loop(jfc, |_, _| {}).unwrap();
            program.ops.rearm_jfc(on.jfc, false).unwrap();
            program.post(&on, Op::Nop, WrFlags::SIGNALLED).unwrap();
        }
        let mut jfcs = [JfcHandle::default(); 32];
        let mut wait = || {
            program
                .ops
                .wait_jfc(jfce, &mut jfcs, Some(Duration::ZERO))
                .unwrap()
        };
        assert_eq!([wait(), wait()], expected);
    }
}

#[test]
fn fields_that_udma_leaves_zero() {
    for profile in PROFILES {
        let Program { provider, ops, .. } = &Program::start(profile);
        let cap = provider
            .query_device(&provider.devices().unwrap()[0])
            .unwrap()
            .cap;
        let zero = [
            ops.info().uasid == 0,
            cap.max_swap_size == 0,
            (cap.rm_order_cap | cap.rc_order_cap).is_empty(),
            (cap.rm_tp_cap | cap.rc_tp_cap | cap.um_tp_cap).is_empty(),
        ];
        assert_eq!(zero, [profile == Profile::Udma; 4]);
    }
}
