//! Paths that are narrower or longer than they seem.

use std::sync::Arc;
use std::time::Duration;

use urma::Request;
use urma::soft::Config;
use urma::soft::sim::Network;

use crate::log;
use crate::node::{MIB, Node};

/// WRITEs a MiB and READs it back, and checks both.
fn exchange(a: &Node, b: &Node, seed: u8) {
    let (peer, remote) = a.reach(b);
    a.fill(seed);
    a.perform(Request::write(&a.memory, remote.at(0)).to(&peer), 1);
    assert!(a.bytes() == b.bytes());
    b.fill(seed + 2);
    a.perform(Request::read(&a.memory, remote.at(0)).to(&peer), 1);
    assert!(a.bytes() == b.bytes());
}

#[test]
fn a_path_that_drops_long_datagrams_is_measured_and_named() {
    log::start();
    for (ips, local, path, found, faults) in [
        (["10.0.0.1", "10.0.0.2"], 9000, 1500, 1500, ""),
        (["10.0.0.1", "10.0.0.2"], 1500, 1420, 1400, "loss=5%"),
        (["10.0.0.1", "10.0.0.2"], 1500, 576, 540, ""),
        (["fd00::1", "fd00::2"], 1500, 1280, 1280, ""),
        (
            ["127.0.0.1", "127.0.0.2"],
            65_536,
            1500,
            1500,
            "loss=5%,reorder=5%",
        ),
    ] {
        for has_worked in [false, true] {
            let network = Network::new(1);
            network.set_mtu(local);
            let [a, b] = &ips.map(|ip| Node::with(&network, ip, |jetty| jetty.err_timeout(0)));
            [a, b].iter().for_each(|node| node.set_faults(faults));
            if has_worked {
                exchange(a, b, 3);
            }
            network.set_path_mtu(path);
            exchange(a, b, 7);
            let (lines, advice) = (log::take(), format!("set SOFT_URMA_MTU={found}"));
            assert!(
                lines.iter().any(|line| line.ends_with(&advice)),
                "{lines:?}"
            );
        }
    }
}

#[test]
fn long_datagrams_come_back_when_the_path_does() {
    let network = Network::new(1);
    let [a, b] = &["127.0.0.1", "127.0.0.2"].map(|ip| Node::new(&network, ip));
    network.set_path_mtu(1500);
    exchange(a, b, 3);
    network.set_path_mtu(65_536);
    network.advance(Duration::from_secs(2));
    exchange(a, b, 5);
    let before = a.count("datagrams_sent");
    exchange(a, b, 7);
    assert!(a.count("datagrams_sent") - before < 40);
}

#[test]
fn with_its_mtu_set_a_narrow_path_loses_nothing() {
    let network = Network::new(1);
    network.set_path_mtu(1000);
    let [a, b] = &[1, 2].map(|last| {
        let mut config = Config::default();
        config.addrs = vec![[10, 0, 0, last].into()];
        config.set("SOFT_URMA_MTU", " 1000 ").unwrap();
        Node::on(Arc::new(network.node_with(config)), |jetty| jetty)
    });
    exchange(a, b, 3);
    assert_eq!([a, b].map(|node| node.count("retransmissions")), [0, 0]);
}

#[test]
fn the_handshake_does_not_use_up_the_first_requests_timeout() {
    let network = Network::new(1);
    let [a, b] =
        &["10.0.0.1", "10.0.0.2"].map(|ip| Node::with(&network, ip, |jetty| jetty.err_timeout(0)));
    let (peer, remote) = a.reach(b);
    network.set_latency(Duration::from_millis(50));
    a.perform(
        Request::write(a.memory.slice(..8), remote.at(0)).to(&peer),
        1,
    );
}

#[test]
fn a_long_path_is_kept_full() {
    const WRITES: u32 = 200;
    let network = Network::new(1);
    let [a, b] = &["127.0.0.1", "127.0.0.2"].map(|ip| Node::new(&network, ip));
    let (peer, remote) = a.reach(b);
    network.set_latency(Duration::from_millis(5));
    for request in [
        Request::write(&a.memory, remote.at(0)),
        Request::read(&a.memory, remote.at(0)),
    ] {
        let start = network.elapsed();
        a.perform(request.to(&peer), WRITES);
        let rate = f64::from(WRITES) * MIB as f64 / (network.elapsed() - start).as_secs_f64();
        assert!(rate >= 600e6, "{rate}");
    }
}
