//! Registered memory.

#![allow(unsafe_code)] // Lends owned memory to the provider.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use urma_provider_api::{SegCfg, SegHandle, SegInfo, Sge};

use crate::token::{TokenId, policy_of, random_token};
use crate::{
    Access, Context, Error, Failure, Memory, Result, SegmentDescriptor, Status, Token, memory,
};

/// udma registers only memory that starts at a multiple of this (SEG-14).
const PAGE: u64 = 4096;

/// Registered memory: page-aligned zeros, or [memory of your own](Self::builder_with).
///
/// A peer or a posted request may change it at any moment, so it never lends out `&[u8]`. Copy in
/// and out with [`write`](Self::write) and [`read`](Self::read), or use its atomic
/// [`words`](Self::words). A [`Buffer`](crate::Buffer) has plain bytes.
///
/// Only its own context's queues can post it, and peers reach it only through those queues.
///
/// It is unregistered once every clone has gone and every request that uses it has been polled.
#[derive(Clone)]
pub struct Segment(pub(crate) Arc<Registration>);

pub(crate) struct Registration {
    info: SegInfo,
    token: Token,
    memory: Arc<Memory>,
    token_id: Option<TokenId>,
    context: Context,
}

impl Segment {
    /// Registers `len` bytes that no peer can reach.
    pub fn new(context: &Context, len: usize) -> Result<Self> {
        Self::builder(context, len).build()
    }

    /// Prepares to register `len` bytes.
    pub fn builder(context: &Context, len: usize) -> SegmentBuilder<'_> {
        SegmentBuilder {
            context,
            len,
            access: Access::LOCAL_ONLY,
            token: Some(random_token()),
            token_id: None,
        }
    }

    /// Prepares to register a `Vec<u8>`, a boxed slice, a mapping or other [`Memory`], in place.
    ///
    /// ```
    /// # let context = urma::Urma::init()?.open()?;
    /// let segment = urma::Segment::builder_with(&context, vec![1_u8, 2, 3]).build()?;
    /// segment.write(1, &[7]);
    /// let bytes: Vec<u8> = segment.into_memory()?.downcast().unwrap();
    /// assert_eq!(bytes, [1, 7, 3]);
    /// # Ok::<(), urma::Error>(())
    /// ```
    pub fn builder_with(context: &Context, memory: impl Into<Memory>) -> OwnSegmentBuilder<'_> {
        let memory = memory.into();
        let settings = Self::builder(context, memory.len());
        OwnSegmentBuilder { settings, memory }
    }

    /// Unregisters it, and gives its memory back. That is EAGAIN while it has a clone, or a request
    /// or a receive that has not been polled.
    pub fn into_memory(self) -> Result<Memory, Failure<Self>> {
        let registration = Arc::try_unwrap(self.0).map_err(|registration| {
            let reason = "the segment has a clone, or a request or a receive still uses it";
            Failure::new(Error::new(Status::EAGAIN, reason), Self(registration))
        })?;
        let memory = registration.memory.clone();
        drop(registration);
        Arc::into_inner(memory).ok_or_else(|| {
            let reason = "the device refused to unregister the segment, so its memory is leaked";
            Failure::new(Error::new(Status::FAIL, reason), None)
        })
    }

    /// How [`Context::raw_ops`] names it.
    pub fn handle(&self) -> SegHandle {
        self.0.info.handle
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.0.memory.start()
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Its length in bytes, which is never 0.
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.memory.len()
    }

    /// What a peer needs to import it, including its token.
    pub fn descriptor(&self) -> SegmentDescriptor {
        SegmentDescriptor::new(self.0.info.seg, self.0.token)
    }

    /// Copies `data` in, at `offset`.
    ///
    /// # Panics
    /// If that reaches past the end.
    #[inline]
    #[track_caller]
    pub fn write(&self, offset: usize, data: &[u8]) {
        self.0.memory.write(offset, data);
    }

    /// Fills `out` with the bytes from `offset`.
    ///
    /// # Panics
    /// If that reaches past the end.
    #[inline]
    #[track_caller]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        self.0.memory.read(offset, out);
    }

    /// The memory as words: word `n` is the eight bytes from offset `8 * n`, in native order.
    /// Bytes after the last whole word are left out.
    ///
    /// To wait for a peer's WRITE, spin on a word with `Ordering::Acquire`.
    ///
    /// # Panics
    /// If it is memory of your own that does not start at a multiple of 8.
    #[inline]
    #[track_caller]
    pub fn words(&self) -> &[AtomicU64] {
        self.0.memory.words()
    }

    /// A range of it, for a request or a receive.
    ///
    /// # Panics
    /// If the range is reversed or reaches past the end.
    #[inline]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Slice<'_> {
        let offset = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len().max(offset),
        };
        assert!(offset <= end, "the range {offset}..{end} is reversed");
        self.0.memory.check(offset, end - offset);
        Slice {
            segment: self,
            offset,
            len: end - offset,
        }
    }
}

