//! Answers liburma's query of a device's attributes, which it never passes to the provider.
#![allow(unsafe_code)]

use std::ffi::c_int;

use crate::command::{Command, FIRST_OUTPUT};

pub(crate) const QUERY_DEV_ATTR: u32 = 40;

/// Fills each field from the same offset of the device node `fd`, a plain file that holds a
/// `urma_device_attr_t` in the layout of this process's liburma.
pub(crate) fn answer(fd: c_int, command: &Command<'_>) -> bool {
    // The first output is the GUID, with which the struct starts.
    let Some(first) = command.field(FIRST_OUTPUT) else {
        return false;
    };
    let fields = command.fields;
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
