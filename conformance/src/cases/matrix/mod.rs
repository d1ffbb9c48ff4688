//! Each operation in each mode in each situation, named `operation::mode::situation`.

mod scene;
mod situations;
mod verb;

pub(super) use scene::{IMMEDIATE, RECEIVE, REQUEST, START, Scene};
use situations::{Body, SITUATIONS, Situation};
pub(super) use verb::Verb;

use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    for verb in Verb::all() {
        c.area = verb.area();
        let prefix = verb.width().map(|_| verb.name() + "::").unwrap_or_default();
        for mode in Mode::ALL {
            let prefix = format!("{prefix}{mode}::");
            if !mode.is_reliable() && !verb.is_send() {
                add_unsupported(c, &prefix, verb, mode);
                continue;
            }
            for situation in SITUATIONS
                .iter()
                .filter(|situation| (situation.applies)(verb, mode))
            {
                add_situation(c, &prefix, verb, mode, situation);
            }
        }
    }
}

fn add_unsupported(c: &mut Catalog, prefix: &str, verb: Verb, mode: Mode) {
    if mode.is_jetty() && verb.width().is_none_or(|width| width == 8) {
        c.pick(&format!("{prefix}unsupported"), "OP-23 IMP-1", move |t| {
            let scene = Scene::new(t, verb, mode)?;
            scene.post_receive()?;
            scene.is_refused(Some(CrStatus::UNSUPPORTED_OPCODE_ERR))?;
            scene.a.finds_unused(&scene.b, RECEIVE)
        });
    }
}

fn add_situation(c: &mut Catalog, prefix: &str, verb: Verb, mode: Mode, situation: &Situation) {
    let name = format!("{prefix}{}", situation.name);
    let Situation { tier, rules, .. } = *situation;
    match situation.body {
        Body::Whole(body) => {
            let rules = match situation.name {
                "plain" => format!("{} {rules}", verb.rules()),
                _ => rules.to_owned(),
            };
            c.add(tier, &name, &rules, Box::new(move |t| body(t, verb, mode)));
        }
        Body::Trespass(bend) => {
            let bent = move |t: &Bench| {
                let mut scene = Scene::new(t, verb, mode)?;
                scene.post_receive()?;
                bend(&mut scene)?;
                Ok::<_, crate::check::Stop>(scene)
            };
            c.portable(&name, rules, move |t| bent(t)?.is_refused(None));
            // The status does not depend on the mode, so one mode shows it.
            if mode == Mode::Rm && verb.width().is_none_or(|width| width == 8) {
                let open = if verb.is_send() {
                    "TOK-7"
                } else {
                    "TOK-6 EVT-7 CR-11"
                };
                c.pick(&format!("{name}_aborts_unseen"), open, move |t| {
                    let Scene { mut a, b, .. } = aborted(bent(t)?)?;
                    // Through a new jetty on the same JFR, as the old one may be gone.
                    let heir = b.node.end_with(mode, &|shape| shape.shared = Some(b.jfr))?;
                    a.connect(&heir)?;
                    a.finds_unused(&heir, RECEIVE)?;
                    a.node.no_event()?;
                    b.node.no_event()
                });
            }
        }
    }
}

fn aborted(scene: Scene) -> Check<Scene> {
    scene.is_refused(Some(CrStatus::REM_ACCESS_ABORT_ERR))?;
    Ok(scene)
}
