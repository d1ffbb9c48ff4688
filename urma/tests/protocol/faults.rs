//! Each injected fault, as a program sees it. All are set on contexts that are already running.

use std::time::Duration;

use urma::provider::{EventType, PortState};
use urma::soft::sim::Network;
use urma::{AtomicOp, CrStatus, Jfc, RemoteSegment, Request, Status, Target};

use crate::node::{MIB, Node, RNR_DELAY};

const MS: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

struct Pair {
    network: Network,
    client: Node,
    server: Node,
    imports: (Target, RemoteSegment),
}

impl Pair {
    fn new(seed: u64) -> Self {
        let network = Network::new(seed);
        let [client, server] = ["10.0.0.1", "10.0.0.2"].map(|ip| Node::new(&network, ip));
        let pair = Self {
            imports: client.reach(&server),
            network,
            client,
            server,
        };
        pair.write(8);
        pair
    }

    /// How a WRITE of `len` bytes ends, and how long it takes.
    fn write(&self, len: usize) -> (CrStatus, Duration) {
        let ((target, remote), start) = (&self.imports, self.network.elapsed());
        let write = Request::write(self.client.memory.slice(..len), remote.at(0));
        let status = self.client.attempt(write.to(target));
        (status, self.network.elapsed() - start)
    }

    #[track_caller]
    fn assert_write_takes(&self, len: usize, least: Duration, most: Duration) {
        let (status, time) = self.write(len);
        assert_eq!(status, CrStatus::SUCCESS);
        assert!((least..=most).contains(&time), "{time:?}");
    }

    fn next_event(&self) -> EventType {
        let event = self.client.context.next_event(HOUR).unwrap();
        event.unwrap().event_type
    }
}

#[test]
fn random_faults_strike_while_they_are_set_and_damage_no_data() {
    for (faults, counter, at_sender) in [
        ("loss=5%", "datagrams_dropped_by_faults", true),
        ("dup=5%", "duplicate_datagrams", false),
        ("corrupt=5%", "corrupt_datagrams", false),
        // What is overtaken looks lost at first.
        ("reorder=5%", "retransmissions", true),
        ("jitter=100us", "retransmissions", true),
    ] {
        let pair = Pair::new(1);
        let count = || [&pair.server, &pair.client][usize::from(at_sender)].count(counter);
        assert_eq!(count(), 0, "{faults}");
        pair.client.fill(3);
        pair.client.set_faults(faults);
        assert_eq!(pair.write(MIB).0, CrStatus::SUCCESS, "{faults}");
        assert!(pair.client.bytes() == pair.server.bytes(), "{faults}");

        pair.client.set_faults("");
        pair.network.advance(MS);
        let struck = count();
        pair.write(MIB);
        assert!(struck > 0 && count() == struck, "{faults}: {struck}");
    }
}

#[test]
fn corruption_is_caught_on_loopback_too() {
    let network = Network::new(1);
    let [client, server] = ["127.0.0.1"; 2].map(|ip| Node::new(&network, ip));
    let (target, remote) = client.reach(&server);
    client.fill(3);
    client.set_faults("corrupt=30%");
    let write = Request::write(client.memory.slice(..), remote.at(0));
    client.perform(write.to(&target), 1);
    assert!(client.bytes() == server.bytes() && server.count("corrupt_datagrams") > 0);
}

#[test]
fn a_seed_replays_a_run_and_another_does_not() {
    let run = |network_seed, faults| {
        let pair = Pair::new(network_seed);
        pair.client.set_faults(faults);
        (pair.write(MIB / 4), pair.client.context.counters())
    };
    let faults = "loss=10%,jitter=50us";
    assert_eq!(run(1, faults), run(1, faults));
    assert_ne!(run(1, faults), run(2, faults));
    assert_ne!(run(1, "loss=10%,seed=1"), run(1, "loss=10%,seed=2"));
}

#[test]
fn delay_and_rate_set_the_time_of_a_request() {
    let pair = Pair::new(1);
    pair.client.set_faults("delay=3ms");
    pair.assert_write_takes(8, 3 * MS, 3 * MS + MS / 10);
    // 1 MiB is 84 ms at this rate, without headers.
    pair.client.set_faults("rate=100mbit");
    pair.assert_write_takes(MIB, 84 * MS, 110 * MS);
}

#[test]
fn a_partition_cuts_off_its_peer_for_its_time() {
    let pair = Pair::new(1);
    pair.client.set_faults("partition=0@10.0.0.3");
    pair.assert_write_takes(8, Duration::ZERO, MS);
    pair.client.set_faults("partition=10ms+80ms@10.0.0.2");
    pair.assert_write_takes(8, Duration::ZERO, MS);
    pair.network.advance(10 * MS);
    pair.assert_write_takes(8, 79 * MS, 100 * MS);
    pair.client.set_faults("partition=0");
    assert_eq!(pair.write(8).0, CrStatus::ACK_TIMEOUT_ERR);
}

#[test]
fn after_a_one_way_partition_a_failed_write_has_still_landed() {
    let pair = Pair::new(1);
    pair.client.fill(3);
    (pair.network).partition_one_way(pair.server.ip, pair.client.ip);
    assert_eq!(pair.write(8).0, CrStatus::ACK_TIMEOUT_ERR);
    assert_eq!(pair.client.bytes()[..8], pair.server.bytes()[..8]);
    pair.network.repair();
    assert_eq!(pair.write(8).0, CrStatus::SUCCESS);
}

