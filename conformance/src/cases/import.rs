//! Importing queues, and choosing their transport paths.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::matrix::{Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    reach(c);
    checks(c);
    paths(c);
    advice(c);
}

fn reach(c: &mut Catalog) {
    for mode in [Mode::Rm, Mode::Um, Mode::RmJfs, Mode::UmJfs] {
        c.portable(
            &format!("{mode}_reaches_many_targets"),
            "IMP-1 IMP-2",
            move |t| {
                let (mut a, peers) = (t.end(mode)?, [t.end(mode)?, t.end(mode)?, t.end(mode)?]);
                let targets = peers
                    .iter()
                    .map(|peer| a.import(peer))
                    .collect::<Check<Vec<_>>>()?;
                for (peer, target) in peers.iter().zip(&targets).cycle().take(6) {
                    a.target = Some(*target);
                    a.ping(peer)?;
                }
                Ok(())
            },
        );
    }
    for mode in [Mode::Rm, Mode::RmJfs] {
        c.portable(
            &format!("{mode}_tells_many_senders_apart"),
            "IMP-1 CR-8",
            move |t| {
                let (b, node) = (t.end(mode)?, t.node()?);
                let mut senders = [node.end(mode)?, node.end(mode)?, t.end(mode)?];
                for (number, a) in (0..).zip(&mut senders) {
                    a.connect(&b)?;
                    b.listen(number)?;
                    a.tell(number)?;
                    ensure_eq!(b.hears(number)?.remote_id.id, a.sender.id.id);
                }
                Ok(())
            },
        );
    }
    for mode in Mode::ALL {
        c.portable(&format!("{mode}_reaches_itself"), "IMP-1", move |t| {
            let mut end = t.end(mode)?;
            end.connect_as(&end.descriptor(), Some(end.token))?;
            end.ping(&end)
        });
        c.portable(
            &format!("{mode}_import_of_a_missing_queue_succeeds"),
            "IMP-6 IMP-7",
            move |t| {
                let (a, b) = (t.end(mode)?, t.end(mode)?);
                b.delete_receiver()?;
                a.import(&b).map(drop)
            },
        );
    }
    // Where the peer's own process answers imports, nothing answers this one.
    c.portable("import_from_a_deleted_context_ends_in_time", "IMP-8", |t| {
        let (mut a, gone, alive) = (t.end(Mode::Rm)?, t.end(Mode::Rm)?, t.end(Mode::Rm)?);
        t.close(&gone.node)?;
        let start = a.node.now();
        let result = a.import_as(&gone.descriptor(), Some(gone.token));
        let took = a.node.now() - start;
        // 30 s, and slack for a busy machine.
        ensure!(
            took < Duration::from_secs(45),
            "the import took {took:?} to give {result:?}"
        );
        a.connect(&alive)?;
        a.ping(&alive)
    })
    .slow();
    c.portable("second_import_outlives_the_first", "IMP-9", |t| {
        let (mut a, b) = t.pair(Mode::Rm)?;
        let first = a.target.unwrap_or_default();
        a.ping(&b)?;
        a.connect(&b)?;
        a.node.unimport_jetty(first)?;
        a.ping(&b)
    });
    c.portable("import_works_again_after_the_last_unimport", "IMP-9", |t| {
        let (mut a, b) = t.pair(Mode::RmJfs)?;
        a.ping(&b)?;
        a.node.unimport_jfr(a.target.unwrap_or_default())?;
        a.connect(&b)?;
        a.ping(&b)
    });
    c.portable(
        "answer_goes_to_the_sender_in_the_record",
        "CR-8 CR-9",
        |t| {
            let (mut a, mut b) = (t.end(Mode::Rm)?, t.end(Mode::Rm)?);
            a.connect(&b)?;
            b.listen(1)?;
            a.tell(1)?;
            let (cr, mut remote) = (b.hears(1)?, a.descriptor());
            ensure!(cr.tpn < 1 << 24, "tpn {} has more than 24 bits", cr.tpn);
            remote.id = cr.remote_id;
            b.connect_as(&remote, Some(a.token))?;
            b.ping(&a)
        },
    );
    c.pick("um_record_names_the_sender", "CR-8 CR-13", |t| {
        let (a, b) = t.pair(Mode::Um)?;
        b.listen(1)?;
        ensure_eq!(a.knock(&b)?.1.remote_id, a.sender.id);
        Ok(())
    });
    for (from, to) in [
        (Mode::Rm, Mode::Rc),
        (Mode::Rm, Mode::Um),
        (Mode::Rc, Mode::Rm),
    ] {
        c.pick(
            &format!("{from}_message_to_{to}_jetty_is_not_delivered"),
            "IMP-2",
            move |t| is_not_delivered(t, from, to),
        );
    }
}

