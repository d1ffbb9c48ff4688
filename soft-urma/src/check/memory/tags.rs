//! Tells a segment's mapping from a later one at the same address.
//!
//! Its pages get the NUMA policy "local", which is what "default" means anyway. A new mapping has
//! "default" again, and asking for a policy touches no page. Where the kernel or a sandbox lacks
//! these calls, or the program has set a policy, nothing is tagged.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::time::Duration;

use super::{mappings, pages};
use crate::sync::global::{Mutex, MutexGuard};

const DEFAULT: c_int = 0;
const LOCAL: c_int = 4;
/// A tag may split a mapping in three, and a process may have 65,530.
const MAX_TAGS: usize = 4096;

/// Segments may share pages, which keep the tag until the last has gone.
static TAGGED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

/// Pages that are tagged while it lives.
pub(super) struct Tag {
    pages: Range<usize>,
    /// Shared memory has one policy in all processes, so another one may take the tag away.
    shared: Option<u64>,
}

impl Tag {
    pub(super) fn new(range: &Range<usize>) -> Option<Self> {
        let pages = pages::around(range);
        let mut tagged = tagged().filter(|tagged| tagged.len() < MAX_TAGS)?;
        let is_free = |address| match policy_at(address) {
            Some(DEFAULT) => true,
            Some(LOCAL) => tagged.iter().any(|other| other.contains(&address)),
            _ => false,
        };
        let is_set = is_free(pages.start) && is_free(pages.end - 1) && set_policy(&pages, LOCAL);
        is_set.then(|| {
            tagged.push(pages.clone());
            let shared = mappings::shared_at(pages.start as u64);
            Self { pages, shared }
        })
    }

    /// Whether the address, which lies in the tagged pages, is mapped anew.
    pub(super) fn is_lost_at(&self, address: usize) -> bool {
        policy_at(address) == Some(DEFAULT)
            && (self.shared.is_none() || self.shared != mappings::shared_at(address as u64))
    }
}

impl Drop for Tag {
    /// Lets the mapping join up again, since `mremap` refuses one that is split.
    fn drop(&mut self) {
        let Some(mut tagged) = tagged() else { return };
        if let Some(index) = tagged.iter().position(|pages| *pages == self.pages) {
            tagged.swap_remove(index);
        }
        let overlaps =
            |other: &&Range<usize>| other.start < self.pages.end && self.pages.start < other.end;
        let mut kept: Vec<_> = tagged.iter().filter(overlaps).cloned().collect();
        kept.sort_by_key(|pages| pages.start);
        kept.push(self.pages.end..self.pages.end);
        let mut start = self.pages.start;
        for pages in kept {
            if start < pages.start && policy_at(start) == Some(LOCAL) {
                set_policy(&(start..pages.start), DEFAULT);
            }
            start = start.max(pages.end);
        }
    }
}

/// In a forked child it may be locked for good.
fn tagged() -> Option<MutexGuard<'static, Vec<Range<usize>>>> {
    TAGGED.try_lock_for(Duration::from_millis(100))
}

fn policy_at(address: usize) -> Option<c_int> {
    const OF_ADDRESS: usize = 2;
    let mut policy = DEFAULT;
    // SAFETY: only `policy` is written.
    let result = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut policy,
            0_usize,
            0_usize,
            address,
            OF_ADDRESS,
        )
    };
    (result == 0).then_some(policy)
}

fn set_policy(pages: &Range<usize>, policy: c_int) -> bool {
    let (start, len, policy) = (pages.start, pages.len(), policy as usize);
    // SAFETY: with no flags this moves no page, and changes none.
    unsafe {
        libc::syscall(
            libc::SYS_mbind,
            start,
            len,
            policy,
            0_usize,
            0_usize,
            0_usize,
        ) == 0
    }
}
