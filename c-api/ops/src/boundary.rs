//! Crossing from C: lent pointers on the way in; results, `errno` and panics on the way out.
#![allow(unsafe_code)]

use std::any::type_name;
use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use soft_urma::check::sanitizers::Hidden;
use urma_abi::*;
use urma_provider_api::{Error, Status};

use crate::layout::abi;

/// Why a call failed.
#[derive(Debug)]
pub struct Failure {
    error: Error,
    errno: c_int,
    /// The provider logs its own refusals; the rest are logged on the way out.
    logged: bool,
}

/// The result of a call, before it takes C's form.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    /// An EINVAL.
    #[cold]
    pub fn invalid(reason: impl Into<Cow<'static, str>>) -> Self {
        Error::invalid(reason).into()
    }

    /// A refusal that came from the provider.
    pub fn of_provider(error: Error) -> Self {
        // A forked child's provider writes only to stderr, which a daemon has closed.
        let is_on_stderr = error.status() == Status::ENOPERM && error.reason().ends_with("[THR-3]");
        Self {
            logged: !(is_on_stderr && crate::log::has_callback()),
            ..error.into()
        }
    }

    /// liburma turns every failure of a vendor's command but ENOPERM into FAIL.
    pub(crate) fn into_fail(mut self) -> Self {
        if !matches!(self.error.status(), Status::ENOPERM | Status::FAIL) {
            self.error = Error::new(Status::FAIL, self.error.to_string());
        }
        self
    }

    /// FAIL is no `errno` value, so it leaves EIO unless the call names another here.
    pub(crate) fn with_errno_for_fail(self, errno: c_int) -> Self {
        match self.error.status() {
            Status::FAIL => Self { errno, ..self },
            _ => self,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let errno = match error.status() {
            Status::FAIL => libc::EIO,
            status => status.raw(),
        };
        Self {
            error,
            errno,
            logged: false,
        }
    }
}

/// One of liburma's ways to report a result, in the C type `C`.
pub trait Convention<C> {
    /// What C gets on success.
    fn success(self) -> C;
    /// What C gets on failure.
    fn failure(status: Status) -> C;
}

/// A number, or -1.
pub struct Count(pub usize);
/// A number, or the status negated.
pub struct OrNegated(pub usize);

macro_rules! conventions {
    ($([$($generic:ident)?] $rust:ty => $c:ty: |$value:pat_param| $success:expr, |$status:pat_param| $failure:expr;)*) => {$(
        impl<$($generic)?> Convention<$c> for $rust {
            #[inline]
            #[allow(clippy::let_unit_value)]
            fn success(self) -> $c {
                let $value = self;
                $success
            }

            fn failure($status: Status) -> $c {
                $failure
            }
        }
    )*};
}

conventions! {
    [] () => urma_status_t: |()| URMA_SUCCESS, |status| status.raw();
    [] () => (): |nothing| nothing, |_| {};
    [] Count => c_int: |Count(count)| count as c_int, |_| -1;
    [] OrNegated => c_int: |OrNegated(count)| count as c_int, |status| -status.raw();
    [] bool => bool: |answer| answer, |_| false;
    [] u32 => u32: |number| number, |_| 0;
    [T] *mut T => *mut T: |pointer| pointer, |_| std::ptr::null_mut();
    [T] *const T => *const T: |pointer| pointer, |_| std::ptr::null();
}

/// Runs the body of the C function `name`. A failure is logged and sets `errno`; a panic is FAIL.
#[inline]
pub fn guard<C, T: Convention<C>>(name: &str, body: impl FnOnce() -> Result<T>) -> C {
    attempt(name, body).map_or_else(T::failure, T::success)
}

/// [`guard`], before the result takes C's form.
#[inline]
pub(crate) fn attempt<T>(name: &str, body: impl FnOnce() -> Result<T>) -> Result<T, Status> {
    let (mut body, mut result) = (Some(body), Err(Status::FAIL));
    sheltered(&mut || {
        let Some(body) = body.take() else { return };
        let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
            Err(Error::new(Status::FAIL, "soft-urma panicked, which is a bug in it").into())
        });
        result = outcome.map_err(|failure| report(name, failure));
    });
    result
}

