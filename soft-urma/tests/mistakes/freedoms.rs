//! Each freedom shows its bug within twenty tries, and never breaks an order that is promised.

use std::time::Duration;

use soft_urma::check::{Class, Kind, Level};
use urma_provider_api::*;

use crate::pair::*;

const COMP_ORDER: How = PLAIN.with(WrFlags::COMP_ORDER);
const SECOND: Option<Duration> = Some(Duration::from_secs(1));

/// Of twenty seeds, those with which the program goes wrong.
fn failures(plan: &Plan, is_wrong: impl Fn(&Pair) -> bool) -> Vec<u64> {
    (0..20)
        .filter(|&seed| {
            is_wrong(
                &Plan {
                    seed,
                    ..plan.clone()
                }
                .start(),
            )
        })
        .collect()
}

fn pedantic(plan: Plan) -> Plan {
    Plan {
        level: Level::Pedantic,
        ..plan
    }
}

/// The freedom is what makes it go wrong, at its own level, and often enough for five seeds.
#[track_caller]
fn shows(freedom: Kind, plan: Plan, is_wrong: impl Fn(&Pair) -> bool) {
    let (level, below) = match freedom.class() {
        Class::DocumentedFreedom => (Level::On, Level::Off),
        _ => (Level::Pedantic, Level::On),
    };
    let plan = Plan { level, ..plan };
    let failed = failures(&plan, &is_wrong);
    assert!(failed.len() >= 8, "only seeds {failed:?} show {freedom}");
    assert_eq!(failures(&plan, &is_wrong), failed, "a seed must replay");
    assert_eq!(
        failures(
            &Plan {
                level: below,
                ..plan.clone()
            },
            &is_wrong
        ),
        []
    );
    let mut without = plan;
    without.allow.push(freedom);
    assert_eq!(failures(&without, &is_wrong), []);
}

fn flag_overtakes_data(data: How, flag: How) -> impl Fn(&Pair) -> bool {
    move |pair| {
        pair.a.memory.fill(0..PAGE + 1, 1);
        pair.write(0..PAGE, 0, data);
        pair.write(PAGE..PAGE + 1, PAGE, flag);
        pair.wait_until(|| pair.b.memory.holds(PAGE..PAGE + 1, 1));
        !pair.b.memory.holds(0..PAGE, 1)
    }
}

fn messages_swap(how: How) -> impl Fn(&Pair) -> bool {
    move |pair| {
        (0..2).for_each(|slot| pair.b.receive(8 * slot..8 * slot + 8, 0));
        (0..2).for_each(|number| pair.send(0..8, how.numbered(number)));
        pair.b.take(2)[0].imm_data != 0
    }
}

#[test]
fn requests_that_nothing_orders_run_in_any_order() {
    for (data, flag) in [
        (PLAIN, PLAIN),
        (PLAIN, STRONG),
        (RELAX, RELAX),
        (RELAX, PLAIN),
    ] {
        shows(
            Kind::RequestOrder,
            Plan::new(0),
            flag_overtakes_data(data, flag),
        );
    }
    shows(
        Kind::RequestOrder,
        Plan {
            mode: TransMode::Um,
            ..Plan::new(0)
        },
        messages_swap(PLAIN),
    );
}

#[test]
fn a_fence_holds_for_writes_unless_pedantic() {
    shows(
        Kind::FenceSkipsWrites,
        Plan::new(0),
        flag_overtakes_data(PLAIN, FENCED),
    );
}

#[test]
fn a_receivers_records_swap_without_comp_order() {
    shows(
        Kind::ReceiveRecordOrder,
        Plan::new(0),
        messages_swap(STRONG),
    );
    shows(
        Kind::ReceiveRecordOrder,
        Plan {
            mode: TransMode::Rc,
            ..Plan::new(0)
        },
        messages_swap(PLAIN),
    );
}

#[test]
fn a_message_that_was_sent_after_anothers_record_is_never_before_it() {
    let swaps = |pair: &Pair| {
        for number in 0..2 {
            pair.b.receive(8 * number..8 * number + 8, 0);
            pair.send(0..8, PLAIN.numbered(number as u64));
            pair.a.take(1);
        }
        pair.b.take(2)[0].imm_data != 0
    };
    assert_eq!(failures(&pedantic(Plan::new(0)), swaps), []);
}

#[test]
fn with_outorder_comp_a_record_vouches_for_no_other_request() {
    let plan = Plan {
        flags: JfsFlags::OUTORDER_COMP,
        ..Plan::new(0)
    };
    for mode in [TransMode::Rm, TransMode::Rc] {
        let plan = Plan {
            mode,
            ..plan.clone()
        };
        shows(Kind::SendRecordOrder, plan, |pair| {
            (0..2).for_each(|slot| pair.write(0..8, 8 * slot, PLAIN.numbered(slot as u64)));
            pair.a.next().user_ctx != 0
        });
    }
    // Each record frees a slot, in whatever order they come.
    finds_with(plan, &[], |pair| {
        let mut ended = Vec::new();
        for number in 0..500 {
            ended.extend(pair.a.take((number >= 64).into()));
            pair.write(0..8, 0, PLAIN.numbered(number));
        }
        ended.extend(pair.a.take(64));
        ended.sort_by_key(|cr| cr.user_ctx);
        assert!(ended.iter().map(|cr| cr.user_ctx).eq(0..500));
    });
}

