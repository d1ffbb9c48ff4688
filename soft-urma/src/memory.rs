//! The only code that touches the caller's memory.
//!
//! The application and its peers may use a segment at the same time, so every access is atomic and
//! no reference to plain bytes is ever made. Everything goes through a [`Region`], which checks
//! bounds and which unregistering drops: that is why released memory is never touched.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use portable_atomic::AtomicU128;

const WORD: usize = size_of::<u64>();

/// Makes a region's accesses in its place, under checking. No slice that it gets is empty.
pub(crate) trait Watcher: Send + Sync + UnwindSafe + RefUnwindSafe {
    fn load(&self, bytes: Slice<'_>, out: &mut [u8]);
    fn store(&self, bytes: Slice<'_>, data: &[u8]);
    fn fetch_update(&self, word: Slice<'_>, change: &dyn Fn(u128) -> u128) -> u128;
}

impl fmt::Debug for dyn Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watcher")
    }
}

/// Registered memory.
#[derive(Debug)]
pub struct Region {
    start: usize,
    len: usize,
    watcher: Option<Box<dyn Watcher>>,
}

impl Region {
    /// `None` if the range is empty, starts at 0 or wraps.
    ///
    /// # Safety
    /// The range must meet the contract of `register_seg` for as long as the region lives.
    pub unsafe fn new(va: u64, len: u64) -> Option<Self> {
        let (start, len) = (usize::try_from(va).ok()?, usize::try_from(len).ok()?);
        start.checked_add(len)?;
        (start != 0 && len != 0).then_some(Self {
            start,
            len,
            watcher: None,
        })
    }

    pub(crate) fn watched_by(self, watcher: Option<Box<dyn Watcher>>) -> Self {
        Self { watcher, ..self }
    }

    /// The address of its first byte.
    #[inline]
    pub fn start(&self) -> u64 {
        self.start as u64
    }

    /// The `len` bytes at `addr`, if they lie inside.
    #[inline]
    pub fn slice(&self, addr: u64, len: usize) -> Option<Slice<'_>> {
        let addr = usize::try_from(addr).ok()?;
        let offset = addr.checked_sub(self.start)?;
        (len <= self.len.checked_sub(offset)?).then_some(Slice {
            addr,
            len,
            region: self,
        })
    }
}

/// Bytes inside a live [`Region`].
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    addr: usize,
    len: usize,
    region: &'a Region,
}

