//! Each mistake that hardware punishes silently has a counter and a line in the log, and a correct
//! program has neither.

use std::time::{Duration, Instant};

use soft_urma::Profile;
use urma_provider_api::*;

use crate::program::{Loop, Program};

const SIGNALLED: WrFlags = WrFlags::SIGNALLED;
const UNSIGNALLED: WrFlags = WrFlags::empty();

/// A program whose JFC is just deep enough for its two queues and a marker.
fn start() -> (Program, Loop) {
    start_with(9, |_, _| {})
}

fn start_with(jfc_depth: u32, adjust: impl FnOnce(&mut JfsCfg, &mut JfrCfg)) -> (Program, Loop) {
    let mut program = Program::start(Profile::Full);
    let mut jfc = JfcCfg::new(jfc_depth);
    jfc.jfce = Some(program.ops.create_jfce().unwrap().handle);
    let on = program.make_loop(jfc, adjust).unwrap();
    (program, on)
}

fn jfce(program: &Program, on: &Loop) -> JfceHandle {
    match program.ops.get_jfc_opt(on.jfc, Opt::JFC_BIND_JFCE) {
        Ok(OptValue::Jfce(Some(jfce))) => jfce,
        other => panic!("{other:?}"),
    }
}

fn counted(program: &Program) -> Vec<(&'static str, u64)> {
    let is_mistake = |&(name, count): &(&str, u64)| name.starts_with("mistake_") && count > 0;
    program
        .provider
        .counters()
        .iter()
        .filter(is_mistake)
        .collect()
}

/// Only this counter has moved, once for each line, and the lines have these words in order.
#[track_caller]
fn is_named(program: &Program, counter: &'static str, lines: &[&str]) {
    assert_eq!(counted(program), [(counter, lines.len() as u64)]);
    let mut logged = program.warnings();
    logged.retain(|line| line.contains("mistake: "));
    assert_eq!(logged.len(), lines.len(), "{logged:#?}");
    for (line, words) in logged.iter().zip(lines) {
        assert!(line.contains(words), "no `{words}` in: {line}");
    }
}

#[track_caller]
fn is_blameless(program: &Program) {
    assert_eq!(counted(program), []);
    assert_eq!(program.warnings(), [""; 0]);
}

fn fetch_completion_event(program: &Program, on: &Loop) {
    program.ops.rearm_jfc(on.jfc, false).unwrap();
    program.post(on, Op::Nop, SIGNALLED).unwrap();
    let (jfce, mut jfcs) = (jfce(program, on), [JfcHandle::default()]);
    let count = program
        .ops
        .wait_jfc(jfce, &mut jfcs, Some(Duration::from_secs(1)));
    assert_eq!(count.unwrap(), 1);
    program.next(on);
}

#[test]
fn queue_filled_by_unsignalled_requests() {
    let (program, on) = start();
    program.post(&on, Op::Nop, SIGNALLED).unwrap();
    program.next(&on);
    (0..4).for_each(|_| program.post(&on, Op::Nop, UNSIGNALLED).unwrap());
    is_blameless(&program);
    let error = program.post(&on, Op::Nop, SIGNALLED).unwrap_err();
    assert_eq!(error.status(), Status::ENOMEM);
    let line = "full of unsignalled requests, which no poll will ever free; signal one in every 4";
    is_named(&program, "mistake_unsignalled_queue_full", &[line]);
}

#[test]
fn full_queue_that_a_poll_will_free_is_no_mistake() {
    for signalled in 0..4 {
        let (program, on) = start();
        for index in 0..4 {
            let flags = if index == signalled {
                SIGNALLED
            } else {
                UNSIGNALLED
            };
            program.post(&on, Op::Nop, flags).unwrap();
        }
        program.post(&on, Op::Nop, SIGNALLED).unwrap_err();
        is_blameless(&program);
    }
}

