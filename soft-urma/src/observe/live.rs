//! Counts in a mapped file, where `urma run` finds them even if the process is killed.
//!
//! The file has what a provider has counted and not yet written as a line. It starts with a line of
//! text: the process id and the counters' names, padded with spaces to a multiple of eight bytes. A
//! word for each name follows, in the machine's byte order.
#![allow(unsafe_code)] // Maps the file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

use crate::counters::Tally;
use crate::sync::global::AtomicU64;
use crate::sys::Lineage;

/// One provider's file, which clones share. Without one, all calls do nothing.
#[derive(Clone, Default)]
pub(crate) struct LiveCounts(Option<Arc<Mapped>>);

/// Passes on the growth of a tally that is kept elsewhere.
pub(crate) struct Mirror {
    live: LiveCounts,
    /// The part of it that counts.
    share: fn(Tally) -> Tally,
    shown: Tally,
}

struct Mapped {
    path: PathBuf,
    /// A forked child has the mapping too, but the file is its parent's.
    lineage: Lineage,
    names: Vec<&'static str>,
    /// The whole file. No borrow of it outlives `self`.
    words: &'static [AtomicU64],
}

impl LiveCounts {
    /// Has a file if there is a folder for it, named as the stats file is with `.live` added. It
    /// holds a tally's counters and `others`.
    pub(crate) fn beside(stats: &Path, others: impl Iterator<Item = &'static str>) -> Self {
        let mut folder = stats.as_os_str().to_owned();
        folder.push(".live");
        let path = Path::new(&folder).join(format!("{:016x}", rand::random::<u64>()));
        let others = others.filter(|name| !Tally::NAMES.contains(name));
        let names = Tally::NAMES.iter().copied().chain(others).collect();
        Self(Mapped::create(path, names).ok().map(Arc::new))
    }

    fn own(&self) -> Option<&Mapped> {
        self.0
            .as_deref()
            .filter(|file| !file.lineage.is_inherited())
    }

    /// Adds one to a counter of the tally.
    pub(crate) fn count(&self, counter: impl FnOnce(&mut Tally) -> &mut u64) {
        if self.own().is_some() {
            let mut one = Tally::default();
            *counter(&mut one) = 1;
            self.add(one);
        }
    }

    pub(crate) fn count_named(&self, name: &str) {
        if let Some(file) = self.own()
            && let Some(index) = file.names.iter().position(|&known| known == name)
        {
            file.counts()[index].fetch_add(1, Relaxed);
        }
    }

    fn add(&self, news: Tally) {
        let counts = self.own().map(Mapped::counts).unwrap_or_default();
        for ((count, new), name) in counts.iter().zip(news.values()).zip(Tally::NAMES) {
            // Findings come by name, from the journal, which has them all.
            if new > 0 && !name.starts_with("mistake_") {
                count.fetch_add(new, Relaxed);
            }
        }
    }

    pub(crate) fn mirror(&self, share: fn(Tally) -> Tally) -> Option<Mirror> {
        self.own().map(|_| Mirror {
            live: self.clone(),
            share,
            shown: Tally::default(),
        })
    }

    /// All that was counted so far has been written as a line.
    pub(crate) fn clear(&self) {
        let counts = self.own().map(Mapped::counts).unwrap_or_default();
        counts.iter().for_each(|count| count.store(0, Relaxed));
    }

    /// The process is exiting in order, so what its threads still count deserves no line.
    pub(crate) fn withdraw(&self) {
        self.0.iter().for_each(|file| file.remove());
    }
}

impl Mirror {
    pub(crate) fn show(&mut self, tally: Tally) {
        if tally != self.shown {
            self.live.add((self.share)(tally.minus(self.shown)));
            self.shown = tally;
        }
    }
}

impl Mapped {
    fn create(path: PathBuf, names: Vec<&'static str>) -> io::Result<Self> {
        let mut file = File::create_new(&path)?;
        let header = format!("{} {}", std::process::id(), names.join(" "));
        let padded = (header.len() + 1).next_multiple_of(8);
        let mut bytes = format!("{header:0$}\n", padded - 1).into_bytes();
        bytes.resize(padded + 8 * names.len(), 0);
        // Written rather than left sparse, so that a full disk fails here and not at a store.
        file.write_all(&bytes)?;

        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe {
            libc::mmap(
                ptr::null_mut(),
                bytes.len(),
                access,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            path,
            lineage: Lineage::here(),
            names,
            // SAFETY: the mapping is aligned and this long, and stays until `drop`.
            words: unsafe { slice::from_raw_parts(start.cast(), bytes.len() / 8) },
        })
    }

    fn counts(&self) -> &[AtomicU64] {
        &self.words[self.words.len() - self.names.len()..]
    }

    fn remove(&self) {
        if !self.lineage.is_inherited() {
            // The run may be over, and its folder gone.
            _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        self.remove();
        // SAFETY: the mapping is this value's own, and every borrow of it has ended.
        unsafe {
            libc::munmap(
                self.words.as_ptr().cast_mut().cast(),
                size_of_val(self.words),
            )
        };
    }
}
