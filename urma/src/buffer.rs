//! Registered memory with one owner at a time, and pools of it.

#![allow(unsafe_code)] // Lends plain bytes.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Context, Cr, Error, Failure, Memory, Result, Segment, Slice, Status};

/// Buffers start on multiples of this. That suits the widest atomic, and no two share a word, which
/// a device may read and write whole.
const ALIGNMENT: usize = 16;

/// Registered bytes that no peer can reach. It dereferences to a plain `[u8]`.
///
/// It moves into a request, such as [`read_from`](Self::read_from), and comes back in a
/// [`Completion`]. So whoever has it knows that no device is using it. Dropping it returns it to
/// its [`Pool`], if it has one.
pub struct Buffer {
    stock: Arc<Stock>,
    offset: usize,
    len: usize,
}

/// A segment that only its buffers use.
struct Stock {
    segment: Segment,
    capacity: usize,
    count: usize,
    /// Offsets. The last one returned is the first one taken, so that few pages are ever touched.
    free: Mutex<Vec<usize>>,
    #[cfg(feature = "tokio")]
    returned: tokio::sync::Notify,
}

impl Stock {
    fn new(segment: Segment, capacity: usize, free: Vec<usize>) -> Arc<Self> {
        Arc::new(Self {
            segment,
            capacity,
            count: free.len(),
            free: Mutex::new(free),
            #[cfg(feature = "tokio")]
            returned: tokio::sync::Notify::new(),
        })
    }

    fn take(self: &Arc<Self>) -> Option<Buffer> {
        let offset = self.free.lock().pop()?;
        Some(Buffer {
            stock: self.clone(),
            offset,
            len: self.capacity,
        })
    }
}

impl Buffer {
    /// Registers `len` zeros. Registering is slow on hardware, so take many from a [`Pool`].
    pub fn new(context: &Context, len: usize) -> Result<Self> {
        Segment::new(context, len).map(Self::whole)
    }

    /// Registers a `Vec<u8>`, a boxed slice, a mapping or other [`Memory`] in place.
    pub fn with_memory(
        context: &Context,
        memory: impl Into<Memory>,
    ) -> Result<Self, Failure<Memory>> {
        Segment::builder_with(context, memory)
            .build()
            .map(Self::whole)
    }

    fn whole(segment: Segment) -> Self {
        let len = segment.len();
        let stock = Stock::new(segment, len, Vec::new());
        Self {
            stock,
            offset: 0,
            len,
        }
    }

    /// Unregisters it, and gives its memory back. That fails for a buffer of a pool that is in use.
    pub fn into_memory(mut self) -> Result<Memory, Failure<Self>> {
        if Arc::get_mut(&mut self.stock).is_none() {
            let error = Error::new(
                Status::EAGAIN,
                "the buffer belongs to a pool that is in use",
            );
            return Err(Failure::new(error, self));
        }
        let segment = self.stock.segment.clone();
        drop(self);
        segment
            .into_memory()
            .map_err(|failure| failure.map(Self::whole))
    }

    /// The most that its length can be.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.stock.capacity
    }

    /// Sets how many of its bytes it shows, and so how many a request moves. No byte changes.
    ///
    /// # Panics
    /// If that is more than its capacity.
    #[inline]
    #[track_caller]
    pub fn set_len(&mut self, len: usize) {
        let capacity = self.capacity();
        assert!(
            len <= capacity,
            "{len} bytes do not fit a buffer of {capacity}"
        );
        self.len = len;
    }

    /// [`set_len`](Self::set_len), by value.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn with_len(mut self, len: usize) -> Self {
        self.set_len(len);
        self
    }

    /// Whoever posts this must keep the buffer out of reach until the device is done.
    #[inline]
    pub(crate) fn slice(&self) -> Slice<'_> {
        self.stock
            .segment
            .slice(self.offset..self.offset + self.len)
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        self.stock.segment.start().wrapping_add(self.offset)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: The range is inside the segment, which grants peers nothing and is private to the
        // stock. Only this buffer has the range, and a request that uses it owns the buffer.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: As in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

debug_as!(Buffer, |buffer| (buffer.len, buffer.capacity()));

impl Drop for Buffer {
    fn drop(&mut self) {
        self.stock.free.lock().push(self.offset);
        #[cfg(feature = "tokio")]
        self.stock.returned.notify_one();
    }
}

