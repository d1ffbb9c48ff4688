//! The tests that keep a window of operations in flight, posting them one at a time.

use std::time::Instant;

use anyhow::{Result, ensure};
use urma::Request;

use super::budget::Budget;
use super::report::Outcome;
use crate::session::{Client, DATA, pattern};

/// Fills any path, and still drains soon after the time is up.
const WINDOW_BYTES: u64 = 16 << 20;
/// How many requests are signalled in each window.
const SIGNALS: u64 = 8;

/// Posts `request` again and again, and times that up to the last completion.
fn stream(
    client: &Client,
    size: usize,
    mut budget: Budget,
    request: Request<'_>,
) -> Result<Outcome> {
    let window = (WINDOW_BYTES / size as u64).clamp(1, client.send_depth());
    let batch = window.div_ceil(SIGNALS);
    let (start, mut count) = (Instant::now(), 0);
    loop {
        let next = batch.min(budget.left(count, start.elapsed()));
        if next == 0 {
            break;
        }
        for number in 1..=next {
            client.post(request.signalled(number == next))?;
        }
        count += next;
        client.poll_requests()?;
        client.wait_for_outstanding(window - batch)?;
    }
    client.wait_for_outstanding(0)?;
    Ok(Outcome::Bandwidth {
        count,
        time: start.elapsed(),
    })
}

pub(super) fn send(client: &Client, size: usize, seed: u64, budget: Budget) -> Result<Outcome> {
    pattern::fill(client.memory(), client.data(size), seed);
    let outcome = client.with_payload(client.memory(), client.data(size), |payload| {
        stream(client, size, budget, Request::send(payload))
    })?;
    let (sent, arrived) = (outcome.count() * size as u64, client.ask()?);
    ensure!(
        sent == arrived,
        "{sent} bytes were sent, and {arrived} arrived"
    );
    client.check_remote_pattern(size, seed)?;
    Ok(outcome)
}

pub(super) fn write(client: &Client, size: usize, seed: u64, budget: Budget) -> Result<Outcome> {
    pattern::fill(client.memory(), client.data(size), seed);
    let outcome = client.with_payload(client.memory(), client.data(size), |payload| {
        stream(
            client,
            size,
            budget,
            Request::write(payload, client.remote.at(DATA)),
        )
    })?;
    client.check_remote_pattern(size, seed)?;
    Ok(outcome)
}

pub(super) fn read(client: &Client, size: usize, seed: u64, budget: Budget) -> Result<Outcome> {
    client.offer_pattern(size, seed)?;
    let outcome = stream(client, size, budget, client.read_request(size))?;
    pattern::check(client.memory(), client.data(size), seed)?;
    Ok(outcome)
}

pub(super) fn atomic(client: &Client, size: usize, _seed: u64, budget: Budget) -> Result<Outcome> {
    let first = client.fetch_counter()?;
    let outcome = stream(client, size, budget, client.add_request(1))?;
    client.fetch_counter()?;
    client.check_counter(first.wrapping_add(outcome.count()))?;
    Ok(outcome)
}
