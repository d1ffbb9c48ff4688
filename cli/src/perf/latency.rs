//! The tests that time one operation after another.

use std::time::Instant;

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use urma::Request;

use super::budget::Budget;
use super::report::Outcome;
use crate::session::{Client, DATA, pattern};

/// An hour.
const LONGEST_NS: u64 = 3_600_000_000_000;

/// Times each call of `round`, which is given its number and makes so many trips.
fn time(
    mut budget: Budget,
    trips: u64,
    mut round: impl FnMut(u64) -> Result<()>,
) -> Result<Outcome> {
    let mut nanos = Histogram::new_with_max(LONGEST_NS, 3)?;
    let start = Instant::now();
    let mut last = start;
    while budget.left(nanos.len(), last - start) > 0 {
        round(nanos.len())?;
        let now = Instant::now();
        nanos.saturating_record((now - last).as_nanos() as u64 / trips);
        last = now;
    }
    Ok(Outcome::Latency(nanos))
}

/// Each message has a new last byte, which is checked every time, and the rest at the end.
pub(super) fn send(client: &Client, size: usize, seed: u64, budget: Budget) -> Result<Outcome> {
    let body = size - 1;
    pattern::fill(&client.source, 0..body, seed);
    pattern::spoil(client.memory(), client.data(body), seed);
    let outcome = time(budget, 2, |round| {
        let mut echoed = [0];
        client.source.write(body, &[round as u8]);
        client.echo(size)?;
        client.memory().read(DATA + body, &mut echoed);
        check_stamp(echoed[0], round as u8)
    })?;
    pattern::check(client.memory(), client.data(body), seed)?;
    Ok(outcome)
}

/// As upstream's: WRITE, poll for its completion, and spin on the last byte of the reply.
pub(super) fn write(client: &Client, size: usize, seed: u64, budget: Budget) -> Result<Outcome> {
    let (body, start) = (size - 1, client.mirrored(size).start);
    client.set_mirrored_size(size)?;
    pattern::fill(&client.source, 0..body, seed);
    pattern::spoil(client.memory(), start..start + body, seed);
    let outcome = time(budget, 2, |_| {
        let old = client.last_byte();
        let stamp = old.wrapping_add(1);
        client.source.write(body, &[stamp]);
        client.with_payload(&client.source, 0..size, |payload| {
            client.execute(Request::write(payload, client.remote.at(start)))
        })?;
        check_stamp(client.wait_for_new_last_byte(old)?, stamp)
    })?;
    pattern::check(client.memory(), start..start + body, seed)?;
    Ok(outcome)
}

pub(super) fn read(client: &Client, size: usize, seed: u64, budget: Budget) -> Result<Outcome> {
    client.offer_pattern(size, seed)?;
    let request = client.read_request(size);
    let outcome = time(budget, 1, |_| client.execute(request))?;
    pattern::check(client.memory(), client.data(size), seed)?;
    Ok(outcome)
}

pub(super) fn atomic(client: &Client, _size: usize, _seed: u64, budget: Budget) -> Result<Outcome> {
    let (first, request) = (client.fetch_counter()?, client.add_request(1));
    time(budget, 1, |round| {
        client.execute(request)?;
        client.check_counter(first.wrapping_add(round))
    })
}

#[inline]
fn check_stamp(found: u8, sent: u8) -> Result<()> {
    ensure!(
        found == sent,
        "wrong data: the last byte came back as {found}, not {sent}"
    );
    Ok(())
}
