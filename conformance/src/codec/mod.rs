//! The bytes that the suite's processes exchange: values, and the frames that hold them.
//!
//! Integers are little-endian. A list or a text starts with its length, and an option or a result
//! with one byte. Decoding trusts nothing, and allocates only for elements that are there.

mod model;
mod requests;

use std::io::{self, Read, Write};
use std::time::Duration;

use urma_provider_api::ContextTag;

pub(crate) use requests::{put_send, take_send};

/// The longest frame.
pub(crate) const MAX_FRAME: usize = 2 << 20;
/// The most elements of a list, other than one of bytes.
pub(crate) const MAX_LIST: usize = 1 << 14;

/// What the other side sent that the protocol does not allow.
#[derive(Debug)]
pub(crate) struct Violation(pub(crate) String);

pub(crate) type Decoded<T> = Result<T, Violation>;

/// Returns a [`Violation`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::codec::Violation(format!($($message)+)));
        }
    };
}
pub(crate) use require;

impl From<Violation> for io::Error {
    fn from(violation: Violation) -> Self {
        Self::new(io::ErrorKind::InvalidData, violation.0)
    }
}

pub(crate) fn write_frame(mut stream: impl Write, body: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(body.len() as u32).to_le_bytes(), body].concat())
}

pub(crate) fn read_frame(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len) as usize;
    if len > MAX_FRAME {
        return Err(Violation(format!("a frame of {len} bytes, above {MAX_FRAME}")).into());
    }
    let mut body = vec![0; len];
    stream.read_exact(&mut body)?;
    Ok(body)
}

/// Writes one value as a frame.
pub(crate) fn send(stream: impl Write, value: &impl Put) -> io::Result<()> {
    let mut encoder = Encoder::default();
    encoder.put(value);
    write_frame(stream, &encoder.finish())
}

/// Reads a frame that holds one value.
pub(crate) fn receive<T: Take>(stream: impl Read) -> io::Result<T> {
    Ok(Decoder::new(&read_frame(stream)?).take()?)
}

#[derive(Default)]
pub(crate) struct Encoder {
    bytes: Vec<u8>,
    /// The context that the message is about. A tag means nothing in another process, so a handle
    /// travels only as this context's or another's.
    pub(crate) context: ContextTag,
}

impl Encoder {
    pub(crate) fn put(&mut self, value: &(impl Put + ?Sized)) -> &mut Self {
        value.put(self);
        self
    }

    pub(crate) fn put_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.put(&bytes.len()).bytes.extend_from_slice(bytes);
        self
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

pub(crate) struct Decoder<'a> {
    rest: &'a [u8],
    /// As in [`Encoder`].
    pub(crate) context: ContextTag,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            context: ContextTag::default(),
        }
    }

    pub(crate) fn take<T: Take>(&mut self) -> Decoded<T> {
        T::take(self)
    }

    pub(crate) fn take_bytes(&mut self) -> Decoded<&'a [u8]> {
        let len = self.take()?;
        self.split(len)
    }

    /// The length of a list, or the room for one.
    pub(crate) fn take_count(&mut self) -> Decoded<usize> {
        let count = self.take()?;
        require!(count <= MAX_LIST, "a list of {count}, above {MAX_LIST}");
        Ok(count)
    }

    fn split(&mut self, len: usize) -> Decoded<&'a [u8]> {
        let taken = self.rest.split_off(..len);
        taken.ok_or_else(|| Violation("a message that ends too soon".into()))
    }
}

pub(crate) trait Put {
    fn put(&self, encoder: &mut Encoder);
}

pub(crate) trait Take: Sized {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self>;
}

/// Has a type travel as another: `type: other = there, back`, where `back` gives an option.
macro_rules! travels_as {
    ($($ty:ty: $other:ty = $there:expr, $back:expr;)*) => {$(
        impl $crate::codec::Put for $ty {
            fn put(&self, encoder: &mut $crate::codec::Encoder) {
                let there: fn(&Self) -> $other = $there;
                encoder.put(&there(self));
            }
        }

        impl $crate::codec::Take for $ty {
            fn take(decoder: &mut $crate::codec::Decoder<'_>) -> $crate::codec::Decoded<Self> {
                let back: fn($other) -> Option<Self> = $back;
                back(decoder.take()?).ok_or_else(|| {
                    $crate::codec::Violation(concat!("an invalid ", stringify!($ty)).into())
                })
            }
        }
    )*};
}
pub(crate) use travels_as;

