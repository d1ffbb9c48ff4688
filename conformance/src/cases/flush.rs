//! Markers, and getting requests back from a queue that has stopped.

use super::prelude::*;
use super::states::SENDERS;

pub(super) fn add(c: &mut Catalog) {
    markers(c);
    taking_back(c);
    receives(c);
}

fn markers(c: &mut Catalog) {
    for mode in Mode::ALL {
        for state in [JettyState::Suspended, JettyState::Error] {
            c.portable(
                &format!("idle_{mode}_entering_{state}_yields_one_marker"),
                "ST-8",
                move |t| {
                    let end = t.end(mode)?;
                    end.set_state(state)?;
                    let cr = end.node.next(end.send_jfc, "a marker")?;
                    let fits = cr.status == CrStatus::WR_FLUSH_ERR_DONE
                        || (cr.status.is_marker() && state == JettyState::Suspended);
                    ensure!(fits, "entering {state} yielded {}", cr.status);
                    ensure_eq!(cr.local_id, end.sender.id.id);
                    // Asking for the state that it is in must not yield another.
                    end.set_state(state)?;
                    pause();
                    end.quiet()
                },
            );
        }
    }
    for (kind, mode) in SENDERS {
        c.pick(
            &format!("suspended_{kind}_yields_suspend_done"),
            "ST-14 CR-11",
            move |t| {
                let end = t.end(mode)?;
                end.set_state(JettyState::Suspended)?;
                ensure_eq!(end.next_sent()?.status, CrStatus::WR_SUSPEND_DONE);
                end.post(&[end.wr(Op::Nop, 0)])?;
                each_once(&end.flush(1)?, 1)
            },
        );
        c.pick(
            &format!("busy_{kind}_yields_a_marker_of_its_own"),
            "ST-20 CR-10",
            move |t| {
                let (a, _b) = t.pair(mode)?;
                (0..4).try_for_each(|number| a.tell(number))?;
                a.set_state(JettyState::Error)?;
                loop {
                    let cr = a.next_sent()?;
                    let flagged = cr
                        .flags
                        .intersects(CrFlags::SUSPEND_DONE | CrFlags::FLUSH_ERR_DONE);
                    ensure!(!flagged, "a record has a marker flag: {cr:?}");
                    if cr.status == CrStatus::WR_FLUSH_ERR_DONE {
                        return a.quiet();
                    }
                    ensure_eq!(cr.status, CrStatus::WR_FLUSH_ERR);
                }
            },
        );
    }
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_marker_follows_the_writes_in_flight"),
            "ST-9 ST-15",
            move |t| {
                let (a, b) = t.pair(mode)?;
                let window = Window::new(&a, &b, bulk_len(t))?;
                a.ping(&b)?;
                (0..16).try_for_each(|number| window.write(&a, bulk_len(t), number))?;
                each_once(&a.drain()?, 16)?;
                pause();
                a.quiet()
            },
        );
    }
}

/// An end in ERROR whose marker has been polled.
fn stopped(t: &Bench, mode: Mode) -> Check<(End, End)> {
    let (a, b) = t.pair(mode)?;
    a.halt(JettyState::Error)?;
    Ok((a, b))
}

fn taking_back(c: &mut Catalog) {
    for (kind, mode) in SENDERS {
        c.portable(
            &format!("{kind}_gives_nothing_before_its_marker_is_polled"),
            "ST-12",
            move |t| {
                let (a, _b) = t.pair(mode)?;
                (0..8).try_for_each(|number| a.tell(number))?;
                ensure_eq!(a.flush(8)?, vec![]);
                a.set_state(JettyState::Error)?;
                ensure_eq!(a.flush(8)?, vec![]);
                let mut crs = a.until_marker()?;
                let unhandled = |cr: &&Cr| cr.status == CrStatus::WR_UNHANDLED;
                ensure_eq!(crs.iter().find(unhandled), None);
                let flushed = a.flush(8)?;
                ensure!(
                    contexts(&flushed).is_sorted(),
                    "out of order: {:?}",
                    contexts(&flushed)
                );
                crs.extend(flushed);
                each_once(&crs, 8)
            },
        );
        c.portable(
            &format!("{kind}_needs_a_count_within_its_depth"),
            "ST-13",
            move |t| {
                let (a, _b) = stopped(t, mode)?;
                invalid(a.flush(0))?;
                invalid(a.flush(a.sender.depth + 1))?;
                ensure_eq!(a.flush(a.sender.depth)?, vec![]);
                Ok(())
            },
        );
        c.pick(
            &format!("{kind}_returns_late_posts_in_order_unhandled"),
            "ST-10 ST-11 ST-12 ST-17",
            move |t| {
                let (a, b) = stopped(t, mode)?;
                b.listen(0)?;
                for number in 0..5 {
                    a.tell_with(number, &|wr| {
                        wr.flags.set(WrFlags::SIGNALLED, number % 2 == 0)
                    })?;
                }
                let crs = [a.flush(2)?, a.flush(8)?];
                ensure_eq!(
                    crs.each_ref().map(|crs| contexts(crs)),
                    [vec![0, 1], vec![2, 3, 4]]
                );
                for cr in crs.concat() {
                    ensure_eq!((cr.status, cr.is_recv()), (CrStatus::WR_UNHANDLED, false));
                }
                a.quiet()?;
                a.restart()?;
                a.finds_unused(&b, 0)
            },
        );
        c.pick(
            &format!("{kind}_describes_an_unhandled_request"),
            "CR-12 ST-17",
            move |t| {
                let (a, _b) = stopped(t, mode)?;
                a.tell(77)?;
                let crs = a.flush(1)?;
                ensure_eq!(contexts(&crs), vec![77]);
                ensure_eq!((crs[0].opcode, crs[0].local_id), (None, a.sender.id.id));
                ensure_eq!(
                    (crs[0].completion_len, crs[0].imm_data),
                    (End::NOTE_LEN, 77)
                );
                Ok(())
            },
        );
        c.pick(
            &format!("suspended_{kind}_takes_up_no_request"),
            "ST-17 ST-10",
            move |t| {
                let (a, b) = t.pair(mode)?;
                a.halt(JettyState::Suspended)?;
                b.listen(0)?;
                a.tell(0)?;
                let crs = a.drain()?;
                each_once(&crs, 1)?;
                ensure_eq!(crs[0].status, CrStatus::WR_UNHANDLED);
                a.restart()?;
                a.finds_unused(&b, 0)
            },
        );
    }
}

fn receives(c: &mut Catalog) {
    c.portable("jetty_returns_no_receives", "ST-12", |t| {
        let end = t.end(Mode::Rm)?;
        end.listen(1)?;
        ensure_eq!(end.drain()?, vec![]);
        Ok(())
    });
    for mode in Mode::ALL {
        c.pick(
            &format!("{mode}_jfr_in_error_completes_each_receive"),
            "ST-16",
            move |t| {
                let end = t.end(mode)?;
                (0..5).try_for_each(|number| end.listen(number))?;
                end.set_jfr_state(JfrState::Error)?;
                for number in 0..5 {
                    let cr = end.node.next(end.recv_jfc, "a flushed receive")?;
                    ensure_eq!(
                        (cr.status, cr.user_ctx, cr.is_recv()),
                        (CrStatus::WR_FLUSH_ERR, number, true)
                    );
                }
                end.scratch.untouched()?;
                end.quiet()
            },
        );
    }
}
