//! Races between callers and the background thread, on every schedule that loom finds.

mod rig;

use urma_provider_api::prelude::*;
use urma_provider_api::{Cr, EventType};

use self::rig::{Rig, explore};
use crate::net::udp::POLLS_THAT_PARK;
use crate::sync::wait_readable;
use crate::time::Instant;

fn nothing(_: &Rig) {}

fn poll_until_one_more_parks(rig: &Rig) {
    (1..POLLS_THAT_PARK).for_each(|_| _ = rig.poll());
}

#[test]
fn hand_over_a_datagram_is_served_whoever_holds_the_engine() {
    explore(2, nothing, |rig| {
        rig.deliver(0);
        rig.context.counters();
        rig.settle();
    });
}

#[test]
fn hand_over_a_caller_that_blocks_inherits_the_work() {
    explore(1, nothing, |rig| {
        let other = rig.spawn(|rig| _ = rig.context.counters());
        rig.deliver(0);
        rig.context.counters();
        other.join().unwrap();
        rig.settle();
    });
}

#[test]
fn hand_over_a_poller_and_the_thread_make_each_record_once() {
    explore(2, nothing, |rig| {
        rig.deliver(0);
        rig.deliver(0);
        let first = rig.poll();
        rig.settle();
        assert_eq!([first, rig.poll()].concat(), [0, 1]);
    });
}

#[test]
fn a_reliable_send_completes_once_on_each_side_whoever_serves_it() {
    let open_channel = |rig: &Rig| {
        rig.send(10);
        rig.settle();
        assert_eq!(rig.poll(), [4, 10]);
    };
    explore(1, open_channel, |rig| {
        rig.send(11);
        let first = rig.poll();
        rig.settle();
        assert_eq!([first, rig.poll()].concat(), [5, 11]);
        assert_eq!(rig.context.counters().get("retransmissions"), Some(0));
    });
}

#[test]
fn arming_misses_no_completion() {
    explore(2, nothing, |rig| {
        let mut jfcs = [rig.jfc];
        rig.deliver(0);
        rig.context.rearm_jfc(rig.jfc, false).unwrap();
        assert_eq!(rig.context.wait_jfc(rig.jfce, &mut jfcs, None), Ok(1));
        assert_eq!(rig.poll(), [0]);
    });
}

#[test]
fn arming_wakes_a_waiter_whenever_it_falls_asleep() {
    let arm = |rig: &Rig| rig.context.rearm_jfc(rig.jfc, false).unwrap();
    explore(2, arm, |rig| {
        let waiter = rig.spawn(|rig| rig.context.wait_jfc(rig.jfce, &mut [rig.jfc], None));
        rig.deliver(0);
        assert_eq!(waiter.join().unwrap(), Ok(1));
    });
}

#[test]
fn parking_ends_when_the_poller_stops() {
    explore(2, poll_until_one_more_parks, |rig| {
        assert!(rig.poll().is_empty());
        rig.deliver(0);
        rig.settle();
    });
}

#[test]
fn parking_loses_no_timer() {
    explore(2, poll_until_one_more_parks, |rig| {
        assert!(rig.poll().is_empty());
        let faults = "eid_change=1s".parse().unwrap();
        rig.context.set_faults(&faults, 0, Instant::START);
        let fd = rig.context.async_fd().unwrap();
        // As a program does that has the descriptor in its own event loop.
        assert!(wait_readable(Some(fd), None));
        let event = rig.context.get_async_event().unwrap();
        assert_eq!(event.event_type, EventType::EidChange);
    });
}

#[test]
fn shutdown_wakes_a_waiter_and_ends_the_thread() {
    explore(2, nothing, |rig| {
        let waiter = rig.spawn(|rig| rig.context.wait_jfc(rig.jfce, &mut [rig.jfc], None));
        rig.close();
        assert!(waiter.join().unwrap().is_err());
    });
}

#[test]
fn shutdown_races_a_poller_and_a_datagram() {
    explore(1, nothing, |rig| {
        let poller = rig.spawn(|rig| {
            rig.deliver(0);
            rig.context.poll_jfc(rig.jfc, &mut [Cr::default()])
        });
        let received = rig.close().receives_completed;
        assert!(poller.join().unwrap().unwrap_or(0) as u64 <= received);
    });
}

#[test]
fn shutdown_of_a_queue_keeps_the_order_of_other_records() {
    let complete_three = |rig: &Rig| {
        [0, 1, 0].into_iter().for_each(|jfr| rig.deliver(jfr));
        rig.settle();
    };
    explore(2, complete_three, |rig| {
        let poller = rig.spawn(Rig::poll);
        rig.context.delete_jfr(rig.jfrs[1].handle).unwrap();
        let mut seen = poller.join().unwrap();
        seen.retain(|&user_ctx| user_ctx != 2);
        assert_eq!([seen, rig.poll()].concat(), [0, 1]);
    });
}
