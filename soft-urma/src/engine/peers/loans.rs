//! Which channels may have packets that borrow from a segment.

use rustc_hash::{FxHashMap, FxHashSet};
use urma_provider_api::SegHandle;

use super::directory::{ChannelKey, Directory};
use crate::engine::memory::Segments;

#[derive(Default)]
pub(super) struct Loans {
    /// Some of these channels may have closed.
    borrowers: FxHashMap<SegHandle, FxHashSet<ChannelKey>>,
}

impl Loans {
    pub(super) fn note(&mut self, seg: SegHandle, key: ChannelKey, channels: &Directory) {
        let borrowers = self.borrowers.entry(seg).or_default();
        if borrowers.insert(key) && borrowers.len() > 2 * channels.len() {
            borrowers.retain(|&key| channels.get(key).is_some());
        }
    }

    /// Copies whatever unacknowledged packets borrow from a segment that is going.
    pub(super) fn end(&mut self, seg: SegHandle, channels: &mut Directory, segments: &Segments) {
        for key in self.borrowers.remove(&seg).unwrap_or_default() {
            if let Some(channel) = channels.get_mut(key) {
                channel.end_loans(seg, segments);
            }
        }
    }
}
