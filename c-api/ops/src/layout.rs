//! The ABI in which the library speaks to C.

use std::sync::atomic::{AtomicUsize, Ordering};

use urma_abi::Abi;

/// An index into [`Abi::ALL`].
static ABI: AtomicUsize = AtomicUsize::new(0);

/// The layout of C's structs.
pub fn abi() -> Abi {
    Abi::ALL[ABI.load(Ordering::Relaxed)]
}

pub(crate) fn set_abi(abi: Abi) {
    ABI.store(abi as usize, Ordering::Relaxed);
}
