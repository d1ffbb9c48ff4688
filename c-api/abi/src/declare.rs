//! The macros that turn one declaration into a Rust item, its layout assertions and its description.
//!
//! Every entry of a `declare!` block reads `KIND name (HEAD) { BODY }`:
//!
//! | Kind | Head | Each line of the body |
//! |---|---|---|
//! | `struct`, `packed_struct`, `union`, `inner_struct`, `inner_union`, `anonymous_struct`, `anonymous_union` | `size = N` | `name: type = OFFSET;` |
//! | `flags` | `word type, size = N` | `name: WIDTH @ POSITION;` |
//! | `bit_struct` | `size = N` | `name: type, WIDTH @ POSITION;` |
//! | `enum` | the underlying type | `NAME = VALUE;` |
//! | `constants` | the Rust type, and C's literal suffix | `NAME = VALUE;` |
//! | `alias` | nothing | the type |
//! | `callback`, `inner_callback` | the parameters | the result, if any |
//!
//! A number holds for every ABI unless exceptions follow it, as in `172, B081 = 164, V25_12 = absent`.
//! A pair such as `(64, 72)` is for x86_64 and aarch64. Where ABIs give one name different types, the
//! older one has a suffix that C does not see, as in `links__b081`. A macro's value keeps its brackets,
//! since C lets a program define a macro again only with the same tokens.

