//! Posting: lists, full queues and signalling.

use super::matrix::{REQUEST, START, Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    lists(c);
    refusals(c);
    capacity(c);
    signalling(c);
}

fn lists(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_list_of_mixed_requests_runs_whole"),
            "POST-2 POST-9",
            move |t| {
                let (a, b) = t.pair(mode)?;
                let Window {
                    local,
                    theirs,
                    remote,
                } = Window::new(&a, &b, 1)?;
                // It holds the list back until a receive is posted, by when the SGEs have changed.
                a.tell(0)?;
                let mut sges = [local.sge(0, 100), local.sge(200, 100)];
                a.post(&[
                    a.strong(
                        Op::Write {
                            src: &sges[..1],
                            dst: remote.at(0, 100),
                        },
                        1,
                    ),
                    a.strong(
                        Op::SendImm {
                            src: &[local.sge(0, 8)],
                            imm: 2,
                        },
                        2,
                    ),
                    a.strong(
                        Op::Read {
                            src: remote.at(0, 100),
                            dst: &sges[1..],
                        },
                        3,
                    ),
                    a.strong(Op::Nop, 4),
                ])?;
                sges.fill(local.sge(1000, 10));
                std::hint::black_box(&sges);
                b.listen(0)?;
                b.listen(2)?;
                each_once(&a.successes(5)?, 5)?;
                b.hears(0)?;
                b.hears(2)?;
                theirs.holds(&[(0, local.original(0, 100))])?;
                local.holds(&[(200, local.original(0, 100))])
            },
        );
    }
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_send_list_stops_at_the_bad_request"),
            "POST-2",
            move |t| {
                let (a, _b) = t.pair(mode)?;
                let src = &vec![a.scratch.sge(0, 1); usize::from(a.sender.max_sge) + 1];
                let ops = [Op::Nop, Op::Nop, Op::Send { src }, Op::Nop];
                let wrs: Vec<_> = (0..)
                    .zip(ops)
                    .map(|(number, op)| a.wr(op, number))
                    .collect();
                let error = refusal(a.post(&wrs))?;
                ensure_eq!((error.index, error.error.status()), (2, Status::EINVAL));
                each_once(&a.successes(2)?, 2)?;
                a.settle()
            },
        );
    }
    for mode in [Mode::Rm, Mode::RmJfs] {
        c.portable(
            &format!("{mode}_receive_list_stops_at_the_bad_request"),
            "POST-2 OP-17",
            move |t| {
                let (a, b) = t.pair_with(mode, &|shape| shape.jfs.rnr_retry = 0)?;
                let good = &[b.scratch.sge(64, 64)];
                let bad = &vec![good[0]; usize::from(b.jfr.cfg.max_sge) + 1];
                let wrs = [
                    RecvWr::new(good, 0),
                    RecvWr::new(bad, 1),
                    RecvWr::new(good, 2),
                ];
                let error = refusal(b.node.post_recv(b.receiver().0, &wrs))?;
                ensure_eq!((error.index, error.error.status()), (1, Status::EINVAL));
                a.finds_unused(&b, 0)?;
                a.tell(1)?;
                a.ends(1, CrStatus::RNR_RETRY_CNT_EXC_ERR)
            },
        );
    }
}

fn refusals(c: &mut Catalog) {
    for verb in Verb::all()
        .into_iter()
        .filter(|verb| verb.width().is_none())
    {
        let name = verb.name();
        c.portable(
            &format!("{name}_with_too_many_sges_is_refused"),
            "OP-17 OP-20",
            move |t| {
                let mut scene = Scene::new(t, verb, Mode::Rm)?;
                // Empty ones count too.
                scene
                    .pieces
                    .resize(usize::from(scene.a.sender.max_sge) + 1, (0, 0));
                invalid(scene.post())?;
                scene.a.settle()?;
                scene.changed_nothing()
            },
        );
        if verb != Verb::Read {
            c.portable(
                &format!("{name}_with_too_much_inline_is_refused"),
                "OP-19",
                move |t| {
                    let mut scene =
                        Scene::sized(t, verb, Mode::Rm, t.cap().max_jfs_inline_len + 1)?;
                    scene.pieces = vec![(START, scene.a.sender.max_inline_data + 1)];
                    scene.flags |= WrFlags::INLINE;
                    invalid(scene.post())?;
                    scene.changed_nothing()
                },
            );
        }
    }
    for mode in [Mode::Rm, Mode::Um, Mode::RmJfs] {
        c.portable(
            &format!("{mode}_send_without_a_target_is_refused"),
            "POST-1",
            move |t| invalid(t.end(mode)?.tell(1)),
        );
    }
}