/// Sends to a queue of the mode `to`, which was imported as if it were of the sender's own.
pub(super) fn is_not_delivered(t: &Bench, from: Mode, to: Mode) -> Check {
    let (mut a, b) = (t.end(from)?, t.end(to)?);
    let mut remote = a.descriptor();
    remote.id = b.receiver().1;
    let connected = a.connect_as(&remote, Some(b.token));
    // A bonding device asks the owner at an import, and so may learn there what is wrong.
    if connected.is_err() && a.node.is_bonding() {
        return Ok(());
    }
    connected?;
    b.listen(1)?;
    a.tell(1)?;
    a.errs(1)?;
    b.quiet()
}

fn checks(c: &mut Catalog) {
    type Bend = fn(&mut RJetty);
    use {Mode::*, Tier::*};
    let table: [(&str, Tier, &str, Mode, Bend); 11] = [
        ("rm_over_utp", Portable, "IMP-3", Rm, |r| {
            r.tp_type = TpType::Utp
        }),
        ("rc_over_utp", Portable, "IMP-3", Rc, |r| {
            r.tp_type = TpType::Utp
        }),
        ("um_over_rtp", Portable, "IMP-3", Um, |r| {
            r.tp_type = TpType::Rtp
        }),
        ("um_over_ctp", Pick, "IMP-4", Um, |r| {
            r.tp_type = TpType::Ctp
        }),
        ("rm_jfr_over_utp", Pick, "IMP-4", RmJfs, |r| {
            r.tp_type = TpType::Utp
        }),
        ("um_jfr_over_rtp", Pick, "IMP-4", UmJfs, |r| {
            r.tp_type = TpType::Rtp
        }),
        ("rm_jetty_with_ol", Portable, "NEW-12", Rm, |r| {
            r.order_type = OrderType::Ol
        }),
        ("rc_jetty_with_oi", Portable, "NEW-12", Rc, |r| {
            r.order_type = OrderType::Oi
        }),
        ("rm_jfr_with_ol", Pick, "IMP-4", RmJfs, |r| {
            r.order_type = OrderType::Ol
        }),
        ("jfr_as_a_jetty", Portable, "IMP-10", Rm, |r| {
            r.target_type = TargetType::Jfr
        }),
        ("rc_jfr", Portable, "IMP-10", RmJfs, |r| {
            (r.trans_mode, r.order_type) = (TransMode::Rc, OrderType::Ol);
        }),
    ];
    for (name, tier, rules, mode, bend) in table {
        let body = move |t: &Bench| {
            let (a, b) = (t.end(mode)?, t.end(mode)?);
            let mut remote = b.descriptor();
            bend(&mut remote);
            fails(a.import_as(&remote, Some(b.token)))
        };
        c.add(tier, &format!("{name}_is_refused"), rules, Box::new(body));
    }
    // liburma refuses this only for a driver that has no plain import, as udma has none.
    c.pick("plain_import_may_share_its_path", "IMP-11", |t| {
        let (mut a, b) = t.pair_with(Mode::Rc, &|shape| {
            (shape.jfs.order_type, shape.jfr.order_type) = (OrderType::Ot, OrderType::Ot);
        })?;
        let mut remote = b.descriptor();
        remote.share_tp = true;
        a.connect_as(&remote, Some(b.token))?;
        a.ping(&b)
    });
    c.pick("ex_import_checks_the_path_type", "IMP-4", |t| {
        let end = t.end(Mode::Rm)?;
        let mut remote = end.descriptor();
        remote.tp_type = TpType::Utp;
        fails(
            end.node
                .import_jetty_ex(&remote, end.token, &ActiveTpCfg::default()),
        )
    });
}

fn tp_query(from: &End, to: &End) -> TpQuery {
    let kind = TpTypes::from_bits_retain(1 << to.descriptor().tp_type.raw());
    TpQuery::new(
        from.mode.trans_mode(),
        kind,
        from.node.info().eid,
        to.node.info().eid,
    )
}

