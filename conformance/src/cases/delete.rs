//! What may be deleted, and when.

use super::prelude::*;
use super::states::SENDERS;

pub(super) fn add(c: &mut Catalog) {
    contexts_in_use(c);
    objects_in_use(c);
    queues(c);
    batches(c);
}

fn contexts_in_use(c: &mut Catalog) {
    type Make = fn(&Bench, &Node) -> Check;
    let table: [(&str, Make); 9] = [
        ("jfc", |_, node| {
            Ok(node.plan(Kind::Jfc)?.create().map(drop)?)
        }),
        ("jetty", |_, node| node.end(Mode::Rm).map(drop)),
        ("jfce", |_, node| Ok(node.create_jfce().map(drop)?)),
        ("segment", |_, node| node.buf(1).map(drop)),
        ("token_id", |_, node| Ok(node.alloc_token_id().map(drop)?)),
        ("imported_segment", |t, node| {
            node.import(&t.node()?.buf(1)?).map(drop)
        }),
        ("imported_jetty", |t, node| {
            let peer = t.end(Mode::Rm)?;
            Ok(node
                .import_jetty(&peer.descriptor(), Some(peer.token))
                .map(drop)?)
        }),
        ("imported_jfr", |t, node| {
            let peer = t.end(Mode::RmJfs)?;
            Ok(node
                .import_jfr(&peer.descriptor(), Some(peer.token))
                .map(drop)?)
        }),
        ("group", |t, node| {
            t.need_feature(DeviceFeatures::JETTY_GRP)?;
            Ok(node
                .create_jetty_grp(&JettyGrpCfg::new("kept", GroupPolicy::HashHint))
                .map(drop)?)
        }),
    ];
    for (name, make) in table {
        c.portable(
            &format!("context_is_kept_by_its_{name}"),
            "DEL-1",
            move |t| {
                let node = t.node()?;
                make(t, &node)?;
                refused(t.provider.delete_context(&*node), Status::EAGAIN)?;
                t.close(&node)
            },
        );
    }
    c.portable("deleted_context_takes_no_call", "DEL-1", |t| {
        let node = t.node()?;
        t.close(&node)?;
        fails(node.create_jfc(&JfcCfg::new(1)))?;
        fails(t.provider.delete_context(&*node))
    });
}

fn objects_in_use(c: &mut Catalog) {
    c.portable("jfce_is_kept_by_its_jfc", "DEL-2", |t| {
        let mut plan = t.node()?.plan(Kind::Jfc)?;
        let jfce = plan.node.create_jfce()?.handle;
        plan.jfc.jfce = Some(jfce);
        let jfc = plan.create()?.object;
        refused(plan.node.delete_jfce(jfce), Status::FAIL)?;
        jfc.delete(&*plan.node)?;
        Ok(plan.node.delete_jfce(jfce)?)
    });
    c.portable("jetty_is_kept_by_its_binding", "DEL-2", |t| {
        let (a, b) = t.pair(Mode::Rc)?;
        refused(a.node.delete_jetty(a.jetty()), Status::ENOPERM)?;
        a.ping(&b)?;
        Ok(a.delete_sender()?)
    });
    c.portable("target_is_kept_by_its_binding", "DEL-3", |t| {
        let (a, b) = t.pair(Mode::Rc)?;
        let target = a.target.unwrap_or_default();
        refused(a.node.unimport_jetty(target), Status::FAIL)?;
        a.ping(&b)?;
        a.node.unbind_jetty(a.jetty())?;
        Ok(a.node.unimport_jetty(target)?)
    });
    // The traits promise these refusals: a provider over udma must not pass the calls on.
    for (kind, mode) in SENDERS {
        c.portable(
            &format!("jfcs_are_kept_by_a_{kind}_and_its_jfr"),
            "DEL-4",
            move |t| {
                let (a, b) = t.pair(mode)?;
                refused(a.node.delete_jfc(a.send_jfc), Status::FAIL)?;
                refused(b.node.delete_jfc(b.recv_jfc), Status::FAIL)?;
                a.ping(&b)
            },
        );
    }
    c.portable("jfr_is_kept_by_its_jetty", "DEL-4", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        refused(b.node.delete_jfr(b.jfr.handle), Status::FAIL)?;
        a.ping(&b)
    });
}

fn queues(c: &mut Catalog) {
    use JettyState::{Error, Ready, Reset, Suspended};
    for (kind, mode) in SENDERS {
        for path in [&[Ready][..], &[Suspended], &[Error], &[Error, Reset]] {
            let state = path[path.len() - 1];
            c.portable(&format!("{kind}_in_{state}_goes"), "DEL-5", move |t| {
                let end = t.end(mode)?;
                path.iter().try_for_each(|state| end.set_state(*state))?;
                end.delete_sender()?;
                Ok(end.node.delete_jfc(end.send_jfc)?)
            });
        }
        c.portable(
            &format!("{kind}_takes_only_its_own_records_along"),
            "DEL-6",
            move |t| {
                let plan = t.node()?.plan(kind)?;
                let (node, jfc) = (&plan.node, plan.jfs.jfc.unwrap_or_default());
                let (gone, kept) = (plan.create()?.object, plan.create()?.object);
                for (number, queue) in (0..).zip([gone, kept, gone, kept]) {
                    node.post(queue, &[SendWr::new(Op::Nop, None, number)])?;
                }
                gone.delete(&**node)?;
                let crs = [node.next(jfc, "a record")?, node.next(jfc, "a record")?];
                ensure_eq!(contexts(&crs), vec![1, 3]);
                node.empty(jfc)
            },
        );
        c.portable(
            &format!("{kind}s_peer_takes_its_receive_records_along"),
            "DEL-6",
            move |t| {
                let (a, b) = t.pair(mode)?;
                b.listen(1)?;
                a.tell(1)?;
                a.succeeds(1)?;
                b.delete_receiver()?;
                b.quiet()
            },
        );
    }
    c.portable("jfr_in_error_goes", "DEL-5", |t| {
        let end = t.end(Mode::RmJfs)?;
        end.listen(1)?;
        end.set_jfr_state(JfrState::Error)?;
        end.delete_receiver()?;
        end.quiet()
    });
}

fn batches(c: &mut Catalog) {
    for kind in Kind::ALL {
        c.portable(&format!("{kind}_batch_goes_whole"), "DEL-8", move |t| {
            let plan = t.node()?.plan(kind)?;
            let objects = [plan.create()?, plan.create()?, plan.create()?].map(|made| made.object);
            plan.delete_batch(&objects)?;
            objects
                .iter()
                .try_for_each(|object| invalid(object.delete(&*plan.node)))
        });
        c.portable(
            &format!("empty_{kind}_batch_is_refused"),
            "DEL-8",
            move |t| invalid(t.node()?.plan(kind)?.delete_batch(&[])),
        );
    }
    c.portable(
        "refused_batch_keeps_all_from_its_index_on",
        "DEL-8 DEL-2",
        |t| {
            let (bound, _b) = t.pair(Mode::Rc)?;
            let node = &bound.node;
            let jetties = [
                node.end(Mode::Rc)?.jetty(),
                bound.jetty(),
                node.end(Mode::Rc)?.jetty(),
            ];
            let index = refusal(node.delete_jetty_batch(&jetties))?.index;
            ensure!(index <= 1, "the refusal names element {index}");
            let alive = jetties.map(|jetty| node.query_jetty(jetty).is_ok());
            ensure_eq!(alive, [index == 0, true, true]);
            Ok(())
        },
    );
}
