//! Defining C functions that take `...`, which stable Rust has no syntax for.
//!
//! [`variadic!`](crate::variadic) makes an entry that saves the argument registers, as a C compiler
//! would, and lends them to a Rust function as [`Arguments`].
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};

/// Exports `$name`, which calls `$body: unsafe fn(&mut Arguments)` and returns nothing.
#[macro_export]
macro_rules! variadic {
    ($name:ident => $body:path) => {
        const _: () = {
            unsafe extern "C" fn enter(registers: *const u64, stack: *const u64) {
                // SAFETY: the entry below saved the registers, and the rest is the caller's promise.
                unsafe { $body(&mut $crate::Arguments::new(registers, stack)) }
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                core::arch::naked_asm!(
                    ".cfi_startproc",
                    "sub rsp, 184",
                    ".cfi_def_cfa_offset 192",
                    "mov [rsp], rdi; mov [rsp+8], rsi; mov [rsp+16], rdx",
                    "mov [rsp+24], rcx; mov [rsp+32], r8; mov [rsp+40], r9",
                    "movups [rsp+48], xmm0; movups [rsp+64], xmm1; movups [rsp+80], xmm2",
                    "movups [rsp+96], xmm3; movups [rsp+112], xmm4; movups [rsp+128], xmm5",
                    "movups [rsp+144], xmm6; movups [rsp+160], xmm7",
                    "mov rdi, rsp; lea rsi, [rsp+192]",
                    "call {enter}",
                    "add rsp, 184",
                    ".cfi_def_cfa_offset 8",
                    "ret",
                    ".cfi_endproc",
                    enter = sym enter,
                );
                #[cfg(target_arch = "aarch64")]
                core::arch::naked_asm!(
                    ".cfi_startproc",
                    "stp x29, x30, [sp, -208]!",
                    ".cfi_def_cfa_offset 208; .cfi_offset 29, -208; .cfi_offset 30, -200",
                    "mov x29, sp",
                    "stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]",
                    "stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
                    "stp q0, q1, [sp, 80]; stp q2, q3, [sp, 112]",
                    "stp q4, q5, [sp, 144]; stp q6, q7, [sp, 176]",
                    "add x0, sp, 16; add x1, sp, 208",
                    "bl {enter}",
                    "ldp x29, x30, [sp], 208",
                    ".cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30",
                    "ret",
                    ".cfi_endproc",
                    enter = sym enter,
                );
            }
        };
    };
}

/// The arguments of one call: integer registers, then vector registers, and those on the stack.
pub struct Arguments {
    registers: *const u64,
    stack: *const u64,
    /// How many integer registers the named parameters have taken.
    taken: usize,
}

impl Arguments {
    #[doc(hidden)]
    pub fn new(registers: *const u64, stack: *const u64) -> Self {
        Self {
            registers,
            stack,
            taken: 0,
        }
    }

    /// The next named parameter, which is an integer or a pointer.
    ///
    /// # Safety
    /// The function must have such a parameter, among its first six.
    pub unsafe fn word(&mut self) -> u64 {
        self.taken += 1;
        // SAFETY: the caller's promise.
        unsafe { *self.registers.add(self.taken - 1) }
    }

    /// Takes the last named parameter as a `printf` format for the rest. `None` if that fails.
    ///
    /// # Safety
    /// The format must be null, or a C string that fits the remaining arguments.
    pub unsafe fn formatted(&mut self) -> Option<Vec<u8>> {
        unsafe extern "C" {
            // Both architectures pass a `va_list` by address.
            fn vasprintf(out: *mut *mut c_char, format: *const c_char, list: *mut VaList) -> c_int;
            fn free(memory: *mut std::ffi::c_void);
        }
        // SAFETY: the caller's promise; the text is ours until it is freed.
        unsafe {
            let format = self.word() as *const c_char;
            let mut text = std::ptr::null_mut();
            if format.is_null() || vasprintf(&mut text, format, &mut self.rest()) < 0 {
                return None;
            }
            let bytes = CStr::from_ptr(text).to_bytes().to_vec();
            free(text.cast());
            Some(bytes)
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn rest(&self) -> VaList {
        VaList {
            integer_offset: 8 * self.taken as u32,
            vector_offset: 48,
            stack: self.stack,
            registers: self.registers,
        }
    }

    #[cfg(target_arch = "aarch64")]
    fn rest(&self) -> VaList {
        VaList {
            stack: self.stack,
            integers_end: self.registers.wrapping_add(8),
            vectors_end: self.registers.wrapping_add(24),
            integer_offset: 8 * self.taken as i32 - 64,
            vector_offset: -128,
        }
    }
}

/// As in section 3.5.7 of the System V ABI for AMD64.
#[cfg(target_arch = "x86_64")]
#[repr(C)]
struct VaList {
    integer_offset: u32,
    vector_offset: u32,
    stack: *const u64,
    registers: *const u64,
}

/// As in the appendix on variable argument lists of AAPCS64.
#[cfg(target_arch = "aarch64")]
#[repr(C)]
struct VaList {
    stack: *const u64,
    integers_end: *const u64,
    vectors_end: *const u64,
    integer_offset: i32,
    vector_offset: i32,
}
