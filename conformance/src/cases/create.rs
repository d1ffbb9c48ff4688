//! Creating JFSs, JFRs and jetties.

use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    configuration(c);
    order_types(c);
    shared_jfrs(c);
}

fn configuration(c: &mut Catalog) {
    for kind in Kind::ALL {
        let rule = if kind == Kind::Jfc { "JFC-1" } else { "NEW-2" };
        c.portable(
            &format!("{kind}_of_depth_zero_is_refused"),
            rule,
            move |t| {
                let mut plan = t.node()?.plan(kind)?;
                plan.set_depth(0);
                invalid(plan.create())
            },
        );
    }
    for kind in Kind::QUEUES {
        c.portable(
            &format!("{kind}_without_a_jfc_is_refused"),
            "NEW-1",
            move |t| {
                let mut plan = t.node()?.plan(kind)?;
                (plan.jfs.jfc, plan.jfr.jfc) = (None, None);
                invalid(plan.create())
            },
        );
        c.portable(
            &format!("{kind}_is_granted_at_least_what_it_asks"),
            "NEW-3 NEW-4",
            move |t| {
                let mut plan = t.node()?.plan(kind)?;
                let sges = plan.jfs.max_sge.min(plan.jfr.max_sge).min(3);
                let inline = if kind == Kind::Jfr {
                    0
                } else {
                    plan.jfs.max_inline_data.min(21)
                };
                plan.set_depth(37);
                (plan.jfs.max_sge, plan.jfr.max_sge, plan.jfs.max_inline_data) =
                    (sges, sges, inline);
                let made = plan.create()?;
                ensure!(made.depth >= 37, "the depth is {}", made.depth);
                ensure!(made.max_sge >= sges, "max_sge is {}", made.max_sge);
                ensure!(
                    made.max_inline_data >= inline,
                    "max_inline_data is {}",
                    made.max_inline_data
                );
                Ok(())
            },
        );
        c.pick(
            &format!("{kind}_takes_zeros_as_the_maximum"),
            "NEW-5",
            move |t| {
                let mut plan = t.node()?.plan(kind)?;
                (plan.jfs.max_sge, plan.jfr.max_sge, plan.jfs.max_inline_data) = (0, 0, 0);
                let (made, cap) = (plan.create()?, t.cap());
                let expected = match kind {
                    Kind::Jfr => (cap.max_jfr_sge, 0),
                    _ => (cap.max_jfs_sge, cap.max_jfs_inline_len),
                };
                ensure_eq!((u32::from(made.max_sge), made.max_inline_data), expected);
                Ok(())
            },
        );
    }
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_queues_start_ready_as_configured"),
            "ST-1 NEW-3",
            move |t| {
                let end = t.node()?.end_with(mode, &|shape| shape.jfs.rnr_retry = 5)?;
                ensure_eq!(end.state()?, Some(JettyState::Ready));
                let (jfr, attr) = end.node.query_jfr(end.jfr.handle)?;
                ensure_eq!(attr.state, Some(JfrState::Ready));
                ensure_eq!(
                    (jfr.trans_mode, jfr.depth),
                    (mode.trans_mode(), end.jfr.cfg.depth)
                );
                let jfs = match end.sender.object {
                    Object::Jfs(jfs) => end.node.query_jfs(jfs)?.0,
                    _ => end.node.query_jetty(end.jetty())?.0.jfs,
                };
                ensure_eq!((jfs.trans_mode, jfs.rnr_retry), (mode.trans_mode(), 5));
                ensure!(
                    jfs.depth >= end.sender.depth,
                    "the queried depth is {}",
                    jfs.depth
                );
                Ok(())
            },
        );
    }
    c.portable("rc_jfs_is_refused", "NEW-6 INIT-7", |t| {
        fails(
            t.node()?
                .plan_in(Kind::Jfs, Mode::Rc, OrderType::Default)?
                .create(),
        )
    });
    for kind in Kind::SENDERS {
        c.portable(
            &format!("{kind}_of_priority_16_is_refused"),
            "NEW-6",
            move |t| {
                let mut plan = t.node()?.plan(kind)?;
                plan.jfs.priority = 16;
                fails(plan.create())
            },
        );
    }
    for (tp_type, bit) in [(TpType::Rtp, TpTypes::RTP), (TpType::Ctp, TpTypes::CTP)] {
        c.portable(
            &format!("priority_for_{tp_type}_carries_traffic"),
            "NEW-7",
            move |t| {
                let priority = t
                    .cap()
                    .priority_info
                    .iter()
                    .rposition(|info| info.tp_types.contains(bit));
                t.need(priority.is_some(), &format!("a priority for {tp_type}"))?;
                let priority = priority.unwrap_or_default() as u8;
                let mut a = t
                    .node()?
                    .end_with(Mode::Rm, &|shape| shape.jfs.priority = priority)?;
                let b = t.end(Mode::Rm)?;
                let mut remote = b.descriptor();
                remote.tp_type = tp_type;
                a.connect_as(&remote, Some(b.token))?;
                a.ping(&b)
            },
        );
    }
}

