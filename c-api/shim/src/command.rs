//! The form of liburma's requests to the kernel: a number, and a list of typed fields.
#![allow(unsafe_code)]

use std::ffi::{c_ulong, c_void};

/// `_IOWR('U', 1, struct Header)`.
const URMA_CMD: u32 = 0xc010_5501;
/// Inputs are numbered from 0, and outputs from this.
pub(crate) const FIRST_OUTPUT: u8 = 0x80;

#[repr(C)]
struct Header {
    command: u32,
    fields_size: u32,
    fields: *const Field,
}

/// Points to one field of the caller's struct, or to that field in each element of an array.
#[repr(C)]
pub(crate) struct Field {
    pub(crate) kind: u8,
    flag: u8,
    pub(crate) size: u16,
    /// Twelve bits of element count, then twelve of element size.
    pub(crate) array: u32,
    pub(crate) data: *mut u8,
}

/// A request whose pointers, and the addresses in its fields, are valid.
pub(crate) struct Command<'a> {
    pub(crate) number: u32,
    pub(crate) fields: &'a [Field],
}

impl Command<'_> {
    /// `None` if the `ioctl` is not one of liburma's.
    ///
    /// # Safety
    /// `argument` must be what `request` takes, and outlive the result.
    pub(crate) unsafe fn of(request: c_ulong, argument: *mut c_void) -> Option<Self> {
        if request as u32 != URMA_CMD {
            return None;
        }
        // SAFETY: this request takes a header.
        let header = unsafe { argument.cast::<Header>().as_ref() }?;
        let count = header.fields_size as usize / size_of::<Field>();
        (!header.fields.is_null()).then(|| Self {
            number: header.command,
            // SAFETY: a header points to this many fields.
            fields: unsafe { std::slice::from_raw_parts(header.fields, count) },
        })
    }

    pub(crate) fn field(&self, kind: u8) -> Option<&Field> {
        self.fields.iter().find(|field| field.kind == kind)
    }

    pub(crate) fn bytes(&self, kind: u8) -> Option<&[u8]> {
        let field = self.field(kind)?;
        // SAFETY: the caller of the `ioctl` lends each field.
        Some(unsafe { std::slice::from_raw_parts(field.data, field.size.into()) })
    }

    /// An integer of any width. Both architectures are little-endian.
    pub(crate) fn get(&self, kind: u8) -> Option<u64> {
        let (bytes, mut word) = (self.bytes(kind)?, [0; 8]);
        word.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(u64::from_le_bytes(word))
    }

    pub(crate) fn set(&self, kind: u8, value: u64) -> Option<()> {
        let (field, word) = (self.field(kind)?, value.to_le_bytes());
        let bytes = word.get(..field.size.into())?;
        // SAFETY: the caller of the `ioctl` lends each field.
        unsafe { field.data.copy_from(bytes.as_ptr(), bytes.len()) };
        Some(())
    }
}
