//! `struct dstring`: a growing C string in memory from `malloc`. A null one is ignored.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use urma_abi::Arguments;

/// `text` is null, or has room for `capacity` bytes and a terminator. `len` is at most `capacity`.
#[repr(C)]
struct Text {
    text: *mut u8,
    len: usize,
    capacity: usize,
}

const EMPTY: Text = Text {
    text: null_mut(),
    len: 0,
    capacity: 0,
};

impl Text {
    /// Adds `count` bytes for the caller to fill.
    fn grow(&mut self, count: usize) -> Option<*mut u8> {
        let start = self.len;
        let len = start.checked_add(count)?;
        if self.text.is_null() || len > self.capacity {
            let size = len.checked_add(1)?.checked_next_power_of_two()?;
            // SAFETY: the text is null or from `malloc`, and stays valid if this fails.
            let text = unsafe { libc::realloc(self.text.cast(), size) };
            self.text = std::ptr::NonNull::new(text)?.as_ptr().cast();
            self.capacity = size - 1;
        }
        self.end_at(len);
        Some(self.text.wrapping_add(start))
    }

    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        let room = self.grow(bytes.len())?;
        // SAFETY: that much room has just been made.
        unsafe { room.copy_from(bytes.as_ptr(), bytes.len()) };
        Some(())
    }

    fn end_at(&mut self, len: usize) {
        self.len = len;
        // SAFETY: callers stay within the capacity of a text that exists.
        unsafe { self.text.add(len).write(0) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dstring_reset(text: *mut Text) {
    if !text.is_null() {
        // SAFETY: the caller lends the struct, which need not have been filled in.
        unsafe { text.write(EMPTY) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn dstring_destroy(text: Option<&mut Text>) {
    if let Some(text) = text {
        // SAFETY: it is null or from `malloc`.
        unsafe { libc::free(std::mem::replace(text, EMPTY).text.cast()) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn dstring_clear(text: Option<&mut Text>) {
    dstring_truncate(text, 0);
}

#[unsafe(no_mangle)]
extern "C" fn dstring_get_len(text: Option<&Text>) -> usize {
    text.map_or(0, |text| text.len)
}

#[unsafe(no_mangle)]
extern "C" fn dstring_truncate(text: Option<&mut Text>, len: usize) {
    if let Some(text) = text.filter(|text| text.len > len) {
        text.end_at(len);
    }
}

/// Removes the last byte, if it is this one.
#[unsafe(no_mangle)]
extern "C" fn dstring_chomp(text: Option<&mut Text>, byte: c_int) -> bool {
    // SAFETY: the last byte is within the text.
    let ends_so =
        |text: &&mut Text| text.len > 0 && unsafe { *text.text.add(text.len - 1) } == byte as u8;
    let Some(text) = text.filter(ends_so) else {
        return false;
    };
    text.end_at(text.len - 1);
    true
}

#[unsafe(no_mangle)]
extern "C" fn dstring_push_buf(text: Option<&mut Text>, count: usize) -> *mut u8 {
    text.and_then(|text| text.grow(count)).unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn dstring_put_char(text: Option<&mut Text>, byte: c_char) {
    text.and_then(|text| text.push(&byte.to_ne_bytes()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dstring_put_cstring(text: Option<&mut Text>, more: *const c_char) -> c_int {
    let Some(text) = text.filter(|_| !more.is_null()) else {
        return -1;
    };
    // SAFETY: the caller lends a C string.
    let more = unsafe { CStr::from_ptr(more) };
    text.push(more.to_bytes()).map_or(-1, |()| 0)
}

urma_abi::variadic!(dstring_printf => printf);

/// # Safety
/// The arguments are the text, a format, and what that takes.
unsafe fn printf(arguments: &mut Arguments) {
    // SAFETY: the caller's promise.
    unsafe {
        let text = (arguments.word() as *mut Text).as_mut();
        text.and_then(|text| text.push(&arguments.formatted()?));
    }
}

#[unsafe(no_mangle)]
extern "C" fn dstring_to_cstring(text: Option<&mut Text>) -> *mut u8 {
    let terminated = text.and_then(|text| text.grow(0).map(|_| text.text));
    terminated.unwrap_or(null_mut())
}

/// Hands the C string over, for the caller to free, and leaves the text empty.
#[unsafe(no_mangle)]
extern "C" fn dstring_pealing(text: Option<&mut Text>) -> *mut u8 {
    let taken = text.and_then(|text| text.grow(0).map(|_| std::mem::replace(text, EMPTY).text));
    taken.unwrap_or(null_mut())
}
