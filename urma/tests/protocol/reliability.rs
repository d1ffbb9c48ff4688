//! Retransmission, RNR retry, tokens and dead peers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use urma::soft::sim::Network;
use urma::{Access, AtomicOp, CrStatus, Request, Segment, Token};

use crate::node::{MIB, Node, RNR_DELAY};

const BAD_NETWORK: &str = "loss=10%,dup=5%,reorder=10%";

#[test]
fn only_what_is_lost_is_sent_again() {
    for (from, to) in [("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2")] {
        let network = Network::new(1);
        let (a, b) = (Node::new(&network, from), Node::new(&network, to));
        let (peer, remote) = a.reach(&b);
        a.fill(3);
        a.set_faults("loss=10%");
        a.perform(Request::write(&a.memory, remote.at(0)).to(&peer), 1);

        assert!(a.bytes() == b.bytes());
        let (repeats, drops) = (
            a.count("retransmissions"),
            a.count("datagrams_dropped_by_faults"),
        );
        assert!(
            (50..=drops).contains(&repeats),
            "{repeats} repeats for {drops} drops"
        );
        assert_eq!(b.count("duplicate_datagrams"), 0);
    }
}

#[test]
fn a_read_survives_loss_both_ways() {
    let network = Network::new(2);
    let (a, b) = (
        Node::new(&network, "10.0.0.1"),
        Node::new(&network, "10.0.0.2"),
    );
    let (peer, remote) = a.reach(&b);
    b.fill(5);
    [&a, &b]
        .iter()
        .for_each(|node| node.set_faults(BAD_NETWORK));
    a.perform(Request::read(&a.memory, remote.at(0)).to(&peer), 1);
    assert!(a.bytes() == b.bytes());
    assert!(b.count("retransmissions") > 0);
}

#[test]
fn atomics_and_messages_take_effect_exactly_once() {
    let network = Network::new(3);
    let (a, b) = (
        Node::new(&network, "10.0.0.1"),
        Node::new(&network, "10.0.0.2"),
    );
    let (peer, remote) = a.reach(&b);
    [&a, &b]
        .iter()
        .for_each(|node| node.set_faults(BAD_NETWORK));
    for round in 0..300 {
        b.jetty.post_recv(b.memory.slice(8..16), round).unwrap();
    }
    for round in 0..300 {
        a.perform(
            Request::atomic(AtomicOp::Fadd, a.memory.slice(0..8), remote.at(0), 1).to(&peer),
            1,
        );
        assert_eq!(a.memory.words()[0].load(Relaxed), round);
        a.perform(Request::send_imm(a.memory.slice(0..8), round).to(&peer), 1);
        let received = b.next_record();
        assert_eq!((received.user_ctx, received.imm_data), (round, round));
    }
    assert_eq!(
        (
            b.memory.words()[0].load(Relaxed),
            b.count("receives_completed")
        ),
        (300, 300)
    );
    assert!(a.count("retransmissions") > 0 && b.count("duplicate_datagrams") > 0);
}

#[test]
fn a_message_is_retried_until_a_receive_is_posted() {
    let network = Network::new(4);
    let (a, b) = (
        Node::with(&network, "10.0.0.1", |jetty| {
            jetty.rnr_retry(7).err_timeout(0)
        }),
        Node::new(&network, "10.0.0.2"),
    );
    let (peer, _) = a.reach(&b);
    a.fill(7);
    a.jetty
        .post(Request::send(a.memory.slice(..5000)).to(&peer))
        .unwrap();
    // Far beyond `err_timeout`, since a refusal shows that the peer is alive.
    network.advance(RNR_DELAY * 100);
    assert!(
        (95..=100).contains(&a.count("rnr_retries")),
        "{}",
        a.count("rnr_retries")
    );

    b.jetty.post_recv(&b.memory, 1).unwrap();
    b.jetty.post_recv(&b.memory, 2).unwrap();
    assert_eq!(a.next_record().status, CrStatus::SUCCESS);
    network.advance(RNR_DELAY * 10);
    assert_eq!(
        (
            b.next_record().completion_len,
            b.count("receives_completed")
        ),
        (5000, 1)
    );
    assert!(a.bytes()[..5000] == b.bytes()[..5000]);
}

