//! Heavy but ordinary use: many clients, clients that vanish, stale ids, and bursts.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use urma::soft::sim::Network;
use urma::{CrStatus, Jetty, Jfc, Jfr, Payload, Request, TransMode, Urma};

use crate::log;
use crate::node::Node;

/// What Linux grants by default.
const STOCK_BUFFER: usize = 2 * 212_992;

/// The datagrams, in all, for each 64 KiB WRITE of a crowd with the shortest `err_timeout`.
fn datagrams_for_each_write(clients: u32, server_faults: &str) -> f64 {
    const WRITES: u32 = 4;
    let network = Network::new(1);
    network.set_socket_buffer(STOCK_BUFFER);
    let server = Node::new(&network, "127.0.0.1");
    server.set_faults(server_faults);
    let client = |_| Node::with(&network, "127.0.0.2", |jetty| jetty.err_timeout(0));
    let clients: Vec<_> = (0..clients).map(client).collect();
    let imports: Vec<_> = clients.iter().map(|client| client.reach(&server)).collect();
    for (client, (peer, remote)) in clients.iter().zip(&imports) {
        let write = Request::write(client.memory.slice(..64 << 10), remote.at(0)).to(peer);
        (0..WRITES).for_each(|_| client.jetty.post(write).unwrap());
    }
    for client in &clients {
        (0..WRITES).for_each(|_| assert_eq!(client.next_record().status, CrStatus::SUCCESS));
    }
    let sent: u64 = clients
        .iter()
        .chain([&server])
        .map(|node| node.count("datagrams_sent"))
        .sum();
    sent as f64 / (clients.len() as f64 * f64::from(WRITES))
}

#[test]
fn ten_times_the_clients_cost_no_more_than_twice_the_datagrams_for_each_write() {
    let [usual, tenfold] = [20, 200].map(|clients| datagrams_for_each_write(clients, ""));
    println!("{usual} and {tenfold}");
    assert!(
        usual < 6.0 && tenfold <= 2.0 * usual,
        "{usual} and {tenfold}"
    );
}

#[test]
fn a_crowd_waits_its_turn_for_far_longer_than_its_timeout() {
    // Each turn takes several of these round trips, so the last client waits for seconds.
    datagrams_for_each_write(200, "delay=10ms");
}

#[test]
fn clients_that_vanish_lock_nobody_out() {
    let network = Network::new(1);
    let server = Node::new(&network, "10.0.0.1");
    let (queue, segment) = (server.jetty.descriptor(), server.memory.descriptor());
    // This one sits at a breakpoint all the while, with a message that waits for a receive.
    let patient = Node::new(&network, "10.0.0.2");
    let (peer, _) = patient.reach(&server);
    let send = Request::send(patient.memory.slice(..8)).to(&peer);
    patient.jetty.post(send).unwrap();
    network.advance(Duration::from_millis(1));
    network.pause(patient.ip);
    for number in 0..4200 {
        let ip = IpAddr::from(Ipv4Addr::from_bits(0x0a01_0000 + number));
        let urma = Urma::with_provider(Arc::new(network.node(ip))).unwrap();
        let context = urma.open().unwrap();
        let jfc = Jfc::new(&context, 4).unwrap();
        let jfr = Jfr::builder(&jfc, TransMode::Rm).depth(1).build().unwrap();
        let jetty = Jetty::builder(&jfc, &jfr)
            .depth(1)
            .err_timeout(0)
            .build()
            .unwrap();
        let (peer, remote) = (
            context.import(&queue).unwrap(),
            context.import_segment(&segment).unwrap(),
        );
        jetty
            .post(Request::write(Payload::inline(&[1]), remote.at(0)).to(&peer))
            .unwrap();
        assert!(
            jfc.complete(Duration::from_secs(1)).is_ok(),
            "client {number}"
        );
        network.advance(Duration::from_micros(200));
        network.crash(ip);
    }
    assert_eq!(server.count("channels_closed"), 4201 - 4096);
    network.resume(patient.ip);
    server.jetty.post_recv(&server.memory, 0).unwrap();
    assert_eq!(patient.next_record().status, CrStatus::SUCCESS);
}

#[test]
fn a_message_for_a_context_that_has_gone_never_reaches_the_next_owner_of_its_id() {
    log::start();
    for (mode, status) in [
        (TransMode::Rm, CrStatus::REM_ACCESS_ABORT_ERR),
        (TransMode::Um, CrStatus::SUCCESS),
    ] {
        let network = Network::new(1);
        let jetty_on = |node: &Node| {
            let jfr = Jfr::builder(&node.jfc, mode).token(None).build().unwrap();
            Jetty::builder(&node.jfc, &jfr).id(77).build().unwrap()
        };
        let stale = jetty_on(&Node::new(&network, "10.0.0.2")).descriptor();
        let [client, stranger] = ["10.0.0.1", "10.0.0.2"].map(|ip| Node::new(&network, ip));
        let (sender, receiver) = (jetty_on(&client), jetty_on(&stranger));
        receiver.post_recv(&stranger.memory, 0).unwrap();
        let send = |uasid| {
            let mut descriptor = stale;
            descriptor.queue.id.uasid = uasid;
            let target = client.context.import(&descriptor).unwrap();
            sender
                .post(Request::send(client.memory.slice(..8)).to(&target))
                .unwrap();
            let status = client.next_record().status;
            network.advance(Duration::from_millis(1));
            (status, stranger.count("receives_completed"))
        };
        assert_eq!(send(stale.queue.id.uasid), (status, 0));
        assert!(log::take().iter().any(|line| line.contains("uasid")));
        assert_eq!(send(0), (CrStatus::SUCCESS, 1));
    }
}

