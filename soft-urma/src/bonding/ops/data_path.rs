//! Posting and polling.
#![allow(unsafe_code)] // Passes the caller's promise on.

use urma_provider_api::{
    Cr, DataPathOps, JettyHandle, JfcHandle, JfrHandle, JfsHandle, ListError, QueueHandle, RecvWr,
    Result, SendWr,
};

use crate::bonding::bond::Bond;
use crate::bonding::request::Promise;

type Posted = Result<(), ListError>;

impl Bond {
    fn post_sends(
        &self,
        name: &str,
        queue: QueueHandle,
        wrs: &[SendWr<'_>],
        promise: &Promise,
    ) -> Posted {
        self.post(name, |state| {
            let queue = state
                .queues
                .send_queue_mut(queue)
                .map_err(|error| error.at(0))?;
            queue.post(wrs, &state.targets, &mut state.shared, promise)
        })
    }

    fn post_receives(
        &self,
        name: &str,
        queue: QueueHandle,
        wrs: &[RecvWr<'_>],
        promise: &Promise,
    ) -> Posted {
        self.post(name, |state| {
            state
                .queues
                .post_receives(queue, wrs, &state.shared, promise)
        })
    }
}

impl DataPathOps for Bond {
    unsafe fn post_jfs_wr(&self, jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Posted {
        // SAFETY: it is the caller's own.
        let promise = unsafe { Promise::new() };
        self.post_sends("post_jfs_wr", QueueHandle::Jfs(jfs), wrs, &promise)
    }

    unsafe fn post_jetty_send_wr(&self, jetty: JettyHandle, wrs: &[SendWr<'_>]) -> Posted {
        // SAFETY: it is the caller's own.
        let promise = unsafe { Promise::new() };
        self.post_sends(
            "post_jetty_send_wr",
            QueueHandle::Jetty(jetty),
            wrs,
            &promise,
        )
    }

    unsafe fn post_jfr_wr(&self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Posted {
        // SAFETY: it is the caller's own.
        let promise = unsafe { Promise::new() };
        self.post_receives("post_jfr_wr", QueueHandle::Jfr(jfr), wrs, &promise)
    }

    unsafe fn post_jetty_recv_wr(&self, jetty: JettyHandle, wrs: &[RecvWr<'_>]) -> Posted {
        // SAFETY: it is the caller's own.
        let promise = unsafe { Promise::new() };
        self.post_receives(
            "post_jetty_recv_wr",
            QueueHandle::Jetty(jetty),
            wrs,
            &promise,
        )
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        self.call("poll_jfc", |state| {
            let (queues, shared) = (&mut state.queues, &mut state.shared);
            shared.health.check();
            let mut count = state
                .completions
                .poll(jfc, crs, |lane, cr| queues.complete(lane, cr, shared))?;
            shared.stranded.retain(|&(owner, cr)| {
                let slot = crs.get_mut(count).filter(|_| owner == jfc);
                slot.map(|slot| *slot = cr)
                    .inspect(|()| count += 1)
                    .is_none()
            });
            if count == 0 {
                queues.note_vain_poll(shared);
            }
            Ok(count)
        })
    }
}