macro_rules! declare {
    ($($(#[doc = $doc:literal])+ $kind:ident $name:ident $head:tt $body:tt)*) => {
        $(define! { $(#[doc = $doc])+ $kind $name $head $body })*

        pub(crate) const ITEMS: &[Item] = &[$(Item {
            name: stringify!($name),
            doc: concat!($($doc, "\n"),+),
            kind: describe!($kind $name $head $body),
        }),*];
    };
}

macro_rules! number {
    (absent) => {
        None
    };
    (($x86_64:literal, $aarch64:literal)) => {
        Some([$x86_64, $aarch64])
    };
    ($value:expr) => {
        Some([$value; 2])
    };
}

macro_rules! per_abi {
    ($value:tt $(, $abi:ident = $other:tt)*) => {
        PerAbi::all(number!($value))$(.except(Abi::$abi, number!($other)))*
    };
}

macro_rules! fields {
    ($($field:ident: $ty:ty = $offset:tt $(, $abi:ident = $other:tt)*;)*) => {
        &[$(Field {
            name: stringify!($field),
            ty: stringify!($ty),
            offset: per_abi!($offset $(, $abi = $other)*),
            size: <$ty>::SIZES,
            align: <$ty>::ALIGNS,
        }),*]
    };
}

macro_rules! signature {
    (($($parameter:ident: $ty:ty),* $(,)?) $($result:ty)? $(; not $($abi:ident)|+)?) => {
        Signature {
            parameters: &[$((stringify!($parameter), stringify!($ty))),*],
            result: stringify!($($result)?),
            presence: per_abi!(0 $($(, $abi = absent)+)?),
        }
    };
}

macro_rules! describe {
    (enum $name:ident $head:tt $body:tt) => { Kind::Enum(describe!(@constants $body)) };
    (constants $name:ident ($ty:ty $(, $suffix:ident)?) $body:tt) => {
        Kind::Constants(stringify!($($suffix)?), describe!(@constants $body))
    };
    (@constants { $($name:ident = $value:tt $(, $abi:ident = $other:tt)*;)* }) => {
        &[$(Constant { name: stringify!($name), spelling: stringify!($value), value: per_abi!($value $(, $abi = $other)*) }),*]
    };
    (alias $name:ident () { $ty:ty }) => { Kind::Alias(stringify!($ty)) };
    (callback $name:ident $parameters:tt { $($result:tt)* }) => {
        Kind::Callback { inner: false, signature: signature!($parameters $($result)*) }
    };
    (inner_callback $name:ident $parameters:tt { $($result:tt)* }) => {
        Kind::Callback { inner: true, signature: signature!($parameters $($result)*) }
    };
    ($kind:ident $name:ident $head:tt $body:tt) => { $name::KIND };
}

macro_rules! define {
    ($(#[$doc:meta])+ struct $($rest:tt)*) => { record!($(#[$doc])+ struct Struct [] $($rest)*); };
    ($(#[$doc:meta])+ packed_struct $($rest:tt)*) => { record!($(#[$doc])+ struct Packed [packed] $($rest)*); };
    ($(#[$doc:meta])+ inner_struct $($rest:tt)*) => { record!($(#[$doc])+ struct InnerStruct [] $($rest)*); };
    ($(#[$doc:meta])+ union $($rest:tt)*) => { record!($(#[$doc])+ union Union [] $($rest)*); };
    ($(#[$doc:meta])+ inner_union $($rest:tt)*) => { record!($(#[$doc])+ union InnerUnion [] $($rest)*); };
    ($(#[$doc:meta])+ anonymous_struct $($rest:tt)*) => { record!($(#[$doc])+ struct AnonymousStruct [] $($rest)*); };
    ($(#[$doc:meta])+ anonymous_union $($rest:tt)*) => { record!($(#[$doc])+ union AnonymousUnion [] $($rest)*); };
    ($(#[$doc:meta])+ flags $($rest:tt)*) => { flags!($(#[$doc])+ $($rest)*); };
    ($(#[$doc:meta])+ bit_struct $($rest:tt)*) => { bit_struct!($(#[$doc])+ $($rest)*); };
    ($(#[$doc:meta])+ enum $name:ident ($ty:ty) $body:tt) => {
        $(#[$doc])+
        pub type $name = $ty;
        define! { @constants concat!("A value of [`", stringify!($name), "`]."), $name, $body }
    };
    ($(#[doc = $doc:literal])+ constants $name:ident ($ty:ty $(, $suffix:ident)?) $body:tt) => {
        define! { @constants concat!($($doc),+), $ty, $body }
    };
    (@constants $doc:expr, $ty:ty, { $($name:ident = $value:tt $(, $abi:ident = $other:tt)*;)* }) => {$(
        #[doc = $doc]
        #[allow(unused_parens)]
        pub const $name: $ty = $value;
    )*};
    ($(#[$doc:meta])+ alias $name:ident () { $ty:ty }) => {
        $(#[$doc])+
        pub type $name = $ty;
    };
    ($(#[$doc:meta])+ $callback:ident $name:ident ($($parameters:tt)*) { $($result:ty)? $(; not $($abi:ident)|+)? }) => {
        $(#[$doc])+
        pub type $name = Option<unsafe extern "C" fn($($parameters)*) $(-> $result)?>;
    };
}

macro_rules! record {
    (
        $(#[$doc:meta])+ $keyword:ident $form:ident [$($packed:ident)?] $name:ident (size = $($size:tt)*) {
            $($field:ident: $ty:ty = $offset:tt $(, $abi:ident = $other:tt)*;)*
        }
    ) => {
        $(#[$doc])+
        #[derive(Clone, Copy)]
        #[repr(C $(, $packed)?)]
        pub $keyword $name {$(
            #[doc = concat!("At offset ", stringify!($offset), ".")]
            pub $field: $ty,
        )*}

        impl $name {
            const SIZE: PerAbi = per_abi!($($size)*);
            const FIELDS: &[Field] = fields!($($field: $ty = $offset $(, $abi = $other)*;)*);
            const KIND: Kind = Kind::Record { form: Form::$form, size: Self::SIZE, fields: Self::FIELDS };
        }

        const _: () = {
            let _ = $name::ALIGNS;
            if let Some(size) = $name::SIZE.get(Abi::Current) {
                assert!(size_of::<$name>() == size);
                $(if let Some(offset) = per_abi!($offset $(, $abi = $other)*).get(Abi::Current) {
                    assert!(std::mem::offset_of!($name, $field) == offset);
                })*
            }
        };

        impl Default for $name {
            /// All zeros.
            #[inline]
            fn default() -> Self {
                // SAFETY: records hold only integers, bools, raw pointers and optional functions.
                unsafe { std::mem::zeroed() }
            }
        }

        impl Sealed for $name {}

        impl Layout for $name {
            const SIZES: [usize; Abi::ALL.len()] = sizes(Self::SIZE);
            const ALIGNS: [usize; Abi::ALL.len()] = check_layout(Form::$form, Self::SIZE, Self::FIELDS);
            field_by_field!($keyword $($field)*);
        }
    };
}

macro_rules! field_by_field {
    // No union of several types differs between ABIs.
    (union $($field:ident)*) => {};
    (struct $($field:ident)*) => {
        #[inline]
        unsafe fn load(abi: Abi, from: *const Self) -> Self {
            let mut value = Self::default();
            let mut offsets = Self::FIELDS.iter().map(|field| field.offset.get(abi));
            $(if let Some(offset) = offsets.next().flatten() {
                // SAFETY: in the caller's layout, this field is at this offset.
                value.$field = unsafe { Layout::load(abi, from.byte_add(offset).cast()) };
            })*
            value
        }

        #[inline]
        unsafe fn store(self, abi: Abi, to: *mut Self) {
            // SAFETY: the caller lends this many bytes.
            unsafe { to.cast::<u8>().write_bytes(0, Self::size_in(abi)) };
            let mut offsets = Self::FIELDS.iter().map(|field| field.offset.get(abi));
            $(if let Some(offset) = offsets.next().flatten() {
                // SAFETY: `check_layout` showed that the field lies within those bytes.
                unsafe { Layout::store(self.$field, abi, to.byte_add(offset).cast()) };
            })*
        }
    };
}

macro_rules! bit_fields {
    ($($field:ident: $ty:ty, $width:literal @ $position:tt $(, $abi:ident = $other:tt)*;)*) => {
        $(
            #[doc = concat!(stringify!($width), " bit(s) from bit ", stringify!($position), ".")]
            pub const $field: Bits<Self> = Bits::new($position, $width);
        )*
        const BITS: &[BitField] = &[$(BitField {
            name: stringify!($field),
            ty: stringify!($ty),
            width: $width,
            position: per_abi!($position $(, $abi = $other)*),
        }),*];
    };
}

macro_rules! flags {
    (
        $(#[$doc:meta])+ $name:ident ($word:ty, size = $($size:tt)*) {
            $($field:ident: $width:literal @ $position:tt $(, $abi:ident = $other:tt)*;)*
            $(| $($wider:tt)*)?
        }
    ) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
        #[repr(C)]
        pub struct $name {
            /// All the bits.
            pub value: $word,
        }

        impl $name {
            bit_fields!($($field: $word, $width @ $position $(, $abi = $other)*;)*);
            const SIZE: PerAbi = per_abi!($($size)*);
            const WIDER: &[Field] = fields!($($($wider)*)?);
            const KIND: Kind =
                Kind::Flags { word: stringify!($word), size: Self::SIZE, bits: Self::BITS, wider: Self::WIDER };

            /// The value of a bit-field.
            #[inline]
            pub const fn get(self, bits: Bits<Self>) -> u32 {
                bits.extract(self.value as u64) as u32
            }

            /// Whether a bit-field is non-zero.
            #[inline]
            pub const fn has(self, bits: Bits<Self>) -> bool {
                self.get(bits) != 0
            }

            /// The bits that are set and belong to no bit-field.
            #[inline]
            pub const fn reserved_bits(self) -> u64 {
                self.value as u64 $(& !(((1 << $width) - 1) << $position))*
            }

            /// These flags with one bit-field replaced. As in C, excess bits of `value` are lost.
            #[inline]
            #[must_use]
            pub fn with(self, bits: Bits<Self>, value: impl Into<u32>) -> Self {
                Self { value: bits.insert(self.value as u64, value.into().into()) as $word }
            }

            /// Moves the bit-fields from their places in one ABI to their places in another.
            #[inline]
            #[must_use]
            pub fn translate(self, from: Abi, to: Abi) -> Self {
                Self { value: move_bits(Self::BITS, self.value as u64, from, to) as $word }
            }
        }

        const _: () = assert!($name::SIZES[Abi::Current as usize] == size_of::<$name>());

        impl Sealed for $name {}

        impl Layout for $name {
            const SIZES: [usize; Abi::ALL.len()] = sizes(Self::SIZE);
            const ALIGNS: [usize; Abi::ALL.len()] = flag_aligns(align_of::<$word>(), Self::WIDER);

            #[inline]
            unsafe fn load(abi: Abi, from: *const Self) -> Self {
                // SAFETY: the word comes first in every layout.
                unsafe { from.read_unaligned() }.translate(abi, Abi::Current)
            }

            #[inline]
            unsafe fn store(self, abi: Abi, to: *mut Self) {
                if Self::SIZE.exists(abi) {
                    // SAFETY: the caller lends this many bytes, and the word comes first in them.
                    unsafe {
                        to.cast::<u8>().write_bytes(0, Self::size_in(abi));
                        to.write_unaligned(self.translate(Abi::Current, abi));
                    }
                }
            }
        }
    };
}

macro_rules! bit_struct {
    ($(#[$doc:meta])+ $name:ident (size = $size:literal) { $($members:tt)* }) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        #[repr(C)]
        pub struct $name {
            /// All the bytes.
            pub raw: [u8; $size],
        }

        impl $name {
            bit_fields!($($members)*);
            const KIND: Kind = Kind::BitRecord { size: per_abi!($size), members: Self::BITS };

            /// The value of an integer member.
            pub fn get(&self, bits: Bits<Self>) -> u32 {
                bits.read(&self.raw)
            }

            /// Replaces an integer member. As in C, excess bits of `value` are lost.
            pub fn set(&mut self, bits: Bits<Self>, value: impl Into<u32>) {
                bits.write(&mut self.raw, value.into());
            }

            /// The bytes of an array member.
            pub fn bytes(&self, bits: Bits<Self>) -> &[u8] {
                &self.raw[bits.bytes()]
            }

            /// The bytes of an array member, to be changed.
            pub fn bytes_mut(&mut self, bits: Bits<Self>) -> &mut [u8] {
                &mut self.raw[bits.bytes()]
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self { raw: [0; $size] }
            }
        }

        fixed_layout!([] $name);
    };
}

/// Declares functions for the headers alone, in groups that one comment describes.
macro_rules! prototypes {
    ($(
        #[doc = $doc:literal] $header:literal {$(
            fn $name:ident $parameters:tt $(-> $result:ty)? $(, not $($abi:ident)|+)?;
        )*}
    )*) => {
        pub(crate) const PROTOTYPES: &[FunctionGroup] = &[$(FunctionGroup {
            header: $header,
            doc: $doc,
            functions: &[$((stringify!($name), signature!($parameters $($result)? $(; not $($abi)|+)?))),*],
        }),*];
    };
}

/// Declares the application functions, in groups that one comment describes.
macro_rules! functions {
    ($(
        #[doc = $doc:literal] $header:literal {$(
            fn $name:ident $parameters:tt $(-> $result:ty)? $(, not $($abi:ident)|+)?;
        )*}
    )*) => {
        /// The type of each function, under the function's name.
        pub mod signature {
            use super::*;
            $($(
                #[doc = $doc]
                pub type $name = unsafe extern "C" fn $parameters $(-> $result)?;
            )*)*
        }

        /// The functions of one library, each `None` if it is not exported.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub struct Api {$($(
            #[doc = $doc]
            pub $name: Option<signature::$name>,
        )*)*}

        impl Api {
            /// Fills the table from `find`, which gives a symbol's address, or null.
            ///
            /// # Safety
            /// Each address must be null or that of a function with liburma's signature.
            pub unsafe fn resolve(mut find: impl FnMut(&str) -> *mut c_void) -> Self {
                Self {$($(
                    // SAFETY: the caller's promise; null becomes `None`.
                    $name: unsafe {
                        std::mem::transmute::<*mut c_void, Option<signature::$name>>(find(stringify!($name)))
                    },
                )*)*}
            }
        }

        /// Calls the named macro with `fn name(parameters) -> result;` for every function.
        ///
        /// The types are not qualified: the caller imports this crate's and those of `std::ffi`.
        #[macro_export]
        macro_rules! with_functions {
            ($callback:ident) => {
                $callback! { $($(fn $name $parameters $(-> $result)?;)*)* }
            };
        }

        prototypes! {$(
            #[doc = $doc] $header { $(fn $name $parameters $(-> $result)? $(, not $($abi)|+)?;)* }
        )*}
    };
}
