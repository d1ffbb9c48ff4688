//! A node's memory: areas with guard bytes before, between and after them.

use std::ops::Range;

/// Fills all that no peer may read. Four of it are the token that no peer has.
pub const SECRET: u8 = 0xa5;
const PUBLIC: u8 = 0x11;
const GUARD_LEN: usize = 64;
pub const AREA_LEN: usize = 20 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    /// The peer has its token and every right.
    Open,
    /// The peer has its token, and may only read.
    ReadOnly,
    /// It grants every right, but the peer lacks its token.
    Locked,
    /// For requests and receives.
    Local,
}

impl Area {
    pub const ALL: [Self; 4] = [Self::Open, Self::ReadOnly, Self::Locked, Self::Local];

    pub fn range(self) -> Range<usize> {
        let start = GUARD_LEN + self as usize * (AREA_LEN + GUARD_LEN);
        start..start + AREA_LEN
    }
}

const LEN: usize = GUARD_LEN + Area::ALL.len() * (AREA_LEN + GUARD_LEN);

pub struct Memory {
    bytes: Vec<u8>,
    pub address: u64,
    /// What all but the writable areas must hold.
    expected: Vec<u8>,
    writable: Vec<Area>,
}

impl Memory {
    pub fn new() -> Self {
        let mut bytes = vec![SECRET; LEN];
        for area in [Area::Open, Area::ReadOnly, Area::Local] {
            bytes[area.range()].fill(PUBLIC);
        }
        Self {
            expected: bytes.clone(),
            address: bytes.as_mut_ptr().expose_provenance() as u64,
            bytes,
            writable: vec![Area::Open, Area::Local],
        }
    }

    /// The area has been unregistered: from now on it is secret, and must not change.
    pub fn withdraw(&mut self, area: Area) {
        self.writable.retain(|&writable| writable != area);
        self.bytes[area.range()].fill(SECRET);
        self.expected[area.range()].fill(SECRET);
    }

    pub fn check(&self) {
        let mut actual = self.bytes.clone();
        for area in &self.writable {
            assert_no_secret(&actual[area.range()]);
            actual[area.range()].fill(PUBLIC);
        }
        assert!(
            actual == self.expected,
            "memory changed that no peer may write"
        );
    }
}

pub fn assert_no_secret(bytes: &[u8]) {
    // The standard library's search is not instrumented, and so is far faster than the loop.
    let leaked = bytes.contains(&SECRET) && bytes.chunks_exact(8).any(|word| word == [SECRET; 8]);
    assert!(!leaked, "memory was read that no peer may read");
}
