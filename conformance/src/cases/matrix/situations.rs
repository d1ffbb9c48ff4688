//! The situations of the matrix.

use super::{RECEIVE, REQUEST, START, Scene, Verb};
use crate::cases::prelude::*;

pub(super) struct Situation {
    pub(super) name: &'static str,
    pub(super) tier: Tier,
    pub(super) rules: &'static str,
    pub(super) applies: Applies,
    pub(super) body: Body,
}

type Applies = fn(Verb, Mode) -> bool;
type Whole = fn(&Bench, Verb, Mode) -> Check;
type Bend = fn(&mut Scene) -> Check;

#[derive(Clone, Copy)]
pub(super) enum Body {
    Whole(Whole),
    /// Turns a valid request into one that the target must refuse.
    Trespass(Bend),
}

const fn portable(
    name: &'static str,
    rules: &'static str,
    applies: Applies,
    body: Whole,
) -> Situation {
    Situation {
        name,
        tier: Tier::Portable,
        rules,
        applies,
        body: Body::Whole(body),
    }
}

const fn pick(name: &'static str, rules: &'static str, applies: Applies, body: Whole) -> Situation {
    Situation {
        name,
        tier: Tier::Pick,
        rules,
        applies,
        body: Body::Whole(body),
    }
}

const fn trespass(
    name: &'static str,
    rules: &'static str,
    applies: Applies,
    bend: Bend,
) -> Situation {
    Situation {
        name,
        tier: Tier::Portable,
        rules,
        applies,
        body: Body::Trespass(bend),
    }
}

const EVERY_WIDTH: Applies = |_, _| true;
/// Where width cannot matter, an atomic is tried at 8 bytes only.
const ALL: Applies = |verb, _| verb.width().is_none_or(|width| width == 8);
const DATA: Applies = |verb, _| verb.width().is_none();
const SENDS: Applies = |verb, _| verb.is_send();
const OUTBOUND: Applies = |verb, _| verb.is_send() || verb.is_write();
const INBOUND_ON_RM: Applies = |verb, mode| !OUTBOUND(verb, mode) && ALL_ON_RM(verb, mode);
const ALL_ON_RM: Applies = |verb, mode| ALL(verb, mode) && mode == Mode::Rm;
const ONE_SIDED: Applies = |verb, mode| !verb.is_send() && ALL(verb, mode);
/// Width matters to a range, so RM tries each.
const RANGED: Applies = |verb, mode| ONE_SIDED(verb, mode) || ATOMICS_ON_RM(verb, mode);
const RANGED_ON_RM: Applies = |verb, mode| !verb.is_send() && mode == Mode::Rm;
const ONE_SIDED_ON_RM: Applies = |verb, mode| !verb.is_send() && ALL_ON_RM(verb, mode);
const ATOMICS: Applies = |verb, _| verb.width().is_some();
const ATOMICS_ON_RM: Applies = |verb, mode| verb.width().is_some() && mode == Mode::Rm;
const CAS: Applies = |verb, _| matches!(verb, Verb::Cas(_));
const CONSUMERS: Applies = |verb, _| verb.opcode().is_some();
const RELIABLE_SENDS: Applies = |verb, mode| verb.is_send() && mode.is_reliable();
/// A SEND has no remote range, so its local one is tried in every mode.
const LOCAL: Applies = |verb, mode| verb == Verb::Send || ALL_ON_RM(verb, mode);

