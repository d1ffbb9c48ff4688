//! What a library owes the process that it lives in.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use soft_urma::{Config, SoftProvider};
use urma::{CrStatus, Jfc, Jfce, Jfr, Notifier, Request, Status, TransMode, Urma};

use crate::kernel;
use crate::lab::NEAR;
use crate::node::{self, AREA, Node, ONE_SECOND, RECEIVES};
use crate::peer::Peer;

/// A loopback address, and so a set of ports, that no other test uses.
pub(crate) fn own_address() -> String {
    let [_, a, b, c] = (std::process::id() | 0x80_0000).to_be_bytes();
    format!("127.{a}.{b}.{c}")
}

pub(crate) fn exiting_after_a_receive_still_answers_the_sender() {
    let address = own_address();
    for (messages, ending) in [1, 2, 20, 21]
        .into_iter()
        .flat_map(|messages| [(messages, "exit"), (messages, "return")])
    {
        let node = Node::new(&address);
        let mut peer = Peer::start(NEAR, &format!("hasty-echo {address} {messages} {ending}"));
        let remote = node.import(&peer.line());
        peer.tell(&node.card());
        for left in (0..messages).rev() {
            node.jetty.post_recv(node.memory.slice(0..8), 0).unwrap();
            let send = Request::send(node.memory.slice(8..16));
            node.jetty.post(send.to(&remote.jetty)).unwrap();
            for _ in 0..if left > 0 { 2 } else { 1 } {
                assert_eq!(node.record().status, CrStatus::SUCCESS, "{ending}");
            }
        }
        peer.finish();
    }
}

pub(crate) fn a_forked_child_exits_without_a_trace() {
    let (address, directory) = (own_address(), tempfile::tempdir().unwrap());
    let stats = directory.path().join("stats");
    let mut config = Config::default();
    (config.addrs, config.stats) = (vec![address.parse().unwrap()], Some(stats.clone()));
    let urma = Urma::with_provider(Arc::new(SoftProvider::new(config))).unwrap();
    let node = Node::on(&urma.open().unwrap(), 0, ONE_SECOND + 8);
    let mut server = Peer::start(NEAR, &format!("server {address}"));
    let remote = node.import(&server.line());
    for seed in 0..10 {
        // The child has a copy of the sockets, and of whatever is in flight.
        let wait = kernel::fork_and_exit(Duration::ZERO);
        node.exchange(&remote, 0, seed, 4096);
        wait();
    }
    node.audit(&remote, 10);
    assert_eq!(server.counter("channels_closed"), 0);
    assert_eq!(fs::read_to_string(stats).unwrap_or_default(), "");
    server.finish();
}

/// How often the provider's threads have stopped running, and how many threads it has.
fn context_switches() -> (u64, usize) {
    let threads: Vec<_> = (fs::read_dir("/proc/self/task").unwrap())
        .map(|entry| entry.unwrap().path().display().to_string())
        .filter(|task| !task.ends_with(&format!("/{}", std::process::id())))
        .collect();
    let switches = threads.iter().map(|task| {
        kernel::status(task, "voluntary_ctxt_switches")
            + kernel::status(task, "nonvoluntary_ctxt_switches")
    });
    (switches.sum(), threads.len())
}

pub(crate) fn an_idle_context_never_wakes() {
    let nodes = [(); 2].map(|()| Node::new(&own_address()));
    let remote = nodes[0].import(&nodes[1].card());
    let place = remote.memory.at((1 + RECEIVES) * AREA);
    let write = Request::write(nodes[0].memory.slice(..AREA), place);
    assert_eq!(nodes[0].attempt(write, &remote), CrStatus::SUCCESS);
    // The last acknowledgements take their time on a busy machine. After them there is silence.
    let is_silent = || {
        let before = context_switches();
        thread::sleep(Duration::from_millis(1500));
        assert_eq!(before.1, nodes.len());
        before == context_switches()
    };
    thread::sleep(Duration::from_millis(100));
    assert!((0..5).any(|_| is_silent()));
}

pub(crate) fn descriptors_close_on_exec_and_none_leak() {
    let (before, directory) = (kernel::descriptors(), tempfile::tempdir().unwrap());
    let capture = format!("run.{}.pcap", std::process::id());
    for _ in 0..3 {
        let mut config = Config::default();
        config.addrs = vec![own_address().parse().unwrap()];
        config.pcap = Some(directory.path().join("run.pcap"));
        config.stats = Some(directory.path().join("stats"));
        let urma = Urma::with_provider(Arc::new(SoftProvider::new(config))).unwrap();
        let nodes = [7, 5000].map(|id| Node::on(&urma.open().unwrap(), id, ONE_SECOND + 8));
        nodes[0].add(&nodes[0].import(&nodes[1].card()), 0, 1);
        let context = nodes[0].jetty.context();
        let _events = (Jfce::new(context).unwrap(), Notifier::new(context).unwrap());

        let mut ours = kernel::descriptors();
        ours.retain(|descriptor| !before.contains(descriptor));
        assert!(ours.len() >= 10, "{ours:?}");
        assert!(ours.iter().all(|&(_, closes)| closes), "{ours:?}");
    }
    // The capture stays open, so that a provider that starts again adds to it.
    let mut left = kernel::descriptors();
    left.retain(|(fd, _)| {
        !fs::read_link(format!("/proc/self/fd/{fd}")).is_ok_and(|file| file.ends_with(&capture))
    });
    assert_eq!(left, before);
    assert_eq!(kernel::descriptors().len(), before.len() + 1);
    assert_eq!(context_switches().1, 0, "threads are left");
}

/// Between fork and exec a child holds a copy of every socket, and so its port.
pub(crate) fn a_released_id_is_free_while_another_thread_spawns() {
    let jfc = Jfc::new(&node::open(&own_address()), 256).unwrap();
    let create = |jfc: &Jfc, id| Jfr::builder(jfc, TransMode::Rm).id(id).build();

    let first = create(&jfc, 7).unwrap();
    let wait = kernel::fork_and_exit(Duration::from_millis(50));
    drop(first);
    let second = create(&jfc, 7).unwrap();
    wait();

    let other = || Jfc::new(&jfc.context().urma().open().unwrap(), 256).unwrap();
    assert_eq!(create(&other(), 7).unwrap_err().status(), Status::EEXIST);
    drop(second);

    let done = Arc::new(AtomicBool::new(false));
    let spawner = thread::spawn({
        let done = done.clone();
        move || {
            (0..50).for_each(|_| assert!(Command::new("true").status().unwrap().success()));
            done.store(true, Relaxed);
        }
    });
    while !done.load(Relaxed) {
        drop(create(&jfc, 7).unwrap());
        // The port of a block goes with its context.
        let id = (create(&jfc, 0).unwrap().id().id ^ 0x8000).max(1024);
        drop(create(&other(), id).unwrap());
    }
    spawner.join().unwrap();
}
