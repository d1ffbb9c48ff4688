//! Many senders, few cores, and a long time.

use std::time::{Duration, Instant};
use std::{fs, thread};

use urma::{CrStatus, Request};

use crate::kernel;
use crate::lab::{FAR_V4, Host, Lab, NEAR, NEAR_V4};
use crate::node::{AREA, Node, RECEIVES, pattern};
use crate::peer::Peer;

pub(crate) const SOAK_TIME: Duration = Duration::from_secs(600);

/// Lets `count` processes loose on a server at once.
fn crowd(server: &mut Peer, address: &str, count: usize) {
    let card = server.line();
    let mut clients: Vec<_> = (0..count)
        .map(|index| Peer::start(NEAR, &format!("client {address} {index} {card}")))
        .collect();
    for client in &mut clients {
        assert_eq!(client.line(), "ready");
    }
    clients.iter_mut().for_each(|client| client.tell("go"));
    let mut exchanges = 0;
    for mut client in clients {
        exchanges += client.line().parse::<u64>().unwrap();
        client.finish();
    }
    let auditor = Node::new(address);
    auditor.audit(&auditor.import(&card), exchanges);
}

fn thirty_two_senders(host: Host, near: &str, far: &str) {
    let mut server = Peer::start(host, &format!("server-with-stock-buffer {far}"));
    crowd(&mut server, near, 32);
    assert_not_swamped(host, server.counter("datagrams_received"));
    server.finish();
}

fn assert_not_swamped(host: Host, received: u64) {
    let sockets = host.shell("ss --udp --all --memory");
    assert!(sockets.contains(&format!(",rb{},", kernel::STOCK_BUFFER)));
    let overflows = host.statistic("UdpRcvbufErrors");
    println!("{overflows} datagrams overflowed the buffer, and {received} arrived");
    assert!(overflows < received, "the peers swamped the buffer");
}

/// Servers probe a reader more eagerly than senders do a server, not knowing its `err_timeout`.
pub(crate) fn a_reader_of_thirty_two_servers_with_a_stock_buffer() {
    const LEN: usize = 100_001;
    let lab = Lab::new(1500).with_single_packets();
    let mut servers = [(); 32].map(|()| Peer::start(lab.far, &format!("server {FAR_V4}")));
    kernel::imitate(kernel::Quirk::StockBuffer);
    let reader = Node::new(NEAR_V4);
    let remotes = servers
        .each_mut()
        .map(|server| reader.import(&server.line()));
    for (seed, remote) in (0..).zip(&remotes) {
        reader.exchange(remote, 0, seed, LEN);
    }
    let before = reader.counter("datagrams_received");
    for _ in 0..3 {
        reader.memory.write(0, &vec![0; remotes.len() * LEN]);
        let reads = remotes.iter().enumerate().map(|(index, remote)| {
            let place = reader.memory.slice(index * LEN..(index + 1) * LEN);
            Request::read(place, remote.memory.at((1 + RECEIVES) * AREA)).to(&remote.jetty)
        });
        reader.jetty.post_list(&reads.collect::<Vec<_>>()).unwrap();
        for _ in &remotes {
            assert_eq!(reader.record().status, CrStatus::SUCCESS);
        }
        let mut back = vec![0; LEN];
        for index in 0..remotes.len() {
            reader.memory.read(index * LEN, &mut back);
            assert!(back == pattern(index as u64, LEN), "server {index}");
        }
    }
    assert_not_swamped(NEAR, reader.counter("datagrams_received") - before);
    servers.into_iter().for_each(Peer::finish);
}

pub(crate) fn thirty_two_senders_and_a_stock_buffer_on_veth() {
    let lab = Lab::new(1500).with_single_packets();
    thirty_two_senders(lab.far, NEAR_V4, FAR_V4);
}

pub(crate) fn thirty_two_senders_and_a_stock_buffer_on_loopback() {
    NEAR.shell("ip link set lo up");
    thirty_two_senders(NEAR, "127.0.0.1", "127.0.0.1");
}

pub(crate) fn everything_on_one_core() {
    kernel::pin_to_one_core();
    assert_eq!(thread::available_parallelism().unwrap().get(), 1);
    let lab = Lab::new(1500);
    for (host, near, far) in [(lab.far, NEAR_V4, FAR_V4), (NEAR, "127.0.0.1", "127.0.0.1")] {
        let mut server = Peer::start(host, &format!("server {far}"));
        crowd(&mut server, near, 3);
        server.finish();
    }
}

/// Anonymous memory in KiB, and open descriptors.
fn footprint(pid: u32) -> (u64, usize) {
    let directory = format!("/proc/{pid}");
    let descriptors = fs::read_dir(format!("{directory}/fd")).unwrap().count();
    (kernel::status(&directory, "RssAnon"), descriptors)
}

/// One lasting client and a stream of passing ones, with 1% of the packets dropped.
pub(crate) fn soak() {
    const MAX_GROWTH_KIB: u64 = 1024;
    const PERIODS: u32 = 10;
    let lab = Lab::new(1500).with_single_packets();
    for host in [NEAR, lab.far] {
        host.firewall("numgen random mod 100 lt 1 drop");
    }
    let mut server = Peer::start(lab.far, &format!("server {FAR_V4}"));
    let (card, node) = (server.line(), Node::new(NEAR_V4));
    let remote = node.import(&card);
    // Receive buffers become resident when they are first filled, which is no growth.
    let mut exchanges = RECEIVES as u64;
    (0..exchanges).for_each(|seed| node.exchange(&remote, 0, seed, AREA));
    let (start, mut samples) = (Instant::now(), Vec::new());
    for period in 1..=PERIODS {
        while start.elapsed() < SOAK_TIME / PERIODS * period {
            for _ in 0..20 {
                let len = 1 + rand::random_range(0..AREA >> rand::random_range(0..16));
                node.exchange(&remote, 0, rand::random(), len);
                thread::sleep(Duration::from_millis(10));
            }
            let passing = Node::new(NEAR_V4);
            passing.exchange(&passing.import(&card), 1, rand::random(), 4096);
            exchanges += 21;
        }
        node.audit(&remote, exchanges);
        let sample = [std::process::id(), server.pid()].map(footprint);
        println!("{exchanges} exchanges; (KiB, descriptors) of client and server: {sample:?}");
        samples.push(sample);
    }
    // Pools fill, and the server keeps a channel for a minute if its CLOSE was lost.
    let (settled, later) = samples[1..].split_first().unwrap();
    for (then, now) in later.iter().flat_map(|sample| settled.iter().zip(sample)) {
        assert!(now.0 <= then.0 + MAX_GROWTH_KIB, "memory grew");
        assert_eq!(now.1, then.1, "descriptors");
    }
    server.finish();
}
