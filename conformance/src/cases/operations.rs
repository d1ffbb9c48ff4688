//! What is particular to one operation, and does not fit the matrix.

use super::matrix::{IMMEDIATE, RECEIVE, REQUEST, START, Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    transfers(c);
    lengths(c);
    atomics(c);
    nops(c);
}

fn transfers(c: &mut Catalog) {
    for verb in [Verb::SendImm, Verb::WriteImm] {
        let name = format!("{}_keeps_all_64_bits", verb.name());
        c.portable(&name, "OP-2", move |t| {
            let mut scene = Scene::new(t, verb, Mode::Rm)?;
            scene.immediate = IMMEDIATE;
            scene.succeeds()
        });
    }
    for (name, claimed) in [("shorter", 1), ("longer", u32::MAX)] {
        c.portable(
            &format!("{name}_remote_length_is_not_read"),
            "OP-7",
            move |t| {
                let (a, b) = t.pair(Mode::Rm)?;
                let window = Window::new(&a, &b, 1)?;
                let remote = window.remote.at(0, claimed);
                a.run(Op::Write {
                    src: &[window.local.sge(0, 100)],
                    dst: remote,
                })?;
                window.written(100)?;
                a.run(Op::Read {
                    src: remote,
                    dst: &[window.local.sge(200, 50)],
                })?;
                window.local.holds(&[(200, window.local.original(0, 50))])
            },
        );
    }
    c.pick(
        "write_imm_reports_its_length_and_spares_the_receive",
        "CR-7",
        |t| {
            let scene = Scene::new(t, Verb::WriteImm, Mode::Rm)?;
            ensure_eq!(
                scene.delivered()?.map(|cr| cr.completion_len),
                Some(scene.len())
            );
            scene.inbox.untouched()
        },
    );
    c.pick(
        "write_imm_takes_a_receive_without_memory",
        "OP-3 OP-20 CR-7",
        |t| {
            let mut scene = Scene::new(t, Verb::WriteImm, Mode::Rm)?;
            scene.room.clear();
            scene.succeeds()
        },
    );
    for verb in [Verb::Write, Verb::Read, Verb::Cas(8), Verb::WriteNotify] {
        let (tier, rules) = match verb {
            Verb::WriteNotify => (Tier::Pick, "OP-9"),
            _ => (Tier::Portable, "OP-3"),
        };
        let body = move |t: &Bench| {
            let scene = Scene::new(t, verb, Mode::Rm)?;
            scene.succeeds()?;
            scene.a.finds_unused(&scene.b, RECEIVE)
        };
        c.add(
            tier,
            &format!("{}_consumes_no_receive", verb.name()),
            rules,
            Box::new(body),
        );
    }
    c.pick(
        "write_notify_with_a_bad_word_writes_nothing",
        "OP-9 TOK-6",
        |t| {
            let mut scene = Scene::new(t, Verb::WriteNotify, Mode::Rm)?;
            scene.notify.addr += scene.inbox.len() as u64;
            scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))
        },
    );
    c.pick("um_send_succeeds_with_no_one_listening", "CR-13", |t| {
        let (a, b) = t.pair(Mode::Um)?;
        b.delete_receiver()?;
        a.tell(1)?;
        a.succeeds(1)
    });
    c.portable(
        "bytes_survive_every_length_near_a_packet_boundary",
        "OP-1 CR-6",
        |t| {
            let limit = Verb::Send.limit(t, Mode::Rm)?;
            let mut pair = t.pair(Mode::Rm)?;
            for boundary in [2, 64, 1024, 4096, 65_536] {
                for len in (boundary - 1..=boundary + 1).filter(|len| *len <= limit) {
                    let scene = Scene::between(pair, Verb::Send, len)?;
                    scene.succeeds()?;
                    pair = (scene.a, scene.b);
                }
            }
            Ok(())
        },
    );
}

