//! Answers liburma's query of a device's attributes, which it never passes to the provider.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong, c_void};

/// `_IOWR('U', 1, struct Command)`.
const URMA_CMD: u32 = 0xc010_5501;
const QUERY_DEV_ATTR: u32 = 40;
/// The type of the first output field: the GUID, with which `urma_device_attr_t` starts.
const FIRST_OUTPUT: u8 = 0x80;

#[repr(C)]
struct Command {
    command: u32,
    fields_size: u32,
    fields: *const Field,
}

/// Points to one field of the caller's struct, or to that field in each element of an array.
#[repr(C)]
struct Field {
    kind: u8,
    flag: u8,
    size: u16,
    /// Twelve bits of element count, then twelve of element size.
    array: u32,
    data: *mut u8,
}

/// If this is the query, fills each field from the same offset of the file `fd`, which the plug-in
/// has filled with a `urma_device_attr_t` in this library's layout.
///
/// # Safety
/// `argument` must be what `request` takes.
pub(crate) unsafe fn answer(fd: c_int, request: c_ulong, argument: *mut c_void) -> bool {
    if request as u32 != URMA_CMD {
        return false;
    }
    // SAFETY: this request takes a command.
    let Some(command) = (unsafe { argument.cast::<Command>().as_ref() }) else {
        return false;
    };
    if command.command != QUERY_DEV_ATTR || command.fields.is_null() {
        return false;
    }
    let count = command.fields_size as usize / size_of::<Field>();
    // SAFETY: a command points to this many fields.
    let fields = unsafe { std::slice::from_raw_parts(command.fields, count) };
    let Some(first) = fields.iter().find(|field| field.kind == FIRST_OUTPUT) else {
        return false;
    };
    let mut outputs = fields.iter().filter(|field| field.kind >= FIRST_OUTPUT);
    outputs.all(|field| {
        let (elements, stride) = (field.array & 0xfff, field.array >> 12 & 0xfff);
        (0..elements).all(|element| {
            let data = field.data.wrapping_add((element * stride) as usize);
            let offset = data.addr().wrapping_sub(first.data.addr()) as libc::off_t;
            // SAFETY: the caller lends `size` bytes at each element of an output field.
            let read = unsafe { libc::pread(fd, data.cast(), field.size.into(), offset) };
            read == field.size as isize
        })
    })
}