fn order_types(c: &mut Catalog) {
    use OrderType::{No, Oi, Ol, Ot};
    for (mode, resolved) in [(Mode::Rm, Oi), (Mode::Rc, Ol), (Mode::Um, No)] {
        c.portable(
            &format!("{mode}_order_type_defaults_to_{resolved}"),
            "NEW-11",
            move |t| {
                let end = t.end(mode)?;
                ensure_eq!(
                    (end.sender.order_type, end.jfr.cfg.order_type),
                    (resolved, resolved)
                );
                Ok(())
            },
        );
    }
    for mode in Mode::ALL {
        let kind = if mode.is_jetty() {
            Kind::Jetty
        } else {
            Kind::Jfs
        };
        for order in [Ot, Oi, Ol, No] {
            let name = format!("{mode}_with_{order}");
            let is_refused =
                move |t: &Bench| invalid(t.node()?.plan_in(kind, mode, order)?.create());
            match (mode.trans_mode(), order) {
                (TransMode::Rm, Oi) | (TransMode::Rc, Ot | Ol) | (TransMode::Um, No) => c.portable(
                    &format!("{name}_carries_traffic"),
                    "NEW-12 ORD-7",
                    move |t| {
                        if order == Ot {
                            need_ot(t)?;
                        }
                        let (a, b) = t.pair_with(mode, &|shape| {
                            (shape.jfs.order_type, shape.jfr.order_type) = (order, order);
                        })?;
                        ensure_eq!(a.sender.order_type, order);
                        a.ping(&b)
                    },
                ),
                (TransMode::Rc, No) => c.pick(&format!("{name}_is_refused"), "NEW-13", is_refused),
                _ => c.portable(&format!("{name}_is_refused"), "NEW-12", is_refused),
            };
        }
    }
    c.portable("jfr_takes_any_order_type", "NEW-12", |t| {
        ensure_eq!(
            t.node()?
                .plan_in(Kind::Jfr, Mode::Rm, Ol)?
                .create()?
                .order_type,
            Ol
        );
        Ok(())
    });
}

fn shared_jfrs(c: &mut Catalog) {
    c.portable("jetty_without_a_shared_jfr_is_refused", "NEW-8", |t| {
        let mut plan = t.node()?.plan(Kind::Jetty)?;
        plan.jetty.jfr = None;
        invalid(plan.create())
    });
    c.portable("jetty_on_a_jfr_of_another_mode_is_refused", "NEW-8", |t| {
        let mut plan = t.node()?.plan(Kind::Jetty)?;
        plan.jetty.jfr = Some(plan.node.end(Mode::Um)?.jfr.handle);
        invalid(plan.create())
    });
    c.portable(
        "jetty_on_a_jfr_of_another_order_type_is_refused",
        "NEW-8",
        |t| {
            let mut plan = t.node()?.plan_in(Kind::Jetty, Mode::Rc, OrderType::Ol)?;
            plan.jfs.order_type = OrderType::Ot;
            invalid(plan.create())
        },
    );
    for mode in Mode::JETTIES {
        c.portable(
            &format!("{mode}_jetty_reports_receives_to_its_own_jfc"),
            "NEW-9",
            move |t| {
                let (owner, mut a) = (t.end(mode)?, t.end(mode)?);
                let b = owner
                    .node
                    .end_with(mode, &|shape| shape.shared = Some(owner.jfr))?;
                a.connect(&b)?;
                a.ping(&b)?;
                owner.quiet()
            },
        );
        c.portable(
            &format!("{mode}_jetty_consumes_its_siblings_receive"),
            "NEW-10 CR-2",
            move |t| {
                let (sibling, mut a) = (t.end(mode)?, t.end(mode)?);
                let b = sibling
                    .node
                    .end_with(mode, &|shape| shape.shared = Some(sibling.jfr))?;
                a.connect(&b)?;
                sibling.listen(1)?;
                a.finds_unused(&b, 1)
            },
        );
    }
    c.portable(
        "jetty_consumes_a_receive_posted_to_its_jfr",
        "NEW-10 CR-2",
        |t| {
            let (a, b) = t.pair(Mode::Rm)?;
            b.node.post_recv(
                Object::Jfr(b.jfr.handle),
                &[RecvWr::new(&[b.scratch.sge(64, 64)], 1)],
            )?;
            a.finds_unused(&b, 1)
        },
    );
}