debug_as!(Segment, |segment| segment.0.info.seg);

impl Drop for Registration {
    fn drop(&mut self) {
        let deleted = self.context.ops().unregister_seg(self.info.handle);
        leak_on_error!(
            deleted,
            "a segment",
            self.memory,
            self.token_id,
            self.context
        );
    }
}

/// How to register a [`Segment`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SegmentBuilder<'a> {
    context: &'a Context,
    len: usize,
    access: Access,
    token: Option<Token>,
    token_id: Option<&'a TokenId>,
}

impl<'a> SegmentBuilder<'a> {
    /// What peers may do: `READ`, `READ | WRITE` or `READ | WRITE | ATOMIC`; nothing unless set.
    pub fn access(mut self, access: Access) -> Self {
        self.access = access;
        self
    }

    /// The token that peers must show, or `None` to ask for none; a random one unless set.
    pub fn token(mut self, token: Option<Token>) -> Self {
        self.token = token;
        self
    }

    /// Uses this token id, and not one of its own.
    pub fn token_id(mut self, token_id: &'a TokenId) -> Self {
        self.token_id = Some(token_id);
        self
    }

    /// Allocates and registers the memory.
    pub fn build(self) -> Result<Segment> {
        let memory = Memory::zeroed(self.len)?;
        Ok(self.register(memory)?)
    }

    fn register(self, memory: Memory) -> Result<Segment, Failure<Memory>> {
        if memory.is_empty() {
            return Err(Failure::new(memory::too_short(), memory));
        }
        let mut cfg = SegCfg::new(memory.addr(), memory.len() as u64, self.access);
        cfg.token_policy = policy_of(self.token);
        cfg.token = self.token.unwrap_or_default();
        cfg.token_id = self.token_id.map(TokenId::handle);
        // SAFETY: `Registration` keeps the memory until it is unregistered, or for ever if that
        // fails, and shared `Memory` hands out only atomics.
        match unsafe { self.context.ops().register_seg(&cfg) } {
            Ok(info) => Ok(Segment(Arc::new(Registration {
                info,
                token: cfg.token,
                memory: Arc::new(memory),
                token_id: self.token_id.cloned(),
                context: self.context.clone(),
            }))),
            Err(error) => Err(Failure::new(explain(error, cfg.va), memory)),
        }
    }
}

/// How to register [`Memory`] of your own as a [`Segment`].
#[derive(Debug)]
#[must_use]
pub struct OwnSegmentBuilder<'a> {
    settings: SegmentBuilder<'a>,
    memory: Memory,
}

impl<'a> OwnSegmentBuilder<'a> {
    /// As [`SegmentBuilder::access`].
    pub fn access(mut self, access: Access) -> Self {
        self.settings.access = access;
        self
    }

    /// As [`SegmentBuilder::token`].
    pub fn token(mut self, token: Option<Token>) -> Self {
        self.settings.token = token;
        self
    }

    /// As [`SegmentBuilder::token_id`].
    pub fn token_id(mut self, token_id: &'a TokenId) -> Self {
        self.settings.token_id = Some(token_id);
        self
    }

    /// Registers the memory, or gives it back with the error.
    pub fn build(self) -> Result<Segment, Failure<Memory>> {
        self.settings.register(self.memory)
    }
}

/// liburma gives no reason for a refusal, so this names the likeliest.
fn explain(error: Error, addr: u64) -> Error {
    match addr % PAGE {
        0 => error,
        past => Error::new(
            error.status(),
            format!(
                "{}; the memory starts {past} bytes past a 4 KiB boundary, an alignment that udma \
                 refuses: use a mapping or `Memory::zeroed`",
                error.reason()
            ),
        ),
    }
}

/// A range of a [`Segment`]: URMA's SGE.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    pub(crate) segment: &'a Segment,
    offset: usize,
    len: usize,
}

impl Slice<'_> {
    /// The SGE for a queue of `context`.
    #[inline]
    pub(crate) fn sge(&self, context: &Context) -> Result<Sge> {
        let registration = &*self.segment.0;
        if !registration.context.is(context) {
            return Err(Error::invalid(
                "the segment belongs to another context than the queue",
            ));
        }
        let len = u32::try_from(self.len)
            .map_err(|_| Error::invalid("a slice must be shorter than 4 GiB"))?;
        let addr = registration.memory.addr() + self.offset as u64;
        Ok(Sge::new(addr, len, Some(registration.info.handle)))
    }
}