fn lengths(c: &mut Catalog) {
    for verb in [Verb::Write, Verb::Read] {
        c.pick(
            &format!("empty_{}_still_needs_the_token", verb.name()),
            "OP-21",
            move |t| {
                let mut scene = Scene::new(t, verb, Mode::Rm)?;
                scene.pieces.clear();
                let token = Some(Token(!scene.theirs.token.0));
                scene.remote = scene.a.node.import_as(&scene.theirs.info.seg, token)?;
                scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))
            },
        );
    }
    c.pick(
        "empty_inline_message_fills_a_receive_without_memory",
        "OP-21",
        |t| {
            let mut scene = Scene::new(t, Verb::SendImm, Mode::Rm)?;
            (scene.pieces, scene.room) = (vec![], vec![]);
            scene.flags |= WrFlags::INLINE;
            scene.succeeds()
        },
    );
    c.portable("request_without_data_is_accepted", "OP-20", |t| {
        let mut scene = Scene::new(t, Verb::Send, Mode::Rm)?;
        scene.pieces = vec![(START, 0)];
        scene.post_receive()?;
        scene.post()?;
        scene.a.sent(REQUEST)?;
        scene.receive_is_unused(&[])
    });
    for mode in [Mode::Um, Mode::UmJfs] {
        c.pick(
            &format!("{mode}_message_beyond_the_mtu_fails"),
            "OP-22 CAP-1",
            move |t| {
                let scene = Scene::sized(t, Verb::Send, mode, t.mtu()? + 1)?;
                scene.post_receive()?;
                scene.is_refused(Some(CrStatus::LOC_LEN_ERR))?;
                scene.a.finds_unused(&scene.b, RECEIVE)
            },
        );
    }
}

fn atomics(c: &mut Catalog) {
    const FADD: Verb = Verb::Atomic(AtomicOp::Fadd, 8);
    for verb in Verb::all()
        .into_iter()
        .filter(|verb| verb.width().is_some())
    {
        c.portable(
            &format!("{}_posts_only_if_reported", verb.name()),
            "OP-11 OP-14",
            move |t| {
                let scene = Scene::between(t.pair(Mode::Rm)?, verb, 0)?;
                match verb.is_reported(t.cap()) {
                    true => scene.succeeds(),
                    // udma takes these although the device may not report them.
                    false if matches!(verb, Verb::Cas(_) | Verb::Atomic(AtomicOp::Fadd, _)) => {
                        scene
                            .post()
                            .map_or(Ok(()), |()| scene.a.sent(REQUEST).map(drop))
                    }
                    false => invalid(scene.post()).and_then(|()| scene.changed_nothing()),
                }
            },
        );
    }
    for (name, verb, width) in [
        ("cas", Verb::Cas(8), 2),
        ("cas", Verb::Cas(8), 12),
        ("cas", Verb::Cas(8), 32),
        ("fadd", FADD, 1),
        ("fadd", FADD, 16),
    ] {
        c.portable(
            &format!("{name}_of_width_{width}_is_refused"),
            "OP-11",
            move |t| {
                let mut scene = Scene::new(t, verb, Mode::Rm)?;
                scene.pieces = vec![(START, width)];
                invalid(scene.post())?;
                scene.changed_nothing()
            },
        );
    }
    c.pick("atomic_with_unequal_lengths_is_refused", "OP-12", |t| {
        let scene = Scene::new(t, FADD, Mode::Rm)?;
        for (theirs, ours) in [(4, 8), (8, 4)] {
            let (remote, local) = (scene.remote.at(0, theirs), scene.local.sge(0, ours));
            let op = Op::Atomic {
                op: AtomicOp::Fadd,
                remote,
                local,
                operand: 1,
            };
            invalid(scene.a.post(&[scene.a.wr(op, 1)]))?;
        }
        scene.changed_nothing()
    });
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_atomics_in_flight_each_run_once"),
            "OP-10 OP-11",
            move |t| {
                let mut scene = Scene::new(t, FADD, mode)?;
                scene.set_word(0);
                for number in 0..60 {
                    let (remote, local) =
                        (scene.remote.at(START, 8), scene.local.sge(8 * number, 8));
                    let op = Op::Atomic {
                        op: AtomicOp::Fadd,
                        remote,
                        local,
                        operand: 1,
                    };
                    scene.a.post(&[scene.a.wr(op, number as u64)])?;
                }
                each_once(&scene.a.successes(60)?, 60)?;
                ensure_eq!(scene.theirs.word(START), 60);
                let mut olds: Vec<_> = (0..60).map(|number| scene.local.word(8 * number)).collect();
                olds.sort_unstable();
                ensure_eq!(olds, (0..60).collect());
                Ok(())
            },
        );
    }
}

fn nops(c: &mut Catalog) {
    for mode in Mode::ALL {
        c.portable(&format!("{mode}_nop_needs_no_target"), "OP-15", move |t| {
            let (a, b) = t.pair(mode)?;
            b.listen(1)?;
            (a.node).post(a.sender.object, &[SendWr::new(Op::Nop, None, 1)])?;
            a.succeeds(1)?;
            a.finds_unused(&b, 1)
        });
    }
}
