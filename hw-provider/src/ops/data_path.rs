//! Posting and polling.
#![allow(unsafe_code)]

use std::{ffi::c_int, ptr};

use urma_abi::*;
use urma_provider_api::*;

use crate::{
    context::Context,
    function::Function,
    objects::Handle,
    request::{Arena, Request},
};

/// The most records that every kind of device returns at once (JFC-4).
const POLL_BATCH: usize = 16;

type Post<Queue, Wr> = Function<unsafe extern "C" fn(*mut Queue, *mut Wr, *mut *mut Wr) -> c_int>;

impl Context {
    /// Posts the requests before the first that cannot be translated, as one list (POST-2).
    ///
    /// # Safety
    /// The caller lends the memory that the requests name.
    unsafe fn post<H: Handle, R: Request>(
        &self,
        queue: H,
        requests: &[R],
        function: Post<H::C, R::C>,
    ) -> Result<(), ListError> {
        let objects = self.objects.read();
        let queue = objects.active(queue).map_err(|error| error.at(0))?;
        Arena::with(|arena| {
            let (list, refusal) = arena.translate(requests, queue, &objects);
            if !list.is_empty() {
                let (first, mut bad) = (list.as_mut_ptr(), ptr::null_mut());
                // SAFETY: the objects are live while the table is locked, the list is whole, and
                // the library keeps no pointer into it (POST-9).
                let posted = function.status(|f| unsafe { f(queue.pointer(), first, &mut bad) });
                if let Err(error) = posted {
                    let index = list.iter().position(|request| ptr::eq(request, bad));
                    return Err(error.at(index.unwrap_or(0)));
                }
            }
            refusal
        })
    }
}

impl DataPathOps for Context {
    unsafe fn post_jfs_wr(&self, jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Result<(), ListError> {
        // SAFETY: the caller's promise.
        unsafe { self.post(jfs, wrs, function!(self.library, urma_post_jfs_wr)) }
    }

    unsafe fn post_jfr_wr(&self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Result<(), ListError> {
        // SAFETY: the caller's promise.
        unsafe { self.post(jfr, wrs, function!(self.library, urma_post_jfr_wr)) }
    }

    unsafe fn post_jetty_send_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[SendWr<'_>],
    ) -> Result<(), ListError> {
        // SAFETY: the caller's promise.
        unsafe { self.post(jetty, wrs, function!(self.library, urma_post_jetty_send_wr)) }
    }

    unsafe fn post_jetty_recv_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[RecvWr<'_>],
    ) -> Result<(), ListError> {
        // SAFETY: the caller's promise.
        unsafe { self.post(jetty, wrs, function!(self.library, urma_post_jetty_recv_wr)) }
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        let (objects, poll) = (self.objects.read(), function!(self.library, urma_poll_jfc));
        let jfc = objects.active(jfc)?.pointer();
        let mut taken = 0;
        for chunk in crs.chunks_mut(POLL_BATCH) {
            // Zeroed each time, because a driver writes only some fields (CR-4, CR-10).
            let mut raw = [urma_cr_t::default(); POLL_BATCH];
            // SAFETY: the JFC is live while the table is locked, and `raw` has this much room.
            let count =
                match poll.count(|f| unsafe { f(jfc, chunk.len() as c_int, raw.as_mut_ptr()) }) {
                    Ok(count) => count.min(chunk.len()),
                    // The records already taken must not be lost.
                    Err(_) if taken > 0 => break,
                    Err(error) => return Err(error),
                };
            for (cr, raw) in chunk.iter_mut().zip(&raw[..count]) {
                *cr = raw.into();
                cr.queue = objects.queue(raw.user_data);
            }
            taken += count;
            if count < chunk.len() {
                break;
            }
        }
        Ok(taken)
    }
}
