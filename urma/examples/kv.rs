//! A KV-cache transfer service on tokio. The server only lends its file-backed pool; clients in
//! other processes lock it, read and rewrite its blocks in batches, and outlive a server's crash.
//!
//! ```text
//! cargo run --example kv                           a server, three clients, and a crash
//! cargo run --example kv -- server ADDR:PORT FILE
//! cargo run --example kv -- client HOST:PORT
//! ```

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use tokio::time::{Instant, sleep, timeout};
use urma::{Access, Context, Pool, RemoteSegment, Segment, SegmentDescriptor, Urma, aio, cm};

// The pool has a lock, a version, and two banks of blocks. An update fills the bank that is not in
// use and then raises the version, so a crash never leaves half of one.
const LOCK: usize = 0;
const VERSION: usize = 8;
const BLOCKS: usize = 16;
const BLOCK_LEN: usize = 16 << 10;
const POOL_LEN: usize = 4096 + 2 * BLOCKS * BLOCK_LEN;

const CLIENTS: u64 = 3;
const UPDATES: u64 = 30;
/// For one update, and for all the attempts at it.
const TIMEOUT: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(60);

fn offset_of(version: u64, key: usize) -> usize {
    4096 + (version as usize % 2 * BLOCKS + key) * BLOCK_LEN
}

/// What every byte of a block holds. A new file is version 0.
fn value_of(version: u64, key: usize) -> u8 {
    (version * (2 * key as u64 + 1)) as u8
}

#[tokio::main]
async fn server(addr: &str, path: &str) -> Result<()> {
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path);
    let file = file.with_context(|| format!("cannot open {path}"))?;
    let len = file.metadata()?.len();
    ensure!(len == 0 || len == POOL_LEN as u64, "{path} is not a pool");
    file.set_len(POOL_LEN as u64)?;
    #[allow(unsafe_code)]
    // SAFETY: Nothing else changes the file while the server runs.
    let mapping = unsafe { memmap2::MmapMut::map_mut(&file) }?;

    let context = Urma::init()?.open()?;
    let access = Access::READ | Access::WRITE | Access::ATOMIC;
    let pool = Segment::builder_with(&context, mapping)
        .access(access)
        .build()?;
    pool.write(LOCK, &[0; 8]); // Whoever held it has lost its connection.

    let listener = aio::Listener::bind(&context, addr, &cm::Config::default()).await?;
    println!("{}", listener.local_addr());
    loop {
        let connection = listener.accept(&pool.descriptor().to_bytes()).await?;
        tokio::spawn(async move { connection.closed().await });
    }
}

struct Session<'a> {
    connection: aio::Connection,
    cache: RemoteSegment,
    buffers: &'a Pool,
}

impl<'a> Session<'a> {
    async fn open(context: &Context, addr: &str, buffers: &'a Pool) -> Result<Self> {
        let connection =
            aio::Connection::connect(context, addr, &cm::Config::default(), b"").await?;
        let cache = SegmentDescriptor::from_bytes(connection.private_data())?;
        let cache = context.import_segment(&cache)?;
        Ok(Self {
            connection,
            cache,
            buffers,
        })
    }

    /// Returns what the word held.
    async fn cas(&self, word: usize, compare: u64, swap: u64) -> Result<u64> {
        let old = self.buffers.get().await.with_len(8);
        let cas = old.cas(self.cache.at(word), compare.into(), swap.into());
        let old = self.connection.perform(cas).await?.buffer;
        Ok(u64::from_ne_bytes(old[..].try_into()?))
    }

    /// Replaces all the blocks with their next version, and says whether they were intact.
    async fn update(&self) -> Result<bool> {
        // An attempt that timed out may have left the lock ours.
        let me = std::process::id().into();
        while ![0, me].contains(&self.cas(LOCK, 0, me).await?) {
            sleep(Duration::from_millis(1)).await;
        }
        let version = self.cas(VERSION, 0, 0).await?;

        let mut reads = Vec::new();
        for key in 0..BLOCKS {
            let from = self.cache.at(offset_of(version, key));
            reads.push(self.buffers.get().await.read_from(from));
        }
        let mut writes = Vec::new();
        for (key, read) in self
            .connection
            .perform_all(reads)
            .await?
            .into_iter()
            .enumerate()
        {
            let mut block = read.buffer;
            if block[..] != [value_of(version, key); BLOCK_LEN] {
                return Ok(false);
            }
            block.fill(value_of(version + 1, key));
            writes.push(block.write_to(self.cache.at(offset_of(version + 1, key))));
        }
        self.connection.perform_all(writes).await?;

        let was_alone = self.cas(VERSION, version, version + 1).await? == version;
        Ok(self.cas(LOCK, me, 0).await? == me && was_alone)
    }
}

#[tokio::main]
async fn client(addr: &str) -> Result<()> {
    let context = Urma::init()?.open()?;
    let buffers = Pool::new(&context, BLOCKS, BLOCK_LEN)?;
    let (mut session, mut connects) = (None, 0);
    let (mut done, mut last_success) = (0, Instant::now());
    while done < UPDATES {
        // A failure drops the session. Buffers in flight stay out of the pool until its jetty has gone.
        let attempt = async {
            let open = match session.take() {
                Some(open) => open,
                None => Session::open(&context, addr, &buffers)
                    .await
                    .inspect(|_| connects += 1)?,
            };
            let was_intact = open.update().await?;
            session = Some(open);
            anyhow::Ok(was_intact)
        };
        match timeout(TIMEOUT, attempt)
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            Ok(was_intact) => {
                ensure!(was_intact, "the cache is corrupt");
                done += 1;
                last_success = Instant::now();
            }
            Err(error) if last_success.elapsed() > PATIENCE => return Err(error),
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
    println!("a client made {done} updates over {connects} connections");
    Ok(())
}

/// This program again, killed when this is dropped.
struct Process(Child);

impl Process {
    fn start(arguments: &[&str], stdout: Stdio) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(Self(command.args(arguments).stdout(stdout).spawn()?))
    }

    /// Also gives the address that it listens on.
    fn server(addr: &str, path: &str) -> Result<(Self, String)> {
        let mut server = Self::start(&["server", addr, path], Stdio::piped())?;
        let stdout = server.0.stdout.take().context("the server has no output")?;
        let addr = BufReader::new(stdout).lines().next();
        Ok((server, addr.context("the server did not start")??))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

fn demonstrate() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let path = file.path().to_str().context("the path is not UTF-8")?;
    let version = || {
        let mut word = [0; 8];
        let read = file.as_file().read_exact_at(&mut word, VERSION as u64);
        read.map(|()| u64::from_ne_bytes(word))
    };
    let (server, addr) = Process::server("127.0.0.1:0", path)?;
    let clients = (0..CLIENTS).map(|_| Process::start(&["client", &addr], Stdio::inherit()));
    let mut clients = clients.collect::<Result<Vec<_>>>()?;

    while version()? < UPDATES / 2 && clients[0].0.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    drop(server);
    println!("killed the server at version {}", version()?);
    let _server = Process::server(&addr, path)?;

    for client in &mut clients {
        ensure!(client.0.wait()?.success(), "a client failed");
    }
    // An update whose answer was lost in the crash is made again.
    ensure!(version()? >= CLIENTS * UPDATES, "updates were lost");
    println!("the cache is intact at version {}", version()?);
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => demonstrate(),
        ["server", addr, path] => server(addr, path),
        ["client", addr] => client(addr),
        _ => bail!("usage: kv [server ADDR:PORT FILE | client HOST:PORT]"),
    }
}