/// Posts until the queue is full, and returns how many fitted. More than `depth` may (POST-4).
#[track_caller]
fn fill(depth: u32, post: &dyn Fn(u64) -> Result<(), ListError>) -> Check<u64> {
    let depth = u64::from(depth);
    for count in 0..=8 * depth.max(64) {
        if let Err(error) = post(count) {
            ensure!(count >= depth, "only {count} of {depth} fitted: {error}");
            refused(Err::<(), _>(error), Status::ENOMEM)?;
            return Ok(count);
        }
    }
    Err(failure(&"the queue never filled"))
}

fn roomy(shape: &mut Shape) {
    (shape.jfs.depth, shape.jfr.depth) = (10, 10);
    (shape.send_jfc.depth, shape.recv_jfc.depth) = (1024, 1024);
}

fn nop(end: &End, user_ctx: u64, signalled: bool) -> Result<(), ListError> {
    let mut wr = end.wr(Op::Nop, user_ctx);
    wr.flags.set(WrFlags::SIGNALLED, signalled);
    end.post(&[wr])
}

fn capacity(c: &mut Catalog) {
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_send_slots_are_freed_by_polling"),
            "POST-3 POST-4 POST-5 OP-15",
            move |t| {
                let (a, _b) = t.pair_with(mode, &roomy)?;
                let count = fill(a.sender.depth, &|number| nop(&a, number, true))?;
                pause();
                refused(nop(&a, count, true), Status::ENOMEM)?;
                a.succeeds(0)?;
                nop(&a, count, true)?;
                (1..=count).try_for_each(|number| a.succeeds(number))
            },
        );
        c.portable(
            &format!("{mode}_full_jfr_is_refused"),
            "POST-3 POST-4",
            move |t| {
                let (a, b) = t.pair_with(mode, &roomy)?;
                fill(b.jfr.cfg.depth, &|number| b.listen(number))?;
                a.knock(&b)?;
                Ok(b.listen(0)?)
            },
        );
    }
    c.portable("receive_slots_are_freed_by_polling", "POST-5", |t| {
        let (a, b) = t.pair_with(Mode::Rm, &roomy)?;
        fill(b.jfr.cfg.depth, &|number| b.listen(number))?;
        a.tell(1)?;
        a.succeeds(1)?;
        refused(b.listen(0), Status::ENOMEM)?;
        b.hears(1)?;
        Ok(b.listen(0)?)
    });
    c.portable(
        "unsignalled_requests_alone_fill_the_queue_for_good",
        "POST-5 POST-6",
        |t| {
            let (a, _b) = t.pair_with(Mode::Rm, &roomy)?;
            fill(a.sender.depth, &|number| nop(&a, number, false))?;
            pause();
            a.quiet()?;
            refused(nop(&a, 0, true), Status::ENOMEM)
        },
    );
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_one_record_frees_all_earlier_slots"),
            "POST-5 POST-4",
            move |t| {
                let (a, b) = t.pair_with(mode, &roomy)?;
                let Window {
                    local,
                    theirs,
                    remote,
                } = Window::new(&a, &b, 1)?;
                for number in 0..400 {
                    let (src, dst) = (&[local.sge(8 * number, 8)], remote.at(8 * number, 8));
                    let mut wr = a.relaxed(Op::Write { src, dst }, number as u64);
                    let signalled = number % 10 == 9;
                    wr.flags.set(WrFlags::SIGNALLED, signalled);
                    a.post(&[wr])?;
                    if signalled {
                        a.succeeds(number as u64)?;
                    }
                }
                theirs.holds(&[(0, local.original(0, 3200))])
            },
        );
    }
}

fn signalling(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.pick(
            &format!("{mode}_failed_unsignalled_request_makes_a_record"),
            "POST-7",
            move |t| {
                let mut scene = Scene::new(t, Verb::Write, mode)?;
                (scene.flags, scene.offset) = (WrFlags::empty(), scene.theirs.len());
                scene.post()?;
                nop(&scene.a, 1, true)?;
                scene.a.errs(REQUEST)?;
                scene.a.succeeds(1)
            },
        );
    }
}
