//! What heavy use costs: a crowd of clients, a slow receiver, and threads that share a context.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context as _, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use urma::{Cr, CrStatus, Jetty, Jfc, Payload, QueueDescriptor, Request, SegmentDescriptor};

use crate::node::{Node, PATIENCE, Peer};
use crate::probe::{Readings, readings};

const CROWD_WRITES: usize = 40;
const CROWD_WINDOW: usize = 8;

static HAS_STOCK_BUFFERS: AtomicBool = AtomicBool::new(false);

/// Stands in for libc's, to imitate the kernel's stock `rmem_max`, which a namespace cannot set.
///
/// # Safety
/// As for libc's.
#[unsafe(no_mangle)]
unsafe extern "C" fn setsockopt(
    fd: i32,
    level: i32,
    name: i32,
    value: *const i32,
    len: u32,
) -> i32 {
    const STOCK: i32 = 212_992;
    let is_buffer = level == libc::SOL_SOCKET && matches!(name, libc::SO_RCVBUF | libc::SO_SNDBUF);
    let value = if is_buffer && HAS_STOCK_BUFFERS.load(Relaxed) {
        &STOCK
    } else {
        value
    };
    // SAFETY: these are the caller's arguments, or an int in place of an int.
    unsafe { libc::syscall(libc::SYS_setsockopt, fd, level, name, value, len) as i32 }
}

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

/// The CPU time, of all processes, for each 64 KiB WRITE that `count` clients make to this one.
pub(crate) fn crowd(count: usize) -> Result<Readings> {
    HAS_STOCK_BUFFERS.store(true, Relaxed);
    let server = Node::new()?;
    let mut clients = Vec::new();
    for _ in 0..count {
        let mut command = Command::new(env::current_exe()?);
        let mut client = command
            .arg("crowd-client")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        server.describe_to(client.stdin.as_mut().context("no pipe")?)?;
        client
            .stdout
            .as_mut()
            .context("no pipe")?
            .read_exact(&mut [0])?;
        clients.push(client);
    }
    let start = cpu_time();
    clients.iter_mut().for_each(|client| client.stdin = None);
    let mut spent = Duration::ZERO;
    for client in clients {
        let output = client.wait_with_output()?;
        ensure!(output.status.success(), "a client failed");
        spent += Duration::from_nanos(String::from_utf8(output.stdout)?.parse()?);
    }
    let each = (spent + cpu_time() - start) / (count * CROWD_WRITES) as u32;
    Ok(readings([("cpu_us", each.as_secs_f64() * 1e6)]))
}

/// One of a [`crowd`]. It starts when its input closes, and prints the nanoseconds that it took.
pub(crate) fn crowd_client() -> Result<()> {
    HAS_STOCK_BUFFERS.store(true, Relaxed);
    let node = Node::sleeping()?;
    let mut bytes = [0; QueueDescriptor::LEN + SegmentDescriptor::LEN];
    io::stdin().read_exact(&mut bytes)?;
    let import = node.import(&bytes)?;
    io::stdout().write_all(&[0])?;
    io::stdout().flush()?;
    io::copy(&mut io::stdin(), &mut io::sink())?;

    let start = cpu_time();
    for index in 0..CROWD_WRITES + CROWD_WINDOW {
        if index >= CROWD_WINDOW {
            node.complete()?;
        }
        if index < CROWD_WRITES {
            node.write(&import, 64 << 10)?;
        }
    }
    print!("{}", (cpu_time() - start).as_nanos());
    Ok(())
}

/// The bytes sent for each one delivered, with 256 SENDs queued and receives posted one at a time.
pub(crate) fn slow_receiver() -> Result<Readings> {
    const LEN: usize = 4096;
    const COUNT: usize = 1000;
    const QUEUED: usize = 256;
    let (sender, receiver) = (Node::new()?, Node::new()?);
    let jfc = Jfc::new(&sender.context, QUEUED as u32 + 1)?;
    let jetty = Jetty::builder(&jfc, sender.jetty.jfr())
        .depth(QUEUED as u32)
        .build()?;
    let target = sender.context.import(&receiver.jetty.descriptor())?;
    for index in 0..COUNT + QUEUED {
        if index >= QUEUED {
            receiver.jetty.post_recv(receiver.memory.slice(..LEN), 0)?;
            receiver.complete()?;
            jfc.complete(PATIENCE)?;
        }
        if index < COUNT {
            jetty.post(Request::send(sender.memory.slice(..LEN)).to(&target))?;
        }
    }
    let sent: u64 = [sender, receiver]
        .iter()
        .filter_map(|node| node.context.counters().get("bytes_sent"))
        .sum();
    Ok(readings([(
        "bytes_sent",
        sent as f64 / (COUNT * LEN) as f64,
    )]))
}

/// The rate of 8 B WRITEs from `count` threads of one context, each with its own jetty and JFC.
pub(crate) fn threads(count: usize) -> Result<Readings> {
    const DEPTH: u32 = 512;
    const TIME: Duration = Duration::from_millis(400);
    let (peer, node) = (Peer::start()?, Node::new()?);
    let (target, memory) = node.import(peer.descriptors())?;
    let start = Instant::now();
    let work = || -> Result<usize> {
        let jfc = Jfc::polled(&node.context, DEPTH + 1)?;
        let jetty = Jetty::builder(&jfc, node.jetty.jfr())
            .depth(DEPTH)
            .build()?;
        let write = Request::write(Payload::inline(&[1; 8]), memory.at(0)).to(&target);
        let mut crs = [Cr::default(); 64];
        let (mut posted, mut done) = (0, 0);
        loop {
            let goes_on = start.elapsed() < TIME;
            while goes_on && posted - done < DEPTH as usize {
                jetty.post(write)?;
                posted += 1;
            }
            if done == posted {
                return Ok(done);
            }
            let count = jfc.poll(&mut crs)?;
            ensure!(
                crs[..count].iter().all(|cr| cr.status == CrStatus::SUCCESS),
                "a WRITE failed"
            );
            done += count;
        }
    };
    let done = thread::scope(|scope| {
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("a thread panicked"))
            .sum::<Result<usize>>()
    })?;
    Ok(readings([(
        "msgs_per_s",
        done as f64 / start.elapsed().as_secs_f64(),
    )]))
}
