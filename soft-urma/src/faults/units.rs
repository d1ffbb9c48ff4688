//! Numbers with units. Parsers take lower-case text without spaces.

use std::time::Duration;

/// Largest first. There is no `m`, which could be minutes or a slip for `ms`.
const TIME_UNITS: [(&str, u64); 5] = [
    ("min", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// Largest first. There is no `mb/s`, since case does not tell bits from bytes here.
const RATE_UNITS: [(&str, u64); 4] = [
    ("gbit", 1_000_000_000),
    ("mbit", 1_000_000),
    ("kbit", 1_000),
    ("bit", 1),
];

/// Largest first, in powers of 1024. A bare number is bytes.
const SIZE_UNITS: [(&str, u64); 5] = [
    ("t", 1 << 40),
    ("g", 1 << 30),
    ("m", 1 << 20),
    ("k", 1 << 10),
    ("", 1),
];

pub(super) fn parse_size(text: &str) -> Option<u64> {
    let text = text
        .strip_suffix("ib")
        .or(text.strip_suffix('b'))
        .unwrap_or(text);
    parse_scaled(text, &SIZE_UNITS)
}

pub(super) fn show_size(bytes: u64) -> String {
    show_scaled(bytes.into(), &SIZE_UNITS).to_ascii_uppercase()
}

pub(super) fn parse_percent(text: &str) -> Option<f64> {
    let (number, unit) = split(text);
    let percent: f64 = number.parse().ok()?;
    (unit == "%" || unit.is_empty() && percent == 0.0).then_some(percent)
}

pub(super) fn parse_duration(text: &str) -> Option<Duration> {
    parse_scaled(&text.replace(['µ', 'μ'], "u"), &TIME_UNITS).map(Duration::from_nanos)
}

pub(super) fn parse_rate(text: &str) -> Option<u64> {
    parse_scaled(text.strip_suffix("/s").unwrap_or(text), &RATE_UNITS)
}

pub(super) fn show_duration(duration: Duration) -> String {
    match duration.as_nanos() {
        0 => "0s".to_owned(),
        nanos => show_scaled(nanos, &TIME_UNITS),
    }
}

pub(super) fn show_rate(bits_per_second: u64) -> String {
    show_scaled(bits_per_second.into(), &RATE_UNITS)
}

fn split(text: &str) -> (&str, &str) {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    text.split_at(text.len() - unit.len())
}

/// Only zero may go without a unit. What is too large saturates, for validation to refuse.
fn parse_scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) = split(text);
    let value: f64 = number.parse().ok()?;
    if unit.is_empty() && value == 0.0 {
        return Some(0);
    }
    let &(_, scale) = units.iter().find(|&&(name, _)| name == unit)?;
    Some(match number.parse::<u64>() {
        Ok(whole) => whole.saturating_mul(scale),
        Err(_) => (value * scale as f64).round() as u64,
    })
}

/// Uses the largest unit that loses nothing.
fn show_scaled(value: u128, units: &[(&str, u64)]) -> String {
    units
        .iter()
        .map(|&(name, scale)| (name, u128::from(scale)))
        .find(|&(_, scale)| value.is_multiple_of(scale))
        .map(|(name, scale)| format!("{}{name}", value / scale))
        .unwrap_or_default()
}
