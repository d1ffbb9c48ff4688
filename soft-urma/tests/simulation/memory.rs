//! Memory that shows who touched it, and when.

use std::sync::LazyLock;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// No pattern holds these bytes.
pub(crate) const BLANK: u8 = 0xfd;
const GUARD: u8 = 0xfe;
const POISON: u8 = 0xff;
const GUARD_LEN: usize = 16;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = SmallRng::seed_from_u64(0);
    (0..1_400_000).map(|_| rng.random_range(0..BLANK)).collect()
});

/// Bytes that only this number gives.
pub(crate) fn pattern(number: usize, len: usize) -> &'static [u8] {
    &NOISE[number..][..len]
}

fn is_all(bytes: &[u8], byte: u8) -> bool {
    bytes
        .first()
        .is_none_or(|&first| first == byte && bytes[1..] == bytes[..bytes.len() - 1])
}

/// Bytes between guards. Once released they are poisoned, so a late read or write shows.
pub(crate) struct Buffer {
    all: Vec<u8>,
    address: u64,
    at_release: Option<Vec<u8>>,
}

impl Buffer {
    pub(crate) fn new(contents: &[u8]) -> Self {
        let mut all = [&[GUARD; GUARD_LEN], contents, &[GUARD; GUARD_LEN]].concat();
        let address = (all.as_mut_ptr().expose_provenance() + GUARD_LEN) as u64;
        Self {
            all,
            address,
            at_release: None,
        }
    }

    pub(crate) fn blank(len: usize) -> Self {
        Self::new(&vec![BLANK; len])
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    fn inside(&self) -> std::ops::Range<usize> {
        GUARD_LEN..self.all.len() - GUARD_LEN
    }

    /// What it holds, or held when it was released.
    pub(crate) fn bytes(&self) -> &[u8] {
        self.at_release
            .as_deref()
            .unwrap_or(&self.all[self.inside()])
    }

    pub(crate) fn is_blank_from(&self, offset: usize) -> bool {
        is_all(&self.bytes()[offset..], BLANK)
    }

    pub(crate) fn is_released(&self) -> bool {
        self.at_release.is_some()
    }

    pub(crate) fn release(&mut self) {
        if !self.is_released() {
            let inside = self.inside();
            self.at_release = Some(self.bytes().to_vec());
            self.all[inside].fill(POISON);
        }
    }

    pub(crate) fn check_untouched(&self) {
        let inside = self.inside();
        let guards = [&self.all[..inside.start], &self.all[inside.end..]];
        assert!(
            guards.iter().all(|guard| is_all(guard, GUARD)),
            "a guard was written"
        );
        assert!(
            !self.is_released() || is_all(&self.all[inside], POISON),
            "released memory was written"
        );
    }
}