#[test]
fn the_nth_request_of_its_kind_fails_and_has_no_effect() {
    for (index, kind) in ["send", "write", "read", "atomic"].into_iter().enumerate() {
        let Pair { client, server, .. } = &Pair::new(1);
        let ((target, remote), local) = (client.reach(server), client.memory.slice(..8));
        let requests = [
            Request::send(local),
            Request::write(local, remote.at(8)),
            Request::read(local, remote.at(8)),
            Request::atomic(AtomicOp::Fadd, local, remote.at(0), 1),
        ];
        client.set_faults(&format!("fail={kind}:2:REM_OPERATION_ERR"));
        for (round, which) in (1..=3).flat_map(|round| (0..4).map(move |which| (round, which))) {
            server
                .jetty
                .post_recv(server.memory.slice(64..72), 0)
                .unwrap();
            let expected = match (round, which) == (2, index) {
                true => CrStatus::REM_OPERATION_ERR,
                false => CrStatus::SUCCESS,
            };
            assert_eq!(client.attempt(requests[which].to(&target)), expected);
        }
        let effects = [server.count("receives_completed"), server.bytes()[0].into()];
        assert_eq!(
            effects,
            ["send", "atomic"].map(|k| 3 - u64::from(k == kind))
        );
    }
}

#[test]
fn the_nth_receive_fails_and_so_does_its_message() {
    let Pair { client, server, .. } = &Pair::new(1);
    let (target, _) = client.reach(server);
    server.set_faults("fail=recv:2:LOC_ACCESS_ERR");
    let outcomes = [(); 3].map(|()| {
        server.jetty.post_recv(server.memory.slice(..8), 0).unwrap();
        let sent = client.attempt(Request::send(client.memory.slice(..8)).to(&target));
        (sent, server.next_record().status)
    });
    let fine = (CrStatus::SUCCESS, CrStatus::SUCCESS);
    let failed = (CrStatus::REM_OPERATION_ERR, CrStatus::LOC_ACCESS_ERR);
    assert_eq!(outcomes, [fine, failed, fine]);
}

#[test]
fn forced_rnr_costs_retries_although_a_receive_is_posted() {
    let pair = Pair::new(1);
    let (client, server, start) = (&pair.client, &pair.server, pair.network.elapsed());
    let (target, _) = client.reach(server);
    server.jetty.post_recv(server.memory.slice(..8), 0).unwrap();
    server.set_faults("rnr=3");
    client.perform(Request::send(client.memory.slice(..8)).to(&target), 1);
    assert_eq!(client.count("rnr_retries"), 3);
    assert!(pair.network.elapsed() - start >= 3 * RNR_DELAY);
}

#[test]
fn the_port_goes_down_and_up_with_its_events() {
    let pair = Pair::new(1);
    let context = &pair.client.context;
    let port = || context.urma().query_device(context.device()).unwrap().ports[0].state;
    let start = pair.network.elapsed();
    pair.client.set_faults("port_down=1s+500ms");
    assert_eq!(port(), PortState::Active);
    assert_eq!(pair.next_event(), EventType::PortDown);
    assert_eq!(pair.network.elapsed() - start, 1000 * MS);
    assert_eq!(port(), PortState::Down);
    pair.assert_write_takes(8, 500 * MS, 600 * MS);
    assert_eq!(pair.next_event(), EventType::PortActive);

    pair.client.set_faults("port_down=0");
    assert_eq!(pair.next_event(), EventType::PortDown);
    assert_eq!(pair.write(8).0, CrStatus::ACK_TIMEOUT_ERR);
    pair.client.set_faults("");
    assert_eq!(pair.next_event(), EventType::PortActive);
    assert_eq!(pair.write(8).0, CrStatus::SUCCESS);
}

#[test]
fn waiting_for_an_event_takes_virtual_time() {
    let pair = Pair::new(1);
    let start = pair.network.elapsed();
    assert_eq!(pair.client.context.next_event(2000 * MS), Ok(None));
    assert_eq!((pair.network.elapsed() - start).as_secs(), 2);
}

#[test]
fn a_fatal_error_ends_all_work_for_good() {
    let pair = Pair::new(1);
    let client = &pair.client;
    client.jetty.post_recv(client.memory.slice(..8), 7).unwrap();
    client.set_faults("fatal=10ms");
    assert_eq!(pair.next_event(), EventType::DevFatal);
    let cr = client.next_record();
    assert_eq!((cr.status, cr.user_ctx), (CrStatus::WR_FLUSH_ERR, 7));
    assert_eq!(client.next_record().status, CrStatus::WR_FLUSH_ERR_DONE);
    client.set_faults("");
    let refused = Jfc::polled(&client.context, 16).unwrap_err();
    assert_eq!(refused.status(), Status::FAIL);
    assert!(refused.reason().contains("DEV_FATAL"));
}

#[test]
fn faults_that_are_out_of_range_change_nothing() {
    let pair = Pair::new(1);
    let mut faults = urma::soft::Faults::default();
    faults.loss = 101.0;
    let refused = pair.client.provider.set_faults(faults).unwrap_err();
    assert!(refused.reason().contains("`loss` must be from 0% to 100%"));
    pair.assert_write_takes(8, Duration::ZERO, MS);
}
