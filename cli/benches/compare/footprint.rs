//! What soft-urma costs apart from its speed: memory by jetties and peers, start-up, and idling.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context as _, Result, ensure};
use urma::Jetty;

use crate::node::{MEMORY, Node, Peer};
use crate::probe::{Readings, readings};

const WRITES_IN_FLIGHT: usize = 4;
const WRITE_TIME: Duration = Duration::from_millis(400);

/// The bandwidth of 1 MiB WRITEs to `count` peers in turn.
pub(crate) fn peers(count: usize) -> Result<Readings> {
    let peers: Vec<_> = (0..count).map(|_| Peer::start()).collect::<Result<_>>()?;
    let node = Node::new()?;
    node.memory.write(0, &vec![1; MEMORY]);
    let imports: Vec<_> = peers
        .iter()
        .map(|peer| node.import(peer.descriptors()))
        .collect::<Result<_>>()?;
    for import in &imports {
        node.write(import, MEMORY)?;
        node.complete()?;
    }
    let (start, mut posted) = (Instant::now(), 0);
    while posted < WRITES_IN_FLIGHT || start.elapsed() < WRITE_TIME {
        if posted >= WRITES_IN_FLIGHT {
            node.complete()?;
        }
        node.write(&imports[posted % count], MEMORY)?;
        posted += 1;
    }
    (0..WRITES_IN_FLIGHT).try_for_each(|_| node.complete())?;
    let mb_per_s = (posted * MEMORY) as f64 / start.elapsed().as_secs_f64() / 1e6;
    Ok(readings([("mb_per_s", mb_per_s)]))
}

/// The resident memory of each of `count` jetties, with its one queue entry.
pub(crate) fn jetties(count: usize) -> Result<Readings> {
    let node = Node::new()?;
    let resident_kib = || status_field(&fs::read_to_string("/proc/self/status")?, "VmRSS:");
    let before = resident_kib()?;
    let create = |_| Jetty::builder(&node.jfc, node.jetty.jfr()).depth(1).build();
    let jetties: Vec<_> = (0..count).map(create).collect::<Result<_, _>>()?;
    let grown = resident_kib()?.saturating_sub(before) * 1024;
    Ok(readings([(
        "bytes_each",
        grown as f64 / jetties.len() as f64,
    )]))
}

/// The time from before init until a WRITE to a new peer has completed, and then how often the
/// provider's threads run, in both processes, in a second without work.
pub(crate) fn start_and_idle() -> Result<Readings> {
    let peer = Peer::start()?;
    let start = Instant::now();
    let node = Node::new()?;
    let import = node.import(peer.descriptors())?;
    node.write(&import, 8)?;
    node.complete()?;
    let init_ms = start.elapsed().as_secs_f64() * 1e3;

    // The last acknowledgements belong to the work.
    thread::sleep(Duration::from_millis(200));
    let pids = [std::process::id(), peer.pid()];
    let before = context_switches(pids)?;
    thread::sleep(Duration::from_secs(1));
    let after = context_switches(pids)?;
    ensure!(
        before.keys().eq(after.keys()),
        "threads came or went while idle"
    );
    let wakeups = after.values().sum::<u64>() - before.values().sum::<u64>();
    Ok(readings([
        ("init_ms", init_ms),
        ("wakeups", wakeups as f64),
    ]))
}

/// By thread, for all but the main ones.
fn context_switches(pids: [u32; 2]) -> Result<BTreeMap<u64, u64>> {
    let mut switches = BTreeMap::new();
    for pid in pids {
        for task in fs::read_dir(format!("/proc/{pid}/task"))? {
            let status = fs::read_to_string(task?.path().join("status"))?;
            let field = |name| status_field(&status, name);
            let count = field("voluntary_ctxt_switches:")? + field("nonvoluntary_ctxt_switches:")?;
            switches.insert(field("Pid:")?, count);
        }
        switches.remove(&pid.into());
    }
    Ok(switches)
}

fn status_field(status: &str, name: &str) -> Result<u64> {
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value
        .with_context(|| format!("no {name} in /proc"))?
        .parse()?)
}
