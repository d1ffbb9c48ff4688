//! What a forked child must not share with its parent.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::global::AtomicU64;

static FORKS: AtomicU64 = AtomicU64::new(0);
/// A bit for each descriptor that is an [`UninheritedSocket`]. A hook between fork and exec can
/// take no lock.
static SOCKETS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

fn watch_forks() {
    static HOOK: Once = Once::new();
    // SAFETY: the hook is async-signal-safe, and libc forgets it before unloading this library.
    HOOK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    for (first, word) in (0..).step_by(64).zip(&SOCKETS) {
        let mut bits = word.swap(0, Relaxed);
        while bits != 0 {
            // SAFETY: the descriptor is this process's copy of a socket of ours, which its owner
            // neither uses nor closes once it is inherited.
            unsafe { libc::syscall(libc::SYS_close, first + bits.trailing_zeros() as RawFd) };
            bits &= bits - 1;
        }
    }
}

/// Tells a process from the children that it forks later, without a system call.
#[derive(Clone, Copy)]
pub(crate) struct Lineage(u64);

impl Lineage {
    pub(crate) fn here() -> Self {
        watch_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Whether this process was forked from the one that made the value.
    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}

/// A socket that a forked child closes at once. Otherwise it would hold the port, and so the ids,
/// after the parent had given them up or gone.
pub(crate) struct UninheritedSocket {
    /// Taken only when it is dropped.
    socket: Option<UdpSocket>,
    lineage: Lineage,
}

impl UninheritedSocket {
    pub(crate) fn bind(address: SocketAddr) -> io::Result<Self> {
        let lineage = Lineage::here();
        let socket = UdpSocket::bind(address)?;
        if let Some((word, bit)) = mark_of(&socket) {
            word.fetch_or(bit, SeqCst);
        }
        Ok(Self {
            socket: Some(socket),
            lineage,
        })
    }
}

fn mark_of(socket: &UdpSocket) -> Option<(&'static AtomicU64, u64)> {
    let fd = socket.as_raw_fd() as usize;
    Some((SOCKETS.get(fd / 64)?, 1 << (fd % 64)))
}

impl Deref for UninheritedSocket {
    type Target = UdpSocket;

    fn deref(&self) -> &UdpSocket {
        self.socket.as_ref().expect("it is there until the drop")
    }
}

impl Drop for UninheritedSocket {
    fn drop(&mut self) {
        if self.lineage.is_inherited() {
            // Its number may be another file's by now.
            std::mem::forget(self.socket.take());
        } else if let Some((word, bit)) = mark_of(self) {
            word.fetch_and(!bit, SeqCst);
        }
    }
}
