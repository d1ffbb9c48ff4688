//! The async API beside the blocking one, and the byte stream beside TCP. The far end of each is a
//! process of its own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;
use tokio::task::JoinSet;
use urma::stream::{self, Endpoint};
use urma::{
    Access, Cr, CrStatus, Pool, RemoteSegment, Request, Segment, SegmentDescriptor, Urma, aio, cm,
};

use crate::probe::{Readings, readings};
use crate::process;

const IN_FLIGHT: usize = 64;
/// Requests in each `perform_all`.
const BATCH: usize = 16;
const WARM_UP: Duration = Duration::from_millis(100);
const RUN_TIME: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(20);
const ANY_PORT: &str = "127.0.0.1:0";

/// How the bytes are moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Way {
    /// WRITEs from one thread, which posts one for each record that it takes.
    Blocking,
    /// WRITEs of owned buffers, from a task for each.
    Tasks,
    /// The same, from a task for each batch.
    Batches,
    /// Writes to a stream.
    Stream,
    /// Writes to a TCP socket.
    Tcp,
}

/// As on the command line.
impl std::fmt::Display for Way {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The far end. It prints its address, and serves one client.
pub(crate) fn serve(way: Way, size: usize) -> Result<()> {
    match way {
        Way::Tcp => {
            let listener = TcpListener::bind(ANY_PORT)?;
            println!("{}", listener.local_addr()?);
            swallow(listener.accept()?.0, size)
        }
        Way::Stream => {
            let listener = endpoint()?.listen(ANY_PORT)?;
            println!("{}", listener.local_addr());
            swallow(listener.accept_timeout(PATIENCE)?, size)
        }
        Way::Blocking | Way::Tasks | Way::Batches => {
            let context = Urma::init()?.open()?;
            let memory = Segment::builder(&context, size)
                .access(Access::READ | Access::WRITE)
                .build()?;
            let listener = cm::Listener::bind(&context, ANY_PORT, &cm::Config::default())?;
            println!("{}", listener.local_addr());
            let connection = listener.accept(&memory.descriptor().to_bytes(), PATIENCE)?;
            connection.wait_disconnect(PATIENCE)?;
            Ok(())
        }
    }
}

/// Reads to the end, which it confirms by closing.
fn swallow(mut stream: impl Read, size: usize) -> Result<()> {
    let mut buffer = vec![0; size];
    while stream.read(&mut buffer)? > 0 {}
    Ok(())
}

fn endpoint() -> Result<Endpoint> {
    let mut config = stream::Config::default();
    config.fallback = false;
    Ok(Endpoint::from_env(&config)?)
}

pub(crate) fn measure(way: Way, size: usize) -> Result<Readings> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["rust-api-server", &way.to_string(), &size.to_string()]);
    let mut server = process::tie(&mut command).stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(server.stdout.take().context("no output")?);
    let addr = output
        .lines()
        .next()
        .context("the server did not start")??;

    let rate = match way {
        Way::Tcp => {
            let stream = TcpStream::connect(addr)?;
            pour(&stream, size, || stream.shutdown(Shutdown::Write))?
        }
        Way::Stream => {
            let stream = endpoint()?.connect(addr)?;
            pour(&stream, size, || stream.shutdown(Shutdown::Write))?
        }
        Way::Blocking | Way::Tasks | Way::Batches => write(way, &addr, size)?,
    };
    ensure!(server.wait()?.success(), "the server failed");
    Ok(readings([
        ("msgs_per_s", rate),
        ("mb_per_s", rate * size as f64 / 1e6),
    ]))
}

/// Writes a second, counted until the reader has had them all.
fn pour(
    mut stream: impl Read + Write,
    size: usize,
    finish: impl FnOnce() -> io::Result<()>,
) -> Result<f64> {
    let (data, start, mut count) = (vec![1; size], Instant::now(), 0);
    while start.elapsed() < RUN_TIME {
        stream.write_all(&data)?;
        count += 1;
    }
    finish()?;
    ensure!(stream.read(&mut [0])? == 0, "the server answered");
    Ok(f64::from(count) / start.elapsed().as_secs_f64())
}

