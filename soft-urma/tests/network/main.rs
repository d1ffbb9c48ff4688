//! The provider on real sockets, in real processes, across real network namespaces.
//!
//! Each case runs in a process of its own, which is this program again, as are its peers.

mod dissector;
mod kernel;
mod lab;
mod links;
mod load;
mod node;
mod peer;
mod process;
mod variables;

use std::time::Duration;

use libtest_mimic::{Arguments, Trial};

use crate::lab::Needs::{self, Firewall, Ipv6, Loopback, Tshark, Veth};

/// Makes this program one case, or one peer.
const ROLE: &str = "NETWORK_TEST_ROLE";
/// Ends a case that hangs.
const TIME_LIMIT: Duration = Duration::from_secs(300);
const SOAK: &str = "load::soak";

macro_rules! cases {
    ($($module:ident::$name:ident $([$($needs:ident),*])?,)*) => {
        &[$((
            concat!(stringify!($module), "::", stringify!($name)),
            &[$($($needs),*)?],
            $module::$name,
        ),)*]
    };
}

type Case = (&'static str, &'static [Needs], fn());

const CASES: &[Case] = cases![
    links::ipv4_mtu_1280[Veth],
    links::ipv4_mtu_1500[Veth],
    links::ipv6_mtu_1280[Veth, Ipv6],
    links::ipv6_mtu_1500[Veth, Ipv6],
    links::ipv4_with_firewall_drops[Veth, Firewall],
    links::ipv6_with_firewall_drops[Veth, Ipv6, Firewall],
    links::a_closed_firewall_times_out_and_an_opened_one_recovers[Veth, Firewall],
    links::the_mtu_shrinks_under_a_channel[Veth, Ipv6],
    links::a_firewall_drops_long_datagrams[Veth, Firewall],
    links::a_um_message_passes_a_loopback_with_a_small_mtu[Loopback],
    links::the_kernel_refuses_gso[Veth],
    links::the_device_refuses_gso[Veth],
    links::the_kernel_predates_gso[Veth],
    links::a_peer_is_killed_in_mid_transfer[Veth],
    links::a_peer_restarts_on_the_same_ports[Veth],
    load::thirty_two_senders_and_a_stock_buffer_on_veth[Veth],
    load::thirty_two_senders_and_a_stock_buffer_on_loopback[Loopback],
    load::a_reader_of_thirty_two_servers_with_a_stock_buffer[Veth],
    load::everything_on_one_core[Veth],
    load::soak[Veth, Firewall],
    process::exiting_after_a_receive_still_answers_the_sender,
    process::a_forked_child_exits_without_a_trace,
    process::an_idle_context_never_wakes,
    process::descriptors_close_on_exec_and_none_leak,
    process::a_released_id_is_free_while_another_thread_spawns,
    variables::link_faults_strike_and_the_counters_show_it,
    variables::a_run_prints_its_seed_unless_it_has_one,
    variables::delay_rate_and_partitions_take_their_time,
    variables::api_faults_strike_and_the_log_names_them,
    variables::the_device_fails_with_its_events,
    variables::every_counter_is_documented,
    dissector::every_golden_field_is_shown[Tshark],
    dissector::the_capture_of_a_run_tells_its_story[Tshark],
];

fn main() {
    match std::env::var(ROLE) {
        Ok(role) => play(&role),
        Err(_) => {
            let trials = CASES.iter().map(|&(name, needs, _)| {
                let ignored = name == SOAK || !needs.iter().all(|need| need.is_met());
                let isolate = needs.iter().any(|need| !matches!(need, Tshark));
                Trial::test(name, move || lab::run_case(name, isolate)).with_ignored_flag(ignored)
            });
            libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit()
        }
    }
}

fn play(role: &str) {
    let Some((.., case)) = CASES.iter().find(|(name, ..)| *name == role) else {
        return peer::play(role);
    };
    let limit = match role {
        SOAK => TIME_LIMIT + load::SOAK_TIME,
        _ => TIME_LIMIT,
    };
    kernel::die_after(limit);
    case();
}
