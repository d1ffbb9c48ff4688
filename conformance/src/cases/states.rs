//! The state machines of send queues and JFRs, and `error_suspend`.

use JettyState::{Error as Failed, Ready, Reset, Suspended};

use super::prelude::*;

pub(super) const SENDERS: [(Kind, Mode); 2] = [(Kind::Jetty, Mode::Rm), (Kind::Jfs, Mode::RmJfs)];

pub(super) fn add(c: &mut Catalog) {
    moves(c);
    jfr_moves(c);
    recovery(c);
    failures(c);
    receiving(c);
}

/// Takes a READY queue to `state`, and polls the markers on the way.
fn bring(end: &End, state: JettyState) -> Check {
    match state {
        Ready => Ok(()),
        Reset => bring(end, Failed).and_then(|()| Ok(end.set_state(Reset)?)),
        _ => end.halt(state).map(drop),
    }
}

fn moves(c: &mut Catalog) {
    let states = [Reset, Ready, Suspended, Failed];
    for (kind, mode) in SENDERS {
        for (from, to) in states
            .into_iter()
            .flat_map(|from| states.map(|to| (from, to)))
        {
            let allowed = from == to
                || matches!(
                    (from, to),
                    (Reset | Suspended, Ready)
                        | (Ready, Suspended)
                        | (Ready | Suspended, Failed)
                        | (Failed, Reset)
                );
            let body = move |t: &Bench| {
                let end = t.end(mode)?;
                bring(&end, from)?;
                match allowed {
                    true => end.set_state(to)?,
                    false => refused(end.set_state(to), Status::FAIL)?,
                }
                end.is_in(if allowed { to } else { from })
            };
            let name = format!(
                "{kind}_{from}_to_{to}{}",
                if allowed { "" } else { "_is_refused" }
            );
            match (from, to) {
                (Suspended, Ready) => c.pick(&name, "ST-3", body),
                _ => c.portable(&name, "ST-2", body),
            };
        }
        c.portable(
            &format!("{kind}_modify_without_a_state_is_refused"),
            "ST-6",
            move |t| invalid(t.end(mode)?.modify(None)),
        );
    }
    c.portable("jetty_threshold_alone_is_refused", "ST-6", |t| {
        let end = t.end(Mode::Rm)?;
        invalid(
            end.node
                .modify_jetty(end.jetty(), &JettyAttr::new(None, Some(1))),
        )
    });
}

fn jfr_moves(c: &mut Catalog) {
    const CYCLE: [JfrState; 3] = [JfrState::Ready, JfrState::Error, JfrState::Reset];
    for (steps, from) in CYCLE.into_iter().enumerate() {
        for (ahead, suffix) in [(1, ""), (2, "_is_refused")] {
            let to = CYCLE[(steps + ahead) % 3];
            c.portable(&format!("jfr_{from}_to_{to}{suffix}"), "ST-4", move |t| {
                let end = t.end(Mode::RmJfs)?;
                CYCLE[1..=steps]
                    .iter()
                    .try_for_each(|state| end.set_jfr_state(*state))?;
                ensure_eq!(end.set_jfr_state(to).is_ok(), ahead == 1);
                end.jfr_is_in(if ahead == 1 { to } else { from })
            });
        }
    }
}

fn recovery(c: &mut Catalog) {
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_works_again_after_error_and_reset"),
            "ST-5 ST-2",
            move |t| {
                let (a, b) = t.pair(mode)?;
                a.ping(&b)?;
                a.drain()?;
                a.restart()?;
                a.ping(&b)?;
                b.ping(&a)
            },
        );
    }
    for (kind, mode) in SENDERS {
        c.portable(
            &format!("{kind}_made_ready_forgets_unflushed_requests"),
            "ST-5",
            move |t| {
                let (a, _b) = t.pair(mode)?;
                let depth = u64::from(a.sender.depth);
                (0..depth).try_for_each(|number| a.tell(number))?;
                a.halt(Failed)?;
                a.restart()?;
                (0..depth).try_for_each(|number| a.post(&[a.wr(Op::Nop, number)]))?;
                each_once(&a.successes(depth)?, depth)?;
                ensure_eq!(a.drain()?, vec![]);
                Ok(())
            },
        );
        c.portable(
            &format!("{kind}s_jfr_made_ready_forgets_its_receives"),
            "ST-5 ST-4",
            move |t| {
                let (a, b) = t.pair(mode)?;
                b.listen(1)?;
                b.set_jfr_state(JfrState::Error)?;
                pause();
                // A device may or may not have completed it (ST-16).
                b.node.poll(b.recv_jfc)?;
                b.set_jfr_state(JfrState::Reset)?;
                b.set_jfr_state(JfrState::Ready)?;
                a.ping(&b)
            },
        );
        c.pick(&format!("resumed_{kind}_sends_again"), "ST-3", move |t| {
            let (a, b) = t.pair(mode)?;
            a.halt(Suspended)?;
            a.set_state(Ready)?;
            a.ping(&b)
        });
        c.portable(
            &format!("suspending_{kind}_lets_a_write_in_flight_end"),
            "ST-19 ST-8",
            move |t| {
                let (a, b) = t.pair(mode)?;
                let (len, window) = (bulk_len(t), Window::new(&a, &b, bulk_len(t))?);
                window.write(&a, len, 0)?;
                let ended = a.halt(Suspended)?;
                let rest = a.drain()?;
                each_once(&[&ended[..], &rest].concat(), 1)?;
                match ended.first() {
                    Some(cr) if cr.status == CrStatus::SUCCESS => window.written(len),
                    _ => Ok(()),
                }
            },
        );
    }
}

