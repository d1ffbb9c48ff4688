//! `urma ping`: each kind of operation between two processes, with every byte checked.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use urma::Request;
use urma::provider::AtomicFeatures;

use crate::session::{COUNTER, Client, Peer, Plan, Role, pattern};
use crate::size;

const SIZES: [usize; 3] = [8, 4 << 10, 1 << 20];
const MIN_ROUNDS: usize = 3;
const MAX_ROUNDS: usize = 200;
const TIME_PER_LINE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    peer: Peer,
}

/// Does one operation of a size, on data made from a seed, and gives its time.
type Round = fn(&Client, usize, u64) -> Result<Duration>;

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    args.peer.serve_or(|| ping(&args.peer))
}

fn ping(peer: &Peer) -> Result<()> {
    let plan = Plan {
        role: Role::Echo,
        largest: SIZES[2],
        jetties: 1,
    };
    let client = Client::connect(peer, |_| Ok(plan))?;
    say!("{}\n", client.describe());
    say!("operation      size  rounds  round trip (us)      MB/s");

    let context = client.context();
    let cap = &context.attr().cap;
    let atomic = |feature| if cap.atomics.contains(feature) { 8 } else { 0 };
    // Each with how often its bytes travel, and the most that the device takes.
    let operations: [(&str, Round, usize, u64); 5] = [
        ("SEND", send, 2, context.max_send_len(context.tp_type())),
        (
            "WRITE",
            write,
            1,
            cap.max_write_size.min(cap.max_read_size).into(),
        ),
        (
            "READ",
            read,
            1,
            cap.max_write_size.min(cap.max_read_size).into(),
        ),
        ("CAS", cas, 1, atomic(AtomicFeatures::CAS)),
        ("FADD", fadd, 1, atomic(AtomicFeatures::FADD)),
    ];
    let mut seed = 0;
    for (name, round, journeys, limit) in operations {
        let mut sizes = SIZES.map(|size| limit.min(size as u64) as usize).to_vec();
        sizes.dedup();
        for size in sizes {
            if size == 0 {
                say!("{name:<10} is not supported by this device");
                continue;
            }
            let (start, mut times) = (Instant::now(), Vec::new());
            while times.len() < MIN_ROUNDS
                || times.len() < MAX_ROUNDS && start.elapsed() < TIME_PER_LINE
            {
                seed += 1;
                let time = round(&client, size, seed);
                times.push(time.with_context(|| format!("{name} of {}", size::show(size)))?);
            }
            times.sort();
            let micros = times[times.len() / 2].as_secs_f64() * 1e6;
            let rate = (size * journeys) as f64 / micros;
            say!(
                "{name:<10}{:>9}{:>8}{micros:>17.1}{rate:>10.1}",
                size::show(size),
                times.len()
            );
        }
    }

    let theirs = client.ask()?;
    let ours = client.retransmissions();
    client.finish()?;
    say!();
    if let Some(ours) = ours {
        say!("retransmissions: {ours} from here, {theirs} from the peer");
    }
    say!("ok: every byte checked");
    Ok(())
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}

fn send(client: &Client, size: usize, seed: u64) -> Result<Duration> {
    pattern::fill(&client.source, 0..size, seed);
    pattern::spoil(client.memory(), client.data(size), seed);
    let time = timed(|| client.echo(size))?;
    pattern::check(client.memory(), client.data(size), seed)?;
    Ok(time)
}

fn write(client: &Client, size: usize, seed: u64) -> Result<Duration> {
    pattern::fill(client.memory(), client.data(size), seed);
    let time = timed(|| client.execute(client.write_request(size)))?;
    client.check_remote_pattern(size, seed)?;
    Ok(time)
}

fn read(client: &Client, size: usize, seed: u64) -> Result<Duration> {
    client.offer_pattern(size, seed)?;
    let time = timed(|| client.execute(client.read_request(size)))?;
    pattern::check(client.memory(), client.data(size), seed)?;
    Ok(time)
}

/// One CAS that must swap, and one that must not.
fn cas(client: &Client, size: usize, seed: u64) -> Result<Duration> {
    let (local, remote) = (
        client.memory().slice(COUNTER..COUNTER + size),
        client.remote.at(COUNTER),
    );
    let cas = |compare: u64, swap: u64| {
        client.execute(Request::cas(local, remote, compare.into(), swap.into()))
    };
    let old = client.fetch_counter()?;
    let new = old.wrapping_add(seed);
    client.memory().write(COUNTER, &(!old).to_ne_bytes());
    let time = timed(|| cas(old, new))?;
    client.check_counter(old)?;
    cas(old, 0)?;
    client.check_counter(new)?;
    client.fetch_counter()?;
    client.check_counter(new)?;
    Ok(time)
}

fn fadd(client: &Client, _size: usize, seed: u64) -> Result<Duration> {
    let old = client.fetch_counter()?;
    client.memory().write(COUNTER, &(!old).to_ne_bytes());
    let time = timed(|| client.execute(client.add_request(seed)))?;
    client.check_counter(old)?;
    client.fetch_counter()?;
    client.check_counter(old.wrapping_add(seed))?;
    Ok(time)
}
