//! The order of effects and of records.

use super::matrix::Verb;
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    flags(c);
    visibility(c);
    records(c);
    across_targets(c);
}

fn unordered(wr: &mut SendWr<'_>) {
    (wr.place_order, wr.flags) = (PlaceOrder::None, WrFlags::SIGNALLED);
}

fn fenced<'a>(end: &End, op: Op<'a>, user_ctx: u64) -> SendWr<'a> {
    let mut wr = end.wr(op, user_ctx);
    wr.flags |= WrFlags::FENCE;
    wr
}

fn flags(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_strong_write_lands_after_a_relaxed_one"),
            "ORD-1 ORD-3",
            move |t| {
                let ((a, b), len) = (t.pair(mode)?, bulk_len(t));
                let Window {
                    local,
                    theirs,
                    remote,
                } = Window::new(&a, &b, len)?;
                let tail = i64::from(len) - 8;
                let src = &[a.scratch.sge(0, 8)];
                let mut second = a.wr(
                    Op::Write {
                        src,
                        dst: remote.at(tail, 8),
                    },
                    1,
                );
                second.place_order = PlaceOrder::Strong;
                let first = Op::Write {
                    src: &[local.sge(0, len)],
                    dst: remote.at(0, len),
                };
                a.post(&[a.relaxed(first, 0), second])?;
                each_once(&a.successes(2)?, 2)?;
                theirs.holds(&[
                    (0, local.original(0, len)),
                    (tail, a.scratch.original(0, 8)),
                ])
            },
        );
        c.portable(
            &format!("{mode}_strong_message_announces_a_relaxed_write"),
            "ORD-1",
            move |t| {
                let ((a, b), len) = (t.pair(mode)?, bulk_len(t));
                let window = Window::new(&a, &b, len)?;
                b.listen(1)?;
                window.write(&a, len, 0)?;
                a.tell(1)?;
                b.hears(1)?;
                window.written(len)
            },
        );
        c.portable(
            &format!("{mode}_fenced_write_forwards_what_a_read_fetched"),
            "ORD-2",
            move |t| {
                let ((a, b), len) = (t.pair(mode)?, bulk_len(t));
                let (from, to) = (Window::new(&a, &b, len)?, Window::new(&a, &b, len)?);
                let staging = &[from.local.sge(0, len)];
                a.post(&[
                    a.wr(
                        Op::Read {
                            src: from.remote.at(0, len),
                            dst: staging,
                        },
                        0,
                    ),
                    fenced(
                        &a,
                        Op::Write {
                            src: staging,
                            dst: to.remote.at(0, len),
                        },
                        1,
                    ),
                ])?;
                each_once(&a.successes(2)?, 2)?;
                to.theirs.holds(&[(0, from.theirs.original(0, len))])
            },
        );
        c.portable(
            &format!("{mode}_fenced_write_forwards_what_an_atomic_fetched"),
            "ORD-2",
            move |t| {
                Verb::Atomic(AtomicOp::Fadd, 8).need(t)?;
                let (a, b) = t.pair(mode)?;
                let Window {
                    local,
                    theirs,
                    remote,
                } = Window::new(&a, &b, 1)?;
                let (word, old) = (remote.at(0, 8), local.sge(0, 8));
                a.post(&[
                    a.wr(
                        Op::Atomic {
                            op: AtomicOp::Fadd,
                            remote: word,
                            local: old,
                            operand: 0,
                        },
                        0,
                    ),
                    fenced(
                        &a,
                        Op::Write {
                            src: &[old],
                            dst: remote.at(64, 8),
                        },
                        1,
                    ),
                ])?;
                each_once(&a.successes(2)?, 2)?;
                theirs.holds(&[(64, theirs.original(0, 8))])
            },
        );
        c.pick(
            &format!("{mode}_keeps_posting_order_without_flags"),
            "ORD-8",
            move |t| {
                let ((a, b), len) = (t.pair(mode)?, bulk_len(t));
                let Window {
                    local,
                    theirs,
                    remote,
                } = Window::new(&a, &b, len)?;
                let (before, after) = (a.node.buf(len)?, a.node.buf(len)?);
                let whole = remote.at(0, len);
                a.post(&[
                    a.wr(
                        Op::Read {
                            src: whole,
                            dst: &[before.sge(0, len)],
                        },
                        0,
                    ),
                    a.wr(
                        Op::Write {
                            src: &[local.sge(0, len)],
                            dst: whole,
                        },
                        1,
                    ),
                    a.wr(
                        Op::Read {
                            src: whole,
                            dst: &[after.sge(0, len)],
                        },
                        2,
                    ),
                ])?;
                (0..3).try_for_each(|number| a.succeeds(number))?;
                before.holds(&[(0, theirs.original(0, len))])?;
                after.holds(&[(0, local.original(0, len))])
            },
        );
    }
    c.pick("um_ignores_the_ordering_flags", "ORD-6", |t| {
        let (a, b) = t.pair(Mode::Um)?;
        b.listen(1)?;
        let cr = b.receive_from(&mut || {
            a.tell_with(1, &|wr| {
                wr.flags |= WrFlags::FENCE | WrFlags::COMP_ORDER;
                wr.place_order = PlaceOrder::Strong;
            })?;
            a.succeeds(1)
        })?;
        ensure_eq!((cr.status, cr.imm_data), (CrStatus::SUCCESS, 1));
        Ok(())
    });
}

