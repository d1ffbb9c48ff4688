//! Reading and writing values in the layout of an ABI chosen at run time.
#![allow(unsafe_code)]

use std::{fmt, marker::PhantomData, mem::MaybeUninit};

use crate::{Abi, meta::BitField};

/// A C type whose layout is known in every [`Abi`].
///
/// The Rust type has the current layout. Most types have that layout everywhere and can be used
/// through plain references; the crate's introduction lists those that need this trait.
pub trait Layout: Copy + sealed::Sealed {
    #[doc(hidden)]
    const SIZES: [usize; Abi::ALL.len()];
    #[doc(hidden)]
    const ALIGNS: [usize; Abi::ALL.len()];

    /// The size in `abi`, or 0 if it has no such type.
    fn size_in(abi: Abi) -> usize {
        Self::SIZES[abi as usize]
    }

    /// Reads a value laid out for `abi`. Fields that `abi` lacks come back zero.
    ///
    /// # Safety
    /// `from` must point to a readable value in that layout. It need not be aligned.
    unsafe fn load(abi: Abi, from: *const Self) -> Self {
        let _ = abi;
        // SAFETY: the caller's promise, for a type with one layout.
        unsafe { from.read_unaligned() }
    }

    /// Writes the value as `abi` lays it out, without the fields that `abi` lacks.
    ///
    /// # Safety
    /// `to` must be writable for [`size_in(abi)`](Self::size_in) bytes. It need not be aligned.
    unsafe fn store(self, abi: Abi, to: *mut Self) {
        let _ = abi;
        // SAFETY: the caller's promise, for a type with one layout.
        unsafe { to.write_unaligned(self) }
    }
}

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// Implements [`Layout`] for types that are the same in every ABI.
macro_rules! fixed_layout {
    ($([$($generics:tt)*] $ty:ty),* $(,)?) => {$(
        impl<$($generics)*> $crate::layout::sealed::Sealed for $ty {}
        impl<$($generics)*> $crate::Layout for $ty {
            const SIZES: [usize; $crate::Abi::ALL.len()] = [size_of::<Self>(); $crate::Abi::ALL.len()];
            const ALIGNS: [usize; $crate::Abi::ALL.len()] = [align_of::<Self>(); $crate::Abi::ALL.len()];
        }
    )*};
}

// Options hold only function pointers.
fixed_layout!(
    [] bool, [] i8, [] u8, [] u16, [] i32, [] u32, [] u64, [] usize,
    [T] *const T, [T] *mut T, [T: Copy] Option<T>,
);

impl<T, const N: usize> sealed::Sealed for [T; N] {}

impl<T: Layout, const N: usize> Layout for [T; N] {
    const SIZES: [usize; Abi::ALL.len()] = {
        let [current, b081, v25_12] = T::SIZES;
        [current * N, b081 * N, v25_12 * N]
    };
    const ALIGNS: [usize; Abi::ALL.len()] = T::ALIGNS;

    #[inline]
    unsafe fn load(abi: Abi, from: *const Self) -> Self {
        // SAFETY: the caller's promise covers each element.
        std::array::from_fn(|i| unsafe { T::load(abi, from.byte_add(i * T::size_in(abi)).cast()) })
    }

    #[inline]
    unsafe fn store(self, abi: Abi, to: *mut Self) {
        for (i, element) in self.into_iter().enumerate() {
            // SAFETY: the caller's promise covers each element.
            unsafe { element.store(abi, to.byte_add(i * T::size_in(abi)).cast()) };
        }
    }
}

/// Marks a field that only older ABIs have. It takes no room in the Rust type, and is stored as zero.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Removed<T>(PhantomData<T>);

impl<T> sealed::Sealed for Removed<T> {}

impl<T: Layout> Layout for Removed<T> {
    const SIZES: [usize; Abi::ALL.len()] = T::SIZES;
    const ALIGNS: [usize; Abi::ALL.len()] = T::ALIGNS;
}

/// A value in the layout of an ABI chosen at run time, to be lent to C.
#[repr(C)]
pub struct InAbi<T> {
    value: MaybeUninit<T>,
    /// Room for the layouts that are larger than the current one.
    spare: MaybeUninit<[u64; 4]>,
    abi: Abi,
}

impl<T: Layout> InAbi<T> {
    /// Lays `value` out for `abi`.
    pub fn new(abi: Abi, value: T) -> Self {
        assert!(T::size_in(abi) <= size_of::<T>() + size_of::<[u64; 4]>());
        let mut this = Self {
            value: MaybeUninit::zeroed(),
            spare: MaybeUninit::zeroed(),
            abi,
        };
        // SAFETY: there is room, as just asserted.
        unsafe { value.store(abi, this.as_mut_ptr()) };
        this
    }

    /// The pointer to pass to C. Rust code must read it with [`Layout::load`].
    pub fn as_mut_ptr(&mut self) -> *mut T {
        (&raw mut *self).cast()
    }

    /// Reads the value back.
    pub fn get(&self) -> T {
        // SAFETY: `new` stored a value in this layout.
        unsafe { T::load(self.abi, (&raw const *self).cast()) }
    }
}

