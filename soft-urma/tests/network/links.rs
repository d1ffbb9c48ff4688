//! Two hosts on a veth pair, and what can go wrong between them.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use urma::{CrStatus, Jetty, Jfc, Jfr, Request, TransMode};

use crate::kernel::{self, Quirk, REFUSED, SEGMENTED};
use crate::lab::{FAR_V4, FAR_V6, Lab, NEAR, NEAR_V4, NEAR_V6};
use crate::node::{AREA, Node, ONE_SECOND, RECEIVES, Remote};
use crate::peer::Peer;

const IPV4: [&str; 2] = [NEAR_V4, FAR_V4];
const IPV6: [&str; 2] = [NEAR_V6, FAR_V6];

fn meet(lab: &Lab, [near, far]: [&str; 2]) -> (Node, Remote, Peer) {
    let mut server = Peer::start(lab.far, &format!("server {far}"));
    let node = Node::new(near);
    let remote = node.import(&server.line());
    (node, remote, server)
}

fn exercise(lab: &Lab, addresses: [&str; 2]) -> Node {
    let (node, remote, mut server) = meet(lab, addresses);
    node.audit(&remote, node.exercise(&remote, 0));
    for name in ["corrupt_datagrams", "stray_datagrams"] {
        assert_eq!((node.counter(name), server.counter(name)), (0, 0), "{name}");
    }
    server.finish();
    node
}

/// Datagrams fill the MTU, travel in batches, and are never cut into fragments.
fn fits_the_mtu(lab: Lab, addresses: [&str; 2], mtu: u64, fragments: &str) {
    let node = exercise(&lab, addresses);
    assert_eq!(NEAR.statistic(fragments) + lab.far.statistic(fragments), 0);
    let mean = node.counter("bytes_sent") / node.counter("datagrams_sent");
    assert!((mtu / 2..mtu).contains(&mean), "{mean} bytes a datagram");
    assert!(SEGMENTED.load(Relaxed) > 0);
    assert_eq!(REFUSED.load(Relaxed), 0);
}

pub(crate) fn ipv4_mtu_1280() {
    fits_the_mtu(Lab::new(1280), IPV4, 1280, "IpFragCreates");
}

pub(crate) fn ipv4_mtu_1500() {
    fits_the_mtu(Lab::new(1500), IPV4, 1500, "IpFragCreates");
}

pub(crate) fn ipv6_mtu_1280() {
    fits_the_mtu(Lab::new(1280).with_ipv6(), IPV6, 1280, "Ip6FragCreates");
}

pub(crate) fn ipv6_mtu_1500() {
    fits_the_mtu(Lab::new(1500).with_ipv6(), IPV6, 1500, "Ip6FragCreates");
}

fn survives_drops(lab: Lab, addresses: [&str; 2]) {
    for host in [NEAR, lab.far] {
        host.firewall("numgen random mod 100 lt 10 counter drop");
    }
    let node = exercise(&lab, addresses);
    assert!(NEAR.firewall_count() > 0 && lab.far.firewall_count() > 0);
    assert!(node.counter("retransmissions") > 0);
}

pub(crate) fn ipv4_with_firewall_drops() {
    survives_drops(Lab::new(1500).with_single_packets(), IPV4);
}

pub(crate) fn ipv6_with_firewall_drops() {
    survives_drops(Lab::new(1280).with_ipv6().with_single_packets(), IPV6);
}

fn small_write(node: &Node, remote: &Remote) -> CrStatus {
    let place = remote.memory.at((1 + RECEIVES) * AREA);
    node.attempt(Request::write(node.memory.slice(0..8), place), remote)
}

/// A second jetty of a node's context, which gives up sooner.
fn impatient(node: &Node) -> Node {
    Node::on(node.jetty.context(), 0, ONE_SECOND)
}

pub(crate) fn a_closed_firewall_times_out_and_an_opened_one_recovers() {
    let lab = Lab::new(1500);
    let (node, remote, server) = meet(&lab, IPV4);
    let before = node.exercise(&remote, 0);
    lab.far.firewall("drop");
    let status = small_write(&impatient(&node), &remote);
    assert_eq!(status, CrStatus::ACK_TIMEOUT_ERR);
    // The documented ports are all that is needed.
    lab.far.firewall("udp dport != 22528-24559 drop");
    node.audit(&remote, before + node.exercise(&remote, 0));
    server.finish();
}

