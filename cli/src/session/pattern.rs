//! Test data that differs with its place and its seed, so that stale or misplaced bytes show.

use std::ops::Range;

use anyhow::{Result, bail};
use urma::Segment;

const CHUNK: usize = 8192;

pub(crate) fn fill(segment: &Segment, range: Range<usize>, seed: u64) {
    let mut chunk = [0; CHUNK];
    for (offset, len) in chunks(range.len()) {
        segment.write(
            range.start + offset,
            generate(&mut chunk, offset, len, seed),
        );
    }
}

/// Fails unless `range` holds what [`fill`] writes with this seed.
pub(crate) fn check(segment: &Segment, range: Range<usize>, seed: u64) -> Result<()> {
    let (mut chunk, mut found) = ([0; CHUNK], [0; CHUNK]);
    for (offset, len) in chunks(range.len()) {
        segment.read(range.start + offset, &mut found[..len]);
        compare(
            offset,
            &found[..len],
            generate(&mut chunk, offset, len, seed),
        )?;
    }
    Ok(())
}

/// Makes every byte differ from the pattern, so that only a transfer can bring that back.
pub(crate) fn spoil(segment: &Segment, range: Range<usize>, seed: u64) {
    let mut chunk = [0; CHUNK];
    for (offset, len) in chunks(range.len()) {
        let bytes = generate(&mut chunk, offset, len, seed);
        bytes.iter_mut().for_each(|byte| *byte = !*byte);
        segment.write(range.start + offset, bytes);
    }
}

fn compare(offset: usize, found: &[u8], expected: &[u8]) -> Result<()> {
    if found != expected {
        let at = found
            .iter()
            .zip(expected)
            .take_while(|(a, b)| a == b)
            .count();
        bail!(
            "wrong data: byte {} is {:#04x}, not {:#04x}; that is a fault of the provider, so \
             please report it, with the command line",
            offset + at,
            found[at],
            expected[at]
        );
    }
    Ok(())
}

fn chunks(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len)
        .step_by(CHUNK)
        .map(move |offset| (offset, CHUNK.min(len - offset)))
}

fn generate(chunk: &mut [u8; CHUNK], offset: usize, len: usize, seed: u64) -> &mut [u8] {
    let (words, _) = chunk[..len.next_multiple_of(8)].as_chunks_mut();
    let mut state = (seed << 32 | 1 << 31).wrapping_add(offset as u64 / 8);
    for word in words {
        let mixed = state.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        *word = (mixed ^ mixed >> 32).to_le_bytes();
        state = state.wrapping_add(1);
    }
    &mut chunk[..len]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(offset: usize, seed: u64) -> Vec<u8> {
        generate(&mut [0; CHUNK], offset, 13, seed).to_vec()
    }

    #[test]
    fn data_from_another_place_or_round_is_wrong() {
        assert!(compare(0, &bytes(0, 1), &bytes(0, 1)).is_ok());
        for other in [bytes(CHUNK, 1), bytes(0, 2), vec![0; 13]] {
            assert!(compare(0, &other, &bytes(0, 1)).is_err());
        }
    }

    #[test]
    fn the_first_wrong_byte_is_named() {
        let error = compare(100, &[1, 2, 9], &[1, 2, 3]).unwrap_err();
        assert!(
            error.to_string().contains("byte 102 is 0x09, not 0x03"),
            "{error}"
        );
    }
}
