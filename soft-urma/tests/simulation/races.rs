//! Narrow races that few random scenarios hit. Each is tried at every step through its window.

use crate::scenario::Action::{self, *};
use crate::scenario::{self, Addresses, JETTIES, JettySetup, Scenario, Setup, Verb};
use crate::system::run;

const SECOND: u32 = 1_000_000;

fn play(seed: u32, max_len: u32, actions: &[Action]) {
    play_with_timeout(17, seed, max_len, actions);
}

fn play_with_timeout(err_timeout: u8, seed: u32, max_len: u32, actions: &[Action]) {
    let jetty = JettySetup {
        well_known: true,
        error_suspend: false,
        rnr_retry: 7,
        err_timeout,
        min_rnr_timer: 6,
    };
    let setup = Setup {
        seed: seed.into(),
        hosts: 2,
        addresses: Addresses::Loopback,
        mtu: 65_536,
        socket_buffer: 8 << 20,
        max_len,
        weather: Default::default(),
        jetties: [jetty; JETTIES],
    };
    let actions = actions.to_vec();
    let scenario = Scenario { setup, actions };
    println!("{scenario}");
    run(&scenario);
}

/// The longest request from this jetty of host 0 to that of host 1.
fn post(from: usize, to: usize, verb: Verb) -> Action {
    Post(scenario::Post {
        size: 1000,
        ..scenario::Post::plain((0, from), (1, to), verb)
    })
}

#[test]
fn a_new_import_reaches_a_peer_that_restarted_during_a_handshake() {
    for micros in 0..25 {
        for crash in [false, true] {
            let restart = Restart { host: 1, crash };
            let (old, new) = (post(0, 0, Verb::Write), post(1, 0, Verb::Write));
            let race = [Reimport(0), old, Wait(micros), restart, Reimport(0), new];
            play(micros, 100, &race);
            play(micros, 100, &[&[old, Wait(100)], &race[..]].concat());
        }
    }
}

#[test]
fn a_channel_outlasts_a_one_way_partition_for_the_peer_that_heard_it() {
    for micros in [12, 17, 22] {
        for seconds in [14, 16, 29, 31, 59, 61, 74, 76, 89, 91] {
            let (write, partition) = (post(0, 0, Verb::Write), Wait(seconds * SECOND));
            play(seconds, 100, &[write, Wait(micros), Cut(1, 0), partition]);
        }
    }
}

#[test]
fn a_lost_packet_is_repeated_without_the_memory_that_it_borrowed() {
    let (write, read) = (post(0, 0, Verb::Write), post(0, 0, Verb::Read));
    let connect = [write, Wait(1000)];
    let beside = post(1, 0, Verb::Write);
    for upset in [
        [Cut(0, 1), write, UnregisterLocal(0)],
        [Cut(0, 1), write, Fail((0, 0))],
        [Cut(0, 1), write, Replace((0, 0))],
    ] {
        play(
            0,
            40_000,
            &[&connect[..], &upset, &[Poll, Repair, beside]].concat(),
        );
    }
    let upset = [Cut(1, 0), read, Wait(100), UnregisterRemote(0)];
    let after = [Repair, beside];
    play(0, 40_000, &[&connect[..], &upset, &after].concat());
}

#[test]
fn a_receive_survives_a_message_that_is_given_up_halfway() {
    let connect = [post(0, 0, Verb::Add), Wait(1000), Receive((1, 0), 1, false)];
    let give_up = [post(0, 0, Verb::Send), Wait(7), Fail((0, 0)), Wait(1000)];
    play(0, 1_300_000, &[&connect[..], &give_up].concat());
}

#[test]
fn a_target_that_takes_its_receive_back_does_not_put_the_timeout_off() {
    let connect = [post(0, 0, Verb::Add), Wait(1000), Receive((1, 0), 1, false)];
    let half = [post(0, 0, Verb::Send), Wait(7), Cut(0, 1)];
    let actions = [&connect[..], &half, &[Wait(70 * SECOND), Poll]].concat();
    play_with_timeout(24, 0, 1_300_000, &actions);
}