/// Gives the call enough stack, and holds off `pthread_cancel`, which any system call might obey.
fn sheltered(call: &mut dyn FnMut()) {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    }
    let _hidden = Hidden::enter();
    let mut state = 0;
    // SAFETY: it changes only this thread's state, which is put back below.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state) };
    crate::stack::with_room(call);
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(state, &mut state) };
}

#[cold]
fn report(name: &str, failure: Failure) -> Status {
    if !failure.logged {
        crate::log::refusal(last_segment(name), &failure.error);
    }
    // SAFETY: `errno` is this thread's own.
    unsafe { *libc::__errno_location() = failure.errno };
    failure.error.status()
}

fn last_segment(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

/// A pointer that C lent for one call: null, or valid for what that function does with it.
///
/// It need not be aligned: programs pass structs where they lie in a received message.
/// A pointer to one of our objects may be anything, since it is looked up and never followed.
pub struct Ptr<T>(*mut T);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Ptr<T> {
    /// The pointer itself.
    pub fn raw(self) -> *mut T {
        self.0
    }

    /// Whether it is null.
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// EINVAL if it is null. Check outputs with this before anything takes effect.
    #[inline]
    pub fn required(self) -> Result<Self> {
        if self.is_null() {
            let pointee = last_segment(type_name::<T>());
            return Err(Failure::invalid(format!("a pointer to {pointee} is NULL")));
        }
        Ok(self)
    }

    /// The first `count` elements of an array that the caller says is this long.
    pub fn elements(self, count: usize) -> Result<impl Iterator<Item = Self>> {
        self.required()?;
        Ok((0..count).map(move |index| Self(self.0.wrapping_add(index))))
    }

    /// What lies this many bytes on, in a longer struct that the caller says it has passed.
    pub(crate) fn at<U>(self, offset: usize) -> Ptr<U> {
        Ptr(self.0.wrapping_byte_add(offset).cast())
    }

    /// What directly follows the value.
    pub(crate) fn after<U>(self) -> Ptr<U> {
        self.at(size_of::<T>())
    }

    /// The same address, for a buffer whose type the caller gives in another argument.
    pub fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0.cast())
    }
}

impl<T: Layout> Ptr<T> {
    /// Reads the value, in the selected ABI's layout.
    pub fn read(self) -> Result<T> {
        // SAFETY: it is lent and not null.
        Ok(unsafe { T::load(abi(), self.required()?.0) })
    }

    /// Reads the value, if there is one.
    pub fn optional(self) -> Option<T> {
        // SAFETY: it is lent and not null.
        (!self.is_null()).then(|| unsafe { T::load(abi(), self.0) })
    }

    /// Writes the value, in the selected ABI's layout.
    pub fn write(self, value: T) -> Result<()> {
        // SAFETY: it is lent and not null.
        unsafe { value.store(abi(), self.required()?.0) };
        Ok(())
    }

    /// Reads the value, which the current ABI lets `change` alter, for the caller to see as well.
    /// Nothing is written unless it returns true, since the value may be a constant.
    pub(crate) fn read_patched(self, change: impl FnOnce(&mut T) -> bool) -> Result<T> {
        let mut value = self.read()?;
        if abi() == Abi::Current && change(&mut value) {
            self.write(value)?;
        }
        Ok(value)
    }
}

impl Ptr<c_char> {
    /// Reads a C string.
    pub fn text(self) -> Result<String> {
        // SAFETY: a lent `char *` is a C string.
        let text = unsafe { CStr::from_ptr(self.required()?.0) };
        Ok(text.to_string_lossy().into_owned())
    }
}

/// The type of an argument from C.
pub trait Argument {
    /// What Rust code gets.
    type Lent;

