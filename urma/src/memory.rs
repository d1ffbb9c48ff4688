//! Memory that a device may read and write at any time, and so is reached only as atomic words.

#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

const WORD: usize = size_of::<u64>();

/// Whole pages of zeros, which cost nothing until they are touched.
pub(crate) struct Memory {
    start: NonNull<AtomicU64>,
    len: usize,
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
        match NonNull::new(start.cast()) {
            Some(first) if start != libc::MAP_FAILED => Ok(Self { start: first, len }),
            _ => Err(io::Error::last_os_error()),
        }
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
        // SAFETY: The mapping is aligned, initialised, rounded up to whole pages and so to whole
        // words, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len.div_ceil(WORD)) }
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
        let (head, rest) = out.split_at_mut(head_len(offset, out.len()));
        let (body, tail) = rest.as_chunks_mut::<WORD>();
        let words = self.words();
        let first = offset.div_ceil(WORD);
        if !head.is_empty() {
            load_part(&words[first - 1], offset % WORD, head);
        }
        for (bytes, word) in body.iter_mut().zip(&words[first..]) {
            *bytes = word.load(Relaxed).to_ne_bytes();
        }
        if !tail.is_empty() {
            load_part(&words[first + body.len()], 0, tail);
        }
        // A caller that saw a WRITE's last byte may go on to read the rest.
        fence(Acquire);
    }

    #[track_caller]
    pub(crate) fn write(&self, offset: usize, data: &[u8]) {
        self.check(offset, data.len());
        let (head, rest) = data.split_at(head_len(offset, data.len()));
        let (body, tail) = rest.as_chunks::<WORD>();
        let words = self.words();
        let first = offset.div_ceil(WORD);
        // A peer that sees these bytes also sees the caller's earlier writes.
        fence(Release);
        if !head.is_empty() {
            store_part(&words[first - 1], offset % WORD, head);
        }
        for (bytes, word) in body.iter().zip(&words[first..]) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        if !tail.is_empty() {
            store_part(&words[first + body.len()], 0, tail);
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: This is the mapping from `new`, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// How many of the `len` bytes from `offset` come before the next word boundary.
fn head_len(offset: usize, len: usize) -> usize {
    len.min(offset.wrapping_neg() % WORD)
}

fn load_part(word: &AtomicU64, at: usize, out: &mut [u8]) {
    out.copy_from_slice(&word.load(Relaxed).to_ne_bytes()[at..at + out.len()]);
}

/// Changes some bytes of a word without undoing what others store to the rest of it meanwhile.
fn store_part(word: &AtomicU64, at: usize, data: &[u8]) {
    let mut old = word.load(Relaxed);
    loop {
        let mut bytes = old.to_ne_bytes();
        bytes[at..at + data.len()].copy_from_slice(data);
        match word.compare_exchange_weak(old, u64::from_ne_bytes(bytes), Relaxed, Relaxed) {
            Ok(_) => return,
            Err(current) => old = current,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_at_every_offset_and_length_touch_only_their_bytes() {
        const LEN: usize = 37;
        let memory = Memory::new(LEN).unwrap();
        for offset in 0..=LEN {
            for len in 0..=LEN - offset {
                let data: Vec<u8> = (1..=len as u8).collect();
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
