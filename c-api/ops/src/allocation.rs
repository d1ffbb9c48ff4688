//! Copies for C to free. They come from libc, since programs mix them with their own allocations.
#![allow(unsafe_code)]

use urma_abi::Layout;
use urma_provider_api::{Error, Status};

use crate::boundary::Result;
use crate::library::abi;

/// A copy of the values, in the selected ABI's layout.
pub fn allocate<T: Layout>(values: &[T]) -> Result<*mut T> {
    let bytes: Vec<_> = values.iter().flat_map(|&value| bytes_of(value)).collect();
    allocate_bytes(&bytes).map(<*mut u8>::cast)
}

/// A copy of the bytes, aligned for any struct.
pub fn allocate_bytes(bytes: &[u8]) -> Result<*mut u8> {
    // SAFETY: `malloc` takes any size.
    let memory = unsafe { libc::malloc(bytes.len().max(1)) }.cast::<u8>();
    if memory.is_null() {
        return Err(Error::new(Status::ENOMEM, "out of memory").into());
    }
    // SAFETY: there is room for them.
    unsafe { memory.copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(memory)
}

/// The value in the selected ABI's layout, with zeros for padding.
pub(crate) fn bytes_of<T: Layout>(value: T) -> Vec<u8> {
    let mut bytes = vec![0; T::size_in(abi())];
    // SAFETY: the vector has the size of this layout.
    unsafe { value.store(abi(), bytes.as_mut_ptr().cast()) };
    bytes
}