    /// Vouches for the argument.
    ///
    /// # Safety
    /// It must be as liburma requires for the function that it is passed to, or a null pointer.
    unsafe fn lend(self) -> Self::Lent;
}

macro_rules! arguments {
    ($([$($generic:ident)?] $c:ty => $lent:ty: |$value:ident| $lend:expr;)*) => {$(
        impl<$($generic)?> Argument for $c {
            type Lent = $lent;

            #[inline]
            unsafe fn lend(self) -> $lent {
                let $value = self;
                $lend
            }
        }
    )*};
    ($($plain:ty),* $(,)?) => { arguments!($([] $plain => $plain: |value| value;)*); };
}

arguments! {
    [T] *mut T => Ptr<T>: |pointer| Ptr(pointer);
    [T] *const T => Ptr<T>: |pointer| Ptr(pointer.cast_mut());
    [F] Option<F> => Option<F>: |callback| callback;
}

arguments!(bool, u8, i32, u32, u64, usize, urma_eid_t);
arguments!(urma_token_id_flag_t, urma_import_seg_flag_t);
arguments!(urma_jfs_wr_flag_t, urma_tp_attr_mask_t);

/// A C function pointer that can be made from the Rust function `F`.
pub trait Entry<F> {
    /// Wraps `function`, which must capture nothing, in [`guard`].
    fn to(function: F) -> Self;
}

macro_rules! entries {
    ($(($($argument:ident: $ty:ident),*);)*) => {$(
        impl<F, T, C, $($ty: Argument),*> Entry<F> for Option<unsafe extern "C" fn($($ty),*) -> C>
        where
            F: Fn($($ty::Lent),*) -> Result<T> + Copy,
            T: Convention<C>,
        {
            fn to(_: F) -> Self {
                unsafe extern "C-unwind" fn entry<F, T, C, $($ty: Argument),*>($($argument: $ty),*) -> C
                where
                    F: Fn($($ty::Lent),*) -> Result<T> + Copy,
                    T: Convention<C>,
                {
                    const { assert!(size_of::<F>() == 0) };
                    // SAFETY: `F` has no bytes, is `Copy`, and `to` was given one. The arguments
                    // are the C caller's promise.
                    guard(type_name::<F>(), || unsafe { std::mem::zeroed::<F>()($($argument.lend()),*) })
                }
                let entry: unsafe extern "C-unwind" fn($($ty),*) -> C = entry::<F, T, C, $($ty),*>;
                // SAFETY: the two are called alike. Only `pthread_cancel` unwinds it, and into C.
                Some(unsafe { std::mem::transmute::<unsafe extern "C-unwind" fn($($ty),*) -> C, unsafe extern "C" fn($($ty),*) -> C>(entry) })
            }
        }
    )*};
}

entries! {
    ();
    (a: A1);
    (a: A1, b: A2);
    (a: A1, b: A2, c: A3);
    (a: A1, b: A2, c: A3, d: A4);
    (a: A1, b: A2, c: A3, d: A4, e: A5);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errno() -> Option<i32> {
        std::io::Error::last_os_error().raw_os_error()
    }

    fn full<T>() -> Result<T> {
        Err(Error::new(Status::ENOMEM, "full").into())
    }

    #[test]
    fn each_convention_has_its_own_sign_of_failure() {
        assert_eq!(guard::<c_int, ()>("f", full), URMA_ENOMEM);
        assert_eq!(guard("f", full::<Count>), -1);
        assert_eq!(guard("f", full::<OrNegated>), -URMA_ENOMEM);
        assert!(guard("f", full::<*mut u8>).is_null());
        assert_eq!(errno(), Some(libc::ENOMEM));
    }

    #[test]
    fn a_panic_is_a_failure() {
        assert_eq!(guard::<c_int, ()>("f", || panic!("on purpose")), URMA_FAIL);
        assert_eq!(errno(), Some(libc::EIO));
    }
}