#[rustfmt::skip]
pub(super) const SITUATIONS: &[Situation] = &[
    portable("plain", "IMP-1 CR-1 CR-2 CR-3 CR-6", EVERY_WIDTH, plain),
    portable("inline", "OP-18 OP-19", OUTBOUND, inline),
    portable("inline_flag_does_no_harm", "OP-19", INBOUND_ON_RM, inline_flag_does_no_harm),
    pick("empty", "OP-20 OP-21", DATA, empty),
    portable("large", "CAP-2 CR-6", DATA, large),
    portable("scattered", "OP-1 OP-7 OP-20", DATA, scattered),
    portable("unsignalled", "POST-6", ALL, unsignalled),
    portable("misaligned", "SEG-9", DATA, misaligned),
    pick("misaligned", "OP-13", ATOMICS, misaligned_atomic),
    pick("at_the_extremes", "OP-13", ATOMICS_ON_RM, at_the_extremes),
    pick("compare_fails", "OP-13", CAS, compare_fails),
    portable("at_both_edges", "SEG-9", RANGED_ON_RM, at_both_edges),
    portable("with_just_the_right", "SEG-1 SEG-2", ONE_SIDED_ON_RM, with_just_the_right),
    trespass("before_the_start", "TOK-1 SEG-9", RANGED, before_the_start),
    trespass("past_the_end", "TOK-1 SEG-9", RANGED, past_the_end),
    pick("across_the_end", "SEG-7 TOK-6", ATOMICS_ON_RM, across_the_end),
    trespass("wrong_token", "TOK-1 TOK-4 TOK-5 SEG-10", ONE_SIDED, wrong_token),
    trespass("wrong_token_id", "TOK-1 SEG-10", ONE_SIDED, wrong_token_id),
    trespass("without_the_right", "SEG-2", ONE_SIDED, without_the_right),
    trespass("after_unregistering", "SEG-13 DEL-9", ONE_SIDED, after_unregistering),
    trespass("wrong_queue_token", "TOK-1 TOK-4 IMP-7 NEW-9", CONSUMERS, wrong_queue_token),
    trespass("after_deleting_the_target", "DEL-9", SENDS, after_deleting_the_target),
    pick("local_before_the_start", "SEG-12", LOCAL, local_before_the_start),
    pick("local_past_the_end", "SEG-12", LOCAL, local_past_the_end),
    pick("local_after_unregistering", "SEG-12 SEG-13", LOCAL, local_after_unregistering),
    portable("short_receive", "LEN-1", SENDS, short_receive),
    pick("short_receive_fails_both_sides", "LEN-2", RELIABLE_SENDS, short_receive_fails_both),
    portable("flushed", "ST-9 ST-10 ST-15", ALL, flushed),
];

fn plain(t: &Bench, verb: Verb, mode: Mode) -> Check {
    Scene::new(t, verb, mode)?.succeeds()
}

fn inline(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let limit = t.cap().max_jfs_inline_len;
    t.need(limit > 0, "inline data")?;
    // The timer is long enough even where an rnr_retry of 7 means seven retries.
    let pair = t.pair_with(mode, &|shape| shape.jfr.min_rnr_timer = 14)?;
    Scene::between(pair, verb, limit.min(61))?.succeeds_inline()
}

fn inline_flag_does_no_harm(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::sized(t, verb, mode, 16)?;
    scene.flags |= WrFlags::INLINE;
    match scene.post() {
        Err(error) => invalid(Err::<(), _>(error)).and_then(|()| scene.changed_nothing()),
        Ok(()) => {
            scene.a.succeeds(REQUEST)?;
            scene
                .local
                .holds(&[(START, scene.theirs.original(START, scene.len()))])
        }
    }
}

fn empty(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    scene.pieces.clear();
    scene.succeeds()
}

fn large(t: &Bench, verb: Verb, mode: Mode) -> Check {
    Scene::sized(t, verb, mode, verb.limit(t, mode)?.min(300_007))?.succeeds()
}

fn scattered(t: &Bench, verb: Verb, mode: Mode) -> Check {
    t.need(t.cap().max_jfs_sge >= 4, "4 SGEs in a send request")?;
    t.need(t.cap().max_jfr_sge >= 2, "2 SGEs in a receive")?;
    let mut scene = Scene::new(t, verb, mode)?;
    scene.pieces = vec![(701, 99), (300, 0), (3, 1), (400, 100)];
    scene.room = vec![(900, 37), (17, 200)];
    scene.succeeds()
}

