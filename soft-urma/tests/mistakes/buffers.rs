//! Under checking, a buffer is the device's from its post until its record is polled.

use soft_urma::check::{Kind, Level};
use urma_provider_api::*;

use crate::pair::*;

#[test]
fn a_finding_has_the_request_the_byte_and_the_line_and_comes_once() {
    let pair = Plan::new(1).start();
    let mut line = 0;
    for value in 1..=3 {
        line = line!() + 1;
        pair.write(0..SIZE, 0, PLAIN);
        pair.a.memory.fill(100_000..100_001, value);
        assert_eq!(pair.a.next().user_ctx, 0xabc);
    }
    let [finding] = &pair.a.provider.findings()[..] else {
        panic!("{:?}", pair.found());
    };
    assert_eq!((finding.kind, finding.count), (Kind::SourceChanged, 3));
    // A build without debug information has no places.
    let place = &finding.calls[0].frames[2].place;
    assert!(
        place
            .iter()
            .all(|(file, at)| file.ends_with("buffers.rs") && *at == line)
    );
    let text = finding.to_string();
    for words in [
        &format!(
            "mistake: the source of a WRITE of jetty {} (user_ctx 0xabc)",
            pair.a.jetty.id.id
        ),
        &format!("{:#x} went from 0x00 to 0x01", pair.a.memory.0 + 100_000),
        "[POST-9]",
        Kind::SourceChanged.remedy(),
    ] {
        assert!(text.contains(words), "no `{words}` in: {text}");
    }
    let caller = &finding.calls[0].frames[0];
    let is_the_tests = match &caller.place {
        Some((file, _)) => file.ends_with("pair.rs") && caller.function.ends_with("post"),
        None => caller.function.starts_with("mistakes::pair::"),
    };
    assert!(is_the_tests, "{text}");
    assert_eq!(
        pair.a.provider.counters().get("mistake_source_changed"),
        Some(3)
    );
}

#[test]
fn what_is_allowed_or_unchecked_is_not_found() {
    let allowed = Plan {
        allow: vec![Kind::SourceChanged],
        ..Plan::new(0)
    };
    for plan in [
        allowed,
        Plan {
            level: Level::Off,
            ..Plan::new(0)
        },
    ] {
        finds_with(plan, &[], |pair| {
            pair.write(0..64, 0, PLAIN);
            pair.a.memory.fill(0..64, 1);
            pair.a.take(1);
        });
    }
}

#[test]
fn a_source_is_free_after_a_later_record_or_an_inline_post() {
    finds(&[], |pair| {
        pair.write(0..64, 0, UNSIGNALLED);
        pair.write(64..128, 64, PLAIN.with(WrFlags::INLINE));
        pair.a.memory.fill(64..128, 1);
        pair.a.take(1);
        pair.a.memory.fill(0..64, 1);
        pair.write(0..64, 0, PLAIN);
        pair.a.take(1);
    });
}

#[test]
fn an_unsignalled_source_is_judged_at_the_next_record() {
    finds(&[Kind::SourceChanged], |pair| {
        pair.write(0..64, 0, UNSIGNALLED);
        pair.write(64..128, 64, PLAIN);
        pair.a.memory.fill(63..64, 1);
        pair.a.take(1);
    });
}

#[test]
fn a_source_that_is_reused_after_the_reply_is_only_a_hazard() {
    finds(&[Kind::SourceReusedEarly], |pair| {
        pair.a.receive(PAGE..PAGE + 8, 0);
        pair.b.receive(0..8, 0);
        pair.send(0..8, UNSIGNALLED);
        pair.b.take(1);
        pair.b
            .post(
                Op::Send {
                    src: &[pair.b.sge(&(0..8))],
                },
                pair.back,
                PLAIN,
            )
            .unwrap();
        pair.a.take(1);
        pair.a.memory.fill(0..8, 1);
        pair.write(8..16, 64, PLAIN);
        pair.a.take(1);
    });
}

#[test]
fn a_destination_is_changed_before_or_after_its_data_lands() {
    for has_landed in [false, true] {
        finds(&[Kind::DestinationChanged], |pair| {
            pair.b.memory.fill(0..64, 7);
            pair.read(0..64, 0, PLAIN);
            pair.wait_until(|| !has_landed || pair.a.memory.holds(0..64, 7));
            pair.a.memory.fill(8..9, 0);
            pair.a.take(1);
        });
    }
}

#[test]
fn a_receive_keeps_what_no_message_covers() {
    finds(&[], |pair| {
        pair.b.memory.fill(0..3 * PAGE, 5);
        (0..3).for_each(|page| pair.b.receive(page * PAGE..(page + 1) * PAGE, 9));
        pair.send(0..10, PLAIN);
        assert_eq!(pair.b.take(1)[0].user_ctx, 9);
        assert!(pair.b.memory.holds(0..10, 0) && pair.b.memory.holds(10..PAGE, 5));

        let op = Op::WriteImm {
            src: &[pair.a.sge(&(0..8))],
            dst: pair.at(4 * PAGE),
            imm: 0,
        };
        pair.a.post(op, pair.target, PLAIN).unwrap();
        pair.b.take(1);
        assert!(pair.b.memory.holds(PAGE..2 * PAGE, 5));

        pair.b.ops.unregister_seg(pair.b.seg.handle).unwrap();
        assert!(pair.b.memory.holds(2 * PAGE..3 * PAGE, 5));
    });
}

#[test]
fn a_refused_post_leaves_its_buffer_alone_and_unwatched() {
    finds(&[], |pair| {
        (0..64).for_each(|slot| pair.read(8 * slot..8 * slot + 8, 0, PLAIN));
        for offsets in [0..8, PAGE..PAGE + 8] {
            let op = Op::Read {
                src: pair.at(64),
                dst: &[pair.a.sge(&offsets)],
            };
            pair.a.post(op, pair.target, PLAIN).unwrap_err();
        }
        assert!(pair.a.memory.holds(PAGE..PAGE + 8, 0));
        pair.a.memory.fill(PAGE..PAGE + 8, 1);
        pair.a.take(64);
    });
}

