//! The READs that one stream has out. Their data is fetched as it is sent, and again if lost, so
//! nothing that the stream sends may change it yet.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Reads {
    count: u32,
    /// Covers them all, and is at least as long as each.
    cover: Range<u64>,
    longest: u64,
    /// The end of each, by its start and number. Kept only once a write has aimed inside `cover`.
    by_start: Option<BTreeMap<(u64, u64), u64>>,
}

impl Reads {
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn add(&mut self, number: u64, read: Range<u64>) {
        if self.is_empty() {
            self.cover = read.clone();
        }
        self.count += 1;
        self.cover = self.cover.start.min(read.start)..self.cover.end.max(read.end);
        self.longest = self.longest.max(read.end - read.start);
        if let Some(by_start) = &mut self.by_start {
            by_start.insert((read.start, number), read.end);
        }
    }

    pub(super) fn remove(&mut self, number: u64, start: u64) {
        self.count -= 1;
        if self.is_empty() {
            *self = Self::default();
        } else if let Some(by_start) = &mut self.by_start {
            by_start.remove(&(start, number));
        }
    }

    /// Whether any of them reads an address in `written`. `all` lists them, by number.
    pub(super) fn overlap(
        &mut self,
        written: Range<u64>,
        all: impl Iterator<Item = (u64, Range<u64>)>,
    ) -> bool {
        if written.start >= self.cover.end || written.end <= self.cover.start {
            return false;
        }
        let by_start = self.by_start.get_or_insert_with(|| {
            all.map(|(number, read)| ((read.start, number), read.end))
                .collect()
        });
        let earliest = written.start.saturating_sub(self.longest);
        let mut near = by_start.range((earliest, 0)..(written.end, 0)).rev();
        near.any(|(_, &end)| end > written.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_between_reads_disturbs_none_and_the_list_is_read_once() {
        let mut reads = Reads::default();
        let first = [(0, 100..200), (1, 300..308)];
        for (number, read) in first.clone() {
            reads.add(number, read);
        }
        assert!(!reads.overlap(200..300, first.into_iter()));

        reads.add(2, 250..258);
        reads.remove(1, 300);
        let mut overlaps = |written| reads.overlap(written, std::iter::empty());
        assert!(overlaps(199..200));
        assert!(overlaps(257..400));
        assert!(!overlaps(258..400));
        assert!(!overlaps(0..100));
    }
}
