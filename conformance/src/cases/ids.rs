//! The ids of queues.

use std::collections::HashSet;

use super::import::is_not_delivered;
use super::prelude::*;
use crate::check::Stop;

pub(super) fn add(c: &mut Catalog) {
    assigned(c);
    requested(c);
}

fn assigned(c: &mut Catalog) {
    for kind in Kind::QUEUES {
        c.portable(
            &format!("freed_{kind}_id_is_not_reused_at_once"),
            "NEW-14",
            move |t| {
                let plan = t.node()?.plan(kind)?;
                let first = plan.create()?;
                first.object.delete(&*plan.node)?;
                ensure!(
                    plan.create()?.id.id != first.id.id,
                    "id {} came again",
                    first.id.id
                );
                Ok(())
            },
        );
        c.portable(
            &format!("{kind}_ids_differ_across_contexts"),
            "NEW-18 CAP-5",
            move |t| {
                let mut seen = HashSet::new();
                for plan in [t.node()?.plan(kind)?, t.local_node()?.plan(kind)?] {
                    for _ in 0..70 {
                        let id = plan.create()?.id.id;
                        ensure!(seen.insert(id), "two queues have id {id}");
                        ensure!(id < 1 << 20, "id {id} has more than 20 bits");
                    }
                }
                Ok(())
            },
        );
    }
    for (name, from, to) in [
        ("jfr_is_not_reached_as_a_jetty", Mode::Rm, Mode::RmJfs),
        ("jetty_is_not_reached_as_a_jfr", Mode::RmJfs, Mode::Rm),
    ] {
        // Whether another queue of that kind has the id decides how a bonding device refuses.
        c.pick(name, "NEW-17", move |t| is_not_delivered(t, from, to))
            .races();
    }
}

fn may_request_ids(t: &Bench) -> Check {
    let udma_refuses = page_size() != 4096 && t.provider.name() != "soft";
    t.need(
        !udma_refuses,
        "pages of 4 KiB, without which udma grants no id",
    )
}

/// A jetty with a well-known id. Other programs may hold some, so it tries a few.
pub(super) fn well_known(t: &Bench, node: &Node, mode: Mode) -> Check<End> {
    let (first, last) = (
        t.attr.reserved_jetty_id_min.max(1),
        t.attr.reserved_jetty_id_max,
    );
    t.need(first <= last, "well-known jetty ids")?;
    may_request_ids(t)?;
    let mut tries = 0;
    loop {
        let id = first + (fresh_token().0 >> 1) % (last - first + 1);
        match node.end_with(mode, &|shape| shape.jetty_id = id) {
            Err(Stop::Failed(_)) if tries < 16 => tries += 1,
            Err(stop) => return Err(stop),
            Ok(end) => {
                ensure_eq!(end.sender.id.id, id);
                return Ok(end);
            }
        }
    }
}

fn requested(c: &mut Catalog) {
    for mode in Mode::JETTIES {
        c.portable(
            &format!("well_known_{mode}_jetty_talks_both_ways"),
            "NEW-16",
            move |t| {
                let (mut a, mut b) = (t.end(mode)?, well_known(t, &t.node()?, mode)?);
                a.connect(&b)?;
                b.connect(&a)?;
                a.ping(&b)?;
                b.ping(&a)
            },
        );
    }
    c.pick("taken_well_known_id_is_refused", "NEW-15 NEW-18", |t| {
        let mut plan = t.node()?.plan(Kind::Jetty)?;
        plan.jetty.id = well_known(t, &t.local_node()?, Mode::Rm)?.sender.id.id;
        fails(plan.create())
    });
    for kind in [Kind::Jfr, Kind::Jetty] {
        c.pick(&format!("taken_{kind}_id_is_refused"), "NEW-15", move |t| {
            let (mut plan, mut other) = (t.node()?.plan(kind)?, t.local_node()?.plan(kind)?);
            let id = plan.create()?.id.id;
            (plan.jfr.id, plan.jetty.id, other.jfr.id, other.jetty.id) = (id, id, id, id);
            fails(plan.create())?;
            fails(other.create())
        });
    }
    c.portable("freed_ordinary_id_can_be_requested", "NEW-16", |t| {
        may_request_ids(t)?;
        let mut plan = t.node()?.plan(Kind::Jetty)?;
        let first = plan.create()?;
        first.object.delete(&*plan.node)?;
        plan.jetty.id = first.id.id;
        ensure_eq!(plan.create()?.id, first.id);
        Ok(())
    });
}
