//! The wire format, as `docs/wire-protocol.md` specifies it.

pub(crate) mod datagram;
pub(crate) mod frame;
mod ports;
mod refusal;
#[cfg(test)]
mod version2;

pub(crate) use ports::{END_OF_IDS, FIRST_ORDINARY_ID, IDS_PER_PORT, PortBase, is_other_uasid};
pub(crate) use refusal::Refusal;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Where packet numbers, stamps and operation numbers start. The wire carries their low 32 bits, so
/// they all wrap almost at once, and no run can miss a mistake there.
pub(crate) const FIRST_NUMBER: u64 = (1 << 32) - 16;

/// The number nearest to `near` whose low 32 bits are `low`.
pub(crate) fn widen(low: u32, near: u64) -> u64 {
    near.saturating_add_signed(low.wrapping_sub(near as u32).cast_signed().into())
}

/// Takes a fixed-size part off the front of `bytes`.
fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    let (part, rest) = T::read_from_prefix(bytes).ok()?;
    *bytes = rest;
    Some(part)
}

fn put<T: IntoBytes + Immutable>(out: &mut Vec<u8>, part: &T) {
    out.extend_from_slice(part.as_bytes());
}

/// Declares wire structures: no padding, any alignment, any bytes valid.
macro_rules! parts {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident { $($fields:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[derive(zerocopy::KnownLayout, zerocopy::Unaligned)]
        #[repr(C)]
        $vis struct $name { $($fields)* }
    )*};
}
use parts;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_widen_across_the_wrap_in_both_directions() {
        assert_eq!(widen(3, FIRST_NUMBER), (1 << 32) + 3);
        assert_eq!(widen(u32::MAX, (1 << 32) + 3), (1 << 32) - 1);
    }
}
