//! Datagrams per operation, and goodput by loss rate.

use std::time::Duration;

use urma::soft::sim::Network;
use urma::{AtomicOp, Request};

use crate::node::{DEPTH, MIB, Node};

/// Two nodes that have met, so that no handshake is counted.
fn acquainted(network: &Network, ips: [&str; 2]) -> [Node; 2] {
    let [a, b] = ips.map(|ip| Node::new(network, ip));
    let (peer, remote) = a.reach(&b);
    a.perform(
        Request::write(a.memory.slice(..8), remote.at(0)).to(&peer),
        1,
    );
    network.advance(Duration::from_millis(1));
    [a, b]
}

fn datagrams_in(nodes: [&Node; 2], work: impl FnOnce()) -> u64 {
    let sent = || {
        nodes
            .iter()
            .map(|node| node.count("datagrams_sent"))
            .sum::<u64>()
    };
    let before = sent();
    work();
    sent() - before
}

const LOOPBACK: [&str; 2] = ["127.0.0.1", "127.0.0.1"];
const ETHERNET: [&str; 2] = ["10.0.0.1", "10.0.0.2"];

#[test]
fn a_small_operation_takes_one_datagram_each_way() {
    let network = Network::new(1);
    let [a, b] = &acquainted(&network, ETHERNET);
    let (peer, remote) = a.reach(b);
    let word = a.memory.slice(..8);
    a.perform(Request::write(word, remote.at(0)).to(&peer), 1);
    for request in [
        Request::write(word, remote.at(0)),
        Request::read(word, remote.at(0)),
        Request::atomic(AtomicOp::Fadd, word, remote.at(0), 1),
    ] {
        assert_eq!(
            datagrams_in([a, b], || (0..100)
                .for_each(|_| a.perform(request.to(&peer), 1))),
            200
        );
    }
}

/// UMQ's example stops its jetty 100 µs after replying, whether or not its peer has run meanwhile.
#[test]
fn a_first_reply_leaves_without_waiting_for_the_peer() {
    let network = Network::new(1);
    let [a, b] = &ETHERNET.map(|ip| Node::new(&network, ip));
    let ((to_b, remote), (to_a, _)) = (a.reach(b), b.reach(a));
    let word = a.memory.slice(..8);
    a.perform(Request::write(word, remote.at(0)).to(&to_b), 1);
    a.jetty.post_recv(word, 0).unwrap();
    network.partition_one_way(a.ip, b.ip);
    let reply = Request::send(b.memory.slice(..8)).to(&to_a);
    b.jetty.post(reply).unwrap();
    assert!(a.next_record().is_recv());
}

#[test]
fn in_a_ping_pong_answers_ride_on_the_replies() {
    let network = Network::new(2);
    let [a, b] = &acquainted(&network, ETHERNET);
    let turns = [(a, b, a.reach(b).0), (b, a, b.reach(a).0)];
    let play = |rounds: usize| {
        for (from, to, peer) in turns.iter().cycle().take(2 * rounds) {
            to.jetty.post_recv(to.memory.slice(..8), 0).unwrap();
            from.jetty
                .post(Request::send(from.memory.slice(..8)).to(peer))
                .unwrap();
            while !to.next_record().is_recv() {}
        }
    };
    play(5);
    assert_eq!(datagrams_in([a, b], || play(100)), 200);
}

#[test]
fn small_requests_posted_one_at_a_time_share_datagrams() {
    let network = Network::new(3);
    let [a, b] = &acquainted(&network, LOOPBACK);
    let (peer, remote) = a.reach(b);
    let request = Request::write(a.memory.slice(..8), remote.at(0)).to(&peer);
    a.perform(request, 1);
    let datagrams = datagrams_in([a, b], || a.perform(request, DEPTH));
    assert!(
        datagrams <= 12,
        "{datagrams} datagrams for {DEPTH} requests"
    );
}

