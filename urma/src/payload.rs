//! The local memory of a request or a receive.

use crate::{Segment, Slice};

/// Registered memory for a request to fill: a [`Slice`], a list of them, or a whole [`Segment`].
#[derive(Clone, Copy, Debug)]
pub struct Buffers<'a>(List<'a>);

#[derive(Clone, Copy, Debug)]
enum List<'a> {
    One(Slice<'a>),
    Many(&'a [Slice<'a>]),
}

impl<'a> Buffers<'a> {
    /// No memory at all: a receive for an empty message or a WRITE_IMM.
    pub const NONE: Self = Self(List::Many(&[]));

    #[inline]
    pub(crate) fn slices(&self) -> &[Slice<'a>] {
        match &self.0 {
            List::One(slice) => std::slice::from_ref(slice),
            List::Many(slices) => slices,
        }
    }
}

impl<'a> From<Slice<'a>> for Buffers<'a> {
    #[inline]
    fn from(slice: Slice<'a>) -> Self {
        Self(List::One(slice))
    }
}

impl<'a> From<&'a Segment> for Buffers<'a> {
    #[inline]
    fn from(segment: &'a Segment) -> Self {
        segment.slice(..).into()
    }
}

impl<'a> From<&'a [Slice<'a>]> for Buffers<'a> {
    #[inline]
    fn from(slices: &'a [Slice<'a>]) -> Self {
        Self(List::Many(slices))
    }
}

impl<'a, const N: usize> From<&'a [Slice<'a>; N]> for Buffers<'a> {
    #[inline]
    fn from(slices: &'a [Slice<'a>; N]) -> Self {
        Self(List::Many(slices))
    }
}

/// What a SEND or WRITE carries: anything that makes [`Buffers`], or [`inline`](Self::inline) bytes.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub(crate) buffers: Buffers<'a>,
    pub(crate) inline: &'a [u8],
}

impl<'a> Payload<'a> {
    /// Ordinary bytes, which are copied during the post; at most the queue's `max_inline_data`.
    #[inline]
    pub const fn inline(bytes: &'a [u8]) -> Self {
        Self {
            buffers: Buffers::NONE,
            inline: bytes,
        }
    }
}

impl<'a, T: Into<Buffers<'a>>> From<T> for Payload<'a> {
    #[inline]
    fn from(buffers: T) -> Self {
        Self {
            buffers: buffers.into(),
            inline: &[],
        }
    }
}