#[test]
fn receives_or_reads_that_overlap() {
    finds(&[Kind::BuffersOverlap], |pair| {
        pair.b.receive(0..64, 1);
        pair.b.receive(63..128, 2);
    });
    finds(&[Kind::BuffersOverlap], |pair| {
        pair.read(0..64, 0, PLAIN);
        pair.read(0..64, 64, PLAIN);
        pair.a.take(2);
    });
}

#[test]
fn one_buffer_in_two_receives_is_a_mistake_once_a_message_is_lost() {
    for (polls_between, expected) in [(true, &[][..]), (false, &[Kind::BuffersOverlap])] {
        finds(expected, |pair| {
            (0..2).for_each(|_| pair.b.receive(0..8, 0));
            pair.a.memory.fill(8..16, 1);
            for from in [0..8, 8..16] {
                pair.send(from, PLAIN);
                pair.a.take(1);
                pair.b.take(polls_between.into());
            }
        });
    }
}

#[test]
fn a_read_feeds_a_write_only_behind_a_fence() {
    for mode in [TransMode::Rm, TransMode::Rc] {
        for (how, expected) in [(FENCED, &[][..]), (PLAIN, &[Kind::BuffersOverlap])] {
            finds_with(
                Plan {
                    mode,
                    ..Plan::new(0)
                },
                expected,
                |pair| {
                    pair.b.memory.fill(0..64, 7);
                    pair.read(0..64, 0, PLAIN);
                    pair.write(0..64, PAGE, how);
                    pair.a.take(2);
                    assert!(!expected.is_empty() || pair.b.memory.holds(PAGE..PAGE + 64, 7));
                },
            );
        }
    }
}

#[test]
fn writes_to_one_place_conflict_unless_ordered_or_alike() {
    for (mode, first, second, value, expected) in [
        (
            TransMode::Rm,
            PLAIN,
            PLAIN,
            1,
            &[Kind::UnorderedConflict][..],
        ),
        (TransMode::Rm, PLAIN, STRONG, 1, &[Kind::UnorderedConflict]),
        (TransMode::Rm, RELAX, RELAX, 1, &[Kind::UnorderedConflict]),
        (TransMode::Rm, PLAIN, FENCED, 1, &[Kind::FenceOrdersWrites]),
        (TransMode::Rm, RELAX, STRONG, 1, &[]),
        (TransMode::Rm, PLAIN, PLAIN, 0, &[]),
        (TransMode::Rc, PLAIN, PLAIN, 1, &[]),
    ] {
        finds_with(
            Plan {
                mode,
                ..Plan::new(0)
            },
            expected,
            |pair| {
                pair.a.memory.fill(64..128, value);
                pair.write(0..64, 0, first);
                pair.write(64..128, 60, second);
                pair.a.take(2);
            },
        );
    }
}

#[test]
fn a_write_conflicts_with_a_read_or_an_atomic_and_those_not_with_their_like() {
    finds(&[Kind::UnorderedConflict], |pair| {
        pair.write(0..64, 0, PLAIN);
        pair.read(64..72, 56, PLAIN);
    });
    finds(&[Kind::UnorderedConflict], |pair| {
        pair.add(64, 0);
        pair.write(0..8, 0, PLAIN);
    });
    finds(&[], |pair| {
        (0..2).for_each(|slot| pair.add(8 * slot, 0));
        (2..4).for_each(|slot| pair.read(8 * slot..8 * slot + 8, 8, PLAIN));
        pair.a.take(4);
    });
}

#[test]
fn a_conflict_is_only_a_hazard_if_the_target_may_have_told_of_the_first_write() {
    for how in [UNSIGNALLED, UNSIGNALLED.with(WrFlags::INLINE)] {
        finds(&[Kind::PossibleConflict], |pair| {
            for value in 1..=40 {
                let slot = 8 * usize::from(value);
                pair.a.memory.fill(slot..slot + 8, value);
                pair.write(slot..slot + 8, 0, how);
                pair.wait_until(|| pair.b.memory.holds(0..8, value));
            }
        });
    }
}

#[test]
fn a_pause_excuses_no_conflict_with_a_read() {
    finds(&[Kind::UnorderedConflict], |pair| {
        pair.read(64..72, 0, PLAIN);
        pair.network.advance(std::time::Duration::from_secs(1));
        pair.write(0..8, 0, PLAIN);
    });
}

#[test]
fn a_conflict_between_two_threads_is_only_a_hazard() {
    finds(&[Kind::PossibleConflict], |pair| {
        let (host, target, src) = (&pair.a, pair.target, pair.at(0));
        let dst = &[host.sge(&(64..72))];
        std::thread::scope(|scope| {
            scope.spawn(|| host.post(Op::Read { src, dst }, target, PLAIN).unwrap());
        });
        pair.write(0..8, 0, PLAIN);
    });
}

#[test]
fn a_source_that_changes_before_it_is_read_needs_no_record_to_be_found() {
    let is_found = |&seed: &u64| {
        let pair = Plan::new(seed).start();
        pair.write(0..8, 0, UNSIGNALLED);
        pair.a.memory.fill(0..8, 1);
        pair.network.advance(std::time::Duration::from_secs(1));
        assert_eq!(
            pair.found() == [Kind::SourceChanged],
            pair.b.memory.holds(0..8, 1)
        );
        !pair.found().is_empty()
    };
    assert!((0..20).filter(is_found).count() >= 15);
}
