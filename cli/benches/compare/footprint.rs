//! What soft-urma costs apart from its speed: memory by jetties and peers, start-up, and idling.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context as _, Result, ensure};
use urma::{
    Access, Context, Jetty, Jfc, Jfr, QueueDescriptor, RemoteSegment, Request, Segment,
    SegmentDescriptor, Target, TransMode, Urma,
};

use crate::probe::{Readings, readings};

const WRITE_SIZE: usize = 1 << 20;
const WRITES_IN_FLIGHT: usize = 4;
const WRITE_TIME: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(20);

struct Node {
    context: Context,
    jfc: Jfc,
    jetty: Jetty,
    memory: Segment,
}

impl Node {
    fn new() -> Result<Self> {
        let context = Urma::init()?.open()?;
        let jfc = Jfc::polled(&context, 128)?;
        let jetty = Jetty::builder(&jfc, &Jfr::builder(&jfc, TransMode::Rm).build()?).build()?;
        let memory = Segment::builder(&context, WRITE_SIZE)
            .access(Access::READ | Access::WRITE)
            .build()?;
        Ok(Self {
            context,
            jfc,
            jetty,
            memory,
        })
    }

    fn write(&self, (target, memory): &(Target, RemoteSegment), len: usize) -> Result<()> {
        Ok(self
            .jetty
            .post(Request::write(self.memory.slice(..len), memory.at(0)).to(target))?)
    }

    fn complete(&self) -> Result<()> {
        Ok(self.jfc.complete(PATIENCE).map(drop)?)
    }
}

/// A passive target in another process, which ends when its standard input closes.
struct Peer {
    process: Child,
    jetty: QueueDescriptor,
    memory: SegmentDescriptor,
}

impl Peer {
    fn start() -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        let mut process = command
            .arg("target")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut bytes = [0; QueueDescriptor::LEN + SegmentDescriptor::LEN];
        process
            .stdout
            .take()
            .context("no pipe")?
            .read_exact(&mut bytes)?;
        let (jetty, memory) = bytes.split_at(QueueDescriptor::LEN);
        Ok(Self {
            process,
            jetty: QueueDescriptor::from_bytes(jetty)?,
            memory: SegmentDescriptor::from_bytes(memory)?,
        })
    }

    fn import(&self, context: &Context) -> Result<(Target, RemoteSegment)> {
        Ok((
            context.import(&self.jetty)?,
            context.import_segment(&self.memory)?,
        ))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.process.wait();
    }
}

/// The other end of a [`Peer`].
pub(crate) fn serve() -> Result<()> {
    let node = Node::new()?;
    io::stdout().write_all(&node.jetty.descriptor().to_bytes())?;
    io::stdout().write_all(&node.memory.descriptor().to_bytes())?;
    io::stdout().flush()?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// The bandwidth of 1 MiB WRITEs to `count` peers in turn.
pub(crate) fn peers(count: usize) -> Result<Readings> {
    let peers: Vec<_> = (0..count).map(|_| Peer::start()).collect::<Result<_>>()?;
    let node = Node::new()?;
    node.memory.write(0, &vec![1; WRITE_SIZE]);
    let imports: Vec<_> = peers
        .iter()
        .map(|peer| peer.import(&node.context))
        .collect::<Result<_>>()?;
    for import in &imports {
        node.write(import, WRITE_SIZE)?;
        node.complete()?;
    }
    let (start, mut posted) = (Instant::now(), 0);
    while posted < WRITES_IN_FLIGHT || start.elapsed() < WRITE_TIME {
        if posted >= WRITES_IN_FLIGHT {
            node.complete()?;
        }
        node.write(&imports[posted % count], WRITE_SIZE)?;
        posted += 1;
    }
    (0..WRITES_IN_FLIGHT).try_for_each(|_| node.complete())?;
    let mb_per_s = (posted * WRITE_SIZE) as f64 / start.elapsed().as_secs_f64() / 1e6;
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
    let import = peer.import(&node.context)?;
    node.write(&import, 8)?;
    node.complete()?;
    let init_ms = start.elapsed().as_secs_f64() * 1e3;

    // The last acknowledgements belong to the work.
    thread::sleep(Duration::from_millis(200));
    let pids = [std::process::id(), peer.process.id()];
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