fn unsignalled(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    scene.flags = WrFlags::empty();
    scene.succeeds()
}

fn misaligned(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    (scene.pieces, scene.room) = (vec![(START + 1, 61)], vec![(START + 3, 61)]);
    scene.offset += 5;
    scene.succeeds()
}

fn misaligned_atomic(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    scene.offset += i64::from(scene.len() / 2);
    scene.set_word(scene.compare);
    scene.is_refused(Some(CrStatus::REM_UNSUPPORTED_REQ_ERR))
}

/// Sums and differences wrap, and never carry into the next word.
fn at_the_extremes(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    let ones = u128::MAX >> (128 - 8 * scene.len());
    for (word, operand) in [(ones, 2), (1, ones)] {
        scene.set_word(word);
        scene.operand = operand;
        scene.succeeds()?;
    }
    Ok(())
}

fn compare_fails(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    let word = scene.compare;
    for bit in [0, 8 * scene.len() - 1] {
        scene.compare = word ^ (1 << bit);
        scene.succeeds()?;
    }
    Ok(())
}

fn at_both_edges(t: &Bench, verb: Verb, mode: Mode) -> Check {
    for at_end in [false, true] {
        let mut scene = Scene::new(t, verb, mode)?;
        scene.offset = if at_end {
            scene.theirs.len() - i64::from(scene.len())
        } else {
            0
        };
        scene.set_word(scene.compare);
        scene.succeeds()?;
    }
    Ok(())
}

fn with_just_the_right(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    scene.register_theirs(&|cfg| cfg.access = verb.rights().0)?;
    scene.local = scene
        .a
        .node
        .buf_with(1, &|cfg| cfg.access = Access::LOCAL_ONLY)?;
    scene.succeeds()
}

/// How far a request must stray to be out of bounds and still aligned.
fn step(scene: &Scene) -> i64 {
    scene.verb.width().map_or(1, i64::from)
}

/// Only the stray bytes are asked for: a device may store the part that is in range (TOK-6).
fn before_the_start(scene: &mut Scene) -> Check {
    scene.pieces = vec![(START, step(scene) as u32)];
    scene.offset = -step(scene);
    scene.set_word(scene.compare);
    Ok(())
}

fn past_the_end(scene: &mut Scene) -> Check {
    scene.pieces = vec![(START, step(scene) as u32)];
    scene.offset = scene.theirs.len();
    scene.set_word(scene.compare);
    Ok(())
}

/// The word is aligned, and the segment ends one byte short of it.
fn across_the_end(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    let len = START as u64 + u64::from(scene.len()) - 1;
    scene.register_theirs(&|cfg| cfg.len = len)?;
    scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))
}

fn wrong_token(scene: &mut Scene) -> Check {
    let token = Token(scene.theirs.token.0 ^ (1 << 31));
    scene.remote = scene
        .a
        .node
        .import_as(&scene.theirs.info.seg, Some(token))?;
    Ok(())
}

fn wrong_token_id(scene: &mut Scene) -> Check {
    let mut seg = scene.theirs.info.seg;
    seg.token_id = scene.b.node.alloc_token_id()?.token_id;
    scene.remote = scene.a.node.import_as(&seg, Some(scene.theirs.token))?;
    Ok(())
}

fn without_the_right(scene: &mut Scene) -> Check {
    let too_little = scene.verb.rights().1;
    scene.register_theirs(&|cfg| cfg.access = too_little)?;
    // The importer's claim must not count.
    let mut seg = scene.theirs.info.seg;
    seg.access = ALL_ACCESS;
    scene.remote = scene.a.node.import_as(&seg, Some(scene.theirs.token))?;
    Ok(())
}

fn after_unregistering(scene: &mut Scene) -> Check {
    Ok(scene.b.node.unregister_seg(scene.theirs.info.handle)?)
}

