//! Registering and importing memory.

use super::matrix::{START, Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    registering(c);
    pages(c);
    importing(c);
}

fn registering(c: &mut Catalog) {
    let valid = [
        Access::LOCAL_ONLY,
        Access::READ,
        Access::READ | Access::WRITE,
        ALL_ACCESS,
    ];
    for access in (1..16).map(Access::from_bits_truncate) {
        let name = access
            .iter_names()
            .map(|(name, _)| name)
            .collect::<Vec<_>>()
            .join("_");
        let is_valid = valid.contains(&access);
        let verdict = if is_valid {
            "is_described"
        } else {
            "is_refused"
        };
        c.portable(&format!("access_{name}_{verdict}"), "SEG-1", move |t| {
            let node = t.node()?;
            let mut cfg = node.seg_cfg()?;
            cfg.access = access;
            if !is_valid {
                return invalid(node.register(&cfg));
            }
            let seg = node.register(&cfg)?.seg;
            ensure_eq!((seg.va, seg.len, seg.access), (cfg.va, cfg.len, access));
            Ok(())
        });
    }
    type Bend = fn(&mut SegCfg);
    let table: [(&str, Tier, &str, Bend); 3] = [
        ("address_zero", Tier::Portable, "SEG-1", |cfg| cfg.va = 0),
        ("length_zero", Tier::Pick, "SEG-3", |cfg| cfg.len = 0),
        ("no_access", Tier::Pick, "SEG-3", |cfg| {
            cfg.access = Access::empty()
        }),
    ];
    for (name, tier, rules, bend) in table {
        let body = move |t: &Bench| {
            let node = t.node()?;
            let mut cfg = node.seg_cfg()?;
            bend(&mut cfg);
            invalid(node.register(&cfg))
        };
        c.add(tier, &format!("{name}_is_refused"), rules, Box::new(body));
    }
    c.portable("local_only_memory_sends_and_receives", "SEG-2", |t| {
        let mut scene = Scene::new(t, Verb::Send, Mode::Rm)?;
        scene.local = scene
            .a
            .node
            .buf_with(1, &|cfg| cfg.access = Access::LOCAL_ONLY)?;
        scene.inbox = scene
            .b
            .node
            .buf_with(1, &|cfg| cfg.access = Access::LOCAL_ONLY)?;
        scene.succeeds()
    });
    for verb in [Verb::Write, Verb::Read] {
        let name = verb.name();
        c.pick(
            &format!("unpinned_segment_serves_a_{name}"),
            "SEG-9",
            move |t| {
                t.need_feature(DeviceFeatures::NON_PIN)?;
                let mut scene = Scene::new(t, verb, Mode::Rm)?;
                scene.register_theirs(&|cfg| cfg.flags = SegFlags::NON_PIN)?;
                scene.succeeds()
            },
        );
        c.pick(
            &format!("user_iova_is_the_address_of_a_{name}"),
            "SEG-9",
            move |t| {
                const IOVA: u64 = 1 << 20;
                let mut scene = Scene::new(t, verb, Mode::Rm)?;
                scene
                    .register_theirs(&|cfg| (cfg.flags, cfg.iova) = (SegFlags::USER_IOVA, IOVA))?;
                ensure_eq!(scene.theirs.info.seg.va, IOVA);
                scene.offset = scene.theirs.sge(0, 0).addr.wrapping_sub(IOVA) as i64;
                scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))?;
                scene.offset = 8;
                scene.succeeds()
            },
        );
        c.pick(
            &format!("unaligned_segment_bounds_a_{}_exactly", verb.name()),
            "SEG-7",
            move |t| {
                let mut scene = Scene::sized(t, verb, Mode::Rm, 101)?;
                let mut seg = scene.theirs.info.seg;
                scene.register_theirs(&|cfg| (cfg.va, cfg.len) = (cfg.va + 67, 101))?;
                // Offsets are still to count from the page.
                (seg.va, seg.token_id) =
                    (scene.theirs.sge(0, 0).addr, scene.theirs.info.seg.token_id);
                scene.remote = scene.a.node.import_as(&seg, Some(scene.theirs.token))?;
                for offset in [66, 68] {
                    scene.offset = offset;
                    scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))?;
                }
                scene.offset = 67;
                scene.succeeds()
            },
        );
        c.pick(
            &format!("{}_at_the_top_of_the_address_space_aborts", verb.name()),
            "TOK-6",
            move |t| {
                let mut scene = Scene::new(t, verb, Mode::Rm)?;
                scene.offset = -(scene.theirs.info.seg.va as i64) - 8;
                scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))
            },
        );
        c.pick(
            &format!("long_{}_that_ends_outside_moves_nothing", verb.name()),
            "TOK-6",
            move |t| {
                let mut scene = Scene::sized(t, verb, Mode::Rm, bulk_len(t))?;
                scene.offset = scene.theirs.len() - i64::from(scene.len()) + 1;
                scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))
            },
        );
    }
    c.portable(
        "same_memory_registered_twice_outlives_one",
        "SEG-9 SEG-13",
        |t| {
            let scene = Scene::new(t, Verb::Write, Mode::Rm)?;
            let seg = scene.theirs.info.seg;
            let twin = scene
                .b
                .node
                .register(&SegCfg::new(seg.va, seg.len, ALL_ACCESS))?;
            scene.b.node.unregister_seg(twin.handle)?;
            scene.succeeds()
        },
    );
    c.pick("receive_outside_its_segment_fails", "SEG-12", |t| {
        let mut scene = Scene::new(t, Verb::Send, Mode::Rm)?;
        scene.room = vec![(scene.inbox.len() - 100, scene.len())];
        scene.post_receive()?;
        scene.post()?;
        ensure_eq!(scene.b.next_received()?.status, CrStatus::LOC_ACCESS_ERR);
        scene.changed_nothing()
    });
    c.pick(
        "receive_into_unregistered_memory_fails",
        "SEG-12 SEG-13",
        |t| {
            let scene = Scene::new(t, Verb::Send, Mode::Rm)?;
            scene.post_receive()?;
            scene.b.node.unregister_seg(scene.inbox.info.handle)?;
            scene.post()?;
            ensure_eq!(scene.b.next_received()?.status, CrStatus::LOC_ACCESS_ERR);
            scene.changed_nothing()
        },
    );
    c.pick("source_without_a_segment_fails", "SEG-12", |t| {
        let (a, _b) = t.pair(Mode::Rm)?;
        let src = &[Sge::new(a.scratch.sge(0, 8).addr, 8, None)];
        ensure_eq!(a.attempt(Op::Send { src })?, CrStatus::LOC_ACCESS_ERR);
        Ok(())
    });
}