/// Has a struct travel as these fields. A decoder stores them in the value after `=`.
macro_rules! travels_by_field {
    ($($ty:ty = $blank:expr => $($field:ident)*;)*) => {$(
        impl $crate::codec::Put for $ty {
            fn put(&self, encoder: &mut $crate::codec::Encoder) {
                $(encoder.put(&self.$field);)*
            }
        }

        impl $crate::codec::Take for $ty {
            #[allow(clippy::field_reassign_with_default)]
            fn take(decoder: &mut $crate::codec::Decoder<'_>) -> $crate::codec::Decoded<Self> {
                let mut value: Self = $blank;
                $(value.$field = decoder.take()?;)*
                Ok(value)
            }
        }
    )*};
}
pub(crate) use travels_by_field;

impl<const N: usize> Put for [u8; N] {
    fn put(&self, encoder: &mut Encoder) {
        encoder.bytes.extend_from_slice(self);
    }
}

impl<const N: usize> Take for [u8; N] {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(decoder.split(N)?);
        Ok(bytes)
    }
}

macro_rules! integers {
    ($($ty:ty)*) => {
        travels_as! {$(
            $ty: [u8; size_of::<$ty>()] = |it| it.to_le_bytes(), |it| Some(<$ty>::from_le_bytes(it));
        )*}
    };
}

integers!(u8 u16 u32 i32 u64 u128);

travels_as! {
    (): [u8; 0] = |()| [], |_| Some(());
    bool: u8 = |it| u8::from(*it), |it| (it < 2).then_some(it == 1);
    usize: u64 = |it| *it as u64, |it| it.try_into().ok();
    Duration: u64 = |it| it.as_nanos() as u64, |it| Some(Duration::from_nanos(it));
}

impl Put for str {
    fn put(&self, encoder: &mut Encoder) {
        encoder.put_bytes(self.as_bytes());
    }
}

impl Put for String {
    fn put(&self, encoder: &mut Encoder) {
        encoder.put(self.as_str());
    }
}

impl Take for String {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        Ok(Self::from_utf8_lossy(decoder.take_bytes()?).into_owned())
    }
}

impl<T: Put + ?Sized> Put for &T {
    fn put(&self, encoder: &mut Encoder) {
        (**self).put(encoder);
    }
}

impl<T: Put> Put for [T] {
    fn put(&self, encoder: &mut Encoder) {
        encoder.put(&self.len());
        self.iter().for_each(|element| element.put(encoder));
    }
}

impl<T: Put> Put for Vec<T> {
    fn put(&self, encoder: &mut Encoder) {
        encoder.put(self.as_slice());
    }
}

impl<T: Take> Take for Vec<T> {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        (0..decoder.take_count()?).map(|_| decoder.take()).collect()
    }
}

impl<T: Put> Put for Option<T> {
    fn put(&self, encoder: &mut Encoder) {
        encoder.put(&self.as_ref().ok_or(()));
    }
}

impl<T: Take> Take for Option<T> {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        Ok(decoder.take::<Result<T, ()>>()?.ok())
    }
}

impl<T: Put, E: Put> Put for Result<T, E> {
    fn put(&self, encoder: &mut Encoder) {
        match self {
            Ok(value) => encoder.put(&true).put(value),
            Err(error) => encoder.put(&false).put(error),
        };
    }
}

impl<T: Take, E: Take> Take for Result<T, E> {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        match decoder.take()? {
            true => decoder.take().map(Ok),
            false => decoder.take().map(Err),
        }
    }
}

impl<A: Put, B: Put> Put for (A, B) {
    fn put(&self, encoder: &mut Encoder) {
        encoder.put(&self.0).put(&self.1);
    }
}

impl<A: Take, B: Take> Take for (A, B) {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        Ok((decoder.take()?, decoder.take()?))
    }
}
