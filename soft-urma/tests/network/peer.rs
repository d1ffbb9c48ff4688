//! The other processes of a test: how a case drives them, and what they do.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::{process, thread};

use urma::{Cr, CrStatus};

use crate::ROLE;
use crate::kernel::{self, Quirk};
use crate::lab::Host;
use crate::node::{self, AREA, MESSAGES_WORD, Node, ONE_SECOND, PATIENCE, RECEIVES};

pub(crate) struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Peer {
    /// `role` is one of those that [`play`] knows, with its arguments.
    pub(crate) fn start(host: Host, role: &str) -> Self {
        let mut child = (host.command().arg(std::env::current_exe().unwrap()))
            .env(ROLE, role)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self { child, output }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.output.read_line(&mut line).unwrap(), 0, "a peer died");
        line.trim().into()
    }

    pub(crate) fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// One of a server's counters.
    pub(crate) fn counter(&mut self, name: &str) -> u64 {
        self.tell(name);
        self.line().parse().unwrap()
    }

    pub(crate) fn finish(mut self) {
        assert!(self.child.wait().unwrap().success(), "a peer failed");
    }

    pub(crate) fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

pub(crate) fn play(role: &str) {
    kernel::die_after(crate::TIME_LIMIT + crate::load::SOAK_TIME);
    match role.split(' ').collect::<Vec<_>>()[..] {
        ["server", address] => serve(Node::new(address)),
        ["server-with-id", address, id] => serve(Node::on(
            &node::open(address),
            id.parse().unwrap(),
            ONE_SECOND,
        )),
        ["server-with-stock-buffer", address] => {
            kernel::imitate(Quirk::StockBuffer);
            serve(Node::new(address));
        }
        ["client", address, index, card] => {
            let node = Node::new(address);
            let remote = node.import(card);
            println!("ready");
            io::stdin().read_line(&mut String::new()).unwrap();
            println!("{}", node.exercise(&remote, index.parse().unwrap()));
        }
        ["hasty-echo", address, messages, ending] => {
            echo_then_end(address, messages.parse().unwrap(), ending)
        }
        ["unmodified", task] => crate::variables::program(task),
        _ => panic!("no such role: {role}"),
    }
}

/// Checks each message, and tells the counter named by each line of stdin, until that closes.
fn serve(node: Node) {
    let context = node.jetty.context().clone();
    thread::spawn(move || {
        for name in io::stdin().lines() {
            println!("{}", context.counters().get(&name.unwrap()).unwrap());
        }
        process::exit(0);
    });
    let post = |area: usize| {
        let buffer = node.memory.slice(area * AREA..(area + 1) * AREA);
        node.jetty.post_recv(buffer, area as u64).unwrap();
    };
    (1..=RECEIVES).for_each(post);
    println!("{}", node.card());
    let mut crs = [Cr::default()];
    loop {
        if node.jfc.wait(&mut crs, PATIENCE).unwrap() == 0 {
            continue;
        }
        let [cr] = crs;
        assert_eq!(cr.status, CrStatus::SUCCESS);
        let mut message = vec![0; cr.completion_len as usize];
        node.memory.read(cr.user_ctx as usize * AREA, &mut message);
        assert!(message == node::pattern(cr.imm_data, message.len()));
        node.memory.words()[MESSAGES_WORD].fetch_add(1, Relaxed);
        post(cr.user_ctx as usize);
    }
}

/// Replies to all messages but the last, so that the answer to that one waits for a reply too.
fn echo_then_end(address: &str, messages: u32, ending: &str) {
    let node = Node::new(address);
    println!("{}", node.card());
    let remote = node.import(&io::stdin().lines().next().unwrap().unwrap());
    for left in (0..messages).rev() {
        node.jetty.post_recv(node.memory.slice(0..8), 0).unwrap();
        while !node.record().is_recv() {}
        if left > 0 {
            let reply = urma::Request::send(node.memory.slice(8..16));
            node.jetty.post(reply.to(&remote.jetty)).unwrap();
        }
    }
    if ending == "exit" {
        process::exit(0);
    }
}