pub(crate) fn the_mtu_shrinks_under_a_channel() {
    let lab = Lab::new(1500).with_ipv6();
    let pairs = [IPV4, IPV6].map(|addresses| meet(&lab, addresses));
    for (node, remote, _) in &pairs {
        node.exchange(remote, 0, 1, AREA);
    }
    for host in [NEAR, lab.far] {
        host.shell("ip link set wire mtu 1280");
    }
    for (node, remote, server) in pairs {
        node.audit(&remote, 1 + node.exercise(&remote, 0));
        server.finish();
    }
}

/// The firewall sees a batch as one long datagram, also where each datagram is short enough.
pub(crate) fn a_firewall_drops_long_datagrams() {
    for mtu in [9000, 1500] {
        let lab = Lab::new(mtu);
        for host in [NEAR, lab.far] {
            host.firewall("udp length gt 1480 counter drop");
        }
        exercise(&lab, IPV4);
        assert!(lab.far.firewall_count() > 0);
        NEAR.shell("ip link del wire");
    }
}

/// Returns how many sends were refused.
fn works_without_gso(quirk: Quirk) -> u64 {
    kernel::imitate(quirk);
    exercise(&Lab::new(1500), IPV4);
    assert_eq!(SEGMENTED.load(Relaxed), 0);
    REFUSED.load(Relaxed)
}

pub(crate) fn the_kernel_refuses_gso() {
    assert_eq!(works_without_gso(Quirk::KernelRefusesGso), 1);
}

pub(crate) fn the_device_refuses_gso() {
    assert_eq!(works_without_gso(Quirk::DeviceRefusesGso), 1);
}

pub(crate) fn the_kernel_predates_gso() {
    assert_eq!(works_without_gso(Quirk::NoGso), 0);
}

pub(crate) fn a_um_message_passes_a_loopback_with_a_small_mtu() {
    NEAR.shell("ip link set lo up mtu 1500");
    let node = Node::new("127.0.0.1");
    let jfc = Jfc::new(node.jetty.context(), 1024).unwrap();
    let jfr = Jfr::builder(&jfc, TransMode::Um).build().unwrap();
    let jetty = Jetty::builder(&jfc, &jfr).build().unwrap();
    let itself = jetty.context().import(&jetty.descriptor()).unwrap();
    jetty.post_recv(node.memory.slice(4096..8192), 0).unwrap();
    jetty
        .post(Request::send(node.memory.slice(..4096)).to(&itself))
        .unwrap();
    let records = [(); 2].map(|()| jfc.complete(Duration::from_secs(100)).unwrap());
    assert!(
        records
            .iter()
            .any(|cr| cr.is_recv() && cr.completion_len == 4096)
    );
}

fn await_bytes(server: &mut Peer, bytes: u64) {
    while server.counter("bytes_received") < bytes {
        thread::sleep(Duration::from_millis(1));
    }
}

pub(crate) fn a_peer_is_killed_in_mid_transfer() {
    let lab = Lab::new(1500);
    let (patient, remote, mut server) = meet(&lab, IPV4);
    patient.add(&remote, 0, 0);
    let node = impatient(&patient);
    // Far more than can pass before the kill.
    const WRITES: u64 = 60;
    for index in 0..WRITES {
        let write = Request::write(node.memory.slice(AREA..), remote.memory.at(AREA));
        (node.jetty.post(write.to(&remote.jetty).user_ctx(index))).unwrap();
    }
    await_bytes(&mut server, AREA as u64);
    server.kill();
    let records: Vec<_> = (0..WRITES).map(|_| node.record()).collect();
    assert!(records.iter().map(|cr| cr.user_ctx).eq(0..WRITES));
    let mut statuses: Vec<_> = records.iter().map(|cr| cr.status).collect();
    statuses.dedup();
    let after_successes = statuses.strip_prefix(&[CrStatus::SUCCESS]);
    assert_eq!(
        after_successes.unwrap_or(&statuses),
        [CrStatus::ACK_TIMEOUT_ERR]
    );
}

pub(crate) fn a_peer_restarts_on_the_same_ports() {
    // A well-known id, and one of a block.
    for id in [77, 5000] {
        let lab = Lab::new(1500);
        let role = format!("server-with-id {FAR_V4} {id}");
        let node = Node::new(NEAR_V4);
        let mut first = Peer::start(lab.far, &role);
        let old = node.import(&first.line());
        node.exchange(&old, 0, 1, AREA);
        first.kill();

        let mut second = Peer::start(lab.far, &role);
        let new = node.import(&second.line());
        node.audit(&new, node.exercise(&new, 0));
        assert_eq!(small_write(&node, &old), CrStatus::REM_ACCESS_ABORT_ERR);
        second.finish();
        NEAR.shell("ip link delete wire");
    }
}