impl Slice<'_> {
    pub(crate) fn len(self) -> usize {
        self.len
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.addr..self.addr + self.len
    }

    /// The bytes at these offsets, which lie inside.
    pub(crate) fn part(self, offsets: Range<usize>) -> Self {
        assert!(offsets.start <= offsets.end && offsets.end <= self.len);
        Self {
            addr: self.addr + offsets.start,
            len: offsets.len(),
            ..self
        }
    }

    #[inline]
    fn watcher(&self) -> Option<&dyn Watcher> {
        self.region.watcher.as_deref().filter(|_| self.len > 0)
    }

    /// For the kernel to read from.
    pub(crate) fn as_ptr(self) -> *const u8 {
        std::ptr::with_exposed_provenance(self.addr)
    }

    /// How many bytes come before the first aligned word.
    fn head_len(self) -> usize {
        (self.addr.wrapping_neg() % WORD).min(self.len)
    }

    /// The aligned words that lie wholly inside.
    fn words(&self) -> &[AtomicU64] {
        let head = self.head_len();
        match (self.len - head) / WORD {
            0 => &[],
            // SAFETY: the words are aligned, inside the region, and only ever accessed atomically.
            count => unsafe { std::slice::from_raw_parts(self.as_ptr().add(head).cast(), count) },
        }
    }

    /// The word around `offset`, and the position in it, if all of that word is in the region.
    ///
    /// Part of such a word is reached through the word, so that racing accesses are all of one size.
    /// The rest of any other word may not be ours, so its part goes byte by byte.
    fn word_around(&self, offset: usize) -> Option<(&AtomicU64, usize)> {
        let (addr, within) = (self.addr + offset, (self.addr + offset) % WORD);
        let word = std::ptr::with_exposed_provenance_mut(addr - within);
        let inside = self.region.slice((addr - within) as u64, WORD);
        // SAFETY: the word is aligned, and inside the region.
        inside.map(|_| (unsafe { AtomicU64::from_ptr(word) }, within))
    }

    fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the bytes are inside the region, and only ever accessed atomically.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.len) }
    }

    /// Appends a copy of the bytes to `out`.
    pub(crate) fn append_to(self, out: &mut Vec<u8>) {
        if let Some(watcher) = self.watcher() {
            let start = out.len();
            out.resize(start + self.len, 0);
            return watcher.load(self, &mut out[start..]);
        }
        out.reserve(self.len);
        // SAFETY: room for the whole slice has just been reserved, and the copy initialises it.
        unsafe {
            self.copy_to(out.as_mut_ptr().add(out.len()));
            out.set_len(out.len() + self.len);
        }
    }

    /// Fills `out`, which is as long as the slice, whether or not the region is watched.
    pub fn load(self, out: &mut [u8]) {
        assert_eq!(out.len(), self.len);
        // SAFETY: `out` has the room, and plain bytes cannot lie in a region.
        unsafe { self.copy_to(out.as_mut_ptr()) };
    }

    /// # Safety
    /// `to` must have room for the slice, outside the region.
    #[inline]
    unsafe fn copy_to(self, to: *mut u8) {
        let (head, words) = (self.head_len(), self.words());
        // SAFETY: the head, the words and the tail make up the slice, for which there is room.
        unsafe {
            self.copy_part_to(0..head, to);
            let body = to.add(head).cast::<u64>();
            if !copy_in_bulk(words.as_ptr().cast(), body.cast(), words.len()) {
                for (index, word) in words.iter().enumerate() {
                    body.add(index).write_unaligned(word.load(Relaxed));
                }
            }
            self.copy_part_to(head + words.len() * WORD..self.len, to);
        }
    }

    /// Copies less than a word, to the same offsets from `to`.
    ///
    /// # Safety
    /// As for `copy_to`.
    #[inline]
    unsafe fn copy_part_to(self, part: std::ops::Range<usize>, to: *mut u8) {
        if part.is_empty() {
            return;
        }
        let around = self.word_around(part.start);
        let loaded = around.map(|(word, at)| (word.load(Relaxed).to_ne_bytes(), at));
        for (index, offset) in part.enumerate() {
            let byte = match loaded {
                Some((bytes, at)) => bytes[at + index],
                None => self.bytes()[offset].load(Relaxed),
            };
            // SAFETY: the offset lies inside the slice.
            unsafe { to.add(offset).write(byte) };
        }
    }

    /// Stores `data`, which is as long as the slice. Whoever sees the last byte sees all of it.
    #[inline]
    pub fn store(self, data: &[u8]) {
        match self.watcher() {
            Some(watcher) => watcher.store(self, data),
            None => self.store_unwatched(data),
        }
    }

    pub(crate) fn store_unwatched(self, data: &[u8]) {
        assert_eq!(data.len(), self.len);
        let (head, rest) = data.split_at(self.head_len());
        let (chunks, tail) = rest.as_chunks::<WORD>();
        self.store_part(0, head);
        if let (Some((last, words)), Some(last_chunk)) = (self.words().split_last(), chunks.last())
        {
            let to = words.as_ptr().cast_mut().cast();
            // SAFETY: there are more chunks than words, and atomics may be written through `&`.
            if !unsafe { copy_in_bulk(rest.as_ptr(), to, words.len()) } {
                for (word, chunk) in words.iter().zip(chunks) {
                    word.store(u64::from_ne_bytes(*chunk), Relaxed);
                }
            }
            last.store(u64::from_ne_bytes(*last_chunk), Release);
        }
        self.store_part(self.len - tail.len(), tail);
    }

    fn store_part(self, offset: usize, part: &[u8]) {
        if part.is_empty() {
            return;
        }
        match self.word_around(offset) {
            Some((word, at)) => {
                _ = update_part(word, at, part.len(), |bytes| bytes.copy_from_slice(part))
            }
            None => {
                for (byte, value) in self.bytes()[offset..].iter().zip(part) {
                    byte.store(*value, Release);
                }
            }
        }
    }

    /// Whether the slice is a word that atomics can work on.
    pub(crate) fn is_atomic_word(self) -> bool {
        matches!(self.len, 4 | 8 | 16) && self.addr.is_multiple_of(self.len)
    }

    /// Atomically replaces the word with `change` of it, truncated, and returns the old value.
    pub(crate) fn fetch_update(self, change: impl Fn(u128) -> u128) -> u128 {
        match self.watcher() {
            Some(watcher) => watcher.fetch_update(self, &change),
            None => self.fetch_update_unwatched(change),
        }
    }

    pub(crate) fn fetch_update_unwatched(self, change: impl Fn(u128) -> u128) -> u128 {
        assert!(self.is_atomic_word());
        let ptr = self.as_ptr().cast_mut();
        match (self.len, self.word_around(0)) {
            (4, Some((word, at))) => {
                let read =
                    |bytes: &[u8]| u32::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
                let old = update_part(word, at, 4, |bytes| {
                    bytes.copy_from_slice(&(change(read(bytes).into()) as u32).to_ne_bytes());
                });
                read(&old[at..]).into()
            }
            (4, None) => {
                // SAFETY: four aligned bytes inside the region.
                let word = unsafe { AtomicU32::from_ptr(ptr.cast()) };
                either(word.fetch_update(AcqRel, Acquire, |old| Some(change(old.into()) as u32)))
                    .into()
            }
            (8, _) => {
                let new = |old: u64| Some(change(old.into()) as u64);
                either(self.words()[0].fetch_update(AcqRel, Acquire, new)).into()
            }
            _ => {
                // SAFETY: sixteen aligned bytes inside the region.
                let word = unsafe { AtomicU128::from_ptr(ptr.cast()) };
                either(word.fetch_update(AcqRel, Acquire, |old| Some(change(old))))
            }
        }
    }
}