/// The target makes no call at all: it watches one byte, then expects everything.
fn visibility(c: &mut Catalog) {
    c.portable(
        "target_that_only_watches_memory_sees_a_strong_flag_last",
        "ORD-1 OP-3",
        |t| {
            let ((a, b), len) = (t.pair(Mode::Rm)?, bulk_len(t));
            let (data, mut flag) = (Window::new(&a, &b, len)?, Window::new(&a, &b, 1)?);
            flag.theirs.put(0, &[0]);
            flag.local.put(0, &[1]);
            data.write(&a, len, 0)?;
            let op = Op::Write {
                src: &[flag.local.sge(0, 1)],
                dst: flag.remote.at(0, 1),
            };
            a.post(&[a.strong(op, 1)])?;
            b.node
                .wait("the flag", &mut || Ok(flag.theirs.watch(0) == 1))?;
            data.written(len)
        },
    );
    c.pick("last_byte_of_a_write_lands_last", "ORD-10", |t| {
        let ((a, b), len) = (t.pair(Mode::Rm)?, bulk_len(t));
        let (mut window, last) = (Window::new(&a, &b, len)?, i64::from(len) - 1);
        window.theirs.put(last, &[0]);
        window.local.put(last, &[1]);
        window.write(&a, len, 0)?;
        b.node
            .wait("the last byte", &mut || Ok(window.theirs.watch(last) == 1))?;
        window.written(len)
    });
    c.pick("notify_word_lands_after_its_data", "OP-9", |t| {
        let ((a, b), len) = (t.pair(Mode::Rm)?, bulk_len(t));
        let (data, mut word) = (Window::new(&a, &b, len)?, Window::new(&a, &b, 1)?);
        word.theirs.put(0, &[0; 8]);
        let (src, dst) = (&[data.local.sge(0, len)], data.remote.at(0, len));
        let op = Op::WriteNotify {
            src,
            dst,
            notify: word.remote.at(0, 8),
            value: u64::MAX,
        };
        a.post(&[a.wr(op, 0)])?;
        b.node
            .wait("the notify word", &mut || Ok(word.theirs.watch(0) != 0))?;
        data.written(len)
    });
}

/// Sends 40 messages, long and short by turns, and returns their receive records.
fn burst(t: &Bench, a: &End, b: &End, flags: WrFlags) -> Check<Vec<Cr>> {
    let long = Verb::Send.limit(t, a.mode)?.min(20_000);
    let (local, inbox) = (a.node.buf(long)?, b.node.buf(long)?);
    for number in 0..40 {
        b.recv(&[inbox.sge(0, long)], number)?;
    }
    for number in 0..40 {
        let src = &[local.sge(0, if number % 2 == 0 { long } else { 1 })];
        let mut wr = a.wr(Op::SendImm { src, imm: number }, number);
        wr.flags |= flags;
        a.post(&[wr])?;
    }
    (0..40).map(|_| b.next_received()).collect()
}

