//! Receivers that are not ready, and peers that are gone.

use std::time::Duration;

use super::matrix::{REQUEST, Scene, Verb};
use super::prelude::*;
use crate::check::Stop;

pub(super) fn add(c: &mut Catalog) {
    not_ready(c);
    late_receives(c);
    dead_peers(c);
    final_records(c);
}

fn patient(t: &Bench, mode: Mode, retries: u8, timer: u8) -> Check<(End, End)> {
    let mut a = t.node()?.end_with(mode, &|shape| {
        (shape.jfs.rnr_retry, shape.jfr.min_rnr_timer) = (retries, 1);
    })?;
    let mut b = t
        .node()?
        .end_with(mode, &|shape| shape.jfr.min_rnr_timer = timer)?;
    a.connect(&b)?;
    b.connect(&a)?;
    Ok((a, b))
}

fn not_ready(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        for (verb, retries) in [
            (Verb::Send, 0),
            (Verb::Send, 1),
            (Verb::Send, 6),
            (Verb::SendImm, 2),
            (Verb::SendInvalidate, 2),
            (Verb::WriteImm, 2),
        ] {
            let name = format!("{mode}_{}_with_rnr_retry_{retries}_gives_up", verb.name());
            c.portable(&name, "RNR-1", move |t| {
                let scene = Scene::between(patient(t, mode, retries, 4)?, verb, 100)?;
                scene.post()?;
                scene.a.ends(REQUEST, CrStatus::RNR_RETRY_CNT_EXC_ERR)?;
                scene.a.ping(&scene.b)
            });
        }
    }
    // Code 14 is 1.28 ms by the guide's table, and 2 us x 2^14 by the driver's reading.
    for (tier, name, rules, gap) in [
        (
            Tier::Portable,
            "receivers_timer_spaces_the_retries",
            "RNR-3",
            1_280,
        ),
        (Tier::Pick, "timer_doubles_with_each_code", "RNR-4", 32_768),
    ] {
        let body = move |t: &Bench| {
            let (a, b) = patient(t, Mode::Rm, 3, 14)?;
            a.ping(&b)?;
            let start = a.node.now();
            a.tell(1)?;
            a.ends(1, CrStatus::RNR_RETRY_CNT_EXC_ERR)?;
            let (took, least) = (a.node.now() - start, Duration::from_micros(3 * gap));
            ensure!(
                took >= least,
                "three retries took {took:?}, under {least:?}"
            );
            Ok(())
        };
        c.add(tier, name, rules, Box::new(body));
    }
    for mode in [Mode::Um, Mode::UmJfs] {
        c.pick(
            &format!("{mode}_message_without_a_receive_is_dropped"),
            "RNR-6",
            move |t| {
                let (a, b) = t.pair(mode)?;
                // The network may hold one up until there is a receive, but not each of many.
                for early in 0..20 {
                    a.tell(early)?;
                    a.succeeds(early)?;
                    pause();
                    b.listen(early)?;
                    let (number, cr) = a.knock(&b)?;
                    if cr.imm_data == number {
                        return Ok(());
                    }
                }
                Err(failure(&"messages that found no receive were kept"))
            },
        );
    }
}

fn late_receives(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.pick(
            &format!("{mode}_rnr_retry_7_never_gives_up"),
            "RNR-2 RNR-5",
            move |t| {
                let (a, b) = patient(t, mode, 7, 8)?;
                a.ping(&b)?;
                a.tell(1)?;
                pause();
                a.quiet()?;
                b.listen(1)?;
                b.hears(1)?;
                a.succeeds(1)?;
                a.ping(&b)
            },
        );
        c.pick(
            &format!("{mode}_receives_posted_one_by_one_get_each_message_once"),
            "RNR-5 RNR-7",
            move |t| {
                let (a, b) = patient(t, mode, 7, 8)?;
                for number in 0..12 {
                    a.tell_with(number, &|wr| wr.place_order = PlaceOrder::None)?;
                }
                for number in 0..12 {
                    b.listen(number)?;
                    b.hears(number)?;
                }
                (0..12).try_for_each(|number| a.succeeds(number))?;
                a.ping(&b)
            },
        );
    }
    c.pick(
        "atomic_behind_a_waiting_message_runs_once",
        "RNR-7 RNR-5",
        |t| {
            Verb::Atomic(AtomicOp::Fadd, 8).need(t)?;
            let (a, b) = patient(t, Mode::Rm, 7, 8)?;
            let Window {
                local,
                mut theirs,
                remote,
            } = Window::new(&a, &b, 1)?;
            theirs.put(0, &[0; 8]);
            a.tell(0)?;
            let (remote, local) = (remote.at(0, 8), local.sge(0, 8));
            a.post(&[a.wr(
                Op::Atomic {
                    op: AtomicOp::Fadd,
                    remote,
                    local,
                    operand: 1,
                },
                1,
            )])?;
            pause();
            theirs.untouched()?;
            b.listen(0)?;
            a.successes(2)?;
            theirs.holds(&[(0, &1_u64.to_ne_bytes())])
        },
    );
}

