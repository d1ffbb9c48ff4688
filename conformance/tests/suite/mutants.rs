//! The suite can fail: each of these providers breaks one rule, and the case meant for it says so.

use std::time::Duration;

use libtest_mimic::Trial;
use urma_conformance::{Filter, Outcome, Suite, cases};
use urma_provider_api::*;

use crate::trial;
use crate::wrapper::{Flaw, flawed};

struct Mutant {
    name: &'static str,
    rule: &'static str,
    case: &'static str,
    /// Part of the failure, which shows that it failed for this reason.
    symptom: &'static str,
    flaw: Flaw,
}

const fn mutant(
    name: &'static str,
    (rule, case, symptom): (&'static str, &'static str, &'static str),
    flaw: Flaw,
) -> Mutant {
    Mutant {
        name,
        rule,
        case,
        symptom,
        flaw,
    }
}

const MUST_FAIL: &str = "a request succeeded that must fail";
const MUST_REFUSE: &str = "a call succeeded that must be refused";
const GAVE_UP: &str = "gave up waiting";

const MUTANTS: &[Mutant] = &[
    mutant(
        "ignores_a_segments_token",
        ("TOK-1", "write::rm::wrong_token", MUST_FAIL),
        Flaw::Register(|cfg| cfg.token_policy = TokenPolicy::None),
    ),
    mutant(
        "ignores_a_queues_token",
        ("TOK-1", "send::rc::wrong_queue_token", MUST_FAIL),
        Flaw::Jfr(|cfg| cfg.token_policy = TokenPolicy::None),
    ),
    mutant(
        "ignores_access_rights",
        ("SEG-2", "atomic::cas64::rm::without_the_right", MUST_FAIL),
        Flaw::Register(|cfg| cfg.access = Access::READ | Access::WRITE | Access::ATOMIC),
    ),
    mutant(
        "allows_a_byte_past_the_end",
        ("SEG-9", "write::rm::past_the_end", MUST_FAIL),
        Flaw::Register(|cfg| cfg.len += 1),
    ),
    mutant(
        "allows_a_byte_before_the_start",
        ("SEG-9", "read::rm::before_the_start", MUST_FAIL),
        Flaw::Register(|cfg| (cfg.va, cfg.len) = (cfg.va - 1, cfg.len + 1)),
    ),
    mutant(
        "never_unregisters",
        ("SEG-13", "read::rc::after_unregistering", MUST_FAIL),
        Flaw::Unregister(|_, _| Ok(())),
    ),
    mutant(
        "pretends_to_sign",
        ("TOK-2", "tokens::signed_segment_is_refused", MUST_REFUSE),
        Flaw::Register(|cfg| cfg.token_policy = TokenPolicy::PlainText),
    ),
    mutant(
        "repeats_an_atomic",
        (
            "OP-10",
            "operations::rm_atomics_in_flight_each_run_once",
            "is 61, expected 60",
        ),
        Flaw::Repeat(|op| matches!(op, Op::Atomic { local, .. } if local.addr % 4096 == 80)),
    ),
    mutant(
        "repeats_a_message",
        (
            "RNR-5",
            "retry::rm_receives_posted_one_by_one_get_each_message_once",
            "is 3, expected 4",
        ),
        Flaw::Repeat(|op| matches!(op, Op::SendImm { imm: 3, .. })),
    ),
    mutant(
        "swaps_without_comparing",
        ("OP-13", "atomic::cas64::rm::compare_fails", "payload byte"),
        Flaw::Request(|wr| {
            if let Op::Cas {
                remote,
                local,
                swap,
                ..
            } = wr.op
            {
                wr.op = Op::Atomic {
                    op: AtomicOp::Swap,
                    remote,
                    local,
                    operand: swap as u64,
                };
            }
        }),
    ),
    mutant(
        "takes_xor_for_or",
        ("OP-10", "atomic::fxor32::rm::plain", "payload byte"),
        Flaw::Request(|wr| {
            if let Op::Atomic { op, .. } = &mut wr.op {
                *op = AtomicOp::For;
            }
        }),
    ),
    mutant(
        "drops_the_notify_word",
        ("OP-8", "write_notify::rm::plain", "payload byte"),
        Flaw::Request(|wr| {
            if let Op::WriteNotify { src, dst, .. } = wr.op {
                wr.op = Op::Write { src, dst };
            }
        }),
    ),
    mutant(
        "signals_every_request",
        (
            "POST-6",
            "write::rm::unsignalled",
            "expected the record of request",
        ),
        Flaw::Request(|wr| wr.flags |= WrFlags::SIGNALLED),
    ),
    mutant(
        "ignores_the_fence",
        (
            "ORD-2",
            "order::rm_fenced_write_forwards_what_a_read_fetched",
            "payload byte",
        ),
        Flaw::Request(|wr| wr.flags -= WrFlags::FENCE),
    ),
    mutant(
        "ignores_the_hint",
        (
            "GRP-4",
            "groups::hint_is_taken_modulo_the_members",
            "is [0, 0, 0, 0, 0]",
        ),
        Flaw::Request(|wr| wr.target_hint = 0),
    ),
    mutant(
        "lets_a_strong_write_overtake",
        (
            "ORD-1",
            "order::rm_strong_write_lands_after_a_relaxed_one",
            "payload byte",
        ),
        Flaw::List(|wrs| wrs.reverse()),
    ),
    mutant(
        "writes_too_few_bytes",
        (
            "OP-7",
            "operations::longer_remote_length_is_not_read",
            "payload byte",
        ),
        Flaw::Source(|sge, _, _| sge.len -= if sge.len > 8 { 16 } else { 0 }),
    ),
    mutant(
        "writes_past_its_length",
        (
            "OP-7",
            "operations::shorter_remote_length_is_not_read",
            "guard byte",
        ),
        Flaw::Source(|sge, _, _| sge.len += 8),
    ),
    mutant(
        "borrows_inline_data",
        ("OP-18", "write::rm::inline", "payload byte"),
        Flaw::Source(|sge, flags, segments| {
            let holds =
                |info: &&SegInfo| (info.seg.va..info.seg.va + info.seg.len).contains(&sge.addr);
            sge.seg = segments.iter().find(holds).map(|info| info.handle);
            *flags -= WrFlags::INLINE;
        }),
    ),
    mutant(
        "says_eagain_when_full",
        (
            "POST-3",
            "post::rm_send_slots_are_freed_by_polling",
            "expected ENOMEM",
        ),
        Flaw::Refusal(|refusal| Error::new(Status::EAGAIN, "full").at(refusal.index)),
    ),
    mutant(
        "blames_the_head_of_a_list",
        (
            "POST-2",
            "post::rm_send_list_stops_at_the_bad_request",
            "is (0, EINVAL)",
        ),
        Flaw::Refusal(|refusal| refusal.error.at(0)),
    ),
    mutant(
        "cuts_the_immediate_to_32_bits",
        ("OP-2", "send_imm::um::plain", "cr.imm_data"),
        Flaw::Record(|cr| cr.imm_data &= 0xffff_ffff),
    ),
    mutant(
        "cuts_user_ctx_to_32_bits",
        ("CR-1", "read::rm::plain", "expected the record of request"),
        Flaw::Record(|cr| cr.user_ctx &= 0xffff_ffff),
    ),
    mutant(
        "gives_sends_no_length",
        ("CR-6", "write::rc::plain", "cr.completion_len is 0"),
        Flaw::Record(|cr| cr.completion_len *= u32::from(cr.is_recv())),
    ),
    mutant(
        "names_the_wrong_sender",
        (
            "CR-8",
            "import::rm_tells_many_senders_apart",
            "remote_id.id",
        ),
        Flaw::Record(|cr| cr.remote_id.id = cr.local_id),
    ),
    mutant(
        "hides_that_it_is_a_jetty",
        ("CR-2", "send::rm::plain", "CrFlags::JETTY"),
        Flaw::Record(|cr| cr.flags -= CrFlags::JETTY),
    ),
    mutant(
        "truncates_silently",
        ("LEN-1", "send::rm::short_receive", "expected (LOC_LEN_ERR"),
        Flaw::Record(|cr| cr.status = CrStatus::SUCCESS),
    ),
    mutant(
        "calls_no_receive_a_timeout",
        (
            "RNR-1",
            "retry::rm_send_with_rnr_retry_1_gives_up",
            "ended with ACK_TIMEOUT_ERR",
        ),
        Flaw::Record(|cr| {
            if cr.status == CrStatus::RNR_RETRY_CNT_EXC_ERR {
                cr.status = CrStatus::ACK_TIMEOUT_ERR;
            }
        }),
    ),
    mutant(
        "reorders_receives",
        (
            "ORD-4",
            "order::rm_comp_order_keeps_the_receivers_records",
            "6, 8, 7, 9",
        ),
        Flaw::Records(|cr, kept, ready| match cr.imm_data {
            7 if cr.is_recv() => *kept = Some(cr),
            _ => ready.extend([Some(cr), kept.take()].into_iter().flatten()),
        }),
    ),
    mutant(
        "loses_a_marker",
        (
            "ST-8",
            "flush::idle_rm_entering_error_yields_one_marker",
            GAVE_UP,
        ),
        Flaw::Records(|cr, _, ready| ready.extend((!cr.status.is_marker()).then_some(cr))),
    ),
    mutant(
        "repeats_a_marker",
        (
            "ST-8",
            "flush::idle_rc_entering_error_yields_one_marker",
            "an unexpected record",
        ),
        Flaw::Records(|cr, _, ready| ready.extend([cr, cr])),
    ),
    mutant(
        "loses_a_flushed_request",
        (
            "ST-12",
            "flush::jetty_returns_late_posts_in_order_unhandled",
            "is [[0], [2, 3]]",
        ),
        Flaw::Flushed(|count| count.saturating_sub(1)),
    ),
    mutant(
        "calls_a_flushed_request_a_success",
        (
            "ST-10",
            "write::rm::flushed",
            "never ran ended with SUCCESS",
        ),
        Flaw::Record(|cr| {
            if cr.status == CrStatus::WR_FLUSH_ERR && cr.user_ctx != 0 {
                cr.status = CrStatus::SUCCESS;
            }
        }),
    ),
    mutant(
        "always_suspends_on_error",
        (
            "ST-7",
            "states::rm_carries_on_after_a_failure",
            "expected the record of request 1",
        ),
        Flaw::Jetty(|cfg| cfg.jfs.flags |= JfsFlags::ERROR_SUSPEND),
    ),
    mutant(
        "clamps_the_depth",
        (
            "NEW-2",
            "limits::jetty_depth_is_granted_up_to_the_limit",
            MUST_REFUSE,
        ),
        Flaw::Jetty(|cfg| cfg.jfs.depth = cfg.jfs.depth.min(1024)),
    ),
    mutant(
        "overstates_its_inline_size",
        (
            "CAP-4",
            "limits::send_takes_the_most_inline_data",
            "a call was refused",
        ),
        Flaw::Report(|cap| cap.max_jfs_inline_len += 1),
    ),
    mutant(
        "deletes_a_bound_jetty",
        ("DEL-2", "delete::jetty_is_kept_by_its_binding", MUST_REFUSE),
        Flaw::DeleteJetty(|ops, jetty| {
            let _ = ops.unbind_jetty(jetty);
            ops.delete_jetty(jetty)
        }),
    ),
    mutant(
        "rebinds_silently",
        ("IMP-13", "bind::second_target_is_refused", MUST_REFUSE),
        Flaw::Bind(|ops, jetty, target| {
            let _ = ops.unbind_jetty(jetty);
            ops.bind_jetty(jetty, target)
        }),
    ),
    mutant(
        "ignores_solicited_only",
        (
            "JFC-11",
            "jfce::unsolicited_records_raise_no_solicited_event",
            "unexpected completion event",
        ),
        Flaw::Rearm(|ops, jfc, _| ops.rearm_jfc(jfc, false)),
    ),
    mutant(
        "stays_armed",
        (
            "JFC-8",
            "jfce::arming_is_one_shot",
            "unexpected completion event",
        ),
        Flaw::Acknowledged(|ops, jfc| ops.rearm_jfc(jfc, false)),
    ),
    mutant(
        "ignores_the_threshold",
        (
            "EVT-4",
            "async_events::threshold_that_is_already_passed_raises_an_event",
            GAVE_UP,
        ),
        Flaw::ModifyJfr(|_, _, _| Ok(())),
    ),
];

/// Runs the case with exactly this name.
pub(crate) fn outcome(suite: Suite, case: &str) -> Outcome {
    let report = suite
        .picks(true)
        .filter(Filter::new(&format!("{case} !{case}_")))
        .run(|_| {});
    let mut results = report.unwrap().results.into_iter();
    results
        .find(|result| result.case.name() == case)
        .unwrap()
        .outcome
}

fn is_caught(mutant: &Mutant) {
    let case = cases()
        .iter()
        .find(|case| case.name() == mutant.case)
        .expect("no such case");
    assert!(
        case.rules().any(|rule| rule == mutant.rule),
        "{case:?} does not cite {}",
        mutant.rule
    );
    let sound = Suite::new(flawed(Flaw::None)).time_limit(Duration::from_secs(120));
    assert_eq!(outcome(sound, mutant.case), Outcome::Passed);

    let mut suite = Suite::new(flawed(mutant.flaw));
    if mutant.symptom == GAVE_UP {
        suite = suite.time_limit(Duration::from_secs(4));
    }
    match outcome(suite, mutant.case) {
        Outcome::Failed(how) => assert!(how.contains(mutant.symptom), "another failure: {how}"),
        other => panic!("{case:?} missed it: {other}"),
    }
}

pub(crate) fn trials() -> Vec<Trial> {
    let test =
        |mutant: &'static Mutant| trial(&format!("mutant::{}", mutant.name), || is_caught(mutant));
    MUTANTS.iter().map(test).collect()
}
