//! Contexts keep apart, and so do the queues of one context.
//!
//! In C a foreign or stale object is undefined behaviour (POST-1). The traits make it EINVAL.

use super::matrix::{Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    handles(c);
    traffic(c);
}

fn handles(c: &mut Catalog) {
    for kind in Kind::ALL {
        c.portable(
            &format!("{kind}_of_another_context_is_not_deleted"),
            "POST-1",
            move |t| {
                let (ours, theirs) = (t.local_node()?.plan(kind)?, t.local_node()?.plan(kind)?);
                let (own, foreign) = (ours.create()?.object, theirs.create()?.object);
                invalid(foreign.delete(&*ours.node))?;
                own.delete(&*ours.node)?;
                Ok(foreign.delete(&*theirs.node)?)
            },
        );
        c.portable(
            &format!("stale_{kind}_handle_does_not_name_its_successor"),
            "POST-1",
            move |t| {
                let plan = t.local_node()?.plan(kind)?;
                let stale = plan.create()?.object;
                stale.delete(&*plan.node)?;
                let successor = plan.create()?.object;
                invalid(stale.delete(&*plan.node))?;
                Ok(successor.delete(&*plan.node)?)
            },
        );
    }
    for kind in Kind::QUEUES {
        c.portable(
            &format!("{kind}_on_a_foreign_jfc_is_refused"),
            "NEW-1",
            move |t| {
                let (mut plan, foreign) = (
                    t.local_node()?.plan(kind)?,
                    t.local_node()?.plan(kind)?.jfs.jfc,
                );
                (plan.jfs.jfc, plan.jfr.jfc) = (foreign, foreign);
                invalid(plan.create())
            },
        );
    }
    c.portable("jetty_on_a_foreign_jfr_is_refused", "NEW-8", |t| {
        let mut plan = t.local_node()?.plan(Kind::Jetty)?;
        plan.jetty.jfr = t.local_node()?.plan(Kind::Jetty)?.jetty.jfr;
        invalid(plan.create())
    });
    c.portable("foreign_token_id_is_refused", "SEG-4", |t| {
        let node = t.local_node()?;
        let mut cfg = node.seg_cfg()?;
        cfg.token_id = Some(t.local_node()?.alloc_token_id()?.handle);
        invalid(node.register(&cfg))
    });
    c.portable("foreign_queues_take_no_post_or_poll", "POST-1", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        invalid(a.node.post(b.sender.object, &[a.wr(Op::Nop, 1)]))?;
        invalid(a.node.post_recv(b.sender.object, &[RecvWr::new(&[], 1)]))?;
        invalid(a.node.poll_jfc(b.send_jfc, &mut [Cr::default()]))?;
        a.ping(&b)?;
        b.quiet()
    });
    c.portable("foreign_or_stale_target_is_refused", "POST-1", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        invalid(a.tell_with(1, &|wr| wr.target = b.target))?;
        a.node.unimport_jetty(a.target.unwrap_or_default())?;
        invalid(a.tell(1))
    });
    c.portable(
        "foreign_or_stale_imported_segment_is_refused",
        "POST-1",
        |t| {
            let mut scene = Scene::new(t, Verb::Write, Mode::Rm)?;
            scene.a.node.unimport_seg(scene.remote.handle)?;
            invalid(scene.post())?;
            scene.remote = scene.b.node.import(&scene.theirs)?;
            invalid(scene.post())?;
            scene.changed_nothing()
        },
    );
}

fn traffic(c: &mut Catalog) {
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_message_reaches_no_neighbour"),
            "INIT-4 IMP-1",
            move |t| {
                let (a, b) = t.pair(mode)?;
                let same_token = |shape: &mut Shape| shape.jfr.token = b.token;
                let neighbours = [
                    b.node.end_with(mode, &same_token)?,
                    t.node()?.end_with(mode, &same_token)?,
                ];
                neighbours
                    .iter()
                    .try_for_each(|neighbour| neighbour.listen(1))?;
                a.ping(&b)?;
                neighbours.iter().try_for_each(End::quiet)
            },
        );
    }
    c.portable(
        "token_of_one_segment_does_not_open_another",
        "TOK-1 SEG-9",
        |t| {
            let mut scene = Scene::new(t, Verb::Write, Mode::Rm)?;
            let mut seg = scene.inbox.info.seg;
            seg.va = scene.theirs.info.seg.va;
            scene.remote = scene.a.node.import_as(&seg, Some(scene.inbox.token))?;
            scene.is_refused(None)
        },
    );
    c.portable(
        "stuck_queue_does_not_hold_up_its_sibling",
        "ST-7 RNR-1",
        |t| {
            let (stuck, deaf) = t.pair(Mode::Rm)?;
            let (mut a, b) = (stuck.node.end(Mode::Rm)?, deaf.node.end(Mode::Rm)?);
            a.connect(&b)?;
            stuck.tell(0)?;
            a.ping(&b)?;
            each_once(&stuck.drain()?, 1)?;
            a.ping(&b)
        },
    );
    c.portable("deleting_one_context_leaves_the_others", "DEL-1", |t| {
        let ((a, b), mut third) = (t.pair(Mode::Rm)?, t.end(Mode::Rm)?);
        third.connect(&b)?;
        third.ping(&b)?;
        t.close(&third.node)?;
        a.ping(&b)
    });
}