/// An end with the shortest `err_timeout`, and a segment of its target, whose context is gone.
///
/// Nothing that must succeed ever has that timeout, which a busy machine could exceed.
fn bereaved(t: &Bench, mode: Mode, err_timeout: u8) -> Check<(End, Window)> {
    let (scout, b) = t.pair(mode)?;
    scout.ping(&b)?;
    let mut a = scout
        .node
        .end_with(mode, &|shape| shape.jfs.err_timeout = err_timeout)?;
    a.connect(&b)?;
    let window = Window::new(&a, &b, 1)?;
    t.close(&b.node)?;
    Ok((a, window))
}

fn dead_peers(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_requests_to_a_dead_peer_fail"),
            "TMO-1 DEL-9",
            move |t| {
                let (a, window) = bereaved(t, mode, 7)?;
                a.tell_with(0, &|wr| wr.place_order = PlaceOrder::None)?;
                window.write(&a, 8, 1)?;
                window.read(&a, 8, 2)?;
                (0..3).try_for_each(|number| a.errs(number))?;
                window.local.untouched()?;
                window.theirs.untouched()
            },
        );
    }
    // Alone, so that no other case's context takes over the dead peer's address.
    c.pick("dead_peer_shows_only_as_a_timeout", "TMO-2 TMO-4", |t| {
        let (a, _) = bereaved(t, Mode::Rm, 0)?;
        a.quiet()?;
        let start = a.node.now();
        a.tell(1)?;
        a.ends(1, CrStatus::ACK_TIMEOUT_ERR)?;
        let took = a.node.now() - start;
        ensure!(
            took >= Duration::from_millis(128),
            "it gave up after {took:?}, under 128 ms"
        );
        a.node.no_event()
    })
    .alone();
    c.pick("dead_peer_fails_only_its_own_requests", "TMO-5", |t| {
        let (a, _) = bereaved(t, Mode::Rm, 0)?;
        a.tell(1)?;
        a.errs(1)?;
        a.is_in(JettyState::Ready)?;
        // A bonding device has no request that could succeed without a peer.
        if !a.node.is_bonding() {
            a.settle()?;
        }
        let (mut sibling, alive) = (a.node.end(Mode::Rm)?, t.end(Mode::Rm)?);
        sibling.connect(&alive)?;
        sibling.ping(&alive)
    });
}

fn final_records(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        let name = format!("{mode}_message_that_gave_up_is_never_sent_again");
        c.pick(&name, "TMO-8", move |t| {
            let (a, b) = patient(t, mode, 1, 4)?;
            a.tell(1)?;
            a.ends(1, CrStatus::RNR_RETRY_CNT_EXC_ERR)?;
            b.listen(1)?;
            pause();
            a.finds_unused(&b, 1)?;
            a.ping(&b)
        });
    }
    // No call takes a port down, so whoever runs this must.
    c.pick(
        "request_on_a_port_that_is_down_fails_locally",
        "TMO-7",
        |t| {
            let mut a = t.end(Mode::Rm)?;
            let ports = t.provider.query_device(&t.device)?.ports;
            if ports.is_empty() || ports.iter().any(|port| port.state != PortState::Down) {
                return Err(Stop::NotRun("it needs all ports to be down".into()));
            }
            a.connect(&t.local_node()?.end(Mode::Rm)?)?;
            a.tell(1)?;
            a.ends(1, CrStatus::LOC_ACCESS_ERR)
        },
    );
}