/// Posts request 0, a WRITE with a wrong token, and messages 1 and 2 behind it.
fn post_a_failure_and_two_more(a: &End, b: &End) -> Check {
    let theirs = b.node.buf(1)?;
    let remote = a
        .node
        .import_as(&theirs.info.seg, Some(Token(!theirs.token.0)))?;
    b.listen(1)?;
    b.listen(2)?;
    let src = &[a.scratch.sge(0, End::NOTE_LEN)];
    Ok(a.post(&[
        a.strong(
            Op::Write {
                src,
                dst: remote.at(0, End::NOTE_LEN),
            },
            0,
        ),
        a.strong(Op::SendImm { src, imm: 1 }, 1),
        a.strong(Op::SendImm { src, imm: 2 }, 2),
    ])?)
}

fn suspending_pair(t: &Bench, mode: Mode) -> Check<(End, End)> {
    t.need_feature(DeviceFeatures::ERROR_SUSPEND)?;
    t.pair_with(mode, &|shape| shape.jfs.flags |= JfsFlags::ERROR_SUSPEND)
}

fn failures(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_carries_on_after_a_failure"),
            "ST-7",
            move |t| {
                let (a, b) = t.pair(mode)?;
                post_a_failure_and_two_more(&a, &b)?;
                a.errs(0)?;
                for number in 1..3 {
                    a.succeeds(number)?;
                    b.hears(number)?;
                }
                a.is_in(Ready)
            },
        );
        c.portable(
            &format!("{mode}_with_error_suspend_stops_after_a_failure"),
            "ST-7",
            move |t| {
                let (a, b) = suspending_pair(t, mode)?;
                post_a_failure_and_two_more(&a, &b)?;
                let mut crs = a.until_marker()?;
                a.is_in(Suspended)?;
                a.tell(3)?;
                crs.extend(a.drain()?);
                each_once(&crs, 4)?;
                let succeeded =
                    |cr: &&Cr| cr.status == CrStatus::SUCCESS && matches!(cr.user_ctx, 0 | 3);
                ensure_eq!(crs.iter().find(succeeded), None);
                Ok(())
            },
        );
        // Where the target or the lower layer keeps order, they may have left already (ORD-7).
        let name = format!("{mode}_with_error_suspend_runs_no_strong_request_behind_a_failure");
        c.pick(&name, "ST-7 ORD-1", move |t| {
            let (a, b) = suspending_pair(t, mode)?;
            post_a_failure_and_two_more(&a, &b)?;
            ensure_eq!(contexts(&a.until_marker()?), vec![0]);
            ensure_eq!(contexts(&a.drain()?), vec![1, 2]);
            a.restart()?;
            a.finds_unused(&b, 1)
        });
    }
}

fn receiving(c: &mut Catalog) {
    c.pick("suspended_jetty_still_receives", "ST-18", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        bring(&b, Suspended)?;
        a.ping(&b)
    });
    for state in [Failed, Reset] {
        c.pick(
            &format!("jetty_in_{state}_refuses_but_its_jfr_goes_on"),
            "ST-18 ST-20",
            move |t| {
                let (mut a, b) = t.pair(Mode::Rm)?;
                let sibling = b
                    .node
                    .end_with(Mode::Rm, &|shape| shape.shared = Some(b.jfr))?;
                b.listen(1)?;
                bring(&b, state)?;
                a.tell(1)?;
                a.ends(1, CrStatus::REM_ACCESS_ABORT_ERR)?;
                a.connect(&sibling)?;
                a.finds_unused(&sibling, 1)?;
                b.quiet()
            },
        );
    }
}
