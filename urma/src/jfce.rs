//! Channels of completion events.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use urma_provider_api::{JfcHandle, JfceHandle, JfceInfo};

use crate::{Context, Result};

/// A channel for the events of any number of JFCs, made with [`Jfc::with_jfce`](crate::Jfc::with_jfce).
///
/// Its descriptor is readable while an event waits, and works with `poll`, epoll and mio.
#[derive(Clone)]
pub struct Jfce(Arc<Inner>);

struct Inner {
    info: JfceInfo,
    context: Context,
}

impl Jfce {
    /// Creates a channel.
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            info: context.ops().create_jfce()?,
            context: context.clone(),
        })))
    }

    /// Takes and acknowledges the next event, and returns the [`handle`](crate::Jfc::handle) of its
    /// JFC: arm that again, then poll it empty. Gives `None` after `timeout`, or on a signal.
    pub fn wait(&self, timeout: Duration) -> Result<Option<JfcHandle>> {
        let ops = self.context().ops();
        let mut jfcs = [JfcHandle::default()];
        // liburma counts milliseconds in an int; anything longer means for ever.
        let timeout = (timeout.as_millis() < i32::MAX as u128).then_some(timeout);
        if ops.wait_jfc(self.handle(), &mut jfcs, timeout)? == 0 {
            return Ok(None);
        }
        ops.ack_jfc(&[(jfcs[0], 1)])?;
        Ok(Some(jfcs[0]))
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    pub(crate) fn handle(&self) -> JfceHandle {
        self.0.info.handle
    }
}

impl AsFd for Jfce {
    #[allow(unsafe_code)]
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: The provider keeps it open until the JFCE is deleted.
        unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) }
    }
}

impl AsRawFd for Jfce {
    fn as_raw_fd(&self) -> RawFd {
        self.0.info.fd
    }
}

debug_as!(Jfce, |jfce| jfce.as_raw_fd());

impl Drop for Inner {
    fn drop(&mut self) {
        let deleted = self.context.ops().delete_jfce(self.info.handle);
        leak_on_error!(deleted, "a JFCE", self.context);
    }
}
