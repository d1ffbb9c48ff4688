//! Memory that a device may read and write at any time, and so is reached only as atomics.
//!
//! Racing atomics must be of one size, so copies go through the code that soft-urma uses itself.

#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, fence};

use soft_urma::Region;

const WORD: usize = size_of::<u64>();

/// Whole pages of zeros, which cost nothing until they are touched.
pub(crate) struct Memory {
    start: NonNull<AtomicU64>,
    len: usize,
    region: Region,
}

// SAFETY: It owns its mapping, and hands out only atomics.
unsafe impl Send for Memory {}
// SAFETY: As above.
unsafe impl Sync for Memory {}

impl Memory {
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: An anonymous mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, -1, 0) };
        let start = NonNull::new(start.cast::<AtomicU64>()).filter(|_| start != libc::MAP_FAILED);
        let start = start.ok_or_else(io::Error::last_os_error)?;
        // SAFETY: The mapping lives as long as the region, and is reached only as atomics.
        let region = unsafe { Region::new(start.as_ptr().expose_provenance() as u64, len as u64) };
        let region = region.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self { start, len, region })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn addr(&self) -> u64 {
        self.start.as_ptr().expose_provenance() as u64
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: The mapping is aligned and initialised, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len / WORD) }
    }

    /// Panics unless the `len` bytes from `offset` are all inside.
    #[inline]
    #[track_caller]
    pub(crate) fn check(&self, offset: usize, len: usize) {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "{len} bytes at offset {offset} do not fit a segment of {} bytes",
            self.len
        );
    }

    #[track_caller]
    pub(crate) fn read(&self, offset: usize, out: &mut [u8]) {
        self.check(offset, out.len());
        let slice = self.region.slice(self.addr() + offset as u64, out.len());
        slice.expect("the range was checked").load(out);
        // A caller that saw a WRITE's last byte may go on to read the rest.
        fence(Acquire);
    }

    #[track_caller]
    pub(crate) fn write(&self, offset: usize, data: &[u8]) {
        self.check(offset, data.len());
        // A peer that sees these bytes also sees the caller's earlier writes.
        fence(Release);
        let slice = self.region.slice(self.addr() + offset as u64, data.len());
        slice.expect("the range was checked").store(data);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: This is the mapping from `new`, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_at_every_offset_and_length_touch_only_their_bytes() {
        const LEN: usize = 549; // Long enough for a bulk copy, and no multiple of a word.
        let memory = Memory::new(LEN).unwrap();
        for offset in (0..17).chain(LEN - 17..=LEN) {
            for len in (0..=LEN - offset).filter(|len| !(30..500).contains(len)) {
                let data: Vec<u8> = (0..len).map(|at| (at % 200) as u8).collect();
                let mut expected = [0xee; LEN];
                memory.write(0, &expected);
                memory.write(offset, &data);
                expected[offset..offset + len].copy_from_slice(&data);

                let (mut all, mut part) = ([0; LEN], vec![0; len]);
                memory.read(0, &mut all);
                memory.read(offset, &mut part);
                assert_eq!((all, part), (expected, data), "{len} bytes at {offset}");
            }
        }
    }

    #[test]
    fn threads_that_share_a_word_keep_their_own_bytes() {
        let memory = Memory::new(WORD).unwrap();
        std::thread::scope(|scope| {
            for offset in [0, 3] {
                let memory = &memory;
                scope.spawn(move || {
                    for round in 0..100_000_u32 {
                        let mut back = [0; 3];
                        memory.write(offset, &round.to_le_bytes()[..3]);
                        memory.read(offset, &mut back);
                        assert_eq!(back, round.to_le_bytes()[..3]);
                    }
                });
            }
        });
    }

    #[test]
    #[should_panic(expected = "2 bytes at offset 4 do not fit a segment of 5 bytes")]
    fn a_copy_past_the_end_panics_even_inside_the_last_word() {
        Memory::new(5).unwrap().write(4, &[0; 2]);
    }
}
