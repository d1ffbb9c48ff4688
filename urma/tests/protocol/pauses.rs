//! Processes that are stopped for a while, as by Ctrl-Z or a debugger.

use std::time::Duration;

use urma::soft::sim::Network;
use urma::{CrStatus, Request};

use crate::node::{MIB, Node};

const MS: Duration = Duration::from_millis(1);

fn pair(network: &Network) -> [Node; 2] {
    ["10.0.0.1", "10.0.0.2"].map(|ip| Node::with(network, ip, |jetty| jetty.err_timeout(0)))
}

#[test]
fn every_pause_of_both_processes_is_forgiven() {
    let network = Network::new(1);
    let [client, server] = &pair(&network);
    let (peer, _) = client.reach(server);
    client
        .jetty
        .post(Request::send(client.memory.slice(..8)).to(&peer))
        .unwrap();
    for seconds in [1, 1, 1, 100, 1, 10_000] {
        network.advance(30 * MS);
        network.pause(server.ip);
        network.advance(30 * MS);
        network.pause(client.ip);
        network.advance(1000 * seconds * MS);
        network.resume(client.ip);
        network.advance(30 * MS);
        network.resume(server.ip);
    }
    server.jetty.post_recv(&server.memory, 0).unwrap();
    assert_eq!(client.next_record().status, CrStatus::SUCCESS);
}

#[test]
fn a_peer_on_this_host_may_wait_for_a_core_for_longer_than_the_shortest_timeout() {
    for (pause, status) in [(900, CrStatus::SUCCESS), (1100, CrStatus::ACK_TIMEOUT_ERR)] {
        for has_met in [false, true] {
            let network = Network::new(1);
            let [client, server] = &["127.0.0.1", "127.0.0.2"]
                .map(|ip| Node::with(&network, ip, |jetty| jetty.err_timeout(0)));
            let (peer, remote) = client.reach(server);
            let write = Request::write(client.memory.slice(..8), remote.at(0)).to(&peer);
            client.perform(write, has_met.into());
            network.pause(server.ip);
            client.jetty.post(write).unwrap();
            network.advance(pause * MS);
            network.resume(server.ip);
            assert_eq!(client.next_record().status, status);
        }
    }
}

#[test]
fn a_client_may_sit_at_a_breakpoint_in_the_middle_of_any_request() {
    for (seconds, micros) in [100, 86_400]
        .into_iter()
        .flat_map(|seconds| [3, 12, 22, 27, 33].map(|micros| (seconds, micros)))
    {
        let network = Network::new(1);
        let [client, server] = &pair(&network);
        let (peer, remote) = client.reach(server);
        client.fill(3);
        let half = MIB / 2;
        server
            .jetty
            .post_recv(server.memory.slice(..half), 0)
            .unwrap();
        for request in [
            Request::send(client.memory.slice(..half)),
            Request::read(client.memory.slice(half..), remote.at(0)),
        ] {
            client.jetty.post(request.to(&peer)).unwrap();
            network.advance(Duration::from_micros(micros));
            network.pause(client.ip);
            network.advance(Duration::from_secs(seconds));
            network.resume(client.ip);
            assert_eq!(
                client.next_record().status,
                CrStatus::SUCCESS,
                "{seconds} s after {micros} µs"
            );
        }
        assert_eq!(server.next_record().completion_len as usize, half);
        let bytes = client.bytes();
        assert!(bytes[..half] == bytes[half..]);
    }
}

#[test]
fn a_client_that_dies_halfway_through_a_message_does_not_keep_its_receive() {
    let network = Network::new(1);
    let [dying, server] = &pair(&network);
    let other = Node::new(&network, "10.0.0.3");
    let ((from_dying, _), (from_other, _)) = (dying.reach(server), other.reach(server));
    server.jetty.post_recv(&server.memory, 0).unwrap();
    dying
        .jetty
        .post(Request::send(&dying.memory).to(&from_dying))
        .unwrap();
    network.advance(Duration::from_micros(27));
    network.crash(dying.ip);
    other.perform(Request::send(other.memory.slice(..8)).to(&from_other), 1);
    assert!((30..=61).contains(&network.elapsed().as_secs()));
    assert_eq!(server.next_record().completion_len, 8);
}
