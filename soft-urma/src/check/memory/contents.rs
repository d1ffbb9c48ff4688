//! What a lent buffer should hold, if only the device has touched it.

#![allow(unsafe_code)] // Stores rubbish into registered memory, and takes it out again.

use std::fmt;
use std::ops::Range;

use super::pages;
use super::ranges::common;

/// As a length, an address or a number it is absurd, and in a debugger it stands out.
const RUBBISH: u8 = 0xdb;
/// Programs look at the start of a buffer, and the rest of a long receive may never be used.
const MAX_RUBBISH: usize = 4096;
/// Compared at a time: little enough to stay in the cache.
const CHUNK: usize = 64 << 10;

pub(super) struct Contents {
    start: usize,
    expected: Vec<u8>,
    /// What the rubbish covers, while it lies there.
    covered: Option<Vec<u8>>,
}

/// How a buffer differs from what it should hold.
pub(super) enum Change {
    Byte { address: usize, from: u8, to: u8 },
    Gone,
}

impl Contents {
    /// `None` if the bytes cannot be read.
    pub(super) fn of(range: &Range<usize>) -> Option<Self> {
        let mut expected = vec![0; range.len()];
        pages::read(range.start, &mut expected).then_some(Self {
            start: range.start,
            expected,
            covered: None,
        })
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.expected.len()
    }

    /// What it should hold in `range`, if all of that is known.
    pub(super) fn bytes(&self, range: &Range<usize>) -> Option<&[u8]> {
        let offset = range.start.checked_sub(self.start)?;
        self.expected.get(offset..offset + range.len())
    }

    /// # Safety
    /// The bytes must stay registered until the rubbish is cleared.
    pub(super) unsafe fn spread_rubbish(&mut self) {
        let rubbish = vec![RUBBISH; self.expected.len().min(MAX_RUBBISH)];
        let head = &mut self.expected[..rubbish.len()];
        // Rubbish that reached only some of the pages could not be told from a change.
        let is_writable = pages::probe(&(self.start..self.start + head.len()), true);
        // SAFETY: the caller's promise.
        if is_writable && unsafe { pages::write(self.start, &rubbish) } {
            self.covered = Some(head.to_vec());
            head.fill(RUBBISH);
        }
    }

    /// Puts back what the rubbish covered, since a message may not fill its receive. Words that the
    /// program has changed are left alone: the memory may have been freed, and be another's.
    pub(super) fn clear_rubbish(&mut self) {
        let Some(covered) = self.covered.take() else {
            return;
        };
        let mut found = vec![0; covered.len()];
        if !pages::read(self.start, &mut found) {
            return;
        }
        let is_intact = found == self.expected[..found.len()];
        let step = if is_intact {
            found.len()
        } else {
            size_of::<u64>()
        };
        for (index, original) in covered.chunks(step).enumerate() {
            let part = index * step..index * step + original.len();
            if found[part.clone()] == self.expected[part.clone()] {
                // SAFETY: the promise made to `spread_rubbish`.
                unsafe { pages::write(self.start + part.start, original) };
                self.expected[part].copy_from_slice(original);
            }
        }
    }

    /// The first change that the program has made in `range`.
    pub(super) fn change_in(&self, range: &Range<usize>) -> Option<Change> {
        let range = common(range, &self.range());
        let mut found = vec![0; range.len().min(CHUNK)];
        for (index, expected) in self.bytes(&range)?.chunks(CHUNK).enumerate() {
            let (start, found) = (range.start + index * CHUNK, &mut found[..expected.len()]);
            if !pages::read(start, found) {
                return Some(Change::Gone);
            }
            if found != expected {
                let offset = found.iter().zip(expected).position(|(a, b)| a != b)?;
                return Some(Change::Byte {
                    address: start + offset,
                    from: expected[offset],
                    to: found[offset],
                });
            }
        }
        None
    }

    /// Whether `data`, stored at `address`, is other than what it holds in `within`.
    pub(super) fn differs(&self, address: usize, data: &[u8], within: &Range<usize>) -> bool {
        let range = common(
            &common(within, &self.range()),
            &(address..address + data.len()),
        );
        !range.is_empty()
            && self.bytes(&range) != Some(&data[range.start - address..][..range.len()])
    }

    /// Notes that the device has stored `data` at `address`.
    pub(super) fn overwrite(&mut self, address: usize, data: &[u8]) {
        let range = common(&self.range(), &(address..address + data.len()));
        if !range.is_empty() {
            self.expected[range.start - self.start..][..range.len()]
                .copy_from_slice(&data[range.start - address..][..range.len()]);
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte { address, from, to } => write!(
                f,
                "was changed or freed (the byte at {address:#x} went from {from:#04x} to {to:#04x})"
            ),
            Self::Gone => f.write_str("was freed, unmapped or protected"),
        }
    }
}
