//! Each reported maximum works, and one more is refused.

use super::matrix::{START, Scene, Verb};
use super::prelude::*;
use crate::check::Stop;

pub(super) fn add(c: &mut Catalog) {
    fields(c);
    in_use(c);
    reports(c);
}

/// The refusal must be in terms that the caller can find in the configuration or the limits.
#[track_caller]
pub(super) fn names(error: &Error, field: &str) -> Check {
    ensure!(
        error.reason().contains(field),
        "the refusal does not name {field}: {error}"
    );
    Ok(())
}

fn fields(c: &mut Catalog) {
    use Kind::{Jetty, Jfc, Jfr, Jfs};
    type Limit = fn(&DeviceCap) -> u32;
    type Set = fn(&mut Plan, u32);
    let table: [(&[Kind], &str, Limit, Set); 7] = [
        (&[Jfc], "depth", |cap| cap.max_jfc_depth, Plan::set_depth),
        (&[Jfr], "depth", |cap| cap.max_jfr_depth, Plan::set_depth),
        (
            &[Jfr],
            "max_sge",
            |cap| cap.max_jfr_sge,
            |plan, n| plan.jfr.max_sge = n as u8,
        ),
        (
            &[Jfs, Jetty],
            "depth",
            |cap| cap.max_jfs_depth,
            Plan::set_depth,
        ),
        (
            &[Jfs, Jetty],
            "max_sge",
            |cap| cap.max_jfs_sge,
            |plan, n| plan.jfs.max_sge = n as u8,
        ),
        (
            &[Jfs, Jetty],
            "max_rsge",
            |cap| cap.max_jfs_rsge,
            |plan, n| plan.jfs.max_rsge = n as u8,
        ),
        (
            &[Jfs, Jetty],
            "max_inline_data",
            |cap| cap.max_jfs_inline_len,
            |plan, n| {
                plan.jfs.max_inline_data = n;
            },
        ),
    ];
    for (kinds, field, limit, set) in table {
        for &kind in kinds {
            let one_more = move |t: &Bench| {
                let (mut plan, limit) = (t.node()?.plan(kind)?, limit(t.cap()));
                t.need(
                    !field.ends_with("sge") || limit < 255,
                    "a limit on SGEs below 255",
                )?;
                set(&mut plan, limit);
                plan.create()?;
                set(&mut plan, limit.saturating_add(1));
                refusal(plan.create())
            };
            let rules = if kind == Jfc { "JFC-1" } else { "NEW-2" };
            c.portable(
                &format!("{kind}_{field}_is_granted_up_to_the_limit"),
                rules,
                move |t| invalid(Err::<(), _>(one_more(t)?)),
            );
            c.pick(
                &format!("{kind}_{field}_refusal_names_the_field"),
                "CAP-4",
                move |t| names(&one_more(t)?, field),
            );
        }
    }
}