#[test]
fn a_large_transfer_fills_its_datagrams() {
    for (ips, payload) in [(LOOPBACK, 65_507), (ETHERNET, 1472)] {
        let network = Network::new(4);
        let [a, b] = &acquainted(&network, ips);
        let (peer, remote) = a.reach(b);
        for request in [
            Request::write(&a.memory, remote.at(0)),
            Request::read(&a.memory, remote.at(0)),
        ] {
            let datagrams = datagrams_in([a, b], || a.perform(request.to(&peer), 8));
            let least = (8 * MIB / payload) as u64;
            println!("{datagrams} datagrams where {least} would hold the bytes");
            assert!(datagrams <= least + least / 10 + 32);
        }
    }
}

/// The share of a 10 Gbit/s link, with a round trip of 40 µs, that WRITEs fill with payload.
fn goodput(ips: [&str; 2], loss: u32) -> f64 {
    const WRITES: u32 = 12;
    let network = Network::new(5);
    network.set_latency(Duration::from_micros(20));
    let [a, b] = &acquainted(&network, ips);
    let (peer, remote) = a.reach(b);
    [a, b]
        .iter()
        .for_each(|node| node.set_faults(&format!("rate=10gbit,loss={loss}%")));
    let start = network.elapsed();
    a.perform(Request::write(&a.memory, remote.at(0)).to(&peer), WRITES);
    f64::from(WRITES) * MIB as f64 * 8.0 / 10e9 / (network.elapsed() - start).as_secs_f64()
}

#[test]
fn goodput_falls_little_more_than_the_loss() {
    for ips in [LOOPBACK, ETHERNET] {
        for (loss, least) in [(0, 0.93), (1, 0.85), (5, 0.6)] {
            let goodput = goodput(ips, loss);
            println!("{ips:?} at {loss}% loss: {goodput:.3}");
            assert!(goodput >= least);
        }
    }
}

#[test]
fn an_idle_pair_sends_nothing() {
    let network = Network::new(6);
    let [a, b] = &acquainted(&network, ETHERNET);
    assert_eq!(
        datagrams_in([a, b], || network.advance(Duration::from_secs(3600))),
        0
    );
}

#[test]
fn a_slow_peer_is_probed_only_as_often_as_err_timeout_needs() {
    // The codes are 8 s and 128 ms.
    for (err_timeout, probes) in [(17, 0..=10), (0, 20..=40)] {
        let network = Network::new(1);
        let client = Node::with(&network, "10.0.0.1", |jetty| jetty.err_timeout(err_timeout));
        let server = Node::new(&network, "10.0.0.2");
        let (target, remote) = client.reach(&server);
        let write = Request::write(client.memory.slice(..8), remote.at(0)).to(&target);
        client.perform(write, 1);
        network.set_latency(std::time::Duration::from_millis(50));
        (0..10).for_each(|_| client.perform(write, 1));
        let before = client.count("probes");
        (0..10).for_each(|_| client.perform(write, 1));
        let sent = client.count("probes") - before;
        assert!(probes.contains(&sent), "{sent} probes");
    }
}

#[test]
fn many_slow_servers_do_not_flood_a_reader_with_probes() {
    const LEN: usize = 16_000;
    let network = Network::new(1);
    network.set_socket_buffer(212_992);
    network.set_latency(Duration::from_millis(25));
    let reader = Node::new(&network, "10.0.0.1");
    let servers: Vec<_> = (0..48)
        .map(|index| Node::new(&network, &format!("10.0.1.{}", index + 1)))
        .collect();
    let remotes: Vec<_> = servers.iter().map(|server| reader.reach(server)).collect();
    let read_all = || {
        for (index, (target, remote)) in remotes.iter().enumerate() {
            let place = reader.memory.slice(index * LEN..(index + 1) * LEN);
            reader
                .jetty
                .post(Request::read(place, remote.at(0)).to(target))
                .unwrap();
        }
        for _ in &remotes {
            assert_eq!(reader.next_record().status, urma::CrStatus::SUCCESS);
        }
        ["datagrams_sent", "probes"]
            .map(|name| servers.iter().map(|node| node.count(name)).sum::<u64>())
    };
    // The first round teaches them the round trip, and their share of the buffer.
    let (before, after) = (read_all(), read_all());
    let (sent, probes) = (after[0] - before[0], after[1] - before[1]);
    assert!(
        probes < sent / 4,
        "{probes} of {sent} datagrams were probes"
    );
}
