//! The safe API on a simulated network, where time passes only inside the provider, and faults that
//! change while a program runs.

use std::sync::Arc;
use std::time::Duration;

use urma::provider::EventType;
use urma::soft::sim::Network;
use urma::{Cr, CrStatus, Jfc, Request, TransMode, Urma};

use crate::support::{PROCESS, Side, bytes, hw, pattern, run, soft};

const DAY: Duration = Duration::from_secs(86_400);
const NEAR: [u8; 4] = [10, 0, 0, 1];
const FAR: [u8; 4] = [10, 0, 0, 2];

fn sides(network: &Network) -> [Side; 2] {
    [NEAR, FAR].map(|ip| {
        let urma = Urma::with_provider(Arc::new(network.node(ip))).unwrap();
        Side::new(&urma, TransMode::Rm)
    })
}

fn set_faults(side: &Side, faults: &str) {
    let soft = side.context.urma().soft().unwrap();
    soft.set_faults(faults.parse().unwrap()).unwrap();
}

#[test]
fn waits_drive_the_network_and_time_out_on_its_clock() {
    let (_shared, network) = (PROCESS.read(), Network::new(1));
    let [a, b] = sides(&network);
    let (peer, remote) = a.reach(&b);
    let write = Request::write(&a.memory, remote.at(0)).to(&peer);
    a.memory.write(0, &pattern(8192, 3));
    a.perform(write);
    assert_eq!(bytes(&b.memory, 0, 8192), pattern(8192, 3));

    let crs = &mut [Cr::default()];
    assert_eq!(a.jfc.wait(crs, DAY), Ok(0));
    assert_eq!(a.context.next_event(DAY), Ok(None));
    let polled = Jfc::polled(&a.context, 8).unwrap();
    assert_eq!(polled.wait(crs, Duration::from_millis(10)), Ok(0));
    assert_eq!(network.elapsed().as_secs(), 2 * DAY.as_secs());

    drop(b);
    assert_eq!(a.attempt(write), CrStatus::ACK_TIMEOUT_ERR);
}

#[test]
fn a_partition_fails_requests_until_it_is_repaired() {
    let (_shared, network) = (PROCESS.read(), Network::new(2));
    let [a, b] = sides(&network);
    let (peer, remote) = a.reach(&b);
    let read = Request::read(&a.memory, remote.at(0)).to(&peer);
    a.perform(read);
    network.partition(NEAR, FAR);
    assert_eq!(a.attempt(read), CrStatus::ACK_TIMEOUT_ERR);
    assert_eq!(network.elapsed().as_secs(), 8);
    network.repair();
    a.perform(read);
}

#[test]
fn a_seed_replays_a_lossy_run_exactly() {
    let _shared = PROCESS.read();
    let [first, again, other] = [3, 3, 4].map(|seed| {
        let network = Network::new(seed);
        let [a, b] = sides(&network);
        let (peer, remote) = a.reach(&b);
        set_faults(&a, "loss=20%,jitter=100us");
        (0..20).for_each(|_| a.perform(Request::write(&a.memory, remote.at(0)).to(&peer)));
        assert!(a.context.counters().get("retransmissions") > Some(0));
        (network.elapsed(), a.context.counters())
    });
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[test]
fn faults_change_under_a_running_program_on_real_sockets_too() {
    run(&soft(), |urma| {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let read = Request::read(&a.memory, remote.at(0)).to(&peer);
        set_faults(&a, "fail=read:2:REM_OPERATION_ERR");
        let statuses = [(); 2].map(|()| a.attempt(read));
        assert_eq!(statuses, [CrStatus::SUCCESS, CrStatus::REM_OPERATION_ERR]);

        set_faults(&a, "port_down=0s");
        let event = a.context.next_event(Duration::MAX).unwrap().unwrap();
        assert_eq!(event.event_type, EventType::PortDown);
        set_faults(&a, "");
        a.perform(read);
    });
    run(&hw(), |urma| assert!(urma.soft().is_none()));
}
