//! Calls one of liburma's functions, and turns its three ways of failing into errors.
#![allow(unsafe_code)]

use std::ffi::c_int;

use urma_abi::Abi;
use urma_provider_api::{Error, Result, Status};

/// The [`Function`] of this name in a `Library`.
macro_rules! function {
    ($library:expr, $name:ident) => {
        $crate::function::Function {
            address: $library.api.$name,
            abi: $library.abi,
            name: stringify!($name),
            refusal: concat!("liburma's ", stringify!($name), " failed"),
        }
    };
}

/// A function that the library's ABI may lack.
#[derive(Clone, Copy)]
pub(crate) struct Function<F> {
    pub address: Option<F>,
    pub abi: Abi,
    pub name: &'static str,
    /// Ready-made, so that a full queue costs no allocation.
    pub refusal: &'static str,
}

impl<F: Copy> Function<F> {
    /// Calls a function that reports no failure.
    pub(crate) fn call<R>(self, call: impl FnOnce(F) -> R) -> Result<R> {
        let Some(address) = self.address else {
            let Self { abi, name, .. } = self;
            return Err(Error::invalid(format!("liburma's {abi} ABI has no {name}")));
        };
        // The library often fails without setting errno (INIT-7), so an old value must not show.
        // SAFETY: the C library's pointer to this thread's errno is always valid.
        unsafe { *libc::__errno_location() = 0 };
        Ok(call(address))
    }

    /// Calls a function that returns a status.
    pub(crate) fn status(self, call: impl FnOnce(F) -> c_int) -> Result<()> {
        match self.call(call)? {
            0 => Ok(()),
            code => Err(self.failure(code)),
        }
    }

    /// Calls a function that returns a count, or a negative number.
    pub(crate) fn count(self, call: impl FnOnce(F) -> c_int) -> Result<usize> {
        let count = self.call(call)?;
        usize::try_from(count).map_err(|_| self.failure(count))
    }

    /// Calls a function that returns an object, or null.
    pub(crate) fn pointer<T>(self, call: impl FnOnce(F) -> *mut T) -> Result<*mut T> {
        let pointer = self.call(call)?;
        if pointer.is_null() {
            Err(self.failure(-1))
        } else {
            Ok(pointer)
        }
    }

    /// -1 leaves the cause to errno. Any other code is the status, whatever its sign.
    fn failure(self, code: c_int) -> Error {
        let code = match code {
            -1 => std::io::Error::last_os_error().raw_os_error().unwrap_or(0),
            code => code,
        };
        let status = if code == 0 {
            Status::FAIL
        } else {
            Status::from_raw(code.saturating_abs())
        };
        Error::new(status, self.refusal)
    }
}
