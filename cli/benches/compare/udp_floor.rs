//! The floor for anything built on UDP: two busy-polling processes, with no reliability or checks.
//!
//! Latency is a ping-pong of a 32-byte header and 8 bytes. Bandwidth is a windowed stream of
//! 65,000-byte payloads, gathered from a region, received into staging and copied into a region.
//! The window fits the receive buffer, so nothing is lost.

use std::io::{self, IoSlice};
use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use socket2::SockRef;

use crate::probe::{Readings, readings};
use crate::results::median;

const HEADER: usize = 32;
const SMALL: usize = 8;
const BULK: usize = 65_000;
const SLOTS: usize = 16;
const PING_TIME: Duration = Duration::from_millis(400);
const SLICE_TIME: Duration = Duration::from_millis(80);
const SLICES: usize = 7;

const PING: u8 = 0;
const DATA: u8 = 1;
const DATA_WANTING_ACK: u8 = 2;
const STOP: u8 = 3;

struct Endpoint {
    socket: UdpSocket,
    region: Vec<u8>,
    staging: Vec<u8>,
}

impl Endpoint {
    fn bind(port: u16) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
        SockRef::from(&socket).set_recv_buffer_size(2 << 20)?;
        Ok(Self {
            socket,
            region: vec![1; SLOTS * BULK],
            staging: vec![1; HEADER + BULK],
        })
    }

    fn send(&self, kind: u8, number: usize, len: usize) -> io::Result<()> {
        let mut header = [kind; HEADER];
        header[8..16].copy_from_slice(&(number as u64).to_le_bytes());
        let payload = &self.region[number % SLOTS * BULK..][..len];
        let parts = [IoSlice::new(&header), IoSlice::new(payload)];
        SockRef::from(&self.socket).send_vectored(&parts).map(drop)
    }

    /// Spins until a datagram is in staging, and gives its kind and number.
    fn receive(&mut self) -> io::Result<(u8, usize)> {
        while let Err(error) = self.socket.recv(&mut self.staging) {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
        }
        let number = u64::from_le_bytes(std::array::from_fn(|index| self.staging[8 + index]));
        Ok((self.staging[0], number as usize))
    }

    fn half_round_trip_us(&mut self) -> io::Result<f64> {
        let mut samples = Vec::with_capacity(1 << 18);
        let start = Instant::now();
        let mut last = start;
        while last - start < PING_TIME {
            self.send(PING, 0, SMALL)?;
            self.receive()?;
            let now = Instant::now();
            samples.push((now - last).as_secs_f64() * 1e6 / 2.0);
            last = now;
        }
        Ok(median(&mut samples))
    }

    fn bulk_mb_per_s(&mut self) -> io::Result<f64> {
        // The kernel gives buffer space back lazily, so a third of it stays free.
        let buffer = SockRef::from(&self.socket).recv_buffer_size()?;
        let window = (buffer / 3 * 2 / 65536).clamp(1, SLOTS);
        let (mut sent, mut acked) = (0, 0);
        let mut rates = [0.0; SLICES];
        for rate in &mut rates {
            let (start, first) = (Instant::now(), acked);
            while start.elapsed() < SLICE_TIME {
                if sent - acked < window {
                    let wants_ack = (sent + 1) % window.div_ceil(4) == 0;
                    self.send(if wants_ack { DATA_WANTING_ACK } else { DATA }, sent, BULK)?;
                    sent += 1;
                } else {
                    (_, acked) = self.receive()?;
                }
            }
            *rate = ((acked - first) * BULK) as f64 / start.elapsed().as_secs_f64() / 1e6;
        }
        Ok(median(&mut rates))
    }
}

pub(crate) fn serve(port: u16) -> Result<()> {
    let mut end = Endpoint::bind(port)?;
    end.socket
        .connect(end.socket.peek_from(&mut [0; HEADER])?.1)?;
    end.socket.set_nonblocking(true)?;
    let mut expected = 0;
    loop {
        match end.receive()? {
            (STOP, _) => return Ok(end.send(STOP, 0, 0)?),
            (PING, _) => end.send(PING, 0, SMALL)?,
            (kind, number) => {
                ensure!(number == expected, "a datagram was lost");
                end.region[number % SLOTS * BULK..][..BULK].copy_from_slice(&end.staging[HEADER..]);
                std::hint::black_box(&end.region);
                expected += 1;
                if kind == DATA_WANTING_ACK {
                    end.send(DATA, expected, 0)?;
                }
            }
        }
    }
}

pub(crate) fn measure(port: u16) -> Result<Readings> {
    let mut end = Endpoint::bind(0)?;
    end.socket.connect((Ipv4Addr::LOCALHOST, port))?;
    end.socket.set_nonblocking(true)?;
    let (latency, bandwidth) = (end.half_round_trip_us()?, end.bulk_mb_per_s()?);
    // The server would fail if its last acknowledgements found the port closed.
    end.send(STOP, 0, 0)?;
    while end.receive()?.0 != STOP {}
    Ok(readings([
        ("median_us", latency),
        ("msgs_per_s", 1e6 / latency),
        ("mb_per_s", bandwidth),
    ]))
}
