//! Registered memory.

#![allow(unsafe_code)] // Lends owned memory to the provider.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use urma_provider_api::{SegCfg, SegInfo, Sge, TokenIdFlags, TokenIdInfo, TokenPolicy};

use crate::memory::Memory;
use crate::{Access, Context, Error, Result, SegmentDescriptor, Token, sys};

/// Registered memory, which starts as page-aligned zeros and is freed with the segment.
///
/// A peer or a posted request may change it at any moment, so it never lends out `&[u8]`. Copy in
/// and out with [`write`](Self::write) and [`read`](Self::read), or use its atomic
/// [`words`](Self::words).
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
    #[inline]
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
        if self.len == 0 {
            return Err(Error::invalid("a segment needs a length of at least 1"));
        }
        let memory = Memory::new(self.len)
            .map_err(|error| sys::failure(&format!("allocate {} bytes", self.len), &error))?;
        let mut cfg = SegCfg::new(memory.addr(), self.len as u64, self.access);
        (cfg.token_policy, cfg.token) = policy_and_token(self.token);
        cfg.token_id = self.token_id.map(|id| id.0.info.handle);
        // SAFETY: `Registration` keeps the memory mapped until it is unregistered, or for ever if
        // that fails, and `Memory` hands out only atomics.
        let info = unsafe { self.context.ops().register_seg(&cfg) }?;
        Ok(Segment(Arc::new(Registration {
            info,
            token: cfg.token,
            memory: Arc::new(memory),
            token_id: self.token_id.cloned(),
            context: self.context.clone(),
        })))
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

/// A token id, for segments that one SEND_INVALIDATE should revoke together (SEG-6).
#[derive(Clone)]
pub struct TokenId(Arc<Allocation>);

struct Allocation {
    info: TokenIdInfo,
    context: Context,
}

impl TokenId {
    /// Allocates an id. To use it for several segments, pass [`TokenIdFlags::MULTI_SEG`].
    pub fn new(context: &Context, flags: TokenIdFlags) -> Result<Self> {
        let info = match flags.is_empty() {
            true => context.ops().alloc_token_id(),
            false => context.ops().alloc_token_id_ex(flags),
        }?;
        let context = context.clone();
        Ok(Self(Arc::new(Allocation { info, context })))
    }

    /// The number that peers send.
    pub fn id(&self) -> u32 {
        self.0.info.token_id
    }
}

debug_as!(TokenId, |token_id| token_id.id());

impl Drop for Allocation {
    fn drop(&mut self) {
        let freed = self.context.ops().free_token_id(self.info.handle);
        leak_on_error!(freed, "a token id", self.context);
    }
}

pub(crate) fn random_token() -> Token {
    Token(rand::random())
}

pub(crate) fn policy_and_token(token: Option<Token>) -> (TokenPolicy, Token) {
    match token {
        Some(token) => (TokenPolicy::PlainText, token),
        None => (TokenPolicy::None, Token(0)),
    }
}
