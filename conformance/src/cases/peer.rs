//! Peers whose process is killed, stopped or started again.
//!
//! Nothing that must succeed ever has a short `err_timeout`, which a busy machine could exceed.

use std::thread;

use super::ids::well_known;
use super::prelude::*;

const IN_FLIGHT: u64 = 12;

pub(super) fn add(c: &mut Catalog) {
    killed(c);
    restarted(c);
    stopped(c);
}

/// Connects the two, and has them talk both ways.
fn introduce(a: &mut End, b: &mut End) -> Check {
    a.connect(b)?;
    b.connect(a)?;
    a.ping(b)?;
    b.ping(a)
}

/// An end here, and one in a process of its own, that have talked.
fn acquainted(t: &Bench, mode: Mode) -> Check<(End, End)> {
    let mut a = t.local_node()?.end(mode)?;
    let mut b = t.mortal_node()?.end(mode)?;
    introduce(&mut a, &mut b)?;
    Ok((a, b))
}

/// Another end in the context of `known`, which targets `peer` and gives up on it after 128 ms.
fn impatient(known: &End, peer: &End) -> Check<End> {
    let mut end = (known.node).end_with(known.mode, &|shape| shape.jfs.err_timeout = 7)?;
    end.connect(peer)?;
    Ok(end)
}

/// A device may go on answering for a moment, while the kernel cleans up.
fn kill(end: &End) {
    end.node.kill();
    pause();
}

fn killed(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        let name = format!("{mode}_requests_to_a_killed_process_fail");
        c.portable(&name, "TMO-1 TMO-4", move |t| {
            let (scout, b) = acquainted(t, mode)?;
            let a = impatient(&scout, &b)?;
            let window = Window::new(&a, &b, 1)?;
            b.listen(0)?;
            kill(&b);
            a.tell_with(0, &|wr| wr.place_order = PlaceOrder::None)?;
            window.write(&a, 8, 1)?;
            window.read(&a, 8, 2)?;
            (0..3).try_for_each(|number| a.errs(number))?;
            window.local.untouched()
        });
    }
    c.portable("killed_during_transfers_ends_each_once", "TMO-1", |t| {
        let (scout, b) = acquainted(t, Mode::Rm)?;
        let (a, len) = (impatient(&scout, &b)?, bulk_len(t));
        let window = Window::new(&a, &b, len)?;
        (0..IN_FLIGHT).try_for_each(|number| window.write(&a, len, number))?;
        kill(&b);
        let crs = (0..IN_FLIGHT).map(|_| a.next_sent());
        each_once(&crs.collect::<Check<Vec<_>>>()?, IN_FLIGHT)?;
        a.quiet()
    });
    c.portable("killed_writer_leaves_its_target_working", "DEL-9", |t| {
        let (mut a, b) = acquainted(t, Mode::Rm)?;
        let (window, len) = (Window::new(&b, &a, bulk_len(t))?, bulk_len(t));
        (0..IN_FLIGHT).try_for_each(|number| window.write(&b, len, number))?;
        kill(&b);
        introduce(&mut a, &mut t.end(Mode::Rm)?)?;
        // The range itself may hold any part of the data.
        a.node.unregister_seg(window.theirs.info.handle)?;
        window.theirs.holds(&[(0, &window.theirs.read(0, len))])
    });
}

fn restarted(c: &mut Catalog) {
    for mode in Mode::ALL {
        let name = format!("{mode}_reaches_a_restarted_process_after_a_new_import");
        c.portable(&name, "TMO-5", move |t| {
            let (mut a, b) = acquainted(t, mode)?;
            kill(&b);
            introduce(&mut a, &mut t.mortal_node()?.end(mode)?)
        });
    }
    // Alone, so that no other case takes the id in between.
    c.portable(
        "restarted_with_the_same_id_is_a_new_peer",
        "TMO-5 NEW-16",
        |t| {
            let mut a = t.local_node()?.end(Mode::Rm)?;
            let mut old = well_known(t, &t.mortal_node()?, Mode::Rm)?;
            introduce(&mut a, &mut old)?;
            kill(&old);
            let same_id = |shape: &mut Shape| shape.jetty_id = old.sender.id.id;
            introduce(&mut a, &mut t.mortal_node()?.end_with(Mode::Rm, &same_id)?)
        },
    )
    .alone();
    c.portable(
        "restarted_process_refuses_an_old_token",
        "TOK-1 TMO-5",
        |t| {
            let (mut a, old) = acquainted(t, Mode::Rm)?;
            let old_token = old.node.buf(1)?.token;
            kill(&old);
            // Made in the same order, so its segment may well have the old one's token id.
            let mut new = t.mortal_node()?.end(Mode::Rm)?;
            let theirs = new.node.buf(1)?;
            introduce(&mut a, &mut new)?;
            let dst = a
                .node
                .import_as(&theirs.info.seg, Some(old_token))?
                .at(0, 8);
            let src = &[a.scratch.sge(0, 8)];
            let status = a.attempt(Op::Write { src, dst })?;
            ensure!(status != CrStatus::SUCCESS, "the old token was taken");
            theirs.untouched()
        },
    );
}

fn stopped(c: &mut Catalog) {
    // The first WRITEs may simply succeed, since hardware answers for a stopped process.
    c.pick(
        "write_that_timed_out_never_lands_after_a_later_one",
        "TMO-8",
        |t| {
            let (scout, b) = acquainted(t, Mode::Rm)?;
            let (a, len) = (impatient(&scout, &b)?, bulk_len(t));
            let mut window = Window::new(&a, &b, len)?;
            thread::scope(|scope| -> Check {
                scope.spawn(|| b.node.freeze());
                pause();
                (0..IN_FLIGHT).try_for_each(|number| window.write(&a, len, number))?;
                (0..IN_FLIGHT).try_for_each(|number| a.sent(number).map(drop))
            })?;
            let later = a.node.buf(len)?;
            // Were a failed WRITE fetched again, it would carry these bytes.
            window.local.put(0, &vec![0xee; len as usize]);
            let (src, dst) = (&[later.sge(0, len)], window.remote.at(0, len));
            a.node.wait("a later WRITE to succeed", &mut || {
                Ok(a.attempt(Op::Write { src, dst })? == CrStatus::SUCCESS)
            })?;
            scout.ping(&b)?;
            pause();
            window.theirs.holds(&[(0, later.original(0, len))])
        },
    )
    .races();
}
