//! Numbers from text, as C writes them. Each function gives 0, or an `errno` value negated.

use std::ffi::{CStr, c_char, c_int};

type Parser<Wide> = unsafe extern "C" fn(*const c_char, *mut *mut c_char, c_int) -> Wide;

/// # Safety
/// `text` must be null or a C string, and `out` null or writable.
unsafe fn parse<Wide, T: TryFrom<Wide>>(
    parser: Parser<Wide>,
    text: *const c_char,
    out: *mut T,
) -> c_int {
    if text.is_null() || out.is_null() {
        return -libc::EINVAL;
    }
    let mut end = std::ptr::null_mut();
    // SAFETY: the caller's promise; `end` points into `text`, and `errno` is this thread's own.
    unsafe {
        *libc::__errno_location() = 0;
        let wide = parser(text, &mut end, 0);
        if *libc::__errno_location() == libc::ERANGE {
            return -libc::EFAULT;
        }
        if *end != 0 || end.cast_const() == text {
            return -libc::ENOEXEC;
        }
        let Ok(value) = T::try_from(wide) else {
            return -libc::ERANGE;
        };
        out.write_unaligned(value);
    }
    0
}

macro_rules! unsigned {
    ($($name:ident: $ty:ty),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(text: *const c_char, out: *mut $ty) -> c_int {
            // SAFETY: the caller's promise.
            unsafe {
                match text.cast::<u8>().as_ref() {
                    Some(b'-') => -libc::EINVAL,
                    _ => parse(libc::strtoul, text, out),
                }
            }
        }
    )*};
}

unsigned!(ub_str_to_u8: u8, ub_str_to_u16: u16, ub_str_to_u32: u32, ub_str_to_u64: u64);

#[unsafe(no_mangle)]
unsafe extern "C" fn ub_str_to_int(text: *const c_char, out: *mut c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { parse(libc::strtol, text, out) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ub_str_to_bool(text: *const c_char, out: *mut bool) -> c_int {
    if text.is_null() || out.is_null() {
        return -libc::EINVAL;
    }
    // SAFETY: the caller's promise.
    unsafe {
        match CStr::from_ptr(text).to_bytes() {
            b"true" => out.write(true),
            b"false" => out.write(false),
            _ => return -libc::EINVAL,
        }
    }
    0
}
