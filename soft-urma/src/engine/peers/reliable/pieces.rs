//! Puts together a packet that came in pieces, because it had become too long for its path.

use crate::wire::datagram::{Extent, PIECE_UNIT};

pub(super) struct Pieces {
    frames: Vec<u8>,
    missing: Vec<bool>,
}

impl Pieces {
    pub(super) fn new(total: usize) -> Self {
        Self {
            frames: vec![0; total],
            missing: vec![true; total.div_ceil(PIECE_UNIT)],
        }
    }

    pub(super) fn len(&self) -> usize {
        self.frames.len()
    }

    /// Returns the packet's frames once all are there. A piece that does not fit is ignored.
    pub(super) fn add(&mut self, extent: &Extent, bytes: &[u8]) -> Option<Vec<u8>> {
        let start = usize::from(extent.offset.get());
        let end = start + bytes.len();
        let is_aligned = start.is_multiple_of(PIECE_UNIT)
            && (end.is_multiple_of(PIECE_UNIT) || end == self.len());
        if !is_aligned || usize::from(extent.total.get()) != self.len() {
            return None;
        }
        self.frames.get_mut(start..end)?.copy_from_slice(bytes);
        self.missing[start / PIECE_UNIT..end.div_ceil(PIECE_UNIT)].fill(false);
        (!self.missing.contains(&true)).then(|| std::mem::take(&mut self.frames))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_size_and_order_make_the_whole() {
        let whole: Vec<_> = (0..1000).map(|at| at as u8).collect();
        let mut pieces = Pieces::new(1000);
        let mut add = |start: usize, end: usize| {
            let extent = Extent {
                offset: (start as u16).into(),
                total: 1000.into(),
            };
            pieces.add(&extent, &whole[start..end])
        };
        assert_eq!(
            [add(896, 1000), add(0, 448), add(448, 800), add(1, 896)],
            [None, None, None, None]
        );
        assert_eq!(add(0, 896).as_ref(), Some(&whole));
    }
}
