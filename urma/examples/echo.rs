//! An RPC server and client on the byte stream.
//!
//! ```text
//! cargo run --example echo                       both, in one process
//! cargo run --example echo -- server ADDR:PORT
//! cargo run --example echo -- client HOST:PORT
//! ```

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, ToSocketAddrs};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use urma::stream::{Config, Endpoint, Stream, Transport};

const MAX_PAYLOAD: usize = 1 << 20;
const SIZES: [usize; 4] = [0, 100, 4096, MAX_PAYLOAD];
const CALLS: usize = 64;

/// A request or a reply is a length and that many bytes.
fn write_frame(mut stream: &Stream, payload: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(payload.len() as u32).to_be_bytes(), payload].concat())
}

fn read_frame(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut len = [0; 4];
    reader.read_exact(&mut len)?;
    let len = u32::from_be_bytes(len) as usize;
    if len > MAX_PAYLOAD {
        return Err(io::Error::other(format!(
            "a frame of {len} bytes is too long"
        )));
    }
    let mut payload = vec![0; len];
    reader.read_exact(&mut payload)?;
    Ok(Some(payload))
}

fn serve(stream: Stream) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    while let Some(request) = read_frame(&mut reader)? {
        write_frame(&stream, &request)?;
    }
    Ok(())
}

fn server(endpoint: &Endpoint, addr: &str) -> io::Result<Transport> {
    let listener = endpoint.listen(addr)?;
    println!("listening on {}", listener.local_addr());
    loop {
        let stream = listener.accept()?;
        let peer = stream.peer_addr();
        println!("{peer} has connected over {}", stream.transport());
        thread::spawn(move || serve(stream).map_err(|error| eprintln!("{peer}: {error}")));
    }
}

fn client(endpoint: &Endpoint, addr: impl ToSocketAddrs) -> io::Result<Transport> {
    let stream = endpoint.connect(addr)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    match stream.fallback_reason() {
        Some(reason) => println!("transport: {} ({reason})", stream.transport()),
        None => println!("transport: {}", stream.transport()),
    }

    let (mut reader, start) = (BufReader::new(&stream), Instant::now());
    let pattern: Vec<u8> = (0..MAX_PAYLOAD + CALLS)
        .map(|at| (at % 251) as u8)
        .collect();
    for call in 0..CALLS {
        let request = &pattern[call..][..SIZES[call % SIZES.len()]];
        write_frame(&stream, request)?;
        if read_frame(&mut reader)?.as_deref() != Some(request) {
            return Err(io::Error::other(format!(
                "reply {call} is wrong or missing"
            )));
        }
    }
    stream.shutdown(Shutdown::Write)?;
    if reader.read(&mut [0])? != 0 {
        return Err(io::Error::other("the server sent more than its replies"));
    }
    println!("{CALLS} replies checked in {:.1?}", start.elapsed());
    Ok(stream.transport())
}

fn both(endpoint: &Endpoint) -> io::Result<Transport> {
    let listener = endpoint.listen("127.0.0.1:0")?;
    let addr = listener.local_addr();
    thread::spawn(move || serve(listener.accept()?));
    client(endpoint, addr)
}

fn run(arguments: &[&str]) -> io::Result<Transport> {
    let endpoint = Endpoint::from_env(&Config::default())?;
    match arguments {
        [] => both(&endpoint),
        ["server", addr] => server(&endpoint, addr),
        ["client", addr] => client(&endpoint, addr),
        _ => Err(io::Error::other(
            "usage: echo [server ADDR:PORT | client HOST:PORT]",
        )),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("echo: {error}");
            ExitCode::FAILURE
        }
    }
}

#[test]
fn by_default_both_sides_run_over_urma() {
    assert_eq!(run(&[]).unwrap(), Transport::Urma);
}
