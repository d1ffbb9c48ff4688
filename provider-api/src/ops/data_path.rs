#![allow(unsafe_code)] // Declares unsafe methods; runs no unsafe code.

use crate::{Cr, JettyHandle, JfcHandle, JfrHandle, JfsHandle, ListError, RecvWr, Result, SendWr};

/// Posting and polling. None of it blocks, and none allocates once warm.
///
/// A list stops at its first bad request; the earlier ones run (POST-2). A full queue is ENOMEM
/// (POST-3). Requests and their SGE lists are copied during the call (POST-9).
pub trait DataPathOps {
    /// Posts send requests to a JFS.
    ///
    /// # Safety
    /// As for [`post_jetty_send_wr`](Self::post_jetty_send_wr).
    unsafe fn post_jfs_wr(&self, jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Result<(), ListError>;

    /// Posts receives to a JFR.
    ///
    /// # Safety
    /// The provider may write each buffer until its record is polled, or the JFR is deleted or made
    /// READY anew. No Rust reference to those bytes may exist meanwhile, except to atomics.
    unsafe fn post_jfr_wr(&self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Result<(), ListError>;

    /// Posts send requests to a jetty. On an unbound RC jetty that is EINVAL (IMP-16).
    ///
    /// # Safety
    /// Inline data must be readable during the call. Other local memory is lent until the request's
    /// record or a later one of its queue is polled, it is flushed, or the queue is deleted. No Rust
    /// reference to those bytes may exist meanwhile, except to atomics.
    unsafe fn post_jetty_send_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[SendWr<'_>],
    ) -> Result<(), ListError>;

    /// Posts receives to a jetty's JFR, where any jetty that shares it may consume them (NEW-10).
    ///
    /// # Safety
    /// As for [`post_jfr_wr`](Self::post_jfr_wr).
    unsafe fn post_jetty_recv_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[RecvWr<'_>],
    ) -> Result<(), ListError>;

    /// Takes up to `crs.len()` records, and returns how many (JFC-4). This frees their slots
    /// (POST-5).
    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize>;
}