/// WRITEs a second.
fn write(way: Way, addr: &str, size: usize) -> Result<f64> {
    let context = Urma::init()?.open()?;
    let connection = cm::connect(&context, addr, &cm::Config::default(), b"")?;
    let remote =
        context.import_segment(&SegmentDescriptor::from_bytes(connection.private_data())?)?;
    if way == Way::Blocking {
        let local = Segment::new(&context, IN_FLIGHT * size)?;
        local.write(0, &vec![1; local.len()]);
        return rate_of(|rounds| write_blocking(&connection, &local, &remote, rounds));
    }
    let pool = Pool::new(&context, IN_FLIGHT, size)?;
    let mut buffers: Vec<_> = std::iter::from_fn(|| pool.try_get()).collect();
    buffers.iter_mut().for_each(|buffer| buffer.fill(1));
    drop(buffers);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let connection = runtime.block_on(async { aio::Connection::new(connection) })?;
    rate_of(|rounds| runtime.block_on(write_async(way, &connection, &pool, &remote, rounds)))
}

/// Each round of `run` is `IN_FLIGHT` requests. The first runs warm up, and show how many rounds
/// fill the time.
fn rate_of(mut run: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let mut timed = |rounds| {
        let start = Instant::now();
        run(rounds).map(|()| start.elapsed())
    };
    let mut rounds = 1;
    while timed(rounds)? < WARM_UP {
        rounds *= 2;
    }
    rounds *= RUN_TIME.div_duration_f64(WARM_UP) as usize;
    Ok((rounds * IN_FLIGHT) as f64 / timed(rounds)?.as_secs_f64())
}

fn write_blocking(
    connection: &cm::Connection,
    local: &Segment,
    remote: &RemoteSegment,
    rounds: usize,
) -> Result<()> {
    let (size, total) = (local.len() / IN_FLIGHT, rounds * IN_FLIGHT);
    let (mut crs, mut posted, mut done) = ([Cr::default(); IN_FLIGHT], 0, 0);
    while done < total {
        while posted < total.min(done + IN_FLIGHT) {
            let offset = posted % IN_FLIGHT * size;
            connection.post(Request::write(
                local.slice(offset..offset + size),
                remote.at(0),
            ))?;
            posted += 1;
        }
        let count = connection.send_jfc().wait(&mut crs, PATIENCE)?;
        let succeeded = crs[..count].iter().all(|cr| cr.status == CrStatus::SUCCESS);
        ensure!(count > 0 && succeeded, "a WRITE failed");
        done += count;
    }
    Ok(())
}

async fn write_async(
    way: Way,
    connection: &aio::Connection,
    pool: &Pool,
    remote: &RemoteSegment,
    rounds: usize,
) -> Result<()> {
    let each = if way == Way::Batches { BATCH } else { 1 };
    let mut tasks = JoinSet::new();
    for _ in 0..IN_FLIGHT / each {
        let (connection, remote) = (connection.clone(), remote.clone());
        let mut buffers: Vec<_> = std::iter::from_fn(|| pool.try_get()).take(each).collect();
        tasks.spawn(async move {
            for _ in 0..rounds {
                if each == 1
                    && let Some(buffer) = buffers.pop()
                {
                    buffers.push(
                        connection
                            .perform(buffer.write_to(remote.at(0)))
                            .await?
                            .buffer,
                    );
                } else {
                    let writes = buffers
                        .drain(..)
                        .map(|buffer| buffer.write_to(remote.at(0)));
                    let written = connection.perform_all(writes).await?;
                    buffers.extend(written.into_iter().map(|done| done.buffer));
                }
            }
            urma::Result::<()>::Ok(())
        });
    }
    Ok(tasks
        .join_all()
        .await
        .into_iter()
        .collect::<urma::Result<()>>()?)
}