fn records(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_comp_order_keeps_the_receivers_records"),
            "ORD-4",
            move |t| {
                let (a, b) = t.pair(mode)?;
                let crs = burst(t, &a, &b, WrFlags::COMP_ORDER)?;
                let immediates: Vec<_> = crs.iter().map(|cr| cr.imm_data).collect();
                ensure_eq!(immediates, (0..40).collect());
                each_once(&crs, 40)?;
                each_once(&a.successes(40)?, 40)?;
                a.ping(&b)
            },
        );
        c.pick(
            &format!("{mode}_takes_receives_and_completes_sends_in_order"),
            "ORD-10 ORD-5",
            move |t| {
                let (a, b) = t.pair(mode)?;
                for (number, cr) in (0..).zip(burst(t, &a, &b, WrFlags::empty())?) {
                    ensure_eq!((cr.user_ctx, cr.imm_data), (number, number));
                    a.succeeds(number)?;
                }
                Ok(())
            },
        );
        c.portable(
            &format!("{mode}_outorder_comp_completes_each_once"),
            "ORD-5",
            move |t| {
                t.need_feature(DeviceFeatures::OUTORDER_COMP)?;
                let (a, b) =
                    t.pair_with(mode, &|shape| shape.jfs.flags |= JfsFlags::OUTORDER_COMP)?;
                each_once(&burst(t, &a, &b, WrFlags::empty())?, 40)?;
                each_once(&a.successes(40)?, 40)
            },
        );
    }
}

/// Request 0 of the first end waits for a receive at the second. The third is the target now, and
/// has a receive.
fn blocked_towards_one(t: &Bench, adjust: &dyn Fn(&mut Shape)) -> Check<(End, End, End)> {
    let ((mut a, slow), quick) = (t.pair_with(Mode::Rm, adjust)?, t.end(Mode::Rm)?);
    a.tell_with(0, &|wr| wr.place_order = PlaceOrder::Relax)?;
    a.connect(&quick)?;
    quick.listen(1)?;
    Ok((a, slow, quick))
}

fn across_targets(c: &mut Catalog) {
    c.pick(
        "waiting_message_holds_records_but_not_other_targets",
        "RNR-7 ORD-5",
        |t| {
            let (a, slow, quick) = blocked_towards_one(t, &|_| {})?;
            a.tell_with(1, &unordered)?;
            quick.hears(1)?;
            pause();
            a.quiet()?;
            slow.listen(0)?;
            a.succeeds(0)?;
            a.succeeds(1)
        },
    );
    c.pick("strong_order_spans_targets", "ORD-9", |t| {
        let (a, slow, quick) = blocked_towards_one(t, &|_| {})?;
        a.tell(1)?;
        pause();
        quick.quiet()?;
        slow.listen(0)?;
        quick.hears(1).map(drop)
    });
    c.pick("outorder_comp_ignores_strong_order", "ORD-6", |t| {
        t.need_feature(DeviceFeatures::OUTORDER_COMP)?;
        let (a, _slow, quick) =
            blocked_towards_one(t, &|shape| shape.jfs.flags |= JfsFlags::OUTORDER_COMP)?;
        a.tell(1)?;
        quick.hears(1).map(drop)
    });
    c.pick("fence_spans_targets", "ORD-9", |t| {
        let ((mut a, source), sink, len) = (t.pair(Mode::Rm)?, t.end(Mode::Rm)?, bulk_len(t));
        let (from, to) = (Window::new(&a, &source, len)?, Window::new(&a, &sink, len)?);
        let staging = &[from.local.sge(0, len)];
        let read = a.wr(
            Op::Read {
                src: from.remote.at(0, len),
                dst: staging,
            },
            0,
        );
        a.connect(&sink)?;
        a.post(&[
            read,
            fenced(
                &a,
                Op::Write {
                    src: staging,
                    dst: to.remote.at(0, len),
                },
                1,
            ),
        ])?;
        a.successes(2)?;
        to.theirs.holds(&[(0, from.theirs.original(0, len))])
    });
}
