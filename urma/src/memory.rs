//! Memory that a device may read and write at any time, and so is reached only as atomics.
//!
//! Racing atomics must be of one size. So here, as in soft-urma, a whole word is always reached as a
//! word, and the bytes after the last one as bytes.

#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64, fence};

use soft_urma::copy_in_bulk;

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
        // SAFETY: The mapping is aligned and initialised, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len / WORD) }
    }

    /// The bytes after the last whole word.
    fn remainder(&self) -> &[AtomicU8] {
        let start = self.start.as_ptr().wrapping_add(self.len / WORD);
        // SAFETY: As in `words`.
        unsafe { std::slice::from_raw_parts(start.cast(), self.len % WORD) }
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
        self.load_part(offset, head);
        let words = self.whole_words(offset, body.len());
        // SAFETY: Both are `words.len()` words long, and `out` cannot lie in the mapping.
        if !unsafe { copy_in_bulk(words.as_ptr().cast(), body.as_mut_ptr().cast(), words.len()) } {
            for (bytes, word) in body.iter_mut().zip(words) {
                *bytes = word.load(Relaxed).to_ne_bytes();
            }
        }
        self.load_part(offset + head.len() + body.len() * WORD, tail);
        // A caller that saw a WRITE's last byte may go on to read the rest.
        fence(Acquire);
    }

    #[track_caller]
    pub(crate) fn write(&self, offset: usize, data: &[u8]) {
        self.check(offset, data.len());
        let (head, rest) = data.split_at(head_len(offset, data.len()));
        let (body, tail) = rest.as_chunks::<WORD>();
        // A peer that sees these bytes also sees the caller's earlier writes.
        fence(Release);
        self.store_part(offset, head);
        let words = self.whole_words(offset, body.len());
        let to = words.as_ptr().cast_mut().cast();
        // SAFETY: As in `read`, and atomics may be written through `&`.
        if !unsafe { copy_in_bulk(body.as_ptr().cast(), to, words.len()) } {
            for (bytes, word) in body.iter().zip(words) {
                word.store(u64::from_ne_bytes(*bytes), Relaxed);
            }
        }
        self.store_part(offset + data.len() - tail.len(), tail);
    }

    /// The first `count` words that start at `offset` or later.
    #[inline]
    fn whole_words(&self, offset: usize, count: usize) -> &[AtomicU64] {
        match count {
            0 => &[],
            _ => &self.words()[offset.div_ceil(WORD)..][..count],
        }
    }

    /// Reads less than a word, crossing no boundary.
    #[inline]
    fn load_part(&self, offset: usize, out: &mut [u8]) {
        let at = offset % WORD;
        match self.words().get(offset / WORD) {
            _ if out.is_empty() => {}
            Some(word) => out.copy_from_slice(&word.load(Relaxed).to_ne_bytes()[at..][..out.len()]),
            None => {
                for (value, byte) in out.iter_mut().zip(&self.remainder()[at..]) {
                    *value = byte.load(Relaxed);
                }
            }
        }
    }

    /// Changes some bytes of a word without undoing what others store to the rest of it meanwhile.
    #[inline]
    fn store_part(&self, offset: usize, data: &[u8]) {
        let at = offset % WORD;
        match self.words().get(offset / WORD) {
            _ if data.is_empty() => {}
            Some(word) => {
                _ = word.fetch_update(Relaxed, Relaxed, |old| {
                    let mut bytes = old.to_ne_bytes();
                    bytes[at..][..data.len()].copy_from_slice(data);
                    Some(u64::from_ne_bytes(bytes))
                });
            }
            None => {
                for (value, byte) in data.iter().zip(&self.remainder()[at..]) {
                    byte.store(*value, Relaxed);
                }
            }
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
