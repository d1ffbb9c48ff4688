//! Memory that a device may read and write at any time, and so is reached only as atomics.
//!
//! Racing atomics must be of one size, so copies go through the code that soft-urma uses itself.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, fence};

use soft_urma::Region;

use crate::{Error, Result, sys};

const WORD: usize = size_of::<u64>();

/// Bytes to register in place, with the value that owns them.
///
/// Any `AsMut<[u8]>` converts into it: a `Vec<u8>`, a `Box<[u8]>`, a `memmap2::MmapMut`. Hand it to
/// [`Segment::builder_with`](crate::Segment::builder_with), [`Pool::with_memory`](crate::Pool::with_memory)
/// or [`Buffer::with_memory`](crate::Buffer::with_memory), and get it back from their `into_memory`.
///
/// udma registers only memory that starts on a 4 KiB boundary. A mapping does, and a `Vec` seldom.
///
/// The owner may be dropped inside the poll that ends its last request, so its `Drop` must not use
/// that queue.
pub struct Memory {
    start: NonNull<u8>,
    len: usize,
    /// A `Box` that is not touched while `start` is in use, since that borrows from it.
    owner: NonNull<dyn Send>,
    owner_type: TypeId,
}

// SAFETY: The owner is `Send`, and its bytes are ours alone.
unsafe impl Send for Memory {}
// SAFETY: Through `&self` the owner is never reached, and the bytes only as atomics.
unsafe impl Sync for Memory {}

impl<T: AsMut<[u8]> + Send + 'static> From<T> for Memory {
    fn from(owner: T) -> Self {
        let mut owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: The box stays where it is, untouched, until this borrow of it has ended.
        let bytes = NonNull::from(unsafe { owner.as_mut() }.as_mut());
        Self {
            start: bytes.cast(),
            len: bytes.len(),
            owner,
            owner_type: TypeId::of::<T>(),
        }
    }
}

impl Memory {
    /// Page-aligned zeros, which cost nothing until they are touched.
    pub fn zeroed(len: usize) -> Result<Self> {
        if len == 0 {
            return Err(too_short());
        }
        let pages = Pages::new(len);
        let pages =
            pages.map_err(|error| sys::failure(&format!("allocate {len} bytes"), &error))?;
        // SAFETY: The pages are new, and stay mapped until they are dropped.
        Ok(unsafe { Self::from_raw(pages.0.cast(), len, pages) })
    }

    /// The `len` bytes at `start`. `owner` is dropped, or given back, only once no device can touch
    /// them.
    ///
    /// # Safety
    /// The bytes must be initialised, and stay readable and writable for as long as `owner` lives,
    /// wherever it is moved. Meanwhile nothing else may use them, except as atomic 8-byte words while
    /// they are a [`Segment`](crate::Segment).
    pub unsafe fn from_raw<T: Send + 'static>(start: NonNull<u8>, len: usize, owner: T) -> Self {
        let owner: NonNull<T> = NonNull::from(Box::leak(Box::new(owner)));
        Self {
            start,
            len,
            owner,
            owner_type: TypeId::of::<T>(),
        }
    }

    /// Its length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes, and so cannot be registered.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its bytes. Whoever has it knows that it is not registered.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: They are ours alone, and a registration shares `self` for as long as it lasts.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }

    /// The value that it was made from, if that is a `T`.
    pub fn downcast<T: 'static>(self) -> Result<T, Self> {
        if self.owner_type != TypeId::of::<T>() {
            return Err(self);
        }
        let owner = std::mem::ManuallyDrop::new(self).owner.cast::<T>();
        // SAFETY: It is a `Box<T>`, which `self` will not drop.
        Ok(*unsafe { Box::from_raw(owner.as_ptr()) })
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline]
    pub(crate) fn addr(&self) -> u64 {
        self.start().expose_provenance() as u64
    }

    #[inline]
    #[track_caller]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        let start = self.start.cast::<AtomicU64>();
        assert!(
            start.is_aligned(),
            "the segment does not start at a multiple of 8, so it has no words"
        );
        // SAFETY: The words are aligned and initialised, and live as long as `self`.
        unsafe { std::slice::from_raw_parts(start.as_ptr(), self.len / WORD) }
    }

    #[inline]
    fn region(&self) -> Region {
        // SAFETY: Callers drop it before `self`, whose bytes are only reached as atomics meanwhile.
        unsafe { Region::new(self.addr(), self.len as u64) }.expect("a segment is never empty")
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
        let region = self.region();
        let slice = region.slice(self.addr() + offset as u64, out.len());
        slice.expect("the range was checked").load(out);
        // A caller that saw a WRITE's last byte may go on to read the rest.
        fence(Acquire);
    }

    #[track_caller]
    pub(crate) fn write(&self, offset: usize, data: &[u8]) {
        self.check(offset, data.len());
        // A peer that sees these bytes also sees the caller's earlier writes.
        fence(Release);
        let region = self.region();
        let slice = region.slice(self.addr() + offset as u64, data.len());
        slice.expect("the range was checked").store(data);
    }
}

debug_as!(Memory, |memory| (memory.start, memory.len));

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: It is a `Box`, and the borrow of its bytes ends here.
        drop(unsafe { Box::from_raw(self.owner.as_ptr()) });
    }
}

pub(crate) fn too_short() -> Error {
    Error::invalid("a segment needs a length of at least 1")
}

/// An anonymous mapping.
struct Pages(NonNull<[u8]>);

// SAFETY: It only unmaps, which any thread may do.
unsafe impl Send for Pages {}

impl Pages {
    fn new(len: usize) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: An anonymous mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, -1, 0) };
        match NonNull::new(start.cast()) {
            Some(first) if start != libc::MAP_FAILED => {
                Ok(Self(NonNull::slice_from_raw_parts(first, len)))
            }
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: This is the mapping from `new`, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_at_every_offset_and_length_touch_only_their_bytes() {
        const LEN: usize = 549; // Long enough for a bulk copy, and no multiple of a word.
        let memory = Memory::zeroed(LEN).unwrap();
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
        let memory = Memory::zeroed(WORD).unwrap();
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
        Memory::zeroed(5).unwrap().write(4, &[0; 2]);
    }
}