/// Copies a long run of words as relaxed atomics would, in one instruction, and says whether it did.
/// That is twice as fast as a loop, and as fast in the debug builds that tests run in.
///
/// # Safety
/// Both ranges must be valid and apart, and whichever of them is shared must be aligned.
#[inline]
unsafe fn copy_in_bulk(from: *const u8, to: *mut u8, words: usize) -> bool {
    if cfg!(not(target_arch = "x86_64")) || words < 64 {
        return false;
    }
    // SAFETY: by the contract. The instruction moves whole words, and later stores wait for it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            "rep movsq",
            inout("rcx") words => _,
            inout("rsi") from => _,
            inout("rdi") to => _,
            options(nostack, preserves_flags),
        );
    }
    let _ = (from, to);
    true
}

/// Edits `len` bytes of a word without disturbing the rest, and returns the word's old bytes.
fn update_part(word: &AtomicU64, at: usize, len: usize, edit: impl Fn(&mut [u8])) -> [u8; WORD] {
    either(word.fetch_update(AcqRel, Acquire, |old| {
        let mut bytes = old.to_ne_bytes();
        edit(&mut bytes[at..at + len]);
        Some(u64::from_ne_bytes(bytes))
    }))
    .to_ne_bytes()
}

fn either<T>(result: Result<T, T>) -> T {
    result.unwrap_or_else(|value| value)
}

/// Permission to read inline data, which lies in no segment, during one post.
pub(crate) struct InlineSource(());

