//! Completion queues.

use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    polling(c);
    overflow(c);
}

fn nops(end: &End, count: u32) -> Check {
    let wrs: Vec<_> = (0..count)
        .map(|number| end.strong(Op::Nop, number.into()))
        .collect();
    Ok(end.post(&wrs)?)
}

fn polling(c: &mut Catalog) {
    c.portable("depth_one_without_a_jfce_is_enough", "JFC-1 JFC-2", |t| {
        let node = t.node()?;
        let jfc = node.create_jfc(&JfcCfg::new(1))?;
        ensure!(jfc.cfg.depth >= 1, "the granted depth is 0");
        node.empty(jfc.handle)
    });
    c.portable("holds_as_many_records_as_asked", "JFC-2 JFC-6", |t| {
        let (a, b) = t.pair_with(Mode::Rm, &|shape| shape.recv_jfc.depth = 37)?;
        for number in 0..37 {
            b.listen(number)?;
            a.tell(number)?;
        }
        a.successes(37)?;
        (0..37).try_for_each(|number| b.hears(number).map(drop))?;
        b.node.no_event()
    });
    c.portable("ceqn_beyond_the_count_is_refused", "JFC-2 INIT-7", |t| {
        let mut plan = t.node()?.plan(Kind::Jfc)?;
        plan.jfc.ceqn = t.cap().ceq_cnt.saturating_sub(1);
        plan.create()?;
        plan.jfc.ceqn += 1;
        fails(plan.create())
    });
    c.portable(
        "serves_many_queues_in_both_directions",
        "JFC-3 CR-1 CR-2",
        |t| {
            let plan = t.node()?.plan(Kind::Jetty)?;
            let (node, mut peer) = (&plan.node, t.end(Mode::Rm)?);
            let (jfc, buf) = (plan.jfs.jfc.unwrap_or_default(), node.buf(1)?);
            let mut expected = Vec::new();
            for number in 0..3 {
                let jetty = plan.create()?;
                let mut remote = peer.descriptor();
                remote.id = jetty.id;
                peer.connect_as(&remote, Some(plan.jfr.token))?;
                node.post_recv(jetty.object, &[RecvWr::new(&[buf.sge(0, 8)], number)])?;
                peer.tell(number)?;
                peer.succeeds(number)?;
                node.post(jetty.object, &[SendWr::new(Op::Nop, None, number)])?;
                expected.extend([false, true].map(|is_recv| (number, is_recv, jetty.id.id)));
            }
            let mut seen = Vec::new();
            for _ in &expected {
                let cr = node.next(jfc, "a record")?;
                seen.push((cr.user_ctx, cr.is_recv(), cr.local_id));
            }
            seen.sort_unstable();
            ensure_eq!(seen, expected);
            Ok(())
        },
    );
    c.portable("polling_an_empty_queue_returns_at_once", "JFC-4", |t| {
        let end = t.end(Mode::Rm)?;
        ensure_eq!(
            end.node.poll_jfc(end.send_jfc, &mut [Cr::default(); 32])?,
            0
        );
        Ok(())
    });
    for batch in [3, 16, 50] {
        c.portable(
            &format!("polling_{batch}_at_a_time_loses_nothing"),
            "JFC-4",
            move |t| {
                let end = t.end(Mode::Rm)?;
                nops(&end, 40)?;
                let mut crs = Vec::new();
                end.node.wait("40 records", &mut || {
                    let mut room = vec![Cr::default(); batch];
                    let count = end.node.poll_jfc(end.send_jfc, &mut room)?;
                    ensure!(count <= batch, "{count} records in room for {batch}");
                    crs.extend(&room[..count]);
                    Ok(crs.len() >= 40)
                })?;
                each_once(&crs, 40)
            },
        );
    }
}

/// An end that has completed more NOPs than its send JFC holds, even if that was rounded up.
fn overflowed(t: &Bench) -> Check<End> {
    t.need(t.cap().max_jfs_depth >= 200, "a send queue 200 deep")?;
    let end = t.node()?.end_with(Mode::Rm, &|shape| {
        (shape.send_jfc.depth, shape.jfs.depth) = (64, 200);
    })?;
    nops(&end, 200)?;
    end.node
        .raises(EventType::JfcErr, Element::Jfc(end.send_jfc))?;
    Ok(end)
}

fn overflow(c: &mut Catalog) {
    c.portable("overflow_raises_an_event", "JFC-6", |t| {
        overflowed(t).map(drop)
    });
    c.pick("overflow_keeps_the_older_records", "JFC-7", |t| {
        let end = overflowed(t)?;
        pause();
        end.node.no_event()?;
        ensure_eq!(contexts(&end.successes(64)?), (0..64).collect());
        let mut rest = [Cr::default(); 200];
        let count = end.node.poll_jfc(end.send_jfc, &mut rest)?;
        ensure!(
            64 + count < 200,
            "the JFC reported an overflow, yet lost nothing"
        );
        Ok(())
    });
}