#[test]
fn jfc_too_small_for_its_queues_is_a_hazard() {
    let (program, _) = start_with(7, |_, _| {});
    assert_eq!(counted(&program), []);
    assert_eq!(
        program.provider.counters().get("hazard_jfc_may_overflow"),
        Some(1)
    );
    let line = "hazard: JFC 1 holds 7 records, but its queues can make 8";
    assert!(program.warnings()[0].contains(line));
}

#[test]
fn jfc_that_overflows() {
    let (program, on) = start_with(2, |_, _| {});
    (0..4).for_each(|_| program.post(&on, Op::Nop, SIGNALLED).unwrap());
    let lines = ["overflowed its depth of 2"];
    is_named(&program, "mistake_jfc_too_small", &lines);
    assert_eq!(program.provider.counters().get("records_lost"), Some(2));
}

#[test]
fn jfc_that_serves_queues_one_after_another_is_no_mistake() {
    let (program, on) = start_with(13, |_, _| {});
    let cfg = JettyCfg::new(JfsCfg::new(on.jfc, TransMode::Rm, 4), on.jfr);
    for _ in 0..10 {
        let jetty = program.ops.create_jetty(&cfg).unwrap();
        program.ops.delete_jetty(jetty.handle).unwrap();
    }
    is_blameless(&program);
}

#[test]
fn segment_unregistered_under_a_send() {
    let (program, on) = start();
    program
        .post(&on, Op::Send { src: &[on.sge(8)] }, SIGNALLED)
        .unwrap();
    program.ops.unregister_seg(on.seg.handle).unwrap();
    let line = "SEND of 8 bytes (user_ctx 0xabc)";
    is_named(&program, "mistake_unregistered_in_use", &[line]);
}

#[test]
fn segment_unregistered_while_a_suspended_queue_finishes_a_read() {
    let (program, on) = start();
    let seg = (program.ops)
        .import_seg(&on.seg.seg, None, &ImportSegCfg::default())
        .unwrap();
    let src = RemoteSge::new(on.seg.seg.va + 64, 8, seg.handle.into());
    let dst = &[on.sge(8)];
    program.post(&on, Op::Read { src, dst }, SIGNALLED).unwrap();
    program.enter(&on, JettyState::Suspended).unwrap();
    program.ops.unregister_seg(on.seg.handle).unwrap();
    is_named(
        &program,
        "mistake_unregistered_in_use",
        &["READ of 8 bytes"],
    );
}

#[test]
fn segment_unregistered_under_a_receive_that_a_message_takes() {
    let (program, on) = start_with(9, |jfs, _| jfs.max_inline_data = 8);
    program.post_receive(&on);
    program.ops.unregister_seg(on.seg.handle).unwrap();
    let data = [0_u8; 8];
    let src = &[Sge::new(data.as_ptr() as u64, 8, None)];
    let inline = SIGNALLED | WrFlags::INLINE;
    program.post(&on, Op::Send { src }, inline).unwrap();
    assert_eq!(program.next(&on).status, CrStatus::LOC_ACCESS_ERR);
    let line = "was unregistered under a posted receive";
    is_named(&program, "mistake_unregistered_in_use", &[line]);
}

/// This is the order in which `urma_perftest` tears down.
#[test]
fn segment_unregistered_under_an_idle_receive_is_no_mistake() {
    let (program, on) = start();
    program.post_receive(&on);
    program.ops.unregister_seg(on.seg.handle).unwrap();
    program.ops.delete_jetty(on.jetty).unwrap();
    program.ops.delete_jfr(on.jfr).unwrap();
    is_blameless(&program);
}

#[test]
fn segment_unregistered_after_a_flush_is_no_mistake() {
    let (program, on) = start();
    program
        .post(&on, Op::Send { src: &[on.sge(8)] }, SIGNALLED)
        .unwrap();
    program.enter(&on, JettyState::Error).unwrap();
    program.post_receive(&on);
    let failed = JfrAttr::new(Some(JfrState::Error), None);
    program.ops.modify_jfr(on.jfr, &failed).unwrap();
    program.ops.unregister_seg(on.seg.handle).unwrap();
    is_blameless(&program);
}

