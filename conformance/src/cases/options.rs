//! The life cycle of alloc, set options, activate, deactivate and free.

use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    life_cycle(c);
    values(c);
    dependencies(c);
    effects(c);
}

/// The options of its depth, its id and its producer index.
fn opts(kind: Kind) -> [Opt; 3] {
    match kind {
        Kind::Jfc => [Opt::JFC_DEPTH, Opt::JFC_ID, Opt::JFC_PI],
        Kind::Jfs => [Opt::JFS_DEPTH, Opt::JFS_ID, Opt::JFS_PI],
        Kind::Jfr => [Opt::JFR_DEPTH, Opt::JFR_ID, Opt::JFR_PI],
        Kind::Jetty => [Opt::JFS_DEPTH, Opt::JETTY_ID, Opt::JFS_PI],
    }
}

fn allocated(t: &Bench, kind: Kind) -> Check<(Node, Object)> {
    let plan = t.node()?.plan(kind)?;
    Ok((plan.node.clone(), plan.alloc()?))
}

fn life_cycle(c: &mut Catalog) {
    for kind in Kind::ALL {
        let [depth, id, _] = opts(kind);
        c.portable(
            &format!("{kind}_is_checked_at_activation"),
            "OPT-1",
            move |t| {
                let (node, object) = allocated(t, kind)?;
                object.set(&*node, depth, OptValue::Int(u32::MAX.into()))?;
                invalid(object.activate(&*node))?;
                object.set(&*node, depth, OptValue::Int(100))?;
                let granted = object.activate(&*node)?.depth;
                ensure!(granted >= 100, "the depth is {granted}");
                Ok(())
            },
        );
        c.portable(
            &format!("inactive_{kind}_is_freed_not_deleted"),
            "OPT-3",
            move |t| {
                let (node, object) = allocated(t, kind)?;
                invalid(object.delete(&*node))?;
                invalid(object.deactivate(&*node))?;
                Ok(object.free(&*node)?)
            },
        );
        c.portable(
            &format!("active_{kind}_is_deleted_not_freed"),
            "OPT-3",
            move |t| {
                let (node, object) = allocated(t, kind)?;
                object.activate(&*node)?;
                invalid(object.activate(&*node))?;
                invalid(object.free(&*node))?;
                Ok(object.delete(&*node)?)
            },
        );
        c.portable(
            &format!("created_{kind}_is_active"),
            "OPT-1 OPT-2",
            move |t| {
                let plan = t.node()?.plan(kind)?;
                let made = plan.create()?;
                invalid(made.object.activate(&*plan.node))?;
                invalid(made.object.set(&*plan.node, depth, OptValue::Int(32)))?;
                ensure_eq!(
                    made.object.get(&*plan.node, depth)?,
                    OptValue::Int(made.depth.into())
                );
                Ok(())
            },
        );
        c.portable(
            &format!("deactivated_{kind}_activates_again"),
            "OPT-5 OPT-3",
            move |t| {
                let (node, object) = allocated(t, kind)?;
                for _ in 0..2 {
                    let made = object.activate(&*node)?;
                    ensure_eq!(object.get(&*node, id)?, OptValue::Int(made.id.id.into()));
                    object.deactivate(&*node)?;
                    invalid(object.deactivate(&*node))?;
                }
                Ok(object.free(&*node)?)
            },
        );
    }
}

fn values(c: &mut Catalog) {
    for kind in Kind::ALL {
        let [depth, _, producer_index] = opts(kind);
        c.portable(
            &format!("{kind}_refuses_a_bad_option"),
            "OPT-2 OPT-5",
            move |t| {
                let (node, object) = allocated(t, kind)?;
                fails(object.set(&*node, Opt::from_raw(0x7777), OptValue::Int(1)))?;
                fails(object.set(&*node, producer_index, OptValue::Int(1)))?;
                invalid(object.set(&*node, depth, OptValue::Int(1 << 32)))?;
                invalid(object.set(&*node, depth, OptValue::Jfc(None)))
            },
        );
    }
    const WIDE: u64 = 0xabcd_0000_1234;
    for (kind, opt, value) in [
        (Kind::Jfc, Opt::JFC_DEPTH, 128),
        (Kind::Jfc, Opt::JFC_USER_CTX, WIDE),
        (Kind::Jfs, Opt::JFS_DEPTH, 128),
        (Kind::Jfs, Opt::JFS_PRIORITY, 3),
        (Kind::Jfs, Opt::JFS_MAX_SGE, 1),
        (Kind::Jfs, Opt::JFS_MAX_RSGE, 1),
        (Kind::Jfs, Opt::JFS_RNR_RETRY, 2),
        (Kind::Jfs, Opt::JFS_ERR_TIMEOUT, 9),
        (Kind::Jfs, Opt::JFS_USER_CTX, WIDE),
        (Kind::Jfr, Opt::JFR_DEPTH, 128),
        (Kind::Jfr, Opt::JFR_MAX_SGE, 1),
        (Kind::Jfr, Opt::JFR_MIN_RNR_TIMER, 5),
        (Kind::Jfr, Opt::JFR_USER_CTX, WIDE),
        (Kind::Jetty, Opt::JFS_RNR_RETRY, 2),
        (Kind::Jetty, Opt::JETTY_USER_CTX, WIDE),
    ] {
        c.portable(&format!("{kind}_keeps_{opt}"), "OPT-2", move |t| {
            let (node, object) = allocated(t, kind)?;
            object.set(&*node, opt, OptValue::Int(value))?;
            ensure_eq!(object.get(&*node, opt)?, OptValue::Int(value));
            object.activate(&*node)?;
            ensure_eq!(object.get(&*node, opt)?, OptValue::Int(value));
            Ok(())
        });
    }
}