#[test]
fn a_source_is_read_late() {
    let plan = Plan {
        allow: vec![Kind::RequestOrder],
        ..Plan::new(0)
    };
    shows(Kind::LateStart, plan, |pair| {
        pair.write(0..8, 0, PLAIN);
        pair.a.take(1);
        pair.write(0..8, 0, PLAIN);
        pair.a.memory.fill(0..8, 1);
        pair.a.take(1);
        !pair.b.memory.holds(0..8, 0)
    });
}

#[test]
fn a_request_from_a_new_place_is_held_as_long_behind_a_stream_as_at_the_start() {
    let plan = Plan {
        mode: TransMode::Rc,
        ..Plan::new(0)
    };
    let late = failures(&plan, |pair| {
        for _ in 0..30 {
            (0..32).for_each(|_| pair.write(0..8, 0, PLAIN));
            pair.a.take(32);
        }
        pair.a.memory.fill(8..16, 1);
        pair.write(8..16, 8, PLAIN);
        pair.network.advance(Duration::from_micros(500));
        !pair.b.memory.holds(8..16, 1)
    });
    assert!(late.len() >= 14, "only with seeds {late:?}");
}

#[test]
fn a_destination_holds_rubbish() {
    shows(Kind::DestinationRubbish, Plan::new(0), |pair| {
        pair.read(0..8, 0, PLAIN);
        !pair.a.memory.holds(0..8, 0)
    });
}

#[test]
fn a_message_takes_any_receive() {
    shows(Kind::ReceiveChoice, Plan::new(0), |pair| {
        (0..2).for_each(|slot| pair.b.receive(8 * slot..8 * slot + 8, slot as u64));
        pair.send(0..8, PLAIN);
        pair.b.next().user_ctx != 0
    });
}

#[test]
fn strong_does_not_span_targets() {
    shows(Kind::OrderAcrossTargets, Plan::new(0), |pair| {
        let third = Host::new(&pair.network, 3, &Plan::new(0));
        third.receive(0..8, 0);
        pair.a.memory.fill(0..8, 1);
        pair.write(0..8, 0, RELAX);
        pair.a
            .post(
                Op::Send { src: &[] },
                pair.a.import(&third, &Plan::new(0)),
                STRONG,
            )
            .unwrap();
        third.take(1);
        !pair.b.memory.holds(0..8, 1)
    });
}

fn has_event(pair: &Pair) -> bool {
    pair.a
        .ops
        .wait_jfc(pair.a.jfce, &mut [JfcHandle::default()], SECOND)
        .unwrap()
        == 1
}

#[test]
fn a_jfc_starts_armed() {
    shows(Kind::JfcStartsArmed, Plan::new(0), |pair| {
        pair.write(0..8, 0, PLAIN);
        has_event(pair)
    });
}

#[test]
fn a_late_rearm_raises_no_event() {
    let plan = Plan {
        allow: vec![Kind::JfcStartsArmed],
        ..Plan::new(0)
    };
    shows(Kind::NoLateEvent, plan, |pair| {
        pair.write(0..8, 0, PLAIN);
        pair.network.advance(Duration::from_secs(1));
        pair.a.ops.rearm_jfc(pair.a.jfc, false).unwrap();
        !has_event(pair)
    });
}

/// The pause lies within one step of the simulation, so it takes a second thread to see it.
#[test]
fn the_last_byte_lands_before_the_middle() {
    let is_wrong = |pair: &Pair| {
        pair.a.memory.fill(0..1000, 1);
        let memory = &pair.b.memory;
        std::thread::scope(|scope| {
            let spinner = scope.spawn(|| {
                while !memory.holds(999..1000, 1) {
                    std::thread::sleep(Duration::from_micros(50));
                }
                !memory.holds(500..501, 1)
            });
            pair.write(0..1000, 0, PLAIN);
            pair.a.take(1);
            spinner.join().unwrap()
        })
    };
    assert_ne!(failures(&pedantic(Plan::new(0)), is_wrong), []);
    assert_eq!(failures(&Plan::new(0), is_wrong), []);
}

#[test]
fn what_is_ordered_stays_so_through_long_runs() {
    let rc = Plan {
        mode: TransMode::Rc,
        ..Plan::new(0)
    };
    for (plan, data, flag) in [(Plan::new(0), RELAX, STRONG), (rc, PLAIN, PLAIN)] {
        finds_with(pedantic(plan), &[], |pair| {
            for round in 1..=40 {
                pair.a.memory.fill(0..64, round);
                (0..7).for_each(|slot| pair.write(8 * slot..8 * slot + 8, 8 * slot, data));
                pair.read(64..72, PAGE, PLAIN);
                pair.write(56..64, 56, flag);
                pair.wait_until(|| pair.b.memory.holds(56..64, round));
                assert!(pair.b.memory.holds(0..56, round));
                pair.a.take(9);
            }
        });
    }
}

#[test]
fn records_keep_the_order_that_is_promised() {
    finds_with(pedantic(Plan::new(0)), &[], |pair| {
        for _ in 0..10 {
            (0..16).for_each(|slot| pair.b.receive(8 * slot..8 * slot + 8, 0));
            for number in 0..16 {
                pair.send(0..8, COMP_ORDER.numbered(2 * number));
                pair.write(0..8, PAGE, PLAIN.numbered(2 * number + 1));
            }
            assert!(
                pair.b
                    .take(16)
                    .iter()
                    .map(|cr| cr.imm_data)
                    .eq((0..32).step_by(2))
            );
            assert!(pair.a.take(32).iter().map(|cr| cr.user_ctx).eq(0..32));
        }
    });
}