#[test]
fn delete_blocked_by_a_completion_event() {
    let (program, on) = start();
    fetch_completion_event(&program, &on);
    program.ops.delete_jetty(on.jetty).unwrap();
    program.ops.delete_jfr(on.jfr).unwrap();
    let began = Instant::now();
    assert_eq!(
        program.ops.delete_jfc(on.jfc).unwrap_err().status(),
        Status::EAGAIN
    );
    // Another thread had that long to acknowledge, although the clock is simulated.
    assert!(began.elapsed() >= Duration::from_secs(5));
    let line = "delete_jfc is blocked: JFC 1 has 1 events that were never acknowledged";
    is_named(&program, "mistake_unacknowledged_events", &[line]);
    program.ops.ack_jfc(&[(on.jfc, 1)]).unwrap();
    program.ops.delete_jfc(on.jfc).unwrap();
}

#[test]
fn delete_blocked_by_an_asynchronous_event() {
    let (program, on) = start();
    program
        .ops
        .modify_jfr(on.jfr, &JfrAttr::new(None, Some(1)))
        .unwrap();
    program.ops.get_async_event().unwrap();
    program.ops.delete_jetty(on.jetty).unwrap();
    program.ops.delete_jfr(on.jfr).unwrap_err();
    is_named(
        &program,
        "mistake_unacknowledged_events",
        &["delete_jfr is blocked"],
    );
}

#[test]
fn event_acknowledged_twice() {
    let (program, on) = start();
    fetch_completion_event(&program, &on);
    program.ops.ack_jfc(&[(on.jfc, 2)]).unwrap();
    let line = "2 events of JFC 1 were acknowledged and 1 handed out";
    is_named(&program, "mistake_unacknowledged_events", &[line]);
}

#[test]
fn objects_alive_at_uninit() {
    let (program, _) = start();
    program.provider.uninit().unwrap();
    let line = "a context was still open at uninit, with ";
    is_named(&program, "mistake_alive_at_uninit", &[line]);
    for kind in ["jetty", "JFR", "JFC", "JFCE", "segment"] {
        assert!(
            program.warnings()[0].contains(kind),
            "{:?}",
            program.warnings()
        );
    }
}

#[test]
fn program_built_for_another_abi() {
    let (program, _) = start();
    program
        .provider
        .note_foreign_abi("a sign that the C library saw");
    is_named(
        &program,
        "mistake_foreign_abi",
        &["a sign that the C library saw"],
    );
}

#[test]
fn correct_program_makes_no_mistake_and_no_warning() {
    let (program, on) = start();
    for _ in 0..20 {
        for flags in [UNSIGNALLED, UNSIGNALLED, UNSIGNALLED, SIGNALLED] {
            program.post_receive(&on);
            program
                .post(&on, Op::Send { src: &[on.sge(8)] }, flags)
                .unwrap();
        }
        (0..5).for_each(|_| assert_eq!(program.next(&on).status, CrStatus::SUCCESS));
        fetch_completion_event(&program, &on);
        program.ops.ack_jfc(&[(on.jfc, 1)]).unwrap();
    }
    let (ops, jfce) = (&*program.ops, jfce(&program, &on));
    ops.unregister_seg(on.seg.handle).unwrap();
    ops.unimport_jetty(on.target.handle).unwrap();
    ops.delete_jetty(on.jetty).unwrap();
    ops.delete_jfr(on.jfr).unwrap();
    ops.delete_jfc(on.jfc).unwrap();
    ops.delete_jfce(jfce).unwrap();
    program.provider.delete_context(ops).unwrap();
    program.provider.uninit().unwrap();
    is_blameless(&program);
    assert_eq!(
        program.provider.counters().get("receives_completed"),
        Some(80)
    );
}