/// Sends 1,024 UM messages, in a burst from each sender, to a receiver that has these faults and does
/// not run for `pause`. Gives how many arrived, and how many its socket lost.
fn um_bursts(senders: u32, faults: &str, pause: Duration) -> (u64, u64) {
    const COUNT: u32 = 1024;
    let network = Network::new(1);
    network.set_socket_buffer(STOCK_BUFFER);
    let um_node = |ip| {
        let node = Node::new(&network, ip);
        let jfr = Jfr::builder(&node.jfc, TransMode::Um)
            .depth(COUNT)
            .build()
            .unwrap();
        let jetty = Jetty::builder(&node.jfc, &jfr)
            .depth(COUNT)
            .build()
            .unwrap();
        (jetty, node)
    };
    let (receiver, b) = um_node("127.0.0.2");
    b.set_faults(faults);
    (0..COUNT).for_each(|_| receiver.post_recv(b.memory.slice(..4096), 0).unwrap());
    network.pause(b.ip);
    let burst = |_| {
        let (sender, a) = um_node("127.0.0.1");
        let target = a.context.import(&receiver.descriptor()).unwrap();
        let send = Request::send(a.memory.slice(..4096)).to(&target);
        (0..COUNT / senders).for_each(|_| sender.post(send).unwrap());
        (sender, target, a)
    };
    let bursts: Vec<_> = (0..senders).map(burst).collect();
    network.advance(pause);
    network.resume(b.ip);
    for (_, _, a) in &bursts {
        (0..COUNT / senders).for_each(|_| assert_eq!(a.next_record().status, CrStatus::SUCCESS));
    }
    network.advance(Duration::from_millis(1));
    (
        b.count("receives_completed"),
        b.count("datagrams_overflowed"),
    )
}

#[test]
fn um_bursts_wait_for_a_slow_receiver_even_in_a_crowd_and_when_receipts_are_lost() {
    for (senders, faults, pause) in [(1, "", 200), (32, "", 20), (8, "loss=10%", 0)] {
        let counts = um_bursts(senders, faults, Duration::from_millis(pause));
        assert_eq!(counts, (1024, 0), "{senders} senders");
    }
}

#[test]
fn the_um_messages_that_a_stopped_receiver_loses_are_counted() {
    let (arrived, overflowed) = um_bursts(1, "", Duration::from_secs(1));
    assert!(
        overflowed > 0 && arrived + overflowed == 1024,
        "{arrived}, {overflowed}"
    );
}

#[test]
fn a_herd_of_reads_beyond_the_channels_cap_all_complete() {
    const JETTIES: usize = 400;
    let network = Network::new(1);
    let [a, b] = &["127.0.0.1", "127.0.0.2"].map(|ip| Node::new(&network, ip));
    let (peer, remote) = a.reach(b);
    let read = Request::read(a.memory.slice(..64 << 10), remote.at(0)).to(&peer);
    let jetty = |_| {
        Jetty::builder(&a.jfc, a.jetty.jfr())
            .depth(1)
            .build()
            .unwrap()
    };
    let jetties: Vec<_> = (0..JETTIES).map(jetty).collect();
    jetties.iter().for_each(|jetty| jetty.post(read).unwrap());
    (0..JETTIES).for_each(|_| assert_eq!(a.next_record().status, CrStatus::SUCCESS));
}

#[test]
fn queued_messages_are_not_sent_over_and_over_when_receives_come_one_at_a_time() {
    for len in [1024, 4096, 100_000] {
        let network = Network::new(1);
        let [a, b] = &["127.0.0.1", "127.0.0.2"].map(|ip| Node::new(&network, ip));
        let (peer, _) = a.reach(b);
        let send = Request::send(a.memory.slice(..len)).to(&peer);
        (0..256).for_each(|_| a.jetty.post(send).unwrap());
        for index in 0..1000 {
            b.jetty.post_recv(b.memory.slice(..len), 0).unwrap();
            assert_eq!(b.next_record().status, CrStatus::SUCCESS);
            assert_eq!(a.next_record().status, CrStatus::SUCCESS);
            network.advance(Duration::from_micros(100));
            if index < 1000 - 256 {
                a.jetty.post(send).unwrap();
            }
        }
        let each = (a.count("bytes_sent") + b.count("bytes_sent")) as f64 / (1000 * len) as f64;
        assert!(each <= 2.0, "{each} bytes for each of {len}");
    }
}