impl InlineSource {
    /// # Safety
    /// Every range given to `append_to` must be readable, as the contract of a post promises.
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }

    /// Appends the bytes at `addr`. False if the range starts at 0 or wraps.
    pub(crate) fn append_to(&self, addr: u64, len: u32, out: &mut Vec<u8>) -> bool {
        // SAFETY: readable by the contract of `new`, and only read before this returns.
        let Some(region) = (unsafe { Region::new(addr, len.into()) }) else {
            return false;
        };
        out.reserve(region.len);
        // SAFETY: the source is readable as above, and the room for it has just been reserved.
        unsafe {
            let source = std::ptr::with_exposed_provenance::<u8>(region.start);
            source.copy_to_nonoverlapping(out.as_mut_ptr().add(out.len()), region.len);
            out.set_len(out.len() + region.len);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(16))]
    struct Words([AtomicU64; 8]);

    impl Words {
        fn filled(byte: u8) -> Self {
            Self(std::array::from_fn(|_| {
                AtomicU64::new(u64::from_ne_bytes([byte; 8]))
            }))
        }

        fn region(&self, skip: u64) -> Region {
            // SAFETY: each test drops its regions before its words.
            unsafe { Region::new(self.0.as_ptr().expose_provenance() as u64 + skip, 64 - skip) }
                .unwrap()
        }

        fn bytes(&self) -> Vec<u8> {
            self.0
                .iter()
                .flat_map(|word| word.load(Relaxed).to_ne_bytes())
                .collect()
        }
    }

    #[test]
    fn copies_at_every_alignment_leave_their_neighbours_alone() {
        for (skip, offset, len) in
            (0..2).flat_map(|s| (1..18).flat_map(move |o| (0..40).map(move |l| (s, o, l))))
        {
            let words = Words::filled(0xee);
            let region = words.region(skip);
            let slice = region
                .slice(region.start() - skip + offset as u64, len)
                .unwrap();
            let data: Vec<u8> = (0..len as u8).collect();
            slice.store(&data);

            let mut expected = vec![0xee; 64];
            expected[offset..offset + len].copy_from_slice(&data);
            assert_eq!(words.bytes(), expected);
            let mut read = vec![7];
            slice.append_to(&mut read);
            assert_eq!(read[1..], data);
            read.fill(0);
            slice.load(&mut read[1..]);
            assert_eq!(read[1..], data);
        }
    }

    #[test]
    fn long_copies_at_every_alignment_leave_their_neighbours_alone() {
        for (offset, len) in (0..9).flat_map(|offset| (500..540).map(move |len| (offset, len))) {
            let words = [const { AtomicU64::new(u64::MAX) }; 70];
            let start = words.as_ptr().expose_provenance() as u64;
            // SAFETY: the words outlive the region.
            let region = unsafe { Region::new(start, 557) }.unwrap();
            let slice = region.slice(start + offset as u64, len).unwrap();
            let data: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
            slice.store(&data);

            let mut expected = vec![0xff; 560];
            expected[offset..offset + len].copy_from_slice(&data);
            let found = words
                .iter()
                .flat_map(|word| word.load(Relaxed).to_ne_bytes());
            assert_eq!(found.collect::<Vec<_>>(), expected);
            let mut read = vec![7];
            slice.append_to(&mut read);
            assert_eq!(read[1..], data);
        }
    }

    #[test]
    fn only_the_partial_words_of_a_region_go_byte_by_byte() {
        let words = Words::filled(0);
        let region = words.region(1);
        let all = region.slice(region.start(), 63).unwrap();
        let by_word = [0, 6, 7, 62].map(|offset| all.word_around(offset).is_some());
        assert_eq!(by_word, [false, false, true, true]);
    }

    #[test]
    fn a_slice_beyond_either_end_is_refused() {
        let words = Words::filled(0);
        let region = words.region(0);
        assert!(region.slice(region.start(), 64).is_some());
        assert!(region.slice(region.start() - 1, 1).is_none());
        assert!(region.slice(region.start() + 1, 64).is_none());
        assert!(region.slice(u64::MAX, 2).is_none());
    }

    #[test]
    fn an_atomic_wraps_within_its_own_width() {
        for (skip, width) in [(0, 4), (1, 4), (0, 8), (0, 16)] {
            let words = Words::filled(0xff);
            let region = words.region(skip);
            let word = region.slice(region.start() - skip + 16, width).unwrap();
            assert_eq!(
                word.fetch_update(|old| old.wrapping_add(1)),
                u128::MAX >> (128 - 8 * width)
            );
            let mut expected = vec![0xff; 64];
            expected[16..16 + width].fill(0);
            assert_eq!(words.bytes(), expected);
        }
    }
}
