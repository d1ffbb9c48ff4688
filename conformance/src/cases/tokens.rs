//! Token ids, token policies and revoking.

use super::matrix::{Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    token_ids(c);
    policies(c);
    revoking(c);
}

/// Whether an 8-byte WRITE to `buf` succeeds; it checks the bytes either way.
#[track_caller]
fn writable(a: &End, buf: &Buf) -> Check<bool> {
    let (src, dst) = (&[a.scratch.sge(0, 8)], a.node.import(buf)?.at(0, 8));
    let succeeded = a.attempt(Op::Write { src, dst })? == CrStatus::SUCCESS;
    buf.holds(&[(0, a.scratch.original(0, if succeeded { 8 } else { 0 }))])?;
    Ok(succeeded)
}

/// Two segments with one token id and one token.
fn sharing(t: &Bench, node: &Node) -> Check<[Buf; 2]> {
    t.need_feature(DeviceFeatures::MULTI_SEG_PER_TOKEN_ID)?;
    let (id, token) = (
        node.alloc_token_id_ex(TokenIdFlags::MULTI_SEG)?,
        fresh_token(),
    );
    let buf = || {
        node.buf_with(1, &|cfg| {
            (cfg.token_id, cfg.token) = (Some(id.handle), token)
        })
    };
    Ok([buf()?, buf()?])
}

fn token_ids(c: &mut Catalog) {
    c.portable("segment_takes_the_token_id_it_is_given", "SEG-4", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        let id = b.node.alloc_token_id()?;
        let buf = b.node.buf_with(1, &|cfg| cfg.token_id = Some(id.handle))?;
        ensure_eq!(buf.info.seg.token_id, id.token_id);
        ensure_eq!(writable(&a, &buf)?, true);
        Ok(())
    });
    c.portable("own_token_id_goes_with_its_segment", "SEG-4 SEG-8", |t| {
        let node = t.node()?;
        let bufs = [node.buf(1)?, node.buf(1)?];
        let ids = bufs.each_ref().map(|buf| buf.info.seg.token_id);
        ensure!(
            ids[0] != ids[1],
            "two segments were given token id {}",
            ids[0]
        );
        ensure!(
            ids.iter().all(|id| *id < 1 << 28),
            "token ids {ids:?} pass 28 bits"
        );
        bufs.iter()
            .try_for_each(|buf| node.unregister_seg(buf.info.handle))?;
        t.provider.delete_context(&*node)?;
        node.note_closed();
        Ok(())
    });
    c.portable("token_id_in_use_cannot_be_freed", "SEG-5", |t| {
        let node = t.node()?;
        let id = node.alloc_token_id()?.handle;
        let buf = node.buf_with(1, &|cfg| cfg.token_id = Some(id))?;
        invalid(node.free_token_id(id))?;
        node.unregister_seg(buf.info.handle)?;
        Ok(node.free_token_id(id)?)
    });
    c.portable("multi_seg_follows_the_feature_bit", "SEG-5 CAP-7", |t| {
        let reported = t
            .cap()
            .features
            .contains(DeviceFeatures::MULTI_SEG_PER_TOKEN_ID);
        ensure_eq!(
            t.node()?.alloc_token_id_ex(TokenIdFlags::MULTI_SEG).is_ok(),
            reported
        );
        Ok(())
    });
    c.portable("segments_share_a_token_id", "SEG-6", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        let [first, second] = sharing(t, &b.node)?;
        ensure_eq!(first.info.seg.token_id, second.info.seg.token_id);
        b.node.unregister_seg(first.info.handle)?;
        ensure_eq!(
            [writable(&a, &first)?, writable(&a, &second)?],
            [false, true]
        );
        Ok(())
    });
}