fn first_path(from: &End, to: &End) -> Check<u64> {
    let paths = from.node.get_tp_list(&tp_query(from, to), 1)?;
    ensure_eq!(paths.len(), 1);
    Ok(paths[0])
}

fn connect_over(end: &mut End, peer: &End, paths: [u64; 2], psns: [u32; 2]) -> Check {
    let mut tp = ActiveTpCfg::default();
    ([tp.tp_handle, tp.peer_tp_handle], [tp.tx_psn, tp.rx_psn]) = (paths, psns);
    let target = match end.mode.is_jetty() {
        true => {
            end.node
                .import_jetty_ex(&peer.descriptor(), peer.token, &tp)?
                .handle
        }
        false => {
            end.node
                .import_jfr_ex(&peer.descriptor(), peer.token, &tp)?
                .handle
        }
    };
    if end.mode == Mode::Rc {
        end.node.bind_jetty_ex(end.jetty(), target, &tp)?;
        end.node.note_binding(end.jetty());
    }
    end.target = Some(target);
    Ok(())
}

fn paths(c: &mut Catalog) {
    c.pick("path_keeps_its_retries_to_itself", "TMO-3", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        a.ping(&b)?;
        b.listen(1)?;
        let tpn = a.knock(&b)?.1.tpn;
        invalid(b.node.modify_tp(tpn, &TpCfg::default(), &TpAttr::default()))?;
        b.ping(&a)
    });
    for mode in Mode::RELIABLE {
        // Hardware's guide stops CTP at 4 KiB, yet bRPC sends twice that.
        let name = format!("{mode}_ctp_is_as_reliable_and_as_large_as_rtp");
        c.pick(&name, "TMO-6 CAP-2", move |t| {
            t.need_feature(DeviceFeatures::CTP)?;
            let (mut a, b) = t.pair(mode)?;
            let mut remote = b.descriptor();
            remote.tp_type = TpType::Ctp;
            a.connect_as(&remote, Some(b.token))?;
            (0..50).try_for_each(|_| a.ping(&b))?;
            let len = Verb::Send.limit(t, mode)?.min(bulk_len(t));
            Scene::between((a, b), Verb::Send, len)?.succeeds()
        });
    }
    c.portable("tp_list_needs_a_capacity", "IMP-19", |t| {
        let end = t.end(Mode::Rm)?;
        invalid(end.node.get_tp_list(&tp_query(&end, &end), 0))
    });
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_talks_over_a_listed_path"),
            "IMP-19 IMP-11",
            move |t| {
                let (mut a, mut b) = (t.end(mode)?, t.end(mode)?);
                let (there, back) = (first_path(&a, &b)?, first_path(&b, &a)?);
                connect_over(&mut a, &b, [there, back], [11, 22])?;
                connect_over(&mut b, &a, [back, there], [22, 11])?;
                a.ping(&b)?;
                b.ping(&a)
            },
        );
    }
}

fn advice(c: &mut Catalog) {
    c.portable("advising_a_jetty_changes_nothing", "IMP-18", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        let target = a.target.unwrap_or_default();
        a.node.advise_jetty(a.jetty(), target)?;
        a.node.unadvise_jetty(a.jetty(), target)?;
        a.ping(&b)
    });
    c.portable("advising_a_jfr_changes_nothing", "IMP-18", |t| {
        let (a, b) = t.pair(Mode::RmJfs)?;
        let (jfs, target) = (a.jfs(), a.target.unwrap_or_default());
        a.node.advise_jfr(jfs, target)?;
        a.node.unadvise_jfr(jfs, target)?;
        let called = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&called);
        a.node.advise_jfr_async(
            jfs,
            target,
            Box::new(move |_| flag.store(true, Ordering::Relaxed)),
        )?;
        a.ping(&b)?;
        ensure!(!called.load(Ordering::Relaxed), "the callback was called");
        Ok(())
    });
    c.portable("advice_outside_rm_is_refused", "IMP-18", |t| {
        let (a, _b) = t.pair(Mode::Um)?;
        invalid(a.node.advise_jetty(a.jetty(), a.target.unwrap_or_default()))?;
        let (a, _b) = t.pair(Mode::UmJfs)?;
        invalid(a.node.advise_jfr(a.jfs(), a.target.unwrap_or_default()))
    });
}