fn wrong_queue_token(scene: &mut Scene) -> Check {
    let token = Token(scene.b.token.0 ^ (1 << 31));
    scene.a.connect_as(&scene.b.descriptor(), Some(token))
}

fn after_deleting_the_target(scene: &mut Scene) -> Check {
    Ok(scene.b.delete_receiver()?)
}

fn fails_locally(scene: &Scene) -> Check {
    scene.post_receive()?;
    scene.is_refused(Some(CrStatus::LOC_ACCESS_ERR))?;
    scene.a.finds_unused(&scene.b, RECEIVE)
}

fn local_before_the_start(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    scene.pieces[0].0 = -step(&scene);
    fails_locally(&scene)
}

fn local_past_the_end(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::new(t, verb, mode)?;
    scene.pieces[0].0 = scene.local.len() - i64::from(scene.len()) + step(&scene);
    fails_locally(&scene)
}

fn local_after_unregistering(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let scene = Scene::new(t, verb, mode)?;
    scene.a.node.unregister_seg(scene.local.info.handle)?;
    fails_locally(&scene)
}

/// Sends one byte more than the receive holds, and returns the last send status.
fn overfill(scene: &mut Scene) -> Check<CrStatus> {
    let room = scene.len() - 1;
    scene.room = vec![(START, room)];
    scene.post_receive()?;
    let mut status = CrStatus::SUCCESS;
    let cr = scene.b.receive_from(&mut || {
        scene.post()?;
        status = scene.a.sent(REQUEST)?.status;
        Ok(())
    })?;
    ensure_eq!((cr.status, cr.user_ctx), (CrStatus::LOC_LEN_ERR, RECEIVE));
    // The buffer itself may hold anything.
    scene
        .inbox
        .holds(&[(START, &scene.inbox.read(START, room))])?;
    Ok(status)
}

fn short_receive(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let pair = t.pair_with(mode, &|shape| {
        // Upstream's status is known only for a payload that comes inside its record.
        let inline = t.cap().features.contains(DeviceFeatures::JFC_INLINE);
        shape.recv_jfc.flags.set(JfcFlags::JFC_INLINE, inline);
    })?;
    overfill(&mut Scene::between(pair, verb, 8)?).map(drop)
}

fn short_receive_fails_both(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let mut scene = Scene::sized(t, verb, mode, verb.limit(t, mode)?.min(100_000))?;
    ensure_eq!(overfill(&mut scene)?, CrStatus::REM_UNSUPPORTED_REQ_ERR);
    scene.b.jfr_is_in(JfrState::Ready)?;
    scene.a.ping(&scene.b)
}

/// The request waits behind a message that finds no receive when its queue goes to ERROR.
fn flushed(t: &Bench, verb: Verb, mode: Mode) -> Check {
    let scene = Scene::new(t, verb, mode)?;
    scene.a.tell(0)?;
    scene.post()?;
    let crs = scene.a.drain()?;
    let mut returned = contexts(&crs);
    returned.sort_unstable();
    ensure_eq!(returned, vec![0, REQUEST]);
    let status = |user_ctx| {
        crs.iter()
            .find(|cr| cr.user_ctx == user_ctx)
            .map(|cr| cr.status)
    };
    if mode.is_reliable() {
        ensure!(
            status(0) != Some(CrStatus::SUCCESS),
            "a message succeeded with no receive"
        );
    }
    // Only a first message that has run out of retries lets the request start (RNR-2).
    if status(0) != Some(CrStatus::RNR_RETRY_CNT_EXC_ERR) {
        let ended = status(REQUEST).unwrap_or_default();
        ensure!(
            !mode.is_reliable() || matches!(ended, CrStatus::WR_FLUSH_ERR | CrStatus::WR_UNHANDLED),
            "a request that never ran ended with {ended}"
        );
        scene.changed_nothing()?;
    }
    Ok(())
}