fn policies(c: &mut Catalog) {
    c.portable(
        "segment_with_policy_none_needs_no_token",
        "TOK-1 TOK-3",
        |t| {
            let mut scene = Scene::new(t, Verb::Write, Mode::Rm)?;
            scene.register_theirs(&|cfg| cfg.token_policy = TokenPolicy::None)?;
            scene.remote = scene.a.node.import_as(&scene.theirs.info.seg, None)?;
            scene.succeeds()
        },
    );
    c.portable("segment_token_is_checked_on_every_access", "TOK-1", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        let mut buf = b.node.buf(1)?;
        ensure_eq!(writable(&a, &buf)?, true);
        buf.put(0, &[0; 8]);
        buf.token.0 ^= 1;
        ensure_eq!(writable(&a, &buf)?, false);
        Ok(())
    });
    c.portable("segment_import_needs_a_token", "TOK-3", |t| {
        let node = t.node()?;
        invalid(node.import_seg(&node.buf(1)?.info.seg, None, &ImportSegCfg::default()))
    });
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_queue_with_policy_none_needs_no_token"),
            "TOK-1 TOK-3",
            move |t| {
                let (mut a, b) =
                    t.pair_with(mode, &|shape| shape.jfr.token_policy = TokenPolicy::None)?;
                a.connect_as(&b.descriptor(), None)?;
                a.ping(&b)
            },
        );
        c.portable(
            &format!("{mode}_queue_import_needs_a_token"),
            "TOK-3",
            move |t| {
                let end = t.end(mode)?;
                invalid(end.import_as(&end.descriptor(), None))
            },
        );
        c.pick(
            &format!("{mode}_owner_decides_the_queues_policy"),
            "TOK-8 TOK-7",
            move |t| {
                let (mut a, b) = t.pair(mode)?;
                let mut remote = b.descriptor();
                remote.token_policy = TokenPolicy::None;
                a.connect_as(&remote, None)?;
                b.listen(1)?;
                a.tell(1)?;
                let reliable = mode.is_reliable();
                a.ends(
                    1,
                    if reliable {
                        CrStatus::REM_ACCESS_ABORT_ERR
                    } else {
                        CrStatus::SUCCESS
                    },
                )?;
                a.connect(&b)?;
                a.finds_unused(&b, 1)
            },
        );
    }
    c.pick("owner_decides_the_segments_policy", "TOK-8", |t| {
        let mut scene = Scene::new(t, Verb::Write, Mode::Rm)?;
        let mut seg = scene.theirs.info.seg;
        seg.token_policy = TokenPolicy::None;
        scene.remote = scene.a.node.import_as(&seg, None)?;
        scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))?;

        scene.register_theirs(&|cfg| cfg.token_policy = TokenPolicy::None)?;
        let mut seg = scene.theirs.info.seg;
        seg.token_policy = TokenPolicy::PlainText;
        scene.remote = scene.a.node.import_as(&seg, Some(fresh_token()))?;
        scene.succeeds()
    });
    for policy in [TokenPolicy::Signed, TokenPolicy::AllEncrypted] {
        c.portable(&format!("{policy}_segment_is_refused"), "TOK-2", move |t| {
            let node = t.node()?;
            let mut cfg = node.seg_cfg()?;
            cfg.token_policy = policy;
            fails(node.register(&cfg))
        });
        c.portable(&format!("{policy}_jfr_is_refused"), "TOK-2", move |t| {
            let mut plan = t.node()?.plan(Kind::Jfr)?;
            plan.jfr.token_policy = policy;
            fails(plan.create())
        });
    }
    for verb in [Verb::Write, Verb::WriteNotify, Verb::Read, Verb::Cas(8)] {
        c.portable(
            &format!("{}_needs_no_queue_token", verb.name()),
            "TOK-4",
            move |t| {
                let mut scene = Scene::new(t, verb, Mode::Rm)?;
                scene
                    .a
                    .connect_as(&scene.b.descriptor(), Some(Token(!scene.b.token.0)))?;
                scene.succeeds()
            },
        );
    }
    c.portable("write_needs_no_queue_at_the_target", "TOK-4", |t| {
        let (a, b) = t.pair(Mode::Rm)?;
        b.delete_receiver()?;
        ensure_eq!(writable(&a, &b.node.buf(1)?)?, true);
        Ok(())
    });
}

fn invalidate(a: &End, b: &End, seg: TargetSegHandle) -> Check {
    b.listen(1)?;
    a.attempt(Op::SendInvalidate {
        src: &[a.scratch.sge(0, 8)],
        seg,
    })?;
    b.next_received().map(drop)
}

fn revoking(c: &mut Catalog) {
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_send_invalidate_revokes_the_segment"),
            "OP-4",
            move |t| {
                let scene = Scene::new(t, Verb::SendInvalidate, mode)?;
                scene.succeeds()?;
                let mut writer = t.end(Mode::Rm)?;
                writer.connect(&scene.b.node.end(Mode::Rm)?)?;
                ensure_eq!(writable(&writer, &scene.theirs)?, false);
                ensure_eq!(writable(&writer, &scene.b.node.buf(1)?)?, true);
                Ok(())
            },
        );
    }
    c.portable(
        "send_invalidate_revokes_the_whole_token_id",
        "OP-4 SEG-6",
        |t| {
            let (a, b) = t.pair(Mode::Rm)?;
            let [named, other] = sharing(t, &b.node)?;
            invalidate(&a, &b, a.node.import(&named)?.handle)?;
            ensure_eq!(writable(&a, &other)?, false);
            Ok(())
        },
    );
    c.pick(
        "send_invalidate_with_a_wrong_token_revokes_nothing",
        "OP-5",
        |t| {
            let (a, b) = t.pair(Mode::Rm)?;
            let buf = b.node.buf(1)?;
            invalidate(
                &a,
                &b,
                a.node
                    .import_as(&buf.info.seg, Some(Token(!buf.token.0)))?
                    .handle,
            )?;
            ensure_eq!(writable(&a, &buf)?, true);
            Ok(())
        },
    );
}