fn dependencies(c: &mut Catalog) {
    for (kind, needed, opt) in [
        (Kind::Jfs, Kind::Jfc, Opt::JFS_BIND_JFC),
        (Kind::Jfr, Kind::Jfc, Opt::JFR_BIND_JFC),
        (Kind::Jetty, Kind::Jfc, Opt::JETTY_BIND_RX_JFC),
        (Kind::Jetty, Kind::Jfr, Opt::JETTY_BIND_JFR),
    ] {
        c.portable(
            &format!("{kind}_activates_only_after_its_{needed}"),
            "OPT-4",
            move |t| {
                let (node, object) = allocated(t, kind)?;
                let first = node.plan(needed)?.alloc()?;
                let value = match first {
                    Object::Jfr(jfr) => OptValue::Jfr(Some(jfr)),
                    Object::Jfc(jfc) => OptValue::Jfc(Some(jfc)),
                    other => unreachable!("nothing depends on {other:?}"),
                };
                object.set(&*node, opt, value)?;
                invalid(object.activate(&*node))?;
                first.activate(&*node)?;
                object.activate(&*node)?;
                Ok(())
            },
        );
    }
    for (kind, mode) in super::states::SENDERS {
        c.portable(
            &format!("activated_{kind}_carries_traffic"),
            "OPT-1 OPT-5",
            move |t| {
                let (mut a, mut b) = t.pair(mode)?;
                let mut plan = a.node.plan(kind)?;
                (plan.jfs.jfc, plan.jetty.jfr) = (Some(a.send_jfc), Some(a.jfr.handle));
                let object = plan.alloc()?;
                for _ in 0..2 {
                    a.sender = object.activate(&*a.node)?;
                    b.connect(&a)?;
                    a.ping(&b)?;
                    b.ping(&a)?;
                    object.deactivate(&*a.node)?;
                }
                Ok(())
            },
        );
    }
}

fn effects(c: &mut Catalog) {
    c.portable(
        "jfr_is_guarded_by_the_token_it_was_set",
        "OPT-2 TOK-1",
        |t| {
            let (mut a, mut b) = t.pair(Mode::RmJfs)?;
            let (mut plan, token) = (b.node.plan(Kind::Jfr)?, fresh_token());
            plan.jfr.jfc = Some(b.recv_jfc);
            let jfr = b.node.alloc_jfr(&plan.jfr)?;
            b.node.note_allocated(Object::Jfr(jfr));
            let value = OptValue::Int(token.0.into());
            b.node.set_jfr_opt(jfr, Opt::JFR_TOKEN_VALUE, value)?;
            b.jfr = b.node.active_jfr(jfr)?;
            a.connect_as(&b.descriptor(), Some(token))?;
            a.ping(&b)?;
            a.connect_as(&b.descriptor(), Some(plan.jfr.token))?;
            b.listen(1)?;
            a.tell(1)?;
            a.errs(1)
        },
    );
    for (kind, mode) in super::states::SENDERS {
        let name = format!("{kind}_obeys_the_retries_it_was_set");
        c.portable(&name, "OPT-2 RNR-1", move |t| {
            let (mut a, _b) = t.pair(mode)?;
            let mut plan = a.node.plan(kind)?;
            (plan.jfs.jfc, plan.jetty.jfr) = (Some(a.send_jfc), Some(a.jfr.handle));
            let object = plan.alloc()?;
            object.set(&*a.node, Opt::JFS_RNR_RETRY, OptValue::Int(0))?;
            a.sender = object.activate(&*a.node)?;
            a.tell(1)?;
            a.ends(1, CrStatus::RNR_RETRY_CNT_EXC_ERR)
        });
    }
    // Hardware counts a send queue in blocks (POST-4).
    c.pick("indexes_count_what_was_posted_and_polled", "OPT-5", |t| {
        let (a, b) = t.pair(Mode::RmJfs)?;
        (0..3).try_for_each(|_| a.ping(&b))?;
        b.listen(1)?;
        a.post(&[a.wr(Op::Nop, 1)])?;
        let (jfs, jfr) = (a.sender.object, b.receiver().0);
        for (end, object, opt, count) in [
            (&a, jfs, Opt::JFS_PI, 4),
            (&a, jfs, Opt::JFS_CI, 3),
            (&b, jfr, Opt::JFR_PI, 4),
            (&b, jfr, Opt::JFR_CI, 3),
            (&b, Object::Jfc(b.recv_jfc), Opt::JFC_PI, 3),
            (&a, Object::Jfc(a.send_jfc), Opt::JFC_CI, 3),
        ] {
            ensure_eq!(
                (opt, object.get(&*end.node, opt)?),
                (opt, OptValue::Int(count))
            );
        }
        Ok(())
    });
}