fn in_use(c: &mut Catalog) {
    // udma takes fewer SGEs and less inline data in the other operations (OP-17, OP-19).
    for verb in [Verb::Send, Verb::Write] {
        let name = verb.name();
        c.portable(
            &format!("{name}_takes_the_most_sges"),
            "CAP-3 CAP-4 OP-17",
            move |t| {
                let (gather, scatter) =
                    (t.cap().max_jfs_sge.min(255), t.cap().max_jfr_sge.min(255));
                let pair = t.pair_with(Mode::Rm, &|shape| {
                    (shape.jfs.max_sge, shape.jfr.max_sge) = (gather as u8, scatter as u8);
                })?;
                let mut scene = Scene::between(pair, verb, (gather + 1) * (scatter + 1))?;
                let spaced = |count: u32, len: u32| {
                    (0..count)
                        .map(|index| (START + i64::from(index * (len + 1)), len))
                        .collect()
                };
                (scene.pieces, scene.room) = (spaced(gather, scatter), spaced(scatter, gather));
                scene.succeeds()
            },
        );
        c.portable(
            &format!("{name}_takes_the_most_inline_data"),
            "CAP-4 OP-19",
            move |t| {
                let limit = t.cap().max_jfs_inline_len;
                t.need(limit > 0, "inline data")?;
                let pair = t.pair_with(Mode::Rm, &|shape| shape.jfs.max_inline_data = limit)?;
                let mut scene = Scene::between(pair, verb, limit)?;
                scene.flags |= WrFlags::INLINE;
                scene.succeeds()
            },
        );
    }
    c.portable("deepest_jfr_holds_its_depth", "CAP-4 POST-4", |t| {
        let depth = t.cap().max_jfr_depth;
        let (mut a, node) = (t.end(Mode::Rm)?, t.node()?);
        let b = node.end_with(Mode::Rm, &|shape| {
            (shape.jfr.depth, shape.jfr.max_sge) = (depth, 1)
        })?;
        a.connect(&b)?;
        let dst = &[b.scratch.sge(64, 64)];
        // A bonding device limits the length of a list (BOND-6).
        for list in vec![RecvWr::new(dst, 1); depth as usize].chunks(256) {
            node.post_recv(b.receiver().0, list)?;
        }
        a.finds_unused(&b, 1)
    });
    c.portable(
        "deepest_send_queues_fill_the_deepest_jfc",
        "CAP-3 CAP-4 POST-4",
        |t| {
            let (node, total) = (t.node()?, t.cap().max_jfc_depth.min(1 << 17));
            let mut plan = node.plan(Kind::Jetty)?;
            let jfc = node.create_jfc(&JfcCfg::new(t.cap().max_jfc_depth))?.handle;
            (plan.jfs.jfc, plan.jfs.depth) = (Some(jfc), t.cap().max_jfs_depth);
            let wrs = vec![SendWr::new(Op::Nop, None, 1); total as usize];
            for list in wrs.chunks(plan.jfs.depth as usize) {
                node.post(plan.create()?.object, list)?;
            }
            let (mut crs, mut polled) = (vec![Cr::default(); total as usize], 0);
            node.wait("all records", &mut || {
                polled += node.poll_jfc(jfc, &mut crs[polled..])?;
                Ok(polled == crs.len())
            })?;
            ensure_eq!(
                crs.iter()
                    .find(|cr| (cr.status, cr.user_ctx) != (CrStatus::SUCCESS, 1)),
                None
            );
            node.no_event()
        },
    );
}

fn reports(c: &mut Catalog) {
    c.pick("priorities_are_as_programs_expect", "CAP-8", |t| {
        let table = &t.cap().priority_info;
        let is_reported = table.iter().any(|info| !info.tp_types.is_empty());
        t.need(is_reported, "a table of priorities")?;
        let expected = [TpTypes::RTP, TpTypes::RTP, TpTypes::CTP];
        ensure_eq!([0, 4, 6].map(|priority| table[priority].tp_types), expected);
        Ok(())
    });
    c.pick("udma_reports_only_what_its_driver_sets", "CAP-7", |t| {
        if !t.device.name.starts_with("udma") {
            return Err(Stop::NotRun("it is about udma devices".into()));
        }
        let set = DeviceFeatures::JFC_INLINE | DeviceFeatures::IPOURMA | DeviceFeatures::CTP;
        ensure_eq!(t.cap().features - set, DeviceFeatures::empty());
        let serves_utp = |info: &PriorityInfo| info.tp_types.contains(TpTypes::UTP);
        ensure_eq!(t.cap().priority_info.iter().position(serves_utp), None);
        Ok(())
    });
    c.portable(
        "device_reports_what_clients_read",
        "CAP-1 CAP-2 CAP-6",
        |t| {
            let cap = t.cap();
            ensure_eq!(t.device.transport_type, TransportType::Ub);
            ensure!(
                t.attr
                    .ports
                    .iter()
                    .any(|port| port.state == PortState::Active),
                "no active port"
            );
            ensure!(
                t.attr
                    .ports
                    .iter()
                    .all(|port| port.active_mtu.raw() <= port.max_mtu.raw()),
                "an MTU above its maximum"
            );
            ensure!(
                cap.max_msg_size >= t.mtu()?.into(),
                "max_msg_size is below the MTU"
            );
            let counts = [cap.max_jfc, cap.max_jfs, cap.max_jfr, cap.max_jetty];
            ensure!(
                !counts.contains(&0),
                "the most JFCs, JFSs, JFRs and jetties are {counts:?}"
            );
            ensure!(
                cap.max_read_size > 0 && cap.max_write_size > 0,
                "no READ or WRITE size"
            );
            ensure!(!cap.trans_modes.is_empty(), "no transport mode");
            Ok(())
        },
    );
}