fn pages(c: &mut Catalog) {
    c.portable("aligned_segment_may_have_any_length", "SEG-14", |t| {
        let mut scene = Scene::new(t, Verb::Write, Mode::Rm)?;
        let len = START as u64 + u64::from(scene.len()) + 1;
        scene.register_theirs(&|cfg| cfg.len = len)?;
        ensure_eq!(scene.theirs.info.seg.len, len);
        scene.succeeds()
    });
    c.portable("unaligned_base_is_refused_or_kept", "SEG-14", |t| {
        let node = t.node()?;
        let mut cfg = node.seg_cfg()?;
        cfg.va += 64;
        cfg.len -= 64;
        // To round it down would lend bytes that the owner never offered.
        if let Ok(info) = node.register(&cfg) {
            ensure_eq!((info.seg.va, info.seg.len), (cfg.va, cfg.len));
        }
        Ok(())
    });
    c.pick("unmapped_range_is_refused", "SEG-15", |t| {
        // The kernel maps nothing this low.
        let page = page_size() as u64;
        fails(t.node()?.register(&SegCfg::new(page, page, Access::READ)))
    });
    c.pick(
        "read_only_memory_is_refused_the_write_right",
        "SEG-15",
        |t| {
            let node = t.local_node()?;
            let (va, len) = (node.map_read_only()?.address(), page_size() as u64);
            fails(node.register(&SegCfg::new(va, len, Access::READ | Access::WRITE)))
        },
    );
}

fn unimported(buf: &Buf, token: Token, len: u32) -> RemoteSge {
    let Seg {
        token_id,
        token_policy,
        va,
        ..
    } = buf.info.seg;
    RemoteSge::new(
        va,
        len,
        RemoteSeg::User {
            token_id,
            token_policy,
            token,
        },
    )
}

fn importing(c: &mut Catalog) {
    c.portable("import_ignores_what_the_descriptor_claims", "SEG-10", |t| {
        let mut scene = Scene::new(t, Verb::Write, Mode::Rm)?;
        let mut seg = scene.theirs.info.seg;
        (seg.access, seg.len, seg.uasid) = (Access::empty(), 1, 0);
        scene.remote = scene.a.node.import_as(&seg, Some(scene.theirs.token))?;
        scene.succeeds()
    });
    c.portable("import_needs_no_living_owner", "SEG-10", |t| {
        let (owner, node) = (t.node()?, t.node()?);
        let buf = owner.buf(1)?;
        t.close(&owner)?;
        node.import(&buf).map(drop)
    });
    c.portable("unimport_leaves_a_posted_write_alone", "POST-9", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        let window = Window::new(&a, &b, bulk_len(t))?;
        window.write(&a, bulk_len(t), 1)?;
        a.node.unimport_seg(window.remote.handle)?;
        a.succeeds(1)?;
        window.written(bulk_len(t))
    });
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_writes_and_reads_without_an_import"),
            "SEG-11",
            move |t| {
                let (a, b) = t.pair(mode)?;
                let (local, theirs) = (a.node.buf(1)?, b.node.buf(1)?);
                let remote = unimported(&theirs, theirs.token, 50);
                let wrong = unimported(&theirs, Token(!theirs.token.0), 50);
                let src = &[local.sge(0, 50)];
                ensure!(
                    a.attempt(Op::Write { src, dst: wrong })? != CrStatus::SUCCESS,
                    "no token check"
                );
                theirs.untouched()?;
                a.run(Op::Write { src, dst: remote })?;
                theirs.holds(&[(0, local.original(0, 50))])?;
                a.run(Op::Read {
                    src: remote,
                    dst: &[local.sge(START, 50)],
                })?;
                local.holds(&[(START, local.original(0, 50))])
            },
        );
    }
    c.portable("atomic_without_an_import_is_refused", "SEG-11", |t| {
        let scene = Scene::new(t, Verb::Cas(8), Mode::Rm)?;
        let remote = unimported(&scene.theirs, scene.theirs.token, 8);
        let op = Op::Cas {
            remote,
            local: scene.local.sge(0, 8),
            compare: 0,
            swap: 1,
        };
        fails(scene.a.post(&[scene.a.wr(op, 1)]))
    });
    c.portable("notify_word_without_an_import_is_refused", "SEG-11", |t| {
        let mut scene = Scene::new(t, Verb::WriteNotify, Mode::Rm)?;
        scene.notify = unimported(&scene.inbox, scene.inbox.token, 8);
        fails(scene.post())
    });
}
