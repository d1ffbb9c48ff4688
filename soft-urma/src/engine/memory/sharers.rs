//! The segments that share one token id, by their place.

use std::collections::BTreeMap;

use urma_provider_api::SegHandle;

/// Segments may overlap, so they are sorted by the power of two above their length. In each such
/// class, only those that start shortly before an address can hold it.
#[derive(Default)]
pub(super) struct Sharers {
    /// By class, start and handle.
    by_place: BTreeMap<(u32, u64, u64), SegHandle>,
    /// A bit for each class that has been used.
    classes: u64,
}

impl Sharers {
    pub(super) fn len(&self) -> usize {
        self.by_place.len()
    }

    pub(super) fn insert(&mut self, seg: SegHandle, start: u64, len: u64) {
        self.classes |= 1 << len.ilog2();
        self.by_place.insert((len.ilog2(), start, seg.key()), seg);
    }

    pub(super) fn remove(&mut self, seg: SegHandle, start: u64, len: u64) {
        self.by_place.remove(&(len.ilog2(), start, seg.key()));
    }

    pub(super) fn all(&self) -> impl Iterator<Item = SegHandle> {
        self.by_place.values().copied()
    }

    /// All that hold `addr` or end there, and a few more.
    pub(super) fn around(&self, addr: u64) -> impl Iterator<Item = SegHandle> {
        let without_lowest = |&rest: &u64| Some(rest & rest.wrapping_sub(1));
        std::iter::successors(Some(self.classes), without_lowest)
            .take_while(|&rest| rest != 0)
            .flat_map(move |rest| {
                let class = rest.trailing_zeros();
                let lowest = addr.saturating_sub(u64::MAX >> (63 - class));
                self.by_place
                    .range((class, lowest, 0)..=(class, addr, u64::MAX))
                    .rev()
            })
            .map(|(_, &seg)| seg)
    }
}

#[cfg(test)]
mod tests {
    use urma_provider_api::ContextTag;

    use super::*;

    #[test]
    fn an_address_finds_its_few_segments_among_many() {
        let tag = ContextTag::unique();
        let mut sharers = Sharers::default();
        for page in 0..100_000 {
            sharers.insert(SegHandle::new(tag, page), page << 12, 4096);
        }
        sharers.insert(SegHandle::new(tag, u64::MAX), 0, 1 << 40);
        let found: Vec<_> = sharers
            .around((777 << 12) + 5)
            .map(SegHandle::key)
            .collect();
        assert_eq!(found, [777, 776, u64::MAX]);
    }
}
