//! The memory that a host lends to its client.
//!
//! A client never gives an address in the host. It gives a *place*: a mapping's number in the high
//! bits, and an offset in the low ones. So it can name nothing else.

use crate::codec::{Decoded, Violation, require};
use crate::system::{Layout, Pages, page_size};

const OFFSET_BITS: u32 = 40;
const MAX_MAPPINGS: usize = 1024;
const MAX_ADDRESSES: usize = 16 << 30;
/// A folded stretch counts once.
const MAX_MEMORY: usize = 256 << 20;
const MAX_FOLDS: usize = 8192;

/// The most bytes that one call reads or writes.
pub(super) const MAX_COPY: usize = 1 << 20;

pub(super) fn place(mapping: usize, offset: u64) -> u64 {
    (mapping as u64) << OFFSET_BITS | offset
}

#[derive(Default)]
pub(super) struct Lent {
    mappings: Vec<Pages>,
    addresses: usize,
    memory: usize,
    folds: usize,
}

impl Lent {
    /// Returns the new mapping's number and address.
    pub(super) fn map(&mut self, layout: Layout) -> Decoded<(usize, u64)> {
        let Layout { len, stride, folds } = layout;
        require!(
            self.mappings.len() < MAX_MAPPINGS,
            "more than {MAX_MAPPINGS} mappings"
        );
        require!(
            len <= MAX_ADDRESSES - self.addresses,
            "more than {MAX_ADDRESSES} bytes of addresses"
        );
        require!(
            folds <= MAX_FOLDS - self.folds,
            "more than {MAX_FOLDS} folds"
        );
        require!(
            folds == 0 || (stride.is_multiple_of(page_size()) && stride <= len / (folds + 1)),
            "folds that do not fit their mapping"
        );
        let memory = len - stride * folds.saturating_sub(1);
        require!(
            memory <= MAX_MEMORY - self.memory,
            "more than {MAX_MEMORY} bytes of memory"
        );
        let pages = Pages::new(layout).map_err(|error| Violation(format!("mmap: {error}")))?;
        let address = pages.address();
        self.addresses += len;
        self.memory += memory;
        self.folds += folds;
        self.mappings.push(pages);
        Ok((self.mappings.len() - 1, address))
    }

    /// The mapping that holds these bytes, and their offset in it.
    pub(super) fn find(&self, place: u64, len: u64) -> Decoded<(&Pages, usize)> {
        let offset = place & ((1 << OFFSET_BITS) - 1);
        let holds = |pages: &&Pages| offset.saturating_add(len) <= pages.len() as u64;
        let pages = self.mappings.get((place >> OFFSET_BITS) as usize);
        let pages = pages.filter(holds);
        let pages = pages.ok_or_else(|| Violation("bytes outside the lent memory".into()))?;
        Ok((pages, offset as usize))
    }

    pub(super) fn address(&self, place: u64, len: u64) -> Decoded<u64> {
        let (pages, offset) = self.find(place, len)?;
        Ok(pages.address() + offset as u64)
    }
}