/// A fixed number of equal [`Buffer`]s in one registration. Clones share them.
#[derive(Clone)]
pub struct Pool(Arc<Stock>);

impl Pool {
    /// Registers `count` buffers of `capacity` bytes.
    pub fn new(context: &Context, count: usize, capacity: usize) -> Result<Self> {
        let stride = capacity.checked_next_multiple_of(ALIGNMENT);
        let len = stride.and_then(|stride| stride.checked_mul(count));
        let len = len.filter(|&len| len > 0).ok_or_else(|| {
            Error::invalid(format!(
                "a pool cannot have {count} buffers of {capacity} bytes"
            ))
        })?;
        Ok(Self::with_memory(context, Memory::zeroed(len)?, capacity)?)
    }

    /// Registers `memory` in place, and cuts it into as many buffers of `capacity` bytes as fit.
    /// Each starts at an address that is a multiple of 16.
    pub fn with_memory(
        context: &Context,
        memory: impl Into<Memory>,
        capacity: usize,
    ) -> Result<Self, Failure<Memory>> {
        let memory = memory.into();
        let first = memory.start().addr().wrapping_neg() % ALIGNMENT;
        let last = memory.len().checked_sub(capacity);
        let Some(last) = last.filter(|&last| first <= last && capacity > 0) else {
            let len = memory.len();
            let reason = format!("{len} bytes cannot be cut into aligned buffers of {capacity}");
            return Err(Failure::new(Error::invalid(reason), memory));
        };
        let segment = Segment::builder_with(context, memory).build()?;
        let offsets = (first..last + 1).step_by(capacity.next_multiple_of(ALIGNMENT));
        Ok(Self(Stock::new(segment, capacity, offsets.rev().collect())))
    }

    /// A free buffer, at its full length and with whatever it last held.
    #[inline]
    pub fn try_get(&self) -> Option<Buffer> {
        self.0.take()
    }

    /// As [`try_get`](Self::try_get), but waits until a buffer is free.
    #[cfg(feature = "tokio")]
    pub async fn get(&self) -> Buffer {
        if let Some(buffer) = self.try_get() {
            return buffer;
        }
        loop {
            let mut returned = std::pin::pin!(self.0.returned.notified());
            returned.as_mut().enable();
            match self.try_get() {
                Some(buffer) => return buffer,
                None => returned.await,
            }
        }
    }

    /// How many buffers it has in all.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// How many of them are free.
    pub fn available(&self) -> usize {
        self.0.free.lock().len()
    }

    /// Unregisters it, and gives its memory back. That fails while a clone or a buffer is left.
    pub fn into_memory(self) -> Result<Memory, Failure<Self>> {
        let stock = Arc::try_unwrap(self.0).map_err(|stock| {
            let error = Error::new(Status::EAGAIN, "the pool has a clone, or a buffer in use");
            Failure::new(error, Self(stock))
        })?;
        let rebuild = |segment| Self(Stock::new(segment, stock.capacity, stock.free.into_inner()));
        stock
            .segment
            .into_memory()
            .map_err(|failure| failure.map(rebuild))
    }
}

debug_as!(Pool, |pool| (pool.count(), pool.0.capacity));

/// A record, with the buffer that its request or receive carried.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<B = Option<Buffer>> {
    /// The record.
    pub cr: Cr,
    /// The buffer. That of a receive has the length of the message.
    pub buffer: B,
}

/// What a [`Request`](crate::Request) owns: a [`Buffer`], or `()` if it borrows its memory.
pub trait Carried: sealed::Carried + fmt::Debug + Send {}

impl Carried for () {}
impl Carried for Buffer {}

pub(crate) mod sealed {
    use super::Buffer;

    #[allow(unreachable_pub)]
    pub trait Carried: Sized {
        fn into_buffer(self) -> Option<Buffer>;

        /// The reverse of `into_buffer`.
        fn restore(buffer: Option<Buffer>) -> Option<Self>;
    }

    impl Carried for () {
        fn into_buffer(self) -> Option<Buffer> {
            None
        }

        fn restore(_: Option<Buffer>) -> Option<Self> {
            Some(())
        }
    }

    impl Carried for Buffer {
        fn into_buffer(self) -> Option<Buffer> {
            Some(self)
        }

        fn restore(buffer: Option<Buffer>) -> Option<Self> {
            buffer
        }
    }
}
