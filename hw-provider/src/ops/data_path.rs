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

/// A bonding device refuses a list of more than 280 requests.
const BONDED_LIST: usize = 256;

type Post<Queue, Wr> = Function<unsafe extern "C" fn(*mut Queue, *mut Wr, *mut *mut Wr) -> c_int>;

impl Context {
    /// Posts the requests up to the first that is refused, here or by the library (POST-2).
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
        let post_list = |requests: &[R], arena: &mut Arena| {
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
        };
        Arena::with(|arena| {
            if !self.is_bonding {
                return post_list(requests, arena);
            }
            let mut posted = 0;
            let lists = requests.chunk_by(R::shares_a_bonded_list);
            for list in lists.flat_map(|list| list.chunks(BONDED_LIST)) {
                post_list(list, arena).map_err(|bad| bad.error.at(posted + bad.index))?;
                posted += list.len();
            }
            Ok(())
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
                cr.queue = match self.is_bonding {
                    // Its `user_data` is a member's queue, and only the id is the caller's.
                    true => objects.queue_by_id(cr),
                    false => objects.queue(raw.user_data),
                };
            }
            taken += count;
            if count < chunk.len() {
                break;
            }
        }
        Ok(taken)
    }
}