/// A bit-field of `T`, at its place in the current layout.
pub struct Bits<T> {
    position: usize,
    width: usize,
    of: PhantomData<T>,
}

impl<T> Bits<T> {
    pub(crate) const fn new(position: usize, width: usize) -> Self {
        Self {
            position,
            width,
            of: PhantomData,
        }
    }

    const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    pub(crate) const fn extract(self, word: u64) -> u64 {
        (word >> self.position) & self.mask()
    }

    pub(crate) const fn insert(self, word: u64, value: u64) -> u64 {
        word & !(self.mask() << self.position) | (value & self.mask()) << self.position
    }

    /// The bytes that the field touches.
    pub(crate) const fn bytes(self) -> std::ops::Range<usize> {
        self.position / 8..(self.position + self.width).div_ceil(8)
    }

    /// Reads up to 32 bits from a packed record.
    pub(crate) fn read(self, record: &[u8]) -> u32 {
        self.within_bytes().extract(self.window(record)) as u32
    }

    /// Writes up to 32 bits into a packed record.
    pub(crate) fn write(self, record: &mut [u8], value: u32) {
        let word = self
            .within_bytes()
            .insert(self.window(record), value.into());
        for (byte, new) in record[self.bytes()].iter_mut().zip(word.to_le_bytes()) {
            *byte = new;
        }
    }

    fn within_bytes(self) -> Self {
        Self::new(self.position % 8, self.width.min(32))
    }

    fn window(self, record: &[u8]) -> u64 {
        let bytes = record[self.bytes()].iter().take(8).rev();
        bytes.fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
}

impl<T> Clone for Bits<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Bits<T> {}

impl<T> fmt::Debug for Bits<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bits {}..{}", self.position, self.position + self.width)
    }
}

/// Moves each bit-field of `word` from its place in one ABI to its place in another.
pub(crate) fn move_bits(bits: &[BitField], word: u64, from: Abi, to: Abi) -> u64 {
    if from == to {
        return word;
    }
    bits.iter().fold(0, |moved, field| {
        let place = |abi| Some(Bits::<()>::new(field.position.get(abi)?, field.width));
        match (place(from), place(to)) {
            (Some(from), Some(to)) => to.insert(moved, from.extract(word)),
            _ => moved,
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::*;

    /// The 32-bit word that C would see at `offset`.
    fn word_at<T: Layout>(abi: Abi, value: T, offset: usize) -> u32 {
        let mut bytes = vec![0xaa_u8; T::size_in(abi) + 1];
        // SAFETY: the vector is large enough.
        unsafe { value.store(abi, bytes.as_mut_ptr().cast()) };
        assert_eq!(bytes.pop(), Some(0xaa), "wrote past the end");
        u32::from_le_bytes(bytes[offset..offset + 4].try_into().unwrap())
    }

    #[test]
    fn device_attributes_move_to_each_abis_offsets() {
        let mut attr = urma_device_attr_t {
            port_cnt: 3,
            ..Default::default()
        };
        attr.dev_cap.max_eid_cnt = 77;
        attr.dev_cap.priority_info[0].SL = 5;
        for (abi, port_cnt, max_eid_cnt, level) in [
            (Abi::Current, 320, 136, 5),
            (Abi::B081, 312, 132, 5),
            (Abi::V25_12, 192, 136, 0),
        ] {
            assert_eq!(word_at(abi, attr, port_cnt), 3);
            assert_eq!(word_at(abi, attr, max_eid_cnt), 77);
            let back = InAbi::new(abi, attr).get();
            assert_eq!((back.port_cnt, back.dev_cap.max_eid_cnt), (3, 77));
            assert_eq!(back.dev_cap.priority_info[0].SL, level);
        }
    }

    #[test]
    fn wide_import_flag_pushes_later_fields() {
        let flag = urma_import_jetty_flag_t { value: 1 };
        let rjetty = urma_rjetty_t {
            flag,
            tp_type: URMA_UTP,
            ..Default::default()
        };
        assert_eq!(word_at(Abi::B081, rjetty, 40), 1);
        assert_eq!(word_at(Abi::B081, rjetty, 64), URMA_UTP);
        assert_eq!(word_at(Abi::V25_12, rjetty, 40), URMA_UTP);
    }

    #[test]
    fn flag_bits_move_or_vanish() {
        let flag = urma_jfr_flag_t::default().with(urma_jfr_flag_t::non_blocking, true);
        assert_eq!(word_at(Abi::Current, flag, 0), 1 << 14);
        assert_eq!(word_at(Abi::B081, flag, 0), 1 << 13);
        assert_eq!(word_at(Abi::V25_12, flag, 0), 0);
        assert_eq!(InAbi::new(Abi::B081, flag).get(), flag);
    }

    #[test]
    fn packed_bit_field_straddles_bytes() {
        type Value = urma_tp_attr_value_t;
        let mut value = Value::default();
        value.set(Value::vlan_en, true);
        value.set(Value::dscp, 0xff_u8);
        assert_eq!(value.raw[46..48], [0xf0, 0x07]);
        assert_eq!(
            (value.get(Value::dscp), value.get(Value::at_times)),
            (0x3f, 0)
        );
    }
}
