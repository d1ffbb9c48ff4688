//! A request that has its record stays as it ended (TMO-8), and its timeout comes on time.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use urma::soft::sim::Network;
use urma::{AtomicOp, Cr, CrStatus, Jetty, JettyState, Payload, RemoteSegment, Request};

use crate::node::Node;

const SECOND: Duration = Duration::from_secs(1);

/// Makes a request that leaves a mark on its target: a changed first word, or a receive record.
type Verb = for<'a> fn(&'a Node, &'a RemoteSegment) -> Request<'a>;

const VERBS: [Verb; 6] = [
    |from, to| Request::write(from.memory.slice(..8), to.at(0)),
    |from, to| Request::write(&from.memory, to.at(0)),
    |from, to| Request::write_imm(from.memory.slice(..8), to.at(0), 1),
    |from, to| Request::atomic(AtomicOp::Fadd, from.memory.slice(8..16), to.at(0), 1),
    |from, _| Request::send(from.memory.slice(..8)),
    |from, _| Request::send(from.memory.slice(..100_000)),
];

/// Two nodes that have met. The second has a receive posted.
fn pair(network: &Network, ips: [&str; 2], err_timeout: u8) -> [Node; 2] {
    let [a, b] = ips.map(|ip| Node::with(network, ip, |jetty| jetty.err_timeout(err_timeout)));
    let (peer, remote) = a.reach(&b);
    a.perform(
        Request::write(a.memory.slice(..8), remote.at(0)).to(&peer),
        1,
    );
    a.fill(3);
    b.jetty.post_recv(&b.memory, 0).unwrap();
    network.advance(SECOND);
    [a, b]
}

#[track_caller]
fn assert_untouched(node: &Node) {
    assert_eq!(node.memory.words()[0].load(SeqCst), 0);
    assert_eq!(node.count("receives_completed"), 0);
}

#[test]
fn a_request_that_timed_out_is_never_sent_again() {
    for ips in [["10.0.0.1", "10.0.0.2"], ["127.0.0.1", "127.0.0.2"]] {
        for (verb, partition) in VERBS
            .into_iter()
            .flat_map(|verb| [0, 12, 100].map(|seconds| (verb, seconds * SECOND)))
        {
            let network = Network::new(1);
            let [a, b] = &pair(&network, ips, 17);
            let (peer, remote) = a.reach(b);
            network.partition(a.ip, b.ip);
            assert_eq!(
                a.attempt(verb(a, &remote).to(&peer)),
                CrStatus::ACK_TIMEOUT_ERR
            );
            network.advance(partition);
            network.repair();
            a.perform(
                Request::read(a.memory.slice(16..24), remote.at(0)).to(&peer),
                1,
            );
            network.advance(5 * SECOND);
            assert_untouched(b);
        }
    }
}

#[test]
fn a_flushed_request_leaves_a_channel_that_another_queue_goes_on_using() {
    for verb in VERBS {
        // The other queue's first packet is lost, so the target may be holding the flushed one.
        for is_held in [false, true] {
            let network = Network::new(1);
            let [a, b] = &pair(&network, ["10.0.0.1", "10.0.0.2"], 17);
            let (peer, remote) = a.reach(b);
            let other = Jetty::builder(&a.jfc, a.jetty.jfr()).build().unwrap();
            let bytes = 7u64.to_ne_bytes();
            let beside = Request::write(Payload::inline(&bytes), remote.at(200_000)).to(&peer);
            a.perform(beside, 1);
            network.partition(a.ip, b.ip);
            other.post(beside).unwrap();
            if is_held {
                network.repair();
                network.partition_one_way(b.ip, a.ip);
            }
            a.jetty.post(verb(a, &remote).to(&peer)).unwrap();
            network.advance(SECOND);
            a.jetty.set_state(JettyState::Error).unwrap();
            assert_eq!(a.next_record().status, CrStatus::WR_FLUSH_ERR);
            assert_eq!(a.next_record().status, CrStatus::WR_FLUSH_ERR_DONE);

            network.repair();
            assert_eq!(a.next_record().status, CrStatus::SUCCESS);
            network.advance(60 * SECOND);
            assert_untouched(b);
        }
    }
}

#[test]
fn a_failed_write_that_was_only_slow_does_not_overwrite_a_later_one() {
    let network = Network::new(1);
    let [a, b] = &pair(&network, ["10.0.0.1", "10.0.0.2"], 0);
    let (peer, remote) = a.reach(b);
    let write = |value: u64| {
        a.attempt(Request::write(Payload::inline(&value.to_ne_bytes()), remote.at(0)).to(&peer))
    };
    assert_eq!(write(1), CrStatus::SUCCESS);
    network.set_latency(40 * SECOND);
    assert_eq!(write(2), CrStatus::ACK_TIMEOUT_ERR);
    network.set_latency(Duration::from_micros(5));
    network.advance(20 * SECOND);
    assert_eq!(write(3), CrStatus::SUCCESS);
    network.advance(60 * SECOND);
    assert_eq!(b.memory.words()[0].load(SeqCst), 3);
}

#[test]
fn the_peers_own_traffic_does_not_postpone_a_timeout() {
    let network = Network::new(1);
    let a = Node::with(&network, "10.0.0.1", |jetty| jetty.err_timeout(0));
    let b = Node::new(&network, "10.0.0.2");
    let ((to_b, of_b), (to_a, of_a)) = (a.reach(&b), b.reach(&a));
    let there = Request::write(a.memory.slice(..8), of_b.at(0)).to(&to_b);
    let back = Request::write(b.memory.slice(..8), of_a.at(8)).to(&to_a);
    a.perform(there, 1);
    b.perform(back, 1);
    network.advance(SECOND);

    network.partition_one_way(a.ip, b.ip);
    let start = network.elapsed();
    a.jetty.post(there).unwrap();
    let mut crs = [Cr::default()];
    while a.jfc.wait(&mut crs, Duration::from_millis(10)) == Ok(0) {
        b.jetty.post(back).unwrap();
    }
    assert_eq!(crs[0].status, CrStatus::ACK_TIMEOUT_ERR);
    assert_eq!((network.elapsed() - start).as_millis(), 128);
}
