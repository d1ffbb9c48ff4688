//! Sizes in bytes, as people write them.

use anyhow::{Context, Result, ensure};

/// The most that URMA moves in one request.
pub(crate) const MAX: usize = 1 << 31;

const UNITS: [(&str, usize); 4] = [
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("B", 1),
];

/// The sizes of a sweep.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sweep(pub Vec<usize>);

/// Parses a list of sizes, and of ranges that double at each step.
pub(crate) fn parse_sweep(text: &str) -> Result<Sweep> {
    let mut sizes = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once("..").unwrap_or((item, item));
        let (first, last) = (parse(first)?, parse(last)?);
        ensure!(first <= last, "a range goes upwards, like 8..1M");
        let doubles = std::iter::successors(Some(first), |size| size.checked_mul(2));
        sizes.extend(doubles.take_while(|&size| size < last).chain([last]));
    }
    Ok(Sweep(sizes))
}

fn parse(text: &str) -> Result<usize> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let (number, unit) = (&text[..text.len() - unit.len()], unit.trim());
    let is_named =
        |name: &str| unit.eq_ignore_ascii_case(name) || unit.eq_ignore_ascii_case(&name[..1]);
    let scale = match unit {
        "" => Some(1),
        _ => UNITS
            .iter()
            .find(|(name, _)| is_named(name))
            .map(|&(_, scale)| scale),
    };
    scale
        .and_then(|scale| number.parse::<usize>().ok()?.checked_mul(scale))
        .filter(|size| (1..=MAX).contains(size))
        .context("write a size from 1 to 2G, like 8, 4K or 1MiB; or a sweep, like 8,4K or 8..1M")
}

/// Uses the largest unit that loses nothing.
pub(crate) fn show(size: usize) -> String {
    let exact = UNITS
        .into_iter()
        .find(|&(_, scale)| size.is_multiple_of(scale));
    let (name, scale) = exact.unwrap_or(("B", 1));
    format!("{} {name}", size / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_doubles_and_ends_on_its_last_size() {
        let sizes = vec![3, 1024, 2048, 4096, 5000, 1 << 30];
        assert_eq!(parse_sweep("3, 1k..5000 B,1GiB").unwrap(), Sweep(sizes));
    }

    #[test]
    fn sizes_that_are_out_of_range_or_ambiguous_are_refused() {
        for text in [
            "",
            "0",
            "3G",
            "1MB",
            "1.5K",
            "-1",
            "K",
            "8..4",
            "8..",
            "99999999999999999G",
        ] {
            assert!(parse_sweep(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_is_shown_exactly() {
        assert_eq!([8, 1025, 100 << 20].map(show), ["8 B", "1025 B", "100 MiB"]);
    }
}