#[test]
fn rnr_retries_run_out_on_time() {
    for retries in 0..7 {
        let network = Network::new(5);
        let (a, b) = (
            Node::with(&network, "10.0.0.1", |jetty| jetty.rnr_retry(retries)),
            Node::new(&network, "10.0.0.2"),
        );
        let (peer, _) = a.reach(&b);
        assert_eq!(
            a.attempt(Request::send(a.memory.slice(..8)).to(&peer)),
            CrStatus::RNR_RETRY_CNT_EXC_ERR
        );
        assert_eq!(a.count("rnr_retries"), retries.into());
        assert_eq!(
            network.elapsed().as_micros() / RNR_DELAY.as_micros(),
            retries.into()
        );
    }
}

#[test]
fn a_stream_without_a_receive_holds_up_no_other() {
    let network = Network::new(6);
    let (a, b) = (
        Node::new(&network, "10.0.0.1"),
        Node::new(&network, "10.0.0.2"),
    );
    let (peer, remote) = a.reach(&b);
    let stalled = urma::Jetty::builder(&a.jfc, a.jetty.jfr()).build().unwrap();
    stalled
        .post(Request::send(a.memory.slice(..8)).to(&peer))
        .unwrap();
    a.perform(
        Request::write(a.memory.slice(..8), remote.at(0)).to(&peer),
        10,
    );
    assert!(network.elapsed() < RNR_DELAY);
}

#[test]
fn a_wrong_token_is_refused_and_changes_no_byte() {
    let network = Network::new(7);
    let (a, b) = (
        Node::new(&network, "10.0.0.1"),
        Node::new(&network, "10.0.0.2"),
    );
    let (peer, _) = a.reach(&b);
    let guarded = Segment::builder(&b.context, 8192)
        .access(Access::READ | Access::WRITE)
        .token(Some(Token(41)))
        .build()
        .unwrap();
    a.fill(9);
    let write_with = |token| {
        let mut descriptor = guarded.descriptor();
        descriptor.token = Token(token);
        let remote = a.context.import_segment(&descriptor).unwrap();
        a.attempt(Request::write(a.memory.slice(..8192), remote.at(0)).to(&peer))
    };

    assert_eq!(write_with(42), CrStatus::REM_ACCESS_ABORT_ERR);
    assert!(guarded.words().iter().all(|word| word.load(Relaxed) == 0));
    assert_eq!(b.count("accesses_refused"), 1);
    assert_eq!(write_with(41), CrStatus::SUCCESS);
    assert!(guarded.words().iter().all(|word| word.load(Relaxed) != 0));
}

#[test]
fn a_dead_peer_fails_its_own_requests_at_err_timeout() {
    // The steps of TMO-2, and then TMO-1's time, where that is the longer.
    for (code, micros) in [
        (0, 128_000),
        (8, 1_000_000),
        (17, 8_000_000),
        (24, 68_719_476),
    ] {
        for has_answered in [false, true] {
            let network = Network::new(8);
            let a = Node::with(&network, "10.0.0.1", |jetty| jetty.err_timeout(code));
            let (dead, alive) = (
                Node::new(&network, "10.0.0.2"),
                Node::new(&network, "10.0.0.3"),
            );
            let peers = [a.reach(&dead), a.reach(&alive)];
            let [to_dead, to_alive] = peers
                .each_ref()
                .map(|(peer, remote)| Request::write(a.memory.slice(..8), remote.at(0)).to(peer));
            a.perform(to_dead, has_answered.into());
            network.crash(dead.ip);

            let start = network.elapsed();
            assert_eq!(a.attempt(to_dead), CrStatus::ACK_TIMEOUT_ERR);
            let waited = (network.elapsed() - start).as_micros();
            assert!((micros..=micros + 1000).contains(&waited), "{waited} µs");
            assert_eq!(a.attempt(to_alive), CrStatus::SUCCESS);
        }
    }
}

#[test]
fn a_transfer_outlasts_a_partition_shorter_than_err_timeout() {
    let network = Network::new(9);
    let (a, b) = (
        Node::with(&network, "10.0.0.1", |jetty| jetty.err_timeout(0)),
        Node::new(&network, "10.0.0.2"),
    );
    let (peer, remote) = a.reach(&b);
    a.fill(11);
    a.jetty
        .post(Request::write(a.memory.slice(..MIB), remote.at(0)).to(&peer))
        .unwrap();
    network.advance(Duration::from_micros(25));
    network.partition(a.ip, b.ip);
    network.advance(Duration::from_millis(100));
    assert_eq!(a.count("requests_completed"), 0);
    network.repair();
    assert_eq!(a.next_record().status, CrStatus::SUCCESS);
    assert!(a.bytes() == b.bytes());
}
