//! Address ranges that may overlap, searched by address.

use std::collections::BTreeMap;
use std::ops::Range;

use slotmap::{Key, KeyData};

/// Ranges are kept by the power of two that holds their length. One that overlaps a given range
/// then starts less than that far before it.
pub(super) struct Ranges<K> {
    /// The end of each, by class, start and key.
    ends: BTreeMap<(u32, usize, u64), (usize, K)>,
    /// The classes that have been used since it was last empty.
    classes: u64,
}

impl<K> Default for Ranges<K> {
    fn default() -> Self {
        Self {
            ends: BTreeMap::new(),
            classes: 0,
        }
    }
}

impl<K: Key> Ranges<K> {
    pub(super) fn insert(&mut self, range: &Range<usize>, key: K) {
        let entry = entry(range, key.data());
        self.classes |= 1 << entry.0;
        self.ends.insert(entry, (range.end, key));
    }

    pub(super) fn remove(&mut self, range: &Range<usize>, key: K) {
        if self.ends.remove(&entry(range, key.data())).is_some() && self.ends.is_empty() {
            self.classes = 0;
        }
    }

    pub(super) fn overlapping(&self, range: &Range<usize>) -> impl Iterator<Item = K> {
        let Range { start, end } = *range;
        let mut classes = self.classes;
        let next_class = move || {
            let class = (classes != 0).then(|| classes.trailing_zeros())?;
            classes &= classes - 1;
            Some(class)
        };
        std::iter::from_fn(next_class)
            .flat_map(move |class| {
                let earliest = start.saturating_sub((1 << class) - 1);
                self.ends.range((class, earliest, 0)..(class, end, 0))
            })
            .filter_map(move |(_, &(other_end, key))| (other_end > start).then_some(key))
    }
}

fn entry(range: &Range<usize>, key: KeyData) -> (u32, usize, u64) {
    (
        range.len().next_power_of_two().ilog2(),
        range.start,
        key.as_ffi(),
    )
}

/// What two ranges have in common, which may be nothing.
pub(in crate::check) fn common(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use slotmap::{DefaultKey, SlotMap};

    use super::*;

    fn range() -> impl Strategy<Value = Range<usize>> {
        (0..100_usize, 1..40_usize).prop_map(|(start, len)| start..start + len)
    }

    proptest! {
        #[test]
        fn a_search_finds_what_a_scan_finds(all in prop::collection::vec((range(), any::<bool>()), 0..30), asked in range()) {
            let (mut ranges, mut kept) = (Ranges::<DefaultKey>::default(), SlotMap::new());
            for (range, is_removed) in all {
                let key = kept.insert(range.clone());
                ranges.insert(&range, key);
                if is_removed {
                    ranges.remove(&range, key);
                    kept.remove(key);
                }
            }
            kept.retain(|_, range| !common(range, &asked).is_empty());
            let mut found: Vec<_> = ranges.overlapping(&asked).collect();
            let mut expected: Vec<_> = kept.keys().collect();
            found.sort();
            expected.sort();
            prop_assert_eq!(found, expected);
        }
    }
}
